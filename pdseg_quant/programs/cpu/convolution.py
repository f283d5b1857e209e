"""Convolution and its gradients, on images that have their channels last."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pdseg_quant.paddle_api.running import new_array
from pdseg_quant.programs.cpu import onednn
from pdseg_quant.programs.cpu.onednn import Algorithm, Arg, Chosen, Layout, layout, new_images, primitive

Sides = tuple[int, ...]
_CACHED_WEIGHTS = 2**18  # about what a core's own cache holds


class Window(NamedTuple):
    """In the order in which oneDNN takes it."""

    strides: Sides
    gaps: Sides  # dilation less one
    before: Sides  # padding
    after: Sides

    def places(self, size: Sides, kernel: Sides) -> Sides:
        """How many windows fit along each side."""
        return tuple(
            (side + before + after - (taps - 1) * (gap + 1) - 1) // stride + 1
            for side, taps, stride, gap, before, after in zip(size, kernel, *self, strict=True)
        )


def conv(x: np.ndarray, weight: np.ndarray, *, window: Window, groups: int) -> np.ndarray:
    size = window.places(x.shape[2:], weight.shape[2:])
    if _is_narrow(len(x), size[-1], weight, groups):
        return _as_images(conv(_as_volume(x), weight[..., None], window=_for_volume(window), groups=1))
    y, weight = new_images((len(x), len(weight), *size)), _grouped(weight, groups)
    forward = _conv_forward(x, weight, y, window)
    forward({Arg.SRC: x, Arg.WEIGHTS: _packed(weight, forward), Arg.DST: y})
    return y


def conv_input_gradient(
    weight: np.ndarray, dy: np.ndarray, *, window: Window, groups: int, size: Sides
) -> np.ndarray:
    if _is_narrow(len(dy), dy.shape[-1], weight, groups):
        dy, window, size = _as_volume(dy), _for_volume(window), (*size, len(dy))
        return _as_images(conv_input_gradient(weight[..., None], dy, window=window, groups=1, size=size))
    dx, weight = new_images((len(dy), weight.shape[1] * groups, *size)), _grouped(weight, groups)
    layouts = layout(dx), Layout(weight.shape), layout(dy)
    forward = _conv_forward(dx, weight, dy, window)
    backward = primitive(
        "convolution_backward_data", Algorithm.DIRECT_CONVOLUTION, *layouts, *window, forward
    )
    backward({Arg.DIFF_SRC: dx, Arg.WEIGHTS: _packed(weight, backward), Arg.DIFF_DST: dy})
    return dx


def conv_weight_gradient(
    x: np.ndarray, dy: np.ndarray, *, window: Window, groups: int, shape: tuple[int, ...]
) -> np.ndarray:
    result = new_array(shape)
    gradient = _grouped(result, groups)
    if shape[2:] == (1, 1) and max(window.strides) > 1 and not any(window.before + window.after):
        # oneDNN 3.6 would make this copy itself, and with few channels write past the end of its buffer.
        read = x[:, :, :: window.strides[0], :: window.strides[1]]
        x, window = new_images(read.shape), window._replace(strides=(1, 1))
        x[...] = read
    if _is_narrow(len(dy), dy.shape[-1], result, groups, widest=2):
        x, dy, gradient, window = _as_volume(x), _as_volume(dy), result[..., None], _for_volume(window)
    layouts = layout(x), Layout(gradient.shape), None, layout(dy)
    forward = _conv_forward(x, gradient, dy, window)
    backward = primitive(
        "convolution_backward_weights", Algorithm.DIRECT_CONVOLUTION, *layouts, *window, forward
    )
    packed = new_array([backward.floats(Arg.DIFF_WEIGHTS)])
    backward({Arg.SRC: x, Arg.DIFF_WEIGHTS: packed, Arg.DIFF_DST: dy})
    unpack = primitive("reorder", Chosen(backward, Arg.DIFF_WEIGHTS), layout(gradient))
    unpack({Arg.SRC: packed, Arg.DST: gradient})
    return result


def _grouped(weight: np.ndarray, groups: int) -> np.ndarray:
    return weight if groups == 1 else weight.reshape(groups, -1, *weight.shape[1:])


def _packed(weight: np.ndarray, reader: onednn.Primitive) -> np.ndarray:
    packed = new_array([reader.floats(Arg.WEIGHTS)])
    primitive("reorder", layout(weight), Chosen(reader, Arg.WEIGHTS))({Arg.SRC: weight, Arg.DST: packed})
    return packed


def _conv_forward(x: np.ndarray, weight: np.ndarray, y: np.ndarray, window: Window) -> onednn.Primitive:
    layouts = layout(x), Layout(weight.shape), None, layout(y)
    return primitive("convolution_forward", onednn.TRAINING, Algorithm.DIRECT_CONVOLUTION, *layouts, *window)


def _is_narrow(batch: int, width: int, weight: np.ndarray, groups: int, widest: int = 7) -> bool:
    """oneDNN reads all weights for each row of pixels, which on a network's last maps takes most of the time.

    Such a batch becomes one volume, whose rows run across the images.
    """
    return groups == 1 and weight.size > _CACHED_WEIGHTS and width <= widest and batch > 2 * width


def _as_volume(images: np.ndarray) -> np.ndarray:
    volume = images.transpose(1, 2, 3, 0)[None]
    return onednn.copy(volume, new_images(volume.shape))


def _as_images(volume: np.ndarray) -> np.ndarray:
    images = volume[0].transpose(3, 0, 1, 2)
    return onednn.copy(images, new_images(images.shape))


def _for_volume(window: Window) -> Window:
    return Window((*window.strides, 1), *((*each, 0) for each in window[1:]))
