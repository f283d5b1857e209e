import argparse
import io
import re
import textwrap

import numpy as np
import pytest
import yaml
from PIL import Image
from support.datasets import data_config, photo, save, stripes, write_pairs

from pdseg_quant.cli import check
from pdseg_quant.data.check import check_dataset
from pdseg_quant.data.masks import PALETTE, encode_mask
from pdseg_quant.data.synthetic import write_shapes
from pdseg_quant.errors import UserError

GOOD = stripes([0, 1])


def checked(folder, overrides=(), splits=("train", "val")):
    return check_dataset(data_config(folder, overrides), splits)


def test_generated_shapes_pass_and_their_pixels_are_counted(tmp_path):
    write_shapes(tmp_path, train=6, val=3, size=(40, 32))
    report = checked(tmp_path, {"DATASET.NUM_CLASSES": 4})
    assert report.problems == []
    assert report.images == {"train": 6, "val": 3}
    masks = [np.asarray(Image.open(path)) for path in tmp_path.glob("labels/train*")]
    assert report.counts["train"] == dict(enumerate(np.bincount(np.ravel(masks))))


def test_all_problems_are_reported_at_once_with_file_and_line(tmp_path):
    write_pairs(tmp_path, [GOOD, GOOD, stripes([0, 7], width=20), GOOD])
    (tmp_path / "train0.bmp").unlink()
    (tmp_path / "train0.png").write_text("spoilt")
    with (tmp_path / "train.txt").open("a") as file:
        file.write("\nalone.jpg\n")
    (tmp_path / "val.txt").unlink()
    with pytest.raises(UserError) as raised:
        checked(tmp_path).raise_if_failed()
    for expected in (
        r"line 1: \S+train0.bmp does not exist",
        r"line 1: \S+train0.png is not a",
        r"line 3: \S+train2.png is 20x16, but its image is 24x16",
        r"line 3: \S+train2.png holds 7",
        r"line 6: expected an image and its label",
        r"The val list .* does not exist",
    ):
        assert re.search(expected, str(raised.value))


@pytest.mark.parametrize(
    ("masks", "classes", "fix"),
    [
        ([[0, 255], [0]], 2, "LABEL_MAP: {0: 0, 255: 1}"),
        ([[0, 255]], 19, "LABEL_MAP: {0: 0, 255: 1}"),
        ([[(0, 0, 0), (255, 255, 255)]], 2, "LABEL_MAP: {0: 0, 255: 1}"),
        ([[0, 1], [0, 255]], 2, "LABEL_MAP: {0: 0, 1: 1, 255: 1}"),
        ([[0, 128, 255]], 3, "LABEL_MAP: {0: 0, 128: 1, 255: 2}"),
        ([[1, 2, 255]], 2, "LABEL_MAP: {1: 0, 2: 1, 255: 255}"),
        ([[0, 1, 2]], 2, "NUM_CLASSES: 3"),
        ([[0, 128, 255]], 2, "LABEL_MAP: {0: 0, 128: 1, 255: 255}"),
        ([[0, 100, 200]], 2, "NUM_CLASSES: 3\nLABEL_MAP: {0: 0, 100: 1, 200: 2}"),
        ([[(0, 0, 0), (255, 0, 0)], [(0, 255, 0)]], 3, "LABEL_MAP: {0: 0, '0,255,0': 1, '255,0,0': 2}"),
        (
            [[(0, 0, 0), (0, 128, 0), (224, 224, 192)]],
            21,
            "LABEL_MAP: {0: 0, '0,128,0': 2, '224,224,192': 255}",
        ),
    ],
)
def test_masks_that_are_not_class_ids_get_the_lines_that_fix_them(tmp_path, masks, classes, fix):
    write_pairs(tmp_path, [stripes(values) for values in masks])
    settings = {"DATASET.NUM_CLASSES": classes}
    advice = checked(tmp_path, settings, ["train"]).errors[0].split("\n  If not")[0]
    assert [line.strip() for line in advice.splitlines()[1:]] == fix.splitlines()
    assert checked(tmp_path, settings | {"DATASET": yaml.safe_load(fix)}, ["train"]).errors == []


@pytest.mark.parametrize(
    ("masks", "settings", "warning"),
    [
        ([[0, 1, 255], [0, 1]], {}, None),
        ([[0, 1], [0, 255]], {"DATASET.LABEL_MAP": {0: 0, 1: 1, 255: 255}}, None),
        ([[0, 1, 255], [0, 255]], {}, "train1.png holds only 0 and 255"),
        ([[0, 1, 255]], {"DATASET.NUM_CLASSES": 3}, "which cannot be learnt: 2"),
        ([[0, 1, 2]], {"DATASET.NUM_CLASSES": 3, "DATASET.IGNORE_INDEX": 0}, None),
    ],
)
def test_a_real_ignore_value_passes(tmp_path, masks, settings, warning):
    write_pairs(tmp_path, [stripes(values) for values in masks])
    report = checked(tmp_path, settings, ["train"])
    assert report.errors == []
    assert [warning in found for found in report.warnings] == ([True] if warning else [])


def test_an_incomplete_label_map_is_completed(tmp_path):
    write_pairs(tmp_path, [stripes([0, 9, 255])], [GOOD])
    errors = checked(tmp_path, {"DATASET.LABEL_MAP": {0: 0, 255: 1}}).errors
    assert errors[0].endswith("LABEL_MAP: {0: 0, 1: 255, 9: 255, 255: 1}")


def test_swapped_columns_are_suspected(tmp_path):
    write_pairs(tmp_path, [GOOD], [GOOD])
    (tmp_path / "train.txt").write_text("train0.png train0.bmp")
    assert "the image first" in checked(tmp_path).errors[0]


def test_an_image_in_both_lists_is_found_under_another_name_and_format(tmp_path):
    write_pairs(tmp_path, [GOOD, GOOD], [GOOD])
    save(tmp_path / "copy.png", Image.open(tmp_path / "train1.bmp"))
    (tmp_path / "val.txt").write_text("copy.png val0.png")
    report = checked(tmp_path)
    assert report.errors == []
    assert re.search(r"train1.bmp is also a val image \(\S+val.txt, line 1\)", *report.warnings)


def test_doubtful_images_get_warnings(tmp_path):
    write_pairs(tmp_path, [GOOD], [GOOD])
    exif = Image.Exif()
    exif[274] = 3
    save(tmp_path / "turned.jpg", photo(), exif=exif)
    save(tmp_path / "dark.png", stripes([0, 4095], np.uint16))
    (tmp_path / "train.txt").write_text("turned.jpg train0.png\ndark.png train0.png")
    dark, turned, large = checked(tmp_path, {"EVAL_CROP_SIZE": (20, 20)}).warnings
    assert "dark.png uses little of its 16 bits" in dark
    assert "turned.jpg is turned by its EXIF tag" in turned
    assert "(24, 20) would hold them all" in large


def test_the_command_prints_a_summary_and_logs_every_problem(tmp_path, monkeypatch, capsys):
    write_pairs(tmp_path, [GOOD], [GOOD])
    (tmp_path / "test.txt").write_text("".join(f"gone{index}.jpg\n" for index in range(50)))
    (tmp_path / "a.yaml").write_text(data_config(tmp_path).dump())
    monkeypatch.chdir(tmp_path)
    arguments = argparse.Namespace(cfg="a.yaml", overrides=[])
    with pytest.raises(UserError, match="50 in all"):
        check.run(arguments)
    printed = capsys.readouterr().out
    assert "NOT PASS dataset reading check" in printed
    assert "45 more" in printed
    assert "\nPASS shape check" in printed
    assert "50.00%" in printed
    assert (tmp_path / "detail.log").read_text().count("does not exist") == 50

    (tmp_path / "test.txt").unlink()
    check.run(arguments)
    assert "NOT PASS" not in capsys.readouterr().out


@pytest.mark.parametrize("ignored", [0, 255])
def test_classes_from_1_get_fixes_that_drop_none(tmp_path, ignored):
    write_pairs(tmp_path, [stripes([0, 1, 2, 3])])
    settings = {"DATASET.NUM_CLASSES": 3, "DATASET.IGNORE_INDEX": ignored}
    advice = checked(tmp_path, settings, ["train"]).errors[0]
    fixes = [yaml.safe_load(textwrap.dedent(fix)) for fix in re.findall(r"(?:\n    .*)+", advice)]
    for fix in fixes if ignored == 0 else fixes[-1:]:
        report = checked(tmp_path, settings | {"DATASET": fix}, ["train"])
        scored = report.counts["train"].keys() - {report.ignore_index}
        assert (report.errors, len(scored), len(report.counts["train"])) == ([], 3, 4)
    assert len(fixes) > 1


def test_masks_stored_in_three_ways_get_one_right_fix(tmp_path):
    ids = stripes([0, 1, 2])
    write_pairs(tmp_path, [Image.open(io.BytesIO(encode_mask(ids))), ids, PALETTE[ids]])
    _, fix = checked(tmp_path, {"DATASET.NUM_CLASSES": 3}, ["train"]).errors[0].splitlines()
    report = checked(tmp_path, {"DATASET.NUM_CLASSES": 3, "DATASET": yaml.safe_load(fix)}, ["train"])
    assert (report.errors, report.counts["train"]) == ([], dict.fromkeys(range(3), ids.size))


def test_statistics_in_other_units_are_noticed(tmp_path):
    write_pairs(tmp_path, [GOOD])
    (warning,) = checked(tmp_path, {"DATASET.IMAGE_TYPE": "bands"}, ["train"]).warnings
    assert "STD from MEAN" in warning
