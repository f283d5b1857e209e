"""Kill a QAT run with SIGKILL at random moments, resume it each time, and compare it with an undisturbed one.

    python benchmarks/kill_and_resume.py --kills 150
    python benchmarks/kill_and_resume.py --kills 50 --ranks 2

The kills take turns: during a step, during a save, and while resuming. The network is the tests' small one,
with norms and dropout, and the samples are scaled, mirrored, cropped and jittered. With several ranks, each
kill is of one rank, chosen at random, and the others must end by themselves.
"""

import argparse
import json
import random
import sys
import time
from pathlib import Path
from subprocess import PIPE, STDOUT
from tempfile import TemporaryDirectory

import psutil

from pdseg_quant.data.synthetic import write_shapes

WITH_TINY_MODEL = Path(__file__).resolve().parents[1] / "tests" / "support" / "tiny_model.py"
STEPS_PER_EPOCH = 5
SETTINGS = {
    "BATCH_SIZE": 4,
    "TRAIN_CROP_SIZE": [32, 32],
    "EVAL_CROP_SIZE": [48, 48],
    "AUG": {"AUG_METHOD": "stepscaling", "RICH_CROP": {"ENABLE": True}},
    "DATASET": {"DATA_DIR": "data", "NUM_CLASSES": 4},
    "MODEL": {"MODEL_NAME": "tiny"},
    "SOLVER": {"OPTIMIZER": "adam", "LR": 0.003},
    "QUANT": {"CALIBRATION_BATCHES": 2},
    "FREEZE": {"FORMATS": ["onnx"]},
    "TRAIN": {"RESUME_MODEL_DIR": "auto", "SYNC_BATCH_NORM": True, "SNAPSHOT_EPOCH": 2, "KEEP_SNAPSHOTS": 2},
}
SAVING_EACH_STEP = ("TRAIN.SNAPSHOT_MINUTES", "1e-9")


def start(folder, name, ranks, *words):
    command = [sys.executable, WITH_TINY_MODEL, "train_quant", "--cfg", "config.yaml", "--do_eval"]
    command += ["--ranks", str(ranks), "--log_steps", "1", "TRAIN.MODEL_SAVE_DIR", name, *words]
    return psutil.Popen(command, cwd=folder, stdout=PIPE, stderr=STDOUT, text=True)


def finish(process):
    output, _ = process.communicate()
    if process.returncode:
        sys.exit(f"The run failed:\n{output}")


def half_saved(run):
    return any(run.glob(".*.partial")) or any(run.glob(".*.previous"))


def seconds_until(process, start):
    """Wait for a line that begins so."""
    began, lines = time.monotonic(), []
    for line in process.stdout:
        if line.startswith(start):
            return time.monotonic() - began
        lines.append(line)
    sys.exit("".join(["The run ended before it could be killed:\n", *lines]))


def kill_often(folder, kills, ranks, rng):
    """Returns how many kills left a save half done, and how many came before the run's first step."""
    run, during_saves, while_resuming, resuming = folder / "killed", 0, 0, 0
    for kill in range(kills):
        process = start(folder, run.name, ranks, *SAVING_EACH_STEP)
        seconds_until(process, "Kernels:")
        victim = rng.choice(process.children()) if ranks > 1 else process
        if aims_at_resume := kill % 3 == 2:
            time.sleep(rng.uniform(0, resuming))
        else:
            resuming = seconds_until(process, "epoch=")
            step = seconds_until(process, "epoch=")
            time.sleep(rng.uniform(0, step))
        while kill % 3 == 1 and not half_saved(run) and process.poll() is None:
            time.sleep(0.0002)
        if process.poll() is not None:
            sys.exit(f"The run ended before it could be killed:\n{process.stdout.read()}")
        victim.kill()
        process.wait(timeout=60)
        output = process.stdout.read()
        if "Traceback" in output:
            sys.exit(f"A kill ended in a traceback:\n{output}")
        if aims_at_resume and "epoch=" not in output:
            while_resuming += 1
        else:
            during_saves += half_saved(run)
    return during_saves, while_resuming


def losses(run):
    records = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [(record["phase"], record["step"], record["loss"]) for record in records]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--kills", type=int, default=150)
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    epochs = args.kills + 10  # a run takes about two steps before it is killed
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_shapes(folder / "data", train=STEPS_PER_EPOCH * SETTINGS["BATCH_SIZE"], val=2, size=48)
        (folder / "config.yaml").write_text(json.dumps({**SETTINGS, "SOLVER.NUM_EPOCHS": epochs}))
        finish(start(folder, "undisturbed", args.ranks))
        saving, resuming = kill_often(folder, args.kills, args.ranks, random.Random(args.seed))
        finish(start(folder, "killed", args.ranks))

        print(f"{args.kills} kills: {saving} left a save half done, and {resuming} came while resuming.")
        if losses(folder / "killed") != losses(folder / "undisturbed"):
            sys.exit("metrics.jsonl differs from the undisturbed run's.")
        for file in ("final/model", "final/optimizer", "best_model/model"):
            ours, theirs = (folder / run / f"{file}.safetensors" for run in ("killed", "undisturbed"))
            if ours.read_bytes() != theirs.read_bytes():
                sys.exit(f"{file}.safetensors differs from the undisturbed run's.")
    print(
        "The losses, weights, scales, optimizer state and best model are the undisturbed run's, bit for bit."
    )


if __name__ == "__main__":
    main()
