"""How close the quantized files stay to the float model. It needs no labels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from pdseg_quant.data.masks import count_values
from pdseg_quant.tasks.predictions import Masks, Prediction

Outputs = Callable[[np.ndarray], Sequence[np.ndarray]]  # all of a model's, for a uint8 NHWC batch

_RARE_SHARE = 0.005  # of the pixels; the IoU of a rarer class hangs on a few of them


class Fidelity:
    """Watches a verification whose last file is the float model."""

    def __init__(self, prediction: Prediction, files: int) -> None:
        self._prediction = prediction
        self.agreeing = [0] * files  # decisions of each quantized file
        self._in_float: Counter[int] = Counter()  # pixels by class, as are the next two
        self._quantized: Counter[int] = Counter()
        self._in_both: Counter[int] = Counter()

    def add(self, trained: np.ndarray, *files: np.ndarray) -> None:
        """One sample's predictions."""
        *shipped, in_float = files
        for index, found in enumerate(shipped):
            self.agreeing[index] += int(np.count_nonzero(self._prediction.agree(found[None], in_float[None])))
        if isinstance(self._prediction, Masks):
            self._in_float.update(count_values(in_float))
            self._quantized.update(count_values(trained))
            self._in_both.update(count_values(np.where(trained == in_float, trained, np.uint8(255))))

    @property
    def mask_iou(self) -> float | None:
        """The mIoU of the quantized masks, with the float ones as truth. Agreement hides a small class."""
        least = _RARE_SHARE * self._in_float.total()
        unions = self._in_float + self._quantized
        ious = [
            self._in_both[label] / union
            for label, count in unions.items()
            if (union := count - self._in_both[label]) >= least
        ]
        return float(np.mean(ious)) if ious else None


def output_errors(found: Outputs, expected: Outputs, images: Iterable[np.ndarray]) -> list[float]:
    """For each output, the RMS of the difference over its own RMS; for integers, the share that differs."""
    sums = np.sum(
        [[*map(_difference, found(image[None]), expected(image[None]))] for image in images], axis=0
    )
    return [
        min(difference / size if size else float(difference > 0), 1.0) ** (1 if counts else 0.5)
        for difference, size, counts in np.nan_to_num(sums, nan=np.inf, posinf=np.inf).tolist()
    ]


def _difference(found: np.ndarray, expected: np.ndarray) -> tuple[float, float, bool]:
    """The squared error and the energy or, where the last is true, the wrong values and all values."""
    found, counts = np.asarray(found), "f" not in {found.dtype.kind} & {expected.dtype.kind}
    if found.size != expected.size:
        return np.inf, 1.0, counts
    found, expected = found.ravel().astype(float), expected.ravel().astype(float)
    if counts:
        return int(np.count_nonzero(found != expected)), found.size, True
    finite = np.isfinite(expected)
    return np.square(found[finite] - expected[finite]).sum(), np.square(expected[finite]).sum(), False
