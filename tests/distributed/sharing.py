"""Run as a rank: the same training in shared memory and through Gloo, and once resumed."""

import os
import sys
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

sys.path.append(str(Path(__file__).parents[1]))
import support.tiny_model  # noqa: F401

from pdseg_quant import load_config, train
from pdseg_quant.programs import buckets
from pdseg_quant.programs.ranks import Ranks

buckets.BUCKET_FLOATS = 300  # so that each shard has several
VARIANTS = {
    "learned": {"QUANT.ACTIVATION_QUANTIZER": "lsq", "QUANT.FREEZE_RANGES_AT": 0.7},
    "clipped": {
        "SOLVER.OPTIMIZER": "sgd",
        "SOLVER.ACCUMULATION_STEPS": 2,
        "SOLVER.GRADIENT_CLIP": {"name": "ClipGradByGlobalNorm", "clip_norm": 0.1},
    },
}


def run(name, settings):
    settings = {"SOLVER.NUM_EPOCHS": 2, "TRAIN.SNAPSHOT_EPOCH": 1, "TRAIN.MODEL_SAVE_DIR": name, **settings}
    with mock.patch.object(Ranks, "barrier", autospec=True, side_effect=Ranks.barrier) as barrier:
        train(load_config(sys.argv[1], settings), quantize="learned" in name)
    assert barrier.called == ("gloo" not in name)


for name, settings in VARIANTS.items():
    run(f"{name}_shared", settings)
    refusing = mock.patch.object(Path, "readlink", side_effect=PermissionError("not here"))
    with refusing if os.environ["PADDLE_TRAINER_ID"] == "1" else nullcontext():
        run(f"{name}_gloo", settings)
run("learned_resumed", VARIANTS["learned"] | {"TRAIN.RESUME_MODEL_DIR": "learned_shared/1"})
with mock.patch.object(buckets, "_dealt", lambda sizes, _: [dict(sizes), {}]):  # as with very few weights
    run("clipped_by_one", VARIANTS["clipped"])
