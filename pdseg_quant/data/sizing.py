"""PaddleSeg 2.x's rules for the size that an image is resized or padded to, in training and evaluation."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from pdseg_quant.config.components import Component
from pdseg_quant.data.preprocessing import Colour, Size, by_channels, pad_to, scaled, size_of

_NOT_OF_SIZE = ("type", "interp", "im_padding_value", "label_padding_value")


def _to_target(
    size: Size, target_size: Size, keep_ratio: bool = False, size_divisor: int | None = None
) -> Size:
    if keep_ratio:
        target_size = scaled(size, min(max(target_size) / max(size), min(target_size) / min(size)))
    unit = size_divisor or 1
    return -(-target_size[0] // unit) * unit, -(-target_size[1] // unit) * unit


def _by_long(size: Size, long_size: int) -> Size:
    return scaled(size, long_size / max(size))


def _by_short(size: Size, short_size: int, max_size: float) -> Size:
    return scaled(size, min(short_size, int(max_size / max(size) * min(size))) / min(size))


def _limit_long(size: Size, max_long: int | None, min_long: int | None) -> Size:
    return _by_long(size, max(min(max(size), max_long or max(size)), min_long or 1))


def _to_aspect(size: Size, aspect_ratio: float) -> Size:
    return max(size[0], int(size[1] * aspect_ratio)), max(size[1], int(size[0] / aspect_ratio))


RESIZINGS: dict[str, Callable[..., Size]] = {
    "Resize": _to_target,
    "ResizeByLong": _by_long,
    "ResizeByShort": _by_short,
    "LimitLong": _limit_long,
}
PADDINGS: dict[str, Callable[..., Size]] = {"Padding": _to_target, "PaddingByAspectRatio": _to_aspect}


def interpolated(image: np.ndarray, size: Size, interp: str = "linear") -> np.ndarray:
    if size_of(image) == size:
        return image
    method = getattr(cv2, f"INTER_{interp.upper()}")
    return by_channels(lambda part: cv2.resize(part, size, interpolation=method), image)


def fill_colour(step: Component, usual: Colour) -> Colour:
    value = step["im_padding_value"]
    return usual if value is None else (value,) * len(usual)


def sized(image: np.ndarray, steps: Sequence[Component], colour: Colour) -> tuple[np.ndarray, list[Size]]:
    """The image after `steps`, and its size before each."""
    before = []
    for step in steps:
        before.append(size_of(image))
        arguments = {name: value for name, value in step.items() if name not in _NOT_OF_SIZE}
        size = (RESIZINGS | PADDINGS)[step["type"]](before[-1], **arguments)
        if step["type"] in PADDINGS:
            image = pad_to(image, size, fill_colour(step, colour))
        else:
            image = interpolated(image, size, step.get("interp", "linear"))
    return image, before
