"""Rewrite a float forward Program, in place, so that it computes its quantized Graph."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

import numpy as np

from pdseg_quant import paddle_api
from pdseg_quant.graph.core import OUTPUT_CHANNEL_AXIS, Node
from pdseg_quant.paddle_api import Operation, Value, paddle
from pdseg_quant.programs.network import Network
from pdseg_quant.programs.quantization import quantizers
from pdseg_quant.programs.quantization.wiring import let_gradient_reach, passes_on, reading_ops, redirect


def insert_quantizers(network: Network, observe: bool) -> None:
    """With `observe`, learn ranges, or record peaks for `update_ranges`; without, only read the ranges."""
    graph = network.graph
    for node in graph.nodes:
        if node.op == "quantize":  # a user's Program has no value for these yet
            network.values[node.name] = network.values[node.inputs[0]]
    only_for = reading_ops(network)
    passing = {node.name for node in graph.nodes if passes_on(network, node)}
    with paddle_api.building(network.program):
        for node in graph.nodes:
            if node.name in passing:
                network.values[node.name] = network.values[node.inputs[0]]
            if node.op == "quantize" and not node.is_wide_quantizer:
                _insert_activation(network, node, only_for.get(node.name), observe)
            elif "weight_bits" in node.attrs:
                _insert_weight(network, node)


def update_ranges(network: Network, max_over_ranks: Callable[[Value], Value] = lambda peaks: peaks) -> None:
    """Append the ops that move each average towards this batch's peak. One collective serves them all."""
    owners = {node.params["range"]: node for node in network.graph.nodes if _follows_peaks(node)}
    if not owners:
        return
    with paddle_api.building(network.program):
        ends = {
            key: [reduce(paddle.maximum, end) for end in zip(*network.ends[key], strict=True)]
            for key in owners
        }
        # Those without a zero point, which have one end, and then those with one.
        groups = [[key for key in owners if len(ends[key]) == count] for count in (1, 2)]
        columns = [column for keys in groups for column in zip(*map(ends.__getitem__, keys), strict=True)]
        shared = max_over_ranks(paddle.stack([end for column in columns for end in column]))
        vectors = iter(paddle.split(shared, [len(column) for column in columns]))
        for keys in filter(None, groups):
            _move_ranges(network, [owners[key] for key in keys], [next(vectors) for _ in ends[keys[0]]])


def _move_ranges(network: Network, nodes: list[Node], ends: list[Value]) -> None:
    """All at once, as vectors."""
    variables = {role: [network.variable(node.params[role]) for node in nodes] for role in nodes[0].params}
    state = {role: paddle.concat(each) for role, each in variables.items()}
    steps = paddle.assign(np.array([quantizers.steps_of(node) for node in nodes], np.float32))
    for role, vector in quantizers.moved_range(state, ends, steps, nodes[0].attrs["moving_rate"]).items():
        for variable, value in zip(variables[role], paddle.split(vector, len(nodes)), strict=True):
            paddle.assign(value, variable)


def _follows_peaks(node: Node) -> bool:
    return node.op == "quantize" and "stretch" not in node.params and not node.attrs.get("fixed")


def _insert_activation(network: Network, node: Node, only_for: list[Operation] | None, observe: bool) -> None:
    x = network.values[node.name]
    if observe and node.attrs["inherited"]:
        # These values are on the grid or between its points, unless dropout has scaled them past its end.
        return
    readers = x.all_used_ops() if only_for is None else only_for
    with paddle_api.inserting_after(x):
        state = {role: network.variable(node.params[role]) for role in node.params.keys() & {"zero_point"}}
        state["range"] = _range(network, node)
        if observe and _follows_peaks(node):
            state = _observed(network, node, x, state)
        peak, zero_point = state["range"], state.get("zero_point")
        if "knee" in node.attrs:
            peak, zero_point = quantizers.aligned_to_knee(peak, node)
        learns = observe and "stretch" in node.params
        rounding = quantizers.learn_activation if learns else quantizers.quantize_activation
        network.values[node.name] = rounding(x, peak, node, zero_point)
    redirect(readers, x, network.values[node.name])
    if learns:
        let_gradient_reach(network.values[node.name])


def _range(network: Network, node: Node) -> Value:
    calibrated = network.variable(node.params["range"])
    if "stretch" not in node.params:
        return calibrated
    stretch = network.variable(node.params["stretch"], trainable=not node.attrs.get("fixed"))
    return quantizers.stretched(calibrated, stretch)


def _observed(network: Network, node: Node, x: Value, state: dict[str, Value]) -> dict[str, Value]:
    """Record how far this batch reaches, and return the state to round it with."""
    ends = quantizers.batch_ends(x, node)
    network.ends[node.params["range"]].append(ends)
    # A step rounds with the range from before it, which all ranks and all members of a concat share.
    # Without calibration there is none, and the legacy scheme follows PaddleSlim in moving it first.
    if not node.attrs["adapts_first"] and network.graph.param(node, "seen").item():
        return state
    state = state | {"seen": network.variable(node.params["seen"])}
    return quantizers.moved_range(state, ends, quantizers.steps_of(node), node.attrs["moving_rate"])


def _insert_weight(network: Network, layer: Node) -> None:
    op = network.layer_ops[layer.name]
    weight = op.operand_source(1)
    with paddle_api.inserting_before(op):
        if "stretch" in layer.params:
            rounded = quantizers.learn_weight(weight, _range(network, layer), layer)
        else:
            rounded = paddle_api.round_channels(
                weight, layer.attrs["weight_bits"], OUTPUT_CHANNEL_AXIS[layer.op]
            )
    op.operand(1).set_source(rounded)
    if "stretch" in layer.params:
        let_gradient_reach(rounded)
