"""The input and outputs of a model file, which the files that `quantize` writes keep as they are."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np

from pdseg_quant.data.preprocessing import Size
from pdseg_quant.graph.heads import UPSAMPLING
from pdseg_quant.graph.resampling import resize_matrix
from pdseg_quant.importing.model import Port

# What the first output holds. `sigmoid` is of a single score, and `multi_label` of several. `labels` is an
# argmax, and `values` is anything that is not about classes.
Meaning = Literal["scores", "softmax", "sigmoid", "multi_label", "labels", "values"]
RunFile = Callable[[np.ndarray], Sequence[np.ndarray]]  # from a file's own input to all of its outputs

_TINY = np.finfo(np.float32).tiny


@dataclass(frozen=True)
class Interface:
    image: Port
    channels_last: bool  # of the input
    outputs: tuple[Port, ...]
    meaning: Meaning
    class_axis: int | None  # of the first output; labels, or a single score, may have none
    # An ONNX file's own properties, in which some programs find their class names. Only writing needs them.
    metadata: Mapping[str, str] = field(default_factory=dict, compare=False)

    def to_dict(self) -> dict[str, Any]:
        ports = [
            {"NAME": port.name, "TYPE": port.dtype, "SHAPE": list(port.sides)}
            for port in (self.image, *self.outputs)
        ]
        return {
            "INPUT": ports[0],
            "LAYOUT": "NHWC" if self.channels_last else "NCHW",
            "OUTPUTS": ports[1:],
            "MEANING": self.meaning,
            "CLASS_AXIS": self.class_axis,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Interface:
        """Raises LookupError, TypeError or ValueError for what `to_dict` did not write."""
        image, first, *others = (
            Port(str(port["NAME"]), str(port["TYPE"]), tuple(port["SHAPE"]))
            for port in (stored["INPUT"], *stored["OUTPUTS"])
        )
        meaning, axis = stored["MEANING"], stored["CLASS_AXIS"]
        if len(image.sides) != 4 or meaning not in get_args(Meaning) or axis not in (None, 1, 2, 3):
            raise ValueError("not an interface")
        return cls(image, {"NCHW": False, "NHWC": True}[stored["LAYOUT"]], (first, *others), meaning, axis)

    @property
    def batch(self) -> int | None:
        """The only batch size that the file takes, if it has one."""
        return self.image.sides[0] if isinstance(self.image.sides[0], int) else None

    @property
    def has_fixed_side(self) -> bool:
        sides = self.image.sides[1:3] if self.channels_last else self.image.sides[2:]
        return any(isinstance(side, int) for side in sides)

    def inner_name(self, name: str) -> str:
        """What a tensor of the Graph is called in the file, where the ports' names are taken."""
        return f"{name}:inner" if any(port.name == name for port in (self.image, *self.outputs)) else name

    def feed(self, images: np.ndarray) -> np.ndarray:
        """NCHW images as the file takes them. Too few for a fixed batch are repeated."""
        if self.batch and len(images) < self.batch:
            images = np.resize(images, (self.batch, *images.shape[1:]))
        return np.ascontiguousarray(images.transpose(0, 2, 3, 1) if self.channels_last else images)

    def run(self, run_file: RunFile, images: np.ndarray) -> list[np.ndarray]:
        """The results for any number of NCHW images, joined along axis 0 if that takes several runs."""
        step = self.batch or len(images)
        if step == len(images):
            return list(run_file(self.feed(images)))
        runs = []
        for part in np.split(images, range(step, len(images), step)):
            results = map(np.atleast_1d, run_file(self.feed(part)))
            # Copied, since a runtime may reuse its buffers.
            runs.append([each[: max(len(each) * len(part) // step, 1)].copy() for each in results])
        return [np.concatenate(results) for results in zip(*runs, strict=True)]

    def scores(self, output: np.ndarray, classes: int, size: Size | None) -> np.ndarray:
        """The first output as logits, [N, K], or for masks [N, K, H, W] at `size`. Values are left alone."""
        if self.meaning == "values":
            return np.array(output, np.float32, ndmin=1)
        scores = output[:, None] if self.class_axis is None else np.moveaxis(output, self.class_axis, 1)
        if size is None:
            scores = scores.reshape(len(scores), -1)
        if self.meaning == "labels":
            scores = scores == np.arange(classes).reshape(-1, *[1] * (scores.ndim - 2))
        scores = np.asarray(scores, np.float32)
        if size and scores.shape[2:] != size[::-1]:
            down, across = (resize_matrix(scores.shape[2 + n], size[1 - n], UPSAMPLING, n) for n in (0, 1))
            scores = down @ scores @ across.T
        if self.meaning in ("sigmoid", "multi_label"):
            scores = _log(scores) - _log(1 - scores)
        elif self.meaning != "scores":
            scores = _log(scores)
        return np.concatenate([np.zeros_like(scores), scores], axis=1) if scores.shape[1] == 1 else scores


def _log(shares: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(shares, _TINY))
