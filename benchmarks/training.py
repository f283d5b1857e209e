"""Seconds a step and peak memory of the recipes, against PaddleSlim and PyTorch; the reader; and --help.

python benchmarks/training.py --paddleslim PYTHON --pytorch PYTHON --camvid DIR --cifar100 DIR

All train the same network on the same batch, a step each in turn. It runs on Linux. The peers need
environments of their own, and one that is not given is left out:

    pip install paddlepaddle==2.6.2 'numpy<2' 'setuptools<80' 'opencv-python-headless<4.10' \\
        decorator matplotlib pyyaml pyzmq requests six tqdm && pip install --no-deps paddleslim==2.6.0
    pip install torch numpy
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import numpy as np
from tabulate import tabulate
from trainers.job import Job

from pdseg_quant import load_config
from pdseg_quant.config.loading import flatten
from pdseg_quant.data.parallel import usable_cores
from pdseg_quant.deploy.machine import this_cpu
from pdseg_quant.graph.shapes import infer_shapes
from pdseg_quant.importing.tracing import trace_model
from pdseg_quant.tasks.registry import task_for

HERE = Path(__file__).parent
RECIPES = ["camvid_deeplabv3p_resnet18", "camvid_fast_scnn", "camvid_unet", "cifar100_mobilenetv3"]
FLOAT, QAT, PADDLESLIM, TORCH_FLOAT, TORCH_QAT = (
    "Float",
    "QAT",
    "PaddleSlim QAT",
    "PyTorch float",
    "PyTorch QAT",
)
RATIOS = [(QAT, FLOAT), (QAT, PADDLESLIM), (QAT, TORCH_QAT), (FLOAT, TORCH_FLOAT)]
WARM_UP = 2
SPINNING = 0.25  # seconds for which OpenMP's threads keep their cores after a step
PDSEG_QUANT = [sys.executable, "-m", "pdseg_quant"]


class Trainer:
    """One of the scripts in trainers/, in a process of its own."""

    def __init__(self, stack, python, script, kind, folder, threads):
        names = (
            ("OMP_NUM_THREADS", "FLAGS_paddle_num_threads")
            if "paddleslim" in script
            else ("OMP_NUM_THREADS",)
        )
        self._log = stack.enter_context(TemporaryFile("w+"))  # noqa: SIM115
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
        command = [python, HERE / "trainers" / script, folder, kind]
        env = os.environ | dict.fromkeys(names, str(threads))
        self._process = stack.enter_context(subprocess.Popen(command, env=env, text=True, **pipes))
        stack.callback(self.end)

    def answer(self):
        if not (line := self._process.stdout.readline()):
            self._log.seek(0)
            sys.exit(f"{self._log.read()}\n{self._process.args[1]} failed.")
        return float(line)

    def step(self):
        print(file=self._process.stdin, flush=True)
        return self.answer()

    def peak_megabytes(self):
        return (
            int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self._process.pid}/status").read_text())[1]) / 1024
        )

    def end(self):
        self._process.kill()


def config_path(recipe):
    return HERE.parent / "configs" / f"{recipe}.yaml"


def job_for(cfg):
    task, rng = task_for(cfg), np.random.default_rng(0)
    model = trace_model(cfg, task.num_outputs)
    shapes = infer_shapes(model.graph, cfg.TRAIN_CROP_SIZE)
    batch = {
        "image": rng.standard_normal((cfg.BATCH_SIZE, *shapes["image"][1:]), np.float32),
        "label": rng.integers(0, cfg.DATASET.NUM_CLASSES, (cfg.BATCH_SIZE, *task.label_shape)),
    }
    # PyTorch's QAT divides by a norm's scale, which some blocks start at zero.
    scales = [node.params["scale"] for node in model.graph.nodes if node.op == "batch_norm"]
    weights = model.graph.weights | {key: np.ones_like(model.graph.weights[key]) for key in scales}
    return Job(flatten(cfg), model.graph.to_json(), shapes, list(model.policies), weights, batch)


def measure_steps(args, folder):
    """The median seconds and the peak megabytes, each by recipe and then by trainer."""
    entrants = {
        FLOAT: (sys.executable, "ours.py", "float"),
        QAT: (sys.executable, "ours.py", "qat"),
        PADDLESLIM: (args.paddleslim, "on_paddleslim.py", "qat"),
        TORCH_FLOAT: (args.pytorch, "on_pytorch.py", "float"),
        TORCH_QAT: (args.pytorch, "on_pytorch.py", "qat"),
    }
    seconds, megabytes = {}, {}
    for recipe in args.recipes:
        job_for(load_config(config_path(recipe), args.overrides)).save(folder)
        with ExitStack() as stack:
            trainers = {
                name: Trainer(stack, *entry, folder, args.threads)
                for name, entry in entrants.items()
                if entry[0]
            }
            for trainer in trainers.values():
                trainer.answer()
            times = {name: [] for name in trainers}
            for _ in range(WARM_UP + args.rounds):
                for name, trainer in trainers.items():
                    time.sleep(SPINNING)
                    times[name].append(trainer.step())
            seconds[recipe] = {name: statistics.median(own[WARM_UP:]) for name, own in times.items()}
            megabytes[recipe] = {name: trainer.peak_megabytes() for name, trainer in trainers.items()}
    return seconds, megabytes


def table(title, figures, digits):
    names = list(next(iter(figures.values())))
    pairs = [pair for pair in RATIOS if set(pair) <= set(names)]
    rows = [
        [
            recipe,
            *(f"{own[name]:.{digits}f}" for name in names),
            *(f"{own[a] / own[b]:.2f}" for a, b in pairs),
        ]
        for recipe, own in figures.items()
    ]
    return tabulate(rows, [title, *names, *map(" / ".join, pairs)], "github", disable_numparse=True)


def reader_share(recipe, data, args, folder):
    """Of a real float run, whose steps are the shorter, after what was read ahead while it compiled."""
    cfg = load_config(config_path(recipe), args.overrides)
    skipped, metrics = cfg.DATALOADER.BUF_SIZE // cfg.BATCH_SIZE + WARM_UP, folder / recipe / "metrics.jsonl"
    command = [*PDSEG_QUANT, "train", "--cfg", config_path(recipe), "--log_steps", "1", *args.overrides]
    command += [
        "DATASET.DATA_DIR",
        data,
        "TRAIN.MODEL_SAVE_DIR",
        metrics.parent,
        "MODEL.PRETRAINED_BACKBONE",
        "",
    ]
    env, steps = os.environ | {"OMP_NUM_THREADS": str(args.threads)}, []
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as run:
        for line in run.stdout:
            if line.startswith("epoch=") and metrics.exists():
                steps = metrics.read_text().split("\n")[skipped:-1]
            if len(steps) >= args.reader_steps:
                run.kill()
                break
        else:
            sys.exit(f"The run of {recipe} ended early: {line}")
    waited, whole = (sum(json.loads(step)[cost] for step in steps) for cost in ("reader_cost", "batch_cost"))
    return [recipe, f"{whole / len(steps):.3f}", f"{waited / whole:.1%}"]


def help_seconds():
    times = []
    for _ in range(5):
        began = time.perf_counter()
        subprocess.run([*PDSEG_QUANT, "--help"], check=True, capture_output=True)
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--paddleslim", metavar="PYTHON", help="one with Paddle 2.6.2 and PaddleSlim")
    parser.add_argument("--pytorch", metavar="PYTHON", help="one with PyTorch")
    parser.add_argument("--camvid", metavar="DIR", help="for the reader's share")
    parser.add_argument("--cifar100", metavar="DIR", help="for the reader's share")
    parser.add_argument("--recipe", dest="recipes", action="append", choices=RECIPES, help="default: all")
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--rounds", type=int, default=5, help="timed steps of each trainer")
    parser.add_argument("--reader_steps", type=int, default=20, help="timed steps of each real run")
    parser.add_argument("overrides", nargs="*", help="KEY VALUE pairs for every recipe")
    args = parser.parse_args()
    args.recipes = args.recipes or RECIPES
    print(f"{this_cpu().name}, {args.threads} thread(s). Medians of {args.rounds} steps.\n")
    with TemporaryDirectory() as name:
        seconds, megabytes = measure_steps(args, Path(name))
        print(table("Seconds a step", seconds, 3), table("Peak MB", megabytes, 0), sep="\n\n", flush=True)
        folders = {recipe: vars(args)[recipe.partition("_")[0]] for recipe in args.recipes}
        if shares := [
            reader_share(recipe, data, args, Path(name)) for recipe, data in folders.items() if data
        ]:
            headers = ["`train` on real data", "Seconds a step", "Waiting on the reader"]
            print("", tabulate(shares, headers, "github", disable_numparse=True), sep="\n")
    print(f"\n`pdseg-quant --help` takes {help_seconds():.2f} s.")


if __name__ == "__main__":
    main()
