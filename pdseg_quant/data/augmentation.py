"""Random changes to a training sample."""

from __future__ import annotations

import math

import cv2
import numpy as np
from numpy.random import Generator

from pdseg_quant.config import Config
from pdseg_quant.data.preprocessing import (
    Colour,
    Size,
    by_channels,
    centre_crop,
    pad_around,
    pad_to,
    resample,
    resize_image,
    resize_mask,
    scaled,
    size_of,
    warp,
)

Pair = tuple[np.ndarray, np.ndarray]
_WINDOW_TRIES = 10
_MOST_STRETCH = math.log(4 / 3)  # of a random resized crop


class Augmentation:
    """For an image and its mask, in the legacy order."""

    def __init__(self, cfg: Config, padding_colour: Colour) -> None:
        self._settings = cfg.AUG
        self._crop_size = cfg.TRAIN_CROP_SIZE
        self._ignore_index = cfg.DATASET.IGNORE_INDEX
        self._padding_colour = padding_colour

    def __call__(self, image: np.ndarray, mask: np.ndarray, rng: Generator) -> Pair:
        settings, rich = self._settings, self._settings.RICH_CROP
        size = _random_size(size_of(image), settings, rng)
        image, mask = resize_image(image, size), resize_mask(mask, size)
        if rich.ENABLE:
            image = _blur(image, rich, rng)
            if rich.MAX_ROTATION:
                image, mask = self._rotate(image, mask, rng.uniform(-rich.MAX_ROTATION, rich.MAX_ROTATION))
            if rich.MIN_AREA_RATIO and rich.ASPECT_RATIO:
                image, mask = _zoom(image, mask, rich, rng)
            image = _jitter(image, rich, rng)
        for axis in _flips(settings, rng):
            image, mask = _flipped(image, axis), cv2.flip(mask, axis)
        image = pad_to(image, self._crop_size, self._padding_colour)
        return _crop(image, pad_to(mask, self._crop_size, self._ignore_index), self._crop_size, rng)

    def _rotate(self, image: np.ndarray, mask: np.ndarray, degrees: float) -> Pair:
        """Onto a canvas that holds all four corners."""
        size = np.array(size_of(image))
        matrix = cv2.getRotationMatrix2D(((size - 1) / 2).tolist(), degrees, 1)
        canvas = (np.abs(matrix[:, :2]) @ size).astype(int)
        matrix[:, 2] += (canvas - size) / 2
        return (
            warp(image, matrix, canvas, self._padding_colour),
            cv2.warpAffine(mask, matrix, canvas, flags=cv2.INTER_NEAREST, borderValue=self._ignore_index),
        )


class ImageAugmentation:
    """For an image, or the frames of a clip, which all change in the same way."""

    def __init__(self, cfg: Config, padding_colour: Colour) -> None:
        self._settings = cfg.AUG
        self._crop_size = cfg.TRAIN_CROP_SIZE
        self._padding_colour = padding_colour

    def __call__(self, frames: np.ndarray, rng: Generator) -> list[np.ndarray]:
        start, crops = rng.bit_generator.state, []
        for frame in frames:
            rng.bit_generator.state = start
            crops.append(self._change(frame, rng))
        return crops

    def _change(self, image: np.ndarray, rng: Generator) -> np.ndarray:
        settings, rich = self._settings, self._settings.RICH_CROP
        crop = self._pad_and_crop if settings.AUG_METHOD == "padcrop" else self._resized_crop
        image = crop(image, rng)
        if rich.ENABLE:
            image = _jitter(_blur(image, rich, rng), rich, rng)
        for axis in _flips(settings, rng):
            image = _flipped(image, axis)
        return image

    def _pad_and_crop(self, image: np.ndarray, rng: Generator) -> np.ndarray:
        image, margin = centre_crop(image, self._crop_size), self._settings.CROP_PADDING
        image = pad_around(image, [margin] * 4, self._padding_colour)
        return image[_window(size_of(image), self._crop_size, rng)]

    def _resized_crop(self, image: np.ndarray, rng: Generator) -> np.ndarray:
        size, shape = size_of(image), self._crop_size[0] / self._crop_size[1]
        for _ in range(_WINDOW_TRIES):
            area = size[0] * size[1] * rng.uniform(self._settings.MIN_CROP_AREA, 1)
            aspect = shape * math.exp(rng.uniform(-_MOST_STRETCH, _MOST_STRETCH))
            width, height = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
            if 0 < width <= size[0] and 0 < height <= size[1]:
                return resample(image[_window(size, (width, height), rng)], self._crop_size)
        return centre_crop(image, self._crop_size)


def _flips(settings: Config, rng: Generator) -> list[int]:
    """The axes to reverse."""
    chances = (settings.FLIP * settings.FLIP_RATIO, settings.MIRROR * 0.5)
    return [axis for axis, chance in enumerate(chances) if _happens(chance, rng)]


def _flipped(image: np.ndarray, axis: int) -> np.ndarray:
    return by_channels(lambda part: cv2.flip(part, axis), image)


def _blur(image: np.ndarray, rich: Config, rng: Generator) -> np.ndarray:
    if not (rich.BLUR and _happens(rich.BLUR_RATIO, rng)):
        return image
    side = int(rng.integers(3, 10)) | 1
    return by_channels(lambda part: cv2.GaussianBlur(part, (side, side), 0), image)


def _happens(ratio: float, rng: Generator) -> bool:
    """As in legacy, the chance is 1 / floor(1 / ratio): any ratio above a half means always."""
    return ratio > 0 and rng.random() * math.floor(1 / ratio) < 1


def _random_size(size: Size, settings: Config, rng: Generator) -> Size:
    if settings.AUG_METHOD == "unpadding":
        return settings.FIX_RESIZE_SIZE
    if settings.AUG_METHOD == "rangescaling":
        long_side = round(rng.uniform(settings.MIN_RESIZE_VALUE, settings.MAX_RESIZE_VALUE))
        return scaled(size, long_side / max(size))
    low, high, step = settings.MIN_SCALE_FACTOR, settings.MAX_SCALE_FACTOR, settings.SCALE_STEP_SIZE
    if not step:
        return scaled(size, rng.uniform(low, high))
    gaps = int((high - low) / step)
    return scaled(size, low + (high - low) * int(rng.integers(gaps + 1)) / max(gaps, 1))


def _window(within: Size, size: Size, rng: Generator) -> tuple[slice, slice]:
    left, top = (rng.integers(whole - part + 1) for whole, part in zip(within, size, strict=True))
    return slice(top, top + size[1]), slice(left, left + size[0])


def _crop(image: np.ndarray, mask: np.ndarray, size: Size, rng: Generator) -> Pair:
    window = _window(size_of(image), size, rng)
    return image[window], mask[window].copy()  # a view would keep the whole mask in the reader's queue


def _zoom(image: np.ndarray, mask: np.ndarray, rich: Config, rng: Generator) -> Pair:
    """Stretch a random window over the whole image."""
    size = size_of(image)
    for _ in range(_WINDOW_TRIES):
        area = mask.size * rng.uniform(rich.MIN_AREA_RATIO, 1)
        aspect = rng.uniform(rich.ASPECT_RATIO, 1 / rich.ASPECT_RATIO)
        width, height = int(math.sqrt(area * aspect)), int(math.sqrt(area / aspect))
        if _happens(0.5, rng):
            width, height = height, width
        if 0 < width < size[0] and 0 < height < size[1]:
            image, mask = _crop(image, mask, (width, height), rng)
            return resize_image(image, size), resize_mask(mask, size)
    return image, mask


def _jitter_bands(image: np.ndarray, rich: Config, rng: Generator) -> np.ndarray:
    """Brightness, and contrast about each band's own mean. Bands have no saturation."""
    limits = np.array([rich.BRIGHTNESS_JITTER_RATIO, rich.CONTRAST_JITTER_RATIO])
    darker, flatter = rng.uniform(-limits, limits)
    changed = (1 - darker) * ((1 - flatter) * image + flatter * image.mean(axis=(0, 1)))
    return (changed.round().clip(0, 255) if image.dtype == np.uint8 else changed).astype(image.dtype)


def _jitter(image: np.ndarray, rich: Config, rng: Generator) -> np.ndarray:
    """Move towards or away from black, each pixel's grey and the mean grey. A fourth channel is kept."""
    if image.dtype != np.uint8 or image.shape[2] == 1:
        return _jitter_bands(image, rich, rng)
    colour = np.ascontiguousarray(image[..., :3])
    for kind in rng.permutation(["BRIGHTNESS", "SATURATION", "CONTRAST"]):
        limit = rich[f"{kind}_JITTER_RATIO"]
        amount = rng.uniform(-limit, limit)
        grey = cv2.cvtColor(colour, cv2.COLOR_BGR2GRAY)
        if kind == "SATURATION":
            colour = cv2.addWeighted(colour, 1 - amount, cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR), amount, 0)
        else:
            level = cv2.mean(grey)[0] if kind == "CONTRAST" else 0
            colour = cv2.addWeighted(colour, 1 - amount, colour, 0, amount * level)
    return colour if image.shape[2] == 3 else np.dstack((colour, image[..., 3]))
