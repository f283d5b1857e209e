"""Opening TEST.TEST_MODEL for evaluation, pictures or export."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path

from pdseg_quant.config import Config
from pdseg_quant.config.keys import KEYS
from pdseg_quant.config.loading import flatten, with_overrides
from pdseg_quant.engine.checkpoint import Checkpoint, load_checkpoint
from pdseg_quant.errors import UserError
from pdseg_quant.programs.tracing import trace_model
from pdseg_quant.tasks.segmentation import Segmentation
from pdseg_quant.workflows.pretrained import INPUT_KEYS, holds_checkpoints, legacy_weights, take_weights

log = logging.getLogger(__name__)

# What makes the model what it is. These come from the checkpoint, whatever the config says.
_MODEL_KEYS = ("TASK", "MODEL.", "QUANT.", "SOLVER.LOSS", "SOLVER.CROSS_ENTROPY_WEIGHT", *INPUT_KEYS)


def load_trained(cfg: Config, not_quant_pattern: Sequence[str] = ()) -> tuple[Config, Checkpoint]:
    """The checkpoint, and `cfg` with that checkpoint's model and input settings."""
    source = cfg.TEST.TEST_MODEL
    if not source:
        raise UserError(
            "TEST.TEST_MODEL is empty. Set it to a checkpoint, such as output/RECIPE/quant/best_model."
        )
    if not Path(source).exists():
        raise UserError(
            f"TEST.TEST_MODEL {source} does not exist. Name a checkpoint folder, such as best_model."
        )
    checkpoint = load_checkpoint(source) if holds_checkpoints(source) else _from_legacy_weights(cfg)
    trained, given = flatten(checkpoint.cfg), flatten(cfg)
    if not_quant_pattern and set(not_quant_pattern) != set(trained["QUANT.NOT_QUANT_PATTERN"]):
        raise UserError(
            f"{source} was trained with the patterns {trained['QUANT.NOT_QUANT_PATTERN']}, not "
            f"{list(not_quant_pattern)}. Drop --not_quant_pattern: the checkpoint knows its own."
        )
    if trained["DATASET.NUM_CLASSES"] != given["DATASET.NUM_CLASSES"]:
        raise UserError(
            f"{source} has {trained['DATASET.NUM_CLASSES']} classes, but DATASET.NUM_CLASSES is "
            f"{given['DATASET.NUM_CLASSES']}. Use the config that it was trained with."
        )
    kept = {key: value for key, value in trained.items() if key.startswith(_MODEL_KEYS)}
    for key, value in kept.items():
        only_trains = key.startswith("SOLVER.") or key in ("QUANT.LR", "QUANT.NUM_EPOCHS")
        if given[key] not in (value, KEYS[key].default) and not only_trains:
            log.warning(f"{source} was trained with {key} {value}, which is used instead of {given[key]}.")
    return with_overrides(cfg, kept), checkpoint


def _from_legacy_weights(cfg: Config) -> Checkpoint:
    source = cfg.TEST.TEST_MODEL
    model = trace_model(cfg, Segmentation(cfg).num_outputs)
    predicting = model.graph.computing(model.graph.outputs[:1])
    graph, unset = take_weights(predicting, legacy_weights(source, model.legacy_names), source)
    if unset:
        raise UserError(
            f"{source} lacks {len(unset)} of the model's tensors, such as {unset[0]}, so it cannot be run "
            "as it is. Check the MODEL settings, or fine-tune from it with TRAIN.PRETRAINED_MODEL_DIR."
        )
    return Checkpoint(cfg, graph, model.policies)
