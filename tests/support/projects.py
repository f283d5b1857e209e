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
from pdseg_quant.data.synthetic import write_classes, write_clips, write_identities, write_shapes

ROOT = Path(__file__).resolve().parents[2]

SETTINGS = {
    "BATCH_SIZE": 4,
    "TRAIN_CROP_SIZE": "(24, 24)",
    "EVAL_CROP_SIZE": "(32, 32)",
    "DATALOADER.NUM_WORKERS": 1,
    "DATALOADER.BUF_SIZE": 8,
    "DATASET.NUM_CLASSES": 4,
    "SOLVER.OPTIMIZER": "adam",
    "SOLVER.LR": 0.01,
    "SOLVER.NUM_EPOCHS": 4,
    "TRAIN.SNAPSHOT_EPOCH": 2,
    "QUANT.CALIBRATION_BATCHES": 2,
    "FREEZE.FORMATS": ["onnx"],
}
_WHOLE_IMAGE = {"MODEL.MODEL_NAME": "tiny_classifier", "AUG.MIN_CROP_AREA": 0.6, "EVAL_CROP_SIZE": "(24, 24)"}
BY_TASK = {
    "segmentation": (
        lambda data: write_shapes(data, train=12, val=5, size=32),
        {
            "MODEL.MODEL_NAME": "tiny",
            "AUG.AUG_METHOD": "stepscaling",
            "AUG.MIN_SCALE_FACTOR": 0.75,
            "AUG.MAX_SCALE_FACTOR": 1.25,
        },
    ),
    "classification": (
        lambda data: write_classes(data, train=12, val=70),
        _WHOLE_IMAGE | {"SOLVER.LABEL_SMOOTHING": 0.1},
    ),
    "video": (lambda data: write_clips(data, train=12, val=25, classes=4, frames=4), _WHOLE_IMAGE),
    "retrieval": (
        lambda data: write_identities(data, train=4, unseen=3, images=24),
        _WHOLE_IMAGE
        | {
            "BATCH_SIZE": 32,
            "MODEL.EMBEDDING_SIZE": 8,
            "RETRIEVAL.IMAGES_PER_IDENTITY": 8,
            "SOLVER.LOSS": ["arc_margin_loss", "triplet_loss"],
            "SOLVER.MARGIN_SCALE": 8,
        },
    ),
}


class Project:
    """3 steps an epoch. Segmentation validates on 5 images, and the other tasks on two uneven batches."""

    def __init__(self, folder, task="segmentation"):
        self.folder = Path(folder)
        self.data, self.config = self.folder / "data", self.folder / "tiny.yaml"
        write_data, settings = BY_TASK[task]
        write_data(self.data)
        self.config.write_text(
            yaml.safe_dump({**SETTINGS, **settings, "TASK": task, "DATASET.DATA_DIR": str(self.data)})
        )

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
