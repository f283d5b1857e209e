"""File lists: a line for each image, with its label."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pdseg_quant.config import Config
from pdseg_quant.config.named_sets import patterns_of
from pdseg_quant.data.decoding import PICTURE_SUFFIXES
from pdseg_quant.data.labelme import is_labelme
from pdseg_quant.data.named_sets import named_pairs
from pdseg_quant.errors import UserError

SPLITS = ("train", "val", "test")
SEARCH_SPLITS = ("gallery", "query")
MAX_LINE = 10_000
GAP = r"""[\s,;|"'，]"""
_LABEL_FIRST_HEADER = re.compile(rf"(label|mask|annotation|gt)s?([ _]?(path|file|name))*{GAP}+(image|img)")
ANY_SUFFIX = (
    rf"(?<=\S)\.[A-Za-z][A-Za-z0-9]{{1,4}}(?={GAP}|$)"  # tells a sample of an unknown kind from a title
)
PADDING = " \t\n,;|\"'\ufeff"


Row = TypeVar("Row")


def suffix_pattern(*suffixes: str) -> str:
    return "(?:" + "|".join(map(re.escape, suffixes)) + ")"


def gap_pattern(separator: str) -> str:
    """What lies between two columns: the declared separator, or any usual one."""
    declared = f"{GAP}*{re.escape(separator)}{GAP}*|" if separator.strip() else ""
    return f"(?:{declared}{GAP}+)"


_SUFFIX = suffix_pattern(*PICTURE_SUFFIXES, ".json")


class NoSamples(UserError):
    """A file names no image, so it may be no list at all."""


@dataclass(frozen=True, slots=True)
class Entry:
    image: Path
    label: Path | None
    where: str


def labels_required(cfg: Config, split: str) -> bool:
    """A teacher can stand in for the labels, but cannot say which images match."""
    return split in SEARCH_SPLITS or (split != "test" and cfg.DISTILL.WEIGHT < 1)


def has_list(dataset: Config, split: str) -> bool:
    return any(map(_exists, _candidates(dataset, split)))


def list_path(dataset: Config, split: str) -> Path:
    candidates = _candidates(dataset, split)
    if found := next(filter(_exists, candidates), None):
        return found
    raise UserError(
        f"The {split} list {' or '.join(map(str, candidates))} does not exist. Correct DATASET.DATA_DIR or "
        f"DATASET.{split.upper()}_FILE_LIST, or have `pdseg-quant init` write the lists."
    )


def _exists(listed: Path) -> bool:
    return bool(patterns_of(listed)) or os.path.exists(listed)  # noqa: PTH110 (Path's can raise)


def _candidates(dataset: Config, split: str) -> list[Path]:
    if named := dataset[f"{split.upper()}_FILE_LIST"]:
        return [as_path(named)]
    return [as_path(dataset.DATA_DIR) / f"{split}{suffix}" for suffix in (".txt", ".list")]


def as_path(typed: str | Path) -> Path:
    return Path(os.path.expanduser(str(typed).replace("\\", "/")))  # noqa: PTH111 (Path's can raise)


def read_list(path: Path, data_dir: str | Path, separator: str, need_labels: bool = True) -> list[Entry]:
    return without_errors(scan_list(path, data_dir, separator, need_labels))


def without_errors(rows: Iterable[Row | UserError]) -> list[Row]:
    """The rows of a scan, or its first error raised."""
    found = []
    for row in rows:
        if isinstance(row, UserError):
            raise row
        found.append(row)
    return found


def scan_list(
    path: Path, data_dir: str | Path, separator: str, need_labels: bool = True
) -> Iterator[Entry | UserError]:
    """An entry or an error for each line. Blank lines, comments, titles and a header row give neither."""
    folder, started, label_first = as_path(data_dir), False, False
    if patterns := patterns_of(path):  # such as Cityscapes:train
        yield from (Entry(*pair, str(path)) for pair in named_pairs(patterns, folder, read_lines))
        return
    for number, line in enumerate(read_lines(path), 1):
        where, line = f"{path}, line {number}", line.strip(PADDING)
        names = _names(line, folder, separator)
        is_comment = line.startswith("#") and not (names and _is_file(folder, names[0]))
        if not line or is_comment:
            continue
        if not names and not started and len(re.findall(ANY_SUFFIX, line)) < 2:
            label_first = bool(_LABEL_FIRST_HEADER.match(line.lower()))
            continue
        started = True
        if len(names) == 1 and is_labelme(Path(names[0])):
            names *= 2
        has_label = len(names) == 2 and (bool(Path(names[1]).suffix) or _is_file(folder, names[1]))
        if has_label or (len(names) == 1 and not need_labels):
            image, *label = (folder / name.replace("\\", "/") for name in names[:: -1 if label_first else 1])
            yield Entry(image, label[0] if label else None, where)
        else:
            yield UserError(
                f"{where}: expected an image and its label, as in `a.jpg a.png`, and no other column. "
                f"The line is {line!r:.200}."
            )
    if not started:
        raise NoSamples(
            f"{path} names no image. A line holds two paths, such as `images/a.jpg labels/a.png`; "
            "`pdseg-quant init` writes such lists."
        )


def read_lines(path: Path, longest: int = MAX_LINE) -> Iterator[str]:
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            while line := file.readline(longest + 1):
                if "\0" in line:
                    raise UnicodeError
                if len(line) > longest:
                    raise UserError(
                        f"{path} has a line of over {longest:,} characters. Is it the right file?"
                    )
                yield line
    except UnicodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def _names(line: str, folder: Path, separator: str) -> list[str]:
    """Cut after each file suffix, so that a name may hold spaces and the separator need not be declared."""
    cuts = list(re.finditer(f"{_SUFFIX}({gap_pattern(separator)}|$)", line, re.IGNORECASE))
    starts = [0, *(cut.end() for cut in cuts)]
    names = [line[start : cut.start(1)] for start, cut in zip(starts, cuts, strict=False)]
    if rest := line[starts[-1] :]:
        names.append(rest)
    if len(cuts) == len(names) == 2:
        return names
    # Names without a known suffix, or with one in the middle: the files on disk decide.
    readings = [line.split(separator or None)]
    readings += [[line[: cut.start(1)], line[cut.end() :]] for cut in cuts if cut.end() < len(line)]
    for reading in readings:
        if 0 < len(reading) <= 2 and all(_is_file(folder, name) for name in reading):
            return reading
    return names if cuts else []


def _is_file(folder: Path, name: str) -> bool:
    return os.path.isfile(folder / name.replace("\\", "/"))  # noqa: PTH113 (Path's raises on a long name)
