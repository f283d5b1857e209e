"""What the formats share: the folder that they look through, and what they find in it."""

from __future__ import annotations

import logging
import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PureWindowsPath

import numpy as np

from pdseg_quant.data.decoding import unreadable
from pdseg_quant.data.files import pictures_among
from pdseg_quant.data.labelme import BACKGROUND_LABEL, IGNORED_LABEL
from pdseg_quant.data.lists import SPLITS, read_lines
from pdseg_quant.data.masks import PALETTE, value_of
from pdseg_quant.data.preprocessing import Size
from pdseg_quant.data.video import VIDEO_SUFFIXES
from pdseg_quant.errors import UserError

logger = logging.getLogger(__name__)

IGNORE = 255
VOID_COLOUR = value_of(PALETTE[IGNORE].tolist())
BACKGROUND_NAMES = (BACKGROUND_LABEL, "background", "__background__", "bg", "背景")
NAME_FILES = ("labels.txt", "class_names.txt", "classes.txt", "obj.names")
MASK_WORD = re.compile(
    r"(mask|label|lbl|ann|anno|annot|annotation|gt|ground|truth|groundtruth|seg|segmentation|trimap|target)s?"
    r"|标签|标注|掩码"
)
IMAGE_WORD = re.compile(r"(image|img|jpegimage|photo|picture|input)s?|sat|rgb|raw|dir|图片|图像|原图")
_SPLIT_WORDS = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}
_SAMPLE_BYTES = 1 << 16

Drawing = Callable[[Size], np.ndarray]  # from the upright image's size to its class ids, as uint8


@dataclass(frozen=True)
class Item:
    image: Path
    label: Path | Drawing | str | int  # a mask, or a class: its name, or its place in the layout's `classes`
    split: str | None  # None where the data set has no split of its own


@dataclass(frozen=True)
class Classes:
    """As the data set states them."""

    names: list[str]
    source: object  # where, for a message
    label_map: dict[int, int] | None = None
    or_ids: bool = False  # a mask may also hold the class ids themselves

    @classmethod
    def of_colours(cls, names: Mapping[int, str], source: object) -> Classes:
        """From each colour's name, in the classes' order. VOC's colour for outlines means ignore."""
        ordered = list(dict.fromkeys(names.values()))
        label_map = {VOID_COLOUR: IGNORE} | {colour: ordered.index(name) for colour, name in names.items()}
        return cls(ordered, source, label_map, or_ids=True)


@dataclass(frozen=True)
class Layout:
    name: str
    task: str
    items: list[Item]
    classes: Classes | None = None  # None leaves them to the masks' values, or the labels' names
    known: frozenset[Path] = frozenset()  # the format's other files: those it read, or has no use for
    listed: bool = False  # the user's own lists say what to use


@dataclass
class Folder:
    root: Path
    files: list[Path]
    _endings: dict[int, dict[tuple[str, ...], list[Path]]] = field(default_factory=dict)

    @cached_property
    def pictures(self) -> list[Path]:
        return pictures_among(self.files)

    @cached_property
    def samples(self) -> list[Path]:
        """The pictures or the video files, whichever are more."""
        return max(self.pictures, self.with_suffix(*VIDEO_SUFFIXES), key=len)

    @property
    def whole_image_task(self) -> str:
        return "classification" if self.samples is self.pictures else "video"

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in suffixes]

    def named(self, *names: str) -> list[Path]:
        """In any letter case, the nearest to the root first."""
        return sorted((path for path in self.files if path.name.lower() in names), key=lambda p: len(p.parts))

    def words(self, path: Path) -> list[str]:
        return words(path.relative_to(self.root).as_posix())

    def split_of(self, path: Path) -> str | None:
        """The split that `path` or the folders around it name, the innermost first."""
        return next(filter(None, map(split_word, reversed(self.words(path)))), None)

    def matching(self, name: str) -> list[Path]:
        """The samples whose paths end most like `name`, which may be another machine's, or lack a suffix."""
        parts = tuple(map(_folded, PureWindowsPath(name).parts))
        found: list[Path] = []
        for length in range(1, len(parts) + 1):
            if not (longer := self._by_ending(length).get(parts[-length:])):
                break
            if len(found := longer) == 1:
                break
        return found

    def locate(self, name: str, source: Path, split: str | None) -> Path | None:
        """The sample that the file `source` calls `name`."""
        found = self.matching(name)
        hints: list[Callable[[Path], bool]] = [
            lambda path: path.is_relative_to(source.parent),
            lambda path: self.split_of(path.parent) == split,
            lambda path: path == source.parent / name,
            lambda path: path.parent.name in source.stem,
            lambda path: path.name == PureWindowsPath(name).name,
        ]
        for hint in hints:
            found = found if len(found) < 2 else list(filter(hint, found)) or found
        if len(found) > 1:
            raise UserError(
                f"{source} names {name}, which may be {found[0]} or {found[1]}. Give its path there, or move "
                "one away."
            )
        return found[0] if found else None

    def _by_ending(self, length: int) -> dict[tuple[str, ...], list[Path]]:
        if length not in self._endings:
            index = self._endings.setdefault(length, {})
            for path in self.samples:
                folders = tuple(map(_folded, path.parts[-length:-1]))
                for name in (path.name, path.stem):
                    index.setdefault((*folders, _folded(name)), []).append(path)
        return self._endings[length]


def words(text: str) -> list[str]:
    return re.findall(r"\d+|[^\W\d_]+", _folded(text).replace("annot", " annot"))


def split_word(word: str) -> str | None:
    return word if word in SPLITS else _SPLIT_WORDS.get(word)


def excerpt(path: Path) -> str:
    """A file's start and end, which tell its kind without the cost of reading it."""
    try:
        with path.open("rb") as file:
            start = file.read(_SAMPLE_BYTES)
            file.seek(max(len(start), path.stat().st_size - _SAMPLE_BYTES))
            text = (start + file.read(_SAMPLE_BYTES)).decode("utf-8-sig", "ignore")
            return text.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise unreadable(path, error) from None


def read_names(path: Path) -> list[str]:
    """One to a line."""
    return [name for name in map(str.strip, read_lines(path)) if name and name != IGNORED_LABEL]


def numbered(names: Mapping[int, str], source: object) -> tuple[list[str], dict[int, int]]:
    """The class names in order, and the class of each of a tool's numbers: itself, if a mask can hold it."""
    if not 2 <= len(names) <= IGNORE:
        raise UserError(f"{source} has {len(names)} classes with the background; 2 to {IGNORE} are needed.")
    if min(names) < 0 or max(names) >= IGNORE:
        logger.warning("%s has class numbers outside 0 to 254, so they are numbered again, in order.", source)
        order = sorted(names, key=lambda number: (number != 0, number))
        return [names[number] for number in order], {number: place for place, number in enumerate(order)}
    if gaps := max(names) + 1 - len(names):
        logger.warning(
            "%s skips %d class numbers. They are kept, as classes named unused_N, and each counts as 0 in "
            "the mIoU.",
            source,
            gaps,
        )
    return [names.get(number, f"unused_{number}") for number in range(max(names) + 1)], {n: n for n in names}


def numbered_after_background(names: Mapping[int, str], source: object) -> tuple[list[str], dict[int, int]]:
    """As `numbered`, for shapes. What they do not cover is class 0, as is the tool's own background."""
    own = min((number for number, name in names.items() if name.lower() in BACKGROUND_NAMES), default=None)
    raised = 0 in names and own != 0  # to make room for the background
    moved = {n: n + raised - bool(own and n > own) for n in names if n != own}  # and to close its gap
    if own or any(number != place for number, place in moved.items()):
        logger.info("The background is class 0, so the classes' numbers differ from the tool's.")
    background = "background" if own is None else names[own]
    ordered, places = numbered({0: background} | {moved[n]: names[n] for n in moved}, source)
    return ordered, {number: places[moved.get(number, 0)] for number in names}


def warn_of_boxes(boxes: int, shapes: int, source: object) -> None:
    """A box says that an object is there, but not which pixels are its own."""
    if not shapes:
        raise UserError(
            f"{source} has {'only boxes' if boxes else 'no shapes'}, and segmentation needs polygons or "
            "masks. Export the data for segmentation."
        )
    if boxes:
        logger.warning("%s has %d boxes without an outline. The pixels in them are ignored.", source, boxes)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()
