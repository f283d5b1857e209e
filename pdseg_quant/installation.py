"""Which Paddle is installed, and the commands that put the right one in its place. This imports no Paddle.

Paddle's builds are separate packages that write the same files, so installing one damages the other.
"""

from __future__ import annotations

from contextlib import suppress
from importlib import metadata

from pdseg_quant.errors import UserError

SERIES = "3.3"
_FROM_SOURCE = "0.0.0"
_PACKAGES = {"cpu": "paddlepaddle", "gpu": "paddlepaddle-gpu", "xpu": "paddlepaddle-xpu"}
_INDEXES = {"gpu": "cu126", "xpu": "xpu-p800"}


def installed_builds() -> dict[str, str]:
    """The version of each Paddle package that pip has on record, by the device that it is for."""
    versions = {}
    for device, package in _PACKAGES.items():
        with suppress(metadata.PackageNotFoundError):
            versions[device] = metadata.version(package)
    return versions


def commands_for(device: str) -> str:
    """Indented lines that leave one whole Paddle, built for `device`."""
    present = " ".join(_PACKAGES[each] for each in installed_builds() or ["cpu"])
    lines = [f"pip uninstall -y {present}", f"pip install '{_PACKAGES[device]}=={SERIES}.*'"]
    if device != "cpu":
        lines[-1] += f" -i https://www.paddlepaddle.org.cn/packages/stable/{_INDEXES[device]}/"
        lines.append("# Other hardware or CUDA versions: https://www.paddlepaddle.org.cn/en/install/quick")
        lines.append("# With uv: `uv pip` for `pip`, without -y, and `uv run --no-sync` from then on.")
    return "".join(f"\n  {line}" for line in lines)


def check_version(version: str) -> None:
    if version != _FROM_SOURCE and version.split(".")[:2] != SERIES.split("."):
        raise UserError(
            f"This is Paddle {version}, and pdseg-quant needs {SERIES}. Run:{commands_for(_meant())}"
        )


def import_failure(error: Exception) -> UserError:
    found = ", ".join(f"{_PACKAGES[device]} {version}" for device, version in installed_builds().items())
    if not found:
        return UserError(
            f"Paddle is not installed. {SERIES} has no wheel for Arm Linux or Intel Macs, where only `infer` "
            f"and Predictor work. Elsewhere, run:{commands_for('cpu')}"
        )
    return UserError(
        f"Paddle cannot be imported ({type(error).__name__}: {error}). Installed: {found}. Unless "
        f"that names a library that this machine lacks, run:{commands_for(_meant())}"
    )


def overwritten(running: str) -> str | None:
    """What to tell a user whose accelerator build has been replaced by the build for `running`."""
    if (meant := _meant()) in (running, "cpu") or running in installed_builds().keys() - {"cpu"}:
        return None
    return (
        f"{_PACKAGES[meant]} is installed, but {_PACKAGES[running]} has overwritten its files, as installing "
        f"pdseg-quant or one of its extras does. To get it back, run:{commands_for(meant)}"
    )


def _meant() -> str:
    """Nobody has an accelerator's build by accident, whereas the CPU's is a dependency."""
    return next((device for device in installed_builds() if device != "cpu"), "cpu")
