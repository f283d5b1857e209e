"""Standard ONNX, in the form that TensorRT reads as explicit quantization: symmetric int8, float biases."""

from __future__ import annotations

import numpy as np

from pdseg_quant.deploy.writers.onnx import OnnxWriter
from pdseg_quant.graph.core import Grid, Node, Weights


class TensorRtWriter(OnnxWriter):
    title = "TensorRT"

    def coding(self, grid: Grid) -> tuple[np.generic, np.generic]:
        """TensorRT would take uint8 for int8 with only a warning, and so clip at half the range."""
        if grid.low < -128 or grid.high > 127:
            raise ValueError("its grids are not symmetric. Quantize with QUANT.TARGET tensorrt.")
        return np.float32(grid.scale), np.int8(0)

    def parameters(self, node: Node, arrays: Weights) -> list[str]:
        weight = super().parameters(node, {role: arrays[role] for role in arrays if role != "bias"})
        return [*weight, self.builder.constant("bias", arrays["bias"])] if "bias" in arrays else weight

    def _stored(self, integers: np.ndarray, bits: int) -> str:
        return self.builder.constant("weight", integers)

    def write_resize(self, node: Node, x: str) -> str:
        """As one operator, without the reshapes that help a CPU."""
        return self.write_cubic_resize(node, x)
