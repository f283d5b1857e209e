"""Names and rows stay as they were typed."""

import pytest

from pdseg_quant.config import load_config
from pdseg_quant.data.class_lists import scan_class_list
from pdseg_quant.data.lists import scan_list

SIZES = "TRAIN_CROP_SIZE: [8, 8]\nEVAL_CROP_SIZE: [8, 8]\n"


@pytest.mark.parametrize("names", [["007", "1.10", "010"], ["no", "null", "1e3"], ["1.10", "1_0", "2.0"]])
def test_class_names_stay_as_typed(tmp_path, names):
    typed, path = f"[{', '.join(names)}]", tmp_path / "a.yaml"
    path.write_text(f"{SIZES}DATASET: {{NUM_CLASSES: 3, CLASS_NAMES: {typed}}}")
    for overrides in ([], ["DATASET.CLASS_NAMES", typed], ["DATASET.CLASS_NAMES", repr(names)]):
        assert names == load_config(path, overrides).DATASET.CLASS_NAMES


def scanned(folder, *lines):
    (folder / "list.txt").write_text("\n".join(lines))
    return list(scan_class_list(folder / "list.txt", folder))


def test_a_first_row_of_an_unknown_kind_is_no_title(tmp_path):
    first, second = scanned(tmp_path, "My pets, 2024", "my cat.heic 1", "dog.jpg 0")
    assert "line 2: 'my cat.heic 1' names no image" in str(first)
    assert second.label == 0
    (tmp_path / "list.txt").write_text("my cat.heic my cat.npy\ndog.jpg dog.png")
    assert "line 1" in str(next(scan_list(tmp_path / "list.txt", tmp_path, " ")))


@pytest.mark.parametrize("header", ["label,path", "Class ID;File name", ""])
def test_the_label_may_come_first(tmp_path, header):
    for name in ("a.jpg", "2 b.jpg"):
        (tmp_path / name).touch()
    rows = scanned(tmp_path, header, "1,a.jpg", "0;2 b.jpg")
    assert [(row.path.name, row.label) for row in rows] == [("a.jpg", 1), ("2 b.jpg", 0)]
