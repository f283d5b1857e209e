"""What a search starts from: the float model, the settings of all tries, and two validation halves."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pdseg_quant.config import Config
from pdseg_quant.config.keys import FORMATS, KEYS
from pdseg_quant.config.loading import flatten, with_overrides
from pdseg_quant.config.model_files import is_model_file
from pdseg_quant.config.targets import check_served
from pdseg_quant.data.lists import list_path, read_list, without_errors
from pdseg_quant.data.records import has_split, scan_records
from pdseg_quant.data.samples import eval_samples, eval_splits
from pdseg_quant.engine.checkpoint import Checkpoint
from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import Graph
from pdseg_quant.launcher import rank_count
from pdseg_quant.tasks.registry import task_for
from pdseg_quant.workflows.classes import CLASS_KEYS, with_own_classes
from pdseg_quant.workflows.loading import load_trained
from pdseg_quant.workflows.sources import INPUT_KEYS, holds_checkpoints

log = logging.getLogger(__name__)

_PRECISION_KEYS = ("MODEL.FP16", "MODEL.SCALE_LOSS")


class Halves(NamedTuple):
    """Indices of validation samples. A retrieval gallery is in both."""

    choosing: list[int]
    held_out: list[int]


def prepared(cfg: Config, runtime: str) -> tuple[Config, Graph]:
    """The config that every try starts from, and the float network."""
    _check(cfg, runtime)
    cfg, checkpoint = _with_its_model(cfg)
    formats = cfg.FREEZE.FORMATS if KEYS["FREEZE.FORMATS"].default != cfg.FREEZE.FORMATS else []
    folder = Path("output", cfg.RECIPE or cfg.MODEL.MODEL_NAME, "compress")
    changes = {
        "FREEZE.FORMATS": [runtime, *formats],
        "TRAIN.MODEL_SAVE_DIR": cfg.TRAIN.MODEL_SAVE_DIR or str(folder),
        "TRAIN.RESUME_MODEL_DIR": "",
        "TEST.TEST_MODEL": "",
        "DISTILL.WEIGHT": cfg.DISTILL.WEIGHT if _has_labels(cfg, "train") else 1,
    }
    changes |= _gentler_schedule(cfg, checkpoint)
    if opaque := checkpoint.graph.opaque_nodes:
        log.info(
            f"Only post-training is tried: {len(opaque)} of the model's nodes, the first being "
            f"'{opaque[0].name}' ({opaque[0].attrs['reason']}), are opaque and have no gradient."
        )
        changes["QUANT.NUM_EPOCHS"] = 0
    cfg = with_overrides(cfg, changes)
    check_served(cfg.FREEZE.FORMATS, cfg.QUANT.TARGET, cfg.QUANT.SCHEME)
    return cfg, task_for(cfg).prediction_graph(checkpoint.graph)


def validation_halves(cfg: Config) -> Halves:
    if not all(has_split(cfg, split) and _has_labels(cfg, split) for split in eval_splits(cfg)):
        raise UserError(
            f"compress measures the drop on labelled {' and '.join(eval_splits(cfg))} data, which "
            f"{cfg.DATASET.DATA_DIR} lacks. Only the training data may be without labels."
        )
    gallery = len(without_errors(scan_records(cfg, "gallery"))) if cfg.TASK == "retrieval" else 0
    scored = np.random.default_rng(cfg.SEED).permutation(np.arange(gallery, len(eval_samples(cfg))))
    if len(scored) < 2:
        raise UserError("compress chooses on half the validation data and reports on the rest. Add samples.")
    return Halves(*([*range(gallery), *sorted(half.tolist())] for half in np.array_split(scored, 2)))


def _check(cfg: Config, runtime: str) -> None:
    source = cfg.TRAIN.PRETRAINED_MODEL_DIR
    if runtime not in FORMATS:
        raise UserError(f"--runtime must be one of {', '.join(FORMATS)}, not {runtime!r}.")
    has_network = cfg.MODEL.PADDLESEG or is_model_file(source) or holds_checkpoints(source)
    if not (source and Path(source).exists() and has_network):
        raise UserError(
            f"TRAIN.PRETRAINED_MODEL_DIR is {source!r}, but compress needs it to be a float checkpoint, such "
            "as output/RECIPE/float/best_model, or a model file."
        )
    if cfg.TRAIN.RESUME_MODEL_DIR.lower() not in ("", "auto"):
        raise UserError("compress resumes from its own TRAIN.MODEL_SAVE_DIR. Remove TRAIN.RESUME_MODEL_DIR.")
    if cfg.TRAIN.EXPORT_EPOCH:
        raise UserError("compress exports and scores each try itself. Set TRAIN.EXPORT_EPOCH to 0.")
    if cfg.QUANT.ENGINE != "native":
        raise UserError(
            "compress needs QUANT.ENGINE native, which can distil and give layers their own bits."
        )
    if rank_count() > 1:
        raise UserError("compress runs on one rank. Start it without a launcher.")


def _with_its_model(cfg: Config) -> tuple[Config, Checkpoint]:
    """The network, its input and its classes are the checkpoint's. How to quantize it is up to `cfg`."""
    source = cfg.TRAIN.PRETRAINED_MODEL_DIR
    ours = {key: KEYS[key].default for key in KEYS if key.startswith(("QUANT.", *_PRECISION_KEYS))}
    described, checkpoint = load_trained(with_overrides(cfg, ours | {"TEST.TEST_MODEL": source}))
    if checkpoint.graph.quantized:
        raise UserError(f"{source} is quantized already. Give compress the float model.")
    kept = ("MODEL.", *INPUT_KEYS, *CLASS_KEYS)
    model = {
        key: value for key, value in flatten(with_own_classes(described)).items() if key.startswith(kept)
    }
    return with_overrides(cfg, {key: model[key] for key in model.keys() - ours.keys()}), checkpoint


def _has_labels(cfg: Config, split: str) -> bool:
    lenient, dataset = with_overrides(cfg, {"DISTILL.WEIGHT": 1}), cfg.DATASET
    if cfg.TASK == "segmentation":
        entries = read_list(list_path(dataset, split), dataset.DATA_DIR, dataset.SEPARATOR, False)
        return any(entry.label is not None for entry in entries)
    return any(record.label is not None for record in without_errors(scan_records(lenient, split)))


def _gentler_schedule(cfg: Config, source: Checkpoint) -> dict[str, Any]:
    """The rate and the length that trained the float model would undo much of it."""
    if is_model_file(cfg.TRAIN.PRETRAINED_MODEL_DIR) or cfg.SOLVER.NUM_STEPS:  # 2.x's flags have seen to it
        return {}
    gentler = {"LR": cfg.SOLVER.LR / 10, "NUM_EPOCHS": -(-cfg.SOLVER.NUM_EPOCHS // 4)}
    return {
        f"QUANT.{key}": value
        for key, value in gentler.items()
        if cfg.QUANT[key] is None and cfg.SOLVER[key] == source.cfg.SOLVER[key]
    }
