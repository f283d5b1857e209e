"""A resize along one axis, as a matrix."""

from __future__ import annotations

import numpy as np


def interpolation_matrix(before: int, after: int, mode: str, align_corners: bool) -> np.ndarray:
    """[after, before]: how much each output position takes of each input position."""
    index = np.arange(after)
    if align_corners:
        source = index * (before - 1) / max(after - 1, 1)
        source = np.floor(source + 0.5) if mode == "nearest" else source
    elif mode == "nearest":
        source = (index * before // after).astype(float)
    else:
        source = np.clip((index + 0.5) * before / after - 0.5, 0, before - 1)
    return np.maximum(0, 1 - np.abs(source[:, None] - np.arange(before))).astype(np.float32)
