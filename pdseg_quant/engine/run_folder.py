"""TRAIN.MODEL_SAVE_DIR: one run's checkpoints, and the lock that keeps other runs out."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from pdseg_quant.engine.checkpoint import Checkpoint, is_checkpoint, load_checkpoint, read_manifest
from pdseg_quant.errors import UserError
from pdseg_quant.folders import discard, recover_all

log = logging.getLogger(__name__)

BEST, FINAL, LATEST = "best_model", "final", "latest"
_SNAPSHOT = re.compile(r"(step_)?[0-9]+")


class RunFolder:
    def __init__(self, path: str) -> None:
        self.path = Path(path)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The operating system holds the lock, so it ends with the process, however that ends."""
        lock = filelock.FileLock(self.path / ".lock")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(
                f"Another run is training in {self.path}. Wait for it, or choose another "
                "TRAIN.MODEL_SAVE_DIR."
            ) from None
        except OSError as error:
            raise UserError(
                f"Cannot write to {self.path}: {error.strerror}. Check TRAIN.MODEL_SAVE_DIR."
            ) from None
        try:
            recover_all(self.path)
            yield
        finally:
            lock.release()

    def check_belongs_to(self, run_id: str) -> None:
        """Refuse to mix with another run's checkpoints, or with folders whose names a run would take."""
        manifests = self._manifests()
        for folder in self._folders():
            # A damaged checkpoint cannot say whose it is. Beside this run's own, it is taken to be ours.
            ours = (
                manifests[folder]["run_id"] == run_id
                if folder in manifests
                else manifests and is_checkpoint(folder)
            )
            if not ours:
                raise UserError(
                    f"{self.path} holds another run's checkpoints, such as {folder.name}. Continue that run "
                    "with TRAIN.RESUME_MODEL_DIR auto, or choose another TRAIN.MODEL_SAVE_DIR."
                )

    def newest_whole(self) -> tuple[Path, Checkpoint] | None:
        manifests = self._manifests(warn=True)
        for folder in reversed(manifests):
            try:
                return folder, load_checkpoint(folder, with_optimizer=True)
            except UserError as error:
                log.warning(f"Passing over a checkpoint. {error}")
        if self._folders():
            raise UserError(
                f"No checkpoint in {self.path} is whole, so there is nothing to resume. Restore one, or "
                "choose another TRAIN.MODEL_SAVE_DIR."
            )
        return None

    def cap_snapshots(self, keep: int, up_to_step: int) -> None:
        snapshots = [
            folder
            for folder, manifest in self._manifests().items()
            if _SNAPSHOT.fullmatch(folder.name) and manifest["step"] <= up_to_step
        ]
        for folder in snapshots[:-keep]:
            discard(folder)

    def _folders(self) -> list[Path]:
        return sorted(
            p for p in self.path.iterdir() if p.name in (BEST, FINAL, LATEST) or _SNAPSHOT.fullmatch(p.name)
        )

    def _manifests(self, warn: bool = False) -> dict[Path, dict]:
        """Those that can be read, oldest first."""
        manifests = {}
        for folder in self._folders():
            try:
                manifests[folder] = read_manifest(folder)
            except UserError as error:
                if warn:
                    log.warning(f"Passing over a checkpoint. {error}")
        return dict(sorted(manifests.items(), key=lambda item: (item[1]["step"], item[0].name != LATEST)))
