"""Which samples make each batch, and where a sample's randomness comes from."""

from __future__ import annotations

import numpy as np

Ticket = tuple[int, int]  # epoch, index


def random_stream(seed: int, *key: int) -> np.random.Generator:
    """Independent of the stream of any other key, also of a longer or shorter one."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def epoch_batches(
    count: int, batch_size: int, seed: int, epoch: int, rank: int = 0, ranks: int = 1
) -> list[list[Ticket]]:
    """This rank's slice of each whole batch of a shuffled epoch. `batch_size` is over all ranks."""
    order = random_stream(seed, epoch).permutation(count)[: count - count % batch_size]
    slices = order.reshape(count // batch_size, ranks, batch_size // ranks)[:, rank]
    return [[(epoch, index) for index in batch] for batch in slices.tolist()]
