"""Statistics of a Graph's tensors over many images, in constant memory."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import Protocol

import numpy as np

from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import INPUT, Graph, Weights
from pdseg_quant.methods.probe import GRADIENT, Probe, size_of_batch

# A value's bin is the top bits of its float32: sign, exponent and 6 more. Such bins are within 1.6% of
# their values at any magnitude, so one pass is enough and their number is fixed.
_DROPPED_BITS = 17
_BINS = 2 ** (32 - _DROPPED_BITS)
_CHUNK = 2**18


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
    gradients = {name.removeprefix(GRADIENT) for name in names if name.startswith(GRADIENT)}
    in_passing = gradients and device == "cpu"  # to fetch those too would take several times the memory
    for images in batches:
        if probe is None:
            size = size_of_batch(images)
            probe = Probe(graph, size, device, batch_statistics=batch_statistics, gradients=gradients)
            probe.give_only_ends(names - whole - {INPUT})
            if in_passing:
                names = {*probe.show_in_passing([(each.names, each.add) for each in statistics])}
        tensors = probe({INPUT: images}, names)
        for statistic in () if in_passing else statistics:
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


class Influence:
    """For each channel of a tensor: its variance, and how much of an error in it reaches the output."""

    def __init__(self, name: str, axis: int) -> None:
        self.names: Sequence[str] = (name, GRADIENT + name)
        self._axis, self._batches, self._sums = axis, 0, np.zeros((3, 1))

    def add(self, *tensors: np.ndarray) -> None:
        shape = tensors[0].shape[self._axis :]
        x, gradient = (each.reshape(-1, shape[0], math.prod(shape[1:])) for each in tensors)
        gradient = gradient * (x != 0)  # zero lies on every grid
        squares, energies = (np.einsum("ncp,ncp->c", each, each) for each in (x, gradient))
        sums = np.array([x.mean(axis=(0, 2)), squares * shape[0] / x.size, energies], float)
        # A root has no finite gradient at zero, and the squares of an untrained network can overflow.
        self._batches, self._sums = self._batches + 1, self._sums + np.where(np.isfinite(sums), sums, 0)

    @property
    def variances(self) -> np.ndarray:
        mean, square = self._sums[:2] / self._batches
        variances: np.ndarray = np.maximum(square - mean**2, 0)
        return variances

    @property
    def energies(self) -> np.ndarray:
        """The share of the output's variance that errors of variance 1 in a channel add."""
        energies: np.ndarray = self._sums[2] / self._batches
        return energies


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
        self.positions = 1  # of the largest feature map, if there is a histogram
        self._counts = np.zeros(_BINS if histogram else 0, np.int64)

    def add(self, *tensors: np.ndarray) -> None:
        self.lows.append(float(np.min([tensor.min() for tensor in tensors])))
        self.highs.append(float(np.max([tensor.max() for tensor in tensors])))
        for tensor in tensors if self._counts.size else ():
            self.positions = max(self.positions, math.prod(tensor.shape[2:]))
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
