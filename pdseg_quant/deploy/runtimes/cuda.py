"""The first NVIDIA GPU and its memory, through the driver's own library, which needs no Python package."""

from __future__ import annotations

import ctypes
import functools
import sys
import weakref
from typing import Any

import numpy as np

_MAJOR, _MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*
_OUT_OF_MEMORY = 2


@functools.cache
def _driver() -> Any:
    """None without a driver, or without a GPU."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    return None if driver.cuInit(0) else driver


def _call(function: str, *arguments: Any) -> None:
    if status := getattr(_driver(), function)(*arguments):
        raise (MemoryError if status == _OUT_OF_MEMORY else RuntimeError)(f"{function} gave error {status}")


def capability() -> str:
    """Such as SM86, or empty without a GPU."""
    if _driver() is None:
        return ""
    major, minor = ctypes.c_int(), ctypes.c_int()
    _call("cuDeviceGetAttribute", ctypes.byref(major), _MAJOR, 0)
    _call("cuDeviceGetAttribute", ctypes.byref(minor), _MINOR, 0)
    return f"SM{major.value}{minor.value}"


def name() -> str:
    text = ctypes.create_string_buffer(256)
    _call("cuDeviceGetName", text, len(text), 0)
    return text.value.decode()


@functools.cache
def _context() -> ctypes.c_void_p:
    """The primary one, which TensorRT uses too."""
    context = ctypes.c_void_p()
    _call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    return context


def _in_context(function: str, *arguments: Any) -> None:
    """Each thread has a current context of its own, and starts with none."""
    _call("cuCtxSetCurrent", _context())
    _call(function, *arguments)


class Buffer:
    """An array on the GPU, with a copy on the host."""

    def __init__(self, shape: tuple[int, ...], dtype: Any) -> None:
        self._host, self._pointer = np.empty(shape, dtype), ctypes.c_uint64()
        self._size = ctypes.c_size_t(self._host.nbytes)
        _in_context("cuMemAlloc_v2", ctypes.byref(self._pointer), self._size)
        self.address = self._pointer.value
        weakref.finalize(self, _driver().cuMemFree_v2, self._pointer)

    def write(self, values: np.ndarray) -> None:
        self._host[...] = values
        _in_context("cuMemcpyHtoD_v2", self._pointer, ctypes.c_void_p(self._host.ctypes.data), self._size)

    def read(self) -> np.ndarray:
        """Valid until the next call."""
        _in_context("cuMemcpyDtoH_v2", ctypes.c_void_p(self._host.ctypes.data), self._pointer, self._size)
        return self._host
