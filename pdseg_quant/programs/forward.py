"""The forward Program of a Graph. Training, calibration and evaluation all start here."""

from __future__ import annotations

import operator
import zlib
from collections.abc import Iterable

import numpy as np

from pdseg_quant import paddle_api
from pdseg_quant.graph.core import INPUT, WEIGHTED_OPS, Graph, Node
from pdseg_quant.graph.shapes import infer_shapes
from pdseg_quant.paddle_api import Value, paddle
from pdseg_quant.programs.resampling import interpolation_matrix
from pdseg_quant.programs.session import Session
from pdseg_quant.programs.sync_norm import SyncNorm
from pdseg_quant.quant.network import Network

F = paddle.nn.functional

SAMPLE_SEEDS = "sample_seeds"
_PRIME = 2**31 - 1
_PLAIN = {"relu": F.relu, "relu6": F.relu6, "hard_swish": F.hardswish, "sigmoid": paddle_api.sigmoid}
# Operators, because functions such as paddle.matmul no longer build under the old IR.
_BINARY = {"add": operator.add, "mul": operator.mul, "matmul": operator.matmul}


def sample_seeds(seed: int, tickets: Iterable[tuple[int, int]]) -> np.ndarray:
    """The feed that decides dropout: one number for each (epoch, sample)."""
    stream = zlib.crc32(b"dropout")
    return np.array(
        [np.random.default_rng([seed, stream, *ticket]).integers(1, _PRIME) for ticket in tickets]
    )


class ForwardBuilder:
    """Emits the float network for one image size. `insert_quantizers` then realizes the quantize nodes."""

    def __init__(
        self,
        graph: Graph,
        size: tuple[int, int],
        session: Session,
        *,
        batch_statistics: bool = False,
        dropout: bool = False,
        trainable: Iterable[str] = (),
        sync_norm: SyncNorm | None = None,
    ) -> None:
        self._network = Network(paddle_api.new_program(), graph, session.scope, session.place)
        self._shapes = infer_shapes(graph, size)
        self._session = session
        self._batch_statistics, self._dropout = batch_statistics, dropout
        self._trainable = set(trainable)
        self._sync_norm = sync_norm

    def build(self) -> Network:
        network = self._network
        with paddle_api.building(network.program):
            network.values[INPUT] = paddle.static.data(INPUT, [-1, *self._shapes[INPUT][1:]])
            self._seeds: Value = paddle.static.data(SAMPLE_SEEDS, [-1], "int64") if self._dropout else None
            for node in network.graph.nodes:
                network.values[node.name] = self._emit(node, [network.values[name] for name in node.inputs])
        return network

    def _emit(self, node: Node, inputs: list[Value]) -> Value:
        x, attrs = inputs[0], node.attrs
        match node.op:
            case op if op in WEIGHTED_OPS:
                return self._layer(node, x)
            case op if op in _PLAIN:
                return _PLAIN[op](x)
            case op if op in _BINARY:
                return _BINARY[op](*inputs)
            case "batch_norm":
                return self._batch_norm(node, x)
            case "group_norm":
                scale, offset = self._params(node, "scale", "offset")
                return F.group_norm(x, attrs["groups"], epsilon=attrs["epsilon"], weight=scale, bias=offset)
            case "hard_sigmoid":
                return F.hardsigmoid(x, attrs["slope"], attrs["offset"])
            case "softmax":
                return F.softmax(x, attrs["axis"])
            case "scale":
                return paddle.scale(x, attrs["scale"], attrs["bias"])
            case "concat":
                return paddle.concat(inputs, attrs["axis"])
            case "max_pool" | "avg_pool":
                pool, counting = (
                    (F.max_pool2d, ()) if node.op == "max_pool" else (F.avg_pool2d, ("exclusive",))
                )
                options = {name: attrs[name] for name in ("ceil_mode", *counting)}
                return pool(x, attrs["kernel"], attrs["strides"], _padding(node), **options)
            case "adaptive_avg_pool":
                return F.adaptive_avg_pool2d(x, attrs["bins"])
            case "resize":
                return self._resize(node, x)
            case "reshape":
                return x.reshape([0, *self._shapes[node.name][1:]])
            case "transpose":
                return x.transpose(attrs["perm"])
            case "dropout":
                return self._drop(node, x) if self._dropout else x
            case "quantize":
                return x
        raise ValueError(f"{node.name} has the unknown op {node.op!r}")

    def _params(self, node: Node, *roles: str) -> list[Value]:
        keys = [node.params[role] for role in roles]
        return [self._network.variable(key, trainable=key in self._trainable) for key in keys]

    def _constant(self, name: str, array: np.ndarray) -> Value:
        if name not in self._network.variables:
            self._session.write({name: array})
            self._network.variables[name] = paddle_api.variable(name, array.shape, array.dtype.name)
        return self._network.variables[name]

    def _layer(self, node: Node, x: Value) -> Value:
        (weight,) = self._params(node, "weight")
        product = weighted_product(node, x, weight)
        self._network.layer_ops[node.name] = paddle_api.defining_op(product)
        if "bias" not in node.params:
            return product
        (bias,) = self._params(node, "bias")
        return product + (bias if node.op == "linear" else bias.reshape([-1, 1, 1]))

    def _batch_norm(self, node: Node, x: Value) -> Value:
        params = self._params(node, "mean", "variance", "scale", "offset")
        momentum, epsilon = node.attrs["momentum"], node.attrs["epsilon"]
        if not self._batch_statistics or momentum is None:
            # Said this way, fixed statistics also have a gradient.
            return F.batch_norm(
                x, *params, training=bool(self._trainable), epsilon=epsilon, use_global_stats=True
            )
        if self._sync_norm:
            return self._sync_norm.normalize(x, params, momentum, epsilon)
        return F.batch_norm(x, *params, training=True, momentum=momentum, epsilon=epsilon)

    def _resize(self, node: Node, x: Value) -> Value:
        """As two matrix products, which with their gradients take a third of the time of Paddle's kernel."""
        before, after = self._shapes[node.inputs[0]][2:], self._shapes[node.name][2:]
        mode, corners = node.attrs["mode"], node.attrs["align_corners"]
        rows, columns = (
            interpolation_matrix(*sides, mode, corners) for sides in zip(before, after, strict=True)
        )
        name = f"resize/{mode}/{corners}/{before}/{after}"
        return self._constant(f"{name}/rows", rows) @ (x @ self._constant(f"{name}/columns", columns.T))

    def _drop(self, node: Node, x: Value) -> Value:
        """Hash each position with the sample's seed, so that a mask depends on nothing but the sample."""
        shape, rate = self._shapes[node.name], node.attrs["rate"]
        positions = np.random.default_rng(zlib.crc32(node.name.encode())).integers(1, _PRIME, shape)
        seeds = self._seeds.reshape([-1] + [1] * (len(shape) - 1))
        # Not Python numbers, which the old IR would round to float32.
        prime, cut = (self._constant(f"integer/{n}", np.array([n])) for n in (_PRIME, int(rate * _PRIME)))
        draws = (seeds * self._constant(f"{node.name}/{shape}", positions)) % prime
        return x * ((draws >= cut).astype("float32") / (1 - rate))


def weighted_product(node: Node, x: Value, weight: Value) -> Value:
    """A weighted layer without its bias, as one op."""
    attrs = node.attrs
    if node.op == "linear":
        return x @ weight
    if node.op == "conv":
        return F.conv2d(
            x, weight, None, attrs["strides"], _padding(node), attrs["dilations"], attrs["groups"]
        )
    geometry = {"output_padding": attrs["output_padding"], "dilation": attrs["dilations"]}
    return F.conv2d_transpose(x, weight, None, attrs["strides"], _padding(node), **geometry)


def _padding(node: Node) -> list[int]:
    top, left, bottom, right = node.attrs["pads"]
    return [top, bottom, left, right]
