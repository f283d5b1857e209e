"""Run as a rank: float training, QAT and evaluation, keeping what this rank holds after each."""

import os
import sys
from pathlib import Path

import numpy as np
import tiny_model  # noqa: F401

from pdseg_quant import evaluate, load_config, train
from pdseg_quant.engine.trainer import Trainer

config, pretrained, out = sys.argv[1], sys.argv[2], Path(sys.argv[3])
rank = os.environ.get("PADDLE_TRAINER_ID", "0")
run = Trainer.run


def run_and_keep(trainer, *arguments):
    run(trainer, *arguments)
    name = Path(trainer.cfg.TRAIN.MODEL_SAVE_DIR).name
    np.savez(out / f"{name}{rank}.npz", **trainer.session.read(trainer.graph.weights))


Trainer.run = run_and_keep
out.mkdir(exist_ok=True)
for name in ("float", "quant"):
    cfg = load_config(config, {"TRAIN.MODEL_SAVE_DIR": out / name, "TRAIN.PRETRAINED_MODEL_DIR": pretrained})
    train(cfg, quantize=name == "quant", log_steps=1)
np.save(
    out / f"confusion{rank}.npy", evaluate(load_config(config, {"TEST.TEST_MODEL": pretrained})).confusion
)
