"""Reader processes: fresh interpreters that answer tickets over their standard input and output.

`multiprocessing` does not fit. Forking a process that runs Paddle's threads is unsafe, and spawning runs
the user's script again, imports Paddle in every worker and leaves a helper process behind.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from queue import SimpleQueue
from typing import IO, Any, cast

from pdseg_quant.data.samples import Sample, Samples
from pdseg_quant.errors import RunError, UserError

# On these signals the parent saves a checkpoint, for which it may need one more batch.
_PROGRAM = f"""import signal
signal.signal(signal.SIGINT, signal.SIG_IGN); signal.signal(signal.SIGTERM, signal.SIG_IGN)
from {__name__} import serve; serve()"""
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")


@contextmanager
def worker_processes(samples: Samples, count: int) -> Iterator[Callable[[int, int], Sample]]:
    """Gives a `samples.load` that runs in a worker, and that `count` threads may call at once."""
    idle: SimpleQueue[_Worker] = SimpleQueue()

    def load(epoch: int, index: int) -> Sample:
        worker = idle.get()
        try:
            return worker.load(epoch, index)
        finally:
            idle.put(worker)

    pickled = pickle.dumps(samples)
    with ExitStack() as stack:
        for _ in range(count):
            worker = _Worker(pickled, samples.describe)
            stack.callback(worker.end)
            idle.put(worker)
        yield load


class _Worker:
    def __init__(self, pickled_samples: bytes, describe: Callable[[int], str]) -> None:
        self._unsent, self._describe = pickled_samples, describe
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **_ONE_THREAD, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            start_new_session=True,  # a signal to our group must not end it before it can ignore it
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._replies = cast(IO[bytes], self._process.stdout)

    def load(self, epoch: int, index: int) -> Sample:
        try:
            self._requests.write(self._unsent + pickle.dumps((epoch, index)))
            self._requests.flush()
            self._unsent = b""
            reply = pickle.load(self._replies)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            if isinstance(error, pickle.UnpicklingError):  # it may be alive, but is no longer understood
                self._process.kill()
            status = self._process.wait()
            ending = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            raise RunError(
                f"A reader worker {ending} while it was reading {self._describe(index)}. "
                "If memory ran out, lower DATALOADER.NUM_WORKERS or DATALOADER.BUF_SIZE."
            ) from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def end(self) -> None:
        self._process.kill()
        self._process.wait()
        self._replies.close()
        with suppress(BrokenPipeError):  # a request that it never took
            self._requests.close()


def serve() -> None:
    """The life of a worker."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a decoder prints must stay out of the replies
    samples = _receive()
    tickets: SimpleQueue[tuple[int, int]] = SimpleQueue()

    def listen() -> None:
        while True:
            tickets.put(_receive())

    # On its own thread, so that the parent's death is seen even during a read that hangs.
    threading.Thread(target=listen, daemon=True).start()
    while True:
        reply = _answer(samples, *tickets.get())
        try:
            pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()
        except BrokenPipeError:
            os._exit(0)


def _receive() -> Any:
    try:
        return pickle.load(sys.stdin.buffer)
    except (EOFError, pickle.UnpicklingError):  # the pipe closes when the parent ends, however it does
        os._exit(0)


def _answer(samples: Samples, epoch: int, index: int) -> Sample | Exception:
    try:
        return samples.load(epoch, index)
    except (UserError, RunError) as error:
        return error
    except Exception:
        return RunError(f"A reader worker failed on {samples.describe(index)}:\n{traceback.format_exc()}")
