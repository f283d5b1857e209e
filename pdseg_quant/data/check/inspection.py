"""Reading every file of a list as training would, and noting what is found."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from PIL import Image

from pdseg_quant.data.check.report import Report, Topic
from pdseg_quant.data.class_lists import Record
from pdseg_quant.data.decoding import exif_turn, upright_size
from pdseg_quant.data.images import pixels_of, read_picture
from pdseg_quant.data.labelme import is_labelme
from pdseg_quant.data.lists import Entry
from pdseg_quant.data.masks import Labelling, SizeMismatch, count_values
from pdseg_quant.data.parallel import map_ahead, usable_cores
from pdseg_quant.data.preprocessing import Size
from pdseg_quant.data.video import ClipReader
from pdseg_quant.errors import UserError
from pdseg_quant.progress import track

Row = TypeVar("Row")
_MAX_THREADS = 8  # each holds a decoded image, and more would only wait for the interpreter
_NEARLY_BLACK = 16


@dataclass
class Inspection:
    size: Size | None = None
    digest: bytes = b""  # equal for two copies of an image or clip
    values: dict[int, int] = field(default_factory=dict)  # the mask's pixels by stored value
    errors: list[tuple[Topic, str]] = field(default_factory=list)
    warnings: list[tuple[Topic, str]] = field(default_factory=list)

    def add_to(self, report: Report, where: str) -> None:
        for notes, add in ((self.errors, report.fail), (self.warnings, report.warn)):
            for topic, message in notes:
                add(topic, f"{where}: {message}")


def inspect_pairs(
    entries: Iterable[Entry], labelling: Labelling, image_type: str
) -> Iterator[tuple[Entry, Inspection]]:
    def inspect(entry: Entry, found: Inspection) -> None:
        picture = _inspect_image(found, entry.image, image_type)
        if entry.label is None or (entry.label == entry.image and picture is None):
            return
        _inspect_mask(found, entry.label, picture, labelling)
        if (
            picture
            and exif_turn(picture) is not None
            and found.size == picture.size
            and not is_labelme(entry.label)
        ):
            advice = (
                f"{entry.image} is turned by its EXIF tag, and its mask is taken to match the turned "
                "image. If the mask was drawn on the stored pixels, remove the tag."
            )
            found.warnings.append((Topic.SHAPE, advice))

    return _on_threads(inspect, entries)


def inspect_records(
    records: Iterable[Record], image_type: str, clips: ClipReader | None
) -> Iterator[tuple[Record, Inspection]]:
    """As images, or with `clips` as clips."""

    def inspect(record: Record, found: Inspection) -> None:
        if clips is None:
            _inspect_image(found, record.path, image_type)
            return
        try:
            found.digest = clips.open(record.path).verify()
        except UserError as error:
            found.errors.append((Topic.READING, str(error)))

    return _on_threads(inspect, records)


def _on_threads(
    inspect: Callable[[Row, Inspection], None], rows: Iterable[Row]
) -> Iterator[tuple[Row, Inspection]]:
    def inspected(row: Row) -> tuple[Row, Inspection]:
        inspect(row, found := Inspection())
        return row, found

    count = min(usable_cores(), _MAX_THREADS)
    with ThreadPoolExecutor(count) as threads:
        results = map_ahead(threads, inspected, rows, 2 * count)
        yield from track(results, "Reading the data", unit="files", announce=False)


def _inspect_image(found: Inspection, path: Path, image_type: str) -> Image.Image | None:
    try:
        picture = read_picture(path)
    except UserError as error:
        found.errors.append((Topic.READING, str(error)))
        return None
    found.size = upright_size(picture)
    try:
        pixels = pixels_of(picture, image_type, path)
    except UserError as error:
        found.errors.append((Topic.IMAGE_TYPE, str(error)))
        return picture
    found.digest = hashlib.sha256(pixels.data).digest()
    if picture.mode.startswith("I") and pixels.max() < _NEARLY_BLACK:
        advice = f"{path} uses little of its 16 bits and is nearly black at 8. Stretch it to the full range."
        found.warnings.append((Topic.IMAGE_TYPE, advice))
    return picture


def _inspect_mask(found: Inspection, path: Path, picture: Image.Image | None, labelling: Labelling) -> None:
    try:
        found.values = count_values(labelling.read_values(path, picture))
    except SizeMismatch as error:
        found.errors.append((Topic.SHAPE, str(error)))
        _inspect_mask(found, path, None, labelling)
    except UserError as error:
        found.errors.append((Topic.READING, str(error)))
