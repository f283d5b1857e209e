"""Why a model cannot be used, in the same words for every format."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from pdseg_quant.errors import UserError


class Unsupported(Exception):
    """An op, or a use of one, that no operator of a Graph expresses."""


def refuse_if_quantized(path: Path, op_types: Iterable[str]) -> None:
    for kind in op_types:
        if any(mark in kind.lower() for mark in ("quantize", "qlinear", "integer")):
            raise UserError(f"{path} is already quantized (it has the op {kind}). Give the float model.")


def unsupported(path: object, problems: list[str]) -> UserError:
    problems = problems or ["Its output is not computed from the image."]
    lines = "".join(f"\n  {problem}" for problem in dict.fromkeys(problems))
    return UserError(f"{path} cannot be read. docs/models.md lists the operators that can.{lines}")


def not_one_image(path: Path, found: str) -> UserError:
    return UserError(
        f"{path} takes {found}. It must take one input: float32 images as [batch, channels, height, width] "
        "or [batch, height, width, channels]."
    )


def damaged(path: Path, kind: str, error: Exception | str) -> UserError:
    return UserError(
        f"{path} is cut short, damaged or not {kind} ({first_line(error)}). Copy or export it again."
    )


def first_line(error: Exception | str) -> str:
    return next((line.strip() for line in str(error).splitlines() if line.strip(" -")), "")
