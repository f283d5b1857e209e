"""The shape of every tensor: for one image size, or as expressions that hold for all."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import INPUT, Graph, Node
from pdseg_quant.graph.sizes import BATCH, HEIGHT, WIDTH, Dim, Shape, sides_in


class WrongSize(UserError):
    """A node cannot take the tensors that images of this size give it."""

    def __init__(self, size: tuple[Dim, Dim], node: str, problem: str) -> None:
        super().__init__(size, node, problem)
        self.size, self.node, self.problem = size, node, problem

    def __str__(self) -> str:
        return (
            f"The network cannot take {self.size[0]}x{self.size[1]} images: at '{self.node}', {self.problem}"
            ". Choose a larger size, or one that is a multiple of the network's stride."
        )


def infer_shapes(graph: Graph, size: tuple[Dim, Dim], batch: Dim = 1) -> dict[str, Shape]:
    """Shapes for images of `size` (width, height). Refuses a size that the network cannot take."""
    width, height = size
    if graph.size not in (None, (width, height)):
        raise UserError(
            f"The network cannot take {width}x{height} images: it was made for "
            f"{'x'.join(map(str, graph.size or ()))} alone. Use that size, or a model with dynamic axes."
        )
    shapes: dict[str, Shape] = {INPUT: (batch, graph.channels, height, width)}
    for node in graph.nodes:
        try:
            shapes[node.name] = node.shape(shapes, graph.weights)
        except (ValueError, ZeroDivisionError) as problem:
            raise WrongSize(size, node.name, str(problem)) from None
    return shapes


def symbolic_shapes(graph: Graph) -> dict[str, Shape]:
    """Shapes in terms of BATCH, HEIGHT and WIDTH."""
    return infer_shapes(graph, graph.size or (WIDTH, HEIGHT), BATCH)


def batch_axis(shape: Shape) -> int | None:
    """The axis of a symbolic shape that grows with the batch. Attention moves it, or joins it to others."""
    return next((axis for axis, side in enumerate(shape) if "batch" in sides_in(side)), None)


def part(graph: Graph, inputs: Iterable[str], outputs: Iterable[str]) -> Graph:
    """The Graph that computes `outputs` from the tensors `inputs`, which become `input` nodes.

    It is still built for a size of the image, and reads the image if `inputs` do not cut it off.
    """
    shapes, fed = symbolic_shapes(graph), set(inputs)
    nodes = tuple(
        Node(node.name, "input", (), {"shape": shapes[node.name]}) if node.name in fed else node
        for node in graph.nodes
    )
    return replace(graph, nodes=nodes).computing(outputs)
