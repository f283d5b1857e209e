"""Two CPU ranks against one, each with one thread and the same batch of its own; and memory over 1,000 steps.

python benchmarks/scaling.py --cfg configs/camvid_deeplabv3p_resnet18.yaml DATASET.DATA_DIR /data/camvid
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import yaml

from pdseg_quant import load_config
from pdseg_quant.data.synthetic import write_shapes
from pdseg_quant.deploy.machine import this_cpu
from pdseg_quant.engine.checkpoint import load_checkpoint

WARM_UP, TIMED = 2, 8
SMALL = {
    "BATCH_SIZE": 4,
    "TRAIN_CROP_SIZE": [32, 32],
    "EVAL_CROP_SIZE": [32, 32],
    "AUG": {"AUG_METHOD": "stepscaling"},
    "DATASET": {"NUM_CLASSES": 4},
    "MODEL": {"MODEL_NAME": "unet", "UNET": {"BASE_CHANNELS": 4}},
    "SOLVER": {"LR": 0.01, "NUM_EPOCHS": 70},
}


@contextmanager
def training(words, ranks, out, log_steps):
    """Yield the process and its (step, steps a second) as logged. It saves into `out` when stopped."""
    command = [
        sys.executable,
        "-m",
        "pdseg_quant",
        "train_quant",
        "--ranks",
        ranks,
        "--log_steps",
        log_steps,
        *words,
    ]
    command += ["TRAIN.MODEL_SAVE_DIR", out, "QUANT.CALIBRATION_BATCHES", 1, "FREEZE.FORMATS", "onnx"]
    env = os.environ | {"OMP_NUM_THREADS": "1"}
    process = subprocess.Popen(
        map(str, command), env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )

    def steps():
        for line in process.stdout:
            if found := re.match(r"epoch=\d+ step=(\d+) .*step/sec=(\S+)", line):
                yield int(found[1]), float(found[2])
            elif line.startswith("error"):
                sys.exit(line)

    try:
        yield psutil.Process(process.pid), steps()
    finally:
        process.terminate()
        process.communicate()


def speed(args, folder):
    own_batch, rates = load_config(args.cfg, args.overrides).BATCH_SIZE, {1: [], 2: []}
    for turn, ranks in enumerate(args.rounds * [1, 2]):
        words = ["--cfg", args.cfg, *args.overrides, "BATCH_SIZE", own_batch * ranks]
        with training(words, ranks, folder / str(turn), 1) as (_, steps):
            rates[ranks] += [next(steps)[1] * own_batch * ranks for _ in range(WARM_UP + TIMED)][WARM_UP:]
    one, two = (statistics.median(rates[ranks]) for ranks in (1, 2))
    print(f"QAT images a second: {one:.2f} on one rank, {two:.2f} on two, {two / one:.2f} times as many.")
    saved = load_checkpoint(next((folder / "0").glob("[!.]*/")))
    gradients = sum(saved.graph.weights[key].nbytes for key in saved.policies)
    print(
        f"All-reduced a step: {gradients / 1e6:.1f} MB of gradients, {len(saved.graph.range_keys) * 2} B of "
        "ranges."
    )


def memory(folder):
    write_shapes(folder / "data", train=64, val=1, size=32)
    (folder / "small.yaml").write_text(yaml.safe_dump(SMALL))
    words = ["--cfg", folder / "small.yaml", "--use_mpio", "DATASET.DATA_DIR", folder / "data"]
    used = {}
    with training(words, 2, folder / "long", 100) as (process, steps):
        while 1100 not in used:
            step, _ = next(steps)
            used[step] = sum(each.memory_info().rss for each in process.children(recursive=True))
    print(
        f"Memory of two ranks and their readers, step 1,100 against step 100: {used[1100] / used[100]:.3f} "
        "times."
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cfg", required=True)
    parser.add_argument(
        "--rounds", type=int, default=2, help="how often to alternate between one rank and two"
    )
    parser.add_argument("overrides", nargs="*")
    args = parser.parse_args()
    print(this_cpu().name)
    with TemporaryDirectory() as name:
        speed(args, Path(name))
        memory(Path(name))


if __name__ == "__main__":
    main()
