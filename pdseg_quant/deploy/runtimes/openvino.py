"""OpenVINO: model.xml and model.bin, in its own IR."""

from __future__ import annotations

import errno
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest import mock
from xml.etree import ElementTree

import numpy as np

from pdseg_quant.deploy.interface import RunFile
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.runtimes.base import Kernels, ReplacingRuntime, Run, Runtime
from pdseg_quant.deploy.writers.onnx_interface import onnx_model
from pdseg_quant.deploy.writers.openvino import OpenVinoWriter
from pdseg_quant.graph.core import Graph

with mock.patch.dict(os.environ, CI="true"):  # or else the import itself sends a usage event
    import openvino
    from openvino import opset10

_LAYERS = {"Convolution", "Deconvolution", "FullyConnected"}
_INTEGERS = {"i8", "u8"}
_COMPILED_SIZES = 4
_PRECISION = "INFERENCE_PRECISION_HINT"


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
        if graph.quantized:
            _use_older_resizes(model)
            _use_comparisons(model)
        try:
            openvino.save_model(model, self.files[0], compress_to_fp16=False)
            if graph.quantized:
                _forbid_half_floats(self.files[0])
            self._read()  # it does not report a failure to write its last buffer
        except (RuntimeError, ElementTree.ParseError) as error:  # C++ has lost the system's reason
            raise OSError(errno.EIO, "OpenVINO could not save model.xml and model.bin") from error

    def load_in_default_precision(self, threads: int | None = None) -> tuple[str, Run] | None:
        if (precision := _core().get_property("CPU", _PRECISION).to_string()) == "f32":
            return None
        run_file = self.open(threads, precision)
        return precision, lambda batch: self.run(run_file, batch)[0]

    def open(self, threads: int | None = None, precision: str = "f32") -> RunFile:
        model = self._read()

        @functools.lru_cache(_COMPILED_SIZES)
        def request(shape: tuple[int, ...]) -> Any:
            return _compile(model, shape, threads, precision).create_infer_request()

        return lambda feed: request(feed.shape).infer(feed, share_inputs=True, share_outputs=True).to_tuple()

    def tensors(self, batch: np.ndarray, names: Sequence[str]) -> list[np.ndarray]:
        model, names = self._read(), self.names_in_file(names)
        model.add_outputs(names)
        compiled = _compile(model, self._shape_of(batch))
        return self.run(lambda feed: list(map(compiled(feed).__getitem__, names)), batch)

    def kernels(self, batch: np.ndarray) -> Kernels:
        model, shape = self._read(), self._shape_of(batch)
        integer_layers, float_layers, casts = 0, [], 0
        # On one thread it may join linear layers into a generated kernel, in which they cannot be counted.
        for step in _steps(_compile(model, shape, threads=1, SNIPPETS_MODE="DISABLE")):
            if _fact(step, "layerType") not in _LAYERS:
                continue
            if _fact(step, "runtimePrecision") in _INTEGERS:
                integer_layers += 1
            elif ":" not in step.get_friendly_name():  # not merely a step of some other op, such as a pool
                float_layers.append(step.get_friendly_name().removesuffix("/WithoutBiases"))
        # Those kernels also absorb casts, so casts are counted as the file really runs.
        for step in _steps(_compile(model, shape, threads=1)):
            if _fact(step, "layerType") not in _LAYERS:
                ports = [*step.inputs()[:1], *step.outputs()[:1]]
                casts += len({port.get_element_type().to_string() in _INTEGERS for port in ports}) == 2
        return Kernels(integer_layers, float_layers, casts)

    def _shape_of(self, batch: np.ndarray) -> tuple[int, ...]:
        """That of the file's input in one run on `batch`."""
        return (self.interface.feed(batch[: self.interface.batch]) if self.interface else batch).shape

    def _read(self) -> Any:
        return _core().read_model(self.files[0])


def runtimes(folder: Path, manifest: Manifest) -> list[Runtime]:
    return [OpenVino(folder, manifest)]


def _steps(compiled: Any) -> list[Any]:
    """The steps of each run, without those that prepare weights once."""
    return [
        step
        for step in compiled.get_runtime_model().get_ordered_ops()
        if not any(_fact(each.get_node(), "layerType") == "Const" for each in step.input_values()[:1])
    ]


def _fact(step: Any, name: str) -> str:
    return str(step.get_rt_info()[name].astype(str))


def _forbid_half_floats(path: Path) -> None:
    """Mark each layer to stay in float32. By default, CPUs that have bfloat16 use it between integer kernels.

    Its 8 bits would move values across the quantizers' steps. OpenVINO 2026.5 has no Python call for this.
    """
    tree = ElementTree.parse(path)
    for layer in tree.iter("layer"):
        if (facts := layer.find("rt_info")) is None:
            facts = ElementTree.SubElement(layer, "rt_info")
        mark = {"name": "DisablePrecisionConversion", "version": "0", "value": "dynamic:bf16,f16"}
        ElementTree.SubElement(facts, "attribute", mark)
    tree.write(path, encoding="utf-8", xml_declaration=True)


def _use_older_resizes(model: Any) -> None:
    """OpenVINO 2026.5 makes this change itself on compiling, and then loses the mark against half floats."""
    for old in model.get_ordered_ops():
        if (old.get_type_name(), old.get_type_info().version_id) != ("Interpolate", "opset11"):
            continue
        (x, target, *_), attrs = old.input_values(), old.get_attributes()
        ones = np.ones(target.get_shape())
        by_size = attrs["shape_calculation_mode"] == "sizes"
        sizes, scales = (target, ones.astype(np.float32)) if by_size else (ones.astype(np.int64), target)
        new = opset10.interpolate(x, sizes, scales, axes=next(iter(old.input_values()[2:]), None), **attrs)
        new.set_friendly_name(old.get_friendly_name())
        openvino.utils.replace_node(old, new)


def _use_comparisons(model: Any) -> None:
    """In place of IsNaN and IsInf, which are always true in a kernel that OpenVINO 2026.5 generates."""
    for old in model.get_ordered_ops():
        if old.get_type_name() == "IsNaN":
            new = opset10.not_equal(old.input_value(0), old.input_value(0))
        elif old.get_type_name() == "IsInf":
            x, signs = old.input_value(0), old.get_attributes()
            if signs["detect_negative"]:
                x = opset10.absolute(x) if signs["detect_positive"] else opset10.negative(x)
            new = opset10.equal(x, opset10.constant(np.inf, old.get_input_element_type(0)))
        else:
            continue
        new.set_friendly_name(old.get_friendly_name())
        openvino.utils.replace_node(old, new)


@functools.cache
def _core() -> Any:
    return openvino.Core()


def _compile(
    model: Any, shape: tuple[int, ...], threads: int | None = None, precision: str = "f32", **more: str
) -> Any:
    model = model.clone()
    model.reshape(list(shape))
    # Some CPUs default to 16-bit floats, which is not what was trained.
    settings = {_PRECISION: precision, "INFERENCE_NUM_THREADS": threads or 0, **more}
    return _core().compile_model(model, "CPU", settings)
