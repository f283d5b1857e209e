"""Running a Program without `Executor.run`, and ops that are Python functions."""

from __future__ import annotations

import itertools
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from paddle import _C_ops, pir
from paddle.base import core
from paddle.base import executor as executors

from pdseg_quant.paddle_api import Program, Scope, Value, building, is_float32, paddle, static_mode
from pdseg_quant.paddle_api.jobs import plan_of

_CPU, _TRACER = core.CPUPlace(), paddle.base.dygraph.Tracer()
_NUMPY_TYPES = {core.DataType.FLOAT32: "<f4", core.DataType.INT32: "<i4", core.DataType.INT64: "<i8"}
_handed_over: dict[int, np.ndarray] = {}  # by thread


class PythonOp:
    """An op that calls a function from arrays to float32 arrays. Paddle keeps it until the process ends."""

    failures: ClassVar[dict[int, Exception]] = {}  # by thread
    _numbers = itertools.count()

    def __init__(
        self, name: str, function: Callable[..., Sequence[np.ndarray]], inputs: int, results: int
    ) -> None:
        _hide_from_inference()
        unknown = paddle.static.MetaTensor(shape=[-1], dtype=core.DataType.FLOAT32)

        def run(*tensors: Any) -> tuple[Any, ...]:
            try:
                return tuple(map(_as_tensor, function(*map(_as_array, tensors))))
            except Exception as error:
                # Paddle would print it and raise another. With no results it merely stops.
                self.failures[threading.get_ident()] = error
                return ()

        self._definition = {
            "name": f"{name.title()}_{next(self._numbers)}",  # "_grad" in a name has a meaning to Paddle
            "input_names": [f"x{index}" for index in range(inputs)],
            "output_names": [f"y{index}" for index in range(results)],
            "attrs": {"infer_meta_fn_ptr": lambda *_: (unknown,) * results, "fn_ptr": run},
            "inplace_map": {},
        }

    def __call__(self, inputs: Sequence[Value], like: Sequence[Value]) -> list[Value]:
        results = _C_ops._run_python_op(*inputs, **self._definition)
        for result, model in zip(results, like, strict=True):
            result.set_type(model.type())
        return results


@cache
def _hide_from_inference() -> None:
    """The first predictor of a process registers all custom ops again, and aborts on a Python op."""
    config = paddle.inference.Config()
    config.disable_glog_info()
    config.set_prog_file(os.devnull + "/none")
    config.set_params_file(os.devnull)
    with suppress(RuntimeError):  # so this one is the first, though it goes on to miss its model
        paddle.inference.create_predictor(config)


def new_array(shape: Sequence[int]) -> np.ndarray:
    """Inside a Python op: float32 memory, aligned for vectors, that can become a result without a copy.

    It is Paddle's, because Paddle frees results on a thread that would deadlock waiting for the GIL.
    """
    return _as_array(_C_ops.empty(shape, core.DataType.FLOAT32, _CPU))


def _as_tensor(array: np.ndarray) -> Any:
    whole: Any = array.base if isinstance(array.base, np.ndarray) else array
    if not (hasattr(whole.base, "tensor") and whole.shape == array.shape and array.flags.c_contiguous):
        whole = new_array(array.shape)
        whole[...] = array
    return whole.base.tensor


def _as_array(tensor: Any) -> np.ndarray:
    """Without a copy, which all of Paddle's own ways make."""
    interface = {
        "data": (tensor.data_ptr(), False),
        "shape": tuple(tensor.shape),
        "typestr": _NUMPY_TYPES[tensor.dtype],
        "version": 3,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, tensor=tensor))


class Compiled:
    """A copy of a Program, ready to run. `Executor.run` prints a Program each time to find its copy."""

    def __init__(
        self,
        program: Program,
        fetch: Sequence[Value],
        scope: Scope,
        place: Any,
        rewrite: Callable[[Program], None] | None,
    ) -> None:
        copies = pir.IrMapping()
        self._program, self._scope, self._place = program.clone(copies), scope, place
        values = [copies.look_up(value) for value in fetch]
        # Paddle 3.3 copies what it fetches three times and keeps two copies, too many for large scores.
        self._hands_over = rewrite is not None and len(values) == 1 and _is_final_image(values[0])
        with building(self._program):
            if self._hands_over:
                _handing_over()(values, like=values)
            for index, value in enumerate([] if self._hands_over else values):
                _C_ops.fetch(value, f"fetch{index}", index).persistable = True
        self._inputs = {
            op.attrs()["name"]: op.result(0)
            for op in self._program.global_block().ops
            if op.name() == "pd_op.data" and not op.result(0).persistable
        }
        if rewrite:
            rewrite(self._program)
        with static_mode():
            self._plan, self._jobs = plan_of(self._program)
            self._locals = scope.new_scope()  # an Executor never frees the scope that it makes in here
            self._executor = executors._StandaloneExecutor(place, self._plan, self._locals)

    def close(self) -> None:
        del self._executor
        self._locals.drop_kids()

    def run(self, feed: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        for name, value in self._inputs.items():
            dtype = paddle.base.framework.paddle_type_to_proto_type[value.dtype]
            tensor = executors._as_lodtensor(feed[name], self._place, dtype)
            executors.pir_check_feed_shape_type(tensor, name, value.shape, dtype)
            core.set_feed_variable(self._scope, tensor, name, 0)
        # A Python op can make tensors only in dynamic mode. Like other ops, it overflows in silence.
        with paddle.base.framework._dygraph_guard(_TRACER), np.errstate(all="ignore"), _interrupts_deferred():
            try:
                fetched = self._executor.run(list(self._inputs), return_numpy=False)
            except Exception as error:
                raise PythonOp.failures.pop(threading.get_ident(), error) from None
        return [_handed_over.pop(threading.get_ident())] if self._hands_over else [*map(_copied, fetched)]


def _copied(tensor: Any) -> np.ndarray:
    """A fetched tensor's values. Paddle would copy its whole buffer, which never shrinks."""
    return np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: tensor._to_dlpack())).copy()


def _is_final_image(value: Value) -> bool:
    return is_float32(value) and value.ndim == 4 and value.use_empty() and not value.persistable


@cache
def _handing_over() -> PythonOp:
    def keep(array: Any) -> list[np.ndarray]:
        # The tensor behind `array` is the Executor's own, which it is about to empty.
        array.base.owner = core.DenseTensor()
        array.base.owner._share_data_with(array.base.tensor.get_tensor())
        _handed_over[threading.get_ident()] = array
        return [new_array([1])]

    return PythonOp("hand_over", keep, 1, 1)


@contextmanager
def _interrupts_deferred() -> Iterator[None]:
    """A KeyboardInterrupt at the door of a Python op would come out as a traceback and a SystemError."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: caught.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        for number in caught:
            signal.raise_signal(number)
