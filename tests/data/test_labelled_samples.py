from collections import Counter
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from support.datasets import data_config, labelled_config, photo, save

from pdseg_quant.data.augmentation import ImageAugmentation
from pdseg_quant.data.preprocessing import Preprocessing
from pdseg_quant.data.reader import read_batches
from pdseg_quant.data.sampler import random_stream, training_batches
from pdseg_quant.data.samples import eval_samples, train_samples
from pdseg_quant.data.synthetic import write_classes
from pdseg_quant.errors import UserError

# Each pixel holds its own column and row.
COORDINATES = np.dstack([*np.meshgrid(np.arange(200), np.arange(100)), np.zeros((100, 200))]).astype(np.uint8)


def crops(image, count, overrides):
    augment = ImageAugmentation(labelled_config("", overrides), (255, 255, 255))
    return [augment(image[None], random_stream(0, index))[0] for index in range(count)]


def test_evaluation_resizes_the_short_side_and_takes_the_centre():
    preprocessing = Preprocessing.from_config(labelled_config("", {"EVAL_CROP_SIZE": (28, 28)}))
    image = photo(width=192, height=128)
    expected = cv2.resize(image, (48, 32), interpolation=cv2.INTER_AREA)[2:30, 10:38]
    np.testing.assert_array_equal(preprocessing.resize(image), expected)
    assert preprocessing.resize(photo(width=1, height=5000)).shape == (28, 28, 3)
    assert Preprocessing.from_dict(preprocessing.to_dict()) == preprocessing


def test_a_resized_crop_keeps_its_share_of_the_area_and_nearly_its_shape():
    found = crops(COORDINATES, 200, {"AUG.MIN_CROP_AREA": 0.2, "TRAIN_CROP_SIZE": (200, 100)})
    widths, heights = np.array([np.ptp(crop[..., :2], axis=(0, 1)) + 1.0 for crop in found]).T
    shares, stretches = widths * heights / 20_000, widths / heights / 2
    assert 0.19 < shares.min() < 0.25 and shares.max() > 0.85
    assert 0.73 < stretches.min() < 0.8 and 1.25 < stretches.max() < 1.36
    assert 70 < sum(crop[0, 0, 0] > crop[0, -1, 0] for crop in found) < 130  # mirrored


def test_pad_and_crop_shifts_by_every_offset_up_to_the_padding():
    image, overrides = COORDINATES[:16, :16], {"AUG.AUG_METHOD": "padcrop", "AUG.CROP_PADDING": 1}
    padded = np.pad(image, ((1, 1), (1, 1), (0, 0)), constant_values=255)
    expected = {padded[y : y + 16, x : x + 16].tobytes() for y in range(3) for x in range(3)}
    assert {crop.tobytes() for crop in crops(image, 100, {**overrides, "AUG.MIRROR": False})} == expected


def test_the_frames_of_a_clip_all_change_in_one_way():
    rich = {"AUG.RICH_CROP.ENABLE": True, "AUG.RICH_CROP.BLUR": True, "AUG.FLIP": True}
    augment = ImageAugmentation(labelled_config("", rich, "video"), (0, 0, 0))
    clips = [augment(np.stack([photo()] * 3), random_stream(seed)) for seed in range(10)]
    assert all((clip[0] == frame).all() for clip in clips for frame in clip)
    assert len({clip[0].tobytes() for clip in clips}) == 10


def test_a_sample_depends_on_its_ticket_alone(tmp_path):
    write_classes(tmp_path, train=8, val=1, size=16)
    cfg = labelled_config(tmp_path, {"BATCH_SIZE": 4, "AUG.AUG_METHOD": "padcrop"})
    samples = train_samples(cfg)
    tickets = [batch for epoch in (1, 2) for batch in training_batches(cfg, samples, epoch)]
    batches = read_batches(samples, tickets, workers=2, processes=False, buffer=64)
    for wanted, batch in zip(tickets, batches, strict=True):
        fresh = train_samples(cfg)
        np.testing.assert_array_equal(batch["image"], [fresh.load(*ticket)["image"] for ticket in wanted])
        assert batch["label"].tolist() == [index % 4 for _, index in wanted]
    assert (batch["image"].dtype, batch["label"].dtype) == (np.float32, np.int64)


def test_retrieval_samples_are_the_gallery_and_then_the_queries(tmp_path):
    save(tmp_path / "a.png", photo())
    (tmp_path / "gallery.txt").write_text("a.png 900 x\na.png 901 y\na.png 901")
    (tmp_path / "query.txt").write_text("a.png 901 y")
    samples = eval_samples(labelled_config(tmp_path, task="retrieval"))
    (batch,) = read_batches(samples, [[(0, i) for i in range(4)]], workers=1, processes=False, buffer=4)
    assert batch["label"].tolist() == [900, 901, 901, 901]
    assert batch["is_query"].tolist() == [False, False, False, True]
    x, y, absent, query = batch["unique_id"]
    assert x != y == query and absent == -1


def test_an_unlabelled_segmentation_image_has_every_pixel_ignored(tmp_path):
    save(tmp_path / "a.png", photo())
    (tmp_path / "train.txt").write_text("a.png")
    assert (train_samples(data_config(tmp_path, {"DISTILL.WEIGHT": 1})).load(1, 0)["label"] == 255).all()


class Identities(SimpleNamespace):
    def __len__(self):
        return len(self.labels)


def identity_batches(labels, epoch=1, rank=0, ranks=1, batch_size=12):
    cfg = labelled_config("", {"BATCH_SIZE": batch_size, "RETRIEVAL.IMAGES_PER_IDENTITY": 3}, "retrieval")
    return np.array(training_batches(cfg, Identities(labels=labels), epoch, rank, ranks))[..., 1]


def test_each_rank_gets_whole_identities_of_one_global_batch():
    labels = np.repeat(np.arange(7), [1, 2, 3, 9, 10, 20, 30])
    batches = identity_batches(labels)
    assert batches.shape == (len(labels) // 12, 12)
    assert all(list(Counter(labels[batch]).values()) == [3] * 4 for batch in batches)
    assert all(len(set(run)) == 3 for run in batches.reshape(-1, 3) if labels[run[0]] >= 2)
    halves = [identity_batches(labels, rank=rank, ranks=2) for rank in (0, 1)]
    np.testing.assert_array_equal(np.hstack(halves), batches)
    assert (labels[halves[1]].reshape(-1, 3).std(axis=1) == 0).all()
    assert (identity_batches(labels, epoch=2) != batches).any()


def test_an_epoch_of_equal_identities_holds_every_image_once():
    assert sorted(identity_batches(np.arange(48) % 8).ravel()) == list(range(48))


@pytest.mark.parametrize(("ranks", "batch_size", "message"), [(2, 9, "multiple of 6"), (1, 15, "list has 4")])
def test_batches_that_cannot_be_made_are_refused(ranks, batch_size, message):
    with pytest.raises(UserError, match=message):
        identity_batches(np.arange(40) % 4, ranks=ranks, batch_size=batch_size)


@pytest.mark.parametrize(
    ("task", "overrides", "message"),
    [
        ("segmentation", {"DATASET.NUM_CLASSES": 256}, "255 for segmentation"),
        ("segmentation", {"AUG.AUG_METHOD": "padcrop"}, "not for TASK segmentation"),
        ("video", {"AUG.AUG_METHOD": "stepscaling"}, "not for TASK video"),
        ("classification", {"AUG.FIX_RESIZE_SIZE": (8, 8)}, "no effect on classification"),
        ("retrieval", {"DATASET.VAL_FILE_LIST": "val.txt"}, "no effect on retrieval"),
        ("retrieval", {"RETRIEVAL.IMAGES_PER_IDENTITY": 4}, "must be a multiple"),
    ],
)
def test_a_key_that_cannot_have_its_effect_is_refused(task, overrides, message):
    with pytest.raises(UserError, match=message):
        labelled_config("", overrides, task)
