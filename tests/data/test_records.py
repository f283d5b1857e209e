import shutil

import pytest
from support.datasets import labelled_config, photo, save

from pdseg_quant.data.class_lists import scan_class_list
from pdseg_quant.data.lists import without_errors
from pdseg_quant.data.records import class_names, has_split
from pdseg_quant.data.samples import eval_samples, train_samples
from pdseg_quant.errors import UserError


def read(folder, text, separator=" "):
    (folder / "list.txt").write_bytes(text.encode())
    records = without_errors(scan_class_list(folder / "list.txt", folder, separator))
    return [
        (record.path.relative_to(folder).as_posix(), record.label, record.unique_id) for record in records
    ]


@pytest.mark.parametrize(
    "text",
    [
        "cats/a 1.jpg 0\n狗/b.PNG 12",
        "\ufeffcats\\a 1.jpg\t0\r\n\r\n狗\\b.PNG\t12\r\n",
        'Training set 2024\npath,label\n"cats/a 1.jpg","0",\n,,\n狗/b.PNG, 12.0\n',
        "# old.jpg 5\n  cats/a 1.jpg;0\n狗/b.PNG | 12  \n",
    ],
)
def test_a_list_reads_alike_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == [("cats/a 1.jpg", 0, None), ("狗/b.PNG", 12, None)]


def test_the_disk_decides_where_a_name_without_a_suffix_ends(tmp_path):
    (tmp_path / "clip 1").mkdir()
    assert read(tmp_path, "clip 1 2\nclip 1") == [("clip 1", 2, None), ("clip 1", None, None)]


def test_a_unique_id_may_be_any_text(tmp_path):
    assert read(tmp_path, "a.jpg::3::a.jpg\nb.jpg::-1::x-7", "::") == [
        ("a.jpg", 3, "a.jpg"),
        ("b.jpg", -1, "x-7"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.jpg 0\nb.jpg cat", "line 2: expected a path and a class number"),
        ("a.jpg a.png", "line 1: expected a path and a class number"),
        ("a.jpg,,1", "line 1: expected a path and a class number"),
        ('a.jpg,"1,500",7', "line 1: expected a path and a class number"),
        ("lost_frames 0", "line 1: 'lost_frames 0' names no image"),
        ("a.jpg 0\nb.jpg", "line 2 has no label"),
        ("a.jpg 30 1", "line 1 has a third column"),
        ("a.jpg 4", "line 1 has the label 4, but the classes are 0 to 3"),
        ("path label\n", "names no image or clip"),
    ],
)
def test_a_bad_line_is_named(tmp_path, text, message):
    (tmp_path / "train.txt").write_text(text)
    with pytest.raises(UserError, match=message):
        train_samples(labelled_config(tmp_path))


def test_labels_may_be_offset_and_a_teacher_needs_none(tmp_path):
    (tmp_path / "train.txt").write_text("a.jpg 0\nb.jpg\nc.jpg 299")
    (tmp_path / "labels.txt").write_text("".join(f"name {index}\n" for index in range(300)))
    cfg = labelled_config(tmp_path, {"DATASET.LABEL_OFFSET": 1, "DISTILL.WEIGHT": 1}, classes=301)
    assert train_samples(cfg).labels.tolist() == [1, -1, 300]
    assert class_names(cfg)[:2] == ["class_0", "name 0"]


def write_folders(folder, **splits):
    for split, names in splits.items():
        for name in names:
            save(folder / split / name / "a.jpg", photo())
        (folder / split / ".ipynb_checkpoints").mkdir()


@pytest.mark.parametrize(
    ("folders", "stated", "names", "label"),
    [
        (["ant", "bee", "cat"], "", ["ant", "bee", "cat"], 2),
        (["ant", "bee", "cat"], "cat\nant\nbee\n", ["cat", "ant", "bee"], 0),
        (["n01", "n02", "n03"], "cat\nant\nbee\n", ["cat", "ant", "bee"], 2),
        (["1", "2", "10"], "", ["1", "2", "10"], 2),
    ],
)
def test_a_class_folder_has_one_number_in_every_split(tmp_path, folders, stated, names, label):
    write_folders(tmp_path, train=folders, val=folders[2:])
    (tmp_path / "labels.txt").write_text(stated)
    cfg = labelled_config(tmp_path, classes=3)
    assert has_split(cfg, "val") and not has_split(cfg, "test")
    assert class_names(cfg) == names
    assert eval_samples(cfg).labels.tolist() == [label]
    assert sorted(train_samples(cfg).labels) == [0, 1, 2]


def test_class_folders_that_cannot_be_numbered_are_refused(tmp_path):
    write_folders(tmp_path, train=["ant", "bee"], val=["Bee"])
    with pytest.raises(UserError, match=r"Bee is none of the classes \(ant, bee\)"):
        eval_samples(labelled_config(tmp_path, classes=2))
    shutil.rmtree(tmp_path / "train")
    with pytest.raises(UserError, match=r"has 1 class folders, but DATASET\.NUM_CLASSES is 2"):
        eval_samples(labelled_config(tmp_path, classes=2))


def test_gallery_and_query_folders_share_their_numbers(tmp_path):
    write_folders(tmp_path, gallery=["ann", "bob"], query=["bob"])
    assert eval_samples(labelled_config(tmp_path, task="retrieval")).labels.tolist() == [0, 1, 1]
