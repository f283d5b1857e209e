"""MNN: model.mnn, which its converter makes from a float ONNX model and a table of the trained scales."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import MNN
import numpy as np

from pdseg_quant.data.parallel import usable_cores
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.runtimes.base import Kernels, Run, Runtime
from pdseg_quant.deploy.writers.base import LABELS, SCORES
from pdseg_quant.deploy.writers.onnx import OnnxWriter
from pdseg_quant.errors import RunError
from pdseg_quant.graph.core import INPUT, Graph, Grid, Node

# Not the `mnnconvert` command, whose import runs pip and uploads a machine id.
_CONVERT = "import sys, _tools; _tools.mnnconvert(sys.argv)"
_KEPT_IN_FLOAT = {"max_pool", "avg_pool", "adaptive_avg_pool", "resize", "reshape", "transpose"}


class MnnWriter(OnnxWriter):
    """MNN has no quantize op. An integer conv rounds its input and its output by the table's scales."""

    def is_integer(self, node: Node) -> bool:
        if node.op != "conv" or "weight_scale" not in node.params:
            return False
        groups, shape = node.attrs["groups"], self.graph.param(node, "weight").shape
        whole = groups == 1 or shape[:2] == (
            groups,
            1,
        )  # the converter splits other groupings, losing the scales
        return whole and bool(self.grid_of(node.inputs[0]) and self.quantizer_after(node.name))

    def parameters(self, node: Node, weight: np.ndarray) -> list[str]:
        bias = (
            [self.builder.constant("bias", self.graph.param(node, "bias"))] if "bias" in node.params else []
        )
        return [self.builder.constant("weight", self.real_weight(node)), *bias]

    def write_quantize(self, node: Node, x: str) -> str:
        source = self.nodes.get(node.inputs[0])
        if source and self.is_implied(source):
            source = self.nodes.get(source.inputs[0])
        written = source is not None and self.is_integer(source)
        read = any(map(self.is_integer, self.readers[node.name]))
        if written or (node.attrs["bits"] == 8 and (read or node.attrs["inherited"])):
            if x == INPUT:
                return x
            if self.only_reader(node.inputs[0]):
                return self.builder.rename(x, node.name)
        grid, f32 = self.graph.grid(node), np.float32
        integers = self.op("Round", self.op("Mul", x, f32(1 / grid.scale)))
        return self.op(
            "Mul", self.op("Clip", integers, f32(grid.low), f32(grid.high)), f32(grid.scale), out=node.name
        )

    def write_relu(self, node: Node, x: str) -> str:
        return x if self._absorbed(node) else super().write_relu(node, x)

    def write_relu6(self, node: Node, x: str) -> str:
        return x if self._absorbed(node) else super().write_relu6(node, x)

    def _absorbed(self, node: Node) -> bool:
        return (
            self.is_implied(node) and node.inputs[0] != INPUT and self.is_integer(self.nodes[node.inputs[0]])
        )

    def write_node(self, node: Node) -> None:
        """Keep pools and resizes in float. MNN would spread the scales to them, and on x86 its int8 max-pool
        compares with the wrong sign while its int8 resize truncates, or crashes."""
        if not (self.graph.quantized and node.op in _KEPT_IN_FLOAT):
            return super().write_node(node)
        result = getattr(self, f"write_{node.op}")(node, self._fence(self.values[node.inputs[0]]))
        if self.readers[node.name]:
            result = self._fence(self.builder.rename(result, f"{node.name}:unfenced"), node.name)
        self.values[node.name] = result

    def _fence(self, x: str, out: str = "") -> str:
        """A copy that no scale spreads across."""
        return self.op("Max", x, np.finfo(np.float32).min, out=out)

    def scale_table(self) -> dict[str, Any]:
        layers = [self._layer_entry(node) for node in self.graph.nodes if self.is_integer(node)]
        return {"version": "0.0.0", "algo": [{"type": "QUANTIZE", "quantParams": {"layer": layers}}]}

    def _layer_entry(self, node: Node) -> dict[str, Any]:
        source, result = self.grid_of(node.inputs[0]), self.quantizer_after(node.name)
        assert source and result
        scales = self.graph.param(node, "weight_scale").tolist()
        return {
            "opName": result.name,
            "input": [_activation_entry(node.inputs[0], source)],
            "output": [_activation_entry(result.name, self.graph.grid(result))],
            "weight": [{"name": node.name, "bits": 8, "scales": scales, "clampMin": -127, "clampMax": 127}],
        }


def _activation_entry(name: str, grid: Grid) -> dict[str, Any]:
    zero = 0 if grid.low else -128  # MNN's integers are all signed
    limits = {"zeroPoint": zero, "clampMin": zero + grid.low, "clampMax": zero + grid.high}
    return {"name": name, "bits": 8, "scales": [grid.scale], **limits}


class Mnn(Runtime):
    title = "MNN"
    version = MNN.version()

    @property
    def files(self) -> list[Path]:
        return [self.folder / "model.mnn"]

    def write(self, graph: Graph) -> None:
        writer = MnnWriter(graph, self.manifest)
        with TemporaryDirectory() as scratch:
            Path(scratch, "float.onnx").write_bytes(writer.model().SerializeToString())
            Path(scratch, "scales.json").write_text(json.dumps(writer.scale_table()))
            arguments = [
                "-f",
                "ONNX",
                "--modelFile",
                "float.onnx",
                "--MNNModel",
                "model.mnn",
                "--keepInputFormat=1",
            ]
            arguments += ["--compressionParamsFile", "scales.json"] if graph.quantized else []
            self.files[0].write_bytes(_convert(arguments, Path(scratch, "model.mnn")))

    def load(self, threads: int | None = None) -> Run:
        module = self._module([LABELS if self.manifest.end_to_end else SCORES], threads)
        return lambda batch: _run(module, batch)[0]

    def tensors(self, batch: np.ndarray, names: Sequence[str]) -> list[np.ndarray]:
        return _run(self._module(names), batch)

    def kernels(self, batch: np.ndarray) -> Kernels:
        interpreter = MNN.Interpreter(str(self.files[0]))
        session = interpreter.createSession({"numThread": 1})
        interpreter.resizeTensor(interpreter.getSessionInput(session), batch.shape)
        interpreter.resizeSession(session)
        steps = []

        def note(tensors: Any, step: Any) -> bool:
            steps.append((step.getType(), step.getName()))
            return True

        interpreter.runSessionWithCallBackInfo(session, note, lambda *_: True)
        layers = [(kind, name) for kind, name in steps if kind.startswith(("Convolution", "Deconvolution"))]
        floating = [name for kind, name in layers if "INT8" not in kind]
        casts = sum(kind.startswith(("FloatToInt8", "Int8ToFloat")) for kind, _ in steps)
        return Kernels(len(layers) - len(floating), floating, casts)

    def _module(self, outputs: Sequence[str], threads: int | None = None) -> Any:
        return MNN.nn.load_module_from_file(
            str(self.files[0]),
            [INPUT],
            list(outputs),
            thread_num=threads or usable_cores(),
            precision_mode=MNN.expr.PrecisionMode.High,
        )


def runtimes(folder: Path, manifest: Manifest) -> list[Runtime]:
    return [Mnn(folder, manifest)]


def _convert(arguments: list[str], product: Path) -> bytes:
    """In a process of its own, because the converter prints freely and may abort."""
    command = [sys.executable, "-c", _CONVERT, *arguments]
    done = subprocess.run(command, cwd=product.parent, capture_output=True, text=True, errors="replace")
    if not product.exists():
        raise RunError(f"MNN's converter failed:\n{(done.stdout + done.stderr)[-2000:]}")
    return product.read_bytes()


def _run(module: Any, batch: np.ndarray) -> list[np.ndarray]:
    expr = MNN.expr
    image = expr.const(
        np.ascontiguousarray(batch),
        list(batch.shape),
        expr.NCHW,
        expr.uint8 if batch.dtype == np.uint8 else expr.float,
    )
    results = [expr.convert(result, expr.NCHW) for result in module.forward([image])]
    return [np.array(result.read()) for result in results]
