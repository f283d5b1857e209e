"""report.json, and the table that is printed from it."""

from __future__ import annotations

from typing import Any

import numpy as np
from tabulate import tabulate

from pdseg_quant.deploy.runtimes.base import Runtime
from pdseg_quant.deploy.timing import interleaved_latencies
from pdseg_quant.deploy.verification import Tally
from pdseg_quant.graph.core import Graph

Report = dict[str, Any]

_TIMING_SECONDS, _TIMING_ROUNDS = 1.0, 15


def file_entry(runtime: Runtime, tally: Tally, float_twin: Runtime | None, batch: np.ndarray) -> Report:
    """`float_twin` is the float model in the same format, unless `runtime`'s own file is float."""
    compared = [runtime, float_twin] if float_twin else [runtime]
    latencies = interleaved_latencies(
        [each.load(1) for each in compared], batch, _TIMING_SECONDS, _TIMING_ROUNDS
    )
    sizes = [sum(path.stat().st_size for path in each.files) for each in compared]
    kernels = runtime.kernels(batch)
    return {
        "runtime": runtime.title,
        "version": runtime.version,
        "files": [path.name for path in runtime.files],
        "miou": tally.mean_iou,
        "agreement": tally.agreement,
        "bytes": sizes[0],
        "float_bytes": sizes[-1],
        "latency_ms": latencies[0],
        "float_latency_ms": latencies[-1],
        "integer_kernels": kernels.integer_layers,
        "float_kernels": kernels.float_layers,
        "casts": kernels.casts,
    }


def float_layers(frozen: Graph) -> dict[str, str]:
    """The layers that were trained in float, and why."""
    return {node.name: node.attrs["float_reason"] for node in frozen.nodes if "float_reason" in node.attrs}


def format_report(report: Report) -> str:
    quantized = report["quantized"]
    rows: list[list[str]] = []
    if quantized:
        rows.append(["Float model", "", _percent(report["float_model"]["miou"])])
    rows.append(["Trained model", "", _percent(report["trained_model"]["miou"])])
    rows += [_row(entry, quantized) for entry in report["files"]]
    headers = ["", "File", "mIoU", "Agreement", "MB", "ms"]
    headers += ["Float MB", "Float ms", "Speed-up", "Integer layers", "Casts"] if quantized else []
    padded = [row + [""] * (len(headers) - len(row)) for row in rows]
    alignment = ["left", "left"] + ["right"] * (len(headers) - 2)
    table = tabulate(padded, headers, disable_numparse=True, colalign=alignment)
    return "\n".join([table, "", *_notes(report)])


def _row(entry: Report, quantized: bool) -> list[str]:
    row = [entry["runtime"], entry["files"][0], _percent(entry["miou"]), _percent(entry["agreement"]) + "%"]
    row += [f"{entry['bytes'] / 1e6:.2f}", f"{entry['latency_ms']:.2f}"]
    if quantized:
        layers = entry["integer_kernels"] + len(entry["float_kernels"])
        row += [f"{entry['float_bytes'] / 1e6:.2f}", f"{entry['float_latency_ms']:.2f}"]
        row += [f"{entry['float_latency_ms'] / entry['latency_ms']:.2f}x"]
        row += [f"{entry['integer_kernels']} of {layers}", str(entry["casts"])]
    return row


def _notes(report: Report) -> list[str]:
    cpu, (width, height) = report["cpu"], report["timed_size"]
    if report["labelled"]:
        notes = [f"Verified on {report['images']} validation images."]
    else:
        notes = [
            f"Verified on {report['images']} generated images: without a validation list there is no score."
        ]
    vnni = (", with VNNI" if cpu["vnni"] else ", without VNNI") if cpu["x86"] else ""
    notes.append(f"Times are for one {width}x{height} image on one thread of {cpu['name']}{vnni}.")
    if report["quantized"]:
        source = report["float_model"]["checkpoint"] or "the trained weights without their quantizers"
        notes.append(f"The float model is {source}.")
    notes += [f"Trained in float: {name} ({reason})." for name, reason in report["float_layers"].items()]
    return notes + report["notes"]


def speed_notes(entries: list[Report], trained_in_float: int) -> list[str]:
    """Where quantization has not paid off on a runtime, and what is known of the reason."""
    notes = []
    for entry in entries:
        file, floating = f"{entry['files'][0]} on {entry['runtime']}", entry["float_kernels"]
        if not entry["integer_kernels"]:
            notes.append(f"{file} only simulates the integers: every layer runs in float.")
        elif len(floating) > trained_in_float:
            shown = ", ".join(floating[:5]) + (", ..." if len(floating) > 5 else "")
            notes.append(f"{file} finds no integer kernel for some layers. In float: {shown}.")
        if (ratio := entry["latency_ms"] / entry["float_latency_ms"]) > 1:
            notes.append(f"{file} is slower than the float model there: it takes {ratio:.2f} times as long.")
    return notes


def _percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:.2f}"
