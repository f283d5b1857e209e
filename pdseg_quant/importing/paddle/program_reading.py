"""A user's forward Program as a Graph whose nodes know their ops, so that it can be rewritten in place."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pdseg_quant.graph.core import INPUT, WEIGHTED_OPS, Graph, Node
from pdseg_quant.graph.draft import Draft
from pdseg_quant.graph.simplify import find_global_pool, fold_bias
from pdseg_quant.graph.sizes import BATCH, HEIGHT, WIDTH, Shape, UnknownSize
from pdseg_quant.importing.onnx.step import Reading, Tensor
from pdseg_quant.importing.paddle.programs import PaddleOp, list_program
from pdseg_quant.importing.paddle.reader import PaddleReader, is_known, named
from pdseg_quant.importing.paddle.step import OPSET
from pdseg_quant.importing.refusals import Unsupported
from pdseg_quant.paddle_api import Program, Value, is_float32
from pdseg_quant.programs.network import Network

_FREE_SIDE = 256  # stands for a side that the Program leaves open, where the reader needs an example


class ProgramReading:
    """The network is what follows from the first float32 input. An op that a Graph lacks is an opaque node.

    Weights are placeholders, since their values are in a scope that may not be filled yet.
    """

    def __init__(self, program: Program) -> None:
        self._listing = list_program(program)
        self.network = Network(program, Graph(0, (), ()))
        self._nodes: dict[str, str] = {}  # by the Program's value
        self._inner: set[str] = set()  # the nodes that stand for something inside one op
        self._as_fed: str | None = None  # the node that gives an input of another rank its shape
        fed = (each.name for each in self._listing.fed if each.dtype == "float32" and len(each.sides) > 1)
        if image := next(fed, None):
            self._read(image)

    def tensor(self, value: Value) -> str | None:
        """The name of `value`, if it is computed from the image."""
        return self._nodes.get(self._listing.name_of(value) or "")

    def realizable(self, graph: Graph) -> Graph:
        """Without the quantizers that would stand inside one of the Program's ops."""
        inner = [node.name for node in graph.nodes if node.op == "quantize" and node.inputs[0] in self._inner]
        return graph.without(inner)

    def as_fed(self, graph: Graph) -> Graph:
        """The Graph on the Program's own input, whatever its rank."""
        if self._as_fed is None:
            return graph
        again = (n.name for n in graph.nodes if n.inputs == (self._as_fed,) and n.attrs.get("inherited"))
        graph = graph.without([self._as_fed, *again])
        return replace(graph, channels=self.network.values[INPUT].shape[1], size=None)

    def _read(self, image: str) -> None:
        handles = self._listing.handles
        draft, first = _draft_for(handles[image].shape)
        batch = max(handles[image].shape[0], 0)
        example = {"batch": batch or 2, "height": _FREE_SIDE, "width": _FREE_SIDE}
        reading = Reading(draft, {"": OPSET}, example, batch > 0, False, False, values={image: Tensor(first)})
        reader = PaddleReader(reading)
        stored = {name: handles[name] for name in self._listing.stored if is_float32(handles[name])}
        draft.parameters = stored.keys()
        for key, value in stored.items():
            reader.add_parameter(key, np.broadcast_to(np.float32(0), value.shape))
        from_image = {image}
        for op in self._listing.ops:
            if from_image.intersection(op.operands) and not op.kind.startswith("shape"):
                from_image.update(op.results)
            self._read_op(reader, reading, op)
        tensors = {
            value: each.name for value in from_image if isinstance(each := reading.values.get(value), Tensor)
        }
        read = {name for node in draft.graph(tensors.values()).nodes for name in node.inputs}
        ends = sorted({*tensors.values()} - read)
        for rule in (fold_bias, find_global_pool):  # each other rule would join ops that stay apart here
            ends = draft.rewrite(rule, ends)
        graph, names = named(replace(draft.graph(ends), outputs=tuple(ends)), stored, by_scope=False)
        origins = {node.origin: node.name for node in graph.nodes}
        names[INPUT] = INPUT
        self._as_fed = None if first == INPUT else names.get(first)
        self._nodes = {value: origins.get(value) or names.get(name, "") for value, name in tensors.items()}
        self.network.graph = replace(graph, outputs=())
        self.network.variables = {key: stored[key] for key in graph.weights if key in stored}
        self._bind(graph, {names[name]: op for name, op in reader.made_by.items() if name in names}, image)

    def _read_op(self, reader: PaddleReader, reading: Reading, op: PaddleOp) -> None:
        draft, values = reading.draft, reading.values
        problem = "docs/models.md lists those that are"
        if is_known(op) and not all(name in values for name in op.operands):
            problem = "one of its operands does not come from the image"
        elif is_known(op):
            try:
                added = reader.read_op(op)
            except (Unsupported, UnknownSize, ValueError, IndexError) as error:
                problem = str(error)
            else:
                if not (opaque := [node for node in added if node.op == "opaque"]):
                    return
                problem = opaque[0].attrs["reason"].partition(": ")[2]
        inputs = [each.name for each in map(values.get, op.operands) if isinstance(each, Tensor)]
        reason = f"Paddle's op {op.kind} is not supported: {problem}"
        for result in op.source.results() if inputs else ():
            with suppress(ValueError, TypeError):  # a result that is no tensor, or an empty one
                name = draft.add(
                    op.results[0], "opaque", inputs, shape=_symbolic(result.shape), reason=reason
                )
                value = self._listing.name_of(result) or ""
                draft.nodes[name] = replace(draft.nodes[name], origin=value)
                values[value], reader.made_by[name] = Tensor(name), op

    def _bind(self, graph: Graph, made_by: dict[str, PaddleOp], image: str) -> None:
        """Give each node a Value. Rounding a tensor is the same before and after it is only moved."""
        handles, values, readers = self._listing.handles, self.network.values, graph.readers()
        values[INPUT] = handles[image]

        def is_moved_out(node: Node) -> bool:
            following = readers[node.name]
            return bool(node.origin) or all(n.operator.within_range and is_moved_out(n) for n in following)

        for node in graph.nodes:
            op = made_by.get(node.name)
            if node.op in WEIGHTED_OPS and op:
                self.network.layer_ops[node.name] = op.source
            if node.origin in handles:
                values[node.name] = handles[node.origin]
            elif node.op == "constant" and op is None:
                values[node.name] = handles[node.params["value"]]
            elif op is None or (node.operator.within_range and not is_moved_out(node)):
                values[node.name] = values[node.inputs[0]]
                self._inner.update([node.name] if node.inputs[0] in self._inner else [])
            else:
                values[node.name] = op.source.result(0)
                self._inner.update([] if is_moved_out(node) else [node.name])


def _symbolic(shape: list[int]) -> Shape:
    free = [BATCH, *[HEIGHT] * (len(shape) - 2), WIDTH]
    return tuple(side if side >= 0 else name for side, name in zip(shape, free, strict=False))


def _draft_for(declared: list[int]) -> tuple[Draft, str]:
    """A Graph takes NCHW images, so any other input is such an image reshaped. Gives that tensor too."""
    shape = (BATCH, *_symbolic(declared)[1:])
    if len(shape) == 4 and declared[1] > 0:
        return Draft(shape), INPUT
    known = math.prod(side for side in declared[1:] if side > 0)
    draft = Draft((BATCH, known, *((1, 1) if min(declared[1:]) > 0 else (HEIGHT, WIDTH))))
    return draft, draft.add("%as_fed", "reshape", [INPUT], shape=shape)
