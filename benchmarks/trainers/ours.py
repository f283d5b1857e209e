"""pdseg-quant's own training step, without the reader."""

from itertools import count

from job import serve

from pdseg_quant import load_config
from pdseg_quant.engine.checkpoint import Checkpoint
from pdseg_quant.engine.schedule import Schedule
from pdseg_quant.engine.stepper import Stepper
from pdseg_quant.graph.core import Graph
from pdseg_quant.methods.calibration import calibrate
from pdseg_quant.programs.optimizer import Policy
from pdseg_quant.programs.ranks import Ranks
from pdseg_quant.programs.session import Session
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings
from pdseg_quant.tasks.registry import task_for

SAMPLES = 10**6  # so that the run stays at its start, where ranges and norms still move


def prepare(job, quantize):
    cfg, graph = load_config(None, job.config), Graph.from_json(job.graph, job.weights)
    if quantize:
        graph = place_quantizers(graph, QuantSettings.from_config(cfg.QUANT))
        graph = calibrate(graph, [job.batch["image"]], batch_statistics=True)
    start = Checkpoint(cfg, graph, dict.fromkeys(job.trainable, Policy()))
    stepper = Stepper(start, Schedule(cfg.SOLVER, SAMPLES, cfg.BATCH_SIZE), task_for(cfg), Session(), Ranks())
    steps, tickets = count(1), [(1, index) for index in range(cfg.BATCH_SIZE)]
    return lambda: sum(stepper.take(next(steps), job.batch, tickets, wants_scores=False).terms.values())


if __name__ == "__main__":
    serve(prepare)
