"""Quantize a model file on a folder of images: no config, no labels and no training."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence

_LISTS = ("--mean", "--std")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "model", metavar="MODEL", help="an .onnx, .json or .pdmodel file, or a folder that PaddleSeg exported"
    )
    add("--data", metavar="FOLDER", required=True, help="images like those that the model will see")
    add("--out", metavar="DIR", required=True, help="the exported folder; its model.onnx replaces MODEL")
    add(
        "--mean", type=numbers, metavar="R G B", help="of pixel / 255, in the model's channel order; required"
    )
    add("--std", type=numbers, metavar="R G B", help="as --mean; one value serves for all channels")
    add("--bgr", action="store_true", help="the model takes BGR, not RGB")
    add("--size", type=int, nargs=2, metavar=("W", "H"), help="to fit at, if the file takes any size")
    add("overrides", nargs="*", metavar="KEY VALUE", help="settings, such as QUANT.WEIGHT_BITS 4")


def numbers(text: str) -> list[float]:
    return [float(word) for word in re.split(r"[\s,]+", text.strip("[](), "))]


def joined(words: Sequence[str]) -> list[str]:
    """The numbers after --mean and --std as one word. With `nargs`, they would swallow what follows them."""
    result: list[str] = []
    for word in words:
        if (
            result[-1:]
            and result[-1].partition("=")[0] in _LISTS
            and re.fullmatch(r"[-+\d.,e\[\]() ]+", word)
        ):
            result[-1] += f" {word}" if "=" in result[-1] else f"={word}"
        else:
            result.append(word)
    return result


def run(args: argparse.Namespace) -> None:
    from pdseg_quant.report.table import format_report, summary
    from pdseg_quant.workflows.quantize import quantize

    flags = {name: getattr(args, name) for name in ("mean", "std", "bgr", "size", "overrides")}
    report = quantize(args.model, args.data, args.out, **flags)
    print(f"\n{format_report(report)}\n\n{summary(report, report['quality_warnings'])}")
