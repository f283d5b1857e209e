"""Finding a data set in a folder: which files belong together, and in which split."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pdseg_quant.data.class_lists import Record, scan_class_list
from pdseg_quant.data.decoding import PICTURE_SUFFIXES
from pdseg_quant.data.files import pictures_among
from pdseg_quant.data.labelme import is_labelme, looks_like_labelme
from pdseg_quant.data.lists import (
    SEARCH_SPLITS,
    SPLITS,
    Entry,
    read_lines,
    read_list,
    scan_list,
    without_errors,
)
from pdseg_quant.data.video import VIDEO_SUFFIXES
from pdseg_quant.errors import UserError

_MASK_WORD = re.compile(
    r"(mask|label|lbl|ann|anno|annot|annotation|gt|ground|truth|groundtruth|seg|segmentation|trimap|target)s?"
    r"|标签|标注|掩码"
)
_IMAGE_WORD = re.compile(r"(image|img|jpegimage|photo|picture|input)s?|sat|rgb|raw|dir|图片|图像|原图")
_SPLIT_WORDS = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}
_CITYSCAPES_IMAGE = "_leftImg8bit.png"
CITYSCAPES_TRAIN_IDS, CITYSCAPES_IDS = "_gtFine_labelTrainIds.png", "_gtFine_labelIds.png"


@dataclass(frozen=True)
class Item:
    image: Path
    label: Path | str  # a mask, or the name or number of a class
    split: str | None  # None where the data set has no split of its own


@dataclass(frozen=True)
class Layout:
    name: str
    task: str
    items: list[Item]


def recognize(folder: Path, files: list[Path]) -> Layout:
    pictures = pictures_among(files)
    videos = [path for path in files if path.suffix.lower() in VIDEO_SUFFIXES]
    whole_image_task = "video" if len(videos) > len(pictures) else "classification"
    if all(any(_list_files(folder, files, [split])) for split in SEARCH_SPLITS):
        raise UserError(
            f"{folder} has gallery and query lists, so it is ready for retrieval. Copy "
            "configs/omniglot_retrieval.yaml, and set DATASET.DATA_DIR and DATASET.NUM_CLASSES."
        )
    for name, task, items in (
        ("file lists", "segmentation", _listed(folder, files)),
        ("class lists", whole_image_task, _class_listed(folder, files)),
        ("Cityscapes", "segmentation", _cityscapes(folder, pictures)),
        ("VOC", "segmentation", _voc(pictures)),
        ("labelme", "segmentation", _labelme(folder, files)),
        ("images and masks", "segmentation", _paired(folder, pictures)),
        (
            "a folder per class",
            whole_image_task,
            _class_folders(folder, max(pictures, videos, key=len)),
        ),
    ):
        if found := list(items):
            return Layout(name, task, found)
    raise UserError(
        f"Found {len(pictures):,} pictures in {folder}, but no labels for them. Give an image and its mask "
        "the same name, as in images/a.jpg and masks/a.png, or a.jpg and a_mask.png. "
        "docs/data.md lists the layouts."
    )


def _list_files(
    folder: Path, files: list[Path], splits: Sequence[str] = SPLITS
) -> Iterator[tuple[str, Path]]:
    for path in files:
        named = re.fullmatch(r"([a-z]+)(_list)?\.(txt|list|csv|tsv)", path.name.lower())
        if named and named[1] in splits and path.parent == folder:
            yield named[1], path


def _class_listed(folder: Path, files: list[Path]) -> Iterator[Item]:
    for split, path in _list_files(folder, files):
        if _lists_classes(path):
            for record in without_errors(scan_class_list(path, folder)):
                if record.label is not None:
                    yield Item(record.path, str(record.label), split)


def _lists_classes(path: Path) -> bool:
    with suppress(UserError):  # it names no file
        rows = scan_class_list(path, path.parent)
        labelled = (row.path for row in rows if isinstance(row, Record) and row.label is not None)
        return any(map(os.path.isfile, labelled))
    return False


def _listed(folder: Path, files: list[Path]) -> Iterator[Item]:
    for split, path in _list_files(folder, files):
        if _lists_pairs(path):
            for entry in read_list(path, folder, " "):
                assert entry.label is not None
                yield Item(entry.image, entry.label, split)


def _lists_pairs(path: Path) -> bool:
    """Files of these names may also be empty, or hold bare ids, class numbers or another machine's paths."""
    if not any(
        suffix in line.lower() for line in read_lines(path) for suffix in (*PICTURE_SUFFIXES, ".json")
    ):
        return False
    rows = scan_list(path, path.parent, " ")
    return any(isinstance(row, Entry) and row.label and os.path.isfile(row.label) for row in rows)  # noqa: PTH113


def _cityscapes(folder: Path, pictures: list[Path]) -> Iterator[Item]:
    by_name = {path.name: path for path in pictures}
    ending = (
        CITYSCAPES_IDS if any(name.endswith(CITYSCAPES_IDS) for name in by_name) else CITYSCAPES_TRAIN_IDS
    )
    for name, image in by_name.items():
        if name.endswith(_CITYSCAPES_IMAGE):
            mask, split = by_name.get(name.replace(_CITYSCAPES_IMAGE, ending)), _split_of(image, folder)
            if mask and split != "test":  # whose masks are placeholders
                yield Item(image, mask, split)


def _voc(pictures: list[Path]) -> Iterator[Item]:
    def inside(name: str) -> dict[tuple[Path, str], Path]:
        return {(p.parent.parent, p.stem): p for p in pictures if p.parent.name.lower() == name}

    images, masks = inside("jpegimages"), inside("segmentationclass")
    splits = {
        (root, Path(line.strip()).name): split
        for root in {root for root, _ in masks}
        for split in reversed(SPLITS)
        if (ids := root / "ImageSets" / "Segmentation" / f"{split}.txt").is_file()
        for line in read_lines(ids)
    }
    splits = {key: split for key, split in splits.items() if key in masks}
    for key, mask in masks.items():
        if key in images and (key in splits or not splits):
            yield Item(images[key], mask, splits.get(key))


def _labelme(folder: Path, files: list[Path]) -> Iterator[Item]:
    for path in files:
        if is_labelme(path) and looks_like_labelme(path):
            yield Item(path, path, _split_of(path, folder))


def _paired(folder: Path, pictures: list[Path]) -> Iterator[Item]:
    """Two files are a pair if their paths differ only in words such as "image" and "mask", or in suffix."""
    groups = defaultdict(list)
    for path in pictures:
        words = _words(path.relative_to(folder).with_suffix(""))
        maskness = (
            sum(map(bool, map(_MASK_WORD.fullmatch, words))),
            path.suffix.lower() not in (".jpg", ".jpeg"),
        )
        groups[tuple(word for word in words if not _names_a_role(word))].append((maskness, path))
    # A JPEG and a PNG of one name are a pair in a set made that way, but a stray copy in any other.
    by_suffix = sum(len(group) == 2 for group in groups.values()) >= len(groups) / 10
    for group in groups.values():
        (least, image), *others = sorted(group)
        most = others[-1][0] if others else least
        if most == least or (most[0] == least[0] and not by_suffix):
            continue
        if len(others) > 1:
            raise UserError(
                f"Cannot tell the image and its mask among {', '.join(str(path) for _, path in group)}. "
                "Move the extra files away, or write train.txt and val.txt in the folder."
            )
        yield Item(image, others[0][1], _split_of(image, folder))


def _class_folders(folder: Path, files: list[Path]) -> list[Item]:
    items = [Item(p, p.parent.name, _split_of(p.parent, folder)) for p in files if p.parent != folder]
    items = [item for item in items if item.split] or items  # beside train/CLASS/, test/ is no class
    names = {str(item.label).lower() for item in items}
    # A folder called images belongs to a segmentation set whose names do not pair up.
    if len(names) < 2 or all(map(_split_word, names)) or any(map(_IMAGE_WORD.fullmatch, names)):
        return []
    return items


def _words(path: Path) -> list[str]:
    return re.findall(r"\d+|[^\W\d_]+", path.as_posix().lower().replace("annot", " annot"))


def _names_a_role(word: str) -> bool:
    return bool(_MASK_WORD.fullmatch(word) or _IMAGE_WORD.fullmatch(word))


def _split_word(word: str) -> str | None:
    return word if word in SPLITS else _SPLIT_WORDS.get(word)


def _split_of(path: Path, folder: Path) -> str | None:
    """The split that the folders around `path` name, the innermost first."""
    return next(filter(None, map(_split_word, reversed(_words(path.parent.relative_to(folder))))), None)
