"""What the data check found."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from statistics import median_low

from tabulate import tabulate

from pdseg_quant.data.lists import SEARCH_SPLITS
from pdseg_quant.errors import UserError

_SHOWN = 5  # of each topic
_MOST_CLASSES = 40  # in a table of samples by class


class Topic(StrEnum):
    LISTS = "file list"
    READING = "dataset reading"
    IMAGE_TYPE = "DATASET.IMAGE_TYPE"
    SHAPE = "shape"
    LABELS = "label class"
    BALANCE = "class balance"
    OVERLAP = "train and val overlap"
    EVAL_SIZE = "EVAL_CROP_SIZE"


@dataclass(frozen=True, slots=True)
class Problem:
    topic: Topic
    message: str
    fatal: bool


@dataclass
class Report:
    class_names: list[str]
    topics: tuple[Topic, ...]  # those that were checked
    noun: str = "image"
    ignore_index: int | None = None  # only masks have one
    problems: list[Problem] = field(default_factory=list)
    images: Counter[str] = field(default_factory=Counter)  # by split
    counts: dict[str, Counter[int]] = field(default_factory=dict)  # pixels or samples, by split and class

    def fail(self, topic: Topic, message: str) -> None:
        self.problems.append(Problem(topic, message, fatal=True))

    def warn(self, topic: Topic, message: str) -> None:
        self.problems.append(Problem(topic, message, fatal=False))

    @property
    def errors(self) -> list[str]:
        return self.summary(fatal=True)

    @property
    def warnings(self) -> list[str]:
        return self.summary(fatal=False)

    def summary(self, fatal: bool, topics: tuple[Topic, ...] = tuple(Topic)) -> list[str]:
        """The first few messages of each topic, and a count of the rest. `problems` has them all."""
        lines = []
        for topic in topics:
            messages = [p.message for p in self.problems if p.topic == topic and p.fatal == fatal]
            lines += messages[:_SHOWN]
            if len(messages) > _SHOWN:
                lines.append(f"... and {len(messages) - _SHOWN:,} more from the {topic} check.")
        return lines

    def raise_if_failed(self) -> None:
        if errors := self.errors:
            heading = "The data cannot be used (`pdseg-quant check` writes every problem to detail.log):"
            raise UserError("\n  ".join((heading, *errors)))

    def class_balance(self) -> str:
        """A table of each class's share of the pixels or samples, or of their range if there are many."""
        splits = {split: counts for split, counts in self.counts.items() if counts}
        names = dict(enumerate(self.class_names))
        if self.ignore_index is not None:
            names[self.ignore_index] = "(ignored)"
        elif len(names) > _MOST_CLASSES or not splits.keys().isdisjoint(SEARCH_SPLITS):
            return self._class_sizes(splits)
        rows = [
            [index, name, *(f"{counts[index] / counts.total():.2%}" for counts in splits.values())]
            for index, name in names.items()
        ]
        headers = ["class", "name", *(f"{split} ({self.images[split]:,} {self.noun}s)" for split in splits)]
        return tabulate(
            rows, headers, disable_numparse=True, colalign=("right", "left", *["right"] * len(splits))
        )

    def _class_sizes(self, splits: dict[str, Counter[int]]) -> str:
        rows = [
            [split, self.images[split], len(counts), *(of(counts.values()) for of in (min, median_low, max))]
            for split, counts in splits.items()
        ]
        return tabulate(rows, ["", f"{self.noun}s", "classes", "smallest class", "median", "largest"])
