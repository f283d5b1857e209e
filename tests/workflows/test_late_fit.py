"""QUANT.FIT_AFTER_TRAINING: training with unrounded weights, and then their fit."""

from functools import reduce
from operator import or_

import numpy as np
import pytest
from support.projects import assert_identical, records, run, tensors

from pdseg_quant import evaluate, export, train
from pdseg_quant.engine.checkpoint import load_checkpoint
from pdseg_quant.errors import Interrupted, UserError
from pdseg_quant.report.curves import training_stages

NARROW = {"QUANT.WEIGHT_BITS": 3, "QUANT.LAYER_BITS": "=W4", "QUANT.ACTIVATION_BITS": 6}
LATE = NARROW | {"QUANT.FIT_AFTER_TRAINING": True}


@pytest.fixture
def config(project, float_run):
    start = {"TRAIN.PRETRAINED_MODEL_DIR": float_run.final, "QUANT.NUM_EPOCHS": 2, "QUANT.LR": 1e-3}
    return lambda folder, *settings: project.cfg(reduce(or_, settings, start), folder)


def weight_bits(checkpoint):
    nodes = load_checkpoint(checkpoint).graph.nodes
    return {node.attrs["weight_bits"] for node in nodes if "weight_bits" in node.attrs}


def test_it_ships_the_fit_of_the_best_model(config, float_run, tmp_path):
    precise = {"TRAIN.PRECISE_BN_EPOCH": 1, "TRAIN.PRECISE_BN_BATCHES": 2, "TRAIN.SNAPSHOT_EPOCH": 1}
    result = train(config(tmp_path / "late", LATE, precise), quantize=True, do_eval=True)

    unfitted = tmp_path / "late/unfitted/best_model"
    from_it = {"TRAIN.PRETRAINED_MODEL_DIR": unfitted, "QUANT.NUM_EPOCHS": 0}
    assert_identical(result.best_model, train(config(tmp_path / "fit", NARROW, from_it), quantize=True).final)
    assert weight_bits(result.best_model) == weight_bits(result.final) == {4}

    shipped = {"TEST.TEST_MODEL": result.best_model, "FREEZE.SAVE_DIR": tmp_path / "export"}
    assert evaluate(config(tmp_path, shipped)).score == pytest.approx(result.best_score)
    with pytest.raises(UserError, match="weights are not rounded yet"):
        export(config(tmp_path, shipped, {"TEST.TEST_MODEL": unfitted}))
    report = export(config(tmp_path, shipped, {"FREEZE.REPORT_IMAGES": 0}))
    assert report["float_model"]["checkpoint"] == str(float_run.final)
    assert training_stages(report)[-1].score.shape == (2, 2)


def test_its_losses_are_those_of_float_training(config, tmp_path):
    def losses(name, settings, quantize):
        same = {"SOLVER.LR": 1e-3, "SOLVER.NUM_EPOCHS": 2, "QUANT.LAYER_BITS": "=W2"}
        train(config(tmp_path / name, same, settings), quantize=quantize, log_steps=1)
        folder = tmp_path / name / ("unfitted" if settings else "")
        return np.array([each["loss"] for each in records(folder, "train")])

    in_float, rounded = losses("float", {}, False), losses("rounded", {}, True)
    late = losses("late", {"QUANT.FIT_AFTER_TRAINING": True}, True)
    assert np.abs(late - in_float).mean() < np.abs(rounded - in_float).mean() / 5


def test_a_stopped_run_resumes_and_a_longer_one_is_fitted_again(config, tmp_path):
    folder, auto = tmp_path / "run", {"TRAIN.RESUME_MODEL_DIR": "auto"}
    with pytest.raises(Interrupted):
        train(config(folder, LATE), quantize=True, time_limit=0)
    final = train(config(folder, LATE, auto), quantize=True).final
    assert_identical(final, train(config(tmp_path / "whole", LATE), quantize=True).final)

    train(config(folder, LATE, auto), quantize=True)
    assert not (folder / "earlier_1").exists()
    train(config(folder, LATE, auto, {"QUANT.NUM_EPOCHS": 3}), quantize=True)
    assert_identical(folder / "earlier_1/final", tmp_path / "whole/final")
    before, after = tensors(tmp_path / "whole/final"), tensors(final)
    assert any((before[key] != after[key]).any() for key in before)


@pytest.mark.parametrize("resume", ["", "auto"])
def test_another_runs_folder_is_refused_before_any_training(config, tmp_path, resume):
    train(config(tmp_path, NARROW, {"QUANT.NUM_EPOCHS": 0}), quantize=True)
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(UserError, match="holds another run's checkpoints"):
        train(config(tmp_path, LATE, {"TRAIN.RESUME_MODEL_DIR": resume}), quantize=True)
    assert sorted(tmp_path.rglob("*")) == before


def test_with_no_steps_there_is_one_run(config, tmp_path):
    assert weight_bits(train(config(tmp_path, LATE, {"QUANT.NUM_EPOCHS": 0}), quantize=True).final) == {4}
    assert not (tmp_path / "unfitted").exists()


@pytest.mark.parametrize(
    ("key", "value"),
    [("QUANT.POST_TRAINING", ["equalize"]), ("QUANT.SCHEME", "legacy"), ("TRAIN.EXPORT_EPOCH", 1)],
)
def test_what_cannot_go_with_it_is_refused(config, tmp_path, key, value):
    with pytest.raises(UserError, match=f"FIT_AFTER_TRAINING .*{key}"):
        config(tmp_path, LATE, {key: value})


def test_two_ranks_do_it_with_a_teacher_and_a_peer(project, float_run, tmp_path):
    settings = LATE | {"DISTILL.WEIGHT": 0.5, "MUTUAL.ENABLE": True, "QUANT.NUM_EPOCHS": 1}
    settings |= {"TRAIN.PRETRAINED_MODEL_DIR": float_run.final, "TRAIN.MODEL_SAVE_DIR": tmp_path}
    words = (str(word) for pair in settings.items() for word in pair)

    status, output = run(project.command("train_quant", "--ranks", 2, "--do_eval", *words), tmp_path)

    assert status == 0, output
    (trained,), (fitted,) = (records(run, "eval") for run in (tmp_path / "unfitted", tmp_path))
    assert (trained["step"], fitted["step"]) == (3, 0)
    assert fitted["mIoU"] == pytest.approx(trained["mIoU"], abs=0.05)
    assert weight_bits(tmp_path / "best_model") == {4}
