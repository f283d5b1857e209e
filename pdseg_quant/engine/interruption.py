"""What ends a run from outside: a signal, or another rank that stalls."""

from __future__ import annotations

import logging
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pdseg_quant.errors import Interrupted, RunError
from pdseg_quant.programs.ranks import Ranks

log = logging.getLogger(__name__)


def _stop_signals() -> list[int]:
    hangup = getattr(signal, "SIGHUP", None)  # Windows has none
    heeded = [hangup] if hangup and signal.getsignal(hangup) != signal.SIG_IGN else []  # nohup ignores it
    return [signal.SIGINT, signal.SIGTERM, *heeded]


class StopRequest:
    """Notes SIGTERM, SIGHUP and Ctrl-C for the loop to act on between steps. Repeats change nothing."""

    _ends_the_process = False

    def __init__(self) -> None:
        self.signal = 0
        self._earlier: dict[int, Any] = {}

    @classmethod
    @contextmanager
    def in_a_command(cls) -> Iterator[None]:
        """Ignore the repeats that arrive after the save, which would kill a process on its way out.

        Outside this, a program goes on after a run, so it gets its own handlers back.
        """
        cls._ends_the_process = True
        try:
            yield
        finally:
            cls._ends_the_process = False

    def __enter__(self) -> StopRequest:
        if threading.current_thread() is threading.main_thread():  # no other may handle signals
            self._earlier = {number: signal.signal(number, self._note) for number in _stop_signals()}
        return self

    def __exit__(self, _kind: object, error: object, _traceback: object) -> None:
        leaving = self._ends_the_process and (self.signal or isinstance(error, Interrupted))
        for number, handler in self._earlier.items():
            signal.signal(number, signal.SIG_IGN if leaving else handler or signal.SIG_DFL)

    def _note(self, number: int, _frame: object) -> None:
        self.signal = self.signal or number


class Watchdog:
    """Ends this process when it has made no progress for a while, as when it waits on a stalled rank.

    A collective cannot be cancelled from Python, so there is no gentler way out of one.
    """

    def __init__(self, timeout: float, ranks: Ranks, *, by_heartbeat: bool = False) -> None:
        """With `by_heartbeat`, it is progress enough that all ranks are running: one may work for long."""
        self._timeout, self._ranks, self._by_heartbeat = timeout, ranks, by_heartbeat
        self._finished = threading.Event()
        self.beat()

    def beat(self) -> None:
        self._deadline = time.monotonic() + self._timeout

    def __enter__(self) -> Watchdog:
        self.beat()
        if self._ranks.count > 1:
            threading.Thread(target=self._watch, daemon=True).start()
            if self._by_heartbeat:
                threading.Thread(target=self._listen, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._finished.set()

    def _listen(self) -> None:
        heard = [0] * self._ranks.count
        with suppress(RuntimeError, OSError, ValueError):  # rank 0 has ended, which a collective will report
            while not self._finished.wait(min(self._timeout / 10, 1)):
                counts = self._ranks.heartbeats()
                if all(now > then for now, then in zip(counts, heard, strict=True)):
                    heard = counts
                    self.beat()

    def _watch(self) -> None:
        while not self._finished.wait(self._deadline - time.monotonic()):
            if time.monotonic() >= self._deadline:
                log.error(
                    f"Rank {self._ranks.rank} made no progress for {self._timeout:g} s, so a rank has "
                    "stalled. Continue with TRAIN.RESUME_MODEL_DIR auto; if one step is that slow, raise "
                    "TRAIN.RANK_TIMEOUT."
                )
                os._exit(RunError.exit_code)
