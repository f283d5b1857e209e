"""An ONNX graph as steps: single nodes, or chains of them that together are one op of a Graph."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from onnx import NodeProto, helper

# In a chain, each node alone reads the one before. They come from PyTorch's exporters and from ours.
_CHAINS = {
    "GroupNorm": ("Reshape", "InstanceNormalization", "Reshape", "Mul", "Add"),
    "ResizeByAxis": ("Reshape", "Resize", "Reshape", "Transpose", "Resize", "Transpose", "Reshape"),
    "PaddedConv": ("Pad", "Conv"),
}
_LAYERS = ("Conv", "ConvTranspose", "Gemm")
_GENERATED_NAME = re.compile(r"node_.*|n\d+(_\d+)?|[A-Z]\w*_\d+|")


@dataclass(frozen=True)
class Step:
    kind: str
    nodes: tuple[NodeProto, ...]
    sole_reader_of: frozenset[str]

    @property
    def inputs(self) -> list[str]:
        """Those from outside the step."""
        inner = {"", *(node.output[0] for node in self.nodes)}
        return [value for node in self.nodes for value in node.input if value not in inner]

    def name(self, last_layer: str) -> str:
        """The layer's path in the model's code, as far as the file shows it."""
        node, kind = self.nodes[-1], self.kind.lower()
        if weight := next((value for value in self.inputs if value.endswith(".weight")), None):
            return weight.removesuffix(".weight")
        if node.name.startswith("/"):  # /layer1/layer1.0/conv1/Conv
            scopes = node.name.split("/")[1:-1]
            path = [scope for scope, inner in pairwise([*scopes, ""]) if not inner.startswith(f"{scope}.")]
            return ".".join(path if path and node.op_type in _LAYERS else [*path, kind])
        if _GENERATED_NAME.fullmatch(node.name):
            return kind if node.op_type in _LAYERS else f"{last_layer}.{kind}".lstrip(".")
        return re.sub(r"[^\w.]+", "_", node.name.partition(":")[0])


def steps_for(nodes: Sequence[NodeProto], output: str) -> list[Step]:
    """The steps that `output` needs, in an order that can be run."""
    reads, needed = Counter([output]), []
    for node in reversed(nodes):
        if any(value and reads[value] for value in node.output):
            reads.update(node.input)
            needed.append(node)
    sole = {node.output[0]: node for node in needed if reads[node.output[0]] == 1}
    steps = []
    absorbed: set[str] = set()
    for node in needed:
        if node.output[0] not in absorbed:
            kind, chain = _chain_ending_in(node, sole)
            absorbed.update(link.output[0] for link in chain)
            steps.append(Step(kind, chain, frozenset(value for value in chain[0].input if value in sole)))
    return steps[::-1]


def attributes(node: NodeProto) -> dict[str, Any]:
    found = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in found.items()}


def _chain_ending_in(node: NodeProto, sole: dict[str, NodeProto]) -> tuple[str, tuple[NodeProto, ...]]:
    for kind, op_types in _CHAINS.items():
        chain = [node]
        while len(chain) < len(op_types) and chain[0].input and chain[0].input[0] in sole:
            chain.insert(0, sole[chain[0].input[0]])
        if tuple(link.op_type for link in chain) == op_types:
            return kind, tuple(chain)
    # Our own exporter pools into several bins as rows @ (x @ columns).
    inner = sole.get(node.input[1]) if node.op_type == "MatMul" else None
    if inner and inner.name == f"{node.name}:MatMul":
        return "AdaptivePool", (inner, node)
    return f"{node.domain}.{node.op_type}".removeprefix("ai.onnx").lstrip("."), (node,)
