"""The optimizers' ops, which change a weight and its state in place."""

from __future__ import annotations

from collections.abc import Sequence

from pdseg_quant.paddle_api import Value, _C_ops


def momentum_update(
    weight: Value, gradient: Value, velocity: Value, rate: Value, momentum: float, nesterov: bool
) -> None:
    _C_ops.momentum_(weight, gradient, velocity, rate, None, momentum, nesterov, "", 0.0, False, 1.0)


def adam_update(
    weight: Value,
    gradient: Value,
    state: Sequence[Value],
    rate: Value,
    betas: tuple[float, float],
    epsilon: float,
    decoupled_decay: float,
) -> None:
    first, second, beta1_power, beta2_power = state
    tensors = (weight, gradient, rate, first, second, None, beta1_power, beta2_power, None, None)
    plain = (False, 1000, False, False, False)  # dense, in float32, without AMSGrad
    if decoupled_decay:
        _C_ops.adamw_(*tensors, *betas, epsilon, 1.0, decoupled_decay, True, *plain)
    else:
        _C_ops.adam_(*tensors, *betas, epsilon, *plain)
