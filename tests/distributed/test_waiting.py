"""Ranks that wait for each other for longer than Gloo would, and the data check that they share."""

import shutil
import sys
from pathlib import Path

import pytest
from support.projects import start

from pdseg_quant import train
from pdseg_quant.data.check import pairs

SCRIPT = Path(__file__).with_name("waiting.py")


@pytest.fixture
def two_ranks(project, tmp_path, monkeypatch):
    def two_ranks(places, delay, *words):
        monkeypatch.setenv("PLACES", places)
        monkeypatch.setenv("DELAY", str(delay))
        command = [sys.executable, SCRIPT, "train", "--cfg", project.config, "--ranks", "2", "--do_eval"]
        process = start([*command, "SOLVER.NUM_EPOCHS", "1", *map(str, words)], tmp_path)
        output, _ = process.communicate(timeout=900)
        assert output.count("Sleeping in") == len(places.split()), output
        return process.returncode, output

    return two_ranks


def rows_checked(folder):
    return [sum(map(int, (folder / f"checked.{rank}").read_text().split())) for rank in (0, 1)]


def test_ranks_share_the_check_and_outwait_gloos_30_seconds(two_ranks, tmp_path):
    """Rank 0 is alive all along, so before the first step even RANK_TIMEOUT does not bound the wait."""
    status, output = two_ranks("check", 33, "TRAIN.RANK_TIMEOUT", 25)
    assert status == 0, output
    assert rows_checked(tmp_path) == [6 + 3, 6 + 2]


@pytest.mark.slow
def test_25000_pairs_and_a_delay_of_45_seconds_anywhere(project, two_ranks, tmp_path):
    rows = (project.data / "train.txt").read_text().splitlines(True)
    (tmp_path / "long.txt").write_text("".join(rows[index % len(rows)] for index in range(25_000)))
    words = ("DATASET.TRAIN_FILE_LIST", tmp_path / "long.txt", "SOLVER.NUM_STEPS", 3)
    status, output = two_ranks("check step save evaluation", 45, *words)
    assert status == 0, output
    assert rows_checked(tmp_path) == [12_500 + 3, 12_500 + 2]


def test_rank_0_names_a_bad_file_that_another_rank_read(project, two_ranks, tmp_path):
    data = shutil.copytree(project.data, tmp_path / "data")
    (data / "images" / "train_0001.png").write_bytes(b"no picture")
    status, output = two_ranks("", 0, "DATASET.DATA_DIR", data)
    assert status == 2 and output.count("train.txt, line 2") == 1 and "On rank" not in output, output


def test_a_resume_checks_the_data_again_only_if_it_or_its_reading_has_changed(project, tmp_path, monkeypatch):
    data, calls, inspect = shutil.copytree(project.data, tmp_path / "data"), [], pairs.inspect_pairs
    monkeypatch.setattr(pairs, "inspect_pairs", lambda *a, **k: calls.append(1) or inspect(*a, **k))
    settings = {"DATASET.DATA_DIR": data, "TRAIN.RESUME_MODEL_DIR": "auto", "SOLVER.NUM_EPOCHS": 0}

    def checks(**changes):
        calls.clear()
        settings.update({f"DATASET.{key}": value for key, value in changes.items()})
        settings["SOLVER.NUM_EPOCHS"] += 1
        train(project.cfg(settings, tmp_path / "run"), do_eval=True)
        return bool(calls)

    assert checks()
    assert not checks(DATA_DIR=data.rename(tmp_path / "moved"))
    for name in ("train", "val"):
        shutil.copy(tmp_path / f"moved/labels/{name}_0000.png", tmp_path / f"moved/labels/{name}_0001.png")
        assert checks()
    assert checks(IGNORE_INDEX=254)
