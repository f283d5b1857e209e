"""The kinds of device that DEVICE can name."""

from __future__ import annotations

from typing import Any

from pdseg_quant.errors import UserError
from pdseg_quant.launcher import own_accelerator
from pdseg_quant.paddle_api import paddle

COLLECTIVE_BACKENDS = {"cpu": "gloo", "gpu": "nccl", "xpu": "bkcl"}


def accelerator_count(device: str) -> int:
    """The visible GPUs or XPUs, of which there must be one."""
    asked = "--use_gpu or DEVICE gpu" if device == "gpu" else f"DEVICE {device}"
    if not (paddle.is_compiled_with_cuda() if device == "gpu" else paddle.is_compiled_with_xpu()):
        raise UserError(
            f"{asked} needs the paddlepaddle-{device} package, and this is another build. Train on the CPU, "
            "or swap the package as docs/distributed.md shows."
        )
    if not (count := (paddle.device.cuda if device == "gpu" else paddle.device.xpu).device_count()):
        visible = "CUDA_VISIBLE_DEVICES" if device == "gpu" else "XPU_VISIBLE_DEVICES"
        raise UserError(
            f"{asked} found no {device.upper()}. Check its driver and {visible}, or train on the CPU."
        )
    return int(count)


def place_of(device: str) -> Any:
    if device == "cpu":
        return paddle.CPUPlace()
    accelerator_count(device)
    index = own_accelerator(device)
    return paddle.CUDAPlace(index) if device == "gpu" else paddle.XPUPlace(index)


def check_half_precision(device: str) -> None:
    if device == "cpu":
        raise UserError("MODEL.FP16 needs a GPU or an XPU: Paddle has no float16 layers on a CPU. Remove it.")
    accelerator_count(device)
    if device == "gpu" and paddle.device.cuda.get_device_capability()[0] < 7:
        raise UserError("MODEL.FP16 needs a GPU of compute capability 7.0 or more. Remove it.")
