"""A model's training curves, from the metrics.jsonl beside its checkpoint and beside its float origin."""

from __future__ import annotations

import json
import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pdseg_quant.deploy.summary import Report
from pdseg_quant.engine.run_folder import METRICS, UNFITTED

log = logging.getLogger(__name__)

_MOST_POINTS = 200


@dataclass(frozen=True)
class Stage:
    """Float training or QAT. Each curve has the rows (step, value), with QAT's steps after float's."""

    quantized: bool
    loss: np.ndarray
    score: np.ndarray


def training_stages(report: Report) -> list[Stage]:
    runs = [(report["checkpoint"], report["quantized"])]
    if origin := report["quantized"] and report["float_model"]["checkpoint"]:
        runs.insert(0, (origin, False))
    stages, steps_before = [], 0.0
    for checkpoint, quantized in runs:
        run = Path(checkpoint).parent
        path = (run / UNFITTED if (run / UNFITTED).is_dir() else run) / METRICS
        if not (Path(checkpoint).is_dir() and path.is_file()):
            continue
        try:
            # A run that is still going, or was killed, may have left half a line at the end.
            records = [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1] if line.strip()]
            peer = report["student"] == 2 and any(record["phase"] == "eval_peer" for record in records)
            loss = _curve(records, "train", "loss")
            score = _curve(records, "eval_peer" if peer else "eval", report["metric"])
        except (ValueError, KeyError, TypeError):
            log.warning(f"{path} is damaged, so the report does not show its curves.")
            continue
        if len(loss) or len(score):
            shift = np.array([steps_before, 0])
            stages.append(Stage(quantized, _smoothed(loss) + shift, score + shift))
            steps_before += max(curve[-1, 0] for curve in (loss, score) if len(curve))
    return stages


def _curve(records: list[dict[str, float]], phase: str, name: str) -> np.ndarray:
    points = [
        (record["step"], record[name]) for record in records if record["phase"] == phase and name in record
    ]
    return np.array(points, float).reshape(-1, 2)


def _smoothed(curve: np.ndarray) -> np.ndarray:
    if len(curve) <= _MOST_POINTS:
        return curve
    return np.array([part.mean(axis=0) for part in np.array_split(curve, _MOST_POINTS)])
