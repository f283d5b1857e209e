"""What a report says of files that are meant for another device than this machine."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from pdseg_quant.deploy.summary import Report


def device_notes(report: Report) -> Iterator[str]:
    for entry in report["files"]:
        file = entry["files"][0]
        if here := entry.get("host_latency_ms"):
            in_float = f" ({entry['host_float_latency_ms']:.2f} ms in float)" * report["quantized"]
            yield (
                f"{file} was not timed on the device that it is for. On this machine it takes {here:.2f} ms"
                f"{in_float}, which does not predict that device's latency."
            )
        if engine := entry.get("engine"):
            yield _engine_note(file, engine, ran=any("gpu" in other for other in report["files"]))
        if outside := Counter(entry.get("outside_xnnpack", ())):
            kinds = ", ".join(f"{count} {kind}" for kind, count in outside.items())
            yield f"XNNPACK leaves these operators of {file} to LiteRT's slower kernels: {kinds}."
        if estimate := entry.get("ethos_u"):
            yield _ethos_u_note(file, estimate)


def _engine_note(file: str, engine: Report, ran: bool) -> str:
    note = f"TensorRT for RTX {engine['version']} built {file} into an {engine['capability']} engine."
    unused = " Without a GPU that it supports, it was neither run nor timed: the values are ONNX Runtime's."
    return note if ran else note + unused


def _ethos_u_note(file: str, estimate: Report) -> str:
    if "error" in estimate:
        return f"Vela could not compile {file} for an {estimate['accelerator']}: {estimate['error']}"
    note = (
        f"On an {estimate['accelerator']}, Vela estimates {estimate['cycles']:,} cycles for {file}, with "
        f"{estimate['sram_bytes'] / 1e3:,.1f} kB of SRAM and {estimate['flash_bytes'] / 1e3:,.1f} of flash."
    )
    left = estimate["cpu_operators"]
    return note + f" Operators left to the CPU, and not in those cycles: {left}." * bool(left)
