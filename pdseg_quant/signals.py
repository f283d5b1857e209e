"""What SIGTERM and SIGHUP do while a command has drafts on the disk."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

_ENDING = [signal.Signals[name] for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Turn a signal that would end the process at once into SystemExit, so that `finally` blocks run.

    A signal that is ignored, as under nohup, or that the program handles itself, is left alone.
    """
    received: list[int] = []

    def unwind(number: int, _frame: object) -> None:
        received.append(number)
        if len(received) == 1:  # a repeat must not cut the cleaning short
            raise SystemExit(128 + number)

    try:
        with _handled([number for number in _ENDING if signal.getsignal(number) == signal.SIG_DFL], unwind):
            yield
    finally:
        if received:  # also if a library has turned the exception into one of its own
            raise SystemExit(128 + received[0])


@contextmanager
def postponing_signals() -> Iterator[None]:
    """Let a short block finish before Ctrl-C, SIGTERM or SIGHUP takes effect."""
    received: list[int] = []
    try:
        with _handled([signal.SIGINT, *_ENDING], lambda number, _frame: received.append(number)):
            yield
    finally:
        for number in received:
            signal.raise_signal(number)


@contextmanager
def _handled(numbers: Iterable[int], handler: Callable[[int, Any], None]) -> Iterator[None]:
    may_handle = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.signal(number, handler) for number in numbers if may_handle}
    try:
        yield
    finally:
        for number, restored in earlier.items():
            signal.signal(number, restored or signal.SIG_DFL)
