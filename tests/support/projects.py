"""A tiny project to train on: generated images, a config, and small networks with the usual parts."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import safetensors.numpy
import yaml

from pdseg_quant import load_config
from pdseg_quant.data.synthetic import write_shapes

ROOT = Path(__file__).resolve().parents[2]

SETTINGS = {
    "BATCH_SIZE": 4,
    "TRAIN_CROP_SIZE": "(24, 24)",
    "EVAL_CROP_SIZE": "(32, 32)",
    "DATALOADER.NUM_WORKERS": 1,
    "DATALOADER.BUF_SIZE": 8,
    "DATASET.NUM_CLASSES": 4,
    "AUG.AUG_METHOD": "stepscaling",
    "AUG.MIN_SCALE_FACTOR": 0.75,
    "AUG.MAX_SCALE_FACTOR": 1.25,
    "MODEL.MODEL_NAME": "tiny",
    "SOLVER.OPTIMIZER": "adam",
    "SOLVER.LR": 0.01,
    "SOLVER.NUM_EPOCHS": 4,
    "TRAIN.SNAPSHOT_EPOCH": 2,
    "QUANT.CALIBRATION_BATCHES": 2,
    "FREEZE.FORMATS": ["onnx"],
}


class Project:
    """12 training images, so 3 steps an epoch, and 5 to validate on."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.data, self.config = self.folder / "data", self.folder / "tiny.yaml"
        write_shapes(self.data, train=12, val=5, size=32)
        self.config.write_text(yaml.safe_dump({**SETTINGS, "DATASET.DATA_DIR": str(self.data)}))

    def cfg(self, overrides=None, out=None):
        import support.tiny_model  # noqa: F401

        return load_config(self.config, {"TRAIN.MODEL_SAVE_DIR": out, **(overrides or {})})

    def command(self, name, *words, launcher=()):
        script = ROOT / "tests" / "support" / "tiny_model.py"
        return [sys.executable, *map(str, [*launcher, script, name, "--cfg", self.config, *words])]


def start(command, cwd, **options):
    """Start a process in a session of its own, with stdout and stderr as one text."""
    env = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, cwd=cwd, env=env, start_new_session=True, **pipes, **options)


def run(command, cwd, **options):
    process = start(command, cwd, **options)
    output, _ = process.communicate(timeout=300)
    return process.returncode, output


def tensors(checkpoint, name="model"):
    return safetensors.numpy.load_file(Path(checkpoint) / f"{name}.safetensors")


def records(folder, phase):
    lines = map(json.loads, (Path(folder) / "metrics.jsonl").read_text().splitlines())
    return [line for line in lines if line["phase"] == phase]


def assert_identical(first, second):
    for name in ("model", "optimizer"):
        ours, theirs = tensors(first, name), tensors(second, name)
        assert ours.keys() == theirs.keys()
        for key in ours:
            np.testing.assert_array_equal(ours[key], theirs[key], key)
