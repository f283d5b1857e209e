"""Check the lists, images and masks, and print the class balance."""

from __future__ import annotations

import argparse
from pathlib import Path

from pdseg_quant.cli.options import add_config_arguments, config_from
from pdseg_quant.errors import RunError, UserError

_DETAILS = Path("detail.log")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from pdseg_quant.data.check import check_dataset
    from pdseg_quant.data.lists import SPLITS, has_list
    from pdseg_quant.data.report import Topic

    cfg = config_from(args)
    named = [s for s in SPLITS if cfg.DATASET[f"{s.upper()}_FILE_LIST"] or has_list(cfg.DATASET, s)]
    report = check_dataset(cfg, named or ["train"])

    for topic in Topic if report.images else [Topic.LISTS]:  # with no image read, nothing else has passed
        errors, warnings = report.summary(True, (topic,)), report.summary(False, (topic,))
        print(f"{'NOT PASS' if errors else 'PASS'} {topic} check")
        for line in (*errors, *(f"Warning: {warning}" for warning in warnings)):
            print(f"  {line}")
    balance = f"\n{report.class_balance()}\n" if any(report.pixels.values()) else ""
    print(balance)

    details = [f"{'Error' if p.fatal else 'Warning'}: {p.message}\n" for p in report.problems]
    try:
        _DETAILS.write_text("".join((*details, balance)), encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise RunError(f"Cannot write {_DETAILS} here: {error.strerror}. Run from another folder.") from None
    if failed := sum(problem.fatal for problem in report.problems):
        raise UserError(f"The data did not pass. {_DETAILS} lists every error ({failed:,} in all).")
