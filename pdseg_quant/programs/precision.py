"""Mixed precision: the weighted layers compute in float16, and so do the simple ops that follow them.

Weights, statistics, quantizers and the loss stay float32.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from pdseg_quant import paddle_api
from pdseg_quant.graph.core import Weights
from pdseg_quant.paddle_api import Operation, Value
from pdseg_quant.programs.network import Network

HALF = "float16"
FIRST_SCALE = 2.0**15
GROWTH_INTERVAL = 1000
_STATE = "loss_scale"
# These stay in float16 if their input is, so that a chain of layers is cast once at each end.
FOLLOWERS = {
    *("add", "batch_norm_", "batch_norm", "bilinear_interp", "dropout", "hardswish", "leaky_relu"),
    *("pool2d", "relu", "relu6"),
}


@contextmanager
def autocast(network: Network) -> Iterator[None]:
    """Rewrite a forward Program in place, after its quantizers. Build the loss inside this.

    Every value of the network stays float32, as a cast of the float16 one. Those that nothing reads then go.
    """
    layers = {op.id() for op in network.layer_ops.values()}
    halves: dict[str, Value] = {}  # by the id of their casts to float32
    casts: dict[str, Value] = {}  # the reverse
    with paddle_api.building(network.program):
        for op in network.program.global_block().ops:
            if operands := [0, 1] if op.id() in layers else _operands_to_follow(op, halves):
                with paddle_api.inserting_before(op):
                    for index in operands:
                        x = op.operand_source(index)
                        op.operand(index).set_source(halves[x.id] if x.id in halves else x.astype(HALF))
                cast = _halve_result(op)
                halves[cast.id], casts[op.result(0).id] = op.result(0), cast
    network.values |= {name: casts[x.id] for name, x in network.values.items() if x.id in casts}
    yield
    for cast in casts.values():
        if cast.use_empty():
            cast.get_defining_op().erase()


def _operands_to_follow(op: Operation, halves: dict[str, Value]) -> list[int]:
    kind = op.name().removeprefix("pd_op.")
    if kind not in FOLLOWERS:
        return []
    operands = op.operands_source()[: 2 if kind == "add" else 1]
    tensors = [x for x in operands if x.ndim == op.result(0).ndim]  # the other would be a bias
    return list(range(len(operands))) if all(x.id in halves for x in tensors) else []


def _halve_result(op: Operation) -> Value:
    """Returns the cast back to float32, which its readers now read."""
    result = op.result(0)
    paddle_api.declare_dtype(result, HALF)
    with paddle_api.inserting_after(result):
        cast = result.astype("float32")
    result.replace_all_uses_with(cast)
    cast.get_defining_op().operand(0).set_source(result)
    return cast


@dataclass
class LossScale:
    """The factor on the loss that lifts small gradients into float16's range."""

    value: float
    dynamic: bool
    clean_steps: int = 0

    @classmethod
    def resuming(cls, setting: str | float, saved: Weights) -> LossScale:
        if setting != "dynamic":
            return cls(float(setting), dynamic=False)
        value, clean_steps = saved.get(_STATE, (FIRST_SCALE, 0))
        return cls(float(value), True, int(clean_steps))

    def record(self, overflowed: bool) -> None:
        self.clean_steps = 0 if overflowed else self.clean_steps + 1
        if self.dynamic and overflowed:
            self.value = max(self.value / 2, 1.0)
        elif self.dynamic and self.clean_steps % GROWTH_INTERVAL == 0:
            self.value *= 2

    def state(self) -> Weights:
        return {_STATE: np.array([self.value, self.clean_steps])}
