"""Finding a node's ops in a Program, and changing what they read."""

from __future__ import annotations

from pdseg_quant import paddle_api
from pdseg_quant.graph.core import Node
from pdseg_quant.paddle_api import Operation, Value
from pdseg_quant.programs.network import Network


def reading_ops(network: Network) -> dict[str, list[Operation]]:
    """The ops behind each quantizer whose input has other readers too, such as a float teacher."""
    graph = network.graph
    nodes, readers = graph.by_name(), graph.readers()

    def is_shared(name: str) -> bool:
        passed_on = name in nodes and nodes[name].op == "dropout" and is_shared(nodes[name].inputs[0])
        return len(readers[name]) > 1 or passed_on

    def behind(node: Node) -> list[Operation]:
        groups = (
            behind(reader) if passes_on(network, reader) else _own_ops(network, reader)
            for reader in readers[node.name]
        )
        return [op for group in groups for op in group]

    return {
        node.name: behind(node) for node in graph.nodes if node.op == "quantize" and is_shared(node.inputs[0])
    }


def passes_on(network: Network, node: Node) -> bool:
    """Whether the float Program has no op for this node."""
    if node.op == "dropout":
        return bool(network.values[node.name].is_same(network.values[node.inputs[0]]))
    return node.op == "quantize"


def _own_ops(network: Network, node: Node) -> list[Operation]:
    """The ops on the way from the node's inputs to its result."""
    inputs = [network.values[name] for name in node.inputs]
    ops, pending = [], [network.values[node.name]]
    while pending:
        value = pending.pop()
        if value.initialized() and not any(value.is_same(each) for each in inputs):
            ops.append(paddle_api.defining_op(value))
            pending += ops[-1].operands_source()
    return ops


def redirect(ops: list[Operation], old: Value, new: Value) -> None:
    for op in ops:
        for index, operand in enumerate(op.operands_source()):
            if operand.is_same(old):
                op.operand(index).set_source(new)


def let_gradient_reach(value: Value) -> None:
    """An op with nothing trainable before it, such as a pool on the image, was built with no gradient."""
    pending = [] if value.stop_gradient else [value]
    while pending:
        for op in pending.pop().all_used_ops():
            if op.result(0).stop_gradient:
                op.result(0).stop_gradient = False
                pending.append(op.result(0))
