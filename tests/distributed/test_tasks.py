"""Each task on two ranks under Paddle's launcher, against one rank on the same global batches."""

import sys

import numpy as np
import pytest
import yaml
from support.projects import ROOT, records, run, tensors

from pdseg_quant import evaluate, load_config, train

THREE_STEPS = {
    "SOLVER.NUM_EPOCHS": 1,
    "SOLVER.OPTIMIZER": "sgd",
    "SOLVER.LR": 0.05,
    "TRAIN.SYNC_BATCH_NORM": True,
    "TRAIN.PRECISE_BN_EPOCH": 1,
    "TRAIN.PRECISE_BN_BATCHES": 2,
}
BY_TASK = {
    "classification": {"MUTUAL.ENABLE": True, "DISTILL.WEIGHT": 0.5},
    "retrieval": {"SOLVER.LOSS": ["cos_margin_loss"]},  # triplets are mined in each rank's own images
    "video": {},
}


@pytest.fixture(scope="module")
def folder(trained_task, tmp_path_factory):
    folder, words = tmp_path_factory.mktemp("tasks"), []
    for task, own in BY_TASK.items():
        project, in_float = trained_task(task)
        settings = yaml.safe_load(project.config.read_text()) | THREE_STEPS | own
        (folder / f"{task}.yaml").write_text(
            yaml.safe_dump(settings | {"TRAIN.PRETRAINED_MODEL_DIR": str(in_float.final)})
        )
        words += [f"{task}.yaml", task]
    launcher = ["-m", "paddle.distributed.launch", "--host", "127.0.0.1", "--nproc_per_node", "2"]
    status, output = run([sys.executable, *launcher, ROOT / "tests/support/task_probe.py", *words], folder)
    assert status == 0, output
    return folder


@pytest.mark.parametrize("task", BY_TASK)
def test_two_ranks_train_and_score_as_one_does(folder, task, tmp_path):
    cfg = load_config(
        folder / f"{task}.yaml",
        {"TRAIN.MODEL_SAVE_DIR": tmp_path, "TEST.TEST_MODEL": folder / task / "final"},
    )
    one, two = tensors(train(cfg, log_steps=1).final), tensors(folder / task / "final")
    for key in one:
        np.testing.assert_allclose(two[key], one[key], atol=1e-4, rtol=1e-4, err_msg=key)
    for ours, theirs in zip(records(tmp_path, "train"), records(folder / task, "train"), strict=True):
        assert (ours["loss"], ours["top1"]) == pytest.approx((theirs["loss"], theirs["top1"]), rel=1e-3)

    (sharded,) = records(folder / task, "eval")
    whole = evaluate(cfg).figures
    assert {name: sharded[name] for name in whole} == pytest.approx(whole, rel=1e-9)
