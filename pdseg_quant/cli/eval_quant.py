"""Score a quantized checkpoint on the validation list."""

from __future__ import annotations

import argparse

from pdseg_quant.cli.options import (
    add_config_arguments,
    add_device_arguments,
    add_pattern_argument,
    config_from,
)
from pdseg_quant.cli.paddleseg_flags import add_evaluation_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    add_device_arguments(parser)
    add_evaluation_flags(parser)
    add_pattern_argument(parser)
    parser.add_argument("--convert", action="store_true", help="score the frozen graph, which is what ships")


def run(args: argparse.Namespace) -> None:
    cfg = config_from(args)

    from pdseg_quant.workflows.evaluate import evaluate

    evaluate(
        cfg,
        convert=args.convert,
        expect_quantized=True,
        not_quant_pattern=args.not_quant_pattern,
        use_gpu=args.use_gpu,
        use_mpio=args.use_mpio,
    )
