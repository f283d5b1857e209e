"""The whole path on generated images: float training, QAT, export."""

from __future__ import annotations

import logging
import os
from itertools import count
from pathlib import Path

import yaml

from pdseg_quant.config import load_config
from pdseg_quant.config.loading import Overrides, with_overrides
from pdseg_quant.data.synthetic import CLASS_NAMES, write_shapes
from pdseg_quant.deploy.summary import Report
from pdseg_quant.errors import UserError
from pdseg_quant.folders import write_errors
from pdseg_quant.outputs import Outputs
from pdseg_quant.workflows.export import export
from pdseg_quant.workflows.train import train

log = logging.getLogger(__name__)

_SIZE = [128, 128]


def run_demo(folder: Path | None, overrides: Overrides = ()) -> Report:
    """Without `folder`, work in the first of output/demo, output/demo-2, ... that is free."""
    names = (Path("output", "demo" if number == 1 else f"demo-{number}") for number in count(1))
    folder = folder or next(name for name in names if not os.path.lexists(name))
    Outputs("choose another --out").check_folder(folder)
    if folder.exists() and (taken := next(folder.iterdir(), None)):
        raise UserError(f"{folder} is in use: it has {taken.name}. Give --out a new or empty folder.")
    config = folder / "config.yaml"
    with write_errors(folder):
        write_shapes(folder / "data", train=128, val=32, size=_SIZE[0])
        config.write_text(yaml.safe_dump(_settings(folder), sort_keys=False, default_flow_style=None))
    cfg = load_config(config, overrides)

    log.info(f"1/3 Training a float UNet on generated shapes, with {config}")
    in_float = train(
        with_overrides(cfg, {"TRAIN.MODEL_SAVE_DIR": folder / "float"}), do_eval=True, log_steps=32
    )
    log.info("\n2/3 Quantization-aware training")
    start = {"TRAIN.MODEL_SAVE_DIR": folder / "quant", "TRAIN.PRETRAINED_MODEL_DIR": in_float.best_model}
    quantized = train(with_overrides(cfg, start), quantize=True, do_eval=True, log_steps=16)
    log.info("\n3/3 Exporting, then running each file beside the trained model")
    return export(with_overrides(cfg, {"TEST.TEST_MODEL": quantized.best_model}))


def _settings(folder: Path) -> dict[str, object]:
    return {
        "RECIPE": folder.name,
        "BATCH_SIZE": 8,
        "TRAIN_CROP_SIZE": [64, 64],
        "EVAL_CROP_SIZE": [*_SIZE],
        "AUG": {"AUG_METHOD": "unpadding", "FIX_RESIZE_SIZE": [*_SIZE]},
        "DATASET": {
            "DATA_DIR": str(folder / "data"),
            "NUM_CLASSES": len(CLASS_NAMES),
            "CLASS_NAMES": [*CLASS_NAMES],
        },
        "MODEL": {"MODEL_NAME": "unet", "BN_MOMENTUM": 0.9, "UNET": {"BASE_CHANNELS": 16}},
        "SOLVER": {"OPTIMIZER": "adam", "LR": 0.003, "NUM_EPOCHS": 8},
        "QUANT": {"LR": 0.0001, "NUM_EPOCHS": 2},
        "FREEZE": {"SAVE_DIR": str(folder / "export")},
    }
