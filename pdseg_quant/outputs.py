"""Writing results without replacing a file that we did not write.

Each folder that gets a result also gets a ledger, with the name and SHA-256 of what was written there.
A file is ours while it still has a content that the ledger gives for its name. The entry is added before
the file takes its name, so a command that is killed leaves no file unaccounted for.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pdseg_quant.errors import UserError
from pdseg_quant.folders import replacing_file

LEDGER = ".pdseg-quant-files"


class Outputs:
    """A command's result files: `check` them all before the work, then `write` each.

    `elsewhere` ends a refusal, as in "choose another --output_dir". `vouches` proves by other means that
    a file is ours, and is asked about those that the ledger does not account for.
    """

    def __init__(self, elsewhere: str, vouches: Callable[[Path], bool] = lambda _: False) -> None:
        self._elsewhere, self._vouches = elsewhere, vouches
        self._ledgers: dict[Path, set[bytes]] = {}

    def is_ours(self, path: Path) -> bool:
        if path.is_symlink() or not path.is_file() or not os.access(path, os.R_OK):
            return False
        return _entry(path.name, sha256_of(path)) in self._ledger(path.parent) or self._vouches(path)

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
            if os.path.lexists(path) and not self.is_ours(path):  # it came during the work
                self._ledgers.clear()  # perhaps from another command of ours
                self.check([path])
            self._record(path, sha256_of(draft))

    def _record(self, path: Path, digest: str) -> None:
        entry, ledger = _entry(path.name, digest), self._ledger(path.parent)
        if entry not in ledger:
            # One append, so that ranks can share it. The newline comes first, to end an entry cut short.
            with (path.parent / LEDGER).open("ab") as file:
                file.write(b"\n" + entry)
            ledger.add(entry)

    def _ledger(self, folder: Path) -> set[bytes]:
        if folder not in self._ledgers:
            path = folder / LEDGER
            self._ledgers[folder] = set(path.read_bytes().splitlines()) if path.is_file() else set()
        return self._ledgers[folder]


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _entry(name: str, digest: str) -> bytes:
    return f"{digest} {json.dumps(name)}".encode()
