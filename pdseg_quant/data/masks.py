"""Masks: from what a file stores to class ids, and back to pictures.

A mask stores *values*: grey levels, palette indices or colours. A colour is held as one integer above
every grey level, except that the colour (v, v, v) is the grey level v.
"""

from __future__ import annotations

import io
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from pdseg_quant.config import Config
from pdseg_quant.data import labelme
from pdseg_quant.data.decoding import decode, exif_turn, upright, upright_size
from pdseg_quant.errors import UserError
from pdseg_quant.folders import replacing_file

_COLOUR = 1 << 24
# The PASCAL VOC palette, as RGB: the bits of an index are dealt to the channels, from the top bit down.
PALETTE = np.array(
    [[sum((i >> 3 * bit + c & 1) << 7 - bit for bit in range(3)) for c in range(3)] for i in range(256)],
    np.uint8,
)


class SizeMismatch(UserError):
    """A mask does not have the size of its image."""


@dataclass(frozen=True)
class Labelling:
    """What the masks of a data set mean."""

    classes: int
    ignore_index: int = 255
    class_names: tuple[str, ...] = ()
    label_map: dict[int, int] | None = None

    @classmethod
    def from_config(cls, cfg: Config) -> Labelling:
        dataset = cfg.DATASET
        label_map = {value_of(source): target for source, target in dataset.LABEL_MAP or ()}
        return cls(dataset.NUM_CLASSES, dataset.IGNORE_INDEX, tuple(dataset.CLASS_NAMES), label_map or None)

    def class_of(self, value: int, path: Path) -> int | None:
        if self.label_map and not labelme.is_labelme(path):
            return self.label_map.get(value)
        return value if value < self.classes or value == self.ignore_index else None

    def read_values(self, path: Path, image: Image.Image | None = None) -> np.ndarray:
        """The mask's values, lined up with `image` as a viewer shows it."""
        if labelme.is_labelme(path):
            mask = labelme.draw_mask(path, self.class_names, self.ignore_index)
        else:
            mask = upright(decode(path))
        if image is not None:
            mask = _lined_up(mask, image, path)
        if mask.mode == "P" and any(map(is_colour, self.label_map or ())):
            mask = mask.convert("RGBA")
        return _values(mask, path)

    def read_mask(self, path: Path, image: Image.Image | None = None) -> np.ndarray:
        """Class ids as uint8."""
        values = self.read_values(path, image)
        classes = {value: self.class_of(value, path) for value in count_values(values)}
        if unknown := [value for value, found in classes.items() if found is None]:
            raise UserError(f"{self.describe_unknown(path, unknown)} `pdseg-quant check` gives the fix.")
        if all(value == found for value, found in classes.items()):
            return values.astype(np.uint8)
        table = np.zeros(max(classes) + 1, np.uint8)
        table[list(classes)] = np.array(list(classes.values()))
        return table.take(values)

    def describe_unknown(self, path: Path, values: list[int]) -> str:
        shown = ", ".join(repr(as_key(value)) for value in values[:6])
        shown += f" and {len(values) - 6} more values" if len(values) > 6 else ""
        if self.label_map:
            return f"{path} holds {shown}, which DATASET.LABEL_MAP does not have."
        return f"{path} holds {shown}, but the classes are 0 to {self.classes - 1}."


def count_values(values: np.ndarray) -> dict[int, int]:
    """Pixels by value, in the values' order."""
    flat = values.ravel()
    # Masks are long runs of one value, and sorting the runs is far quicker than counting the pixels.
    starts = np.flatnonzero(np.concatenate(([True], flat[1:] != flat[:-1])))
    found, which = np.unique(flat[starts], return_inverse=True)
    pixels = np.bincount(which, np.diff(starts, append=flat.size)).astype(np.int64)
    return dict(zip(found.tolist(), pixels.tolist(), strict=True))


def is_colour(value: int) -> bool:
    return value >= _COLOUR


def value_of(source: int | list[int]) -> int:
    """The value of a grey level or an [r, g, b] colour."""
    return source if isinstance(source, int) else _colour_values(np.array([[source]], np.uint8)).item()


def as_key(value: int) -> int | str:
    """The value as DATASET.LABEL_MAP spells it."""
    return "{},{},{}".format(*(value - _COLOUR).to_bytes(3)) if is_colour(value) else value


def _lined_up(mask: Image.Image, image: Image.Image, path: Path) -> Image.Image:
    turn = exif_turn(image)
    shown = upright_size(image)
    if mask.size == shown:
        return mask
    if turn is not None and mask.size == image.size:  # drawn with a tool that ignores EXIF
        return mask.transpose(turn)
    raise SizeMismatch(
        f"{path} is {mask.width}x{mask.height}, but its image is {shown[0]}x{shown[1]}. "
        "Check that they belong together, or resize the mask with nearest-neighbour sampling."
    )


def _values(mask: Image.Image, path: Path) -> np.ndarray:
    if len(mask.getbands()) > 1:
        return _colour_values(np.asarray(mask.convert("RGB")))
    values = np.asarray(mask)
    if values.dtype == np.uint8:
        return values
    if values.min() < 0 or values.max() > 65535 or (mask.mode == "F" and (values % 1 != 0).any()):
        raise UserError(f"{path} holds values that are not whole numbers from 0 to 65535. Save class ids.")
    return values.astype(np.uint16)


def _colour_values(rgb: np.ndarray) -> np.ndarray:
    red, green, blue = (plane.astype(np.int32) for plane in cv2.split(rgb))
    return np.where((red == green) & (green == blue), red, _COLOUR | red << 16 | green << 8 | blue)


def overlay(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """A BGR image, tinted half with each pixel's class colour."""
    return cv2.addWeighted(np.ascontiguousarray(image[..., :3]), 0.5, PALETTE[:, ::-1][mask], 0.5, 0)


def encode_mask(mask: np.ndarray) -> bytes:
    """A palette PNG."""
    picture = Image.fromarray(mask.astype(np.uint8))
    picture.putpalette(PALETTE.tobytes())
    return _encoded(picture, ".png")


def encode_image(image: np.ndarray, suffix: str) -> bytes:
    """BGR or BGRA pixels, in the format that the suffix names."""
    conversion = cv2.COLOR_BGRA2RGBA if image.shape[2] == 4 else cv2.COLOR_BGR2RGB
    return _encoded(Image.fromarray(cv2.cvtColor(image, conversion)), suffix)


def write_mask(path: Path, mask: np.ndarray) -> None:
    with replacing_file(path) as draft:
        draft.write_bytes(encode_mask(mask))


def write_image(path: Path, image: np.ndarray) -> None:
    with replacing_file(path) as draft:
        draft.write_bytes(encode_image(image, path.suffix))


def _encoded(picture: Image.Image, suffix: str) -> bytes:
    file = io.BytesIO()
    picture.save(file, Image.registered_extensions()[suffix.lower()], quality=95)
    return file.getvalue()
