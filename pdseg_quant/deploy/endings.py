"""What a model file's first output holds: a mask, a class, or values of some other kind."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from pdseg_quant.data.preprocessing import Size
from pdseg_quant.deploy.interface import Interface, Meaning
from pdseg_quant.graph.core import Graph, Node
from pdseg_quant.graph.heads import (
    class_scores,
    flat_scores,
    per_pixel_scores,
    with_two_classes,
    without_final_softmax,
)
from pdseg_quant.graph.shapes import infer_shapes
from pdseg_quant.importing.model import Port, SourceModel

RAW = "raw"  # the task of a model whose outputs are handed over as they are

_MOST_MASK_CLASSES = 255
_MEANINGS: dict[str, Meaning] = {
    "argmax": "labels",
    "softmax": "softmax",
    "sigmoid": "sigmoid",
    "hard_sigmoid": "sigmoid",
    # Depth maps, images and features end in these, and class scores do not.
    **dict.fromkeys(("relu", "relu6", "tanh", "clip", "exp", "softplus", "opaque"), "values"),
}
_BATCH = 2  # so that the batch axis is told from a side of 1


class Ending(NamedTuple):
    task: str  # segmentation, classification or RAW
    classes: int  # a single score stands for 2
    interface: Interface


def ending_of(source: SourceModel, size: Size) -> Ending:
    graph = source.graph
    shapes, scores = infer_shapes(graph, size, _BATCH), class_scores(graph)
    shape = shapes[graph.outputs[0]]
    ranked = infer_shapes(scores, size, _BATCH)[scores.outputs[0]]  # with the classes on axis 1
    outputs = tuple(
        _with_rank(port, len(shapes[name])) for port, name in zip(source.outputs, graph.outputs, strict=True)
    )
    interface = Interface(source.image, source.channels_last, outputs, "values", None)
    meaning = _MEANINGS.get(_last_computing(graph).op, "scores")
    if meaning != "values" and len(ranked) > 1 and ranked[0] == _BATCH:
        count, sides = ranked[1], ranked[2:]
        is_mask = _covers(sides, size) and count <= _MOST_MASK_CLASSES
        without_axis = (_BATCH, *sides)
        layouts = {
            axis: (*without_axis[:axis], 1 if meaning == "labels" else count, *without_axis[axis:])
            for axis in (1, len(without_axis))[:: -1 if source.channels_last else 1]
        }
        axes: list[int | None] = [axis for axis, layout in layouts.items() if layout == shape]
        axes += [None] * (shape == without_axis and (meaning == "labels" or count == 1))
        if axes and (is_mask or math.prod(sides) == 1):
            meaning = "multi_label" if meaning == "sigmoid" and count > 1 else meaning
            interface = replace(interface, meaning=meaning, class_axis=axes[0])
            return Ending("segmentation" if is_mask else "classification", max(count, 2), interface)
    return Ending(RAW, 2, interface)


def scores_graph(graph: Graph, per_pixel: bool, size: Size) -> Graph:
    """The logits behind the first output, as `export_model` would ship them."""
    graph = without_final_softmax(class_scores(graph))
    if per_pixel:
        return per_pixel_scores(graph, size)
    graph = flat_scores(graph)
    return with_two_classes(graph) if infer_shapes(graph, size)[graph.outputs[0]][1] == 1 else graph


def _last_computing(graph: Graph) -> Node:
    """The node that made the first output's values, before they were only moved or resized."""
    nodes = graph.by_name()
    node = nodes[graph.outputs[0]]
    while node.operator.within_range and node.inputs[0] in nodes:
        node = nodes[node.inputs[0]]
    return node


def _covers(sides: Sequence[int], size: Size) -> bool:
    """Whether a map of this height and width is the image at some stride, give or take a cell."""
    if len(sides) != 2 or min(sides) < 2:
        return False
    (down, across), (width, height) = sides, size
    return down <= height and across <= width and abs(down * width - across * height) <= width + height


def _with_rank(port: Port, rank: int) -> Port:
    """A file need not declare an output's shape, but ONNX's checker wants its rank."""
    return port if len(port.sides) == rank else port._replace(sides=("",) * rank)
