"""The devices that DEVICE can name: the CPU, GPUs, XPUs, and those of Paddle's plug-ins."""

from __future__ import annotations

from typing import Any

from pdseg_quant import installation
from pdseg_quant.errors import UserError
from pdseg_quant.launcher import selected_accelerators, selection_variable
from pdseg_quant.paddle_api import accelerators, paddle

_VISIBILITY = {"gpu": "CUDA_VISIBLE_DEVICES", "xpu": "XPU_VISIBLE_DEVICES"}


def collective_backend(device: str) -> str:
    return {"cpu": "gloo", "gpu": "nccl", "xpu": "bkcl"}.get(device, "xccl")


def accelerator_kinds() -> list[str]:
    """Those that this Paddle can drive, whether or not the machine has one."""
    return [kind for kind in (accelerators.built_for(), *accelerators.plug_ins()) if kind != "cpu"]


def usable_accelerators(device: str) -> list[int]:
    """The indices of those that Paddle's selection variable names, or else of all. There must be one."""
    asked = "--use_gpu or DEVICE gpu" if device == "gpu" else f"DEVICE {device}"
    if device not in accelerator_kinds():
        raise UserError(_why_unavailable(device, asked))
    if not (count := accelerators.device_count(device)):
        visible = f" and {_VISIBILITY[device]}" if device in _VISIBILITY else ""
        raise UserError(f"{asked} found no {device.upper()}. Check its driver{visible}, or train on the CPU.")
    selected = selected_accelerators(device) or list(range(count))
    if max(selected) >= count:
        raise UserError(
            f"{selection_variable(device)} names {device} {max(selected)}, but the visible ones are numbered "
            f"0 to {count - 1}. Correct it, or unset it."
        )
    return selected


def place_of(device: str) -> Any:
    if device == "cpu":
        return paddle.CPUPlace()
    index = usable_accelerators(device)[0]
    if device == "gpu":
        accelerators.forbid_tf32()
    return accelerators.place(device, index)


def check_half_precision(device: str) -> None:
    if device == "cpu":
        raise UserError("MODEL.FP16 needs an accelerator: Paddle has no float16 layers on a CPU. Remove it.")
    index = usable_accelerators(device)[0]
    if device == "gpu" and paddle.device.cuda.get_device_capability(index)[0] < 7:
        raise UserError("MODEL.FP16 needs a GPU of compute capability 7.0 or more. Remove it.")


def _why_unavailable(device: str, asked: str) -> str:
    if device not in _VISIBILITY:
        return (
            f"{asked} is unknown to this Paddle, which has: {', '.join(['cpu', *accelerator_kinds()])}. An "
            "NVIDIA card is `gpu`. Other devices need their maker's PaddleCustomDevice plug-in."
        )
    return installation.overwritten(accelerators.built_for()) or (
        f"{asked} needs the paddlepaddle-{device} package, and this is another build. Train on the CPU, or "
        f"run:{installation.commands_for(device)}"
    )
