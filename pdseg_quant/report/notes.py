"""What a report says in words: where quantization did not pay, and how its figures were taken."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import PurePath

from pdseg_quant.config.model_files import is_model_file
from pdseg_quant.deploy.endings import RAW
from pdseg_quant.deploy.summary import Report
from pdseg_quant.deploy.writers.base import PACKED_BITS
from pdseg_quant.graph.grids import WIDE_BITS
from pdseg_quant.quant.layers import SATURATION_SAFE_BITS
from pdseg_quant.report.devices import device_notes
from pdseg_quant.tasks.predictions import MIN_COSINE

_TIMING_NOISE = 1.15


def findings(report: Report) -> Iterator[str]:
    if report["trained_model"]["one_class"] and report["files"][0]["compared"] > 1:
        yield "The trained model predicts one class nearly everywhere, so agreement says little."
    if opaque := [f"{name} ({reason})" for name, reason in report["opaque_nodes"].items()]:
        yield f"These opaque nodes were copied from the model file, and run in float: {', '.join(opaque)}."
    if report["quantized"]:
        yield from bit_notes(report)
        yield from _speed_notes(report)
    yield from device_notes(report)


def _speed_notes(report: Report) -> Iterator[str]:
    """Where quantization has not paid off on a runtime, and what is known of the reason."""
    weights_only = any(layer["input"]["bits"] == WIDE_BITS for layer in report["layers"])
    for entry in report["files"]:
        file, floating = f"{entry['files'][0]} on {entry['runtime']}", entry["float_kernels"]
        ratio = entry["latency_ms"] / entry["float_latency_ms"] if entry["latency_ms"] else 1
        no_integers = not (entry["integer_kernels"] or entry["casts"])
        if no_integers and (weights_only or entry["format"] in ("onnx", "openvino")):
            yield (
                f"{file} runs in float from its int8 weights. The network is mostly hard-swishes and gates, "
                "on which integers are slower there."
            )
            ratio = ratio if ratio > _TIMING_NOISE else 1  # both have float kernels
        elif not entry["integer_kernels"]:
            yield f"{file} only simulates the integers: every layer runs in float."
        elif len(floating) > len(report["float_layers"]):
            shown = ", ".join(floating[:5]) + (", ..." if len(floating) > 5 else "")
            yield f"{file} finds no integer kernel for some layers. In float: {shown}."
        if ratio > 1:
            yield f"{file} is slower than the float model there: it takes {ratio:.2f} times as long."
        if default := entry.get("default_precision"):
            yield (
                f"The table is for float32, but here {entry['runtime']} defaults to {default['type']}. "
                f"{entry['files'][0]} then takes {default['latency_ms']:.2f} ms against the float model's "
                f"{default['float_latency_ms']:.2f}, and its output moves by {default['output_error']:.2%}."
            )


def bit_notes(report: Report) -> Iterator[str]:
    """What going below 8 bits buys on these runtimes, all of whose kernels are 8-bit."""
    weight_bits = {layer["weights"]["bits"] for layer in report["layers"]}
    if min(weight_bits) <= PACKED_BITS:
        packed, whole = (
            ", ".join(entry["files"][0] for entry in report["files"] if entry["packs_weights"] == packs)
            for packs in (True, False)
        )
        if packed:
            yield (
                f"Fewer bits save size but no time: weights of {PACKED_BITS} bits or fewer are packed in "
                f"{packed}, but the runtime unpacks them on loading and runs its 8-bit kernels."
            )
        if whole:
            yield f"Fewer bits save neither size nor time in {whole}: each weight still takes a byte."
    if any(PACKED_BITS < bits < SATURATION_SAFE_BITS for bits in weight_bits):
        yield "Weights of 5 or 6 bits save neither size nor time: every format stores and runs them as 8."
    if any(layer["input"]["bits"] < 8 for layer in report["layers"]):
        yield (
            "Activations of fewer than 8 bits save neither size nor time here: they are held in 8 bits and "
            "clipped, which is an extra step. They pay only on hardware with narrower kernels."
        )


def method_notes(report: Report) -> Iterator[str]:
    """How the figures were taken."""
    cpu, (width, height), count = report["cpu"], report["timed_size"], report["images"]
    kind = "clip" if report["task"] == "video" else "image"
    if fit := report.get("fit"):
        yield (
            f"Fitted on {_counted(fit['images'], kind)}, and measured on {_counted(count, 'other')}."
            if fit["held_out"]
            else "Fitted and measured on the same image, which flatters the result. Add images."
        )
    elif report["generated"]:
        yield f"Verified on {count} generated {kind}s: without a validation list there is no score."
    else:
        yield f"Verified on {count} validation {kind}s" + (
            "." if report["labelled"] else ", which have no labels."
        )
    if fit:
        yield "The table's agreement is with our simulation of the quantized model: it verifies each file."
    if report["task"] in ("retrieval", RAW):
        vector = "first output" if report["task"] == RAW else "embedding"
        yield f"An image agrees if its {vector} and the model's have a cosine of {MIN_COSINE} or more."
    else:
        yield f"Agreement is the share of {report['unit']} that get the same class" + (
            " from both." if fit else " as from the trained model."
        )
    vnni = (", with VNNI" if cpu["vnni"] else ", without VNNI") if cpu["x86"] else ""
    if any(entry["latency_ms"] or entry.get("host_latency_ms") for entry in report["files"]):
        gpu = next((entry["gpu"] for entry in report["files"] if "gpu" in entry), None)
        where = f"{gpu}, with the copies to and from it" if gpu else f"one thread of {cpu['name']}{vnni}"
        yield f"Times are for one {width}x{height} {kind} on {where}."
    if report["quantized"]:
        source = report["float_model"]["checkpoint"]
        name = short_path(source) if source else "the trained weights without their quantizers"
        yield f"The float model is {name}."


def short_path(path: str) -> str:
    """Enough to tell which model is meant. A page is passed on, and should not show its machine's folders."""
    return str(PurePath(*PurePath(path).parts[1:][-1 if is_model_file(path) else -2 :]))


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
