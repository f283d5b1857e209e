import io
import pickle
import runpy
import struct
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
from support.datasets import labelled_config

from pdseg_quant.data.records import class_names
from pdseg_quant.data.samples import eval_samples, train_samples

SCRIPT = Path(__file__).parents[2] / "dataset" / "cifar100.py"
IMAGES = np.random.default_rng(0).integers(0, 256, (3, 3072), np.uint8)


class Python2Pickler(pickle._Pickler):
    """The official files were written when text and bytes were one type."""

    def save_string(self, value):
        content = value.encode() if isinstance(value, str) else value
        self.write(pickle.BINSTRING + struct.pack("<i", len(content)) + content)

    dispatch = pickle._Pickler.dispatch | {bytes: save_string, str: save_string}


def write_archive(path, names=("apple", "bear")):
    parts = {
        "train": {"data": IMAGES[:2], "fine_labels": [1, 0], "coarse_labels": [4, 4]},
        "test": {"data": IMAGES[2:], "fine_labels": [1], "coarse_labels": [4]},
        "meta": {"fine_label_names": list(names)},
    }
    with tarfile.open(path, "w:gz") as archive:
        for name, part in parts.items():
            Python2Pickler(file := io.BytesIO(), 2).dump(part)
            content = file.getvalue().replace(b"numpy._core", b"numpy.core")
            member = tarfile.TarInfo(f"cifar-100-python/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


@pytest.fixture
def convert(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["cifar100.py", str(tmp_path / "a.tar.gz"), str(tmp_path / "out")])
    return lambda: runpy.run_path(str(SCRIPT), run_name="__main__")


def test_the_archive_becomes_a_data_set_with_the_same_pixels(tmp_path, convert):
    write_archive(tmp_path / "a.tar.gz")
    convert()
    cfg = labelled_config(tmp_path / "out", {"EVAL_CROP_SIZE": (32, 32), "AUG.CROP_RATIO": 1}, classes=2)
    assert class_names(cfg) == ["apple", "bear"]
    assert train_samples(cfg).labels.tolist() == [1, 0]
    blue_first = eval_samples(cfg).load(0, 0)["image"].transpose(2, 0, 1)
    np.testing.assert_array_equal(blue_first[::-1].ravel(), IMAGES[2])


class Printing:
    def __reduce__(self):
        return print, ("it ran",)


@pytest.mark.parametrize(
    ("names", "kept", "reason"),
    [(["a", Printing()], None, "asks to run"), (["a", "../b"], None, "plain word"), ("ab", 4000, "whole")],
)
def test_another_archive_is_refused_and_nothing_in_it_runs(tmp_path, convert, capsys, names, kept, reason):
    write_archive(path := tmp_path / "a.tar.gz", names)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(SystemExit, match="2"):
        convert()
    printed = capsys.readouterr()
    assert reason in printed.err and not printed.out
    assert not (tmp_path / "out").exists()
