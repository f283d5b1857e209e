"""Running a Layer that was made in dynamic mode: eagerly, or into a static Program."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from pdseg_quant.paddle_api import Value, paddle

Layer = Any
Tensor = Any  # one that holds its values

_TENSORS = ("_parameters", "_buffers")


def eagerly() -> AbstractContextManager[None]:
    """Dynamic mode on the CPU for a while."""
    return paddle.base.dygraph.guard(paddle.CPUPlace())


@contextmanager
def restoring(model: Layer) -> Iterator[None]:
    """Undo what happens to the layers meanwhile: their mode, hooks, and whatever `forward` caches."""
    saved = [(layer, dict(vars(layer))) for layer in model.sublayers(include_self=True)]
    for layer, state in saved:
        vars(layer).update(
            {name: copy.copy(each) for name, each in state.items() if isinstance(each, dict | list | set)}
        )
    try:
        yield
    finally:
        for layer, state in saved:
            vars(layer).clear()
            vars(layer).update(state)


@contextmanager
def tensors_as_values(model: Layer, value_of: Callable[[Tensor], Value]) -> Iterator[None]:
    """Let `forward` build ops on Values in place of its parameters, its buffers and any other tensor."""
    with restoring(model):
        for layer in model.sublayers(include_self=True):
            for held in (vars(layer)[name] for name in _TENSORS):
                held.update({name: value_of(each) for name, each in held.items() if each is not None})
        with paddle.pir.core.static_op_arg_cast_guard(
            lambda each: value_of(each) if isinstance(each, paddle.Tensor) else each
        ):
            yield
