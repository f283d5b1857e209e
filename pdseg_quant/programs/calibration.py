"""Setting activation ranges from data."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pdseg_quant.graph.core import INPUT, Graph, Node
from pdseg_quant.programs.forward import ForwardBuilder
from pdseg_quant.programs.session import Session
from pdseg_quant.quant.rewrite import insert_observers, update_ranges


def calibrate(
    graph: Graph, batches: Iterable[np.ndarray], batch_statistics: bool = False, device: str = "cpu"
) -> Graph:
    """`graph` with its ranges moved towards normalized NCHW batches of one size.

    With `batch_statistics` the norms work as in training, and those with no statistics yet take these
    batches'. Otherwise evaluation would, for hundreds of steps, compute tensors far from the ranges.
    """
    unlearnt = [node for node in graph.nodes if batch_statistics and _is_unlearnt_norm(graph, node)]
    momenta = {
        node.params[role]: node.attrs["momentum"] for node in unlearnt for role in ("mean", "variance")
    }
    session, network, count = Session(device), None, 0
    session.write(graph.weights | {key: np.zeros_like(graph.weights[key]) for key in momenta})
    for images in batches:
        if network is None:
            size = images.shape[3], images.shape[2]
            network = ForwardBuilder(graph, size, session, batch_statistics=batch_statistics).build()
            insert_observers(network)
            update_ranges(network)
        session.run(network.program, {INPUT: images})
        count += 1
    # A moving average that began at zero has only this share of its weight so far.
    statistics = {key: array / (1 - momenta[key] ** count) for key, array in session.read(momenta).items()}
    return replace(graph, weights=graph.weights | statistics | session.read(graph.range_keys))


def _is_unlearnt_norm(graph: Graph, node: Node) -> bool:
    if node.op != "batch_norm" or node.attrs["momentum"] in (None, 1):
        return False
    return not graph.param(node, "mean").any() and bool((graph.param(node, "variance") == 1).all())
