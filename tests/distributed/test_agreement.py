"""Two ranks under Paddle's launcher against one rank on the same global batches."""

import socket
import sys

import numpy as np
import pytest
import yaml
from support.projects import ROOT, records, run, start, tensors

from pdseg_quant import evaluate, train

LAUNCH = ["-m", "paddle.distributed.launch", "--host", "127.0.0.1"]


@pytest.fixture(scope="module")
def runs(project, float_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    (folder / "train.txt").write_text(
        "".join((2 * (project.data / "train.txt").read_text().splitlines(True))[:20])
    )
    five_steps = {
        "DATASET.TRAIN_FILE_LIST": str(folder / "train.txt"),
        "SOLVER.NUM_EPOCHS": 1,
        "SOLVER.OPTIMIZER": "sgd",
        "SOLVER.LR": 0.05,
        "SOLVER.CROSS_ENTROPY_WEIGHT": "dynamic",
        "AUG.MIN_SCALE_FACTOR": 0.5,  # padded images give the ranks different numbers of counted pixels
        "TRAIN.SYNC_BATCH_NORM": True,
    }
    (folder / "five.yaml").write_text(yaml.safe_dump(yaml.safe_load(project.config.read_text()) | five_steps))
    for name, launcher in (("one", []), ("two", [*LAUNCH, "--nproc_per_node", "2"])):
        probe = [ROOT / "tests/support/rank_probe.py", folder / "five.yaml", float_run.final, folder / name]
        status, output = run([sys.executable, *launcher, *probe], folder)
        assert status == 0, output
    return folder


def test_a_late_rank_cannot_be_called_at_an_old_address(tmp_path):
    script = ROOT / "tests/distributed/joining.py"
    status, output = run([sys.executable, *LAUNCH, "--nproc_per_node", "2", script], tmp_path)
    assert status == 0, output


@pytest.mark.parametrize("kind", ["float", "quant"])
def test_all_ranks_hold_the_same_bits(runs, kind):
    first, second = (np.load(runs / "two" / f"{kind}{rank}.npz") for rank in (0, 1))
    assert ("image.range" in first) == (kind == "quant")
    for key in first:
        np.testing.assert_array_equal(first[key], second[key], key)


def test_float_training_matches_one_rank(runs, float_run):
    one, two, before = (
        np.load(runs / "one/float0.npz"),
        np.load(runs / "two/float0.npz"),
        tensors(float_run.final),
    )
    assert max(np.abs(one[key] - before[key]).max() for key in one if key.endswith("weight")) > 0.01
    for key in one:
        np.testing.assert_allclose(two[key], one[key], atol=1e-4, err_msg=key)
    losses = [[line["loss"] for line in records(runs / name / "float", "train")] for name in ("one", "two")]
    assert len(losses[0]) == 5 and losses[1] == pytest.approx(losses[0], rel=1e-4)


def test_qat_matches_one_rank(runs, float_run):
    """Sums in another order tip a few values to the next step. docs/distributed.md explains the bounds."""
    one, two, before = (
        np.load(runs / "one/quant0.npz"),
        np.load(runs / "two/quant0.npz"),
        tensors(float_run.final),
    )
    trained = [key for key in before if key.endswith(("weight", "bias"))]
    apart, moved = (np.concatenate([(x[key] - one[key]).ravel() for key in trained]) for x in (two, before))
    assert np.linalg.norm(apart) < 0.05 * np.linalg.norm(moved)
    for key in one.keys() - before.keys():
        np.testing.assert_allclose(two[key], one[key], rtol=1 / 127, err_msg=key)


def test_sharded_evaluation_counts_every_image_once(runs):
    whole = np.load(runs / "one/confusion0.npy")
    assert whole.sum() == 5 * 32 * 32
    for rank in (0, 1):
        np.testing.assert_array_equal(np.load(runs / "two" / f"confusion{rank}.npy"), whole)


def test_two_nodes_with_no_disk_in_common_finish_a_run_that_one_rank_began(project, tmp_path):
    nodes = [tmp_path / "node0", tmp_path / "node1"]
    nodes[1].mkdir()
    train(project.cfg({"SOLVER.NUM_EPOCHS": 2}, nodes[0] / "run"), quantize=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        master = f"127.0.0.1:{free.getsockname()[1]}"
    words = ["--do_eval", "TRAIN.MODEL_SAVE_DIR", "run", "TRAIN.RESUME_MODEL_DIR", "auto"]
    processes = []
    for rank, node in enumerate(nodes):
        launcher = [*LAUNCH, "--nnodes", 2, "--nproc_per_node", 1, "--master", master, "--rank", rank]
        processes.append(start(project.command("train_quant", *words, launcher=launcher), node))
    outputs = [process.communicate(timeout=300)[0] for process in processes]

    assert [process.returncode for process in processes] == [0, 0], outputs
    assert "after step 6" in outputs[0] and "[EVAL]#image=5 " in outputs[0] and "[EVAL]" not in outputs[1]
    (scored,) = records(nodes[0] / "run", "eval")
    assert scored["mIoU"] == evaluate(project.cfg({"TEST.TEST_MODEL": nodes[0] / "run/final"})).mean_iou
    assert (nodes[0] / "run/final").is_dir() and not (nodes[1] / "run").exists()
