"""The real PaddleSlim, which rewrites a Program of Paddle's old IR after differentiation.

Its state is renamed to the Graph's keys, so its checkpoints are like any other of the legacy scheme.
"""

from __future__ import annotations

import io
import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, redirect_stderr
from importlib.util import find_spec
from typing import Any

import numpy as np

from pdseg_quant import paddle_api
from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import Graph, Node
from pdseg_quant.paddle_api import Program, Value, old_ir, paddle
from pdseg_quant.programs.network import Network

INSTALL = "pip install decorator matplotlib pyzmq requests six && pip install --no-deps paddleslim==2.6.0"
_SKIP = "skip_quant"
# The operators of the legacy recipe's networks. Paddle 3 cannot build most others in its old IR.
_OPERATORS = {"conv", "conv_transpose", "linear", "matmul", "batch_norm", "group_norm", "softmax", "quantize"}
_OPERATORS |= {"relu", "relu6", "hard_swish", "sigmoid", "hard_sigmoid", "scale", "add", "mul", "dropout"}
_OPERATORS |= {"max_pool", "avg_pool", "adaptive_avg_pool", "resize", "reshape", "transpose", "concat"}


def check_operators(graph: Graph) -> None:
    firsts = {node.op: node.name for node in reversed(graph.nodes) if node.op not in _OPERATORS}
    if firsts:
        named = ", ".join(f"{op} (first at '{name}')" for op, name in sorted(firsts.items()))
        raise UserError(
            f"QUANT.ENGINE paddleslim lacks these operators: {named}. Use the native engine, with "
            "QUANT.SCHEME legacy for the same rounding."
        )


class PaddleSlimEngine:
    def __init__(self) -> None:
        if find_spec("paddleslim") is None:
            raise UserError(f"QUANT.ENGINE paddleslim needs PaddleSlim. Install it with: {INSTALL}")

    def ir(self) -> AbstractContextManager[None]:
        return old_ir.in_use()

    def before_backward(self, network: Network) -> None:
        """Tell PaddleSlim which ops to leave alone: float layers, and matmuls that are no layer at all."""
        nodes = network.graph.by_name()
        layers = [op for name, op in network.layer_ops.items() if "float_reason" not in nodes[name].attrs]
        for op in network.program.global_block().ops:
            if op not in layers:
                old_ir.set_name_scope(op, _SKIP)

    def after_backward(self, network: Network, max_over_ranks: Callable[[Value], Value]) -> None:
        self._rewrite(network, for_test=False)

    def for_evaluation(self, network: Network) -> None:
        """A frozen Graph goes on through PaddleSlim's `convert`, which rounds the scope's weights."""
        self.before_backward(network)
        self._rewrite(network, for_test=True)
        graph, block = network.graph, network.program.global_block()
        # PaddleSlim would reuse the last training step's weight scales, which no checkpoint holds.
        ops = [op for op in block.ops if op.type == "quantize_linear" and op.input("X")[0] in graph.weights]
        scales = {op.input("X")[0]: (op.input("Scale")[0], op.attr("quant_axis")) for op in ops}
        if graph.quantized:
            for weight, (scale, axis) in scales.items():
                results = {"Out": block.create_var(dtype="float32"), "OutScale": scale}
                old_ir.insert_op(
                    block, 0, "fake_channel_wise_quantize_abs_max", {"X": weight}, results, quant_axis=axis
                )
            return
        arrays = dict(
            graph.weights
        )  # all of them, since the Program for another size may have converted some
        for weight, (scale, axis) in scales.items():
            channels = np.moveaxis(arrays[weight], axis, 0)
            arrays[scale] = np.abs(channels).reshape(len(channels), -1).max(axis=1, initial=1e-20)
        for key, array in arrays.items():
            paddle_api.write_variable(network.scope, key, array, network.place)
        network.program = _call("convert", network)

    def _rewrite(self, network: Network, for_test: bool) -> None:
        program = _call("quant_aware", network, for_test=for_test, return_program=True)
        block = program.global_block()
        quantizers = {network.values[node.name].name: node for node in _quantizers(network)}
        for index, op in reversed(list(enumerate(block.ops))):
            if op.type == "moving_average_abs_max_scale":
                # `convert` would turn these observers into quantizers that training never simulated.
                old_ir.remove_op(block, index)
            elif op.type == "quantize_linear" and (node := quantizers.get(op.input("X")[0])):
                _adopt_state(block, index, node)
        network.program = program


def _adopt_state(block: Any, index: int, node: Node) -> None:
    op = block.ops[index]
    old_ir.rename_variable(block, op.input("Scale")[0], node.params["range"])
    if "InState" in op.input_names and op.input("InState"):
        old_ir.rename_variable(block, op.input("InState")[0], node.params["seen"])
        # PaddleSlim keeps a third number, which is the product of those two.
        factors = {"X": node.params["range"], "Y": node.params["seen"]}
        old_ir.insert_op(block, index, "elementwise_mul", factors, {"Out": op.input("InAccum")})


def _quantizers(network: Network) -> list[Node]:
    return [node for node in network.graph.nodes if node.op == "quantize"]


def _config(network: Network) -> dict[str, Any]:
    return {
        "weight_quantize_type": "channel_wise_abs_max",
        "activation_quantize_type": "moving_average_abs_max",
        "quantize_op_types": ["conv2d", "depthwise_conv2d", "matmul_v2"],
        "not_quant_pattern": [_SKIP],
        "moving_rate": _quantizers(network)[0].attrs["moving_rate"],
        "onnx_format": True,  # its other format does not convert to what it trained
    }


def _call(function: str, network: Network, **options: Any) -> Program:
    with redirect_stderr(io.StringIO()):  # each of its passes draws a progress bar
        from paddleslim import quant

        for name in (quant.quanter.__name__, paddle.static.quantization.quantization_pass.__name__):
            logging.getLogger(name).setLevel(logging.ERROR)
        return getattr(quant, function)(
            network.program, network.place, _config(network), network.scope, **options
        )
