"""YOLO segmentation labels: a text file of normalized polygons for each image, and a YAML file of names."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import yaml
from PIL import Image, ImageDraw

from pdseg_quant.data.formats.base import (
    IGNORE,
    NAME_FILES,
    Classes,
    Folder,
    Item,
    Layout,
    excerpt,
    numbered,
    numbered_after_background,
    read_names,
    split_word,
    warn_of_boxes,
)
from pdseg_quant.data.lists import SPLITS, read_lines
from pdseg_quant.data.preprocessing import Size
from pdseg_quant.errors import UserError

logger = logging.getLogger(__name__)

Shape = tuple[int, np.ndarray]  # YOLO's class, and points from 0 to 1; a box has two, its centre and size
_ROW = re.compile(r"^\s*\d+(\.0*)?([ \t,;]+[-+.\deE]+){4,}", re.MULTILINE)
_LONGEST_LINE = 1_000_000  # a polygon traced from a mask has thousands of points
_MARGIN = 0.5  # tools let a shape stick out of the image, but pixel coordinates must not pass
_FILES_OPENED = 50


def find(folder: Folder) -> Layout | None:
    texts = {(path.parent, path.stem): path for path in folder.with_suffix(".txt")}
    labels = {image: found for image in folder.pictures if (found := _label_file(image, texts))}
    filled = [path for path in labels.values() if path.stat().st_size]
    if not any(_ROW.search(excerpt(path)) for path in filled[:_FILES_OPENED]):
        return None
    description, settings = _description(folder)
    if "kpt_shape" in settings:
        raise UserError(f"{description} is for YOLO keypoints. Export the data for segmentation.")
    shapes = {path: list(_shapes(path)) for path in labels.values()}
    outlined = [len(points) > 2 for of_image in shapes.values() for _, points in of_image]
    warn_of_boxes(outlined.count(False), outlined.count(True), f"The YOLO data in {folder.root}")
    used = {label: path for path, of_image in shapes.items() for label, _ in of_image}
    source, names = _names(folder, description, settings, used)
    ordered, places = numbered_after_background(names, source)
    splits = _splits(folder, description, settings) if description else {}
    labelled = {image.parent for image in labels}
    images = [
        image for image in folder.pictures if image.parent in labelled and (not splits or image in splits)
    ]
    if empty := [image for image in images if image not in labels]:
        logger.warning(
            "%d images have no label file, such as %s. As in YOLO, they are all background.",
            len(empty),
            empty[0],
        )
    items = [
        Item(
            image,
            partial(_draw, shapes[labels[image]] if image in labels else [], places),
            splits.get(image) or folder.split_of(image.parent),
        )
        for image in images
    ]
    known = frozenset(labels[image] for image in images if image in labels)
    return Layout("YOLO labels", "segmentation", items, Classes(ordered, source), known)


def classes(folder: Folder) -> Classes | None:
    """Of Ultralytics' semantic data, whose YAML file has `masks_dir`, for masks in place of polygons."""
    if not any("masks_dir" in excerpt(path) for path in folder.with_suffix(".yaml", ".yml")):
        return None
    description, settings = _description(folder)
    if "masks_dir" not in settings or len(names := _names(folder, description, settings, {})[1]) < 2:
        return None
    ordered, places = numbered(names, description)
    targets = {str(number): place for number, place in places.items()} | {
        "ignore_label": IGNORE,
        "255": IGNORE,
    }
    try:
        mapping = {int(value): targets[to] for value, to in (settings.get("label_mapping") or {}).items()}
    except (ValueError, LookupError, TypeError, AttributeError):
        raise UserError(
            f"The label_mapping of {description} must send mask values to the numbers of its `names`, or to "
            "ignore_label. Correct it."
        ) from None
    return Classes(ordered, description, places | {value: k for value, k in mapping.items() if value >= 0})


def _label_file(image: Path, texts: dict[tuple[Path, str], Path]) -> Path | None:
    """In `labels` where the path last has `images`, or else beside the image."""
    for above in image.parents:
        if above.name.lower() == "images":
            inside = image.parent.relative_to(above)
            for name in ("labels", "Labels"):
                if found := texts.get((above.with_name(name) / inside, image.stem)):
                    return found
            break
    return texts.get((image.parent, image.stem))


def _shapes(path: Path) -> Iterator[Shape]:
    for number, line in enumerate(read_lines(path, _LONGEST_LINE), 1):
        if not (cells := line.partition("#")[0].split()):
            continue
        try:
            label, points = float(cells[0]), np.array(cells[1:], np.float64).reshape(-1, 2)
            fits = label.is_integer() and label >= 0 and len(points) > 1
        except ValueError:
            fits = False
        if not fits or not (np.abs(points - 0.5) <= 0.5 + _MARGIN).all():
            raise UserError(
                f"{path}, line {number}: a YOLO label is a class number and then x y pairs from 0 to 1, with "
                f"spaces between. The line is {line.strip()!r:.100}."
            )
        yield int(label), points


def _description(folder: Folder) -> tuple[Path | None, dict[str, Any]]:
    """data.yaml, under any name. All its values are text, so that a class may be called `no` or `007`."""
    marked = re.compile(r"""(^|[{,])\s*["']?(names|nc)["']?\s*:""", re.MULTILINE)
    found = [path for path in folder.with_suffix(".yaml", ".yml") if marked.search(excerpt(path))]
    found = [path for path in found if path.stem.lower() in ("data", "dataset")] or found
    if len(found) > 1:
        raise UserError(f"Both {found[0]} and {found[1]} name YOLO's classes. Move one away.")
    if not found:
        return None, {}
    try:
        settings = yaml.load("".join(read_lines(found[0], _LONGEST_LINE)), yaml.BaseLoader)
        return found[0], {key.lower(): value for key, value in settings.items()}
    except (yaml.YAMLError, AttributeError, RecursionError) as error:
        raise UserError(
            f"{found[0]} is not valid YAML ({' '.join(str(error).split())}). Correct it."
        ) from None


def _names(
    folder: Folder, description: Path | None, settings: dict[str, Any], used: dict[int, Path]
) -> tuple[object, dict[int, str]]:
    """`used` has a label file for each class that occurs."""
    source, stated, count = description, settings.get("names"), settings.get("nc")
    if not stated and (files := folder.named(*NAME_FILES)):
        source, stated = files[0], read_names(files[0])
    try:
        if not stated:
            logger.warning("No data.yaml or classes.txt in %s names the classes.", folder.root)
            stated = [
                f"class_{label}" for label in range(min(int(count or max(used, default=0) + 1), IGNORE))
            ]
        pairs = enumerate(stated) if isinstance(stated, list) else stated.items()
        names = {int(label): name.strip() for label, name in pairs}
        if count and int(count) != len(names):
            raise ValueError
    except (ValueError, TypeError, AttributeError):
        raise UserError(
            f"{source} needs `names: [cat, dog]`, with up to {IGNORE - 1} names, and as many as `nc` says."
        ) from None
    if unknown := sorted(used.keys() - names.keys()):
        raise UserError(
            f"{used[unknown[0]]} has the class {unknown[0]}, which {source or 'no file'} does not name. "
            "Correct one of them."
        )
    return source or folder.root, names


def _splits(folder: Folder, description: Path, settings: dict[str, Any]) -> dict[Path, str]:
    """Each entry is a folder or a list of images. An image in several is in the first of train, val, test."""
    stated = {split: entries for key, entries in settings.items() if (split := split_word(key)) and entries}
    splits: dict[Path, str] = {}
    for split in filter(stated.__contains__, SPLITS):
        for entry in stated[split] if isinstance(stated[split], list) else [stated[split]]:
            place = _place(description, str(settings.get("path", "")), str(entry))
            if place is None and split != "test" and entry not in ("null", "~"):
                logger.warning("%s has no %s, so folder names decide the splits.", folder.root, entry)
                return {}
            if place and place.is_file():
                names = filter(None, map(str.strip, read_lines(place)))
                images = [folder.locate(name, place, split) for name in names]
            else:
                images = [image for image in folder.pictures if place and image.is_relative_to(place)]
            splits = {image: split for image in images if image} | splits
    return splits


def _place(description: Path, base: str, entry: str) -> Path | None:
    """The longest end of the path that exists. Its start is often another machine's, or Roboflow's `..`."""
    whole = PureWindowsPath(base, entry)
    parts = [part for part in whole.parts if part not in ("..", whole.anchor)]
    ends = (description.parent.joinpath(*parts[start:]) for start in range(len(parts)))
    return next(filter(Path.exists, ends), None)


def _draw(shapes: list[Shape], places: dict[int, int], size: Size) -> np.ndarray:
    """As Ultralytics does: points are rounded down, edges count, and smaller shapes lie on larger ones."""
    mask = Image.new("L", size)
    pen = ImageDraw.Draw(mask)
    for label, points in sorted(shapes, key=lambda shape: -_area(shape[1])):
        if len(points) == 2:
            corners = (points[0] + np.abs(points[1]) * [[-0.5], [0.5]]) * size
            pen.rectangle(corners.ravel().tolist(), fill=IGNORE)
        else:  # without the 1e-5, a whole pixel written with five decimals might become the one before
            pen.polygon(np.floor((points + 1e-5) * size).ravel().tolist(), fill=places[label])
    return np.asarray(mask)


def _area(points: np.ndarray) -> float:
    x, y = points.T
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 if len(points) > 2 else np.inf
