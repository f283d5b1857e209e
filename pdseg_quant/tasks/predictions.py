"""What a prediction is: a mask, a class or an embedding.

Evaluation, verification and `Predictor` all go from images to predictions through these, free of Paddle.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pdseg_quant.data.masks import count_values
from pdseg_quant.data.memory import require_memory
from pdseg_quant.data.preprocessing import Preprocessing, Size, size_of
from pdseg_quant.data.samples import Sample
from pdseg_quant.errors import RunError
from pdseg_quant.metrics.confusion import best_classes
from pdseg_quant.tasks.sides import LARGEST_MULTIPLE, fitting_size
from pdseg_quant.tasks.tiling import Window, blended

Scorer = Callable[[np.ndarray], np.ndarray]  # a padded uint8 NHWC batch to [N, K, ...] scores or embeddings
Images = Sequence[np.ndarray] | np.ndarray  # resized uint8 images, or clips of them

MIN_COSINE = 0.99  # two embeddings agree from here on
_PIXELS_IN_A_BATCH, _LARGEST_BATCH = 8 * 224 * 224, 64


class Part(NamedTuple):
    """The scores of a batch, [N, K], or of a window of its one image, [1, K, h, w]."""

    scores: np.ndarray
    window: Window = ()

    def of(self, sample: Sample) -> Sample:
        """`sample`, with only the labels that these scores are for."""
        return sample | {"label": sample["label"][self.window]} if self.window else sample


@dataclass(frozen=True)
class Prediction(ABC):
    preprocessing: Preprocessing

    @property
    @abstractmethod
    def batch_size(self) -> int:
        """How many images or clips `parts` takes at a time."""

    @property
    @abstractmethod
    def memory_fix(self) -> str:
        """What to tell a user whose memory ran out."""

    def resize(self, image: np.ndarray) -> np.ndarray:
        return self.preprocessing.resize(image)

    def normalizing(self, network: Callable[[np.ndarray], np.ndarray]) -> Scorer:
        """For a network that takes normalized NCHW images."""
        return lambda images: network(self.preprocessing.normalize_batch(images))

    @abstractmethod
    def parts(self, scorer: Scorer, images: Images) -> Iterator[Part]:
        """All the scores of a batch. Each part is valid until the next is asked for."""

    @abstractmethod
    def collect(self, parts: Iterable[Part], images: Images) -> np.ndarray:
        """What is kept of the scores, with a row for each image."""

    def predict(self, scorer: Scorer, images: Images) -> np.ndarray:
        return self.collect(self.parts(scorer, images), images)

    @abstractmethod
    def agree(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """For each pixel, image or clip of two results of `collect`, whether they decide alike."""

    @abstractmethod
    def class_counts(self, predictions: np.ndarray) -> dict[int, int]:
        """How many pixels, images or clips each class got."""


@dataclass(frozen=True)
class Classes(Prediction):
    """The class scores of an image. A clip gets the mean of its frames'."""

    segments: int = 1

    @property
    def batch_size(self) -> int:
        width, height = self.preprocessing.eval_crop_size
        return min(max(_PIXELS_IN_A_BATCH // (width * height * self.segments), 1), _LARGEST_BATCH)

    @property
    def memory_fix(self) -> str:
        return "Free some memory, or use smaller images."

    def parts(self, scorer: Scorer, images: Images) -> Iterator[Part]:
        scores = scorer(network_input(images, self.preprocessing))
        yield Part(scores.reshape(len(images), self.segments, -1).mean(axis=1))

    def collect(self, parts: Iterable[Part], images: Images) -> np.ndarray:
        (whole,) = parts
        return whole.scores

    def agree(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return first.argmax(axis=1) == second.argmax(axis=1)

    def class_counts(self, predictions: np.ndarray) -> dict[int, int]:
        return count_values(predictions.argmax(axis=1))


@dataclass(frozen=True)
class Embeddings(Classes):
    normalize: bool = True

    def collect(self, parts: Iterable[Part], images: Images) -> np.ndarray:
        embeddings = super().collect(parts, images)
        return unit_length(embeddings) if self.normalize else embeddings

    def agree(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.sum(unit_length(first) * unit_length(second), axis=1) >= MIN_COSINE

    def class_counts(self, predictions: np.ndarray) -> dict[int, int]:
        return {}


@dataclass(frozen=True)
class Masks(Prediction):
    """The class of each pixel, for an image of any size, whole or in overlapping tiles."""

    classes: int
    tile_size: Size | tuple[()] = ()
    tile_overlap: float = 0.25
    fixed_size: bool = False  # the network takes only the evaluation size, so a larger image goes in tiles
    size_multiple: Size | tuple[()] = ()  # see `sides.size_multiple`; a folder of format 1 does not say
    _last_padding: dict[Size, Size] = field(default_factory=dict, compare=False)  # saves the failed tries

    @property
    def batch_size(self) -> int:
        return 1  # the images may differ in size

    @property
    def memory_fix(self) -> str:
        if self.fixed_size:
            return "Free some memory, or cut the image up."
        if self.tile_size:
            return (
                f"Set TEST.TILE_SIZE (`tile_size` in Predictor) below {self.tile_size}, or cut the image up."
            )
        return "Predict it in tiles: set TEST.TILE_SIZE (`tile_size` in Predictor), such as to (512, 512)."

    def resize(self, image: np.ndarray) -> np.ndarray:
        return self.preprocessing.for_tiles(self.tile_size).resize(image)

    def parts(self, scorer: Scorer, images: Images) -> Iterator[Part]:
        (image,) = images
        size, usual = size_of(image), self.preprocessing.eval_crop_size
        tile = usual if self.fixed_size else self.tile_size
        if not tile or (size[0] <= tile[0] and size[1] <= tile[1]):
            yield Part(self._scores(scorer, image, tile or usual)[None], np.s_[: size[1], : size[0]])
            return
        for window, scores in blended(
            lambda window: self._scores(scorer, image[window], tile),
            size,
            tile,
            self.tile_overlap,
            self.classes,
        ):
            yield Part(scores[None], window)

    def collect(self, parts: Iterable[Part], images: Images) -> np.ndarray:
        mask = np.empty(images[0].shape[:2], np.uint8)
        for part in parts:
            mask[part.window] = best_classes(part.scores[0])
        return mask[None]

    def agree(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return first == second

    def class_counts(self, predictions: np.ndarray) -> dict[int, int]:
        return count_values(predictions)

    def _scores(self, scorer: Scorer, image: np.ndarray, least: Size) -> np.ndarray:
        """[K, H, W] from one run, on the image padded to `least` and on to a size that the network takes."""
        width, height = size_of(image)
        needed, failures = (max(width, least[0]), max(height, least[1])), []
        for size in self._padded_sizes(needed):
            require_memory(4 * self.classes * size[0] * size[1])
            try:
                scores = scorer(self.preprocessing.pad(image, size)[None])[0, :, :height, :width]
            except RunError as error:
                failures.append(error)
                continue
            if scores.shape[1:] == (height, width):
                self._last_padding.clear()
                self._last_padding[needed] = size
                return scores
            failures.append(RunError(f"The model's scores are smaller than a {width}x{height} image."))
        raise failures[0]

    def _padded_sizes(self, size: Size) -> list[Size]:
        """The one to run at or, where the multiple is unknown, those to try: each power of two in turn."""
        if self.fixed_size or size in self._last_padding:
            return [self._last_padding.get(size, size)]
        powers = [(2**power, 2**power) for power in range(LARGEST_MULTIPLE.bit_length())]
        multiples = [self.size_multiple] if self.size_multiple else powers
        known = self.preprocessing.eval_crop_size
        return list(dict.fromkeys(fitting_size(size, known, multiple) for multiple in multiples))


def network_input(images: Images, preprocessing: Preprocessing) -> np.ndarray:
    """Images, or the frames of clips, as one uint8 NHWC batch of the evaluation size."""
    width, height = preprocessing.eval_crop_size
    frames = (frame for image in images for frame in image.reshape(-1, *image.shape[-3:]))
    return np.stack([preprocessing.pad(frame[:height, :width]) for frame in frames])


def probabilities(scores: np.ndarray) -> np.ndarray:
    """Of one image's or clip's classes."""
    powers = np.exp(scores - scores.max())
    return powers / powers.sum()


def unit_length(embeddings: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(embeddings, axis=-1, keepdims=True)
    return embeddings / np.where(lengths > 0, lengths, np.float32(1))
