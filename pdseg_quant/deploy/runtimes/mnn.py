"""MNN: model.mnn, made by its own converter."""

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
from pdseg_quant.deploy.writers.mnn import MnnWriter
from pdseg_quant.deploy.writers.mnn_packing import with_packed_weights
from pdseg_quant.deploy.writers.onnx_interface import onnx_model
from pdseg_quant.errors import RunError
from pdseg_quant.graph.activations import activations
from pdseg_quant.graph.core import INPUT, Graph

# Not the `mnnconvert` command, whose import runs pip and uploads a machine id.
_CONVERT = "import sys, _tools; _tools.mnnconvert(sys.argv)"


class Mnn(Runtime):
    title = "MNN"
    version = MNN.version()

    @property
    def files(self) -> list[Path]:
        return [self.folder / "model.mnn"]

    def write(self, graph: Graph) -> None:
        writer = MnnWriter(graph, self.manifest)
        scales = writer.scale_table() if graph.quantized else None
        model = _converted(onnx_model(writer, None).SerializeToString(), "ONNX", scales=scales)
        if narrow := writer.narrow_weights():
            model = _converted(with_packed_weights(model, narrow), "MNN", "--optimizeLevel=0")
        self.files[0].write_bytes(model)

    def load(self, threads: int | None = None) -> Run:
        module = self._module([LABELS if self.manifest.end_to_end else SCORES], threads)

        def run(batch: np.ndarray) -> np.ndarray:
            if results := _run(module, batch):
                return results[0]
            # MNN 3.6 only prints its reason. Where the manifest knows the sizes that fit, it is not the size.
            manifest = self.manifest
            if manifest.size_multiple or manifest.fixed_size or not manifest.per_pixel:
                raise MemoryError("MNN gave no result")
            raise RuntimeError("the network does not take that size, or memory ran out")

        return run

    def tensors(self, batch: np.ndarray, names: Sequence[str]) -> list[np.ndarray]:
        last = names[-1] if self.manifest.end_to_end else SCORES  # the converter keeps one name for a tensor
        return _run(self._module([*names[:-1], last]), batch)

    def misshown(self, graph: Graph) -> set[str]:
        """MNN 3.6 computes a float step in the place of an input that nothing else reads.

        It also folds a pad into the conv behind it.
        """
        readers, rounded = graph.readers(), {node.name for node in graph.nodes if node.op == "quantize"}
        steps = [[node] for node in graph.nodes if node.operator.formula or node.op == "softmax"]
        steps += [[*each.own] for each in activations(graph)]
        overwritten = {name for step in steps for name in step[0].inputs if readers[name] == step}
        pads = {node.name for node in graph.nodes if node.op == "pad"}
        padded = pads | {node.name for node in graph.nodes if node.name in rounded and node.inputs[0] in pads}
        return ((overwritten - rounded) | padded) - {*graph.outputs}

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
        try:
            return MNN.nn.load_module_from_file(
                str(self.files[0]),
                [INPUT],
                list(outputs),
                thread_num=threads or usable_cores(),
                precision_mode=MNN.expr.PrecisionMode.High,
            )
        except SystemError:  # all that MNN 3 raises for a file that it cannot read
            raise ValueError("it is cut short or damaged. Copy it again, or export again.") from None


def runtimes(folder: Path, manifest: Manifest) -> list[Runtime]:
    return [Mnn(folder, manifest)]


def _converted(model: bytes, kind: str, *options: str, scales: dict[str, Any] | None = None) -> bytes:
    """In a process of its own, because the converter prints freely and may abort."""
    command = [sys.executable, "-c", _CONVERT, "-f", kind, "--modelFile", "source", "--MNNModel", "model.mnn"]
    command += ["--keepInputFormat=1", *options]
    with TemporaryDirectory() as scratch:
        Path(scratch, "source").write_bytes(model)
        if scales:
            Path(scratch, "scales.json").write_text(json.dumps(scales))
            command += ["--compressionParamsFile", "scales.json"]
        done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, errors="replace")
        if not (product := Path(scratch, "model.mnn")).exists():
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
