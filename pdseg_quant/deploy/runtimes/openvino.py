"""OpenVINO: model.xml and model.bin, in its own IR."""

from __future__ import annotations

import errno
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from pdseg_quant.deploy.interface import RunFile
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.runtimes.base import Kernels, ReplacingRuntime, Runtime
from pdseg_quant.deploy.writers.onnx_interface import onnx_model
from pdseg_quant.deploy.writers.openvino import OpenVinoWriter
from pdseg_quant.graph.core import Graph

with mock.patch.dict(os.environ, CI="true"):  # or else the import itself sends a usage event
    import openvino

_LAYERS = {"Convolution", "Deconvolution", "FullyConnected"}
_INTEGERS = {"i8", "u8"}
_COMPILED_SIZES = 4


class OpenVino(ReplacingRuntime):
    title = "OpenVINO"
    version = openvino.__version__.partition("-")[0]

    @property
    def files(self) -> list[Path]:
        return [self.folder / "model.xml", self.folder / "model.bin"]

    def write(self, graph: Graph) -> None:
        written = onnx_model(OpenVinoWriter(graph, self.manifest), self.interface)
        model = _core().read_model(written.SerializeToString())
        # Left dynamic, OpenVINO computes some quantizers wrongly. `reshape` still gives any other size.
        model.reshape(list(self._shape_of(np.empty(self.manifest.input_shape, np.uint8))))
        try:
            openvino.save_model(model, self.files[0], compress_to_fp16=False)
            self._read()  # it does not report a failure to write its last buffer
        except RuntimeError as error:  # a C++ stream's, which has lost the system's reason
            raise OSError(errno.EIO, "OpenVINO could not save model.xml and model.bin") from error

    def open(self, threads: int | None = None) -> RunFile:
        model = self._read()

        @functools.lru_cache(_COMPILED_SIZES)
        def request(shape: tuple[int, ...]) -> Any:
            return _compile(model, shape, threads).create_infer_request()

        return lambda feed: request(feed.shape).infer(feed, share_inputs=True, share_outputs=True).to_tuple()

    def tensors(self, batch: np.ndarray, names: Sequence[str]) -> list[np.ndarray]:
        model, names = self._read(), self.names_in_file(names)
        model.add_outputs(names)
        compiled = _compile(model, self._shape_of(batch))
        return self.run(lambda feed: list(map(compiled(feed).__getitem__, names)), batch)

    def kernels(self, batch: np.ndarray) -> Kernels:
        integer_layers, float_layers, casts = 0, [], 0
        for step in _compile(self._read(), self._shape_of(batch)).get_runtime_model().get_ordered_ops():
            facts = {name: value.astype(str) for name, value in step.get_rt_info().items()}
            if facts["layerType"] not in _LAYERS:
                ports = [*step.inputs()[:1], *step.outputs()[:1]]
                casts += len({port.get_element_type().to_string() in _INTEGERS for port in ports}) == 2
            elif facts["runtimePrecision"] in _INTEGERS:
                integer_layers += 1
            elif ":" not in step.get_friendly_name():  # not merely a step of some other op, such as a pool
                float_layers.append(step.get_friendly_name().removesuffix("/WithoutBiases"))
        return Kernels(integer_layers, float_layers, casts)

    def _shape_of(self, batch: np.ndarray) -> tuple[int, ...]:
        """That of the file's input in one run on `batch`."""
        return (self.interface.feed(batch[: self.interface.batch]) if self.interface else batch).shape

    def _read(self) -> Any:
        return _core().read_model(self.files[0])


def runtimes(folder: Path, manifest: Manifest) -> list[Runtime]:
    return [OpenVino(folder, manifest)]


@functools.cache
def _core() -> Any:
    return openvino.Core()


def _compile(model: Any, shape: tuple[int, ...], threads: int | None = None) -> Any:
    model = model.clone()
    model.reshape(list(shape))
    # Some CPUs default to 16-bit floats, which is not what was trained.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads or 0}
    return _core().compile_model(model, "CPU", settings)
