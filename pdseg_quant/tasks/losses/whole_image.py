"""Losses on one vector for each sample: class scores [N, K] or embeddings [N, D], with labels [N]."""

from __future__ import annotations

import math

from pdseg_quant.paddle_api import Value, paddle, without_gradient

F = paddle.nn.functional

_TINY = 1e-12  # under a square root, whose slope at zero is infinite
_FAR = 4.0  # more than any distance, or any difference of cosines, between unit vectors


def cross_entropy(scores: Value, label: Value, smoothing: float) -> Value:
    classes = scores.shape[1]
    target = without_gradient(F.one_hot(label, classes) * (1 - smoothing) + smoothing / classes)
    return -(F.log_softmax(scores, axis=1) * target).sum(axis=1).mean()


def unit_length(vectors: Value, axis: int) -> Value:
    return vectors * paddle.rsqrt((vectors * vectors).sum(axis=axis, keepdim=True) + _TINY)


def with_margin(cosines: Value, label: Value, head: str, margin: float) -> Value:
    """Make each sample's own class harder: cos(θ) - m for CosMargin, and cos(θ + m) for ArcMargin."""
    own = without_gradient(F.one_hot(label, cosines.shape[1]))
    if head == "softmax_loss":
        return cosines
    if head == "cos_margin_loss":
        return cosines - own * margin
    cosine = (cosines * own).sum(axis=1, keepdim=True)
    sine = paddle.sqrt(paddle.clip(1 - cosine * cosine, min=_TINY))
    widened = cosine * math.cos(margin) - sine * math.sin(margin)
    # Past π the cosine rises again, which would reward moving further away.
    harder = paddle.where(cosine > -math.cos(margin), widened, cosine - margin * math.sin(margin))
    return cosines + own * (harder - cosine)


def hardest_triplets(directions: Value, label: Value, margin: float) -> Value:
    """Each sample against the farthest of its own identity and the nearest of another, in this batch."""
    distances = paddle.sqrt(paddle.clip(2 - 2 * (directions @ directions.T), min=_TINY))
    same = without_gradient((label.unsqueeze(1) == label.unsqueeze(0)).astype("float32"))
    farthest_own, nearest_other = (distances * same).max(axis=1), (distances + same * _FAR).min(axis=1)
    return F.relu(farthest_own - nearest_other + margin).mean()


def similarities(directions: Value) -> Value:
    """[N, N] cosines, in which a sample is the least like itself."""
    positions = paddle.arange(paddle.shape(directions)[0])
    itself = without_gradient((positions.unsqueeze(1) == positions.unsqueeze(0)).astype("float32"))
    return directions @ directions.T - itself * _FAR
