"""Batch norm over all ranks. Paddle's all-reduce has no gradient, so the backward one is added by hand."""

from __future__ import annotations

from pdseg_quant import paddle_api
from pdseg_quant.config import Config
from pdseg_quant.paddle_api import Value, paddle
from pdseg_quant.programs.ranks import Ranks


class SyncNorm:
    def __init__(self, ranks: Ranks) -> None:
        self._ranks = ranks
        self._gates: list[Value] = []

    @classmethod
    def if_configured(cls, cfg: Config, ranks: Ranks) -> SyncNorm | None:
        return cls(ranks) if cfg.TRAIN.SYNC_BATCH_NORM and ranks.count > 1 else None

    def normalize(self, x: Value, params: list[Value], momentum: float, epsilon: float) -> Value:
        mean, variance, scale, offset = params
        axes, per_channel = [0, *range(2, x.ndim)], [-1] + [1] * (x.ndim - 2)
        own_mean = x.mean(axes)
        centred = x - own_mean.reshape(per_channel)
        own_variance = (centred * centred).mean(axes).astype("float64")
        # In float64, since a variance found as E[x²] - E[x]² loses its digits in float32.
        precise_mean = own_mean.astype("float64")
        moments = self._mean_over_ranks(
            paddle.stack([precise_mean, own_variance + precise_mean * precise_mean])
        )
        first, second = paddle.unbind(moments)
        batch_mean, batch_variance = first.astype("float32"), (second - first * first).astype("float32")
        for running, batch in ((mean, batch_mean), (variance, batch_variance)):
            paddle.assign(running * momentum + paddle_api.without_gradient(batch * (1 - momentum)), running)
        gain = scale * paddle.rsqrt(batch_variance + epsilon)
        shift = offset + (own_mean - batch_mean) * gain
        return centred * gain.reshape(per_channel) + shift.reshape(per_channel)

    def complete_backward(self) -> None:
        """After differentiation: average each gate's gradient, since its statistics served all ranks."""
        for gate in self._gates:
            for op in gate.all_used_ops():
                if op.name() == "pd_op.multiply_grad":
                    with paddle_api.inserting_before(op):
                        averaged = self._ranks.mean(op.operand_source(2))
                    op.operand(2).set_source(averaged)

    def _mean_over_ranks(self, own: Value) -> Value:
        # The second term is zero. It carries the gradient, through a product that can be found again.
        self._gates.append(paddle.ones([1], "float64"))
        zero = own + paddle_api.without_gradient(-own)
        return self._ranks.mean(own) + zero * self._gates[-1]
