"""Images as arrays, height by width by channel: uint8 in OpenCV's channel order, or float32 bands."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from pdseg_quant.config.keys.data import MAX_BANDS
from pdseg_quant.data import labelme
from pdseg_quant.data.decoding import Picture, decode, turned
from pdseg_quant.errors import UserError

_USE_BANDS = "Set DATASET.IMAGE_TYPE to bands, with the MEAN and STD that `init` measures."
_NEARLY_BLACK = 16
_STRETCH = (0.5, 99.5)  # the percentiles of a band that are shown as black and white


def read_image(path: Path, image_type: str) -> np.ndarray:
    """Upright BGR, or BGRA for `rgba`. `gray` gives the luminance three times, and `mono` once.

    `bands` gives the file's own numbers in its own order, and NaN where it has no data.
    """
    return pixels_of(read_picture(path), image_type)


def read_picture(path: Path) -> Picture:
    return labelme.read_picture(path) if labelme.is_labelme(path) else decode(path)


def pixels_of(picture: Picture, image_type: str) -> np.ndarray:
    pixels = _bands(picture) if image_type == "bands" else _eight_bits(picture, image_type)
    return np.ascontiguousarray(turned(pixels, picture.orientation))


def what_is_lost(picture: Picture, image_type: str) -> str | None:
    """A warning, if reading the picture as `image_type` drops a part of it."""
    path = picture.path
    if image_type == "bands" or picture.is_plain:
        return None
    if picture.pages > 1:
        advice = "Save each as an image." if picture.pages_left_out else f"Are they bands? {_USE_BANDS}"
        return f"{path} has {picture.pages} pages, and only the first is read. {advice}"
    samples = picture.samples()
    count = samples.shape[2]
    kept = 4 if image_type == "rgba" else 3 if count > 2 else 1
    if samples[..., kept:].size and np.ptp(samples[..., kept:]) > 0:
        if picture.alpha and count == kept + 1:
            return f"{path} has an alpha channel, which is dropped. If it holds data: {_USE_BANDS}"
        return f"{path} has {count} bands, of which IMAGE_TYPE {image_type} reads {kept}. {_USE_BANDS}"
    if samples.itemsize > 1 and _eight_bits(picture, "rgb").max() < _NEARLY_BLACK:
        return f"{path} uses little of its 16 bits and is nearly black at 8. {_USE_BANDS}"
    if samples.itemsize > 1:
        return f"{path} has 16 bits, of which IMAGE_TYPE {image_type} reads the high 8. {_USE_BANDS}"
    return None


def viewable(image: np.ndarray) -> np.ndarray:
    """uint8 BGR for people to look at. Bands are stretched, and the first three are red, green and blue."""
    if image.dtype != np.uint8:
        bands = image[..., 2::-1] if image.shape[2] > 2 else image[..., :1]
        step = max(1, max(bands.shape) // 512)
        low, high = np.percentile(np.nan_to_num(bands[::step, ::step]), _STRETCH, axis=(0, 1)).astype("f")
        stretched = np.nan_to_num((bands - low) * (255 / np.where(high > low, high - low, 1)))
        image = stretched.clip(0, 255).astype(np.uint8)
    return np.ascontiguousarray(image[..., :3] if image.shape[2] > 2 else image.repeat(3, axis=2))


def _bands(picture: Picture) -> np.ndarray:
    if picture.pages_left_out:
        raise UserError(
            f"{picture.path} has {picture.pages} pages, which are not up to {MAX_BANDS} bands. "
            "Save each as an image."
        )
    samples = picture.samples()
    with np.errstate(over="ignore"):
        bands = samples.astype(np.float32)
        if picture.no_data and samples.itemsize > 1:  # in 8 bits, or as 0, it is also a value of real pixels
            bands[bands == np.float32(picture.no_data)] = np.nan
    return bands


def _eight_bits(picture: Picture, image_type: str) -> np.ndarray:
    image = picture.image
    if image is None or image.mode.startswith(("I", "F")):
        image = _high_byte(picture)
    if image_type == "rgba" and not image.has_transparency_data:
        raise UserError(f"{picture.path} has no fourth channel. Add one, or set DATASET.IMAGE_TYPE to rgb.")
    mode, conversion = {
        "rgb": ("RGB", cv2.COLOR_RGB2BGR),
        "rgba": ("RGBA", cv2.COLOR_RGBA2BGRA),
        "gray": ("L", cv2.COLOR_GRAY2BGR),
        "mono": ("L", None),
    }[image_type]
    if image.mode in ("P", "LAB"):  # Pillow warns of a palette's transparency, and has no Lab to grey
        image = image.convert("RGBA" if image.mode == "P" else "RGB")
    pixels = np.asarray(image if image.mode == mode else image.convert(mode))
    return pixels[..., None].copy() if conversion is None else cv2.cvtColor(pixels, conversion)


def _high_byte(picture: Picture) -> Image.Image:
    values = np.atleast_3d(np.asarray(picture.image)) if picture.image else picture.samples()
    if not picture.pages_left_out:
        values = values[..., : max(1, values.shape[2] // picture.pages)]
    if values.dtype.kind == "f" or values.min() < 0 or values.max() > 65535:
        raise UserError(f"{picture.path} has float, negative or 32-bit pixels. {_USE_BANDS}")
    values = (values[..., :4] >> (8 if values.itemsize > 1 else 0)).astype(np.uint8)
    return Image.fromarray(values if values.shape[2] > 1 else values[..., 0])
