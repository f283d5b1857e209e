"""Small random networks of any operators in any order, each from a seed.

A network is a conv, a few blocks and an ending. A block gives its input back where it does not fit.
"""

import math

import numpy as np
import pytest

from pdseg_quant.graph.core import INPUT, Graph, Node
from pdseg_quant.graph.operators import OPERATORS
from pdseg_quant.graph.shapes import infer_shapes, symbolic_shapes
from pdseg_quant.graph.sizes import Expr

SIZE = (32, 24)
CLASSES = 5
NUMBERS = {"slope": 0.3, "offset": 0.4, "alpha": 0.7, "exponent": 2.0, "low": -0.5, "high": 0.8}
NUMBERS |= {"scale": 1.5, "bias": 0.25, "approximate": False}


class Network:
    def __init__(self, seed, size):
        """Without a `size`, it takes any."""
        self.rng, self.size, self.nodes, self.weights = np.random.default_rng(seed), size, [], {}

    def graph(self):
        return Graph(3, (*self.nodes,), (self.nodes[-1].name,), dict(self.weights), self.size)

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def mostly(self):
        return self.rng.random() < 0.7

    def normal(self, *shape, deviation=1.0):
        return self.rng.normal(0, deviation, shape).astype(np.float32)

    def op(self, op, *inputs, params=None, **attrs):
        name, params = f"{op}_{len(self.nodes)}", params or {}
        self.weights |= {f"{name}.{role}": array for role, array in params.items()}
        self.nodes.append(Node(name, op, inputs, attrs, {role: f"{name}.{role}" for role in params}))
        self.shapes, self.at_size = symbolic_shapes(self.graph()), infer_shapes(self.graph(), SIZE)
        return name

    def either_way(self, op, x, y):
        return self.op(op, *self.pick((x, y), (y, x)))

    def layer(self, op, x, shape, reads, results, **attrs):
        params = {"weight": self.normal(*shape, deviation=reads**-0.5)}
        params |= {"bias": self.normal(results, deviation=0.3)} if self.mostly() else {}
        return self.op(op, x, params=params, **attrs)

    def conv(self, x, filters=None, kernel=None, groups=1, stride=1):
        filters = filters or self.pick(4, 5, 8, 16, 24)
        kernel = kernel or self.pick((1, 1), (1, 1), (3, 3), (3, 3), (1, 3), (5, 5))
        channels, dilation = (self.shapes[x][1] if self.nodes else 3) // groups, self.pick(1, 1, 1, 2)
        pads = tuple(dilation * (side // 2) for side in kernel) * 2
        if (
            stride > 1 and not self.mostly() and (x == INPUT or min(self.at_size[x][2:]) > 1)
        ):  # as TensorFlow pads
            pads = (*(max(pad - 1, 0) for pad in pads[:2]), *pads[2:])
        attrs = {"strides": (stride,) * 2, "pads": pads, "dilations": (dilation,) * 2, "groups": groups}
        return self.layer(
            "conv", x, (filters, channels, *kernel), channels * math.prod(kernel), filters, **attrs
        )

    def linear(self, x, results=None):
        features = self.shapes[x][-1]
        return self.layer("linear", x, (features, results or features), features, results or features)

    def affine(self, count):
        return {"scale": 1 + self.normal(count, deviation=0.3), "offset": self.normal(count, deviation=0.3)}

    def alike(self, x, but=None):
        """Any tensor so far that has the shape of `x`, perhaps but for one axis."""

        def others(shape):
            return [side for axis, side in enumerate(shape) if axis != but], len(shape)

        return self.pick(
            *(name for name, shape in self.shapes.items() if others(shape) == others(self.shapes[x]))
        )

    def any_axis(self, x):
        return int(self.rng.integers(1, len(self.shapes[x])))


def is_fixed(*sides):
    return not any(isinstance(side, Expr) for side in sides)


# Blocks for any tensor


def activation(net, x):
    op = net.pick(
        *("relu", "relu", "relu6", "hard_swish", "sigmoid", "hard_sigmoid", "gelu", "leaky_relu", "elu"),
        *("tanh", "silu", "silu", "clip", "scale", "abs", "softplus", "power"),
    )
    if op == "silu":
        return net.either_way("mul", x, net.op("sigmoid", x))
    return net.op(op, x, **{name: NUMBERS[name] for name in OPERATORS[op].attrs})


def with_constant(net, x):
    axes = net.pick((), (1,), (net.any_axis(x),), (1, 2, 3))
    value = net.normal(
        *(side if axis in axes and is_fixed(side) else 1 for axis, side in enumerate(net.shapes[x]))
    )
    op = net.pick("add", "mul", "mul", "sub", "div", "maximum")
    constant = net.op(
        "constant", params={"value": np.abs(value) + 0.5 if op == "div" or net.mostly() else value}
    )
    return net.op(op, x, constant) if op == "div" else net.either_way(op, x, constant)


def joined(net, x):
    return net.either_way(net.pick("add", "add", "add", "mul", "sub", "maximum", "minimum"), x, net.alike(x))


def concatenated(net, x):
    axis = net.pick(1, 1, 1, net.any_axis(x))
    parts = [x, *(net.alike(x, but=axis) for _ in range(net.pick(1, 1, 2)))]
    return net.op("concat", *net.rng.permutation(parts).tolist(), axis=axis)


def softmax(net, x):
    axis = net.any_axis(x)
    return (
        net.op(net.pick("softmax", "softmax", "log_softmax"), x, axis=axis) if net.at_size[x][axis] > 1 else x
    )


def transposed(net, x):
    return net.op("transpose", x, perm=(0, *(1 + net.rng.permutation(len(net.shapes[x]) - 1)).tolist()))


def sliced(net, x):
    axis = net.any_axis(x)
    side = net.shapes[x][axis]
    if net.at_size[x][axis] < 4:
        return x
    start = net.pick(0, 1, net.at_size[x][axis] // 2 if is_fixed(side) else 0)
    return net.op("slice", x, axis=axis, start=start, stop=side - net.pick(0, 1), step=net.pick(1, 1, 2))


def with_reduction(net, x):
    rank = len(net.shapes[x])
    axes = net.pick((1,), (rank - 1,), (*range(2, rank),))
    reduced = net.op(net.pick("reduce_mean", "reduce_mean", "reduce_max", "reduce_sum"), x, axes=axes)
    return net.either_way(net.pick("mul", "add", "sub"), x, reduced)


def attention(net, x):
    *_, rows, features = shape = net.at_size[x]
    if rows > 64:
        return x
    other, last = net.alike(x), len(shape) - 1
    keys = net.op("transpose", other, perm=(*range(last - 1), last, last - 1))
    shares = net.op("scale", net.op("matmul", x, keys), scale=1 / features, bias=0.0)
    return net.op("matmul", net.op("softmax", shares, axis=last) if net.mostly() else shares, other)


def shuffled_by_gather(net, x):
    side = net.shapes[x][1]
    if not is_fixed(side):
        return x
    return net.op("gather", x, params={"indices": net.rng.permutation(side)}, axis=1, length=side)


# Blocks for a tensor whose last axis is fixed


def linear(net, x):
    return net.linear(x, net.pick(None, 8, 6))


def layer_norm(net, x):
    *others, features = net.shapes[x]
    return (
        net.op("layer_norm", x, params=net.affine(features), epsilon=1e-5, axis=len(others))
        if features > 3
        else x
    )


# Blocks for an image


def conv(net, x):
    return net.conv(x, net.pick(None, net.shapes[x][1]), stride=net.pick(1, 1, 1, 2))


def depthwise(net, x):
    channels, kernel = net.shapes[x][1], net.pick(3, 5, 1)
    return net.conv(x, channels * net.pick(1, 1, 1, 2), (kernel,) * 2, channels, net.pick(1, 1, 2))


def grouped(net, x):
    return x if net.shapes[x][1] % 2 else net.conv(x, 8, groups=2)


def deconv(net, x):
    (kernel, pad), channels = net.pick((2, 0), (4, 1), (3, 1)), net.shapes[x][1]
    attrs = {"strides": (2, 2), "pads": (pad,) * 4, "dilations": (1, 1), "output_padding": (kernel % 2,) * 2}
    if net.at_size[x][2] >= 20:
        return x
    return net.layer("conv_transpose", x, (channels, 8, kernel, kernel), channels, 8, **attrs)


def batch_norm(net, x):
    channels = net.shapes[x][1]
    statistics = {"mean": net.normal(channels, deviation=0.3), "variance": 1 + net.normal(channels) ** 2}
    return net.op("batch_norm", x, params=net.affine(channels) | statistics, epsilon=1e-5, momentum=None)


def group_norm(net, x):
    _, channels, *sides = net.at_size[x]
    groups = net.pick(1, channels, math.gcd(channels, 2))
    if math.prod(sides) <= 8:
        return x
    return net.op("group_norm", x, params=net.affine(channels), epsilon=1e-5, groups=groups)


def pooled(net, x):
    kernel, stride, pad = net.pick((2, 2, 0), (3, 2, 1), (3, 1, 1), (3, 2, 0))
    ceil_mode = net.pick(False, False, not pad)
    attrs = {"kernel": (kernel,) * 2, "strides": (stride,) * 2, "pads": (pad,) * 4, "ceil_mode": ceil_mode}
    if min(net.at_size[x][2:]) < 3:
        return x
    if net.pick(True, False):
        return net.op("max_pool", x, **attrs)
    return net.op("avg_pool", x, exclusive=net.pick(True, ceil_mode), **attrs)


def gated(net, x):
    gate = net.op("adaptive_avg_pool", x, bins=(1, 1))
    if net.mostly():
        gate = net.conv(net.op("relu", net.conv(gate, 8, (1, 1))), net.shapes[x][1], (1, 1))
    gate = (
        net.op("sigmoid", gate)
        if net.pick(True, False)
        else net.op("hard_sigmoid", gate, slope=1 / 6, offset=0.5)
    )
    return net.either_way(net.pick("mul", "mul", "add"), x, gate)


def binned(net, x):
    return net.op("adaptive_avg_pool", x, bins=net.pick((1, 1), (2, 2), (3, 3), (1, 4)))


def resized(net, x, like=None):
    """A nearest resize only doubles. At other ratios, runtimes break its ties in their own ways."""
    attrs = {"mode": "bilinear", "align_corners": net.pick(True, False)}
    if not like and math.prod(net.at_size[x][2:]) < 400 and net.mostly():
        attrs = net.pick(attrs, {"mode": "nearest", "align_corners": False})
        return net.op("resize", x, factor=(2.0, 2.0), **attrs)
    like = like or net.pick(
        *(name for name, shape in net.shapes.items() if len(shape) == 4 and shape[0] != 1)
    )
    return net.op("resize", x, size=net.shapes[like][2:], **attrs)


def padded(net, x):
    before, after = (0, 0, 1, net.pick(0, 1)), (0, 0, net.pick(0, 1), 1)
    mode = net.pick("zeros", "zeros", "edge", "reflect")
    return net.op("pad", x, before=before, after=after, mode=mode) if min(net.at_size[x][2:]) > 2 else x


def shuffled(net, x):
    _, channels, *sides = net.shapes[x]
    if channels % 2:
        return x
    groups = net.op("reshape", x, shape=(0, 2, channels // 2, *sides))
    return net.op("reshape", net.op("transpose", groups, perm=(0, 2, 1, 3, 4)), shape=(0, channels, *sides))


def on_tokens(net, x):
    """A few blocks on its pixels as tokens, and back if there are still as many."""
    _, channels, *sides = net.shapes[x]
    y = net.op("transpose", net.op("reshape", x, shape=(0, channels, -1)), perm=(0, 2, 1))
    count = net.shapes[y][1]
    for _ in range(net.pick(1, 2, 3)):
        y = net.pick(*_blocks_for(net.shapes[y]))(net, y)
    if net.shapes[y][1] != count or not is_fixed(net.shapes[y][2]):
        return y
    return net.op("reshape", net.op("transpose", y, perm=(0, 2, 1)), shape=(0, net.shapes[y][2], *sides))


def _blocks_for(shape):
    blocks = [*[activation, joined] * 3, with_constant, concatenated, softmax, transposed, sliced]
    blocks += [with_reduction, attention, shuffled_by_gather]
    if is_fixed(shape[-1]):
        blocks += [linear, layer_norm] * (1 if len(shape) == 4 else 3)
    if len(shape) == 4 and is_fixed(shape[1]):
        blocks += [*[conv] * 6, *[depthwise, batch_norm, pooled, resized, on_tokens] * 2, concatenated]
        blocks += [grouped, deconv, group_norm, gated, binned, padded, shuffled]
    return blocks


def around_a_conv(channels, filters, kernel, strides, pads, groups=1, dilation=1, relu=False, extra=None):
    """Its conv is between two others. With `extra` rows and columns, it is a transposed one."""
    net = Network(0, None)
    net.mostly = lambda: True
    x = net.conv(INPUT, channels, (1, 1))
    x = net.op("relu", x) if relu else x
    attrs = {"strides": strides, "pads": pads, "dilations": (dilation,) * 2, "groups": groups}
    op, shape = "conv", (filters, channels // groups, *kernel)
    if extra:
        op, shape = "conv_transpose", (channels, filters // groups, *kernel)
        op, attrs = "grouped_" * (groups > 1) + op, attrs | {"output_padding": extra}
    net.conv(net.layer(op, x, shape, math.prod(shape) / filters, filters, **attrs), CLASSES, (1, 1))
    return net.graph()


def random_conv(seed):
    """Arguments for `around_a_conv`."""
    pick, transposed = Network(seed, None).pick, seed % 4 == 3
    channels = pick(1, 2, 3, 5, 8, 12, 16, 24, 40, 64)
    groups, dilation = pick(1, 1, channels, math.gcd(channels, 4)), pick(1, 1, 2)
    kernel = pick((1, 1), (2, 2), (3, 3), (3, 3), (4, 4), (5, 5), (1, 3), (7, 1))
    strides = pick((1, 1), (1, 1), (2, 2), (2, 2), (3, 3), (2, 1), (1, 2))
    same = [dilation * (side - 1) // 2 for side in kernel * 2]
    pads = pick(same, [pick(0, pad, pad + (not transposed)) for pad in same])
    extra = tuple(pick(0, stride - 1) for stride in strides) if transposed else None
    filters = groups * pick(1, 1, 2, 5, 16)
    return channels, filters, kernel, strides, tuple(pads), groups, dilation, pick(True, False), extra


def seeds(quick, count):
    """Only the first `quick` run by default. The others are slow tests."""
    return [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= quick)) for seed in range(count)]


def random_network(seed, size=None, without=()):
    """Its Graph, and its task. `without` leaves out the blocks at those places, to narrow down a fault."""
    net = Network(seed, size)
    x = net.conv(INPUT, stride=2)
    for place in sorted({*range(net.rng.integers(2, 9))} - {*without}):
        net.rng = np.random.default_rng([seed, place])
        x = net.pick(*_blocks_for(net.shapes[x]))(net, x)
    net.rng = np.random.default_rng([seed, 99])
    is_image = len(net.shapes[x]) == 4 and is_fixed(net.shapes[x][1])
    task = (
        net.pick("segmentation", "segmentation", "classification", "retrieval") if is_image else "retrieval"
    )
    if task == "segmentation":
        resized(net, net.conv(x, CLASSES), like=INPUT)
    elif task == "classification":
        net.linear(net.op("reshape", net.op("adaptive_avg_pool", x, bins=(1, 1)), shape=(0, -1)), CLASSES)
    else:
        net.op("reshape", net.conv(x, CLASSES) if is_image and net.pick(True, False) else x, shape=(0, -1))
    graph = net.graph()
    return graph.computing(graph.outputs), task
