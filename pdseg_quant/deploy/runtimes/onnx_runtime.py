"""ONNX Runtime: model.onnx, arranged so that the default options fuse it into integer kernels."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import cv2
import numpy as np
import onnx

from pdseg_quant.deploy.interface import RunFile
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.runtimes.base import Kernels, ReplacingRuntime, Runtime
from pdseg_quant.deploy.writers.onnx_interface import onnx_model
from pdseg_quant.deploy.writers.onnx_runtime import INTEGERS, OrtWriter
from pdseg_quant.graph.core import Graph
from pdseg_quant.graph.ort import ERRORS_ONLY, onnxruntime

_INTEGER_LAYERS = {"QLinearConv", "QLinearMatMul", "QGemm", "MatMulIntegerToFloat"}
_FLOAT_LAYERS = {"Conv", "FusedConv", "ConvTranspose", "Gemm", "FusedGemm"}
_CASTS = {"QuantizeLinear", "DequantizeLinear"}
_AVX_512_VNNI = 23  # OpenCV's number for it


class OnnxRuntime(ReplacingRuntime):
    title = "ONNX Runtime"
    version = onnxruntime.__version__
    probe_settings: ClassVar[dict[str, object]] = {}  # session options for `tensors`

    @property
    def files(self) -> list[Path]:
        return [self.folder / "model.onnx"]

    @property
    def session_entries(self) -> dict[str, str]:
        """Other Targets' weights span all of int8, which would overflow on x86 without VNNI.

        The entry that prevents it makes the file up to three times as slow, even where there is VNNI.
        """
        safe = self.manifest.target == "x86" or cv2.checkHardwareSupport(_AVX_512_VNNI)
        return {} if safe else {"session.x64quantprecision": "1"}

    def write(self, graph: Graph) -> None:
        model = onnx_model(OrtWriter(graph, self.manifest), self.interface)
        onnx.checker.check_model(model)
        onnx.save(model, self.files[0])

    def open(self, threads: int | None = None) -> RunFile:
        path, *weights = self.files  # only a source file has those, and they are found by its path
        # ONNX Runtime 1.32 would keep a plan and a block of memory for every image size.
        settings = {"intra_op_num_threads": threads or 0, "enable_mem_pattern": self.manifest.fixed_size}
        return _runner(self._session(path if weights else path.read_bytes(), **settings))

    def tensors(self, batch: np.ndarray, names: Sequence[str]) -> list[np.ndarray]:
        model, names = onnx.load(self.files[0]), self.names_in_file(names)
        held = {name for node in model.graph.node for name in node.output}
        names = [name if name in held else name + INTEGERS for name in names]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
        session = self._session(model.SerializeToString(), **self.probe_settings)
        return self.run(_runner(session, names), batch)

    def kernels(self, batch: np.ndarray) -> Kernels:
        with TemporaryDirectory() as scratch:
            optimized = str(Path(scratch, "optimized.onnx"))
            self._session(self.files[0].read_bytes(), optimized_model_filepath=optimized)
            nodes = onnx.load(optimized).graph.node
        return Kernels(
            integer_layers=sum(node.op_type in _INTEGER_LAYERS for node in nodes),
            float_layers=[
                node.name.removesuffix("_nchwc") for node in nodes if node.op_type in _FLOAT_LAYERS
            ],
            casts=sum(node.op_type in _CASTS for node in nodes),
        )

    def _session(self, model: bytes | Path, **settings: object) -> Any:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = ERRORS_ONLY
        for name, value in settings.items():
            setattr(options, name, value)
        for name, entry in self.session_entries.items():
            options.add_session_config_entry(name, entry)
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def runtimes(folder: Path, manifest: Manifest) -> list[Runtime]:
    return [OnnxRuntime(folder, manifest)]


def _runner(session: Any, names: Sequence[str] | None = None) -> RunFile:
    image = session.get_inputs()[0].name
    return lambda feed: session.run(names, {image: feed})
