"""From a model's code to its Graph, with freshly initialized weights."""

from __future__ import annotations

import bisect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from pdseg_quant import paddle_api
from pdseg_quant.config import Config
from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import INPUT, Graph
from pdseg_quant.graph.shapes import infer_shapes
from pdseg_quant.models.legacy_weights import legacy_names
from pdseg_quant.models.registry import build_model
from pdseg_quant.paddle_api import Operation, Value, paddle
from pdseg_quant.programs.optimizer import Policy
from pdseg_quant.programs.reading import OPAQUE, ProgramReader
from pdseg_quant.programs.session import Session


@dataclass(frozen=True)
class TracedModel:
    graph: Graph
    policies: dict[str, Policy]  # for each weight that trains
    legacy_names: dict[str, str]  # legacy name -> key


def trace_model(cfg: Config, num_outputs: int) -> TracedModel:
    program, startup = paddle_api.new_program(), paddle_api.new_program()
    paddle.seed(cfg.SEED)
    with paddle_api.building(program, startup):
        model = build_model(cfg, num_outputs)
        scope_of = _record_scopes(model, program)
        width, height = cfg.TRAIN_CROP_SIZE
        result = model(paddle.static.data(INPUT, [-1, cfg.DATASET.DATA_DIM, height, width]))
    parameters = dict(model.named_parameters())
    reader = ProgramReader(program, {value.name: key for key, value in parameters.items()}, scope_of)
    graph = reader.read().graph
    heads = [reader.tensor(head) for head in (result if isinstance(result, list | tuple) else [result])]
    graph = graph.computing(head for head in heads if head)
    _check(graph, cfg, num_outputs)

    session = Session()
    session.run(startup)
    initial = session.read(parameters[key].name for key in graph.weights)
    policies = {key: _policy(parameters[key]) for key in graph.weights if not parameters[key].stop_gradient}
    weights = {key: initial[parameters[key].name] for key in graph.weights}
    return TracedModel(replace(graph, weights=weights), policies, legacy_names(model))


def _record_scopes(model: Any, program: paddle_api.Program) -> Callable[[Operation], str]:
    """Watch the model's forward pass. The result tells which layer was running when an op was made."""
    changes: list[tuple[int, str]] = [(0, "")]  # (the newest op's id, the layer that runs from then on)
    stack = [""]

    def note() -> None:
        changes.append((program.global_block().back().id(), stack[-1]))

    def enter(path: str) -> None:
        stack.append(path)
        note()

    def leave() -> None:
        stack.pop()
        note()

    for path, layer in model.named_sublayers():
        layer.register_forward_pre_hook(lambda *_, path=path: enter(path))
        layer.register_forward_post_hook(lambda *_: leave())
    return lambda op: changes[bisect.bisect_left(changes, op.id(), key=lambda change: change[0]) - 1][1]


def _policy(parameter: Value) -> Policy:
    decay = paddle_api.own_weight_decay(parameter)
    return Policy(parameter.optimize_attr["learning_rate"], decay)


def _check(graph: Graph, cfg: Config, num_outputs: int) -> None:
    model = f"MODEL.MODEL_NAME {cfg.MODEL.MODEL_NAME}"
    for node in graph.nodes:
        if node.op == OPAQUE:
            raise UserError(f"{model}, in '{node.scope or 'forward'}': {node.attrs['reason']}.")
    segments = cfg.TASK == "segmentation"
    if not segments and len(graph.outputs) != 1:
        raise UserError(
            f"{model} returns {len(graph.outputs)} tensors. For TASK {cfg.TASK} it must return one."
        )
    if len(graph.outputs) != len(cfg.MODEL.MULTI_LOSS_WEIGHT):
        raise UserError(
            f"{model} returns {len(graph.outputs)} tensors of class scores, but MODEL.MULTI_LOSS_WEIGHT has "
            f"{len(cfg.MODEL.MULTI_LOSS_WEIGHT)} weights. Give one weight for each."
        )
    for size in (cfg.TRAIN_CROP_SIZE, cfg.EVAL_CROP_SIZE):
        shapes = infer_shapes(graph, size)
        for head in graph.outputs:
            if len(shapes[head]) != (4 if segments else 2) or shapes[head][1] != num_outputs:
                raise UserError(
                    f"{model} returns a tensor of shape {shapes[head]}. For TASK {cfg.TASK} it must be "
                    f"[N, {num_outputs}{', H, W' if segments else ''}]."
                )
