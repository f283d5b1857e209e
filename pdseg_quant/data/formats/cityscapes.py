"""Cityscapes as downloaded, with its label ids mapped to the 19 classes that are scored.

CVAT exports this layout too, with classes of the user's own in `label_colors.txt`.
"""

from __future__ import annotations

from pathlib import Path

from pdseg_quant.data.formats.base import IGNORE, Classes, Folder, Item, Layout

_IMAGE = "_leftImg8bit"
_TRAIN_IDS, _IDS, _COLOURS = "_gtFine_labelTrainIds.png", "_gtFine_labelIds.png", "_gtFine_color.png"
_NAMES = {
    7: "road", 8: "sidewalk", 11: "building", 12: "wall", 13: "fence", 17: "pole", 19: "traffic light",
    20: "traffic sign", 21: "vegetation", 22: "terrain", 23: "sky", 24: "person", 25: "rider", 26: "car",
    27: "truck", 28: "bus", 31: "train", 32: "motorcycle", 33: "bicycle",
}  # fmt: skip
_LABEL_MAP = dict.fromkeys(range(34), IGNORE) | {value: index for index, value in enumerate(_NAMES)}


def find(folder: Folder) -> Layout | None:
    masks = {path.name: path for path in folder.pictures if is_mask(path)}
    # CVAT's subsets may repeat a name.
    in_split = {(folder.split_of(path.parent), path.name): path for path in folder.pictures if is_mask(path)}
    ending = _IDS if any(name.endswith(_IDS) for name in masks) else _TRAIN_IDS
    classes: Classes | None = Classes(
        list(_NAMES.values()), "Cityscapes", _LABEL_MAP if ending == _IDS else None
    )
    if folder.named("label_colors.txt"):
        ending, classes = _COLOURS, None
    items = [
        Item(image, in_split.get((split, name), masks[name]), split)
        for image in folder.pictures
        if image.stem.endswith(_IMAGE)
        if (split := folder.split_of(image.parent)) != "test" or not classes  # Cityscapes' are placeholders
        if (name := image.stem.removesuffix(_IMAGE) + ending) in masks
    ]
    return Layout("Cityscapes", "segmentation", items, classes, frozenset(filter(is_mask, folder.files)))


def is_mask(path: Path) -> bool:
    """Or the colours, instances or polygons that come with one."""
    return "_gtFine_" in path.name or "_gtCoarse_" in path.name
