"""A CSV file of names and classes, with any other columns, or one for each split."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pdseg_quant.data.formats import class_folders
from pdseg_quant.data.formats.base import Classes, Folder, Item, Layout, excerpt, split_word, words
from pdseg_quant.data.formats.leftovers import holds_shapes, samples_named
from pdseg_quant.data.formats.tables import Row, read_table, whole_number
from pdseg_quant.errors import UserError

_NAME = re.compile(
    r"(image|img|file|video|clip|photo|picture)?s? ?(name|path|id|file|filename)?s?|文件名|图片"
)
_CLASS = re.compile(
    r"(label|class|classe|category|categorie|target|species|breed|diagnosis|dx|choice|tag)s?"
    r"( ?(name|id|index|idx))?|类别|标签"
)
_SPLIT = re.compile(r"(data ?)?(split|set|subset)|usage|partition|is valid")
_IS_VALID = {"true": "val", "1": "val", "false": "train", "0": "train"}  # fastai's column
_SPARSEST = 10  # class numbers are kept while at least one in so many is in use


@dataclass(frozen=True)
class _Labelled:
    image: Path
    name: str
    number: int | None
    split: str | None
    where: str


def find(folder: Folder) -> Layout | None:
    tables = [
        path
        for path in folder.with_suffix(".csv", ".tsv")
        if "submission" not in path.name.lower() and not holds_shapes(path)
        if samples_named(folder, excerpt(path))
    ]
    by_image: dict[Path, _Labelled] = {}
    for row in (row for path in tables for row in _rows(folder, path)):
        if (first := by_image.setdefault(row.image, row)).name != row.name:
            raise UserError(
                f"{row.image} has two classes, {first.name} ({first.where}) and {row.name} ({row.where}). An "
                "image needs exactly one."
            )
        by_image[row.image] = replace(first, split=first.split or row.split)
    if not (rows := list(by_image.values())):
        return None
    names = {row.name for row in rows}
    if twins := [name for name, count in Counter(map(str.casefold, names)).items() if count > 1]:
        raise UserError(f"{tables[0]} has the class {twins[0]!r} in two letter cases. Spell it in one way.")
    if joined := _joined_classes(names):
        raise UserError(
            f"{tables[0]} has the label {joined!r}, which joins several of its classes. An image needs "
            "exactly one. If that is a class of its own, rename it."
        )
    # A table may be for the images that have no folder for each class.
    in_folders = (item for item in class_folders.items_of(folder) if item.image not in by_image)
    items = [Item(row.image, row.name, row.split) for row in rows]
    items += [item for item in in_folders if item.label in names]
    layout = Layout("a table of classes", folder.whole_image_task, items, known=frozenset(tables))
    numbers = {row.name: row.number for row in rows if row.number is not None}
    by_number = {number: name for name, number in numbers.items()}
    if len(by_number) < len(names) or max(by_number) > _SPARSEST * len(names):
        return layout
    if all(map(str.isdecimal, names)) and max(by_number) < len(names):
        return layout  # the numbers stay as they are, and a file of names may name them
    ordered = [by_number.get(number, f"unused_{number}") for number in range(max(by_number) + 1)]
    items = [replace(item, label=numbers[str(item.label)]) for item in items]
    return replace(layout, items=items, classes=Classes(ordered, tables[0]))


def _joined_classes(names: set[str]) -> str | None:
    """A label such as `scab rust`, where `scab` and `rust` are labels too."""
    parts = {name: set(re.split(r"[\s|;,]+", name)) for name in sorted(names)}
    return next((name for name, own in parts.items() if len(own) > 1 and own <= names), None)


def _rows(folder: Folder, path: Path) -> Iterator[_Labelled]:
    header, rows = _header_and_rows(folder, path)
    columns = dict(enumerate(zip(*(cells for _, cells in rows), strict=True)))
    found = {
        at: len({p for cell in set(cells) for p in folder.matching(cell)[:1]})
        for at, cells in columns.items()
    }
    likely = [at for at in found if 2 * found[at] > max(found.values())]
    if not likely or 10 * max(found.values()) < min(len(rows), len(folder.samples)):
        return  # a few numbers that happen to be names
    name_at = max(likely, key=lambda at: (bool(header[at] and _NAME.fullmatch(header[at])), found[at]))
    split_at = next((at for at in columns if _SPLIT.fullmatch(header[at])), None)
    others = {at: cells for at, cells in columns.items() if at not in (name_at, split_at) and any(cells)}
    others = {at: cells for at, cells in others.items() if header[at] or not _is_row_number(cells)}
    if not others:
        return  # images without labels
    splits = [split or folder.split_of(path) for split in _stated_splits(path, header, rows, split_at)]
    images = [
        folder.locate(name, path, split) or folder.root / name
        for name, split in zip(columns[name_at], splits, strict=True)
    ]
    names, numbers = _classes(path, header, others, rows, images)
    for (line, _), image, name, number, split in zip(rows, images, names, numbers, splits, strict=True):
        if name:
            inside = image != folder.root and image.is_relative_to(folder.root)
            around = image.parents[1] if inside and image.parent.name == name else image.parent
            split = split or (folder.split_of(around) if around.is_relative_to(folder.root) else None)
            yield _Labelled(image, name, number, split, f"{path}, line {line}")


def _stated_splits(path: Path, header: _Header, rows: list[Row], column: int | None) -> list[str | None]:
    cells = ["" if column is None else own[column] for _, own in rows]
    if column is not None and header[column] == "is valid":
        cells = [_IS_VALID.get(cell.lower(), cell) for cell in cells]
    splits = [next(filter(None, map(split_word, words(cell))), None) for cell in cells]
    for (line, _), cell, split in zip(rows, cells, splits, strict=True):
        if cell and not split:
            raise UserError(
                f"{path}, line {line}: the split {cell!r} is not train, val or test. Correct it, or rename "
                "the column."
            )
    return splits


class _Header(list[str]):
    """Each column's words in lower case. `typed` has them as they stand."""

    def __init__(self, typed: list[str]) -> None:
        super().__init__(" ".join(words(cell)) for cell in typed)
        self.typed = typed


def _header_and_rows(folder: Folder, path: Path) -> tuple[_Header, list[Row]]:
    rows = [row for row in read_table(path) if not row[1][0].startswith("#") or folder.matching(row[1][0])]
    start = next((at for at, (_, cells) in enumerate(rows) if any(map(folder.matching, cells))), len(rows))
    # Above the first image that exists, a row with a file name or a number is still a sample.
    while start and sum(map(bool, rows[start - 1][1])) > 1 and _looks_like_a_sample(rows[start - 1][1]):
        start -= 1
    headers = (at for at in range(start) if sum(map(_is_known, _Header(rows[at][1]))) > 1)
    start = max(headers, default=start - 1) + 1
    width = max((len(cells) for _, cells in rows[start:]), default=0)
    above = rows[start - 1][1] if start else []
    header = above if sum(map(bool, above)) > 1 else []
    body = [(line, cells) for line, cells in rows[start:] if cells != header]
    if header and (wide := next((line for line, cells in body if any(cells[len(header) :])), None)):
        raise UserError(
            f"{path}, line {wide} has more cells than the header. Quote a name that has a separator."
        )
    return _Header((header + [""] * width)[:width]), [
        (n, (cells + [""] * width)[:width]) for n, cells in body
    ]


def _is_known(title: str) -> bool:
    return bool(title and (_NAME.fullmatch(title) or _CLASS.fullmatch(title)))


def _looks_like_a_sample(cells: list[str]) -> bool:
    if any(map(_is_known, _Header(cells))):
        return False
    return any(re.search(r"\.\w{2,4}$|\d", cell) for cell in cells)


def _is_row_number(cells: tuple[str, ...]) -> bool:
    return len(cells) > 2 and all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells)


def _classes(
    path: Path, header: _Header, columns: dict[int, tuple[str, ...]], rows: list[Row], images: list[Path]
) -> tuple[list[str], list[int | None]]:
    """Each row's class name, empty if it has none, and its class number if the table has numbers."""
    named = [cells for at, cells in columns.items() if _CLASS.fullmatch(header[at])]
    if not named and len(columns) > 1 and all(whole_number(c) in (0, 1) for v in columns.values() for c in v):
        return _one_hot(path, header, columns, rows)
    folders = tuple(image.parent.name for image in images)
    # A lone column of another name is the class, unless the folders might be the classes just as well.
    homes = {name for name in folders if not any(map(split_word, words(name)))}
    lone = len(columns) == 1 and (len(homes) < 2 or not any(header))
    named = named or [cells for cells in columns.values() if cells == folders or lone]
    numeric = [cells for cells in named if all(whole_number(cell) is not None for cell in cells if cell)]
    texts = [cells for cells in named if cells not in numeric]
    alike = len({*zip(*named, strict=True)}) == min((len(set(cells)) for cells in named), default=-1)
    if not alike or len(texts) > 1 or (len(rows) > 8 and len(set(named[0])) == len(rows)):
        raise UserError(
            f"{path} names images, but which of its columns is the class cannot be told. Call that one "
            "`label`, and no other; or move the file away."
        )
    numbers = [whole_number(cell) for cell in (numeric[0] if numeric else [""] * len(rows))]
    return list(texts[0]) if texts else ["" if number is None else str(number) for number in numbers], numbers


def _one_hot(
    path: Path, header: _Header, columns: dict[int, tuple[str, ...]], rows: list[Row]
) -> tuple[list[str], list[int | None]]:
    """A column for each class, as Roboflow writes them."""
    names, numbers = [header.typed[at] or str(place) for place, at in enumerate(columns)], []
    for (line, _), flags in zip(rows, zip(*columns.values(), strict=True), strict=True):
        if len(ones := [place for place, flag in enumerate(flags) if whole_number(flag)]) > 1:
            raise UserError(f"{path}, line {line} marks {len(ones)} classes. An image needs exactly one.")
        numbers.append(ones[0] if ones else None)
    return ["" if number is None else names[number] for number in numbers], numbers
