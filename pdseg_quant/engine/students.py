"""Which student TEST.STUDENT means, and taking one out of a checkpoint.

In a mutual run the key chooses among the run's own two students. Any other run has one, and there the
key chooses which student of TRAIN.PRETRAINED_MODEL_DIR it starts from.
"""

from __future__ import annotations

from dataclasses import replace

from pdseg_quant.config import Config
from pdseg_quant.engine.checkpoint import Checkpoint
from pdseg_quant.errors import UserError
from pdseg_quant.graph.members import STUDENTS, alone, members, own_items
from pdseg_quant.programs.optimizer import Policy


def shipped_student(cfg: Config) -> int:
    """The number, in the run that `cfg` trains, of the student that is scored and exported."""
    return cfg.TEST.STUDENT if cfg.MUTUAL.ENABLE else 1


def starting_student(cfg: Config) -> int:
    """The number, in TRAIN.PRETRAINED_MODEL_DIR, of the student that the run's first one starts from."""
    return 1 if cfg.MUTUAL.ENABLE else cfg.TEST.STUDENT


def student_of(checkpoint: Checkpoint, number: int) -> Checkpoint:
    """The checkpoint with one student's network alone."""
    prefix = STUDENTS[number - 1]
    if prefix not in members(checkpoint.graph):
        raise UserError(
            f"TEST.STUDENT is {number}, but the model was trained without MUTUAL.ENABLE. Remove it."
        )
    factor = checkpoint.cfg.MUTUAL.LR_FACTOR if prefix else 1
    policies = {
        key: Policy(each.rate_factor / factor, each.decay)
        for key, each in own_items(checkpoint.policies, prefix).items()
    }
    own_graph = checkpoint.own_graph or bool(prefix)  # the second may be of any architecture
    return replace(checkpoint, graph=alone(checkpoint.graph, prefix), policies=policies, own_graph=own_graph)
