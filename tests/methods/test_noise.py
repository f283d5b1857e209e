"""The model of rounding noise that chooses equalization's factors, against errors that are really made."""

from dataclasses import replace

import numpy as np
import pytest
from support.graphs import Builder, interpret, predict, with_opaque_hard_swish

from pdseg_quant.graph.core import INPUT
from pdseg_quant.graph.freeze import freeze
from pdseg_quant.methods.noise import Noise, activation_noise, least_noise_factors, total_noise, weight_noise
from pdseg_quant.methods.post_training import post_training
from pdseg_quant.methods.statistics import Influence, collect
from pdseg_quant.programs.simulator import Simulator
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings

*IMAGES, OTHERS = np.random.default_rng(0).normal(size=(9, 8, 3, 12, 16)).astype("f")
CHANNELS = np.arange(16)


def two_layers():
    net = Builder()
    net.conv(net.op("relu", net.conv(INPUT, 16, name="first"), name="inner"), 8, name="second")
    net.weights["first.weight"] *= np.geomspace(0.2, 5, 16, dtype="f").reshape(-1, 1, 1, 1)
    return net.graph()


def influences(graph, *names):
    found = [Influence(name, -3) for name in names]
    collect(graph, IMAGES, found, "cpu")
    return found


def share_of_variance(found, graph):
    wanted = predict(graph, OTHERS)
    return np.square(found - wanted).mean() / wanted.var()


def test_the_noise_of_an_activation_is_near_that_of_rounding_it():
    graph = two_layers()
    placed, (inner,) = place_quantizers(graph, QuantSettings()), influences(graph, "inner")
    peaks = interpret(graph, OTHERS)["inner"].max(axis=(0, 2, 3))
    quantizer = placed.by_name()["inner.q"]
    only = replace(placed, nodes=tuple(n.without_attrs("weight_bits") for n in placed.nodes))
    only = only.without(n.name for n in only.nodes if n.op == "quantize" and n.name != quantizer.name)
    only = only.taking({quantizer.params["range"]: peaks.max(keepdims=True)})

    predicted = total_noise([activation_noise(quantizer, CHANNELS, peaks, inner.energies)], np.ones(16))

    assert predicted == pytest.approx(share_of_variance(predict(only, OTHERS), graph), rel=0.4)


def test_the_noise_of_a_layer_is_a_few_times_that_of_rounding_its_weights_at_most():
    graph = two_layers()
    placed = place_quantizers(graph, QuantSettings(layer_bits=("second=W5",)))
    (inner, result), weight = influences(graph, "inner", "second"), graph.weights["second.weight"]
    steps = np.abs(weight).max(axis=(1, 2, 3), keepdims=True) / 15
    found = predict(graph.taking({"second.weight": np.rint(weight / steps) * steps}), OTHERS)
    found -= (found - predict(graph, OTHERS)).mean(axis=(0, 2, 3), keepdims=True)  # as bias correction does

    noise = weight_noise(placed, placed.by_name()["second"], CHANNELS, inner.variances, result.energies)

    assert 1 < total_noise([noise], np.ones(16)) / share_of_variance(found, graph) < 4


@pytest.mark.parametrize("seed", range(5))
def test_no_other_factors_give_much_less_noise(seed):
    rng = np.random.default_rng(seed)
    noises = [
        Noise(CHANNELS.reshape(groups, -1), *rng.lognormal(0, 2, (2, groups, 16 // groups)), power)
        for groups, power in [(1, -1), (1, -1), (1, 1), (2, 1)]
    ]
    lowest, highest = np.full(16, 1e-6), np.full(16, 1e6)
    lowest[0] = highest[0] = 1

    factors = least_noise_factors(noises, lowest, highest)

    others = factors * rng.lognormal(0, 0.1, (300, 16))
    assert factors[0] == 1
    assert total_noise(noises, factors) < 1.03 * min(total_noise(noises, each) for each in others)
    assert total_noise(noises, factors) < 0.7 * total_noise(noises, np.ones(16))


def test_of_two_small_channels_only_that_which_the_output_depends_on_grows():
    net = Builder()
    x = net.op("relu", net.conv(INPUT, 16, bias=False, name="first"))
    net.conv(net.op("relu", net.conv(x, 16, groups=16, name="depthwise")), 8)
    net.weights["first.weight"][:2] /= 100
    net.weights["depthwise.weight"][0] *= 100
    net.weights["depthwise.weight"][1] /= 100
    graph = net.graph()

    equalized = post_training(place_quantizers(graph, QuantSettings()), IMAGES, steps=["equalize"])

    growth = np.linalg.norm(equalized.weights["first.weight"].reshape(16, -1), axis=1)
    growth /= np.linalg.norm(graph.weights["first.weight"].reshape(16, -1), axis=1)
    assert growth[0] > 50 and growth[1] < 2


@pytest.mark.parametrize("ending", ["opaque", "faint output"])
def test_channels_are_equalized_on_the_way_to_any_output(ending):
    net = Builder()
    x = net.conv(net.op("relu", net.conv(INPUT, 8, name="first")), 8, bias=False, name="second")
    last, other = net.conv(net.op("hard_swish", x, name="swish"), 4), net.conv(INPUT, 4)
    net.weights["first.weight"][1] *= 1000
    net.weights["second.weight"][:, 1] /= 1000
    net.weights["second.weight"] *= 1 if ending == "opaque" else 1e-4
    graph = with_opaque_hard_swish(net.graph(last)) if ending == "opaque" else net.graph(x, other)

    equalized = post_training(place_quantizers(graph, QuantSettings()), IMAGES, steps=["equalize"])

    wanted = Simulator(graph)(OTHERS)
    assert (Simulator(freeze(equalized))(OTHERS) - wanted).std() < 0.1 * wanted.std()
