"""A device, its Executor, and the variables that Programs share on it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from pdseg_quant import paddle_api
from pdseg_quant.data.parallel import usable_cores
from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import Weights
from pdseg_quant.paddle_api import Program, Value, paddle


def gpu_count() -> int:
    """The visible GPUs, of which there must be one."""
    if not paddle.is_compiled_with_cuda():
        raise UserError(
            "--use_gpu needs the paddlepaddle-gpu package, and this is the CPU build. Drop --use_gpu, or "
            "swap the package as docs/distributed.md shows."
        )
    if not (count := paddle.device.cuda.device_count()):
        raise UserError(
            "--use_gpu found no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES, or drop --use_gpu."
        )
    return int(count)


def threads_per_rank(ranks_here: int) -> int:
    if paddle_api.REQUESTED_THREADS:
        return int(paddle_api.REQUESTED_THREADS)
    return max(1, usable_cores() // ranks_here)


class Session:
    def __init__(self, use_gpu: bool = False) -> None:
        if use_gpu:
            gpu_count()
            self.place = paddle.CUDAPlace(int(os.environ.get("FLAGS_selected_gpus", "0").split(",")[0]))  # noqa: SIM112
        else:
            self.place = paddle.CPUPlace()
        paddle_api.run_ops_in_order(threads_per_rank(int(os.environ.get("PADDLE_LOCAL_SIZE", "1"))))
        self.scope = paddle.static.Scope()
        self._executor = paddle.static.Executor(self.place)

    def write(self, weights: Mapping[str, np.ndarray]) -> None:
        for key, array in weights.items():
            paddle_api.write_variable(self.scope, key, array, self.place)

    def read(self, keys: Iterable[str]) -> Weights:
        arrays = {key: paddle_api.read_variable(self.scope, key) for key in keys}
        return {key: array for key, array in arrays.items() if array is not None}

    def run(
        self, program: Program, feed: Mapping[str, np.ndarray] | None = None, fetch: Sequence[Value] = ()
    ) -> list[np.ndarray]:
        with paddle_api.static_mode() if paddle_api.is_current_ir(program) else paddle_api.old_ir():
            return self._executor.run(program, dict(feed or {}), list(fetch), scope=self.scope)
