"""ONNX Runtime: model.onnx, arranged so that the default options fuse it into integer kernels."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx

from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.runtimes.base import Kernels, Run, Runtime
from pdseg_quant.deploy.writers.onnx import OnnxWriter
from pdseg_quant.deploy.writers.onnx_builder import ints
from pdseg_quant.graph.core import INPUT, Graph, Grid, Node

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

_INTEGER_LAYERS = {"QLinearConv", "QLinearMatMul", "QGemm", "MatMulIntegerToFloat"}
_FLOAT_LAYERS = {"Conv", "FusedConv", "ConvTranspose", "Gemm", "FusedGemm"}
_CASTS = {"QuantizeLinear", "DequantizeLinear"}
_ERRORS_ONLY = 4  # and those arrive as exceptions


class OrtWriter(OnnxWriter):
    def coding(self, grid: Grid) -> tuple[np.generic, np.generic]:
        return np.float32(grid.scale), np.uint8(
            128 if grid.low else 0
        )  # x86 has no fast int8 by int8 kernels

    def write_quantize(self, node: Node, x: str) -> str:
        grid = self.graph.grid(node)
        scale, zero = self.coding(grid)
        integers = self.op("QuantizeLinear", x, scale, zero)
        if node.attrs["bits"] < 8:  # a Clip before QuantizeLinear would leave the layer before it in float
            integers = self.op(
                "Clip", integers, np.uint8(zero.item() + grid.low), np.uint8(zero.item() + grid.high)
            )
        self.integers[node.name] = integers
        return self.op("DequantizeLinear", integers, scale, zero, out=node.name)

    def write_relu(self, node: Node, x: str) -> str:
        return x if self.is_implied(node) else super().write_relu(node, x)

    def write_relu6(self, node: Node, x: str) -> str:
        return x if self.is_implied(node) else super().write_relu6(node, x)

    def write_conv(self, node: Node, x: str) -> str:
        weight, grid = self.graph.param(node, "weight"), self.grid_of(node.inputs[0])
        missing = -weight.shape[1] % 4
        if grid and "weight_scale" in node.params and node.attrs["groups"] == 1 and missing:
            # The fast kernel takes input channels four at a time. The added ones meet zero weights.
            padded = self.op("Pad", self.integers[node.inputs[0]], ints(0, 0, 0, 0, 0, missing, 0, 0))
            x = self.op("DequantizeLinear", padded, *self.coding(grid))
            weight = np.pad(weight, [(0, 0), (0, missing), (0, 0), (0, 0)])
        return self.convolve(node, self._input_of(node, x), weight)

    def write_conv_transpose(self, node: Node, x: str) -> str:
        return super().write_conv_transpose(node, self._input_of(node, x))

    def write_linear(self, node: Node, x: str) -> str:
        return super().write_linear(node, self._input_of(node, x))

    def _input_of(self, layer: Node, x: str) -> str:
        """The runtime would quantize a float layer between two quantizers. A copy in front prevents that."""
        return (
            self.op("Sum", x) if self.grid_of(layer.inputs[0]) and "weight_scale" not in layer.params else x
        )


class OnnxRuntime(Runtime):
    title = "ONNX Runtime"
    version = onnxruntime.__version__

    @property
    def files(self) -> list[Path]:
        return [self.folder / "model.onnx"]

    def write(self, graph: Graph) -> None:
        model = OrtWriter(graph, self.manifest).model()
        onnx.checker.check_model(model)
        onnx.save(model, self.files[0])

    def load(self, threads: int | None = None) -> Run:
        session = _session(self.files[0].read_bytes(), intra_op_num_threads=threads or 0)
        return lambda batch: session.run(None, {INPUT: batch})[0]

    def tensors(self, batch: np.ndarray, names: Sequence[str]) -> list[np.ndarray]:
        model = onnx.load(self.files[0])
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
        return list(_session(model.SerializeToString()).run(names, {INPUT: batch}))

    def kernels(self, batch: np.ndarray) -> Kernels:
        with TemporaryDirectory() as scratch:
            optimized = str(Path(scratch, "optimized.onnx"))
            _session(self.files[0].read_bytes(), optimized_model_filepath=optimized)
            nodes = onnx.load(optimized).graph.node
        return Kernels(
            integer_layers=sum(node.op_type in _INTEGER_LAYERS for node in nodes),
            float_layers=[
                node.name.removesuffix("_nchwc") for node in nodes if node.op_type in _FLOAT_LAYERS
            ],
            casts=sum(node.op_type in _CASTS for node in nodes),
        )


def runtimes(folder: Path, manifest: Manifest) -> list[Runtime]:
    return [OnnxRuntime(folder, manifest)]


def _session(model: bytes, **settings: object) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ERRORS_ONLY
    for name, value in settings.items():
        setattr(options, name, value)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
