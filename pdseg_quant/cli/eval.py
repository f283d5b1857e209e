"""Score a checkpoint on the validation list."""

from __future__ import annotations

import argparse

from pdseg_quant.cli.options import add_config_arguments, add_device_arguments, config_from
from pdseg_quant.cli.paddleseg_flags import add_evaluation_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    add_device_arguments(parser)
    add_evaluation_flags(parser)


def run(args: argparse.Namespace) -> None:
    cfg = config_from(args)

    from pdseg_quant.workflows.evaluate import evaluate

    evaluate(cfg, use_gpu=args.use_gpu, use_mpio=args.use_mpio)
