import numpy as np
import pytest
from sklearn.metrics import jaccard_score, log_loss, top_k_accuracy_score
from support.datasets import data_config, labelled_config

from pdseg_quant.metrics.tally import figure_names, new_tally


def over_two_ranks(cfg, scores, labels):
    first, second = new_tally(cfg), new_tally(cfg)
    for index, (score, label) in enumerate(zip(scores, labels, strict=True)):
        (second if index % 3 else first).add(score, {"label": label})
    first.merge(second.state())
    return first.figures()


def softmax(scores):
    return np.exp(scores) / np.exp(scores).sum(axis=-1, keepdims=True)


def test_top_k_and_loss_are_scikit_learns_and_skip_the_unlabelled():
    rng = np.random.default_rng(0)
    scores, labels = rng.normal(size=(100, 8)), rng.integers(-1, 8, 100)
    figures = over_two_ranks(labelled_config("", classes=8), scores, labels)
    scores, labels = scores[labels >= 0], labels[labels >= 0]
    expected = {f"top{k}": top_k_accuracy_score(labels, scores, k=k) for k in (1, 5)}
    assert figures == pytest.approx({"loss": log_loss(labels, softmax(scores)), **expected})


def test_ties_go_to_the_lower_class_as_in_argmax():
    cfg, rng = labelled_config("", classes=8), np.random.default_rng(0)
    scores, labels = rng.integers(3, size=(200, 8)), rng.integers(8, size=200)
    assert over_two_ranks(cfg, scores, labels)["top1"] == np.mean(scores.argmax(axis=1) == labels)
    assert over_two_ranks(cfg, np.zeros((8, 8)), range(8))["top5"] == 5 / 8
    assert over_two_ranks(cfg, np.full((8, 8), np.nan), range(8))["top5"] == 0


def test_pixel_figures_are_scikit_learns():
    rng = np.random.default_rng(0)
    scores, labels = rng.normal(size=(4, 3, 5, 6)), rng.choice(np.uint8([0, 1, 2, 255]), (4, 5, 6))
    figures = over_two_ranks(data_config("", {"DATASET.NUM_CLASSES": 3}), scores, labels)
    scores, labels = scores.transpose(0, 2, 3, 1)[labels != 255], labels[labels != 255]
    assert figures["loss"] == pytest.approx(log_loss(labels, softmax(scores)))
    assert figures["mIoU"] == pytest.approx(jaccard_score(labels, scores.argmax(axis=1), average="macro"))


def test_the_figures_are_known_before_any_sample():
    cfg = labelled_config("", {"RETRIEVAL.RECALL_AT": [2, 1]}, "retrieval")
    assert figure_names(cfg) == ["recall@2", "recall@1", "mAP"]
    assert new_tally(cfg).headline == "recall@2"
