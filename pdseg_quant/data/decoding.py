"""Picture files to pixels: the formats, the size limit and EXIF orientation."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import IO

from PIL import ExifTags, Image, UnidentifiedImageError

from pdseg_quant.errors import UserError

MAX_PIXELS = 150_000_000
PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".webp", ".gif")
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "PPM", "WEBP", "GIF")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is the limit


def decode(path: Path, content: IO[bytes] | None = None) -> Image.Image:
    """The pixels as stored, from the file or from `content` that it embeds."""
    try:
        with Image.open(content or path, formats=_FORMATS) as picture:
            require_within_limit(path, picture.size)
            picture.load()
            picture.getexif()  # a TIFF reads it from the open file
            return picture
    except Image.DecompressionBombError:
        raise _too_large(path) from None
    except UnidentifiedImageError:
        raise UserError(
            f"{path} is not a JPEG, PNG, BMP, TIFF, PGM, WebP or GIF picture. Replace or convert it."
        ) from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise unreadable(path, error) from None


def unreadable(path: Path, error: Exception) -> UserError:
    if isinstance(error, FileNotFoundError):
        return UserError(f"{path} does not exist. Correct the path, or DATASET.DATA_DIR.")
    if isinstance(error, OSError) and error.strerror:
        return UserError(f"{path} cannot be read ({error.strerror}). Correct the path or its permissions.")
    return UserError(f"{path} is corrupt ({error}). Replace it, or leave it out.")


def require_within_limit(path: Path, size: tuple[int, int]) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise _too_large(path)


def exif_turn(picture: Image.Image) -> Image.Transpose | None:
    """What a viewer does to the stored pixels before it shows them."""
    return _TURNS.get(picture.getexif().get(ExifTags.Base.Orientation, 1))


def upright(picture: Image.Image) -> Image.Image:
    turn = exif_turn(picture)
    return picture if turn is None else picture.transpose(turn)


def upright_size(picture: Image.Image) -> tuple[int, int]:
    on_its_side = exif_turn(picture) in [_TURNS[orientation] for orientation in (5, 6, 7, 8)]
    return (picture.height, picture.width) if on_its_side else picture.size


def _too_large(path: Path) -> UserError:
    return UserError(f"{path} has over {MAX_PIXELS:,} pixels, the limit for an image. Cut it into tiles.")
