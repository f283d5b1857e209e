"""Where a resize samples its input.

`mode` is nearest, bilinear or bicubic. With `align_corners` the corner pixels coincide; without, nearest
takes floor(i * in / out) and the others take pixel centres. Optional attrs state ONNX's other ways:
`coordinates`, `rounding`, and `by_factor`, which steps by `factor` and not by the ratio of the two sizes.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

COORDINATES = ("align_corners", "asymmetric", "half_pixel", "pytorch_half_pixel")
ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
}


def sampling(attrs: Mapping[str, Any]) -> tuple[str, str]:
    """ONNX's names for the coordinates and, for nearest, the rounding."""
    if attrs["align_corners"]:
        return "align_corners", attrs.get("rounding", "round_prefer_ceil")
    usual = "asymmetric" if attrs["mode"] == "nearest" else "half_pixel"
    return attrs.get("coordinates", usual), attrs.get("rounding", "floor")


def sampling_attrs(mode: str, coordinates: str, rounding: str) -> dict[str, Any]:
    """The inverse of `sampling`, with no attr that is not needed."""
    attrs: dict[str, Any] = {"mode": mode, "align_corners": coordinates == "align_corners"}
    usual = sampling(attrs)
    if coordinates != usual[0]:
        attrs["coordinates"] = coordinates
    if mode == "nearest" and rounding != usual[1]:
        attrs["rounding"] = rounding
    return attrs


def is_plain(attrs: Mapping[str, Any]) -> bool:
    """Whether it samples in one of the ways that every runtime has."""
    return attrs["mode"] != "bicubic" and not {"coordinates", "rounding", "by_factor"} & attrs.keys()


def resize_matrix(before: int, after: int, attrs: Mapping[str, Any], axis: int) -> np.ndarray:
    """[after, before]: how much each output position takes of each input position, along `axis` 0 or 1."""
    source = _positions(before, after, attrs, axis)
    if attrs["mode"] == "nearest":
        source = ROUNDINGS[sampling(attrs)[1]](source)
    if attrs["mode"] != "bicubic":
        return np.maximum(0, 1 - np.abs(source.clip(0, before - 1)[:, None] - np.arange(before))).astype("f")
    taps = np.floor(source)[:, None] + np.arange(-1, 3)
    far, a = np.abs(source[:, None] - taps), attrs["cubic_coefficient"]  # Keys (1981)
    shares = np.where(far <= 1, ((a + 2) * far - a - 3) * far**2 + 1, (((far - 5) * far + 8) * far - 4) * a)
    matrix = np.zeros((after, before), np.float32)
    np.add.at(matrix, (np.arange(after)[:, None], taps.clip(0, before - 1).astype(int)), shares)
    return matrix


def _positions(before: int, after: int, attrs: Mapping[str, Any], axis: int) -> np.ndarray:
    index, coordinates = np.arange(after), sampling(attrs)[0]
    if coordinates == "align_corners":
        return index * (before - 1) / max(after - 1, 1)
    if coordinates == "pytorch_half_pixel" and after == 1:
        return np.zeros(1)
    centre = 0.0 if coordinates == "asymmetric" else 0.5
    if attrs.get("by_factor"):  # in float32, as runtimes do, since a nearest pixel can hang on the last bit
        return ((index + centre).astype("f") / np.float32(attrs["factor"][axis]) - centre).astype(float)
    return (index + centre) * before / after - centre
