"""DATASET.LABEL_MAP: written as a mapping, held as [source, class] pairs."""

from __future__ import annotations

from typing import Any

from pdseg_quant.config.rules import Rule, list_of, whole


def _source(value: Any) -> int | list[int]:
    """A grey value or palette index, or an [r, g, b] colour."""
    if isinstance(value, str):
        value = value.strip("()[] ")
        value = list(bytes.fromhex(value[1:])) if value.startswith("#") else [*map(int, value.split(","))]
        value = value[0] if len(value) == 1 else value
    rule = list_of(whole(0, 255), (3,)) if isinstance(value, list | tuple) else whole(0, 65535)
    return rule.normalize(value)


def _pairs(value: Any) -> list[list[Any]]:
    pairs = list(value.items()) if isinstance(value, dict) else value
    if not isinstance(pairs, list) or not all(isinstance(pair, list | tuple) for pair in pairs):
        raise ValueError(value)
    return [[_source(source), whole(0, 255).normalize(target)] for source, target in pairs]


LABEL_MAP = Rule("a mapping such as {0: 0, 255: 1} or {'0,0,0': 0, '0,255,0': 1}", _pairs)
