"""A folder for each class, of images or of video files."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from pdseg_quant.data.formats.base import IMAGE_WORD, MASK_WORD, Folder, Item, Layout, split_word, words
from pdseg_quant.data.formats.pairs import images_first, looks_like_a_mask
from pdseg_quant.errors import UserError

logger = logging.getLogger(__name__)

NAME = "a folder per class"
_NO_CLASS = ("no_label", "unlabeled")  # where CVAT and Roboflow put the images without one
_OPENED = 5
_MOST_COMPARED = 10  # with more folders, they are not kinds of images and masks


def find(folder: Folder) -> Layout | None:
    items = items_of(folder)
    names = sorted({str(item.label) for item in items})
    # A folder called images belongs to a segmentation set whose names do not pair up.
    if len(names) < 2 or any(IMAGE_WORD.fullmatch(name.lower()) for name in names):
        return None
    return Layout(NAME, folder.whole_image_task, items)


def items_of(folder: Folder) -> list[Item]:
    inside = (path for path in folder.samples if path.parent != folder.root)
    items = [Item(path, path.parent.name, folder.split_of(path.parents[1])) for path in inside]
    items = [item for item in items if str(item.label).lower() not in _NO_CLASS]
    return [item for item in items if item.split] or items  # beside train/CLASS/, test/ is no class


def check_the_classes(folder: Folder, layout: Layout) -> None:
    """Any folders of pictures fit this layout, so look for signs that they are something else."""
    by_class: dict[str, list[Item]] = defaultdict(list)
    for item in layout.items:
        by_class[str(item.label)].append(item)
    _refuse_splits(folder, by_class)
    _refuse_masks(folder, {name: [item.image for item in items] for name, items in by_class.items()})
    for name, items in by_class.items():
        homes = sorted({item.image.parent for item in items if item.split == items[0].split})
        if len(homes) > 1:
            logger.warning(
                "%s and %s are one class, %s. If the outer folders are the classes, move the images up.",
                *homes[:2],
                name,
            )
            break


def _refuse_splits(folder: Folder, classes: Iterable[str]) -> None:
    """`train` beside `bus` is a class, but not beside `val`, nor as `train2017` or `train_images`."""
    names = {name: words(name) for name in classes}
    splits = {name: {*filter(None, map(split_word, own))} for name, own in names.items()}
    like_splits = sorted(name for name in names if splits[name])
    qualified = any(
        word.isdecimal() or word in ("set", "data", "split") or IMAGE_WORD.fullmatch(word)
        for name in like_splits
        for word in names[name]
    )
    if qualified or len(set().union(*splits.values())) > 1:
        raise UserError(
            f"The folders {', '.join(like_splits):.200} in {folder.root} are named like splits, not classes, "
            "and there are no labels for them. Add the masks or annotation files, as docs/folder.md lists "
            "them. If they are classes, rename them, or write train.txt and val.txt in the folder."
        )


def _refuse_masks(folder: Folder, classes: dict[str, list[Path]]) -> None:
    """A folder of flat pictures holds masks if its name says so, or if they pair with another folder's."""
    for name, paths in classes.items():
        named = any(map(MASK_WORD.fullmatch, words(name)))
        if not (named or len(classes) <= _MOST_COMPARED) or not all(map(looks_like_a_mask, paths[:_OPENED])):
            continue
        if named or any(_are_masks_of(paths, others) for others in classes.values() if others is not paths):
            raise UserError(
                f"The folder {name} in {folder.root} holds masks, not a class. Keep one folder of images and "
                "one of masks, with the same names, as in images/a.jpg and masks/a.png."
            )


def _are_masks_of(masks: list[Path], images: list[Path]) -> bool:
    by_stem = {image.stem: image for image in images}
    pairs = [(by_stem[mask.stem], mask) for mask in masks if mask.stem in by_stem]
    return 2 * len(pairs) > len(masks) and images_first(pairs) == pairs
