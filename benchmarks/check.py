"""How fast the data check reads, and whether its memory grows with the list.

python benchmarks/check.py FOLDER [--classes 11]

FOLDER holds train.txt and val.txt. Each length runs in a fresh process, so that its peak memory is its own.
"""

from __future__ import annotations

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from cpuinfo import get_cpu_info
from tabulate import tabulate

from pdseg_quant.config import load_config
from pdseg_quant.data.check import check_dataset
from pdseg_quant.data.parallel import usable_cores

SPLITS = ("train", "val")


def measure(folder: Path, classes: int, repeats: int) -> tuple[int, float, float]:
    """Pairs, pairs a second and peak megabytes, with each list written out `repeats` times."""
    settings = {"DATASET.DATA_DIR": str(folder), "DATASET.NUM_CLASSES": classes}
    settings |= dict.fromkeys(("TRAIN_CROP_SIZE", "EVAL_CROP_SIZE"), (512, 512))
    with tempfile.TemporaryDirectory() as scratch:
        for split in SPLITS:
            longer = Path(scratch, f"{split}.txt")
            longer.write_bytes(((folder / longer.name).read_bytes() + b"\n") * repeats)
            settings[f"DATASET.{split.upper()}_FILE_LIST"] = str(longer)
        start = time.perf_counter()
        report = check_dataset(load_config(None, settings), SPLITS)
        seconds = time.perf_counter() - start
    report.raise_if_failed()
    pairs = report.images.total()
    return pairs, pairs / seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--classes", type=int, default=11)
    args = parser.parse_args()
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = [pool.submit(measure, args.folder, args.classes, repeats).result() for repeats in (1, 10)]
    print(f"{get_cpu_info()['brand_raw']}, {usable_cores()} cores")
    print(tabulate(rows, ("pairs", "pairs a second", "peak MB"), floatfmt=".0f"))
    print(f"Ten times the list takes {rows[1][2] / rows[0][2]:.2f} times the memory.")


if __name__ == "__main__":
    main()
