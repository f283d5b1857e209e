"""Tiles: their blend, the memory that it takes, and the sizes that a network is padded to."""

import math
import tracemalloc

import numpy as np
import pytest
from support.graphs import Builder

from pdseg_quant.data.preprocessing import Preprocessing
from pdseg_quant.graph.core import INPUT
from pdseg_quant.tasks import tiling
from pdseg_quant.tasks.predictions import Masks
from pdseg_quant.tasks.sides import size_multiple

PREPROCESSING = Preprocessing("stepscaling", (8, 8), 8, (20, 20), (0.5,) * 3, (0.5,) * 3, False, "rgb")
TILE = (16, 12)


def scores_of(run, image, overlap, classes=3):
    scores = np.full((classes, *image.shape[:2]), np.nan, np.float32)
    for part in Masks(PREPROCESSING, classes, TILE, overlap).parts(run, [image]):
        assert np.isnan(scores[:, *part.window]).all()
        scores[:, *part.window] = part.scores[0]
    return scores


def noise(size):
    return np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)


@pytest.mark.parametrize("size", [(5, 7), (16, 12), (17, 12), (53, 9), (40, 41)])
@pytest.mark.parametrize("overlap", [0, 0.25, 0.9])
def test_tiles_of_a_pointwise_network_give_the_whole_images_scores(size, overlap):
    image, shapes = noise(size), set()

    def run(batch):
        shapes.add(batch.shape)
        return batch.transpose(0, 3, 1, 2).astype(np.float32)

    np.testing.assert_allclose(scores_of(run, image, overlap), image.transpose(2, 0, 1), rtol=1e-5)
    assert shapes == {(1, 12, 16, 3)}


def test_overlap_hides_what_a_tile_gets_wrong_at_its_edges():
    def run(batch):
        scores = np.ones((1, 1, *batch.shape[1:3]), np.float32)
        scores[..., [0, -1]] = -1
        return scores

    image = np.zeros((12, 48, 3), np.uint8)
    assert [(scores_of(run, image, each, classes=1)[0, 0] < 0).sum() for each in (0, 0.25)] == [6, 2]


@pytest.mark.parametrize("band_bytes", [1, 2000, 1 << 30])
@pytest.mark.parametrize("overlap", [0, 0.25, 0.6, 0.9])
def test_strips_give_the_blend_of_the_whole_image_to_the_last_bit(monkeypatch, band_bytes, overlap):
    def run(batch):  # each tile has its own opinion of a pixel
        return np.sin(batch.transpose(0, 3, 1, 2) + np.float32(batch.sum() % 97), dtype=np.float32)

    def starts(length, tile):
        count = math.ceil((length - tile) / max(1, int(tile * (1 - overlap)))) + 1
        return [round(start) for start in np.linspace(0, length - tile, count)]

    image = noise((75, 31))
    trust = np.float32(np.outer(*([min(i + 1, side - i) for i in range(side)] for side in TILE[::-1])))
    total, weight = np.zeros((3, 31, 75), np.float32), np.zeros((31, 75), np.float32)
    for top in starts(31, 12):
        for left in starts(75, 16):
            window = np.s_[top : top + 12, left : left + 16]
            total[:, *window] += run(image[window][None])[0] * trust
            weight[window] += trust
    monkeypatch.setattr(tiling, "_BAND_BYTES", band_bytes)
    np.testing.assert_array_equal(scores_of(run, image, overlap), total / weight)


@pytest.mark.parametrize("size", [(300, 1600), (1600, 300)])
def test_the_scores_held_do_not_grow_with_the_image(monkeypatch, size):
    monkeypatch.setattr(tiling, "_BAND_BYTES", 2**20)
    masks, image = Masks(PREPROCESSING, 50, (64, 64)), noise(size)
    tracemalloc.start()
    try:
        masks.predict(lambda batch: np.ones((1, 50, 64, 64), np.float32), [image])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 5 * 2**20  # all the scores would take 92 MB, and a band across the image 6 MB


def u_shaped(levels, shrink, size, factor=(2.0, 2.0)):
    net = Builder(size=size)
    x, skips = INPUT, []
    for _ in range(levels):
        skips.append(x)
        x = shrink(net, x)
    for skip in reversed(skips):
        x = net.op("concat", net.resize(x, factor=factor), skip, axis=1)
    return net.graph()


def strided(net, x):
    return net.conv(x, 2, stride=2)


def test_the_multiple_is_that_of_the_deepest_skip():
    assert size_multiple(u_shaped(4, strided, (32, 48)), (32, 48)) == (16, 16)
    assert size_multiple(u_shaped(2, lambda net, x: net.pool("max_pool", x), (8, 8)), (8, 8)) == (4, 4)
    by_three = u_shaped(1, lambda net, x: net.pool("max_pool", x, 3, 3), (9, 9), (3.0, 3.0))
    assert size_multiple(by_three, (9, 9)) == (3, 3)


def test_scores_must_keep_the_images_size():
    def multiple(**target):
        net = Builder(size=(16, 16))
        net.resize(net.pool("max_pool", INPUT, 8, 8), **target)
        return size_multiple(net.graph(), (16, 16))

    assert multiple(like=INPUT) == (1, 1)
    assert multiple(factor=(8.0, 8.0)) == (8, 8)
    assert multiple(size=(16, 16)) is None
