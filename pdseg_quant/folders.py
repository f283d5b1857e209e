"""Replacing a folder or a file so that a crash at any moment leaves a whole one, the old or the new."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pdseg_quant.errors import RunError


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Yield an empty folder beside `folder`, which takes its place once the block has finished."""
    draft, previous = _beside(folder, "partial"), _beside(folder, "previous")
    try:
        recover(folder)
        draft.mkdir(parents=True)
        yield draft
        for path in draft.rglob("*"):
            if path.is_file():
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
        if folder.exists():
            folder.rename(previous)
        draft.rename(folder)
    except OSError as error:
        raise RunError(
            f"Cannot write {folder}: {error.strerror}. Free some space or choose another folder. "
            "What was saved earlier is whole."
        ) from None
    finally:
        if draft.exists() or previous.exists():
            recover(folder)


@contextmanager
def replacing_file(path: Path) -> Iterator[Path]:
    """Yield a draft, which replaces the file at `path` if the block succeeds."""
    draft = _beside(path, "draft")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        draft.replace(path)
    except OSError as error:
        raise RunError(
            f"Cannot write {path}: {error.strerror}. Free some space or choose another place."
        ) from None
    finally:
        if draft.exists():
            draft.unlink()


def discard(folder: Path) -> None:
    """Delete `folder` without ever leaving half of it under its own name."""
    shutil.rmtree(folder.rename(_beside(folder, "partial")))


def recover(folder: Path) -> None:
    """Finish or undo an interrupted replacement of `folder`."""
    previous = _beside(folder, "previous")
    if previous.exists() and not folder.exists():
        previous.rename(folder)
    for leftover in (previous, _beside(folder, "partial")):
        if leftover.exists():
            shutil.rmtree(leftover)


def recover_all(parent: Path) -> None:
    for leftover in [*parent.glob(".*.partial"), *parent.glob(".*.previous")]:
        recover(parent / leftover.stem[1:])


def _beside(folder: Path, suffix: str) -> Path:
    return folder.parent / f".{folder.name}.{suffix}"
