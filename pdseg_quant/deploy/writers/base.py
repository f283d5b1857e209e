"""What every writer asks of a Graph."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import INPUT, Graph, Grid, Node, Weights
from pdseg_quant.graph.shapes import infer_shapes, symbolic_shapes

SCORES = "predicted_scores"
LABELS = "predicted_labels"
PACKED_BITS = 4  # weights of at most so many bits are stored two to a byte, where the format can


class Writer:
    """A subclass has each operator in `plain`, in `refused`, or as a method `write_OP(node, *inputs)`.

    A node's result carries the node's name, which is how verification finds it in the file.
    """

    title: ClassVar[str]
    plain: ClassVar[Mapping[str, Any]] = {}  # those that `write_plain` writes as one op of the format
    refused: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, graph: Graph, manifest: Manifest) -> None:
        self.graph, self.manifest = graph, manifest
        self.nodes, self.readers = graph.by_name(), graph.readers()
        self.shapes = infer_shapes(graph, manifest.size)  # for ranks and channels; other sides may vary
        self.symbolic = symbolic_shapes(graph)
        self.values: dict[str, str] = {}  # by node, the file's name for its real values
        self.integers: dict[str, str] = {}  # by quantizer, where the file also has its integers

    @classmethod
    def supports(cls, op: str) -> bool:
        return op not in cls.refused and (op in cls.plain or hasattr(cls, f"write_{op}"))

    def write_node(self, node: Node) -> None:
        if not self.supports(node.op):
            raise self.refusal(node, node.attrs.get("reason", node.op))
        self.values[node.name] = self.write(node, *(self.values[name] for name in node.inputs))

    def write(self, node: Node, *inputs: Any) -> str:
        return getattr(self, f"write_{node.op}", self.write_plain)(node, *inputs)

    def write_plain(self, node: Node, *inputs: str) -> str:
        raise NotImplementedError

    def refusal(self, node: Node, operator: str) -> UserError:
        return UserError(
            f"The layer '{node.name}' cannot be written for {self.title}, which lacks its operator "
            f"({operator}). Set FREEZE.FORMATS to [onnx] or [onnx, openvino], which take every operator."
        )

    def grid_of(self, name: str) -> Grid | None:
        node = self.nodes.get(name)
        return self.graph.grid(node) if node and node.op == "quantize" else None

    def only_reader(self, name: str) -> Node | None:
        readers = self.readers[name]
        return readers[0] if len(readers) == 1 and name not in self.graph.outputs else None

    def quantizer_after(self, name: str) -> Node | None:
        """The quantizer that alone reads the tensor, perhaps through a ReLU that its grid makes needless."""
        reader = self.only_reader(name)
        if reader and self.is_implied(reader):
            reader = self.only_reader(reader.name)
        return reader if reader and reader.op == "quantize" else None

    def is_image(self, name: str | None) -> bool:
        """Whether this is the input, rounded or not."""
        node = self.nodes.get(name or "")
        return name == INPUT or (node is not None and (node.op, node.inputs) == ("quantize", (INPUT,)))

    def is_implied(self, node: Node) -> bool:
        """Whether this is a ReLU or ReLU6 that clipping to the `used_grid` after it would do anyway."""
        reader = self.only_reader(node.name)
        grid = self.grid_of(reader.name) if reader and node.op in ("relu", "relu6") else None
        return grid is not None and grid.low == 0

    def used_grid(self, quantizer: Node) -> Grid:
        """Its grid, cut short where a ReLU6 keeps the values below a learned range."""
        grid, source = self.graph.grid(quantizer), self.nodes.get(quantizer.inputs[0])
        if source and source.op == "relu6":
            return replace(grid, high=min(grid.high, round(6 / grid.scale)))
        return grid

    def needs_clip(self, quantizer: Node) -> bool:
        """Whether it uses fewer integers than the byte that they are held in."""
        grid = self.used_grid(quantizer)
        return grid.high - grid.low < 255

    def steps_to_knee(self, hard_swish: Node) -> int | None:
        """How many steps of its input's grid make 3, if they are whole and the grid holds both -3 and 3."""
        grid = self.grid_of(hard_swish.inputs[0])
        if grid and (steps := round(3 / grid.scale)) <= min(-grid.low, grid.high):
            return steps if math.isclose(steps * grid.scale, 3, rel_tol=1e-6) else None
        return None

    def arrays(self, node: Node) -> Weights:
        return {role: self.graph.param(node, role) for role in node.params}

    def normalization(self) -> tuple[np.ndarray, np.ndarray]:
        """The factor and the offset, by channel, that take pixels to the network's input."""
        mean, std = np.array([self.manifest.preprocessing.mean, self.manifest.preprocessing.std])
        return (1 / (255 * std)).astype(np.float32), (-mean / std).astype(np.float32)
