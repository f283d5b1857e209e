"""The data check: every problem in the lists and the files that they name, found before any training."""

from __future__ import annotations

from collections.abc import Sequence

from pdseg_quant.config import Config
from pdseg_quant.data.check.labels import LabelCheck
from pdseg_quant.data.check.pairs import PairCheck
from pdseg_quant.data.check.report import Report


def check_dataset(cfg: Config, splits: Sequence[str]) -> Report:
    """Read every file of `splits`."""
    return (PairCheck if cfg.TASK == "segmentation" else LabelCheck)(cfg, splits).run()
