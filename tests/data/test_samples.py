import pickle

import numpy as np
import pytest
import yaml
from support.datasets import data_config, photo, save, stripes, write_pairs

from pdseg_quant.data.augmentation import Augmentation
from pdseg_quant.data.preprocessing import Preprocessing
from pdseg_quant.data.sampler import epoch_batches
from pdseg_quant.data.samples import EvalSamples, TrainSamples

RICH = {"AUG.RICH_CROP.ENABLE": True, "AUG.RICH_CROP.BLUR": True, "AUG.FLIP": True}
JITTERS = [f"AUG.RICH_CROP.{kind}_JITTER_RATIO" for kind in ("BRIGHTNESS", "SATURATION", "CONTRAST")]
STILL = dict.fromkeys(
    [*JITTERS, "AUG.RICH_CROP.MAX_ROTATION", "AUG.RICH_CROP.MIN_AREA_RATIO", "AUG.MIRROR"], 0
)
IMAGENET = {"MEAN": [0.485, 0.456, 0.406], "STD": [0.229, 0.224, 0.225], "AUG.TO_RGB": True}


def augmented(overrides, image, mask, times=60):
    augment = Augmentation(data_config(".", overrides), (128,) * image.shape[2])
    return [augment(image, mask, np.random.default_rng(seed)) for seed in range(times)]


def test_a_sample_depends_on_seed_epoch_and_index_alone(tmp_path):
    write_pairs(tmp_path, [stripes([0, 1])] * 2)
    samples = TrainSamples(data_config(tmp_path, RICH))
    first = samples.load(3, 1)["image"]
    assert not np.array_equal(samples.load(4, 1)["image"], first)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(samples)).load(3, 1)["image"], first)
    reseeded = TrainSamples(data_config(tmp_path, RICH | {"SEED": 1}))
    assert not np.array_equal(reseeded.load(3, 1)["image"], first)


@pytest.mark.parametrize(("image_type", "channels"), [("rgb", 3), ("gray", 3), ("rgba", 4)])
def test_every_image_type_passes_the_rich_crop(tmp_path, image_type, channels):
    save(tmp_path / "a.png", np.dstack((photo(), photo(1)[..., 0])))
    save(tmp_path / "b.png", stripes([0, 1]))
    (tmp_path / "train.txt").write_text("a.png b.png")
    cfg = data_config(tmp_path, RICH | {"DATASET.IMAGE_TYPE": image_type, "TRAIN_CROP_SIZE": (10, 30)})
    sample = TrainSamples(cfg).load(1, 0)
    assert (sample["image"].shape, sample["image"].dtype) == ((channels, 30, 10), np.float32)
    assert (sample["label"].shape, sample["label"].dtype) == ((30, 10), np.uint8)


@pytest.mark.parametrize("method", ["unpadding", "stepscaling", "rangescaling"])
def test_image_and_mask_move_together(method):
    mask = np.kron([[0, 1, 1], [0, 0, 1]], np.ones((100, 100))).astype(np.uint8)
    settings = {"AUG.AUG_METHOD": method, "AUG.FIX_RESIZE_SIZE": (150, 120), "TRAIN_CROP_SIZE": (200, 160)}
    for image, label in augmented(
        RICH | settings | dict.fromkeys(JITTERS, 0), np.dstack([mask * 255] * 3), mask
    ):
        seen = np.array([0, 255, 1])[np.digitize(image[..., 0], [64, 192])]
        assert (seen == label).mean() > 0.94


@pytest.mark.parametrize(
    ("settings", "widths"),
    [
        ({"AUG.AUG_METHOD": "unpadding", "AUG.FIX_RESIZE_SIZE": (9, 30)}, {9}),
        ({"AUG.AUG_METHOD": "stepscaling"}, {12, 18, 24, 30, 36, 42, 48}),
        ({"AUG.AUG_METHOD": "stepscaling", "AUG.SCALE_STEP_SIZE": 0.6}, {12, 30, 48}),
        (
            {"AUG.AUG_METHOD": "stepscaling", "AUG.SCALE_STEP_SIZE": 0, "AUG.MAX_SCALE_FACTOR": 0.6},
            {12, 13, 14},
        ),
        (
            {"AUG.AUG_METHOD": "rangescaling", "AUG.MIN_RESIZE_VALUE": 30, "AUG.MAX_RESIZE_VALUE": 32},
            {30, 31, 32},
        ),
    ],
)
def test_resizing_draws_the_legacy_sizes(settings, widths):
    results = augmented(settings | {"TRAIN_CROP_SIZE": (50, 40)}, photo(), stripes([0]))
    assert {int((label[0] == 0).sum()) for _, label in results} == widths


@pytest.mark.parametrize(("ratio", "chance"), [(0, 0), (0.3, 1 / 3), (0.5, 0.5), (0.6, 1)])
def test_flips_have_the_legacy_chance(ratio, chance):
    results = augmented(STILL | {"AUG.FLIP": True, "AUG.FLIP_RATIO": ratio}, photo(), stripes([0]), 2000)
    flipped = [np.array_equal(image, photo()[::-1]) for image, _ in results]
    assert np.mean(flipped) == pytest.approx(chance, abs=0.05)


@pytest.mark.parametrize("key", JITTERS)
def test_jitter_blends_towards_black_grey_or_mean_grey(key):
    source = photo() // 4 + 90
    grey = (source @ (0.114, 0.587, 0.299))[..., None]
    direction = dict(zip(JITTERS, (0, grey, grey.mean()), strict=True))[key] - source.astype(float)
    amounts = []
    for image, _ in augmented(STILL | {"AUG.RICH_CROP.ENABLE": True, key: 0.4}, source, stripes([0])):
        amounts.append(((image - source.astype(float)) * direction).sum() / (direction**2).sum())
        np.testing.assert_allclose(image, source + amounts[-1] * direction, atol=1)
    assert (min(amounts), max(amounts)) == pytest.approx((-0.4, 0.4), abs=0.05)


def test_rotation_keeps_the_corners():
    settings = {"AUG.RICH_CROP.ENABLE": True, "AUG.RICH_CROP.MAX_ROTATION": 90, "TRAIN_CROP_SIZE": (40, 40)}
    areas = [(label == 1).sum() for _, label in augmented(STILL | settings, photo(), stripes([1]))]
    np.testing.assert_allclose(areas, 24 * 16, rtol=0.05)


@pytest.mark.parametrize(
    ("method", "shape"), [("unpadding", (7, 9)), ("stepscaling", (16, 24)), ("rangescaling", (8, 12))]
)
def test_evaluation_only_resizes(tmp_path, method, shape):
    write_pairs(tmp_path, [], [stripes([0, 1])])
    settings = {"AUG.AUG_METHOD": method, "AUG.FIX_RESIZE_SIZE": (9, 7), "AUG.INF_RESIZE_VALUE": 12}
    sample = EvalSamples(data_config(tmp_path, settings)).load(0, 0)
    assert (sample["image"].shape, sample["label"].shape) == ((*shape, 3), shape)


def test_normalizing_reverses_channels_and_takes_padding_to_zero():
    preprocessing = Preprocessing.from_config(data_config(".", IMAGENET))
    normalized = preprocessing.normalize(preprocessing.pad(photo(), (10, 20)))
    expected = (photo()[..., ::-1] / 255 - IMAGENET["MEAN"]) / IMAGENET["STD"]
    assert normalized.shape == (3, 20, 24)
    np.testing.assert_allclose(normalized[:, :16], expected.transpose(2, 0, 1), atol=1e-6)
    np.testing.assert_allclose(normalized[:, 16:], 0, atol=0.01)


def test_preprocessing_survives_yaml():
    preprocessing = Preprocessing.from_config(data_config(".", IMAGENET))
    assert Preprocessing.from_dict(yaml.safe_load(yaml.safe_dump(preprocessing.to_dict()))) == preprocessing


def test_ranks_take_slices_of_the_same_shuffled_batches():
    whole = epoch_batches(22, 4, seed=5, epoch=2)
    halves = [epoch_batches(22, 4, seed=5, epoch=2, rank=rank, ranks=2) for rank in (0, 1)]
    assert [left + right for left, right in zip(*halves, strict=True)] == whole
    assert len({ticket for batch in whole for ticket in batch}) == 20
    orders = {str([i for _, i in epoch_batches(22, 22, *key)[0]]) for key in ((5, 2), (5, 3), (6, 2))}
    assert len(orders) == 3
    assert epoch_batches(3, 4, seed=5, epoch=2) == []
