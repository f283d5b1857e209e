"""Both ways of measuring, against rounding each layer alone in NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from support.graphs import Builder, predict, with_opaque_hard_swish

from pdseg_quant.graph.core import INPUT
from pdseg_quant.graph.freeze import dequantized, freeze
from pdseg_quant.methods.calibration import calibrate
from pdseg_quant.methods.sensitivity import layer_sensitivity
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings


def rounding_only(frozen, exact, name, end):
    """`exact` with one layer, its input and the result `end` of its kernel as `frozen` has them."""
    layer = frozen.by_name()[name]
    before = replace(frozen.by_name()[layer.inputs[0]], name="before", inputs=exact.by_name()[name].inputs)
    after, nodes = frozen.by_name()[f"{end}.q"], []
    for node in exact.nodes:
        nodes += (
            [before, replace(layer, inputs=("before",))]
            if node.name == name
            else [node.reading({end: after.name})]
        )
        nodes += [after] if node.name == end else []
    keys = [key for node in (layer, before, after) for key in node.params.values()]
    outputs = (after.name,) if end in exact.outputs else exact.outputs
    weights = exact.weights | {key: frozen.weights[key] for key in keys}
    return replace(exact, nodes=tuple(nodes), outputs=outputs, weights=weights)


@pytest.mark.parametrize("opaque", [False, True])
def test_the_estimate_is_near_the_error_that_each_layer_really_causes(opaque):
    net = Builder()
    stem = net.op("relu", net.batch_norm(net.conv(INPUT, 8, name="stem")))
    # The coarsest layer, but little of what it says reaches the output.
    faint = net.op(
        "scale", net.op("hard_swish", net.conv(stem, 8, name="faint"), name="swish"), scale=0.02, bias=0.0
    )
    inner = net.op("relu", net.conv(net.op("add", stem, faint), 8, name="inner"))
    scores = net.conv(inner, 16, name="head")
    net.op("softmax", scores, axis=1)
    images = net.rng.normal(size=(4, 16, 3, 12, 16)).astype(np.float32)
    settings = QuantSettings(layer_bits=("faint=W3A3", "inner=W4A4", "stem=W6A6"))
    trained = calibrate(place_quantizers(net.graph(), settings), images)

    estimates = layer_sensitivity(with_opaque_hard_swish(trained) if opaque else trained, images)

    logits = trained.computing([f"{scores}.q"])
    frozen, exact, batch = freeze(logits), freeze(dequantized(logits)), np.concatenate(images)
    wanted = predict(exact, batch)
    errors = {
        name: ((predict(rounding_only(frozen, exact, name, end), batch) - wanted) ** 2).sum()
        / (wanted**2).sum()
        for name, end in {"stem": stem, "faint": "faint", "inner": inner, "head": "head"}.items()
    }
    assert list(estimates)[:2] == sorted(errors, key=errors.get, reverse=True)[:2] == ["inner", "stem"]
    for name, error in errors.items():
        assert 0.6 < estimates[name] / error < 1.6, name


def test_the_ranking_holds_for_values_whose_squares_overflow():
    def ranking(gain):
        net = Builder()
        x = net.op("relu", net.conv(net.op("relu", net.conv(INPUT, 8, name="fine")), 8, name="coarse"))
        net.op("scale", x, scale=gain, bias=0.0)
        settings = QuantSettings(layer_bits=("coarse=W3A3",))
        return layer_sensitivity(
            calibrate(place_quantizers(net.graph(), settings), [net.sample]), [net.sample]
        )

    assert ranking(2.0**70) == pytest.approx(ranking(1.0), rel=0.01)


def test_a_layer_norms_scale_does_not_inflate_the_layers_before_it():
    def first_layers(scale):
        net = Builder()
        params = {"scale": np.full(16, scale, "f"), "offset": np.zeros(16, "f")}
        x = net.op("layer_norm", net.conv(INPUT, 8, name="first"), params=params, epsilon=1e-5, axis=3)
        net.conv(x, 4, bias=False)
        trained = calibrate(place_quantizers(net.graph(), QuantSettings()), [net.sample])
        return layer_sensitivity(trained, [net.sample])["first"]

    assert first_layers(0.1) == pytest.approx(first_layers(1), rel=0.01)
