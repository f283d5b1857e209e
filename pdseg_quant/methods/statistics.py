"""Running a Graph on images, and keeping statistics of its tensors in constant memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from typing import Protocol

import numpy as np

from pdseg_quant import paddle_api
from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import INPUT, Graph, Weights
from pdseg_quant.programs.forward import ForwardBuilder
from pdseg_quant.programs.quantization.rewrite import insert_quantizers
from pdseg_quant.programs.session import Session

# A value's bin is the top bits of its float32: sign, exponent and 6 more. Such bins are within 1.6% of
# their values at any magnitude, so one pass is enough and their number is fixed.
_DROPPED_BITS = 17
_BINS = 2 ** (32 - _DROPPED_BITS)
_CHUNK = 2**18


def size_of_batch(images: np.ndarray) -> tuple[int, int]:
    return images.shape[3], images.shape[2]


class Probe:
    """A Graph, or a part of one, ready to give any of its tensors. It runs in float unless `quantized`."""

    def __init__(
        self,
        graph: Graph,
        size: tuple[int, int],
        device: str,
        *,
        quantized: bool = False,
        batch_statistics: bool = False,
    ) -> None:
        self.session = Session(device)
        self.session.write(graph.weights)
        self._network = ForwardBuilder(graph, size, self.session, batch_statistics=batch_statistics).build()
        if quantized:
            insert_quantizers(self._network, observe=False)

    def give_only_ends(self, names: Iterable[str]) -> None:
        """From now on, give just the lowest and the highest value of these tensors."""
        values = self._network.values
        with paddle_api.building(self._network.program):
            for name in sorted(names):
                with paddle_api.inserting_after(values[name]):  # so that it is freed as early as ever
                    values[name] = paddle_api.paddle.stack([values[name].min(), values[name].max()])

    def __call__(self, feed: Mapping[str, np.ndarray], names: Iterable[str]) -> dict[str, np.ndarray]:
        fetched = sorted(set(names) - feed.keys())
        values = [self._network.values[name] for name in fetched]
        return {
            **feed,
            **dict(zip(fetched, self.session.run(self._network.program, feed, values), strict=True)),
        }


class Statistic(Protocol):
    names: Sequence[str]  # of the tensors that it watches

    def add(self, *tensors: np.ndarray) -> None: ...


def collect(
    graph: Graph,
    batches: Iterable[np.ndarray],
    statistics: Iterable[Statistic],
    device: str,
    *,
    batch_statistics: bool = False,
    read: Iterable[str] = (),
) -> Weights:
    """Show each statistic its tensors of the float network, over NCHW batches of one size.

    It gives back the weights named in `read`, such as the norms' statistics that `batch_statistics` moves.
    """
    statistics, probe = list(statistics), None
    names = {name for statistic in statistics for name in statistic.names}
    whole = {
        name
        for statistic in statistics
        if not (isinstance(statistic, Distribution) and statistic.reads_only_ends)
        for name in statistic.names
    }
    for images in batches:
        if probe is None:
            probe = Probe(graph, size_of_batch(images), device, batch_statistics=batch_statistics)
            probe.give_only_ends(names - whole - {INPUT})
        tensors = probe({INPUT: images}, names)
        for statistic in statistics:
            statistic.add(*(tensors[name] for name in statistic.names))
        del tensors  # before the next batch's are made
    if probe is None:
        raise UserError("There are no images to calibrate on.")
    with closing(probe.session):
        return probe.session.read(read)


class Extremes:
    """The lowest and the highest value of each channel of a tensor."""

    def __init__(self, name: str, axis: int) -> None:
        self.names: Sequence[str] = (name,)
        self._axis = axis
        self.low, self.high = np.array(np.inf), np.array(-np.inf)

    def add(self, *tensors: np.ndarray) -> None:
        (tensor,) = tensors
        others = tuple(axis for axis in range(-tensor.ndim, 0) if axis != self._axis)
        self.low, self.high = (
            np.minimum(self.low, tensor.min(others)),
            np.maximum(self.high, tensor.max(others)),
        )
        require_finite(self.names[0], self.high - self.low)


class Covariance:
    """That of the channels of an NCHW tensor."""

    def __init__(self, name: str) -> None:
        self.names: Sequence[str] = (name,)
        self._count, self._sums, self._products = 0, np.zeros(1), np.zeros((1, 1))

    def add(self, *tensors: np.ndarray) -> None:
        (tensor,) = tensors
        require_finite(self.names[0], tensor)
        values = tensor.swapaxes(0, 1).reshape(tensor.shape[1], -1).astype(float)
        self._count += values.shape[1]
        self._sums, self._products = self._sums + values.sum(axis=1), self._products + values @ values.T

    @property
    def matrix(self) -> np.ndarray:
        return self._products / self._count - np.outer(self._sums, self._sums) / self._count**2


class Distribution:
    """The values of the tensors that share one range: both ends in each batch, and optionally a histogram."""

    def __init__(self, names: Sequence[str], histogram: bool) -> None:
        self.names, self.reads_only_ends = names, not histogram
        self.lows: list[float] = []
        self.highs: list[float] = []
        self._counts = np.zeros(_BINS if histogram else 0, np.int64)

    def add(self, *tensors: np.ndarray) -> None:
        self.lows.append(float(np.min([tensor.min() for tensor in tensors])))
        self.highs.append(float(np.max([tensor.max() for tensor in tensors])))
        for tensor in tensors if self._counts.size else ():
            bits = np.asarray(tensor, np.float32).ravel().view(np.uint32)
            for start in range(0, len(bits), _CHUNK):
                self._counts += np.bincount(bits[start : start + _CHUNK] >> _DROPPED_BITS, minlength=_BINS)

    def histogram(self) -> tuple[np.ndarray, np.ndarray]:
        """Values and their counts. Zeros are left out: they fit any range, and may be nearly all there is."""
        bins = np.flatnonzero(self._counts)
        bins = bins[bins % (_BINS // 2) > 0]
        middles = ((2 * bins + 1) << _DROPPED_BITS - 1).astype(np.uint32).view(np.float32)
        return middles.astype(float).clip(min(self.lows), max(self.highs)), self._counts[bins]


def range_sources(graph: Graph) -> dict[str, list[str]]:
    """For the key of each activation range that is not fixed, the float tensors that it has to hold."""
    origins: dict[str, str] = {}
    sources = defaultdict(list)
    for node in graph.nodes:
        if node.op in ("quantize", "dropout"):
            origins[node.name] = origins.get(node.inputs[0], node.inputs[0])
        if node.op == "quantize" and not node.attrs["inherited"] and not node.attrs.get("fixed"):
            sources[node.params["range"]].append(origins[node.name])
    return dict(sources)


def require_finite(name: str, values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise UserError(
            f"The float network gives values that are not finite at '{name}', so it cannot be quantized. "
            "Check its weights, and MEAN and STD."
        )
