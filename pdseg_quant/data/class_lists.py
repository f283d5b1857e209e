"""Lists with a number for each image or clip: `path label`, and for retrieval `path label unique_id`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pdseg_quant.data.decoding import PICTURE_SUFFIXES
from pdseg_quant.data.lists import ANY_SUFFIX, GAP, PADDING, as_path, gap_pattern, read_lines, suffix_pattern
from pdseg_quant.data.video import VIDEO_SUFFIXES
from pdseg_quant.errors import UserError

_SUFFIX = suffix_pattern(*PICTURE_SUFFIXES, *VIDEO_SUFFIXES)
_ONE_GAP = rf"""(?={GAP})[\s"']*+[,;|，]?[\s"']*+"""  # two commas would have an empty cell between them
_COLUMNS = re.compile(
    rf"{_ONE_GAP}(?P<label>-?[0-9]{{1,18}})(\.0)?"  # a spreadsheet may write 3.0
    rf"({_ONE_GAP}(?P<unique_id>((?!{GAP}).)+))?"
)
_SAMPLE = re.compile(rf"[^\s,;|]+({GAP}+[0-9]+){{1,2}}|.*{ANY_SUFFIX}{GAP}+-?[0-9]+(\.0)?({GAP}+\S+)?")
_LABEL_FIRST_HEADER = re.compile(
    rf"(label|class|category|target)[\w ]*?{GAP}+(path|file|image|img|name|video|clip)[\w ]*", re.IGNORECASE
)


@dataclass(frozen=True, slots=True)
class Record:
    path: Path  # an image, a video file or a folder of frames
    label: int | None
    where: str
    unique_id: str | None = None


def scan_class_list(path: Path, data_dir: str | Path, separator: str = " ") -> Iterator[Record | UserError]:
    """A record or an error for each line. Blank lines, comments, titles and a header row give neither."""
    folder, gap, started = as_path(data_dir), re.compile(gap_pattern(separator)), False
    label_first = False
    file_end = re.compile(f"{_SUFFIX}(?={gap.pattern}|$)", re.IGNORECASE)
    for number, line in enumerate(read_lines(path), 1):
        where, line = f"{path}, line {number}", line.strip(PADDING).replace("\\", "/")
        if not line:
            continue
        if not started and _LABEL_FIRST_HEADER.fullmatch(line):
            label_first = True
            continue
        line = _path_first(line, folder, gap, label_first)
        name = _leading_path(line, folder, file_end, gap)
        if line.startswith("#") and not (name and os.path.exists(folder / name)):  # noqa: PTH110
            continue
        if name is None:
            if started or _SAMPLE.fullmatch(line):  # else it is a title
                started = True
                yield UserError(
                    f"{where}: {line!r:.200} names no image, video or folder of frames in {folder}. "
                    "Correct the line, or DATASET.DATA_DIR."
                )
            continue
        started = True
        rest = line[len(name) :].replace(separator.strip() or ",", ",")
        if not rest and label_first and not os.path.exists(folder / name):  # noqa: PTH110
            yield UserError(
                f"{where}: expected a class number and a path, as in `3,a.jpg`. For class names, have "
                f"`pdseg-quant init` write the lists. The line is {line!r:.200}."
            )
        elif not rest:
            yield Record(folder / name, None, where)
        elif columns := _COLUMNS.fullmatch(rest):
            yield Record(folder / name, int(columns["label"]), where, columns["unique_id"])
        else:
            yield UserError(
                f"{where}: expected a path and a class number, as in `a.jpg 3`, and for retrieval at most "
                f"an id after them. The line is {line!r:.200}."
            )
    if not started:
        raise UserError(
            f"{path} names no image or clip. A line holds a path and a class number, such as `cats/a.jpg 3`."
        )


def _path_first(line: str, folder: Path, gap: re.Pattern[str], label_first: bool) -> str:
    """`3,a.jpg` as `a.jpg,3`, under a header that says so, or where only that reading names a file."""
    if not (label := re.match(rf"(-?[0-9]+(\.0)?){gap.pattern}(?=.)", line)):
        return line
    rest = line[label.end() :]
    # `7 3` is the folder of frames 7, even if there is a folder 3.
    only_reading = os.path.isfile(folder / rest) and not os.path.exists(folder / line)  # noqa: PTH110, PTH113
    if label_first or only_reading:
        return f"{rest},{label[1]}"
    return line


def _leading_path(line: str, folder: Path, file_end: re.Pattern[str], gap: re.Pattern[str]) -> str | None:
    """A name may hold spaces and digits, so a file suffix ends it; failing a single one, the disk decides."""
    ends = [match.end() for match in file_end.finditer(line)]
    if len(ends) != 1:
        for end in reversed([*(match.start() for match in gap.finditer(line)), len(line)]):
            if end and os.path.exists(folder / line[:end]):  # noqa: PTH110 (Path's raises on a long name)
                return line[:end]
    return line[: ends[0]] if ends else None
