"""Which layer is blamed for a file that departs from the simulation."""

from dataclasses import replace

import numpy as np
import pytest
from support.graphs import interpret
from support.op_graphs import SIZE, Net, written

from pdseg_quant.deploy.divergence import first_divergent_layer
from pdseg_quant.programs.simulator import Simulator

IMAGES = np.random.default_rng(0).integers(0, 256, (1, SIZE[1], SIZE[0], 3), np.uint8)


def halving_network():
    """The resize averages four integers, so a quarter of its results are ties."""
    net = Net("integer")
    x = net.layer(net.image, 8, name="stem")
    halved = net.moved(net.resize(x, align_corners=False, factor=(0.5, 0.5), name="halve"), x)
    # A range far wider than the values makes one step of the grid count for much.
    for name in (x, halved):
        net.weights[net.nodes[name].params["range"]] = net.weights[net.nodes[name].params["range"]] * 8
    return net.head(net.layer(net.layer(halved, 8, name="after"), 8, name="later")), halved


def test_ties_that_round_the_other_way_blame_no_layer(tmp_path, monkeypatch):
    graph, halved = halving_network()
    (runtime,) = written(graph, "onnx", tmp_path)
    # As a runtime that rounds every tie of the resize up, where the simulation takes the even neighbour.
    nudge = replace(graph.by_name()["halve"], name="nudged", op="scale", inputs=("halve",))
    nudge = replace(nudge, attrs={"scale": 1.0, "bias": graph.grid(graph.by_name()[halved]).scale / 8})
    nodes = []
    for node in graph.nodes:
        nodes += [nudge, replace(node, inputs=("nudged",))] if node.name == halved else [node]
    tensors = interpret(replace(graph, nodes=tuple(nodes)), runtime.manifest.file_input(IMAGES))
    monkeypatch.setattr(runtime, "tensors", lambda _, names: [tensors[name] for name in names])

    simulator = Simulator(graph)
    exact = simulator(runtime.manifest.file_input(IMAGES))
    assert np.linalg.norm(tensors[graph.outputs[0]] - exact) > 0.05 * np.linalg.norm(exact)
    assert first_divergent_layer(runtime, graph, simulator.tensors, IMAGES) is None


@pytest.mark.parametrize("damaged", [["after"], ["later"], ["after", "later"]])
def test_a_wrong_layer_is_blamed_behind_the_ties(tmp_path, damaged):
    graph, _ = halving_network()
    keys = [graph.by_name()[name].params["weight"] for name in damaged]
    wrong = replace(graph, weights=graph.weights | {key: graph.weights[key] // 2 for key in keys})
    (runtime,) = written(wrong, "onnx", tmp_path)
    assert first_divergent_layer(runtime, graph, Simulator(graph).tensors, IMAGES) == damaged[0]
