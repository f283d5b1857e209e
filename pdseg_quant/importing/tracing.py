"""From a model's code to its Graph, with freshly initialized weights."""

from __future__ import annotations

import logging
from dataclasses import dataclass

from pdseg_quant import paddle_api
from pdseg_quant.config import Config
from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import Graph
from pdseg_quant.graph.shapes import infer_shapes
from pdseg_quant.importing.checking import Mismatch
from pdseg_quant.importing.layers import read_layer
from pdseg_quant.models.legacy_weights import legacy_names
from pdseg_quant.models.registry import build_model
from pdseg_quant.paddle_api import paddle
from pdseg_quant.paddle_api.tracing import EagerTensor, Layer, eagerly
from pdseg_quant.programs.optimizer import Policy

log = logging.getLogger(__name__)

_ANOTHER_IN_EVALUATION = (
    "If evaluation returns another of its heads, set MODEL.PREDICTING_HEAD. If it runs another network, "
    "that can be quantized without training: --iters 0, or QUANT.NUM_EPOCHS 0."
)


@dataclass(frozen=True)
class TracedModel:
    graph: Graph
    policies: dict[str, Policy]  # for each weight that trains
    legacy_names: dict[str, str]  # legacy name -> key
    computed: set[str]  # the weights that `forward` makes, such as masks and indices, which no file holds


def trace_model(cfg: Config, num_outputs: int, to_train: bool = True) -> TracedModel:
    """As it runs in training. If no step will be taken and that cannot be read, as it runs in evaluation."""
    with eagerly():
        paddle.seed(cfg.SEED)
        model = build_model(cfg, num_outputs)
    try:
        graph = _read(model, cfg, num_outputs)
    except UserError as error:
        if _is_built_in(model) or (to_train and cfg.SOLVER.NUM_EPOCHS):
            if isinstance(error, Mismatch):
                raise UserError(f"{error} {_ANOTHER_IN_EVALUATION}") from error
            raise
        model.eval()
        graph = _read(model, cfg, num_outputs)
        log.info(f"The network is read as it runs in evaluation, which is all that this needs. {error}")
    parameters = dict(model.named_parameters())
    trained = (key for key in graph.weights if key in parameters and not parameters[key].stop_gradient)
    policies = {key: _policy(parameters[key]) for key in trained}
    return TracedModel(graph, policies, legacy_names(model), graph.weights.keys() - model.state_dict().keys())


def _is_built_in(model: Layer) -> bool:
    return type(model).__module__.startswith("pdseg_quant.models.")


def _read(model: Layer, cfg: Config, num_outputs: int) -> Graph:
    spec = cfg.MODEL.PADDLESEG
    what = f"The model {spec['type']}" if spec else f"MODEL.MODEL_NAME {cfg.MODEL.MODEL_NAME}"
    sizes, head = [cfg.TRAIN_CROP_SIZE, cfg.EVAL_CROP_SIZE], cfg.MODEL.PREDICTING_HEAD * model.training
    graph = read_layer(model, cfg.DATASET.DATA_DIM, sizes, what, _is_built_in(model), head)
    graph = graph if model.training else graph.computing(graph.outputs[:1])
    _check_heads(graph, cfg, what, num_outputs, len(cfg.MODEL.MULTI_LOSS_WEIGHT) if model.training else 1)
    return graph


def _policy(parameter: EagerTensor) -> Policy:
    decay = paddle_api.own_weight_decay(parameter)
    return Policy(parameter.optimize_attr["learning_rate"], decay)


def _check_heads(graph: Graph, cfg: Config, model: str, num_outputs: int, losses: int) -> None:
    segments = cfg.TASK == "segmentation"
    if not segments and len(graph.outputs) != 1:
        raise UserError(
            f"{model} returns {len(graph.outputs)} tensors. For TASK {cfg.TASK} it must return one."
        )
    if len(graph.outputs) != losses:
        key = "loss.coef" if cfg.MODEL.PADDLESEG else "MODEL.MULTI_LOSS_WEIGHT"
        raise UserError(
            f"{model} returns {len(graph.outputs)} tensors of class scores, but {key} has {losses} weights. "
            "Give one weight for each."
        )
    for size in (cfg.TRAIN_CROP_SIZE, cfg.EVAL_CROP_SIZE):
        shapes = infer_shapes(graph, size)
        # With a loss for each head, the others may predict something else, such as edges.
        for head in graph.outputs[: 1 if cfg.SOLVER.HEAD_LOSSES else None]:
            if len(shapes[head]) != (4 if segments else 2) or shapes[head][1] != num_outputs:
                raise UserError(
                    f"{model} returns a tensor of shape {shapes[head]}. For TASK {cfg.TASK} it must be "
                    f"[N, {num_outputs}{', H, W' if segments else ''}]."
                )
