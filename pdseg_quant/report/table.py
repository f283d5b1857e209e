"""A report as the terminal shows it."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from tabulate import tabulate

from pdseg_quant.deploy.contents import PAGE
from pdseg_quant.deploy.summary import Report
from pdseg_quant.report.notes import method_notes


def format_report(report: Report) -> str:
    quantized, from_file = report["quantized"], "fit" in report
    rows: list[list[str]] = []
    if quantized:
        rows.append(["Float model", "", percent(report["float_model"]["score"])])
    rows.append(["Trained model", "", percent(report["trained_model"]["score"])])
    rows += [_row(entry, report) for entry in report["files"]]
    headers = ["", "File", report["metric"], "Agreement", "MB", "ms"]
    headers += ["Float MB", "Float ms", "Speed-up", "Integer layers", "Casts"] if quantized else []
    padded = [row + [""] * (len(headers) - len(row)) for row in rows]
    alignment = ["left", "left"] + ["right"] * (len(headers) - 2)
    if from_file:  # there are no labels, and so no scores
        headers, alignment, *padded = ([*row[:2], *row[3:]] for row in (headers, alignment, *padded[2:]))
    table = tabulate(padded, headers, disable_numparse=True, colalign=alignment)
    how = "Left" if from_file else "Trained"
    in_float = [f"{how} in float: {name} ({reason})." for name, reason in report["float_layers"].items()]
    return "\n".join([table, "", *method_notes(report), *in_float, *report["notes"]])


def summary(report: Report, warnings: Iterable[str]) -> str:
    """What quantizing bought and cost, for the first file, and where the rest is. Warnings are said again."""
    entry, fit = report["files"][0], report.get("fit")
    sizes, times = (entry["bytes"], entry["float_bytes"]), (entry["latency_ms"], entry["float_latency_ms"])
    closeness = f"{entry['float_agreement']:.2%} of {report['unit']} agree with the float model"
    if fit:
        seen = (
            f"{report['images']} that it was not fitted on"
            if fit["held_out"]
            else "the one that it was fitted on"
        )
        closeness += f" (images: {seen})"
    latency = "not measured on the device"
    if times[0] is not None:
        latency = f"{times[0]:.2f} ms against {times[1]:.2f} ms, {_times(times, 'faster', 'slower')}"
    lines = [
        f"{entry['files'][0]} on {entry['runtime']}, against float:",
        f"  Size       {size(sizes[0])} against {size(sizes[1])}, {_times(sizes, 'smaller', 'larger')}",
        f"  Latency    {latency}",
        f"  Agreement  {closeness}",
    ]
    if errors := entry.get("output_errors"):
        lines.append(
            f"  Outputs    {', '.join(f'{name} differs by {error:.1%}' for name, error in errors.items())}"
        )
    saved = f"Saved to {report['folder']}. The report is {Path(report['folder'], PAGE)}"
    return "\n".join([*lines, *(f"WARNING: {warning}" for warning in warnings), saved])


def _times(costs: tuple[float, float], better: str, worse: str) -> str:
    """How the first cost compares with the second, as in `3.9x smaller`."""
    return f"{max(costs) / min(costs):.1f}x {better if costs[0] <= costs[1] else worse}"


def size(count: int) -> str:
    return f"{count / 1e6:.2f} MB" if count >= 1e5 else f"{count / 1e3:.1f} kB"


def _row(entry: Report, report: Report) -> list[str]:
    row = [entry["runtime"], entry["files"][0], percent(entry["score"]), agreement(entry, report["unit"])]
    timed = entry["latency_ms"] is not None
    row += [f"{entry['bytes'] / 1e6:.2f}", f"{entry['latency_ms']:.2f}" if timed else "-"]
    if report["quantized"]:
        layers = entry["integer_kernels"] + len(entry["float_kernels"])
        row += [f"{entry['float_bytes'] / 1e6:.2f}", f"{entry['float_latency_ms']:.2f}" if timed else "-"]
        row += [f"{entry['float_latency_ms'] / entry['latency_ms']:.2f}x" if timed else "-"]
        row += [f"{entry['integer_kernels']} of {layers}", str(entry["casts"])]
    return row


def agreement(entry: Report, unit: str) -> str:
    if unit == "pixels":
        return f"{entry['agreement']:.2%}"
    return f"{entry['agreeing']} of {entry['compared']}"


def percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:.2f}"
