"""CSV files and their like, however a spreadsheet saved them."""

from __future__ import annotations

import csv
import re
from pathlib import Path

from pdseg_quant.data.lists import read_lines
from pdseg_quant.errors import UserError

Row = tuple[int, list[str]]  # its line, and its cells
_SEPARATORS = "\t;|,， "  # the earlier wins a tie, since a later one may well be part of a name
_LINES_SAMPLED = 200


def read_table(path: Path) -> list[Row]:
    """The rows that are not empty, titles included."""
    lines = list(read_lines(path))
    sample = [re.sub(r'"[^"]*"', "", line).strip(" \n") for line in lines[:_LINES_SAMPLED]]
    counts = {mark: sum(mark in line for line in sample) for mark in _SEPARATORS}
    counts[" "] //= 3  # titles and names have spaces too
    separator = max(counts, key=counts.__getitem__) if any(counts.values()) else " "
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=False)
    try:
        rows = [(reader.line_num, [cell.strip().strip("\ufeff") for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}. Is a quote left open?") from None
    if broken := next((line for line, cells in rows if any("\n" in cell for cell in cells)), None):
        raise UserError(f"{path} has a cell of several lines, up to line {broken}. Is a quote left open?")
    return [(line, cells) for line, cells in rows if any(cells)]


def whole_number(cell: str) -> int | None:
    """A spreadsheet may write 3 as 3.0."""
    match = re.fullmatch(r"([0-9]{1,18})([.,]0+)?", cell)
    return int(match[1]) if match else None


def read_numbered_names(path: Path, name_header: str, number_header: str) -> dict[int, str]:
    """From the columns whose headers match. Without a header, the number is first and the name last."""
    names: dict[int, str] = {}
    number_at, name_at, started = 0, -1, False
    for line, cells in read_table(path):
        places = [
            [place for place, cell in enumerate(cells) if re.fullmatch(header, cell, re.IGNORECASE)]
            for header in (number_header, name_header)
        ]
        if all(places):
            number_at, name_at, started = places[0][0], places[1][0], True
            continue
        if places[0] and len(cells) > 2:
            raise UserError(f"{path}, line {line}: the header has no column for the names. Restore it.")
        complete = len(cells) > max(number_at, name_at, 1)
        number = whole_number(cells[number_at]) if complete else None
        if number is None and (not started or cells[0].startswith("#")):
            continue
        if number is None or not cells[name_at] or names.setdefault(number, cells[name_at]) != cells[name_at]:
            raise UserError(f"{path}, line {line}: expected a new class number, and that class's name.")
        started = True
    if not names:
        raise UserError(f"{path} names no class. A row holds a number and a name, such as `1, cat`.")
    return names
