"""Cityscapes as downloaded, with its label ids mapped to the 19 classes that are scored."""

from __future__ import annotations

from pathlib import Path

from pdseg_quant.data.formats.base import IGNORE, Classes, Folder, Item, Layout

_IMAGE, _TRAIN_IDS, _IDS = "_leftImg8bit.png", "_gtFine_labelTrainIds.png", "_gtFine_labelIds.png"
_NAMES = {
    7: "road", 8: "sidewalk", 11: "building", 12: "wall", 13: "fence", 17: "pole", 19: "traffic light",
    20: "traffic sign", 21: "vegetation", 22: "terrain", 23: "sky", 24: "person", 25: "rider", 26: "car",
    27: "truck", 28: "bus", 31: "train", 32: "motorcycle", 33: "bicycle",
}  # fmt: skip
_LABEL_MAP = dict.fromkeys(range(34), IGNORE) | {value: index for index, value in enumerate(_NAMES)}


def find(folder: Folder) -> Layout | None:
    by_name = {path.name: path for path in folder.pictures}
    ending = _IDS if any(name.endswith(_IDS) for name in by_name) else _TRAIN_IDS
    items = [
        Item(image, mask, split)
        for name, image in by_name.items()
        if name.endswith(_IMAGE) and (mask := by_name.get(name.replace(_IMAGE, ending)))
        if (split := folder.split_of(image.parent)) != "test"  # whose masks are placeholders
    ]
    classes = Classes(list(_NAMES.values()), "Cityscapes", _LABEL_MAP if ending == _IDS else None)
    return Layout("Cityscapes", "segmentation", items, classes, frozenset(filter(is_mask, folder.files)))


def is_mask(path: Path) -> bool:
    """Or the colours, instances or polygons that come with one."""
    return "_gtFine_" in path.name or "_gtCoarse_" in path.name
