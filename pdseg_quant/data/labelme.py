"""labelme's JSON files: the picture they embed or name, and their shapes as a mask."""

from __future__ import annotations

import base64
import io
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any

from PIL import Image, ImageDraw

from pdseg_quant.data.decoding import Picture, decode, require_within_limit, unreadable
from pdseg_quant.errors import UserError

IGNORED_LABEL = "__ignore__"
BACKGROUND_LABEL = "_background_"
# What labelme's own converter draws.
_LINE_WIDTH = 10
_POINT_RADIUS = 5


def is_labelme(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def read_picture(path: Path) -> Picture:
    with _annotation(path) as annotation:
        return _picture(path, annotation)


def read_labels(path: Path) -> set[str]:
    with _annotation(path) as annotation:
        return {shape["label"].strip() for shape in annotation["shapes"]}


def draw_mask(path: Path, class_names: Sequence[str], ignore_index: int) -> Image.Image:
    """Class 0, with the shapes over it in the file's order. A label's class is its place in `class_names`."""
    classes = {IGNORED_LABEL: ignore_index, BACKGROUND_LABEL: 0} | {n: i for i, n in enumerate(class_names)}
    with _annotation(path) as annotation:
        size = annotation.get("imageWidth"), annotation.get("imageHeight")
        if not all(size):
            size = _picture(path, annotation).upright_size
        require_within_limit(path, size)
        mask = Image.new("L", size)
        for shape in annotation["shapes"]:
            if (label := shape["label"].strip()) not in classes:
                raise UserError(
                    f"{path} has the label {label!r}, which is not in DATASET.CLASS_NAMES. "
                    "Correct the label, or list every class there, background first."
                )
            _draw(path, ImageDraw.Draw(mask), shape, classes[label])
        return mask


@contextmanager
def _annotation(path: Path) -> Iterator[Any]:
    """The parsed file. A field that the caller finds missing or malformed becomes a UserError."""
    try:
        yield json.loads(path.read_bytes())
    except OSError as error:
        raise unreadable(path, error) from None
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{path} is not a labelme annotation ({cause}). Save it again in labelme.") from None


def _picture(path: Path, annotation: dict[str, Any]) -> Picture:
    if annotation.get("imageData"):
        return decode(path, io.BytesIO(base64.b64decode(annotation["imageData"])))
    named = PureWindowsPath(annotation["imagePath"])
    for picture in (path.parent / named.as_posix(), path.parent / named.name):
        if picture.is_file():
            return decode(picture)
    raise UserError(f"{path} embeds no image, and {named.as_posix()} does not exist. Put it beside the file.")


def _draw(path: Path, pen: ImageDraw.ImageDraw, shape: dict[str, Any], value: int) -> None:
    points = [(float(x), float(y)) for x, y in shape["points"]]
    match shape.get("shape_type") or "polygon", points:
        # X-AnyLabeling writes the last two.
        case "polygon" | "oriented_rectangle" | "rotation" | "quadrilateral", [_, _, _, *_]:
            pen.polygon(points, fill=value, outline=value)
        case "rectangle", [_, _, *_]:
            xs, ys = zip(*points, strict=True)
            pen.rectangle((min(xs), min(ys), max(xs), max(ys)), fill=value)
        case "line" | "linestrip", [_, _, *_]:
            pen.line(points, fill=value, width=_LINE_WIDTH)
        case "circle" | "point", [(x, y), *rim]:
            radius = math.dist((x, y), rim[0]) if rim else _POINT_RADIUS
            pen.ellipse((x - radius, y - radius, x + radius, y + radius), fill=value)
        case "mask", [(x, y), *_]:
            patch = decode(path, io.BytesIO(base64.b64decode(shape["mask"]))).samples()
            pen.bitmap((int(x), int(y)), Image.fromarray(patch[..., :3].any(axis=2)), fill=value)
        case kind, _:
            raise UserError(
                f"{path} has a {kind!r} of {len(points)} points, labelled {shape['label']!r}, "
                "that cannot be drawn. Redraw or delete it in labelme."
            )
