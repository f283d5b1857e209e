"""Run as a rank: for each pair of a config and a folder, train and evaluate."""

import sys

import tiny_model  # noqa: F401

from pdseg_quant import load_config, train

for config, out in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
    train(load_config(config, {"TRAIN.MODEL_SAVE_DIR": out}), do_eval=True, log_steps=1)
