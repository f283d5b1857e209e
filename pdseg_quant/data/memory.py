"""Running out of memory as one error, whichever library notices it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from pdseg_quant.errors import RunError

# OpenCV, ONNX Runtime, OpenVINO and Paddle each raise a general type of their own, so the words must tell.
_WORDS = re.compile(
    r"bad[_ ]alloc|(fail(ed)?|cannot|could not|unable) (to )?alloc|out of memory|insufficient memory"
    r"|ResourceExhausted",
    re.IGNORECASE,
)
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or bool(_WORDS.search(str(error)))


@contextmanager
def enough_memory(subject: object, fix: str) -> Iterator[None]:
    """Turn a failed allocation into a RunError that names `subject`, such as an image's path."""
    try:
        yield
    except Exception as error:
        if isinstance(error, RunError) or not is_out_of_memory(error):
            raise
        raise RunError(f"Memory ran out on {subject}. {fix}") from None


def require_memory(size: int) -> None:
    """Raise MemoryError if this process could never hold `size` bytes.

    Linux grants such memory piece by piece, and then kills the process without a word.
    """
    np.empty(size, np.uint8)  # never touched, so it costs nothing; refused past the RAM or `ulimit -v`
    for path in map(Path, _CONTAINER_LIMITS):
        if path.is_file() and (limit := path.read_text().strip()).isdigit() and size > int(limit):
            raise MemoryError(f"{size} bytes are more than the container's {limit}")
