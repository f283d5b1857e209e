"""Opening TEST.TEST_MODEL for evaluation, pictures or export."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace

from pdseg_quant.config import Config
from pdseg_quant.config.keys import KEYS
from pdseg_quant.config.loading import flatten, with_overrides
from pdseg_quant.data.preprocessing import for_channels
from pdseg_quant.engine.checkpoint import Checkpoint
from pdseg_quant.engine.students import student_of
from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import Graph
from pdseg_quant.graph.members import PEER, members
from pdseg_quant.graph.shapes import infer_shapes
from pdseg_quant.importing.tracing import trace_model
from pdseg_quant.tasks.registry import task_for
from pdseg_quant.workflows.classes import LABEL_KEYS, with_classes_of
from pdseg_quant.workflows.sources import (
    INPUT_KEYS,
    check_fits,
    legacy_weights,
    open_source,
    take_weights,
)

log = logging.getLogger(__name__)

# What makes the model what it is. These come from the checkpoint, whatever the config says.
_MODEL_KEYS = (
    "MODEL.",
    "QUANT.",
    "SOLVER.LOSS",
    "SOLVER.HEAD_LOSSES",
    "SOLVER.CROSS_ENTROPY_WEIGHT",
    *INPUT_KEYS,
)
# How an image is brought to the network. A model may be run and shipped with other values than it had.
SIZING_KEYS = (
    "EVAL_CROP_SIZE",
    "AUG.AUG_METHOD",
    "AUG.FIX_RESIZE_SIZE",
    "AUG.INF_RESIZE_VALUE",
    "AUG.CROP_RATIO",
    "TEST.PROTOCOL",
    "VIDEO.NUM_SEGMENTS",
    "RETRIEVAL.NORMALIZE",
)


def load_trained(cfg: Config, not_quant_pattern: Sequence[str] = ()) -> tuple[Config, Checkpoint]:
    """The checkpoint, and `cfg` with that checkpoint's model, input settings and classes."""
    source = cfg.TEST.TEST_MODEL
    if not source:
        raise UserError(
            "TEST.TEST_MODEL is empty. Set it to a checkpoint, such as output/RECIPE/quant/best_model."
        )
    checkpoint = student_of(
        open_source(cfg, "TEST.TEST_MODEL") or _from_legacy_weights(cfg), cfg.TEST.STUDENT
    )
    trained, given = flatten(checkpoint.cfg), flatten(for_channels(cfg, checkpoint.graph.channels))
    if not_quant_pattern and set(not_quant_pattern) != set(trained["QUANT.NOT_QUANT_PATTERN"]):
        raise UserError(
            f"{source} was trained with the patterns {trained['QUANT.NOT_QUANT_PATTERN']}, not "
            f"{list(not_quant_pattern)}. Drop --not_quant_pattern: the checkpoint knows its own."
        )
    if trained["TASK"] != given["TASK"]:
        raise UserError(
            f"{source} was trained for TASK {trained['TASK']}, not {given['TASK']}. Use the config that it "
            "was trained with."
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
    for key in (*LABEL_KEYS, *SIZING_KEYS):
        if given[key] != trained[key]:
            level = logging.WARNING if key in LABEL_KEYS else logging.INFO
            log.log(level, f"{source} was trained with {key} {trained[key]}, but this run has {given[key]}.")
    cfg = with_classes_of(checkpoint.cfg, with_overrides(cfg, kept), source)
    if checkpoint.own_graph:
        check_fits(checkpoint.graph, cfg, source, task_for(cfg).num_outputs)
    return cfg, replace(checkpoint, cfg=with_overrides(checkpoint.cfg, {"TEST.STUDENT": cfg.TEST.STUDENT}))


def float_origin(checkpoint: Checkpoint) -> Graph | None:
    """The float network that `load_trained`'s checkpoint began with, if it is still there and unchanged."""
    if (path := checkpoint.started_from) is None:
        return None
    cfg = with_overrides(checkpoint.cfg, {"TEST.TEST_MODEL": str(path)})
    if (source := open_source(cfg, "TEST.TEST_MODEL")) is None:
        try:
            return _from_legacy_weights(cfg).graph
        except UserError as error:  # the weights are partial, or the package that builds the network is gone
            log.info(f"The report cannot compare with {path}. {error}")
            return None
    graph = student_of(source, checkpoint.cfg.TEST.STUDENT if PEER in members(source.graph) else 1).graph
    if _interface(graph, cfg) != _interface(checkpoint.graph, cfg):
        log.info(f"The report cannot compare with {path}, which has other input channels or outputs.")
        return None
    return graph


def _interface(graph: Graph, cfg: Config) -> tuple[int, ...]:
    shape = infer_shapes(graph, cfg.TRAIN_CROP_SIZE)[graph.outputs[0]]
    return graph.channels, len(shape), shape[1]


def _from_legacy_weights(cfg: Config) -> Checkpoint:
    source = cfg.TEST.TEST_MODEL
    model = trace_model(cfg, task_for(cfg).num_outputs, to_train=False)
    predicting = model.graph.computing(model.graph.outputs[:1])
    graph, unset = take_weights(
        predicting, legacy_weights(source, model.legacy_names), source, model.computed
    )
    if unset:
        raise UserError(
            f"{source} lacks {len(unset)} of the model's tensors, such as {unset[0]}, so it cannot be run "
            "as it is. Check the MODEL settings, or fine-tune from it with TRAIN.PRETRAINED_MODEL_DIR."
        )
    return Checkpoint(cfg, graph, model.policies)
