import pytest
from support.datasets import data_config

from pdseg_quant.data.lists import has_list, list_path, read_list
from pdseg_quant.errors import UserError

PAIRS = [("img/a.jpg", "gt/a.png"), ("img/我的 photo, 2.JPG", "gt/我的 photo, 2.png")]


def rows(form, end="\n"):
    return "".join(form.format(*pair) + end for pair in PAIRS)


def read(folder, text, separator=" ", **options):
    (folder / "list.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    entries = read_list(folder / "list.txt", folder, separator, **options)
    return [tuple(p and p.relative_to(folder).as_posix() for p in (e.image, e.label)) for e in entries]


@pytest.mark.parametrize(
    "text",
    [
        *(rows(f"{{}}{gap}{{}}") for gap in (" ", "\t", ",", "|", ";", ", ", " | ", "   ", "\xa0")),
        rows('"{}","{}"'),
        rows("  {} {}  "),
        rows("{},{},,") + ",,,\n",
        rows("{} {}", "\r\n"),
        rows("{} {}", "\r"),
        rows("{} {}", "\n\n").rstrip(),
        rows("{} {}").replace("/", "\\"),
        rows("./{} ./{}"),
        "\ufeff" + rows("{} {}"),
        "My list\n\nimage,label\n" + rows("{},{}"),
        "Mask,Image path\n" + rows("{1},{0}"),
        "Labels and images\nimage,label\n" + rows("{},{}"),
        "Labelled images\n" + rows("{},{}"),
        "# img/old.jpg gt/old.png\n#img/old.jpg gt/old.png\n" + rows("{} {}") + "#end\n",
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == PAIRS


def test_a_declared_separator_is_used(tmp_path):
    assert read(tmp_path, rows("{} -> {}"), "->") == PAIRS


def test_the_files_on_disk_settle_unusual_names(tmp_path):
    pairs = [("scan", "truth"), ("a.jpg copy.jpg", "a.png"), ("#1.jpg", "#1.png")]
    for name in sum(pairs, ()):
        (tmp_path / name).touch()
    assert read(tmp_path, "".join(f"{image} {label}\n" for image, label in pairs)) == pairs


def test_labels_may_be_left_out_where_they_are_not_needed(tmp_path):
    assert read(tmp_path, "a b.jpg\nc.jpg c.png", need_labels=False) == [
        ("a b.jpg", None),
        ("c.jpg", "c.png"),
    ]


def test_a_labelme_file_is_both_image_and_label(tmp_path):
    assert read(tmp_path, "a.json") == [("a.json", "a.json")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.jpg a.png\n\nb.jpg\n", "line 3: expected an image and its label"),
        ("a.jpg a.png\nb c\n", "line 2: expected"),
        ("a.jpg a.png a.tif\n", "line 1: expected .* no other column"),
        ("a.jpg 3\n", "line 1: expected"),
        ("2007_000032\n2007_000039\n", "names no image"),
        ("", "names no image"),
        ("照片.jpg 照片.png".encode("gbk"), "not UTF-8"),
        ("a.jpg a.png".encode("utf-16"), "not UTF-8"),
        ("a.jpg a.png".encode("utf-16-le"), "not UTF-8"),
        pytest.param("a.jpg " * 5000, "over 10,000 characters", id="long line"),
    ],
)
def test_a_bad_list_names_the_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)


def test_an_unnamed_list_is_looked_up_in_the_data_folder(tmp_path):
    (tmp_path / "train.list").touch()
    (tmp_path / "val.txt").touch()
    dataset = data_config(tmp_path, {"DATASET.VAL_FILE_LIST": str(tmp_path / "other.txt")}).DATASET
    assert list_path(dataset, "train") == tmp_path / "train.list"
    assert not has_list(dataset, "test")
    with pytest.raises(UserError, match=r"other\.txt does not exist.*VAL_FILE_LIST"):
        list_path(dataset, "val")
