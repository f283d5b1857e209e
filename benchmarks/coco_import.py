"""How the time and memory of `init` grow with a COCO file, and how soon an oversized one is refused.

    python benchmarks/coco_import.py [--annotations 10000 100000]

Each size runs in a process of its own, through the whole of `init`: reading the JSON, decoding the images,
drawing the masks and writing them. Time is the processor's, so that a busy machine changes little. Memory is
the peak, above what the process held after its imports.
"""

from __future__ import annotations

import argparse
import json
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from tabulate import tabulate

from pdseg_quant.data.formats.coco import MAX_BYTES
from pdseg_quant.data.starter import write_starter
from pdseg_quant.errors import UserError

WIDTH, HEIGHT = 160, 120
PER_IMAGE = 50
CATEGORIES = 80


def write_data(folder: Path, count: int) -> None:
    """Polygons of 24 points, about as many as COCO's have. Every tenth annotation is an RLE."""
    rng, angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 24, endpoint=False)
    folder.mkdir()
    images, annotations = [], []
    for index in range(count // PER_IMAGE):
        Image.new("RGB", (WIDTH, HEIGHT), index).save(folder / f"{index}.jpg")
        images.append({"id": index, "file_name": f"{index}.jpg", "width": WIDTH, "height": HEIGHT})
    for index in range(count):
        points = rng.uniform(20, 100, 2) + rng.uniform(8, 16) * np.c_[np.cos(angles), np.sin(angles)]
        runs = {"size": [HEIGHT, WIDTH], "counts": [20, *[10, HEIGHT - 10] * 10, (WIDTH - 10) * HEIGHT - 20]}
        outline = [points.round(2).ravel().tolist()] if index % 10 else runs
        image, category = index % len(images), 1 + int(rng.integers(CATEGORIES))
        annotations.append({"id": index, "image_id": image, "category_id": category, "segmentation": outline})
    categories = [{"id": number, "name": f"thing {number}"} for number in range(1, CATEGORIES + 1)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "instances.json").write_text(json.dumps(content))


def held_megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def measured_init(folder: Path) -> tuple[float, float, str]:
    """Seconds, megabytes, and the refusal if there was one."""
    before, start, refusal = held_megabytes("VmRSS"), time.process_time(), ""
    try:
        write_starter(folder, folder.with_suffix(".out"))
    except UserError as error:
        refusal = str(error).removeprefix(f"{folder}/")
    return time.process_time() - start, held_megabytes("VmHWM") - before, refusal


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--annotations", type=int, nargs="+", default=[10_000, 100_000])
    counts, rows = parser.parse_args().annotations, []
    with (
        TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh,
    ):
        for count in counts:
            write_data(folder := Path(scratch, str(count)), count)
            seconds, megabytes, refusal = fresh.submit(measured_init, folder).result()
            if refusal:
                raise SystemExit(refusal)
            rows.append([count, (folder / "instances.json").stat().st_size / 2**20, seconds, megabytes])
        with (folder / "instances.json").open("r+b") as file:
            file.truncate(MAX_BYTES + 1)
        seconds, _, refusal = fresh.submit(measured_init, folder).result()
    print(tabulate(rows, ["annotations", "file, MB", "seconds", "memory, MB"], floatfmt=".1f", intfmt=","))
    growth = np.divide(rows[-1], rows[0])
    print(f"{growth[0]:.0f}x the annotations take {growth[2]:.1f}x the time and {growth[3]:.1f}x the memory.")
    print(f"After {seconds:.2f} s: {refusal or 'the oversized file was NOT refused'}")


if __name__ == "__main__":
    main()
