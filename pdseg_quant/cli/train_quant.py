"""Train with simulated quantization, usually from a float checkpoint."""

from __future__ import annotations

import argparse

from pdseg_quant.cli import train
from pdseg_quant.cli.options import add_pattern_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    train.add_arguments(parser)
    add_pattern_argument(parser)


def run(args: argparse.Namespace) -> int | None:
    return train.run(args, quantize=True)
