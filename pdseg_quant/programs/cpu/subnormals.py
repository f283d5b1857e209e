"""Treating subnormal numbers as zero while a Program runs.

Weight decay takes the weights of dead channels below 1e-38, where x86 computes a hundred times more slowly.
A few thousand of them tripled the step of a ResNet-18.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

_Environment = ctypes.c_uint32 * 8  # fenv_t on x86-64, which ends with the MXCSR register
_FLUSH_TO_ZERO, _DENORMALS_ARE_ZERO = 0x8000, 0x40
_process = ctypes.PyDLL(None)


@contextmanager
def subnormals_as_zero() -> Iterator[None]:
    """In this thread, from which OpenMP's workers inherit it."""
    before = _Environment()
    _process.fegetenv(before)
    _process.fesetenv(_Environment(*before[:-1], before[-1] | _FLUSH_TO_ZERO | _DENORMALS_ARE_ZERO))
    try:
        yield
    finally:
        _process.fesetenv(before)
