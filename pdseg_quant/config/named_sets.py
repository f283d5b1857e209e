"""The data sets that PaddleSeg 2.x knows by name: their classes, and where each mode's samples are."""

from __future__ import annotations

from typing import NamedTuple


class Pairs(NamedTuple):
    """Patterns below the data set's root, in which {} is what an image and its mask share."""

    image: str
    mask: str
    names: str = ""  # the file that lists those shared parts; without one, every image counts


class NamedSet(NamedTuple):
    classes: int
    modes: dict[str, str | list[Pairs]]  # a file list, or patterns
    first_class: int = 0  # the mask value of class 0; lower values are ignored


def _lists(suffix: str, *modes: str) -> dict[str, str | list[Pairs]]:
    return {mode: mode + suffix for mode in modes}


def _voc(names: str, masks: str = "SegmentationClass") -> Pairs:
    return Pairs(
        "VOC2012/JPEGImages/{}.jpg",
        f"VOC2012/{masks}/{{}}.png",
        f"VOC2012/ImageSets/Segmentation/{names}.txt",
    )


NAMED_SETS = {
    "Cityscapes": NamedSet(
        19,
        {
            mode: [
                Pairs(
                    f"leftImg8bit/{mode}/{{}}_leftImg8bit.png", f"gtFine/{mode}/{{}}_gtFine_labelTrainIds.png"
                )
            ]
            for mode in ("train", "val", "test")
        },
    ),
    "PascalVOC": NamedSet(
        21,
        {
            **{mode: [_voc(mode)] for mode in ("train", "val", "trainval")},
            "trainaug": [_voc("train"), _voc("aug", "SegmentationClassAug")],
        },
    ),
    "PascalContext": NamedSet(
        60,
        {
            mode: [Pairs("JPEGImages/{}.jpg", "Context/{}.png", f"ImageSets/Segmentation/{mode}_context.txt")]
            for mode in ("train", "val", "trainval")
        },
    ),
    "ADE20K": NamedSet(
        150,
        {
            mode: [Pairs(f"images/{folder}/{{}}.jpg", f"annotations/{folder}/{{}}.png")]
            for mode, folder in (("train", "training"), ("val", "validation"))
        },
        first_class=1,
    ),
    "CocoStuff": NamedSet(
        171,
        {
            mode: [Pairs(f"images/{mode}2017/{{}}.jpg", f"annotations/{mode}2017/{{}}.png")]
            for mode in ("train", "val")
        },
    ),
    **dict.fromkeys(("DRIVE", "CHASEDB1", "HRF", "STARE"), NamedSet(2, _lists("_list.txt", "train", "val"))),
    "OpticDiscSeg": NamedSet(2, _lists("_list.txt", "train", "val", "test")),
    "MiniDeepGlobeRoadExtraction": NamedSet(2, _lists(".txt", "train", "val")),
    "PPHumanSeg14K": NamedSet(2, _lists(".txt", "train", "val", "test")),
}


def patterns_of(file_list: object) -> list[Pairs] | None:
    """What a list such as `Cityscapes:train` stands for. None for the name of a file."""
    name, _, mode = str(file_list).partition(":")
    found = NAMED_SETS[name].modes.get(mode) if name in NAMED_SETS else None
    return found if isinstance(found, list) else None
