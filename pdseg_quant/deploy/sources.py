"""The images or clips that a file, a folder or a list names."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from pdseg_quant.data.class_lists import scan_class_list
from pdseg_quant.data.decoding import PICTURE_SUFFIXES
from pdseg_quant.data.files import find_files, pictures_among
from pdseg_quant.data.lists import read_list, without_errors
from pdseg_quant.data.video import VIDEO_SUFFIXES, clips_among
from pdseg_quant.errors import UserError

PathLike = str | os.PathLike[str]


def find_inputs(
    sources: Iterable[PathLike], task: str, data_dir: PathLike | None = None, separator: str = " "
) -> list[Path]:
    """Folders are searched to any depth. A list's paths start at `data_dir`, or else at the list's folder."""
    kind, suffixes = ("clip", VIDEO_SUFFIXES) if task == "video" else ("image", PICTURE_SUFFIXES)
    paths = []
    for source in (Path(source).expanduser() for source in sources):
        if source.is_dir():
            if not (found := _in_folder(source, task)):
                raise UserError(f"{source} holds no {kind} ({', '.join(suffixes)}).")
            paths += found
        elif not source.exists():
            raise UserError(f"{source} does not exist. Name one {kind}, or a folder or list of them.")
        elif source.suffix.lower() in suffixes:
            paths.append(source)
        elif source.suffix.lower() in PICTURE_SUFFIXES + VIDEO_SUFFIXES:
            raise UserError(f"{source} is no {kind}, and this model takes {kind}s ({', '.join(suffixes)}).")
        else:
            paths += _in_list(source, task, Path(data_dir or source.parent), separator)
    return paths


def _in_folder(folder: Path, task: str) -> list[Path]:
    files = find_files(folder)
    if task != "video":
        return pictures_among(files)
    return clips_among(files, folder) or ([folder] if pictures_among(files) else [])  # one clip's frames


def _in_list(path: Path, task: str, data_dir: Path, separator: str) -> list[Path]:
    if task == "segmentation":
        return [entry.image for entry in read_list(path, data_dir, separator, need_labels=False)]
    return [record.path for record in without_errors(scan_class_list(path, data_dir, separator))]
