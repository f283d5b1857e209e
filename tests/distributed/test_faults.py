"""Real processes, signalled and killed. Each test checks the message, the status and that none is left."""

import contextlib
import fcntl
import os
import pty
import resource
import shutil
import signal
import socket
import subprocess
import sys
import termios
import time

import psutil
import pytest
from support.projects import ROOT, assert_identical, run, start

from pdseg_quant import evaluate, train
from pdseg_quant.engine.checkpoint import load_checkpoint

ENDLESS = ("SOLVER.NUM_EPOCHS", 100_000, "TRAIN.SNAPSHOT_EPOCH", 100_000)


class Run:
    """A training command that has taken its first step."""

    def __init__(self, command, cwd):
        self.process, self.output, self.family = start(command, cwd), "", []
        for line in self.process.stdout:
            self.output += line
            if line.startswith("epoch="):
                break
        self.family = psutil.Process(self.process.pid).children(recursive=True)

    def ranks(self):
        ranks = [each for each in self.family if each.ppid() == self.process.pid]
        return sorted(ranks, key=lambda rank: rank.environ()["PADDLE_TRAINER_ID"])

    def ending(self):
        self.output += self.process.communicate(timeout=120)[0]
        deadline = time.monotonic() + 20
        while (left := [each for each in self.family if is_alive(each)]) and time.monotonic() < deadline:
            time.sleep(0.1)
        assert not left and "Traceback" not in self.output, self.output
        return self.process.returncode


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture
def begin(project, tmp_path):
    runs = []

    def begin(*words, launcher=()):
        words = ("--log_steps", 1, "--use_mpio", "TRAIN.MODEL_SAVE_DIR", tmp_path / "run", *words)
        runs.append(Run(project.command("train_quant", *words, launcher=launcher), tmp_path))
        return runs[-1]

    yield begin
    for each in runs:
        each.process.kill()
        for process in filter(is_alive, each.family):
            process.kill()


def test_ranks_listen_only_on_loopback_and_end_when_one_is_killed(begin):
    training = begin("--ranks", 2, *ENDLESS)
    sockets = [each for rank in training.ranks() for each in rank.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    training.ranks()[1].kill()
    assert training.ending() == 1
    assert "Rank 1 was killed by SIGKILL" in training.output


def test_a_killed_rank_ends_a_run_under_paddles_launcher(begin):
    training = begin(
        *ENDLESS, launcher=["-m", "paddle.distributed.launch", "--host", "127.0.0.1", "--nproc_per_node", 2]
    )
    training.ranks()[1].kill()
    assert training.ending() != 0
    assert "Rank 0 lost contact with another rank" in training.output


def test_a_rank_that_loses_rank_0_while_joining_says_so(project, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as store:
        address = f"127.0.0.1:{store.getsockname()[1]}"
        launcher = {"TRAINER_ID": "1", "TRAINERS_NUM": "2", "TRAINER_ENDPOINTS": f"{address},{address}"}
        for name, value in {**launcher, "MASTER": address, "CURRENT_ENDPOINT": address}.items():
            monkeypatch.setenv(f"PADDLE_{name}", value)
        process = start(project.command("train"), tmp_path)
        store.settimeout(120)
        store.accept()[0].close()
    output, _ = process.communicate(timeout=120)
    assert process.returncode == 1 and "Rank 1 lost contact" in output and "Traceback" not in output, output


def test_a_stalled_rank_ends_the_run_after_the_timeout(begin):
    training = begin("--ranks", 2, "TRAIN.RANK_TIMEOUT", 10, *ENDLESS)
    training.ranks()[1].suspend()
    assert training.ending() == 1
    assert "Rank 0 made no progress for 10 s" in training.output


def test_rank_0_shows_the_error_of_another_ranks_dead_reader(begin):
    training = begin("--ranks", 2, *ENDLESS)
    training.ranks()[1].children()[0].kill()
    assert training.ending() == 1
    (error,) = [line for line in training.output.splitlines() if line.startswith("error:")]
    assert "On rank 1" in error and "train.txt, line" in error


def test_ranks_and_readers_end_with_the_process_that_started_them(begin):
    training = begin("--ranks", 2, *ENDLESS)
    training.process.kill()
    assert training.ending() == -signal.SIGKILL


@pytest.mark.parametrize(("number", "ranks"), [(signal.SIGTERM, 2), (signal.SIGINT, 1)])
def test_repeated_signals_to_every_process_save_one_agreed_step(begin, tmp_path, number, ranks):
    training = begin("--ranks", ranks, *ENDLESS)
    everyone, deadline = [psutil.Process(training.process.pid), *training.family], time.monotonic() + 100
    while training.process.poll() is None and time.monotonic() < deadline:  # also while they save and exit
        for process in everyone:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        time.sleep(0.01)
    assert training.ending() == 128 + number, training.output
    (snapshot,) = (tmp_path / "run").glob("step_*")
    step = load_checkpoint(snapshot, with_optimizer=True).step
    assert training.output.count(f"saved at step {step}.") == 1


def test_closing_the_terminal_saves(project, tmp_path):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        project.command("train", "--log_steps", 1, "TRAIN.MODEL_SAVE_DIR", tmp_path, *ENDLESS),
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        start_new_session=True,
        preexec_fn=lambda: (
            signal.signal(signal.SIGHUP, signal.SIG_DFL),
            fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        ),
    )
    os.close(theirs)
    try:
        shown = b""
        while b"epoch=" not in shown:
            shown += os.read(ours, 4096)
        os.close(ours)
        assert process.wait(timeout=60) == 128 + signal.SIGHUP
    finally:
        process.kill()
    (snapshot,) = tmp_path.glob("step_*")
    assert load_checkpoint(snapshot, with_optimizer=True).step > 0


def test_a_run_under_nohup_outlives_a_hangup(begin):
    earlier = signal.signal(signal.SIGHUP, signal.SIG_IGN)  # as nohup does
    try:
        training = begin(*ENDLESS)
    finally:
        signal.signal(signal.SIGHUP, earlier)
    training.process.send_signal(signal.SIGHUP)
    training.process.terminate()  # a run reports the first signal that it heeded
    assert training.ending() == 128 + signal.SIGTERM


def test_all_ranks_score_the_best_model_again_on_changed_data(project, float_run, tmp_path):
    shutil.copytree(float_run.final.parent, tmp_path / "run")
    other = {"DATASET.VAL_FILE_LIST": project.data / "train.txt"}
    words = ("TRAIN.MODEL_SAVE_DIR", "run", "TRAIN.RESUME_MODEL_DIR", "auto", "SOLVER.NUM_EPOCHS", 30)
    status, output = run(
        project.command("train", "--ranks", 2, "--do_eval", *words, *other, *other.values()), tmp_path
    )
    score = evaluate(project.cfg({**other, "TEST.TEST_MODEL": float_run.best_model})).score
    assert status == 0 and f"on this data: mIoU = {score:.4f}" in output, output


def test_a_full_disk_leaves_the_earlier_checkpoints_whole(project, tmp_path):
    earlier = train(project.cfg({"SOLVER.NUM_EPOCHS": 2}, tmp_path / "run"))
    kept = shutil.copytree(earlier.final, tmp_path / "kept")
    limit = (earlier.final / "optimizer.safetensors").stat().st_size - 1
    command = project.command("train", "TRAIN.MODEL_SAVE_DIR", "run", "TRAIN.RESUME_MODEL_DIR", "auto")

    status, output = run(
        command, tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    )

    assert status == 1 and "error: Cannot write run/4: File too large" in output and "Traceback" not in output
    assert sorted(path.name for path in (tmp_path / "run").iterdir() if path.is_dir()) == [
        "2",
        "final",
        "latest",
    ]
    assert_identical(earlier.final, kept)


def test_a_batch_that_does_not_divide_is_refused(project, tmp_path):
    status, output = run(project.command("train", "--ranks", 2, "BATCH_SIZE", 3), tmp_path)
    assert status == 2 and output.count("does not divide among 2 rank(s)") == 1


@pytest.mark.parametrize("ranks", ["1", pytest.param("2", marks=pytest.mark.slow)])
def test_random_kills_and_resumes_give_the_uninterrupted_weights(tmp_path, ranks):
    status, output = run(
        [sys.executable, ROOT / "benchmarks" / "kill_and_resume.py", "--kills", "3", "--ranks", ranks],
        tmp_path,
    )
    assert status == 0 and "3 kills" in output and "bit for bit" in output, output
