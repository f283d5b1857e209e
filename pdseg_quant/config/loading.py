"""Defaults, then the file, then the overrides."""

from __future__ import annotations

import ast
import copy
import difflib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from yacs.config import CfgNode

from pdseg_quant.config.components import Faults
from pdseg_quant.config.keys import KEYS, UNUSED_LEGACY_KEYS
from pdseg_quant.config.model_files import MODEL_FILE_DEFAULTS, is_model_file
from pdseg_quant.config.paddleseg.files import is_paddleseg, read_config
from pdseg_quant.config.paddleseg.translation import ModelCheck, translate
from pdseg_quant.config.validation import DERIVED_KEYS, complete
from pdseg_quant.config.yaml_file import read_settings
from pdseg_quant.errors import UserError

Overrides = Mapping[str, Any] | Sequence[Any]

_WEIGHTS = "model.pdparams"
_NAMES = [*KEYS, *UNUSED_LEGACY_KEYS]
_GROUPS = {name.rsplit(".", cut)[0] for name in _NAMES for cut in range(1, name.count(".") + 1)}


def load_config(path: str | os.PathLike[str] | None = None, overrides: Overrides = ()) -> CfgNode:
    """Read and validate a config. `overrides` is `{KEY: value}` or `[KEY, value, ...]`, with dotted keys."""
    if path is None:
        return _build({}, overrides)
    if is_paddleseg(path := Path(path)):
        return load_paddleseg_config(path, overrides=overrides)
    return _build({"RECIPE": path.stem, **checked_settings(read_settings(path), str(path))}, overrides)


def load_paddleseg_config(
    path: Path,
    opts: Sequence[str] = (),
    overrides: Overrides = (),
    trains: bool = True,
    check_model: ModelCheck | None = None,
) -> CfgNode:
    """A PaddleSeg 2.x config. `opts` change its own keys, as in `iters=500`, and `overrides` then ours."""
    translated = translate(read_config(path, opts), path, trains, check_model)
    changed = checked_settings(_as_mapping(overrides), "the overrides")
    for key in changed.keys() & {"TRAIN.PRETRAINED_MODEL_DIR", "TEST.TEST_MODEL"}:
        changed[key] = weights_or_checkpoint(changed[key])
    return _build({"RECIPE": path.stem, **checked_settings(translated, str(path))}, changed)


def with_overrides(cfg: CfgNode, overrides: Overrides) -> CfgNode:
    return _build(
        {name: value for name, value in flatten(cfg).items() if name not in DERIVED_KEYS}, overrides
    )


def on_device(cfg: CfgNode, use_gpu: bool) -> CfgNode:
    """Legacy's --use_gpu is DEVICE gpu."""
    return with_overrides(cfg, {"DEVICE": "gpu"}) if use_gpu else cfg


def as_settings(overrides: Overrides) -> dict[str, Any]:
    """`{dotted key: value}`, unchecked."""
    return dict(_leaves(_as_mapping(overrides)))


def flatten(cfg: Mapping[str, Any]) -> dict[str, Any]:
    """The config as `{dotted key: value}`."""
    return {
        name: json.loads(json.dumps(value)) if isinstance(value, CfgNode) else value
        for name, value in _leaves(cfg)
    }


def weights_or_checkpoint(source: str) -> str:
    """PaddleSeg's users name `FOLDER/model.pdparams` or `FOLDER`, whoever wrote that folder."""
    path = Path(source).expanduser()
    if path.name == _WEIGHTS and not path.exists() and path.with_name("manifest.json").is_file():
        return str(path.parent)
    is_theirs = source and (path / _WEIGHTS).is_file() and not (path / "manifest.json").exists()
    return str(path / _WEIGHTS) if is_theirs else source


def _build(stated: dict[str, Any], overrides: Overrides) -> CfgNode:
    changed = checked_settings(_as_mapping(overrides), "the overrides")
    task = (stated | changed).get("TASK", KEYS["TASK"].default)
    values = {name: key.default_for(task) for name, key in KEYS.items()}
    if is_model_file((stated | changed).get("TRAIN.PRETRAINED_MODEL_DIR", "")):
        values |= MODEL_FILE_DEFAULTS
    values |= stated
    # Whoever overrides SOLVER.LR means it, also in a recipe that has another rate for QAT.
    outranked = {f"QUANT.{name}": None for name in ("LR", "NUM_EPOCHS") if f"SOLVER.{name}" in changed}
    if "SOLVER.NUM_EPOCHS" in changed:
        outranked["SOLVER.NUM_STEPS"] = None
    tree: dict[str, Any] = {}
    for name, value in complete(copy.deepcopy(values | outranked | changed)).items():
        *groups, leaf = name.split(".")
        branch = tree
        for group in groups:
            branch = branch.setdefault(group, {})
        branch[leaf] = value
    cfg = CfgNode(tree)
    cfg.freeze()
    return cfg


def _as_mapping(overrides: Overrides) -> Mapping[str, Any]:
    if isinstance(overrides, Mapping):
        return overrides
    if len(overrides) % 2:
        raise UserError(
            f"Overrides come in pairs, KEY VALUE, but there are {len(overrides)} words: "
            f"{' '.join(map(str, overrides))}. Quote a value that has spaces, as in '(512, 512)'."
        )
    return dict(zip(overrides[::2], overrides[1::2], strict=True))


def _leaves(tree: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        name = prefix + str(key).strip().upper()
        if name not in _GROUPS:
            yield name, value
        elif isinstance(value, Mapping):
            yield from _leaves(value, name + ".")
        elif value is not None:
            example = next(known for known in _NAMES if known.startswith(name + "."))
            raise UserError(f"{name} is a group and cannot be {value!r}. Set a key in it, such as {example}.")


def checked_settings(settings: Mapping[Any, Any], source: str) -> dict[str, Any]:
    values = {}
    for name, value in _leaves(settings):
        if name in UNUSED_LEGACY_KEYS:
            if _literal(value) != UNUSED_LEGACY_KEYS[name]:
                raise UserError(f"{name} in {source} would have no effect in pdseg-quant. Remove it.")
            continue
        if name not in KEYS:
            raise UserError(f"Unknown key {name} in {source}. Did you mean {_nearest(name)}?")
        values[name] = checked_value(name, value, source)
    return values


def checked_value(name: str, value: Any, source: str) -> Any:
    rule = KEYS[name].rule
    parsed = _literal(value)
    if rule.takes_text and isinstance(value, str) and not isinstance(parsed, str):
        parsed = value
    try:
        return rule.normalize(parsed)
    except Faults as faults:
        raise UserError("\n".join(f"In {source}, {name}{fault}" for fault in faults.args)) from None
    except ValueError:
        raise UserError(f"{name} in {source} must be {rule.expects}, not {value!r:.200}.") from None


def _literal(value: Any) -> Any:
    """As in legacy configs, a string that spells a Python literal is that literal: `(769, 769)`, `1e-4`."""
    if not isinstance(value, str):
        return value
    try:
        return ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return value


def _nearest(name: str) -> str:
    leaf = name.rsplit(".", 1)[-1]
    misplaced = [known for known in KEYS if known.rsplit(".", 1)[-1] == leaf]
    return difflib.get_close_matches(name, misplaced or [*KEYS, *_GROUPS], n=1, cutoff=0)[0]
