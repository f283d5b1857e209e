"""Classification, retrieval and video, through the same loop, checkpoints and export as segmentation."""

import shutil

import pytest
from support.projects import assert_identical, records

from pdseg_quant import UserError, evaluate, export, train

pytestmark = pytest.mark.parametrize("task", ["classification", "retrieval", "video"])


def test_it_learns_and_ships_what_it_learnt(trained_task, task, tmp_path):
    project, in_float = trained_task(task)
    assert in_float.best_score > 0.7
    logged = records(in_float.final.parent, "train")[-1]
    terms = [logged[name] for name in project.cfg().SOLVER.LOSS]
    assert logged["loss"] == pytest.approx(sum(terms)) and logged["top5"] >= logged["top1"] > 0.5

    start = {"TRAIN.PRETRAINED_MODEL_DIR": in_float.final, "QUANT.NUM_EPOCHS": 0}
    calibrated = train(project.cfg(start, tmp_path / "run"), quantize=True, do_eval=True)
    cfg = project.cfg({"TEST.TEST_MODEL": calibrated.best_model, "FREEZE.SAVE_DIR": tmp_path / "export"})
    assert evaluate(cfg).score == calibrated.best_score == pytest.approx(in_float.best_score, abs=0.12)
    (file,) = export(cfg)["files"]
    assert file["score"] == pytest.approx(calibrated.best_score, abs=0.06)


def test_a_resume_is_exact(trained_task, task, tmp_path):
    project, _ = trained_task(task)
    settings = {
        "TRAIN.PRECISE_BN_EPOCH": 2,
        "TRAIN.PRECISE_BN_BATCHES": 2,
        "TRAIN.SNAPSHOT_MINUTES": 1e-9,
        "SOLVER.NUM_EPOCHS": 3,
    }
    straight = train(project.cfg(settings, tmp_path / "straight"), quantize=True, do_eval=True)
    cut = shutil.copytree(tmp_path / "straight" / "step_4", tmp_path / "mid-epoch")

    cfg = project.cfg({**settings, "TRAIN.RESUME_MODEL_DIR": cut}, tmp_path / "resumed")
    resumed = train(cfg, quantize=True, do_eval=True, use_mpio=True)

    assert_identical(resumed.final, straight.final)
    assert records(tmp_path / "resumed", "eval") == records(tmp_path / "straight", "eval")


def test_another_tasks_config_is_refused(trained_task, task, project):
    with pytest.raises(UserError, match=f"was trained for TASK {task}, not segmentation"):
        evaluate(project.cfg({"TEST.TEST_MODEL": trained_task(task)[1].final}))
