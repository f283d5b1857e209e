"""The entries of report.json. docs/deploy.md lists its fields."""

from __future__ import annotations

from typing import Any

import numpy as np

from pdseg_quant.deploy.fidelity import output_errors
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.measurement import Measurement
from pdseg_quant.deploy.runtimes.base import Runtime
from pdseg_quant.deploy.timing import interleaved_latencies
from pdseg_quant.graph.core import Graph
from pdseg_quant.metrics.pixels import PixelTally
from pdseg_quant.metrics.top_k import TopKTally

Report = dict[str, Any]

_TIMING_SECONDS, _TIMING_ROUNDS = 1.0, 15


def model_entry(measured: Measurement) -> Report:
    return {"score": measured.score, "figures": measured.figures}


def file_entry(
    runtime: Runtime, measured: Measurement, float_twin: Runtime | None, batch: np.ndarray
) -> Report:
    """`float_twin` is the float model in the same format, unless `runtime`'s own file is float."""
    compared = [runtime, float_twin] if float_twin else [runtime]
    sizes = [sum(path.stat().st_size for path in each.files) for each in compared]
    kernels = runtime.kernels(batch)
    return {
        "runtime": runtime.title,
        "version": runtime.version,
        "files": [path.name for path in runtime.files],
        **model_entry(measured),
        "agreement": measured.agreement,
        "agreeing": measured.agreeing,
        "compared": measured.compared,
        "bytes": sizes[0],
        "float_bytes": sizes[-1],
        **_latencies(compared, batch),
        **(_in_default_precision(runtime, float_twin, batch) if float_twin else {}),
        "integer_kernels": kernels.integer_layers,
        "float_kernels": kernels.float_layers,
        "casts": kernels.casts,
        "packs_weights": runtime.packs_weights,
        **runtime.device_figures(),
    }


def _latencies(compared: list[Runtime], batch: np.ndarray) -> Report:
    """This machine's time for a file that is meant for another device goes under other names."""
    runtime, unknown = compared[0], {"latency_ms": None, "float_latency_ms": None}
    if runtime.simulates:
        return unknown
    times = interleaved_latencies([each.load(1) for each in compared], batch, _TIMING_SECONDS, _TIMING_ROUNDS)
    if runtime.runs_on_device:
        return {"latency_ms": times[0], "float_latency_ms": times[-1]}
    return unknown | {"host_latency_ms": times[0], "host_float_latency_ms": times[-1]}


def _in_default_precision(runtime: Runtime, float_twin: Runtime, batch: np.ndarray) -> Report:
    """Both files as users run them, where that is not in float32, and how far this one's output moves."""
    own, in_float = (each.load_in_default_precision(1) for each in (runtime, float_twin))
    if not (own and in_float):
        return {}
    (precision, run), exact = own, runtime.load(1)
    times = interleaved_latencies([run, in_float[1]], batch, _TIMING_SECONDS, _TIMING_ROUNDS)
    (error,) = output_errors(lambda x: [run(x)], lambda x: [exact(x)], batch[:1])
    figures = {"type": precision, "latency_ms": times[0], "float_latency_ms": times[1], "output_error": error}
    return {"default_precision": figures}


def class_entries(in_float: Measurement, trained: Measurement, manifest: Manifest) -> list[Report]:
    """IoU or top-1, for each class that the samples hold. Retrieval has no classes."""
    (present, before), (_, after) = _by_class(in_float), _by_class(trained)
    return [
        {"label": label, "name": manifest.class_name(label), "float": before[label], "trained": after[label]}
        for label in np.flatnonzero(present).tolist()
    ]


def _by_class(measured: Measurement) -> tuple[np.ndarray, list[float]]:
    """How often each class is the label, and its score."""
    tally = measured.tally
    if isinstance(tally, PixelTally):
        return tally.confusion.counts.sum(axis=1), tally.confusion.iou.tolist()
    if isinstance(tally, TopKTally):
        return tally.state()["counts"][:, 0], tally.recall.tolist()
    return np.zeros(0), []


def opaque_nodes(frozen: Graph) -> dict[str, str]:
    """The nodes that were copied from the source file unread, and their operators."""
    return {node.name: node.attrs["reason"] for node in frozen.opaque_nodes}


def float_layers(frozen: Graph) -> dict[str, str]:
    """The layers that were trained in float, and why."""
    return {node.name: node.attrs["float_reason"] for node in frozen.nodes if "float_reason" in node.attrs}
