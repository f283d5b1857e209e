"""What a config value may be. A rule returns the value in its usual form, or raises ValueError."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Rule:
    expects: str  # completes "must be ..."
    normalize: Callable[[Any], Any]
    takes_text: bool = False  # so that a folder named 2024 or [old] is not read as a literal
    choices: tuple[Any, ...] = ()  # the named values, which the reference page lists


def _passing(value: Any, holds: bool) -> Any:
    if not holds:
        raise ValueError(value)
    return value


def _number(value: Any, holds: Callable[[float], bool]) -> float:
    """Text counts too, since YAML reads the 1e-4 in a list as text."""
    result = float(str(value))
    return _passing(result, math.isfinite(result) and holds(result))


def _bounds(low: float, high: float) -> str:
    return f"of at least {low}" if high == math.inf else f"from {low} to {high}"


def whole(low: int, high: float = math.inf) -> Rule:
    return Rule(
        f"a whole number {_bounds(low, high)}",
        lambda v: int(_number(v, lambda x: x == int(x) and low <= x <= high)),
    )


def number(low: float, high: float = math.inf) -> Rule:
    return Rule(f"a number {_bounds(low, high)}", lambda v: _number(v, lambda x: low <= x <= high))


def one_of(*choices: Any) -> Rule:
    def normalize(value: Any) -> Any:
        return choices[choices.index(value.strip().lower() if isinstance(value, str) else value)]

    return Rule("one of " + ", ".join(map(str, choices)), normalize, choices=choices)


def list_of(item: Rule, lengths: tuple[int, ...] = ()) -> Rule:
    def normalize(value: Any) -> list[Any]:
        if isinstance(value, str):  # as left by a shell: [onnx,mnn] or onnx
            value = [part.strip() for part in value.strip("[]()").split(",") if part.strip()]
        items = list(value) if isinstance(value, list | tuple) else [value]
        return [item.normalize(v) for v in _passing(items, not lengths or len(items) in lengths)]

    count = " or ".join(map(str, lengths)) + " items" if lengths else "items"
    return Rule(f"a list of {count}, each {item.expects}", normalize, choices=item.choices)


def optional(rule: Rule) -> Rule:
    def normalize(value: Any) -> Any:
        return None if value is None or value == "None" else rule.normalize(value)

    return Rule(f"{rule.expects}, or None", normalize, rule.takes_text, rule.choices)


def either(first: Rule, second: Rule) -> Rule:
    def normalize(value: Any) -> Any:
        try:
            return first.normalize(value)
        except ValueError:
            return second.normalize(value)

    return Rule(f"{first.expects}, or {second.expects}", normalize)


def _size(value: Any) -> tuple[int, ...]:
    return tuple(list_of(whole(1, MAX_SIDE), (0, 2)).normalize(value))


def _text(value: Any) -> str:
    return "" if value is None else str(_passing(value, not isinstance(value, list | tuple | dict | bool)))


def _names(value: Any) -> list[str]:
    """In a list typed as one word, numbers keep their spelling: 1.10 is not 1.1."""
    if isinstance(value, str):
        with suppress(SyntaxError, ValueError, AttributeError, RecursionError):
            items = ast.parse(value, mode="eval").body.elts  # type: ignore[attr-defined]
            texts = (getattr(item, "value", None) for item in items)
            value = [
                text if isinstance(text, str) else ast.get_source_segment(value, item)
                for text, item in zip(texts, items, strict=True)
            ]
    return list_of(TEXT).normalize(value)


def _flag(value: Any) -> bool:
    return one_of("true", "1", "false", "0").normalize(str(value)) in ("true", "1")


MAX_SIDE = 16384
FLAG = Rule("True or False", _flag)
TEXT = Rule("text", _text, takes_text=True)
NAMES = Rule("a list of names", _names, takes_text=True)
SIZE = Rule(f"(width, height), each from 1 to {MAX_SIDE}", _size)
POSITIVE = Rule("a number above 0", lambda v: _number(v, lambda x: x > 0))
REAL = Rule("a number", lambda v: _number(v, lambda _: True))
FRACTION = number(0, 1)
COUNT = whole(1)
WEIGHT = number(0)
