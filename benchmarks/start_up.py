"""Seconds from starting Python to the end of step 1 of QAT, for networks of three sizes, on 64x64 images.

python benchmarks/start_up.py
"""

import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from pdseg_quant.data.synthetic import write_shapes
from pdseg_quant.deploy.machine import this_cpu
from pdseg_quant.engine.checkpoint import load_checkpoint

MODELS = {
    "ResNet-18": {"MODEL_NAME": "deeplabv3p", "DEEPLAB": {"BACKBONE": "resnet18"}},
    "Xception-65": {"MODEL_NAME": "deeplabv3p", "DEEPLAB": {"BACKBONE": "xception_65"}},
    "HRNet-W18": {"MODEL_NAME": "hrnet"},
}
SETTINGS = {
    "BATCH_SIZE": 2,
    "TRAIN_CROP_SIZE": [64, 64],
    "EVAL_CROP_SIZE": [64, 64],
    "AUG": {"AUG_METHOD": "stepscaling"},
    "DATASET": {"DATA_DIR": "data", "NUM_CLASSES": 4},
    "QUANT": {"CALIBRATION_BATCHES": 1},
}


def first_step(folder, name):
    """Wall seconds, CPU seconds, and the nodes of the quantized Graph."""
    config = {**SETTINGS, "MODEL": MODELS[name], "TRAIN": {"MODEL_SAVE_DIR": name}}
    (folder / "config.yaml").write_text(json.dumps(config))
    command = [sys.executable, "-m", "pdseg_quant", "train_quant", "--cfg", "config.yaml", "--log_steps", "1"]
    began = time.monotonic()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        if not any(line.startswith("epoch=") for line in process.stdout):
            sys.exit(f"{name} took no step.")
        wall, cpu = time.monotonic() - began, sum(psutil.Process(process.pid).cpu_times()[:2])
        process.terminate()
        process.communicate()
    return wall, cpu, len(load_checkpoint(folder / name / "latest").graph.nodes)


def main():
    print(this_cpu().name)
    with TemporaryDirectory() as folder:
        write_shapes(Path(folder, "data"), train=8, val=2, size=64)
        for name in MODELS:
            wall, cpu, nodes = first_step(Path(folder), name)
            print(f"{name}: {nodes} nodes, {wall:.1f} s, {cpu:.1f} CPU s, {1000 * cpu / nodes:.0f} ms a node")


if __name__ == "__main__":
    main()
