"""Mixed precision: the weighted layers compute in float16. Norms, quantizers and weights stay float32."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pdseg_quant import paddle_api
from pdseg_quant.graph.core import Weights
from pdseg_quant.programs.forward import weighted_product
from pdseg_quant.quant.network import Network

HALF = "float16"
FIRST_SCALE = 2.0**15
GROWTH_INTERVAL = 1000
_STATE = "loss_scale"


def halve_layers(network: Network) -> None:
    """Rewrite a forward Program in place. This comes after the quantizers, so that they see float32."""
    nodes = network.graph.by_name()
    with paddle_api.building(network.program):
        for name, op in network.layer_ops.items():
            with paddle_api.inserting_before(op):
                x, weight = (op.operand_source(index).astype(HALF) for index in (0, 1))
                product = weighted_product(nodes[name], x, weight).astype("float32")
            replaced = op.result(0)
            network.values |= {
                key: product for key, value in network.values.items() if value.is_same(replaced)
            }
            replaced.replace_all_uses_with(product)
            op.erase()
    network.layer_ops.clear()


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
