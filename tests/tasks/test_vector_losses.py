"""The losses on scores and embeddings, and the divergences, against NumPy written from their definitions."""

import numpy as np
import pytest
from support.losses import numerical_gradient, run, softmax

from pdseg_quant import load_config
from pdseg_quant.tasks.losses.divergence import js_divergence, kl_divergence
from pdseg_quant.tasks.registry import task_for
from pdseg_quant.tasks.retrieval import CENTRES

LABEL = np.array([0, 0, 1, 1, 3, 3])


def task_with(**settings):
    sizes = {
        "TRAIN_CROP_SIZE": (8, 8),
        "EVAL_CROP_SIZE": (8, 8),
        "DATASET": {"NUM_CLASSES": 4},
        "BATCH_SIZE": 6,
    }
    return task_for(load_config(None, sizes | settings))


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def smoothed_cross_entropy(scores, smoothing=0.1):
    surprise = -np.log(softmax(scores))
    return np.mean(
        (1 - smoothing) * surprise[np.arange(len(LABEL)), LABEL] + smoothing * surprise.mean(axis=1)
    )


def unit(vectors, axis=1):
    return vectors / np.linalg.norm(vectors, axis=axis, keepdims=True)


def assert_matches(results, oracle, *inputs):
    loss, *gradients = results
    assert loss == pytest.approx(oracle(*inputs), rel=1e-4)
    for index, gradient in enumerate(gradients):
        expected = numerical_gradient(
            lambda x, i=index: oracle(*inputs[:i], x, *inputs[i + 1 :]), inputs[index]
        )
        np.testing.assert_allclose(gradient, expected, atol=1e-4)


@pytest.mark.parametrize(("task", "segments"), [("classification", 1), ("video", 3)])
def test_cross_entropy_is_smoothed_weighted_and_of_a_clips_mean(task, segments):
    job = task_with(TASK=task, SOLVER={"LABEL_SMOOTHING": 0.1, "LOSS_WEIGHT": {"SOFTMAX_LOSS": 2}})
    scores = normal(6 * segments, 4)
    results = run(
        lambda heads, labels: job.objective(heads, labels[0], {}, None).terms["softmax_loss"],
        [scores],
        [LABEL],
    )
    assert_matches(
        results, lambda x: 2 * smoothed_cross_entropy(x.reshape(6, segments, 4).mean(axis=1)), scores
    )


@pytest.mark.parametrize(
    ("name", "with_margin"),
    [
        ("softmax_loss", lambda angle: np.cos(angle)),
        ("cos_margin_loss", lambda angle: np.cos(angle) - 0.5),
        (
            "arc_margin_loss",
            lambda a: np.where(a + 0.5 < np.pi, np.cos(a + 0.5), np.cos(a) - 0.5 * np.sin(0.5)),
        ),
    ],
)
def test_margin_heads(name, with_margin):
    job = task_with(
        TASK="retrieval", SOLVER={"LOSS": name, "MARGIN": 0.5, "MARGIN_SCALE": 4, "LABEL_SMOOTHING": 0.1}
    )
    embeddings, centres = normal(6, 5), normal(5, 4, seed=1)
    embeddings[0] = 0.1 * embeddings[0] - centres[:, 0]  # so far from its own that the margin passes π

    def oracle(embeddings, centres):
        cosines, own = unit(embeddings) @ unit(centres, 0), (np.arange(6), LABEL)
        cosines[own] = with_margin(np.arccos(cosines[own]))
        return smoothed_cross_entropy(4 * cosines)

    def build(heads, labels):
        return job.objective(heads[:1], labels[0], {CENTRES: heads[1]}, None).terms[name]

    assert_matches(run(build, [embeddings, centres], [LABEL]), oracle, embeddings, centres)


def test_the_triplet_loss_mines_the_hardest_pairs():
    job = task_with(TASK="retrieval", SOLVER={"LOSS": "triplet_loss"}, RETRIEVAL={"IMAGES_PER_IDENTITY": 2})

    def oracle(embeddings):
        apart = [np.linalg.norm(unit(embeddings) - anchor, axis=1) for anchor in unit(embeddings)]
        return np.mean(
            [
                max(0, d[own == LABEL].max() - d[own != LABEL].min() + 0.3)
                for d, own in zip(apart, LABEL, strict=True)
            ]
        )

    embeddings = normal(6, 5)
    results = run(
        lambda heads, labels: job.objective(heads, labels[0], {}, None).terms["triplet_loss"],
        [embeddings],
        [LABEL],
    )
    assert results[0] > 0
    assert_matches(results, oracle, embeddings)


def kl(first, second):
    return (first * np.log(first / second)).sum(axis=1).mean()


@pytest.mark.parametrize("shape", [(3, 5), (2, 4, 3, 2)])
def test_the_divergences_and_their_gradients_follow_the_formulas(shape):
    own, other = 3 * normal(*shape), 3 * normal(*shape, seed=1)
    count, feed = own.size / shape[1], [other.astype(np.float32)]

    loss, gradient = run(lambda heads, others: kl_divergence(heads[0], others[0], 4.0), [own], feed)
    ours, theirs = softmax(own / 4), softmax(other / 4)
    assert loss == pytest.approx(16 * kl(theirs, ours), rel=1e-4)
    np.testing.assert_allclose(gradient, 4 * (ours - theirs) / count, atol=1e-6)

    loss, gradient = run(lambda heads, others: js_divergence(heads[0], others[0]), [own], feed)
    ours, theirs = softmax(own), softmax(other)
    middle = (ours + theirs) / 2
    assert loss == pytest.approx((kl(ours, middle) + kl(theirs, middle)) / 2, rel=1e-4)
    slope = np.log(ours / middle) / 2
    np.testing.assert_allclose(
        gradient, ours * (slope - (ours * slope).sum(axis=1, keepdims=True)) / count, atol=1e-6
    )


def test_embeddings_that_differ_by_a_rotation_teach_each_other_nothing():
    job, embeddings = task_with(TASK="retrieval"), normal(6, 5)
    rotated = embeddings @ np.linalg.qr(normal(5, 5, seed=1))[0]
    same, different = (
        run(
            lambda own, other: kl_divergence(*map(job.soft_scores, own + other)),
            [embeddings],
            [x.astype(np.float32)],
        )[0]
        for x in (rotated, normal(6, 5, seed=2))
    )
    assert abs(same) < 1e-4 and different > 1
