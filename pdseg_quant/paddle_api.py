"""Every use of a private Paddle API, so that a Paddle upgrade has one place to break."""

from __future__ import annotations

import io
import itertools
import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np

# Importing Paddle sets this to 1 if it is unset and scolds if it is more, so it is taken out of sight.
REQUESTED_THREADS = os.environ.pop("OMP_NUM_THREADS", None)
os.environ.setdefault("GLOG_minloglevel", "2")
warnings.filterwarnings("ignore", "No ccache found")
warnings.filterwarnings("ignore", "Tensor do not have .place. interface")
warnings.filterwarnings("ignore", "When training, we now always track global mean and variance")

_first_import = "paddle" not in sys.modules
_root_log = logging.getLogger()
_root_setup = _root_log.level, list(_root_log.handlers)

import paddle  # noqa: E402
from paddle import _C_ops, pir  # noqa: E402
from paddle.base import core  # noqa: E402
from paddle.base import executor as executors  # noqa: E402

# Paddle turns on every library's INFO lines.
_root_log.setLevel(_root_setup[0])
_root_log.handlers = _root_setup[1]
if _first_import:
    paddle.disable_signal_handler()  # it answers a plain SIGTERM with a C++ traceback

Value = Any  # a tensor in a Program
Operation = Any
Program = Any
Scope = Any

HALF_TO_EVEN = 0  # Paddle's round_type that also saturates at -2^(bits-1), as ONNX does
_CPU, _TRACER = core.CPUPlace(), paddle.base.dygraph.Tracer()
_NUMPY_TYPES = {core.DataType.FLOAT32: "<f4", core.DataType.INT32: "<i4", core.DataType.INT64: "<i8"}
ONEDNN_LIBRARY = Path(paddle.__file__).parent / "libs" / "libdnnl.so.3"  # in the wheels for Linux on x86


@contextmanager
def static_mode() -> Iterator[None]:
    """Static-graph mode for a while, leaving the caller's own mode as it was."""
    was_dynamic = paddle.in_dynamic_mode()
    if was_dynamic:
        paddle.enable_static()
    try:
        yield
    finally:
        if was_dynamic:
            paddle.disable_static()


@contextmanager
def building(program: Program, startup: Program | None = None) -> Iterator[None]:
    with static_mode(), paddle.static.program_guard(program, startup or paddle.static.Program()):
        yield


def new_program() -> Program:
    return paddle.static.Program()


def read_program(path: os.PathLike[str]) -> Program:
    """The Program of a .json model, without its weights."""
    program = pir.Program()
    core.deserialize_pir_program(os.fspath(path), program)
    return program


@contextmanager
def inserting_before(op: Operation) -> Iterator[None]:
    pir.set_insertion_point(op)
    try:
        yield
    finally:
        pir.reset_insertion_point_to_end()


@contextmanager
def inserting_after(value: Value) -> Iterator[None]:
    pir.set_insertion_point_after(value.get_defining_op())
    try:
        yield
    finally:
        pir.reset_insertion_point_to_end()


def variable(name: str, shape: Sequence[int], dtype: str = "float32", trainable: bool = False) -> Value:
    """The scope's tensor `name`. It outlives a run, and every Program that names it shares it."""
    program = paddle.static.default_main_program()
    if not is_current_ir(program):
        value = program.global_block().create_parameter(
            name=name, shape=shape, dtype=dtype, trainable=trainable
        )
        return value if trainable else without_gradient(value)
    # paddle.static.data searches the whole Program on every call. At the start, any op may read it.
    resume_at = pir.get_current_insertion_point()
    pir.reset_insertion_point_to_start()
    value = _C_ops.data(name, list(shape), pir.core.convert_np_dtype_to_dtype_(dtype), core.Place())
    pir.set_insertion_point(resume_at)
    value.persistable = True
    value.stop_gradient = not trainable
    return value


def write_variable(scope: Scope, name: str, array: np.ndarray, place: Any) -> None:
    scope.var(name).get_tensor().set(np.ascontiguousarray(array), place)


def read_variable(scope: Scope, name: str) -> np.ndarray | None:
    found = scope.find_var(name)
    return np.array(found.get_tensor()) if found and found.get_tensor()._is_initialized() else None


def run_ops_in_order() -> None:
    """One op at a time, so that collectives line up on all ranks and sums repeat bit for bit."""
    # The pass that makes ops work in place takes quadratic time: minutes on an HRNet.
    paddle.set_flags({"FLAGS_enable_pir_in_executor_trace_run": True, "FLAGS_pir_apply_inplace_pass": False})


def use_threads(count: int) -> None:
    """For kernels called from this thread, until a Paddle Inference predictor sets it back to one."""
    core.set_num_threads(count)


def free_tensors_in_batches() -> None:
    """On a CPU, Paddle would wake another thread for each tensor that it frees."""
    paddle.set_flags({"FLAGS_eager_delete_tensor_gb": 0.004})


def gradients(loss: Value, weights: Sequence[Value]) -> list[Value]:
    # Paddle lists all ops three times for each one that it differentiates. While they are held here, it
    # finds their Python objects instead of making them again.
    _held = paddle.static.default_main_program().global_block().ops
    return paddle.static.gradients(loss, list(weights))


def round_to_grid(x: Value, peak: Value, signed_bits: int) -> Value:
    """Round onto 2^(signed_bits-1) - 1 steps up to `peak`. The gradient passes straight through."""
    return _C_ops.fake_quantize_dequantize_moving_average_abs_max(
        x, peak, None, None, 0.0, signed_bits, True, HALF_TO_EVEN
    )[0]


def round_channels(weight: Value, bits: int, axis: int) -> Value:
    """Round each channel onto a grid that ends at its largest magnitude."""
    return _C_ops.fake_channel_wise_quantize_dequantize_abs_max(weight, bits, HALF_TO_EVEN, axis)[0]


def momentum_update(weight: Value, gradient: Value, velocity: Value, rate: Value, momentum: float) -> None:
    _C_ops.momentum_(weight, gradient, velocity, rate, None, momentum, False, "", 0.0, False, 1.0)


def adam_update(
    weight: Value, gradient: Value, state: Sequence[Value], rate: Value, betas: tuple[float, float]
) -> None:
    first, second, beta1_power, beta2_power = state
    tensors = (weight, gradient, rate, first, second, None, beta1_power, beta2_power, None, None)
    _C_ops.adam_(*tensors, *betas, 1e-8, False, 1000, False, False, False)


def own_weight_decay(parameter: Value) -> float | None:
    """The L2 factor in a parameter's ParamAttr, if it has one."""
    return None if parameter.regularizer is None else float(parameter.regularizer._coeff)


def defining_op(value: Value) -> Operation:
    return value.get_defining_op() if isinstance(value, pir.Value) else value.op


def join_ranks(backend: str) -> None:
    """Join the launcher's other processes. Paddle makes the group only in dynamic mode."""
    if paddle.distributed.is_initialized():
        return
    os.environ["PADDLE_DISTRI_BACKEND"] = backend
    # It prints a table of flags on every rank.
    with paddle.base.dygraph.guard(), redirect_stderr(io.StringIO()):
        paddle.distributed.init_parallel_env()


def all_reduce(value: Value, how: int) -> Value:
    return without_gradient(_C_ops.all_reduce(value, 0, how))


def without_gradient(value: Value) -> Value:
    """Stop the gradient at `value` itself. `detach` would alias memory that the Executor then overwrites."""
    value.stop_gradient = True
    return value


def is_current_ir(program: Program) -> bool:
    return isinstance(program, pir.Program)


def is_float32(value: Value) -> bool:
    return value.initialized() and value.is_dense_tensor_type() and value.dtype == core.DataType.FLOAT32


# Running a Program.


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
        with building(self._program):
            for index, value in enumerate(fetch):
                _C_ops.fetch(copies.look_up(value), f"fetch{index}", index).persistable = True
        self._inputs = {
            op.attrs()["name"]: op.result(0)
            for op in self._program.global_block().ops
            if op.name() == "pd_op.data" and not op.result(0).persistable
        }
        if rewrite:
            rewrite(self._program)
        with static_mode():
            self._plan = core.Plan([core.Job("default")], {"default": self._program})
            self._executor = executors._StandaloneExecutor(place, self._plan, scope)

    def run(self, feed: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        for name, value in self._inputs.items():
            dtype = paddle.base.framework.paddle_type_to_proto_type[value.dtype]
            tensor = executors._as_lodtensor(feed[name], self._place, dtype)
            executors.pir_check_feed_shape_type(tensor, name, value.shape, dtype)
            core.set_feed_variable(self._scope, tensor, name, 0)
        # A Python op can make tensors only in dynamic mode. Like other ops, it overflows in silence.
        with paddle.base.framework._dygraph_guard(_TRACER), np.errstate(all="ignore"), _interrupts_deferred():
            try:
                return self._executor.run(list(self._inputs))
            except Exception as error:
                raise PythonOp.failures.pop(threading.get_ident(), error) from None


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


# Paddle's old IR, which PaddleSlim and Paddle Inference's integer kernels need.

program_schema = paddle.base.proto.framework_pb2  # the protobuf messages of a model file


@contextmanager
def old_ir() -> Iterator[None]:
    with static_mode(), paddle.pir_utils.OldIrGuard():
        yield


def sigmoid(x: Value) -> Value:
    """Under either IR."""
    if isinstance(x, pir.Value):
        return paddle.nn.functional.sigmoid(x)
    result = x.block.create_var(dtype=x.dtype)
    x.block.append_op(type="sigmoid", inputs={"X": x}, outputs={"Out": result})
    return result


def set_name_scope(op: Operation, scope: str) -> None:
    op._set_attr("op_namescope", scope)


def rename_variable(block: Any, old: str, new: str) -> None:
    block._rename_var(old, new)


def insert_op(
    block: Any, index: int, kind: str, inputs: dict[str, Any], outputs: dict[str, Any], **attrs: Any
) -> None:
    block._insert_op(index, type=kind, inputs=inputs, outputs=outputs, attrs=attrs)


def remove_op(block: Any, index: int) -> None:
    """Remove an op and the variables that it writes."""
    written = block.ops[index].output_arg_names
    block._remove_op(index)
    for name in written:
        block._remove_var(name)


def serialize(program: Program, feed: str, fetch: str) -> tuple[bytes, bytes]:
    """The model file and the parameter file of an inference model, from the global scope."""
    ends = [program.global_block().var(feed)], [program.global_block().var(fetch)]
    executor = paddle.static.Executor(paddle.CPUPlace())
    model = paddle.static.serialize_program(*ends, program=program)
    return model, paddle.static.serialize_persistables(*ends, executor, program=program)
