"""Settings that name a component and its arguments, as in `{type: Resize, target_size: [512, 512]}`.

The names, arguments and defaults are PaddleSeg 2.x's. A rule fills in the defaults, and names every fault.

To add a transform, loss or schedule, put its arguments here, and its code in `data/transforms.py`,
`tasks/losses/heads.py` or `engine/schedule.py`.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

from pdseg_quant.config.rules import (
    COUNT,
    FLAG,
    FRACTION,
    MAX_SIDE,
    POSITIVE,
    TEXT,
    WEIGHT,
    Rule,
    either,
    list_of,
    number,
    one_of,
    optional,
    whole,
)

Component = Mapping[str, Any]
Fields = Mapping[str, tuple[Rule, Any]]  # each argument's rule and default
REQUIRED = object()
REGISTERED = "Registered"  # a user's own class, which their script has added to PaddleSeg's managers


class Faults(ValueError):
    """Its arguments say what is wrong with a value, each starting with the place: `.size must be ...`."""


def checked(rule: Rule, value: Any, place: str) -> Any:
    try:
        return rule.normalize(value)
    except Faults as faults:
        raise Faults(*(place + fault for fault in faults.args)) from None
    except ValueError:
        raise Faults(f"{place} must be {rule.expects}, not {value!r:.100}.") from None


def _all_checked(entries: Iterable[tuple[Rule, Any, str]], faults: list[str]) -> list[Any]:
    results = []
    for entry in entries:
        try:
            results.append(checked(*entry))
        except Faults as more:
            faults += more.args
    if faults:
        raise Faults(*faults)
    return results


def record(fields: Fields) -> Rule:
    def normalize(value: Any) -> dict[str, Any]:
        if not isinstance(value, Mapping):
            raise ValueError(value)
        faults = [
            f".{name} is not supported. It takes {', '.join(fields) or 'nothing'}."
            for name in value
            if name not in fields
        ]
        given = {name: value.get(name, default) for name, (_, default) in fields.items()}
        faults += [f".{name} is missing." for name in given if given[name] is REQUIRED]
        entries = ((fields[name][0], v, f".{name}") for name, v in given.items() if v is not REQUIRED)
        return dict(zip(given, _all_checked(entries, faults), strict=True))

    return Rule(f"a mapping of {', '.join(fields)}", normalize)


def component(table: Mapping[str, Fields], tag: str = "type") -> Rule:
    def normalize(value: Any) -> dict[str, Any]:
        if not isinstance(value, Mapping) or not isinstance(kind := value.get(tag), str):
            raise ValueError(value)
        if kind not in table:
            known = ", ".join(sorted(table.keys() - {REGISTERED}))
            raise Faults(f" is {kind}, which is not supported. Those that are: {known}.")
        arguments = {name: each for name, each in value.items() if name != tag}
        return {tag: kind, **checked(record(table[kind]), arguments, f" ({kind})")}

    return Rule(f"a mapping with a `{tag}`", normalize)


def each_of(item: Rule) -> Rule:
    def normalize(value: Any) -> list[Any]:
        if not isinstance(value, list | tuple):
            raise ValueError(value)
        return _all_checked(((item, each, f"[{index}]") for index, each in enumerate(value)), [])

    return Rule(f"a list, each item {item.expects}", normalize)


def arguments_of(spec: Component) -> dict[str, Any]:
    return {name: value for name, value in spec.items() if name != "type"}


def _plain(value: Any) -> dict[str, Any]:
    try:
        return dict(json.loads(json.dumps({**value})))
    except TypeError:
        raise ValueError(value) from None


MAPPING = Rule("a mapping of plain values", _plain)
PAIR = list_of(whole(1, MAX_SIDE), (2,))
_SIDE = whole(1, MAX_SIDE)
_OWN: Fields = {"name": (TEXT, REQUIRED), "arguments": (MAPPING, {})}
# None: the colour of MEAN for the image, and DATASET.IGNORE_INDEX for the mask.
_FILL: Fields = {
    "im_padding_value": (optional(number(-math.inf)), 127.5),
    "label_padding_value": (optional(whole(0, 255)), None),
}
INTERPOLATIONS = ("nearest", "linear", "cubic", "area", "lanczos4")


def _resize(*interpolations: str) -> Fields:
    return {
        "target_size": (PAIR, [512, 512]),
        "keep_ratio": (FLAG, False),
        "size_divisor": (optional(_SIDE), None),
        "interp": (one_of(*interpolations), "linear"),
    }


# Those that evaluation can undo.
SIZINGS: dict[str, Fields] = {
    "Resize": _resize(*INTERPOLATIONS),
    "ResizeByLong": {"long_size": (_SIDE, REQUIRED)},
    "ResizeByShort": {"short_size": (_SIDE, REQUIRED), "max_size": (POSITIVE, 1e10)},
    "LimitLong": {"max_long": (optional(_SIDE), None), "min_long": (optional(_SIDE), None)},
    "Padding": {"target_size": (PAIR, REQUIRED), **_FILL},
    "PaddingByAspectRatio": {"aspect_ratio": (POSITIVE, 1), **_FILL},
}
TRANSFORMS: dict[str, Fields] = {
    **SIZINGS,
    "Resize": _resize(*INTERPOLATIONS, "random"),
    "ResizeRangeScaling": {"min_value": (_SIDE, 400), "max_value": (_SIDE, 600)},
    "ResizeStepScaling": {
        "min_scale_factor": (POSITIVE, 0.75),
        "max_scale_factor": (POSITIVE, 1.25),
        "scale_step_size": (WEIGHT, 0.25),
    },
    "ScalePadding": {"target_size": (PAIR, [512, 512]), **_FILL},
    "RandomPaddingCrop": {
        "crop_size": (PAIR, [512, 512]),
        **_FILL,
        "category_max_ratio": (POSITIVE, 1.0),
        "ignore_index": (whole(0, 255), 255),
        "loop_times": (whole(1, 1000), 10),
    },
    "RandomCenterCrop": {"retain_ratio": (list_of(FRACTION, (2,)), [0.5, 0.5])},
    "RandomScaleAspect": {"min_scale": (FRACTION, 0.5), "aspect_ratio": (FRACTION, 0.33)},
    "RandomHorizontalFlip": {"prob": (FRACTION, 0.5)},
    "RandomVerticalFlip": {"prob": (FRACTION, 0.1)},
    "RandomRotation": {"max_rotation": (number(0, 360), 15), **_FILL},
    "RandomAffine": {
        "size": (PAIR, [224, 224]),
        "translation_offset": (WEIGHT, 0),
        "max_rotation": (number(0, 360), 15),
        "min_scale_factor": (POSITIVE, 0.75),
        "max_scale_factor": (POSITIVE, 1.25),
        **_FILL,
        "im_padding_value": (_FILL["im_padding_value"][0], 128),
    },
    "RandomNoise": {"prob": (FRACTION, 0.5), "max_sigma": (WEIGHT, 10)},
    "RandomBlur": {
        "prob": (FRACTION, 0.1),
        "blur_type": (one_of("gaussian", "median", "blur", "random"), "gaussian"),
    },
    "RandomDistort": {
        f"{name}_{part}": field
        for name, extent, chance in (
            *((name, 0.5, 0.5) for name in ("brightness", "contrast", "saturation")),
            ("hue", 18, 0.5),
            ("sharpness", 0.5, 0),
        )
        for part, field in (("range", (WEIGHT, extent)), ("prob", (FRACTION, chance)))
    },
    REGISTERED: _OWN,
}

_CLASS_WEIGHTS = (optional(list_of(WEIGHT)), None)
_LOSSES: dict[str, Fields] = {
    "CrossEntropyLoss": {
        "weight": _CLASS_WEIGHTS,
        "top_k_percent_pixels": (FRACTION, 1.0),
        "avg_non_ignore": (FLAG, True),
    },
    "OhemCrossEntropyLoss": {"thresh": (FRACTION, 0.7), "min_kept": (whole(0, 2**28), 10000)},
    "BootstrappedCrossEntropyLoss": {
        "min_K": (COUNT, REQUIRED),
        "loss_th": (WEIGHT, REQUIRED),
        "weight": _CLASS_WEIGHTS,
    },
    "BCELoss": {
        "weight": (optional(one_of("dynamic")), None),
        "pos_weight": (optional(either(one_of("dynamic"), POSITIVE)), None),
    },
    "DiceLoss": {"weight": _CLASS_WEIGHTS, "smooth": (WEIGHT, 1.0)},
    "FocalLoss": {"alpha": (FRACTION, 0.25), "gamma": (WEIGHT, 2.0)},
    "MultiClassFocalLoss": {"alpha": (WEIGHT, 1.0), "gamma": (WEIGHT, 2.0)},
    "LovaszSoftmaxLoss": {"classes": (one_of("present", "all"), "present")},
    "LovaszHingeLoss": {},
    "DetailAggregateLoss": {},
    REGISTERED: _OWN,
}
LOSSES: dict[str, Fields] = {name: {"coef": (WEIGHT, 1.0), **fields} for name, fields in _LOSSES.items()}

_DECAYS: dict[str, Fields] = {
    "PolynomialDecay": {
        "decay_steps": (optional(COUNT), None),  # None: what the warm-up leaves of the run
        "end_lr": (WEIGHT, 1e-4),
        "power": (WEIGHT, 1.0),
        "cycle": (FLAG, False),
    },
    # SOLVER.LR is the first value, and the others keep their ratio to it.
    "PiecewiseDecay": {"boundaries": (list_of(whole(0)), REQUIRED), "values": (list_of(POSITIVE), REQUIRED)},
    "StepDecay": {"step_size": (COUNT, REQUIRED), "gamma": (FRACTION, 0.1)},
    "MultiStepDecay": {"milestones": (list_of(whole(0)), REQUIRED), "gamma": (FRACTION, 0.1)},
    "ExponentialDecay": {"gamma": (FRACTION, REQUIRED)},
    "NaturalExpDecay": {"gamma": (WEIGHT, REQUIRED)},
    "InverseTimeDecay": {"gamma": (WEIGHT, REQUIRED)},
    "CosineAnnealingDecay": {"T_max": (COUNT, REQUIRED), "eta_min": (WEIGHT, 0)},
}
SCHEDULES: dict[str, Fields] = {
    name: {**fields, "warmup_iters": (whole(0), 0), "warmup_start_lr": (WEIGHT, 0)}
    for name, fields in _DECAYS.items()
}

GRADIENT_CLIP = component(
    {
        "ClipGradByValue": {"max": (number(-math.inf), REQUIRED), "min": (optional(number(-math.inf)), None)},
        "ClipGradByNorm": {"clip_norm": (POSITIVE, REQUIRED)},
        "ClipGradByGlobalNorm": {"clip_norm": (POSITIVE, REQUIRED)},
    },
    tag="name",
)
GROUP: Fields = {
    "name": (TEXT, REQUIRED),
    "lr_mult": (WEIGHT, 1.0),
    "weight_decay_mult": (optional(WEIGHT), None),
}
TESTING: Fields = {
    "scales": (list_of(number(0.05, 8)), [1.0]),
    "flip_horizontal": (FLAG, False),
    "flip_vertical": (FLAG, False),
    "crop_size": (optional(PAIR), None),  # of a sliding window
    "stride": (optional(PAIR), None),
    "auc_roc": (FLAG, False),
}
PROTOCOL = record({"transforms": (each_of(component(SIZINGS)), []), **TESTING})
