"""How an image becomes a network's input at inference. It travels with the exported model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

import cv2
import numpy as np

from pdseg_quant.config import Config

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

    @classmethod
    def from_config(cls, cfg: Config) -> Preprocessing:
        return cls.from_dict({**cfg, **cfg.AUG, **cfg.DATASET})

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> Preprocessing:
        values = (settings[field.name.upper()] for field in fields(cls))
        frozen: list[Any] = [tuple(value) if isinstance(value, list) else value for value in values]
        return cls(*frozen)

    def to_dict(self) -> dict[str, Any]:
        return {name.upper(): list(v) if isinstance(v, tuple) else v for name, v in asdict(self).items()}

    @property
    def padding_colour(self) -> tuple[int, ...]:
        """In OpenCV's order, the colour that normalizes to about zero."""
        return tuple(round(255 * mean) for mean in (self.mean[::-1] if self.to_rgb else self.mean))

    def resized_size(self, size: Size) -> Size:
        if self.aug_method == "unpadding":
            return self.fix_resize_size
        return scaled(size, self.inf_resize_value / max(size)) if self.aug_method == "rangescaling" else size

    def resize(self, image: np.ndarray) -> np.ndarray:
        return resize_image(image, self.resized_size(size_of(image)))

    def pad(self, image: np.ndarray, size: Size | None = None) -> np.ndarray:
        """Extend to the right and below, to at least `size` (by default the evaluation size)."""
        return pad_to(image, size or self.eval_crop_size, self.padding_colour)

    def normalize(self, image: np.ndarray) -> np.ndarray:
        """uint8 HWC to float32 CHW."""
        planes = cv2.split(image)
        levels = np.arange(256) / 255
        normalized = np.empty((len(planes), *image.shape[:2]), np.float32)
        for plane, mean, std, out in zip(
            planes[::-1] if self.to_rgb else planes, self.mean, self.std, normalized, strict=True
        ):
            cv2.LUT(plane, ((levels - mean) / std).astype(np.float32), dst=out)
        return normalized


def size_of(pixels: np.ndarray) -> Size:
    return pixels.shape[1], pixels.shape[0]


def scaled(size: Size, factor: float) -> Size:
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


def resize_image(image: np.ndarray, size: Size) -> np.ndarray:
    return image if size_of(image) == size else cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)


def resize_mask(mask: np.ndarray, size: Size) -> np.ndarray:
    return mask if size_of(mask) == size else cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST)


def pad_to(pixels: np.ndarray, size: Size, value: int | tuple[int, ...]) -> np.ndarray:
    right, below = max(size[0] - pixels.shape[1], 0), max(size[1] - pixels.shape[0], 0)
    return cv2.copyMakeBorder(pixels, 0, below, 0, right, cv2.BORDER_CONSTANT, value=value)
