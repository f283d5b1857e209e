"""The data check: every problem in the lists, images and masks, found before any training."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from pdseg_quant.config import Config
from pdseg_quant.config.keys import KEYS
from pdseg_quant.data.census import Census, as_setting, classes_in, is_identity
from pdseg_quant.data.inspection import Inspection, inspect_all
from pdseg_quant.data.labelme import is_labelme
from pdseg_quant.data.lists import Entry, labels_required, list_path, scan_list
from pdseg_quant.data.masks import Labelling
from pdseg_quant.data.preprocessing import Preprocessing
from pdseg_quant.data.record_check import check_records
from pdseg_quant.data.report import Problem, Report, Topic
from pdseg_quant.errors import UserError


def check_dataset(cfg: Config, splits: Sequence[str]) -> Report:
    """Decode every file that the lists of `splits` name. Only the test list may lack labels."""
    if cfg.TASK != "segmentation":
        return check_records(cfg, splits)
    return _Check(cfg, splits).run()


class _Check:
    def __init__(self, cfg: Config, splits: Sequence[str]) -> None:
        self._cfg = cfg
        self._labelling = labelling = Labelling.from_config(cfg)
        self._preprocessing = Preprocessing.from_config(cfg)
        self._report = Report(list(labelling.class_names) or [""] * labelling.classes, labelling.ignore_index)
        self._report.pixels = {split: Counter() for split in splits}
        self._census = Census(labelling.ignore_index)
        self._val_images: dict[bytes, str] = {}
        self._eval_size = cfg.EVAL_CROP_SIZE
        self._two_level_masks: list[str] = []

    def run(self) -> Report:
        # Val goes first, so that only the shorter list's digests are kept.
        for split in sorted(self._report.pixels, key=lambda split: split != "val"):
            for found in inspect_all(self._entries(split), self._labelling, self._preprocessing.image_type):
                self._add_image(found, split)
                self._add_mask(found, split)
            self._check_total(split)
        if fix := self._label_fix():
            self._report.problems.insert(0, Problem(Topic.LABELS, fix, fatal=True))
        if not self._report.errors:  # otherwise these would be mere consequences
            self._warn_of_labels()
        if self._eval_size != self._cfg.EVAL_CROP_SIZE and not self._cfg.TEST.TILE_SIZE:
            self._warn(
                Topic.EVAL_SIZE,
                f"Some val images are larger than EVAL_CROP_SIZE {self._cfg.EVAL_CROP_SIZE} after resizing. "
                f"{self._eval_size} would hold them all.",
            )
        return self._report

    def _check_total(self, split: str) -> None:
        key, counted = f"{split.upper()}_TOTAL_IMAGES", self._report.images[split]
        if (stated := self._cfg.DATASET[key]) not in (counted, KEYS[f"DATASET.{key}"].default):
            self._fail(
                Topic.LISTS, f"DATASET.{key} is {stated}, but the list has {counted} images. Remove the key."
            )

    def _fail(self, topic: Topic, message: str) -> None:
        self._report.problems.append(Problem(topic, message, fatal=True))

    def _warn(self, topic: Topic, message: str) -> None:
        self._report.problems.append(Problem(topic, message, fatal=False))

    def _entries(self, split: str) -> Iterator[Entry]:
        dataset = self._cfg.DATASET
        try:
            for row in scan_list(
                list_path(dataset, split),
                dataset.DATA_DIR,
                dataset.SEPARATOR,
                labels_required(self._cfg, split),
            ):
                if isinstance(row, UserError):
                    self._fail(Topic.LISTS, str(row))
                else:
                    yield row
        except UserError as error:
            self._fail(Topic.LISTS, str(error))

    def _add_image(self, found: Inspection, split: str) -> None:
        entry = found.entry
        self._report.images[split] += 1
        for notes, add in ((found.errors, self._fail), (found.warnings, self._warn)):
            for topic, message in notes:
                add(topic, f"{entry.where}: {message}")
        if split == "val" and found.size and found.digest:
            self._val_images.setdefault(found.digest, entry.where)
            self._eval_size = tuple(map(max, self._eval_size, self._preprocessing.resized_size(found.size)))
        if split == "train" and (twin := self._val_images.pop(found.digest, None)):
            self._warn(
                Topic.OVERLAP,
                f"{entry.where}: {entry.image} is also a val image ({twin}), which flatters the scores. "
                "Remove one of the two.",
            )

    def _add_mask(self, found: Inspection, split: str) -> None:
        path, where, unknown = found.entry.label, found.entry.where, []
        if path is None:
            return
        for value, count in found.values.items():
            if (target := self._labelling.class_of(value, path)) is None:
                unknown.append(value)
            else:
                self._report.pixels[split][target] += count
        if unknown:
            self._fail(Topic.LABELS, f"{where}: {self._labelling.describe_unknown(path, unknown)}")
        if not is_labelme(path):
            self._census.add(found.values)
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
                "The masks hold too many different values to be classes. Check that the lists give the image "
                "first. Save masks as PNG, not JPEG, and resize them with nearest-neighbour sampling."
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
        return (
            f"The masks hold values that are not classes. If they should be, set under DATASET:{fix}\n"
            f"  If not, correct the masks, or ignore the other values with:\n    {ignoring}"
        )

    def _warn_of_labels(self) -> None:
        ignore = self._labelling.ignore_index
        for mask in self._two_level_masks:
            self._warn(
                Topic.LABELS,
                f"{mask} holds only 0 and {ignore}, and {ignore} is ignored. If it marks an object, "
                "save its class id instead.",
            )
        for split, effect in (("train", "cannot be learnt"), ("val", "score 0 and lower the mIoU")):
            pixels = self._report.pixels.get(split)
            absent = [
                f"{index} ({name})" if name else str(index)
                for index, name in enumerate(self._report.class_names)
                if pixels and not pixels[index] and index != ignore
            ]
            if absent:
                self._warn(
                    Topic.BALANCE,
                    f"The {split} list has no pixels of these classes, which {effect}: {', '.join(absent)}. "
                    "Add images of them, or check DATASET.NUM_CLASSES and DATASET.LABEL_MAP.",
                )
