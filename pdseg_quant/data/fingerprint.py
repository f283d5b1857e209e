"""What a list holds, as digests, so that saved work can tell whether its data has changed."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pdseg_quant.data import labelme
from pdseg_quant.data.class_lists import Record
from pdseg_quant.data.decoding import unreadable
from pdseg_quant.data.files import find_files
from pdseg_quant.data.lists import Entry
from pdseg_quant.data.parallel import map_ahead, usable_cores
from pdseg_quant.outputs import sha256_of
from pdseg_quant.progress import track

_ROWS_PER_TASK = 64  # a task for each row would cost more than hashing a small image does
_MAX_THREADS = 8


@dataclass(frozen=True)
class Fingerprint:
    """Of the files' bytes and the labels. Paths and the list's spelling do not count, so data may move."""

    count: int
    content: str  # whatever the order
    order: str

    def change_since(self, earlier: Fingerprint) -> str | None:
        """Words that complete "The list ...", or None if nothing has changed."""
        if self.count != earlier.count:
            return f"had {earlier.count} samples and now has {self.count}"
        if self.content != earlier.content:
            return "has other images or labels than before"
        return "is in another order than before" if self.order != earlier.order else None


def fingerprint(rows: Sequence[Entry] | Sequence[Record], class_names: Sequence[str]) -> Fingerprint:
    """`class_names` count where they number the labels, as they do labelme's."""
    of_row, workers = partial(_row_digest, class_names=class_names), min(usable_cores(), _MAX_THREADS)
    with ThreadPoolExecutor(workers) as threads:
        tasks = map_ahead(
            threads,
            lambda start: [of_row(row) for row in rows[start : start + _ROWS_PER_TASK]],
            range(0, len(rows), _ROWS_PER_TASK),
            2 * workers,
        )
        each = (digest for task in tasks for digest in task)
        digests = list(track(each, "Fingerprinting the data", len(rows), "samples", announce=False))
    content, order = (hashlib.sha256(b"".join(part)).hexdigest() for part in (sorted(digests), digests))
    return Fingerprint(len(digests), content, order)


def content_digest(*paths: Path) -> str:
    """Of files, or of all the files in folders. For one file, it is that file's SHA-256."""
    try:
        digests = [
            sha256_of(file) for path in paths for file in (find_files(path) if path.is_dir() else [path])
        ]
    except OSError as error:
        raise unreadable(Path(error.filename or paths[0]), error) from None
    return digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()


def _row_digest(row: Entry | Record, class_names: Sequence[str]) -> bytes:
    parts: list[object]
    if isinstance(row, Record):
        parts = [content_digest(row.path), row.label, row.unique_id]
    else:
        parts = [content_digest(row.image), row.label and content_digest(row.label)]
        if labelme.is_labelme(row.image):  # it may only name its picture
            parts.append(hashlib.sha256(labelme.read_picture(row.image).samples().tobytes()).hexdigest())
        if row.label and labelme.is_labelme(row.label):
            parts += class_names
    return hashlib.sha256(repr(parts).encode()).digest()
