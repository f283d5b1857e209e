"""Segmentation losses, which build under either IR. The old one has lost paddle.sum, abs and sigmoid.

Each loss takes scores [N, K, H, W], labels [N, H, W] that are all classes, and a float mask [N, H, W] that
is 0 at ignored pixels.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from pdseg_quant.config import Config
from pdseg_quant.errors import UserError
from pdseg_quant.paddle_api import Value, paddle, without_gradient
from pdseg_quant.tasks.task import OverRanks

F = paddle.nn.functional

_EPSILON = 1e-5


def segmentation_losses(
    heads: Sequence[Value], label: Value, cfg: Config, ranks: OverRanks
) -> dict[str, Value]:
    """Each of SOLVER.LOSS, weighted and summed over the heads.

    The mean of one over the ranks is the loss of their joint batch. Lovász terms are the exception: they
    sort each rank's pixels apart.
    """
    head_weights = cfg.MODEL.MULTI_LOSS_WEIGHT
    if len(heads) != len(head_weights):
        raise UserError(
            f"MODEL.MULTI_LOSS_WEIGHT has {len(head_weights)} weight(s), but the model has {len(heads)} "
            "head(s). Give one weight for each."
        )
    losses: dict[str, Callable[[Value, Value, Value], Value]] = {
        "softmax_loss": partial(_softmax, class_weights=cfg.SOLVER.CROSS_ENTROPY_WEIGHT, ranks=ranks),
        "bce_loss": partial(_bce, ranks=ranks),
        "dice_loss": _dice,
        "lovasz_hinge_loss": lovasz_hinge,
        "lovasz_softmax_loss": lovasz_softmax,
    }
    terms: dict[str, Value] = {}
    for scores, head_weight in zip(heads, head_weights, strict=True):
        resized = _resize_label(label, scores.shape[2:])
        counted = resized != cfg.DATASET.IGNORE_INDEX
        classes = without_gradient(paddle.clip(resized, 0, cfg.DATASET.NUM_CLASSES - 1))
        mask = without_gradient(counted.astype("float32"))
        for name in dict.fromkeys(cfg.SOLVER.LOSS):
            weight = head_weight * cfg.SOLVER.LOSS_WEIGHT[name.upper()]
            term = losses[name](scores, classes, mask) * float(weight)
            terms[name] = terms[name] + term if name in terms else term
    return terms


def pixel_cross_entropy(scores: Value, label: Value) -> Value:
    # On a CPU this fused kernel is twice as fast as anything built on log_softmax or logsumexp.
    return F.cross_entropy(scores, label.unsqueeze(1), reduction="none", axis=1).squeeze(1)


def _softmax(
    scores: Value,
    label: Value,
    mask: Value,
    class_weights: str | list[float] | None,
    ranks: OverRanks,
) -> Value:
    classes = scores.shape[1]
    losses = pixel_cross_entropy(scores, label)
    if class_weights:
        if class_weights == "dynamic":
            counts = _row_sums(_memberships(label, mask, classes))
            inverse = 1 / (ranks.mean(without_gradient(counts)) * float(ranks.count) + 1)
            weights = inverse / paddle.mean(inverse)
        else:
            weights = paddle.assign(np.array(class_weights, np.float32))
        losses *= without_gradient(paddle.gather(weights, label.flatten()).reshape([-1, *label.shape[1:]]))
    return _mean_over_counted(losses, mask, ranks)


def _bce(scores: Value, label: Value, mask: Value, ranks: OverRanks) -> Value:
    losses = F.binary_cross_entropy_with_logits(scores.squeeze(1), label.astype("float32"), reduction="none")
    return _mean_over_counted(losses, mask, ranks)


def _dice(scores: Value, label: Value, mask: Value) -> Value:
    sigmoid = F.softmax(paddle.concat([paddle.zeros_like(scores), scores], axis=1), axis=1)[:, 1]
    predicted, truth = ((x * mask).flatten(1) for x in (sigmoid, label.astype("float32")))
    return paddle.mean(1 - 2 * _row_sums(predicted * truth) / (_row_sums(predicted + truth) + _EPSILON))


def lovasz_hinge(scores: Value, label: Value, mask: Value) -> Value:
    truth = label.astype("float32") * mask
    errors = F.relu(1 - scores.squeeze(1) * (2 * truth - 1)) * mask
    return paddle.mean(_lovasz_extension(errors.reshape([1, -1]), truth.reshape([1, -1])))


def lovasz_softmax(scores: Value, label: Value, mask: Value, only_present: bool = True) -> Value:
    classes = scores.shape[1]
    truth = _memberships(label, mask, classes)
    predicted = F.softmax(scores, axis=1).transpose([1, 0, 2, 3]).reshape([classes, -1])
    errors = (truth - predicted) * without_gradient((2 * truth - 1) * mask.reshape([1, -1]))
    if not only_present:
        return paddle.mean(_lovasz_extension(errors, truth))
    present = paddle.max(truth, axis=1)
    share_present = paddle.clip(paddle.mean(present), min=1 / classes)
    return paddle.mean(_lovasz_extension(errors, truth) * present) / share_present


def _lovasz_extension(errors: Value, truth: Value) -> Value:
    """For each row: its errors, largest first, each weighted by the IoU that getting it wrong would cost.

    Ignored pixels have no error, so they sort last and weigh nothing. The cost is in closed form because
    the difference of two neighbouring IoUs is mere rounding noise in float32 at millions of pixels.
    """
    order = without_gradient(paddle.argsort(errors, axis=1, descending=True))
    is_member = paddle.index_sample(truth, order)
    members = is_member.astype("int64")
    missed = paddle.cumsum(members, axis=1)
    total = missed[:, -1:]
    intersection = (total - missed).astype("float32")
    union = (total + paddle.cumsum(1 - members, axis=1)).astype("float32")
    # Where a row has no members, its first false positive takes the IoU from 1 to 0.
    share = paddle.where(union > 1, intersection / paddle.clip(union - 1, min=1.0), paddle.ones_like(union))
    cost = (is_member + (1 - is_member) * share) / union
    return _row_sums(paddle.index_sample(errors, order) * without_gradient(cost))


def _mean_over_counted(losses: Value, mask: Value, ranks: OverRanks) -> Value:
    return paddle.mean(losses * mask) / without_gradient(ranks.mean(paddle.mean(mask)) + _EPSILON)


def _memberships(label: Value, mask: Value, classes: int) -> Value:
    """[classes, pixels]: 1 where a counted pixel is of that class."""
    column = paddle.assign(np.arange(classes, dtype=np.int64).reshape(-1, 1))
    return without_gradient(
        paddle.equal(label.reshape([1, -1]), column).astype("float32") * mask.reshape([1, -1])
    )


def _resize_label(label: Value, size: list[int]) -> Value:
    """Nearest, with corners aligned as they are in the networks' own resizing."""
    for axis, length in enumerate(size, start=1):
        if label.shape[axis] != length:
            nearest = np.linspace(0, label.shape[axis] - 1, length) + 0.5
            label = paddle.gather(label, paddle.assign(nearest.astype(np.int64)), axis=axis)
    return label


def _row_sums(matrix: Value) -> Value:
    return paddle.mean(matrix, axis=1) * without_gradient(paddle.shape(matrix)[1].astype("float32"))
