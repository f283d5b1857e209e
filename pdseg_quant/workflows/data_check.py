"""The data check before a run: shared among the ranks, and left out where a resume has passed it before."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from pdseg_quant.config import Config, load_config
from pdseg_quant.config.loading import flatten
from pdseg_quant.data.check import check_dataset
from pdseg_quant.data.check.inspection import Inspect, Inspection, alone
from pdseg_quant.data.fingerprint import fingerprint
from pdseg_quant.data.samples import Samples, eval_samples
from pdseg_quant.engine.checkpoint import Checkpoint
from pdseg_quant.engine.inputs import Inputs
from pdseg_quant.errors import UserError
from pdseg_quant.programs.ranks import Ranks

log = logging.getLogger(__name__)

_ROWS_PER_EXCHANGE = 1024  # for each rank
_READING_KEYS = ("TASK", "DATASET.", "VIDEO.")  # they decide how a file is read
_PATH_KEYS = ("_LIST", "_DIR")  # data may move


def check_data(
    cfg: Config,
    splits: Sequence[str],
    samples: Samples,
    validates: bool,
    saved: Checkpoint | None,
    ranks: Ranks,
) -> Inputs:
    """On rank 0, while the others are in `help_check_data`. Returns the fingerprints of what was checked."""
    inputs = None
    if saved and _read_alike(saved.cfg, cfg):
        with suppress(UserError):  # the check names every file that cannot be read, not only the first
            inputs = _fingerprints(cfg, samples, validates)
    if saved and inputs and inputs.train == saved.inputs.train:
        if not validates:
            splits = [split for split in splits if split != "train"]
        elif inputs.validation == saved.inputs.validation:
            splits = []
    ranks.broadcast(json.dumps([flatten(cfg), splits]).encode())
    if splits:
        _check(cfg, splits, {"train": samples.rows}, ranks)
    else:
        log.info("The data has not changed, so it is not checked again.")
    return inputs or _fingerprints(cfg, samples, validates)


def help_check_data(ranks: Ranks) -> None:
    settings, splits = json.loads(ranks.broadcast(b""))
    if splits:
        _check(load_config(None, settings), splits, {}, ranks)


def _check(cfg: Config, splits: Sequence[str], parsed: Mapping[str, Any], ranks: Ranks) -> None:
    report = check_dataset(cfg, splits, parsed, partial(_shared, ranks) if ranks.count > 1 else alone)
    report.raise_if_failed()
    for warning in report.warnings:
        log.warning(warning)


def _shared(ranks: Ranks, inspect: Inspect, rows: Iterable[Any]) -> Iterator[tuple[Any, Inspection]]:
    """Each rank reads every n-th row's files, and all hear what the others found."""
    rows = list(rows)
    counts = [int(each) for each in ranks.exchange(str(len(rows)).encode())]
    if len(set(counts)) > 1:
        error = UserError(
            f"The ranks find {', '.join(map(str, counts))} usable rows in the same list. Give every node the "
            "same data, and run `pdseg-quant check` on each."
        )
        error.on_all_ranks = True
        raise error
    own = inspect(rows[ranks.rank :: ranks.count])
    for start in range(0, len(rows), block := _ROWS_PER_EXCHANGE * ranks.count):
        found = [each.to_json() for _, each in islice(own, _ROWS_PER_EXCHANGE)]
        by_rank = [iter(json.loads(each)) for each in ranks.exchange(json.dumps(found).encode())]
        for index, row in enumerate(rows[start : start + block]):
            yield row, Inspection.from_json(next(by_rank[index % ranks.count]))
    next(own, None)  # so that it ends its threads and its progress line


def _read_alike(earlier: Config, cfg: Config) -> bool:
    then, now = flatten(earlier), flatten(cfg)
    keys = (key for key in now if key.startswith(_READING_KEYS) and not key.endswith(_PATH_KEYS))
    return all(then[key] == now[key] for key in keys)


def _fingerprints(cfg: Config, samples: Samples, validates: bool) -> Inputs:
    names = cfg.DATASET.CLASS_NAMES
    validation = fingerprint(eval_samples(cfg).rows, names) if validates else None
    return Inputs(fingerprint(samples.rows, names), validation)
