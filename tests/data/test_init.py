import argparse
import json

import cv2
import numpy as np
import pytest
from PIL import Image
from support.datasets import photo, save, stripes, write_pairs

from pdseg_quant.cli import init
from pdseg_quant.config import load_config
from pdseg_quant.data.check import check_dataset
from pdseg_quant.data.records import class_names
from pdseg_quant.data.samples import EvalSamples, TrainSamples, train_samples
from pdseg_quant.data.synthetic import write_classes, write_clips, write_identities
from pdseg_quant.errors import UserError


@pytest.fixture
def data(tmp_path):
    return tmp_path / "my data: 数据"


def run_init(folder, out, seed=0):
    init.run(argparse.Namespace(folder=folder, out=out, seed=seed))


def started(folder, out):
    """The config that init writes, once it has passed the check and given samples."""
    run_init(folder, out)
    cfg = load_config(out / "config.yaml")
    assert check_dataset(cfg, ["train", "val"]).errors == []
    train = TrainSamples(cfg)
    assert train.load(1, 0)["label"].shape == cfg.TRAIN_CROP_SIZE[::-1]
    assert np.less_equal(EvalSamples(cfg).load(0, 0)["label"].shape[::-1], cfg.EVAL_CROP_SIZE).all()
    assert 300 <= len(train) // cfg.BATCH_SIZE * cfg.SOLVER.NUM_EPOCHS < 400
    return cfg


def lines(out, split):
    return (out / f"{split}.txt").read_text(encoding="utf-8").splitlines()


def write(folder, image, mask, indices=range(5), values=(0, 1)):
    for index in indices:
        save(folder / image.format(index), photo(index))
        save(folder / mask.format(index), stripes(values))
    return [f"{image.format(index)} {mask.format(index)}" for index in indices]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{}.png", "masks/{}.png"),
        ("Segmentation/Image/IMG {}.JPG", "Segmentation/Ground Truth/IMG {}.png"),
        ("原图/图{}.bmp", "标注/图{}.bmp"),
        ("{}.jpg", "{}.png"),
        ("{}.tif", "{}_mask.tif"),
        ("tiles/{}_sat.jpg", "tiles/{}_mask.png"),
        ("case{}/image.png", "case{}/label.png"),
        ("img/image{}.png", "ann/mask{}.png"),
        ("VOC2012/JPEGImages/{}.jpg", "VOC2012/SegmentationClass/{}.png"),
    ],
)
def test_images_find_their_masks(data, tmp_path, image, mask):
    pairs = write(data, image, mask)
    (data / "._0.jpg").write_text("left by macOS")
    before = set(data.rglob("*"))
    cfg = started(data, tmp_path / "out")
    assert sorted(lines(tmp_path / "out", "train") + lines(tmp_path / "out", "val")) == pairs
    assert len(lines(tmp_path / "out", "val")) == 1
    assert (data.name, 2, None) == (cfg.RECIPE, cfg.DATASET.NUM_CLASSES, cfg.DATASET.LABEL_MAP)
    assert set(data.rglob("*")) == before


@pytest.mark.parametrize(
    ("image", "mask", "held_out"),
    [
        ("S/images/{}.jpg", "S/labels/{}.png", "valid"),
        ("img_dir/S/{}.png", "ann_dir/S/{}.png", "val"),
        ("S_images/{}.png", "S_masks/{}.png", "test"),
        ("S/{}.png", "Sannot/{}.png", "val"),
    ],
)
def test_split_folders_are_respected(data, tmp_path, image, mask, held_out):
    pairs = [write(data, image.replace("S", s), mask.replace("S", s), range(2)) for s in ("train", held_out)]
    started(data, tmp_path)
    assert [lines(tmp_path, "train"), lines(tmp_path, "val")] == pairs


def test_own_lists_and_class_names_are_respected(data, tmp_path):
    write_pairs(data, [stripes([0, 255])] * 2, [stripes([0, 255])] * 3)
    (data / "labels.txt").write_bytes("\ufeffno\r\n裂缝: #1\r\n\r\n".encode())
    cfg = started(data, tmp_path)
    assert lines(tmp_path, "val") == lines(data, "val")
    assert (cfg.DATASET.CLASS_NAMES, cfg.DATASET.LABEL_MAP) == (["no", "裂缝: #1"], [[0, 0], [255, 1]])


def test_voc_image_sets_are_respected(data, tmp_path):
    pairs = write(data, "JPEGImages/{}.jpg", "SegmentationClass/{}.png", values=(0, 1, 255))
    write(data, "JPEGImages/{}.jpg", "SegmentationObject/{}.png")
    (data / "ImageSets/Segmentation").mkdir(parents=True)
    for split, ids in (("train", "0\r\n1\r\n"), ("val", "2\n3"), ("test", "")):
        (data / f"ImageSets/Segmentation/{split}.txt").write_text(ids)
    cfg = started(data, tmp_path)
    assert (lines(tmp_path, "train"), lines(tmp_path, "val")) == (pairs[:2], pairs[2:4])
    assert (cfg.DATASET.NUM_CLASSES, cfg.DATASET.LABEL_MAP) == (2, None)


def test_cityscapes_gets_its_nineteen_classes(data, tmp_path):
    for split in ("train", "val", "test"):
        for kind in ("color", "instanceIds", "labelIds"):
            image, mask = (
                f"leftImg8bit/{split}/ulm/{split}{{}}_leftImg8bit.png",
                f"{split}{{}}_gtFine_{kind}.png",
            )
            write(data, image, f"gtFine/{split}/ulm/{mask}", [0], (4, 7, 26, 33))
    cfg = started(data, tmp_path)
    assert np.unique(EvalSamples(cfg).load(0, 0)["label"]).tolist() == [0, 13, 18, 255]
    assert cfg.DATASET.CLASS_NAMES[13] == "car"
    assert not (tmp_path / "test.txt").exists()


def test_labelme_labels_become_classes(data, tmp_path):
    for label in ("weed", "crop", "__ignore__"):
        save(data / f"{label}.jpg", photo(len(label)))
        shapes = [{"label": label, "points": [[0, 0], [9, 0], [0, 9]]}]
        (data / f"{label}.json").write_text(json.dumps({"shapes": shapes, "imagePath": f"{label}.jpg"}))
    (data / "notes.json").write_text("{}")
    assert started(data, tmp_path).DATASET.CLASS_NAMES == ["_background_", "crop", "weed"]


def test_black_and_white_jpeg_masks_are_thresholded(data, tmp_path):
    disc = cv2.circle(np.zeros((96, 96), np.uint8), (48, 48), 30, 255, -1)
    for index in range(2):
        save(data / f"images/{index}.jpg", photo(index, 96, 96))
        save(data / f"masks/{index}.jpg", disc, quality=90)
    np.testing.assert_array_equal(EvalSamples(started(data, tmp_path)).load(0, 0)["label"], disc // 255)


def classifier(folder, out):
    run_init(folder, out)
    cfg = load_config(out / "config.yaml")
    assert check_dataset(cfg, ["train", "val"]).errors == []
    assert train_samples(cfg).load(1, 0)["image"].shape[-2:] == cfg.TRAIN_CROP_SIZE
    return cfg


def test_a_folder_per_class_is_split_class_by_class(data, tmp_path, caplog):
    for name in ("bus", "train"):
        for index in range(10):
            save(data / name / f"{index}.jpg", photo())
    save(data / "bus/0.png", photo())
    (data / "bus/spoilt.jpg").write_text("spoilt")
    cfg = classifier(data, tmp_path)
    assert "spoilt.jpg" in caplog.text
    assert [(line.split("/")[0], line[-1]) for line in lines(tmp_path, "val")[::2]] == [
        ("bus", "0"),
        ("train", "1"),
    ]
    assert lines(tmp_path, "labels") == cfg.DATASET.CLASS_NAMES == ["bus", "train"]
    assert cfg.TASK == "classification"


def test_class_lists_keep_their_split_and_numbers(data, tmp_path):
    write_classes(data, train=12, val=12, classes=12)
    assert lines(data, "labels") == classifier(data, tmp_path).DATASET.CLASS_NAMES
    assert lines(tmp_path, "val") == lines(data, "val")


def test_folders_of_video_files_are_video_data(data, tmp_path):
    write_clips(data, train=2, val=2, classes=2, frames=3)
    for listed in data.glob("*.txt"):
        listed.unlink()
    assert classifier(data, tmp_path).TASK == "video"


def test_retrieval_data_is_not_mistaken_for_classes(data, tmp_path):
    write_identities(data, train=2, unseen=2, images=2)
    with pytest.raises(UserError, match="ready for retrieval"):
        run_init(data, tmp_path)


def test_the_seed_decides_the_split(data, tmp_path):
    write(data, "{}.jpg", "{}.png", range(20))
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        run_init(data, tmp_path / name, seed)
    assert lines(tmp_path / "a", "val") == lines(tmp_path / "b", "val") != lines(tmp_path / "c", "val")


def test_what_is_left_out_is_named(data, tmp_path, caplog):
    write(data, "images/{}.jpg", "masks/{}.png")
    save(data / "images/unlabelled.jpg", photo())
    (data / "masks/2.png").write_text("spoilt")
    started(data, tmp_path)
    assert "unlabelled.jpg" in caplog.text
    assert "2.png is not a" in caplog.text


def test_nothing_is_overwritten(data, tmp_path):
    write(data, "{}.jpg", "{}.png")
    (tmp_path / "val.txt").write_text("mine")
    with pytest.raises(UserError, match=r"already has val\.txt"):
        run_init(data, tmp_path)
    assert [path.read_text() for path in tmp_path.glob("*.*")] == ["mine"]


@pytest.mark.parametrize(
    ("layouts", "message"),
    [
        ([], "is not a folder"),
        ([("images/a{}.jpg", "masks/b{}.png")], "no labels for them"),
        ([("images/{}.jpg", "masks/{}.png"), ("images/{}.jpg", "labels/{}.png")], "Cannot tell"),
        ([("{}.jpg", "{}.png", [0])], "Too few usable images"),
        ([("{}.jpg", "{}.png", [0, 1], [0])], "one value only"),
    ],
)
def test_an_unusable_folder_is_refused(data, tmp_path, layouts, message):
    for layout in layouts:
        write(data, *layout)
    with pytest.raises(UserError, match=message):
        run_init(data, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "classes", "val_images"),
    [
        ("membrane", ["membrane", "cell"], 6),
        ("cracks-voc", ["_background_", "cracks"], 25),
        ("cropweed-rgb", ["soil", "crop", "weed"], 3),
        ("labelme-lanes", ["_background_", "line"], 2),
        ("labelme-examples", ["_background_", "aeroplane", "bicycle"], 1),
        ("labelme-examples/data_annotated", ["_background_", "aeroplane", "bicycle"], 1),
    ],
)
def test_real_data_sets_need_no_editing(shared_data, tmp_path, name, classes, val_images):
    cfg = started(shared_data / name, tmp_path)
    assert cfg.DATASET.CLASS_NAMES[:3] == classes
    assert len(lines(tmp_path, "val")) == val_images
    assert max(cfg.EVAL_CROP_SIZE) <= 512


def test_more_class_names_than_a_config_holds_are_still_found(data, tmp_path):
    names = [f"{index:04d} {'x' * 235}" for index in range(1200)]
    for index, name in enumerate(names):
        (data / name).mkdir(parents=True)
        for copy in range(1 + (index == 0)):
            Image.new("RGB", (4, 4), (index % 256, index // 256, copy)).save(data / name / f"{copy}.png")
    run_init(data, tmp_path / "out")
    assert class_names(load_config(tmp_path / "out/config.yaml")) == names
