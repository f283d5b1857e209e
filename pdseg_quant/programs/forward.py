"""The forward Program of a Graph. Training, calibration and evaluation all start here."""

from __future__ import annotations

import hashlib
import math
import operator
import zlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from pdseg_quant import paddle_api
from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import INPUT, WEIGHTED_OPS, Graph, Node
from pdseg_quant.graph.operators import OPERATORS
from pdseg_quant.graph.resampling import is_plain, resize_matrix
from pdseg_quant.graph.shapes import infer_shapes
from pdseg_quant.paddle_api import Value, accelerators, paddle
from pdseg_quant.programs.network import Network
from pdseg_quant.programs.opaque import run_piece
from pdseg_quant.programs.session import Session
from pdseg_quant.programs.sync_norm import SyncNorm

F = paddle.nn.functional

SAMPLE_SEEDS = "sample_seeds"
_PRIME = 2**31 - 1
_MOST_EPSILON = 1e-3  # that Paddle 3.3's layer norm takes
_PAIR = 2  # a second batch size, to see which axis grows
# The operators that are one call on their inputs and attrs. Each other has a method of ForwardBuilder.
_CALLS: dict[str, Callable[..., Value]] = {
    "relu": F.relu,
    "relu6": F.relu6,
    "hard_swish": F.hardswish,
    "sigmoid": paddle_api.sigmoid,
    "hard_sigmoid": F.hardsigmoid,
    "gelu": F.gelu,
    "leaky_relu": lambda x, slope: F.leaky_relu(x, slope),
    "elu": F.elu,
    "softplus": F.softplus,
    "tanh": paddle.tanh,
    "erf": paddle.erf,
    "exp": paddle.exp,
    "log": paddle.log,
    "sqrt": lambda x: paddle.sqrt(x.clip(min=1e-30)),  # its gradient at zero is infinite
    "abs": paddle.abs,
    "power": lambda x, exponent: paddle.pow(x, exponent),
    "clip": lambda x, low, high: paddle.clip(x, low, high),
    "scale": paddle.scale,
    # Python's operators, because functions such as paddle.matmul no longer build under the old IR.
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "matmul": operator.matmul,
    "maximum": paddle.maximum,
    "minimum": paddle.minimum,
    "softmax": F.softmax,
    "concat": lambda *parts, axis: paddle.concat(parts, axis),
    "transpose": lambda x, perm: x.transpose(perm),
    "adaptive_avg_pool": lambda x, bins: F.adaptive_avg_pool2d(x, bins),
    "reduce_mean": lambda x, axes: paddle.mean(x, list(axes), keepdim=True),
    "reduce_sum": lambda x, axes: paddle.sum(x, list(axes), keepdim=True),
    "argmax": lambda x, axis: paddle.argmax(x, axis, keepdim=True).astype("float32"),
}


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
        self._shapes, self._paired = infer_shapes(graph, size), infer_shapes(graph, size, _PAIR)
        self._session = session
        # PaddleSlim's IR gets the CPU's forms, which are the ones that it builds.
        self._on_accelerator = session.device != "cpu" and paddle_api.is_current_ir(self._network.program)
        self._batch_statistics, self._dropout = batch_statistics, dropout
        self._trainable = set(trainable)
        self._sync_norm = sync_norm

    def build(self) -> Network:
        network = self._network
        with paddle_api.building(network.program):
            if any(INPUT in node.inputs for node in network.graph.nodes) or not network.graph.nodes:
                network.values[INPUT] = paddle.static.data(INPUT, self._declared(INPUT))
            self._seeds: Value = paddle.static.data(SAMPLE_SEEDS, [-1], "int64") if self._dropout else None
            for node in network.graph.nodes:
                network.values[node.name] = self._emit(node, [network.values[name] for name in node.inputs])
        return network

    @classmethod
    def supports(cls, op: str) -> bool:
        return op in _CALLS or hasattr(cls, f"_emit_{op}")

    def _emit(self, node: Node, inputs: list[Value]) -> Value:
        if node.op in _CALLS:
            return _CALLS[node.op](*inputs, **{name: node.attrs[name] for name in OPERATORS[node.op].attrs})
        return getattr(self, f"_emit_{node.op}")(node, *inputs)

    def _declared(self, name: str) -> list[int]:
        """The tensor's shape, with -1 for the axis that grows with the batch."""
        return [a if a == b else -1 for a, b in zip(self._shapes[name], self._paired[name], strict=True)]

    def _attrs(self, node: Node) -> Any:
        return node.attrs_at(self._shapes[INPUT])

    def _params(self, node: Node, *roles: str) -> list[Value]:
        keys = [node.params[role] for role in roles]
        return [self._network.variable(key, trainable=key in self._trainable) for key in keys]

    def _constant(self, name: str, array: np.ndarray) -> Value:
        if name not in self._network.variables:
            self._session.write({name: array})
            self._network.variables[name] = paddle_api.variable(name, array.shape, array.dtype.name)
        return self._network.variables[name]

    # Sources and layers

    def _emit_input(self, node: Node) -> Value:
        return paddle.static.data(node.name, self._declared(node.name))

    def _emit_constant(self, node: Node) -> Value:
        return self._params(node, "value")[0]

    def _emit_quantize(self, node: Node, x: Value) -> Value:
        return x

    def _emit_opaque(self, node: Node, *inputs: Value) -> Value:
        if self._session.device != "cpu":
            raise UserError(
                f"'{node.name}' is run by ONNX Runtime, on the CPU ({node.attrs['reason']}), so this model "
                f"cannot run on DEVICE {self._session.device}. Set DEVICE cpu, and leave out --use_gpu."
            )
        return run_piece(self._network.graph, node, inputs, self._shapes, self._declared(node.name))

    def _emit_conv(self, node: Node, x: Value) -> Value:
        (weight,) = self._params(node, "weight")
        product = weighted_product(node, x, weight)
        if node.op in WEIGHTED_OPS:
            self._network.layer_ops[node.name] = paddle_api.defining_op(product)
        if "bias" not in node.params:
            return product
        (bias,) = self._params(node, "bias")
        return product + (bias if node.op == "linear" else bias.reshape([-1, 1, 1]))

    _emit_conv_transpose = _emit_grouped_conv_transpose = _emit_linear = _emit_conv

    def _emit_batch_norm(self, node: Node, x: Value) -> Value:
        params = self._params(node, "mean", "variance", "scale", "offset")
        momentum, epsilon = node.attrs["momentum"], node.attrs["epsilon"]
        if not self._batch_statistics or momentum is None:
            # Paddle's batch norm has a gradient only in training mode, so fixed statistics ask for that too.
            return F.batch_norm(
                x, *params, training=bool(self._trainable), epsilon=epsilon, use_global_stats=True
            )
        if self._sync_norm:
            return self._sync_norm.normalize(x, params, momentum, epsilon)
        return F.batch_norm(x, *params, training=True, momentum=momentum, epsilon=epsilon)

    def _emit_group_norm(self, node: Node, x: Value) -> Value:
        scale, offset = self._params(node, "scale", "offset")
        planes = x if x.ndim == 4 else x.reshape([0, 0, math.prod(self._shapes[node.name][2:]), 1])
        normal = F.group_norm(
            planes, node.attrs["groups"], epsilon=node.attrs["epsilon"], weight=scale, bias=offset
        )
        return normal if x.ndim == 4 else self._emit_reshape(node, normal)

    def _emit_layer_norm(self, node: Node, x: Value) -> Value:
        params = [each.flatten() if each.ndim > 1 else each for each in self._params(node, "scale", "offset")]
        if (epsilon := node.attrs["epsilon"]) > _MOST_EPSILON:  # the same norm, on smaller values
            x, epsilon = x * math.sqrt(_MOST_EPSILON / epsilon), _MOST_EPSILON
        return F.layer_norm(x, self._shapes[node.name][node.attrs["axis"] :], *params, epsilon)

    def _emit_log_softmax(self, node: Node, x: Value) -> Value:
        """Paddle's own stops at -64."""
        shifted = x - paddle_api.without_gradient(x.max(node.attrs["axis"], keepdim=True))
        return shifted - shifted.exp().sum(node.attrs["axis"], keepdim=True).log()

    # Pools and resizes

    def _emit_reduce_max(self, node: Node, x: Value) -> Value:
        """On a CPU, Paddle 3.3's gradient of `max` takes hundreds of times as long as that of a lookup."""
        if self._on_accelerator or not (self._trainable and paddle_api.is_current_ir(self._network.program)):
            return paddle.max(x, list(node.attrs["axes"]), keepdim=True)
        for axis in node.attrs["axes"]:
            index = paddle_api.without_gradient(x.argmax(axis, keepdim=True))
            x = paddle.take_along_axis(x, index, axis, broadcast=False)
        return x

    def _emit_max_pool(self, node: Node, x: Value) -> Value:
        attrs = node.attrs
        return F.max_pool2d(
            x, attrs["kernel"], attrs["strides"], _padding(node), ceil_mode=attrs["ceil_mode"]
        )

    def _emit_avg_pool(self, node: Node, x: Value) -> Value:
        options = {name: node.attrs[name] for name in ("ceil_mode", "exclusive")}
        return F.avg_pool2d(x, node.attrs["kernel"], node.attrs["strides"], _padding(node), **options)

    def _emit_resize(self, node: Node, x: Value) -> Value:
        """On a CPU, two matrix products and their gradients take a third of the time of Paddle's kernel."""
        before, after, attrs = self._shapes[node.inputs[0]][2:], self._shapes[node.name][2:], node.attrs
        # The gradients of these kernels are summed in no fixed order.
        has_kernels = self._on_accelerator and not accelerators.must_repeat_exactly()
        if has_kernels and attrs["mode"] == "bilinear" and is_plain(attrs) and min(after) > 1:
            return F.interpolate(x, list(after), mode="bilinear", align_corners=attrs["align_corners"])
        for axis in (1, 0):
            matrix = resize_matrix(before[axis], after[axis], attrs, axis)
            if has_kernels and attrs["mode"] == "nearest":  # Paddle's own rounds positions in float32
                x = self._take(x, matrix.argmax(1), 2 + axis)
                continue
            name = f"resize/{axis}/{matrix.shape}/{hashlib.sha256(matrix.tobytes()).hexdigest()[:16]}"
            x = x @ self._constant(name, matrix.T) if axis else self._constant(name, matrix) @ x
        return x

    _emit_cubic_resize = _emit_resize

    # Moving data

    def _emit_reshape(self, node: Node, x: Value) -> Value:
        return x.reshape(self._declared(node.name))

    def _emit_slice(self, node: Node, x: Value) -> Value:
        axis, start, stop, step = (self._attrs(node)[name] for name in ("axis", "start", "stop", "step"))
        stop = min(stop, self._shapes[node.inputs[0]][axis])
        if step == 1:
            return paddle.slice(x, [axis], [start], [stop])
        return paddle.strided_slice(x, [axis], [start], [stop], [step])

    def _emit_gather(self, node: Node, x: Value) -> Value:
        return self._take(x, self._network.graph.param(node, "indices"), node.attrs["axis"])

    def _take(self, x: Value, indices: np.ndarray, axis: int) -> Value:
        name = f"indices/{hashlib.sha256(indices.tobytes()).hexdigest()[:16]}"
        return paddle.index_select(x, self._constant(name, indices), axis)

    def _emit_pad(self, node: Node, x: Value) -> Value:
        attrs = self._attrs(node)
        pairs = list(zip(attrs["before"], attrs["after"], strict=True))
        if attrs["mode"] == "zeros":
            return paddle_api.pad_with_zeros(x, [side for pair in pairs for side in pair])
        for axis, (side, pair) in enumerate(zip(self._shapes[node.inputs[0]], pairs, strict=True)):
            if any(pair):
                x = self._take(x, np.pad(np.arange(side), pair, attrs["mode"]), axis)
        return x

    def _emit_expand(self, node: Node, x: Value) -> Value:
        shape, sides = self._shapes[node.name], self._declared(node.name)
        if -1 in sides and -1 not in x.shape:  # a class token, say, is repeated for each image
            values = self._network.values
            if not any(-1 in each.shape for each in values.values()):  # a part of a Graph may start here
                values[INPUT] = paddle.static.data(INPUT, self._declared(INPUT))
            name, fed = next((name, each) for name, each in values.items() if -1 in each.shape)
            axis = fed.shape.index(-1)
            batch = paddle.shape(fed)[axis] // self._shapes[name][axis]
            sides = [batch * side if free == -1 else side for side, free in zip(shape, sides, strict=True)]
        return self._emit_reshape(node, paddle.expand(x, sides))

    def _emit_dropout(self, node: Node, x: Value) -> Value:
        if not self._dropout:
            return x
        if not self._on_accelerator or node.attrs.get("shared"):  # a shared mask is small
            return self._hashed_dropout(node, x)
        # Seeded by the batch's first sample, so that a resume draws the same masks.
        own = self._constant(f"{node.name}/seed", np.array([zlib.crc32(node.name.encode())]))
        return accelerators.dropout(x, node.attrs["rate"], (self._seeds[:1] + own).astype("int32"))

    def _hashed_dropout(self, node: Node, x: Value) -> Value:
        """Hash each position with the sample's seed, so that a mask depends on nothing but the sample."""
        rate, shared = node.attrs["rate"], node.attrs.get("shared", ())  # axes along which one draw serves
        shape = tuple(1 if axis in shared else side for axis, side in enumerate(self._shapes[node.name]))
        positions = np.random.default_rng(zlib.crc32(node.name.encode())).integers(1, _PRIME, shape)
        axis = self._declared(node.name).index(-1)
        seeds = self._seeds if shape[axis] == 1 else self._seeds.repeat_interleave(shape[axis])
        positions = positions if shape[axis] == 1 else positions.take([0], axis)
        seeds = seeds.reshape([-1 if index == axis else 1 for index in range(len(shape))])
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
    geometry = {
        "output_padding": attrs["output_padding"],
        "dilation": attrs["dilations"],
        "groups": attrs.get("groups", 1),
    }
    return F.conv2d_transpose(x, weight, None, attrs["strides"], _padding(node), **geometry)


def _padding(node: Node) -> list[int]:
    top, left, bottom, right = node.attrs["pads"]
    return [top, bottom, left, right]
