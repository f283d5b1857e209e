"""The C API of the oneDNN library that Paddle ships, on float32 numpy arrays.

Paddle's own oneDNN ops reorder every tensor, and several of their gradients crash.
"""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Sequence
from ctypes import byref, c_float, c_int, c_int64, c_size_t, c_void_p
from enum import IntEnum
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from pdseg_quant import paddle_api
from pdseg_quant.paddle_api.running import new_array

Arrays = dict[int, np.ndarray]  # by Arg
TRAINING, BACKWARD = 64, 128
_FLOAT32, _CPU, _ANY_LAYOUT, _IN_ORDER, _OWN_SCRATCHPAD, _QUERY_ARGUMENT = 3, 1, 1, 1, 1, 255
_OUT_OF_MEMORY = 1
_VERSION = 3, 6  # the numbers below are from its headers, and some have changed between minor versions


class Arg(IntEnum):
    SRC = 1
    SRC_1 = 2
    DST = 17
    WEIGHTS = 33
    MEAN = 49
    VARIANCE = 50
    SCALE = 51
    SHIFT = 52
    WORKSPACE = 64
    SCRATCHPAD = 80
    DIFF_SRC = 129
    DIFF_DST = 145
    DIFF_WEIGHTS = 161
    DIFF_SCALE = 255
    DIFF_SHIFT = 256


class Algorithm(IntEnum):
    DIRECT_CONVOLUTION = 0x1
    RELU = 0x20
    CLIP = 0x2F
    ROUND = 0x32
    HARD_SWISH = 0x34
    RELU_BY_RESULT = 0x100
    CLIP_BY_RESULT = 0x106
    MAX_POOL = 0x1FF
    MULTIPLY = 0x1FFF1
    DIVIDE = 0x1FFF4


class Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None  # in bytes; None lets a primitive choose


class Chosen(NamedTuple):
    """The layout that a primitive chose for one of its arguments."""

    primitive: Primitive
    argument: int


class Then(NamedTuple):
    """A further step on each result of a primitive, with two numbers or else an operand."""

    algorithm: Algorithm
    numbers: tuple[float, float] = (0.0, 0.0)
    operand: Layout | None = None


def version() -> str:
    return ".".join(map(str, _library().dnnl_version()[:3]))


@cache
def why_unusable() -> str | None:
    """None if the library is there, and has the interface that this module spells out."""
    if not paddle_api.ONEDNN_LIBRARY.exists():
        return f"this Paddle has no {paddle_api.ONEDNN_LIBRARY.name}, as only those for x86 Linux do"
    try:
        found = tuple(_library().dnnl_version()[:2])
    except OSError as error:
        return f"Paddle's oneDNN cannot be loaded ({error})"
    if found != _VERSION:
        return f"Paddle's oneDNN is {version()}, and our kernels are written for {_VERSION[0]}.{_VERSION[1]}"
    return None


def layout(array: np.ndarray) -> Layout:
    return Layout(array.shape, array.strides)


def operand_of(step: int) -> int:
    """The argument that is the operand of a primitive's `Then` of that index."""
    return 32768 * (step + 1) | Arg.SRC_1


def new_images(shape: Sequence[int]) -> np.ndarray:
    """Indexed as NCHW, and stored with the channels last."""
    batch, channels, *sides = shape
    return new_array((batch, *sides, channels)).transpose(0, -1, *range(1, len(shape) - 1))


class Handle:
    """An object of the library."""

    def __init__(self, kind: str, create: str, *arguments: Any) -> None:
        self._as_parameter_, self._destroy = c_void_p(), getattr(_library(), f"dnnl_{kind}_destroy")
        _call(create, byref(self._as_parameter_), *arguments)

    def __del__(self) -> None:
        self._destroy(self)


class Primitive:
    """`arguments` are those of dnnl_KIND_primitive_desc_create between the engine and the attributes."""

    def __init__(self, kind: str, arguments: Sequence[Any], then: Sequence[Then] = ()) -> None:
        engine = _engine()
        if kind == "reorder":
            arguments = arguments[0], engine, arguments[1], engine
        else:
            arguments = engine, *arguments
        create = f"{kind}_primitive_desc_create"
        self.descriptor = Handle("primitive_desc", create, *arguments, _attributes(then))
        self._primitive = Handle("primitive", "primitive_create", self.descriptor)
        self._stream = Handle("stream", "stream_create", engine, _IN_ORDER)
        self._scratchpad = self.floats(Arg.SCRATCHPAD)
        self._memories: dict[int, Handle] = {}
        self._running = threading.Lock()

    def floats(self, argument: int) -> int:
        return -(-_library().dnnl_memory_desc_get_size(_to_c(Chosen(self, argument))) // 4)

    def __call__(self, arrays: Arrays) -> None:
        if self._scratchpad:
            arrays[Arg.SCRATCHPAD] = new_array([self._scratchpad])
        with self._running:
            if not self._memories:
                self._bind(list(arrays))
            for argument, memory in self._memories.items():
                _quick_library().dnnl_memory_set_data_handle(memory, c_void_p(arrays[argument].ctypes.data))
            if status := _library().dnnl_primitive_execute(
                self._primitive, self._stream, len(self._bound), self._bound
            ):
                raise _failure("A oneDNN primitive", status)

    def _bind(self, arguments: list[int]) -> None:
        self._memories = {
            each: Handle("memory", "memory_create", Chosen(self, each), _engine(), None) for each in arguments
        }
        pairs = [_Binding(each, memory._as_parameter_) for each, memory in self._memories.items()]
        self._bound = (_Binding * len(pairs))(*pairs)


@lru_cache(maxsize=2048)  # a network needs some hundreds for each image size
def primitive(kind: str, *arguments: Any) -> Primitive:
    return Primitive(kind, arguments)


def forget_primitives() -> None:
    """Free them all, here and in the library's own cache. Each holds machine code for one shape."""
    primitive.cache_clear()
    capacity = c_int()
    _call("get_primitive_cache_capacity", byref(capacity))
    for each in (0, capacity.value):
        _call("set_primitive_cache_capacity", each)


def copy(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    primitive("reorder", layout(source), layout(target))({Arg.SRC: source, Arg.DST: target})
    return target


class _Binding(ctypes.Structure):
    _fields_ = (("argument", c_int), ("memory", c_void_p))


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(paddle_api.ONEDNN_LIBRARY))
    library.dnnl_version.restype = ctypes.POINTER(c_int)  # major, minor, patch
    library.dnnl_primitive_desc_query_md.restype = c_void_p
    library.dnnl_memory_desc_get_size.restype = c_size_t
    return library


@cache
def _quick_library() -> ctypes.PyDLL:
    """Keeps the GIL, which a reader thread would be slow to give back."""
    return ctypes.PyDLL(str(paddle_api.ONEDNN_LIBRARY))


@cache
def _engine() -> Handle:
    return Handle("engine", "engine_create", _CPU, c_size_t(0))


def _attributes(then: Sequence[Then]) -> Handle:
    attributes, steps = (
        Handle("primitive_attr", "primitive_attr_create"),
        Handle("post_ops", "post_ops_create"),
    )
    for algorithm, numbers, operand in then:
        if operand:
            _call("post_ops_append_binary", steps, algorithm, operand)
        else:
            _call("post_ops_append_eltwise", steps, algorithm, *numbers)
    _call("primitive_attr_set_post_ops", attributes, steps)
    _call("primitive_attr_set_scratchpad_mode", attributes, _OWN_SCRATCHPAD)
    return attributes


def _call(function: str, *arguments: Any) -> None:
    if status := getattr(_library(), f"dnnl_{function}")(*map(_to_c, arguments)):
        raise _failure(f"dnnl_{function}{arguments}", status)


def _failure(what: str, status: int) -> Exception:
    return (MemoryError if status == _OUT_OF_MEMORY else RuntimeError)(f"{what} failed with status {status}")


def _to_c(value: Any) -> Any:
    match value:
        case Layout(shape, None):
            return Handle(
                "memory_desc", "memory_desc_create_with_tag", len(shape), shape, _FLOAT32, _ANY_LAYOUT
            )
        case Layout(shape, strides) if strides:
            steps = tuple(stride // 4 for stride in strides)
            return Handle(
                "memory_desc", "memory_desc_create_with_strides", len(shape), shape, _FLOAT32, steps
            )
        case Chosen(owner, argument):
            return c_void_p(
                _library().dnnl_primitive_desc_query_md(owner.descriptor, _QUERY_ARGUMENT, argument)
            )
        case Primitive():
            return value.descriptor
        case tuple():
            return (c_int64 * 12)(*value)
        case float():
            return c_float(value)
    return value
