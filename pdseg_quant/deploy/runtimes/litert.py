"""LiteRT: model.tflite, for one NHWC image of the evaluation size."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ai_edge_litert
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from pdseg_quant.data.parallel import usable_cores
from pdseg_quant.deploy.interface import Interface, RunFile
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.runtimes.base import Kernels, ReplacingRuntime, Runtime
from pdseg_quant.deploy.vela import ethos_u_estimate
from pdseg_quant.deploy.writers.litert import LiteRtWriter
from pdseg_quant.deploy.writers.litert_builder import serialized
from pdseg_quant.graph.core import Graph
from pdseg_quant.graph.shapes import batch_axis

_LAYERS = {"CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED"}
_CASTS = {"QUANTIZE", "DEQUANTIZE"}


class LiteRt(ReplacingRuntime):
    title = "LiteRT"
    version = ai_edge_litert.__version__
    packs_weights = False

    @property
    def runs_on_device(self) -> bool:
        return False

    @property
    def interface(self) -> Interface | None:
        """A source's masks or classes become plain scores, which need no float softmax or transpose."""
        interface = self.manifest.interface
        return interface if interface and interface.meaning == "values" else None

    @property
    def files(self) -> list[Path]:
        return [self.folder / "model.tflite"]

    def write(self, graph: Graph) -> None:
        self._writer = LiteRtWriter(graph, self.manifest)
        names = [port.name for port in self.interface.outputs] if self.interface else []
        self.files[0].write_bytes(self._writer.model(names))

    def open(self, threads: int | None = None) -> RunFile:
        interpreter = _interpreter(self.files[0].read_bytes(), threads)
        ports, interface = interpreter.get_output_details(), self.interface

        def run(batch: np.ndarray) -> list[np.ndarray]:
            channels_last = interface.channels_last if interface else self.manifest.end_to_end
            outputs = _invoke(interpreter, batch if channels_last else batch.transpose(0, 2, 3, 1))
            results = [_real(np.concatenate(each), port) for each, port in zip(outputs, ports, strict=True)]
            if interface:
                return [x.astype(port.dtype) for x, port in zip(results, interface.outputs, strict=True)]
            return results if self.manifest.end_to_end else [np.moveaxis(results[0], -1, 1)]

        return run

    def tensors(self, batch: np.ndarray, names: Sequence[str]) -> list[np.ndarray]:
        model, writer = schema.ModelT.InitFromPackedBuf(self.files[0].read_bytes()), self._writer
        held = [writer.values[name] for name in names]
        model.subgraphs[0].outputs = indices = list(dict.fromkeys(tensor.index for tensor in held))
        images = batch if self.manifest.end_to_end else batch.transpose(0, 2, 3, 1)
        outputs = dict(zip(indices, _invoke(_interpreter(serialized(model)), images), strict=True))
        found = []
        for name, tensor in zip(names, held, strict=True):
            parts = [part.transpose(np.argsort(tensor.order)) for part in outputs[tensor.index]]
            axis = batch_axis(writer.symbolic[name])
            values = parts[0] if axis is None else np.concatenate(parts, axis)
            if tensor.quantization:
                values = values.astype(np.int32) - tensor.quantization.zero_point
                values = values if writer.grid_of(name) else values * tensor.quantization.scale
            found.append(values)
        return found

    def kernels(self, batch: np.ndarray) -> Kernels:
        interpreter, operators = self._operators()
        details = {tensor["index"]: tensor for tensor in interpreter.get_tensor_details()}
        results = [details[op["outputs"][0]] for op in operators if op["op_name"] in _LAYERS]
        floating = [tensor["name"].rpartition(":")[0] for tensor in results if tensor["dtype"] == np.float32]
        casts = sum(op["op_name"] in _CASTS for op in operators)
        return Kernels(len(results) - len(floating), floating, casts)

    def device_figures(self) -> dict[str, Any]:
        figures: dict[str, Any] = {"outside_xnnpack": self.outside_xnnpack()}
        if self.manifest.quantized and (estimate := ethos_u_estimate(self.files[0])):
            figures["ethos_u"] = estimate
        return figures

    def outside_xnnpack(self) -> list[str]:
        """The operators that run on LiteRT's slower built-in kernels."""
        operators = self._operators()[1]
        own = [op for op in operators if op["op_name"] != "DELEGATE"]
        producers = {index: op for op in own for index in op["outputs"]}
        delegated = set()
        for part in (op for op in operators if op["op_name"] == "DELEGATE"):
            pending, inputs = list(part["outputs"]), set(part["inputs"])
            while pending:
                if (op := producers.get(pending.pop())) and op["index"] not in delegated:
                    delegated.add(op["index"])
                    pending += set(op["inputs"]) - inputs
        return [op["op_name"] for op in own if op["index"] not in delegated]

    def _operators(self) -> tuple[Interpreter, list[dict[str, Any]]]:
        """The file's operators, then a DELEGATE for each part that XNNPACK took. No public call has them."""
        interpreter = _interpreter(self.files[0].read_bytes(), 1)
        return interpreter, interpreter._get_ops_details()


def runtimes(folder: Path, manifest: Manifest) -> list[Runtime]:
    return [LiteRt(folder, manifest)]


def _interpreter(model: bytes, threads: int | None = None) -> Interpreter:
    interpreter = Interpreter(model_content=model, num_threads=threads or usable_cores())
    interpreter.allocate_tensors()
    return interpreter


def _invoke(interpreter: Interpreter, images: np.ndarray) -> list[tuple[np.ndarray, ...]]:
    """Each output as it is stored, for each of the NHWC images."""
    (port,), runs = interpreter.get_input_details(), []
    if port["dtype"] == np.int8:
        scale, zero_point = port["quantization"]
        images = (np.rint(images / np.float32(scale)) + np.float32(zero_point)).clip(-128, 127)
    for image in images:
        interpreter.set_tensor(port["index"], np.ascontiguousarray(image[None], port["dtype"]))
        interpreter.invoke()
        runs.append([interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()])
    return list(zip(*runs, strict=True))


def _real(stored: np.ndarray, port: dict[str, Any]) -> np.ndarray:
    scale, zero_point = map(np.float32, port["quantization"])
    return (stored - zero_point) * scale if scale else stored
