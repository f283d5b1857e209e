"""Starting the ranks of one machine when no launcher has."""

from __future__ import annotations

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time

from pdseg_quant.engine.interruption import StopRequest
from pdseg_quant.errors import RunError, UserError
from pdseg_quant.launcher import selection_variable
from pdseg_quant.programs.devices import usable_accelerators
from pdseg_quant.programs.session import threads_per_rank

log = logging.getLogger(__name__)

_STARTED_BY = "PDSEG_QUANT_STARTED_BY"
GRACE_SECONDS = 10  # for the other ranks to end by themselves after one has failed


def ranks_to_start(requested: int | None, device: str) -> int:
    """0 if this process is itself a rank, or the only one."""
    if _STARTED_BY in os.environ:
        threading.Thread(target=_stop_when_orphaned, args=[int(os.environ[_STARTED_BY])], daemon=True).start()
    if "PADDLE_TRAINER_ID" in os.environ:
        return 0
    available = None if device == "cpu" else len(usable_accelerators(device))
    count = (available or 1) if requested is None else requested
    if count < 1 or count > (available or count):
        raise UserError(f"--ranks must be at least 1 and at most the number of devices, not {count}.")
    return count if count > 1 else 0


def run_ranks(count: int, device: str) -> int:
    """Run this very command line as `count` ranks and return the exit status of the run."""
    master, *endpoints = (f"127.0.0.1:{port}" for port in _free_ports(count + 1))
    shared = {
        "PADDLE_MASTER": master,
        "PADDLE_TRAINERS_NUM": str(count),
        "PADDLE_LOCAL_SIZE": str(count),
        "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
        "OMP_NUM_THREADS": str(threads_per_rank(count)),
        _STARTED_BY: str(os.getpid()),
        "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),  # loopback
    }
    ranks: list[subprocess.Popen[bytes]] = []
    with StopRequest() as stop:
        try:
            for rank, endpoint in enumerate(endpoints):
                own = {"PADDLE_TRAINER_ID": str(rank), "PADDLE_CURRENT_ENDPOINT": endpoint}
                own |= (
                    {}
                    if device == "cpu"
                    else {selection_variable(device): str(usable_accelerators(device)[rank])}
                )
                ranks.append(
                    subprocess.Popen([sys.executable, *sys.orig_argv[1:]], env=os.environ | shared | own)
                )
            return _supervise(ranks, stop)
        finally:
            for process in ranks:
                process.kill()
                process.wait()


def _supervise(ranks: list[subprocess.Popen[bytes]], stop: StopRequest) -> int:
    first_failure, deadline, forwarded = 0, float("inf"), False
    while time.monotonic() < deadline:
        if stop.signal and not forwarded:
            forwarded = True
            for process in ranks:
                process.send_signal(stop.signal)
        statuses = [process.poll() for process in ranks]
        for rank, status in enumerate(statuses):
            if status and not first_failure:
                first_failure, deadline = status, time.monotonic() + GRACE_SECONDS
                if status < 0:
                    log.error(f"Rank {rank} was killed by {signal.Signals(-status).name}.")
        if None not in statuses:
            break
        time.sleep(0.1)
    return RunError.exit_code if first_failure < 0 else first_failure


def _stop_when_orphaned(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os.kill(os.getpid(), signal.SIGTERM)


def _free_ports(count: int) -> list[int]:
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [held.getsockname()[1] for held in sockets]
    for held in sockets:
        held.close()
    return ports
