"""Finding a data set in a folder, as a tool or a publisher laid it out. Each format is one module.

To add a format, write a module whose `find` gives a `Layout` or None, and name it in `_LAYOUTS`.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pdseg_quant.data.formats import (
    ade20k,
    cityscapes,
    class_folders,
    class_table,
    coco,
    colour_table,
    cvat,
    file_lists,
    imagenet,
    labelme,
    pairs,
    roboflow,
    voc,
    yolo,
)
from pdseg_quant.data.formats.base import Folder, Layout
from pdseg_quant.data.formats.leftovers import account_for_the_rest
from pdseg_quant.errors import UserError

# The first that fits is taken, so what states its labels comes before what only implies them.
_LAYOUTS = (
    file_lists.find,
    cityscapes.find,
    voc.find,
    labelme.find,
    pairs.find_by_name,
    coco.find,
    yolo.find,
    imagenet.find,
    pairs.find_by_content,
    class_table.find,
    class_folders.find,
)
# These go with any layout of masks.
_CLASS_FILES = (roboflow.classes, cvat.classes, ade20k.classes, yolo.classes, colour_table.classes)


def recognize(folder: Folder) -> Layout:
    layout = next((found for find in _LAYOUTS if (found := find(folder)) and found.items), None)
    account_for_the_rest(folder, layout)
    has_masks = layout and layout.task == "segmentation"
    if not has_masks and 0 < len(voc.masks_in(folder)) == len(folder.pictures):
        raise UserError(
            f"{folder.root} has masks but no images. Put them in JPEGImages, or in CVAT export with "
            '"Save images".'
        )
    if layout is None:
        raise UserError(
            f"Found {len(folder.pictures):,} pictures in {folder.root}, but no labels for them. Give an "
            "image and its mask the same name, as in images/a.jpg and masks/a.png, or a.jpg and a_mask.png. "
            "docs/folder.md lists the layouts."
        )
    if layout.name == class_folders.NAME:
        class_folders.check_the_classes(folder, layout)
    if layout.task == "segmentation" and layout.classes is None:
        return replace(layout, classes=next(filter(None, (read(folder) for read in _CLASS_FILES)), None))
    return layout


def masks_among(root: Path, pictures: list[Path]) -> set[Path]:
    """Those of the pictures below `root` that show labels. Empty where that cannot be told."""
    folder = Folder(root, pictures)
    masks = {path for path in pictures if cityscapes.is_mask(path)} | voc.masks_in(folder)
    masks |= labelme.exported_masks(pictures)
    with suppress(UserError):
        rest = Folder(root, [path for path in folder.pictures if path not in masks])
        if layout := pairs.find_by_name(rest) or pairs.find_by_content(rest):
            masks |= {item.label for item in layout.items if isinstance(item.label, Path)}
    return masks
