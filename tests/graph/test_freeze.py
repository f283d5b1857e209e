"""Freezing, checked by running the trained Graph on the Executor and the frozen one in NumPy."""

import json

import numpy as np
import pytest
from support.graphs import Builder, interpret, predict

from pdseg_quant.graph.core import INPUT, Graph
from pdseg_quant.graph.freeze import dequantized, freeze
from pdseg_quant.methods.calibration import calibrate
from pdseg_quant.programs.simulator import Simulator
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings


def awkward_layer(kind):
    """One layer and its norm, with the channels that real pretrained weights have."""
    net = Builder()
    if kind == "linear":
        x = net.linear(net.op("reshape", INPUT, shape=(0, -1)), 8, name="layer")
    else:
        x = getattr(net, kind)(INPUT, 8, name="layer")
    net.op(
        "dropout", net.op("scale", net.op("relu", net.batch_norm(x, "norm")), scale=0.5, bias=0.0), rate=0.5
    )
    weights = net.weights
    weights["norm.scale"][:3] = [-1.3, 0, 1e-12]
    weights["norm.offset"][1:5] = 0.4
    dead = np.moveaxis(weights["layer.weight"], 0 if kind == "conv" else 1, 0)
    dead[3], dead[4] = 0, dead[4] * 1e-35
    weights["norm.variance"][3:5], weights["norm.mean"][3:5], weights["layer.bias"][3:5] = 1e-45, 0, 0
    return net.graph(), net.sample


@pytest.mark.parametrize("kind", ["conv", "conv_transpose", "linear"])
def test_a_frozen_layer_computes_what_evaluation_simulated(kind):
    graph, sample = awkward_layer(kind)
    trained = calibrate(place_quantizers(graph, QuantSettings()), [sample])
    frozen = freeze(trained)
    assert not {"batch_norm", "scale", "dropout"} & {node.op for node in frozen.nodes}

    # Compared ahead of the last quantizer, where an unrounded bias would show.
    unrounded = trained.by_name()[trained.by_name()[trained.outputs[0]].inputs[0]].inputs[0]
    simulated = Simulator(trained).tensors(sample, [unrounded])[unrounded]
    expected = interpret(frozen, sample)[frozen.by_name()[frozen.outputs[0]].inputs[0]]
    np.testing.assert_allclose(simulated, expected, atol=3e-6)

    layer = frozen.by_name()["layer"]
    integers, scale = frozen.param(layer, "weight"), frozen.param(layer, "weight_scale")
    assert integers.dtype == np.int8 and np.abs(integers).max() == 63 and (scale > 0).all()
    steps = frozen.param(layer, "bias") / (
        scale.astype(float) * frozen.grid(frozen.by_name()[layer.inputs[0]]).scale
    )
    assert np.abs(steps).max() < 2**30
    np.testing.assert_allclose(steps, np.rint(steps), rtol=1e-6, atol=1e-2)


def test_folding_keeps_a_float_network():
    graph, sample = awkward_layer("conv")
    np.testing.assert_allclose(predict(freeze(graph), sample), predict(graph, sample), atol=1e-5)


def test_a_norm_is_not_folded_into_a_conv_that_has_a_second_reader():
    net = Builder()
    conv = net.conv(INPUT, 4)
    net.op("add", conv, net.batch_norm(conv))
    frozen = freeze(net.graph())
    assert [node.op for node in frozen.nodes] == ["conv", "batch_norm", "add"]
    np.testing.assert_allclose(predict(frozen, net.sample), predict(net.graph(), net.sample), atol=1e-6)


def test_dequantizing_undoes_placement():
    graph, _ = awkward_layer("conv")
    assert dequantized(place_quantizers(graph, QuantSettings())) == graph


def test_a_graph_survives_json():
    graph = place_quantizers(awkward_layer("conv")[0], QuantSettings())
    assert Graph.from_json(json.loads(json.dumps(graph.to_json())), graph.weights) == graph
