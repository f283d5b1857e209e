"""Variables that the CPU ranks of one machine hold in common.

The memory is a file with no name, which the others open through rank 0's entry in /proc. So a kill leaves
nothing behind, and a container's small /dev/shm is no limit.
"""

from __future__ import annotations

import logging
import math
import mmap
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import accumulate
from pathlib import Path

import numpy as np

from pdseg_quant import paddle_api
from pdseg_quant.errors import RunError
from pdseg_quant.launcher import ranks_here
from pdseg_quant.programs.ranks import Ranks
from pdseg_quant.programs.session import Session

log = logging.getLogger(__name__)

_CACHE_LINE = 16  # floats


def can_share(session: Session, ranks: Ranks) -> bool:
    """All ranks must ask, and get the same answer."""
    if session.device != "cpu" or not 1 < ranks.count == ranks_here() or not hasattr(os, "memfd_create"):
        return False
    try:
        _common_floats(1, ranks)
    except RunError as error:
        if not error.on_all_ranks:
            raise
        log.warning(f"{error} They sum their gradients through Gloo instead, which is slower.")
        return False
    return True


def share_variables(shapes: Mapping[str, Sequence[int]], session: Session, ranks: Ranks) -> None:
    """From now on all ranks have one copy of these float32 variables. They start as zeros."""
    lengths = (math.ceil(math.prod(shape) / _CACHE_LINE) * _CACHE_LINE for shape in shapes.values())
    *starts, total = accumulate(lengths, initial=0)
    memory = _common_floats(max(total, 1), ranks)
    for (name, shape), start in zip(shapes.items(), starts, strict=True):
        paddle_api.alias_variable(
            session.scope, name, memory[start : start + math.prod(shape)].reshape(shape)
        )


def _common_floats(count: int, ranks: Ranks) -> np.ndarray:
    with ExitStack() as cleanup:
        label, path = uuid.uuid4().hex, Path()
        with ranks.failing_together(), _explained():
            if ranks.leads:
                cleanup.callback(os.close, descriptor := os.memfd_create(label))
                os.ftruncate(descriptor, 4 * count)
                path = Path(f"/proc/{os.getpid()}/fd/{descriptor}")
        label, name = ranks.broadcast(f"{label} {path}".encode()).decode().split()
        with ranks.failing_together(), _explained():
            if label not in (path := Path(name)).readlink().name:  # as in another container
                raise OSError(f"{path} is not rank 0's file")
            with path.open("r+b") as file:
                return np.frombuffer(mmap.mmap(file.fileno(), 4 * count), np.float32)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(f"The ranks cannot share memory: {error}.") from None
