import numpy as np
import pytest

from pdseg_quant.data.preprocessing import Preprocessing
from pdseg_quant.tasks.tiling import predict_scores

PREPROCESSING = Preprocessing("stepscaling", (8, 8), 8, (20, 20), (0.5,) * 3, (0.5,) * 3, False, "rgb")


@pytest.mark.parametrize("size", [(5, 7), (16, 12), (17, 12), (53, 9), (40, 41)])
@pytest.mark.parametrize("overlap", [0, 0.25, 0.9])
def test_tiles_of_a_pointwise_network_give_the_whole_images_scores(size, overlap):
    image = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)
    shapes = set()

    def run(batch):
        shapes.add(batch.shape)
        return batch.transpose(0, 3, 1, 2).astype(np.float32)

    scores = predict_scores(run, image, PREPROCESSING, (16, 12), overlap)

    np.testing.assert_allclose(scores, image.transpose(2, 0, 1), rtol=1e-5)
    assert shapes == {(1, 12, 16, 3)}


def test_overlap_hides_what_a_tile_gets_wrong_at_its_edges():
    def run(batch):
        scores = np.ones((1, 1, *batch.shape[1:3]), np.float32)
        scores[..., [0, -1]] = -1
        return scores

    image = np.zeros((12, 48, 3), np.uint8)
    wrong = [
        (predict_scores(run, image, PREPROCESSING, (16, 12), each)[0, 0] < 0).sum() for each in (0, 0.25)
    ]
    assert wrong == [6, 2]
