"""Legacy's --is_profiler: a trace of a few steps."""

from __future__ import annotations

import logging
from contextlib import ExitStack
from pathlib import Path

from pdseg_quant.config import Config
from pdseg_quant.engine.stepper import StepResult
from pdseg_quant.engine.trainer import Hook, Trainer
from pdseg_quant.outputs import Outputs
from pdseg_quant.paddle_api import paddle

log = logging.getLogger(__name__)

_TRACED_STEPS = 5


class Profiling(Hook):
    """Skips the first step, which compiles the Programs."""

    def __init__(self, path: str) -> None:
        self._path = Path(path)
        self._tracing = ExitStack()
        self._outputs = Outputs("choose another --profiler_path", _is_unrecorded_trace)

    def check(self, cfg: Config) -> None:
        self._outputs.check([self._path])

    def start(self, trainer: Trainer, cleanup: ExitStack) -> None:
        self._first_step = trainer.step + 1
        cleanup.enter_context(self._tracing)

    def after_step(self, trainer: Trainer, result: StepResult) -> None:
        if trainer.step == self._first_step and trainer.ranks.leads:
            self._tracing.enter_context(paddle.profiler.Profiler(on_trace_ready=self._write))
        elif trainer.step == self._first_step + _TRACED_STEPS:
            self._tracing.close()

    def _write(self, profiler: paddle.profiler.Profiler) -> None:
        with self._outputs.writing(self._path) as draft:
            profiler.export(str(draft), format="json")
        log.info(f"Wrote a trace to {self._path}. Open it in chrome://tracing.")


def _is_unrecorded_trace(path: Path) -> bool:
    """Releases before the ledger left no record, so theirs is known by the default name and its start."""
    with path.open("rb") as file:
        return path.name == "seg.profiler" and b'"displayTimeUnit"' in file.read(100)
