"""Rewrite a float forward Program, in place, so that it computes its quantized Graph."""

from __future__ import annotations

from collections.abc import Callable

from pdseg_quant import paddle_api
from pdseg_quant.graph.core import OUTPUT_CHANNEL_AXIS, Node
from pdseg_quant.graph.fusion import folded_affine, fused_chains
from pdseg_quant.paddle_api import Value, paddle
from pdseg_quant.quant import quantizers
from pdseg_quant.quant.network import Network


def insert_quantizers(network: Network, observe: bool) -> None:
    """With `observe`, record each batch's peaks for `update_ranges`; without, compute what ships."""
    graph = network.graph
    readers, chains, nodes = graph.readers(), fused_chains(graph), graph.by_name()
    with paddle_api.building(network.program):
        for node in graph.nodes:
            if node.op == "quantize":
                is_sole_reader = len(readers[node.inputs[0]]) == 1
                _insert_activation(network, node, None if is_sole_reader else readers[node.name], observe)
            elif "weight_bits" in node.attrs:
                weight_peaks = _insert_weight(network, node)
                if not observe:
                    source = nodes[node.inputs[0]]
                    while source.op == "dropout":
                        source = nodes[source.inputs[0]]
                    _insert_bias_rounding(network, chains[node.name], source, weight_peaks)


def update_ranges(network: Network, max_over_ranks: Callable[[Value], Value] = lambda peaks: peaks) -> None:
    """Append the ops that move every range towards this batch's peak. One collective serves them all."""
    owners = {node.params["range"]: node for node in network.graph.nodes if node.op == "quantize"}
    if not owners:
        return
    with paddle_api.building(network.program):
        peaks = paddle.concat([paddle.concat(network.peaks[key]).max(0, keepdim=True) for key in owners])
        for node, peak in zip(owners.values(), paddle.split(max_over_ranks(peaks), len(owners)), strict=True):
            average, seen = (network.variable(node.params[role]) for role in ("range", "seen"))
            moved = quantizers.moving_average(average, seen, peak, node.attrs["moving_rate"])
            paddle.assign(moved[0], average)
            paddle.assign(moved[1], seen)


def _insert_activation(network: Network, node: Node, only_for: list[Node] | None, observe: bool) -> None:
    x = network.values[node.name] = network.values[node.inputs[0]]
    if observe and node.attrs["inherited"]:
        # These values are on the grid or between its points, unless dropout has scaled them past its end.
        return
    readers = x.all_used_ops() if only_for is None else [network.layer_ops[layer.name] for layer in only_for]
    peak = network.variable(node.params["range"])
    seen = network.variable(node.params["seen"]) if observe else None
    with paddle_api.inserting_after(x):
        if observe:
            observed = quantizers.batch_peak(x, node)
            network.peaks[node.params["range"]].append(observed)
            peak = quantizers.training_range(peak, seen, observed, node)
        network.values[node.name] = quantizers.quantize_activation(x, peak, node)
    _redirect(readers, x, network.values[node.name])


def _insert_weight(network: Network, layer: Node) -> Value:
    op = network.layer_ops[layer.name]
    with paddle_api.inserting_before(op):
        bits, axis = layer.attrs["weight_bits"], OUTPUT_CHANNEL_AXIS[layer.op]
        rounded, peaks = paddle_api.round_channels(op.operand_source(1), bits, axis)
    op.operand(1).set_source(rounded)
    return peaks


def _insert_bias_rounding(network: Network, chain: list[Node], source: Node, weight_peaks: Value) -> None:
    layer, product = chain[0], network.layer_ops[chain[0].name].result(0)
    if not any("bias" in node.params or node.op == "batch_norm" for node in chain):
        return
    readers = product.all_used_ops()
    levels = network.graph.grid(source).high * (2 ** (layer.attrs["weight_bits"] - 1) - 1)
    with paddle_api.inserting_after(product):
        gain, bias = folded_affine(chain, lambda key: network.variable(key).astype("float64"))
        step = weight_peaks.astype("float64") * network.variable(source.params["range"]).astype("float64")
        correction = quantizers.bias_rounding(gain, bias, step / levels)
        corrected = product + (correction if layer.op == "linear" else correction.reshape([-1, 1, 1]))
    _redirect(readers, product, corrected)


def _redirect(ops: list[paddle_api.Operation], old: Value, new: Value) -> None:
    for op in ops:
        for index, operand in enumerate(op.operands_source()):
            if operand.is_same(old):
                op.operand(index).set_source(new)
