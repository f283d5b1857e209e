"""Collects the tensors and operators of a .tflite file, and keeps track of where each axis lies."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from pdseg_quant.graph.core import Grid
from pdseg_quant.graph.layout import CHANNELS_LAST

NHWC = CHANNELS_LAST
_ALIGNMENT = 16  # of constants, which a microcontroller reads in place
# Each operator that we write: its version that has int8 and the options that we use, and its table of those.
_OPERATORS = {
    "ADD": (2, "Add"),
    "ARG_MAX": (2, "ArgMax"),
    "BATCH_MATMUL": (2, "BatchMatMul"),
    "CONCATENATION": (2, "Concatenation"),
    "CONV_2D": (3, "Conv2D"),
    "DEPTHWISE_CONV_2D": (3, "DepthwiseConv2D"),
    "DIV": (2, "Div"),
    "FULLY_CONNECTED": (5, "FullyConnected"),
    "GATHER": (2, "Gather"),
    "GELU": (2, "Gelu"),
    "LEAKY_RELU": (1, "LeakyRelu"),
    "MAX_POOL_2D": (2, "Pool2D"),
    "MEAN": (2, "Reducer"),
    "MUL": (2, "Mul"),
    "REDUCE_MAX": (2, "Reducer"),
    "RESIZE_BILINEAR": (3, "ResizeBilinear"),
    "SOFTMAX": (2, "Softmax"),
    "SUB": (2, "Sub"),
    "SUM": (2, "Reducer"),
    "TRANSPOSE_CONV": (3, "TransposeConv"),
    "TRANSPOSE": (4, ""),
    **dict.fromkeys(("DEQUANTIZE", "LOGISTIC", "MAXIMUM", "MINIMUM", "PAD", "PADV2", "RELU"), (2, "")),
    **dict.fromkeys(("RELU6", "SLICE", "TANH"), (2, "")),
    **dict.fromkeys(("ABS", "CAST", "ELU", "EXP", "HARD_SWISH", "LOG", "LOG_SOFTMAX", "POW"), (1, "")),
    **dict.fromkeys(("QUANTIZE", "RESHAPE", "RSQRT", "SQRT"), (1, "")),
}


class Quantization(NamedTuple):
    """An integer i stands for scale * (i - zero_point)."""

    scale: float
    zero_point: int

    @classmethod
    def of(cls, grid: Grid) -> Quantization:
        return cls(grid.scale, grid.zero_point - 128)

    def integer(self, value: float) -> int:
        return int(np.clip(np.rint(value / self.scale) + self.zero_point, -128, 127))


@dataclass(frozen=True)
class Tensor:
    """`shape` is the Graph's. The file's axis i is its axis `order[i]`, so a transpose moves no data."""

    index: int
    shape: tuple[int, ...]
    order: tuple[int, ...]
    quantization: Quantization | None  # None for floats

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.order)

    def resized(self, sides: Mapping[int, int]) -> Tensor:
        """The description of a result, in which these axes have other lengths."""
        return replace(self, shape=tuple(sides.get(axis, side) for axis, side in enumerate(self.shape)))

    def on(self, quantization: Quantization | None) -> Tensor:
        return replace(self, quantization=quantization)

    def transposed(self, perm: Sequence[int]) -> Tensor:
        shape = tuple(self.shape[axis] for axis in perm)
        return replace(self, shape=shape, order=tuple(map(perm.index, self.order)))


class LiteRtBuilder:
    """Names every tensor after `layer`, so that a profile or a viewer leads back to the network."""

    def __init__(self) -> None:
        self.layer = "image"
        self._tensors: list[Any] = []
        self._operators: list[Any] = []
        self._buffers: list[Any] = [schema.BufferT()]  # the first is empty, by convention
        self._codes: dict[tuple[str, int], int] = {}
        self._converted: dict[tuple[Any, ...], int] = {}

    def variable(self, like: Tensor, dtype: str = "") -> Tensor:
        scale, zero_point = like.quantization or (None, 0)
        dtype = dtype or ("int8" if like.quantization else "float32")
        return replace(like, index=self._tensor(like.stored_shape, dtype, scale, zero_point))

    def constant(self, array: np.ndarray, scale: Any = None, zero_point: int = 0, axis: int = 0) -> int:
        """`scale` is one number, or one for each place along `axis`."""
        index = self._tensor(array.shape, array.dtype.name, scale, zero_point, axis)
        self._tensors[index].buffer = self._buffer(array.tobytes())
        return index

    def ints(self, *values: Any) -> int:
        return self.constant(np.array(values, np.int32))

    def floats(self, values: Any) -> Tensor:
        array = np.asarray(values, np.float32)
        return Tensor(self.constant(array), array.shape, tuple(range(array.ndim)), None)

    def op(
        self,
        kind: str,
        like: Tensor,
        *inputs: Tensor | int,
        dtype: str = "",
        version: int = 0,
        **options: Any,
    ) -> Tensor:
        """Add an operator whose result has the shape, order and quantization of `like`."""
        result, (usual, table) = self.variable(like, dtype), _OPERATORS[kind]
        operator = schema.OperatorT(
            opcodeIndex=self._codes.setdefault((kind, version or usual), len(self._codes)),
            inputs=[each.index if isinstance(each, Tensor) else each for each in inputs],
            outputs=[result.index],
        )
        if table:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{table}Options")
            operator.builtinOptions = getattr(schema, f"{table}OptionsT")(**options)
        self._operators.append(operator)
        return result

    def real(self, x: Tensor) -> Tensor:
        return self._once("DEQUANTIZE", x.on(None), x) if x.quantization else x

    def laid(self, x: Tensor, order: Sequence[int]) -> Tensor:
        """The same values, stored in this order."""
        like = replace(x, order=tuple(order))
        if [axis for axis in x.order if x.shape[axis] > 1] == [axis for axis in order if x.shape[axis] > 1]:
            return self.viewed(x, like)
        return self._once("TRANSPOSE", like, x, *map(x.order.index, order))

    def ending_in(self, x: Tensor, axis: int) -> Tensor:
        axis %= len(x.shape)
        return self.laid(x, (*(other for other in x.order if other != axis), axis))

    def viewed(self, x: Tensor, like: Tensor) -> Tensor:
        """The same bytes, in the shape and order of `like`."""
        if list(self._tensors[x.index].shape) == list(like.stored_shape):
            return replace(like, index=x.index)
        return self._once("RESHAPE", like, x, *like.stored_shape)

    def reshaped(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        """It moves no data if some order of the new axes allows that, as from an NHWC image to its tokens."""
        if tuple(shape) == x.shape:
            return x
        stand_in = np.empty(x.stored_shape, np.uint8).transpose(np.argsort(x.order))
        view, order = stand_in.reshape(shape), list(range(len(shape)))
        if np.may_share_memory(view, stand_in):
            order.sort(key=lambda axis: -math.inf if axis == 0 and shape[0] == 1 else -view.strides[axis])
        else:
            x = self.laid(x, range(len(x.shape)))
        return self.viewed(x, replace(x, shape=tuple(shape), order=tuple(order)))

    def model(self, image: Tensor, results: Mapping[str, Tensor], metadata: Mapping[str, str]) -> bytes:
        ports = [{"image": image}, results]
        for name, tensor in (each for port in ports for each in port.items()):
            self._tensors[tensor.index].name = name
        inputs, outputs = ([schema.TensorMapT(name, x.index) for name, x in port.items()] for port in ports)
        indices = ([x.index for x in port.values()] for port in ports)
        codes = [(getattr(schema.BuiltinOperator, kind), version) for kind, version in self._codes]
        model = schema.ModelT(
            version=3,
            description="pdseg-quant",
            operatorCodes=[schema.OperatorCodeT(min(code, 127), None, v, code) for code, v in codes],
            subgraphs=[schema.SubGraphT(self._tensors, *indices, self._operators, "main")],
            buffers=self._buffers,
            metadata=[schema.MetadataT(name, self._buffer(text.encode())) for name, text in metadata.items()],
            signatureDefs=[schema.SignatureDefT(inputs, outputs, "serving_default")],
        )
        return serialized(model)

    def _once(self, kind: str, like: Tensor, x: Tensor, *numbers: int) -> Tensor:
        """A conversion that all of a tensor's readers share."""
        key = (kind, x.index, numbers)
        if key not in self._converted:
            self._converted[key] = self.op(kind, like, x, *([self.ints(*numbers)] if numbers else [])).index
        return replace(like, index=self._converted[key])

    def _tensor(self, shape: Sequence[int], dtype: str, scale: Any, zero_point: int, axis: int = 0) -> int:
        name, kind = f"{self.layer}:{len(self._tensors)}", getattr(schema.TensorType, dtype.upper())
        tensor = schema.TensorT(shape=list(shape), type=kind, name=name, hasRank=True)
        if scale is not None:
            scales = np.atleast_1d(scale).astype(np.float32)
            tensor.quantization = schema.QuantizationParametersT(
                scale=scales, zeroPoint=np.full(len(scales), zero_point, np.int64), quantizedDimension=axis
            )
        self._tensors.append(tensor)
        return len(self._tensors) - 1

    def _buffer(self, content: bytes) -> int:
        self._buffers.append(_AlignedBuffer(np.frombuffer(content, np.uint8)))
        return len(self._buffers) - 1


class _AlignedBuffer(schema.BufferT):
    """The schema asks for this alignment, but its generated Python does not apply it."""

    def Pack(self, builder: flatbuffers.Builder) -> int:
        builder.Prep(_ALIGNMENT, len(self.data))
        return super().Pack(builder)


def serialized(model: Any) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
