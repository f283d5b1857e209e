"""The closed-form fit of one layer: ridge regression, then rounding with error feedback.

Rounding is GPTQ (Frantar et al., 2022) in the form of LDLQ (Chee et al., 2023), which needs no inverse. With
the regression, the objective is that of GPFQ and Qronos (Zhang et al., 2025): the layer also repairs the
errors of those before it. Every array has the layer's groups on its first axis.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

_SHARES = np.geomspace(1, 1 / 6, 25, dtype=np.float32)  # the ranges to try, as shares of the largest weight
# So many inputs are taken jointly; the cost grows with the cube of that.
_WIDEST_REGRESSION, _WIDEST_ROUNDING = 1152, 4608
# The pull towards the float weights, in mean variances of the inputs: so much, and so much more for each
# input per sample.
_REGRESSION_DAMPING, _ROUNDING_DAMPING = (0.03, 2.0), (0.01, 1.0)
_LAZY = 64  # inputs whose errors are passed on in one matrix product
_MARGIN = 0.25  # of a step


class Fit(NamedTuple):
    integers: np.ndarray  # [groups, outputs, inputs], as floats
    scales: np.ndarray  # [groups, outputs, 1]
    weight: np.ndarray  # for training to go on from: it rounds to the integers, by either weight quantizer


def fit_layer(weight: np.ndarray, inputs: np.ndarray, drift: np.ndarray, limit: float) -> Fit:
    """Integers within ±`limit` and scales, whose product with `inputs` is near `weight @ inputs + drift`.

    `weight` is [groups, outputs, inputs]. `inputs` [groups, inputs, samples] has a mean of zero, and `drift`
    [groups, outputs, samples] is what the layer's result lacks of the float network's. The samples are in
    the order of their images.
    """
    weight, width = weight + _regression(inputs, drift), weight.shape[2]
    importance = np.einsum("gis,gis->gi", inputs, inputs)
    importance += _damping(importance, inputs, _ROUNDING_DAMPING)
    scales = least_error_scales(weight, limit, importance)[..., None]
    steps = _in_steps(weight, scales)
    # `abs_max` ends a channel's grid at its largest weight, so that one has to stay at the limit.
    pinned = np.arange(width) == np.abs(steps).argmax(axis=2, keepdims=True)
    ends = np.sign(steps) * limit
    low, high = np.where(pinned, ends, -limit), np.where(pinned, ends, limit)
    integers, products, squares = np.empty_like(steps), np.zeros_like(scales), np.zeros_like(scales)
    for block in _blocks(width, _WIDEST_ROUNDING):
        hessian = _damped_hessian(inputs[:, block], _ROUNDING_DAMPING)
        integers[..., block] = _rounded(steps[..., block], low[..., block], high[..., block], hessian)
        weighted = integers[..., block] @ hessian
        products += (weighted * steps[..., block]).sum(axis=2, keepdims=True)
        squares += (weighted * integers[..., block]).sum(axis=2, keepdims=True)
    # The best scale for these integers.
    scales = scales * np.divide(products, squares, out=np.ones_like(scales), where=products > 0)

    # Training goes on from as near the unrounded weights as a margin allows: at the edge of its cell a weight
    # would flip at the first step, and at the end of LSQ's range it would get no gradient.
    inside = limit - _MARGIN / 8
    near = _in_steps(weight, scales).clip(integers - _MARGIN, integers + _MARGIN).clip(-inside, inside)
    return Fit(integers, scales, np.where(pinned, integers, near) * scales)


def least_error_scales(weight: np.ndarray, limit: float, importance: np.ndarray) -> np.ndarray:
    """For each row, the scale at which rounding has the least squared error, weighted by column."""
    largest = np.abs(weight).max(axis=-1, keepdims=True) / limit
    steps, errors = _in_steps(weight, largest), []
    for share in _SHARES:
        error = np.rint(steps / share).clip(-limit, limit) * share - steps
        errors.append(np.square(error) @ importance[..., None])
        if (errors[-1] >= 3 * np.min(errors, axis=0)).all():  # from here on, clipping only makes it worse
            break
    scales: np.ndarray = largest * _SHARES[np.argmin(errors, axis=0)]
    return scales[..., 0]


def _in_steps(weight: np.ndarray, scales: np.ndarray) -> np.ndarray:
    steps: np.ndarray = weight / np.where(scales > 0, scales, 1)
    return steps


def _regression(inputs: np.ndarray, drift: np.ndarray) -> np.ndarray:
    """The change of the weights that makes up for the drift, as far as it does so on other images.

    Much of the drift is noise, and a change that fits it would do harm. So the last quarter of the samples is
    held out, and decides how much of the change to take.
    """
    groups, width, samples = inputs.shape
    known = samples - samples // 4
    drift = drift - drift.mean(axis=2, keepdims=True)
    change, rest = np.empty((groups, drift.shape[1], width), np.float32), drift[..., :known]
    for block in _blocks(width, _WIDEST_REGRESSION):
        x = inputs[:, block, :known]
        change[..., block] = np.linalg.solve(_damped_hessian(x, _REGRESSION_DAMPING), x @ rest.mT).mT
        if block.stop < width:
            rest = rest - change[..., block] @ x
    effect, wanted = change @ inputs[..., known:], drift[..., known:]
    energy = np.square(drift).sum(axis=2, dtype=float)  # so that every channel has an equal say
    gain, cost = (
        np.divide((effect * other).sum(axis=2), energy, out=np.zeros_like(energy), where=energy > 0).sum()
        for other in (wanted, effect)
    )
    return change * np.float32(np.clip(gain / cost, 0, 1) if cost > 0 else 0)


def _blocks(width: int, widest: int) -> list[slice]:
    step = math.ceil(width / math.ceil(width / widest))
    return [slice(start, start + step) for start in range(0, width, step)]


def _damping(diagonal: np.ndarray, inputs: np.ndarray, strength: tuple[float, float]) -> np.ndarray:
    """A group whose inputs never vary gets 1, and so is rounded to nearest."""
    mean = diagonal.mean(axis=1, keepdims=True)
    damping = mean * (strength[0] + strength[1] * inputs.shape[1] / inputs.shape[2])
    return np.where(damping > 0, damping, 1)


def _damped_hessian(inputs: np.ndarray, strength: tuple[float, float]) -> np.ndarray:
    hessian: np.ndarray = inputs @ inputs.mT
    along = np.arange(inputs.shape[1])
    hessian[:, along, along] += _damping(hessian[:, along, along], inputs, strength)
    return hessian


def _rounded(steps: np.ndarray, low: np.ndarray, high: np.ndarray, hessian: np.ndarray) -> np.ndarray:
    """Round one input at a time, that of the most variance first, and let the rest make up for its error."""
    groups, order = np.arange(len(steps))[:, None], hessian.diagonal(0, 1, 2).argsort(kind="stable")
    steps, low, high = (array.mT[groups, order] for array in (steps, low, high))
    hessian = hessian[groups[..., None], order[..., None], order[:, None]]
    integers = steps.copy()

    def sweep(feedback: np.ndarray) -> None:
        """From the last input to the first. Row k of `feedback` says how the others' errors move input k."""
        feedback /= feedback.diagonal(0, 1, 2)[..., None].copy()
        errors = steps - integers
        for stop in range(steps.shape[1], 0, -_LAZY):
            lazy = slice(max(stop - _LAZY, 0), stop)
            wanted = integers[:, lazy] + feedback[:, lazy] @ errors
            before, changes = integers[:, lazy].copy(), np.zeros_like(wanted)
            for index, k in reversed(list(enumerate(range(lazy.start, stop)))):
                value = wanted[:, index] + (feedback[:, k, None, lazy] @ changes)[:, 0]
                integers[:, k] = np.minimum(np.maximum(np.rint(value), low[:, k]), high[:, k])
                changes[:, index] = before[:, index] - integers[:, k]
            errors[:, lazy] += changes

    sweep(np.ascontiguousarray(np.linalg.cholesky(hessian).mT))
    sweep(hessian)  # a round of coordinate descent, in which each input makes up for all the others
    return np.ascontiguousarray(integers[groups, order.argsort()].mT)
