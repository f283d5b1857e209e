"""How an image becomes a network's input at inference. It travels with the exported model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from pdseg_quant.config import Config
from pdseg_quant.config.keys.data import CROP_METHODS

Size = tuple[int, int]  # width, height


@dataclass(frozen=True)
class Preprocessing:
    aug_method: str
    fix_resize_size: Size
    inf_resize_value: int
    eval_crop_size: Size
    mean: tuple[float, ...]
    std: tuple[float, ...]
    to_rgb: bool
    image_type: str
    crop_ratio: float = 0.875

    @classmethod
    def from_config(cls, cfg: Config) -> Preprocessing:
        return cls.from_dict({**cfg, **cfg.AUG, **cfg.DATASET})

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> Preprocessing:
        values = (settings.get(field.name.upper(), field.default) for field in fields(cls))
        frozen: list[Any] = [tuple(value) if isinstance(value, list) else value for value in values]
        return cls(*frozen)

    def to_dict(self) -> dict[str, Any]:
        return {name.upper(): list(v) if isinstance(v, tuple) else v for name, v in asdict(self).items()}

    @property
    def padding_colour(self) -> tuple[int, ...]:
        """In OpenCV's order, the colour that normalizes to about zero."""
        return tuple(round(255 * mean) for mean in (self.mean[::-1] if self.to_rgb else self.mean))

    def for_tiles(self, tile_size: Size | tuple[()]) -> Preprocessing:
        """Asking for tiles means full resolution, which is how `stepscaling` evaluates."""
        return replace(self, aug_method="stepscaling") if tile_size else self

    def resized_size(self, size: Size) -> Size:
        if self.aug_method in CROP_METHODS:
            return self.eval_crop_size
        if self.aug_method == "unpadding":
            return self.fix_resize_size
        return scaled(size, self.inf_resize_value / max(size)) if self.aug_method == "rangescaling" else size

    def resize(self, image: np.ndarray) -> np.ndarray:
        if self.aug_method in CROP_METHODS:
            return centre_crop(image, self.eval_crop_size, self.crop_ratio)
        return resize_image(image, self.resized_size(size_of(image)))

    def pad(self, image: np.ndarray, size: Size | None = None) -> np.ndarray:
        """Extend to the right and below, to at least `size` (by default the evaluation size)."""
        return pad_to(image, size or self.eval_crop_size, self.padding_colour)

    def normalize(self, image: np.ndarray) -> np.ndarray:
        """uint8 HWC to float32 CHW."""
        planes = cv2.split(image)
        normalized = np.empty((len(planes), *image.shape[:2]), np.float32)
        for plane, table, out in zip(
            planes[::-1] if self.to_rgb else planes, self._tables, normalized, strict=True
        ):
            cv2.LUT(plane, table, dst=out)
        return normalized

    def normalize_batch(self, images: np.ndarray) -> np.ndarray:
        """uint8 NHWC to float32 NCHW."""
        return np.stack([self.normalize(image) for image in images])

    @cached_property
    def _tables(self) -> list[np.ndarray]:
        """For each channel, what each of the 256 levels becomes."""
        levels = np.arange(256) / 255
        return [((levels - m) / s).astype(np.float32) for m, s in zip(self.mean, self.std, strict=True)]


def size_of(pixels: np.ndarray) -> Size:
    return pixels.shape[1], pixels.shape[0]


def scaled(size: Size, factor: float) -> Size:
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


def resize_image(image: np.ndarray, size: Size) -> np.ndarray:
    return image if size_of(image) == size else cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)


def resample(image: np.ndarray, size: Size) -> np.ndarray:
    """Like `resize_image`, but shrinks by averaging, so that fine detail does not alias."""
    shrinks = size[0] < image.shape[1] and size[1] < image.shape[0]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def centre_crop(image: np.ndarray, size: Size, ratio: float = 1.0) -> np.ndarray:
    """`ratio` of the largest central window that has the shape of `size`, at that size."""
    width, height = size_of(image)
    across, down = scaled(size, ratio * min(width / size[0], height / size[1]))
    left, top = (width - across) // 2, (height - down) // 2
    return resample(image[top : top + down, left : left + across], size)


def resize_mask(mask: np.ndarray, size: Size) -> np.ndarray:
    return mask if size_of(mask) == size else cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST)


def pad_to(pixels: np.ndarray, size: Size, value: int | tuple[int, ...]) -> np.ndarray:
    right, below = max(size[0] - pixels.shape[1], 0), max(size[1] - pixels.shape[0], 0)
    return cv2.copyMakeBorder(pixels, 0, below, 0, right, cv2.BORDER_CONSTANT, value=value)
