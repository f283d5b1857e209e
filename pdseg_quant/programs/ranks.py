"""The processes of one run, and Paddle's collectives between them. One rank is the plain case of many."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from pdseg_quant import paddle_api
from pdseg_quant.errors import RunError, UserError
from pdseg_quant.launcher import own_rank, rank_count
from pdseg_quant.paddle_api import Program, Value, paddle
from pdseg_quant.programs.devices import COLLECTIVE_BACKENDS
from pdseg_quant.programs.session import Session

_CHUNK_WORDS = 2**22


class Ranks:
    def __init__(self, device: str = "cpu") -> None:
        self.rank, self.count = own_rank(), rank_count()
        # Plain, because its tensors are so small that, freed in batches, they would pile up for hours.
        self._session = Session(device, plain=True)
        self._programs: dict[str, tuple[Program, Value]] = {}
        if self.count > 1:
            paddle_api.join_ranks(COLLECTIVE_BACKENDS[device])

    @property
    def leads(self) -> bool:
        return self.rank == 0

    # Ops in the Program being built. None has a gradient.

    def sum(self, value: Value) -> Value:
        return self._reduced(value, paddle.distributed.ReduceOp.SUM)

    def max(self, value: Value) -> Value:
        return self._reduced(value, paddle.distributed.ReduceOp.MAX)

    def mean(self, value: Value) -> Value:
        return self.sum(value) / self.count if self.count > 1 else value

    def _reduced(self, value: Value, how: int) -> Value:
        return paddle_api.all_reduce(value, how) if self.count > 1 else value

    # Arrays on the host. Every rank must make the same calls in the same order.

    def total(self, array: np.ndarray) -> np.ndarray:
        """The sum over ranks of an int64 or float64 array."""
        if self.count == 1:
            return array
        dtype = array.dtype.name
        if dtype not in self._programs:
            program = paddle_api.new_program()
            with paddle_api.building(program):
                self._programs[dtype] = program, self.sum(paddle.static.data("part", [-1], dtype))
        program, total = self._programs[dtype]
        with self.communicating():
            return self._session.run(program, {"part": array.ravel()}, [total])[0].reshape(array.shape)

    def broadcast(self, content: bytes, source: int = 0) -> bytes:
        if self.count == 1:
            return content
        content = content if self.rank == source else b""
        length = int(self.total(np.array([len(content)]))[0])
        words = np.frombuffer(content.ljust(length // 8 * 8 + 8, b"\0"), np.int64)
        chunks = np.split(words, range(_CHUNK_WORDS, len(words), _CHUNK_WORDS))
        return b"".join(self.total(chunk).tobytes() for chunk in chunks)[:length]

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """If the block fails on any rank, raise that error on all: none waits, and rank 0 shows it."""
        failure: UserError | RunError | None = None
        try:
            yield
        except (UserError, RunError) as error:
            if self.count == 1:
                raise
            failure = error
        failed = self.total((np.arange(self.count) == self.rank) * np.int64(failure is not None))
        if failed.any():
            first = int(failed.argmax())
            own = json.dumps([isinstance(failure, UserError), str(failure)]).encode()
            by_user, message = json.loads(self.broadcast(own, first))
            shared = (UserError if by_user else RunError)(f"On rank {first}: {message}" if first else message)
            shared.on_all_ranks = True
            raise shared

    @contextmanager
    def communicating(self) -> Iterator[None]:
        """Turn the transport's report of a lost peer into a plain error."""
        try:
            yield
        except (RuntimeError, OSError) as error:
            # All that Paddle passes on of a Gloo error is the name of its base class.
            if self.count == 1 or not (str(error) == "std::exception" or "NCCL" in str(error)):
                raise
            raise RunError(
                f"Rank {self.rank} lost contact with another rank ({error}). If that one was not killed, its "
                "log says why it ended. A training run continues with TRAIN.RESUME_MODEL_DIR auto."
            ) from None
