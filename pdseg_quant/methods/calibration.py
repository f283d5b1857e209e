"""Setting ranges from data: post-training quantization, and the start of QAT."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pdseg_quant.graph.core import INPUT, Graph, Node, Weights, channel_peaks
from pdseg_quant.methods.statistics import Observed, least_error_peaks
from pdseg_quant.programs.forward import ForwardBuilder
from pdseg_quant.programs.session import Session
from pdseg_quant.quant.layers import FULL_BITS
from pdseg_quant.quant.quantizers import MIN_RANGE


def calibrate(
    graph: Graph,
    batches: Iterable[np.ndarray],
    batch_statistics: bool = False,
    device: str = "cpu",
    *,
    method: str = "auto",
    percentile: float = 99.99,
) -> Graph:
    """`graph` with all its ranges set from one pass of its float network over NCHW batches of one size.

    With `batch_statistics` the norms work as in training, and those with no statistics yet take these
    batches'. Otherwise evaluation would, for hundreds of steps, compute tensors far from the ranges.
    """
    unlearnt = [node for node in graph.nodes if batch_statistics and _is_unlearnt_norm(graph, node)]
    momenta = {
        node.params[role]: node.attrs["momentum"] for node in unlearnt for role in ("mean", "variance")
    }
    session, network, count = Session(device), None, 0
    session.write(graph.weights | {key: np.zeros_like(graph.weights[key]) for key in momenta})
    quantizers = {
        node.params["range"]: node
        for node in graph.nodes
        if node.op == "quantize" and not node.attrs.get("fixed")
    }
    observed = {key: Observed(node, _method_for(node, method)) for key, node in quantizers.items()}
    sources = {key: names for key, names in _sources(graph).items() if key in quantizers}
    fetched = sorted({name for names in sources.values() for name in names} - {INPUT})
    for images in batches:
        if network is None:
            size = images.shape[3], images.shape[2]
            network = ForwardBuilder(graph, size, session, batch_statistics=batch_statistics).build()
        arrays = session.run(network.program, {INPUT: images}, [network.values[name] for name in fetched])
        tensors = {INPUT: images, **dict(zip(fetched, arrays, strict=True))}
        for key, names in sources.items():
            observed[key].add([tensors[name] for name in names])
        del arrays, tensors  # before the next batch's are made
        count += 1
    # A moving average that began at zero has only this share of its weight so far.
    weights = {key: array / (1 - momenta[key] ** count) for key, array in session.read(momenta).items()}
    for key, node in quantizers.items():
        weights[key] = np.array([observed[key].range(percentile)], np.float32).clip(min=MIN_RANGE)
        weights[node.params["seen"]] = np.array([observed[key].seen], np.float32)
    return replace(graph, weights=graph.weights | weights | _starts_of_learning(graph, method))


def _method_for(quantizer: Node, method: str) -> str:
    if method != "auto":
        return method
    return "mse" if "stretch" in quantizer.params or quantizer.attrs["bits"] < FULL_BITS else "average"


def _sources(graph: Graph) -> dict[str, list[str]]:
    """For each activation range, the float tensors that it has to hold."""
    origins: dict[str, str] = {}
    sources = defaultdict(list)
    for node in graph.nodes:
        if node.op in ("quantize", "dropout"):
            origins[node.name] = origins.get(node.inputs[0], node.inputs[0])
        if node.op == "quantize" and not node.attrs["inherited"]:
            sources[node.params["range"]].append(origins[node.name])
    return sources


def _starts_of_learning(graph: Graph, method: str) -> Weights:
    """No range is stretched yet, and those of weights need no data."""
    peaks_of = least_error_peaks if method in ("auto", "mse") else channel_peaks
    weights = {}
    for node in graph.nodes:
        if "stretch" in node.params:
            weights[node.params["stretch"]] = np.ones_like(graph.param(node, "stretch"))
            if node.op != "quantize":
                weights[node.params["range"]] = peaks_of(node, graph.param(node, "weight"))
    return weights


def _is_unlearnt_norm(graph: Graph, node: Node) -> bool:
    if node.op != "batch_norm" or node.attrs["momentum"] in (None, 1):
        return False
    return not graph.param(node, "mean").any() and bool((graph.param(node, "variance") == 1).all())
