"""The steps of an augmentation. Each takes an image, its mask and a random stream, and returns the two.

`STEPS` has them under the names of `config.components.TRANSFORMS`, whose arguments they take. Images keep
their type, so 8-bit ones are rounded after each step.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageEnhance

from pdseg_quant.config.components import INTERPOLATIONS
from pdseg_quant.data.preprocessing import (
    Colour,
    Size,
    by_channels,
    pad_around,
    pad_to,
    resize_image,
    resize_mask,
    scaled,
    size_of,
    warp,
)
from pdseg_quant.data.sizing import PADDINGS, RESIZINGS, interpolated

Pair = tuple[np.ndarray, np.ndarray]
Fill = tuple[Colour, int]  # for the image and for the mask
WINDOW_TRIES = 10
_ENHANCERS = {
    "brightness": ImageEnhance.Brightness,
    "contrast": ImageEnhance.Contrast,
    "saturation": ImageEnhance.Color,
    "sharpness": ImageEnhance.Sharpness,
}


def happens(ratio: float, rng: Generator) -> bool:
    """As in legacy, the chance is 1 / floor(1 / ratio): any ratio above a half means always."""
    return ratio > 0 and rng.random() * math.floor(1 / ratio) < 1


def random_window(within: Size, size: Sequence[int], rng: Generator) -> tuple[slice, slice]:
    left, top = (rng.integers(whole - part + 1) for whole, part in zip(within, size, strict=True))
    return slice(top, top + size[1]), slice(left, left + size[0])


def _resized(image: np.ndarray, mask: np.ndarray, size: Size) -> Pair:
    return resize_image(image, size), resize_mask(mask, size)


def _warped(
    image: np.ndarray, mask: np.ndarray, matrix: np.ndarray, canvas: Sequence[int], fill: Fill
) -> Pair:
    return (
        warp(image, matrix, canvas, fill[0]),
        cv2.warpAffine(mask, matrix, canvas, flags=cv2.INTER_NEAREST, borderValue=fill[1]),
    )


# Sizes


def resize(
    image: np.ndarray, mask: np.ndarray, rng: Generator, rule: str, interp: str = "linear", **arguments: Any
) -> Pair:
    size = RESIZINGS[rule](size_of(image), **arguments)
    interp = INTERPOLATIONS[rng.integers(len(INTERPOLATIONS))] if interp == "random" else interp
    return interpolated(image, size, interp), resize_mask(mask, size)


def pad(image: np.ndarray, mask: np.ndarray, rng: Generator, rule: str, fill: Fill, **arguments: Any) -> Pair:
    size = PADDINGS[rule](size_of(image), **arguments)
    return pad_to(image, size, fill[0]), pad_to(mask, size, fill[1])


def range_scaling(
    image: np.ndarray, mask: np.ndarray, rng: Generator, min_value: int, max_value: int
) -> Pair:
    size = size_of(image)
    return _resized(image, mask, scaled(size, round(rng.uniform(min_value, max_value)) / max(size)))


def step_scaling(
    image: np.ndarray,
    mask: np.ndarray,
    rng: Generator,
    min_scale_factor: float,
    max_scale_factor: float,
    scale_step_size: float,
) -> Pair:
    low, high = min_scale_factor, max_scale_factor
    if scale_step_size:
        gaps = int((high - low) / scale_step_size)
        factor = low + (high - low) * int(rng.integers(gaps + 1)) / max(gaps, 1)
    else:
        factor = rng.uniform(low, high)
    return _resized(image, mask, scaled(size_of(image), factor))


def scale_padding(image: np.ndarray, mask: np.ndarray, rng: Generator, target_size: Size, fill: Fill) -> Pair:
    """Centre in a square, then resize. PaddleSeg resizes the mask bicubically too, which invents classes."""
    across, down = (max(mask.shape) - side for side in size_of(image))
    margins, size = (across // 2, down // 2, across - across // 2, down - down // 2), (*target_size,)
    image, mask = pad_around(image, margins, fill[0]), pad_around(mask, margins, fill[1])
    return interpolated(image, size, "cubic"), resize_mask(mask, size)


# Windows and turns


def padding_crop(
    image: np.ndarray,
    mask: np.ndarray,
    rng: Generator,
    crop_size: Size,
    fill: Fill,
    category_max_ratio: float = 1.0,
    ignore_index: int = 255,
    loop_times: int = WINDOW_TRIES,
) -> Pair:
    """A window in which one class has `category_max_ratio` of the pixels or more is drawn again."""
    image, mask = pad_to(image, crop_size, fill[0]), pad_to(mask, crop_size, fill[1])
    window = random_window(size_of(image), crop_size, rng)
    for _ in range(loop_times if category_max_ratio < 1 else 0):
        counts = np.bincount(mask[window][mask[window] != ignore_index], minlength=1)
        if counts.max() < category_max_ratio * counts.sum():
            break
        window = random_window(size_of(image), crop_size, rng)
    return image[window], mask[window].copy()  # a view would keep the whole mask in the reader's queue


def centre_window(image: np.ndarray, mask: np.ndarray, rng: Generator, retain_ratio: Sequence[float]) -> Pair:
    spans = []
    for side, ratio in zip(size_of(image), retain_ratio, strict=True):
        cut = int(rng.integers(max(int(side * (1 - ratio)), 1)))
        start = int(rng.integers(max(cut, 1)))
        spans.append(slice(start, start + side - cut))
    return image[spans[1], spans[0]], mask[spans[1], spans[0]]


def zoom(image: np.ndarray, mask: np.ndarray, rng: Generator, min_scale: float, aspect_ratio: float) -> Pair:
    """Stretch a random window over the whole image."""
    size = size_of(image)
    for _ in range(WINDOW_TRIES if min_scale and aspect_ratio else 0):
        area = mask.size * rng.uniform(min_scale, 1)
        aspect = rng.uniform(aspect_ratio, 1 / aspect_ratio)
        width, height = int(math.sqrt(area * aspect)), int(math.sqrt(area / aspect))
        if happens(0.5, rng):
            width, height = height, width
        if 0 < width < size[0] and 0 < height < size[1]:
            window = random_window(size, (width, height), rng)
            return _resized(image[window], mask[window], size)
    return image, mask


def flip(image: np.ndarray, mask: np.ndarray, rng: Generator, axis: int, prob: float) -> Pair:
    if prob and rng.random() < prob:
        return flipped(image, axis), cv2.flip(mask, axis)
    return image, mask


def flipped(image: np.ndarray, axis: int) -> np.ndarray:
    return by_channels(lambda part: cv2.flip(part, axis), image)


def rotate(
    image: np.ndarray,
    mask: np.ndarray,
    rng: Generator,
    max_rotation: float,
    fill: Fill,
    centred: bool = False,
) -> Pair:
    """Onto a canvas that holds all four corners. Unless `centred`, up to half a pixel off, as in 2.x."""
    if not max_rotation:
        return image, mask
    size = np.array(size_of(image))
    pivot = (size - 1) / 2 if centred else size // 2
    matrix = cv2.getRotationMatrix2D(pivot.tolist(), rng.uniform(-max_rotation, max_rotation), 1)
    canvas = (np.abs(matrix[:, :2]) @ size).astype(int)
    matrix[:, 2] += (canvas - centred) / 2 - pivot
    return _warped(image, mask, matrix, canvas, fill)


def affine(
    image: np.ndarray,
    mask: np.ndarray,
    rng: Generator,
    size: Size,
    translation_offset: float,
    max_rotation: float,
    min_scale_factor: float,
    max_scale_factor: float,
    fill: Fill,
) -> Pair:
    """Centre on a canvas of `size`, then turn and scale about a point near its middle."""
    canvas, extent = np.array(size), np.maximum(np.array(size_of(image)) - 1, 1)
    pivot = canvas / 2 + [rng.uniform(-translation_offset, translation_offset) for _ in size]
    degrees = rng.uniform(-max_rotation, max_rotation)
    factor = rng.uniform(min_scale_factor, max_scale_factor) * np.mean(canvas / extent)
    matrix = cv2.getRotationMatrix2D(pivot.tolist(), degrees, factor)
    matrix[:, 2] += matrix[:, :2] @ (canvas - extent) / 2
    return _warped(image, mask, matrix, size, fill)


# Values


def add_noise(image: np.ndarray, mask: np.ndarray, rng: Generator, prob: float, max_sigma: float) -> Pair:
    if rng.random() >= prob:
        return image, mask
    noisy = image + rng.normal(0, rng.uniform(0, max_sigma), image.shape)
    return (noisy.round().clip(0, 255) if image.dtype == np.uint8 else noisy).astype(image.dtype), mask


def blur(image: np.ndarray, mask: Any, rng: Generator, prob: float, blur_type: str = "gaussian") -> Pair:
    if not happens(prob, rng):
        return image, mask
    side = int(rng.integers(3, 10)) | 1
    if blur_type == "random":
        blur_type = ("gaussian", "median", "blur")[min(int(rng.random() / 0.3), 2)]
    kinds = {
        "gaussian": lambda part: cv2.GaussianBlur(part, (side, side), 0),
        "median": lambda part: cv2.medianBlur(part, side),
        "blur": lambda part: cv2.blur(part, (side, side)),
    }
    return by_channels(kinds[blur_type], image), mask


def distort(image: np.ndarray, mask: np.ndarray, rng: Generator, **settings: float) -> Pair:
    """Pillow's enhancements and a turn of the hue, in random order. A fourth channel is kept."""
    grey = image.shape[2] == 1
    picture = Image.fromarray(image[..., 0] if grey else cv2.cvtColor(image, cv2.COLOR_BGR2RGB))
    for kind in rng.permutation([*_ENHANCERS, *([] if grey else ["hue"])]):
        if rng.random() >= settings[f"{kind}_prob"]:
            continue
        amount = rng.uniform(-settings[f"{kind}_range"], settings[f"{kind}_range"])
        if kind == "hue":
            hue, *others = picture.convert("HSV").split()
            turned = hue.point([int(level + amount) % 256 for level in range(256)])
            picture = Image.merge("HSV", [turned, *others]).convert("RGB")
        else:
            picture = _ENHANCERS[kind](picture).enhance(1 + amount)
    colour = np.array(picture)[..., None] if grey else cv2.cvtColor(np.asarray(picture), cv2.COLOR_RGB2BGR)
    return np.dstack((colour, image[..., 3])) if image.shape[2] == 4 else colour, mask


# Each with the arguments that its name stands for.
STEPS: dict[str, tuple[Callable[..., Pair], dict[str, Any]]] = {
    **{name: (resize, {"rule": name}) for name in RESIZINGS},
    **{name: (pad, {"rule": name}) for name in PADDINGS},
    "ResizeRangeScaling": (range_scaling, {}),
    "ResizeStepScaling": (step_scaling, {}),
    "ScalePadding": (scale_padding, {}),
    "RandomPaddingCrop": (padding_crop, {}),
    "RandomCenterCrop": (centre_window, {}),
    "RandomScaleAspect": (zoom, {}),
    "RandomHorizontalFlip": (flip, {"axis": 1}),
    "RandomVerticalFlip": (flip, {"axis": 0}),
    "RandomRotation": (rotate, {}),
    "RandomAffine": (affine, {}),
    "RandomNoise": (add_noise, {}),
    "RandomBlur": (blur, {}),
    "RandomDistort": (distort, {}),
}
