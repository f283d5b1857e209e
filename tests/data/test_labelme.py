import base64
import json

import numpy as np
import pytest
from PIL import Image
from support.datasets import photo, save

from pdseg_quant.data.images import read_image
from pdseg_quant.data.masks import Labelling
from pdseg_quant.errors import UserError

LABELLING = Labelling(3, class_names=("_background_", "猫", "dog"))


def annotate(folder, *shapes, **fields):
    save(folder / "a.png", photo(0, 100, 80))
    (folder / "a.json").write_text(json.dumps({"imagePath": "D:\\old\\a.png", "shapes": shapes, **fields}))
    return folder / "a.json"


def shape(kind, *points, label="猫", **fields):
    return {"label": label, "shape_type": kind, "points": points, **fields}


@pytest.mark.parametrize(
    ("drawn", "area"),
    [
        (shape(None, (10, 10), (70, 10), (10, 70)), 60 * 60 / 2),
        (shape("rectangle", (59, 49), (10, 10)), 50 * 40),
        (shape("circle", (50, 40), (50, 70)), np.pi * 30**2),
        (shape("linestrip", (10, 20), (50, 20), (90, 20)), 80 * 10),
        (shape("point", (50, 40)), np.pi * 5.5**2),
    ],
)
def test_each_kind_of_shape_covers_its_area(tmp_path, drawn, area):
    mask = LABELLING.read_mask(annotate(tmp_path, drawn))
    assert mask.shape == (80, 100)
    assert np.count_nonzero(mask) == pytest.approx(area, rel=0.06)


def test_later_shapes_cover_earlier_ones(tmp_path):
    patch = base64.b64encode(save(tmp_path / "patch.png", np.eye(2, dtype=np.uint8)).read_bytes()).decode()
    path = annotate(
        tmp_path,
        shape("rectangle", (0, 0), (3, 3), label="dog"),
        shape("rectangle", (3, 0), (4, 3), label="__ignore__"),
        shape("mask", (1, 0), (2, 1), mask=patch),
    )
    assert LABELLING.read_mask(path)[:2, :6].tolist() == [[2, 1, 2, 255, 255, 0], [2, 2, 1, 255, 255, 0]]


def test_the_image_is_embedded_or_lies_beside_the_file(tmp_path):
    np.testing.assert_array_equal(read_image(annotate(tmp_path), "rgb"), photo(0, 100, 80)[..., ::-1])
    embedded = base64.b64encode(save(tmp_path / "b.png", photo(1)).read_bytes()).decode()
    np.testing.assert_array_equal(
        read_image(annotate(tmp_path, imageData=embedded), "rgb"), photo(1)[..., ::-1]
    )


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"shapes": [shape("point", (1, 1), label="cow")]}, "'cow', which is not in DATASET.CLASS_NAMES"),
        ({"shapes": [shape("polygon", (1, 1))]}, "'polygon' of 1 points"),
        ({"shapes": [{"label": "dog"}]}, "it has no 'points'"),
        ({"shapes": 3}, "not a labelme annotation"),
        ({"imagePath": "gone.jpg"}, "gone.jpg does not exist"),
        ({"imageWidth": 10**6, "imageHeight": 10**6}, "the limit for an image"),
    ],
)
def test_a_bad_annotation_names_the_cause(tmp_path, fields, message):
    with pytest.raises(UserError, match=f"a.json.*{message}"):
        LABELLING.read_mask(annotate(tmp_path, **fields))


@pytest.mark.parametrize(
    ("name", "annotations", "masks"),
    [
        ("labelme-examples", "data_annotated", "data_dataset_voc/SegmentationClass"),
        ("labelme-lanes", "before", "SegmentationClass"),
    ],
)
def test_masks_match_those_that_labelme_made(shared_data, name, annotations, masks):
    folder = shared_data / name
    listed = folder / "labels.txt"
    names = listed.read_text().splitlines()[1:] if listed.exists() else ["_background_", "line"]
    agreements = []
    for path in (folder / annotations).glob("*.json"):
        ours = Labelling(len(names), class_names=tuple(names)).read_mask(path)
        with Image.open(folder / masks / f"{path.stem}.png") as picture:
            theirs = np.asarray(picture)
        agreements.append((ours == theirs)[(ours != 0) | (theirs != 0)].mean())
    assert min(agreements) > 0.99  # of the foreground; an empty mask would match 98% of the lanes' pixels
