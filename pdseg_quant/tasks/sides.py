"""The image sizes that a segmentation network takes."""

from __future__ import annotations

from functools import cache

from pdseg_quant.data.preprocessing import Size
from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import INPUT, Graph
from pdseg_quant.graph.shapes import infer_shapes

LARGEST_MULTIPLE = 256
# Up to a stride's worth of neighbouring sides can fit by luck, so the trials lie at every distance.
_TRIALS = (1, 2, 3, 4, 7, 8, 15, 16, 31, 32, 63, 64, 127, 128)


def size_multiple(graph: Graph, size: Size) -> Size | None:
    """The least steps by which the width and the height may differ from `size`, which the network takes.

    None means that it takes no other sizes. Scores that have the image's size at `size` must keep it.
    """

    @cache
    def keeps_size(width: int, height: int) -> bool | None:
        try:
            shapes = infer_shapes(graph, (width, height))
        except UserError:
            return None
        return shapes[graph.outputs[0]][2:] == shapes[INPUT][2:]

    def fits(across: int, down: int) -> bool:
        found = keeps_size(size[0] + across, size[1] + down)
        return found is not None and (found or not keeps_size(*size))

    steps = range(1, LARGEST_MULTIPLE + 1)
    across = next((step for step in steps if all(fits(n * step, 0) for n in _TRIALS)), None)
    down = across and next((step for step in steps if all(fits(0, n * step) for n in _TRIALS)), None)
    return (across, down) if across and down else None


def fitting_size(size: Size, known: Size, multiple: Size) -> Size:
    """The least size, from `size` up, that differs from `known` by whole multiples."""
    return size[0] + (known[0] - size[0]) % multiple[0], size[1] + (known[1] - size[1]) % multiple[1]
