"""Translates the data sets, their transforms and `test_config`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from pdseg_quant.config.components import (
    REGISTERED,
    REQUIRED,
    SIZINGS,
    TESTING,
    TRANSFORMS,
    Component,
    Fields,
    component,
    record,
)
from pdseg_quant.config.named_sets import NAMED_SETS
from pdseg_quant.config.paddleseg.reading import Problems, own_or_as_is, type_of
from pdseg_quant.config.rules import FLAG, FRACTION, POSITIVE, TEXT, list_of, one_of, optional, whole

_LISTED_MODES = ("train", "val", "test")
_COMMON: Fields = {"dataset_root": (TEXT, REQUIRED), "edge": (FLAG, False)}  # only refused losses read edges
_DATA_SET = component(
    {
        "Dataset": {
            **_COMMON,
            "mode": (one_of(*_LISTED_MODES), REQUIRED),
            "num_classes": (whole(2, 255), REQUIRED),
            "img_channels": (one_of(1, 3), 3),
            **{f"{mode}_path": (TEXT, "") for mode in _LISTED_MODES},
            "separator": (TEXT, " "),
            "ignore_index": (whole(0, 255), 255),
        },
        **{name: {**_COMMON, "mode": (one_of(*each.modes), "train")} for name, each in NAMED_SETS.items()},
    }
)
NORMALIZE: Fields = {"mean": (list_of(FRACTION, (1, 3)), [0.5]), "std": (list_of(POSITIVE, (1, 3)), [0.5])}
_RAW_PIXELS = {"MEAN": [0.0] * 3, "STD": [1 / 255] * 3}
_TEST_CONFIG = record({**TESTING, "aug_eval": (FLAG, False), "is_slide": (FLAG, False)})
_SIZE_ARGUMENTS = ("crop_size", "target_size", "size")
_KEEP_SIZE = ("Flip", "Distort", "Noise", "Blur", "ScaleAspect", REGISTERED)
_AFTER_NORMALIZE = (
    "Resize",
    "LimitLong",
    "RandomHorizontalFlip",
    "RandomVerticalFlip",
)  # these commute with it
_USUAL_SIZE = [512, 512]


class Transforms(NamedTuple):
    steps: list[Component]  # without Normalize
    normalization: dict[str, list[float]]  # MEAN and STD


def data_settings(settings: Mapping[str, Any], problems: Problems, in_training: Problems) -> dict[str, Any]:
    """`in_training` gets the problems that only training has."""
    sections = {"train": in_training.section(settings, "train_dataset")}
    if settings.get("val_dataset") is not None:
        sections["val"] = problems.section(settings, "val_dataset")
    values: dict[str, Any] = {"AUG.AUG_METHOD": "stepscaling"}
    transforms = {}
    for split, section in sections.items():
        if section is not None:
            place, listed = f"{split}_dataset", section.pop("transforms", None)
            found = _data_set(section, split, problems)
            problems += [
                f"train_dataset and val_dataset differ in {key}: {values[key]!r:.80} and {value!r:.80}. They "
                "must agree."
                for key, value in found.items()
                if values.get(key, value) != value and key != "DATASET.SEPARATOR"  # any separator is read
            ]
            values = found | values
            table, noted = (TRANSFORMS, in_training) if split == "train" else (SIZINGS, problems)
            transforms[split] = read_transforms(listed, table, f"{place}.transforms", noted)
    train, val = (transforms.get(split) for split in ("train", "val"))
    if train and val and train.normalization != val.normalization:
        in_training.append(
            f"train_dataset is normalized with {train.normalization}, but val_dataset with "
            f"{val.normalization}. They must agree."
        )
    protocol = {
        "transforms": val.steps if val else [],
        **_testing(settings.get("test_config") or {}, problems),
    }
    eval_size = protocol.get("crop_size") or stated_size(protocol["transforms"])
    crop_size = _training_size(train.steps, values, in_training) if train else None
    return {
        "AUG.TO_RGB": True,
        **values,
        **(val or train or Transforms([], {})).normalization,
        "AUG.STEPS": train.steps if train else [],
        "TEST.PROTOCOL": protocol,
        "TRAIN_CROP_SIZE": crop_size or eval_size or _USUAL_SIZE,
        "EVAL_CROP_SIZE": eval_size or crop_size or _USUAL_SIZE,
    }


def _data_set(section: Component, split: str, problems: Problems) -> dict[str, Any]:
    if not (given := problems.check(_DATA_SET, section, f"{split}_dataset")):
        return {}
    root, mode, label_map = Path(given["dataset_root"]), given["mode"], None
    if named := NAMED_SETS.get(given["type"]):
        samples = named.modes[mode]
        listed = str(root / samples) if isinstance(samples, str) else f"{given['type']}:{mode}"
        given |= {"num_classes": named.classes, "img_channels": 3, "separator": " ", "ignore_index": 255}
        if first := named.first_class:
            label_map = dict.fromkeys(range(first), 255) | {first + i: i for i in range(named.classes)}
    elif not (listed := given[f"{mode}_path"]):
        problems.append(f"{split}_dataset has the mode {mode}, but no {mode}_path.")
    return {
        f"DATASET.{split.upper()}_FILE_LIST": listed,
        "DATASET.DATA_DIR": str(root),
        "DATASET.NUM_CLASSES": given["num_classes"],
        "DATASET.SEPARATOR": given["separator"],
        "DATASET.IGNORE_INDEX": given["ignore_index"],
        "DATASET.LABEL_MAP": label_map,
        "DATASET.IMAGE_TYPE": "rgb" if given["img_channels"] == 3 else "mono",
        "AUG.TO_RGB": given["img_channels"] == 3,
    }


def read_transforms(
    listed: Any, table: Mapping[str, Fields], place: str, problems: Problems
) -> Transforms | None:
    if not isinstance(listed, list):
        problems.append(f"{place} must be a list, not {listed!r:.100}.")
        return None
    rule, before = component({**table, "Normalize": NORMALIZE}), len(problems)
    steps, normalization = [], None
    for index, spec in enumerate(listed):
        spec = own_or_as_is(spec, "TRANSFORMS") if REGISTERED in table else spec
        step = problems.check(rule, spec, f"{place}[{index}]")
        if step and normalization and not type_of(spec).startswith(_AFTER_NORMALIZE):
            problems.append(
                f"{place}[{index}] is {step.get('name', step['type'])}, which must precede Normalize."
            )
        elif step and step["type"] == "Normalize":
            normalization = {name.upper(): (step[name] * 3)[:3] for name in NORMALIZE}
        elif step:
            steps.append(step)
    return Transforms(steps, normalization or _RAW_PIXELS) if len(problems) == before else None


def stated_size(steps: list[Component]) -> list[int] | None:
    """The size that these steps give every image, if they give one."""
    for step in reversed(steps):
        size = next((step[name] for name in _SIZE_ARGUMENTS if name in step), None)
        if size and not step.get("keep_ratio"):
            divisor = step.get("size_divisor") or 1
            return [-(-side // divisor) * divisor for side in size]
        if not step["type"].endswith(_KEEP_SIZE):
            break
    return None


def _training_size(steps: list[Component], values: Mapping[str, Any], problems: Problems) -> list[int] | None:
    if size := stated_size(steps):
        return size
    if all(step["type"].endswith(_KEEP_SIZE) for step in steps):
        try:  # a batch then needs images of one size, so the first speaks for all
            with Path(values["DATASET.TRAIN_FILE_LIST"]).open(encoding="utf-8-sig") as file:
                name = file.readline(10_000).strip().split(values["DATASET.SEPARATOR"])[0]
            with Image.open(Path(values["DATASET.DATA_DIR"], name)) as image:
                return list(image.size)
        except (KeyError, OSError, ValueError) as error:
            problems.append(f"train_dataset.transforms set no size, nor can the first image tell it: {error}")
            return None
    problems.append(
        "train_dataset.transforms give images of many sizes, and training needs one. End them with "
        "RandomPaddingCrop or Resize."
    )
    return None


def _testing(section: Any, problems: Problems) -> dict[str, Any]:
    given = problems.check(optional(_TEST_CONFIG), section, "test_config") or {}
    if given and given["is_slide"] and not (given["crop_size"] and given["stride"]):
        problems.append("test_config.is_slide needs crop_size and stride.")
    switches = {
        "aug_eval": ("scales", "flip_horizontal", "flip_vertical"),
        "is_slide": ("crop_size", "stride"),
    }
    off = {name for switch, names in switches.items() if not given.get(switch) for name in names}
    return {name: given[name] for name in TESTING if name in given and name not in off}
