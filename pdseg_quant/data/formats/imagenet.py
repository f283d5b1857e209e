"""ImageNet and Tiny ImageNet: a training folder for each WordNet id, and one of all validation images."""

from __future__ import annotations

import logging
import re
from pathlib import Path

from pdseg_quant.data.formats.base import Classes, Folder, Item, Layout, excerpt
from pdseg_quant.data.formats.tables import read_table
from pdseg_quant.data.lists import PADDING, read_lines
from pdseg_quant.errors import UserError

logger = logging.getLogger(__name__)

_WNID = re.compile(r"\bn\d{8}\b")
_TINY_LABELS, _KAGGLE_LABELS = "val_annotations.txt", "loc_val_solution.csv"
_NAME_FILES = ("words.txt", "loc_synset_mapping.txt", "synset_words.txt")


def find(folder: Folder) -> Layout | None:
    tiny = bool(folder.named(_TINY_LABELS))
    labels = {path: label for path in folder.pictures if (label := _class_folder(path, folder, tiny))}
    if len(wnids := sorted(set(labels.values()))) < 2:
        return None
    loose = [path for path in folder.pictures if path not in labels and folder.split_of(path.parent) == "val"]
    source, stated = _validation_labels(folder, loose) if loose else (None, {})
    for path in loose if source else ():
        if (label := stated.get(path.stem.lower())) is None:
            raise UserError(f"{source} has no class for {path}. Correct it, or move the image away.")
        labels[path] = label
    numbers = {wnid: index for index, wnid in enumerate(wnids)}
    if source and not any(labels[path] in numbers for path in loose):
        raise UserError(
            f"{source} names none of the training folders' classes, such as {wnids[0]}. Correct it."
        )
    items = [
        Item(path, numbers[label], folder.split_of(path.parent))
        for path, label in labels.items()
        if label in numbers  # a subset of the classes keeps its own validation images
    ]
    classes = Classes(_names(folder, wnids), "ImageNet")
    known = frozenset(folder.with_suffix(".txt", ".csv", ".xml"))  # boxes, and other lists of these labels
    return Layout("ImageNet's layout", "classification", items, classes, known)


def _class_folder(path: Path, folder: Folder, tiny: bool) -> str | None:
    own = path.parents[1] if path.parent.name == "images" else path.parent
    if own == folder.root or not own.is_relative_to(folder.root):
        return None
    return own.name if _WNID.fullmatch(own.name) or (tiny and own.parent.name == "train") else None


def _validation_labels(folder: Folder, images: list[Path]) -> tuple[Path | None, dict[str, str]]:
    """The class by an image's lower-case stem, from the first file that has it."""
    for path in folder.named(_TINY_LABELS, _KAGGLE_LABELS):
        stated = {}
        for _, cells in read_table(path):
            image = next((cell for cell in cells if folder.matching(cell)), "")
            if others := [cell for cell in cells if cell and cell != image]:
                stated[Path(image).stem.lower()] = next(filter(_WNID.match, others), others[0]).split()[0]
        return path, stated
    for path in folder.with_suffix(".txt"):
        if path.name.lower().endswith(("validation_ground_truth.txt", "validation_synset_labels.txt")):
            return path, _by_line(folder, path, images)
    stems = {image.stem for image in images}
    boxes = [path for path in folder.with_suffix(".xml") if path.stem in stems]
    found = {path.stem.lower(): match[0] for path in boxes if (match := _WNID.search(excerpt(path)))}
    return boxes[0].parent if boxes else None, found


def _by_line(folder: Folder, path: Path, images: list[Path]) -> dict[str, str]:
    """Line n is for the image that ends in n. The devkit's numbers are not the order of the WordNet ids."""
    labels = [label for line in read_lines(path) if (label := line.strip(PADDING))]
    if not all(map(_WNID.fullmatch, labels)):
        wnids = {str(number): wnid for number, wnid, _ in _devkit(folder)}
        if not wnids:
            raise UserError(f"{path} needs the devkit's meta.mat or map_clsloc.txt. Put that beside it.")
        if unknown := [label for label in labels if label not in wnids]:
            raise UserError(
                f"{path} has the line {unknown[0]!r:.50}, which is no class of the devkit. Restore it."
            )
        labels = [wnids[label] for label in labels]
    places = {image: int(digits[0]) for image in images if (digits := re.search(r"\d+$", image.stem))}
    return {image.stem.lower(): labels[n - 1] for image, n in places.items() if 0 < n <= len(labels)}


def _devkit(folder: Folder) -> list[tuple[int, str, str]]:
    """The number, WordNet id and name of each class."""
    for path in folder.named("map_clsloc.txt"):
        rows = (re.match(r"\W*(n\d{8})\W+(\d+)\W+(.*)", line) for line in read_lines(path))
        return [(int(row[2]), row[1], row[3].strip(PADDING)) for row in rows if row]
    for path in folder.named("meta.mat"):
        try:
            from scipy.io import loadmat, matlab
        except ImportError:
            raise UserError(f"Reading {path} needs SciPy. Run: pip install scipy") from None
        try:
            return [
                (int(row[0]), str(row[1]), str(row[2])) for row in loadmat(path, squeeze_me=True)["synsets"]
            ]
        except (OSError, ValueError, LookupError, TypeError, matlab.MatReadError) as error:
            raise UserError(f"{path} is not the devkit's list of classes ({error}). Restore it.") from None
    return []


def _names(folder: Folder, wnids: list[str]) -> list[str]:
    names = {wnid: name for _, wnid, name in _devkit(folder)} if not folder.named(*_NAME_FILES) else {}
    for path in folder.named(*_NAME_FILES)[:1]:
        for line in read_lines(path):
            if found := _WNID.search(line.lower()):
                cells = (line[: found.start()] + line[found.end() :]).split("\t")
                names[found[0]] = next(filter(None, (cell.strip(PADDING) for cell in cells)), "")
        if unnamed := [wnid for wnid in wnids if not names.get(wnid)]:
            logger.warning("%s has no name for %d classes, such as %s.", path, len(unnamed), unnamed[0])
    return [names.get(wnid) or wnid for wnid in wnids]
