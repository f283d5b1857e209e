"""The data check: every problem in the lists and the files that they name, found before any training."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pdseg_quant.config import Config
from pdseg_quant.data.check.inspection import Share, alone
from pdseg_quant.data.check.labels import LabelCheck
from pdseg_quant.data.check.pairs import PairCheck
from pdseg_quant.data.check.report import Report
from pdseg_quant.data.class_lists import Record
from pdseg_quant.data.lists import Entry


def check_dataset(
    cfg: Config,
    splits: Sequence[str],
    parsed: Mapping[str, Sequence[Entry] | Sequence[Record]] | None = None,
    share: Share = alone,
) -> Report:
    """Read every file of `splits`. `parsed` has the rows of those whose lists the caller has read already."""
    return (PairCheck if cfg.TASK == "segmentation" else LabelCheck)(cfg, splits, share).run(parsed or {})
