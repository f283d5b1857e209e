"""Quantizing a trained network with no training and no labels, as a list of steps."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import closing

import numpy as np

from pdseg_quant.graph.core import Graph
from pdseg_quant.methods.calibration import calibrate
from pdseg_quant.methods.equalization import equalize
from pdseg_quant.methods.fitting import fit_layers
from pdseg_quant.methods.spool import Spool
from pdseg_quant.progress import track

STEPS = ("equalize", "fit")


def post_training(
    graph: Graph,
    batches: Iterable[np.ndarray],
    device: str = "cpu",
    *,
    steps: Collection[str] = STEPS,
    method: str = "auto",
    percentile: float = 99.99,
) -> Graph:
    """`graph`, as `place_quantizers` left it, ready to freeze or to go on training.

    `batches` are normalized NCHW images of one size, as they will be at inference, and are read once. Ranges
    are always calibrated, by `method`; `steps` names what is done before and after that.
    """
    with closing(Spool(batches)) as images:
        if "equalize" in steps:
            graph = equalize(graph, track(images, "Equalizing", unit="batches"), device)
        graph = calibrate(
            graph,
            track(images, "Calibrating", unit="batches"),
            device=device,
            method=method,
            percentile=percentile,
            plain=False,
        )
        return fit_layers(graph, images, device) if "fit" in steps else graph
