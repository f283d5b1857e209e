"""Looking through folders, past what operating systems and archivers hide in them."""

from __future__ import annotations

import os
from pathlib import Path

from pdseg_quant.data.decoding import PICTURE_SUFFIXES

_HIDDEN = (".", "__MACOSX")


def find_files(folder: Path) -> list[Path]:
    """Every file below `folder`, through links too."""
    files, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(_HIDDEN))
        files += [Path(parent, name) for name in sorted(names) if not name.startswith(_HIDDEN)]
    return files


def subfolders(folder: Path) -> list[Path]:
    """Empty if `folder` does not exist."""
    _, names, _ = next(os.walk(folder), ("", [], []))
    return [folder / name for name in sorted(names) if not name.startswith(_HIDDEN)]


def pictures_among(files: list[Path]) -> list[Path]:
    return [path for path in files if path.suffix.lower() in PICTURE_SUFFIXES]
