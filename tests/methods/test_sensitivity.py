"""The one-pass estimate, against rounding each layer alone in NumPy."""

from dataclasses import replace

import numpy as np
from support.graphs import Builder, predict

from pdseg_quant.graph.core import INPUT
from pdseg_quant.graph.freeze import dequantized, freeze
from pdseg_quant.methods.calibration import calibrate
from pdseg_quant.methods.sensitivity import layer_sensitivity
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings


def rounding_only(frozen, exact, name):
    layer = frozen.by_name()[name]
    source = exact.by_name()[name].inputs
    quantizer = replace(frozen.by_name()[layer.inputs[0]], inputs=source)
    nodes = [each for node in exact.nodes for each in ([quantizer, layer] if node.name == name else [node])]
    keys = [*layer.params.values(), *quantizer.params.values()]
    return replace(
        exact, nodes=tuple(nodes), weights=exact.weights | {key: frozen.weights[key] for key in keys}
    )


def test_the_estimate_is_near_the_error_that_each_layer_really_causes():
    net = Builder()
    stem = net.op("relu", net.batch_norm(net.conv(INPUT, 8, name="stem")))
    # The coarsest layer, but little of what it says reaches the output.
    faint = net.op("scale", net.op("hard_swish", net.conv(stem, 8, name="faint")), scale=0.02, bias=0.0)
    inner = net.op("relu", net.conv(net.op("add", stem, faint), 8, name="inner"))
    scores = net.linear(net.op("reshape", inner, shape=(0, -1)), 16, name="head")
    net.op("softmax", scores, axis=1)
    images = net.rng.normal(size=(4, 16, 3, 12, 16)).astype(np.float32)
    settings = QuantSettings(layer_bits=("faint=W3A3", "inner=W4A4", "stem=W6A6"))
    trained = calibrate(place_quantizers(net.graph(), settings), images)

    estimates = layer_sensitivity(trained, images)

    logits = trained.computing([scores])
    frozen, exact, batch = freeze(logits), freeze(dequantized(logits)), np.concatenate(images)
    wanted = predict(exact, batch)
    errors = {
        name: ((predict(rounding_only(frozen, exact, name), batch) - wanted) ** 2).sum() / (wanted**2).sum()
        for name in ("stem", "faint", "inner", "head")
    }
    assert list(estimates)[:2] == sorted(errors, key=errors.get, reverse=True)[:2] == ["inner", "stem"]
    for name, error in errors.items():
        assert 0.6 < estimates[name] / error < 1.6, name
