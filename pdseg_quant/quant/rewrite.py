"""Rewrite a float forward Program, in place, so that it computes its quantized Graph."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

from pdseg_quant import paddle_api
from pdseg_quant.graph.core import OUTPUT_CHANNEL_AXIS, Node
from pdseg_quant.paddle_api import Value, paddle
from pdseg_quant.quant import quantizers
from pdseg_quant.quant.network import Network


def insert_quantizers(network: Network, observe: bool) -> None:
    """With `observe`, record each batch's peaks for `update_ranges`; without, the ranges are only read."""
    graph = network.graph
    readers = graph.readers()
    with paddle_api.building(network.program):
        for node in graph.nodes:
            if node.op == "quantize":
                is_sole_reader = len(readers[node.inputs[0]]) == 1
                _insert_activation(network, node, None if is_sole_reader else readers[node.name], observe)
            elif "weight_bits" in node.attrs:
                _insert_weight(network, node)


def insert_observers(network: Network) -> None:
    """Record each batch's peaks for `update_ranges`, and leave the network in float."""
    with paddle_api.building(network.program):
        for node in network.graph.nodes:
            if node.op == "quantize" and not node.attrs["inherited"]:
                with paddle_api.inserting_after(network.values[node.inputs[0]]):
                    _observe(network, node)


def update_ranges(network: Network, max_over_ranks: Callable[[Value], Value] = lambda peaks: peaks) -> None:
    """Append the ops that move every range towards this batch's peak. One collective serves them all."""
    owners = {node.params["range"]: node for node in network.graph.nodes if node.op == "quantize"}
    if not owners:
        return
    with paddle_api.building(network.program):
        groups = [network.peaks[key] for key in owners]
        peaks = paddle.stack([reduce(paddle.maximum, each) for each in groups])
        state = [
            [network.variable(node.params[role]) for node in owners.values()] for role in ("range", "seen")
        ]
        rate = next(iter(owners.values())).attrs["moving_rate"]
        moved = quantizers.moving_average(
            paddle.concat(state[0]), paddle.concat(state[1]), max_over_ranks(peaks), rate
        )
        for variables, values in zip(state, moved, strict=True):
            for variable, value in zip(variables, paddle.split(values, len(owners)), strict=True):
                paddle.assign(value, variable)


def _insert_activation(network: Network, node: Node, only_for: list[Node] | None, observe: bool) -> None:
    x = network.values[node.name] = network.values[node.inputs[0]]
    if observe and node.attrs["inherited"]:
        # These values are on the grid or between its points, unless dropout has scaled them past its end.
        return
    readers = x.all_used_ops() if only_for is None else [network.layer_ops[layer.name] for layer in only_for]
    peak = network.variable(node.params["range"])
    with paddle_api.inserting_after(x):
        if observe:
            observed = _observe(network, node)
            # A step rounds with the range from before it, which all ranks and all members of a concat share.
            # Without calibration there is none, and the legacy scheme follows PaddleSlim in moving it first.
            if node.attrs["adapts_first"] or not network.graph.param(node, "seen").item():
                seen = network.variable(node.params["seen"])
                peak, _ = quantizers.moving_average(peak, seen, observed, node.attrs["moving_rate"])
        network.values[node.name] = quantizers.quantize_activation(x, peak, node)
    _redirect(readers, x, network.values[node.name])


def _observe(network: Network, node: Node) -> Value:
    peak = quantizers.batch_peak(network.values[node.inputs[0]], node)
    network.peaks[node.params["range"]].append(peak)
    return peak


def _insert_weight(network: Network, layer: Node) -> None:
    op = network.layer_ops[layer.name]
    with paddle_api.inserting_before(op):
        bits, axis = layer.attrs["weight_bits"], OUTPUT_CHANNEL_AXIS[layer.op]
        rounded = paddle_api.round_channels(op.operand_source(1), bits, axis)
    op.operand(1).set_source(rounded)


def _redirect(ops: list[paddle_api.Operation], old: Value, new: Value) -> None:
    for op in ops:
        for index, operand in enumerate(op.operands_source()):
            if operand.is_same(old):
                op.operand(index).set_source(new)
