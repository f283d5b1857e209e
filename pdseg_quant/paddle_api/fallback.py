"""Where a plug-in lacks a kernel, Paddle runs the CPU's on copies, so an update in place is lost."""

from __future__ import annotations

from functools import cache

from paddle.base import core

from pdseg_quant.paddle_api import Program, Value

_ADAM = {0: 0, 3: 1, 4: 2, 6: 4, 7: 5}
_IN_PLACE = {  # op: its kernel, and the result that each changed operand becomes
    "pd_op.adam_": ("adam", _ADAM),
    "pd_op.adamw_": ("adamw", _ADAM),
    "pd_op.assign_out_": ("assign", {1: 0}),
    "pd_op.batch_norm_": ("batch_norm", {1: 1, 2: 2}),
    "pd_op.c_allreduce_sum_": ("c_allreduce_sum", {0: 0}),
    "pd_op.momentum_": ("momentum", {0: 0, 2: 1}),
}


def lost_updates(program: Program, plug_in: str) -> dict[str, Value]:
    """The variables that a run of `program` would fail to change, and the values that they should get."""
    names: dict[str, str] = {}  # the variable, by the id of a value that stands for it
    lost: dict[str, Value] = {}
    for op in program.global_block().ops:
        if op.name() == "pd_op.data" and op.result(0).persistable:
            names[op.result(0).id] = op.attrs()["name"]
        kernel, results = _IN_PLACE.get(op.name(), ("", {}))
        for operand, result in results.items():
            if name := names.get(op.operand_source(operand).id):
                names[op.result(result).id] = name
                if name in lost or kernel not in _kernels_of(plug_in):
                    lost[name] = op.result(result)
    return lost


@cache
def _kernels_of(plug_in: str) -> set[str]:
    """Its own, and those that Paddle has for all plug-ins."""
    backends = f"({plug_in},", "(CUSTOM,"
    registry = core._get_registered_phi_kernels("all")
    return {name for name, keys in registry.items() if any(key.startswith(backends) for key in keys)}
