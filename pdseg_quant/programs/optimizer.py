"""The Program that updates the weights from a step's gradients."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pdseg_quant import paddle_api
from pdseg_quant.config import Config
from pdseg_quant.graph.core import Weights
from pdseg_quant.paddle_api import Program, Value, paddle
from pdseg_quant.paddle_api.updates import adam_update, momentum_update
from pdseg_quant.programs.buckets import Buckets, ShardedBuckets
from pdseg_quant.programs.clipping import clipped
from pdseg_quant.programs.ranks import Ranks

LEARNING_RATE, LOSS_SCALE = "learning_rate", "loss_scale"


class Policy(NamedTuple):
    """How one weight trains."""

    rate_factor: float = 1.0
    decay: float | None = None  # None: SOLVER.WEIGHT_DECAY
    optimizer: str | None = None  # None: SOLVER.OPTIMIZER
    decoupled_decay: float = 0.0  # AdamW's; `with_groups` sets it


def with_groups(policies: Mapping[str, Policy], solver: Config) -> dict[str, Policy]:
    """The network's policies under SOLVER.GROUPS and AdamW, as Paddle's optimizers have them.

    Groups replace every weight's own rate factor and, except under AdamW, its own L2 decay.
    """

    def resolved(key: str, policy: Policy) -> Policy:
        group: dict = next((each for each in solver.GROUPS if each["name"] in key), {})
        share = group.get("weight_decay_mult")
        decay = solver.WEIGHT_DECAY * (1 if share is None else share)
        if solver.GROUPS:
            policy = policy._replace(rate_factor=group.get("lr_mult", 1.0))
        if (policy.optimizer or solver.OPTIMIZER) == "adamw":
            return policy._replace(decay=policy.decay or 0.0, decoupled_decay=decay)
        return policy._replace(decay=decay) if solver.GROUPS else policy

    return {key: resolved(key, policy) for key, policy in policies.items()}


class Optimizer:
    def __init__(
        self, weights: Weights, policies: Mapping[str, Policy], solver: Config, sharing: Ranks | None = None
    ) -> None:
        """Ranks that are `sharing` the weights, their state and the buckets each update a shard."""
        self.policies, self._solver = policies, solver
        self._shapes = {key: weights[key].shape for key in policies}
        sizes, parts = {key: weights[key].size for key in policies}, solver.ACCUMULATION_STEPS
        self.buckets = ShardedBuckets(sizes, parts, sharing) if sharing else Buckets(sizes, parts)

    def initial_state(self) -> Weights:
        """What a checkpoint keeps beside the weights."""
        return {name: array for key in self.policies for name, array in self._state_of(key).items()}

    def empty_buckets(self) -> Weights:
        return self.buckets.empty()

    def update_program(self, ranks: Ranks, scaled_loss: bool = False) -> Program:
        program = paddle_api.new_program()
        with paddle_api.building(program):
            rate = paddle.static.data(LEARNING_RATE, [1])
            rates = {
                factor: rate * factor
                for factor in sorted({each.rate_factor for each in self.policies.values()})
            }
            gradients = self.buckets.drain(ranks, paddle.static.data(LOSS_SCALE, []) if scaled_loss else None)
            for key, gradient in clipped(gradients, self._solver.GRADIENT_CLIP, self.buckets.total).items():
                self._update(key, gradient, rates[self.policies[key].rate_factor])
        return program

    def _is_sgd(self, key: str) -> bool:
        return (self.policies[key].optimizer or self._solver.OPTIMIZER) == "sgd"

    def _state_of(self, key: str) -> Weights:
        zeros = np.zeros(self._shapes[key], np.float32)
        if self._is_sgd(key):
            return {f"{key}/velocity": zeros}
        return {
            f"{key}/moment1": zeros,
            f"{key}/moment2": zeros,
            f"{key}/beta1_power": np.full(1, self._solver.MOMENTUM, np.float32),
            f"{key}/beta2_power": np.full(1, self._solver.MOMENTUM2, np.float32),
        }

    def _update(self, key: str, gradient: Value, rate: Value) -> None:
        solver, policy = self._solver, self.policies[key]
        weight = paddle_api.variable(key, self._shapes[key])
        state = [paddle_api.variable(name, array.shape) for name, array in self._state_of(key).items()]
        if weight.ndim > 1:
            gradient = gradient.reshape(weight.shape)
        if decay := solver.WEIGHT_DECAY if policy.decay is None else policy.decay:
            gradient = gradient + weight * decay
        if self._is_sgd(key):
            momentum_update(weight, gradient, state[0], rate, solver.MOMENTUM, solver.NESTEROV)
        else:
            betas = solver.MOMENTUM, solver.MOMENTUM2
            adam_update(weight, gradient, state, rate, betas, solver.EPSILON, policy.decoupled_decay)
