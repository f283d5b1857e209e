"""Writing to the disk so that a crash leaves a whole file or folder, the old or the new, and no drafts."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import filelock

from pdseg_quant.errors import RunError, UserError
from pdseg_quant.signals import unwinding_on_signals

_LOCK = ".pdseg-quant-lock"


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
    with unwinding_on_signals(), write_errors(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            yield draft
            sync(draft)
            draft.replace(path)
            sync(path.parent)
        finally:
            if os.path.lexists(draft):
                draft.unlink()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder, which SIGTERM and SIGHUP do not leave behind."""
    errors = write_errors(Path(gettempdir()), "set TMPDIR to another folder")
    with unwinding_on_signals(), errors, TemporaryDirectory(prefix="pdseg-quant-") as scratch:
        yield Path(scratch)


@contextmanager
def write_errors(place: Path, elsewhere: str = "choose another place") -> Iterator[None]:
    """Report the block's OSError, such as a full disk, as a failure to write to `place`."""
    try:
        yield
    except OSError as error:
        raise RunError(
            f"Cannot write to {place}: {error.strerror or error}. Free some space or {elsewhere}."
        ) from None


@contextmanager
def locked(folder: Path, busy: str) -> Iterator[None]:
    """Keep other commands out of `folder`, or raise UserError(busy) if one is there.

    The operating system holds the lock, so it ends with the process, however that ends.
    """
    lock = filelock.FileLock(folder / _LOCK)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(busy) from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows cannot delete an open file; there `release` does it
            (folder / _LOCK).unlink()
        lock.release()


def sync(*paths: Path) -> None:
    """Put files, and the names in folders, on the disk, so that they outlast a power cut."""
    for path in paths:
        if path.is_dir():
            with suppress(OSError):  # Windows and some network file systems cannot sync a folder
                _sync(path)
        elif path.is_file() and not path.is_symlink():
            _sync(path)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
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
