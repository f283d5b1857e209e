"""Setting activation ranges from data."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pdseg_quant.graph.core import INPUT, Graph
from pdseg_quant.programs.forward import ForwardBuilder
from pdseg_quant.programs.session import Session
from pdseg_quant.quant.rewrite import insert_observers, update_ranges


def calibrate(
    graph: Graph, batches: Iterable[np.ndarray], batch_statistics: bool = False, use_gpu: bool = False
) -> Graph:
    """`graph` with its ranges moved towards normalized NCHW batches of one size. Nothing else changes.

    With `batch_statistics` the norms work as in training, which suits a network whose own are not yet learnt.
    """
    session, network = Session(use_gpu), None
    session.write(graph.weights)
    for images in batches:
        if network is None:
            size = images.shape[3], images.shape[2]
            network = ForwardBuilder(graph, size, session, batch_statistics=batch_statistics).build()
            insert_observers(network)
            update_ranges(network)
        session.run(network.program, {INPUT: images})
    return replace(graph, weights=graph.weights | session.read(graph.range_keys))
