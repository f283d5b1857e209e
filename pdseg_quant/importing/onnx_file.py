"""From an ONNX file to a float Graph."""

from __future__ import annotations

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto, ModelProto, TensorProto, ValueInfoProto, helper, numpy_helper
from onnx.checker import ValidationError
from onnx.inliner import inline_local_functions

from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import INPUT, Graph
from pdseg_quant.graph.shapes import Shape
from pdseg_quant.importing import refusals
from pdseg_quant.importing.onnx_operators import Operator
from pdseg_quant.importing.onnx_steps import Step, steps_for
from pdseg_quant.importing.onnx_values import Values
from pdseg_quant.programs.sizes import Unsupported

_MEASURES = ("Shape", "Size")


def read_onnx(path: Path, size: tuple[int, int]) -> Graph:
    return read_onnx_model(path, _load(path), size)


def read_onnx_model(path: Path, model: ModelProto, size: tuple[int, int]) -> Graph:
    refusals.refuse_if_quantized(path, (node.op_type for node in model.graph.node))
    opset = next((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), 0)
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    image = _image(path, [each for each in model.graph.input if each.name not in constants])
    values, output = (
        Values(image.name, _probe_shapes(image, size), constants, opset),
        model.graph.output[0].name,
    )
    reader = _Reader(values)
    for step in steps_for(model.graph.node, output):
        name = step.name(values.last_layer)
        try:
            reader.read(step, name)
        except KeyError as error:
            raise refusals.damaged(path, "a valid model", f"'{name}' lacks {error}") from error
        except ValueError as problem:
            height, width = values.shape(INPUT)[2:]
            raise UserError(
                f"{path} cannot take {width}x{height} images: at '{name}', {problem}. Set TRAIN_CROP_SIZE to "
                "the size that it was made for."
            ) from problem
    if reader.problems or values.tensors.get(output, INPUT) == INPUT:
        lines = [f"{problem} (first at '{place}')" for problem, place in reader.problems.items()]
        raise refusals.unsupported(path, lines)
    return values.graph(output)


class _Reader:
    """Goes on past a step that it cannot read, so that one error names them all."""

    def __init__(self, values: Values) -> None:
        self.problems: dict[str, str] = {}  # each with the place where it first shows
        self._values = values
        self._from_pixels = set(values.tensors)
        self._unknown: set[str] = set()  # the results of such steps, and all that follow from them

    def read(self, step: Step, name: str) -> None:
        results = step.nodes[-1].output
        is_tensor = step.kind not in _MEASURES and not self._from_pixels.isdisjoint(step.inputs)
        self._from_pixels.update(results if is_tensor else ())
        try:
            if not (Operator.supports(step.kind) if is_tensor else _is_plain(step)):
                raise Unsupported("it is not supported")
            if not self._unknown.isdisjoint(step.inputs):
                self._unknown.update(results)
            elif is_tensor:
                self._values.tensors[results[0]] = Operator(self._values, step, name).read()
                self._unknown.update(results[1:])
            else:
                for node in step.nodes:
                    self._values.compute(node)
        except Unsupported as problem:
            self.problems.setdefault(f"{step.kind}: {problem}", name)
            self._unknown.update(results)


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


def _image(path: Path, inputs: list[ValueInfoProto]) -> ValueInfoProto:
    match inputs:
        case [image] if image.type.tensor_type.elem_type == TensorProto.FLOAT:
            sides = _sides(image)
            if len(sides) == 4 and 1 <= sides[1] <= 4:
                return image
    raise refusals.not_one_image(path, " and ".join(helper.printable_value_info(each) for each in inputs))


def _sides(image: ValueInfoProto) -> list[int]:
    """0 where a side may vary."""
    return [max(side.dim_value, 0) for side in image.type.tensor_type.shape.dim]


def _probe_shapes(image: ValueInfoProto, size: tuple[int, int]) -> list[Shape]:
    """A multiple of `size` suits most networks. The others round differently at each stride."""
    (width, height), (batch, channels, fixed_height, fixed_width) = size, _sides(image)
    sizes = [
        (height, width),
        (3 * height, 2 * width),
        (height + 3, width + 1),
        (2 * height - 2, 3 * width - 1),
    ]
    shapes = ((batch or 2, channels, fixed_height or h, fixed_width or w) for h, w in sizes)
    return list(dict.fromkeys(shapes))


def _is_plain(step: Step) -> bool:
    """Whether it is standard arithmetic, with no branches or loops."""
    return all(
        onnx.defs.has(node.op_type, node.domain)
        and all(each.type != AttributeProto.GRAPH for each in node.attribute)
        for node in step.nodes
    )
