"""The values that a data set's masks hold, and the DATASET.LABEL_MAP that they call for."""

from __future__ import annotations

from collections import Counter

from pdseg_quant.data.masks import PALETTE, as_key, is_colour, value_of

_MOST_VALUES = 256
_MOST_GUESSED_CLASSES = 200  # with more, the file is likelier a photograph than a mask
_MOST_GAPS = 32  # class ids are nearly consecutive; grey levels chosen for the eye are far apart
_VOC_COLOURS = {value_of(PALETTE[index].tolist()): index for index in (*range(32), 255)}


class Census:
    def __init__(self, ignore_index: int) -> None:
        self.ignore_index = ignore_index
        self.pixels: Counter[int] = Counter()
        self._void_seen = False

    def add(self, values: dict[int, int]) -> None:
        """Count one mask."""
        if len(self.pixels) <= _MOST_VALUES:  # past that no map helps, and photographs would fill the memory
            self.pixels.update(values)
        self._void_seen |= self.ignore_index in values and bool(values.keys() - {0, self.ignore_index})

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
        if any(map(is_colour, values)) and _VOC_COLOURS.keys() >= set(values):
            return {value: ignore if _VOC_COLOURS[value] == 255 else _VOC_COLOURS[value] for value in values}
        if void and ids == [0, 1] and not self._void_seen and classes in (None, 2):
            return {0: 0, 1: 1, ignore: 1}
        if len(ids) > 1 and classes and ids[-1] < classes:
            return {value: value for value in values}
        are_ids = len(ids) > 1 and (len(ids) == classes or ids[-1] < len(ids) + _MOST_GAPS)
        if are_ids and len(values) != classes:
            return {value: index for index, value in enumerate(ids)} | void
        return {value: index for index, value in enumerate(values)}

    def _is_blurred_black_and_white(self) -> bool:
        """As JPEG compression or smooth resizing leaves a mask of 0 and 255."""
        extreme = sum(count for value, count in self.pixels.items() if not 8 < value < 247)
        nearly_white = sum(200 <= value < 255 for value in self.pixels)
        return nearly_white >= 4 and max(self.pixels) <= 255 and extreme >= 0.9 * self.pixels.total()


def classes_in(label_map: dict[int, int], ignore_index: int) -> int:
    return max({1, *label_map.values()} - {ignore_index}) + 1


def is_identity(label_map: dict[int, int]) -> bool:
    return all(value == target for value, target in label_map.items())


def as_setting(label_map: dict[int, int]) -> dict[int | str, int]:
    """The map as a config holds it. Its `repr` is YAML too."""
    return {as_key(value): target for value, target in sorted(label_map.items())}
