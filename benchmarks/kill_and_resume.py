"""Kill a QAT run with SIGKILL at random moments, resume it each time, and compare it with an undisturbed one.

    python benchmarks/kill_and_resume.py --kills 30
    python benchmarks/kill_and_resume.py --kills 30 --ranks 2

The network has dropout, and the samples are scaled, mirrored, cropped and jittered. With several ranks, each
kill is of one rank, chosen at random, and the others must end by themselves.
"""

import argparse
import json
import random
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from pdseg_quant.data.synthetic import write_shapes

STEPS_PER_EPOCH = 5
SETTINGS = {
    "BATCH_SIZE": 4,
    "TRAIN_CROP_SIZE": [32, 32],
    "EVAL_CROP_SIZE": [48, 48],
    "AUG": {"AUG_METHOD": "stepscaling", "RICH_CROP": {"ENABLE": True}},
    "DATASET": {"DATA_DIR": "data", "NUM_CLASSES": 4},
    "MODEL": {
        "MODEL_NAME": "deeplabv3p",
        "DEEPLAB": {
            "BACKBONE": "mobilenetv2",
            "DEPTH_MULTIPLIER": 0.25,
            "ENCODER": {"ASPP_CONVS_FILTERS": 16, "DROPOUT_RATE": 0.3},
            "DECODER": {"CONV_FILTERS": 16},
        },
    },
    "SOLVER": {"OPTIMIZER": "adam", "LR": 0.003},
    "QUANT": {"CALIBRATION_BATCHES": 2},
    "FREEZE": {"FORMATS": ["onnx"]},
    # A snapshot at every step, so that many kills land in one.
    "TRAIN": {
        "RESUME_MODEL_DIR": "auto",
        "SYNC_BATCH_NORM": True,
        "SNAPSHOT_EPOCH": 2,
        "SNAPSHOT_MINUTES": 1e-9,
        "KEEP_SNAPSHOTS": 2,
    },
}


def start(folder, name, epochs, ranks):
    command = [sys.executable, "-m", "pdseg_quant", "train_quant", "--cfg", "config.yaml", "--do_eval"]
    command += ["--ranks", str(ranks)]
    command += ["--log_steps", "1", "TRAIN.MODEL_SAVE_DIR", name, "SOLVER.NUM_EPOCHS", str(epochs)]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True)


def finish(process):
    output, _ = process.communicate()
    if process.returncode:
        sys.exit(f"The run failed:\n{output}")


def half_saved(run):
    return any(run.glob(".*.partial")) or any(run.glob(".*.previous"))


def kill_once(process, run, rng, ranks, aim_at_a_save):
    """Let the run take a few steps, then kill it at a random point in the next."""
    steps = (line for line in process.stdout if line.startswith("epoch="))
    next(steps)
    victim = rng.choice(psutil.Process(process.pid).children()) if ranks > 1 else process
    began = time.monotonic()
    next(steps)
    if aim_at_a_save:
        while not half_saved(run) and process.poll() is None:
            time.sleep(0.0002)
    else:
        time.sleep(rng.uniform(0, time.monotonic() - began))
    if process.poll() is not None:
        sys.exit("The run ended before it could be killed.")
    victim.kill()
    process.communicate(timeout=60)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng, epochs, during_saves = random.Random(args.seed), 3 * args.kills // STEPS_PER_EPOCH + 3, 0
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_shapes(folder / "data", train=STEPS_PER_EPOCH * SETTINGS["BATCH_SIZE"], val=2, size=48)
        (folder / "config.yaml").write_text(json.dumps(SETTINGS))
        finish(start(folder, "undisturbed", epochs, args.ranks))
        for kill in range(args.kills):
            process = start(folder, "killed", epochs, args.ranks)
            kill_once(process, folder / "killed", rng, args.ranks, aim_at_a_save=kill % 3 == 1)
            during_saves += half_saved(folder / "killed")
        finish(start(folder, "killed", epochs, args.ranks))

        print(
            f"{args.kills} kills in {epochs * STEPS_PER_EPOCH} steps, {during_saves} of them during a save."
        )
        for file in ("final/model", "final/optimizer", "best_model/model"):
            ours, theirs = (folder / run / f"{file}.safetensors" for run in ("killed", "undisturbed"))
            if ours.read_bytes() != theirs.read_bytes():
                sys.exit(f"{file}.safetensors differs from the undisturbed run's.")
    print("The final weights, scales, optimizer state and best model are the undisturbed run's, bit for bit.")


if __name__ == "__main__":
    main()
