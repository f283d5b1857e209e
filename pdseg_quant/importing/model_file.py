"""What reading a model file is in any format: for which sizes it can be read, and the check against it."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from pdseg_quant.data.preprocessing import Size
from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import INPUT, Graph
from pdseg_quant.graph.draft import Draft
from pdseg_quant.graph.layout import CHANNELS_FIRST, CHANNELS_LAST
from pdseg_quant.graph.shapes import infer_shapes
from pdseg_quant.graph.simplify import simplify
from pdseg_quant.graph.sizes import BATCH, HEIGHT, WIDTH, UnknownSize
from pdseg_quant.importing import refusals
from pdseg_quant.importing.checking import check_read
from pdseg_quant.importing.model import Port, SizeNeeded, SourceModel
from pdseg_quant.importing.onnx.reader import Misfit
from pdseg_quant.importing.onnx.step import Reading, Tensor

log = logging.getLogger(__name__)

_COLOURS, _MOST_BANDS = 4, 16


class ModelFile(ABC):
    def __init__(
        self,
        path: Path,
        inputs: Sequence[Port],
        outputs: Sequence[tuple[str, Port]],
        opsets: dict[str, int],
        sizes: Sequence[Size],
    ) -> None:
        """For images of `sizes`, or with none of the file's own. An output comes with its value's name."""
        self._path, self._opsets = path, opsets
        self._results, self._outputs = zip(*outputs, strict=True)
        self.image, self.channels_last = _image(path, inputs)
        order = CHANNELS_FIRST if self.channels_last else range(4)
        batch, self._channels, height, width = (_number(self.image.sides[axis]) for axis in order)
        self.batch = batch or None  # the only batch size that it takes
        self.own_size = None
        if height or width:
            asked = sizes[0] if sizes else (0, 0)
            self.own_size = width or asked[0], height or asked[1]
        self.sizes = list(dict.fromkeys(sizes)) or [self.own_size or (0, 0)]
        if not all(self.sizes[0]):
            raise SizeNeeded(f"{path} takes images of any size. Say at which it is to run, with --size W H.")

    @abstractmethod
    def _walk(self, reading: Reading, sizes_as_numbers: bool) -> Mapping[str, str]:
        """Read the file's operators. Returns those that cannot be, each with where it first shows."""

    @abstractmethod
    def _run(self, feed: dict[str, np.ndarray], names: Sequence[str]) -> Sequence[np.ndarray]:
        """These values of the file, on its own runtime."""

    def _finished(self, graph: Graph) -> Graph:
        return graph

    def read(self) -> SourceModel:
        self._try_two_images()
        graph, outputs = self._read_at_best()
        for size in self.sizes:
            infer_shapes(graph, size)
        sizes = [self.own_size] if self.own_size else self.sizes
        error = check_read(graph, self._source, sizes, self._path, self.batch)
        return SourceModel(graph, self.image, self.channels_last, outputs, error)

    def _read_at_best(self) -> tuple[Graph, tuple[Port, ...]]:
        """With a height and a width that vary if that can be, and otherwise for one size."""
        size = self.own_size or self.sizes[0]
        try:
            return self._read((WIDTH, HEIGHT), size)
        except UnknownSize as problem:
            if self.sizes != [size]:
                raise UserError(
                    f"{self._path} can be read for one size of image only: {problem}. Set "
                    f"TRAIN_CROP_SIZE and EVAL_CROP_SIZE both to {size}."
                ) from problem
        with suppress(UnknownSize):
            return self._read(size, size)
        # What it computes from the batch size is worked out for one image. The check then tries two.
        self.batch = self.batch or 1
        try:
            return self._read(size, size, sizes_as_numbers=True)
        except UnknownSize as problem:
            raise refusals.unsupported(self._path, [str(problem)]) from problem

    def _read(
        self, sides: tuple[object, object], size: Size, sizes_as_numbers: bool = False
    ) -> tuple[Graph, tuple[Port, ...]]:
        path = self._path
        draft = Draft((BATCH, self._channels, *sides[::-1]))
        reading = Reading(
            draft,
            opsets=self._opsets,
            example={"batch": self.batch or 2, "height": size[1], "width": size[0]},
            one_batch=self.batch is not None,
            one_size=self.own_size is not None and sides != size,
            may_guess=self.sizes != [size],
        )
        image = (
            draft.add("channels_last", "transpose", [INPUT], perm=CHANNELS_LAST)
            if self.channels_last
            else INPUT
        )
        reading.values[self.image.name] = Tensor(image)
        try:
            problems = self._walk(reading, sizes_as_numbers)
        except Misfit as misfit:
            if isinstance(misfit.__cause__, KeyError | IndexError):
                raise refusals.damaged(
                    path, "a valid model", f"'{misfit}' lacks {misfit.__cause__}"
                ) from misfit
            raise _wrong_size(path, size, f"at '{misfit}', {misfit.__cause__}") from misfit
        results = [each for each in map(reading.values.get, self._results) if isinstance(each, Tensor)]
        if problems or len(results) < len(self._outputs) or any(each.name == INPUT for each in results):
            lines = [f"{problem} (first at '{place}')" for problem, place in problems.items()]
            raise refusals.unsupported(path, lines)
        if reading.guessed:
            log.warning(
                f"{path} was made for {size[0]}x{size[1]} images, and is checked at that size alone. For "
                f"others, {len(reading.guessed)} constant sizes, the first at '{reading.guessed[0]}', are "
                "taken to follow the image. Export it with dynamic axes to be sure."
            )
        ports = (
            each._replace(dtype=result.dtype.name)
            for each, result in zip(self._outputs, results, strict=True)
        )
        return self._finished(simplify(draft, [each.name for each in results])), tuple(ports)

    def _try_two_images(self) -> None:
        """Exporters often declare a dynamic batch axis, and yet leave a batch of 1 in the constants."""
        width, height = self.own_size or self.sizes[0]
        if self.batch is None:
            try:
                images = np.zeros((2, self._channels, height, width), np.float32)
                fits = len(np.atleast_1d(self._source(images, self._results[:1])[0])) > 1
            except UserError:
                fits = False
            self.batch = None if fits else 1

    def _source(self, images: np.ndarray, names: Sequence[str]) -> Sequence[np.ndarray]:
        given = np.ascontiguousarray(images.transpose(CHANNELS_LAST)) if self.channels_last else images
        try:
            return self._run({self.image.name: given}, names)
        except UserError:
            raise
        except Exception as error:  # runtimes have many kinds
            raise _wrong_size(self._path, images.shape[:1:-1], refusals.first_line(error)) from error


def _wrong_size(path: Path, size: Sequence[int], problem: str) -> UserError:
    return UserError(
        f"{path} cannot take {size[0]}x{size[1]} images: {problem}. Use the size that it was made for, or a "
        "multiple of its stride."
    )


def _image(path: Path, inputs: Sequence[Port]) -> tuple[Port, bool]:
    """The input, and whether its channels come last."""
    if [(each.dtype, len(each.sides)) for each in inputs] == [("float32", 4)]:
        for most, axis in ((_COLOURS, 1), (_COLOURS, 3), (_MOST_BANDS, 1), (_MOST_BANDS, 3)):
            if 1 <= _number(inputs[0].sides[axis]) <= most:
                return inputs[0], axis == 3
    found = " and ".join(f"{each.name}, {each.dtype.upper()} {[*each.sides]}" for each in inputs)
    raise refusals.not_one_image(path, found or "no input")


def _number(side: int | str) -> int:
    """0 for a side that may vary."""
    return side if isinstance(side, int) else 0
