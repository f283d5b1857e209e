"""Observing and rounding. The arithmetic follows Paddle's step by step, so the results are its own."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from pdseg_quant.paddle_api.running import new_array
from pdseg_quant.programs.cpu.onednn import Algorithm, Arg, Layout, Primitive, Then, new_images, operand_of

_NO_RANGE, _STAND_IN = 1e-30, 1e-6  # Paddle divides by the second in place of a range below the first
_PEAK, _HIGH = operand_of(2), operand_of(3)


def largest(x: np.ndarray, *, magnitude: bool) -> np.ndarray:
    result = new_array(())
    np.maximum.reduce(x, None, out=result)
    return np.maximum(result, -np.minimum.reduce(x, None), out=result) if magnitude else result


def smallest(x: np.ndarray) -> np.ndarray:
    return np.minimum.reduce(x, None, out=new_array(()))


def round_to_grid(x: np.ndarray, peak: np.ndarray, *, bits: int) -> np.ndarray:
    y = new_array(x.shape) if x.flags.c_contiguous else new_images(x.shape)
    rounding, high = _rounding(x.size, bits)
    gain = high * (1 / (peak if peak.item() > _NO_RANGE else peak + _STAND_IN))
    rounding({Arg.SRC: x, Arg.SRC_1: gain, Arg.DST: y, _PEAK: peak, _HIGH: high})
    return y


def round_and_observe(
    x: np.ndarray, peak: np.ndarray, *, bits: int, magnitude: bool
) -> tuple[np.ndarray, np.ndarray]:
    return round_to_grid(x, peak, bits=bits), largest(x, magnitude=magnitude)


def round_channels(weight: np.ndarray, *, bits: int, axis: int) -> np.ndarray:
    y, high = new_array(weight.shape), 2 ** (bits - 1) - 1
    others = (*range(axis), *range(axis + 1, weight.ndim))
    peaks = np.maximum.reduce(np.abs(weight, out=y), others, keepdims=True)
    np.multiply(weight, high * (1 / np.where(peaks > _NO_RANGE, peaks, _STAND_IN)), out=y)
    np.rint(y, out=y)
    y *= peaks
    y /= high
    return y


def forget_roundings() -> None:
    """Free them all. Each holds machine code for one number of values."""
    _rounding.cache_clear()


@lru_cache(maxsize=1024)
def _rounding(size: int, bits: int) -> tuple[Primitive, np.ndarray]:
    # One axis: with leading ones, oneDNN would leave all the work to one thread.
    high, flat, one = 2.0 ** (bits - 1) - 1, Layout((size,), (4,)), Layout((1,), (4,))
    then = (
        Then(Algorithm.ROUND),
        Then(Algorithm.CLIP, (-high - 1, high)),
        Then(Algorithm.MULTIPLY, operand=one),
        Then(Algorithm.DIVIDE, operand=one),
    )
    return Primitive("binary", (Algorithm.MULTIPLY, flat, one, flat), then), np.array([high], np.float32)
