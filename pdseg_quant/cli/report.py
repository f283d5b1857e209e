"""Write one HTML page on a run, a checkpoint or an export: scores, speed, curves, layers, images."""

from __future__ import annotations

import argparse
from pathlib import Path

from pdseg_quant.cli.options import add_config_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, help="a run's folder, a checkpoint or an exported folder")
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: report.html in that folder")
    add_config_arguments(parser, required=False)


def run(args: argparse.Namespace) -> None:
    from pdseg_quant.workflows.report import write_report

    print(f"Saved to {write_report(args.source, args.out, args.cfg, args.overrides)}")
