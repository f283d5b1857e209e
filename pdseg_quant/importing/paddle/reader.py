"""Walks the ops of a Paddle Program once, and gives the Graph's nodes their names."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from pdseg_quant.graph.core import INPUT, WEIGHTED_OPS, Graph, Node, Weights
from pdseg_quant.graph.sizes import Dim, Shape, UnknownSize
from pdseg_quant.importing.onnx.reader import Misfit, OnnxReader
from pdseg_quant.importing.onnx.step import Reading, Tensor
from pdseg_quant.importing.paddle.operators import OPERATORS
from pdseg_quant.importing.paddle.programs import PaddleOp
from pdseg_quant.importing.paddle.step import Operand, PaddleStep, Varying
from pdseg_quant.importing.refusals import Unsupported

_WEIGHT_ENDING = re.compile(r"(\.w_\d+.*|[_/:](weights?|scale|gamma))$")
_QUANTILES = (np.arange(100_000, dtype=np.float32) + 0.5) / 100_000


class PaddleReader(OnnxReader):
    """Its nodes are named by position, and their origin is the Program's value. `named` then names them."""

    def __init__(
        self,
        reading: Reading,
        sizes_as_numbers: bool = False,
        size_of: Callable[[Varying], Dim] | None = None,
    ) -> None:
        """`size_of` gives the expression for a constant that differs between traces."""
        super().__init__(reading, sizes_as_numbers)
        self._size_of: Any = size_of
        self._noise: dict[str, Shape] = {}  # the shapes of random values, which are held as their quantiles
        self._place = "forward"  # where an op without a scope is said to be: in a file, at the last layer
        self.made_by: dict[str, PaddleOp] = {}  # for each node

    def add_parameter(self, key: str, array: np.ndarray) -> None:
        """A weight that stays under `key`, which must be among the draft's parameters."""
        draft = self._reading.draft
        draft.weights[key] = np.atleast_1d(array)
        self._values[key] = Tensor(draft.put(Node(f"%{key}", "constant", (), params={"value": key})))

    def read_ops(self, ops: Iterable[PaddleOp]) -> None:
        """Raises UnknownSize if they can be read only for one size of image."""
        for op in ops:
            place = op.scope or self._place
            try:
                if not is_known(op):
                    raise Unsupported("it is not among the operators that a Graph has")
                if self._unread.intersection(op.operands):
                    self._unread.update(op.results)
                else:
                    self.read_op(op)
            except Unsupported as problem:
                self.problems.setdefault(f"{op.kind}: {problem}", place)
                self._unread.update(op.results)
            except UnknownSize as problem:
                raise UnknownSize(f"at '{place}', {problem}") from problem
            except (KeyError, IndexError, TypeError, ValueError, ZeroDivisionError) as error:
                raise Misfit(place) from error

    def read_op(self, op: PaddleOp) -> list[Node]:
        """Returns the nodes that it adds."""
        draft, count = self._reading.draft, len(self._reading.draft.nodes)
        if not all(name in self._values for name in op.operands):
            raise Unsupported("it reads a further result of another op")
        step = PaddleStep(self._reading, op, self._stem(op), self._read_node, self._size_of)
        is_random = op.kind in _NOISE or any(name in self._noise for name in op.operands)
        made = self._random(step) if is_random else OPERATORS[op.kind](step)
        results = dict(zip(op.results, made if isinstance(made, list) else [made], strict=True))
        self._values.update(results)
        origins = {each.name: value for value, each in results.items() if isinstance(each, Tensor)}
        added = [*islice(reversed(draft.nodes), len(draft.nodes) - count)][::-1]
        for name in added:
            draft.nodes[name] = replace(draft.nodes[name], scope=op.scope, origin=origins.get(name, ""))
            self.made_by[name] = op
        self._place = self._place if step.name.startswith("%") else step.name
        return [draft.nodes[name] for name in added]

    def _stem(self, op: PaddleOp) -> str:
        """A file's layer is named after its weight."""
        weight = next(
            (op.inputs[slot][0] for slot in ("filter", "weight", "y", "scale") if slot in op.inputs), "%"
        )
        is_layer = (
            op.kind.endswith(("conv2d", "transpose", "norm", "matmul", "linear_v2")) or op.kind == "mul"
        )
        if is_layer and not weight.startswith("%") and not self._reading.draft.parameters:
            return _WEIGHT_ENDING.sub("", weight)
        return op.results[0]

    def _random(self, step: PaddleStep) -> Operand:
        """Dropout2D and stochastic depth draw numbers, make a mask of them, and multiply a tensor by it."""
        op = step.op
        if op.kind in _NOISE:
            self._noise[op.results[0]], quantiles = _NOISE[op.kind](step)
            return quantiles.astype(np.float32)
        (noise, *more), others = (
            [name for name in op.operands if (name in self._noise) == wanted] for wanted in (True, False)
        )
        if not more and not any(isinstance(self._values[name], Tensor) for name in others):
            self._noise[op.results[0]] = self._noise[noise]
            with suppress(IndexError, ValueError):  # it is not elementwise
                quantiles = OPERATORS[op.kind](step)
                if isinstance(quantiles, np.ndarray) and quantiles.size == _QUANTILES.size:
                    return quantiles
        elif op.kind == "multiply" and not more:
            x, mask = self._values[others[0]], np.asarray(self._values[noise])
            if len(gains := np.unique(mask[mask != 0])) == 1:
                rate, rank = float(np.mean(mask == 0)), len(step.shape_of(x))
                sides = (1,) * (rank - len(self._noise[noise])) + self._noise[noise]
                shared = tuple(axis for axis, side in enumerate(sides) if side == 1 and axis)
                return step.add("dropout", step.scaled(x, gains[0] * (1 - rate)), rate=rate, shared=shared)
        raise Unsupported("it uses random numbers for something other than dropout")


def _uniform(step: PaddleStep) -> tuple[Shape, np.ndarray]:
    low, high = step.number("min"), step.number("max")
    return (*step.sizes("shape"),), low + (high - low) * _QUANTILES


def _bernoulli(step: PaddleStep) -> tuple[Shape, np.ndarray]:
    chances = step.x
    if isinstance(chances, Tensor) and (node := step.draft.nodes.get(chances.name)) and node.op == "expand":
        chances = step.draft.weights.get(step.draft.nodes[node.inputs[0]].params.get("value", ""))
    if not isinstance(chances, np.ndarray) or np.ptp(chances):
        raise Unsupported("its chance is not one number")
    return step.shape, chances.flat[0] > _QUANTILES


_NOISE = {"uniform": _uniform, "bernoulli": _bernoulli}


def is_known(op: PaddleOp) -> bool:
    return op.kind in OPERATORS or op.kind in _NOISE


def named(graph: Graph, parameters: Collection[str], by_scope: bool) -> tuple[Graph, dict[str, str]]:
    """A layer is named after its weights. Any other node is named after its scope, or else the last layer.

    Also gives each node's new name. Weights follow it, unless they are among `parameters`.
    """
    names: dict[str, str] = {}
    nodes, weights, taken, uses, last_layer = [], Weights(), {INPUT}, Counter[str](), ""
    for node in graph.nodes:
        owners = sorted(node.params.values(), key=lambda key: key not in parameters)
        if owners and node.op not in ("constant", "gather", "opaque") and not owners[0].startswith("%"):
            stem = owners[0].rpartition(".")[0] or f"{owners[0]}.{node.op}"
        else:
            stem = f"{node.scope if by_scope else last_layer}.{node.op}".lstrip(".")
        name = stem
        while name in taken:
            uses[stem] += 1
            name = f"{stem}_{uses[stem] + 1}"
        keys = {role: key if key in parameters else f"{name}.{role}" for role, key in node.params.items()}
        weights |= {keys[role]: graph.weights[key] for role, key in node.params.items()}
        nodes.append(replace(node.reading(names), name=name, params=keys))
        names[node.name], last_layer = name, name if node.op in WEIGHTED_OPS else last_layer
        taken.add(name)
    outputs = tuple(names.get(name, name) for name in graph.outputs)
    return replace(graph, nodes=tuple(nodes), outputs=outputs, weights=weights), names
