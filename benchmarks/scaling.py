"""Two CPU ranks against one, each with one thread and the same batch of its own; and memory over 1,000 steps.

python benchmarks/scaling.py --cfg configs/camvid_deeplabv3p_resnet18.yaml DATASET.DATA_DIR /data/camvid

The runs take turns of a few steps, and are paused between, so that each ratio is of neighbouring seconds. Two
separate runs of one rank, side by side, show the most that this machine's two cores can give.
"""

import argparse
import os
import signal
import sys
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path
from subprocess import PIPE, STDOUT
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import yaml

from pdseg_quant import load_config
from pdseg_quant.data.synthetic import write_shapes
from pdseg_quant.deploy.machine import this_cpu
from pdseg_quant.engine.checkpoint import load_checkpoint

WARM_UP, TIMED = 2, 3
SMALL = {
    "BATCH_SIZE": 4,
    "TRAIN_CROP_SIZE": [32, 32],
    "EVAL_CROP_SIZE": [32, 32],
    "AUG": {"AUG_METHOD": "stepscaling"},
    "DATASET": {"NUM_CLASSES": 4},
    "MODEL": {"MODEL_NAME": "unet", "UNET": {"BASE_CHANNELS": 4}},
    "SOLVER": {"LR": 0.01, "NUM_EPOCHS": 100},
}


class Run:
    """A QAT run whose ranks have one thread each. It saves into `out` when it is closed."""

    def __init__(self, words, ranks, out, log_steps=1):
        command = [sys.executable, "-m", "pdseg_quant", "train_quant", "--ranks", ranks]
        command += ["--log_steps", log_steps, *words, "TRAIN.MODEL_SAVE_DIR", out]
        command += ["QUANT.CALIBRATION_BATCHES", 1, "FREEZE.FORMATS", "onnx"]
        env = os.environ | {"OMP_NUM_THREADS": "1"}
        self.process = psutil.Popen([*map(str, command)], env=env, stdout=PIPE, stderr=STDOUT, text=True)
        self.moments, self._other_lines = [], []  # a moment for each step that was logged
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def wait_for(self, count):
        while len(self.moments) < count:
            if not self._reader.is_alive():
                sys.exit("".join(["The run ended early.\n", *self._other_lines]))
            time.sleep(0.05)

    def send(self, number):
        for process in (self.process, *self.process.children(recursive=True)):
            process.send_signal(number)

    def close(self):
        if self.process.poll() is None:
            self.send(signal.SIGCONT)
            self.process.terminate()
        self._reader.join()
        self.process.communicate()

    def _read(self):
        for line in self.process.stdout:
            if line.startswith("epoch="):
                self.moments.append(time.monotonic())
            else:
                self._other_lines.append(line)


def steps_a_second(runs):
    """Let paused runs go on together, and time whole steps of each while none is paused."""
    firsts = [len(run.moments) for run in runs]
    for run in runs:
        run.send(signal.SIGCONT)
    for run, first in zip(runs, firsts, strict=True):
        run.wait_for(first + 1 + TIMED)
    timed = [run.moments[first:] for run, first in zip(runs, firsts, strict=True)]
    for run in runs:
        run.send(signal.SIGSTOP)
    return [(len(moments) - 1) / (moments[-1] - moments[0]) for moments in timed]


def speed(args, folder):
    batch = load_config(args.cfg, args.overrides).BATCH_SIZE
    words = ["--cfg", args.cfg, *args.overrides, "QUANT.NUM_EPOCHS", 1000, "TRAIN.SNAPSHOT_EPOCH", 1000]
    with ExitStack() as cleanup:
        one, other, pair = runs = [
            cleanup.enter_context(closing(Run([*words, "BATCH_SIZE", batch * ranks], ranks, folder / name)))
            for name, ranks in (("one", 1), ("other", 1), ("pair", 2))
        ]
        for run in runs:
            run.wait_for(WARM_UP)
            run.send(signal.SIGSTOP)
        rounds = [
            [*steps_a_second([one]), *steps_a_second([pair]), *steps_a_second([one, other])]
            for _ in range(args.rounds)
        ]
    alone, joined, *apart = batch * np.array(rounds).T
    print(f"One rank does QAT on {np.median(alone):.2f} images a second.")
    for name, ratios in (
        ("Two ranks", 2 * joined / alone),
        ("Two separate runs", sum(apart) / alone),
        ("Twice the slower of those, as ranks in step must go", 2 * np.minimum(*apart) / alone),
    ):
        print(f"{name}: {np.median(ratios):.2f} times as many ({ratios.min():.2f} to {ratios.max():.2f}).")
    saved = load_checkpoint(folder / "one" / "latest")
    gradients = sum(saved.graph.weights[key].nbytes for key in saved.policies)
    print(
        f"All-reduced a step: {gradients / 1e6:.1f} MB of gradients, {len(saved.graph.range_keys) * 2} B of "
        "ranges."
    )


def memory(folder):
    write_shapes(folder / "data", train=64, val=1, size=32)
    (folder / "small.yaml").write_text(yaml.safe_dump(SMALL))
    words = ["--cfg", folder / "small.yaml", "--use_mpio", "DATASET.DATA_DIR", folder / "data"]
    used = []
    with closing(Run(words, 2, folder / "long", log_steps=100)) as run:
        for lines in (1, 11):
            run.wait_for(lines)
            used.append(sum(each.memory_info().rss for each in run.process.children(recursive=True)))
    print(f"Memory of two ranks and their readers, step 1,100 against 100: {used[1] / used[0]:.3f} times.")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cfg", required=True)
    parser.add_argument("--rounds", type=int, default=12, help="how many turns each run takes")
    parser.add_argument("--only", choices=("speed", "memory"))
    parser.add_argument("overrides", nargs="*")
    args = parser.parse_args()
    print(this_cpu().name)
    with TemporaryDirectory() as name:
        if args.only != "memory":
            speed(args, Path(name))
        if args.only != "speed":
            memory(Path(name))


if __name__ == "__main__":
    main()
