"""Replacing ops in a Program whose images are stored partly as NCHW and partly with their channels last.

Declared shapes stay NCHW, and a kernel indexes every image that way. Only Paddle sees the stored order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from pdseg_quant import paddle_api
from pdseg_quant.paddle_api import Operation, Value, running
from pdseg_quant.programs.cpu import pointwise

Kernel = Callable[..., np.ndarray | tuple[np.ndarray, ...]]  # makes new arrays, never views of its inputs
# The values that replace an op's first results (None for one that nothing reads), or None to keep the op.
Replacement = Sequence[Value | None] | None
Rule = Callable[[Operation, "Rewriter"], Replacement]


class Rewriter:
    def __init__(self) -> None:
        self.pool_records: dict[int, Value] = {}  # by the id of the max-pool's result
        self._last: set[int] = set()
        self._twins: dict[int, Value] = {}  # the same image in the other order

    def is_last(self, value: Value) -> bool:
        return value.initialized() and value.id in self._last

    def mark_last(self, value: Value) -> None:
        self._last.add(value.id)

    def stored(self, value: Value, last: bool = True) -> Value:
        """`value` in the order asked for, copied at the insertion point if nothing needed that before."""
        if self.is_last(value) == last:
            return value
        if value.id not in self._twins:
            kernel = pointwise.channels_last if last else pointwise.channels_first
            self._twins[value.id] = self.call(kernel, [value], value, last=last)
        return self._twins[value.id]

    def call(
        self, kernel: Kernel, inputs: Sequence[Value], like: Value, last: bool = True, **options: Any
    ) -> Value:
        return self.call_for_many(kernel, inputs, [like], last, **options)[0]

    def call_for_many(
        self,
        kernel: Kernel,
        inputs: Sequence[Value],
        like: Sequence[Value],
        last: bool = True,
        **options: Any,
    ) -> list[Value]:
        """Results with the types of `like`. `last` is the order of the first.

        Paddle keeps an op for each set of `options` for ever, so a forward kernel's must not hold a size.
        """
        order = tuple(map(self.is_last, inputs))
        results = _python_op(kernel, order, last, len(like), tuple(options.items()))(inputs, like)
        if last:
            self.mark_last(results[0])
        return results

    def read_as(self, op: Operation, last: bool) -> None:
        """Have an op of Paddle's read all its images in one order."""
        for index, operand in enumerate(op.operands_source()):
            if self.is_last(operand) != last and (not last or is_image(operand)):
                op.operand(index).set_source(self.stored(operand, last))


def kind_of(op: Operation) -> str:
    return op.name().partition(".")[2]


def is_image(value: Value) -> bool:
    return paddle_api.is_float32(value) and value.ndim == 4


def size_of(image: Value) -> tuple[int, int]:
    return image.shape[2], image.shape[3]


def constant(value: Value) -> Any:
    return value.get_defining_op().attrs()["value"]


@cache
def _python_op(
    kernel: Kernel, order: tuple[bool, ...], last: bool, results: int, options: tuple[tuple[str, Any], ...]
) -> running.PythonOp:
    keywords = dict(options)

    def run(*stored: np.ndarray) -> Sequence[np.ndarray]:
        arrays = (x.transpose(0, 3, 1, 2) if moved else x for x, moved in zip(stored, order, strict=True))
        made = kernel(*arrays, **keywords)
        first, *others = made if isinstance(made, tuple) else (made,)
        return first.transpose(0, 2, 3, 1) if last else first, *others

    return running.PythonOp(kernel.__name__, run, len(order), results)
