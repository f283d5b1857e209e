"""Gradients gather in flat buckets, so that the ranks sum a few long tensors, not hundreds of short ones."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from operator import add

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
        self._keys = _packed(sizes, "gradients")  # by the bucket's name

    def empty(self) -> Weights:
        return {self._own(name): np.zeros(self._length(name), np.float32) for name in self._keys}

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
        """Append the ops that give the flat gradient of each weight that this rank updates: summed over
        ranks, averaged over parts."""
        gradients: dict[str, Value] = {}
        for name, mean, sources in self._sums(ranks):
            keys = self._keys[name]
            if self._parts > 1:
                mean = mean / self._parts
                for bucket in sources:
                    paddle.assign(paddle.zeros_like(bucket), bucket)
            if loss_scale is not None:
                mean = mean / loss_scale
            gradients.update(zip(keys, paddle.split(mean, [self._sizes[key] for key in keys]), strict=True))
        return gradients

    def total(self, numbers: list[Value]) -> Value:
        """The sum over all weights, given a number for each that `drain` gave."""
        return paddle.add_n(numbers)

    def _sums(self, ranks: Ranks) -> Iterator[tuple[str, Value, list[Value]]]:
        """For each bucket that this rank drains: its name, its sum over ranks, and what that came from."""
        for name in self._keys:
            bucket = self._variable(name)
            yield name, ranks.sum(bucket) if self._parts > 1 else bucket, [bucket]

    def _put(self, name: str, flat: list[Value], ranks: Ranks) -> Value:
        bucket, content = self._variable(name), paddle.concat(flat)
        if self._parts > 1:
            paddle.assign(content := bucket + content, bucket)
        else:
            self._hand_in(content, bucket, ranks)
        return paddle.mean(content)

    def _hand_in(self, content: Value, bucket: Value, ranks: Ranks) -> None:
        if ranks.count > 1:
            ranks.start_sum(content, bucket)
        else:
            paddle.assign(content, bucket)

    def _own(self, name: str) -> str:
        """The variable that this rank fills."""
        return name

    def _variable(self, name: str) -> Value:
        return paddle_api.variable(self._own(name), [self._length(name)])

    def _length(self, name: str) -> int:
        return sum(self._sizes[key] for key in self._keys[name])


class ShardedBuckets(Buckets):
    """For ranks that share memory. Each fills its own copy of every bucket, and then sums all copies of the
    buckets in its shard, and updates those weights for all. Nothing is sent, and nothing is done twice.

    The ranks must wait for each other before they drain, and again before they fill.
    """

    def __init__(self, sizes: Mapping[str, int], parts: int, ranks: Ranks) -> None:
        self._sizes, self._parts, self._ranks = sizes, parts, ranks
        shards = [_packed(own, f"gradients/{rank}") for rank, own in enumerate(_dealt(sizes, ranks.count))]
        self._keys = {name: keys for shard in shards for name, keys in shard.items()}
        self._shard = shards[ranks.rank]

    def shapes(self) -> dict[str, list[int]]:
        """Of the variables to share."""
        return {copy: [self._length(name)] for name in self._keys for copy in self._copies(name)}

    def total(self, numbers: list[Value]) -> Value:
        return self._ranks.sum(paddle.add_n([paddle.zeros([]), *numbers]))

    def _sums(self, ranks: Ranks) -> Iterator[tuple[str, Value, list[Value]]]:
        for name in self._shard:
            copies = [paddle_api.variable(copy, [self._length(name)]) for copy in self._copies(name)]
            yield name, reduce(add, copies), copies

    def _hand_in(self, content: Value, bucket: Value, ranks: Ranks) -> None:
        paddle.assign(content, bucket)

    def _own(self, name: str) -> str:
        return self._copies(name)[self._ranks.rank]

    def _copies(self, name: str) -> list[str]:
        return [f"{name}/from{rank}" for rank in range(self._ranks.count)]


def _packed(sizes: Mapping[str, int], prefix: str) -> dict[str, list[str]]:
    """The keys of each bucket, in the order of the backward pass."""
    buckets: dict[str, list[str]] = {}
    filled = BUCKET_FLOATS
    for key, size in reversed(list(sizes.items())):
        if filled + size > BUCKET_FLOATS:
            bucket, filled = buckets.setdefault(f"{prefix}/{len(buckets)}", []), 0
        bucket.append(key)
        filled += size
    return buckets


def _dealt(sizes: Mapping[str, int], count: int) -> list[dict[str, int]]:
    """Shards of nearly equal size: the largest weight first, each to the shard that has least."""
    loads, owners = [0] * count, {}
    for key in sorted(sizes, key=lambda key: -sizes[key]):
        owners[key] = owner = loads.index(min(loads))
        loads[owner] += sizes[key]
    return [{key: size for key, size in sizes.items() if owners[key] == rank} for rank in range(count)]
