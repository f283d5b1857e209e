"""Read a forward Program into a Graph."""

from __future__ import annotations

from dataclasses import replace

from pdseg_quant.graph.core import INPUT, Graph, _with_size_expressions
from pdseg_quant.graph.sizes import BATCH
from pdseg_quant.paddle_api import Operation, paddle
from pdseg_quant.programs.operators import read_operator
from pdseg_quant.programs.sizes import SIZE_OPS, Unsupported
from pdseg_quant.programs.transcript import Transcript
from pdseg_quant.quant.network import Network

OPAQUE = "opaque"  # the op of a node that a Graph cannot express; attr `reason` says why


class ProgramReader(Transcript):
    """Walks a Program from its first float input."""

    def read(self) -> Network:
        for op in self.network.program.global_block().ops:
            if op.name() == "pd_op.data" and INPUT not in self.network.values:
                image = op.result(0)
                if image.dtype == paddle.float32 and image.ndim > 1 and not image.persistable:
                    self._bind(INPUT, image)
            elif op.name() not in SIZE_OPS and self._tensors_read_by(op):
                self._read(op)
        channels = self.network.values[INPUT].shape[1] if self.network.values else 0
        self.network.graph = Graph(channels, tuple(self._nodes.values()), (), self._weights)
        if self.likes:
            known = next((i for i, node in enumerate(self._nodes.values()) if node.op == OPAQUE), None)
            nodes = self.network.graph.nodes
            sized = _with_size_expressions(replace(self.network.graph, nodes=nodes[:known]), self.likes).nodes
            self.network.graph = replace(self.network.graph, nodes=sized + nodes[len(sized) :])
        return self.network

    def _read(self, op: Operation) -> None:
        try:
            read_operator(self, op)
        except Unsupported as problem:
            reason = f"Paddle's op {op.name().removeprefix('pd_op.')} is not supported: {problem}"
            if op.num_results():
                name = self.add(
                    op,
                    OPAQUE,
                    self._tensors_read_by(op),
                    attrs={
                        "reason": reason,
                        "shape": tuple(BATCH if side < 0 else side for side in op.result(0).shape),
                    },
                )
                for result in op.results():
                    self.alias(result, name)

    def _tensors_read_by(self, op: Operation) -> list[str]:
        names = []
        for operand in op.operands_source():
            if operand.initialized() and operand.get_defining_op().name() == "builtin.combine":
                names += self._tensors_read_by(operand.get_defining_op())
            elif name := self.tensor(operand):
                names.append(name)
        return names
