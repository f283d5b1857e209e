"""Random changes to a training sample. For segmentation they are a list of steps from `transforms`."""

from __future__ import annotations

import math
import random
import sys
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from pdseg_quant.config import Config
from pdseg_quant.config.components import REGISTERED, Component, arguments_of
from pdseg_quant.data import transforms
from pdseg_quant.data.preprocessing import Colour, centre_crop, pad_around, resample, size_of
from pdseg_quant.data.sizing import fill_colour
from pdseg_quant.data.transforms import STEPS, WINDOW_TRIES, Fill, Pair, blur, flipped, random_window
from pdseg_quant.errors import UserError

Step = Callable[[np.ndarray, np.ndarray, Generator], Pair]
_MOST_STRETCH = math.log(4 / 3)  # of a random resized crop
_GLOBAL_RANDOMNESS = threading.Lock()


class Augmentation:
    """For an image and its mask: AUG.STEPS, or else the steps that the legacy keys stand for."""

    def __init__(self, cfg: Config, padding_colour: Colour) -> None:
        self._crop_size, fill = cfg.TRAIN_CROP_SIZE, (padding_colour, cfg.DATASET.IGNORE_INDEX)
        # It has nothing left to do where the steps end at this size, as a translated config's do.
        crop = partial(transforms.padding_crop, crop_size=self._crop_size, fill=fill)
        if cfg.AUG.STEPS is None:
            self._steps: list[Step] = [*_legacy_steps(cfg.AUG, fill), crop]
        else:
            self._steps = [*(_listed_step(spec, fill, cfg.AUG.TO_RGB) for spec in cfg.AUG.STEPS), crop]

    def __call__(self, image: np.ndarray, mask: np.ndarray, rng: Generator) -> Pair:
        for step in self._steps:
            image, mask = step(image, mask, rng)
        return image, mask


def _legacy_steps(settings: Config, fill: Fill) -> Iterator[Step]:
    """In legacy's order. A resume is exact only while each draws from the stream what it always has."""
    if settings.AUG_METHOD == "unpadding":
        yield partial(transforms.resize, rule="Resize", target_size=settings.FIX_RESIZE_SIZE)
    elif settings.AUG_METHOD == "rangescaling":
        yield partial(
            transforms.range_scaling, min_value=settings.MIN_RESIZE_VALUE, max_value=settings.MAX_RESIZE_VALUE
        )
    else:
        names = ("min_scale_factor", "max_scale_factor", "scale_step_size")
        yield partial(transforms.step_scaling, **{name: settings[name.upper()] for name in names})
    if (rich := settings.RICH_CROP).ENABLE:
        yield partial(blur, prob=rich.BLUR * rich.BLUR_RATIO)
        yield partial(transforms.rotate, max_rotation=rich.MAX_ROTATION, fill=fill, centred=True)
        yield partial(transforms.zoom, min_scale=rich.MIN_AREA_RATIO, aspect_ratio=rich.ASPECT_RATIO)
        yield partial(_jitter_step, rich=rich)
    for axis, chance in enumerate(_flip_chances(settings)):
        yield partial(transforms.flip, axis=axis, prob=chance)


def _listed_step(spec: Component, fill: Fill, to_rgb: bool) -> Step:
    if spec["type"] == REGISTERED:
        return partial(_users_step, transform=_registered_transform(spec), to_rgb=to_rgb)
    (function, fixed), arguments = STEPS[spec["type"]], arguments_of(spec)
    if "im_padding_value" in spec:
        label = arguments.pop("label_padding_value")
        arguments["fill"] = fill_colour(spec, fill[0]), fill[1] if label is None else label
        del arguments["im_padding_value"]
    return partial(function, **fixed, **arguments)


def _registered_transform(spec: Component) -> Any:
    manager = sys.modules.get("paddleseg.cvlibs.manager")
    if not manager or spec["name"] not in manager.TRANSFORMS.components_dict:
        raise UserError(f"The transform {spec['name']} is unknown. Run from the script that registers it.")
    return manager.TRANSFORMS[spec["name"]](**spec["arguments"])


def _users_step(image: np.ndarray, mask: np.ndarray, rng: Generator, transform: Any, to_rgb: bool) -> Pair:
    """Call it as PaddleSeg does. It draws from the global generators, so those are seeded for this sample."""
    order, seed = slice(None, None, -1 if to_rgb else 1), int(rng.integers(2**32))
    pixels = image[..., 0] if image.shape[2] == 1 else image[..., order]
    sample = {"img": pixels.astype(np.float32), "label": mask, "gt_fields": ["label"], "trans_info": []}
    with _GLOBAL_RANDOMNESS:
        states = random.getstate(), np.random.get_state()
        random.seed(seed)
        np.random.seed(seed)
        try:
            sample = transform(sample)
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])
    pixels = np.atleast_3d(sample["img"])[..., order]
    pixels = pixels.round().clip(0, 255) if image.dtype == np.uint8 else pixels
    return np.ascontiguousarray(pixels, image.dtype), np.ascontiguousarray(sample["label"], np.uint8)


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
            image, _ = blur(image, None, rng, rich.BLUR * rich.BLUR_RATIO)
            image = _jitter(image, rich, rng)
        for axis, chance in enumerate(_flip_chances(settings)):
            image = flipped(image, axis) if chance and rng.random() < chance else image
        return image

    def _pad_and_crop(self, image: np.ndarray, rng: Generator) -> np.ndarray:
        image, margin = centre_crop(image, self._crop_size), self._settings.CROP_PADDING
        image = pad_around(image, [margin] * 4, self._padding_colour)
        return image[random_window(size_of(image), self._crop_size, rng)]

    def _resized_crop(self, image: np.ndarray, rng: Generator) -> np.ndarray:
        size, shape = size_of(image), self._crop_size[0] / self._crop_size[1]
        for _ in range(WINDOW_TRIES):
            area = size[0] * size[1] * rng.uniform(self._settings.MIN_CROP_AREA, 1)
            aspect = shape * math.exp(rng.uniform(-_MOST_STRETCH, _MOST_STRETCH))
            width, height = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
            if 0 < width <= size[0] and 0 < height <= size[1]:
                return resample(image[random_window(size, (width, height), rng)], self._crop_size)
        return centre_crop(image, self._crop_size)


def _flip_chances(settings: Config) -> list[float]:
    """For each axis. As in legacy, a ratio means 1 / floor(1 / ratio)."""
    ratios = (settings.FLIP * settings.FLIP_RATIO, settings.MIRROR * 0.5)
    return [ratio and 1 / math.floor(1 / ratio) for ratio in ratios]


def _jitter_step(image: np.ndarray, mask: np.ndarray, rng: Generator, rich: Config) -> Pair:
    return _jitter(image, rich, rng), mask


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
