"""The jobs that TASK can name."""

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
