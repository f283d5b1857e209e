"""Write a checkpoint for each runtime, and verify every file against the trained model."""

from __future__ import annotations

import argparse

from pdseg_quant.cli.options import add_config_arguments, add_pattern_argument, config_from
from pdseg_quant.cli.paddleseg_flags import add_export_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    add_pattern_argument(parser)
    add_export_flags(parser)


def run(args: argparse.Namespace) -> None:
    cfg = config_from(args)
    from pdseg_quant.report.table import format_report
    from pdseg_quant.workflows.export import export

    report = export(cfg, args.not_quant_pattern)
    print(format_report(report))
    print(f"Saved to {report['folder']}, with report.html")
