"""The check for tasks that give an image or a clip one label."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from pdseg_quant.config import Config
from pdseg_quant.data.check.base import Check
from pdseg_quant.data.check.inspection import Share, inspect_records
from pdseg_quant.data.check.report import Report, Topic
from pdseg_quant.data.class_lists import Record
from pdseg_quant.data.lists import SEARCH_SPLITS
from pdseg_quant.data.preprocessing import Preprocessing
from pdseg_quant.data.records import class_names, scan_records
from pdseg_quant.data.video import ClipReader
from pdseg_quant.errors import UserError

_TOPICS = (Topic.LISTS, Topic.READING, Topic.IMAGE_TYPE, Topic.BALANCE, Topic.OVERLAP)


class LabelCheck(Check[Record]):
    def __init__(self, cfg: Config, splits: Sequence[str], share: Share) -> None:
        self._clips = ClipReader.from_config(cfg) if cfg.TASK == "video" else None
        names = [""] * cfg.DATASET.NUM_CLASSES
        super().__init__(cfg, splits, Report(names, _TOPICS, noun="clip" if self._clips else "image"), share)
        self._gallery: dict[bytes, set[str | None]] = defaultdict(set)  # unique ids, by digest
        self._gallery_ids: Counter[tuple[int | None, str | None]] = Counter()  # by label and unique id
        self._queries: list[tuple[Record, bytes]] = []
        try:
            self._report.class_names = class_names(cfg) or names
        except UserError as error:
            self._report.fail(Topic.LISTS, str(error))

    def _scan(self, split: str) -> Iterator[Record | UserError]:
        return scan_records(self._cfg, split)

    def _read(self, rows: Iterator[Record], split: str) -> None:
        inspect = partial(inspect_records, reading=Preprocessing.from_config(self._cfg), clips=self._clips)
        for record, found in self._share(inspect, rows):
            found.add_to(self._report, record.where)
            self._count(split, record.path, record.where, found.digest)
            if record.label is not None:
                self._report.counts[split][record.label] += 1
            if split == "gallery":
                self._gallery[found.digest].add(record.unique_id)
                self._gallery_ids[record.label, record.unique_id] += 1
            elif split == "query":
                self._queries.append((record, found.digest))

    def _conclude(self) -> None:
        if self._report.errors:  # of which what follows would be mere consequences
            return
        if self._learns_labels and (absent := self._absent_classes("train")):
            self._report.warn(
                Topic.BALANCE,
                f"Train has no {self._report.noun} of these classes, which cannot be learnt: {absent}. "
                "Add some, or check DATASET.NUM_CLASSES.",
            )
        if self._report.counts.keys() >= set(SEARCH_SPLITS):
            self._check_queries()

    def _check_queries(self) -> None:
        unmatched = []
        for query, digest in self._queries:
            excluded = self._gallery_ids[query.label, query.unique_id] if query.unique_id else 0
            if query.label is None or self._report.counts["gallery"][query.label] == excluded:
                unmatched.append(query)
            twins = self._gallery.get(digest, set())
            if twins - {query.unique_id} if query.unique_id else twins:
                self._report.warn(
                    Topic.OVERLAP,
                    f"{query.where}: {query.path} is also in the gallery, and will find itself. Give both "
                    "the same unique id in a third column, or remove one.",
                )
        if len(unmatched) == len(self._queries):
            self._report.fail(
                Topic.BALANCE,
                "No query has a match in the gallery. Give an identity the same label in both lists, and "
                "different images different unique ids.",
            )
            return
        for query in unmatched:
            self._report.warn(
                Topic.BALANCE,
                f"{query.where}: the gallery has no other image with the label {query.label}, so this "
                "query is not scored. Add one, or remove the query.",
            )
