"""From an ONNX file to a float Graph that has been checked against it."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto, ValueInfoProto, helper
from onnx.checker import ValidationError
from onnx.inliner import inline_local_functions

from pdseg_quant.data.preprocessing import Size
from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import INPUT, Graph
from pdseg_quant.graph.draft import Draft
from pdseg_quant.graph.pieces import plain_session
from pdseg_quant.graph.shapes import infer_shapes
from pdseg_quant.graph.simplify import simplify
from pdseg_quant.graph.sizes import BATCH, HEIGHT, WIDTH, UnknownSize
from pdseg_quant.importing import refusals
from pdseg_quant.importing.checking import Source, check_read
from pdseg_quant.importing.model import Port, SizeNeeded, SourceModel
from pdseg_quant.importing.onnx_reader import Misfit, OnnxReader
from pdseg_quant.importing.onnx_step import Reading, Tensor

log = logging.getLogger(__name__)

_COLOURS, _MOST_BANDS = 4, 16


def read_onnx(path: Path, sizes: Sequence[Size]) -> SourceModel:
    return read_onnx_model(path, _load(path), sizes)


def read_onnx_model(
    path: Path, model: ModelProto, sizes: Sequence[Size], source: Source | None = None, checked: bool = True
) -> SourceModel:
    """For images of these sizes, or with none of the file's own. `source` defaults to ONNX Runtime."""
    refusals.refuse_if_quantized(path, (node.op_type for node in model.graph.node))
    file = _File(path, model, sizes)
    if not checked:
        graph, outputs = file.read()
        return SourceModel(graph, file.image, file.channels_last, outputs, 0.0)
    if source is None:
        source = file.on_onnx_runtime
        file.try_two_images()
    graph, outputs = file.read()
    for size in file.sizes:
        infer_shapes(graph, size)
    error = check_read(graph, source, [file.own_size] if file.own_size else file.sizes, path, file.batch)
    return SourceModel(graph, file.image, file.channels_last, outputs, error)


class _File:
    def __init__(self, path: Path, model: ModelProto, sizes: Sequence[Size]) -> None:
        self._path, self._model = path, model
        self.image, self.channels_last = _image(path, model)
        order = (0, 3, 1, 2) if self.channels_last else range(4)
        batch, self._channels, height, width = (_number(self.image.sides[axis]) for axis in order)
        self.batch = batch or None  # the only batch size that it takes
        self.own_size = None
        if height or width:
            asked = sizes[0] if sizes else (0, 0)
            self.own_size = width or asked[0], height or asked[1]
        self.sizes = list(dict.fromkeys(sizes)) or [self.own_size or (0, 0)]
        if not all(self.sizes[0]):
            raise SizeNeeded(f"{path} takes images of any size. Say at which it is to run, with --size W H.")
        self._session: tuple[list[str], object] | None = None

    def read(self) -> tuple[Graph, tuple[Port, ...]]:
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
        path, graph = self._path, self._model.graph
        draft = Draft((BATCH, self._channels, *sides[::-1]))
        reading = Reading(
            draft,
            opsets={
                "" if each.domain == "ai.onnx" else each.domain: each.version
                for each in self._model.opset_import
            },
            example={"batch": self.batch or 2, "height": size[1], "width": size[0]},
            one_batch=self.batch is not None,
            one_size=self.own_size is not None and sides != size,
            may_guess=self.sizes != [size],
        )
        image = (
            draft.add("channels_last", "transpose", [INPUT], perm=(0, 2, 3, 1))
            if self.channels_last
            else INPUT
        )
        reading.values[self.image.name] = Tensor(image)
        reader = OnnxReader(reading, sizes_as_numbers)
        try:
            reader.read(graph)
        except Misfit as misfit:
            if isinstance(misfit.__cause__, KeyError | IndexError):
                raise refusals.damaged(
                    path, "a valid model", f"'{misfit}' lacks {misfit.__cause__}"
                ) from misfit
            raise _wrong_size(path, size, f"at '{misfit}', {misfit.__cause__}") from misfit
        results = [
            each
            for each in (reading.values.get(each.name) for each in graph.output)
            if isinstance(each, Tensor)
        ]
        if reader.problems or len(results) < len(graph.output) or any(each.name == INPUT for each in results):
            lines = [f"{problem} (first at '{place}')" for problem, place in reader.problems.items()]
            raise refusals.unsupported(path, lines)
        if reading.guessed:
            log.warning(
                f"{path} was made for {size[0]}x{size[1]} images, and is checked at that size alone. For "
                f"others, {len(reading.guessed)} constant sizes, the first at '{reading.guessed[0]}', are "
                "taken to follow the image. Export it with dynamic axes to be sure."
            )
        ports = (
            _port(each)._replace(dtype=result.dtype.name)
            for each, result in zip(graph.output, results, strict=True)
        )
        return simplify(draft, [each.name for each in results]), tuple(ports)

    def try_two_images(self) -> None:
        """Exporters often declare a dynamic batch axis, and yet leave a batch of 1 in the constants."""
        width, height = self.own_size or self.sizes[0]
        if self.batch is None:
            try:
                images = np.zeros((2, self._channels, height, width), np.float32)
                fits = len(self.on_onnx_runtime(images, [self._model.graph.output[0].name])[0]) > 1
            except UserError:
                fits = False
            self.batch = None if fits else 1

    def on_onnx_runtime(self, images: np.ndarray, names: Sequence[str]) -> list[np.ndarray]:
        if self._session is None or not set(self._session[0]) >= set(names):
            outputs, self._session = self._model.graph.output, None
            count, known = len(outputs), {each.name for each in outputs}
            outputs.extend(ValueInfoProto(name=name) for name in dict.fromkeys(names) if name not in known)
            try:
                self._session = (
                    [each.name for each in outputs],
                    plain_session(self._model.SerializeToString()),
                )
            except Exception as error:  # ONNX Runtime has many kinds
                raise refusals.damaged(self._path, "a model that ONNX Runtime loads", error) from error
            finally:
                del outputs[count:]
        feed = {
            self.image.name: np.ascontiguousarray(images.transpose(0, 2, 3, 1))
            if self.channels_last
            else images
        }
        try:
            return self._session[1].run(list(names), feed)  # type: ignore[attr-defined]
        except Exception as error:
            raise _wrong_size(self._path, images.shape[:1:-1], refusals.first_line(error)) from error


def _wrong_size(path: Path, size: Sequence[int], problem: str) -> UserError:
    return UserError(
        f"{path} cannot take {size[0]}x{size[1]} images: {problem}. Use the size that it was made for, or a "
        "multiple of its stride."
    )


def _load(path: Path) -> ModelProto:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
        if not model.graph.output:
            raise DecodeError("it has no output")
    except DecodeError as error:
        raise refusals.damaged(path, "an ONNX model", error) from error
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except (OSError, ValueError, ValidationError) as error:
        raise UserError(
            f"{path} keeps its weights in another file, which must lie beside it: {error}"
        ) from error
    return inline_local_functions(model) if model.functions else model


def _image(path: Path, model: ModelProto) -> tuple[Port, bool]:
    """The input, and whether its channels come last."""
    weights = {each.name for each in model.graph.initializer}
    inputs = [each for each in model.graph.input if each.name not in weights]
    if len(inputs) == 1 and inputs[0].type.tensor_type.elem_type == TensorProto.FLOAT:
        image = _port(inputs[0])
        for most, axis in ((_COLOURS, 1), (_COLOURS, 3), (_MOST_BANDS, 1), (_MOST_BANDS, 3)):
            if len(image.sides) == 4 and 1 <= _number(image.sides[axis]) <= most:
                return image, axis == 3
    raise refusals.not_one_image(path, " and ".join(map(helper.printable_value_info, inputs)))


def _port(value: ValueInfoProto) -> Port:
    sides = (
        side.dim_value if side.dim_value > 0 else side.dim_param for side in value.type.tensor_type.shape.dim
    )
    return Port(value.name, "float32", tuple(sides))


def _number(side: int | str) -> int:
    """0 for a side that may vary."""
    return side if isinstance(side, int) else 0
