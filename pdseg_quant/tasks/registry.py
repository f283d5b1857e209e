"""The jobs that TASK can name.

To add a task, name its `Task` here. It also needs its `Prediction` in `tasks/predictions.py` and
`deploy/scoring.py`, its samples in `data/samples.py`, its `Tally` in `metrics/tally.py`, and its name in
`config/keys/key.py` and in the remaining places that compare that name.
"""

from __future__ import annotations

from collections.abc import Callable

from pdseg_quant.config import Config
from pdseg_quant.tasks.classification import Classification
from pdseg_quant.tasks.retrieval import Retrieval
from pdseg_quant.tasks.segmentation import Segmentation
from pdseg_quant.tasks.task import Task

_TASKS: dict[str, Callable[[Config], Task]] = {
    "segmentation": Segmentation,
    "classification": Classification,
    "video": lambda cfg: Classification(cfg, cfg.VIDEO.NUM_SEGMENTS),
    "retrieval": Retrieval,
}


def task_for(cfg: Config) -> Task:
    return _TASKS[cfg.TASK](cfg)
