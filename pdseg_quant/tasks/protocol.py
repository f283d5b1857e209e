"""PaddleSeg 2.x's way from an image to its mask (TEST.PROTOCOL).

The image is resized and padded, perhaps run at several scales, flipped or in sliding windows, and the
scores are brought back to the image's own size. All of it is in float, so that the figures are PaddleSeg's.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from pdseg_quant.config.components import Component
from pdseg_quant.data.memory import require_memory
from pdseg_quant.data.preprocessing import Size, resize_image, size_of
from pdseg_quant.data.sizing import PADDINGS, sized
from pdseg_quant.tasks.predictions import Images, Masks, Part, Scorer


@dataclass(frozen=True)
class ProtocolMasks(Masks):
    protocol: Component = field(default_factory=dict)

    def parts(self, scorer: Scorer, images: Images) -> Iterator[Part]:
        (image,) = images
        steps, size = self.protocol["transforms"], size_of(image)
        require_memory(4 * self.classes * size[0] * size[1])
        if steps or self.protocol["scales"] != [1]:
            image = image.astype(np.float32)
        image, before = sized(image, steps, self.preprocessing.padding_colour)
        scores = self._augmented(scorer, image)
        for step, (width, height) in zip(steps[::-1], before[::-1], strict=True):
            padded = step["type"] in PADDINGS
            scores = scores[:, :height, :width] if padded else _resized(scores, (width, height))
        yield Part(scores[None], np.s_[: size[1], : size[0]])

    def _augmented(self, scorer: Scorer, image: np.ndarray) -> np.ndarray:
        """The mean over the scales and flips."""
        (width, height), protocol = size_of(image), self.protocol
        down, across = ((1, -1) if protocol[f"flip_{way}"] else (1,) for way in ("vertical", "horizontal"))
        runs = list(product(protocol["scales"], down, across))
        if runs == [(1, 1, 1)]:
            return self._slid(scorer, image)
        total = np.zeros((self.classes, height, width), np.float32)
        for scale, rows, columns in runs:
            size = max(int(width * scale + 0.5), 1), max(int(height * scale + 0.5), 1)
            seen = np.ascontiguousarray(resize_image(image, size)[::rows, ::columns])
            total += _resized(self._slid(scorer, seen)[:, ::rows, ::columns], (width, height))
        return np.divide(total, len(runs), out=total)

    def _slid(self, scorer: Scorer, image: np.ndarray) -> np.ndarray:
        """The mean over the windows that cover each pixel."""
        if not self.protocol["crop_size"]:
            return self._whole(scorer, image)
        total = np.zeros((self.classes, *image.shape[:2]), np.float32)
        counts = np.zeros(image.shape[:2], np.float32)
        spans = map(_windows, size_of(image), self.protocol["crop_size"], self.protocol["stride"])
        for columns, rows in product(*spans):
            total[:, rows, columns] += self._whole(scorer, image[rows, columns])
            counts[rows, columns] += 1
        return np.divide(total, counts, out=total)

    def _whole(self, scorer: Scorer, image: np.ndarray) -> np.ndarray:
        """Unpadded, unless the network takes only certain sizes."""
        if not self.fixed_size:
            return self._scores(scorer, image, size_of(image))
        scores = np.empty((self.classes, *image.shape[:2]), np.float32)
        for part in Masks.parts(self, scorer, [image]):
            scores[:, *part.window] = part.scores[0]
        return scores


def following(masks: Masks, protocol: Component | None) -> Masks:
    """Asking for tiles means full resolution, so it sets the protocol aside."""
    return ProtocolMasks(**vars(masks), protocol=protocol) if protocol and not masks.tile_size else masks


def _windows(length: int, side: int, stride: int) -> list[slice]:
    """The last one is moved back, to end at the edge."""
    slack = max(length - side, 0)
    starts = (min(index * stride, slack) for index in range(math.ceil(slack / stride) + 1))
    return [slice(start, start + side) for start in starts]


def _resized(scores: np.ndarray, size: Size) -> np.ndarray:
    if size_of(scores[0]) == size:
        return scores
    resized = np.empty((len(scores), *size[::-1]), np.float32)
    for plane, out in zip(scores, resized, strict=True):
        out[...] = resize_image(plane, size)
    return resized
