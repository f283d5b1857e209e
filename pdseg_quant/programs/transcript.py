"""The Graph that a Program is becoming, and which of its nodes each Paddle value is."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pdseg_quant.graph.core import INPUT, WEIGHTED_OPS, Graph, Node
from pdseg_quant.paddle_api import Operation, Program, Value
from pdseg_quant.programs.sizes import Unsupported
from pdseg_quant.quant.network import Network


class Transcript:
    """Parameters appear as placeholders of the right shape."""

    def __init__(
        self,
        program: Program,
        parameter_keys: Mapping[str, str] | None = None,
        scope_of: Callable[[Operation], str] | None = None,
    ) -> None:
        """A Program keeps no trace of scopes. Without `scope_of`, a node is named after the last layer."""
        self.network = Network(program, Graph(0, (), ()))
        self._parameter_keys = parameter_keys or {}
        self._scope_of = scope_of
        self._names: dict[Any, str] = {}  # by (op id, result index)
        self._nodes: dict[str, Node] = {}
        self.likes: dict[str, str] = {}
        self._uses: Counter[str] = Counter()
        self._weights: dict[str, np.ndarray] = {}

    def tensor(self, value: Value) -> str | None:
        """The name of `value`, if it is computed from the image."""
        return self._names.get(_identity(value)) if value.initialized() else None

    def input(self, value: Value) -> str:
        if (name := self.tensor(value)) is None:
            raise Unsupported("one of its operands does not come from the image")
        return name

    def parameter(self, value: Value) -> str:
        if not value.initialized() or value.get_defining_op().name() != "builtin.parameter":
            raise Unsupported("it uses a constant or a computed weight where a parameter is needed")
        key = self._parameter_keys.get(value.name, value.name)
        self.network.variables[key] = value
        self._weights[key] = np.broadcast_to(np.float32(0), value.shape)
        return key

    def first_of_size(self, size: tuple[int, ...]) -> str | None:
        """The tensor that a constant height and width were most likely taken from."""
        return next(
            (name for name, value in self.network.values.items() if (*value.shape[2:],) == size), None
        )

    def add(self, op: Operation, kind: str, inputs: list[str], **fields: Any) -> str:
        scope = self._scope_of(op) if self._scope_of else ""
        place = scope if self._scope_of else next(reversed(self.network.layer_ops), "")
        owner = next(iter(fields.get("params", {}).values()), None)
        # A layer is named after its parameters, and any other node after where it was called.
        stem = owner.rpartition(".")[0] or f"{owner}.{kind}" if owner else f"{place}.{kind}".lstrip(".")
        self._uses[stem] += 1
        name = stem if self._uses[stem] == 1 and stem != INPUT else f"{stem}_{self._uses[stem]}"
        if like := fields.pop("like", None):
            self.likes[name] = like
        self._nodes[name] = Node(name, kind, tuple(inputs), scope=scope, **fields)
        self._bind(name, op.result(0))
        if kind in WEIGHTED_OPS:
            self.network.layer_ops[name] = op
        return name

    def add_bias(self, op: Operation, product: Value, bias: Value) -> None:
        """Paddle adds a layer's bias in an op of its own; a Graph keeps it with the layer."""
        layer = self._nodes.get(self.input(product))
        if layer is None or layer.op not in WEIGHTED_OPS or "bias" in layer.params:
            raise Unsupported("it adds a constant that is not a layer's bias")
        self._nodes[layer.name] = replace(layer, params={**layer.params, "bias": self.parameter(bias)})
        self._bind(layer.name, op.result(0))

    def alias(self, value: Value, name: str) -> None:
        self._names[_identity(value)] = name

    def _bind(self, name: str, value: Value) -> None:
        self.alias(value, name)
        self.network.values[name] = value


def _identity(value: Value) -> tuple[int, int]:
    # A Value's own == builds a comparison op, so it cannot be a dictionary key.
    return value.get_defining_op().id(), value.index()
