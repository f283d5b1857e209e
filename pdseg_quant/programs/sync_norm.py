"""Batch norm over all ranks. Paddle's own op for it has no kernel for a CPU."""

from __future__ import annotations

from pdseg_quant import paddle_api
from pdseg_quant.config import Config
from pdseg_quant.paddle_api import Value, paddle
from pdseg_quant.programs.ranks import Ranks


class SyncNorm:
    def __init__(self, ranks: Ranks) -> None:
        self._ranks = ranks

    @classmethod
    def if_configured(cls, cfg: Config, ranks: Ranks) -> SyncNorm | None:
        return cls(ranks) if cfg.TRAIN.SYNC_BATCH_NORM and ranks.count > 1 else None

    def normalize(self, x: Value, params: list[Value], momentum: float, epsilon: float) -> Value:
        mean, variance, scale, offset = params
        axes, per_channel = [0, *range(2, x.ndim)], [-1] + [1] * (x.ndim - 2)
        own_mean = x.mean(axes)
        centred = x - own_mean.reshape(per_channel)
        # The variance is that within ranks plus that between them. As E[x²] - E[x]² it would need float64.
        own = paddle.stack([own_mean, (centred * centred).mean(axes)])
        means, variances = paddle.unbind(self._ranks.stacked(own), 1)
        batch_mean = means.mean(0)
        apart = means - batch_mean
        batch_variance = (variances + apart * apart).mean(0)
        for running, batch in ((mean, batch_mean), (variance, batch_variance)):
            paddle.assign(running * momentum + paddle_api.without_gradient(batch * (1 - momentum)), running)
        gain = scale * paddle.rsqrt(batch_variance + epsilon)
        shift = offset + (own_mean - batch_mean) * gain
        return centred * gain.reshape(per_channel) + shift.reshape(per_channel)
