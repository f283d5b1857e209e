import numpy as np
import pytest
from sklearn import metrics

from pdseg_quant.metrics.confusion import ConfusionMatrix


@pytest.mark.parametrize(("classes", "present"), [(2, 2), (11, 9), (200, 200)])
def test_scores_match_scikit_learn(classes, present):
    rng = np.random.default_rng(classes)
    label = rng.integers(0, present, (3, 40, 50)).astype(np.uint8)
    guess = rng.integers(1, present, label.shape).astype(np.uint8)
    prediction = np.where(rng.random(label.shape) < 0.6, label, guess)
    label[rng.random(label.shape) < 0.1] = 255
    matrix = ConfusionMatrix(classes, 255)
    for pair in zip(prediction, label, strict=True):
        matrix.add(*pair)

    scored = label[label != 255], prediction[label != 255]
    every_class = {"labels": range(classes), "zero_division": 0}
    np.testing.assert_array_equal(matrix.counts, metrics.confusion_matrix(*scored, labels=range(classes)))
    assert matrix.accuracy == pytest.approx(metrics.accuracy_score(*scored))
    assert matrix.kappa == pytest.approx(metrics.cohen_kappa_score(*scored))
    assert matrix.mean_iou == pytest.approx(metrics.jaccard_score(*scored, average="macro", **every_class))
    assert matrix.iou == pytest.approx(metrics.jaccard_score(*scored, average=None, **every_class))
    assert matrix.precision == pytest.approx(metrics.precision_score(*scored, average=None, **every_class))
    assert matrix.recall == pytest.approx(metrics.recall_score(*scored, average=None, **every_class))


def test_kappa_survives_a_trillion_pixels():
    matrix = ConfusionMatrix(2, 255)
    matrix.counts = np.array([[4, 1], [1, 4]]) * 10**11
    assert matrix.kappa == pytest.approx(0.6)


def test_nothing_scored_gives_zeros():
    matrix = ConfusionMatrix(3, 255)
    matrix.add(np.zeros(4, np.int64), np.full(4, 255, np.uint8))
    assert (matrix.accuracy, matrix.mean_iou, matrix.kappa) == (0, 0, 0)


def test_a_prediction_that_is_no_class_is_not_counted_as_another():
    with pytest.raises(ValueError, match="invalid entry"):
        ConfusionMatrix(2, 255).add(np.array([2]), np.array([0]))
