"""Each loss and its gradient, through an Executor, against NumPy written from the definitions."""

import numpy as np
import pytest
from support.losses import numerical_gradient, run, softmax

from pdseg_quant import paddle_api
from pdseg_quant.config import load_config
from pdseg_quant.errors import UserError
from pdseg_quant.paddle_api import paddle
from pdseg_quant.tasks.losses.per_pixel import segmentation_losses

IGNORED = 255


def counted(scores, label):
    """The scores [pixels, K] and labels of the pixels that are not ignored."""
    return np.moveaxis(scores, 1, -1)[label != IGNORED], label[label != IGNORED]


def cross_entropy(scores, label, weights=None):
    rows, truth = counted(scores, label)
    classes = rows.shape[1]
    if weights is None:
        weights = np.ones(classes)
    elif weights == "dynamic":
        inverse = 1 / (np.bincount(truth, minlength=classes) + 1)
        weights = classes * inverse / inverse.sum()
    losses = -np.log(softmax(rows)[np.arange(len(truth)), truth]) * np.array(weights)[truth]
    return losses.sum() / (len(truth) + 1e-5 * label.size)


def bce(scores, label):
    return cross_entropy(np.concatenate([np.zeros_like(scores), scores], axis=1), label)


def dice(scores, label):
    losses = []
    for image, truth in zip(scores[:, 0], label, strict=True):
        predicted, truth = 1 / (1 + np.exp(-image[truth != IGNORED])), truth[truth != IGNORED]
        losses.append(1 - 2 * (predicted @ truth) / (predicted.sum() + truth.sum() + 1e-5))
    return np.mean(losses)


def lovasz(errors, members):
    """The integral over thresholds of the Jaccard loss of getting all pixels above the threshold wrong."""
    levels = np.unique([0, *errors])
    wrong = errors > levels[:-1, None]
    return np.diff(levels) @ (wrong.sum(axis=1) / (wrong | members).sum(axis=1))


def lovasz_hinge(scores, label):
    rows, truth = counted(scores, label)
    return lovasz(np.maximum(0, 1 - rows[:, 0] * np.where(truth, 1, -1)), truth == 1)


def lovasz_softmax(scores, label):
    rows, truth = counted(scores, label)
    return np.mean([lovasz(np.abs((truth == k) - softmax(rows)[:, k]), truth == k) for k in np.unique(truth)])


def segmentation_loss(*arguments):
    first, *others = segmentation_losses(*arguments).values()
    return sum(others, start=first)


class OneRank:
    count = 1

    def mean(self, value):
        return value


def config(classes, losses, extra=()):
    sizes = {"TRAIN_CROP_SIZE": (8, 8), "EVAL_CROP_SIZE": (8, 8)}
    return load_config(None, {**sizes, "DATASET.NUM_CLASSES": classes, "SOLVER.LOSS": losses, **dict(extra)})


def on_one_rank(cfg, heads, label):
    return run(lambda scores, labels: segmentation_loss(scores, labels[0], cfg, OneRank()), heads, [label])


def batch(channels, size=(4, 5), images=2):
    """With four channels, the third class is absent."""
    rng = np.random.default_rng(channels)
    values = [0, 1, IGNORED] if channels == 1 else [0, 0, 1, 3, IGNORED]
    return 2 * rng.normal(size=(images, channels, *size)), rng.choice(values, (images, *size))


WEIGHTS = [0.5, 2.0, 1.0, 3.0]
CASES = {
    "softmax": (4, "softmax_loss", None, cross_entropy),
    "weighted": (4, "softmax_loss", WEIGHTS, lambda *data: cross_entropy(*data, WEIGHTS)),
    "dynamic": (4, "softmax_loss", "dynamic", lambda *data: cross_entropy(*data, "dynamic")),
    "lovasz_softmax": (4, "lovasz_softmax_loss", None, lovasz_softmax),
    "dice": (1, "dice_loss", None, dice),
    "bce": (1, "bce_loss", None, bce),
    "lovasz_hinge": (1, "lovasz_hinge_loss", None, lovasz_hinge),
}


def case(name):
    channels, loss, weights, oracle = CASES[name]
    return channels, config(max(2, channels), [loss], {"SOLVER.CROSS_ENTROPY_WEIGHT": weights}), oracle


@pytest.mark.parametrize("only_background", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_loss_and_gradient_match_numpy(name, only_background):
    channels, cfg, oracle = case(name)
    scores, label = batch(channels)
    if only_background:
        label[label != IGNORED] = 0
    loss, gradient = on_one_rank(cfg, [scores], label)
    assert loss.shape == ()
    assert loss == pytest.approx(oracle(scores, label), rel=1e-5)
    np.testing.assert_allclose(gradient, numerical_gradient(lambda x: oracle(x, label), scores), atol=1e-6)


@pytest.mark.parametrize("name", CASES)
def test_a_batch_with_every_pixel_ignored_teaches_nothing(name):
    channels, cfg, _ = case(name)
    scores, label = batch(channels)
    loss, gradient = on_one_rank(cfg, [scores], np.full_like(label, IGNORED))
    assert loss == (1 if name == "dice" else 0)
    assert not gradient.any()


@pytest.mark.parametrize("name", CASES)
def test_the_old_ir_gives_the_same(name):
    channels, cfg, _ = case(name)
    (scores, _), (_, label) = batch(channels), batch(channels, (7, 9))
    expected = on_one_rank(cfg, [scores], label)
    with paddle_api.static_mode(), paddle.pir_utils.OldIrGuard():
        found = on_one_rank(cfg, [scores], label)
    np.testing.assert_allclose(found[0], expected[0], rtol=1e-6)
    np.testing.assert_allclose(found[1], expected[1], atol=1e-7)


def test_the_ignored_label_may_be_a_class():
    scores, label = batch(4)
    label[label == IGNORED] = 2
    loss, _ = on_one_rank(config(4, ["softmax_loss"], {"DATASET.IGNORE_INDEX": 0}), [scores], label)
    assert loss == pytest.approx(cross_entropy(scores, np.where(label == 0, IGNORED, label)), rel=1e-5)


def test_terms_and_heads_are_weighted_and_labels_shrink_to_each_head():
    weights = {"MODEL.MULTI_LOSS_WEIGHT": [1.0, 0.4], "SOLVER.LOSS_WEIGHT.LOVASZ_SOFTMAX_LOSS": 0.2}
    cfg = config(4, ["softmax_loss", "lovasz_softmax_loss"], weights)
    (full, label), (small, _) = batch(4, (9, 8)), batch(4, (3, 4))
    loss, *_ = on_one_rank(cfg, [full, small], label)
    shrunk = label[:, [0, 4, 8]][:, :, [0, 2, 5, 7]]
    first, second = (
        cross_entropy(*data) + 0.2 * lovasz_softmax(*data) for data in ((full, label), (small, shrunk))
    )
    assert loss == pytest.approx(first + 0.4 * second, rel=1e-5)


def test_each_head_needs_a_weight():
    scores, label = batch(4)
    with pytest.raises(UserError, match=r"has 1 weight.* 2 head"):
        on_one_rank(config(4, ["softmax_loss"]), [scores, scores], label)


@pytest.mark.parametrize("name", ["softmax", "weighted", "dynamic", "dice", "bce"])
def test_the_mean_over_ranks_is_the_loss_of_the_joint_batch(name):
    channels, cfg, _ = case(name)
    scores, label = batch(channels, images=4)
    label[:2, 1:] = IGNORED  # the first rank counts far fewer pixels

    def two_ranks(heads, labels):
        """Build each rank's loss once to learn what it shares, then again with the means of those."""
        shared = [[], []]

        class Recording(OneRank):
            def mean(self, value):
                shared[rank].append(value)
                return value

        class Averaging:
            count = 2

            def __init__(self):
                self.means = ((first + second) / 2 for first, second in zip(*shared, strict=True))

            def mean(self, value):
                return next(self.means)

        for rank in (0, 1):
            segmentation_loss([heads[rank]], labels[rank], cfg, Recording())
        first, second = (segmentation_loss([heads[i]], labels[i], cfg, Averaging()) for i in (0, 1))
        return (first + second) / 2

    loss, *gradients = run(two_ranks, np.split(scores, 2), np.split(label, 2))
    joint_loss, joint_gradient = on_one_rank(cfg, [scores], label)
    assert loss == pytest.approx(joint_loss, rel=1e-5)
    np.testing.assert_allclose(np.concatenate(gradients), joint_gradient, atol=1e-7)


def test_lovasz_gradients_stay_exact_on_large_batches():
    scores, label = batch(1, (500, 500))
    scores = np.random.default_rng(0).permutation(np.linspace(-0.9, 0.9, scores.size)).reshape(scores.shape)
    _, gradient = on_one_rank(config(2, ["lovasz_hinge_loss"]), [scores], label)
    rows, truth = counted(scores, label)
    order = np.argsort(rows[:, 0] * np.where(truth, 1, -1))
    jaccard = 1 - (truth.sum() - np.cumsum(truth[order])) / (truth.sum() + np.cumsum(1 - truth[order]))
    found = np.abs(counted(gradient, label)[0][order, 0])
    assert np.quantile(np.abs(found - np.diff(jaccard, prepend=0)) / found.mean(), 0.99) < 1e-4
