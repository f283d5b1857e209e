"""Writing results without replacing a file that we did not write.

Each result gets a *mark*: its name and SHA-256. A file is ours while it matches its mark. The mark is made
before the file takes its name, so a command that is killed leaves no file unaccounted for.

The mark is an extended attribute, because programs that open everything in a folder of masks would trip
over one more file. It also holds an id of the folder, so a prediction that the user moves in among their
annotations is theirs. Where the file system has no attributes, marks are lines of a hidden ledger.
"""

from __future__ import annotations

import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pdseg_quant.errors import UserError
from pdseg_quant.folders import replacing_file

LEDGER = ".pdseg-quant-files"
_ATTRIBUTE = "user.pdseg-quant"
_NO_ATTRIBUTES = (AttributeError, OSError)  # Python has them on Linux only


class Outputs:
    """A command's result files: `check` them all before the work, then `write` each.

    `elsewhere` ends a refusal, as in "choose another --output_dir". `vouches` proves by other means that
    a file without a mark is ours. With `travels` the marks always go in the ledger, which a plain copy of
    the folder keeps.
    """

    def __init__(
        self, elsewhere: str, vouches: Callable[[Path], bool] = lambda _: False, travels: bool = False
    ) -> None:
        self._elsewhere, self._vouches, self._travels = elsewhere, vouches, travels
        self._ledgers: dict[Path, tuple[int, set[bytes]]] = {}  # by folder: the bytes read, and their marks

    def is_ours(self, path: Path) -> bool:
        if path.is_symlink() or not path.is_file() or not os.access(path, os.R_OK):
            return False
        with path.open("rb") as file:  # opened once, since another rank may be replacing it
            mark = _mark(path.name, hashlib.file_digest(file, "sha256").hexdigest())
            with suppress(*_NO_ATTRIBUTES):
                if os.getxattr(file.fileno(), _ATTRIBUTE) == os.getxattr(path.parent, _ATTRIBUTE) + mark:
                    return True
        return mark in self._ledger(path.parent) or self._vouches(path)

    def check(self, paths: Iterable[Path]) -> None:
        """Raise UserError unless each path can be written, and is free or ours."""
        paths = list(paths)
        for folder in dict.fromkeys(path.parent for path in paths):
            self.check_folder(folder)
        if taken := [path for path in paths if os.path.lexists(path) and not self.is_ours(path)]:
            more = f" The same goes for {len(taken) - 1:,} more." if len(taken) > 1 else ""
            raise UserError(
                f"{taken[0]} is in the way: pdseg-quant has no record of writing it, or it was changed "
                f"since.{more} Move {'them' if more else 'it'} away, or {self._elsewhere}."
            )

    def check_folder(self, folder: Path) -> None:
        """Raise UserError unless `folder` can be written to, or be made."""
        folder = folder.absolute()
        nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        if not nearest.is_dir():
            raise UserError(f"{nearest} is in the way of a folder. Move it away, or {self._elsewhere}.")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise UserError(f"Cannot write in {nearest}. Make it writable, or {self._elsewhere}.")

    def write(self, path: Path, content: bytes) -> None:
        with self.writing(path) as draft:
            draft.write_bytes(content)

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """Yield a draft, which takes the name `path` if the block succeeds."""
        with replacing_file(path) as draft:
            yield draft
            self.check([path])  # again, as a file may have come during the work
            self.mark(draft, path)

    def mark(self, draft: Path, path: Path) -> None:
        """Note that the finished `draft` is about to be renamed to `path`."""
        mark = _mark(path.name, sha256_of(draft))
        if not self._travels:
            with suppress(*_NO_ATTRIBUTES):
                with suppress(FileExistsError):
                    os.setxattr(path.parent, _ATTRIBUTE, f"{uuid.uuid4()} ".encode(), os.XATTR_CREATE)
                os.setxattr(draft, _ATTRIBUTE, os.getxattr(path.parent, _ATTRIBUTE) + mark)
                return
        if mark not in self._ledger(path.parent):
            # One append, so that ranks can share the ledger. The first newline ends a line cut short.
            with (path.parent / LEDGER).open("ab") as file:
                file.write(b"\n" + mark + b"\n")

    def _ledger(self, folder: Path) -> set[bytes]:
        """The marks in `folder`'s ledger. Only the lines added since the last call are read."""
        start, marks = self._ledgers.get(folder, (0, set()))
        if (folder / LEDGER).is_file():
            with (folder / LEDGER).open("rb") as file:
                file.seek(start)
                lines = file.read().rpartition(b"\n")[0]
            marks.update(lines.splitlines())
            self._ledgers[folder] = start + len(lines), marks
        return marks


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _mark(name: str, digest: str) -> bytes:
    return f"{digest} {json.dumps(name)}".encode()
