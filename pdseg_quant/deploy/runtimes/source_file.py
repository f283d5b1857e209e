"""The float model file that was given to `quantize`, on its own runtime. It is only run, never written."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from pdseg_quant.config.model_files import kind_of_file
from pdseg_quant.data.parallel import usable_cores
from pdseg_quant.deploy.interface import RunFile
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.runtimes.onnx_runtime import OnnxRuntime
from pdseg_quant.paddle_api import paddle


class OnnxSource(OnnxRuntime):
    format: str = "onnx"  # in which it stands for the float model when files are timed

    def __init__(self, path: Path, manifest: Manifest) -> None:
        assert manifest.interface
        # One image at a time: exporters often declare a dynamic batch, and yet leave a 1 in the constants.
        image = manifest.interface.image
        image = image._replace(sides=(manifest.interface.batch or 1, *image.sides[1:]))
        super().__init__(path.parent, replace(manifest, interface=replace(manifest.interface, image=image)))
        self._path = path

    @cached_property
    def files(self) -> list[Path]:
        weights = _structure(self._path).graph.initializer
        apart = {ExternalDataInfo(each).location for each in weights if uses_external_data(each)}
        return [self._path, *(self.folder / name for name in sorted(apart))]


class PaddleSource(OnnxSource):
    title = "Paddle Inference"
    version = paddle.__version__
    format = ""

    @cached_property
    def files(self) -> list[Path]:
        path = self._path
        return [path, path.with_suffix(".pdiparams") if path.suffix else path.with_name("__params__")]

    def open(self, threads: int | None = None) -> RunFile:
        config = paddle.inference.Config(*map(str, self.files))
        config.disable_glog_info()
        config.disable_onednn()  # with it, Paddle 3.3 cannot run a .json model that resizes
        config.set_cpu_math_library_num_threads(threads or usable_cores())
        predictor = paddle.inference.create_predictor(config)

        def run(feed: np.ndarray) -> list[np.ndarray]:
            predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(feed)
            predictor.run()
            return [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]

        return run


def source_runtime(path: Path, manifest: Manifest) -> OnnxSource:
    return (OnnxSource if kind_of_file(path) == ".onnx" else PaddleSource)(path, manifest)


def metadata_of(path: Path) -> dict[str, str]:
    properties = _structure(path).metadata_props if kind_of_file(path) == ".onnx" else ()
    return {each.key: each.value for each in properties}


def _structure(path: Path) -> onnx.ModelProto:
    return onnx.load(path, format="protobuf", load_external_data=False)
