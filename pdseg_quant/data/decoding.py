"""Picture files to pixels: the formats, the size limit and EXIF orientation.

Pillow decodes what it can without loss. tifffile and imagecodecs decode the rest: more bands, more bits.
"""

from __future__ import annotations

import logging
import math
import struct
import warnings
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from pdseg_quant.config.keys.data import MAX_BANDS
from pdseg_quant.errors import UserError

MAX_PIXELS = 150_000_000
MAX_VALUES = 4 * MAX_PIXELS  # pixels times bands
PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".webp", ".gif")
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "PPM", "WEBP", "GIF")
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_GDAL_NODATA = 42113
# Libraries raise these, among others, on a damaged file.
_DAMAGE = (OSError, SyntaxError, ValueError, EOFError, LookupError, TypeError, ArithmeticError, RuntimeError)

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is the limit
logging.getLogger("tifffile").addHandler(logging.NullHandler())  # it logs every odd tag


@dataclass(frozen=True, eq=False)
class Picture:
    """A decoded file, not yet turned upright. It has `image`, `stored`, or both."""

    path: Path
    image: Image.Image | None = None  # the first page, as Pillow shows it
    stored: np.ndarray | None = None  # HWC, where `image` lacks some bands or bits
    orientation: int = 1  # EXIF's
    alpha: bool = False  # the file calls its last band alpha
    pages: int = 1  # of equal size; `stored` has them as bands, unless that makes too many
    pages_left_out: bool = False
    no_data: float | None = None

    @property
    def size(self) -> tuple[int, int]:
        """Width and height, as stored."""
        return self.image.size if self.image else (self.samples().shape[1], self.samples().shape[0])

    @property
    def upright_size(self) -> tuple[int, int]:
        width, height = self.size
        return (height, width) if self.orientation > 4 else (width, height)

    @property
    def is_plain(self) -> bool:
        """Whether 8-bit RGB holds all of it."""
        shallow = self.image is not None and not self.image.mode.startswith(("I", "F"))
        return shallow and self.stored is None and not self.alpha and self.pages == 1

    def samples(self) -> np.ndarray:
        """HWC, at full precision and in the file's order. A palette is looked up."""
        if self.stored is not None:
            return self.stored
        assert self.image
        image = self.image
        if image.mode in ("P", "PA"):
            return np.asarray(image.convert("RGBA"))[..., : 4 if self.alpha else 3]
        if image.mode in ("CMYK", "YCbCr", "LAB"):
            image = image.convert("RGB")
        values = np.atleast_3d(np.asarray(image))
        return values.astype(np.uint8) if values.dtype == bool else values


def decode(path: Path, content: IO[bytes] | None = None) -> Picture:
    """The file, or `content` that it embeds."""
    try:
        # Given a name, Pillow 13 maps an uncompressed TIFF with its sides swapped if the file is turned.
        with nullcontext(content) if content else path.open("rb") as file:
            is_tiff = file.read(4) in _TIFF_MAGIC
            file.seek(0)
            return _decode_tiff(path, file) if is_tiff else _decode_other(path, file)
    except Image.DecompressionBombError:
        raise _too_large(path) from None
    except UnidentifiedImageError:
        raise UserError(
            f"{path} is not a JPEG, PNG, BMP, TIFF, PGM, WebP or GIF picture. Replace or convert it."
        ) from None
    except (*_DAMAGE, struct.error) as error:
        raise unreadable(path, error) from None


def turned(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """A view of stored pixels as a viewer shows them."""
    pixels = pixels.swapaxes(0, 1) if orientation > 4 else pixels
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def unreadable(path: Path, error: Exception) -> UserError:
    if isinstance(error, FileNotFoundError):
        return UserError(f"{path} does not exist. Correct the path, or DATASET.DATA_DIR.")
    if isinstance(error, OSError) and error.strerror:
        return UserError(f"{path} cannot be read ({error.strerror}). Correct the path or its permissions.")
    return UserError(f"{path} is corrupt ({error}). Replace it, or leave it out.")


def require_within_limit(path: Path, size: tuple[int, int]) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise _too_large(path)


def _decode_other(path: Path, file: IO[bytes]) -> Picture:
    file.seek(0)
    image: Any = Image.open(file, formats=_FORMATS)
    require_within_limit(path, image.size)
    tile: Any = image.tile[0] if image.tile else ("", None)
    decoder, arguments = tile[0], tile[-1]
    animated = image.format in ("GIF", "PNG", "WEBP") and image.is_animated
    image.load()
    stored = None
    if image.format == "PNG" and arguments in ("RGB;16B", "RGBA;16B", "LA;16B"):
        from imagecodecs import png_decode

        file.seek(0)
        stored = png_decode(file.read())[..., : arguments.index(";")]
    elif image.format == "PNG" and arguments in ("L;2", "L;4"):
        stored = _unscaled(image, 2 ** int(arguments[-1]) - 1)
    elif decoder in ("ppm", "ppm_plain") and image.mode != "1":
        file.seek(0)
        if arguments[-1] > 255 and image.mode == "RGB":
            stored = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)[..., ::-1]
        else:
            stored = _unscaled(image, arguments[-1])
    orientation = _orientation(image.getexif().get(ExifTags.Base.Orientation))
    alpha = image.mode in ("LA", "PA", "RGBA") or (image.mode == "P" and image.has_transparency_data)
    return Picture(path, image, stored, orientation, alpha, image.n_frames if animated else 1, animated)


def _unscaled(image: Image.Image, white: int) -> np.ndarray:
    """The file's own numbers, which Pillow stretched from `white` to its full range."""
    dtype = np.uint16 if white > 255 else np.uint8
    return np.rint(np.atleast_3d(np.asarray(image)) * (white / np.iinfo(dtype).max)).astype(dtype)


def _decode_tiff(path: Path, file: IO[bytes]) -> Picture:
    import tifffile

    with tifffile.TiffFile(file, name=path.name) as tiff:
        first: Any = tiff.pages.first
        require_within_limit(path, (first.imagewidth, first.imagelength))
        alike = [page for page in tiff.pages if page.shape == first.shape and not page.aspage().is_mask]
        if _has_a_page_for_each_row(tiff, len(alike)):
            _require_few_bands(path, first.imagewidth, len(alike) * first.imagelength)
            return Picture(path, stored=tiff.asarray())
        left_out = len(alike) > 1 and len(alike) * first.samplesperpixel > MAX_BANDS
        pages = alike[:1] if left_out else alike
        orientation = _orientation(first.tags.valueof(ExifTags.Base.Orientation.value))
        alpha = len(pages) == 1 and any(first.extrasamples[-1:])
        image = stored = None
        if _pillow_shows(first):
            # Pillow turns a TIFF as it loads it.
            shown = _decode_other(path, file).image
            assert shown
            image = shown if orientation == 1 else shown.transpose(_UNDO[orientation])
            alpha = alpha or (len(pages) == 1 and image.mode == "RGBA")
        # Pillow stretches 2 and 4 bits. It inverts a saved array of booleans, where tifffile calls 0 white.
        altered = first.bitspersample in (2, 4) or (first.bitspersample == 1 and tiff.is_shaped)
        if image is None or len(pages) > 1 or altered:
            _require_few_bands(path, len(pages) * first.samplesperpixel, first.imagewidth * first.imagelength)
            stored = np.concatenate([_channels_last(page) for page in pages], axis=2)
        no_data = first.tags.valueof(_GDAL_NODATA)
        no_data = None if no_data is None else float(no_data.replace(",", "."))
        return Picture(path, image, stored, orientation, alpha, len(alike), left_out, no_data)


_UNDO = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def _has_a_page_for_each_row(tiff: Any, pages: int) -> bool:
    """As `tifffile.imwrite` stores an array of height, width and bands, unless it is told what they are."""
    shape = tiff.shaped_metadata[0]["shape"] if tiff.is_shaped else []
    return len(shape) == 3 and shape[2] <= MAX_BANDS < shape[0] == pages


def _pillow_shows(page: Any) -> bool:
    """Whether it has a palette, print colours, or 8-bit grey or RGB with at most alpha."""
    colours = {1: 1, 2: 3}.get(page.photometric)
    if colours is None:
        return page.photometric != 0 or page.samplesperpixel == 1
    extra = page.samplesperpixel - colours
    fits = extra == 0 or (extra == 1 and tuple(page.extrasamples) != (0,) and page.planarconfig == 1)
    return fits and page.bitspersample in (1, 2, 4, 8) and page.sampleformat == 1


def _channels_last(page: Any) -> np.ndarray:
    planes = page.asarray(squeeze=False, maxworkers=1)  # planes, depth, height, width, samples
    if planes.dtype.kind == "c":
        raise ValueError("complex pixels")
    planes = planes.astype(np.uint8) if planes.dtype == bool else planes
    height, width = planes.shape[2:4]
    return planes.transpose(2, 3, 0, 1, 4).reshape(height, width, math.prod(planes.shape) // (height * width))


def _require_few_bands(path: Path, bands: int, pixels: int) -> None:
    if bands > MAX_BANDS:
        raise UserError(f"{path} has {bands} bands, and the limit is {MAX_BANDS}. Keep those that matter.")
    if bands * pixels > MAX_VALUES:
        raise UserError(f"{path} has over {MAX_VALUES:,} values, the limit for an image. Cut it into tiles.")


def _orientation(tag: Any) -> int:
    return int(tag) if tag in range(1, 9) else 1


def _too_large(path: Path) -> UserError:
    return UserError(f"{path} has over {MAX_PIXELS:,} pixels, the limit for an image. Cut it into tiles.")
