"""Equalization and the fit, judged by the NumPy interpreter."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from support.graphs import Builder, interpret, predict

from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import INPUT, WEIGHTED_OPS, weight_limit
from pdseg_quant.graph.freeze import UNFITTED_BITS, dequantized, freeze, with_weight_bits
from pdseg_quant.graph.sizes import BATCH
from pdseg_quant.methods import fitting, rounding
from pdseg_quant.methods.calibration import calibrate
from pdseg_quant.methods.patches import Patches, as_matrices
from pdseg_quant.methods.post_training import post_training
from pdseg_quant.methods.rescaling import Rescaling
from pdseg_quant.methods.sensitivity import layer_sensitivity
from pdseg_quant.programs.simulator import Simulator
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings


def pictures(batches, seed):
    """Smooth, so that neighbouring inputs can make up for each other, as in photographs."""
    noise = np.random.default_rng(seed).normal(size=(batches, 8, 3, 20, 24)).cumsum(3).cumsum(4)
    return (
        (noise[..., 8:, 8:] - noise[..., :-8, 8:] - noise[..., 8:, :-8] + noise[..., :-8, :-8]) / 8
    ).astype("f")


IMAGES, OTHERS = pictures(4, 0), pictures(1, 1)[0]


def every_kind():
    net = Builder()
    stem = net.op("relu", net.batch_norm(net.conv(INPUT, 8, bias=False, name="stem"), "stem_norm"))
    x = net.op("relu", net.conv(stem, 16, groups=2, name="grouped"))
    x = net.op("relu", net.batch_norm(net.conv(x, 16, groups=16, dilation=2, name="depthwise")))
    x = net.op("relu", net.op("add", stem, net.conv(x, 8, 1, bias=False, name="projection")))
    down = net.op("relu", net.conv(net.pool("max_pool", x), 8, name="down"))
    up = net.op("relu", net.conv_transpose(down, 8, 4, pad=1, name="up"))
    joined = net.op("concat", up, x, axis=1)
    tokens = net.op("transpose", net.op("reshape", joined, shape=(0, 16, -1)), perm=(0, 2, 1))
    scores = net.linear(net.op("relu", net.linear(tokens, 24, name="tokens")), 5, name="head")
    return net.graph(scores, net.conv(down, 2, 1, name="auxiliary"))


def transformer():
    net = Builder()
    tokens = net.op("reshape", net.conv(INPUT, 16, 2, stride=2, pad=0), shape=(0, 16, -1))
    stream = net.op("transpose", tokens, perm=(0, 2, 1))
    params = {"scale": np.ones(16, "f"), "offset": np.full(16, 0.1, "f")}
    x = net.op("layer_norm", stream, name="norm", params=params, epsilon=1e-5, axis=2)
    x = net.linear(net.op("hard_swish", net.linear(x, 32, name="wide")), 16)
    net.linear(net.op("add", stream, x), 4)
    return net.graph()


def error(quantized, exact, head=0):
    quantized, exact = (each.computing([each.outputs[head]]) for each in (quantized, exact))
    wanted = predict(exact, OTHERS)
    return np.sqrt(((predict(freeze(quantized), OTHERS) - wanted) ** 2).mean() / wanted.var())


def with_scaled_channel(graph, factor, made_by, read_by):
    """`made_by` are keys with the channels on their first axis. `read_by` gives the place in each reader."""
    weights = {key: array.copy() for key, array in graph.weights.items()}
    for key in made_by:
        weights[key][1] *= factor
    for key, place in read_by.items():
        weights[key][place] /= factor
    scaled = replace(graph, weights=weights)
    np.testing.assert_allclose(predict(scaled, OTHERS), predict(graph, OTHERS), atol=1e-4)
    return scaled


SCALED = {
    "plain": (every_kind, ["down.weight", "down.bias"], {"up.weight": 1, "auxiliary.weight": np.s_[:, 1]}),
    "into depthwise": (every_kind, ["grouped.weight", "grouped.bias"], {"depthwise.weight": 1}),
    "residual and concat": (
        every_kind,
        ["stem_norm.scale", "stem_norm.offset", "projection.weight"],
        {"grouped.weight": np.s_[:8, 1], "down.weight": np.s_[:, 1], "tokens.weight": 9},
    ),
    "layer norm": (transformer, ["norm.scale", "norm.offset"], {"wide.weight": 1}),
}


@pytest.mark.parametrize("factor", [1000, 1 / 1000])
@pytest.mark.parametrize("case", SCALED)
def test_a_scaled_channel_costs_next_to_nothing(case, factor):
    build, *place = SCALED[case]
    graph = build()
    healthy, scaled = (
        place_quantizers(each, QuantSettings())
        for each in (graph, with_scaled_channel(graph, factor, *place))
    )
    usual = error(calibrate(healthy, IMAGES, method="mse"), graph)

    equalized = post_training(scaled, IMAGES, steps=["equalize"])

    np.testing.assert_allclose(predict(dequantized(equalized), OTHERS), predict(graph, OTHERS), atol=1e-4)
    assert error(equalized, graph) < 1.6 * usual
    assert factor < 1 or error(calibrate(scaled, IMAGES), graph) > 3 * usual


@pytest.mark.parametrize(
    ("factor", "activation_bits", "changes"),
    [(6, 8, False), (1000, 8, True), (1 / 1000, 8, True), (6, 4, True)],
)
def test_what_is_fitted_after_training_is_rescaled_before_only_if_it_must_be(
    factor, activation_bits, changes
):
    graph = with_scaled_channel(transformer(), factor, *SCALED["layer norm"][1:])
    placed = place_quantizers(graph, QuantSettings(activation_bits=activation_bits))

    start = post_training(with_weight_bits(placed, UNFITTED_BITS), IMAGES)
    fitted = post_training(placed.taking(start.weights), IMAGES, earlier=start)

    def gain(each):
        return each.weights["norm.scale"][1] / factor

    assert (gain(start) != 1) == changes
    assert gain(fitted) != 1
    assert changes or all((start.weights[key] == array).all() for key, array in graph.weights.items())


@pytest.mark.parametrize("outlier", [1, 300])
def test_a_gelu_gets_a_product_behind_it_only_if_it_has_outliers(outlier):
    graph = transformer()
    nodes = [
        replace(n, op="gelu", attrs={"approximate": False}) if n.op == "hard_swish" else n
        for n in graph.nodes
    ]
    graph = replace(graph, nodes=tuple(nodes))
    reader = graph.readers()[graph.readers()["wide"][0].name][0]
    graph.weights["wide.weight"][:, 1] *= outlier
    graph.param(reader, "weight")[1] /= outlier
    placed, wanted = place_quantizers(graph, QuantSettings()), Simulator(graph)(OTHERS)

    equalized = post_training(placed, IMAGES, steps=["equalize"])

    assert len(equalized.nodes) == len(placed.nodes) + 2 * (outlier > 1)
    np.testing.assert_allclose(Simulator(dequantized(equalized))(OTHERS), wanted, atol=1e-4)
    assert (Simulator(equalized)(OTHERS) - wanted).std() < 0.05 * wanted.std()
    assert outlier == 1 or (Simulator(calibrate(placed, IMAGES))(OTHERS) - wanted).std() > 0.1 * wanted.std()


def test_a_rare_token_is_not_clipped_but_a_rare_pixel_is():
    images = np.random.default_rng(0).normal(size=(8, 8, 3, 128, 128)).astype("f")
    images[0, 0, 0, 0, 0] = 30
    tokens, pixels = Builder(), Builder()
    tokens.linear(tokens.op("transpose", INPUT, perm=(0, 2, 3, 1)), 4)
    pixels.conv(INPUT, 4, 1)
    for_tokens, for_pixels = (
        post_training(place_quantizers(net.graph(), QuantSettings()), images, steps=[]).weights["image.range"]
        for net in (tokens, pixels)
    )
    assert for_pixels < 15 < 30 < for_tokens


def test_the_ranking_names_both_layers_of_a_scaled_channel():
    graph = with_scaled_channel(every_kind(), 1000, *SCALED["plain"][1:])
    errors = layer_sensitivity(calibrate(place_quantizers(graph, QuantSettings()), IMAGES), IMAGES)
    first, second, third, *_ = errors
    assert {first, second} == {"down", "up"}
    assert errors[second] > 10 * errors[third]


def test_any_rescaling_keeps_the_function():
    net = Builder()
    x = net.op("leaky_relu", net.conv(INPUT, 8, name="gated"), slope=0.1)
    pooled = net.op("adaptive_avg_pool", x, bins=(1, 1))
    x = net.op("mul", net.op("sigmoid", net.conv(pooled, 8, 1, name="gate")), x)
    x = net.op("concat", net.op("slice", x, axis=1, start=2, stop=8, step=2), INPUT, axis=1)
    x = net.conv(net.op("relu", net.batch_norm(x, "before")), 8, name="normed")
    x = net.op("relu", net.group_norm(x, 2, "group_norm"))
    swish = net.op("hard_swish", net.conv(x, 8, name="swished"))
    x = net.op("mul", net.conv(swish, 8, 1, name="carrier"), net.conv(swish, 8, 1, name="other"))
    x = net.op("scale", net.conv(x, 8, name="shifted"), scale=2.0, bias=1.0)
    x = net.pool("max_pool", net.conv(x, 4, name="flattened"), 4, 4)
    net.linear(net.op("reshape", x, shape=(0, -1)), 5, name="last")
    graph = replace(net.graph(), size=(16, 12))
    rescaling = Rescaling(graph)

    rescaled = rescaling.dividing(np.r_[1, np.exp(net.rng.normal(0, 2, rescaling.count - 1))])

    np.testing.assert_allclose(predict(rescaled, OTHERS), predict(graph, OTHERS), rtol=1e-3, atol=1e-3)
    makers = {node.name for node in graph.nodes if node.params}
    assert makers & rescaling.channels.keys() == {"gated", "before", "group_norm", "carrier", "flattened"}


def test_channels_grow_through_a_relu6_but_never_shrink():
    net = Builder()
    net.conv(net.op("relu6", net.conv(INPUT, 8, name="first"), name="capped"), 4)
    net.weights["first.weight"][0] *= 100
    net.weights["first.weight"][1] *= 1e-3
    net.weights["first.bias"][1] = 0
    net.weights["conv_2.weight"][:, 1] *= 1e3
    graph = net.graph()

    equalized = dequantized(
        post_training(place_quantizers(graph, QuantSettings()), IMAGES, steps=["equalize"])
    )

    np.testing.assert_allclose(predict(equalized, OTHERS), predict(graph, OTHERS), atol=1e-4)
    assert interpret(equalized, OTHERS)["capped"][:, 1].max() > 0.2


def test_a_channel_that_grows_through_a_relu6_has_room_for_far_larger_values():
    net = Builder()
    net.conv(net.op("relu6", net.conv(INPUT, 8, bias=False, name="first")), 4, name="reader")
    net.weights["first.weight"][1] *= 1e-3
    net.weights["reader.weight"][:, 1] *= 1e3
    graph, stronger = net.graph(), 6 * IMAGES[0, :4]

    equalized = post_training(place_quantizers(graph, QuantSettings()), IMAGES, steps=["equalize"])

    assert equalized.weights["first.weight"][1].std() > 10 * graph.weights["first.weight"][1].std()
    np.testing.assert_allclose(predict(dequantized(equalized), stronger), predict(graph, stronger), atol=1e-3)


def test_patches_times_weights_are_the_layers_results():
    net = Builder(channels=4)
    net.conv(INPUT, 6, 3, stride=2, dilation=2, groups=2, bias=False)
    net.conv(INPUT, 8, 5, groups=4, pad=1, bias=False)
    net.conv_transpose(INPUT, 3, 3, stride=2, pad=1, extra=1, bias=False)
    net.linear(INPUT, 5, bias=False)
    for layer in net.nodes.values():
        weight, result = net.weights[layer.params["weight"]], net.tensors[layer.name]
        patches = Patches(layer, weight.shape[2:], net.sample.shape, result.shape, 10**6, net.rng)
        wanted = np.moveaxis(result, -1 if layer.op == "linear" else 1, 0)
        found = as_matrices(layer, weight) @ patches.of(net.sample)
        np.testing.assert_allclose(found.reshape(wanted.shape), wanted, atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "gain"),
    [
        (QuantSettings(weight_bits=4), 1.6),
        (QuantSettings(weight_bits=4, weight_quantizer="abs_max"), 1.6),
        (QuantSettings(weight_bits=2, activation_bits=4), 1.3),
    ],
)
def test_the_fit_beats_rounding_and_training_starts_from_its_integers(settings, gain, monkeypatch):
    fits, graph = [], every_kind()
    monkeypatch.setattr(
        fitting, "fit_layer", lambda *given: fits.append(rounding.fit_layer(*given)) or fits[-1]
    )
    placed = place_quantizers(graph, settings)

    fitted = post_training(placed, iter(IMAGES))

    nearest = calibrate(placed, IMAGES)
    for head in (0, 1):
        assert gain * error(fitted, graph, head) < error(nearest, graph, head)
    assert [(node.name, node.op) for node in fitted.nodes] == [(node.name, node.op) for node in placed.nodes]
    frozen = freeze(fitted, all_outputs=True)
    for layer, fit in zip((node for node in frozen.nodes if node.op in WEIGHTED_OPS), fits, strict=True):
        np.testing.assert_array_equal(as_matrices(layer, frozen.param(layer, "weight")), fit.integers)
        assert np.abs(fit.integers).max() == weight_limit(layer)
    shipped = predict(freeze(fitted), OTHERS)
    assert np.abs(Simulator(fitted)(OTHERS) - shipped).mean() < 0.01 * shipped.std()


def test_each_channel_gets_its_float_mean():
    net = Builder()
    x = net.op("relu", net.conv(INPUT, 8))
    heads = net.conv(x, 4), net.conv(x, 4, bias=False), net.batch_norm(net.conv(x, 4, bias=False))
    graph, images = net.graph(net.op("concat", *heads, axis=1)), np.concatenate(IMAGES)
    placed = place_quantizers(graph, QuantSettings(layer_bits=("=W2",)))
    fitted, nearest = (
        np.abs((predict(freeze(each), images) - predict(graph, images)).mean((0, 2, 3))).max()
        for each in (post_training(placed, IMAGES), calibrate(placed, IMAGES))
    )
    assert fitted < 0.01 < 0.1 < nearest


@pytest.mark.parametrize("quantizer", ["abs_max", "lsq"])
def test_a_deep_network_keeps_its_float_deviation(monkeypatch, quantizer):
    net, x = Builder(), INPUT
    for _ in range(6):
        x = net.op("relu", net.conv(x, 8))
    graph = net.graph(x)
    placed = place_quantizers(graph, QuantSettings(layer_bits=("=W3",), weight_quantizer=quantizer))

    def deviation(each):
        return np.sqrt(predict(each, np.concatenate(IMAGES)).var((0, 2, 3)).sum())

    matched = deviation(freeze(post_training(placed, IMAGES))) / deviation(graph)
    monkeypatch.setattr(fitting, "_LARGEST_FACTOR", 1)
    least_squares = deviation(freeze(post_training(placed, IMAGES))) / deviation(graph)
    assert abs(matched - 1) < (1 - least_squares) / 2


@pytest.mark.parametrize("samples", [1, 24, 2**15])
def test_results_that_never_vary_are_shifted_and_not_scaled(samples):
    for values in np.random.default_rng(0).normal(size=(100, 1, 3, 1)).astype("f"):
        importance = np.where(values > 0, 1, 0.05).astype("f")
        arrays = (each.repeat(samples, axis=2) for each in (1.1 * values, values, importance))
        factor, shift = fitting._matching(*arrays)
        assert factor == 1
        np.testing.assert_allclose(shift, -0.1 * values, atol=1e-3)


def test_the_fit_spends_its_precision_where_the_relu_lets_results_through(monkeypatch):
    net = Builder()
    net.op("relu", net.conv(INPUT, 8, 3, pad=0, name="layer"))
    net.weights["layer.weight"][:] = np.abs(net.weights["layer.weight"])
    cut_off = net.rng.uniform(-8, -2, IMAGES.shape).astype("f")
    images = np.concatenate([IMAGES, cut_off], axis=1)
    placed = place_quantizers(net.graph(), QuantSettings(layer_bits=("layer=W3",)))
    weighted = error(post_training(placed, images), net.graph())
    monkeypatch.setattr(fitting, "_IF_FLAT", 1)
    assert weighted < 0.85 * error(post_training(placed, images), net.graph())


def test_trying_several_scales_loses_less_than_the_first_guess(monkeypatch):
    rng = np.random.default_rng(0)
    weight, inputs = (rng.normal(size=shape).astype("f") for shape in [(64, 1, 9), (64, 9, 500)])

    def loss():
        fit = rounding.fit_layer(weight, inputs.cumsum(1), np.zeros((64, 1, 500), "f"), 7)
        return np.linalg.norm((fit.integers * fit.scales - weight) @ inputs.cumsum(1))

    several = loss()
    monkeypatch.setattr(rounding, "_OPERATIONS", 0)
    assert several < 0.95 * loss()


def test_a_layer_too_wide_to_take_at_once_is_fitted_in_blocks(monkeypatch):
    rng = np.random.default_rng(0)
    inputs = (rng.normal(size=(1, 301, 40)) @ rng.normal(size=(1, 40, 4000))).astype("f")
    weight, change = rng.normal(size=(2, 1, 6, 301)).astype("f")
    monkeypatch.setattr(rounding, "_WIDEST", 80)
    monkeypatch.setattr(rounding, "_WIDEST_IF_COARSE", 160)

    fit = rounding.fit_layer(weight, inputs, 0.2 * change @ inputs, 7)

    wanted = weight + 0.2 * change
    scales = np.abs(wanted).max(2, keepdims=True) / 7
    fitted, nearest = (
        np.linalg.norm((each - wanted) @ inputs)
        for each in (fit.integers * fit.scales, np.rint(wanted / scales) * scales)
    )
    assert fitted < 0.5 * nearest


def test_drift_that_is_only_noise_is_not_fitted():
    rng = np.random.default_rng(0)
    weight, inputs, noise = (
        rng.normal(size=shape).astype("f") for shape in [(1, 8, 100), (1, 100, 200), (1, 8, 200)]
    )
    fit = rounding.fit_layer(weight, inputs, 10 * noise, 127)
    assert (fit.integers * fit.scales - weight).std() < 0.05


def test_dead_channels_shared_weights_and_a_single_image():
    net = Builder()
    x = net.op("relu", net.conv(INPUT, 8, name="first"))
    x = net.op("relu", net.conv(x, 8, groups=8, name="depthwise"))
    x = net.conv(net.op("relu", net.conv(x, 8, name="once")), 8, name="twice")
    net.nodes["twice"] = replace(net.nodes["twice"], params=net.nodes["once"].params)
    net.linear(net.op("reshape", net.op("adaptive_avg_pool", x, bins=(1, 1)), shape=(0, -1)), 4)
    net.weights["first.weight"][:2], net.weights["first.bias"][:2] = 0, [0, -1]
    net.weights["depthwise.weight"][3] = 0
    graph = net.graph()
    graph = graph.computing(graph.outputs)

    fitted = post_training(place_quantizers(graph, QuantSettings()), [IMAGES[0, :1]])

    np.testing.assert_array_equal(fitted.weights["once.weight"], graph.weights["once.weight"])
    wanted = predict(graph, IMAGES[0, :1])
    np.testing.assert_allclose(
        predict(freeze(fitted), IMAGES[0, :1]), wanted, atol=0.03 * np.abs(wanted).max()
    )


def test_memory_does_not_grow_with_the_images():
    net = Builder()
    net.conv(net.op("relu", net.conv(INPUT, 16, 1)), 2, 1)
    placed, peaks = place_quantizers(net.graph(), QuantSettings()), []
    for count in (4, 32):
        tracemalloc.start()
        post_training(placed, (net.rng.normal(size=(2, 3, 64, 64)).astype("f") for _ in range(count)))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize("steps", [["equalize"], ["fit"]])
def test_a_network_that_overflows_is_refused(steps):
    graph = every_kind()
    graph.weights["grouped.weight"][0] = np.inf
    with pytest.raises(UserError, match="not finite"):
        post_training(place_quantizers(graph, QuantSettings()), IMAGES, steps=steps)


def test_a_network_with_learned_queries_is_fitted():
    """A part that starts with their copies for each image has no tensor yet that tells the batch size."""
    net = Builder()
    queries = net.op("constant", params={"value": net.rng.normal(size=(1, 4, 8)).astype("f")})
    queries = net.op("expand", queries, shape=(BATCH, 4, 8))
    pixels = net.op("reshape", net.conv(net.conv(INPUT, 8), 8), shape=(0, 8, -1))
    net.linear(net.op("transpose", net.op("matmul", queries, pixels), perm=(0, 2, 1)), 5)
    graph = net.graph()
    fitted = post_training(place_quantizers(graph, QuantSettings()), list(IMAGES))
    assert error(fitted, graph) < 0.05
