"""Why a model file cannot be used, in the same words for every format."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from pdseg_quant.errors import UserError


def refuse_if_quantized(path: Path, op_types: Iterable[str]) -> None:
    for kind in op_types:
        if any(mark in kind.lower() for mark in ("quantize", "qlinear", "integer")):
            raise UserError(f"{path} is already quantized (it has the op {kind}). Give the float model.")


def unsupported(path: Path, problems: list[str]) -> UserError:
    problems = problems or ["Its first output is not computed from the image."]
    lines = "".join(f"\n  {problem}" for problem in dict.fromkeys(problems))
    return UserError(f"{path} cannot be trained. docs/models.md lists the ops that can.{lines}")


def not_one_image(path: Path, found: str) -> UserError:
    return UserError(
        f"{path} takes {found}. It must take one input: float32 images as [batch, channels, height, width]."
    )


def damaged(path: Path, kind: str, error: Exception | str) -> UserError:
    detail = next((line.strip() for line in str(error).splitlines() if line.strip(" -")), "")
    return UserError(f"{path} is cut short, damaged or not {kind} ({detail}). Copy or export it again.")
