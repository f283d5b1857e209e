"""The loss of a training Graph: the task's own terms for each student, and what it learns from the others."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pdseg_quant.config import Config
from pdseg_quant.graph.heads import without_final_softmax
from pdseg_quant.graph.members import PEER, STUDENT, STUDENTS, TEACHER, members, own_items, part
from pdseg_quant.paddle_api import paddle
from pdseg_quant.programs.network import Network
from pdseg_quant.programs.ranks import Ranks
from pdseg_quant.tasks.losses.divergence import js_divergence, kl_divergence
from pdseg_quant.tasks.task import LABEL, Objective, Task

_DIVERGENCES = {"kl": kl_divergence, "js": js_divergence}


def build_objective(
    network: Network, trainable: Mapping[str, Any], task: Task, cfg: Config, ranks: Ranks
) -> Objective:
    """The scores are the first student's. The second student's terms have its prefix."""
    heads = {
        member: [network.values[name] for name in without_final_softmax(part(network.graph, member)).outputs]
        for member in members(network.graph)
    }
    soft = {member: task.soft_scores(own[0]) for member, own in heads.items()} if len(heads) > 1 else {}
    label = paddle.static.data(LABEL, [-1, *task.label_shape], "int64")
    weights = {key: network.variable(key, trainable=True) for key in trainable}
    taught = cfg.DISTILL.WEIGHT

    def of_student(student: str, other: str) -> Objective:
        terms, scores = Objective({}, None)
        if taught < 1:
            terms, scores = task.objective(heads[student], label, own_items(weights, student), ranks)
        if TEACHER in heads:
            terms = {name: term * (1 - taught) for name, term in terms.items()}
            terms["distill_loss"] = (
                kl_divergence(soft[student], soft[TEACHER], cfg.DISTILL.TEMPERATURE) * taught
            )
        if other in heads:
            terms["mutual_loss"] = (
                _DIVERGENCES[cfg.MUTUAL.LOSS](soft[student], soft[other]) * cfg.MUTUAL.WEIGHT
            )
        return Objective({student + name: term for name, term in terms.items()}, scores)

    first = of_student(*STUDENTS)
    return Objective(first.terms | of_student(PEER, STUDENT).terms, first.scores) if PEER in heads else first
