"""What the check does for every task."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

from pdseg_quant.config import Config
from pdseg_quant.config.keys import KEYS
from pdseg_quant.data.check.inspection import Share
from pdseg_quant.data.check.report import Report, Topic
from pdseg_quant.data.lists import SEARCH_SPLITS
from pdseg_quant.errors import UserError

Row = TypeVar("Row")
_SCORED = ("val", *SEARCH_SPLITS)
_CLASSES_SHOWN = 20


class Check(ABC, Generic[Row]):
    def __init__(self, cfg: Config, splits: Sequence[str], report: Report, share: Share) -> None:
        self._cfg, self._report, self._share = cfg, report, share
        report.counts = {split: Counter() for split in splits}
        self._scored_samples: dict[bytes, tuple[str, str]] = {}  # by digest: the split, and where in it

    @abstractmethod
    def _scan(self, split: str) -> Iterator[Row | UserError]: ...

    @abstractmethod
    def _read(self, rows: Iterator[Row], split: str) -> None:
        """Read the rows' files, and call `_count` for each."""

    @abstractmethod
    def _conclude(self) -> None:
        """Report what only the whole data set shows."""

    def run(self, parsed: Mapping[str, Iterable[Any]]) -> Report:
        # Train goes last, so that only the shorter lists' digests are kept.
        for split in sorted(self._report.counts, key=lambda split: split not in _SCORED):
            self._read(iter(parsed[split]) if split in parsed else self._rows(split), split)
            self._check_total(split)
        self._conclude()
        return self._report

    def _rows(self, split: str) -> Iterator[Row]:
        try:
            for row in self._scan(split):
                if isinstance(row, UserError):
                    self._report.fail(Topic.LISTS, str(row))
                else:
                    yield row
        except UserError as error:
            self._report.fail(Topic.LISTS, str(error))

    def _count(self, split: str, path: Path, where: str, digest: bytes) -> None:
        """`digest` is empty for a file that cannot be read."""
        self._report.images[split] += 1
        if split in _SCORED and digest:
            self._scored_samples.setdefault(digest, (split, where))
        if split == "train" and (twin := self._scored_samples.pop(digest, None)):
            self._report.warn(
                Topic.OVERLAP,
                f"{where}: {path} is also a {twin[0]} {self._report.noun} ({twin[1]}), which flatters the "
                "scores. Remove one of the two.",
            )

    def _check_total(self, split: str) -> None:
        key, counted = f"{split.upper()}_TOTAL_IMAGES", self._report.images[split]
        if key in self._cfg.DATASET and (stated := self._cfg.DATASET[key]) not in (
            counted,
            KEYS[f"DATASET.{key}"].default,
        ):
            self._report.fail(
                Topic.LISTS, f"DATASET.{key} is {stated}, but the list has {counted} images. Remove the key."
            )

    @property
    def _learns_labels(self) -> bool:
        return bool(self._cfg.SOLVER.NUM_EPOCHS) and self._cfg.DISTILL.WEIGHT < 1

    def _absent_classes(self, split: str) -> str:
        """Their numbers and names; empty if there are none, or if `split` has no labels."""
        counts = self._report.counts.get(split)
        absent = [
            f"{index} ({name})" if name else str(index)
            for index, name in enumerate(self._report.class_names)
            if counts and not counts[index] and index != self._report.ignore_index
        ]
        more = f" and {len(absent) - _CLASSES_SHOWN:,} more" if len(absent) > _CLASSES_SHOWN else ""
        return ", ".join(absent[:_CLASSES_SHOWN]) + more
