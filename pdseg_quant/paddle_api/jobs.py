"""A long Program as a plan of short jobs, which Paddle runs one after another as it does a pipeline's.

Paddle 3.3 takes quadratic time to prepare a Program: it copies a table of all values for each op, and works
out an order for each pair of ops. That is over 40 s for an HRNet's training step.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from paddle import _C_ops, pir
from paddle.base import core

from pdseg_quant.paddle_api import Operation, Program, Value, building, new_program

OPS_PER_JOB = 256
# A job makes its own copies of these. They only name, pack or fill a tensor.
_REPEATED = {"pd_op.data", "pd_op.full", "pd_op.full_int_array", "builtin.combine", "builtin.parameter"}
# These stay in the job of the op before. Events between streams reach no further than a job.
_ATTACHED = {"builtin.split", "builtin.set_parameter", "pd_op.all_reduce_", "pd_op.c_allreduce_sum_"}


def plan_of(program: Program) -> tuple[Any, list[Program]]:
    """The plan, and its jobs' Programs, which must be kept for as long as it is."""
    ops = [op for op in program.global_block().ops if op.name() not in _REPEATED]
    if len(ops) <= OPS_PER_JOB:
        return core.Plan([core.Job("default")], {"default": program}), [program]
    cutter = _Cutter()
    for run in _runs(ops):
        cutter.add_job(run)
    jobs = [core.Job(f"job{index}") for index in range(len(cutter.programs))]
    for index, job in enumerate(jobs):
        job.set_skip_gc_vars(cutter.outliving(index))
    by_name = {job.type(): each for job, each in zip(jobs, cutter.programs, strict=True)}
    return core.Plan(jobs, by_name), cutter.programs


def _runs(ops: Sequence[Operation]) -> Iterator[Sequence[Operation]]:
    start = 0
    for index, op in enumerate(ops):
        if index - start >= OPS_PER_JOB and op.name() not in _ATTACHED:
            yield ops[start:index]
            start = index
    yield ops[start:]


class _Cutter:
    """Copies runs of ops into Programs. A tensor passes from one to the next under a name in the scope."""

    def __init__(self) -> None:
        self.programs: list[Program] = []
        self._made: dict[str, tuple[int, Value]] = {}  # by a value's id: the job that makes it, and its copy
        self._names: dict[str, str] = {}  # by the id of a value that passes between jobs
        self._mentioned: dict[int, set[str]] = defaultdict(set)  # names, by job
        self._last_read: dict[str, int] = {}  # the job, by name
        self._options = pir.CloneOptions(False, True, False)  # with operands, without regions and successors

    def add_job(self, ops: Sequence[Operation]) -> None:
        self._job, self._mapping, self._known = len(self.programs), pir.IrMapping(), set[str]()
        self.programs.append(new_program())
        self._exports: dict[int, list[tuple[Value, str]]] = defaultdict(list)
        with building(self.programs[-1]):
            for op in ops:
                self._copy(op, op)
        for job, exports in self._exports.items():
            with building(self.programs[job]):
                for value, name in exports:
                    _C_ops.set_persistable_value(value, name)

    def outliving(self, job: int) -> set[str]:
        """The tensors that this job must not free."""
        return {name for name in self._mentioned[job] if self._last_read.get(name, job) > job}

    def _copy(self, op: Operation, reader: Operation) -> None:
        for value in op.operands_source():
            if value.initialized():
                self._provide(value, reader)
        copy = op.clone(self._mapping, self._options)
        for value, own in zip(op.results(), copy.results(), strict=True):
            self._known.add(value.id)
            self._made[value.id] = self._job, own

    def _provide(self, value: Value, reader: Operation) -> None:
        if value.id not in self._known:
            source = value.get_defining_op()
            if source.name() in _REPEATED:
                self._copy(source, reader)
                if source.name() == "pd_op.data":
                    self._names[value.id] = source.attrs()["name"]
            else:
                self._receive(value)
        if name := self._names.get(value.id):
            self._mentioned[self._job].add(name)
            if not reader.is_no_need_buffer(value):  # some gradients read only its shape
                self._last_read[name] = self._job

    def _receive(self, value: Value) -> None:
        if value.id not in self._names:
            job, made = self._made[value.id]
            self._names[value.id] = f"between_jobs/{len(self._names)}"
            self._exports[job].append((made, self._names[value.id]))
            self._mentioned[job].add(self._names[value.id])
        # As an input, which Paddle moves to the device if it finds it on the host, as a shape is.
        received = _C_ops.data(self._names[value.id], value.shape, value.dtype, core.Place())
        self._mapping.add(value, received)
        self._known.add(value.id)
