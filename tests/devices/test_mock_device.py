"""An accelerator's way through Paddle, on a plug-in device over host memory. No real GPU is involved."""

import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from support import mock_device
from support.projects import ROOT, assert_identical, records, run, tensors

from pdseg_quant import evaluate, train

HERE = Path(__file__).parent


@pytest.fixture(autouse=True)
def _plugged_in(pytestconfig, monkeypatch, tmp_path):
    monkeypatch.setenv("CUSTOM_DEVICE_ROOT", str(mock_device.built(pytestconfig.cache.mkdir("mock_device"))))
    monkeypatch.setenv("MOCK_DEVICE_TRACE", str(tmp_path / "trace"))


def traces(folder):
    """For each process that used the device, what it ran."""
    return [path.read_text().splitlines() for path in folder.glob("trace*")]


def assert_a_gpu_has_the_kernels(folder):
    rows = (line.partition("#")[0].split() for line in (HERE / "gpu_kernels.txt").read_text().splitlines())
    listed = {f"{row[0]} {dtype}" for row in rows for dtype in row[1:]}
    used = {line for trace in traces(folder) for line in trace if not line.startswith("all_reduce on")}
    assert "conv2d_grad float32" in used and not used - listed, sorted(used - listed)


def run_on_mock(folder, *options):
    options = ["-q", "-n0", "-p", "no:cacheprovider", "--basetemp", folder / "work", *options]
    status, output = run([sys.executable, "-m", "pytest", HERE / "on_mock.py", *options], ROOT)
    assert status == 0, output


def test_one_rank_trains_as_the_cpu_does_and_only_on_kernels_that_a_gpu_has(tmp_path):
    run_on_mock(tmp_path)
    assert_a_gpu_has_the_kernels(tmp_path)


@pytest.mark.slow
def test_a_device_without_kernels_loses_no_update(tmp_path, monkeypatch):
    monkeypatch.setenv("MOCK_DEVICE_BARE", "1")
    run_on_mock(tmp_path, "-k", "cpus_bits")
    assert not traces(tmp_path)


def test_two_ranks_take_the_selected_devices_overlap_their_sums_and_match_the_cpu(
    project, float_run, tmp_path, monkeypatch
):
    monkeypatch.setenv("FLAGS_selected_mocks", "3,1")
    settings = {
        "SOLVER.NUM_EPOCHS": 2,
        "SOLVER.OPTIMIZER": "sgd",
        "TRAIN.SNAPSHOT_EPOCH": 1,
        "TRAIN.SYNC_BATCH_NORM": True,
        "TRAIN.PRETRAINED_MODEL_DIR": str(float_run.final),
    }
    config = yaml.safe_load(project.config.read_text()) | settings | {"DEVICE": "mock"}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    status, output = run([sys.executable, HERE / "mock_ranks.py"], tmp_path)
    assert status == 0, output

    assert_identical(tmp_path / "resumed/final", tmp_path / "straight/final")
    assert_a_gpu_has_the_kernels(tmp_path)
    sums = [
        [line.split() for line in trace if line.startswith("all_reduce on")] for trace in traces(tmp_path)
    ]
    assert sorted({words[3] for words in each} for each in sums) in ([{"1"}, {"3"}], [{"3"}, {"1"}])
    for trace in traces(tmp_path):
        step = trace[: trace.index("momentum float32")]
        stores = [index for index, line in enumerate(step) if line == "assign float32"]  # into a bucket
        beside = [index for index in stores if step[index + 1].startswith("all_reduce on")]
        assert len(beside) > 1 and "conv2d_grad float32" in step[beside[0] : beside[-1]]

    monkeypatch.setattr("pdseg_quant.programs.forward.ForwardBuilder._emit_dropout", lambda self, node, x: x)
    alone = train(project.cfg(settings | {"KERNELS": "paddle"}, tmp_path / "cpu"), quantize=True)
    before, one, two = map(tensors, (float_run.final, alone.final, tmp_path / "steady/final"))
    trained = [key for key in before if key.endswith(("weight", "bias"))]
    apart, moved = (np.concatenate([(x[key] - one[key]).ravel() for key in trained]) for x in (two, before))
    assert np.linalg.norm(apart) < 0.1 * np.linalg.norm(moved)
    scored = evaluate(project.cfg({"TEST.TEST_MODEL": tmp_path / "straight/final"})).mean_iou
    assert records(tmp_path / "straight", "eval")[-1]["mIoU"] == pytest.approx(scored, abs=0.01)


@pytest.mark.slow
def test_the_doctor_tries_each_device_and_both_together(tmp_path, monkeypatch):
    monkeypatch.setenv("FLAGS_selected_mocks", "0,2")
    status, output = run([sys.executable, "-m", "pdseg_quant", "doctor"], tmp_path)
    assert status == 0, output
    for subject in ("mock 0", "mock 2", "2 mock ranks", "the CPU, on oneDNN"):
        assert f"ok  QAT on {subject}: " in output
