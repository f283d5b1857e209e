"""Whether the memory that retrieval's search needs grows with the gallery.

python benchmarks/retrieval_memory.py [--queries 2000] [--gallery 5000] [--dimensions 128] [--block_size 1024]

The embeddings are random, around a centre for each identity. NumPy reports its allocations to `tracemalloc`.
"""

from __future__ import annotations

import argparse
import tracemalloc

import numpy as np
from tabulate import tabulate

from pdseg_quant.metrics.retrieval import RetrievalTally

IDENTITIES = 500
MEGABYTE = 2**20


def measure(queries: int, gallery: int, dimensions: int, block_size: int) -> tuple[float, float]:
    """Megabytes that the tally holds, and the most that the search adds to them."""
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(IDENTITIES, dimensions))
    tracemalloc.start()
    tally = RetrievalTally([1], normalize=True, block_size=block_size)
    for index in range(gallery + queries):
        label = index % IDENTITIES
        sample = {"index": index, "label": label, "unique_id": -1, "is_query": index >= gallery}
        tally.add(centres[label] + rng.normal(size=dimensions), sample)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.reset_peak()
    tally.figures()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return held / MEGABYTE, (peak - held) / MEGABYTE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("queries", 2000), ("gallery", 5000), ("dimensions", 128), ("block_size", 1024)):
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    rows = [
        (
            size,
            *measure(args.queries, size, args.dimensions, args.block_size),
            4 * args.queries * size / MEGABYTE,
        )
        for size in (args.gallery, 10 * args.gallery)
    ]
    print(
        tabulate(rows, ("gallery", "embeddings MB", "search MB", "a full float32 matrix MB"), floatfmt=".1f")
    )
    print(f"At ten times the gallery, the search takes {rows[1][2] / rows[0][2]:.2f} times the memory.")


if __name__ == "__main__":
    main()
