"""The training benchmark still runs. Its peers need environments of their own, so they are left out."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from pdseg_quant.data.synthetic import write_shapes

SCRIPT = Path(__file__).parents[1] / "benchmarks" / "training.py"


@pytest.mark.slow
def test_it_prints_every_table(tmp_path):
    write_shapes(tmp_path, train=8, val=1, size=32)
    words = "--recipe camvid_unet --threads 1 --rounds 1 --reader_steps 2 BATCH_SIZE 2 DATALOADER.BUF_SIZE 4"
    command = [sys.executable, SCRIPT, "--camvid", tmp_path, *words.split(), "TRAIN_CROP_SIZE", "(32, 32)"]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    seconds, megabytes, reader = (
        re.findall(r"[\d.]+", row) for row in re.findall(r"camvid_unet(.*)", printed)
    )
    assert float(megabytes[2]) == pytest.approx(float(megabytes[1]) / float(megabytes[0]), abs=0.02)
    assert min(map(float, seconds)) > 0
    assert 0 <= float(reader[1]) <= 100
    assert "--help` takes" in printed
