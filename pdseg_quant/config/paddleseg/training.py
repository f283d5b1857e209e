"""Translates the length of a run, the optimizer, the schedule and the losses."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from typing import Any

from pdseg_quant.config.components import (
    GRADIENT_CLIP,
    GROUP,
    LOSSES,
    REGISTERED,
    REQUIRED,
    SCHEDULES,
    Component,
    Fields,
    component,
    each_of,
    record,
)
from pdseg_quant.config.paddleseg.reading import Problems, own_or_as_is, type_of
from pdseg_quant.config.rules import COUNT, FLAG, FRACTION, POSITIVE, WEIGHT, list_of, optional, whole
from pdseg_quant.launcher import rank_count

log = logging.getLogger(__name__)

_ANY: Fields = {
    "weight_decay": (optional(WEIGHT), None),
    "grad_clip_cfg": (optional(GRADIENT_CLIP), None),
    "custom_cfg": (optional(each_of(record(GROUP))), None),
}
_ADAM: Fields = {
    **_ANY,
    "beta1": (FRACTION, 0.9),
    "beta2": (FRACTION, 0.999),
    "epsilon": (POSITIVE, 1e-8),
    "lazy_mode": (FLAG, False),  # only sparse gradients would tell
}
_OPTIMIZER = component(
    {
        "SGD": {**_ANY, "momentum": (FRACTION, 0), "use_nesterov": (FLAG, False)},
        "Momentum": {**_ANY, "momentum": (FRACTION, 0.9), "use_nesterov": (FLAG, False)},
        "Adam": _ADAM,
        "AdamW": {**_ADAM, "weight_decay": (WEIGHT, 0.01)},
    }
)
_SCHEDULE = component(
    {
        name: {
            **fields,
            "learning_rate": (optional(WEIGHT), None) if "values" in fields else (WEIGHT, REQUIRED),
        }
        for name, fields in SCHEDULES.items()
    }
)
_WITHOUT_EFFECT = {"data_format": "NCHW", "edge_label": False}  # a loss's arguments, at these values


def training_settings(settings: Mapping[str, Any], problems: Problems) -> dict[str, Any]:
    batch_size = problems.check(COUNT, settings.get("batch_size"), "batch_size") or 1
    iters = problems.check(whole(0), settings.get("iters"), "iters")
    return {
        "BATCH_SIZE": batch_size * rank_count(),
        **({"SOLVER.NUM_STEPS": iters} if iters else {"SOLVER.NUM_EPOCHS": 0}),
        "TRAIN.SNAPSHOT_STEPS": 1000,
        "TRAIN.KEEP_SNAPSHOTS": 5,
        **_optimizer(problems.section(settings, "optimizer"), problems),
        **_schedule(problems.section(settings, "lr_scheduler"), problems),
    }


def _optimizer(section: dict[str, Any] | None, problems: Problems) -> dict[str, Any]:
    if section is None:
        return {}
    section["type"] = {"sgd": "SGD", "adam": "Adam"}.get(type_of(section), section.get("type"))
    for group in section["custom_cfg"] if isinstance(section.get("custom_cfg"), list) else ():
        for name in sorted(map(str, group.keys() - GROUP.keys())) if isinstance(group, dict) else ():
            log.warning(f"optimizer.custom_cfg has {name}, which is ignored, as it is by PaddleSeg.")
            group.pop(name, None)
    if not (given := problems.check(_OPTIMIZER, section, "optimizer")):
        return {}
    values = {
        "WEIGHT_DECAY": given["weight_decay"] or 0,
        "GRADIENT_CLIP": given["grad_clip_cfg"],
        "GROUPS": given["custom_cfg"] or [],
    }
    if "momentum" in given:
        values |= {"OPTIMIZER": "sgd", "MOMENTUM": given["momentum"], "NESTEROV": given["use_nesterov"]}
    else:
        values |= {"OPTIMIZER": given["type"], "MOMENTUM": given["beta1"], "MOMENTUM2": given["beta2"]}
        values["EPSILON"] = given["epsilon"]
    return {f"SOLVER.{name}": value for name, value in values.items()}


def _schedule(section: Component | None, problems: Problems) -> dict[str, Any]:
    if section is None or not (given := problems.check(_SCHEDULE, section, "lr_scheduler")):
        return {}
    rate = given.pop("learning_rate")
    return {"SOLVER.LR": next(iter(given["values"]), 0) if rate is None else rate, "SOLVER.SCHEDULE": given}


def loss_settings(settings: Mapping[str, Any], ignore_index: int, problems: Problems) -> dict[str, Any]:
    section, before = problems.section(settings, "loss"), len(problems)
    heads = [] if section is None else list(_weighted(section, "types", "loss", problems))
    losses = [list(_terms(spec, 1.0, place, ignore_index, problems)) for spec, _, place in heads]
    if len(problems) > before:  # the network still has these heads, and can be evaluated
        losses = [[{"type": "CrossEntropyLoss"}]] * len(heads)
    return {"SOLVER.HEAD_LOSSES": losses, "MODEL.MULTI_LOSS_WEIGHT": [coef for _, coef, _ in heads] or [1.0]}


def _weighted(
    section: Component, key: str, place: str, problems: Problems
) -> Iterator[tuple[Any, float, str]]:
    """Each loss of a list, with its coefficient and its place. One loss may serve all coefficients."""
    specs, coefs = section.get(key), problems.check(list_of(WEIGHT), section.get("coef"), f"{place}.coef")
    if not isinstance(specs, list) or not specs:
        problems.append(f"{place}.{key} must be a list of losses, not {specs!r:.100}.")
    elif coefs is not None and (len(specs) not in (1, len(coefs)) or not coefs):
        problems.append(f"{place} has {len(specs)} {key}, but {len(coefs)} of coef.")
    else:
        for index, coef in enumerate(coefs or ()):
            yield specs[index % len(specs)], coef, f"{place}.{key}[{index % len(specs)}]"


def _terms(spec: Any, coef: float, place: str, ignore_index: int, problems: Problems) -> Iterator[Component]:
    spec = own_or_as_is(spec, "LOSSES")
    if type_of(spec) == "MixedLoss":
        for inner, share, inner_place in _weighted(spec, "losses", place, problems):
            yield from _terms(inner, coef * share, inner_place, ignore_index, problems)
        return
    if type_of(spec) == "SemanticConnectivityLoss":
        log.warning(
            "SemanticConnectivityLoss is computed on an argmax, so in PaddleSeg it trains nothing. It is "
            "left out of the printed loss."
        )
        return
    if isinstance(spec, dict):
        if spec.get("ignore_index", ignore_index) != ignore_index:
            problems.append(
                f"{place}.ignore_index is {spec['ignore_index']}, but the data's is {ignore_index}."
            )
        known = _WITHOUT_EFFECT | {name: spec.get(name) for name in ("ignore_index", "num_class")}
        spec = {name: value for name, value in spec.items() if (name, value) not in known.items()}
        if spec.get("type") == REGISTERED and ignore_index != 255:
            spec["arguments"].setdefault("ignore_index", ignore_index)
    if term := problems.check(component(LOSSES), spec, place):
        yield term | {"coef": coef}
