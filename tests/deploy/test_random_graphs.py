"""Random networks, quantized by the real placement: ONNX Runtime must compute what training simulates."""

import math
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.graphs import Builder
from support.op_graphs import SIZE, written

from pdseg_quant.graph.core import INPUT
from pdseg_quant.graph.freeze import dequantized, freeze
from pdseg_quant.methods import equalization
from pdseg_quant.methods.calibration import calibrate
from pdseg_quant.programs.simulator import Simulator
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings


def channels(net, x):
    return net.tensors[x].shape[1]


def conv(net, x, draw, filters=None, **fixed):
    free = {"kernel": draw(st.sampled_from([1, 3, 5])), "dilation": draw(st.integers(1, 2))}
    x = net.conv(x, filters or draw(st.integers(3, 9)), bias=draw(st.booleans()), **free | fixed)
    x = net.batch_norm(x) if draw(st.booleans()) else x
    activation = draw(st.sampled_from([None, "relu", "relu6", "hard_swish", "silu"]))
    if activation == "silu":
        return net.op("mul", x, net.op("sigmoid", x))
    return net.op(activation, x) if activation else x


def strided(net, x, draw):
    return conv(net, x, draw, stride=2)


def depthwise(net, x, draw):
    return conv(net, x, draw, channels(net, x), groups=channels(net, x))


def residual(net, x, draw):
    return net.op("add", x, conv(net, x, draw, channels(net, x)))


def gated(net, x, draw):
    squeezed = net.op("adaptive_avg_pool", x, bins=(1, 1))
    return net.op("mul", x, net.op("sigmoid", net.conv(squeezed, channels(net, x), kernel=1)))


def pooled(net, x, draw):
    kind, attrs = draw(st.sampled_from([("max_pool", {}), ("avg_pool", {"exclusive": True})]))
    return net.pool(kind, x, 3, 2, 1, **attrs)


def pyramid(net, x, draw):
    bins = draw(st.integers(1, 6))
    coarse = conv(net, net.op("adaptive_avg_pool", x, bins=(bins, bins)), draw, kernel=1)
    return net.op("concat", x, net.resize(coarse, align_corners=draw(st.booleans()), like=x), axis=1)


def upsampled(net, x, draw):
    return net.op("relu", net.conv_transpose(x, 4))


BLOCKS = (conv, strided, depthwise, residual, gated, pooled, pyramid, upsampled)


def random_network(draw):
    net = Builder(size=SIZE, seed=draw(st.integers(0, 99)))
    x = conv(net, INPUT, draw, stride=draw(st.integers(1, 2)))
    for block in draw(st.lists(st.sampled_from(BLOCKS), min_size=1, max_size=4)):
        x = block(net, x, draw)
    net.resize(net.conv(x, 5, kernel=1), like=INPUT)
    return net


def with_every_gain(placed, images, full_integer=False):
    with patch.multiple(equalization, _PRICE=-math.inf, _GATE_PRICE=-math.inf):
        equalizer = equalization.Equalizer(placed, [images], SIZE, full_integer=full_integer)
    return calibrate(equalizer.balanced(), [images])


def errors_of(net, scheme):
    """Of the file against the simulation, and the step of an 8-bit output."""
    trained = calibrate(place_quantizers(net.graph(), scheme), [net.sample])
    expected = Simulator(trained)(net.sample)
    with TemporaryDirectory() as folder:
        (runtime,) = written(freeze(trained), "onnx", Path(folder))
        return np.abs(runtime.load(1)(net.sample) - expected), np.abs(expected).max() / 127


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_onnx_runtime_matches_the_simulation(data):
    draw, net = data.draw, random_network(data.draw)
    # Full-range weights, which the legacy scheme has at 8 bits, are right only on CPUs with VNNI.
    scheme = QuantSettings(scheme=draw(st.sampled_from(["integer", "legacy"])), layer_bits=("=W7",))
    errors, step = errors_of(net, scheme)
    # A value that lies on a tie may round either way, and nudge those that are computed from it.
    assert errors.mean() < step / 10
    assert errors.max() < 4 * step


@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_onnx_runtime_matches_the_simulation_at_any_bits(data):
    net = random_network(data.draw)
    weights, activations = (data.draw(st.integers(2, 7)) for _ in range(2))
    errors, step = errors_of(net, QuantSettings(layer_bits=(f"=W{weights}A{activations}",)))
    assert np.mean(errors < step / 10) > 0.9  # on a coarse grid, one tie moves many values far


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_gains_keep_the_function_and_both_runtimes_compute_them(data):
    net = random_network(data.draw)
    placed = place_quantizers(net.graph(), QuantSettings(layer_bits=("=W7",)))
    trained = with_every_gain(placed, net.sample)
    exact, expected = net.tensors[net.graph().outputs[0]], Simulator(trained)(net.sample)
    np.testing.assert_allclose(Simulator(dequantized(trained))(net.sample), exact, atol=1e-3 * exact.std())
    for name in ("onnx", "openvino"):
        with TemporaryDirectory() as folder:
            (runtime,) = written(freeze(trained), name, Path(folder))
            errors = np.abs(runtime.load(1)(net.sample) - expected)
        assert errors.mean() < np.abs(expected).max() / 127 / 2  # half a step: OpenVINO breaks ties otherwise


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_the_gains_of_gates_keep_the_function_and_litert_computes_them(data):
    pytest.importorskip("ai_edge_litert")
    net, scheme = random_network(data.draw), QuantSettings(target_name="litert")
    placed = place_quantizers(net.graph(), scheme)
    trained = with_every_gain(placed, net.sample, full_integer=True)
    exact, expected = net.tensors[net.graph().outputs[0]], Simulator(trained)(net.sample)
    np.testing.assert_allclose(Simulator(dequantized(trained))(net.sample), exact, atol=1e-3 * exact.std())
    assert place_quantizers(dequantized(trained), scheme).nodes == trained.nodes
    with TemporaryDirectory() as folder:
        (runtime,) = written(freeze(trained), "litert", Path(folder), QUANT__TARGET="litert")
        errors = np.abs(runtime.load(1)(net.sample) - expected)
    assert errors.mean() < np.abs(expected).max() / 127 / 2
