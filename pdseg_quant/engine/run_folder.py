"""TRAIN.MODEL_SAVE_DIR: one run's checkpoints, and the lock that keeps other runs out."""

from __future__ import annotations

import logging
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, NoReturn

from pdseg_quant.engine.checkpoint import (
    OPTIMIZER,
    Checkpoint,
    added_entries,
    is_checkpoint,
    load_checkpoint,
    read_manifest,
)
from pdseg_quant.errors import RunError, UserError
from pdseg_quant.folders import discard, locked, recover_all, sync

log = logging.getLogger(__name__)

BEST, FINAL, LATEST = "best_model", "final", "latest"
METRICS = "metrics.jsonl"
UNFITTED = "unfitted"  # under QUANT.FIT_AFTER_TRAINING, the run that trains
ELSEWHERE = "choose another TRAIN.MODEL_SAVE_DIR"
_SNAPSHOT = re.compile(r"(step_|iter_)?[0-9]+")
_FIRST_RECORD = re.compile(rb'\{"phase": "\w+", "epoch": \d+, "step": \d+[,}]')


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    @contextmanager
    def locked(self) -> Iterator[None]:
        with ExitStack() as cleanup:
            if not os.path.lexists(self.path):
                cleanup.callback(self._remove_if_empty)
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                busy = f"Another run is training in {self.path}. Wait for it, or {ELSEWHERE}."
                cleanup.enter_context(locked(self.path, busy))
            except OSError as error:
                raise UserError(
                    f"Cannot write to {self.path}: {error.strerror}. Check TRAIN.MODEL_SAVE_DIR."
                ) from None
            recover_all(self.path, _is_checkpoint_name)
            yield

    def check_is_ours(self) -> None:
        """Refuse whatever has a name that a run would take, and was not written by one."""
        manifests = self.manifests()
        for folder in self._folders():
            is_damaged_checkpoint = is_checkpoint(folder) and (folder / OPTIMIZER).is_file()
            is_link_to_replace = folder.is_symlink() and not _SNAPSHOT.fullmatch(folder.name)
            if is_link_to_replace or not (folder in manifests or is_damaged_checkpoint):
                _refuse(folder)
        if os.path.lexists(metrics := self.path / METRICS) and not _holds_records(metrics):
            _refuse(metrics)

    def check_belongs_to(self, run_id: str) -> None:
        """Refuse to mix with another run's checkpoints."""
        manifests = self.manifests()
        for folder in self._folders():
            # A damaged checkpoint cannot say whose it is. Beside this run's own, it is taken to be ours.
            if not (manifests[folder]["run_id"] == run_id if folder in manifests else manifests):
                raise UserError(
                    f"{self.path} holds another run's checkpoints, such as {folder.name}. Continue that run "
                    f"with TRAIN.RESUME_MODEL_DIR auto, or {ELSEWHERE}."
                )

    def newest_whole(self) -> tuple[Path, Checkpoint] | None:
        for folder in reversed(self.manifests(warn=True)):
            try:
                return folder, load_checkpoint(folder, with_optimizer=True)
            except UserError as error:
                log.warning(f"Passing over a checkpoint. {error}")
        if self._folders():
            raise UserError(
                f"No checkpoint in {self.path} is whole, so there is nothing to resume. Restore one, or "
                f"{ELSEWHERE}."
            )
        return None

    def after(self, step: int) -> list[Path]:
        """The checkpoints that are past `step`, or too damaged to say."""
        manifests = self.manifests()
        return [each for each in self._folders() if each not in manifests or manifests[each]["step"] > step]

    def exports(self) -> dict[int, Path]:
        """What has the name of an export made during the run, by epoch."""
        found = {path.name.removeprefix("export_"): path for path in sorted(self.path.glob("export_*"))}
        return {int(epoch): path for epoch, path in found.items() if epoch.isdecimal()}

    def set_aside(self, moved: Iterable[Path], copied: Iterable[Path] = ()) -> Path:
        """Put entries in a new folder `earlier_N`, where no run replaces or resumes them, and return it."""
        aside = next(p for n in count(1) if not os.path.lexists(p := self.path / f"earlier_{n}"))
        try:
            aside.mkdir()
            for path in filter(Path.exists, copied):
                shutil.copy2(path, aside)
            for path in filter(os.path.lexists, moved):
                path.rename(aside / path.name)
            sync(aside, self.path)
        except OSError as error:
            raise RunError(f"Cannot write {aside}: {error.strerror}. Free some space.") from None
        return aside

    def cap_snapshots(self, keep: int) -> None:
        """A snapshot that the user has linked here, or has put something in, stays."""
        snapshots = [folder for folder in self.manifests() if _SNAPSHOT.fullmatch(folder.name)]
        for folder in snapshots[:-keep]:
            if not folder.is_symlink() and not added_entries(folder):
                discard(folder)

    def manifests(self, warn: bool = False) -> dict[Path, dict[str, Any]]:
        """Those that can be read, oldest first."""
        manifests = {}
        for folder in self._folders():
            try:
                manifests[folder] = read_manifest(folder)
            except UserError as error:
                if warn:
                    log.warning(f"Passing over a checkpoint. {error}")
        return dict(sorted(manifests.items(), key=lambda item: (item[1]["step"], item[0].name != LATEST)))

    def _remove_if_empty(self) -> None:
        """A run that was refused leaves no folder."""
        with suppress(OSError):
            self.path.rmdir()

    def _folders(self) -> list[Path]:
        return sorted(path for path in self.path.iterdir() if _is_checkpoint_name(path.name))


def _is_checkpoint_name(name: str) -> bool:
    return name in (BEST, FINAL, LATEST) or bool(_SNAPSHOT.fullmatch(name))


def _holds_records(path: Path) -> bool:
    if path.is_symlink() or not path.is_file() or not os.access(path, os.R_OK | os.W_OK):
        return False
    with path.open("rb") as file:
        start = file.read(200)
    return not start or bool(_FIRST_RECORD.match(start))


def _refuse(path: Path) -> NoReturn:
    raise UserError(
        f"{path} is in the way: a run needs that name, and pdseg-quant did not write what is there. Move it "
        f"away, or {ELSEWHERE}."
    )
