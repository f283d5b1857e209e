"""The operators that have no weights to quantize, as ops of Paddle's old IR."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.writers.base import Writer
from pdseg_quant.deploy.writers.paddle_builder import ProgramBuilder, Slots, type_code
from pdseg_quant.deploy.writers.paddle_resampling import native_resize, resize_axis
from pdseg_quant.deploy.writers.sizes import SizeWriter
from pdseg_quant.graph.core import INPUT, Graph, Node
from pdseg_quant.graph.sizes import SIDES, Shape, sides_in

_PAD_MODES = {"zeros": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}
_END = 2**31 - 1


class PaddleOperators(Writer):
    title = "Paddle Inference"
    refused = frozenset({"input", "opaque"})
    # Paddle's op, its name for each attr, and its further attrs.
    plain: ClassVar[dict[str, tuple[str, dict[str, str], dict[str, Any]]]] = {
        "relu": ("relu", {}, {}),
        "relu6": ("relu6", {}, {"threshold": 6.0}),
        "hard_swish": ("hard_swish", {}, {"threshold": 6.0, "scale": 6.0, "offset": 3.0}),
        "sigmoid": ("sigmoid", {}, {}),
        "hard_sigmoid": ("hard_sigmoid", {"slope": "slope", "offset": "offset"}, {}),
        "gelu": ("gelu", {"approximate": "approximate"}, {}),
        "leaky_relu": ("leaky_relu", {"slope": "alpha"}, {}),
        "elu": ("elu", {"alpha": "alpha"}, {}),
        "softplus": ("softplus", {}, {"beta": 1.0, "threshold": 20.0}),
        "tanh": ("tanh", {}, {}),
        "erf": ("erf", {}, {}),
        "exp": ("exp", {}, {}),
        "log": ("log", {}, {}),
        "sqrt": ("sqrt", {}, {}),
        "abs": ("abs", {}, {}),
        "power": ("pow", {"exponent": "factor"}, {}),
        "clip": ("clip", {"low": "min", "high": "max"}, {}),
        "scale": ("scale", {"scale": "scale", "bias": "bias"}, {"bias_after_scale": True}),
        "add": ("elementwise_add", {}, {"axis": -1}),
        "sub": ("elementwise_sub", {}, {"axis": -1}),
        "mul": ("elementwise_mul", {}, {"axis": -1}),
        "div": ("elementwise_div", {}, {"axis": -1}),
        "maximum": ("elementwise_max", {}, {"axis": -1}),
        "minimum": ("elementwise_min", {}, {"axis": -1}),
        "matmul": ("matmul_v2", {}, {"trans_x": False, "trans_y": False}),
        "softmax": ("softmax", {"axis": "axis"}, {}),
        "log_softmax": ("log_softmax", {"axis": "axis"}, {}),
        "reduce_mean": ("reduce_mean", {"axes": "dim"}, {"keep_dim": True}),
        "reduce_sum": ("reduce_sum", {"axes": "dim"}, {"keep_dim": True}),
        "reduce_max": ("reduce_max", {"axes": "dim"}, {"keep_dim": True}),
        "transpose": ("transpose2", {"perm": "axis"}, {}),
    }

    def __init__(self, graph: Graph, manifest: Manifest) -> None:
        super().__init__(graph, manifest)
        self.builder = ProgramBuilder()
        self._numbers = itertools.count()
        self.sizes = SizeWriter(
            self._side_of_image,
            self._fixed_sizes,
            lambda kind, a, b: self._size_op(
                f"elementwise_{kind.replace('div', 'floordiv')}", {"X": a, "Y": b}, 1, axis=-1
            ),
            lambda parts: self._size_op("concat", {"X": parts}, len(parts), axis=0),
        )

    def cast(self, x: str, source: str, out: str, target: str) -> None:
        self.builder.op(
            "cast", {"X": x}, {"Out": out}, in_dtype=type_code(source), out_dtype=type_code(target)
        )

    def declared(self, name: str) -> list[int]:
        """The shape as the file states it: channels and classes are fixed, and any other side may vary."""
        shape = self.symbolic[name]
        fixed = len(shape) in (2, 4) and not sides_in(shape[1])
        return [-1, shape[1], *[-1] * (len(shape) - 2)] if fixed else [-1] * len(shape)

    def op(
        self, node: Node, kind: str, inputs: Slots, slot: str = "Out", step: str = "", **attrs: Any
    ) -> str:
        """An op whose result has the node's shape, and its name too unless it is an earlier `step`."""
        out = self.builder.variable(f"{node.name}:{step}" if step else node.name, self.declared(node.name))
        self.builder.op(kind, inputs, {slot: out}, **attrs)
        return out

    def stored(self, node: Node, role: str) -> str:
        return self.builder.parameter(f"{node.name}:{role}", self.graph.param(node, role))

    def helper(self, kind: str, inputs: Slots, rank: int, dtype: str = "float32", /, **attrs: Any) -> str:
        """An op on the way to a node's result."""
        out = self.builder.variable(f"{kind}:{next(self._numbers)}", [-1] * rank, dtype)
        self.builder.op(kind, inputs, {"Out": out}, **attrs)
        return out

    def _fixed_sizes(self, sizes: Sequence[int]) -> str:
        """Numbered apart from the helpers, in which the two programs of one weights file differ."""
        return self.builder.parameter(f"sizes:{len(self.builder.parameters)}", np.array(sizes, np.int32))

    def _side_of_image(self, side: str) -> str:
        axis = ((0, 1, 2) if self.manifest.end_to_end else (0, 2, 3))[SIDES.index(side)]
        shape = self._size_op("shape", {"Input": INPUT}, 4)
        return self._size_op(
            "slice", {"Input": shape}, 1, axes=[0], starts=[axis], ends=[axis + 1], infer_flags=[1]
        )

    def _size_op(self, kind: str, inputs: Slots, length: int, **attrs: Any) -> str:
        out = self.builder.variable(f"size:{next(self._numbers)}", [length], "int32")
        self.builder.op(kind, inputs, {"Out": out}, **attrs)
        return out

    def write_plain(self, node: Node, *inputs: str) -> str:
        kind, names, attrs = self.plain[node.op]
        given = {theirs: node.attrs[ours] for ours, theirs in names.items()}
        if self._would_be_fused_wrongly(node):
            inputs = (self.helper("assign", {"X": inputs[0]}, len(self.shapes[node.name])),)
        if node.operator.formula:
            given = {
                name: value if isinstance(value, bool) else float(value) for name, value in given.items()
            }
        return self.op(node, kind, dict(zip("XY", inputs, strict=False)), **given, **attrs)

    def _would_be_fused_wrongly(self, node: Node) -> bool:
        """Paddle 3.3 fuses an activation into a layer, whatever activation or readers that layer has."""
        source = self.nodes.get(node.inputs[0])
        if not (source and _is_activation(node)):
            return False
        if source.op in ("matmul", "linear", "batch_norm"):
            return not self.only_reader(source.name)
        return _is_activation(source) or source.op == "concat"

    def write_matmul(self, node: Node, *inputs: str) -> str:
        return self.write_plain(node, *map(self.factor, node.inputs, inputs))

    def factor(self, name: str, x: str) -> str:
        """An input of a matrix product. On oneDNN, Paddle 3.3 would read a conv's layout as the plain one.

        A copy is plain. It also keeps a reshape and a transpose from being fused into the product.
        """
        rank, source = len(self.shapes[name]), self.nodes.get(name)
        return (
            self.helper("assign", {"X": x}, rank) if rank > 3 or (source and source.op == "transpose") else x
        )

    def write_constant(self, node: Node) -> str:
        return self.stored(node, "value")

    def write_argmax(self, node: Node, x: str) -> str:
        attrs = {"axis": node.attrs["axis"], "keepdims": True, "dtype": type_code("int32")}
        index = self.helper("arg_max", {"X": x}, len(self.shapes[node.name]), "int32", **attrs)
        return self.op(
            node, "cast", {"X": index}, in_dtype=type_code("int32"), out_dtype=type_code("float32")
        )

    # Norms

    def write_batch_norm(self, node: Node, x: str) -> str:
        roles = {"Scale": "scale", "Bias": "offset", "Mean": "mean", "Variance": "variance"}
        inputs = {slot: self.stored(node, role) for slot, role in roles.items()}
        outputs = self._norm_outputs(node, "SavedMean", "SavedVariance")
        outputs |= {"MeanOut": inputs["Mean"], "VarianceOut": inputs["Variance"]}
        epsilon = float(node.attrs["epsilon"])
        self.builder.op(
            "batch_norm", {"X": x, **inputs}, outputs, epsilon=epsilon, is_test=True, data_layout="NCHW"
        )
        return node.name

    def write_group_norm(self, node: Node, x: str) -> str:
        inputs = {"X": x, "Scale": self.stored(node, "scale"), "Bias": self.stored(node, "offset")}
        attrs = {
            "epsilon": float(node.attrs["epsilon"]),
            "groups": node.attrs["groups"],
            "data_layout": "NCHW",
        }
        self.builder.op("group_norm", inputs, self._norm_outputs(node, "Mean", "Variance"), **attrs)
        return node.name

    def write_layer_norm(self, node: Node, x: str) -> str:
        vectors = {
            slot: self.builder.parameter(f"{node.name}:{role}", self.graph.param(node, role).ravel())
            for slot, role in (("Scale", "scale"), ("Bias", "offset"))
        }
        attrs = {
            "epsilon": float(node.attrs["epsilon"]),
            "begin_norm_axis": node.attrs["axis"],
            "is_test": True,
        }
        self.builder.op(
            "layer_norm", {"X": x, **vectors}, self._norm_outputs(node, "Mean", "Variance"), **attrs
        )
        return node.name

    def _norm_outputs(self, node: Node, *statistics: str) -> dict[str, str]:
        unread = {slot: self.builder.variable(f"{node.name}:{slot}", [-1]) for slot in statistics}
        return {"Y": self.builder.variable(node.name, self.declared(node.name)), **unread}

    # Pools and resizes

    def write_max_pool(self, node: Node, x: str) -> str:
        return self.op(node, "pool2d", {"X": x}, pooling_type="max", **window(node))

    def write_avg_pool(self, node: Node, x: str) -> str:
        return self.op(
            node, "pool2d", {"X": x}, pooling_type="avg", exclusive=node.attrs["exclusive"], **window(node)
        )

    def write_adaptive_avg_pool(self, node: Node, x: str) -> str:
        """Where sizes vary, it pools a volume of one slice, which oneDNN leaves alone.

        Paddle 3.3 gives oneDNN a pool2d whose bins divide the first image, and then all later images too.
        """
        bins = node.attrs["bins"]
        if bins == (1, 1) or not sides_in(self.symbolic[node.inputs[0]]):
            return self.op(node, "pool2d", {"X": x}, pooling_type="avg", ksize=bins, adaptive=True)
        volume = self.helper("unsqueeze2", {"X": x}, 5, axes=[2])
        pooled = self.helper("pool3d", {"X": volume}, 5, pooling_type="avg", ksize=(1, *bins), adaptive=True)
        return self.op(node, "squeeze2", {"X": pooled}, axes=[2])

    def write_resize(self, node: Node, x: str) -> str:
        before, after = self.symbolic[node.inputs[0]][2:], self.symbolic[node.name][2:]
        to_one = any(b == 1 != a for a, b in zip(before, after, strict=True))
        if (native := native_resize(node.attrs, to_one)) is None:
            for axis in (0, 1):
                sides = self.sizes.vector(before[axis]), self.sizes.vector(after[axis])
                x = resize_axis(self.helper, self.sizes.vector, x, node.attrs, axis, *sides)
            return self.op(node, "assign", {"X": x})
        kind, settings = native
        if sides_in(after):  # not the op's own `scale`, with which it samples by that factor
            return self.op(node, kind, {"X": x, "OutSize": self.sizes.vector(*after)}, **settings)
        return self.op(node, kind, {"X": x}, out_h=after[0], out_w=after[1], **settings)

    write_cubic_resize = write_resize

    # Moving data

    def write_concat(self, node: Node, *parts: str) -> str:
        return self.op(node, "concat", {"X": parts}, axis=node.attrs["axis"])

    def write_reshape(self, node: Node, x: str) -> str:
        shape = node.attrs["shape"]
        return self.op(node, "reshape2", self._reshaping(x, shape), shape=_stated(shape))

    def _reshaping(self, x: str, shape: Shape) -> Slots:
        return {"X": x, "ShapeTensor": [*map(self.sizes.vector, shape)]} if sides_in(shape) else {"X": x}

    def write_expand(self, node: Node, x: str) -> str:
        shape = self.symbolic[node.name]
        sides = [*map(self.sizes.vector, shape)]
        return self.op(node, "expand_v2", {"X": x, "expand_shapes_tensor": sides}, shape=_stated(shape))

    def write_slice(self, node: Node, x: str) -> str:
        start, stop, step = (node.attrs[name] for name in ("start", "stop", "step"))
        inputs = {"Input": x}
        attrs: dict[str, Any] = {"axes": [node.attrs["axis"]], "infer_flags": [1]}
        for name, bound in (("starts", start), ("ends", stop)):
            if sides_in(bound):
                inputs[f"{name.title()}Tensor"], attrs["infer_flags"] = self.sizes.vector(bound), [-1]
            attrs[name] = [0 if sides_in(bound) else min(bound, _END)]
        if step == 1:
            return self.op(node, "slice", inputs, **attrs)
        return self.op(node, "strided_slice", inputs, strides=[step], **attrs)

    def write_gather(self, node: Node, x: str) -> str:
        return self.op(
            node, "index_select", {"X": x, "Index": self.stored(node, "indices")}, dim=node.attrs["axis"]
        )

    def write_pad(self, node: Node, x: str) -> str:
        """Axis by axis, as the height of a volume. On oneDNN, Paddle 3.3's `pad` corrupts the heap."""
        pairs, mode = [*zip(node.attrs["before"], node.attrs["after"], strict=True)], node.attrs["mode"]
        source, result = self.symbolic[node.inputs[0]], self.symbolic[node.name]
        for axis in (axis for axis, pair in enumerate(pairs) if pair != (0, 0)):
            volume = (1, math.prod(result[:axis]), 1, source[axis], math.prod(source[axis + 1 :]))
            x = self.helper("reshape2", self._reshaping(x, volume), 5, shape=_stated(volume))
            inputs = {"X": x, "Paddings": self.sizes.vector(0, 0, *pairs[axis], 0, 0)}
            x = self.helper("pad3d", inputs, 5, paddings=(0,) * 6, mode=_PAD_MODES[mode], data_format="NCDHW")
        return self.op(node, "reshape2", self._reshaping(x, result), shape=_stated(result))


def _is_activation(node: Node) -> bool:
    return node.operator.formula is not None and len(node.inputs) == 1


def _stated(shape: Shape) -> Shape:
    """As an attr, beside the tensors that have the sizes."""
    return tuple(-1 if sides_in(side) else side for side in shape)


def window(node: Node) -> dict[str, Any]:
    attrs = node.attrs
    return {
        "ksize": attrs["kernel"],
        "strides": attrs["strides"],
        "paddings": paddings(node),
        "ceil_mode": attrs["ceil_mode"],
        "is_test": True,
    }


def paddings(node: Node) -> tuple[int, ...]:
    top, left, bottom, right = node.attrs["pads"]
    return top, bottom, left, right
