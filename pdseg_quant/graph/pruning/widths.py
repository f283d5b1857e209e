"""Filter pruning: how many channels each layer gives up."""

from __future__ import annotations

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import Graph
from pdseg_quant.graph.flops import flops
from pdseg_quant.graph.pruning.channels import keeping, trace_channels
from pdseg_quant.graph.pruning.masking import Masking, Run
from pdseg_quant.graph.pruning.ranking import ranked_groups
from pdseg_quant.graph.shapes import infer_shapes

# Integer kernels are fastest on multiples of 16 channels. A finer step serves only where a coarser one
# would miss the share that was asked for by more than a quarter of it.
_STEPS = (16, 8, 4, 1)
_TOLERANCE = 0.25


def prune(
    graph: Graph,
    criterion: str,
    size: tuple[int, int],
    run: Run,
    batches: Sequence[np.ndarray],
    *,
    ratio: float = 0,
    flops_ratio: float = 0,
) -> Graph:
    """Remove `ratio` of each layer's filters, or at least `flops_ratio` of the FLOPs on images of `size`.

    `criterion`, "fpgm" or "l1", ranks a layer's filters. The images in `batches` show how the kept channels
    can stand in for the others, and which layers can best spare FLOPs. Weights keep their keys.
    """
    if graph.quantized:
        raise UserError("A quantized model cannot be pruned. Prune the float model, then quantize it.")
    plan = _Plan(graph, criterion, size)
    masking = Masking(graph, plan.channels, run, batches)
    kept = plan.kept(plan.cheapest_widths(flops_ratio, masking) if flops_ratio else plan.even_widths(ratio))
    return keeping(replace(graph, weights=graph.weights | masking.weights(kept)), plan.channels, kept)


class _Plan:
    """Finds widths: for each group of channels, by its index, how many stay."""

    def __init__(self, graph: Graph, criterion: str, size: tuple[int, int]) -> None:
        self._graph, self._size, self._flops = graph, size, flops(graph, size)
        self.channels = trace_channels(graph, infer_shapes(graph, size))
        self._groups = ranked_groups(graph, self.channels, criterion)
        self._full = {group: len(numbers) for group, numbers in enumerate(self._groups)}
        if not self._groups:
            raise UserError(
                "This network has no filters to prune: all reach its output, a group norm, a grouped conv or "
                "attention. Remove the PRUNE keys."
            )

    def kept(self, widths: dict[int, int]) -> np.ndarray:
        kept = np.ones(self.channels.count, bool)
        for group, width in widths.items():
            kept[self._groups[group][width:]] = False
        return kept

    def even_widths(self, ratio: float) -> dict[int, int]:
        for step in _STEPS:
            widths = {group: _nearest((1 - ratio) * full, full, step) for group, full in self._full.items()}
            if abs(1 - sum(widths.values()) / sum(self._full.values()) - ratio) <= _TOLERANCE * ratio:
                break
        return widths

    def cheapest_widths(self, share: float, masking: Masking) -> dict[int, int]:
        if (most := self._saved(dict.fromkeys(self._full, 1))) < share:
            raise UserError(
                f"Pruning can remove at most {most:.0%} of this network's FLOPs. Lower PRUNE.FLOPS_RATIO."
            )
        prices = list(self._prices(masking))
        for step in _STEPS:
            cuts = sorted(
                (prices[group][4 * (full - width - 1) // full], -width / full, group, width)
                for group, full in self._full.items()
                for width in range(step, full, step)
            )
            widths = self._enough([cut[2:] for cut in cuts], share)
            if share <= self._saved(widths) <= share * (1 + _TOLERANCE):
                break
        return widths

    def _prices(self, masking: Masking) -> Iterator[np.ndarray]:
        """For each group, what removing each next quarter adds to the prediction's error, per FLOP saved."""
        whole = masking.prediction(self.kept({}))
        for group, full in self._full.items():
            trials = (self.kept({group: max(1, full * quarters // 4)}) for quarters in (3, 2, 1))
            errors = [np.mean((masking.prediction(kept) - whole) ** 2) for kept in trials]
            rises = np.maximum.accumulate([*np.diff(errors, prepend=0), np.inf])  # the last is a last resort
            saved = self._saved({group: 1})  # nothing, in an auxiliary head
            yield rises / saved if saved else np.full(4, np.inf)

    def _enough(self, cuts: list[tuple[int, int]], share: float) -> dict[int, int]:
        """The fewest of the first cuts that save `share`."""
        count = bisect.bisect_left(range(len(cuts)), share, key=lambda count: self._saved(dict(cuts[:count])))
        return dict(cuts[:count])

    def _saved(self, widths: dict[int, int]) -> float:
        return 1 - flops(keeping(self._graph, self.channels, self.kept(widths)), self._size) / self._flops


def _nearest(target: float, full: int, step: int) -> int:
    return min([*range(step, full, step), full], key=lambda width: abs(width - target))
