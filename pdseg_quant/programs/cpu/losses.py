"""Softmax cross-entropy over the channels of NCHW scores. Paddle's kernel is several times slower there."""

from __future__ import annotations

import numpy as np

from pdseg_quant.paddle_api.running import new_array


def cross_entropy(scores: np.ndarray, label: np.ndarray, *, ignored: int) -> tuple[np.ndarray, np.ndarray]:
    """The softmax, and the loss of each pixel. An image at a time, which stays in the cache."""
    softmax, losses = new_array(scores.shape), new_array(label.shape)
    for own, classes, shares, loss in zip(scores, label, softmax, losses, strict=True):
        np.subtract(own, own.max(0), out=shares)
        chosen = shares.take(_places(classes, ignored))
        total = np.exp(shares, out=shares).sum(0)
        shares /= total
        np.multiply(np.log(total) - chosen, classes != ignored, out=loss)
    return softmax, losses


def cross_entropy_gradient(
    label: np.ndarray, softmax: np.ndarray, dloss: np.ndarray, *, ignored: int
) -> np.ndarray:
    gradient = new_array(softmax.shape)
    for classes, shares, weights, own in zip(
        label, softmax, dloss * (label != ignored), gradient, strict=True
    ):
        np.multiply(shares, weights, out=own)
        own.reshape(-1)[_places(classes, ignored)] -= weights
    return gradient


def _places(classes: np.ndarray, ignored: int) -> np.ndarray:
    """Where each pixel's class is among an image's scores."""
    return np.where(classes == ignored, 0, classes) * classes.size + np.arange(classes.size).reshape(
        classes.shape
    )
