"""The check for segmentation: pairs of an image and a mask."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from pdseg_quant.config import Config
from pdseg_quant.data.check.base import Check
from pdseg_quant.data.check.census import Census, as_setting, classes_in, is_identity
from pdseg_quant.data.check.inspection import Inspection, Share, inspect_pairs
from pdseg_quant.data.check.report import Problem, Report, Topic
from pdseg_quant.data.labelme import is_labelme
from pdseg_quant.data.lists import Entry, labels_required, list_path, scan_list
from pdseg_quant.data.masks import Labelling
from pdseg_quant.data.preprocessing import Preprocessing
from pdseg_quant.errors import UserError


class PairCheck(Check[Entry]):
    def __init__(self, cfg: Config, splits: Sequence[str], share: Share) -> None:
        self._labelling = labelling = Labelling.from_config(cfg)
        names = list(labelling.class_names) or [""] * labelling.classes
        report = Report(names, tuple(Topic), ignore_index=labelling.ignore_index)
        super().__init__(cfg, splits, report, share)
        self._preprocessing = Preprocessing.from_config(cfg)
        self._census = Census(labelling.ignore_index)
        self._eval_size = cfg.EVAL_CROP_SIZE
        self._two_level_masks: list[str] = []

    def _scan(self, split: str) -> Iterator[Entry | UserError]:
        dataset, labelled = self._cfg.DATASET, labels_required(self._cfg, split)
        return scan_list(list_path(dataset, split), dataset.DATA_DIR, dataset.SEPARATOR, labelled)

    def _read(self, rows: Iterator[Entry], split: str) -> None:
        inspect = partial(inspect_pairs, labelling=self._labelling, reading=self._preprocessing)
        for entry, found in self._share(inspect, rows):
            found.add_to(self._report, entry.where)
            self._count(split, entry.image, entry.where, found.digest)
            self._add_mask(entry, found, split)
            if split == "val" and found.size:
                resized = self._preprocessing.resized_size(found.size)
                self._eval_size = tuple(map(max, self._eval_size, resized))

    def _conclude(self) -> None:
        if fix := self._label_fix():
            self._report.problems.insert(0, Problem(Topic.LABELS, fix, fatal=True))
        if not self._report.errors:  # otherwise these would be mere consequences
            self._warn_of_labels()
        if self._eval_size != self._cfg.EVAL_CROP_SIZE and not (
            self._cfg.TEST.TILE_SIZE or self._cfg.TEST.PROTOCOL
        ):
            self._report.warn(
                Topic.EVAL_SIZE,
                f"Some val images are larger than EVAL_CROP_SIZE {self._cfg.EVAL_CROP_SIZE} after resizing. "
                f"{self._eval_size} would hold them all.",
            )

    def _add_mask(self, entry: Entry, found: Inspection, split: str) -> None:
        path, where, unknown = entry.label, entry.where, []
        if path is None:
            return
        for value, count in found.values.items():
            if (target := self._labelling.class_of(value, path)) is None:
                unknown.append(value)
            else:
                self._report.counts[split][target] += count
        if unknown:
            self._report.fail(Topic.LABELS, f"{where}: {self._labelling.describe_unknown(path, unknown)}")
        if not is_labelme(path):
            self._census.add(found.values, found.palette)
            if self._ignoring_is_implicit and found.values.keys() == {0, self._labelling.ignore_index}:
                self._two_level_masks.append(f"{where}: {path}")

    @property
    def _ignoring_is_implicit(self) -> bool:
        return not self._labelling.label_map and self._labelling.ignore_index >= self._labelling.classes

    def _label_fix(self) -> str | None:
        """If the masks do not mean what the config says: the settings under which they would."""
        labelling, ignore = self._labelling, self._labelling.ignore_index
        known = labelling.label_map or {
            value: value for value in self._census.pixels if value < labelling.classes or value == ignore
        }
        unknown = self._census.pixels.keys() - known.keys()
        if not unknown and not (self._ignoring_is_implicit and ignore in known):
            return None
        proposal = self._census.propose(labelling.classes)
        if proposal is None:
            return (
                f"The masks hold {self._census.obstacle}. Check that the lists give the image first. Save "
                "all masks in one way, as PNG, not JPEG, and resize them with nearest-neighbour sampling."
            )
        ignoring = f"LABEL_MAP: {as_setting(known | dict.fromkeys(unknown, ignore))}"
        if labelling.label_map:
            return f"DATASET.LABEL_MAP lacks values. This ignores them; or give each a class:\n    {ignoring}"
        needed = classes_in(proposal, ignore)
        fix = "" if needed <= labelling.classes else f"\n    NUM_CLASSES: {needed}"
        fix += "" if is_identity(proposal) else f"\n    LABEL_MAP: {as_setting(proposal)}"
        if not unknown:
            if proposal[ignore] == ignore:
                return None
            return (
                f"The masks mark their foreground with {ignore}, which is DATASET.IGNORE_INDEX, so it would "
                f"never be learnt. Add under DATASET:{fix}"
            )
        if needed <= labelling.classes:
            return f"The masks hold colours or grey levels, not class ids. Add under DATASET:{fix}"
        advice = f"The masks hold values that are not classes. If they should be, set under DATASET:{fix}"
        if ignore >= labelling.classes:  # or else the ignored value is taken, and these are real classes
            advice += f"\n  If not, correct the masks, or ignore the other values with:\n    {ignoring}"
        if unknown == {labelling.classes} and ignore in (0, 255) and 0 in self._census.pixels:
            shifted = {0: 255} | {value + 1: value for value in range(labelling.classes)}
            advice += (
                "\n  If 0 marks unlabelled pixels and the classes start at 1, as in ADE20K, set instead:"
            )
            advice += "\n    IGNORE_INDEX: 255" * (ignore != 255)
            advice += f"\n    LABEL_MAP: {shifted | ({255: 255} if 255 in self._census.pixels else {})}"
        return advice

    def _warn_of_labels(self) -> None:
        ignore = self._labelling.ignore_index
        for mask in self._two_level_masks:
            self._report.warn(
                Topic.LABELS,
                f"{mask} holds only 0 and {ignore}, and {ignore} is ignored. If it marks an object, "
                "save its class id instead.",
            )
        for split, effect in (("train", "cannot be learnt"), ("val", "score 0 and lower the mIoU")):
            if (absent := self._absent_classes(split)) and (split != "train" or self._learns_labels):
                self._report.warn(
                    Topic.BALANCE,
                    f"The {split} list has no pixels of these classes, which {effect}: {absent}. "
                    "Add images of them, or check DATASET.NUM_CLASSES and DATASET.LABEL_MAP.",
                )
