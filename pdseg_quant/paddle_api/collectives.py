"""Paddle's collectives: joining the ranks, the all-reduce, and one that runs beside other ops."""

from __future__ import annotations

import ctypes
import io
import os
import socket
import threading
from contextlib import redirect_stderr
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

from paddle import _C_ops
from paddle.base import core

from pdseg_quant.launcher import own_rank, rank_count, ranks_here
from pdseg_quant.paddle_api import Value, paddle, running

ALL_REDUCES = ("pd_op.all_reduce_", "pd_op.c_allreduce_sum_")
_RING = 0
_joined: set[str] = set()  # backends
_ONE_REQUEST = threading.Lock()  # to the store, which has one socket
_STORE_SECONDS = 900  # Paddle's own
_GLOO_TIMEOUT_MS, _A_YEAR_MS = 30_000, 365 * 86_400_000


def join_ranks(backend: str) -> None:
    """Join the launcher's other processes."""
    if backend in _joined:
        return
    _joined.add(backend)
    # Paddle makes the group only in dynamic mode, and prints a table of flags on every rank.
    with paddle.base.dygraph.guard(), redirect_stderr(io.StringIO()):
        if not paddle.distributed.is_initialized():
            os.environ["PADDLE_DISTRI_BACKEND"] = backend
            if backend in ("gloo", "xccl") and own_rank() == 0 and ranks_here() == rank_count():
                _serve_store_on_loopback()
            paddle.distributed.init_parallel_env()
        if backend == "gloo":
            for ring in (_RING, _second_ring()):
                _lift_gloo_timeout(ring)
        elif backend == "xccl":
            _connect_plug_in()
        else:
            # The group makes its communicator late, and under another key than the one that ops look for.
            # This is the call with which Paddle's own static data-parallel training makes theirs.
            paddle.distributed.collective._init_parallel_env(backend)


def add_to_counter(name: str, amount: int) -> int:
    """The new value of a counter that rank 0 keeps for all. This needs no other rank to take part."""
    with _ONE_REQUEST:
        return int(core.create_or_get_global_tcp_store().add(name, int(amount)))


def all_reduce(value: Value) -> Value:
    """The sum over ranks."""
    result = _sum_in_place(paddle.assign(value))
    result.stop_gradient = value.stop_gradient
    return result


def _sum_in_place(value: Value) -> Value:
    if "xccl" in _joined:
        # For the usual op, 3.3 overlooks its kernel for plug-ins and calls Gloo's. This one has no other.
        return _C_ops.c_allreduce_sum_(value, _RING, True, False)
    ring = _second_ring() if "gloo" in _joined else _RING  # on a CPU, the first is for `ThreadSums`
    return _C_ops.all_reduce_(value, ring, paddle.distributed.ReduceOp.SUM)  # as Paddle's own function emits


def store(value: Value, variable: Value) -> Value:
    """Copy `value` into `variable`. An op that reads the result runs after the copy."""
    return _C_ops.assign_out_(value, variable)


class StreamSums:
    """Sums over ranks, in place, on a stream of their own."""

    def __init__(self, place: Any) -> None:
        self._place = place

    def start(self, stored: Value) -> None:
        op = _sum_in_place(stored).get_defining_op()
        op.set_execution_stream("gradient_sums")
        op.set_scheduling_priority(0)  # otherwise every op that is ready goes before a collective

    def wait(self) -> None:
        paddle.device.synchronize(self._place)


class ThreadSums:
    """The same on a CPU, whose ops have no streams: a thread sums on a ring that no op uses."""

    def __init__(self) -> None:
        self._latest: threading.Thread | None = None
        self._failures: list[Exception] = []
        self._op = running.PythonOp("start_sum", self._start_thread, 1, 1)

    def start(self, stored: Value) -> None:
        self._op([stored], like=[stored])

    def wait(self) -> None:
        if self._latest:
            self._latest.join()
        if self._failures:
            raise self._failures[0]

    def _start_thread(self, array: Any) -> list[Any]:
        tensor = core.eager.Tensor()  # of its own, since the Executor is about to empty the op's input
        tensor.get_tensor()._share_data_with(array.base.tensor.get_tensor())
        # A daemon, so that a rank that has failed does not wait for the others on its way out.
        self._latest = threading.Thread(target=self._sum, args=(tensor, self._latest), daemon=True)
        self._latest.start()
        return [running.new_array([1])]

    def _sum(self, tensor: Any, earlier: threading.Thread | None) -> None:
        if earlier:
            earlier.join()
        try:
            if not self._failures:
                paddle.distributed.get_group(_RING).process_group.all_reduce(tensor, core.ReduceOp.SUM, True)
        except Exception as error:
            self._failures.append(error)


def _serve_store_on_loopback() -> None:
    """Paddle 3.3's store takes no password, and listens on all interfaces whatever address it is given.

    So for a loopback address, start its server on a socket of ours, and join that as the other ranks do.
    """
    host, _, port = os.environ.get("PADDLE_MASTER", "").partition(":")
    if not host.startswith("127."):
        return
    listener, server = socket.create_server((host, int(port))).detach(), ctypes.c_void_p()
    create = _phi()["_ZN3phi11distributed6detail12MasterDaemon12createDaemonEiii"]
    create(ctypes.byref(server), listener, rank_count(), _STORE_SECONDS)  # the first is where the result goes
    _phi()["_ZN3phi11distributed6detail12DaemonThread5startEv"](server)
    with mock.patch.dict(os.environ, PADDLE_TRAINER_ID="1"):
        core.create_or_get_global_tcp_store()


def _connect_plug_in() -> None:
    """What `_init_parallel_env("xccl")` means to do. In 3.3 it passes its arguments in the wrong order."""
    env, place = paddle.distributed.ParallelEnv(), core.Place()
    place.set_place(paddle.CustomPlace(env.device_type, env.device_id))
    # Without this number the communicator has no device context, and the first op on it crashes. Its
    # setter, `CommContextManager.set_device_id`, does nothing in the CPU's wheel, which plug-ins run on.
    ctypes.c_int.in_dll(_phi(), "_ZN3phi11distributed18CommContextManager9device_idE").value = env.device_id
    core.CommContextManager.create_xccl_comm_context(
        core.create_or_get_global_tcp_store(), str(_RING), place, env.rank, env.world_size, ""
    )


@cache
def _phi() -> ctypes.CDLL:
    return ctypes.CDLL(str(Path(paddle.__file__).parent / "libs" / "libphi_core.so"))


@cache
def _second_ring() -> int:
    """Not `new_group`: all of Gloo's groups meet under the same keys of the store, in Paddle 3.3.

    If a rank is late, the others then take its address from the first group, and are refused.
    """
    ring: int = paddle.distributed.collective._new_ring_id()
    store = core.create_or_get_global_tcp_store()
    core.CommContextManager.create_gloo_comm_context(store, str(ring), own_rank(), rank_count())
    return ring


class _ShortString(ctypes.Structure):
    """A std::string of libstdc++, of under 16 bytes."""

    _fields_ = (("start", ctypes.c_void_p), ("length", ctypes.c_size_t), ("text", ctypes.c_char * 16))


class _GlooCommContext(ctypes.Structure):
    """The start of the class in Paddle's gloo_comm_context.h."""

    _fields_ = (
        ("methods", ctypes.c_void_p),
        ("rank", ctypes.c_int),
        ("size", ctypes.c_int),
        ("gloo", ctypes.c_void_p),
    )


def _lift_gloo_timeout(ring: int) -> None:
    """Gloo gives up on a rank after 30 s, and Paddle 3.3 has no setting for that. So call Gloo's own setter.

    Waiting at a barrier of another kind before each collective would leave a pause within one fatal.
    """
    library = _phi()
    manager = ctypes.c_char.in_dll(
        library, "_ZZN3phi11distributed18CommContextManager11GetInstanceEvE8instance"
    )
    find = library[
        "_ZNK3phi11distributed18CommContextManager3GetERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
    ]
    find.restype = ctypes.POINTER(_GlooCommContext)
    key = _ShortString(length=len(str(ring)), text=str(ring).encode())
    key.start = ctypes.addressof(key) + _ShortString.text.offset
    gloo = ctypes.c_void_p(find(ctypes.byref(manager), ctypes.byref(key)).contents.gloo)
    if library["_ZNK4gloo7Context10getTimeoutEv"](gloo) != _GLOO_TIMEOUT_MS:
        raise RuntimeError(f"Paddle {paddle.__version__} keeps Gloo's context elsewhere than 3.3.1 does.")
    library["_ZN4gloo7Context10setTimeoutENSt6chrono8durationIlSt5ratioILl1ELl1000EEEE"](
        gloo, ctypes.c_int64(_A_YEAR_MS)
    )
