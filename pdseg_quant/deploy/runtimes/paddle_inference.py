"""Paddle Inference: a program for any device and, when quantized, a second for x86 on the same weights."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pdseg_quant.data.parallel import usable_cores
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.runtimes.base import Kernels, Run, Runtime
from pdseg_quant.deploy.writers.paddle import PaddleWriter
from pdseg_quant.deploy.writers.paddle_builder import add_op, parse_program
from pdseg_quant.deploy.writers.paddle_onednn import OneDnnWriter
from pdseg_quant.graph.core import INPUT, Graph
from pdseg_quant.paddle_api import paddle

_FLOAT_LAYERS = {"conv2d", "depthwise_conv2d", "conv2d_transpose", "matmul_v2"}
_CASTS = {"quantize", "dequantize", "quantize_linear", "dequantize_linear"}
_CACHED_SIZES = 4  # oneDNN otherwise keeps buffers for every image size that it has seen


class PaddleInference(Runtime):
    title = "Paddle Inference"
    version = paddle.__version__
    writer = PaddleWriter
    suffix = ""
    packs_weights = False

    @property
    def gives_probabilities(self) -> bool:
        if self.manifest.output_op in ("argmax", "none"):
            return self.manifest.probabilities
        return self.manifest.task != "retrieval"

    @property
    def files(self) -> list[Path]:
        return [
            self.folder / (self.manifest.model_filename + self.suffix),
            self.folder / self.manifest.params_filename,
        ]

    def write(self, graph: Graph) -> None:
        built = self.writer(graph, self.manifest).program()
        self.files[0].write_bytes(built.program.SerializeToString())
        self.files[1].write_bytes(built.parameter_bytes())

    def load(self, threads: int | None = None) -> Run:
        program = self.files[0].read_bytes()
        predictor = self._predictor(
            _with_scores(program) if self.manifest.output_op == "argmax" else program, threads
        )
        return lambda batch: _run(predictor, batch)[-1]

    def tensors(self, batch: np.ndarray, names: Sequence[str]) -> list[np.ndarray]:
        program = parse_program(self.files[0].read_bytes())
        block = program.blocks[0]
        computed = {name for op in block.ops for slot in op.outputs for name in slot.arguments}
        for column, name in enumerate(names, 1):
            variable = name if name in computed else f"{name}:integers"
            add_op(block, "fetch", {"X": variable}, {"Out": "fetch"}, col=column)
        return _run(self._predictor(program.SerializeToString(), fuse=False), batch)[1:]

    def kernels(self, batch: np.ndarray) -> Kernels:
        ops = parse_program(self.files[0].read_bytes()).blocks[0].ops  # the program itself names its kernels
        steps = [(op.type, op.outputs[0].arguments[0]) for op in ops]
        floating = [result.removesuffix(":sums") for kind, result in steps if kind in _FLOAT_LAYERS]
        casts = sum(kind in _CASTS and not result.endswith(":weight:real") for kind, result in steps)
        return Kernels(sum(kind == "fused_conv2d" for kind, _ in steps), floating, casts)

    def _predictor(self, program: bytes, threads: int | None = None, fuse: bool = True) -> Any:
        parameters = self.files[1].read_bytes()
        config = paddle.inference.Config()
        config.set_model_buffer(program, len(program), parameters, len(parameters))
        config.disable_glog_info()
        config.set_cpu_math_library_num_threads(threads or usable_cores())
        if config.onednn_enabled():
            config.enable_onednn()
            config.set_onednn_cache_capacity(_CACHED_SIZES)
        if not fuse:  # some fusions remove a tensor even though it is fetched; the kernels stay the same
            for name in set(config.pass_builder().all_passes()) - {"onednn_placement_pass"}:
                config.delete_pass(name)
        return paddle.inference.create_predictor(config)


class PaddleOneDnn(PaddleInference):
    title = "Paddle Inference, oneDNN"
    writer = OneDnnWriter
    suffix = ".onednn"


def runtimes(folder: Path, manifest: Manifest) -> list[Runtime]:
    portable = PaddleInference(folder, manifest)
    if manifest.quantized and paddle.inference.Config().onednn_enabled():
        return [PaddleOneDnn(folder, manifest), portable]
    return [portable]


def _with_scores(serialized: bytes) -> bytes:
    """Also fetch what goes into the final argmax, since scores are resized and averaged before it."""
    program = parse_program(serialized)
    last = next(op for op in reversed(program.blocks[0].ops) if op.type == "arg_max")
    add_op(program.blocks[0], "fetch", {"X": last.inputs[0].arguments[0]}, {"Out": "fetch"}, col=1)
    return bytes(program.SerializeToString())


def _run(predictor: Any, batch: np.ndarray) -> list[np.ndarray]:
    predictor.get_input_handle(INPUT).copy_from_cpu(batch)
    predictor.run()
    return [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]
