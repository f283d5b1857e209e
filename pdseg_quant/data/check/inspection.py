"""Reading every file of a list as training would, and noting what is found."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from pdseg_quant.data.check.report import Report, Topic
from pdseg_quant.data.class_lists import Record
from pdseg_quant.data.decoding import Picture
from pdseg_quant.data.images import read_picture, what_is_lost
from pdseg_quant.data.labelme import is_labelme
from pdseg_quant.data.lists import Entry
from pdseg_quant.data.masks import Labelling, SizeMismatch, count_values
from pdseg_quant.data.parallel import map_ahead, usable_cores
from pdseg_quant.data.preprocessing import Preprocessing, Size
from pdseg_quant.data.video import ClipReader
from pdseg_quant.errors import UserError
from pdseg_quant.progress import track

Row = TypeVar("Row")
Result = TypeVar("Result")
_MAX_THREADS = 8  # each holds a decoded image, and more would only wait for the interpreter
_FAR_FROM_THE_MEAN = 100


@dataclass
class Inspection:
    size: Size | None = None
    digest: bytes = b""  # equal for two copies of an image or clip
    values: dict[int, int] = field(default_factory=dict)  # the mask's pixels by stored value
    palette: dict[int, int] = field(default_factory=dict)  # the colour of each, if they are its indices
    errors: list[tuple[Topic, str]] = field(default_factory=list)
    warnings: list[tuple[Topic, str]] = field(default_factory=list)

    def to_json(self) -> list[Any]:
        tables = [list(table.items()) for table in (self.values, self.palette)]
        return [self.size, self.digest.hex(), *tables, self.errors, self.warnings]

    @classmethod
    def from_json(cls, fields: list[Any]) -> Inspection:
        size, digest, values, palette, *notes = fields
        errors, warnings = ([(Topic(topic), message) for topic, message in kind] for kind in notes)
        return cls(size and tuple(size), bytes.fromhex(digest), dict(values), dict(palette), errors, warnings)

    def add_to(self, report: Report, where: str) -> None:
        for notes, add in ((self.errors, report.fail), (self.warnings, report.warn)):
            for topic, message in notes:
                add(topic, f"{where}: {message}")


Inspect = Callable[[Iterable[Any]], Iterator[tuple[Any, Inspection]]]
Share = Callable[[Inspect, Iterable[Any]], Iterator[tuple[Any, Inspection]]]  # divides the rows among ranks


def alone(inspect: Inspect, rows: Iterable[Any]) -> Iterator[tuple[Any, Inspection]]:
    return inspect(rows)


def inspect_pairs(
    entries: Iterable[Entry], labelling: Labelling, reading: Preprocessing
) -> Iterator[tuple[Entry, Inspection]]:
    def inspect(entry: Entry, found: Inspection) -> None:
        picture = _inspect_image(found, entry.image, reading)
        if entry.label is None or (entry.label == entry.image and picture is None):
            return
        _inspect_mask(found, entry.label, picture, labelling)
        if (
            picture
            and picture.orientation != 1
            and found.size == picture.size
            and not is_labelme(entry.label)
        ):
            advice = (
                f"{entry.image} is turned by its EXIF tag, and its mask is taken to match the turned "
                "image. If the mask was drawn on the stored pixels, remove the tag."
            )
            found.warnings.append((Topic.SHAPE, advice))

    return _inspecting(inspect, entries)


def inspect_records(
    records: Iterable[Record], reading: Preprocessing, clips: ClipReader | None
) -> Iterator[tuple[Record, Inspection]]:
    """As images, or with `clips` as clips."""

    def inspect(record: Record, found: Inspection) -> None:
        if clips is None:
            _inspect_image(found, record.path, reading)
            return
        try:
            found.digest = clips.open(record.path).verify()
        except UserError as error:
            found.errors.append((Topic.READING, str(error)))

    return _inspecting(inspect, records)


def on_threads(
    function: Callable[[Row], Result], rows: Iterable[Row], title: str = "Reading the data"
) -> Iterator[tuple[Row, Result]]:
    count = min(usable_cores(), _MAX_THREADS)
    with ThreadPoolExecutor(count) as threads:
        results = map_ahead(threads, lambda row: (row, function(row)), rows, 2 * count)
        yield from track(results, title, unit="files", announce=False)


def _inspecting(
    inspect: Callable[[Row, Inspection], None], rows: Iterable[Row]
) -> Iterator[tuple[Row, Inspection]]:
    def inspected(row: Row) -> Inspection:
        inspect(row, found := Inspection())
        return found

    return on_threads(inspected, rows)


def _inspect_image(found: Inspection, path: Path, reading: Preprocessing) -> Picture | None:
    try:
        picture = read_picture(path)
    except UserError as error:
        found.errors.append((Topic.READING, str(error)))
        return None
    found.size = picture.upright_size
    try:
        pixels = reading.pixels(picture)
    except UserError as error:
        found.errors.append((Topic.IMAGE_TYPE, str(error)))
        return picture
    found.digest = hashlib.sha256(pixels.data).digest()
    if lost := what_is_lost(picture, reading.image_type):
        found.warnings.append((Topic.IMAGE_TYPE, lost))
    elif reading.image_type == "bands":
        distance = (np.abs(np.median(pixels[::8, ::8], axis=(0, 1)) - reading.mean) / reading.std).max()
        if distance > _FAR_FROM_THE_MEAN:
            advice = (
                f"{path} lies {distance:,.0f} STD from MEAN. Give both in the file's units, as `init` does."
            )
            found.warnings.append((Topic.IMAGE_TYPE, advice))
    return picture


def _inspect_mask(found: Inspection, path: Path, picture: Picture | None, labelling: Labelling) -> None:
    try:
        values, found.palette = labelling.read_stored(path, picture)
        found.values = count_values(values)
    except SizeMismatch as error:
        found.errors.append((Topic.SHAPE, str(error)))
        _inspect_mask(found, path, None, labelling)
    except UserError as error:
        found.errors.append((Topic.READING, str(error)))
