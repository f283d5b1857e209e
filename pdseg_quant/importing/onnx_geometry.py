"""The windows and sizes of ONNX's operators, as the attrs of Graph nodes."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import NodeProto

from pdseg_quant.graph.shapes import Shape
from pdseg_quant.importing.onnx_steps import Step, attributes
from pdseg_quant.importing.onnx_values import Values
from pdseg_quant.programs.sizes import Unsupported

_SAMPLINGS = {  # (mode, align_corners), by ONNX's mode, its coordinates and, for nearest, its rounding
    ("linear", "align_corners"): ("bilinear", True),
    ("linear", "half_pixel"): ("bilinear", False),
    ("linear", "pytorch_half_pixel"): ("bilinear", False),
    ("nearest", "asymmetric", "floor"): ("nearest", False),
    ("nearest", "align_corners", "round_prefer_ceil"): ("nearest", True),
}


def window(attrs: dict[str, Any], source: Shape, padding: Shape = (0, 0, 0, 0)) -> dict[str, Any]:
    if len(source) != 4:
        raise Unsupported("it is not two-dimensional")
    if attrs.get("auto_pad", "").startswith("SAME"):
        raise Unsupported("its padding is 'SAME', not numbers")
    pads = tuple(np.add(attrs.get("pads", 0), padding).tolist())
    return {"pads": pads} | {name: tuple(attrs.get(name, (1, 1))) for name in ("strides", "dilations")}


def pool_window(attrs: dict[str, Any], source: Shape) -> dict[str, Any]:
    fields: dict[str, Any] = window(attrs, source) | {
        "kernel": tuple(attrs["kernel_shape"]),
        "ceil_mode": bool(attrs.get("ceil_mode")),
    }
    if fields.pop("dilations") != (1, 1):
        raise Unsupported("it is dilated")
    if fields["ceil_mode"] and (np.add(fields["pads"][2:], fields["strides"]) > fields["kernel"]).any():
        raise Unsupported("with ceil_mode, its last window may lie in the padding")  # runtimes differ there
    return fields


def zero_padding(values: Values, pad: NodeProto) -> Shape:
    given = zip(("pads", "value", "axes"), pad.input[1:], strict=False)
    settings = attributes(pad) | {name: values.constant(value).tolist() for name, value in given if value}
    match settings["pads"]:
        case [0, 0, top, left, 0, 0, bottom, right] if (
            settings.get("mode", "constant") == "constant"
            and not np.any(settings.get("value"))
            and min(settings["pads"]) >= 0
        ):
            return top, left, bottom, right
    raise Unsupported("its Pad must add zeros to height and width")


def resize(values: Values, node: NodeProto, x: str) -> dict[str, Any]:
    if len(node.input) < 3 or len(values.shape(x)) != 4:
        raise Unsupported("it must resize images, in opset 11 or later")
    fields = _sampling(node)
    if len(node.input) > 3 and node.input[3]:
        return fields | _size(values, x, values.at_each_size(node.input[3]))
    scales = values.constant(node.input[2]).tolist()
    if any(scale != 1 for scale in scales[:-2]):
        raise Unsupported("it resizes more than height and width")
    if not fields["align_corners"] and any(scale % 1 for scale in scales):
        # ONNX then steps by the scale, and a Graph by the ratio of the rounded sizes.
        raise Unsupported("a fractional scale needs align_corners; give a size instead")
    return fields | {"factor": tuple(scales[-2:])}


def resize_by_axis(values: Values, step: Step, x: str) -> dict[str, Any]:
    return _sampling(step.nodes[1]) | _size(values, x, values.at_each_size(step.nodes[-1].input[1]))


def averaging_bins(values: Values, step: Step) -> Shape:
    across, down = step.nodes
    return len(values.at_each_size(down.input[0])[0]), values.at_each_size(across.input[1])[0].shape[1]


def reshape(values: Values, node: NodeProto, x: str) -> dict[str, Any]:
    """For any op that only changes the shape."""
    if any(value in values.tensors for value in node.input[1:]):
        raise Unsupported("it computes its shape from the image's pixels")
    shapes = [blank.shape for blank in values.compute(node)]
    first = shapes[0]
    if len(first) < 2 or first[0] != values.shape(x)[0]:
        raise Unsupported("it changes the batch axis")
    if len(first) == 4 and first[2:] != (1, 1) and (like := values.sized([shape[2:] for shape in shapes])):
        return {"shape": (0, first[1]), "like": like}
    sides = [side if all(shape[axis] == side for shape in shapes) else -1 for axis, side in enumerate(first)]
    if sides.count(-1) > 1:
        raise Unsupported("several of its sides vary, and they are not a tensor's height and width")
    if -1 not in sides and len(first) < 4:
        sides[-1] = -1  # the pixels, in a file that has one size
    return {"shape": (0, *sides[1:])}


def _sampling(node: NodeProto) -> dict[str, Any]:
    attrs = attributes(node)
    key: tuple[str, ...] = (
        attrs.get("mode", "nearest"),
        attrs.get("coordinate_transformation_mode", "half_pixel"),
    )
    if key[0] == "nearest":
        key += (attrs.get("nearest_mode", "round_prefer_floor"),)
    if key not in _SAMPLINGS:
        raise Unsupported(f"it samples as {', '.join(key)}")
    if attrs.get("antialias") or attrs.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise Unsupported("it antialiases or keeps the aspect ratio")
    return dict(zip(("mode", "align_corners"), _SAMPLINGS[key], strict=True))


def _size(values: Values, x: str, targets: list[np.ndarray]) -> dict[str, Any]:
    """What a resize's size follows, so that the Graph holds for any image."""
    if targets[0][:-2].tolist() not in ([], [*values.shape(x)[:2]]):
        raise Unsupported("it resizes more than height and width")
    sizes = [tuple(target[-2:].tolist()) for target in targets]
    if like := values.sized(sizes):
        return {"like": like}
    if len(set(sizes)) == 1:
        return {"size": sizes[0]}
    sources = np.array([probe.shapes[x][2:] for probe in values.probes])
    return {"factor": tuple(map(_factor, sources.T, np.array(sizes).T))}


def _factor(before: np.ndarray, after: np.ndarray) -> float:
    """The simplest fraction that, rounded down, takes the sides `before` to those `after`."""
    for denominator in range(1, 65):
        numerator = int(np.max(-(-after * denominator // before)))
        if np.array_equal(before * numerator // denominator, after):
            return numerator / denominator
    raise Unsupported("its size is neither fixed, nor a tensor's, nor a multiple of its input's")
