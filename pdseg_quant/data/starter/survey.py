"""What `init` learns from reading a data set: its sizes, classes and label map."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pdseg_quant.data import labelme
from pdseg_quant.data.check.census import Census, as_setting, classes_in, is_identity
from pdseg_quant.data.check.inspection import Inspection, inspect_pairs, inspect_records
from pdseg_quant.data.class_lists import Record
from pdseg_quant.data.lists import Entry, read_lines
from pdseg_quant.data.masks import Labelling
from pdseg_quant.data.preprocessing import Preprocessing, Size
from pdseg_quant.data.records import in_class_order
from pdseg_quant.data.starter.layouts import CITYSCAPES_IDS, CITYSCAPES_TRAIN_IDS, Item
from pdseg_quant.data.video import ClipReader
from pdseg_quant.errors import UserError

logger = logging.getLogger(__name__)

_RGB = Preprocessing("unpadding", (1, 1), 1, (1, 1), (0.5,) * 3, (0.5,) * 3, False, "rgb")
_IGNORE = 255
_SHOWN = 5
_NAME_FILES = ("labels.txt", "class_names.txt", "classes.txt")
_BACKGROUND_NAMES = (labelme.BACKGROUND_LABEL, "background", "__background__", "bg", "背景")
_CITYSCAPES = {
    7: "road", 8: "sidewalk", 11: "building", 12: "wall", 13: "fence", 17: "pole", 19: "traffic light",
    20: "traffic sign", 21: "vegetation", 22: "terrain", 23: "sky", 24: "person", 25: "rider", 26: "car",
    27: "truck", 28: "bus", 31: "train", 32: "motorcycle", 33: "bicycle",
}  # fmt: skip
_CITYSCAPES_MAP = dict.fromkeys(range(34), _IGNORE) | {value: i for i, value in enumerate(_CITYSCAPES)}


@dataclass(frozen=True)
class Survey:
    items: list[Item]  # those that can be read
    sizes: list[Size]  # of images, not of clips
    class_names: list[str]
    label_map: dict[int, int] | None


def class_numbers(items: Iterable[Item]) -> dict[str, int]:
    labels = in_class_order(list({item.label for item in items if isinstance(item.label, str)}))
    return {label: index for index, label in enumerate(labels)}


def survey_classes(items: list[Item], files: list[Path], are_clips: bool) -> Survey:
    records = (Record(item.image, None, "") for item in items)
    inspected = inspect_records(records, _RGB, ClipReader(1) if are_clips else None)
    usable = list(_usable(items, (found for _, found in inspected)))
    names = list(class_numbers(item for item, _ in usable))
    if len(names) < 2:
        raise UserError(f"Only the class {names[0]} has files that can be used. At least two are needed.")
    if all(map(str.isdecimal, names)):
        names = next((found for found in _name_lists(_name_files(files)) if len(found) == len(names)), names)
    return Survey(
        [item for item, _ in usable], [found.size for _, found in usable if found.size], names, None
    )


def survey_masks(items: list[Item], folder: Path, files: list[Path]) -> Survey:
    first_label = Path(items[0].label)
    name_files = _name_files(files)
    drawn = labelme.is_labelme(first_label)
    if drawn:  # labelme's instructions put labels.txt beside the folder of annotations
        names = _labelme_names(items, [*name_files, folder.parent / _NAME_FILES[0]])
    else:
        names = next(_name_lists(name_files), [])

    entries = (Entry(item.image, Path(item.label), "") for item in items)
    inspected = inspect_pairs(entries, Labelling(_IGNORE, _IGNORE, tuple(names)), _RGB)
    usable, sizes, census = [], [], Census(_IGNORE)
    for item, found in _usable(items, (found for _, found in inspected)):
        assert found.size
        usable.append(item)
        sizes.append(found.size)
        census.add(found.values)

    if drawn:
        return Survey(usable, sizes, names, None)
    if first_label.name.endswith((CITYSCAPES_IDS, CITYSCAPES_TRAIN_IDS)):
        label_map = _CITYSCAPES_MAP if first_label.name.endswith(CITYSCAPES_IDS) else None
        return Survey(usable, sizes, list(_CITYSCAPES.values()), label_map)
    return Survey(usable, sizes, *_classes(census, names, first_label))


def _usable(items: list[Item], inspections: Iterable[Inspection]) -> Iterator[tuple[Item, Inspection]]:
    errors = []
    for item, found in zip(items, inspections, strict=True):
        if found.errors:
            errors.append(found.errors[0][1])
        else:
            yield item, found
    if errors:
        shown = "\n  ".join(errors[:_SHOWN] + ["..."] * (len(errors) > _SHOWN))
        if 2 * len(errors) > len(items):
            raise UserError(f"{len(errors)} of the {len(items)} labelled files cannot be used:\n  {shown}")
        logger.warning("Left out %d files that cannot be used:\n  %s", len(errors), shown)


def _classes(census: Census, names: list[str], example: Path) -> tuple[list[str], dict[int, int] | None]:
    label_map = census.propose(len(names) or None)
    if label_map is None or len(census.pixels) < 2:
        raise UserError(
            f"The masks, such as {example}, hold {'one value only' if label_map else 'too many values'}. "
            "A mask needs one grey level or colour for each class, saved as PNG."
        )
    count = classes_in(label_map, _IGNORE)
    if len(names) != count and not (len(names) > count and is_identity(label_map)):
        if names:
            logger.warning(
                "The masks have %d classes, so the %d class names are not used.", count, len(names)
            )
        names = [f"class_{index}" for index in range(count)]
    if is_identity(label_map):
        if _IGNORE in label_map:
            logger.info("Pixels of value %d are ignored.", _IGNORE)
        return names, None
    logger.info("Check that the masks' values get the right classes: %.300s", as_setting(label_map))
    return names, label_map


def _name_files(files: list[Path]) -> list[Path]:
    return sorted((path for path in files if path.name.lower() in _NAME_FILES), key=lambda p: len(p.parts))


def _name_lists(paths: list[Path]) -> Iterator[list[str]]:
    for path in filter(Path.is_file, paths):
        lines = map(str.strip, read_lines(path))
        yield [line for line in lines if line and line != labelme.IGNORED_LABEL]


def _labelme_names(items: list[Item], name_files: list[Path]) -> list[str]:
    labels = set()
    for item in items:
        with suppress(UserError):  # the inspection that follows reports the file
            labels |= labelme.read_labels(Path(item.label)) - {labelme.IGNORED_LABEL}
    covering = (
        names for names in _name_lists(name_files) if labels - {labelme.BACKGROUND_LABEL} <= set(names)
    )
    names = next(covering, sorted(labels))
    background = next((name for name in names if name.lower() in _BACKGROUND_NAMES), labelme.BACKGROUND_LABEL)
    names = [background, *(name for name in names if name != background)]
    if not 2 <= len(names) <= _IGNORE:
        raise UserError(
            f"The annotations have {len(names) - 1} different labels; 1 to {_IGNORE - 1} are needed."
        )
    return names
