"""Train, quantize and export a small model on generated images. Downloads nothing."""

from __future__ import annotations

import argparse
from pathlib import Path

from pdseg_quant.cli.console import log_to_console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="a new folder to work in (default: output/demo)"
    )
    parser.add_argument("overrides", nargs="*", metavar="KEY VALUE", help="settings that replace the demo's")


def run(args: argparse.Namespace) -> None:
    from pdseg_quant.report.table import format_report
    from pdseg_quant.workflows.demo import run_demo

    log_to_console(each_sample=False)
    report = run_demo(args.out, args.overrides)
    print(f"\n{format_report(report)}\nSaved to {report['folder']}")
