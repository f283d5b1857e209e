"""Splitting a data set, and writing its lists, class names and config."""

from __future__ import annotations

import logging
import os
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import yaml

from pdseg_quant.config.yaml_file import MAX_CONFIG_BYTES
from pdseg_quant.data.check.inspection import on_threads
from pdseg_quant.data.files import find_files
from pdseg_quant.data.formats import recognize
from pdseg_quant.data.formats.base import Folder, Item
from pdseg_quant.data.lists import SPLITS
from pdseg_quant.data.masks import encode_mask
from pdseg_quant.data.sampler import random_stream
from pdseg_quant.data.starter.preview import preview
from pdseg_quant.data.starter.settings import starter_settings
from pdseg_quant.data.starter.survey import Found, survey
from pdseg_quant.errors import UserError
from pdseg_quant.outputs import Outputs

logger = logging.getLogger(__name__)

_VAL_SHARE = 0.2
_PREVIEW, _MASKS = "samples.png", "drawn_masks"
_OUTPUTS = ("config.yaml", "labels.txt", _PREVIEW, *(f"{split}.txt" for split in SPLITS))


class _ConfigDumper(yaml.SafeDumper):
    """A key to a line, but lists and the label map on one."""

    def represent_sequence(
        self, tag: str, sequence: Any, flow_style: bool | None = None
    ) -> yaml.SequenceNode:
        return super().represent_sequence(tag, sequence, flow_style=True)

    def represent_mapping(self, tag: str, mapping: Any, flow_style: bool | None = None) -> yaml.MappingNode:
        return super().represent_mapping(tag, mapping, flow_style=not any(str(k).isupper() for k in mapping))


def write_starter(folder: Path, out: Path, seed: int = 0) -> None:
    """Write config.yaml, labels.txt, the lists, samples.png, and the masks of data that has shapes."""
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
    earlier = {*(out / name for name in _OUTPUTS), *filter(outputs.is_ours, find_files(out / _MASKS))}
    data = Folder(folder, [path for path in find_files(folder) if path not in earlier])
    layout = recognize(data)
    logger.info("Found %s in %s: %d labelled files.", layout.name, folder, len(layout.items))
    masks = _mask_paths(layout.items, folder, out)
    outputs.check(masks.values())

    found = survey(data, layout)
    splits, names = _split(found.found, seed), found.class_names
    settings: dict[str, Any] = {"RECIPE": folder.name, "SEED": seed, "TASK": layout.task}
    settings |= starter_settings(layout.task, found, splits["train"])
    lists = {f"{split.upper()}_FILE_LIST": str(out / f"{split}.txt") for split in splits}
    settings["DATASET"] = {"DATA_DIR": str(folder), **lists, **settings["DATASET"]}

    texts = {f"{split}.txt": _list_text(samples, folder, masks) for split, samples in splits.items()}
    texts["labels.txt"] = "".join(f"{name}\n" for name in names)
    if len(_config_text(settings).encode(errors="replace")) > MAX_CONFIG_BYTES // 2:
        del settings["DATASET"]["CLASS_NAMES"]  # a classifier also finds them in labels.txt
    texts["config.yaml"] = _config_text(settings)
    contents = {out / name: _encoded(text) for name, text in texts.items()}
    contents[out / _PREVIEW] = preview(found, layout.task)
    drawn = {masks[sample.item.image]: sample for sample in found.found if callable(sample.item.label)}
    _write_all(contents, drawn, outputs)
    for path in earlier - contents.keys() - drawn.keys():
        if outputs.is_ours(path):  # of a split or an image that the data no longer has
            path.unlink()
    counts = ", ".join(f"{len(samples)} {split}" for split, samples in splits.items())
    written = [*texts, *[f"{_MASKS}/"] * bool(drawn)]
    logger.info("Wrote %s in %s: %s, %d classes.", ", ".join(written), out, counts, len(names))
    logger.info("Look at %s to see whether the data was understood.", out / _PREVIEW)


def _mask_paths(items: list[Item], folder: Path, out: Path) -> dict[Path, Path]:
    """By image, where its mask goes if it has to be drawn."""
    images = [item.image for item in items if callable(item.label) and os.path.isfile(item.image)]  # noqa: PTH113
    uses = Counter(str(image.with_suffix("")).casefold() for image in images)
    paths = {}
    for image in images:
        name = image.stem if uses[str(image.with_suffix("")).casefold()] == 1 else image.name
        paths[image] = out / _MASKS / image.parent.relative_to(folder) / f"{name}.png"
    return paths


def _config_text(settings: dict[str, Any]) -> str:
    return yaml.dump(settings, Dumper=_ConfigDumper, sort_keys=False, allow_unicode=True)


def _split(items: list[Found], seed: int) -> dict[str, list[Found]]:
    """The data set's own split. Without a val split the test split stands in, or else a seeded draw."""
    splits: dict[str, list[Found]] = defaultdict(list)
    for found in items:
        splits[found.item.split or "train"].append(found)
    if "train" not in splits:
        splits = {"train": items}
    if "val" not in splits and "test" in splits:
        logger.info("The data has no val split, so its test split serves as one.")
        splits["val"] = splits.pop("test")
    if "val" not in splits:
        logger.info("The data has no val split, so %.0f%% were drawn with seed %d.", 100 * _VAL_SHARE, seed)
        drawn = _draw([found.item for found in splits["train"]], seed)
        splits["val"] = [found for found in splits["train"] if found.item in drawn]
        splits["train"] = [found for found in splits["train"] if found.item not in drawn]
    if not splits["val"]:
        raise UserError("Too few usable images: at least one is needed to train on, and one to evaluate on.")
    return {split: splits[split] for split in SPLITS if split in splits}


def _draw(items: list[Item], seed: int) -> set[Item]:
    """A share of the items; of each class, where an image has one."""
    groups, rng = defaultdict(list), random_stream(seed)
    for item in items:
        groups[item.label if isinstance(item.label, int) else None].append(item)
    return {
        group[index]
        for group in groups.values()
        if len(group) > 1
        for index in rng.permutation(len(group))[: max(1, round(_VAL_SHARE * len(group)))]
    }


def _list_text(samples: list[Found], folder: Path, masks: dict[Path, Path]) -> str:
    def spell(field: object) -> str:
        if not isinstance(field, Path):
            return str(field)
        if not field.is_relative_to(folder):
            return field.as_posix()
        name = field.relative_to(folder).as_posix()
        return name if name[0].isalnum() else f"./{name}"  # or it might read as a comment or a quote

    items = (sample.item for sample in samples)
    return "".join(f"{spell(item.image)} {spell(masks.get(item.image, item.label))}\n" for item in items)


def _encoded(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        near = error.object[max(error.start - 30, 0) : error.end + 10]
        raise UserError(f"A name is not UTF-8, near {near!a}. Rename it.") from None


def _write_all(contents: dict[Path, bytes], drawn: dict[Path, Found], outputs: Outputs) -> None:
    """The lists and the config appear together, and only after their masks."""

    def mask_file(path: Path) -> bytes:
        draw, size = drawn[path].item.label, drawn[path].size
        assert callable(draw)
        return encode_mask(draw(size))

    with ExitStack() as drafts:
        for path, content in contents.items():
            drafts.enter_context(outputs.writing(path)).write_bytes(content)
        for path, content in on_threads(mask_file, drawn, "Drawing the masks"):
            outputs.write(path, content)
