import math

import pytest

from pdseg_quant import load_config
from pdseg_quant.engine.clock import eta
from pdseg_quant.engine.schedule import Schedule

WARM = {"LR_WARMUP": True, "LR_WARMUP_STEPS": 5}


def schedule(**solver):
    """38 images in batches of 4: the loop takes 9 steps an epoch, and legacy's formulas count 10."""
    settings = {f"SOLVER.{key}": value for key, value in {"LR": 2.0, "NUM_EPOCHS": 4, **solver}.items()}
    return Schedule(
        load_config(None, {"TRAIN_CROP_SIZE": (8, 8), "EVAL_CROP_SIZE": (8, 8), **settings}).SOLVER, 38, 4
    )


@pytest.mark.parametrize(
    ("solver", "step", "rate"),
    [
        ({}, 1, 2.0),
        ({}, 21, 2 * (1 - 20 / 41) ** 0.9),
        (WARM, 2, 0.8),
        (WARM, 6, 2.0),
        (WARM, 16, 2 * (1 - 10 / 35) ** 0.9),
        ({"LR_POLICY": "piecewise", "DECAY_EPOCH": [1, 3]}, 10, 2.0),
        ({"LR_POLICY": "piecewise", "DECAY_EPOCH": [1, 3]}, 11, 0.2),
        ({"LR_POLICY": "piecewise", "DECAY_EPOCH": [1, 3]}, 31, 0.02),
        ({"LR_POLICY": "cosine"}, 10, 2.0),
        ({"LR_POLICY": "cosine", **WARM}, 29, 1 + math.cos(math.pi * 2 / 3.5)),
    ],
)
def test_the_rate_follows_the_legacy_formulas(solver, step, rate):
    assert schedule(**solver).learning_rate(step) == pytest.approx(rate)


@pytest.mark.parametrize("policy", ["poly", "cosine"])
def test_the_rate_moves_by_iteration_or_by_epoch(policy):
    by_step, by_epoch = (
        [schedule(LR_POLICY=policy, LR_STEP=unit).learning_rate(step) for step in range(1, 37)]
        for unit in ("iteration", "epoch")
    )
    assert by_step == sorted(set(by_step), reverse=True)
    assert by_epoch == [rate for rate in by_step[::9] for _ in range(9)]


def test_the_partial_batch_is_dropped():
    plan = schedule(BEGIN_EPOCH=3)
    assert (plan.first_step, plan.total_steps, plan.epoch_of(9), plan.epoch_of(10)) == (18, 36, 1, 2)


def test_eta_counts_hours_past_a_day():
    assert eta(45_061, 0.5) == "25:02:02"
