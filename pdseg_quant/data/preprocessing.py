"""How an image becomes a network's input at inference. It travels with the exported model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from pdseg_quant.config import Config
from pdseg_quant.config.keys.data import CROP_METHODS
from pdseg_quant.config.loading import with_overrides
from pdseg_quant.data.decoding import Picture
from pdseg_quant.data.images import pixels_of, read_picture
from pdseg_quant.errors import UserError

Size = tuple[int, int]  # width, height
Colour = tuple[float, ...]  # a value for each channel
_OPENCV_CHANNELS = 4  # the most that all of its functions take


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
    def channels(self) -> int:
        return len(self.mean)

    @property
    def channel_order(self) -> str:
        """Of the network's input, for people to read."""
        if self.image_type in ("mono", "bands"):
            return "GRAY" if self.image_type == "mono" else "AS_STORED"
        return "BGRA"[: self.channels][:: -1 if self.to_rgb else 1]

    @property
    def padding_colour(self) -> Colour:
        """In the order of the pixels, the colour that normalizes to about zero."""
        if self.image_type == "bands":
            return self.mean
        return tuple(round(255 * mean) for mean in (self.mean[::-1] if self.to_rgb else self.mean))

    def read(self, path: Path) -> np.ndarray:
        """An image file's HWC pixels: uint8 in OpenCV's channel order, or float32 for `bands`."""
        return self.pixels(read_picture(path))

    def pixels(self, picture: Picture) -> np.ndarray:
        image = pixels_of(picture, self.image_type)
        return self._whole_bands(image, picture.path) if self.image_type == "bands" else image

    def from_array(self, image: np.ndarray) -> np.ndarray:
        """What `read` gives for the same pixels in a file."""
        if self.image_type == "bands":
            if image.dtype.kind not in "buif" or image.ndim not in (2, 3) or not image.size:
                raise UserError(
                    f"An image must be an array of numbers of shape (height, width, {self.channels}), not "
                    f"{image.dtype} of shape {image.shape}."
                )
            return self._whole_bands(np.atleast_3d(image).astype(np.float32), f"The {image.shape} array")
        shapes: list[tuple[int, ...]] = [(4,)] if self.image_type == "rgba" else [(3,), (1,), ()]
        if image.dtype != np.uint8 or not image.size or image.ndim < 2 or image.shape[2:] not in shapes:
            raise UserError(
                f"An image must be a uint8 array of shape (height, width, {self.channels}), as cv2.imread "
                f"gives, not {image.dtype} of shape {image.shape}."
            )
        if image.shape[2:] == (3,) and self.image_type != "rgb":
            image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        return image if image.shape[2:] == (self.channels,) else np.atleast_3d(image).repeat(self.channels, 2)

    def from_levels(self, levels: np.ndarray) -> np.ndarray:
        """Pixels for made-up levels from 0 to 255. Of a band, they span two STD on each side of its MEAN."""
        if self.image_type == "bands":
            return ((levels - 128) / 64 * np.array(self.std) + self.mean).astype(np.float32)
        return levels.clip(0, 255).astype(np.uint8)

    def nudged(self, image: np.ndarray, where: np.ndarray) -> np.ndarray:
        """With the values `where` changed by one such level."""
        return image + where * np.array(self.std, "f") / 64 if self.image_type == "bands" else image ^ where

    def _whole_bands(self, image: np.ndarray, name: object) -> np.ndarray:
        """In place, give what has no data the band's mean."""
        if image.shape[2] != self.channels:
            raise UserError(
                f"{name} has {image.shape[2]} bands, but MEAN and STD are for {self.channels}. Every image "
                "needs the same bands, as (height, width, bands)."
            )
        np.copyto(image, np.array(self.mean, np.float32), where=~np.isfinite(image))
        return image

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
        """HWC pixels to the network's float32 CHW."""
        if image.dtype != np.uint8 or self.image_type == "bands":
            mean, std = np.array([self.mean, self.std], np.float32)[..., None, None]
            values = image.transpose(2, 0, 1)[:: -1 if self.to_rgb else 1]
            values = values if self.image_type == "bands" else values / np.float32(255)
            return np.ascontiguousarray((values - mean) / std, np.float32)
        planes = cv2.split(image)
        normalized = np.empty((len(planes), *image.shape[:2]), np.float32)
        for plane, table, out in zip(
            planes[::-1] if self.to_rgb else planes, self._tables, normalized, strict=True
        ):
            cv2.LUT(plane, table, dst=out)
        return normalized

    def normalize_batch(self, images: np.ndarray) -> np.ndarray:
        """NHWC pixels to float32 NCHW."""
        return np.stack([self.normalize(image) for image in images])

    @cached_property
    def _tables(self) -> list[np.ndarray]:
        """For each channel, what each of the 256 levels becomes."""
        levels = np.arange(256) / 255
        return [((levels - m) / s).astype(np.float32) for m, s in zip(self.mean, self.std, strict=True)]


def for_channels(cfg: Config, channels: int) -> Config:
    """`cfg` for a network that takes so many channels: for one, `rgb` and `gray` become `mono`."""
    alike = len(set(zip(cfg.MEAN, cfg.STD, strict=True))) == 1
    if channels == 1 and cfg.DATASET.IMAGE_TYPE in ("rgb", "gray") and alike:
        return with_overrides(cfg, {"DATASET.IMAGE_TYPE": "mono"})
    return cfg


def by_channels(function: Callable[..., np.ndarray], image: np.ndarray, *colours: Colour) -> np.ndarray:
    """Apply an OpenCV function to any number of channels, and keep their axis.

    `function` gets a few channels at a time, and then those channels' part of each of `colours`.
    """
    if image.ndim == 2:
        return function(image, *colours)
    groups = [slice(start, start + _OPENCV_CHANNELS) for start in range(0, image.shape[2], _OPENCV_CHANNELS)]
    parts = [np.atleast_3d(function(image[..., at], *(colour[at] for colour in colours))) for at in groups]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)


def size_of(pixels: np.ndarray) -> Size:
    return pixels.shape[1], pixels.shape[0]


def scaled(size: Size, factor: float) -> Size:
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


def resize_image(image: np.ndarray, size: Size) -> np.ndarray:
    if size_of(image) == size:
        return image
    return by_channels(lambda part: cv2.resize(part, size, interpolation=cv2.INTER_LINEAR), image)


def resample(image: np.ndarray, size: Size) -> np.ndarray:
    """Like `resize_image`, but shrinks by averaging, so that fine detail does not alias."""
    shrinks = size[0] < image.shape[1] and size[1] < image.shape[0]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    return by_channels(lambda part: cv2.resize(part, size, interpolation=method), image)


def centre_crop(image: np.ndarray, size: Size, ratio: float = 1.0) -> np.ndarray:
    """`ratio` of the largest central window that has the shape of `size`, at that size."""
    width, height = size_of(image)
    across, down = scaled(size, ratio * min(width / size[0], height / size[1]))
    left, top = (width - across) // 2, (height - down) // 2
    return resample(image[top : top + down, left : left + across], size)


def resize_mask(mask: np.ndarray, size: Size) -> np.ndarray:
    return mask if size_of(mask) == size else cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST)


def pad_to(pixels: np.ndarray, size: Size, value: int | Colour) -> np.ndarray:
    right, below = max(size[0] - pixels.shape[1], 0), max(size[1] - pixels.shape[0], 0)
    return pad_around(pixels, (0, 0, right, below), value)


def pad_around(pixels: np.ndarray, margins: Sequence[int], value: int | Colour) -> np.ndarray:
    """`margins` are left, top, right and below."""
    left, top, right, below = margins

    def padded(part: np.ndarray, colour: Colour) -> np.ndarray:
        return cv2.copyMakeBorder(part, top, below, left, right, cv2.BORDER_CONSTANT, value=colour)

    return by_channels(padded, pixels, value if isinstance(value, tuple) else (value,))


def warp(image: np.ndarray, matrix: np.ndarray, canvas: Sequence[int], colour: Colour) -> np.ndarray:
    """An affine map onto a canvas of that width and height, and of that colour."""
    return by_channels(
        lambda part, border: cv2.warpAffine(part, matrix, canvas, flags=cv2.INTER_LINEAR, borderValue=border),
        image,
        colour,
    )
