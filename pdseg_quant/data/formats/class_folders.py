"""A folder for each class, of images or of video files."""

from __future__ import annotations

from pdseg_quant.data.formats.base import IMAGE_WORD, MASK_WORD, Folder, Item, Layout, split_word, words
from pdseg_quant.data.formats.pairs import looks_like_a_mask
from pdseg_quant.errors import UserError

NAME = "a folder per class"
_OPENED = 5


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
    return [item for item in items if item.split] or items  # beside train/CLASS/, test/ is no class


def refuse_what_is_no_class(folder: Folder, layout: Layout) -> None:
    """`train` beside `bus` is a class, but not beside `val`, nor as `train2017` or `train_images`."""
    names = {str(item.label): words(str(item.label)) for item in layout.items}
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
    for name in (name for name in names if any(map(MASK_WORD.fullmatch, names[name]))):
        if all(map(looks_like_a_mask, [item.image for item in layout.items if item.label == name][:_OPENED])):
            raise UserError(
                f"The folder {name} in {folder.root} holds masks, not a class. Give each the name of its "
                "image, as in images/a.jpg and masks/a.png."
            )
