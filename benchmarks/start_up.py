"""Seconds from starting Python to the end of step 1 of QAT, for networks of three sizes, on 64x64 images.

    python benchmarks/start_up.py

Each network starts untrained, so its ranges are only calibrated, on one batch. A trained one is first fitted
(QUANT.POST_TRAINING), which takes a time of its own. Python and its imports cost the same for any network,
so the time for each node is given with them and without. Figures are medians over the rounds.
"""

import argparse
import json
import sys
import time
from pathlib import Path
from statistics import median
from subprocess import PIPE, Popen
from tempfile import TemporaryDirectory

from pdseg_quant.data.synthetic import write_shapes
from pdseg_quant.deploy.machine import this_cpu
from pdseg_quant.engine.checkpoint import load_checkpoint

MODELS = {
    "ResNet-18": {"MODEL_NAME": "deeplabv3p", "DEEPLAB": {"BACKBONE": "resnet18"}},
    "Xception-65": {"MODEL_NAME": "deeplabv3p", "DEEPLAB": {"BACKBONE": "xception_65"}},
    "HRNet-W18": {
        "MODEL_NAME": "hrnet",
        "HRNET": {f"STAGE{n}": {"NUM_CHANNELS": [18, 36, 72, 144][:n]} for n in (2, 3, 4)},
    },
}
SETTINGS = {
    "BATCH_SIZE": 2,
    "TRAIN_CROP_SIZE": [64, 64],
    "EVAL_CROP_SIZE": [64, 64],
    "AUG": {"AUG_METHOD": "stepscaling"},
    "DATASET": {"DATA_DIR": "data", "NUM_CLASSES": 4},
    "QUANT": {"CALIBRATION_BATCHES": 1},
}


def first_step(folder, name, out):
    """The seconds to the run's first line, which follows the imports, and to step 1; and its Graph."""
    config = {**SETTINGS, "MODEL": MODELS[name], "TRAIN": {"MODEL_SAVE_DIR": out}}
    (folder / "config.yaml").write_text(json.dumps(config))
    command = [sys.executable, "-m", "pdseg_quant", "train_quant", "--cfg", "config.yaml", "--log_steps", "1"]
    began, moments = time.monotonic(), []
    with Popen(command, cwd=folder, stdout=PIPE, stderr=PIPE, text=True) as process:
        for start in ("Kernels:", "epoch="):
            if not any(line.startswith(start) for line in process.stdout):
                sys.exit(f"{name} took no step.\n{process.stderr.read()}")
            moments.append(time.monotonic() - began)
        process.terminate()
        process.communicate()
    return moments, load_checkpoint(folder / out / "latest").graph


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print(this_cpu().name)
    moments, sizes = {name: [] for name in MODELS}, {}
    with TemporaryDirectory() as folder:
        write_shapes(Path(folder, "data"), train=8, val=2, size=64)
        for turn, name in enumerate(args.rounds * list(MODELS)):
            own, graph = first_step(Path(folder), name, str(turn))
            moments[name].append(own)
            sizes[name] = len(graph.nodes), sum(array.size for array in graph.weights.values())
    for name, (nodes, weights) in sizes.items():
        totals = [step for _, step in moments[name]]
        later = median(step - imports for imports, step in moments[name])
        print(
            f"{name}: {nodes} nodes, {weights / 1e6:.0f}M weights, {median(totals):.1f} s "
            f"({min(totals):.1f} to {max(totals):.1f}). A node takes {1000 * median(totals) / nodes:.1f} ms, "
            f"or {1000 * later / nodes:.1f} ms after the imports."
        )


if __name__ == "__main__":
    main()
