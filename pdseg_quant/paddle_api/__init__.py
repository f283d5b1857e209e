"""Every use of a private Paddle API, so that a Paddle upgrade has one place to break."""

from __future__ import annotations

import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from pdseg_quant import installation
from pdseg_quant.paddle_api import mkl

mkl.use_avx2_on_amd()
os.environ.setdefault("GLOG_minloglevel", "2")
warnings.filterwarnings("ignore", "No ccache found")
warnings.filterwarnings("ignore", "Tensor do not have .place. interface")
warnings.filterwarnings("ignore", "When training, we now always track global mean and variance")

_first_import = "paddle" not in sys.modules
_root_log = logging.getLogger()
_root_setup = _root_log.level, list(_root_log.handlers)

# Importing Paddle sets this to 1 if it is unset and scolds if it is more, so it is taken out of sight.
_requested_threads = os.environ.pop("OMP_NUM_THREADS", None)
try:
    import paddle
except Exception as error:
    raise installation.import_failure(error) from error
finally:
    os.environ.pop("OMP_NUM_THREADS", None)
    if _requested_threads is not None:
        os.environ["OMP_NUM_THREADS"] = _requested_threads
installation.check_version(paddle.__version__)

from paddle import _C_ops, pir  # noqa: E402
from paddle.base import core  # noqa: E402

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
    with (
        static_mode(),
        paddle.static.program_guard(program, startup or paddle.static.Program()),
        # Paddle 3.3 records the Python stack for each op, which is slower than making it, and never frees it.
        mock.patch.object(sys, "tracebacklimit", 0, create=True),
        # It also lists the whole Program twice for each call of a Layer, to label ops for auto-parallel.
        mock.patch.object(paddle.nn.layer.layers, "name_struct", nullcontext),
    ):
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


def alias_variable(scope: Scope, name: str, array: np.ndarray) -> None:
    """Make `array` the variable's memory on the CPU. Later writes and updates of that size go into it."""
    scope.var(name).get_tensor().set(array, core.CPUPlace(), zero_copy=True)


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


def free_tensors_in_batches(enabled: bool) -> None:
    """For Programs first run from now on. On a CPU, Paddle would wake another thread for each tensor."""
    paddle.set_flags({"FLAGS_eager_delete_tensor_gb": 0.004 if enabled else 0.0})


def round_to_grid(x: Value, peak: Value, signed_bits: int) -> Value:
    """Round onto 2^(signed_bits-1) - 1 steps up to `peak`. The gradient passes straight through."""
    return _C_ops.fake_quantize_dequantize_moving_average_abs_max(
        x, peak, None, None, 0.0, signed_bits, True, HALF_TO_EVEN
    )[0]


def round_channels(weight: Value, bits: int, axis: int) -> Value:
    """Round each channel onto a grid that ends at its largest magnitude."""
    # For axis 1, CUDA's kernel in 3.3 misses rows past the 1,024th. Some plug-ins are built from that kernel.
    may_use_cuda = paddle.is_compiled_with_cuda() or paddle.device.get_all_custom_device_type()
    if axis == 1 and weight.shape[0] > 1024 and may_use_cuda:
        swapped = [1, 0, *range(2, weight.ndim)]
        return round_channels(weight.transpose(swapped), bits, 0).transpose(swapped)
    return _C_ops.fake_channel_wise_quantize_dequantize_abs_max(weight, bits, HALF_TO_EVEN, axis)[0]


def own_weight_decay(parameter: Value) -> float | None:
    """The L2 factor in a parameter's ParamAttr, if it has one."""
    return None if parameter.regularizer is None else float(parameter.regularizer._coeff)


def defining_op(value: Value) -> Operation:
    return value.get_defining_op() if isinstance(value, pir.Value) else value.op


def without_gradient(value: Value) -> Value:
    """Stop the gradient at `value` itself. `detach` would alias memory that the Executor then overwrites."""
    value.stop_gradient = True
    return value


def is_current_ir(program: Program) -> bool:
    return isinstance(program, pir.Program)


def is_float32(value: Value) -> bool:
    return value.initialized() and value.is_dense_tensor_type() and value.dtype == core.DataType.FLOAT32


def pad_with_zeros(x: Value, pads: Sequence[int]) -> Value:
    """Two numbers for each axis. The public function guesses at their meaning from how many there are."""
    return _C_ops.pad(x, list(pads), 0.0)


def declare_dtype(value: Value, dtype: str) -> None:
    """For the result of an op whose inputs have changed to that type."""
    with inserting_after(value):
        model = value.astype(dtype)
    value.set_type(model.type())
    model.get_defining_op().erase()


def declare_shape(value: Value, shape: Sequence[int]) -> Value:
    value.set_type(pir.create_shaped_type(value.type(), list(shape)))
    return value


def sigmoid(x: Value) -> Value:
    """Under either IR."""
    if isinstance(x, pir.Value):
        return paddle.nn.functional.sigmoid(x)
    result = x.block.create_var(dtype=x.dtype)
    x.block.append_op(type="sigmoid", inputs={"X": x}, outputs={"Out": result})
    return result
