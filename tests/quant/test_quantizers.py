"""The quantizer ops, run by the Executor, against their formulas in NumPy."""

import numpy as np
import pytest

from pdseg_quant import paddle_api
from pdseg_quant.graph.core import INPUT, Node
from pdseg_quant.paddle_api import paddle
from pdseg_quant.programs.quantization.quantizers import learn_activation, learn_weight, quantize_activation
from pdseg_quant.programs.session import Session


def value_and_gradient(function, upstream, *arrays):
    program, feed = paddle_api.new_program(), {f"x{index}": array for index, array in enumerate(arrays)}
    with paddle_api.building(program):
        values = [paddle.static.data(name, array.shape) for name, array in feed.items()]
        for value in values:
            value.stop_gradient = False
        result = function(*values)
        gradients = paddle.static.gradients((result * paddle.assign(upstream)).sum(), values)
    return Session().run(program, feed, [result, *gradients])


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
        lambda value: quantize_activation(value, paddle.full([1], high * scale), node), upstream, x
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
        lambda w: paddle_api.round_channels(w, bits, axis), upstream, weight
    )

    np.testing.assert_allclose(result, np.rint(weight / scale) * scale, rtol=1e-5)
    np.testing.assert_array_equal(gradient, upstream)


@pytest.mark.parametrize("method", ["pact", "lsq"])
@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("signed", [True, False])
def test_learned_activations_have_the_gradients_of_their_papers(method, bits, signed):
    low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1)
    rng, peak = np.random.default_rng(bits), 1.7
    x, upstream = rng.normal(0, 2, (2, 500)).astype(np.float32)
    x = x if signed else np.abs(x)
    node = Node("q", "quantize", (INPUT,), {"bits": bits, "signed": signed, "learned_by": method})

    result, by_x, by_peak = value_and_gradient(
        lambda value, end: learn_activation(value, end, node), upstream, x, np.float32([peak])
    )

    steps = x.astype(float) / (peak / high)
    inside, integers = (low < steps) & (steps < high), np.rint(steps).clip(low, high)
    by_step = np.where(inside, integers - steps if method == "lsq" else 0, integers)
    np.testing.assert_allclose(result, integers * peak / high, atol=1e-5)
    np.testing.assert_allclose(by_x, upstream * inside, rtol=1e-5)
    np.testing.assert_allclose(by_peak, upstream @ by_step / high, atol=1e-4)
    assert 0.2 < inside.mean() < 0.8


@pytest.mark.parametrize(
    ("op", "shape", "bits"),
    [("conv", (6, 4, 3, 3), 4), ("conv_transpose", (4, 6, 2, 2), 2), ("linear", (9, 6), 3)],
)
def test_learned_weight_ranges_have_the_gradients_of_lsq(op, shape, bits):
    rng, limit = np.random.default_rng(bits), 2 ** (bits - 1) - 1
    weight, upstream = rng.normal(size=(2, *shape)).astype(np.float32)
    peaks = rng.uniform(0.5, 2, 6).astype(np.float32)
    layer = Node("layer", op, (INPUT,), {"weight_bits": bits})

    result, by_weight, by_peaks = value_and_gradient(
        lambda value, ends: learn_weight(value, ends, layer), upstream, weight, peaks
    )

    others = tuple(axis for axis, side in enumerate(shape) if side != 6)
    scale = np.expand_dims(peaks.astype(float), others) / limit
    steps = weight / scale
    inside, integers = np.abs(steps) < limit, np.rint(steps).clip(-limit, limit)
    by_step = np.where(inside, integers - steps, integers)
    np.testing.assert_allclose(result, integers * scale, atol=1e-6)
    np.testing.assert_allclose(by_weight, upstream * inside, rtol=1e-5)
    np.testing.assert_allclose(by_peaks, (upstream * by_step).sum(others) / limit, atol=1e-5)
