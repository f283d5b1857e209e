"""Keeping freed memory for the next step, which would otherwise spend a fifth of its time on page faults."""

from __future__ import annotations

import ctypes

from pdseg_quant.programs.cpu.onednn import forget_primitives
from pdseg_quant.programs.cpu.rounding import forget_roundings

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's names for them


def reuse_memory() -> None:
    glibc = ctypes.CDLL(None)
    glibc.mallopt(_MMAP_THRESHOLD, 32 * 2**20)  # the most that it takes
    glibc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)


def return_memory() -> None:
    """Give back what was kept for a size that will not come again."""
    forget_roundings()
    forget_primitives()
    ctypes.CDLL(None).malloc_trim(0)
