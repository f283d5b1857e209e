"""The oracle for a pruned Graph is the whole one with the removed filters' readers masked, run in NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from support.graphs import Builder, interpret, predict
from support.networks import model_config
from support.op_graphs import NETWORKS, SIZE, Net, residual

from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import INPUT, OUTPUT_CHANNEL_AXIS, WEIGHTED_OPS
from pdseg_quant.graph.flops import flops
from pdseg_quant.graph.pruning.widths import prune
from pdseg_quant.importing.tracing import trace_model
from pdseg_quant.methods.pruning import prune_on_images

IMAGES = np.random.default_rng(1).normal(size=(8, 3, *SIZE[::-1])).astype(np.float32)


def pruned(graph, criterion="fpgm", batches=(), **share):
    def run(changed, images, names):
        tensors = interpret(replace(graph, weights=graph.weights | changed), images)
        return {name: tensors[name] for name in names}

    return prune(graph, criterion, SIZE, run, batches, **share)


def widths(graph):
    layers = (node for node in graph.nodes if node.op in WEIGHTED_OPS)
    return {node.name: graph.param(node, "weight").shape[OUTPUT_CHANNEL_AXIS[node.op]] for node in layers}


def assert_equals_masked(whole, narrow):
    """Finds what was removed from the weights alone: each layer keeps a block of its own, unchanged."""
    weights = dict(whole.weights)
    for node in whole.nodes:
        if node.op in WEIGHTED_OPS and node.attrs.get("groups", 1) == 1:
            key, axis = node.params["weight"], 1 - OUTPUT_CHANNEL_AXIS[node.op]
            survives = np.isin(whole.weights[key], narrow.weights[key])
            by_input = np.moveaxis(survives, axis, 0).reshape(survives.shape[axis], -1).sum(1)
            removed = np.argsort(-by_input)[narrow.weights[key].shape[axis] :]
            weights[key] = whole.weights[key].copy()
            np.moveaxis(weights[key], axis, 0)[removed] = 0
    expected, masked = predict(whole, IMAGES[:1]), predict(replace(whole, weights=weights), IMAGES[:1])
    np.testing.assert_allclose(
        predict(narrow, IMAGES[:1]), masked, rtol=1e-6, atol=1e-9 * np.abs(masked).max()
    )
    assert np.abs(masked - expected).max() > 1e-4 * np.abs(expected).max()
    assert narrow.weights.keys() == whole.weights.keys()


def block(net, x, filters, name=None, **settings):
    return net.op("relu", net.batch_norm(net.conv(x, filters, name=name, **settings)))


def added(net):
    x = block(net, INPUT, 16, "stem")
    x = net.op("add", x, net.conv(block(net, x, 32, "inner"), 16, name="outer"))
    net.conv(x, 5, name="last")
    return {"stem": 8, "inner": 16, "outer": 8, "last": 5}


def joined_then_added(net):
    left, right = block(net, INPUT, 8, "left"), block(net, INPUT, 16, "right")
    x = net.op("add", net.op("concat", left, INPUT, right, axis=1), net.conv(left, 27, name="across"))
    net.conv_transpose(net.conv_transpose(x, 8, name="up"), 5, name="last")
    return {"left": 4, "right": 8, "across": 15, "up": 4, "last": 5}


def depthwise(net):
    x = block(net, block(net, INPUT, 8, "expand"), 16, "doubling", groups=8)
    net.conv(block(net, x, 16, "depthwise", groups=16), 5, name="last")
    return {"expand": 4, "doubling": 8, "depthwise": 8, "last": 5}


def gated(net):
    x = block(net, INPUT, 16, "stem")
    pooled = net.op("reshape", net.op("adaptive_avg_pool", x, bins=(1, 1)), shape=(0, 16))
    gate = net.op("sigmoid", net.linear(net.linear(pooled, 8, name="squeeze"), 16, name="excite"))
    x = net.op("mul", x, net.op("reshape", gate, shape=(0, 16, 1, 1)))
    net.conv(net.op("mul", net.op("sigmoid", net.conv(x, 1, name="where")), x), 5, name="last")
    return {"stem": 8, "squeeze": 4, "excite": 8, "where": 1, "last": 5}


def flattened(net):
    x = net.op("reshape", net.pool("max_pool", block(net, INPUT, 8, "stem"), 8, 8), shape=(0, -1))
    net.batch_norm(net.linear(net.linear(x, 8, name="hidden"), 6, name="embedding"))
    return {"stem": 4, "hidden": 4, "embedding": 6}


def sharing_a_weight(net):
    first, second = (net.conv(block(net, INPUT, 8, name), 4, name=f"{name}.next") for name in "ab")
    net.nodes[second] = replace(net.nodes[second], params=net.nodes[first].params)
    net.conv(net.op("concat", first, second, axis=1), 5, name="last")
    return {"a": 4, "a.next": 2, "b": 4, "b.next": 2, "last": 5}


def partly_opaque(net):
    x = net.group_norm(net.conv(block(net, INPUT, 8, "stem"), 8, name="normed"), 2)
    x = net.conv(net.conv(x, 8, name="before"), 8, groups=2, name="grouped")
    net.conv(net.op("softmax", net.conv(x, 8, name="shares"), axis=1), 5, name="last")
    return {"stem": 4, "normed": 8, "before": 8, "grouped": 8, "shares": 8, "last": 5}


def with_tokens(net):
    x = net.op("reshape", net.conv(block(net, INPUT, 8, "stem"), 8, name="patches"), shape=(0, 8, -1))
    net.linear(net.op("transpose", x, perm=(0, 2, 1)), 7, name="last")
    return {"stem": 4, "patches": 8, "last": 7}


@pytest.mark.parametrize("criterion", ["fpgm", "l1"])
@pytest.mark.parametrize(
    "structure",
    [added, joined_then_added, depthwise, gated, flattened, sharing_a_weight, partly_opaque, with_tokens],
)
def test_half_of_each_structure_goes_and_the_rest_equals_the_masked_network(structure, criterion):
    expected = structure(net := Builder(size=SIZE))
    net.weights["of.the.loss"] = np.ones(3)
    narrow = pruned(net.graph(), criterion, ratio=0.5)
    assert widths(narrow) == expected
    assert_equals_masked(net.graph(), narrow)


@pytest.mark.parametrize("network", NETWORKS)
def test_every_op_equals_the_masked_network(network):
    net = Net("float")
    net.image = net.conv(net.conv(INPUT, 8), 3)
    graph = network(net)
    assert_equals_masked(graph, pruned(graph, ratio=0.4))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        (
            "deeplabv3p",
            {
                "DEEPLAB.BACKBONE": "mobilenetv2_100",
                "DEEPLAB.DEPTH_MULTIPLIER": 0.25,
                "DEEPLAB.ENCODER.ASPP_CONVS_FILTERS": 32,
                "DEEPLAB.DECODER.CONV_FILTERS": 32,
            },
        ),
        ("unet", {"UNET.BASE_CHANNELS": 4, "UNET.UPSAMPLE_MODE": "deconv"}),
        ("mobilenet_v3_small", {".TASK": "retrieval", "WIDTH": 0.35}),
    ],
)
def test_real_networks_equal_the_masked_ones(name, options):
    graph = trace_model(model_config(name, options), 5).graph
    for node in graph.nodes:
        if node.op == "batch_norm":  # fresh ones are all alike, and some switch their branch off
            scale = graph.param(node, "scale")
            graph.weights[node.params["scale"]] = np.linspace(0.5, 1.5, len(scale), dtype=np.float32)
    narrow = pruned(graph, ratio=0.3)
    assert flops(narrow, SIZE) < 0.9 * flops(graph, SIZE)
    assert_equals_masked(graph, narrow)


def test_l1_takes_the_smallest_filter_and_fpgm_the_most_central():
    net = Builder(size=SIZE)
    net.conv(net.conv(INPUT, 5, kernel=1, name="stem"), 2)
    net.weights["stem.weight"] = np.float32([1, 7, 8, 9, 20])[:, None, None, None].repeat(3, 1)
    for criterion, left in (("l1", [7, 8, 9, 20]), ("fpgm", [1, 7, 9, 20])):
        assert pruned(net.graph(), criterion, ratio=0.2).weights["stem.weight"][:, 0].ravel().tolist() == left


def chain(*counts):
    net, x = Builder(size=SIZE), INPUT
    for count in counts:
        x = block(net, x, count, kernel=1)
    net.conv(x, 5, kernel=1)
    return net.graph()


def test_widths_are_multiples_of_16_where_that_comes_near_the_ratio():
    assert [*widths(pruned(chain(64, 128, 256), ratio=0.1)).values()] == [64, 112, 224, 5]
    assert [*widths(pruned(chain(16, 32), ratio=0.1)).values()] == [16, 28, 5]


@pytest.mark.parametrize("layer", [Builder.conv, Builder.conv_transpose])
def test_a_kept_channel_stands_in_for_its_removed_twin(layer):
    net = Builder(size=SIZE)
    layer(net, net.op("relu", net.conv(INPUT, 8, bias=False, name="stem")), 5)
    net.weights["stem.weight"][4:] = net.weights["stem.weight"][:4] / 4
    graph, unseen = net.graph(), IMAGES[4:]
    plain, fitted = (
        np.std(predict(pruned(graph, "l1", batches, ratio=0.5), unseen) - predict(graph, unseen))
        for batches in ([], [IMAGES[:2], IMAGES[2:4]])
    )
    assert fitted < plain / 20


def test_flops_are_taken_from_the_layers_that_the_prediction_can_spare():
    net = Builder(size=SIZE)
    needed, idle = (
        net.conv(block(net, INPUT, 64, name, kernel=1), 5, kernel=1) for name in ("needed", "idle")
    )
    scores = net.op("add", needed, net.op("scale", idle, scale=1e-3, bias=0))
    graph = net.graph(scores, net.conv(block(net, INPUT, 64, "auxiliary"), 5))
    narrow = pruned(graph, batches=[IMAGES[:2]], flops_ratio=0.24)
    assert [widths(narrow)[name] for name in ("needed", "idle", "auxiliary")] == [64, 32, 64]


@pytest.mark.parametrize("share", [0.05, 0.3, 0.9])
def test_the_share_of_flops_is_met_with_the_network_run_in_paddle(share):
    graph = chain(32, 48, 24)
    cfg = model_config("", {".PRUNE.FLOPS_RATIO": share, ".EVAL_CROP_SIZE": SIZE})
    narrow = prune_on_images(graph, cfg, [IMAGES[:2]])
    assert share <= 1 - flops(narrow, SIZE) / flops(graph, SIZE) <= share * 1.25
    in_numpy = pruned(graph, batches=[IMAGES[:2]], flops_ratio=share)
    np.testing.assert_allclose(predict(narrow, IMAGES[2:3]), predict(in_numpy, IMAGES[2:3]), atol=1e-3)


def test_flops_count_each_multiplication_and_addition():
    net = Builder(size=(8, 6))
    x = net.conv_transpose(net.conv(net.conv(INPUT, 4, stride=2), 4, groups=4), 2)
    rows = net.op("reshape", x, shape=(0, 2, -1))
    net.linear(net.op("matmul", rows, net.op("transpose", rows, perm=(0, 2, 1))), 7)
    assert flops(net.graph(), (8, 6)) == 2 * (12 * 4 * 27 + 12 * 4 * 9 + 12 * 4 * 2 * 4 + 4 * 48 + 2 * 2 * 7)


def test_what_cannot_be_pruned_is_refused():
    for graph, share, message in [
        (residual(Net("integer")), 0.1, "quantized model cannot be pruned"),
        (chain(), 0.1, "no filters to prune"),
        (chain(2), 0.6, "at most 50% of"),
    ]:
        with pytest.raises(UserError, match=message):
            pruned(graph, batches=[IMAGES], flops_ratio=share)
