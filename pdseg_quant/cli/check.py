"""Check the lists and the files that they name, and print the class balance."""

from __future__ import annotations

import argparse
from pathlib import Path

from pdseg_quant.cli.options import add_config_arguments, config_from
from pdseg_quant.errors import UserError

_DETAILS = Path("detail.log")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from pdseg_quant.data.check import check_dataset
    from pdseg_quant.data.check.report import Topic
    from pdseg_quant.data.records import has_split
    from pdseg_quant.data.samples import eval_splits
    from pdseg_quant.outputs import Outputs

    cfg = config_from(args)
    outputs = Outputs("run from another folder")
    outputs.check([_DETAILS.absolute()])
    splits = ["train", *eval_splits(cfg), "test"]
    named = [split for split in splits if cfg.DATASET[f"{split.upper()}_FILE_LIST"] or has_split(cfg, split)]
    report = check_dataset(cfg, named or ["train"])

    for topic in (
        report.topics if report.images else [Topic.LISTS]
    ):  # with no image read, nothing else has passed
        errors, warnings = report.summary(True, (topic,)), report.summary(False, (topic,))
        print(f"{'NOT PASS' if errors else 'PASS'} {topic} check")
        for line in (*errors, *(f"Warning: {warning}" for warning in warnings)):
            print(f"  {line}")
    balance = f"\n{report.class_balance()}\n" if any(report.counts.values()) else ""
    print(balance)

    details = [f"{'Error' if p.fatal else 'Warning'}: {p.message}\n" for p in report.problems]
    outputs.write(_DETAILS.absolute(), "".join((*details, balance)).encode(errors="backslashreplace"))
    if failed := sum(problem.fatal for problem in report.problems):
        raise UserError(f"The data did not pass. {_DETAILS} lists every error ({failed:,} in all).")
