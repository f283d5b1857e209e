"""Images and masks whose paths are alike. Their names tell which is which, or else their content."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pdseg_quant.data.decoding import decode
from pdseg_quant.data.formats.base import IMAGE_WORD, MASK_WORD, Folder, Item, Layout, split_word
from pdseg_quant.errors import UserError

Pair = tuple[Path, Path]
_PAIRS_OPENED = 8
_MOST_MASK_VALUES = 256
_FLAT = 0.75  # the share of a mask's pixels that at least equal their neighbour


def find_by_name(folder: Folder) -> Layout | None:
    """Two files are a pair if their paths differ only in words such as "image" and "mask", or in suffix."""
    groups = defaultdict(list)
    for path in folder.pictures:
        words = folder.words(path.with_suffix(""))
        key = tuple(word for word in words if not (MASK_WORD.fullmatch(word) or IMAGE_WORD.fullmatch(word)))
        groups[key].append((sum(map(bool, map(MASK_WORD.fullmatch, words))), path))
    pairs: list[Pair] = []
    by_suffixes = defaultdict(list)
    for group in groups.values():
        group.sort(key=lambda entry: (entry[0], not _is_jpeg(entry[1]), entry[1].suffix.lower()))
        (least, image), (most, mask) = group[0], group[-1]
        if least != most and len(group) > 2:
            raise UserError(
                f"Cannot tell the image and its mask among {', '.join(str(path) for _, path in group)}. "
                "Move the extra files away, or write train.txt and val.txt in the folder."
            )
        if least != most:
            pairs.append((image, mask))
        elif len(group) == 2:
            by_suffixes[image.suffix.lower(), mask.suffix.lower()].append((image, mask))
    # Two formats of one name are a pair in a set made that way, but a stray copy in any other.
    if sum(map(len, by_suffixes.values())) >= len(groups) / 10:
        for alike in by_suffixes.values():
            named = _is_jpeg(alike[0][0]) and not _is_jpeg(alike[0][1])
            pairs += images_first(alike) or (alike if named else [])
    return _layout(folder, pairs, "images and masks")


def find_by_content(folder: Folder) -> Layout | None:
    """For other words, as in scans/a.png and outlines/a.png: any that a fifth of the paths have."""
    paths = {path: folder.words(path.with_suffix("")) for path in folder.pictures}
    counts = Counter(word for words in paths.values() for word in set(words))
    common = {word for word, count in counts.items() if count >= max(3, len(paths) / 5) and word.isalpha()}
    common = {word for word in common if not split_word(word)}
    groups = defaultdict(list)
    for path, words in paths.items():
        kind = (*(word for word in words if word in common), path.suffix.lower())
        groups[tuple(word for word in words if word not in common)].append((kind, path))
    by_kinds = defaultdict(list)
    for group in groups.values():
        kinds, pair = zip(*sorted(group), strict=True)
        # In two folders, the names must at least begin alike: a1 and b1 may be strangers.
        if len(pair) == 2 and (pair[0].parent == pair[1].parent or pair[0].name[0] == pair[1].name[0]):
            by_kinds[kinds].append(pair)
    pairs = [pair for alike in by_kinds.values() for pair in images_first(alike)]
    return (
        _layout(folder, pairs, "images and masks, told by content") if 4 * len(pairs) >= len(paths) else None
    )


def looks_like_a_mask(path: Path) -> bool:
    try:
        values, flat = _texture(decode(path).samples())
    except UserError:
        return False
    return flat >= _FLAT and values <= _MOST_MASK_VALUES


def _layout(folder: Folder, pairs: list[Pair], name: str) -> Layout | None:
    items = [Item(image, mask, folder.split_of(image.parent)) for image, mask in sorted(pairs)]
    return Layout(name, "segmentation", items) if items else None


def _is_jpeg(path: Path) -> bool:
    return path.suffix.lower() in (".jpg", ".jpeg")


def images_first(pairs: Sequence[Pair]) -> list[Pair]:
    """The pairs, which are of one kind, as image and mask. None of them, unless a few show that they are."""
    opened = pairs[:: -(-len(pairs) // _PAIRS_OPENED)]
    votes = Counter(map(_mask_among, opened))
    for mask in (0, 1):
        if 2 * votes[mask] > len(opened) and not votes[1 - mask]:
            return [(pair[1 - mask], pair[mask]) for pair in pairs]
    return []


def _mask_among(pair: Pair) -> int | None:
    """A mask has its image's size, is flat nearly everywhere, and has far fewer values."""
    try:
        first, second = map(decode, pair)
    except UserError:
        return None
    if sorted(first.size) != sorted(second.size):
        return None
    values, flat = zip(*(_texture(picture.samples()) for picture in (first, second)), strict=True)
    for mask in (0, 1):
        if flat[mask] >= _FLAT and values[mask] <= _MOST_MASK_VALUES and 4 * values[mask] <= values[1 - mask]:
            return mask
        if flat[mask] >= _FLAT > 2 * flat[1 - mask] and values[mask] <= _MOST_MASK_VALUES:
            return mask
    return None


def _texture(samples: np.ndarray) -> tuple[int, float]:
    """From up to 64 rows: the number of values, and the share of pixels that equal the one before."""
    rows = samples[:: -(-len(samples) // 64)]
    repeats = (rows[:, 1:] == rows[:, :-1]).all(axis=2)
    return len(np.unique(rows.reshape(-1, rows.shape[2]), axis=0)), repeats.sum() / max(repeats.size, 1)
