"""The closed-form fit of one layer: ridge regression, then rounding with error feedback.

Rounding is GPTQ (Frantar et al., 2022) in the form of LDLQ (Chee et al., 2023), which needs no inverse. With
the regression, the objective is that of GPFQ and Qronos (Zhang et al., 2025): the layer also repairs the
errors of those before it. Every array has the layer's groups on its first axis.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

_SHARES = np.geomspace(1, 1 / 6, 25, dtype=np.float32)  # the ranges to try, as shares of the largest weight
# So many inputs are taken jointly; the cost grows with the cube of that. Only coarse grids repay the second.
_WIDEST, _WIDEST_IF_COARSE, _COARSE = 1152, 4608, 31
# Rounding is tried at so many scales about the first guess, as far as this many operations go.
_MOST_TRIES, _OPERATIONS = 12, 2**30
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

    `weight` is [groups, outputs, inputs]. `inputs` is [groups, inputs, samples], and `drift` [groups,
    outputs, samples] is what the layer's result lacks of the float network's. Both are centred, and their
    samples are in the order of their images.
    """
    samples, blocks = (
        inputs.shape[2],
        _blocks(weight.shape[2], _WIDEST_IF_COARSE if limit <= _COARSE else _WIDEST),
    )
    known = samples - samples // 4
    grams = [_gram(inputs[:, block, :known]) for block in blocks]
    weight = weight + _regression(inputs, drift, known, zip(blocks, grams, strict=True))
    for block, gram in zip(blocks, grams, strict=True):
        gram += _gram(inputs[:, block, known:])
    hessians = [(block, _damped(grams.pop(0), samples, _ROUNDING_DAMPING)) for block in blocks]
    importance = np.concatenate([hessian.diagonal(0, 1, 2) for _, hessian in hessians], axis=1)

    # With feedback, the error is no smooth function of the scale. So each try is a row of its own.
    tries = _scales_to_try(least_error_scales(weight, limit, importance), weight.shape[2], limit)
    rows, tried = weight.repeat(tries.shape[2], axis=1), tries.reshape(len(weight), -1, 1)
    integers, scales, errors = _rounded_rows(rows, tried, limit, hessians)
    best = errors.reshape(tries.shape).argmin(axis=2) + np.arange(weight.shape[1]) * tries.shape[2]
    integers, scales = (np.take_along_axis(each, best[..., None], 1) for each in (integers, scales))

    # Training goes on from as near the unrounded weights as a margin allows: at the edge of its cell a weight
    # would flip at the first step, and at the end of LSQ's range it would get no gradient.
    inside = limit - _MARGIN / 8
    near = _in_steps(weight, scales).clip(integers - _MARGIN, integers + _MARGIN).clip(-inside, inside)
    return Fit(integers, scales, np.where(_largest(weight), integers, near) * scales)


def _scales_to_try(guess: np.ndarray, width: int, limit: float) -> np.ndarray:
    """[groups, outputs, tries]. They reach as far as moves the end of the grid by about a step."""
    count = np.clip(_OPERATIONS // (guess.size * width * (width + 4 * _LAZY)), 1, _MOST_TRIES)
    spread = (np.arange(count) - count // 2) / _MOST_TRIES * 2
    return guess[..., None] * np.exp(spread / (limit + 1), dtype=np.float32)


def _rounded_rows(
    weight: np.ndarray, scales: np.ndarray, limit: float, hessians: list[tuple[slice, np.ndarray]]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row: its integers at this scale, the best scale for them, and the squared error left."""
    steps = _in_steps(weight, scales)
    # `abs_max` ends a channel's grid at its largest weight, so that one has to stay at the limit.
    pinned, ends = _largest(weight), np.sign(steps) * limit
    low, high = np.where(pinned, ends, -limit), np.where(pinned, ends, limit)
    integers, (errors, products, squares) = np.empty_like(steps), np.zeros((3, *scales.shape), np.float32)
    for block, hessian in hessians:
        own = integers[..., block] = _rounded(steps[..., block], low[..., block], high[..., block], hessian)
        lost = steps[..., block] - own
        weighted = lost @ hessian
        for total, pair in (
            (errors, (weighted, lost)),
            (products, (weighted, own)),
            (squares, (own @ hessian, own)),
        ):
            total += np.vecdot(*pair)[..., None]
    change = np.divide(products, squares, out=np.zeros_like(scales), where=products > -squares)
    return integers, scales * (1 + change), (errors - change * products) * scales**2


def _largest(weight: np.ndarray) -> np.ndarray:
    mask: np.ndarray = np.arange(weight.shape[2]) == np.abs(weight).argmax(axis=2, keepdims=True)
    return mask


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


def _regression(
    inputs: np.ndarray, drift: np.ndarray, known: int, grams: Iterable[tuple[slice, np.ndarray]]
) -> np.ndarray:
    """The change of the weights that makes up for the drift, as far as it does so on other images.

    Much of the drift is noise, and a change that fits it would do harm. So the samples after the first
    `known` are held out, and decide how much of the change to take. `grams` are those of the known ones.
    """
    groups, width, _ = inputs.shape
    change, rest = np.empty((groups, drift.shape[1], width), np.float32), drift[..., :known]
    for block, gram in grams:
        for part in _blocks(gram.shape[1], _WIDEST):
            x, hessian = (
                inputs[:, block, :known][:, part],
                _damped(gram[:, part, part], known, _REGRESSION_DAMPING),
            )
            own = change[..., block][..., part] = np.linalg.solve(hessian, x @ rest.mT).mT
            if x.shape[1] < width:
                rest = rest - own @ x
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


def _gram(inputs: np.ndarray) -> np.ndarray:
    gram: np.ndarray = inputs @ inputs.mT
    return gram


def _damped(gram: np.ndarray, samples: int, strength: tuple[float, float]) -> np.ndarray:
    """A group whose inputs never vary gets 1 on the diagonal, and so is rounded to nearest."""
    hessian, along = gram.copy(), np.arange(gram.shape[1])
    mean = hessian[:, along, along].mean(axis=1, keepdims=True)
    damping = mean * (strength[0] + strength[1] * len(along) / samples)
    hessian[:, along, along] += np.where(damping > 0, damping, 1)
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
