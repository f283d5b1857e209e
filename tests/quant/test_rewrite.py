"""The rewritten training Program: it computes what ships, and changes only the ranges that it should."""

from dataclasses import replace

import numpy as np
import pytest
from support.graphs import Builder, interpret, predict
from support.training import training_step

from pdseg_quant import load_config
from pdseg_quant.graph.core import INPUT, Graph
from pdseg_quant.graph.freeze import dequantized, freeze, with_rounded_biases
from pdseg_quant.methods.calibration import calibrate
from pdseg_quant.programs.simulator import Simulator
from pdseg_quant.quant.learning import learned_ranges, with_fixed_ranges
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings

SIZES = {"TRAIN_CROP_SIZE": (16, 12), "EVAL_CROP_SIZE": (16, 12), "DATASET.NUM_CLASSES": 4}
W4A4 = QuantSettings(weight_bits=4, activation_bits=4)


def embedder(prefix="", seed=0):
    """A residual block with a layer that has no norm, and a head of 2-D tensors."""
    net = Builder(seed=seed)

    def op(kind, *inputs, **attrs):
        return net.op(kind, *inputs, name=f"{prefix}{kind}_{len(net.nodes)}", **attrs)

    image = op("add", INPUT, net.conv(INPUT, 3, name=f"{prefix}mix"))
    stem = op("relu", net.batch_norm(net.conv(image, 8, name=f"{prefix}stem"), f"{prefix}stem_norm"))
    inner = op("dropout", op("relu", net.conv(stem, 8, name=f"{prefix}inner")), rate=0.1)
    block = op("add", stem, net.conv(inner, 8, name=f"{prefix}outer"))
    pooled = op("reshape", op("adaptive_avg_pool", block, bins=(1, 1)), shape=(0, -1))
    hidden = net.batch_norm(net.linear(pooled, 8, name=f"{prefix}hidden"), f"{prefix}hidden_norm")
    net.linear(hidden, 4, name=f"{prefix}last")
    return net.graph(), net.sample


def as_if_trained(graph, images, settings):
    graph = calibrate(place_quantizers(graph, settings), [images])
    rng = np.random.default_rng(0)
    stretches = {  # a step may take one below zero
        key: (rng.uniform(0.7, 1.2, array.shape) * rng.choice([-1, 1], array.shape)).astype(np.float32)
        for key, array in graph.weights.items()
        if key.endswith("stretch")
    }
    return replace(graph, weights=graph.weights | stretches)


@pytest.mark.parametrize(
    "settings",
    [
        W4A4,
        replace(W4A4, activation_quantizer="pact", layer_bits=("inner=W2A3", "last=W3A5")),
        replace(W4A4, activation_quantizer="moving_average", weight_quantizer="abs_max"),
        replace(W4A4, scheme="legacy"),
    ],
)
def test_training_evaluation_and_the_frozen_graph_compute_the_same(settings):
    graph, images = embedder()
    trained = as_if_trained(graph, images, settings)
    frozen = freeze(trained)
    expected = predict(frozen, images)

    np.testing.assert_allclose(Simulator(trained)(images), expected, atol=1e-5)
    if settings.scheme != "legacy":  # which moves its ranges before it rounds
        (in_training,), _, _ = training_step(with_rounded_biases(trained), images)
        np.testing.assert_allclose(in_training, expected, atol=1e-5)
    assert np.abs(expected - predict(graph, images)).max() > 1e-2
    outer = frozen.by_name()["outer"]
    assert np.abs(frozen.param(outer, "weight")).max() == 7
    assert len(np.unique(interpret(frozen, images)[outer.inputs[0]])) <= 16
    assert dequantized(trained) == graph and dequantized(trained).weights.keys() == graph.weights.keys()


def test_ranges_are_learned_or_moved_until_they_are_fixed():
    graph, images = embedder()
    trained, cfg = as_if_trained(graph, images, W4A4), load_config(overrides=SIZES)
    learned = learned_ranges(trained, cfg)
    assert learned.keys() == {key for key in trained.weights if key.endswith("stretch")}
    assert {factor * cfg.SOLVER.LR for factor, _ in learned.values()} == {cfg.QUANT.RANGE_LR}

    (before,), gradients, ranges = training_step(trained, 2 * images, list(learned))
    assert all(gradient.any() and np.isfinite(gradient).all() for gradient in gradients)
    for node in trained.nodes:
        if key := node.params.get("range"):
            assert (ranges[key] == trained.weights[key]).all() == ("stretch" in node.params), key

    fixed = with_fixed_ranges(trained)
    (after,), _, ranges = training_step(fixed, 2 * images)
    assert not learned_ranges(fixed, cfg)
    assert all((array == trained.weights[key]).all() for key, array in ranges.items())
    np.testing.assert_array_equal(after, before)


def test_a_range_on_the_image_is_learned_through_ops_that_have_no_weights():
    net = Builder()
    net.conv(net.op("concat", net.pool("max_pool", INPUT, 3, 1, 1), INPUT, axis=1), 4)
    trained = as_if_trained(net.graph(), net.sample, QuantSettings(activation_quantizer="lsq"))
    _, gradients, _ = training_step(trained, net.sample, [key for key in trained.weights if "stretch" in key])
    assert gradients and all(gradient.any() for gradient in gradients)


def test_networks_that_share_the_image_do_not_read_each_others_quantizers():
    (teacher, images), (first, _), (second, _) = embedder("teacher."), embedder("a.", 1), embedder("b.", 2)
    students = [as_if_trained(first, images, W4A4), as_if_trained(second, 0.3 * images, W4A4)]
    students[1] = apart(students[1], f"{INPUT}.q")
    parts = [*students, teacher]
    merged = Graph(
        3,
        tuple(node for part in parts for node in part.nodes),
        tuple(part.outputs[0] for part in parts),
        {key: array for part in parts for key, array in part.weights.items()},
    )

    together, _, _ = training_step(merged, images)

    for part, result in zip(students, together, strict=False):
        np.testing.assert_array_equal(result, training_step(part, images)[0][0])
    np.testing.assert_allclose(together[-1], predict(teacher, images), atol=1e-5)


def apart(graph, name):
    """Rename the one node whose name and keys have no prefix."""
    own = graph.by_name()[name]
    renamed = replace(own, name=f"b.{name}", params={role: f"b.{key}" for role, key in own.params.items()})
    nodes = tuple(renamed if node is own else node.reading({name: renamed.name}) for node in graph.nodes)
    keys = {key: f"b.{key}" for key in own.params.values()}
    return replace(graph, nodes=nodes, weights={keys.get(k, k): v for k, v in graph.weights.items()})
