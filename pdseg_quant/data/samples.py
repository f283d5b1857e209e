"""Segmentation samples: a line of a list, read and made ready for the network."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from pdseg_quant.config import Config
from pdseg_quant.data.augmentation import Augmentation
from pdseg_quant.data.images import pixels_of, read_picture
from pdseg_quant.data.lists import list_path, read_list
from pdseg_quant.data.masks import Labelling
from pdseg_quant.data.preprocessing import Preprocessing, resize_mask, size_of
from pdseg_quant.data.sampler import random_stream
from pdseg_quant.errors import UserError

Sample = dict[str, np.ndarray]


class Samples(Protocol):
    """What the reader needs. It must pickle, and `load` must depend on its arguments alone."""

    def __len__(self) -> int: ...

    def load(self, epoch: int, index: int) -> Sample: ...

    def describe(self, index: int) -> str: ...


class _ListedPairs:
    def __init__(self, cfg: Config, split: str) -> None:
        self.entries = read_list(list_path(cfg.DATASET, split), cfg.DATASET.DATA_DIR, cfg.DATASET.SEPARATOR)
        self._labelling = Labelling.from_config(cfg)
        self._preprocessing = Preprocessing.from_config(cfg)

    def __len__(self) -> int:
        return len(self.entries)

    def describe(self, index: int) -> str:
        return f"{self.entries[index].image} ({self.entries[index].where})"

    def _read(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        entry = self.entries[index]
        assert entry.label is not None
        try:
            picture = read_picture(entry.image)
            image = pixels_of(picture, self._preprocessing.image_type, entry.image)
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
        image, label = self._augment(*self._read(index), random_stream(self._seed, epoch, index))
        return {"image": self._preprocessing.normalize(image), "label": label}


class EvalSamples(_ListedPairs):
    """The val list, resized but neither padded nor normalized: `image` is uint8 HWC, `label` uint8 HW."""

    def __init__(self, cfg: Config) -> None:
        super().__init__(cfg, "val")

    def load(self, epoch: int, index: int) -> Sample:
        image, label = self._read(index)
        image = self._preprocessing.resize(image)
        return {"image": image, "label": resize_mask(label, size_of(image))}
