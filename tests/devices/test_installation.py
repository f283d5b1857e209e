"""A wrong Paddle, the choice of kernels, and the process's environment."""

import os
import subprocess
import sys
from importlib import metadata

import numpy as np
import pytest
from support.projects import run, tensors

from pdseg_quant import UserError, installation, train
from pdseg_quant.launcher import requested_threads
from pdseg_quant.paddle_api import accelerators, paddle
from pdseg_quant.programs import devices, kernels
from pdseg_quant.programs.cpu import onednn
from pdseg_quant.workflows import doctor

GPU_COMMANDS = (
    "pip uninstall -y paddlepaddle paddlepaddle-gpu\n  pip install 'paddlepaddle-gpu==3.3.*' -i https://"
)


def record_gpu_package(folder, version):
    info = folder / f"paddlepaddle_gpu-{version}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: paddlepaddle-gpu\nVersion: {version}\n")


@pytest.mark.parametrize(
    ("source", "cause"),
    [("__version__ = '2.6.2'", "This is Paddle 2.6.2"), ("raise AttributeError('half of it')", "half of it")],
)
@pytest.mark.parametrize("command", ["train_quant", "doctor"])
def test_a_wrong_paddle_gets_the_commands_that_replace_it(project, tmp_path, source, cause, command):
    (tmp_path / "paddle.py").write_text(source)
    record_gpu_package(tmp_path, "2.6.2")
    words = ["--cfg", project.config, "--use_gpu"] if command == "train_quant" else []
    ended = subprocess.run(
        [sys.executable, "-m", "pdseg_quant", command, *words], cwd=tmp_path, capture_output=True, text=True
    )
    output = ended.stdout + ended.stderr
    assert ended.returncode and cause in output and "Traceback" not in output, output
    assert all(line.strip() in output for line in GPU_COMMANDS.splitlines())


def test_an_overwritten_gpu_build_is_an_error_on_the_gpu_and_a_warning_on_the_cpu(
    project, tmp_path, monkeypatch, caplog
):
    assert installation.overwritten("cpu") is None
    record_gpu_package(tmp_path, metadata.version("paddlepaddle"))
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UserError, match="has overwritten its files") as refusal:
        train(project.cfg({}, tmp_path / "run"), use_gpu=True)
    with kernels.using("auto"):
        assert GPU_COMMANDS in str(refusal.value) and GPU_COMMANDS in caplog.text
    assert installation.overwritten("gpu") is None


def test_a_gpu_is_opened_without_tf32_and_where_the_user_selected(monkeypatch):
    monkeypatch.setattr(os, "environ", {"FLAGS_selected_gpus": "2"})
    monkeypatch.setattr(accelerators, "built_for", lambda: "gpu")
    monkeypatch.setattr(accelerators, "device_count", lambda _: 4)
    monkeypatch.setattr(paddle, "CUDAPlace", lambda index: index)
    assert devices.usable_accelerators("gpu") == [2] and devices.place_of("gpu") == 2
    assert os.environ["NVIDIA_TF32_OVERRIDE"] == "0"


@pytest.mark.parametrize("value", [None, "4,2"])
def test_importing_paddle_leaves_the_users_thread_count(value):
    env = {key: text for key, text in (os.environ | {"OMP_NUM_THREADS": value}).items() if text}
    code = "import os, pdseg_quant.programs.session as s; s.Session(); print(os.getenv('OMP_NUM_THREADS'))"
    assert subprocess.check_output([sys.executable, "-c", code], env=env, text=True).strip() == str(value)


def test_the_thread_count_is_openmps_first_level(monkeypatch):
    for text, count in (("4,2", 4), (" 3 ", 3), ("", None)):
        monkeypatch.setenv("OMP_NUM_THREADS", text)
        assert requested_threads() == count
    monkeypatch.setenv("OMP_NUM_THREADS", "all")
    with pytest.raises(UserError, match="OMP_NUM_THREADS is 'all'"):
        requested_threads()


@pytest.mark.skipif(sys.platform != "linux", reason="Paddle ships oneDNN only on x86 Linux")
def test_either_kind_of_kernels_trains_and_one_line_says_which(project, tmp_path, monkeypatch, caplog):
    calls, call = [], onednn.Primitive.__call__
    monkeypatch.setattr(onednn.Primitive, "__call__", lambda *given: calls.append(1) or call(*given))
    weights = {}
    for choice, line in (("paddle", "Paddle's own, since KERNELS is paddle"), ("auto", "ours, on oneDNN 3.")):
        caplog.clear()
        settings = {"KERNELS": choice, "SOLVER.NUM_EPOCHS": 1, "SOLVER.OPTIMIZER": "sgd"}
        weights[choice] = tensors(train(project.cfg(settings, tmp_path / choice), quantize=True).final)
        assert caplog.text.count("Kernels: ") == 1 and line in caplog.text
        assert bool(calls) == (choice == "auto")
    for key, array in weights["paddle"].items():
        np.testing.assert_allclose(weights["auto"][key], array, atol=2e-3, rtol=1e-2, err_msg=key)


def test_another_onednn_is_not_called(monkeypatch):
    monkeypatch.setattr(onednn, "_VERSION", (2, 7))
    monkeypatch.setattr(onednn, "why_unusable", onednn.why_unusable.__wrapped__)
    assert not kernels.uses_onednn() and "slower, since" in kernels.describe("auto", "cpu")
    with pytest.raises(UserError, match="KERNELS is onednn, but"):
        kernels.describe("onednn", "cpu")


def test_the_doctor_objects_to_a_device_that_fails_or_does_not_learn(monkeypatch):
    def losses(trial, *_):
        if trial.title == "broken":
            raise doctor.RunError("It ended with status -11:")
        return np.array([1.4, 1.4, 1.4, 1.4] if trial.title == "idle" else [1.4, 1.3, 1.2, 1.1])

    monkeypatch.setattr(doctor, "_losses", losses)
    trials = [doctor.Trial(title, "Mend it.") for title in ("reference", "idle", "broken", "sound")]
    assert [each.fix is not None for each in doctor._compared(trials)] == [False, True, True, False]


@pytest.mark.skipif(sys.platform != "linux", reason="Paddle ships oneDNN and Gloo only on Linux")
def test_the_doctor_passes_this_cpu_and_leaves_nothing_behind(tmp_path):
    status, output = run([sys.executable, "-m", "pdseg_quant", "doctor"], tmp_path)
    assert status == 0 and "built for CPU" in output and not any(tmp_path.iterdir()), output
    for subject in ("the CPU, on Paddle's kernels", "the CPU, on oneDNN", "2 CPU ranks"):
        assert f"ok  QAT on {subject}: " in output
