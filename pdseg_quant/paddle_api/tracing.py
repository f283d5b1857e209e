"""Running a Layer that was made in dynamic mode: eagerly, or into a static Program."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any
from unittest import mock

import numpy as np

from pdseg_quant.paddle_api import Value, paddle

Layer = Any
EagerTensor = Any

_TENSORS = ("_parameters", "_buffers")


@contextmanager
def eagerly() -> Iterator[None]:
    """Dynamic mode on the CPU for a while."""
    with paddle.base.dygraph.guard(paddle.CPUPlace()), _plain_batch_norms():
        yield


def _plain_batch_norms() -> AbstractContextManager[Any]:
    """Paddle 3.3 has no CPU kernel for SyncBatchNorm."""

    def forward(norm: Layer, x: EagerTensor) -> EagerTensor:
        vectors = norm._mean, norm._variance, norm.weight, norm.bias
        settings = norm.training, norm._momentum, norm._epsilon, norm._data_format
        return paddle.nn.functional.batch_norm(x, *vectors, *settings)

    return mock.patch.object(paddle.nn.SyncBatchNorm, "forward", forward)


@contextmanager
def _restoring(model: Layer) -> Iterator[None]:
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
def evaluating(model: Layer) -> Iterator[None]:
    """Evaluation mode for a while, also for an `F.dropout` that is not told which mode it is in."""
    dropout = paddle._C_ops.dropout

    def at_inference(x: EagerTensor, seed: Any, rate: float, _is_test: bool, *settings: Any) -> EagerTensor:
        return dropout(x, seed, rate, True, *settings)

    with _restoring(model), paddle.no_grad(), mock.patch.object(paddle._C_ops, "dropout", at_inference):
        model.eval()
        yield


@contextmanager
def tensors_as_values(
    model: Layer, value_of: Callable[[EagerTensor], Value], array_of: Callable[[Value], np.ndarray]
) -> Iterator[None]:
    """Let `forward` build ops on Values in place of its parameters, its buffers and any other tensor.

    Where it asks for what a Value holds, as in `if paddle.shape(x)[2] > 8`, `array_of` answers.
    """
    conversions: dict[str, Any] = {
        "numpy": array_of,
        "__bool__": lambda value: bool(array_of(value)),
        "__int__": lambda value: int(array_of(value).item()),
        "__float__": lambda value: float(array_of(value).item()),
    }
    casting = paddle.pir.core.static_op_arg_cast_guard(
        lambda each: value_of(each) if isinstance(each, paddle.Tensor) else each
    )
    with (
        _restoring(model),
        casting,
        _plain_batch_norms(),
        mock.patch.multiple(paddle.pir.Value, **conversions),
    ):
        for layer in model.sublayers(include_self=True):
            for held in (vars(layer)[name] for name in _TENSORS):
                held.update({name: value_of(each) for name, each in held.items() if each is not None})
        yield
