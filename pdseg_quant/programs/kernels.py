"""Which kernels run on the CPU: ours, on the oneDNN library inside Paddle's wheel, or Paddle's own."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from pdseg_quant import installation
from pdseg_quant.config import Config
from pdseg_quant.errors import UserError
from pdseg_quant.paddle_api import accelerators
from pdseg_quant.programs.cpu import onednn

log = logging.getLogger(__name__)

P = ParamSpec("P")
Result = TypeVar("Result")
_chosen: list[str] = []  # KERNELS of each workflow under way, the innermost last


def on_chosen_kernels(
    workflow: Callable[Concatenate[Config, P], Result],
) -> Callable[Concatenate[Config, P], Result]:
    """Have every Session that `workflow` opens heed its config's KERNELS."""

    @wraps(workflow)
    def run(cfg: Config, *arguments: P.args, **options: P.kwargs) -> Result:
        with using(cfg.KERNELS, "gpu" if options.get("use_gpu") else cfg.DEVICE):
            return workflow(cfg, *arguments, **options)

    return run


@contextmanager
def using(choice: str, device: str = "cpu") -> Iterator[None]:
    if not _chosen:
        if device == "cpu" and (news := installation.overwritten(accelerators.built_for())):
            log.warning(news)  # for an accelerator it is an error, which opening the device raises
        log.info(f"Kernels: {describe(choice, device)}.")
    _chosen.append(choice)
    try:
        yield
    finally:
        _chosen.pop()


def uses_onednn() -> bool:
    """Whether a Session on the CPU that opens now does."""
    return _chosen[-1:] != ["paddle"] and onednn.why_unusable() is None


def describe(choice: str, device: str) -> str:
    """Which kernels run, and why."""
    if choice == "onednn" and (problem := onednn.why_unusable()):
        raise UserError(f"KERNELS is onednn, but {problem}. Set it to auto or paddle.")
    if device != "cpu":
        return f"Paddle's own, since DEVICE is {device}"
    if choice == "paddle":
        return "Paddle's own, since KERNELS is paddle"
    if problem := onednn.why_unusable():
        return f"Paddle's own, which are several times slower, since {problem}"
    return f"ours, on oneDNN {onednn.version()}, since KERNELS is {choice} and Paddle ships that library"
