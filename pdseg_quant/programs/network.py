"""A forward Program together with the Graph that describes it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from pdseg_quant import paddle_api
from pdseg_quant.graph.core import Graph
from pdseg_quant.paddle_api import Operation, Program, Scope, Value


@dataclass
class Network:
    program: Program
    graph: Graph
    scope: Scope = None  # where its variables live
    place: Any = None
    values: dict[str, Value] = field(default_factory=dict)  # by tensor name
    variables: dict[str, Value] = field(default_factory=dict)  # by key in graph.weights
    layer_ops: dict[str, Operation] = field(default_factory=dict)  # the conv or matmul of a weighted node
    # By range key: for each tensor that shares the range, how far this batch reaches.
    ends: dict[str, list[list[Value]]] = field(default_factory=lambda: defaultdict(list))

    @property
    def outputs(self) -> list[Value]:
        return [self.values[name] for name in self.graph.outputs]

    def variable(self, key: str, trainable: bool = False) -> Value:
        if key not in self.variables:
            self.variables[key] = paddle_api.variable(key, self.graph.weights[key].shape, trainable=trainable)
        return self.variables[key]
