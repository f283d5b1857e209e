"""PaddleSeg 2.x's losses, a list of them for each head (SOLVER.HEAD_LOSSES).

Each takes the scores [N, K, H, W], the batch's `Truth` and its class's arguments. As in PaddleSeg, each rank
averages over its own pixels.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pdseg_quant.config.components import REGISTERED, Component
from pdseg_quant.errors import UserError
from pdseg_quant.models.paddleseg import registered
from pdseg_quant.paddle_api import Value, paddle, without_gradient
from pdseg_quant.tasks.losses.per_pixel import lovasz_hinge, lovasz_softmax, pixel_cross_entropy

F = paddle.nn.functional

# How edges at strides 1, 2 and 4 are fused in STDC (Fan et al., 2021). PaddleSeg draws these at random.
DETAIL_WEIGHTS = (0.6, 0.3, 0.1)


class Truth(NamedTuple):
    label: Value  # [N, H, W], as read
    classes: Value  # the same, with 0 at ignored pixels
    counted: Value  # 0.0 at ignored pixels, else 1.0


def head_losses(
    heads: Sequence[Value],
    label: Value,
    losses: Sequence[Sequence[Component]],
    head_weights: Sequence[float],
    ignore_index: int,
) -> dict[str, Value]:
    """Each kind of loss, weighted and summed over the heads."""
    if len(losses) != len(heads):
        raise UserError(f"There are losses for {len(losses)} head(s), but the model has {len(heads)}.")
    counted = label != ignore_index
    truth = Truth(label, *map(without_gradient, (label * counted.astype("int64"), counted.astype("float32"))))
    terms: dict[str, Value] = {}
    for index, (scores, own, head_weight) in enumerate(zip(heads, losses, head_weights, strict=True)):
        for spec in own:
            kind, name = spec["type"], spec.get("name", spec["type"])
            if scores.shape[2:] != label.shape[1:] and kind not in ("DetailAggregateLoss", REGISTERED):
                raise UserError(
                    f"{name} needs scores of the crop's size, {label.shape[1:]}, but head {index + 1} gives "
                    f"{scores.shape[2:]}. Choose a crop that the network's stride divides."
                )
            arguments = {key: value for key, value in spec.items() if key not in ("type", "coef")}
            term = LOSSES[kind](scores, truth, **arguments) * float(head_weight * spec["coef"])
            terms[name] = terms[name] + term if name in terms else term
    return terms


def _cross_entropy(
    scores: Value, truth: Truth, weight: list[float] | None, top_k_percent_pixels: float, avg_non_ignore: bool
) -> Value:
    weights = _class_weights(weight, truth)
    losses = pixel_cross_entropy(scores, truth.classes) * without_gradient(weights * truth.counted)
    if top_k_percent_pixels == 1:
        return losses.mean() / without_gradient(
            (weights * truth.counted if avg_non_ignore else weights).mean() + 1e-8
        )
    pixels = paddle.shape(losses)[0].astype("float64") * float(np.prod(losses.shape[1:]))
    most = without_gradient((pixels * top_k_percent_pixels).clip(min=1).astype("int32"))
    chosen = without_gradient(paddle.topk(losses.flatten(), most)[1])
    return paddle.gather(losses.flatten(), chosen).mean() / without_gradient(
        paddle.gather(weights.flatten(), chosen).mean() + 1e-8
    )


def _ohem(scores: Value, truth: Truth, thresh: float, min_kept: int) -> Value:
    """Only the pixels whose own class has less than `thresh`, or the `min_kept` worst if those are more."""
    losses, kept = pixel_cross_entropy(scores, truth.classes), truth.counted
    if min_kept:
        # Ignored pixels rank last, as does the padding that gives a small batch `min_kept` values.
        sure = without_gradient(paddle.exp(-losses) + 2 * (1 - kept))
        ranked = paddle.concat([sure.flatten(), paddle.full([min_kept + 1], 2.0)])
        bound = paddle.kthvalue(ranked, min_kept)[0].clip(min=thresh)
        is_few = kept.astype("int64").sum() <= min_kept
        kept = without_gradient(kept * (sure < bound + is_few.astype("float32")).astype("float32"))
    return (losses * kept).mean() / without_gradient(kept.mean() + 1e-5)


def _bootstrapped(
    scores: Value, truth: Truth, min_K: int, loss_th: float, weight: list[float] | None
) -> Value:
    """Of each image, the pixels whose loss is above `loss_th`, or the `min_K` worst if those are more."""
    weights = without_gradient(_class_weights(weight, truth) * truth.counted)
    losses = (pixel_cross_entropy(scores, truth.classes) * weights).flatten(1)
    above = without_gradient((losses > loss_th).astype("float32"))
    count = without_gradient(above.sum(axis=1))
    worst = paddle.topk(losses, min(min_K, losses.shape[1]), axis=1)[0].mean(axis=1)
    return paddle.where(count > min_K, (losses * above).sum(axis=1) / count.clip(min=1), worst).mean()


def _bce(scores: Value, truth: Truth, weight: str | None, pos_weight: str | float | None) -> Value:
    target, counted = _targets(scores, truth), truth.counted.unsqueeze(1)
    share = without_gradient(target.mean())
    positive = 2 * (1 - share) if pos_weight == "dynamic" else pos_weight or 1.0
    losses = without_gradient(target * positive) * F.softplus(-scores) + (1 - target) * F.softplus(scores)
    if weight:
        losses *= without_gradient(2 * ((1 - share) * target + share * (1 - target)))
    return (losses * counted).mean() / without_gradient(counted.mean() + 1e-10)


def _dice(scores: Value, truth: Truth, weight: list[float] | None, smooth: float) -> Value:
    counted = truth.counted.unsqueeze(1)
    losses = _one_minus_dice(
        F.softmax(scores, axis=1) * counted, _targets(scores, truth) * counted, smooth + 1e-8
    )
    return (losses * paddle.assign(np.array(weight, np.float32)) if weight else losses).mean()


def _focal(scores: Value, truth: Truth, alpha: float, gamma: float) -> Value:
    target, counted = _targets(scores, truth), truth.counted.unsqueeze(1)
    wrong = scores * without_gradient(1 - 2 * target)  # the logit of the wrong answer
    weights = without_gradient((alpha * target + (1 - alpha) * (1 - target)) * counted)
    losses = weights * paddle.exp(-gamma * F.softplus(-wrong)) * F.softplus(wrong)
    return losses.mean() / without_gradient(counted.mean() + 1e-10)


def _multi_class_focal(scores: Value, truth: Truth, alpha: float, gamma: float) -> Value:
    losses = pixel_cross_entropy(scores, truth.classes)
    focused = alpha * (1 - paddle.exp(-losses)).clip(min=1e-12) ** gamma * losses
    return (focused * truth.counted).mean() / without_gradient(truth.counted.mean() + 1e-10)


def _lovasz_softmax(scores: Value, truth: Truth, classes: str) -> Value:
    return lovasz_softmax(scores, truth.classes, truth.counted, only_present=classes == "present")


def _lovasz_hinge(scores: Value, truth: Truth) -> Value:
    if scores.shape[1] == 2:  # PaddleSeg's formula, which is close to the log-probability, not the logit
        share = F.softmax(scores, axis=1)[:, 1:]
        scores = paddle.log(share + 1e-9 / (1 - share + 1e-9))
    return lovasz_hinge(scores, truth.classes, truth.counted)


def _detail_aggregate(scores: Value, truth: Truth) -> Value:
    """Binary cross-entropy and Dice against the label's edges, as a Laplacian finds them."""
    label, (height, width) = truth.label.astype("float32").unsqueeze(1), truth.label.shape[1:]
    padded = F.pad(label, [1, 1, 1, 1])
    around = sum(
        padded[:, :, top : top + height, left : left + width] for top in range(3) for left in range(3)
    )
    edges, fused = (9 * label - around > 0.1).astype("float32"), 0.0
    for stride, share in zip((1, 2, 4), DETAIL_WEIGHTS, strict=True):
        coarse = edges
        for axis, side in ((2, height), (3, width)):
            nearest = np.arange(side) * -(-side // stride) // side * stride
            coarse = paddle.gather(coarse, paddle.assign(nearest), axis=axis)
        fused = fused + share * coarse
    target = without_gradient(paddle.cast(fused > 0.1, "float32"))
    if scores.shape[2:] != [height, width]:
        scores = F.interpolate(scores, [height, width], mode="bilinear", align_corners=True)
    bce = F.binary_cross_entropy_with_logits(scores, target)
    return bce + _one_minus_dice(F.sigmoid(scores), target, 1.0).mean()


def _users_own(scores: Value, truth: Truth, name: str, arguments: dict[str, Any]) -> Value:
    loss = registered("LOSSES", name)(**arguments)
    if loss.parameters():
        raise UserError(f"The loss {name} has parameters, which a loss may not have here.")
    try:
        return loss(scores, truth.label).mean()
    except Exception as error:  # the user's code, which may raise anything
        raise UserError(
            f"The loss {name} does not build on the static graph, where it cannot look at values: {error}"
        ) from error


def _one_minus_dice(predicted: Value, target: Value, smooth: float) -> Value:
    """[N, K], for each image and channel."""
    target = without_gradient(target)
    overlap, both = (x.sum(axis=[2, 3]) for x in (predicted * target, predicted + target))
    return 1 - (2 * overlap + smooth) / (both + smooth)


def _targets(scores: Value, truth: Truth) -> Value:
    """One-hot, or the label itself for a single channel."""
    label, channels = truth.classes.unsqueeze(1), scores.shape[1]
    if channels > 1:
        label = paddle.equal(label, paddle.assign(np.arange(channels, dtype=np.int64).reshape(-1, 1, 1)))
    return without_gradient(label.astype("float32"))


def _class_weights(weight: list[float] | None, truth: Truth) -> Value:
    """Each pixel's."""
    if weight is None:
        return without_gradient(paddle.ones_like(truth.counted))
    weights = paddle.gather(paddle.assign(np.array(weight, np.float32)), truth.classes.flatten())
    return without_gradient(weights.reshape([-1, *truth.classes.shape[1:]]))


LOSSES: dict[str, Callable[..., Value]] = {
    "CrossEntropyLoss": _cross_entropy,
    "OhemCrossEntropyLoss": _ohem,
    "BootstrappedCrossEntropyLoss": _bootstrapped,
    "BCELoss": _bce,
    "DiceLoss": _dice,
    "FocalLoss": _focal,
    "MultiClassFocalLoss": _multi_class_focal,
    "LovaszSoftmaxLoss": _lovasz_softmax,
    "LovaszHingeLoss": _lovasz_hinge,
    "DetailAggregateLoss": _detail_aggregate,
    REGISTERED: _users_own,
}
