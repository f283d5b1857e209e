"""What kind of grid each rounded tensor gets, and which tensors share one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pdseg_quant.config.targets import Target
from pdseg_quant.graph.activations import gained_gates
from pdseg_quant.graph.core import INPUT, Graph, Node, Weights
from pdseg_quant.graph.operators import sign_of

_HARD_SWISH_KNEE = 3.0
# A gate's peak is often exactly 1, and in 255ths its commonest value, a half, is a tie. Runtimes break that
# tie in different ways, and a whole channel then differs from training. 254ths hold both a half and one.
GATE_RANGE = 255 / 254
SIGMOID_RANGE = 8.0  # beyond that it is flat


@dataclass(frozen=True)
class Range:
    owner: str  # the tensor that it is named after
    signed: bool = True
    asymmetric: bool = False
    inherited: bool = False
    fixed: float | None = None
    knee: float | None = None

    def quantizer(self, tensor: str, common: Mapping[str, Any]) -> Node:
        """`common` are the attrs that all of a Graph's quantizers have alike."""
        optional = {"fixed": self.fixed is not None, "knee": self.knee}
        stated = {name: value for name, value in optional.items() if value}
        attrs = {**common, "signed": self.signed, "inherited": self.inherited, **stated}
        return Node(f"{tensor}.q", "quantize", (tensor,), attrs, self.keys())

    def keys(self) -> dict[str, str]:
        return range_keys(self.owner, self.asymmetric)

    def weights(self) -> Weights:
        starts = {"range": self.fixed or 1, "seen": self.fixed is not None, "zero_point": 0}
        return {key: np.full(1, starts[role], np.float32) for role, key in self.keys().items()}


def range_keys(owner: str, asymmetric: bool) -> dict[str, str]:
    """A quantizer's params."""
    keys = {"range": f"{owner}.range", "seen": f"{owner}.range_seen"}
    return keys | {"zero_point": f"{owner}.zero_point"} if asymmetric else keys


def choose_ranges(graph: Graph, tensors: set[str], target: Target) -> dict[str, Range]:
    unsigned = _non_negative(graph) if target.unsigned else set()
    fixed = _fixed_ranges(graph, tensors, target)
    owners, inherited = _shared_ranges(graph, tensors, unsigned, set(fixed))
    sharers, readers = Counter(owners.values()), graph.readers()
    ranges = {}
    for name, owner in owners.items():
        signed, alone = name not in unsigned, sharers[owner] == 1 and name not in graph.outputs
        bends = {reader.op for reader in readers[name]} == {"hard_swish"} and target.rounds_results
        # An image of mean 0.5 would get a zero point of 127.5. Every pixel is then a tie, which runtimes
        # break in different ways.
        free = owner not in fixed and owner != INPUT
        ranges[name] = Range(
            owner,
            signed,
            asymmetric=signed and target.zero_points and free,
            inherited=name in inherited,
            fixed=fixed.get(owner),
            knee=_HARD_SWISH_KNEE if bends and signed and alone and owner not in fixed else None,
        )
    return ranges


def _fixed_ranges(graph: Graph, tensors: set[str], target: Target) -> dict[str, float]:
    readers = graph.readers()
    fixed = {each.gain.name: SIGMOID_RANGE for each in gained_gates(graph) if each.gain.name in tensors}
    for node in graph.nodes:
        is_gate = node.op in ("sigmoid", "hard_sigmoid") and {each.op for each in readers[node.name]} == {
            "mul"
        }
        if node.name in tensors and node.op in target.fixed_ranges:
            fixed[node.name] = target.fixed_ranges[node.op]
        elif node.name in tensors and is_gate and target.unsigned:
            fixed[node.name] = GATE_RANGE
    return fixed


def _non_negative(graph: Graph) -> set[str]:
    names: set[str] = set()
    for node in graph.nodes:
        sign = sign_of(node.op, node.attrs)
        if sign == "non_negative" or (sign == "kept" and names.issuperset(node.inputs)):
            names.add(node.name)
    return names


def _shared_ranges(
    graph: Graph, tensors: set[str], unsigned: set[str], fixed: set[str]
) -> tuple[dict[str, str], set[str]]:
    """For each tensor, the tensor that its range is named after; and the tensors that only inherit one."""
    owners = {name: name for name in tensors}
    capped = {node.name for node in graph.nodes if node.op == "relu6"}
    inherited = set()
    for node in graph.nodes:
        if node.name not in tensors or not node.inputs or not tensors.issuperset(node.inputs):
            continue
        # One grid for all of a concat makes it a copy. A ReLU or ReLU6 fuses only into a grid that clips as
        # it does, so such tensors share only with their own kind.
        kinds = {(name in unsigned, owners[name] in capped) for name in node.inputs}
        joins = node.op == "concat" and len(kinds) == 1 and fixed.isdisjoint(map(owners.get, node.inputs))
        if node.operator.within_range or joins:
            joined = {node.name, *(owners[name] for name in node.inputs)}
            first = owners[node.inputs[0]]
            owners = {name: first if owner in joined else owner for name, owner in owners.items()}
            inherited.add(node.name)
    return owners, inherited
