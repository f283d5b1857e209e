"""Gradients gather in flat buckets, so that the ranks sum a few long tensors, not hundreds of short ones."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from pdseg_quant import paddle_api
from pdseg_quant.graph.core import Weights
from pdseg_quant.paddle_api import Value, paddle
from pdseg_quant.programs.ranks import Ranks

BUCKET_FLOATS = 2**22  # 16 MB


class Buckets:
    def __init__(self, sizes: Mapping[str, int], parts: int) -> None:
        """`sizes` come in the order of the forward pass. A step accumulates over `parts` runs."""
        self._sizes, self._parts = sizes, parts
        self._keys: dict[str, list[str]] = {}  # by the bucket's name, in the order of the backward pass
        filled = BUCKET_FLOATS
        for key, size in reversed(list(sizes.items())):
            if filled + size > BUCKET_FLOATS:
                bucket, filled = self._keys.setdefault(f"gradients/{len(self._keys)}", []), 0
            bucket.append(key)
            filled += size

    def empty(self) -> Weights:
        return {name: np.zeros(self._length(name), np.float32) for name in self._keys}

    def fill(self, gradients: Iterable[tuple[str, Value]], ranks: Ranks) -> list[Value]:
        """Append the ops that fill each bucket as soon as its gradients have come, and start its sum over
        ranks. With several parts, the sums wait for `drain`. Returns this rank's mean of each bucket."""
        waiting, arrived, means = dict(self._keys), {}, []
        bucket_of = {key: name for name, keys in waiting.items() for key in keys}
        missing = {name: len(keys) for name, keys in waiting.items()}
        for key, gradient in gradients:
            arrived[key] = gradient if len(gradient.shape) == 1 else gradient.flatten()
            missing[name := bucket_of[key]] -= 1
            if not missing[name]:
                means.append(self._put(name, [arrived[key] for key in waiting.pop(name)], ranks))
        for name, keys in waiting.items():  # the loss does not depend on some of these weights
            flat = [arrived[key] if key in arrived else paddle.zeros([self._sizes[key]]) for key in keys]
            means.append(self._put(name, flat, ranks))
        return means

    def drain(self, ranks: Ranks, loss_scale: Value | None) -> dict[str, Value]:
        """Append the ops that give each weight's flat gradient: summed over ranks, averaged over parts."""
        gradients: dict[str, Value] = {}
        for name, keys in self._keys.items():
            mean = bucket = self._variable(name)
            if self._parts > 1:
                mean = ranks.sum(bucket) / self._parts
                paddle.assign(paddle.zeros_like(bucket), bucket)
            if loss_scale is not None:
                mean = mean / loss_scale
            gradients.update(zip(keys, paddle.split(mean, [self._sizes[key] for key in keys]), strict=True))
        return gradients

    def _put(self, name: str, flat: list[Value], ranks: Ranks) -> Value:
        bucket, content = self._variable(name), paddle.concat(flat)
        if self._parts > 1:
            paddle.assign(content := bucket + content, bucket)
        elif ranks.count > 1:
            ranks.start_sum(content, bucket)
        else:
            paddle.assign(content, bucket)
        return paddle.mean(content)

    def _variable(self, name: str) -> Value:
        return paddle_api.variable(name, [self._length(name)])

    def _length(self, name: str) -> int:
        return sum(self._sizes[key] for key in self._keys[name])
