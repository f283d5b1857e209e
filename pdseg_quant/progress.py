"""Progress of long work: a bar on a terminal, and periodic lines in a log."""

from __future__ import annotations

import logging
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

from tqdm import tqdm

from pdseg_quant.launcher import own_rank

log = logging.getLogger(__name__)

Item = TypeVar("Item")

_SECONDS_PER_LINE = 10.0
_SECONDS_PER_FRAME = 1.0


class Progress:
    """Shows that a `with` block is at work. Without a `total` it shows the time alone.

    A thread keeps the clock, so one long step is not silent either. With `announce`, a log gets a line
    at the start; without, short work leaves no line.
    """

    def __init__(self, title: str, total: int | None = None, unit: str = "", announce: bool = True) -> None:
        self._title, self._total, self._unit, self._announce = title, total, unit, announce
        self._done = 0
        self._finished = threading.Event()
        self._clock = threading.Thread(target=self._keep_showing, daemon=True)

    def advance(self, count: int = 1) -> None:
        self._done += count
        self._bar.update(count)

    def __enter__(self) -> Progress:
        leads = own_rank() == 0
        self._started = time.monotonic()
        self._logs = leads and not (sys.stdout.isatty() and sys.stderr.isatty())
        self._bar = tqdm(
            desc=self._title,
            total=self._total,
            unit=f" {self._unit or 'it'}",
            bar_format=None if self._total else "{desc} [{elapsed}]",
            leave=False,
            disable=not (leads and sys.stderr.isatty()),
        )
        if self._logs and self._announce:
            log.info(self._line())
        self._clock.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._finished.set()
        self._clock.join()
        self._bar.close()

    def _keep_showing(self) -> None:
        last_line = self._started
        while not self._finished.wait(min(_SECONDS_PER_FRAME, _SECONDS_PER_LINE)):
            self._bar.refresh()
            if self._logs and (now := time.monotonic()) - last_line >= _SECONDS_PER_LINE:
                last_line = now
                log.info(self._line(now - self._started))

    def _line(self, seconds: float = 0) -> str:
        facts = []
        if self._total is not None or self._done:
            share = f"{self._done}" if self._total is None else f"{self._done}/{self._total}"
            facts.append(f"{share} {self._unit}".strip())
        if seconds:
            facts.append(f"{tqdm.format_interval(seconds)} so far")
        if self._total and self._done:
            facts.append(f"{tqdm.format_interval(seconds * max(self._total / self._done - 1, 0))} left")
        return f"{self._title}: {', '.join(facts)}" if facts else self._title


def track(
    items: Iterable[Item], title: str, total: int | None = None, unit: str = "", announce: bool = True
) -> Iterator[Item]:
    """`items`, counted on a Progress as the caller finishes with each."""
    if total is None and isinstance(items, Sized):
        total = len(items)
    with Progress(title, total, unit, announce) as progress:
        for item in items:
            yield item
            progress.advance()
