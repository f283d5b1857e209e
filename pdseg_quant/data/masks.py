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
from pdseg_quant.data.decoding import Picture, decode, turned
from pdseg_quant.data.images import viewable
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

    def read_values(self, path: Path, image: Picture | None = None) -> np.ndarray:
        """The mask's values, lined up with `image` as a viewer shows it."""
        return self.read_stored(path, image)[0]

    def read_stored(self, path: Path, image: Picture | None) -> tuple[np.ndarray, dict[int, int]]:
        """Also, if the values are a palette's indices, the colour of each."""
        palette: dict[int, int] = {}
        if labelme.is_labelme(path):
            values = np.asarray(labelme.draw_mask(path, self.class_names, self.ignore_index))
        else:
            mask = decode(path)
            values = np.ascontiguousarray(turned(self._values(mask), mask.orientation))
            if mask.image and mask.image.mode == "P" and values.dtype == np.uint8:
                table = np.resize(np.array(mask.image.getpalette() or [0], np.uint8), (1, 256, 3))
                colours = _colour_values(table)[0]
                palette = {index: int(colours[index]) for index in count_values(values)}
        return values if image is None else lined_up(values, image, path), palette

    def _values(self, mask: Picture) -> np.ndarray:
        image, known = mask.image, self.label_map or {}
        if mask.pages_left_out:
            raise UserError(f"{mask.path} has {mask.pages} pages. Save each as a mask of its own.")
        if image and image.mode in ("P", "PA") and mask.pages == 1 and not any(map(is_colour, known)):
            return np.asarray(image.getchannel(0))
        if image and image.mode == "P" and mask.pages == 1:
            return _colour_values(np.asarray(image.convert("RGBA"))[..., :3])
        values = _values(mask.samples(), mask.alpha, mask.path)
        if known and mask.stored is not None and (found := count_values(values)).keys() - known:
            # A map may also name the levels that a viewer shows, such as 255 for a 16-bit white.
            levels = np.atleast_3d(np.asarray(image)) if image else mask.stored.astype(np.uint16) >> 8
            shown = _values(levels, mask.alpha, mask.path)
            if len(seen := count_values(shown)) == len(found) and seen.keys() <= known.keys():
                return shown
        return values

    def read_mask(self, path: Path, image: Picture | None = None) -> np.ndarray:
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


def lined_up(values: np.ndarray, image: Picture, path: object) -> np.ndarray:
    """A mask as it lies on the upright image."""
    size, shown = values.shape[::-1], image.upright_size
    if size == shown:
        return values
    if size == image.size:  # drawn with a tool that ignores EXIF
        return np.ascontiguousarray(turned(values, image.orientation))
    raise SizeMismatch(
        f"{path} is {size[0]}x{size[1]}, but its image is {shown[0]}x{shown[1]}. "
        "Check that they belong together, or resize the mask with nearest-neighbour sampling."
    )


def _values(samples: np.ndarray, alpha: bool, path: Path) -> np.ndarray:
    if samples.dtype not in (np.uint8, np.uint16):
        if not ((samples >= 0) & (samples <= 65535) & (samples == np.floor(samples))).all():
            raise UserError(
                f"{path} holds values that are not whole numbers from 0 to 65535. Save class ids."
            )
        samples = samples.astype(np.uint16)
    if alpha and samples.shape[2] in (2, 4):
        samples, opacity = samples[..., :-1], samples[..., -1]
        if opacity.min() < np.iinfo(opacity.dtype).max:
            return _see_through_values(_values(samples, False, path), opacity, path)
    if samples.shape[2] == 3 and samples.dtype == np.uint8:
        return _colour_values(samples)
    if samples.shape[2] == 1 or (samples == samples[..., :1]).all():
        return samples[..., 0]
    if samples.shape[2] == 3 and (samples.max() <= 255 or not (samples % 257).any()):
        return _colour_values((samples % 256).astype(np.uint8))
    raise UserError(
        f"{path} has {samples.shape[2]} channels that differ, and are not 8-bit colours. Save one channel of "
        "class ids."
    )


def _see_through_values(colours: np.ndarray, opacity: np.ndarray, path: Path) -> np.ndarray:
    """Where the colour is the same everywhere, the mask is held in alpha."""
    if colours.min() == colours.max():
        return opacity if not opacity.any() or opacity.min() < opacity.max() else colours
    clear, solid = colours[opacity == 0], colours[opacity == np.iinfo(opacity.dtype).max]
    if both := np.intersect1d(clear, solid).tolist():
        raise UserError(
            f"{path} has {as_key(both[0])!r} both transparent and opaque, among other colours, so neither "
            "colour nor alpha tells the classes. Save one channel of class ids."
        )
    return colours


def _colour_values(rgb: np.ndarray) -> np.ndarray:
    red, green, blue = (plane.astype(np.int32) for plane in cv2.split(rgb))
    return np.where((red == green) & (green == blue), red, _COLOUR | red << 16 | green << 8 | blue)


def overlay(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The image as BGR, tinted half with each pixel's class colour."""
    return cv2.addWeighted(viewable(image), 0.5, PALETTE[:, ::-1][mask], 0.5, 0)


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
