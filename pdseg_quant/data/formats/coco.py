"""COCO JSON: polygons and both kinds of RLE, in one file or in one for each split."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from pdseg_quant.data.decoding import require_within_limit, unreadable
from pdseg_quant.data.formats.base import (
    IGNORE,
    Classes,
    Folder,
    Item,
    Layout,
    excerpt,
    numbered_after_background,
    warn_of_boxes,
)
from pdseg_quant.data.memory import enough_memory
from pdseg_quant.data.preprocessing import Size
from pdseg_quant.errors import UserError

MAX_BYTES = 1 << 30  # COCO's own training file has 450 MB; a file takes about seven times its size in memory
_MARKS = re.compile(r'"(images|annotations|categories|image_id|file_name)"')
_OTHER_TASKS = ("captions_", "person_keypoints_", "image_info_", "labels_")  # which COCO and CVAT add
_FARTHEST = 4  # times the image's long side; the cost of a polygon grows with its length


@dataclass
class _File:
    path: Path
    images: dict[str, dict[str, Any]]  # by id
    names: dict[int, str]  # by category id
    annotations: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # by image id


def find(folder: Folder) -> Layout | None:
    paths = folder.with_suffix(".json")
    others = [path for path in paths if path.name.startswith(_OTHER_TASKS)]
    others = others if any(path.name.startswith("instances_") for path in paths) else []
    files = [file for path in paths if path not in others and (file := _read(path))]
    if not files:
        return None
    if empty := [path for path in paths if not path.stat().st_size]:
        raise UserError(
            f"{empty[0]} is empty, as a failed export leaves it. Export it again, or move it away."
        )
    source = f"The COCO JSON {files[0].path}" if len(files) == 1 else f"The COCO JSON in {folder.root}"
    annotations = [each for file in files for of_image in file.annotations.values() for each in of_image]
    shapes = sum(map(_has_outline, annotations))
    warn_of_boxes(len(annotations) - shapes, shapes, source)
    known = frozenset([*others, *(file.path for file in files)])
    files = sorted(
        (f for f in files if f.annotations), key=lambda file: folder.split_of(file.path) != "train"
    )
    names, numbers = _classes(files, source)
    items: dict[Path, tuple[Item, Path]] = {}
    for file in files:
        classes = {category: numbers[name] for category, name in file.names.items()}
        for item in _items(folder, file, classes):
            if item.image in items:
                raise UserError(
                    f"{item.image} is in the COCO JSON twice: in {items[item.image][1]} and in {file.path}. "
                    "Move away the file that you do not want, or correct it."
                )
            items[item.image] = item, file.path
    return Layout(
        "COCO JSON", "segmentation", [item for item, _ in items.values()], Classes(names, source), known
    )


@contextmanager
def _fields_of(path: Path, subject: str = "") -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise UserError(f"{path} is not valid COCO JSON{subject}: {cause:.200}. Export it again.") from None


def _read(path: Path) -> _File | None:
    """None for JSON of another kind."""
    if not _MARKS.search(excerpt(path)):
        return None
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over {MAX_BYTES >> 30} GB, the limit for COCO JSON. Split it into files.")
    with enough_memory(path, "Split it into files."), _fields_of(path):
        try:
            content = json.loads(path.read_bytes())
        except OSError as error:
            raise unreadable(path, error) from None
        if not isinstance(content, dict) or not {"images", "categories"} <= content.keys():
            return None
        names = {int(each["id"]): _name(each) for each in content["categories"]}
        file = _File(path, {str(image["id"]): image for image in content["images"]}, names)
        if len(file.images) != len(content["images"]) or len(names) != len(content["categories"]):
            raise ValueError("two images or two categories have the same id")
        used = set()
        for annotation in content.get("annotations") or ():
            if "segments_info" in annotation:
                raise UserError(
                    f"{path} is panoptic COCO JSON, which is not read. Use only the instances files."
                )
            image, category = str(annotation["image_id"]), int(annotation["category_id"])
            if image not in file.images or category not in names:
                raise ValueError(
                    f"an annotation has image {image} and category {category}; one is not listed"
                )
            file.annotations.setdefault(image, []).append(annotation)
            used.add(category)
        # Roboflow lists the project as category 0, and as the supercategory of the classes.
        parents = [each.get("supercategory") for each in content["categories"] if int(each["id"])]
        if 0 in names and 0 not in used and names[0] in parents:
            del names[0]
        return file


def _name(category: dict[str, Any]) -> str:
    if category["name"] is None or not (name := " ".join(str(category["name"]).split())):
        raise ValueError(f"category {category['id']} has no name")
    return name


def _classes(files: list[_File], source: str) -> tuple[list[str], dict[str, int]]:
    """The names, and the class of each. Where files number a name differently, the training file decides."""
    ids: dict[str, int] = {}
    taken: set[int] = set()
    for file in files:
        for category, name in file.names.items():
            if name not in ids:
                ids[name] = max(taken) + 1 if category in taken else category
                taken.add(ids[name])
    ordered, places = numbered_after_background({category: name for name, category in ids.items()}, source)
    return ordered, {name: places[category] for name, category in ids.items()}


def _items(folder: Folder, file: _File, classes: dict[int, int]) -> Iterator[Item]:
    split = folder.split_of(file.path)
    for key, image in file.images.items():
        with _fields_of(file.path, f" at image {key}"):
            name = image.get("file_name") or image.get("coco_url") or image["file_name"]
            size = int(image.get("width") or 0), int(image.get("height") or 0)
            path = folder.locate(name, file.path, split) or file.path.parent / name
        drawing = partial(_draw, file.path, file.annotations.get(key, []), classes, size)
        inside = path.is_relative_to(folder.root)
        yield Item(path, drawing, split or (folder.split_of(path.parent) if inside else None))


def _has_outline(annotation: dict[str, Any]) -> bool:
    outline = annotation.get("segmentation")
    return any(outline) if isinstance(outline, list) else bool(outline)


def _draw(
    path: Path, annotations: list[Any], classes: dict[int, int], stated: Size, size: Size
) -> np.ndarray:
    """The largest first, so that an object is not hidden by the one that it lies on."""
    width, height = stated if min(stated) > 0 else size
    require_within_limit(path, (width, height))
    mask, shapes = np.zeros((height, width), np.uint8, order="F"), []
    for annotation in annotations:
        with _fields_of(path, f" at annotation {annotation.get('id')} of image {annotation['image_id']}"):
            if not _has_outline(annotation):
                left, top, across, down = map(float, annotation["bbox"])
                rows, columns = np.rint([[top, top + down], [left, left + across]]).clip(0).astype(int)
                mask[slice(*rows), slice(*columns)] = IGNORE
            else:
                shapes.append((_runs_of(annotation, width, height), classes[int(annotation["category_id"])]))
    pixels = mask.ravel("F")
    for runs, label in sorted(shapes, key=lambda shape: -sum(shape[0][1::2])):
        ends = np.cumsum(runs).tolist()
        for start, stop in zip(ends[::2], ends[1::2], strict=False):
            pixels[start:stop] = label
    return np.ascontiguousarray(mask)


def _runs_of(annotation: dict[str, Any], width: int, height: int) -> list[int]:
    """Polygons are filled by pycocotools, unless their stated area shows that they were traced."""
    from pycocotools import mask as rle

    outline, area = annotation["segmentation"], float(annotation.get("area") or 0)
    if isinstance(outline, dict):
        if [*map(int, outline["size"])] != [height, width]:
            raise ValueError(f"its RLE has the size {outline['size']}, not [{height}, {width}]")
        return _run_lengths(outline["counts"], width * height)
    nested = outline if isinstance(outline[0], list) else [outline]
    polygons = [np.asarray(points, float).reshape(-1, 2) for points in nested if points]
    if not all((np.abs(points) <= _FARTHEST * max(width, height)).all() for points in polygons):
        raise ValueError("a point lies far outside the image")
    runs = []
    if enclosing := [points.ravel().tolist() for points in polygons if len(points) > 2]:
        counts = rle.merge(rle.frPyObjects(enclosing, height, width))["counts"]
        runs = _run_lengths(counts.decode(), width * height)
    if area > sum(runs[1::2]):
        return _traced_runs(polygons, area, width, height) or runs
    return runs


def _traced_runs(polygons: list[np.ndarray], area: float, width: int, height: int) -> list[int] | None:
    """None unless the polygons, with their edges, cover exactly `area` pixels.

    An outline traced from a mask, as by OpenCV's findContours, runs through the object's outermost pixels.
    pycocotools takes points for the corners of pixels, so it would lose half of the edge, and all of a crack.
    """
    points = np.concatenate(polygons)
    if area % 1 or (points % 1).any() or points.min() < 0 or (points >= (width, height)).any():
        return None
    corner = points.min(axis=0).astype(int)
    patch = Image.new("1", (points.max(axis=0).astype(int) - corner + 1).tolist())
    for polygon in polygons:
        closed = np.vstack([polygon, polygon[0]]) - corner
        ImageDraw.Draw(patch).polygon(closed.ravel().tolist(), fill=1)
    columns = np.asarray(patch).T
    if np.count_nonzero(columns) != area:
        return None
    x, y = np.nonzero(np.diff(columns, prepend=False, append=False))
    return np.diff((x + corner[0]) * height + y + corner[1], prepend=0, append=width * height).tolist()


def _run_lengths(counts: str | list[int], pixels: int) -> list[int]:
    """Of background and object in turn, down the columns.

    pycocotools only decodes to a whole image for each object, and does not notice counts that end early.
    """
    runs = [] if isinstance(counts, str) else [*map(int, counts)]
    value = bits = 0
    for code in counts.encode() if isinstance(counts, str) else ():
        # Five bits to a character, then a flag for more. From the fourth on, a count is a difference.
        value, bits = value | ((code - 48) & 31) << bits, bits + 5
        if bits > 64:
            raise ValueError("its RLE is damaged")
        if not (code - 48) & 32:
            value -= (value >> bits - 1) << bits
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = bits = 0
    if sum(runs) != pixels or min(runs) < 0:
        raise ValueError(f"its RLE covers {sum(runs)} pixels, not {pixels}")
    return runs
