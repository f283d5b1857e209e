"""A run's figures for machines to read: metrics.jsonl and VisualDL."""

from __future__ import annotations

import json
import time
import uuid
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pdseg_quant.config import Config
from pdseg_quant.engine.run_folder import METRICS
from pdseg_quant.engine.trainer import Hook, Trainer
from pdseg_quant.errors import RunError, UserError
from pdseg_quant.outputs import Outputs

_BOARD_GROUPS = {"train": "Train", "eval": "Evaluate", "eval_peer": "Evaluate_peer", "export": "Export"}


class Records(Hook):
    def __init__(self, folder: Path, visualdl_folder: str | None) -> None:
        self._path = folder / METRICS
        self._visualdl_folder = visualdl_folder
        self._board: Any = None
        self._length = 0  # in bytes

    def check(self, cfg: Config) -> None:
        if self._visualdl_folder:
            Outputs("choose another --vdl_log_dir").check_folder(Path(self._visualdl_folder))

    def start(self, trainer: Trainer, cleanup: ExitStack) -> None:
        if not trainer.ranks.leads:
            return
        # Steps after the resumed checkpoint are about to be taken, and recorded, again.
        with self._path.open("ab") as file:
            self._length = file.truncate(min(self._length, file.tell()))
        if self._visualdl_folder:
            self._board = cleanup.enter_context(_visualdl_writer(self._visualdl_folder))

    def write(self, trainer: Trainer, phase: str, figures: Mapping[str, float]) -> None:
        line = json.dumps({"phase": phase, "epoch": trainer.epoch, "step": trainer.step, **figures})
        with trainer.ranks.failing_together():
            if trainer.ranks.leads:
                try:
                    with self._path.open("ab") as file:
                        self._length += file.write(f"{line}\n".encode())
                except OSError as error:
                    raise RunError(f"Cannot write {self._path}: {error.strerror}. Free some space.") from None
        for name, value in figures.items() if self._board else ():
            self._board.add_scalar(f"{_BOARD_GROUPS[phase]}/{name}", value, trainer.step)

    def state(self) -> Any:
        return {"bytes": self._length}

    def restore(self, state: Any) -> None:
        self._length = state["bytes"]


def _visualdl_writer(folder: str) -> Any:
    try:
        from visualdl import LogWriter
    except ModuleNotFoundError:
        raise UserError("--use_vdl needs VisualDL. Install it with: pip install visualdl") from None
    # Its own name for the file has only the second, and it replaces a file of that name.
    return LogWriter(logdir=folder, file_name=f"vdlrecords.{time.time():010.0f}.{uuid.uuid4().hex[:8]}.log")
