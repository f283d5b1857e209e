"""Learned ranges in real runs."""

import numpy as np
import pytest
from support.projects import tensors

from pdseg_quant import train


@pytest.mark.parametrize(("optimizer", "rate"), [("adam", 1e-4), ("sgd", 1e-3)])
def test_lsq_narrows_ranges_that_start_too_wide(project, float_run, tmp_path, optimizer, rate):
    settings = {
        "TRAIN.PRETRAINED_MODEL_DIR": float_run.final,
        "SOLVER.OPTIMIZER": optimizer,
        "QUANT.LAYER_BITS": "last_conv=W2A2",
        "QUANT.POST_TRAINING": [],  # the fit would narrow them first
        "QUANT.CALIBRATION": "minmax",
        "QUANT.LR": rate,
        "QUANT.RANGE_LR": 0.02,
        "QUANT.NUM_EPOCHS": 8,
        "TRAIN.SNAPSHOT_EPOCH": 8,
    }

    weights = tensors(train(project.cfg(settings, tmp_path), quantize=True).final)

    stretches = {key: array for key, array in weights.items() if key.endswith("stretch")}
    assert len(stretches) == 2
    assert all(0.2 < np.mean(array) < 0.97 for array in stretches.values()), stretches
