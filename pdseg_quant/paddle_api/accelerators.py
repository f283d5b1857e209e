"""What this build of Paddle can run on. A device is "cpu", "gpu", "xpu", or the type of a plug-in."""

from __future__ import annotations

import os
from typing import Any

from paddle import _C_ops
from paddle.base import core

from pdseg_quant.paddle_api import Value, paddle


def built_for() -> str:
    return "gpu" if paddle.is_compiled_with_cuda() else "xpu" if paddle.is_compiled_with_xpu() else "cpu"


def plug_ins() -> list[str]:
    return list(paddle.device.get_all_custom_device_type() or ())


def device_count(device: str) -> int:
    if device in plug_ins():
        return int(core.get_custom_device_count(device))
    return int((paddle.device.cuda if device == "gpu" else paddle.device.xpu).device_count())


def place(device: str, index: int) -> Any:
    if device in plug_ins():
        return paddle.CustomPlace(device, index)
    return paddle.CUDAPlace(index) if device == "gpu" else paddle.XPUPlace(index)


def name(device: str, index: int) -> str:
    model = f" ({paddle.device.cuda.get_device_name(index)})" if device == "gpu" else ""
    return f"{device} {index}{model}"


def forbid_tf32() -> None:
    """TF32 keeps 10 bits of each factor, which takes quantized values off their grids.

    NVIDIA's variable has the last word, since not every cuDNN call heeds Paddle's flag. A user who sets it
    to 1 gets TF32.
    """
    if os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0") == "0":
        flags = ("FLAGS_cudnn_allow_tf32", "FLAGS_cublas_allow_tf32")
        paddle.set_flags({flag: False for flag in flags if core.globals().is_public(flag)})


def must_repeat_exactly() -> bool:
    """Whether the user has asked for this, as --enable_ce does."""
    return os.environ.get("FLAGS_cudnn_deterministic", "").lower() in ("1", "true")  # noqa: SIM112


def dropout(x: Value, rate: float, seed: Value) -> Value:
    """The public function takes no seed, but draws from the process's generator."""
    return _C_ops.dropout(x, seed, rate, False, "upscale_in_train", 0, False)
