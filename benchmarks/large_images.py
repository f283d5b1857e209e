"""The memory that tiles take on a large photograph, and whether memory grows with new image sizes.

python benchmarks/large_images.py [--size W H] [--classes 150] [--tile 512] [--sizes 200] [--before PYTHON]

The network is tiny and random, so the figures are those of the work around it. Each command runs in a process
of its own, whose peak resident memory Linux reports. With `--before`, the Python of an earlier release
predicts the same photograph and sizes, and its masks are compared. Release 0.1.0 needs 15 GB for that.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import yaml
from PIL import Image
from tabulate import tabulate

MEGABYTE = 10**6
CROP = 128
TRAIN_AND_EXPORT = """
import paddle, pdseg_quant
from paddle import nn
from paddle.nn import functional as F

class Tiny(nn.Layer):
    def __init__(self, num_classes, cfg):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2D(3, 8, 3, 2, 1), nn.ReLU(), nn.MaxPool2D(3, 2, 1), nn.Conv2D(8, 16, 3, 1, 1), nn.ReLU(),
            nn.Conv2D(16, num_classes, 1, bias_attr=False),
        )

    def forward(self, image):
        return F.interpolate(self.body(image), paddle.shape(image)[2:], mode="bilinear")

pdseg_quant.register_model("tiny", Tiny)
cfg = pdseg_quant.load_config("config.yaml")
pdseg_quant.train(cfg, quantize=True)
pdseg_quant.export(cfg)
"""
# Records the peak of resident memory at each image: of an evaluation, or of a Predictor.
EACH_SIZE = """
import json, sys
from pathlib import Path
import pdseg_quant
used = []
def note():
    used.append(int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024)
if sys.argv[1] == "eval_quant":
    from pdseg_quant.programs.simulator import Simulator
    call = Simulator.__call__
    Simulator.__call__ = lambda *arguments: (note(), call(*arguments))[1]
    pdseg_quant.evaluate(pdseg_quant.load_config("config.yaml", {"DATASET.VAL_FILE_LIST": "sizes.txt"}))
else:
    for _ in pdseg_quant.Predictor("export", sys.argv[1]).predict_all("sizes.txt"):
        note()
Path("used.json").write_text(json.dumps(used))
"""


def write_pair(folder: Path, name: str, size: tuple[int, int], classes: int) -> str:
    """Patches of colour with some grain, and a mask of coarser patches. Returns their line for a list."""
    rng = np.random.default_rng(size)
    patches = cv2.resize(rng.integers(0, 240, (size[1] // 24, size[0] // 24, 3), np.uint8), size)
    cv2.imwrite(str(folder / f"{name}.jpg"), patches + rng.integers(0, 16, patches.shape, np.uint8))
    mask = cv2.resize(rng.integers(0, classes, (16, 16), np.uint8), size, interpolation=cv2.INTER_NEAREST)
    cv2.imwrite(str(folder / f"{name}_mask.png"), mask)
    return f"{name}.jpg {name}_mask.png\n"


def write_project(folder: Path, args: argparse.Namespace) -> None:
    # The largest comes first, so that later growth is not merely a larger image's need.
    others = np.random.default_rng(0).choice(CROP * CROP, args.sizes - 1, replace=False).tolist()
    sizes = [(2 * CROP, 2 * CROP), *((CROP + each % CROP, CROP + each // CROP) for each in others)]
    lists = {"train": [(CROP, CROP)] * 2, "val": [(CROP, CROP)], "photo": [tuple(args.size)], "sizes": sizes}
    for name, listed in lists.items():
        lines = (write_pair(folder, f"{name}{n}", size, args.classes) for n, size in enumerate(listed))
        (folder / f"{name}.txt").write_text("".join(lines))
    config = {
        "TRAIN_CROP_SIZE": [CROP, CROP],
        "EVAL_CROP_SIZE": [CROP, CROP],
        "BATCH_SIZE": 2,
        "AUG": {"AUG_METHOD": "stepscaling"},
        "DATASET": {"DATA_DIR": ".", "NUM_CLASSES": args.classes},
        "MODEL": {"MODEL_NAME": "tiny"},
        "SOLVER": {"NUM_EPOCHS": 1, "LR": 1e-6},
        "TRAIN": {"MODEL_SAVE_DIR": "quant"},
        "TEST": {"TEST_MODEL": "quant/final"},
        "FREEZE": {"SAVE_DIR": "export", "FORMATS": args.runtimes},
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(config))


def run(folder: Path, python: str, *arguments: str) -> tuple[float, float, str]:
    """Peak megabytes, seconds, and what it printed."""
    began, log = time.perf_counter(), folder / "log.txt"
    with log.open("w") as file:
        process = subprocess.Popen([python, *arguments], cwd=folder, stdout=file, stderr=file)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed:\n{log.read_text()}")
    return usage.ru_maxrss * 1024 / MEGABYTE, time.perf_counter() - began, log.read_text()


def measure_photograph(folder: Path, args: argparse.Namespace) -> None:
    tiles = "--cfg", "config.yaml", "TEST.TILE_SIZE", f"({args.tile}, {args.tile})"
    rows, releases = [], {"now": sys.executable} | ({"before": args.before} if args.before else {})
    for release, python in releases.items():
        for runtime in args.runtimes if release == "now" else args.runtimes[:1]:
            places = "--input", "photo0.jpg", "--runtime", runtime, "--output_dir", f"{release}_{runtime}"
            peak, seconds, _ = run(folder, python, "-m", "pdseg_quant", "infer", *places, *tiles)
            rows.append((f"infer, {runtime}, {release}", peak, seconds))
    # The first runtime's mask is the label, so the accuracy shows that the two commands predict alike.
    mask = f"{'before' if args.before else 'now'}_{args.runtimes[0]}/photo0.png"
    (folder / "photo.txt").write_text(f"photo0.jpg {mask}\n" * 2)
    listed = "DATASET.VAL_FILE_LIST", "photo.txt"
    peak, seconds, log = run(folder, sys.executable, "-m", "pdseg_quant", "eval_quant", *tiles, *listed)
    print(tabulate([*rows, ("eval_quant, twice over", peak, seconds)], ("", "peak MB", "s"), floatfmt=".0f"))
    print(f"eval_quant against {mask}: {re.findall(r'acc=[0-9.]+', log)[-1]}")
    if args.before:
        now, before = (
            np.asarray(Image.open(folder / f"{r}_{args.runtimes[0]}/photo0.png")) for r in releases
        )
        print(f"{np.count_nonzero(now != before)} pixels differ, in a mask of {len(np.unique(now))} classes.")


def measure_sizes(folder: Path, args: argparse.Namespace) -> None:
    counts, rows = [args.sizes * quarter // 4 for quarter in (1, 2, 3, 4)], []
    commands = [(name, name, sys.executable) for name in ("eval_quant", *args.runtimes)]
    for title, name, python in commands + [("eval_quant, before", "eval_quant", args.before)] * bool(
        args.before
    ):
        _, seconds, _ = run(folder, python, "-c", EACH_SIZE, name)
        used = json.loads((folder / "used.json").read_text())
        rows.append((title, *(used[count - 1] / MEGABYTE for count in counts), seconds))
    print(tabulate(rows, ("peak MB after so many sizes", *map(str, counts), "s"), floatfmt=".0f"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, nargs=2, default=(6000, 4000))
    for name, default in (("classes", 150), ("tile", 512), ("sizes", 200)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--runtimes", nargs="+", default=["onnx", "paddle", "openvino", "mnn"])
    parser.add_argument("--only", choices=("photograph", "sizes"))
    parser.add_argument("--before", metavar="PYTHON")
    args = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_project(folder, args)
        # An earlier release cannot read a later one's files, so it writes them.
        run(folder, args.before or sys.executable, "-c", TRAIN_AND_EXPORT)
        if args.only != "sizes":
            measure_photograph(folder, args)
        if args.only != "photograph":
            measure_sizes(folder, args)


if __name__ == "__main__":
    main()
