"""A generated data set of coloured shapes, which a tiny network learns in a few hundred steps."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from pdseg_quant.data.masks import write_image, write_mask
from pdseg_quant.data.preprocessing import Size
from pdseg_quant.data.sampler import random_stream

CLASS_NAMES = ("background", "disc", "square", "triangle")
_CORNERS = (32, 4, 3)
_COLOURS = ((60, 70, 200), (70, 180, 70), (200, 110, 50))  # BGR


def write_shapes(folder: Path, train: int = 64, val: int = 16, size: int | Size = 64, seed: int = 0) -> None:
    """Write images/, labels/, train.txt and val.txt. `size` is a side, or (width, height)."""
    width, height = (size, size) if isinstance(size, int) else size
    folder.mkdir(parents=True, exist_ok=True)
    for stream, (split, count) in enumerate((("train", train), ("val", val))):
        lines = []
        for index in range(count):
            image, mask = _scene(width, height, random_stream(seed, stream, index))
            name = f"{split}_{index:04d}.png"
            write_image(folder / "images" / name, image)
            write_mask(folder / "labels" / name, mask)
            lines.append(f"images/{name} labels/{name}\n")
        (folder / f"{split}.txt").write_text("".join(lines), encoding="utf-8")


def _scene(width: int, height: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    clouds = rng.uniform(70, 170, (4, 4, 1)) + rng.normal(0, 10, (4, 4, 3))
    image = cv2.resize(clouds, (width, height), interpolation=cv2.INTER_CUBIC)
    mask = np.zeros((height, width), np.uint8)
    for kind in rng.permutation(len(_CORNERS)).tolist():
        angles = rng.uniform(0, 2 * np.pi) + np.linspace(0, 2 * np.pi, _CORNERS[kind], endpoint=False)
        radius = min(width, height) * rng.uniform(0.16, 0.26) * (1 + kind / 5)  # so that the areas are alike
        centre = rng.uniform(0.15, 0.85, 2) * (width, height)
        corners = centre + radius * np.column_stack((np.cos(angles), np.sin(angles)))
        cv2.fillConvexPoly(mask, corners.round().astype(np.int32), kind + 1)
        image[mask == kind + 1] = _COLOURS[kind] + rng.normal(0, 15, 3)
    return (image + rng.normal(0, 16, image.shape)).clip(0, 255).astype(np.uint8), mask
