"""Turning the streams between layers, judged by the NumPy interpreter."""

from dataclasses import replace

import numpy as np
import pytest
from support.graphs import Builder, interpret, predict

from pdseg_quant.graph.core import INPUT
from pdseg_quant.graph.freeze import dequantized, freeze
from pdseg_quant.methods.post_training import post_training
from pdseg_quant.methods.rotation import rotate
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings

*IMAGES, OTHERS = np.random.default_rng(0).normal(size=(5, 8, 3, 12, 16)).astype("f")
WIDTH = 24


def stem(net):
    return net.op("relu", net.conv(INPUT, 48, name="stem"))


def bottlenecks():
    net = Builder()
    x = net.conv(stem(net), WIDTH, 1, name="project")
    wide = net.op("relu", net.conv(x, 48, 1, name="expand"))
    x = net.op("add", x, net.batch_norm(net.conv(wide, WIDTH, 1, bias=False, name="normed"), "norm"))
    net.conv(net.op("relu", net.conv(x, 48, 1, name="head")), 8, 1)
    return net.graph()


def pyramid():
    """Each operator that a stream may pass, and each kind of layer at both of its ends."""
    net = Builder()
    fine = stem(net)
    coarse = net.pool("max_pool", fine)
    lateral = net.batch_norm(net.conv(fine, WIDTH, name="lateral"), "norm")
    pooled = net.op("adaptive_avg_pool", net.conv(coarse, WIDTH, 1, name="context"), bins=(2, 2))
    x = net.op("add", lateral, net.resize(pooled, like=fine))
    x = net.op("dropout", net.op("add", x, net.conv_transpose(coarse, WIDTH, name="up")), rate=0.1)
    back = net.conv_transpose(net.pool("avg_pool", x, exclusive=True), 8, name="back")
    net.conv(net.op("concat", back, net.conv(x, 8, name="smooth"), axis=1), 8, 1)
    return net.graph()


def placed(graph, bits=4, **settings):
    return place_quantizers(graph, QuantSettings(weight_bits=bits, **settings))


def turned_layers(graph, **settings):
    """After checking that the function stays."""
    turned = rotate(placed(graph, **settings), IMAGES)
    after, before = interpret(dequantized(turned), OTHERS), interpret(graph, OTHERS)
    for name in graph.outputs:
        np.testing.assert_allclose(after[name], before[name], atol=1e-4)
    keys = {node.name: node.params["weight"] for node in graph.nodes if "weight" in node.params}
    return {name for name, key in keys.items() if not np.array_equal(turned.weights[key], graph.weights[key])}


@pytest.mark.parametrize(
    ("network", "layers"),
    [(bottlenecks, "project expand normed head"), (pyramid, "lateral context up back smooth")],
)
def test_a_stream_turns_and_the_function_stays(network, layers):
    assert turned_layers(network()) == set(layers.split())


@pytest.mark.parametrize(("target", "layers"), [("x86", "project expand normed head"), ("arm", "")])
def test_weights_turn_unless_they_have_all_eight_bits(target, layers):
    assert turned_layers(bottlenecks(), bits=8, target_name=target) == set(layers.split())


BARRIERS = {
    "relu": lambda net, x: net.op("relu", x),
    "max_pool": lambda net, x: net.pool("max_pool", x),
    "depthwise": lambda net, x: net.op("relu", net.conv(x, WIDTH, groups=WIDTH)),
    "gate": lambda net, x: net.op("mul", x, net.op("sigmoid", net.conv(x, WIDTH, 1))),
    "broadcast": lambda net, x: net.op("add", x, net.conv("stem", 1, 1)),
    "constant": lambda net, x: net.op("add", x, net.op("constant", params={"value": np.ones(1, "f")})),
    "two_norms": lambda net, x: net.batch_norm(net.batch_norm(x)),
    "norm_after_add": lambda net, x: net.batch_norm(net.op("add", x, x)),
}


@pytest.mark.parametrize("barrier", BARRIERS)
def test_nothing_turns_through_what_treats_channels_apart(barrier):
    net = Builder()
    x = BARRIERS[barrier](net, net.conv(stem(net), WIDTH, 1))
    net.conv(net.op("relu", net.conv(x, 8, 1)), 8, 1)
    assert not turned_layers(net.graph())


def test_neither_the_image_nor_an_output_nor_a_shared_weight_turns():
    net = Builder()
    net.conv(net.op("relu", net.conv(net.op("add", INPUT, net.conv(stem(net), 3, 1)), 8, 1)), 8, 1)
    graph = bottlenecks()
    shared = (
        replace(n, params=graph.by_name()["expand"].params) if n.name == "head" else n for n in graph.nodes
    )

    assert not turned_layers(net.graph())
    assert not turned_layers(replace(graph, outputs=(*graph.outputs, "norm")))
    assert not turned_layers(replace(graph, nodes=tuple(shared)))


def test_dead_channels_and_layers_turn_too():
    graph = bottlenecks()
    for key in ("expand.weight", "norm.scale"):
        graph.weights[key][:3] = 0
    assert turned_layers(graph) == {"project", "expand", "normed", "head"}
    graph.weights["normed.weight"][:] = 0
    assert turned_layers(graph) == {"project", "expand", "head"}


def test_a_turned_norm_has_the_statistics_that_training_will_find():
    graph, images = bottlenecks(), np.concatenate(IMAGES)
    read = interpret(graph, images)["normed"]
    graph.weights["norm.mean"], graph.weights["norm.variance"] = (
        each(read, axis=(0, 2, 3)).astype("f") for each in (np.mean, np.var)
    )
    graph.weights["norm.scale"] *= 30

    turned = dequantized(rotate(placed(graph), IMAGES))

    read = interpret(turned, images)["normed"]
    np.testing.assert_allclose(turned.weights["norm.mean"], read.mean(axis=(0, 2, 3)), atol=1e-4)
    np.testing.assert_allclose(turned.weights["norm.variance"], read.var(axis=(0, 2, 3)), rtol=1e-3)
    sizes = (np.linalg.norm(each.weights["normed.weight"]) for each in (turned, graph))
    assert next(sizes) == pytest.approx(next(sizes), rel=1e-4)


def test_turned_weights_round_better_than_gaussian_ones_can():
    """The best uniform grid of 15 values leaves 1.29% of a Gaussian's variance (Max, 1960)."""
    graph = bottlenecks()
    turned = rotate(placed(graph), IMAGES)
    for name in ("project", "expand", "normed", "head"):
        rows = turned.weights[f"{name}.weight"][..., 0, 0]
        steps = np.abs(rows).max(axis=1, keepdims=True) / 7
        assert (np.rint(rows / steps) * steps - rows).var() < 0.008 * rows.var()


def test_post_training_comes_nearer_to_float_for_it():
    graph = bottlenecks()
    wanted = predict(graph, OTHERS)
    turned, plain = (
        (predict(freeze(post_training(placed(graph, 3), IMAGES, steps=steps)), OTHERS) - wanted).std()
        for steps in (["equalize", "fit"], ["fit"])
    )
    assert turned < 0.85 * plain
