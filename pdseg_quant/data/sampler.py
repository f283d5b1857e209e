"""Which samples make each batch, and where a sample's randomness comes from."""

from __future__ import annotations

from itertools import cycle, islice
from typing import TYPE_CHECKING, cast

import numpy as np

from pdseg_quant.config import Config
from pdseg_quant.errors import UserError

if TYPE_CHECKING:
    from pdseg_quant.data.samples import Samples, TrainRecords

Ticket = tuple[int, int]  # epoch, index


def random_stream(seed: int, *key: int) -> np.random.Generator:
    """Independent of the stream of any other key, also of a longer or shorter one."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def training_batches(
    cfg: Config, samples: Samples, epoch: int, rank: int = 0, ranks: int = 1
) -> list[list[Ticket]]:
    """This rank's slice of each of the epoch's `len(samples) // BATCH_SIZE` batches."""
    each = cfg.RETRIEVAL.IMAGES_PER_IDENTITY
    if not each:
        return epoch_batches(len(samples), cfg.BATCH_SIZE, cfg.SEED, epoch, rank, ranks)
    if cfg.BATCH_SIZE % (each * ranks):
        raise UserError(
            f"BATCH_SIZE {cfg.BATCH_SIZE} cannot give each of {ranks} ranks whole identities of {each} "
            f"images (RETRIEVAL.IMAGES_PER_IDENTITY). Make it a multiple of {each * ranks}."
        )
    labels = cast("TrainRecords", samples).labels
    order = _identity_order(labels, cfg.BATCH_SIZE // each, each, random_stream(cfg.SEED, epoch))
    return _slices(order, cfg.BATCH_SIZE, epoch, rank, ranks)


def epoch_batches(
    count: int, batch_size: int, seed: int, epoch: int, rank: int = 0, ranks: int = 1
) -> list[list[Ticket]]:
    """This rank's slice of each whole batch of a shuffled epoch. `batch_size` is over all ranks."""
    return _slices(random_stream(seed, epoch).permutation(count), batch_size, epoch, rank, ranks)


def _slices(order: np.ndarray, batch_size: int, epoch: int, rank: int, ranks: int) -> list[list[Ticket]]:
    batches = len(order) // batch_size
    slices = order[: batches * batch_size].reshape(batches, ranks, batch_size // ranks)[:, rank]
    return [[(epoch, index) for index in batch] for batch in slices.tolist()]


def _identity_order(labels: np.ndarray, identities: int, each: int, rng: np.random.Generator) -> np.ndarray:
    """Identities take turns, as do the images of each, so none comes again before it has to."""
    members: dict[int, list[int]] = {}
    for index in rng.permutation(len(labels)).tolist():
        members.setdefault(int(labels[index]), []).append(index)
    if len(members) < identities:
        raise UserError(
            f"A batch needs {identities} identities (BATCH_SIZE / RETRIEVAL.IMAGES_PER_IDENTITY), but the "
            f"train list has {len(members)}. Lower the first, or raise the second."
        )
    turns = [cycle(indices) for indices in members.values()]
    order: list[int] = []
    while len(order) < len(labels):
        for identity in rng.permutation(len(turns))[: len(turns) - len(turns) % identities]:
            order += islice(turns[identity], each)
    return np.array(order[: len(labels)])
