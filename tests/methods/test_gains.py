"""Gains around activations and in front of norms, judged by the NumPy interpreter."""

import math
from collections import Counter
from functools import cache
from unittest.mock import patch

import numpy as np
import onnx
import onnxruntime
import pytest
from support.graphs import Builder, interpret, predict
from support.op_graphs import CLASSES, written

from pdseg_quant.deploy.divergence import first_divergent_layer
from pdseg_quant.graph.activations import gains
from pdseg_quant.graph.core import INPUT
from pdseg_quant.graph.freeze import dequantized, freeze
from pdseg_quant.methods import equalization
from pdseg_quant.methods.post_training import post_training
from pdseg_quant.methods.rescaling import Rescaling
from pdseg_quant.programs.simulator import Simulator
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings

KINDS = ["silu", "hard_swish"]
BOTH_FORMS = pytest.mark.parametrize("target", ["x86", "litert"])  # around the activation, or before its gate
*IMAGES, OTHERS = np.random.default_rng(0).normal(size=(5, 8, 3, 12, 16)).astype("f")


def activated(net, kind, x):
    attrs = {"approximate": False} if kind == "gelu" else {}
    return net.op("mul", x, net.op("sigmoid", x)) if kind == "silu" else net.op(kind, x, **attrs)


def constant(net, *shape):
    return net.op("constant", params={"value": net.rng.uniform(0.5, 2, shape).astype("f")})


def mobile_block(kind, imbalance):
    """Expand, depthwise, squeeze-excite, project. Two channels are large, and have small weights behind."""
    net = Builder()
    x = activated(net, kind, net.conv(INPUT, 24, 1, name="expand"))
    x = activated(net, kind, net.conv(x, 24, groups=24, name="depthwise"))
    gate = net.op("sigmoid", net.conv(net.op("adaptive_avg_pool", x, bins=(1, 1)), 24, 1, name="excite"))
    net.conv(net.op("mul", x, gate), CLASSES, 1, name="project")
    net.weights["expand.weight"][1] *= imbalance
    net.weights["depthwise.weight"][1] /= imbalance
    net.weights["depthwise.weight"][2] *= imbalance
    for reader in ("excite", "project"):
        net.weights[f"{reader}.weight"][:, 2] /= imbalance
    return net.graph()


def equalized(graph, **settings):
    settings = QuantSettings(**settings)
    placed = place_quantizers(graph, settings)
    return post_training(placed, IMAGES, steps=["equalize"], full_integer=settings.target.full_integer)


@cache
def with_gains(kind, target="x86", bits=8):
    """Its depthwise weights have 7 bits: without VNNI, Paddle's oneDNN would drop their eighth."""
    settings = {"target_name": target, "activation_bits": bits, "layer_bits": ("depthwise=W7",)}
    return equalized(mobile_block(kind, 100), **settings)


def error(quantized, exact):
    wanted = predict(exact, OTHERS)
    return (Simulator(quantized)(OTHERS) - wanted).std() / wanted.std()


@pytest.mark.parametrize(("target", "count"), [("x86", 4), ("arm", 4), ("tensorrt", 2), ("litert", 2)])
@pytest.mark.parametrize("kind", KINDS)
def test_large_channels_around_an_activation_cost_little(kind, target, count):
    graph, quantized = mobile_block(kind, 100), with_gains(kind, target)

    assert len(gains(quantized)) == count
    np.testing.assert_allclose(predict(dequantized(quantized), OTHERS), predict(graph, OTHERS), atol=1e-4)
    with patch.multiple(equalization, _PRICE=math.inf, _GATE_PRICE=math.inf):
        without = equalized(graph, target_name=target)
    assert not gains(without) and error(quantized, graph) < 0.1 < 0.3 < error(without, graph)


@BOTH_FORMS
@pytest.mark.parametrize("kind", KINDS)
def test_an_activation_gets_no_gains_that_it_can_do_without(kind, target):
    net = Builder()
    net.conv(activated(net, kind, net.conv(INPUT, 16)), CLASSES)
    assert not gains(equalized(net.graph(), target_name=target))


@BOTH_FORMS
@pytest.mark.parametrize("say", [1, 1e-3])
def test_uneven_channels_get_gains_only_if_the_output_depends_on_them(target, say):
    net = Builder()
    x = net.op("hard_swish", net.conv(INPUT, 16, name="uneven"))
    net.op("add", net.conv(x, CLASSES, name="branch"), net.conv(INPUT, CLASSES))
    net.weights["uneven.weight"][1] *= 100
    net.weights["branch.weight"][:, 1] /= 100
    net.weights["branch.weight"] *= say
    assert bool(gains(equalized(net.graph(), target_name=target))) == (say == 1)


@BOTH_FORMS
@pytest.mark.parametrize("kind", KINDS)
def test_quantizing_again_places_the_same_nodes_and_adds_none(kind, target):
    first = with_gains(kind, target)
    again = equalized(dequantized(first), target_name=target, layer_bits=("depthwise=W7",))
    assert again.nodes == first.nodes
    assert error(again, mobile_block(kind, 100)) < 0.1


@BOTH_FORMS
@pytest.mark.parametrize("kind", KINDS)
def test_a_range_spends_nothing_where_the_activation_is_flat(kind, target):
    graph = mobile_block(kind, 100)
    graph.weights["expand.bias"][3:6] = -1000
    quantized = equalized(graph, target_name=target)
    assert error(quantized, graph) < 0.1


@BOTH_FORMS
@pytest.mark.parametrize("kind", KINDS)
def test_a_channel_that_the_images_leave_off_is_not_blown_up(kind, target):
    graph = mobile_block(kind, 100)
    graph.weights["expand.bias"][3] -= interpret(graph, np.concatenate(IMAGES))["expand"][:, 3].max()
    graph.weights["expand.bias"][3] -= 12 if kind == "silu" else 2.999
    quantized = equalized(graph, target_name=target)
    assert max(quantized.param(node, "value").max() for node in gains(quantized).values()) < 100


@BOTH_FORMS
@pytest.mark.parametrize("kind", KINDS)
def test_the_faint_values_of_a_barely_trained_network_get_no_gains(kind, target):
    net = Builder()
    net.conv(activated(net, kind, net.conv(INPUT, 16, bias=False, name="faint")), CLASSES)
    net.weights["faint.weight"] *= np.geomspace(1e-6, 1e-2, 16, dtype="f").reshape(-1, 1, 1, 1)
    assert not gains(equalized(net.graph(), target_name=target))


def test_any_rescaling_through_a_gain_keeps_the_function():
    net = Builder()

    def times(x, *shape):
        return net.op("mul", x, constant(net, *shape))

    x = times(net.conv(INPUT, 8, name="through"), 8, 1, 1)
    x = times(net.conv(x, 1, name="broadcast"), 1, 8, 1, 1)
    net.conv(times(net.conv(x, 8, name="along_rows"), 16), CLASSES)
    rescaling = Rescaling(graph := net.graph())

    rescaled = rescaling.dividing(np.r_[1, np.exp(net.rng.normal(0, 2, rescaling.count - 1))])

    np.testing.assert_allclose(predict(rescaled, OTHERS), predict(graph, OTHERS), rtol=1e-3, atol=1e-3)
    assert {"through", "broadcast", "along_rows"} & rescaling.channels.keys() == {"through"}


@pytest.mark.parametrize(
    ("name", "target", "bits"),
    [
        *((name, "x86", 8) for name in ("onnx", "openvino", "paddle", "mnn")),
        *((name, "x86", 4) for name in ("onnx", "openvino")),
        *((name, "arm", 8) for name in ("onnx", "mnn")),
        ("tensorrt", "tensorrt", 8),
    ],
)
@pytest.mark.parametrize("kind", KINDS)
def test_each_runtime_computes_the_gains_at_any_size(tmp_path, kind, name, target, bits):
    if name == "tensorrt":
        pytest.importorskip("tensorrt_rtx")
    frozen = freeze(with_gains(kind, target, bits))
    for runtime in written(frozen, name, tmp_path, QUANT__TARGET=target):
        run = runtime.load(1)
        for images in (OTHERS, OTHERS[:1, :, :7, :9].copy()):
            wanted = predict(frozen, images)
            if runtime.gives_probabilities:
                wanted = np.exp(wanted) / np.exp(wanted).sum(axis=1, keepdims=True)
            assert (run(images) - wanted).std() < 0.02 * wanted.std()
        pixels = np.random.default_rng(0).integers(256, size=(1, 12, 16, 3), dtype=np.uint8)
        assert not first_divergent_layer(runtime, frozen, Simulator(frozen).tensors, pixels)


@pytest.mark.parametrize("name", ["onnx", "openvino"])
@pytest.mark.parametrize(("channels", "gained"), [(1, 24), (1, 32), (24, 24)])
@pytest.mark.parametrize("kind", [*KINDS, "gelu"])
def test_a_networks_own_gains_are_written_as_they_are(tmp_path, kind, channels, gained, name):
    net = Builder()
    x = net.op("mul", net.conv(INPUT, channels), constant(net, 1, gained, 1, 1))
    x = net.op("mul", activated(net, kind, x), constant(net, 1, gained, 1, 1))
    net.conv(x, CLASSES)
    (runtime,) = written(freeze(equalized(net.graph())), name, tmp_path)
    wanted = predict(net.graph(), OTHERS)
    assert (runtime.load(1)(OTHERS) - wanted).std() < 0.1 * wanted.std()


@pytest.mark.parametrize("kind", KINDS)
def test_litert_computes_the_gains_of_gates_in_integers_alone(tmp_path, kind):
    interpreter = pytest.importorskip("ai_edge_litert.interpreter")
    frozen = freeze(with_gains(kind, "litert"))
    (runtime,) = written(frozen, "litert", tmp_path, QUANT__TARGET="litert", EVAL_CROP_SIZE=(16, 12))
    wanted = predict(frozen, OTHERS)
    assert (runtime.load(1)(OTHERS) - wanted).std() < 0.02 * wanted.std()
    pixels = np.random.default_rng(0).integers(256, size=(1, 12, 16, 3), dtype=np.uint8)
    assert first_divergent_layer(runtime, frozen, Simulator(frozen).tensors, pixels) is None
    tensors = interpreter.Interpreter(str(runtime.files[0])).get_tensor_details()
    assert {each["dtype"] for each in tensors} == {np.int8, np.int32}


@pytest.mark.parametrize(
    ("first", "then", "name"),
    [("x86", "litert", "litert"), ("litert", "x86", "onnx"), ("litert", "x86", "openvino")],
)
@pytest.mark.parametrize("kind", KINDS)
def test_a_target_takes_a_network_that_has_gains_from_another(tmp_path, kind, first, then, name):
    pytest.importorskip("ai_edge_litert")
    again = equalized(dequantized(with_gains(kind, first)), target_name=then)
    (runtime,) = written(freeze(again), name, tmp_path, QUANT__TARGET=then, EVAL_CROP_SIZE=(16, 12))
    wanted = Simulator(again)(OTHERS)
    assert (runtime.load(1)(OTHERS) - wanted).std() < 0.03 * wanted.std()
    assert error(again, mobile_block(kind, 100)) < 0.1


@pytest.mark.parametrize("kind", KINDS)
def test_onnx_runtime_keeps_the_channels_last_around_gains(tmp_path, kind):
    (runtime,) = written(freeze(with_gains(kind)), "onnx", tmp_path)
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "optimized.onnx"), 3
    onnxruntime.InferenceSession(runtime.files[0], options)
    steps = Counter(node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node)
    assert (steps["QLinearConv"], steps["Transpose"], steps["QuickGelu"]) == (4, 2, 2 * (kind == "silu"))


@pytest.mark.parametrize("kind", KINDS)
def test_openvino_computes_an_activation_and_its_gains_in_the_layer(tmp_path, kind):
    (runtime,) = written(freeze(with_gains(kind)), "openvino", tmp_path)
    kernels = runtime.kernels(OTHERS)
    assert (kernels.integer_layers, kernels.casts) == (4, 1)


def normalized(net, kind, x):
    affine = {"scale": np.ones(16, "f"), "offset": np.zeros(16, "f")}
    if kind == "group_norm":
        return net.op("group_norm", x, params=affine, epsilon=1e-6, groups=1)
    x = net.op("layer_norm", net.op("transpose", x, perm=(0, 2, 3, 1)), params=affine, epsilon=1e-6, axis=3)
    return net.op("transpose", x, perm=(0, 3, 1, 2))


def convnext_stage(kind, imbalance):
    """One channel of the stream is large, and nearly constant. Depthwise layers read the stream."""
    net = Builder()
    x = net.conv(INPUT, 16, name="stem")
    for block in ("first", "second"):
        branch = net.conv(x, 16, groups=16, name=block)
        net.weights[f"{block}.weight"][0] /= imbalance
        x = net.op("add", x, net.conv(net.op("relu", branch), 16, 1))
    net.conv(normalized(net, kind, x), CLASSES, 1, name="head", bias=False)
    net.weights["stem.bias"][0] = imbalance
    head = net.weights["head.weight"]  # it sees neither that channel nor the mean
    head[:, 0], head[:, 1:] = 0, head[:, 1:] - head[:, 1:].mean(axis=1, keepdims=True)
    return net.graph()


NORMS = ["layer_norm", "group_norm"]


@pytest.mark.parametrize("target", ["x86", "arm", "tensorrt", "litert"])
@pytest.mark.parametrize("kind", NORMS)
def test_a_large_channel_in_front_of_a_norm_gets_a_gain(kind, target):
    graph, settings = convnext_stage(kind, 300), QuantSettings(target_name=target)
    quantized, plain = (
        equalized(graph, target_name=target),
        post_training(place_quantizers(graph, settings), IMAGES, steps=[]),
    )
    assert len(gains(quantized)) == 1
    assert error(dequantized(quantized), graph) < 1e-3
    assert error(quantized, graph) < error(plain, graph) / 3
    again = place_quantizers(dequantized(quantized), settings)
    assert again.nodes == quantized.nodes == equalized(dequantized(quantized), target_name=target).nodes


@pytest.mark.parametrize("kind", NORMS)
def test_even_channels_in_front_of_a_norm_get_none(kind):
    assert not gains(equalized(convnext_stage(kind, 1)))


@pytest.mark.parametrize("name", ["onnx", "openvino", "paddle", "mnn"])
@pytest.mark.parametrize("kind", NORMS)
def test_each_runtime_computes_the_gain_of_a_norm(tmp_path, kind, name):
    quantized = equalized(convnext_stage(kind, 300), layer_bits=("=W7",))
    wanted = Simulator(quantized)(OTHERS)
    for runtime in written(freeze(quantized), name, tmp_path, TASK="retrieval"):
        assert (runtime.load(1)(OTHERS) - wanted).std() < 0.03 * wanted.std(), runtime.title
