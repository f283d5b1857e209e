"""PASCAL VOC's folders, which CVAT and labelme also write."""

from __future__ import annotations

from pathlib import Path, PureWindowsPath

from pdseg_quant.data.formats.base import Folder, Item, Layout, split_word
from pdseg_quant.data.lists import PADDING, SPLITS, read_lines

_Key = tuple[Path, str]  # the data set's own root, and a name in it without the suffix


def find(folder: Folder) -> Layout | None:
    images = _inside(folder, "jpegimages")
    # Older versions of labelme keep arrays in SegmentationClass, and the pictures beside it.
    masks = _inside(folder, "segmentationclass") or _inside(folder, "segmentationclasspng")
    splits = _splits(folder, masks)
    items = [
        Item(images[key], mask, splits.get(key))
        for key, mask in masks.items()
        if key in images and (key in splits or not splits)
    ]
    boxes = [path for path in folder.with_suffix(".xml") if "Annotations" in path.parts]
    return Layout("VOC", "segmentation", items, known=frozenset([*boxes, *masks_in(folder)]))


def masks_in(folder: Folder) -> set[Path]:
    """Of classes and of objects, and labelme's pictures of them."""
    kinds = ("segmentationclass", "segmentationobject")
    return {
        path
        for path in folder.pictures
        if any(part.lower().startswith(kinds) for part in path.relative_to(folder.root).parts[:-1])
    }


def _inside(folder: Folder, name: str) -> dict[_Key, Path]:
    found = {}
    for path in folder.pictures:
        parts = [part.lower() for part in path.parts[:-1]]
        if name in parts:
            top = path.parents[parts[::-1].index(name)]
            found[top.parent, path.relative_to(top).with_suffix("").as_posix()] = path
    return found


def _splits(folder: Folder, masks: dict[_Key, Path]) -> dict[_Key, str]:
    """An image in several sets is in the first of train, val and test. CVAT's `default` set is no split."""
    sets = [
        (split, path)
        for path in folder.with_suffix(".txt")
        if [part.lower() for part in path.parts[-3:-1]] == ["imagesets", "segmentation"]
        if (split := split_word(path.stem.lower()))
    ]
    splits = {}
    for split, path in sorted(sets, key=lambda entry: -SPLITS.index(entry[0])):
        for line in read_lines(path):
            name = PureWindowsPath(line.strip(PADDING))
            spellings = [(path.parents[2], text) for text in (name.as_posix(), name.name, name.stem)]
            if key := next((key for key in spellings if key in masks), None):
                splits[key] = split
    return splits
