"""Networks and weights from elsewhere: a checkpoint, a model file, or legacy weights."""

from __future__ import annotations

import logging
from collections.abc import Sequence, Set
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from pdseg_quant.config import Config
from pdseg_quant.config.components import Component
from pdseg_quant.config.keys import KEYS
from pdseg_quant.config.loading import flatten
from pdseg_quant.config.model_files import is_model_file
from pdseg_quant.data.preprocessing import for_channels
from pdseg_quant.engine.checkpoint import MANIFEST, Checkpoint, is_checkpoint, load_checkpoint, model_digest
from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import Graph, Weights
from pdseg_quant.graph.heads import with_two_classes
from pdseg_quant.graph.shapes import infer_shapes
from pdseg_quant.importing.files import read_model_file
from pdseg_quant.importing.tracing import trace_model
from pdseg_quant.models.downloads import local_weights
from pdseg_quant.models.legacy_weights import read_legacy_weights
from pdseg_quant.programs.optimizer import Policy
from pdseg_quant.tasks.registry import task_for

log = logging.getLogger(__name__)

INPUT_KEYS = ("MEAN", "STD", "AUG.TO_RGB", "DATASET.IMAGE_TYPE")
PRETRAINED = "TRAIN.PRETRAINED_MODEL_DIR"
_LEARNT_ROLES = ("weight", "bias", "scale", "offset")
_OTHER_MODELS = ("DISTILL.TEACHER", "MUTUAL.PEER")


def open_source(cfg: Config, key: str) -> Checkpoint | None:
    """The checkpoint or model file that `key` names. None for legacy weights, which hold no network."""
    source = flatten(cfg)[key]
    if not Path(source).exists():
        raise UserError(
            f"{key} {source} does not exist. Name a checkpoint folder, such as best_model, or a model file."
        )
    if is_model_file(source):
        opened = _from_model_file(source, cfg)
    elif holds_checkpoints(source):
        opened = load_checkpoint(source)
        if cfg.MODEL.PADDLESEG and _shape_of_network(opened.cfg) == _shape_of_network(cfg):
            opened = replace(opened, own_graph=True)  # so the `paddleseg` package is not needed again
    elif cfg.MODEL.PADDLESEG and key != "TEST.TEST_MODEL":
        opened = _from_paddleseg_weights(source, cfg)
    else:
        return None
    if key in (PRETRAINED, "MUTUAL.PEER") and cfg.SOLVER.NUM_EPOCHS:
        check_trainable(opened.graph, source)
    return opened


def check_trainable(graph: Graph, source: str) -> None:
    if opaque := [f"'{node.name}' ({node.attrs['reason']})" for node in graph.opaque_nodes]:
        raise UserError(
            f"{source} cannot be trained, since these operators have no gradient: {_some(opaque, 3)}. It can "
            "be quantized around them: run train_quant with QUANT.NUM_EPOCHS 0."
        )


def holds_checkpoints(folder: str) -> bool:
    """Whether this is ours, a checkpoint or a run's folder, rather than legacy weights."""
    return is_checkpoint(folder) or any(Path(folder).glob(f"*/{MANIFEST}"))


def model_digests(cfg: Config) -> dict[str, str]:
    """Of each model on this disk that `cfg` starts from, by its key."""
    values = flatten(cfg)
    start = PRETRAINED if values[PRETRAINED] else "MODEL.PRETRAINED_BACKBONE"
    paths = {key: Path(values[key]).expanduser() for key in (start, *_OTHER_MODELS) if values[key]}
    return {key: model_digest(path) for key, path in paths.items() if path.exists()}


def check_fits(graph: Graph, cfg: Config, source: str, outputs: int | None) -> None:
    """Refuse a network that was not built from `cfg`, and does not serve its task with so many outputs."""
    shape = infer_shapes(graph, cfg.TRAIN_CROP_SIZE)[graph.outputs[0]]
    expected = ("N", outputs or "D", *["H", "W"][: len(task_for(cfg).label_shape)])
    if graph.channels != cfg.DATASET.DATA_DIM:
        raise UserError(
            f"{source} takes {graph.channels} channels, but DATASET.IMAGE_TYPE gives {cfg.DATASET.DATA_DIM}. "
            "Set it to mono, rgb, rgba or bands, and give MEAN and STD a value for each channel."
        )
    if len(shape) != len(expected) or outputs not in (None, shape[1]):
        key = "MODEL.EMBEDDING_SIZE" if cfg.TASK == "retrieval" else "DATASET.NUM_CLASSES"
        raise UserError(
            f"{source} gives {list(shape)} for one image, but this config needs "
            f"[{', '.join(map(str, expected))}]. Check TASK and {key}."
        )


def _from_model_file(source: str, cfg: Config) -> Checkpoint:
    graph, size = read_model_file(Path(source), cfg.TRAIN_CROP_SIZE, cfg.EVAL_CROP_SIZE), cfg.TRAIN_CROP_SIZE
    scores = infer_shapes(graph, size)[graph.outputs[0]][1]
    if (scores, task_for(cfg).num_outputs) == (1, 2) and cfg.TASK != "retrieval":
        graph = with_two_classes(graph)
    learnt = (key for node in graph.nodes for role, key in node.params.items() if role in _LEARNT_ROLES)
    cfg, values = for_channels(cfg, graph.channels), flatten(cfg)
    if graph.channels == 3 and all(values[key] == KEYS[key].default for key in INPUT_KEYS):
        _warn_of_default_input(source)
    return Checkpoint(cfg, graph, dict.fromkeys(learnt, Policy()), own_graph=True)


@cache  # a command may open the file several times
def _warn_of_default_input(source: str) -> None:
    log.warning(
        f"{source} is fed with the defaults, BGR with MEAN and STD 0.5, since a model file does not say what "
        "it takes. If it was trained otherwise, set MEAN, STD and AUG.TO_RGB."
    )


def _shape_of_network(cfg: Config) -> tuple[object, ...]:
    return cfg.MODEL.PADDLESEG, cfg.TRAIN_CROP_SIZE, cfg.DISTILL.WEIGHT < 1  # without labels it has one head


def _from_paddleseg_weights(source: str, cfg: Config) -> Checkpoint:
    offered = read_legacy_weights(source)
    model = trace_model(cfg, task_for(cfg).num_outputs)
    graph, unset = take_weights(model.graph, offered, source, model.computed)
    loaded = graph.weights.keys() - unset - model.computed
    graph = with_pretrained_parts(graph, cfg.TRAIN.PRETRAINED_PARTS, loaded)
    return Checkpoint(cfg, graph, model.policies, own_graph=True)


def with_pretrained_parts(graph: Graph, parts: Sequence[Component], loaded: Set[str] = frozenset()) -> Graph:
    """A part's weights are read, and downloaded, only if none of its tensors is `loaded` already."""
    for part in parts:
        prefix, source = part["prefix"], part["source"]
        if not any(key.startswith(prefix) for key in loaded):
            offered = read_legacy_weights(Path(local_weights(source)).expanduser())
            graph, unset = take_weights(graph, {prefix + key: v for key, v in offered.items()}, source)
            loaded = {*loaded, *(graph.weights.keys() - unset)}
    return graph


def legacy_weights(source: str, legacy_names: dict[str, str]) -> Weights:
    return {legacy_names.get(name, name): array for name, array in read_legacy_weights(source).items()}


def take_weights(
    graph: Graph, offered: Weights, source: str, computed: Set[str] = frozenset()
) -> tuple[Graph, list[str]]:
    """Take each offered tensor whose name and shape fit, and say what was left. Also return what is unset.

    `computed` are the constants that the model's code makes, which no file holds.
    """
    wanted = {key: array for key, array in graph.weights.items() if key not in computed}
    taken = {
        key: array.astype(wanted[key].dtype).reshape(wanted[key].shape)
        for key, array in offered.items()
        if key in wanted and _fits(array, wanted[key])
    }
    if not taken:
        raise UserError(
            f"None of the {len(offered)} tensors in {source} fits this model. Check that MODEL.MODEL_NAME "
            f"and its options are those of the weights. They have names such as {_some(list(offered))}."
        )
    unset = [key for key in wanted if key not in taken]
    log.info(f"Took {len(taken)} of the model's {len(taken) + len(unset)} tensors from {source}.")
    misshapen = [f"{key} {offered[key].shape} for {wanted[key].shape}" for key in unset if key in offered]
    for title, names in (
        ("Another shape", misshapen),
        ("Not there", [key for key in unset if key not in offered]),
        ("Not in the model", [key for key in offered if key not in wanted]),
    ):
        if names:
            log.info(f"  {title} ({len(names)}): {_some(names)}")
    return replace(graph, weights=graph.weights | taken), unset


def _fits(offered: np.ndarray, wanted: np.ndarray) -> bool:
    """A Graph holds a Conv1D's weight with a side of 1 added, and a LayerNorm's unflattened."""
    is_flat = offered.shape == (wanted.size,)
    return is_flat or offered.squeeze().shape == wanted.squeeze().shape


def _some(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
