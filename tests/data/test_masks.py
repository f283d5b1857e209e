import numpy as np
import pytest
from PIL import Image, ImageOps
from support.datasets import data_config, photo, save, stripes

from pdseg_quant.data.images import read_image, read_picture
from pdseg_quant.data.masks import Labelling, count_values, overlay, write_image, write_mask
from pdseg_quant.errors import UserError

COLOURS = [(0, 0, 0), (0, 255, 0), (255, 0, 0)]
COLOUR_MAP = {"0,0,0": 0, "(0, 255, 0)": 1, "#ff0000": 2}


def paletted(indices, colours):
    picture = Image.fromarray(stripes(indices))
    picture.putpalette(sum(colours, ()))
    return picture


def labelling(label_map=None):
    return Labelling.from_config(data_config(".", {"DATASET.NUM_CLASSES": 3, "DATASET.LABEL_MAP": label_map}))


@pytest.mark.parametrize(
    ("stored", "label_map", "classes"),
    [
        (stripes([0, 2, 255]), None, [0, 2, 255]),
        (stripes([0, 1, 2], np.uint16), None, [0, 1, 2]),
        (stripes([False, True], bool), None, [0, 1]),
        (stripes([(0, 0, 0), (2, 2, 2)]), None, [0, 2]),
        (paletted([2, 1, 0], COLOURS), None, [2, 1, 0]),
        (paletted([0, 1, 2], COLOURS), {0: 1, 1: 1, 2: 0}, [1, 1, 0]),
        (paletted([0, 1, 2], COLOURS[::-1]), COLOUR_MAP, [2, 1, 0]),
        (stripes([0, 255]), {0: 0, 255: 1}, [0, 1]),
        (stripes([0, 256, 65535], np.uint16), {0: 255, 256: 1, 65535: 2}, [255, 1, 2]),
        (stripes(COLOURS), COLOUR_MAP, [0, 1, 2]),
        (stripes([(*colour, 255) for colour in COLOURS]), COLOUR_MAP, [0, 1, 2]),
        (stripes([0]), COLOUR_MAP, [0]),
    ],
)
def test_masks_become_class_ids(tmp_path, stored, label_map, classes):
    mask = labelling(label_map).read_mask(save(tmp_path / "a.png", stored))
    np.testing.assert_array_equal(mask, stripes(classes), strict=True)


@pytest.mark.parametrize(
    ("stored", "label_map", "message"),
    [
        (stripes([0, 3]), None, "holds 3, but the classes are 0 to 2"),
        (stripes([0, 257], np.uint16), None, "holds 257"),
        (stripes(COLOURS), None, "holds '0,255,0', '255,0,0'"),
        (stripes([0, 1, 255]), {0: 0, 1: 1}, "holds 255, which DATASET.LABEL_MAP does not have"),
        (stripes([0, 0.5], np.float32), None, "holds values that are not whole numbers"),
        (stripes([0, -1], np.int32), None, "holds values that are not whole numbers"),
    ],
)
def test_a_value_that_is_no_class_names_the_file(tmp_path, stored, label_map, message):
    with pytest.raises(UserError, match=f"a.tif {message}"):
        labelling(label_map).read_mask(save(tmp_path / "a.tif", stored))


@pytest.mark.parametrize(
    ("orientation", "drawn"),
    [
        (o, drawn)
        for o in range(2, 9)
        for drawn in ("upright", "tagged", "stored")
        if o > 4 or drawn != "stored"
    ],
)
def test_a_mask_stays_aligned_with_a_turned_image(tmp_path, orientation, drawn):
    exif = Image.Exif()
    exif[274] = orientation
    stored = photo()[..., 0] % 3
    image = save(tmp_path / "image.png", stored, exif=exif)
    with Image.open(image) as opened:
        mask = ImageOps.exif_transpose(opened) if drawn == "upright" else stored
    path = save(tmp_path / "mask.png", mask, exif=exif if drawn == "tagged" else b"")
    aligned = labelling().read_mask(path, read_picture(image))
    np.testing.assert_array_equal(aligned, read_image(image, "rgb")[..., 0])


def test_values_are_counted_exactly():
    values = photo()[..., 0] % 3
    assert count_values(values) == dict(zip(*np.unique(values, return_counts=True), strict=True))


def test_written_masks_and_overlays_use_the_voc_palette(tmp_path):
    mask = stripes([0, 1, 15, 255])
    voc = stripes([(0, 0, 0), (128, 0, 0), (192, 128, 128), (224, 224, 192)])
    write_mask(tmp_path / "mask.png", mask)
    write_image(tmp_path / "overlay.png", overlay(np.full((16, 24, 4), 100, np.uint8), mask))
    with Image.open(tmp_path / "mask.png") as written, Image.open(tmp_path / "overlay.png") as tinted:
        np.testing.assert_array_equal(written, mask)
        np.testing.assert_array_equal(written.convert("RGB"), voc)
        np.testing.assert_array_equal(tinted, voc // 2 + 50)
