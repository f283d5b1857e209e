"""What is installed, and whether each device trains as the CPU does. This must work without a good Paddle."""

from __future__ import annotations

import json
import math
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pdseg_quant import installation
from pdseg_quant.data.synthetic import write_shapes
from pdseg_quant.errors import RunError, UserError
from pdseg_quant.launcher import selection_variable

_RUNTIMES = ("onnxruntime", "openvino", "mnn", "ai-edge-litert", "tensorrt-rtx", "tensorrt")
_STEPS, _LEAST_BATCH, _SECONDS = 4, 8, 300
# Sums in another order tip a few values to the next step of their grids, and move the loss by well under
# this. The loss falls by several times as much, so a device that does not learn cannot pass.
_TOLERANCE = 0.02
_SETTINGS = {
    "TRAIN_CROP_SIZE": [32, 32],
    "EVAL_CROP_SIZE": [32, 32],
    "DATASET": {"DATA_DIR": "data", "NUM_CLASSES": 4},
    "AUG": {"AUG_METHOD": "stepscaling", "MIN_SCALE_FACTOR": 1, "MAX_SCALE_FACTOR": 1},
    "MODEL": {"MODEL_NAME": "unet", "UNET": {"BASE_CHANNELS": 4}},
    "SOLVER": {"OPTIMIZER": "sgd", "LR": 0.05, "NUM_EPOCHS": 1},
    "QUANT": {"CALIBRATION_BATCHES": 1},
    "TRAIN": {"SYNC_BATCH_NORM": True, "RANK_TIMEOUT": _SECONDS // 2},
    "FREEZE": {"FORMATS": ["onnx"]},
}


@dataclass(frozen=True)
class Finding:
    subject: str
    found: str
    fix: str | None = None  # None if all is well


@dataclass(frozen=True)
class Trial:
    title: str
    fix: str
    device: str = "cpu"
    kernels: str = "paddle"
    indices: tuple[int, ...] = (0,)  # one for each rank


def examine() -> Iterator[Finding]:
    yield Finding("Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}")
    yield Finding("Runtimes", _runtimes())
    try:
        from pdseg_quant.paddle_api import accelerators, paddle
    except UserError as error:
        yield Finding("Paddle", "cannot be used", str(error))
        return
    from pdseg_quant.programs import devices, kernels

    build = accelerators.built_for()
    yield Finding(
        "Paddle", f"{paddle.__version__}, built for {build.upper()}", installation.overwritten(build)
    )
    if build == "cpu" and "gpu" not in installation.installed_builds() and shutil.which("nvidia-smi"):
        advice = f"To train on it, run:{installation.commands_for('gpu')}"
        yield Finding("GPU", "there is an NVIDIA driver, which this build cannot use", advice)
    yield Finding("CPU kernels", kernels.describe("auto", "cpu"))
    usable = {}
    for kind in devices.accelerator_kinds():
        try:
            usable[kind] = devices.usable_accelerators(kind)
            yield Finding(f"DEVICE {kind}", ", ".join(accelerators.name(kind, each) for each in usable[kind]))
        except UserError as error:
            yield Finding(f"DEVICE {kind}", "none to use", str(error))
    yield from _compared(list(_trials(usable, kernels.uses_onednn())))


def _runtimes() -> str:
    versions = {name: each.version for name in _RUNTIMES for each in metadata.distributions(name=name)}
    absent = ", ".join(name for name in _RUNTIMES if name not in versions)
    found = ", ".join(f"{name} {version}" for name, version in versions.items())
    return f"{found or 'none'}; not installed: {absent}" if absent else found


def _trials(usable: Mapping[str, list[int]], has_onednn: bool) -> Iterator[Trial]:
    """The first is the reference."""
    yield Trial("the CPU, on Paddle's kernels", "Reinstall Paddle:" + installation.commands_for("cpu"))
    if has_onednn:
        yield Trial("the CPU, on oneDNN", "Set KERNELS paddle.", kernels="onednn")
    if not usable and sys.platform == "linux":  # Paddle has Gloo nowhere else
        yield Trial("2 CPU ranks", "Use --ranks 1, or let processes connect on 127.0.0.1.", indices=(0, 1))
    for kind, indices in usable.items():
        for index in indices:
            fix = (
                "Check that the device has free memory, and that this Paddle is the build for its driver. "
                f"{selection_variable(kind)} names the devices to use."
            )
            yield Trial(f"{kind} {index}", fix, kind, indices=(index,))
        if len(indices) > 1:
            fix = "Use --ranks 1 until their collective library works."
            fix += " NCCL_DEBUG=INFO says why it does not; NCCL_P2P_DISABLE=1 often helps." * (kind == "gpu")
            yield Trial(f"{len(indices)} {kind} ranks", fix, kind, indices=tuple(indices))


def _compared(trials: list[Trial]) -> Iterator[Finding]:
    even = math.lcm(*(len(trial.indices) for trial in trials))
    batch, expected = even * math.ceil(_LEAST_BATCH / even), None
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_shapes(folder / "data", train=_STEPS * batch, val=4, size=32)
        (folder / "trial.yaml").write_text(json.dumps({**_SETTINGS, "BATCH_SIZE": batch}))
        for number, trial in enumerate(trials):
            subject = f"QAT on {trial.title}"
            try:
                losses = _losses(trial, folder, f"run{number}")
            except RunError as error:
                yield Finding(subject, "failed", f"{error}\n{trial.fix}")
                if expected is None:
                    return
                continue
            if expected is None:
                expected = losses
                yield Finding(subject, f"the loss goes from {losses[0]:.3f} to {losses[_STEPS - 1]:.3f}")
                continue
            apart = float(np.abs(losses / expected - 1).max())
            verdict = f"the losses of training and evaluation differ from those by at most {apart:.2%}"
            yield Finding(subject, verdict, None if apart < _TOLERANCE else f"That is too much. {trial.fix}")


def _losses(trial: Trial, folder: Path, run: str) -> np.ndarray:
    """Of each step, then of the evaluation. In a process of its own, since a driver can crash or hang."""
    command = [sys.executable, "-m", "pdseg_quant", "train_quant", "--cfg", "trial.yaml", "--do_eval"]
    command += ["--log_steps", "1", "--ranks", str(len(trial.indices))]
    command += ["DEVICE", trial.device, "KERNELS", trial.kernels, "TRAIN.MODEL_SAVE_DIR", run]
    selection = {selection_variable(trial.device): ",".join(map(str, trial.indices))}
    env = os.environ | ({} if trial.device == "cpu" else selection)
    try:
        ended = subprocess.run(
            command, cwd=folder, env=env, capture_output=True, text=True, errors="replace", timeout=_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise RunError(f"It had not ended after {_SECONDS} s.") from None
    if ended.returncode:
        last = (ended.stderr or ended.stdout).strip().splitlines()[-8:]
        raise RunError("\n".join([f"It ended with status {ended.returncode}:", *last]))
    lines = (folder / run / "metrics.jsonl").read_text().splitlines()
    return np.array([json.loads(line)["loss"] for line in lines])
