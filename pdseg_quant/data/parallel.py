"""Work on threads, with results in order and bounded memory."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_ahead(
    threads: Executor, function: Callable[[Item], Result], items: Iterable[Item], ahead: int
) -> Iterator[Result]:
    """Like `Executor.map`, but takes only `ahead` items more than the caller has had."""
    submitted = (threads.submit(function, item) for item in items)
    pending = deque(islice(submitted, ahead))
    while pending:
        result = pending.popleft().result()
        pending.extend(islice(submitted, 1))
        yield result
