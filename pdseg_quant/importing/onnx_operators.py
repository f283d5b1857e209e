"""ONNX's operators as Graph nodes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from onnx import TensorProto

from pdseg_quant.graph.core import WEIGHTED_OPS
from pdseg_quant.graph.shapes import Shape
from pdseg_quant.importing import onnx_geometry as geometry
from pdseg_quant.importing.onnx_steps import Step, attributes
from pdseg_quant.importing.onnx_values import Values
from pdseg_quant.programs.sizes import Unsupported

_EPSILON = 1e-5


class Operator:
    """One step of the file. For each supported kind, `read_KIND` adds its nodes and names the result."""

    def __init__(self, values: Values, step: Step, name: str) -> None:
        self._values, self._step, self._name = values, step, name
        self._node = step.nodes[-1]
        self._attrs = attributes(self._node)
        # The first input that comes from the image.
        self._source = next(value for value in step.inputs if value in values.tensors)
        self._x = values.tensors[self._source]
        self._shape = values.shape(self._x)

    @classmethod
    def supports(cls, kind: str) -> bool:
        return hasattr(cls, f"read_{kind.lower()}")

    def read(self) -> str:
        if self._source != self._step.inputs[0] and self._step.kind not in ("Add", "Sub", "Mul"):
            raise Unsupported("its first input does not come from the image")
        return getattr(self, f"read_{self._step.kind.lower()}")()

    def _add(self, op: str, *inputs: str, **fields: Any) -> str:
        return self._values.add(self._name, op, inputs or [self._x], **fields)

    def _given(self, *roles: str) -> dict[str, np.ndarray]:
        """The constant inputs that follow the first."""
        pairs = zip(roles, self._node.input[1:], strict=False)
        return {role: self._values.constant(value) for role, value in pairs if value}

    def _settings(self, *names: str) -> dict[str, Any]:
        """Attributes in old opsets, inputs in newer ones."""
        return self._attrs | {name: value.tolist() for name, value in self._given(*names).items()}

    def _operands(self) -> list[str]:
        return [self._values.tensor(value) for value in self._node.input]

    # Layers

    def read_conv(self, padding: Shape = (0, 0, 0, 0)) -> str:
        window = geometry.window(self._attrs, self._shape, padding)
        return self._add(
            "conv", weights=self._given("weight", "bias"), groups=self._attrs.get("group", 1), **window
        )

    def read_paddedconv(self) -> str:
        return self.read_conv(geometry.zero_padding(self._values, self._step.nodes[0]))

    def read_convtranspose(self) -> str:
        if self._attrs.get("group", 1) > 1 or "output_shape" in self._attrs:
            raise Unsupported("it has groups or an output_shape")
        extra = tuple(self._attrs.get("output_padding", (0, 0)))
        window = geometry.window(self._attrs, self._shape)
        return self._add(
            "conv_transpose", weights=self._given("weight", "bias"), output_padding=extra, **window
        )

    def read_gemm(self) -> str:
        attrs, given = self._attrs, self._given("weight", "bias")
        if attrs.get("transA"):
            raise Unsupported("it transposes the batch")
        weight = attrs.get("alpha", 1) * (given["weight"].T if attrs.get("transB") else given["weight"])
        weights = {"weight": weight}
        if "bias" in given:
            weights["bias"] = attrs.get("beta", 1) * np.broadcast_to(given["bias"].ravel(), weight.shape[1])
        return self._add("linear", weights=weights)

    def read_matmul(self) -> str:
        if (right := self._node.input[1]) in self._values.tensors:
            return self._add("matmul", *self._operands())
        if self._values.constant(right).ndim != 2:
            raise Unsupported("its constant is not a matrix")
        return self._add("linear", weights=self._given("weight"))

    def read_batchnormalization(self) -> str:
        weights = self._given("scale", "offset", "mean", "variance")
        return self._add(
            "batch_norm", weights=weights, epsilon=self._attrs.get("epsilon", _EPSILON), momentum=None
        )

    def read_groupnormalization(self) -> str:
        channels, given = self._shape[1], self._given("scale", "offset")
        if len(given) < 2:
            raise Unsupported("it has no scale or no bias")
        # Before opset 21 there was a value for each group.
        weights = {role: vector.repeat(channels // len(vector)) for role, vector in given.items()}
        epsilon, groups = self._attrs.get("epsilon", _EPSILON), self._attrs.get("num_groups", channels)
        return self._add("group_norm", weights=weights, epsilon=epsilon, groups=groups)

    read_instancenormalization = read_groupnormalization

    def read_groupnorm(self) -> str:
        _, norm, _, *affine = self._step.nodes
        gain, shift = (self._values.constant(value) for value in norm.input[1:])
        scale, offset = (self._by_channel(self._values.constant(node.input[1])) for node in affine)
        spread = len(scale) // len(gain)
        weights = {"scale": gain.repeat(spread) * scale, "offset": shift.repeat(spread) * scale + offset}
        return self._add(
            "group_norm", weights=weights, epsilon=attributes(norm).get("epsilon", _EPSILON), groups=len(gain)
        )

    # Activations

    def read_relu(self) -> str:
        return self._add("relu")

    def read_sigmoid(self) -> str:
        return self._add("sigmoid")

    def read_hardswish(self) -> str:
        return self._add("hard_swish")

    def read_hardsigmoid(self) -> str:
        return self._add(
            "hard_sigmoid", slope=self._attrs.get("alpha", 0.2), offset=self._attrs.get("beta", 0.5)
        )

    def read_clip(self) -> str:
        limits = self._settings("min", "max")
        match limits.get("min"), limits.get("max"):
            case 0, None:
                return self._add("relu")
            case 0, 6:
                return self._add("relu6")
            case 0, 1:
                return self._add("hard_sigmoid", slope=1.0, offset=0.0)
        raise Unsupported("it must clip from 0 to 1, to 6 or to no limit")

    def read_softmax(self) -> str:
        rank = len(self._shape)
        axis = self._attrs.get("axis", -1 if self._values.opset >= 13 else 1) % rank
        if self._values.opset < 13 and math.prod(self._shape[axis + 1 :]) > 1:
            raise Unsupported("it spans several axes; export with opset 13 or later")
        return self._add("softmax", axis=axis)

    def read_identity(self) -> str:
        return self._x

    read_dropout = read_identity

    def read_cast(self) -> str:
        if self._attrs["to"] != TensorProto.FLOAT:
            raise Unsupported("it leaves float32")
        return self._x

    # Arithmetic

    def read_add(self) -> str:
        if (term := self._other()) is None:
            return self._add("add", *self._operands())
        layer = self._values.nodes.get(self._x)
        alone = (
            self._source in self._step.sole_reader_of and [*self._values.tensors.values()].count(self._x) == 1
        )
        if layer and alone and layer.op in WEIGHTED_OPS and "bias" not in layer.params:
            self._values.give(layer.name, {"bias": self._by_channel(term, -1 if layer.op == "linear" else 1)})
            return layer.name
        return self._affine(np.ones(()), term)

    def read_mul(self) -> str:
        if (factor := self._other()) is not None:
            return self._affine(factor, np.zeros(()))
        for x, name in (operands := self._operands(), operands[::-1]):
            gate = self._values.nodes.get(name)  # before opset 14 there was no HardSwish
            if (
                gate
                and (gate.op, gate.inputs) == ("hard_sigmoid", (x,))
                and np.allclose([*gate.attrs.values()], [1 / 6, 0.5])
            ):
                return self._add("hard_swish", x)
        return self._add("mul", *operands)

    def read_sub(self) -> str:
        if (term := self._other()) is None:
            raise Unsupported("it subtracts one tensor from another")
        sign = np.array(1 if self._source == self._node.input[0] else -1)
        return self._affine(sign, -sign * term)

    def read_div(self) -> str:
        if (divisor := self._other()) is None:
            raise Unsupported("it divides one tensor by another")
        return self._affine(1 / divisor, np.zeros(()))

    def _other(self) -> np.ndarray | None:
        """The constant one of two operands."""
        return next(
            (self._values.constant(v) for v in self._node.input if v not in self._values.tensors), None
        )

    def _affine(self, scale: np.ndarray, offset: np.ndarray) -> str:
        if scale.size == offset.size == 1:
            return self._add("scale", scale=float(scale.item()), bias=float(offset.item()))
        weights = {"scale": self._by_channel(scale), "offset": self._by_channel(offset)}
        weights |= {"mean": np.zeros(self._shape[1]), "variance": np.full(self._shape[1], 1 - _EPSILON)}
        return self._add("batch_norm", weights=weights, epsilon=_EPSILON, momentum=None)

    def _by_channel(self, constant: np.ndarray, axis: int = 1) -> np.ndarray:
        sides = (1,) * (len(self._shape) - constant.ndim) + constant.shape
        if len(sides) > len(self._shape) or sides[axis] != constant.size:
            raise Unsupported("its constant is neither one number nor one for each channel")
        return np.broadcast_to(constant.ravel(), self._shape[axis])

    # Pooling and shapes

    def read_maxpool(self) -> str:
        return self._add("max_pool", **geometry.pool_window(self._attrs, self._shape))

    def read_averagepool(self) -> str:
        exclusive = not self._attrs.get("count_include_pad")
        return self._add("avg_pool", exclusive=exclusive, **geometry.pool_window(self._attrs, self._shape))

    def read_globalaveragepool(self) -> str:
        if len(self._shape) != 4:
            raise Unsupported("its input is not an image")
        return self._add("adaptive_avg_pool", bins=(1, 1))

    def read_reducemean(self) -> str:
        settings = self._settings("axes")
        if {axis % 4 for axis in settings.get("axes", ())} != {2, 3}:
            raise Unsupported("it must average over height and width")
        pooled = self.read_globalaveragepool()
        return pooled if settings.get("keepdims", 1) else self._add("reshape", pooled, shape=(0, -1))

    def read_adaptivepool(self) -> str:
        bins = self._attrs.get("bins") or geometry.averaging_bins(self._values, self._step)
        return self._add("adaptive_avg_pool", bins=tuple(bins))

    def read_resize(self) -> str:
        return self._add("resize", **geometry.resize(self._values, self._node, self._x))

    def read_resizebyaxis(self) -> str:
        return self._add("resize", **geometry.resize_by_axis(self._values, self._step, self._x))

    def read_concat(self) -> str:
        if (axis := self._attrs["axis"] % len(self._shape)) == 0:
            raise Unsupported("it changes the batch axis")
        return self._add("concat", *self._operands(), axis=axis)

    def read_transpose(self) -> str:
        if (perm := tuple(self._attrs.get("perm", [-1])))[0] != 0:
            raise Unsupported("it moves the batch axis")
        return self._add("transpose", perm=perm)

    def read_reshape(self) -> str:
        return self._add("reshape", **geometry.reshape(self._values, self._node, self._x))

    read_flatten = read_squeeze = read_unsqueeze = read_reshape
