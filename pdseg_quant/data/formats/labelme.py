"""labelme's JSON files, and the folders that it exports them to, each of which numbers its own labels."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from pdseg_quant.data.formats.base import (
    BACKGROUND_NAMES,
    IGNORE,
    NAME_FILES,
    Classes,
    Folder,
    Item,
    Layout,
    excerpt,
    read_names,
)
from pdseg_quant.data.labelme import BACKGROUND_LABEL, IGNORED_LABEL, read_labels
from pdseg_quant.data.lists import PADDING, read_lines
from pdseg_quant.data.masks import Labelling
from pdseg_quant.data.preprocessing import Size
from pdseg_quant.errors import UserError

_IMAGE, _MASK, _DRAWN_OVER, _NAMES = "img.png", "label.png", "label_viz.png", "label_names.txt"


def find(folder: Folder) -> Layout | None:
    files = [path for path in folder.with_suffix(".json") if _is_annotation(path)]
    stems = {path.stem for path in files}
    exports = [path.parent for path in folder.named(_NAMES) if (path.parent / _MASK).is_file()]
    own_names = {path: _own_names(path) for path in exports if path.name.removesuffix("_json") not in stems}
    if not files and not own_names:
        return None
    classes = classes_of(folder, files, list(own_names.values()))
    numbers = {name: index for index, name in enumerate(classes.names)}
    numbers |= {BACKGROUND_LABEL: 0, IGNORED_LABEL: IGNORE}
    items = [Item(path, path, folder.split_of(path.parent)) for path in files]
    for path, names in own_names.items():
        drawing = partial(_renumbered, path / _MASK, [numbers[name] for name in names])
        items.append(
            Item(path / _IMAGE, drawing, folder.split_of(path.parent if path != folder.root else path))
        )
    known = [path / name for path in exports for name in (_IMAGE, _MASK, _DRAWN_OVER)]
    return Layout("labelme", "segmentation", items, classes, frozenset(known))


def classes_of(folder: Folder, files: Sequence[Path], exported: Sequence[list[str]] = ()) -> Classes:
    """In the order of a file of names that has them all, or else sorted, after the background."""
    labels = {name for names in exported for name in names}
    for path in files:
        with suppress(UserError):  # reading its mask reports the file
            labels |= read_labels(path)
    labels -= {IGNORED_LABEL, BACKGROUND_LABEL}
    # labelme's instructions put labels.txt beside the folder of annotations.
    name_files = filter(Path.is_file, [*folder.named(*NAME_FILES), folder.root.parent / NAME_FILES[0]])
    orders = chain(map(read_names, name_files), exported)
    names = next((names for names in orders if labels <= set(names)), sorted(labels))
    background = next((name for name in names if name.lower() in BACKGROUND_NAMES), BACKGROUND_LABEL)
    names = [background, *(name for name in names if name not in (background, IGNORED_LABEL))]
    if not 2 <= len(names) <= IGNORE:
        raise UserError(
            f"The annotations have {len(names) - 1} different labels; 1 to {IGNORE - 1} are needed."
        )
    return Classes(names, "labelme's files")


def exported_masks(pictures: list[Path]) -> set[Path]:
    exports = {path.parent for path in pictures if path.name == _IMAGE}
    return {path for path in pictures if path.name in (_MASK, _DRAWN_OVER) and path.parent in exports}


def _is_annotation(path: Path) -> bool:
    """Tells one, even a damaged one, from the other JSON files that lie in data sets."""
    text = excerpt(path)
    return ('"shapes"' in text or '"imagePath"' in text) and '"file_name"' not in text


def _own_names(export: Path) -> list[str]:
    """By the values of its mask. labelme gives the background the value 0."""
    names = [name for line in read_lines(export / _NAMES) if (name := line.strip(PADDING))]
    return names[names.index(BACKGROUND_LABEL) :] if BACKGROUND_LABEL in names else names


def _renumbered(mask: Path, classes: list[int], _: Size) -> np.ndarray:
    values = Labelling(IGNORE).read_values(mask)
    if (values[values != IGNORE] >= len(classes)).any():
        raise UserError(f"{mask} has values that its {_NAMES} does not name. Export it again.")
    return np.where(values == IGNORE, IGNORE, np.take(classes, values, mode="clip")).astype(np.uint8)
