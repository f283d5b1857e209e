"""The quantizer ops, run by the Executor, against their formulas in NumPy."""

import numpy as np
import pytest
from support.graphs import Builder

from pdseg_quant import paddle_api
from pdseg_quant.graph.core import INPUT, Graph, Node
from pdseg_quant.paddle_api import paddle
from pdseg_quant.programs.calibration import calibrate
from pdseg_quant.programs.session import Session
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.quantizers import quantize_activation
from pdseg_quant.quant.settings import QuantSettings


def value_and_gradient(function, x, upstream):
    program = paddle_api.new_program()
    with paddle_api.building(program):
        value = paddle.static.data("x", x.shape)
        value.stop_gradient = False
        result = function(value)
        (gradient,) = paddle.static.gradients((result * paddle.assign(upstream)).sum(), [value])
    return Session().run(program, {"x": x}, [result, gradient])


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("signed", [True, False])
def test_activations_round_half_to_even_saturate_and_pass_the_gradient(bits, signed):
    low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1)
    scale = 0.25  # a power of two, so that the halves are exact ties
    steps = np.arange(low - 3 if signed else 0, high + 3, 0.125)
    x = (steps * scale).astype(np.float32)
    upstream = np.random.default_rng(0).normal(size=x.shape).astype(np.float32)
    node = Node("q", "quantize", (INPUT,), {"bits": bits, "signed": signed})

    result, gradient = value_and_gradient(
        lambda value: quantize_activation(value, paddle.full([1], high * scale), node), x, upstream
    )

    np.testing.assert_allclose(result, np.clip(np.rint(steps), low, high) * scale, atol=1e-5)
    np.testing.assert_array_equal(gradient, upstream)


@pytest.mark.parametrize("bits", [4, 7, 8])
@pytest.mark.parametrize(("shape", "axis"), [((6, 4, 3, 3), 0), ((4, 6, 2, 2), 1), ((9, 6), 1)])
def test_weights_round_by_channel_and_pass_the_gradient(bits, shape, axis):
    rng = np.random.default_rng(bits)
    spread = np.logspace(-6, 2, 6).reshape([-1 if each == axis else 1 for each in range(len(shape))])
    weight, upstream = (rng.normal(size=shape) * spread).astype("f"), rng.normal(size=shape).astype("f")
    others = tuple(each for each in range(len(shape)) if each != axis)
    scale = np.abs(weight).max(others, keepdims=True).astype(float) / (2 ** (bits - 1) - 1)

    result, gradient = value_and_gradient(
        lambda w: paddle_api.round_channels(w, bits, axis), weight, upstream
    )

    np.testing.assert_allclose(result, np.rint(weight / scale) * scale, rtol=1e-5)
    np.testing.assert_array_equal(gradient, upstream)


def test_a_range_is_the_weighted_mean_of_the_batch_peaks():
    attrs = {"bits": 8, "signed": True, "inherited": False, "moving_rate": 0.9, "adapts_first": False}
    node = Node("q", "quantize", (INPUT,), attrs, {"range": "r", "seen": "n"})
    graph = Graph(1, (node,), ("q",), {"r": np.float32([123]), "n": np.float32([0])})
    peaks = np.array([2.0, -7.0, 1.0, 4.0])

    calibrated = calibrate(graph, (np.float32([[[[0.5, peak]]]]) for peak in peaks))

    expected = np.average(np.abs(peaks), weights=0.9 ** np.arange(3, -1, -1))
    assert calibrated.weights["r"].item() == pytest.approx(expected, rel=1e-6)


def test_calibration_gives_statistics_only_to_norms_that_have_none():
    net = Builder()
    net.conv(net.batch_norm(net.batch_norm(INPUT, "fresh"), "learnt"), 2)
    net.weights["fresh.mean"][:], net.weights["fresh.variance"][:] = 0, 1
    graph, images = place_quantizers(net.graph(), QuantSettings()), 3 * net.sample + 2

    weights = calibrate(graph, [images, images], batch_statistics=True).weights

    np.testing.assert_allclose(weights["fresh.mean"], images.mean((0, 2, 3)), rtol=1e-4)
    np.testing.assert_allclose(weights["fresh.variance"], images.var((0, 2, 3)), rtol=1e-4)
    np.testing.assert_array_equal(weights["learnt.mean"], graph.weights["learnt.mean"])
