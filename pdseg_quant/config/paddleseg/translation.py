"""A PaddleSeg 2.x config, or the deploy.yaml of its export, as our keys."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from pdseg_quant.config.components import MAPPING, SIZINGS, Component
from pdseg_quant.config.paddleseg.data import data_settings, read_transforms, stated_size
from pdseg_quant.config.paddleseg.reading import Problems
from pdseg_quant.config.paddleseg.training import loss_settings, training_settings
from pdseg_quant.config.yaml_file import read_settings
from pdseg_quant.errors import UserError

log = logging.getLogger(__name__)

# What the `paddleseg` package cannot build of a `model`, given whether it is to be trained.
ModelCheck = Callable[[Component, bool], Iterable[str]]

_SECTIONS = {
    *("batch_size", "iters", "model", "loss", "optimizer", "lr_scheduler"),
    *("train_dataset", "val_dataset", "test_config", "to_static_training"),
}
_PREDICTING_HEADS = {"BiseNetV1": 2}  # in paddleseg 2.8.0, where it is not the first
_EXPORT = {
    "FREEZE.OUTPUT_OP": "argmax",
    "FREEZE.MODEL_FILENAME": "model.pdmodel",
    "FREEZE.PARAMS_FILENAME": "model.pdiparams",
}


def translate(
    settings: Mapping[str, Any], source: object, trains: bool = True, check_model: ModelCheck | None = None
) -> dict[str, Any]:
    """Raise one UserError for all that cannot be honoured. Unless it `trains`, training's faults pass."""
    problems = Problems()
    trains = trains and settings.get("iters") != 0
    in_training = problems if trains else Problems()
    values = data_settings(settings, problems, in_training)
    values |= training_settings(settings, in_training)
    values |= loss_settings(settings, values.get("DATASET.IGNORE_INDEX", 255), in_training)
    values |= _model_settings(settings, values, problems)
    if check_model and "MODEL.PADDLESEG" in values:
        problems += check_model(values["MODEL.PADDLESEG"], trains)
    _refuse(problems, source)
    if unused := sorted(map(str, settings.keys() - _SECTIONS)):
        log.warning(f"{source} has {', '.join(unused)}, which is ignored, as it is by PaddleSeg's training.")
    return values | _EXPORT | {"FREEZE.SAVE_DIR": "output/inference_model"}


def exported_settings(path: Path) -> tuple[Path, dict[str, Any]] | None:
    """For a folder that PaddleSeg exported, or its deploy.yaml: the model file, and how it is fed."""
    file = path / "deploy.yaml" if path.is_dir() else path
    if file.suffix.lower() not in (".yaml", ".yml") or not file.is_file():
        return None
    if not isinstance(deploy := read_settings(file).get("Deploy"), dict):
        return None
    problems = Problems()
    listed = deploy.get("transforms") or [{"type": "Normalize"}]
    transforms = read_transforms(listed, SIZINGS, "Deploy.transforms", problems)
    model = file.with_name(Path(str(deploy.get("model"))).name)
    if not model.is_file() and not (model := model.with_suffix(".json")).is_file():  # as Paddle 3 saves it
        problems.append(f"Deploy.model is {deploy.get('model')}, which is not beside it.")
    _refuse(problems, file)
    assert transforms
    shape = deploy.get("input_shape")
    shape = shape if isinstance(shape, list) and len(shape) == 4 else [None] * 4
    fixed = [shape[3], shape[2]] if all(isinstance(side, int) and side > 0 for side in shape[2:]) else None
    size = fixed or stated_size(transforms.steps)
    return model, {
        **_EXPORT,
        **transforms.normalization,
        **({"DATASET.IMAGE_TYPE": "mono"} if shape[1] == 1 else {"AUG.TO_RGB": True}),
        **({"EVAL_CROP_SIZE": tuple(size)} if size else {}),
        "AUG.AUG_METHOD": "stepscaling",
        "TEST.PROTOCOL": {"transforms": transforms.steps},
        "FREEZE.OUTPUT_OP": deploy.get("output_op", "argmax"),
    }


def _refuse(problems: Problems, source: object) -> None:
    if problems:
        lines = "".join(f"\n  {problem}" for problem in dict.fromkeys(problems))
        raise UserError(f"{source} cannot be run as it is:{lines}")


def _model_settings(
    settings: Mapping[str, Any], data: Mapping[str, Any], problems: Problems
) -> dict[str, Any]:
    section = problems.section(settings, "model")
    if section is None or (model := problems.check(MAPPING, section, "model")) is None:
        return {}
    if not isinstance(model.get("type"), str):
        problems.append("model has no type.")
        return {}
    classes = data.get("DATASET.NUM_CLASSES", model.get("num_classes"))  # one for export may have no data
    if classes and model.setdefault("num_classes", classes) != classes:
        problems.append(f"model.num_classes is {model['num_classes']}, but train_dataset has {classes}.")
    first = model["backbone"] if isinstance(model.get("backbone"), dict) else model
    channels = 1 if data.get("DATASET.IMAGE_TYPE") == "mono" else 3
    if channels != 3:
        first.setdefault("in_channels", channels)
    if first.get("in_channels", channels) != channels:
        problems.append(f"The model's in_channels is {first['in_channels']}, but the images have {channels}.")
    if model.get("data_format", "NCHW") != "NCHW":
        problems.append("model.data_format must be NCHW. The weights are the same in both layouts.")
    parts = _take_pretrained(model, "")
    values = {"MODEL.MODEL_NAME": model["type"], "MODEL.PADDLESEG": model, "TRAIN.PRETRAINED_PARTS": parts}
    values["MODEL.PREDICTING_HEAD"] = _PREDICTING_HEADS.get(model["type"], 0)
    return values | ({"DATASET.NUM_CLASSES": classes} if classes else {})


def _take_pretrained(spec: dict[str, Any], prefix: str) -> list[dict[str, str]]:
    """Remove each `pretrained`, which the package would download and unpickle. The outermost comes first."""
    source = spec.pop("pretrained", None)
    parts = [{"prefix": prefix, "source": str(source)}] if source and str(source).lower() != "none" else []
    for name, value in spec.items():
        for index, inner in enumerate(value) if isinstance(value, list) else [(None, value)]:
            if isinstance(inner, dict) and "type" in inner:
                parts += _take_pretrained(inner, f"{prefix}{name}." + ("" if index is None else f"{index}."))
    return parts
