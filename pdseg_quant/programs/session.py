"""A device, its Executor, and the variables that Programs share on it."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext

import numpy as np

from pdseg_quant import paddle_api
from pdseg_quant.data.parallel import usable_cores
from pdseg_quant.graph.core import Weights
from pdseg_quant.launcher import ranks_here, requested_threads
from pdseg_quant.paddle_api import Program, Scope, Value, fallback, old_ir, paddle, running
from pdseg_quant.programs.cpu.lowering import lower
from pdseg_quant.programs.cpu.memory import return_memory, reuse_memory
from pdseg_quant.programs.cpu.subnormals import subnormals_as_zero
from pdseg_quant.programs.devices import place_of
from pdseg_quant.programs.kernels import uses_onednn

_PROGRAMS_KEPT = 10


def threads_per_rank(ranks: int) -> int:
    return requested_threads() or max(1, usable_cores() // ranks)


class Session:
    def __init__(self, device: str = "cpu", *, plain: bool = False) -> None:
        """With `plain`, every op runs on Paddle's own kernel."""
        self.device, self.place = device, place_of(device)
        paddle_api.run_ops_in_order()
        self._threads = threads_per_rank(ranks_here())
        self.scope = paddle.static.Scope()
        self._executor = paddle.static.Executor(self.place)
        self._lower = lower if device == "cpu" and not plain and uses_onednn() else None
        if self._lower:
            reuse_memory()
        self._recent: dict[tuple[object, ...], running.Compiled] = {}  # the latest to run comes last
        self._lost: dict[tuple[Program, int], dict[str, Value]] = {}
        self._writes: Counter[str] = Counter()
        weakref.finalize(self, _empty, self.scope, self._recent).atexit = False

    def write(self, weights: Mapping[str, np.ndarray]) -> None:
        for key, array in weights.items():
            paddle_api.write_variable(self.scope, key, array, self.place)
        self._writes.update(weights.keys())

    def release(self, program: Program, constants: Iterable[str]) -> None:
        """Free what `program` holds. A constant goes once every Program that wrote it has been released."""
        for key in [key for key in self._recent if key[0] is program]:
            self._recent.pop(key).close()
        self._lost.pop((program, program.num_ops()), None)
        for name in constants:
            self._writes[name] -= 1
            if not self._writes[name]:
                del self._writes[name]
                self.scope.erase([name])
        if self._lower:
            return_memory()

    def close(self) -> None:
        """Free all that it holds now, and give the memory back to the system."""
        _empty(self.scope, self._recent)
        if self._lower:
            return_memory()

    def read(self, keys: Iterable[str]) -> Weights:
        arrays = {key: paddle_api.read_variable(self.scope, key) for key in keys}
        return {key: array for key, array in arrays.items() if array is not None}

    def run(
        self, program: Program, feed: Mapping[str, np.ndarray] | None = None, fetch: Sequence[Value] = ()
    ) -> list[np.ndarray]:
        lost = self._lost_updates(program)
        arrays = self._run(program, feed, [*fetch, *lost.values()])
        self.write(dict(zip(lost, arrays[len(fetch) :], strict=True)))
        return arrays[: len(fetch)]

    def _lost_updates(self, program: Program) -> dict[str, Value]:
        if self.device in ("cpu", "gpu", "xpu") or not paddle_api.is_current_ir(program):
            return {}
        if (key := (program, program.num_ops())) not in self._lost:
            self._lost[key] = fallback.lost_updates(program, self.device)
        return self._lost[key]

    def _run(
        self, program: Program, feed: Mapping[str, np.ndarray] | None, fetch: Sequence[Value]
    ) -> list[np.ndarray]:
        compiled = self._compiled(program, fetch) if paddle_api.is_current_ir(program) else None
        # After compiling, which can reset the count: a kernel keeps the threads that it was first run with.
        paddle_api.use_threads(self._threads)
        if compiled:
            with subnormals_as_zero() if self._lower else nullcontext():
                return compiled.run(feed or {})
        with old_ir.in_use():
            return self._executor.run(program, dict(feed or {}), list(fetch), scope=self.scope)

    def _compiled(self, program: Program, fetch: Sequence[Value]) -> running.Compiled:
        key = program, program.num_ops(), *(value.id for value in fetch)
        if (compiled := self._recent.pop(key, None)) is None:
            paddle_api.free_tensors_in_batches(self._lower is not None)
        self._recent[key] = compiled or running.Compiled(program, fetch, self.scope, self.place, self._lower)
        if len(self._recent) > _PROGRAMS_KEPT:
            self._recent.pop(next(iter(self._recent))).close()
        return self._recent[key]


def _empty(scope: Scope, programs: dict[tuple[object, ...], running.Compiled]) -> None:
    """Free a Session's variables. Paddle keeps a scope until the process ends."""
    while programs:
        programs.popitem()[1].close()
    scope.erase(scope.local_var_names())
