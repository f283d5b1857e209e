"""Walks an ONNX graph once. Each value becomes a constant, arithmetic on sizes, or nodes of a Graph."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from onnx import GraphProto, NodeProto, numpy_helper

from pdseg_quant.graph.core import INPUT
from pdseg_quant.graph.pieces import inputs_of
from pdseg_quant.graph.shapes import batch_axis
from pdseg_quant.graph.sizes import UnknownSize, sides_in
from pdseg_quant.importing.onnx.constants import Sizes, Unknown, as_sizes, attributes, example_of, fold
from pdseg_quant.importing.onnx.layers import is_half_of_our_pool
from pdseg_quant.importing.onnx.opaque import keep_opaque
from pdseg_quant.importing.onnx.operators import translate
from pdseg_quant.importing.onnx.step import FLOAT, Reading, Step, Tensor
from pdseg_quant.importing.refusals import Unsupported, first_line

_LAYERS = ("Conv", "ConvTranspose", "Gemm")
_GENERATED_NAME = re.compile(r"node_.*|n\d+(_\d+)?|[A-Z]\w*_\d+|")


class Misfit(Exception):
    """A node that its inputs do not fit, or that is malformed. The cause tells which."""


class OnnxReader:
    """Goes on past a node that it cannot read, so that one error names them all."""

    def __init__(self, reading: Reading, sizes_as_numbers: bool = False) -> None:
        self._sizes_as_numbers = sizes_as_numbers
        self.problems: dict[str, str] = {}  # each with the place where it first shows
        self._reading, self._values = reading, reading.values
        self._unread: set[str] = set()  # the results of such nodes, and all that follow from them
        self._last_layer = ""

    def read(self, graph: GraphProto) -> None:
        """Raises UnknownSize if the file can be read only for one size of image."""
        self._values.update(
            {
                each.name: numpy_helper.to_array(each)
                for each in graph.initializer
                if each.name not in self._values
            }
        )
        needed, nodes = {each.name for each in graph.output}, []
        for node in reversed(graph.node):
            if needed.intersection(node.output):
                needed.update(inputs_of(node))
                nodes.append(node)
        for node in reversed(nodes):
            self._reading.producers.update(dict.fromkeys(node.output, node))
            name = self._name(node)
            try:
                self._read_node(node, name, [value for value in node.output if value in needed])
            except Unsupported as problem:
                self.problems.setdefault(f"{f'{node.domain}.{node.op_type}'.lstrip('.')}: {problem}", name)
                self._unread.update(node.output)
            except UnknownSize as problem:
                raise UnknownSize(f"at '{name}', {problem}") from problem
            except (KeyError, IndexError, ValueError, ZeroDivisionError) as error:
                raise Misfit(name) from error

    def _read_node(self, node: NodeProto, name: str, wanted: Sequence[str]) -> None:
        reading, values, kind = self._reading, self._values, node.op_type
        if self._unread.intersection(inputs_of(node)):
            self._unread.update(node.output)
            if node.domain == "paddle":
                raise Unsupported("it is not among the operators that a Graph has")
            return
        inputs = [values[each] if each else None for each in node.input]
        if kind in ("Shape", "Size") and isinstance(inputs[0], Tensor | Sizes):
            shape = (
                reading.draft.shapes[inputs[0].name]
                if isinstance(inputs[0], Tensor)
                else inputs[0].array.shape
            )
            shape = reading.at_example(shape) if self._sizes_as_numbers else shape
            part = slice(*map(attributes(node).get, ("start", "end")))
            values[node.output[0]] = as_sizes(shape[part] if kind == "Shape" else math.prod(shape))
        elif kind == "If" and not isinstance(inputs[0], Tensor):
            self._read_branch(node)
        elif kind == "CastLike" and not isinstance(inputs[0], Tensor) and isinstance(inputs[1], Tensor):
            self._fold(node, [inputs[0], np.zeros((), inputs[1].dtype)])
        elif any(isinstance(values[each], Tensor) for each in inputs_of(node)) or _repeats_for_a_size(
            node, inputs
        ):
            self._add_nodes(Step(reading, node, name), wanted)
        else:
            self._fold(node, inputs)

    def _fold(self, node: NodeProto, inputs: list) -> None:
        try:
            results = fold(node, inputs, self._reading.opsets[""], self._reading.example)
        except (NotImplementedError, RuntimeError, TypeError) as error:
            raise Unsupported(f"it cannot be computed ahead ({first_line(error)})") from error
        self._values.update(zip(node.output, results, strict=False))

    def _read_branch(self, node: NodeProto) -> None:
        condition = self._values[node.input[0]]
        assert not isinstance(condition, Tensor)
        if isinstance(condition, Unknown) and sides_in(self._reading.draft.shapes[INPUT][2:]):
            raise UnknownSize("it branches on the image's size")
        branch = attributes(node)[
            "then_branch" if example_of(condition, self._reading.example) else "else_branch"
        ]
        self.read(branch)
        for name, result in zip(node.output, branch.output, strict=True):
            if result.name in self._unread:
                self._unread.add(name)
            else:
                self._values[name] = self._values[result.name]

    def _add_nodes(self, step: Step, wanted: Sequence[str]) -> None:
        reading, draft, first_new = self._reading, step.draft, len(step.draft.nodes)
        if is_half_of_our_pool(step):
            self._values[wanted[0]] = Tensor(step.x)  # the other half reads both
            return
        try:
            results = dict(zip(step.node.output, translate(step), strict=False))
            if not results.keys() >= set(wanted):
                raise Unsupported("it has further results")
        except Unsupported as problem:
            results = {value: keep_opaque(step, value, str(problem)) for value in wanted}
        added = [*draft.nodes.values()][first_new:]
        for node in added:
            with_batch = tuple(side for side in draft.shapes[node.name] if "batch" in sides_in(side))
            if len(with_batch) > 1:
                if sides_in(with_batch) != {"batch"}:  # at one size, the batch may well cancel out
                    raise UnknownSize("it mixes the batch with the image's sides")
                raise Unsupported("it pairs each image of a batch with the others")
            batched = (name for name in node.inputs if batch_axis(draft.shapes[name]) is not None)
            reading.outer.setdefault(node.name, reading.outer.get(next(batched, ""), 1))
            if node.params and node.op not in ("constant", "gather", "opaque"):
                self._last_layer = node.name
        for value, tensor in results.items():
            if any(node.name == tensor.name for node in added):
                draft.nodes[tensor.name] = replace(draft.nodes[tensor.name], origin=value)
        self._values.update(results)

    def _name(self, node: NodeProto) -> str:
        """The layer's path in the model's code, as far as the file shows it."""
        kind = node.op_type.lower()
        if weight := next((value for value in node.input if value.endswith(".weight")), None):
            return weight.removesuffix(".weight")
        is_layer = node.op_type in _LAYERS or (
            node.op_type == "MatMul" and isinstance(self._values.get(node.input[1]), np.ndarray)
        )
        if node.name.startswith("/"):  # /layer1/layer1.0/conv1/Conv
            scopes = node.name.split("/")[1:-1]
            path = [scope for scope, inner in pairwise([*scopes, ""]) if not inner.startswith(f"{scope}.")]
            return ".".join(path if path and node.op_type in _LAYERS else [*path, kind])
        if not _GENERATED_NAME.fullmatch(node.name):
            return re.sub(r"[^\w.]+", "_", node.name.partition(":")[0])
        if is_layer:
            return _module_of(node) or kind
        return f"{self._last_layer}.{kind}".lstrip(".")


def _module_of(node: NodeProto) -> str:
    """PyTorch's default exporter lists the modules around a node, and last the node."""
    listed = next(
        (each.value for each in node.metadata_props if each.key == "pkg.torch.onnx.name_scopes"), ""
    )
    return "".join(re.findall(r"'([\w.]*)'", listed)[-2:-1])


def _repeats_for_a_size(node: NodeProto, inputs: Sequence[object]) -> bool:
    """Whether a float constant, such as a class token, is repeated or resized to follow the image's size."""
    if node.op_type not in ("Expand", "Tile", "ConstantOfShape", "Resize") or not isinstance(
        inputs[-1], Sizes
    ):
        return False
    if node.op_type == "ConstantOfShape":
        return (
            "value" not in attributes(node) or numpy_helper.to_array(attributes(node)["value"]).dtype == FLOAT
        )
    return isinstance(inputs[0], np.ndarray) and inputs[0].dtype == FLOAT
