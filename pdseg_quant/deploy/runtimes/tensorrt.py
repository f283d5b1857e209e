"""TensorRT: model.tensorrt.onnx. TensorRT for RTX builds an engine without a GPU, but runs it only on one."""

from __future__ import annotations

import functools
import logging
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import onnx

from pdseg_quant.deploy.interface import RunFile
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.runtimes import cuda
from pdseg_quant.deploy.runtimes.base import Kernels, Runtime
from pdseg_quant.deploy.runtimes.onnx_runtime import OnnxRuntime
from pdseg_quant.deploy.writers.onnx_interface import onnx_model
from pdseg_quant.deploy.writers.tensorrt import TensorRtWriter
from pdseg_quant.errors import RunError, UserError
from pdseg_quant.graph.core import Graph
from pdseg_quant.graph.ort import onnxruntime

log = logging.getLogger(__name__)

_WITHOUT_GPU = "SM86"  # the compute capability that an engine is then built for
_LAYERS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
_BUILT_SIZES = 4


class TensorRtOnCpu(OnnxRuntime):
    """The file's values, from ONNX Runtime. It computes each Q/DQ as written, and fuses none."""

    title = "TensorRT (values by ONNX Runtime)"
    packs_weights = False
    simulates: ClassVar[bool] = True
    # With inner tensors as outputs, ONNX Runtime 1.32 can lose a transpose between unfused quantizers.
    probe_settings: ClassVar[dict[str, object]] = {
        "graph_optimization_level": onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    }

    @property
    def files(self) -> list[Path]:
        return [self.folder / "model.tensorrt.onnx"]

    @property
    def session_entries(self) -> dict[str, str]:
        return {"session.disable_quant_qdq": "1"}

    def write(self, graph: Graph) -> None:
        if find_spec("tensorrt_rtx") is None:
            raise UserError("The format `tensorrt` needs TensorRT for RTX. Run: pip install tensorrt-rtx")
        model = onnx_model(TensorRtWriter(graph, self.manifest), self.interface)
        onnx.checker.check_model(model)
        onnx.save(model, self.files[0])
        _parsed(self.files[0])

    def kernels(self, batch: np.ndarray) -> Kernels:
        """As the file asks for them. TensorRT for RTX chooses its kernels only on the GPU."""
        graph = onnx.load(self.files[0]).graph
        constants = {constant.name for constant in graph.initializer}
        casts = [node for node in graph.node if node.op_type == "DequantizeLinear"]
        integers = {node.output[0] for node in casts if node.input[0] in constants}
        layers = [node for node in graph.node if node.op_type in _LAYERS]
        floating = [node.name for node in layers if node.input[1] in constants]
        return Kernels(
            sum(node.input[1] in integers for node in layers), floating, len(casts) - len(integers)
        )

    def device_figures(self) -> dict[str, Any]:
        capability, image = _gpu() or _WITHOUT_GPU, np.empty(self.manifest.input_shape, np.uint8)
        shape = (self.interface.feed(image[: self.interface.batch]) if self.interface else image).shape
        size = _built(self.files[0], shape, capability).nbytes
        return {"engine": {"version": _tensorrt().__version__, "capability": capability, "bytes": size}}


class TensorRtOnGpu(TensorRtOnCpu):
    """It builds an engine for each new input shape, and keeps the last few."""

    title = "TensorRT"
    simulates = False

    @property
    def runs_on_device(self) -> bool:
        return True

    def open(self, threads: int | None = None) -> RunFile:
        @functools.lru_cache(_BUILT_SIZES)
        def engine(shape: tuple[int, ...]) -> _Engine:
            return _Engine(self.files[0], shape)

        return lambda feed: engine(feed.shape)(feed)

    def device_figures(self) -> dict[str, Any]:
        return {"version": _tensorrt().__version__, "gpu": cuda.name()}


class _Engine:
    def __init__(self, path: Path, shape: tuple[int, ...]) -> None:
        trt = _tensorrt()
        self._runtime = trt.Runtime(_logger())
        self._engine = self._runtime.deserialize_cuda_engine(_built(path, shape, _gpu()))
        self._context = self._engine and self._engine.create_execution_context()
        if not self._context:
            raise RunError(f"TensorRT cannot load the engine of {path} on {cuda.name()}.")
        names = list(self._engine)  # the input, and then the outputs in the file's order
        self._context.set_input_shape(names[0], shape)
        self._buffers = [
            cuda.Buffer(
                tuple(self._context.get_tensor_shape(name)), trt.nptype(self._engine.get_tensor_dtype(name))
            )
            for name in names
        ]

    def __call__(self, feed: np.ndarray) -> list[np.ndarray]:
        image, *outputs = self._buffers
        image.write(feed)
        if not self._context.execute_v2([buffer.address for buffer in self._buffers]):
            raise RuntimeError("the engine failed")
        return [output.read() for output in outputs]


def runtimes(folder: Path, manifest: Manifest) -> list[Runtime]:
    on_cpu = TensorRtOnCpu(folder, manifest)
    return [TensorRtOnGpu(folder, manifest), on_cpu] if _gpu() else [on_cpu]


def _tensorrt() -> Any:
    """Imported late, since the file's values need only ONNX Runtime."""
    import tensorrt_rtx

    return tensorrt_rtx


@functools.cache
def _logger() -> Any:
    return _tensorrt().Logger(_tensorrt().Logger.ERROR)


@functools.cache
def _gpu() -> str:
    """The compute capability of the first GPU, if TensorRT for RTX runs on it. If not, it says why, once."""
    if not (capability := cuda.capability()):
        return ""
    if find_spec("tensorrt_rtx") is None:
        reason = "TensorRT for RTX is not installed (pip install tensorrt-rtx)"
    elif not hasattr(_tensorrt().ComputeCapability, capability):
        reason = f"TensorRT for RTX does not support {capability}"
    else:
        return capability
    log.warning(
        f"model.tensorrt.onnx runs on the CPU here, and not on the {cuda.name()}: {reason}. With NVIDIA's "
        "full TensorRT, `trtexec --onnx=model.tensorrt.onnx --stronglyTyped` builds and times its engine."
    )
    return ""


def _parsed(path: Path) -> Sequence[Any]:
    """The builder and the network, and the parser, which owns the weights."""
    trt = _tensorrt()
    builder = trt.Builder(_logger())
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, _logger())
    if not parser.parse(path.read_bytes()):
        raise RunError(f"TensorRT refuses {path.name}: {parser.get_error(0)}")
    return builder, network, parser


def _built(path: Path, shape: tuple[int, ...], capability: str) -> Any:
    """A serialized engine for inputs of this shape."""
    builder, network, _parser = _parsed(path)
    network.get_input(0).shape = shape
    config = builder.create_builder_config()
    config.num_compute_capabilities = 1
    config.set_compute_capability(getattr(_tensorrt().ComputeCapability, capability), 0)
    if (engine := builder.build_serialized_network(network, config)) is None:
        raise RunError(f"TensorRT cannot build an engine from {path.name}. It has printed its reason above.")
    return engine
