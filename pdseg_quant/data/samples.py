"""Samples: an entry of a list, read and made ready for the network."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from pdseg_quant.config import Config
from pdseg_quant.data.augmentation import Augmentation, ImageAugmentation
from pdseg_quant.data.class_lists import Record
from pdseg_quant.data.images import read_picture
from pdseg_quant.data.lists import SEARCH_SPLITS, Entry, labels_required, list_path, read_list, without_errors
from pdseg_quant.data.masks import Labelling
from pdseg_quant.data.memory import enough_memory
from pdseg_quant.data.preprocessing import Preprocessing, resize_mask, size_of
from pdseg_quant.data.records import scan_records
from pdseg_quant.data.sampler import random_stream
from pdseg_quant.data.video import ClipReader
from pdseg_quant.errors import UserError

Sample = dict[str, np.ndarray]
ABSENT = -1  # stands for a label or a unique id that the list does not give
_CACHE_BYTES = 256 << 20
_READING_FIX = "Lower DATALOADER.NUM_WORKERS, or use a smaller image."


class Samples(Protocol):
    """What the reader needs. It must pickle, and `load` must depend on its arguments alone."""

    @property
    def rows(self) -> Sequence[Entry] | Sequence[Record]:
        """The list as it was parsed."""

    def __len__(self) -> int: ...

    def load(self, epoch: int, index: int) -> Sample: ...

    def describe(self, index: int) -> str: ...


def train_samples(cfg: Config) -> Samples:
    return TrainSamples(cfg) if cfg.TASK == "segmentation" else TrainRecords(cfg)


def eval_samples(cfg: Config) -> Samples:
    if cfg.TASK == "segmentation":
        return EvalSamples(cfg)
    return SearchRecords(cfg) if cfg.TASK == "retrieval" else EvalRecords(cfg, _records(cfg, "val"))


def eval_splits(cfg: Config) -> list[str]:
    return list(SEARCH_SPLITS) if cfg.TASK == "retrieval" else ["val"]


def _records(cfg: Config, split: str) -> list[Record]:
    return without_errors(scan_records(cfg, split))


class _ListedPairs:
    def __init__(self, cfg: Config, split: str) -> None:
        dataset = cfg.DATASET
        listed = list_path(dataset, split)
        self.entries = read_list(listed, dataset.DATA_DIR, dataset.SEPARATOR, labels_required(cfg, split))
        self._labelling = Labelling.from_config(cfg)
        self._preprocessing = Preprocessing.from_config(cfg)

    @property
    def rows(self) -> Sequence[Entry]:
        return self.entries

    def __len__(self) -> int:
        return len(self.entries)

    def describe(self, index: int) -> str:
        return f"{self.entries[index].image} ({self.entries[index].where})"

    def _read(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        entry = self.entries[index]
        try:
            picture = read_picture(entry.image)
            image = self._preprocessing.pixels(picture)
            if entry.label is None:
                return image, np.full(image.shape[:2], self._labelling.ignore_index, np.uint8)
            return image, self._labelling.read_mask(entry.label, picture)
        except UserError as error:
            raise UserError(f"{entry.where}: {error}") from None


class TrainSamples(_ListedPairs):
    """Augmented crops: `image` is normalized float32 CHW, `label` is uint8 HW."""

    def __init__(self, cfg: Config) -> None:
        super().__init__(cfg, "train")
        self._seed = cfg.SEED
        self._augment = Augmentation(cfg, self._preprocessing.padding_colour)

    def load(self, epoch: int, index: int) -> Sample:
        with enough_memory(self.describe(index), _READING_FIX):
            image, label = self._augment(*self._read(index), random_stream(self._seed, epoch, index))
        return {"image": self._preprocessing.normalize(image), "label": label}


class EvalSamples(_ListedPairs):
    """The val list, resized but neither padded nor normalized: `image` is HWC, `label` uint8 HW."""

    def __init__(self, cfg: Config) -> None:
        super().__init__(cfg, "val")
        self._preprocessing = self._preprocessing.for_tiles(cfg.TEST.TILE_SIZE)

    def load(self, epoch: int, index: int) -> Sample:
        with enough_memory(self.describe(index), _READING_FIX):
            image, label = self._read(index)
            image = self._preprocessing.resize(image)
            return {"image": image, "label": resize_mask(label, size_of(image))}


class _Records:
    """Images or clips with one label each. A clip's frames are a further axis in front."""

    def __init__(self, cfg: Config, records: list[Record]) -> None:
        self.records = records
        self.labels = np.array([ABSENT if r.label is None else r.label for r in records], np.int64)
        self._preprocessing = Preprocessing.from_config(cfg)
        self._clips = ClipReader.from_config(cfg) if cfg.TASK == "video" else None
        self._decoded: dict[int, np.ndarray] = {}

    @property
    def rows(self) -> Sequence[Record]:
        return self.records

    def __len__(self) -> int:
        return len(self.records)

    def describe(self, index: int) -> str:
        return f"{self.records[index].path} ({self.records[index].where})"

    def _frames(self, index: int, rng: np.random.Generator | None = None) -> np.ndarray:
        record = self.records[index]
        if index in self._decoded:
            return self._decoded[index]
        try:
            with enough_memory(self.describe(index), _READING_FIX):
                if self._clips:
                    return self._clips.read(record.path, rng)
                frames = self._preprocessing.read(record.path)[None]
        except UserError as error:
            raise UserError(f"{record.where}: {error}") from None
        if frames.nbytes * len(self) <= _CACHE_BYTES:  # opening a tiny image takes longer than all the rest
            self._decoded[index] = frames
        return frames

    def _sample(self, frames: list[np.ndarray], index: int) -> Sample:
        return {"image": np.stack(frames) if self._clips else frames[0], "label": self.labels[index, ...]}


class TrainRecords(_Records):
    """Augmented crops: `image` is normalized float32 CHW or TCHW."""

    def __init__(self, cfg: Config) -> None:
        super().__init__(cfg, _records(cfg, "train"))
        self._seed = cfg.SEED
        self._augment = ImageAugmentation(cfg, self._preprocessing.padding_colour)

    def load(self, epoch: int, index: int) -> Sample:
        rng = random_stream(self._seed, epoch, index)
        crops = self._augment(self._frames(index, rng), rng)
        return self._sample([self._preprocessing.normalize(crop) for crop in crops], index)


class EvalRecords(_Records):
    """Centre crops, not normalized: `image` is HWC or THWC."""

    def load(self, epoch: int, index: int) -> Sample:
        return self._sample([self._preprocessing.resize(frame) for frame in self._frames(index)], index)


class SearchRecords(EvalRecords):
    """The gallery and then the queries, each also with `is_query`, `unique_id` and `index`."""

    def __init__(self, cfg: Config) -> None:
        gallery, queries = (_records(cfg, split) for split in SEARCH_SPLITS)
        super().__init__(cfg, gallery + queries)
        self._first_query = len(gallery)
        self._numbers = {record.unique_id: index for index, record in enumerate(self.records)}
        self._numbers[None] = ABSENT

    def load(self, epoch: int, index: int) -> Sample:
        return super().load(epoch, index) | {
            "is_query": np.array(index >= self._first_query),
            "unique_id": np.array(self._numbers[self.records[index].unique_id], np.int64),
            "index": np.array(index, np.int64),
        }
