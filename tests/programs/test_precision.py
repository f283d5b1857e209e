"""Mixed precision's rewrite and loss scaling. A CPU has no float16 layers, so float64 takes their place."""

import importlib
import shutil

import numpy as np
import pytest
from support.projects import assert_identical, tensors

from pdseg_quant import train
from pdseg_quant.engine import stepper
from pdseg_quant.programs import precision

SETTINGS = {"SOLVER.NUM_EPOCHS": 1, "SOLVER.OPTIMIZER": "sgd"}
MIXED = {**SETTINGS, "MODEL.FP16": True}


@pytest.fixture(autouse=True)
def _on_the_cpu(monkeypatch):
    monkeypatch.setattr(precision, "HALF", "float64")
    monkeypatch.setattr(
        precision, "FOLLOWERS", {"add", "relu"}
    )  # a norm's float32 statistics go with no float64
    monkeypatch.setattr(importlib.import_module("pdseg_quant.workflows.train"), "check_half_precision", str)


def test_only_the_layers_change_type_and_the_scale_cancels(project, tmp_path, monkeypatch):
    built, build = [], stepper.build_training
    monkeypatch.setattr(stepper, "build_training", lambda *given: built.append(build(*given)) or built[-1])
    plain, mixed = (
        tensors(train(project.cfg(settings, tmp_path / name), quantize=True).final)
        for name, settings in (("plain", SETTINGS), ("mixed", MIXED))
    )
    for key in plain:
        np.testing.assert_allclose(mixed[key], plain[key], atol=2e-3, rtol=1e-2, err_msg=key)
    ops = built[1].gradients.global_block().ops
    for part, dtype in (("conv2d", "FLOAT64"), ("fake_", "FLOAT32"), ("batch_norm", "FLOAT32")):
        assert {op.result(0).dtype.name for op in ops if part in op.name() and "grad" not in op.name()} == {
            dtype
        }


@pytest.mark.filterwarnings("ignore:overflow encountered")
def test_an_overflow_skips_the_step_and_a_resume_keeps_the_scale(project, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(precision, "FIRST_SCALE", 2.0**130)  # infinite in float32 until it is halved thrice
    settings = {**MIXED, "SOLVER.NUM_EPOCHS": 4, "TRAIN.SNAPSHOT_EPOCH": 1}
    straight = train(project.cfg(settings, tmp_path / "straight"))
    assert "Skipped step 3" in caplog.text and "Skipped step 12" not in caplog.text
    skipped, final = tensors(tmp_path / "straight" / "1", "optimizer"), tensors(straight.final, "optimizer")
    assert not skipped["stem.0.weight/velocity"].any() and final["stem.0.weight/velocity"].any()

    early = shutil.copytree(tmp_path / "straight" / "1", tmp_path / "early")
    assert_identical(
        train(project.cfg({**settings, "TRAIN.RESUME_MODEL_DIR": early}, tmp_path / "resumed")).final,
        straight.final,
    )


def test_the_scale_grows_after_clean_steps_unless_it_is_fixed():
    dynamic, fixed = (precision.LossScale.resuming(setting, {}) for setting in ("dynamic", 128))
    for overflowed in [True, *[False] * (2 * precision.GROWTH_INTERVAL)]:
        dynamic.record(overflowed)
        fixed.record(overflowed)
    assert (dynamic.value, fixed.value) == (2 * precision.FIRST_SCALE, 128)
