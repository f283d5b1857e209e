import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress

import numpy as np
import psutil
import pytest
from support.datasets import data_config
from support.probes import Probe

from pdseg_quant.data.reader import read_batches
from pdseg_quant.data.sampler import epoch_batches
from pdseg_quant.data.samples import TrainSamples
from pdseg_quant.data.synthetic import write_shapes
from pdseg_quant.errors import RunError, UserError

both_kinds = pytest.mark.parametrize("processes", [False, True])


def one_by_one():
    return ([(0, index)] for index in itertools.count())


def running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture(autouse=True)
def nothing_is_left():
    def alive():
        return {t for t in threading.enumerate() if t.name.startswith("reader")} | {
            *psutil.Process().children()
        }

    before = alive()
    yield
    assert alive() <= before


@both_kinds
def test_batches_equal_direct_loads_until_a_file_is_unreadable(tmp_path, processes):
    write_shapes(tmp_path, train=6, val=0, size=32)
    samples = TrainSamples(data_config(tmp_path, {"DATASET.NUM_CLASSES": 4, "AUG.RICH_CROP.ENABLE": True}))
    (tmp_path / "labels" / "train_0005.png").write_text("spoilt")
    tickets = [*epoch_batches(5, 2, 0, 1), *epoch_batches(5, 5, 0, 2)]
    batches = read_batches(samples, [*tickets, [(2, 5)]], workers=2, processes=processes, buffer=3)
    for wanted in tickets:
        batch = next(batches)
        for name in ("image", "label"):
            np.testing.assert_array_equal(batch[name], [samples.load(*ticket)[name] for ticket in wanted])
    with pytest.raises(UserError, match=r"train\.txt, line 6: .*train_0005\.png is not a"):
        next(batches)


def test_reading_keeps_its_order_and_stays_within_the_buffer():
    source = one_by_one()
    with closing(read_batches(Probe(slow=0), source, workers=4, processes=False, buffer=5)) as batches:
        assert [next(batches)["ticket"][0, 1] for _ in range(3)] == [0, 1, 2]
    assert next(source) == [(0, 3 + 5)]


def test_workers_ignore_signals_and_closing_ends_even_one_that_hangs():
    probe = Probe(chatter=1, hang=20)
    with closing(read_batches(probe, one_by_one(), workers=2, processes=True, buffer=4)) as batches:
        first = [next(batches) for _ in range(4)]
        pids = {int(batch["pid"][0]) for batch in first}
        assert os.getpid() not in pids
        assert not any(batch["paddle"] for batch in first)
        for pid, number in itertools.product(pids, (signal.SIGINT, signal.SIGTERM)):
            os.kill(pid, number)
        assert [next(batches)["ticket"][0, 1] for _ in range(16)] == list(range(4, 20))
    assert not any(map(running, pids))


@pytest.mark.parametrize(
    ("fault", "message"),
    [("kill", r"killed by signal 9 .* picture3\.png"), ("bug", r"(?s)picture3\.png.*ZeroDivisionError")],
)
def test_a_failed_worker_stops_the_run_and_names_the_file(fault, message):
    with pytest.raises(RunError, match=message):
        list(read_batches(Probe(**{fault: 3}), one_by_one(), workers=1, processes=True, buffer=4))


def test_workers_end_silently_with_a_killed_parent_that_has_no_main_guard(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(
        "from support.probes import Probe\n"
        "from pdseg_quant.data.reader import read_batches\n"
        "for _ in read_batches(Probe(hang=1), [[(0, 0)], [(0, 1)]], workers=2, processes=True, buffer=2):\n"
        "    print('started', flush=True)\n"
    )
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([sys.executable, script], env=environment, **pipes) as parent:
        assert parent.stdout.readline() == b"started\n"
        workers = [child.pid for child in psutil.Process(parent.pid).children()]
        parent.kill()
        assert parent.communicate(timeout=60)[0] == b""
    deadline = time.monotonic() + 60
    while any(map(running, workers)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert workers
    assert not any(map(running, workers))
