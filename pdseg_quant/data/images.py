"""Images as uint8 arrays, height by width by channel, in OpenCV's channel order."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from pdseg_quant.data import labelme
from pdseg_quant.data.decoding import decode, upright
from pdseg_quant.errors import UserError


def read_image(path: Path, image_type: str) -> np.ndarray:
    """Upright BGR, or BGRA for `rgba`; `gray` gives three equal channels."""
    return pixels_of(read_picture(path), image_type, path)


def read_picture(path: Path) -> Image.Image:
    return labelme.read_picture(path) if labelme.is_labelme(path) else decode(path)


def pixels_of(picture: Image.Image, image_type: str, path: Path) -> np.ndarray:
    picture = upright(picture)
    if picture.mode.startswith(("I", "F")):
        picture = _high_byte(picture, path)
    if image_type == "rgba" and not picture.has_transparency_data:
        raise UserError(f"{path} has no fourth channel. Add one, or set DATASET.IMAGE_TYPE to rgb.")
    mode, conversion = {
        "rgb": ("RGB", cv2.COLOR_RGB2BGR),
        "rgba": ("RGBA", cv2.COLOR_RGBA2BGRA),
        "gray": ("L", cv2.COLOR_GRAY2BGR),
    }[image_type]
    if picture.mode == "P":
        picture = picture.convert("RGBA")  # Pillow warns when a palette's transparency is dropped directly
    return cv2.cvtColor(np.asarray(picture if picture.mode == mode else picture.convert(mode)), conversion)


def _high_byte(picture: Image.Image, path: Path) -> Image.Image:
    values = np.asarray(picture)
    if picture.mode == "F" or values.min() < 0 or values.max() > 65535:
        raise UserError(f"{path} has float, negative or 32-bit pixels. Save it with 8 or 16 bits, unsigned.")
    return Image.fromarray((values >> 8).astype(np.uint8))
