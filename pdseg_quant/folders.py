"""Replacing a folder or a file so that a crash at any moment leaves a whole one, the old or the new."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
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
        sync(*draft.rglob("*"), draft)
        if folder.exists():
            folder.rename(previous)
        draft.rename(folder)
        sync(folder.parent)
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
    """Yield a draft, which replaces the file at `path` if the block succeeds.

    It replaces whatever is there, so a command's results go through `Outputs` instead.
    """
    # Short, since `path` may have the longest name allowed. The next write clears what a kill left.
    draft = path.with_name(f".pdseg-quant-draft-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        sync(draft)
        draft.replace(path)
        sync(path.parent)
    except OSError as error:
        raise RunError(
            f"Cannot write {path}: {error.strerror or error}. Free some space or choose another place."
        ) from None
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def sync(*paths: Path) -> None:
    """Put files, and the names in folders, on the disk, so that they outlast a power cut."""
    for path in paths:
        if not path.is_dir():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
            continue
        with suppress(OSError):  # Windows and some network file systems cannot sync a folder
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def discard(folder: Path) -> None:
    """Delete `folder` without ever leaving half of it under its own name."""
    shutil.rmtree(folder.rename(_beside(folder, "partial")))


def recover(folder: Path) -> None:
    """Finish or undo an interrupted replacement of `folder`."""
    previous = _beside(folder, "previous")
    if previous.is_dir() and not folder.exists():
        previous.rename(folder)
    for leftover in (previous, _beside(folder, "partial")):
        if leftover.is_dir():
            shutil.rmtree(leftover)


def recover_all(parent: Path, is_ours: Callable[[str], object] = bool) -> None:
    """`recover` the folders in `parent` whose names `is_ours` accepts."""
    for leftover in [*parent.glob(".*.partial"), *parent.glob(".*.previous")]:
        if leftover.is_dir() and is_ours(name := leftover.stem[1:]):
            recover(parent / name)


def _beside(folder: Path, suffix: str) -> Path:
    return folder.parent / f".{folder.name}.{suffix}"
