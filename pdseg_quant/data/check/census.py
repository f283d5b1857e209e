"""The values that a data set's masks hold, and the DATASET.LABEL_MAP that they call for."""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import count

from pdseg_quant.data.masks import PALETTE, as_key, is_colour, value_of

_MOST_VALUES = 256
_MOST_GUESSED_CLASSES = 200  # with more, the file is likelier a photograph than a mask
_MOST_GAPS = 32  # class ids are nearly consecutive; grey levels chosen for the eye are far apart
_VOC_COLOURS = {value_of(PALETTE[index].tolist()): index for index in (*range(32), 255)}


class Census:
    def __init__(self, ignore_index: int) -> None:
        self.ignore_index = ignore_index
        self.pixels: Counter[int] = Counter()
        self.obstacle = "too many different values to be classes"  # why `propose` gave None
        self._void_seen = False
        self._indices: dict[int, set[int]] = defaultdict(set)  # of each colour, in palette masks
        self._colours: set[int] = set()  # the values of masks in colour, their greys too
        self._levels: set[int] = set()  # the values of grey masks

    def add(self, values: dict[int, int], palette: dict[int, int]) -> None:
        """Count one mask. `palette` has the colours of a palette mask's values."""
        if len(self.pixels) <= _MOST_VALUES:  # past that no map helps, and photographs would fill the memory
            self.pixels.update(values)
            for index, colour in palette.items():
                self._indices[colour].add(index)
            if not palette:
                (self._colours if any(map(is_colour, values)) else self._levels).update(values)
        self._void_seen |= self.ignore_index in values and bool(values.keys() - {0, self.ignore_index})

    def ignoring_is_plain(self, classes: int) -> bool:
        """Whether the ignore index is absent, or clearly no class."""
        proposal = self.propose(classes) or {}
        return self.ignore_index not in self.pixels or proposal.get(self.ignore_index) == self.ignore_index

    def propose(self, classes: int | None) -> dict[int, int] | None:
        """The likeliest class of each value, or None if there are too many. `classes` may be unknown.

        255 means "ignore" only among two or more class ids. Beside a single value, or among grey levels such
        as 0 and 128, it is a class. Where some masks are 0/1 and the others 0/255, it is class 1.
        """
        ignore = self.ignore_index
        values = sorted(self.pixels if len(self.pixels) > 1 else {0, *self.pixels})
        ids = [value for value in values if value != ignore]
        void = {ignore: ignore} if ignore in values else {}
        if self._is_blurred_black_and_white():
            return {level: int(level >= 128) for level in range(256)}
        if len(ids) > max(classes or 0, _MOST_GUESSED_CLASSES):
            return None
        if self._colours and (known := self._known_colours()):
            return known
        if self._colours:
            if any(0 < level < _MOST_GAPS for level in self._levels - self._colours):
                self.obstacle = "class ids in some files and unknown colours in others"
                return None
            # Under a map of colours, palette masks are read by colour too.
            values = sorted({*self._colours, *self._indices, *self._levels})
            ids = [value for value in values if value != ignore]
            void = {ignore: ignore} if ignore in values else {}
        if void and classes and ignore < classes and ids[-1] < len(ids) + _MOST_GAPS:
            return {value: value for value in values}  # the ignored class keeps its place among the others
        if void and ids == [0, 1] and not self._void_seen and classes in (None, 2):
            return {0: 0, 1: 1, ignore: 1}
        if len(ids) > 1 and classes and ids[-1] < classes:
            return {value: value for value in values}
        are_ids = len(ids) > 1 and (len(ids) == classes or ids[-1] < len(ids) + _MOST_GAPS)
        if are_ids and len(values) != classes:
            return {value: index for index, value in enumerate(ids)} | void
        places = (place for place in count() if place != ignore)
        return dict(zip(values, places, strict=False))

    def _known_colours(self) -> dict[int, int] | None:
        """If VOC's palette or the masks' own numbers every colour. Grey masks have numbers, or greys."""
        colours = self._colours | self._indices.keys()
        own = {colour: min(indices) for colour, indices in self._indices.items() if len(indices) == 1}
        numbers = next((known for known in (_VOC_COLOURS, own) if known.keys() >= colours), None)
        if numbers is None:
            return None
        found = {colour: numbers[colour] for colour in colours}
        greys = {_luminance(colour): numbers[colour] for colour in (*numbers, *colours)}
        ids = {level: level for level in range(_MOST_GAPS) if level not in map(_luminance, colours)}
        meanings = greys | ids | {number: number for number in found.values()} | numbers
        if not self._levels <= meanings.keys():
            return None
        found |= {level: meanings[level] for level in self._levels}
        return {value: self.ignore_index if number == 255 else number for value, number in found.items()}

    def _is_blurred_black_and_white(self) -> bool:
        """As JPEG compression or smooth resizing leaves a mask of 0 and 255."""
        extreme = sum(pixels for value, pixels in self.pixels.items() if not 8 < value < 247)
        nearly_white = sum(200 <= value < 255 for value in self.pixels)
        return nearly_white >= 4 and max(self.pixels) <= 255 and extreme >= 0.9 * self.pixels.total()


def _luminance(value: int) -> int:
    """The grey that a colour becomes when a mask is saved as a grey picture."""
    if not is_colour(value):
        return value
    return round(0.299 * (value >> 16 & 255) + 0.587 * (value >> 8 & 255) + 0.114 * (value & 255))


def classes_in(label_map: dict[int, int], ignore_index: int) -> int:
    return max({1, *label_map.values()} - {ignore_index}) + 1


def is_identity(label_map: dict[int, int]) -> bool:
    return all(value == target for value, target in label_map.items())


def as_setting(label_map: dict[int, int]) -> dict[int | str, int]:
    """The map as a config holds it. Its `repr` is YAML too."""
    return {as_key(value): target for value, target in sorted(label_map.items())}
