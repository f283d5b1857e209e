"""A PaddleSeg 2.x config as one mapping: its `_base_` files merged in, and `--opts` applied."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pdseg_quant.config.yaml_file import read_settings
from pdseg_quant.errors import UserError

Settings = dict[str, Any]
_MARKS = {"_base_", "train_dataset", "val_dataset", "lr_scheduler", "iters"}
_INHERITED = "_inherited_"
_MOST_FILES = 100


def is_paddleseg(path: Path) -> bool:
    return bool(_MARKS & read_settings(path, last_wins=True).keys())


def read_config(path: Path, opts: Iterable[str] = ()) -> Settings:
    settings = _without_marks(_with_bases(path, []))
    for opt in opts:
        _apply(settings, opt)
    return settings


def _with_bases(path: Path, opened: list[Path]) -> Settings:
    opened.append(path)
    if len(opened) > _MOST_FILES:
        raise UserError(f"{opened[0]} reads over {_MOST_FILES} `_base_` files. Does {path} include itself?")
    settings = read_settings(path, last_wins=True)
    bases = settings.pop("_base_", [])
    for name in bases if isinstance(bases, list) else [bases]:
        if not (base := path.parent / str(name).replace("\\", "/")).is_file():
            raise UserError(f"{path} has the `_base_` {name}, but {base} does not exist. Copy it there.")
        settings = _merged(settings, _with_bases(base, opened))
    return settings


def _merged(own: Any, base: Any) -> Any:
    if not (isinstance(own, dict) and isinstance(base, dict)):
        return own
    if not own.get(_INHERITED, True):
        return {key: value for key, value in own.items() if key != _INHERITED}
    return base | {key: _merged(value, base.get(key)) for key, value in own.items()}


def _without_marks(value: Any) -> Any:
    """A copy that shares nothing through YAML's aliases, so that an option changes one place."""
    if isinstance(value, dict):
        return {key: _without_marks(each) for key, each in value.items() if key != _INHERITED}
    return copy.deepcopy(value)


def _apply(settings: Settings, opt: str) -> None:
    key, equals, text = opt.partition("=")
    if not equals:
        raise UserError(f"--opts takes key=value, as in `--opts train_dataset.num_classes=2`, not {opt!r}.")
    *groups, leaf = key.strip().split(".")
    for group in groups:
        settings = settings.setdefault(group, {}) if group == "test_config" else settings.get(group)  # type: ignore[assignment]
        if not isinstance(settings, dict):
            raise UserError(f"--opts cannot set {key}: the config has no section `{group}` there.")
    settings[leaf] = None if text.lower() == "null" else text
    with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        settings[leaf] = ast.literal_eval(text)
