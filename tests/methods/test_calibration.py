"""Calibration, against the same choices made directly on all the values."""

import numpy as np
import pytest
from support.graphs import Builder, predict

from pdseg_quant.graph.core import INPUT
from pdseg_quant.graph.freeze import freeze
from pdseg_quant.methods.calibration import calibrate
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings

LONG_TAILED = np.random.default_rng(0).laplace(size=(4, 2, 3, 40, 40)).astype(np.float32)


def one_layer(bits="W4A4", signed=True):
    net = Builder()
    net.conv(INPUT if signed else net.op("relu", INPUT), 6, 5, name="layer")
    return place_quantizers(net.graph(), QuantSettings(layer_bits=(f"layer={bits}",)))


def input_grid(graph):
    nodes = graph.by_name()
    return graph.grid(nodes[nodes["layer"].inputs[0]])


def squared_error(values, scale, low, high):
    return ((np.rint(values / scale).clip(low, high) * scale - values) ** 2).sum()


def test_average_minmax_and_percentile():
    peaks = np.abs(LONG_TAILED).max((1, 2, 3, 4))
    average = np.average(peaks, weights=0.9 ** np.arange(3, -1, -1))
    for graph, method, expected, tolerance in [
        (one_layer("W8A8"), "auto", average, 1e-6),
        (one_layer(), "average", average, 1e-6),
        (one_layer(), "minmax", peaks.max(), 1e-6),
        (one_layer(), "percentile", np.percentile(np.abs(LONG_TAILED), 99), 1e-2),
    ]:
        grid = input_grid(calibrate(graph, iter(LONG_TAILED), method=method, percentile=99))
        assert grid.scale * grid.high == pytest.approx(expected, rel=tolerance)


@pytest.mark.parametrize(("bits", "signed"), [("W2A2", True), ("W4A4", False), ("W6A6", True)])
def test_mse_finds_the_ranges_that_lose_least(bits, signed):
    graph = calibrate(one_layer(bits, signed), iter(LONG_TAILED))

    grid, values = input_grid(graph), LONG_TAILED if signed else LONG_TAILED.clip(min=0)
    scales = np.linspace(0.05, 1, 96) * np.abs(values).max() / grid.high
    least = min(squared_error(values, scale, grid.low, grid.high) for scale in scales)
    assert squared_error(values, grid.scale, grid.low, grid.high) < 1.02 * least

    layer, limit = graph.by_name()["layer"], 2 ** (int(bits[1]) - 1) - 1
    if limit < 31:  # finer grids have lucky ranges that only a finer search finds
        for channel, peak in zip(graph.param(layer, "weight"), graph.peak(layer), strict=True):
            scales = np.linspace(0.05, 1, 96) * np.abs(channel).max() / limit
            least = min(squared_error(channel, scale, -limit, limit) for scale in scales)
            assert squared_error(channel, peak / limit, -limit, limit) < 1.15 * least


SATURATING = {
    "add and ReLU": lambda net, x: net.op("relu", net.op("add", x, net.op("relu", net.conv(INPUT, 4, 1)))),
    "SiLU": lambda net, x: net.op("mul", x, net.op("sigmoid", x)),
    "sigmoid": lambda net, x: net.op("sigmoid", x),
    "hard-sigmoid": lambda net, x: net.op("hard_sigmoid", x, slope=0.2, offset=0.5),
}


@pytest.mark.parametrize("reader", SATURATING)
def test_mse_spends_no_range_on_values_that_the_next_node_cannot_tell_apart(reader):
    net = Builder()
    net.conv(SATURATING[reader](net, net.conv(INPUT, 4, 1, name="layer")), 4, 1)
    net.weights["layer.bias"][0] = -300
    graph, images = net.graph(), LONG_TAILED[0]
    placed = place_quantizers(graph, QuantSettings())
    ours, whole = (
        (
            predict(freeze(calibrate(placed, LONG_TAILED, method=method)), images) - predict(graph, images)
        ).std()
        for method in ("mse", "minmax")
    )
    assert ours < whole / 5


@pytest.mark.parametrize(("classes", "clipped"), [(1, True), (3, False)])
def test_mse_keeps_the_order_of_classes_under_a_final_sigmoid(classes, clipped):
    net = Builder()
    net.op("sigmoid", net.conv(INPUT, classes, 1, name="layer"))
    net.weights["layer.weight"] *= 30
    graph = calibrate(place_quantizers(net.graph(), QuantSettings()), LONG_TAILED, method="mse")
    assert (graph.peak(graph.readers()["layer"][0]) < 9) == clipped


def test_mse_keeps_the_values_that_another_reader_needs():
    net = Builder()
    x = net.conv(INPUT, 4, 1, name="layer")
    net.conv(net.op("concat", net.op("sigmoid", x), x, axis=1), 4, 1)
    net.weights["layer.bias"][0] = -300
    graph = calibrate(place_quantizers(net.graph(), QuantSettings()), LONG_TAILED, method="mse")
    assert graph.peak(graph.readers()["layer"][0]) > 290


@pytest.mark.parametrize("method", ["average", "minmax", "percentile", "mse"])
def test_a_tensor_that_is_always_zero_gets_a_usable_scale(method):
    graph = calibrate(one_layer(signed=False), [-np.abs(LONG_TAILED[0])], method=method)
    assert 0 < input_grid(graph).scale < 1e-3


def test_calibration_gives_statistics_only_to_norms_that_have_none_and_only_if_asked():
    net = Builder()
    net.conv(net.batch_norm(net.batch_norm(INPUT, "fresh"), "learnt"), 2)
    net.weights["fresh.mean"][:], net.weights["fresh.variance"][:] = 0, 1
    graph, images = place_quantizers(net.graph(), QuantSettings()), 3 * net.sample + 2

    weights = calibrate(graph, [images, images], batch_statistics=True).weights

    np.testing.assert_allclose(weights["fresh.mean"], images.mean((0, 2, 3)), rtol=1e-4)
    np.testing.assert_allclose(weights["fresh.variance"], images.var((0, 2, 3)), rtol=1e-4)
    np.testing.assert_array_equal(weights["learnt.mean"], graph.weights["learnt.mean"])
    assert not calibrate(graph, [images]).weights["fresh.mean"].any()


@pytest.mark.parametrize(
    ("side", "limit", "activation", "widened"),
    [
        (6, np.inf, "relu", True),
        (40, np.inf, "relu", False),
        (6, 2, "relu", False),
        (6, np.inf, "relu6", False),
    ],
)
def test_a_small_map_gets_room_for_other_images_unless_it_has_a_limit(side, limit, activation, widened):
    net = Builder()
    net.conv(net.op(activation, INPUT), 6, name="layer")
    graph, images = place_quantizers(net.graph(), QuantSettings()), LONG_TAILED[..., :side, :side]
    automatic, least_error = (
        input_grid(calibrate(graph, images.clip(max=limit), method=method, plain=False)).scale
        for method in ("auto", "mse")
    )
    assert 1.05 < automatic / least_error < 1.5 if widened else automatic == least_error
