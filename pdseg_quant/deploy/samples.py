"""What the files are run on: validation samples or, where there are none, generated images."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from pdseg_quant.config import Config
from pdseg_quant.data.preprocessing import resize_image
from pdseg_quant.data.records import has_split
from pdseg_quant.data.samples import ABSENT, Sample, eval_samples, eval_splits
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.scoring import prediction_of

_GENERATED_IMAGES = 8


class VerificationSamples:
    """Those at `indices` or else, spread over the list, as many as FREEZE.VERIFY_IMAGES asks for.

    `images` are files without labels, which stand in for the list.
    """

    def __init__(
        self,
        cfg: Config,
        manifest: Manifest,
        indices: Sequence[int] | None = None,
        images: Sequence[Path] | None = None,
    ) -> None:
        self._manifest, limit = manifest, cfg.FREEZE.VERIFY_IMAGES
        self.generated = not (images or all(has_split(cfg, split) for split in eval_splits(cfg)))
        self._listed = (
            _Unlabelled(images, manifest, cfg.DATASET.IGNORE_INDEX)
            if images
            else None
            if self.generated
            else eval_samples(cfg)
        )
        total = (limit or _GENERATED_IMAGES) if self._listed is None else len(self._listed)
        self._indices = _spread(limit or total, total) if indices is None else indices

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, place: int) -> Sample:
        index = self._indices[place]
        if self._listed is None:
            return {"image": _generated(self._manifest, index)}
        return self._listed.load(0, index)

    def __iter__(self) -> Iterator[Sample]:
        return map(self.__getitem__, range(len(self)))

    def few(self) -> Iterator[Sample]:
        """Some from all over the list: enough to estimate what the network's inner tensors hold."""
        return map(self.__getitem__, _spread(3 if self._manifest.per_pixel else 8, len(self)))

    def describe(self, place: int) -> str:
        index = self._indices[place]
        return f"generated image {index + 1}" if self._listed is None else self._listed.describe(index)


class _Unlabelled:
    """Image files as evaluation samples."""

    def __init__(self, paths: Sequence[Path], manifest: Manifest, ignored: int) -> None:
        self._paths, self._manifest, self._ignored = paths, manifest, ignored
        self._resize = prediction_of(manifest).resize

    def __len__(self) -> int:
        return len(self._paths)

    def load(self, _epoch: int, index: int) -> Sample:
        image = self._resize(self._manifest.preprocessing.read(self._paths[index]))
        if self._manifest.per_pixel:
            return {"image": image, "label": np.full(image.shape[:2], self._ignored, np.uint8)}
        return {"image": image, **({"label": np.array(ABSENT)} if self._manifest.has_classes else {})}

    def describe(self, index: int) -> str:
        return str(Path(*self._paths[index].parts[-2:]))


def has_label(sample: Sample, cfg: Config) -> bool:
    absent = cfg.DATASET.IGNORE_INDEX if cfg.TASK == "segmentation" else ABSENT
    return "label" in sample and bool((sample["label"] != absent).any())


def _spread(most: int, total: int) -> list[int]:
    count = min(most, total)
    return [place * total // count for place in range(count)]


def _generated(manifest: Manifest, seed: int) -> np.ndarray:
    """Patches of colour with some grain, which excite a network more as photographs do than noise would."""
    rng, channels = np.random.default_rng(seed), manifest.channels
    tint = rng.uniform(-64, 64, channels)  # or else all would look alike to a global pool
    patches = resize_image(rng.uniform(0, 255, (6, 8, channels)), manifest.size) + tint
    frames = (manifest.num_segments,) if manifest.task == "video" else ()
    return manifest.preprocessing.from_levels(patches + rng.normal(0, 12, frames + patches.shape))
