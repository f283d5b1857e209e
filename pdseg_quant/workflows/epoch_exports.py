"""TRAIN.EXPORT_EPOCH: write the files during training, and score each on its runtime."""

from __future__ import annotations

import logging

from pdseg_quant.config import Config
from pdseg_quant.deploy.folder import check_export_folder
from pdseg_quant.deploy.folder_scores import write_and_score
from pdseg_quant.engine.hooks.records import Records
from pdseg_quant.engine.run_folder import RunFolder
from pdseg_quant.engine.stepper import StepResult
from pdseg_quant.engine.students import shipped_student, student_of
from pdseg_quant.engine.trainer import Hook, Trainer

log = logging.getLogger(__name__)


class EpochExports(Hook):
    def __init__(self, folder: RunFolder, records: Records) -> None:
        self._folder, self._records = folder, records

    def check(self, cfg: Config) -> None:
        last = cfg.SOLVER.NUM_EPOCHS
        for epoch, path in self._folder.exports().items():
            if epoch == last or (0 < epoch < last and epoch % cfg.TRAIN.EXPORT_EPOCH == 0):
                check_export_folder(path, cfg)

    def after_step(self, trainer: Trainer, result: StepResult) -> None:
        cfg = trainer.cfg
        # A launcher soon kills a job that it has told to stop, and the snapshot matters more.
        if not trainer.ends_epoch(cfg.TRAIN.EXPORT_EPOCH) or trainer.stop_signal:
            return
        folder, scores = self._folder.path / f"export_{trainer.epoch}", {}
        with trainer.ranks.failing_together():
            if trainer.ranks.leads:
                student = student_of(trainer.checkpoint(), shipped_student(cfg))
                scores = write_and_score(trainer.task.prediction_graph(student.graph), cfg, folder)
        figures = {name: score for name, score in scores.items() if score is not None}
        log.info(
            f"Exported to {folder}: " + " ".join(f"{name}={score:.4f}" for name, score in figures.items())
        )
        self._records.write(trainer, "export", figures)
