"""Several networks on one input, as one Graph: a student, and beside it a second student or a teacher.

The loop, the optimizer and the checkpoint then need no notion of them. A prefix on its tensors and weights
tells each member apart.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

from pdseg_quant.graph.core import INPUT, Graph

STUDENT, PEER, TEACHER = "", "peer::", "teacher::"
STUDENTS = (STUDENT, PEER)

Item = TypeVar("Item")


def joined(graph: Graph, other: Graph, prefix: str) -> Graph:
    other = _renamed(other, lambda name: prefix + name)
    return Graph(
        graph.channels,
        graph.nodes + other.nodes,
        graph.outputs + other.outputs,
        graph.weights | other.weights,
        graph.size or other.size,
    )


def members(graph: Graph) -> list[str]:
    return list(dict.fromkeys(map(_owner, graph.outputs)))


def part(graph: Graph, prefix: str) -> Graph:
    """One member, under the names that it has in `graph`."""
    return Graph(
        graph.channels,
        tuple(node for node in graph.nodes if _owner(node.name) == prefix),
        tuple(name for name in graph.outputs if _owner(name) == prefix),
        {key: array for key, array in graph.weights.items() if _owner(key) == prefix},
        graph.size,
    )


def alone(graph: Graph, prefix: str) -> Graph:
    """One member, as it was before it was joined."""
    return _renamed(part(graph, prefix), lambda name: name.removeprefix(prefix))


def own_items(by_key: Mapping[str, Item], prefix: str) -> dict[str, Item]:
    return {key.removeprefix(prefix): item for key, item in by_key.items() if _owner(key) == prefix}


def _owner(name: str) -> str:
    return next((prefix for prefix in (PEER, TEACHER) if name.startswith(prefix)), STUDENT)


def _renamed(graph: Graph, rename: Callable[[str], str]) -> Graph:
    tensors = {node.name: rename(node.name) for node in graph.nodes} | {INPUT: INPUT}
    nodes = tuple(
        replace(
            node.reading(tensors),
            name=tensors[node.name],
            params={role: rename(key) for role, key in node.params.items()},
        )
        for node in graph.nodes
    )
    weights = {rename(key): array for key, array in graph.weights.items()}
    return replace(
        graph, nodes=nodes, outputs=tuple(tensors[name] for name in graph.outputs), weights=weights
    )
