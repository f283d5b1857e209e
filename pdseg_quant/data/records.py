"""The labelled images or clips of a split, from its list or else from its folder for each class."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pdseg_quant.config import Config
from pdseg_quant.data.class_lists import Record, scan_class_list
from pdseg_quant.data.files import find_files, pictures_among, subfolders
from pdseg_quant.data.lists import SEARCH_SPLITS, as_path, has_list, labels_required, list_path, read_lines
from pdseg_quant.data.video import clips_among
from pdseg_quant.errors import UserError

logger = logging.getLogger(__name__)


def has_split(cfg: Config, split: str) -> bool:
    return has_list(cfg.DATASET, split) or bool(_class_folders(cfg, split))


def scan_records(cfg: Config, split: str) -> Iterator[Record | UserError]:
    """A record, with DATASET.LABEL_OFFSET added to its label, or an error, for each image or clip."""
    dataset = cfg.DATASET
    if folders := _class_folders(cfg, split):
        rows = _in_folders(cfg, split, folders)
    else:
        rows = scan_class_list(list_path(dataset, split), dataset.DATA_DIR, dataset.SEPARATOR)
    for row in rows:
        yield row if isinstance(row, UserError) else _checked(row, cfg, split)


def class_names(cfg: Config) -> list[str]:
    """A name for each class, from DATASET.CLASS_NAMES, labels.txt or the class folders; or else none."""
    dataset = cfg.DATASET
    if dataset.CLASS_NAMES or cfg.TASK in ("segmentation", "retrieval"):
        return list(dataset.CLASS_NAMES)
    names = _stated_names(cfg) or list(dataset.CLASS_FOLDERS) or _folder_names(cfg, "val")
    if len(names) + dataset.LABEL_OFFSET == dataset.NUM_CLASSES:
        names = [f"class_{index}" for index in range(dataset.LABEL_OFFSET)] + names
    if names and len(names) != dataset.NUM_CLASSES:
        logger.warning(
            f"{dataset.DATA_DIR} names {len(names)} classes, but DATASET.NUM_CLASSES is "
            f"{dataset.NUM_CLASSES}, so the names are not used."
        )
        return []
    return names


def class_folders(cfg: Config) -> list[str]:
    """The names of the class folders, in the order of their labels. Empty for data in lists."""
    if cfg.TASK == "retrieval" or not _class_folders(cfg, "train"):
        return list(cfg.DATASET.CLASS_FOLDERS)
    return list(_folder_numbers(cfg, "train"))


def folders_on_disk(cfg: Config) -> list[str]:
    """The names of the training and validation data's class folders. A retrieval model has no classes."""
    splits = () if cfg.TASK == "retrieval" else ("train", "val")
    return in_class_order(list({folder.name for split in splits for folder in _class_folders(cfg, split)}))


def _checked(record: Record, cfg: Config, split: str) -> Record | UserError:
    classes, offset = cfg.DATASET.NUM_CLASSES, cfg.DATASET.LABEL_OFFSET
    if record.unique_id is not None and cfg.TASK != "retrieval":
        return UserError(f"{record.where} has a third column. Keep only the path and the class number.")
    if record.label is None:
        if labels_required(cfg, split):
            return UserError(f"{record.where} has no label. Add the class number, as in `a.jpg 3`.")
        return record
    if cfg.TASK == "retrieval" and split != "train":  # identities that training need never have seen
        return record
    if not 0 <= record.label + offset < classes:
        shifted = f" ({record.label + offset} with DATASET.LABEL_OFFSET)" if offset else ""
        return UserError(
            f"{record.where} has the label {record.label}{shifted}, but the classes are 0 to {classes - 1}. "
            "Correct it or DATASET.NUM_CLASSES. If labels start at 1, set DATASET.LABEL_OFFSET to -1."
        )
    return replace(record, label=record.label + offset) if offset else record


def _class_folders(cfg: Config, split: str) -> list[Path]:
    """Empty where there is a list, which comes first."""
    dataset = cfg.DATASET
    if cfg.TASK == "segmentation" or dataset[f"{split.upper()}_FILE_LIST"] or has_list(dataset, split):
        return []
    return subfolders(as_path(dataset.DATA_DIR) / split)


def _in_folders(cfg: Config, split: str, folders: list[Path]) -> Iterator[Record | UserError]:
    numbers = _folder_numbers(cfg, split)
    for folder in folders:
        files = find_files(folder)
        paths = clips_among(files, folder) if cfg.TASK == "video" else pictures_among(files)
        if folder.name not in numbers:
            yield UserError(
                f"{folder} is none of the classes ({', '.join(numbers):.200}). Rename or remove it"
                + (", or give its place in DATASET.CLASS_FOLDERS." if cfg.DATASET.CLASS_FOLDERS else ".")
            )
        elif not paths:
            kind = "video file or folder of frames" if cfg.TASK == "video" else "image"
            yield UserError(f"{folder} holds no {kind}. Fill or remove it.")
        else:
            yield from (Record(path, numbers[folder.name], f"{split}/{folder.name}") for path in paths)


def _folder_numbers(cfg: Config, split: str) -> dict[str, int]:
    """Each folder's label, as a list would give it."""
    dataset = cfg.DATASET
    if split in SEARCH_SPLITS:
        names = sorted({folder.name for part in SEARCH_SPLITS for folder in _class_folders(cfg, part)})
        return {name: index for index, name in enumerate(names)}
    names, stated = _folder_names(cfg, split), dataset.CLASS_FOLDERS or _stated_names(cfg)
    if dataset.CLASS_FOLDERS or (cfg.TASK != "retrieval" and not set(stated).isdisjoint(names)):
        first = -dataset.LABEL_OFFSET if len(stated) == dataset.NUM_CLASSES else 0
        return {name: index for index, name in enumerate(stated, first)}
    if (needed := len(names) + dataset.LABEL_OFFSET) != dataset.NUM_CLASSES:
        raise UserError(
            f"{dataset.DATA_DIR} has {len(names)} class folders, but DATASET.NUM_CLASSES is "
            f"{dataset.NUM_CLASSES}. Set it to {needed}, or list every class in DATASET.CLASS_NAMES."
        )
    return {name: index for index, name in enumerate(names)}


def _folder_names(cfg: Config, split: str) -> list[str]:
    """In class order. The training folders decide, so that a class missing from `split` shifts no other."""
    names = [folder.name for folder in _class_folders(cfg, "train") or _class_folders(cfg, split)]
    return in_class_order(names)


def in_class_order(names: list[str]) -> list[str]:
    return sorted(names, key=int if all(map(str.isdecimal, names)) else str)


def _stated_names(cfg: Config) -> list[str]:
    dataset = cfg.DATASET
    beside_list = [as_path(dataset.TRAIN_FILE_LIST).parent] if dataset.TRAIN_FILE_LIST else []
    places = (folder / "labels.txt" for folder in (*beside_list, as_path(dataset.DATA_DIR)))
    listed = next(filter(os.path.isfile, places), None)  # Path's raises on a long name
    if dataset.CLASS_NAMES or not listed:
        return list(dataset.CLASS_NAMES)
    return [name for name in map(str.strip, read_lines(listed)) if name]
