"""Which ranges gradient descent learns (PACT and LSQ), and how it is to treat them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pdseg_quant.config import Config
from pdseg_quant.graph.core import Graph, Node, channel_peaks
from pdseg_quant.quant.layers import FULL_BITS, SATURATION_SAFE_BITS
from pdseg_quant.quant.settings import QuantSettings

# PACT's gradient sees the error of clipping but not that of rounding, so only this holds its range down.
_PACT_DECAY = 1e-3


def with_learned_ranges(graph: Graph, settings: QuantSettings) -> Graph:
    """Add a `stretch` to the ranges that `settings` wants learned: of weights, and of what layers read."""
    at_inference = graph.without(node.name for node in graph.nodes if node.op == "dropout").by_name()
    inputs = [at_inference[node.inputs[0]] for node in at_inference.values() if "weight_bits" in node.attrs]
    methods = {node.params["range"]: _activation_method(node, settings) for node in inputs}
    nodes, weights = [], dict(graph.weights)
    for node in graph.nodes:
        if node.op == "quantize" and (method := methods.get(node.params["range"])):
            stretch = f"{node.params['range']}_stretch"
            weights[stretch] = np.ones(1, np.float32)
            attrs, params = {**node.attrs, "learned_by": method}, {**node.params, "stretch": stretch}
            node = replace(node, attrs=attrs, params=params)
        elif "weight_bits" in node.attrs and _learns_weight_range(node, settings):
            peaks = channel_peaks(node, graph.param(node, "weight")).astype(np.float32)
            keys = {"range": f"{node.name}.weight_range", "stretch": f"{node.name}.weight_range_stretch"}
            weights |= {keys["range"]: peaks, keys["stretch"]: np.ones_like(peaks)}
            node = replace(node, params={**node.params, **keys})
        nodes.append(node)
    return replace(graph, nodes=tuple(nodes), weights=weights)


def learned_ranges(graph: Graph, cfg: Config) -> dict[str, tuple[float, float]]:
    """For each weight through which a range is learned: the factor on SOLVER.LR, and the L2 decay.

    These weights are ratios that start at 1, so one rate suits all layers, and both Adam and SGD.
    """
    factor = cfg.QUANT.RANGE_LR / cfg.SOLVER.LR if cfg.SOLVER.LR else 0.0
    return {
        node.params["stretch"]: (factor, _PACT_DECAY if node.attrs.get("learned_by") == "pact" else 0.0)
        for node in graph.nodes
        if "stretch" in node.params and not node.attrs.get("fixed")
    }


def with_ranges_learned_by(earlier: Graph, graph: Graph) -> Graph:
    """`graph` with the learned ranges of those nodes that `earlier` has too. Its weights rely on them."""
    theirs = earlier.by_name()
    nodes = (node for node in graph.nodes if "stretch" in node.params and node.name in theirs)
    keys = {key for node in nodes if node.attrs == theirs[node.name].attrs for key in node.params.values()}
    return graph.taking({key: earlier.weights[key] for key in keys & earlier.range_keys})


def with_fixed_ranges(graph: Graph) -> Graph:
    """The same network and weights, but training neither moves nor learns its ranges."""
    nodes = (
        replace(node, attrs={**node.attrs, "fixed": True}) if "range" in node.params else node
        for node in graph.nodes
    )
    return replace(graph, nodes=tuple(nodes))


def _activation_method(quantizer: Node, settings: QuantSettings) -> str | None:
    if settings.activation_quantizer == "auto":
        return "lsq" if quantizer.attrs["bits"] < FULL_BITS else None
    return None if settings.activation_quantizer == "moving_average" else settings.activation_quantizer


def _learns_weight_range(layer: Node, settings: QuantSettings) -> bool:
    if settings.weight_quantizer == "auto":
        return bool(layer.attrs["weight_bits"] < SATURATION_SAFE_BITS)
    return settings.weight_quantizer == "lsq"
