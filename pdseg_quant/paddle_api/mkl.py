"""The MKL inside Paddle's wheel, which does its matrix products on x86."""

from __future__ import annotations

import os
from pathlib import Path

_CPU_FACTS = Path("/proc/cpuinfo")
_AVX2 = "5"


def use_avx2_on_amd() -> None:
    """Call it before the first product. MKL 2019 gives AMD's CPUs its SSE kernels, at under half the speed.

    Later releases of MKL, which other libraries in the process may have, ignore this variable.
    """
    if _CPU_FACTS.exists() and {"AuthenticAMD", "avx2", "fma"} <= set(_CPU_FACTS.read_text().split()):
        os.environ.setdefault("MKL_DEBUG_CPU_TYPE", _AVX2)
