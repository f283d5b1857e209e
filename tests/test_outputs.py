"""Knowing our own files, and showing progress."""

import logging
import os
import time

import pytest

from pdseg_quant import progress
from pdseg_quant.errors import UserError
from pdseg_quant.folders import replacing
from pdseg_quant.outputs import LEDGER, Outputs


@pytest.fixture(autouse=True, params=["attributes", "ledger"])
def _file_system(request, monkeypatch):
    if request.param == "ledger":
        monkeypatch.delattr(os, "setxattr", raising=False)


def outputs():
    return Outputs("choose another --out")


def test_a_file_is_ours_until_it_is_edited_replaced_or_renamed(tmp_path):
    path = tmp_path / "a b" / "猫.png"
    outputs().write(path, b"first")
    outputs().write(path, b"again")
    path.with_name("copy.png").write_bytes(b"again")
    assert not outputs().is_ours(path.with_name("copy.png"))
    times = path.stat()
    path.write_bytes(b"edits")
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    for attempt in (lambda: outputs().check([path]), lambda: outputs().write(path, b"third")):
        with pytest.raises(UserError, match=r"猫\.png is in the way.*choose another --out"):
            attempt()
    assert path.read_bytes() == b"edits"
    assert {p.name for p in path.parent.iterdir()} - {LEDGER} == {"猫.png", "copy.png"}


def test_a_result_that_is_moved_to_another_folder_is_the_users(tmp_path):
    for name in ("predicted/a.png", "accepted/b.png"):
        outputs().write(tmp_path / name, b"mask")
    assert outputs().is_ours((tmp_path / "predicted").rename(tmp_path / "renamed") / "a.png")
    assert not outputs().is_ours((tmp_path / "renamed/a.png").rename(tmp_path / "accepted/a.png"))


def test_links_folders_and_files_in_place_of_a_folder_are_refused(tmp_path):
    (tmp_path / "link").symlink_to("nowhere")
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    for name in ("link", "folder", "file/below/a.png"):
        with pytest.raises(UserError, match=f"{name.split('/')[0]} is in the way"):
            outputs().check([tmp_path / name])


def test_a_write_that_stops_before_its_rename_leaves_the_old_file_ours(tmp_path, monkeypatch):
    path = tmp_path / "a.csv"
    outputs().write(path, b"old")

    def killed(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(type(path), "replace", killed)
        outputs().write(path, b"new")
    assert path.read_bytes() == b"old"
    with (tmp_path / LEDGER).open("ab") as file:
        file.write(b"\n3fa9")  # a line cut short
    outputs().write(path, b"newer")
    assert outputs().is_ours(path)


def test_a_folder_is_synced_after_a_rename_in_it(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, os.listdir(tmp_path))))  # noqa: PTH208
    with replacing(tmp_path / "final") as draft:
        (draft / "weights").touch()
    assert synced[-1] == (tmp_path.stat().st_ino, ["final"])
    outputs().write(tmp_path / "a.png", b"")
    assert synced[-1][0] == tmp_path.stat().st_ino and "a.png" in synced[-1][1]


def test_a_log_gets_lines_even_during_one_long_step(monkeypatch):
    lines = []
    monkeypatch.setattr(progress, "_SECONDS_PER_LINE", 0.01)
    monkeypatch.setattr(logging.getLogger(progress.__name__), "info", lines.append)
    for item in progress.track(["quick", "slow"], "Verifying", unit="images"):
        deadline = time.monotonic() + 30
        while item == "slow" and "1/2" not in lines[-1] and time.monotonic() < deadline:
            time.sleep(0.01)
        during_step = lines[-1]  # the clock may add a line after the last step too
    assert lines[0] == "Verifying: 0/2 images"
    assert during_step.startswith("Verifying: 1/2 images, ") and during_step.endswith(" left")
