"""A report as the terminal shows it."""

from __future__ import annotations

from tabulate import tabulate

from pdseg_quant.deploy.summary import Report
from pdseg_quant.report.notes import method_notes


def format_report(report: Report) -> str:
    quantized = report["quantized"]
    rows: list[list[str]] = []
    if quantized:
        rows.append(["Float model", "", percent(report["float_model"]["score"])])
    rows.append(["Trained model", "", percent(report["trained_model"]["score"])])
    rows += [_row(entry, report) for entry in report["files"]]
    headers = ["", "File", report["metric"], "Agreement", "MB", "ms"]
    headers += ["Float MB", "Float ms", "Speed-up", "Integer layers", "Casts"] if quantized else []
    padded = [row + [""] * (len(headers) - len(row)) for row in rows]
    alignment = ["left", "left"] + ["right"] * (len(headers) - 2)
    table = tabulate(padded, headers, disable_numparse=True, colalign=alignment)
    in_float = [f"Trained in float: {name} ({reason})." for name, reason in report["float_layers"].items()]
    return "\n".join([table, "", *method_notes(report), *in_float, *report["notes"]])


def _row(entry: Report, report: Report) -> list[str]:
    row = [entry["runtime"], entry["files"][0], percent(entry["score"]), agreement(entry, report["unit"])]
    row += [f"{entry['bytes'] / 1e6:.2f}", f"{entry['latency_ms']:.2f}"]
    if report["quantized"]:
        layers = entry["integer_kernels"] + len(entry["float_kernels"])
        row += [f"{entry['float_bytes'] / 1e6:.2f}", f"{entry['float_latency_ms']:.2f}"]
        row += [f"{entry['float_latency_ms'] / entry['latency_ms']:.2f}x"]
        row += [f"{entry['integer_kernels']} of {layers}", str(entry["casts"])]
    return row


def agreement(entry: Report, unit: str) -> str:
    if unit == "pixels":
        return f"{entry['agreement']:.2%}"
    return f"{entry['agreeing']} of {entry['compared']}"


def percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:.2f}"
