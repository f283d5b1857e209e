"""What the data check found."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum

from tabulate import tabulate

from pdseg_quant.errors import UserError

_SHOWN = 5  # of each topic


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
    ignore_index: int
    problems: list[Problem] = field(default_factory=list)
    images: Counter[str] = field(default_factory=Counter)  # by split
    pixels: dict[str, Counter[int]] = field(default_factory=dict)  # by split, then class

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
        """A table of each class's share of the pixels, by split."""
        splits = {split: pixels for split, pixels in self.pixels.items() if pixels}
        names = dict(enumerate(self.class_names)) | {self.ignore_index: "(ignored)"}
        rows = [
            [index, name, *(f"{pixels[index] / pixels.total():.2%}" for pixels in splits.values())]
            for index, name in names.items()
        ]
        headers = ["class", "name", *(f"{split} ({self.images[split]:,} images)" for split in splits)]
        return tabulate(
            rows, headers, disable_numparse=True, colalign=("right", "left", *["right"] * len(splits))
        )
