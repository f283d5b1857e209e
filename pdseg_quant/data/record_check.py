"""The data check for tasks that give an image or a clip one label."""

from __future__ import annotations

from collections.abc import Sequence

from pdseg_quant.config import Config
from pdseg_quant.data.records import class_names, scan_records
from pdseg_quant.data.report import Problem, Report, Topic
from pdseg_quant.errors import UserError


def check_records(cfg: Config, splits: Sequence[str]) -> Report:
    report = Report(class_names(cfg), -1)
    for split in splits:
        for row in scan_records(cfg, split):
            if isinstance(row, UserError):
                report.problems.append(Problem(Topic.LISTS, str(row), fatal=True))
            else:
                report.images[split] += 1
    return report
