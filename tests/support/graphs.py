"""Hand-made Graphs, and a NumPy interpreter that is the oracle for whatever runs them.

The interpreter follows `graph.operators` in float64 and shares no arithmetic with the package.
"""

import math
from dataclasses import replace

import numpy as np
from onnx import TensorProto, helper

from pdseg_quant.graph.core import INPUT, OUTPUT_CHANNEL_AXIS, Graph, Node
from pdseg_quant.graph.shapes import symbolic_shapes


def interpret(graph, batch):
    """Every tensor of `graph`, by name. Int8 weights are scaled; float weights are used as they are."""
    tensors = {INPUT: np.asarray(batch, np.float64)}
    for node in graph.nodes:
        tensors[node.name] = _compute(graph, node, tensors)
    return tensors


def predict(graph, batch):
    return interpret(graph, batch)[graph.outputs[0]]


class Builder:
    """Each method adds a node and returns its name. Ranges are measured on `self.sample`.

    Layers are float unless given `bits`, which writes them as freezing does: int8 weights, a whole bias.
    """

    def __init__(self, channels=3, size=(16, 12), seed=0):
        self.rng = np.random.default_rng(seed)
        self.channels = channels
        self.sample = self.rng.normal(size=(2, channels, size[1], size[0])).astype(np.float32)
        self.tensors = {INPUT: self.sample.astype(np.float64)}
        self.nodes, self.weights = {}, {}

    def graph(self, *outputs):
        outputs = outputs or (list(self.nodes)[-1],)
        return Graph(self.channels, tuple(self.nodes.values()), outputs, dict(self.weights))

    def op(self, op, *inputs, name=None, like=None, params=None, **attrs):
        name = name or f"{op}_{len(self.nodes)}"
        keys = {role: f"{name}.{role}" for role in params or {}}
        self.weights |= {keys[role]: value for role, value in (params or {}).items()}
        if like:  # the tensor whose height and width the result takes
            sides = symbolic_shapes(self.graph(like))[like][2:]
            attrs |= {"size": sides} if op == "resize" else {"shape": (*attrs["shape"], *sides)}
        self.nodes[name] = Node(name, op, inputs, attrs, keys)
        self.tensors[name] = _compute(self.graph(), self.nodes[name], self.tensors)
        return name

    def conv(self, x, filters, kernel=3, stride=1, dilation=1, groups=1, pad=None, **layer):
        pad = dilation * (kernel // 2) if pad is None else pad
        shape = (filters, self.tensors[x].shape[1] // groups, kernel, kernel)
        geometry = {"strides": (stride,) * 2, "pads": (pad,) * 4, "dilations": (dilation,) * 2}
        return self._layer("conv", x, shape, groups=groups, **geometry, **layer)

    def conv_transpose(self, x, filters, kernel=2, stride=2, pad=0, extra=0, **layer):
        shape = (self.tensors[x].shape[1], filters, kernel, kernel)
        geometry = {"strides": (stride,) * 2, "pads": (pad,) * 4, "dilations": (1, 1)}
        return self._layer("conv_transpose", x, shape, output_padding=(extra,) * 2, **geometry, **layer)

    def linear(self, x, results, **layer):
        return self._layer("linear", x, (self.tensors[x].shape[-1], results), **layer)

    def batch_norm(self, x, name=None):
        params = self._affine(x) | {"mean": self._vector(x, -0.5, 0.5), "variance": self._vector(x, 0.5, 2)}
        return self.op("batch_norm", x, name=name, params=params, epsilon=1e-5, momentum=0.9)

    def group_norm(self, x, groups, name=None):
        return self.op("group_norm", x, name=name, params=self._affine(x), epsilon=1e-5, groups=groups)

    def pool(self, op, x, kernel=2, stride=2, pad=0, ceil_mode=False, **attrs):
        geometry = {"kernel": (kernel,) * 2, "strides": (stride,) * 2, "pads": (pad,) * 4}
        return self.op(op, x, ceil_mode=ceil_mode, **geometry, **attrs)

    def resize(self, x, mode="bilinear", align_corners=True, **target):
        return self.op("resize", x, mode=mode, align_corners=align_corners, **target)

    def quantize(self, x, bits=8, name=None, share=1.0):
        values = self.tensors[x]
        peak = np.float32([max(share * np.abs(values).max(), 1e-3)])
        attrs = {"bits": bits, "signed": bool(values.min() < 0), "inherited": False}
        return self.op("quantize", x, name=name, params={"range": peak}, **attrs)

    def inherit(self, x, quantize):
        """Put `x` back on the grid of the node `quantize`."""
        source = self.nodes[quantize]
        params = {"range": self.weights[source.params["range"]]}
        return self.op("quantize", x, params=params, **{**source.attrs, "inherited": True})

    def _layer(self, op, x, shape, bits=None, bias=True, name=None, **attrs):
        axis = OUTPUT_CHANNEL_AXIS[op]
        weight = self.rng.normal(size=shape) * math.sqrt(2 * shape[axis] / math.prod(shape))
        params = {"weight": weight.astype(np.float32)}
        if bias:
            params["bias"] = self.rng.normal(0, 0.2, shape[axis]).astype(np.float32)
        if bits:
            others = tuple(i for i in range(len(shape)) if i != axis)
            scale = np.abs(weight).max(others, keepdims=True) / (2 ** (bits - 1) - 1)
            params["weight"] = np.rint(weight / scale).astype(np.int8)
            params["weight_scale"] = scale.ravel().astype(np.float32)
            attrs["weight_bits"] = bits
            if bias:
                step = np.float32(_grid(self.graph(), self.nodes[x])[0]) * params["weight_scale"]
                params["bias"] = np.rint(params["bias"] / step) * step
        return self.op(op, x, name=name, params=params, **attrs)

    def _affine(self, x):
        return {"scale": self._vector(x, 0.5, 1.5), "offset": self._vector(x, -0.5, 0.5)}

    def _vector(self, x, low, high):
        return self.rng.uniform(low, high, self.tensors[x].shape[1]).astype(np.float32)


def _compute(graph, node, tensors):
    inputs = [tensors[name] for name in node.inputs]
    x, attrs = next(iter(inputs), None), node.attrs_at(tensors[INPUT].shape)
    params = {role: graph.weights[key].astype(np.float64) for role, key in node.params.items()}
    match node.op:
        case "conv" | "conv_transpose" | "linear":
            return _layer(node, x, params)
        case "batch_norm":
            deviation = np.sqrt(params["variance"] + attrs["epsilon"])
            return _affine((x - _channels(params["mean"], x)) / _channels(deviation, x), params)
        case "group_norm":
            groups = x.reshape(len(x), attrs["groups"], -1)
            deviation = np.sqrt(groups.var(-1, keepdims=True) + attrs["epsilon"])
            return _affine(((groups - groups.mean(-1, keepdims=True)) / deviation).reshape(x.shape), params)
        case "constant":
            return params["value"]
        case "relu":
            return np.maximum(x, 0)
        case "relu6":
            return np.clip(x, 0, 6)
        case "gelu" if not attrs["approximate"]:
            return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2
        case "hard_swish":
            return x * np.clip(x + 3, 0, 6) / 6
        case "sigmoid":
            return (1 + np.tanh(x / 2)) / 2
        case "hard_sigmoid":
            return np.clip(attrs["slope"] * x + attrs["offset"], 0, 1)
        case "softmax":
            powers = np.exp(x - x.max(attrs["axis"], keepdims=True))
            return powers / powers.sum(attrs["axis"], keepdims=True)
        case "scale":
            return attrs["scale"] * x + attrs["bias"]
        case "add":
            return x + inputs[1]
        case "sqrt":
            return np.sqrt(x)
        case "reduce_mean":
            return x.mean(attrs["axes"], keepdims=True)
        case "mul":
            return x * inputs[1]
        case "div":
            return x / inputs[1]
        case "matmul":
            return x @ inputs[1]
        case "concat":
            return np.concatenate(inputs, attrs["axis"])
        case "max_pool" | "avg_pool":
            return _pool(node, x)
        case "adaptive_avg_pool":
            rows, columns = (_bins(side, bins) for side, bins in zip(x.shape[2:], attrs["bins"], strict=True))
            return _each_window(x, rows, columns, np.mean)
        case "resize":
            factors = zip(x.shape[2:], attrs.get("factor", (1, 1)), strict=True)
            size = attrs.get("size") or [int(side * factor) for side, factor in factors]
            return _resample(_resample(x, 2, size[0], attrs), 3, size[1], attrs)
        case "reshape":
            sides = [x.shape[axis] if side == 0 else side for axis, side in enumerate(attrs["shape"])]
            return x.reshape(sides)
        case "expand":
            return np.broadcast_to(x, attrs["shape"])
        case "transpose":
            return x.transpose(attrs["perm"])
        case "slice":
            return x.take(
                range(x.shape[attrs["axis"]])[attrs["start"] : attrs["stop"] : attrs["step"]], attrs["axis"]
            )
        case "leaky_relu":
            return np.where(x < 0, attrs["slope"] * x, x)
        case "layer_norm":
            axes = tuple(range(attrs["axis"], x.ndim))
            deviation = np.sqrt(x.var(axes, keepdims=True) + attrs["epsilon"])
            return (x - x.mean(axes, keepdims=True)) / deviation * params["scale"] + params["offset"]
        case "dropout":
            return x
        case "quantize":
            scale, low, high = _grid(graph, node)
            return np.clip(np.rint(x / scale), low, high) * scale
    raise NotImplementedError(node.op)


def _grid(graph, node):
    levels, extent = 2 ** node.attrs["bits"], np.float32(graph.param(node, "range").item())
    symmetric = node.attrs["signed"] and "zero_point" not in node.params
    steps = np.float32(levels // 2 - 1 if symmetric else levels - 1)
    below = levels // 2 if symmetric else 0
    if "zero_point" in node.params:
        below = round(graph.param(node, "zero_point").item())
    if knee := node.attrs.get("knee"):  # the finest scale that divides the knee and still covers the range
        parts = max(part for part in range(1, 128) if knee / part * steps >= extent * (1 - 1e-5))
        extent, below = np.float32(knee * steps) / np.float32(parts), below if symmetric else parts
    return float(extent / steps), -below, levels - 1 - below


def _channels(vector, x):
    return vector.reshape(-1, *[1] * (x.ndim - 2))


def _affine(x, params):
    return x * _channels(params["scale"], x) + _channels(params["offset"], x)


def _layer(node, x, params):
    weight = params["weight"]
    channels = weight.shape[OUTPUT_CHANNEL_AXIS[node.op]]
    scale, bias = params.get("weight_scale", np.ones(channels)), params.get("bias", np.zeros(channels))
    if node.op == "linear":
        return x @ weight * scale + bias
    sums = (_conv if node.op == "conv" else _conv_transpose)(x, weight, node.attrs)
    return sums * _channels(scale, sums) + _channels(bias, sums)


def _conv(x, weight, attrs):
    top, left, bottom, right = attrs["pads"]
    (down, across), (tall, wide), groups = attrs["strides"], attrs["dilations"], attrs["groups"]
    padded = np.pad(x, [(0, 0), (0, 0), (top, bottom), (left, right)])
    reach = (tall * (weight.shape[2] - 1) + 1, wide * (weight.shape[3] - 1) + 1)
    windows = np.lib.stride_tricks.sliding_window_view(padded, reach, (2, 3))
    windows = windows[:, :, ::down, ::across, ::tall, ::wide]
    pairs = zip(np.split(windows, groups, 1), np.split(weight, groups), strict=True)
    return np.concatenate([np.einsum("nihwyx,oiyx->nohw", *pair, optimize=True) for pair in pairs], 1)


def _conv_transpose(x, weight, attrs):
    top, left, bottom, right = attrs["pads"]
    (down, across), (tall, wide) = attrs["strides"], attrs["dilations"]
    rows, columns = (x.shape[2] - 1) * down + 1, (x.shape[3] - 1) * across + 1
    height = rows + tall * (weight.shape[2] - 1) + attrs["output_padding"][0]
    width = columns + wide * (weight.shape[3] - 1) + attrs["output_padding"][1]
    canvas = np.zeros((len(x), weight.shape[1], height, width))
    for i, j in np.ndindex(weight.shape[2:]):
        spots = canvas[:, :, i * tall : i * tall + rows : down, j * wide : j * wide + columns : across]
        spots += np.einsum("nihw,io->nohw", x, weight[:, :, i, j])
    return canvas[:, :, top : height - bottom, left : width - right]


def _pool(node, x):
    attrs = node.attrs
    spans, lengths = [], []
    for axis in (0, 1):
        side, kernel, stride = x.shape[2 + axis], attrs["kernel"][axis], attrs["strides"][axis]
        before, after = attrs["pads"][axis], attrs["pads"][axis + 2]
        steps = (math.ceil if attrs["ceil_mode"] else math.floor)((side + before + after - kernel) / stride)
        starts = [step * stride - before for step in range(steps + 1)]
        spans.append([slice(max(start, 0), start + kernel) for start in starts])
        lengths.append([min(start + kernel, side + after) - start for start in starts])
    if node.op == "max_pool":
        return _each_window(x, *spans, np.max)
    if attrs["exclusive"]:
        return _each_window(x, *spans, np.mean)
    return _each_window(x, *spans, np.sum) / np.outer(*lengths)


def _bins(side, bins):
    return [slice(i * side // bins, math.ceil((i + 1) * side / bins)) for i in range(bins)]


def _each_window(x, rows, columns, reduce):
    cells = [[reduce(x[:, :, row, column], axis=(2, 3)) for column in columns] for row in rows]
    return np.array(cells).transpose(2, 3, 0, 1)


def _resample(x, axis, target, attrs):
    side, index = x.shape[axis], np.arange(target)
    if attrs["align_corners"]:
        source = index * (side - 1) / max(target - 1, 1)
    else:
        source = np.clip((index + 0.5) * side / target - 0.5, 0, side - 1)
    if attrs["mode"] == "nearest":
        return x.take((source + 0.5).astype(int) if attrs["align_corners"] else index * side // target, axis)
    first = source.astype(int)
    share = (source - first).reshape(-1, *[1] * (3 - axis))
    return x.take(first, axis) * (1 - share) + x.take(np.minimum(first + 1, side - 1), axis) * share


def with_opaque_hard_swish(graph):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "xy")
    piece = helper.make_graph([helper.make_node("HardSwish", ["x"], ["y"])], "piece", [x], [y])
    model = helper.make_model(piece, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    attrs = {"shape": symbolic_shapes(graph)["swish"], "reason": "for the test"}
    nodes = tuple(
        Node("swish", "opaque", node.inputs, attrs, {"onnx": "piece"}) if node.name == "swish" else node
        for node in graph.nodes
    )
    weights = graph.weights | {"piece": np.frombuffer(model.SerializeToString(), np.uint8)}
    return replace(graph, nodes=nodes, weights=weights)
