"""Filling a freshly traced model with weights from elsewhere."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pdseg_quant.config import Config
from pdseg_quant.config.loading import flatten
from pdseg_quant.engine.checkpoint import MANIFEST, is_checkpoint, load_checkpoint
from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import Graph, Weights
from pdseg_quant.models.legacy_weights import read_legacy_weights
from pdseg_quant.models.timm_weights import backbone_weights

log = logging.getLogger(__name__)

INPUT_KEYS = ("MEAN", "STD", "AUG.TO_RGB", "DATASET.IMAGE_TYPE")


def with_pretrained(graph: Graph, legacy_names: dict[str, str], cfg: Config) -> Graph:
    """TRAIN.PRETRAINED_MODEL_DIR if it is set, else MODEL.PRETRAINED_BACKBONE, else nothing."""
    if source := cfg.TRAIN.PRETRAINED_MODEL_DIR:
        if not Path(source).exists():
            raise UserError(
                f"TRAIN.PRETRAINED_MODEL_DIR {source} does not exist. Correct it, or set it to '' to start "
                "afresh."
            )
        return take_weights(graph, _weights_in(source, legacy_names, cfg), source)[0]
    if source := cfg.MODEL.PRETRAINED_BACKBONE:
        return take_weights(graph, backbone_weights(cfg), source)[0]
    return graph


def holds_checkpoints(folder: str) -> bool:
    """Whether this is ours, a checkpoint or a run's folder, rather than legacy weights."""
    return is_checkpoint(folder) or any(Path(folder).glob(f"*/{MANIFEST}"))


def legacy_weights(source: str, legacy_names: dict[str, str]) -> Weights:
    return {legacy_names.get(name, name): array for name, array in read_legacy_weights(source).items()}


def take_weights(graph: Graph, offered: Weights, source: str) -> tuple[Graph, list[str]]:
    """Take each offered tensor whose name and shape fit, and say what was left. Also return what is unset."""
    wanted = graph.weights
    taken = {
        k: v.astype(wanted[k].dtype) for k, v in offered.items() if k in wanted and v.shape == wanted[k].shape
    }
    if not taken:
        raise UserError(
            f"None of the {len(offered)} tensors in {source} fits this model. Check that MODEL.MODEL_NAME "
            f"and its options are those of the weights. They have names such as {_some(list(offered))}."
        )
    ranges = graph.range_keys
    unset = [key for key in wanted if key not in taken and key not in ranges]
    log.info(f"Took {len(taken)} of the model's {len(taken) + len(unset)} tensors from {source}.")
    misshapen = [f"{key} {offered[key].shape} for {wanted[key].shape}" for key in unset if key in offered]
    for title, names in (
        ("Another shape", misshapen),
        ("Not there", [key for key in unset if key not in offered]),
        ("Not in the model", [key for key in offered if key not in wanted]),
    ):
        if names:
            log.info(f"  {title} ({len(names)}): {_some(names)}")
    return replace(graph, weights=wanted | taken), unset


def _weights_in(source: str, legacy_names: dict[str, str], cfg: Config) -> Weights:
    if not holds_checkpoints(source):
        return legacy_weights(source, legacy_names)
    checkpoint = load_checkpoint(source)
    theirs, ours = flatten(checkpoint.cfg), flatten(cfg)
    for key in INPUT_KEYS:
        if theirs[key] != ours[key]:
            log.warning(f"{source} was trained with {key} {theirs[key]}, but this run has {ours[key]}.")
    return checkpoint.graph.weights


def _some(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
