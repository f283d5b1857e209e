"""Our own lists, in the folder's root: of images and masks, or of images and class numbers."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pdseg_quant.data.class_lists import Record, scan_class_list
from pdseg_quant.data.formats import labelme
from pdseg_quant.data.formats.base import Folder, Item, Layout, split_word
from pdseg_quant.data.labelme import is_labelme
from pdseg_quant.data.lists import (
    SEARCH_SPLITS,
    SPLITS,
    Entry,
    NoSamples,
    read_list,
    scan_list,
    without_errors,
)
from pdseg_quant.errors import UserError


def find(folder: Folder) -> Layout | None:
    if all(any(_list_files(folder, [split])) for split in SEARCH_SPLITS):
        raise UserError(
            f"{folder.root} has gallery and query lists, so it is ready for retrieval. Copy "
            "configs/omniglot_retrieval.yaml, and set DATASET.DATA_DIR and DATASET.NUM_CLASSES."
        )
    pairs = [
        (entry.image, entry.label, split)
        for split, path in _list_files(folder)
        if _lists_pairs(path)
        for entry in read_list(path, folder.root, " ")
        if entry.label
    ]
    if pairs:
        drawn = [label for _, label, _ in pairs if is_labelme(label)]
        classes = labelme.classes_of(folder, drawn) if drawn else None
        return Layout("file lists", "segmentation", [Item(*pair) for pair in pairs], classes, listed=True)
    items = [
        Item(record.path, str(record.label), split)
        for split, path in _list_files(folder)
        if _lists_classes(path)
        for record in without_errors(scan_class_list(path, folder.root))
        if record.label is not None
    ]
    return Layout("class lists", folder.whole_image_task, items, listed=True)


def _list_files(folder: Folder, splits: Sequence[str] = SPLITS) -> Iterator[tuple[str, Path]]:
    for path in folder.with_suffix(".txt", ".list", ".csv", ".tsv"):
        name = path.stem.lower().removesuffix("_list")
        if path.parent == folder.root and (split := split_word(name) or name) in splits:
            yield split, path


def _lists_classes(path: Path) -> bool:
    with suppress(UserError):  # it names no file
        rows = scan_class_list(path, path.parent)
        labelled = (row for row in rows if isinstance(row, Record) and row.label is not None)
        is_table = path.suffix.lower() in (".csv", ".tsv")  # whose third column is no id
        return any(os.path.isfile(row.path) for row in labelled if not (is_table and row.unique_id))  # noqa: PTH113
    return False


def _lists_pairs(path: Path) -> bool:
    """Files of these names may also be empty, or hold bare ids, class numbers or another machine's paths."""
    try:
        rows = (row for row in scan_list(path, path.parent, " ") if isinstance(row, Entry))
        return any(row.label and all(map(os.path.isfile, (row.image, row.label))) for row in rows)
    except NoSamples:
        return False
