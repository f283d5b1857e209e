"""From any `paddle.nn.Layer` to a float Graph that has been checked against it."""

from __future__ import annotations

import itertools
import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pdseg_quant.data.preprocessing import Size
from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import Graph
from pdseg_quant.graph.shapes import infer_shapes
from pdseg_quant.graph.simplify import simplify
from pdseg_quant.graph.sizes import BATCH, HEIGHT, WIDTH, UnknownSize
from pdseg_quant.importing import refusals
from pdseg_quant.importing.checking import check_read
from pdseg_quant.importing.onnx.reader import Misfit
from pdseg_quant.importing.onnx.step import Tensor
from pdseg_quant.importing.paddle.reader import named
from pdseg_quant.importing.paddle.step import Varying
from pdseg_quant.importing.paddle.traces import Diverges, Trace, heads_of, merged, reader_of, trace, varying
from pdseg_quant.paddle_api import paddle
from pdseg_quant.paddle_api.tracing import Layer, eagerly, evaluating

log = logging.getLogger(__name__)

_STRIDE = 32
_ENOUGH = 3  # traces, to tell which size a number stands for
# Pixels past a multiple of the stride, across and down: sizes at which ways of rounding differ.
_ACROSS, _DOWN = (1, 62, 19, 7, 42, 12, 29, 50, 15, 38), (33, 31, 74, 10, 5, 55, 20, 27, 46, 9)


def read_layer(
    model: Layer, channels: int, sizes: Sequence[Size], what: str, proved: bool = False, head: int = 0
) -> Graph:
    """The Layer as it runs in its present mode, with its weights under the keys of its `state_dict`.

    It must have been made in dynamic mode, and take images of `sizes`. `what` names it in an error.
    A Layer that tests have `proved` takes its sizes from `paddle.shape` alone, and is traced once.
    Of the tensors that it returns, the one at `head` is the prediction, and becomes the first output.
    """
    reader = _LayerReader(model, channels, list(dict.fromkeys(sizes)), what, head)
    return reader.read([reader.first], any_size=True) if proved else reader.read_and_check()


class _LayerReader:
    def __init__(self, model: Layer, channels: int, sizes: list[Size], what: str, head: int) -> None:
        self._model, self._channels, self._sizes, self._what = model, channels, sizes, what
        self._head = head
        self._batches = itertools.count(2)  # each trace has its own
        self._restore_shapes = False  # it is slow, and few Layers need it
        try:
            self.first = self._trace(sizes[0])
        except UserError:
            self._restore_shapes = True
            self.first = self._trace(sizes[0])

    def read_and_check(self) -> Graph:
        """For any size of image if that can be shown, and otherwise for one."""
        groups = self._traces_by_ops()
        own, reason = groups[0], "it runs other ops at another size"
        # Where a size leaves nothing to pad or crop, those ops are often left out. The others do for both.
        fullest = max(groups, key=lambda group: (len(group) >= _ENOUGH, group[0].length))
        if groups[1:] and len(fullest) >= _ENOUGH:
            try:
                return self._for_any_size(fullest, groups)
            except UnknownSize as problem:
                reason = str(problem)
            except UserError:
                pass  # they are another network, so the first group is tried
        try:
            if not own[1:] or not {*self._sizes} <= {each.size for each in own}:
                raise UnknownSize(reason)
            return self._for_any_size(own, groups)
        except UnknownSize as problem:
            if self._sizes[1:]:
                raise UserError(
                    f"{self._what} can be read for one size of image only: {problem}. Set TRAIN_CROP_SIZE "
                    "and EVAL_CROP_SIZE to the same size."
                ) from problem
            log.info(f"{self._what} is read for images of this one size: {problem}.")
        try:
            graph = self.read([self.first, self._trace(self._sizes[0])], any_size=False)
        except (UnknownSize, Diverges) as problem:
            raise refusals.unsupported(self._what, [f"It depends on the batch size: {problem}"]) from problem
        self._check(graph, self.first, self._sizes)
        return graph

    def _for_any_size(self, traces: list[Trace], groups: list[list[Trace]]) -> Graph:
        graph = self.read(traces, any_size=True)
        self._check(graph, traces[0], self._sizes)
        for width, height in (group[0].size for group in groups if group is not traces):
            if (width, height) not in self._sizes and _takes(graph, (width, height)):
                try:
                    self._check(graph, traces[0], [(width, height)])
                except UserError:
                    log.warning(
                        f"{self._what} runs other ops on some sizes of image, such as {width}x{height}. It "
                        "is read as it runs at the sizes of the config, and will do the same at every size."
                    )
                    break
        return graph

    def _trace(self, size: Size) -> Trace:
        try:
            image = next(self._batches), self._channels, size[1], size[0]
            return trace(self._model, image, self._restore_shapes)
        except UserError:
            raise
        except Exception as error:  # the Layer's own code
            raise UserError(
                f"{self._what} fails in Paddle's static mode on {size[0]}x{size[1]} images: "
                f"{type(error).__name__}: {refusals.first_line(error).rstrip('.')}. Use a size that it "
                "takes. Its forward may not branch on a tensor's values, give them to Python or NumPy, or "
                "loop over the images of a batch."
            ) from error

    def _traces_by_ops(self) -> list[list[Trace]]:
        """Traces at several sizes, in groups that differ in their numbers alone."""
        groups, (width, height) = [[self.first]], self._sizes[0]
        whole = [math.ceil(side / _STRIDE) * _STRIDE for side in (width, height)]
        odd = [(whole[0] + across, whole[1] + down) for across, down in zip(_ACROSS, _DOWN, strict=True)]
        probes = [*odd[:_ENOUGH], (2 * width, 3 * height), (3 * width, 2 * height)]

        def join(other: Trace) -> set[Varying]:
            for group in groups:
                with suppress(Diverges):
                    numbers = varying(merged([*group, other]))
                    group.append(other)
                    return numbers
            groups.append([other])
            return set()

        numbers = set[Varying]()
        for size in self._sizes[1:]:
            numbers = join(self._trace(size))
        for index, size in enumerate([*probes, *odd[_ENOUGH:]]):
            # A number with few values, such as a padding, fits wrong formulas unless there are many traces.
            if index >= len(probes) and not groups[1:] and all(len({*n.values}) > _ENOUGH for n in numbers):
                break
            with suppress(UserError):  # a Layer need not take the sizes that we add
                numbers = join(self._trace(size))
                if not numbers and not groups[1:]:
                    break
        return groups

    def read(self, traces: Sequence[Trace], any_size: bool) -> Graph:
        first = traces[0]
        reader, reading = reader_of(
            traces, (BATCH, self._channels, *((HEIGHT, WIDTH) if any_size else first.image[2:]))
        )
        draft = reading.draft
        try:
            reader.read_ops(merged(traces) if traces[1:] else first.ops)
        except Misfit as misfit:
            width, height = first.size
            raise UserError(
                f"{self._what} cannot take {width}x{height} images: at '{misfit}', {misfit.__cause__}."
            ) from misfit
        heads = [each.name for each in map(reading.values.get, first.outputs) if isinstance(each, Tensor)]
        problems = dict(reader.problems)
        for node in draft.graph(heads).opaque_nodes:
            problems.setdefault(
                f"{reader.made_by[node.name].kind}: {node.attrs['reason'].partition(': ')[2]}", node.scope
            )
        if problems or not heads:
            lines = [f"{problem} (first at '{place or 'forward'}')" for problem, place in problems.items()]
            raise refusals.unsupported(self._what, lines)
        if self._head >= len(heads):
            raise UserError(f"{self._what} returns {len(heads)} tensor(s), so it has no head {self._head}.")
        heads.insert(0, heads.pop(self._head))
        return named(_with_exact_rates(simplify(draft, heads)), draft.parameters, by_scope=True)[0]

    def _check(self, graph: Graph, traced: Trace, sizes: Sequence[Size]) -> None:
        """Compares it with the Layer in evaluation mode, at its outputs and at those of its sublayers.

        A head that only training has is left out, since the Layer would draw dropout and batch statistics.
        """
        for size in sizes:
            infer_shapes(graph, size)
        origins = {results[0]: path for path, results in traced.results.items() if len(results) == 1}
        heads = {name: f"#{index}" for index, name in enumerate(graph.outputs)}
        nodes = (
            replace(node, origin=heads.get(node.name) or origins.get(node.origin, "")) for node in graph.nodes
        )
        check_read(replace(graph, nodes=(*nodes,)), partial(self._run, len(heads)), sizes, self._what)

    def _run(self, head_count: int, images: np.ndarray, names: Sequence[str]) -> list[np.ndarray | None]:
        """The results of those sublayers that run once. `#` and an index names an output of the Graph."""
        found: dict[str, np.ndarray | None] = {}

        def keep(path: str, _layer: Layer, _inputs: Any, result: Any) -> None:
            found[path] = None if path in found or not isinstance(result, paddle.Tensor) else result.numpy()

        with eagerly(), evaluating(self._model):
            for path, layer in self._model.named_sublayers():
                if path in names:
                    layer.register_forward_post_hook(partial(keep, path))
            try:
                heads = heads_of(self._model(paddle.to_tensor(images)))
            except Exception as error:  # the Layer's own code
                raise UserError(
                    f"{self._what} fails in evaluation mode on {len(images)} images of {images.shape[3]}x"
                    f"{images.shape[2]}: {type(error).__name__}: {refusals.first_line(error)}"
                ) from error
            heads = [head for head in heads if isinstance(head, paddle.Tensor)]
            if len(heads) == head_count:
                heads.insert(0, heads.pop(self._head))
            else:
                del heads[1:]
            found |= {f"#{index}": head.numpy() for index, head in enumerate(heads)}
        if "#0" not in found:
            raise UserError(f"{self._what} returns no tensor in evaluation mode.")
        return [*map(found.get, names)]


def _takes(graph: Graph, size: Size) -> bool:
    try:
        infer_shapes(graph, size)
    except UserError:
        return False
    return True


def _with_exact_rates(graph: Graph) -> Graph:
    """A mask's rate was measured on quantiles. A scale of nearly 1 before it is what that left over."""
    nodes, spare = graph.by_name(), []
    for node in graph.nodes:
        scale = nodes.get(node.inputs[0]) if "shared" in node.attrs else None
        if scale and scale.op == "scale" and abs(scale.attrs["scale"] - 1) + abs(scale.attrs["bias"]) < 1e-4:
            spare.append(scale.name)
    return graph.without(spare)
