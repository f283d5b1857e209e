"""Run in a folder with config.yaml. It starts a rank on each selected mock device, and they train thrice."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))
import support.tiny_model  # noqa: F401

from pdseg_quant import load_config, train
from pdseg_quant.programs import buckets
from pdseg_quant.programs.forward import ForwardBuilder
from pdseg_quant.workflows.launch import ranks_to_start, run_ranks

if count := ranks_to_start(None, "mock"):
    sys.exit(run_ranks(count, "mock"))


def run(name, **options):
    resume = {"TRAIN.RESUME_MODEL_DIR": "straight/1"} if name == "resumed" else {}
    train(load_config("config.yaml", {"TRAIN.MODEL_SAVE_DIR": name, **resume}), quantize=True, **options)


buckets.BUCKET_FLOATS = 300  # so that the tiny network has several
run("straight", do_eval=True)
run("resumed")
ForwardBuilder._emit_dropout = lambda self, node, x: x  # to compare with the CPU, which draws other masks
run("steady")
