"""The two rewriters behind QUANT.ENGINE. The builder calls either in the same two places."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

from pdseg_quant.graph.core import Graph
from pdseg_quant.paddle_api import Value
from pdseg_quant.programs.network import Network
from pdseg_quant.programs.quantization.paddleslim_engine import PaddleSlimEngine, check_operators
from pdseg_quant.programs.quantization.rewrite import insert_quantizers, update_ranges


class Engine(Protocol):
    def ir(self) -> AbstractContextManager[None]:
        """Programs are built inside this."""

    def before_backward(self, network: Network) -> None: ...

    def after_backward(self, network: Network, max_over_ranks: Callable[[Value], Value]) -> None: ...

    def for_evaluation(self, network: Network) -> None: ...


class NativeEngine:
    def ir(self) -> AbstractContextManager[None]:
        return nullcontext()

    def before_backward(self, network: Network) -> None:
        insert_quantizers(network, observe=True)

    def after_backward(self, network: Network, max_over_ranks: Callable[[Value], Value]) -> None:
        update_ranges(network, max_over_ranks)

    def for_evaluation(self, network: Network) -> None:
        insert_quantizers(network, observe=False)


def engine_for(name: str, graph: Graph) -> Engine:
    if name != "paddleslim" or not graph.quantized:
        return NativeEngine()
    check_operators(graph)
    return PaddleSlimEngine()
