"""The processes of one run, and Paddle's collectives between them. One rank is the plain case of many.

No collective has a time limit of its own. `engine.interruption.Watchdog` ends a wait for a stalled rank.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from pdseg_quant import paddle_api
from pdseg_quant.errors import RunError, UserError
from pdseg_quant.launcher import own_rank, rank_count
from pdseg_quant.paddle_api import Program, Value, collectives, paddle
from pdseg_quant.programs.devices import collective_backend
from pdseg_quant.programs.session import Session

_CHUNK_WORDS = 2**22
# How Paddle reports a lost peer. All that it passes on of a Gloo error is the name of its base class.
_LOST_PEER = ("std::exception", "[gloo", "gloo/transport", "remote process exited", "ncclRemoteError")
_LOST_STORE = ("TCP receive error", "TCP send error", "TCP connection reset")  # rank 0's, while joining


class Ranks:
    def __init__(self, device: str = "cpu") -> None:
        self.rank, self.count = own_rank(), rank_count()
        # Plain, because its tensors are so small that, freed in batches, they would pile up for hours.
        self._session = Session(device, plain=True)
        if self.count > 1:
            with self.communicating():
                collectives.join_ranks(collective_backend(device))
            self._sums = (
                collectives.ThreadSums() if device == "cpu" else collectives.StreamSums(self._session.place)
            )
            self.exchange(b"")  # the first may use the store, which is later for `heartbeats` alone

    @property
    def leads(self) -> bool:
        return self.rank == 0

    # Ops in the Program being built

    def sum(self, value: Value) -> Value:
        return collectives.all_reduce(value) if self.count > 1 else value

    def max(self, value: Value) -> Value:
        """Through a sum, which is the one collective that every device has."""
        return self.stacked(value).max(0) if self.count > 1 else value

    def mean(self, value: Value) -> Value:
        return self.sum(value) / self.count if self.count > 1 else value

    def stacked(self, value: Value) -> Value:
        """Every rank's value, along a new first axis."""
        zeros = paddle.zeros(value.shape)
        return self.sum(paddle.stack([value if rank == self.rank else zeros for rank in range(self.count)]))

    def start_sum(self, value: Value, variable: Value) -> None:
        """With several ranks: put the sum into `variable` while the Program goes on. See `finish_sums`."""
        self._sums.start(collectives.store(value, variable))

    def heartbeats(self) -> list[int]:
        """Count a sign of life for this rank, and tell how many each has given. Any thread may call it."""
        return [
            collectives.add_to_counter(f"heartbeats/{rank}", rank == self.rank) for rank in range(self.count)
        ]

    # On the host. Every rank must make the same calls in the same order.

    def finish_sums(self) -> None:
        if self.count > 1:
            with self.communicating():
                self._sums.wait()

    def barrier(self) -> None:
        self._summed(np.zeros(1, np.int64))

    def gather(self, array: np.ndarray) -> np.ndarray:
        """Every rank's int64 or float64 array, stacked."""
        rows = np.zeros((self.count, *array.shape), array.dtype)
        rows[self.rank] = array
        # As integers, added to zeros, the bits arrive unchanged. An XPU has no collective for float64.
        return self._summed(rows.view(np.int64)).view(array.dtype)

    def total(self, array: np.ndarray) -> np.ndarray:
        """The sum over ranks of an int64 or float64 array."""
        return self._summed(array) if array.dtype == np.int64 else self.gather(array).sum(0)

    def exchange(self, content: bytes) -> list[bytes]:
        """Every rank's content. A rank that has left `failing_together` with an error raises it here."""
        contents, failed = self._exchanged(content, failed=False)
        if failed is not None:
            raise _shared_error(contents[failed], failed)
        return contents

    def broadcast(self, content: bytes, source: int = 0) -> bytes:
        return self.exchange(content if self.rank == source else b"")[source]

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """If the block fails on any rank, raise that error on all: none waits, and rank 0 shows it."""
        try:
            yield
        except (UserError, RunError) as error:
            if self.count == 1 or error.on_all_ranks or isinstance(error, LostContact):
                raise
            own = json.dumps([isinstance(error, UserError), str(error)]).encode()
            contents, failed = self._exchanged(own, failed=True)
            assert failed is not None
            raise _shared_error(contents[failed], failed) from None
        self.exchange(b"")

    @contextmanager
    def communicating(self) -> Iterator[None]:
        """Turn the transport's report of a lost peer into a plain error."""
        try:
            yield
        except (RuntimeError, OSError, ValueError) as error:
            if self.count == 1 or not any(words in str(error) for words in _LOST_PEER + _LOST_STORE):
                raise
            cause = str(error).strip().partition("\n")[0]
            raise LostContact(
                f"Rank {self.rank} lost contact with another rank ({cause}). If that one was not killed, its "
                "log says why it ended. A training run continues with TRAIN.RESUME_MODEL_DIR auto."
            ) from None

    def _exchanged(self, content: bytes, failed: bool) -> tuple[list[bytes], int | None]:
        """Every rank's content, and the first rank that has failed."""
        if self.count == 1:
            return [content], None
        lengths, failures = self.gather(np.array([len(content), failed], np.int64)).T
        ends = np.cumsum(lengths)
        whole = np.zeros(-(-ends[-1] // 8), np.int64)
        whole.view(np.uint8)[ends[self.rank] - len(content) : ends[self.rank]] = memoryview(content)
        for start in range(0, len(whole), _CHUNK_WORDS):
            whole[start : start + _CHUNK_WORDS] = self._summed(whole[start : start + _CHUNK_WORDS])
        contents = [part.tobytes() for part in np.split(whole.view(np.uint8), ends)[:-1]]
        return contents, int(failures.argmax()) if failures.any() else None

    def _summed(self, words: np.ndarray) -> np.ndarray:
        if self.count == 1:
            return words
        program, total = self._adder
        with self.communicating():
            return self._session.run(program, {"words": words.ravel()}, [total])[0].reshape(words.shape)

    @cached_property
    def _adder(self) -> tuple[Program, Value]:
        program = paddle_api.new_program()
        with paddle_api.building(program):
            return program, self.sum(paddle.static.data("words", [-1], "int64"))


class LostContact(RunError):
    """Another rank has ended, so there is nobody to share this error with."""


def _shared_error(content: bytes, rank: int) -> UserError | RunError:
    by_user, message = json.loads(content)
    error = (UserError if by_user else RunError)(f"On rank {rank}: {message}" if rank else message)
    error.on_all_ranks = True
    return error
