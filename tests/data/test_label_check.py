import re
import shutil

import pytest
from support.datasets import labelled_config, photo, save

from pdseg_quant.data.check import check_dataset
from pdseg_quant.data.synthetic import write_classes, write_identities


def test_every_problem_is_found_at_once_with_its_line(tmp_path):
    write_classes(tmp_path, train=4, val=1)
    (tmp_path / "train/class_01/train_0001.png").write_text("spoilt")
    with (tmp_path / "train.txt").open("a") as file:
        file.write("lost.png 0\na.png 4\na.png\n")
    errors = check_dataset(labelled_config(tmp_path), ["train", "val", "test"]).errors
    expected = ["line 6 has the label 4", "line 7 has no label", r"test\.list does not exist"]
    expected += [r"line 2: .*0001\.png is not a", r"line 5: .*lost\.png does not exist"]
    assert len(errors) == len(expected) and all(map(re.search, expected, errors))


def test_the_balance_is_counted_and_a_gap_or_a_leak_is_a_warning(tmp_path):
    write_classes(tmp_path, train=3, val=2)
    shutil.copy(tmp_path / "val/class_01/val_0001.png", tmp_path / "train/class_01/train_0001.png")
    report = check_dataset(labelled_config(tmp_path), ["train", "val"])
    gap, leak = report.warnings
    assert "cannot be learnt: 3 (class_03)" in gap and "train_0001.png is also a val image" in leak
    assert re.search(r"1 +class_01 +33.33% +50.00%", report.class_balance())


def test_generated_identities_pass(tmp_path):
    write_identities(tmp_path, train=4, unseen=2, images=4)
    report = check_dataset(labelled_config(tmp_path, task="retrieval"), ["train", "gallery", "query"])
    assert report.problems == []
    assert re.search(r"gallery +6 +2 +3 +3 +3", report.class_balance())


@pytest.mark.parametrize(
    ("queries", "fatal", "message"),
    [
        ("a.png 7 a", None, None),
        ("a.png 7", False, "line 1: .*a.png is also in the gallery"),
        ("a.png 7 a\nc.png 8 c", False, "line 2: the gallery has no other image with the label 8"),
        ("c.png 8 c", True, "No query has a match"),
    ],
)
def test_a_query_must_have_a_match_other_than_itself(tmp_path, queries, fatal, message):
    for seed, name in enumerate("abc"):
        save(tmp_path / f"{name}.png", photo(seed))
    (tmp_path / "gallery.txt").write_text("a.png 7 a\nb.png 7 b\nc.png 8 c")
    (tmp_path / "query.txt").write_text(queries)
    problems = check_dataset(labelled_config(tmp_path, task="retrieval"), ["gallery", "query"]).problems
    assert [(p.fatal, bool(re.search(message, p.message))) for p in problems] == [(fatal, True)] * bool(
        message
    )
