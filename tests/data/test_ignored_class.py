import numpy as np
import pytest
from sklearn.metrics import jaccard_score

from pdseg_quant.metrics.pixels import PixelTally


def test_an_ignored_class_counts_in_no_mean_and_legacys_figure_is_shown_too():
    rng = np.random.default_rng(0)
    label = rng.integers(5, size=(20, 30), dtype=np.uint8)
    scores = rng.normal(size=(5, 20, 30)) + 2 * (label == np.arange(5)[:, None, None])
    tally, scored = PixelTally(5, 0), label != 0
    tally.add(scores, {"label": label})
    expected = jaccard_score(label[scored], scores.argmax(0)[scored], labels=range(1, 5), average="macro")
    assert tally.figures()["mIoU"] == pytest.approx(expected)
    assert f"{expected:.4f}" in tally.summary()[-1]
    assert f"{expected * 4 / 5:.4f}" in tally.summary()[-1]
