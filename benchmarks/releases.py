"""The recipes' QAT step and int8 latency, side by side with an earlier release.

    python benchmarks/releases.py --before CLONE --camvid DIR --out DIR RECIPE=CHECKPOINT ...

CLONE is a checkout of that release with its own .venv. Both quantize each float checkpoint by calibration,
and their files are kept in DIR. They are scored, and take turns on one thread.
Below a ratio of 1, today's is faster.
"""

import argparse
import os
import statistics
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np
from tabulate import tabulate
from training import HERE, WARM_UP, Trainer

from pdseg_quant import Predictor

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "CI": "true"}

import onnxruntime
import openvino

SAVE_JOB = """import sys
from training import Path, job_for, load_config
job_for(load_config(sys.argv[1])).save(Path(sys.argv[2]))"""
CLASSES = 11
IMAGE = np.random.default_rng(0).standard_normal((1, 3, 360, 480), np.float32)


def prepare(clone, recipe, checkpoint, camvid, folder):
    python, config = clone / ".venv/bin/python", clone / "configs" / f"{recipe}.yaml"
    settings = ["--cfg", config, "DATASET.DATA_DIR", camvid, "FREEZE.FORMATS", "[onnx, openvino]"]
    settings += ["QUANT.POST_TRAINING", "[]"] if clone == HERE.parent else []
    calibrating = ["TRAIN.PRETRAINED_MODEL_DIR", checkpoint, "TRAIN.MODEL_SAVE_DIR", folder / "run"]
    calibrating += ["QUANT.NUM_EPOCHS", "0", "QUANT.CALIBRATION_BATCHES", "2"]
    exporting = ["TEST.TEST_MODEL", folder / "run/final", "FREEZE.SAVE_DIR", folder / "export"]
    folder.mkdir(parents=True)
    for command in (
        ["-c", SAVE_JOB, config, folder],
        ["-m", "pdseg_quant", "train_quant", *settings, *calibrating],
        ["-m", "pdseg_quant", "export_model", *settings, *exporting, "FREEZE.VERIFY_IMAGES", "2"],
    ):
        subprocess.run([python, *command], cwd=clone / "benchmarks", check=True, stdout=subprocess.DEVNULL)


def on_onnx_runtime(folder):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "export/model.onnx", options)
    return lambda: timed(session.run, None, {"image": IMAGE})


def on_openvino(folder):
    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    request = (
        openvino.Core().compile_model(folder / "export/model.xml", "CPU", settings).create_infer_request()
    )
    return lambda: timed(request.infer, IMAGE, share_inputs=True, share_outputs=True)


def mean_iou(folder, runtime, camvid):
    if not (kept := folder / f"{runtime}.miou").exists():
        predictor, counts = Predictor(folder / "export", runtime, threads=1), np.zeros((256, 256))
        for image, label in map(str.split, (camvid / "val.txt").read_text().splitlines()):
            pairs = cv2.imread(str(camvid / label), 0).astype(int) * 256 + predictor.predict(camvid / image)
            counts += np.bincount(pairs.ravel(), minlength=counts.size).reshape(counts.shape)
        counts = counts[:CLASSES, :CLASSES]
        hits = counts.diagonal()
        kept.write_text(str(100 * np.mean(hits / (counts.sum(0) + counts.sum(1) - hits))))
    return float(kept.read_text())


def timed(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def compared(now, before, rounds):
    """The two medians in milliseconds, and the median of their ratios, round by round."""
    pairs = [(now(), before()) for _ in range(WARM_UP + rounds)][WARM_UP:]
    medians = (1000 * statistics.median(each) for each in zip(*pairs, strict=True))
    return *medians, statistics.median(a / b for a, b in pairs)


def compared_steps(folders, rounds):
    with ExitStack() as stack:
        trainers = [
            Trainer(
                stack, clone / ".venv/bin/python", f"{clone}/benchmarks/trainers/ours.py", "qat", folder, 1
            )
            for clone, folder in folders.items()
        ]
        for trainer in trainers:
            trainer.answer()
        return compared(*(each.step for each in trainers), rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkpoints", nargs="+", metavar="RECIPE=CHECKPOINT")
    for name in ("before", "camvid", "out"):
        parser.add_argument(f"--{name}", type=lambda path: Path(path).resolve(), required=True)
    parser.add_argument("--rounds", type=int, default=7, help="of QAT steps")
    parser.add_argument(
        "--runs", type=int, default=50, help="of each file; with both 0, they are only scored"
    )
    args = parser.parse_args()
    clones, rows = {"now": HERE.parent, "before": args.before}, []
    for recipe, checkpoint in (each.split("=") for each in args.checkpoints):
        folders = {clone: args.out / recipe / name for name, clone in clones.items()}
        for clone, folder in folders.items():
            if not folder.exists():
                prepare(clone, recipe, Path(checkpoint).resolve(), args.camvid, folder)
        if args.rounds:
            rows.append((recipe, "QAT step", *compared_steps(folders, args.rounds)))
        for runtime, load in (("onnx", on_onnx_runtime), ("openvino", on_openvino)):
            scores = [mean_iou(folder, runtime, args.camvid) for folder in folders.values()]
            times = compared(*map(load, folders.values()), args.runs) if args.runs else [None] * 3
            rows.append((recipe, runtime, *times, *scores))
    headers = ("", "", "now, ms", "before, ms", "ratio", "now, mIoU", "before, mIoU")
    print(tabulate(rows, headers, floatfmt=("", "", ".1f", ".1f", ".3f", ".2f", ".2f")))


if __name__ == "__main__":
    main()
