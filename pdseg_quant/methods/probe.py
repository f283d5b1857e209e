"""Running a Graph on images, for any of its tensors and for the gradients of its outputs there."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import numpy as np

from pdseg_quant import paddle_api
from pdseg_quant.graph.core import INPUT, Graph
from pdseg_quant.graph.heads import without_final_softmax
from pdseg_quant.graph.shapes import infer_shapes
from pdseg_quant.paddle_api import backward, running
from pdseg_quant.programs.forward import ForwardBuilder
from pdseg_quant.programs.quantization.rewrite import insert_quantizers
from pdseg_quant.programs.session import Session

GRADIENT = "gradient/"  # in front of a tensor's name
WITHOUT_GRADIENT = ("opaque", "argmax")
_SIGNS, _SHOWN = "signs/", "shown/"
_LEAST_VARIANCE = 1e-3  # of an output's mean square: a batch may hold one score


def size_of_batch(images: np.ndarray) -> tuple[int, int]:
    return images.shape[3], images.shape[2]


class Probe:
    """A Graph, or a part of one, ready to give any of its tensors. It runs in float unless `quantized`."""

    def __init__(
        self,
        graph: Graph,
        size: tuple[int, int],
        device: str,
        *,
        quantized: bool = False,
        batch_statistics: bool = False,
        gradients: Collection[str] = (),
    ) -> None:
        """For each tensor in `gradients` it also gives GRADIENT + its name."""
        self.session, self._size, self._ends = Session(device), size, list[str]()
        self.session.write(graph.weights)
        varying = _scaling_params(graph) if gradients else ()
        self._network = ForwardBuilder(
            graph, size, self.session, batch_statistics=batch_statistics, trainable=varying
        ).build()
        if quantized:
            insert_quantizers(self._network, observe=False)
        if gradients:
            self._differentiate(sorted(gradients))

    @property
    def takes_image(self) -> bool:
        """A part of a Graph may need it only for the size of the batch."""
        return INPUT in self._network.values

    def _differentiate(self, names: Sequence[str]) -> None:
        """The gradients of a sum of the outputs with random signs, each over the root of its sum of squares.

        So an error times its gradient, squared, is on average the share of their variance that it adds.
        """
        values, paddle = self._network.values, paddle_api.paddle
        self._ends, self._rng = _differentiable_ends(self._network.graph), np.random.default_rng(0)
        with paddle_api.building(self._network.program):
            total = paddle.zeros([])
            for name in self._ends:
                x, signs = values[name], paddle.static.data(_SIGNS + name, [-1] * values[name].ndim)
                squares = ((x - x.mean()).square() + _LEAST_VARIANCE * x.square()).sum().clip(min=1e-30)
                total += (x * signs).sum() * paddle_api.without_gradient(squares.rsqrt())
            found = backward.gradients(total, [values[name] for name in names])
            for name, gradient in zip(names, found, strict=True):
                values[GRADIENT + name] = paddle.zeros_like(values[name]) if gradient is None else gradient

    def _signs(self, batch: int) -> dict[str, np.ndarray]:
        shapes, signs = infer_shapes(self._network.graph, self._size, batch), np.array([-1, 1], np.float32)
        return {_SIGNS + name: self._rng.choice(signs, shapes[name]) for name in self._ends}

    def give_only_ends(self, names: Iterable[str]) -> None:
        """From now on, give just the lowest and the highest value of these tensors."""
        values = self._network.values
        with paddle_api.building(self._network.program):
            for name in sorted(names):
                with paddle_api.inserting_after(values[name]):  # so that it is freed as early as ever
                    values[name] = paddle_api.paddle.stack([values[name].min(), values[name].max()])

    def show_in_passing(self, watchers: Sequence[tuple[Sequence[str], Callable[..., None]]]) -> list[str]:
        """On a CPU: call each function with its tensors as soon as the last is made, and copy none of them.

        That happens whenever the names that this gives back are asked for.
        """

        def show(index: np.ndarray, *tensors: np.ndarray) -> list[np.ndarray]:
            watchers[int(index[0])][1](*tensors)
            return [running.new_array([1])]

        ops = {count: running.PythonOp("show", show, count + 1, 1) for count in {len(n) for n, _ in watchers}}
        values, shown = self._network.values, [f"{_SHOWN}{index}" for index in range(len(watchers))]
        with paddle_api.building(self._network.program):
            for number, (names, _) in enumerate(watchers):
                with paddle_api.inserting_after(values[names[-1]]):
                    index = paddle_api.paddle.full([1], number, "float32")
                    (values[shown[number]],) = ops[len(names)]([index, *map(values.get, names)], [index])
        return shown

    def __call__(self, feed: Mapping[str, np.ndarray], names: Iterable[str]) -> dict[str, np.ndarray]:
        wanted = {name: self._network.values[name] for name in sorted(set(names) - feed.keys())}
        # In float, a quantizer is what it reads. One copy serves both.
        values = {value.id: value for value in wanted.values()}
        signs = self._signs(len(feed[INPUT])) if self._ends else {}
        arrays = self.session.run(self._network.program, {**feed, **signs}, [*values.values()])
        found = dict(zip(values, arrays, strict=True))
        return {**feed, **{name: found[value.id] for name, value in wanted.items()}}


def _scaling_params(graph: Graph) -> list[str]:
    """Paddle differentiates only what follows a trainable parameter."""
    roles = ("weight", "scale", "value")
    return [key for node in graph.nodes for role, key in node.params.items() if role in roles]


def _differentiable_ends(graph: Graph) -> list[str]:
    """The outputs, in front of a final softmax. A node with no gradient has its inputs stand in for it."""
    stops = [node for node in graph.nodes if node.op in WITHOUT_GRADIENT]
    ends = {*without_final_softmax(graph).outputs, *(name for node in stops for name in node.inputs)}
    return sorted(ends - {node.name for node in stops})
