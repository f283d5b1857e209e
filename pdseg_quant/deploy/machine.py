"""The CPU that the files are measured on."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import cpuinfo
import numpy as np

from pdseg_quant.graph.core import Graph

_SAFE_WEIGHT = 64  # 2 * 255 * 64 still fits the 16 bits in which x86 without VNNI adds two products


@dataclass(frozen=True)
class Cpu:
    name: str
    x86: bool
    vnni: bool
    lanes: int = 8  # floats in a vector register

    @property
    def avx512(self) -> bool:
        return self.lanes == 16


@functools.cache
def this_cpu() -> Cpu:
    facts = cpuinfo.get_cpu_info()
    name, flags = facts.get("brand_raw", facts["arch_string_raw"]), facts.get("flags", ())
    vnni = any("vnni" in flag for flag in flags)
    return Cpu(name, facts["arch"].startswith("X86"), vnni, 16 if "avx512f" in flags else 8)


def saturation_warning(frozen: Graph, cpu: Cpu) -> str | None:
    weights = [
        frozen.param(node, "weight")
        for node in frozen.nodes
        if "weight_scale" in node.params and not frozen.is_depthwise(node)
    ]
    if cpu.x86 and not cpu.vnni and any(np.abs(weight).max() > _SAFE_WEIGHT for weight in weights):
        return (
            f"The weights use the full int8 range, and this CPU ({cpu.name}) has no VNNI, so its integer "
            "kernels can overflow and give wrong results. Deploy on a CPU with VNNI, or train with "
            "QUANT.SCHEME integer and without QUANT.FULL_WEIGHT_RANGE."
        )
    return None
