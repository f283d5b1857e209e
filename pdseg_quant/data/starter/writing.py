"""Splitting a data set, and writing its lists, class names and config."""

from __future__ import annotations

import logging
import os
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import yaml

from pdseg_quant.config.yaml_file import MAX_CONFIG_BYTES
from pdseg_quant.data.files import find_files, pictures_among
from pdseg_quant.data.lists import SPLITS
from pdseg_quant.data.sampler import random_stream
from pdseg_quant.data.starter.layouts import Item, recognize
from pdseg_quant.data.starter.settings import classification_settings, segmentation_settings, video_settings
from pdseg_quant.data.starter.survey import class_numbers, survey_classes, survey_masks
from pdseg_quant.errors import UserError
from pdseg_quant.outputs import Outputs

logger = logging.getLogger(__name__)

_VAL_SHARE = 0.2
_OUTPUTS = ("config.yaml", "labels.txt", *(f"{split}.txt" for split in SPLITS))


class _ConfigDumper(yaml.SafeDumper):
    """A key to a line, but lists and the label map on one."""

    def represent_sequence(
        self, tag: str, sequence: Any, flow_style: bool | None = None
    ) -> yaml.SequenceNode:
        return super().represent_sequence(tag, sequence, flow_style=True)

    def represent_mapping(self, tag: str, mapping: Any, flow_style: bool | None = None) -> yaml.MappingNode:
        return super().represent_mapping(tag, mapping, flow_style=not any(str(k).isupper() for k in mapping))


def write_starter(folder: Path, out: Path, seed: int = 0) -> None:
    """Write config.yaml, labels.txt and the lists in `out`."""
    folder, out = folder.resolve(), out.resolve()
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Name the folder that holds the images and their labels.")
    if not 0 <= seed < 2**31:
        raise UserError(f"--seed must be from 0 to {2**31 - 1}, not {seed}.")
    outputs = Outputs("choose another --out")
    outputs.check_folder(out)
    if taken := [
        name for name in _OUTPUTS if os.path.lexists(out / name) and not outputs.is_ours(out / name)
    ]:
        raise UserError(
            f"{out} already has {', '.join(taken)}, which `init` has no record of writing, or which changed "
            "since. Move that away, or choose another --out."
        )
    files = find_files(folder)
    layout = recognize(folder, files)
    logger.info("Found %s in %s: %d labelled files.", layout.name, folder, len(layout.items))
    _mention_unlabelled(layout.items, files)

    if layout.task == "segmentation":
        found, settings_for = survey_masks(layout.items, folder, files), segmentation_settings
    elif layout.task == "video":
        found, settings_for = survey_classes(layout.items, files, are_clips=True), video_settings
    else:
        found, settings_for = survey_classes(layout.items, files, are_clips=False), classification_settings
    splits, names = _split(found.items, seed), found.class_names
    settings: dict[str, Any] = {"RECIPE": folder.name, "SEED": seed, "TASK": layout.task}
    settings |= settings_for(found, len(splits["train"]))
    lists = {f"{split.upper()}_FILE_LIST": str(out / f"{split}.txt") for split in splits}
    settings["DATASET"] = {"DATA_DIR": str(folder), **lists, **settings["DATASET"]}

    numbers = class_numbers(found.items)
    texts = {f"{split}.txt": _list_text(items, folder, numbers) for split, items in splits.items()}
    texts["labels.txt"] = "".join(f"{name}\n" for name in names)
    if len(_config_text(settings).encode(errors="replace")) > MAX_CONFIG_BYTES // 2:
        del settings["DATASET"]["CLASS_NAMES"]  # a classifier also finds them in labels.txt
    texts["config.yaml"] = _config_text(settings)
    _write_all(out, texts, outputs)
    counts = ", ".join(f"{len(items)} {split}" for split, items in splits.items())
    logger.info("Wrote %s in %s: %s, %d classes.", ", ".join(texts), out, counts, len(names))


def _config_text(settings: dict[str, Any]) -> str:
    return yaml.dump(settings, Dumper=_ConfigDumper, sort_keys=False, allow_unicode=True)


def _mention_unlabelled(items: list[Item], files: list[Path]) -> None:
    used = {path for item in items for path in (item.image, item.label)}
    folders, stems = {item.image.parent for item in items}, {item.image.with_suffix("") for item in items}
    pictures = (path for path in pictures_among(files) if path.parent in folders and path not in used)
    if unused := [path for path in pictures if path.with_suffix("") not in stems]:
        logger.warning(
            "Left out %d images that have no label or no split, such as %s.", len(unused), unused[0]
        )


def _split(items: list[Item], seed: int) -> dict[str, list[Item]]:
    """The data set's own split. Without a val split the test split stands in, or else a seeded draw."""
    splits: dict[str, list[Item]] = defaultdict(list)
    for item in items:
        splits[item.split or "train"].append(item)
    if "train" not in splits:
        splits = {"train": items}
    if "val" not in splits and "test" in splits:
        logger.info("The data has no val split, so its test split serves as one.")
        splits["val"] = splits.pop("test")
    if "val" not in splits:
        logger.info("The data has no val split, so %.0f%% were drawn with seed %d.", 100 * _VAL_SHARE, seed)
        drawn = _draw(splits["train"], seed)
        splits["val"] = [item for item in splits["train"] if item in drawn]
        splits["train"] = [item for item in splits["train"] if item not in drawn]
    if not splits["val"]:
        raise UserError("Too few usable images: at least one is needed to train on, and one to evaluate on.")
    return {split: splits[split] for split in SPLITS if split in splits}


def _draw(items: list[Item], seed: int) -> set[Item]:
    """A share of the items; of each class, where an image has one."""
    groups, rng = defaultdict(list), random_stream(seed)
    for item in items:
        groups[item.label if isinstance(item.label, str) else None].append(item)
    return {
        group[index]
        for group in groups.values()
        if len(group) > 1
        for index in rng.permutation(len(group))[: max(1, round(_VAL_SHARE * len(group)))]
    }


def _list_text(items: list[Item], folder: Path, numbers: dict[str, int]) -> str:
    def spell(field: Path | str) -> str:
        if isinstance(field, str):
            return str(numbers[field])
        if not field.is_relative_to(folder):
            return field.as_posix()
        name = field.relative_to(folder).as_posix()
        return name if name[0].isalnum() else f"./{name}"  # or it might read as a comment or a quote

    return "".join(f"{spell(item.image)} {spell(item.label)}\n" for item in items)


def _write_all(out: Path, texts: dict[str, str], outputs: Outputs) -> None:
    """All files or none, so that the lists and the config always belong together."""
    try:
        contents = {out / name: text.encode() for name, text in texts.items()}
    except UnicodeEncodeError as error:
        near = error.object[max(error.start - 30, 0) : error.end + 10]
        raise UserError(f"A file name is not UTF-8, near {near!a}. Rename it.") from None
    with ExitStack() as drafts:
        for path, content in contents.items():
            drafts.enter_context(outputs.writing(path)).write_bytes(content)
    for path in (out / name for name in _OUTPUTS if name not in texts):
        if outputs.is_ours(path):  # a split that the data no longer has
            path.unlink()
