"""The forms in which ONNX Runtime and OpenVINO are fastest compute the same as the plain Graph."""

import re
from functools import cache
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from support.graphs import Builder, interpret, predict
from support.op_graphs import CLASSES, CPUS, SIZE, Net, pyramid, written

from pdseg_quant.deploy.divergence import first_divergent_layer
from pdseg_quant.deploy.folder import graph_for
from pdseg_quant.deploy.writers.spare_channels import with_spare_channels
from pdseg_quant.graph.core import INPUT
from pdseg_quant.graph.freeze import dequantized, freeze
from pdseg_quant.graph.sizes import HEIGHT, WIDTH
from pdseg_quant.importing.files import read_model_file
from pdseg_quant.methods.calibration import calibrate
from pdseg_quant.programs.simulator import Simulator
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings
from pdseg_quant.quant.weights_only import integers_pay, with_wide_activations

HARD_GATE = {"slope": 1 / 6, "offset": 0.5}
PIXELS = np.random.default_rng(0).integers(256, size=(1, 12, 16, 3), dtype=np.uint8)


def quantized(net, **settings):
    placed = place_quantizers(net.graph(), QuantSettings(**settings))
    return freeze(calibrate(placed, [net.sample], method="minmax"))


@pytest.mark.parametrize("seed", range(12))
def test_a_conv_on_folded_rows_is_exact_at_every_width(tmp_path, seed):
    net = Net("integer", seed=seed)
    kernel, stride, dilation, pad = (
        int(net.rng.integers(*span)) for span in ((2, 6), (1, 5), (1, 3), (0, 4))
    )
    x = net.layer(net.image, 5, kernel=kernel, stride=stride, dilation=dilation, pad=pad)
    net.layer(x, 3, None, kernel=int(net.rng.integers(2, 6)), pad=int(net.rng.integers(1, 4)))
    (runtime,) = written(net.graph(), "onnx", tmp_path, "vnni")
    run = runtime.load(1)
    for width in range(20, 32):
        batch = net.rng.normal(size=(1, 3, 15, width)).astype(np.float32)
        assert np.isclose(run(batch), predict(net.graph(), batch), atol=1e-4).mean() > 0.97, width


@pytest.mark.parametrize(
    ("cpu", "target", "filters"), [("vnni", "x86", 32), ("avx2", "x86", 16), ("vnni", "arm", 16)]
)
def test_few_filters_take_pixels_in_pairs_only_for_vnni(tmp_path, cpu, target, filters):
    net = Builder()
    net.conv(net.conv(net.conv(INPUT, 16, 1), 16, name="narrow"), CLASSES, 1)
    (runtime,) = written(quantized(net, target_name=target), "onnx", tmp_path, cpu, QUANT__TARGET=target)
    weights = {each.name: each for each in onnx.load(runtime.files[0]).graph.initializer}
    assert weights["narrow:weight"].dims[0] == filters
    assert runtime.kernels(net.sample).casts == 2


@pytest.mark.parametrize("align_corners", [False, True])
def test_openvino_resizes_few_channels_by_rows_exactly_at_every_size(tmp_path, align_corners):
    net = Net("integer")
    x = net.layer(net.image, 12, stride=3)
    net.layer(net.settled(net.resize(x, size=(HEIGHT, WIDTH), align_corners=align_corners)), CLASSES, None)
    (runtime,) = written(net.graph(), "openvino", tmp_path, "vnni")
    assert runtime.files[0].read_text().count('type="Interpolate"') == 2
    assert runtime.kernels(net.sample).integer_layers == 2
    for size in ((1, 9), (2, 1), (23, 41), (48, 31)):
        batch = net.rng.normal(size=(2, 3, *size)).astype(np.float32)
        assert np.isclose(runtime.load(1)(batch), predict(net.graph(), batch), atol=1e-4).mean() > 0.9, size


@pytest.mark.parametrize(("name", "cpu"), [("onnx", None), *(("openvino", cpu) for cpu in CPUS)])
@pytest.mark.parametrize("align_corners", [False, True])
def test_the_final_resize_is_exact_at_every_size(tmp_path, name, cpu, align_corners):
    net = Net("integer")
    scores = net.layer(net.image, 150, None, kernel=1, stride=7)
    net.resize(scores, size=(HEIGHT, WIDTH), align_corners=align_corners)
    (runtime,) = written(net.graph(), name, tmp_path, cpu)
    assert name != "onnx" or onnx.load(runtime.files[0]).graph.node[-2].op_type == "Resize"
    run, sides = runtime.load(1), (1, 7, 8, 23, 41, 48, 55, 61, 83, 100)
    step = net.graph().grid(net.nodes[scores]).scale
    for size in zip(sides, sides[::-1], strict=True):
        batch = net.rng.normal(size=(2, 3, *size)).astype(np.float32)
        errors = np.abs(run(batch) - predict(net.graph(), batch))
        assert np.median(errors, axis=(0, 1)).max() < 1e-4, size
        # Within a hundredth of a step, but for a score that rounds the other way. One class is 0.7% of all.
        assert (errors < step / 100).mean() > 0.997, size


@pytest.mark.parametrize(("name", "cpu"), [("onnx", None), *(("openvino", cpu) for cpu in CPUS)])
def test_the_final_resize_can_also_shrink(tmp_path, name, cpu):
    net = Net("integer")
    large = net.moved(net.resize(net.image, "nearest", False, factor=(3.0, 3.0)), net.image)
    net.resize(net.layer(large, CLASSES, None), size=(HEIGHT, WIDTH), align_corners=False)
    (runtime,) = written(net.graph(), name, tmp_path, cpu)
    assert np.isclose(runtime.load(1)(net.sample), predict(net.graph(), net.sample), atol=1e-4).mean() > 0.97


def test_spare_channels_reach_a_depthwise_conv_and_are_cut_before_a_concat(tmp_path):
    net = Net("integer")
    x = net.layer(net.layer(net.image, 24, kernel=1), 24, groups=24, name="depthwise")
    net.head(net.settled(net.op("concat", net.layer(x, 8, kernel=1), x, axis=1)))
    wide = with_spare_channels(net.graph(), 16)
    assert wide.by_name()["depthwise"].attrs["groups"] == 32
    (runtime,) = written(net.graph(), "onnx", tmp_path)
    assert np.isclose(runtime.load(1)(net.sample), predict(net.graph(), net.sample), atol=1e-4).mean() > 0.97


def test_a_gain_of_tokens_gets_no_spare_channels(tmp_path):
    net = Builder()
    x = net.op("transpose", net.conv(INPUT, 24), perm=(0, 2, 3, 1))
    x = net.op("mul", x, net.op("constant", params={"value": np.linspace(1, 2, 24, dtype=np.float32)}))
    net.conv(net.op("transpose", x, perm=(0, 3, 1, 2)), CLASSES, 1)
    frozen = quantized(net)
    (runtime,) = written(frozen, "onnx", tmp_path)
    assert np.isclose(runtime.load(1)(net.sample), predict(frozen, net.sample), atol=1e-4).mean() > 0.9


@pytest.mark.parametrize("target", ["x86", "arm"])
def test_hard_swish_runs_as_integers_with_or_without_a_scale(tmp_path, target):
    net = Builder()
    x = net.op("hard_swish", net.conv(INPUT, 16))
    x = net.op("scale", net.op("hard_swish", net.conv(x, 16)), scale=0.7, bias=-0.2)
    net.conv(x, CLASSES)
    frozen = quantized(net, target_name=target, layer_bits=("conv=W7",))
    (runtime,) = written(frozen, "onnx", tmp_path)
    assert (
        np.isclose(runtime.load(1)(2 * net.sample), predict(frozen, 2 * net.sample), atol=1e-4).mean() > 0.97
    )
    assert runtime.kernels(net.sample).casts == 2


@cache
def mostly_hard_swish():
    net = Builder(size=(96, 64))
    x = net.op("hard_swish", net.conv(INPUT, 24, 1))
    net.conv(net.op("hard_swish", net.conv(x, 24, groups=24)), CLASSES, 1)
    return quantized(net), net.sample


@pytest.mark.parametrize("name", ["onnx", "openvino"])
def test_where_integers_do_not_pay_the_int8_weights_run_in_float(tmp_path, name):
    frozen, images = mostly_hard_swish()
    (runtime,) = written(frozen, name, tmp_path, EVAL_CROP_SIZE=(96, 64))
    kernels = runtime.kernels(images)
    assert (kernels.integer_layers, len(kernels.float_layers), kernels.casts) == (0, 3, 0)
    np.testing.assert_allclose(runtime.load(1)(images), predict(dequantized(frozen), images), atol=1e-4)
    if name == "onnx":
        weights = [
            each for each in onnx.load(runtime.files[0]).graph.initializer if each.name.endswith("weight")
        ]
        assert [each.data_type for each in weights] == [onnx.TensorProto.INT8] * 3
    (small,) = written(frozen, name, tmp_path)
    assert small.kernels(images).integer_layers == 3


def gated_with_a_gain(ending):
    net = Builder()
    x = net.op("hard_swish", net.conv(INPUT, 24))
    factors = net.rng.uniform(0.2, 5, (1, 24, 1, 1)).astype(np.float32)
    x = net.op("mul", x, net.op("constant", params={"value": factors}))
    gate = net.op("hard_sigmoid", net.conv(net.op("adaptive_avg_pool", x, bins=(1, 1)), 24, 1), **HARD_GATE)
    net.conv(ending(net, net.op("mul", x, gate)), CLASSES, 1)
    return with_wide_activations(quantized(net)), net.sample


@pytest.mark.parametrize("name", ["onnx", "openvino", "mnn"])
@pytest.mark.parametrize(
    ("ending", "products"),
    [
        (lambda net, x: x, 1),
        (lambda net, x: net.pool("max_pool", x), 1),
        (lambda net, x: net.conv(x, 24, groups=24), 2),
        (lambda net, x: net.op("mul", x, x), 3),
    ],
)
def test_a_float_layer_takes_the_gain_before_it_into_its_weights(tmp_path, name, ending, products):
    frozen, images = gated_with_a_gain(ending)
    (runtime,) = written(frozen, name, tmp_path)
    np.testing.assert_allclose(runtime.load(1)(images), predict(dequantized(frozen), images), 1e-4, 1e-3)
    shipped = graph_for(runtime, frozen)
    assert not first_divergent_layer(runtime, shipped, Simulator(shipped).tensors, PIXELS)
    if name == "onnx":
        varying, found = {INPUT}, 0
        for node in onnx.load(runtime.files[0]).graph.node:
            if varying.intersection(node.input):
                varying.update(node.output)
                found += node.op_type == "Mul"
        assert found == products


@pytest.mark.parametrize(("cpu", "channels"), [("avx2", 24), ("vnni", 32)])
def test_float_layers_get_no_more_spare_channels_than_fill_a_vector(tmp_path, cpu, channels):
    frozen, images = mostly_hard_swish()
    (runtime,) = written(frozen, "onnx", tmp_path, cpu, EVAL_CROP_SIZE=(96, 64))
    first = next(each for each in onnx.load(runtime.files[0]).graph.initializer if len(each.dims) == 4)
    assert first.dims[0] == channels
    np.testing.assert_allclose(runtime.load(1)(images), predict(dequantized(frozen), images), atol=1e-4)


@pytest.mark.parametrize(("kernel", "pay"), [(1, False), (7, True)])
def test_integers_pay_around_a_silu_only_if_the_layers_do_enough(kernel, pay):
    net = Builder(size=(128, 96))
    x = net.conv(INPUT, 24, kernel)
    net.conv(net.op("mul", x, net.op("sigmoid", x)), CLASSES, 1)
    assert integers_pay(quantized(net), (128, 96)) == pay


@pytest.mark.parametrize(("bits", "reach", "smaller"), [(8, 1, 3), (4, 1, 4), (8, 0.5, 0.9)])
def test_mnn_stores_a_float_layer_as_integers_only_if_that_is_exact(tmp_path, bits, reach, smaller):
    net = Builder()
    net.conv(net.op("relu", net.conv(net.conv(INPUT, 256, 1), 256, 1, name="large")), CLASSES, 1)
    frozen = with_wide_activations(quantized(net, weight_bits=bits))
    frozen.weights["large.weight"] = np.rint(frozen.weights["large.weight"] * reach).astype(np.int8)
    (runtime,) = written(frozen, "mnn", tmp_path)
    wanted = predict(dequantized(frozen), net.sample)
    np.testing.assert_allclose(runtime.load(1)(net.sample), wanted, atol=1e-4)
    assert smaller < 4 * frozen.weights["large.weight"].size / runtime.files[0].stat().st_size


def test_openvino_computes_a_gate_in_its_layer_and_not_for_each_pixel(tmp_path):
    net = Builder()
    x = net.op("relu", net.conv(INPUT, 16))
    squeezed = net.conv(net.op("adaptive_avg_pool", x, bins=(1, 1)), 16, 1)
    net.conv(net.op("mul", x, net.op("sigmoid", squeezed, name="gate")), CLASSES, 1)
    frozen = quantized(net)
    (runtime,) = written(frozen, "openvino", tmp_path)
    assert np.isclose(runtime.load(1)(net.sample), predict(frozen, net.sample), atol=1e-4).mean() > 0.97
    import openvino

    compiled = openvino.Core().compile_model(runtime.files[0], "CPU", {"INFERENCE_NUM_THREADS": 1})
    (step,) = (
        each
        for each in compiled.get_runtime_model().get_ops()
        if "gate" in each.get_rt_info()["originalLayersNames"].astype(str).split(",")
    )
    assert list(step.get_output_shape(0))[2:] == [1, 1]


@pytest.mark.parametrize("name", ["onnx", "openvino"])
@pytest.mark.parametrize(("groups", "filters", "peak"), [(16, 16, 127), (16, 32, 63), (8, 16, 63)])
def test_only_a_conv_that_gets_the_depthwise_kernel_has_full_weights(tmp_path, name, groups, filters, peak):
    """Without VNNI, the general kernel would overflow on them."""
    net = Builder()
    net.conv(net.conv(net.conv(INPUT, 16), filters, groups=groups, name="grouped"), CLASSES, 1)
    frozen = quantized(net)
    assert np.abs(frozen.weights["grouped.weight"]).max() == peak
    (runtime,) = written(frozen, name, tmp_path)
    assert not first_divergent_layer(runtime, frozen, Simulator(frozen).tensors, PIXELS)


@pytest.mark.parametrize("pad", [0, 1])
def test_openvino_does_not_round_a_pool_that_the_simulation_leaves_in_float(tmp_path, pad):
    net = Builder()
    x = net.conv(INPUT, CLASSES)
    branch = net.conv(net.batch_norm(x), CLASSES, 3, 2, pad=pad)
    net.op("add", net.pool("avg_pool", x, 3, 2, pad, exclusive=False), branch)
    frozen = quantized(net)
    (runtime,) = written(frozen, "openvino", tmp_path)
    pool = next(node.name for node in frozen.nodes if node.op == "avg_pool")
    (found,) = runtime.tensors(net.sample, [pool])
    assert np.isclose(found, interpret(frozen, net.sample)[pool], atol=1e-4).mean() > 0.9


def token_decoder():
    net = Builder()
    image = net.conv(INPUT, 16, stride=2)
    x = net.op("transpose", net.op("reshape", image, shape=(0, 16, -1)), perm=(0, 2, 1))
    x = net.op("add", x, net.linear(net.op("gelu", net.linear(x, 32), approximate=False), 16, bias=False))
    x = net.op("reshape", net.op("transpose", net.linear(x, 16), perm=(0, 2, 1)), like=image, shape=(0, 16))
    x = net.op("relu", net.conv(net.resize(x, factor=(2.0, 2.0)), 8, 1))
    net.conv(net.op("relu", net.conv_transpose(x, 8)), CLASSES, 1)
    return net


def steps_of(runtime):
    """What OpenVINO runs, as the facts that it gives of each step."""
    import openvino

    compiled = openvino.Core().compile_model(runtime.files[0], "CPU", {"SNIPPETS_MODE": "DISABLE"})
    facts = (step.get_rt_info() for step in compiled.get_runtime_model().get_ops())
    return [{name: value.astype(str) for name, value in each.items()} for each in facts]


@pytest.mark.parametrize("cpu", CPUS)
def test_openvino_gets_plain_convs_where_those_are_fastest(tmp_path, cpu):
    net = token_decoder()
    frozen = quantized(net)
    (runtime,) = written(frozen, "openvino", tmp_path, cpu)
    for batch in (net.sample, net.sample[:1, :, :10, :6]):
        assert np.isclose(runtime.load(1)(batch), predict(frozen, batch), atol=1e-4).mean() > 0.9
    assert not first_divergent_layer(runtime, frozen, Simulator(frozen).tensors, PIXELS)
    kernels = runtime.kernels(net.sample)
    assert (kernels.integer_layers, kernels.float_layers) == (7, [])
    others = {step["layerType"] for step in steps_of(runtime)} & {"FullyConnected", "Deconvolution"}
    assert others == ({"Deconvolution"} if CPUS[cpu].vnni else set())


@pytest.mark.parametrize("cpu", CPUS)
def test_openvino_does_not_resize_what_were_tokens_as_planes(tmp_path, cpu):
    (runtime,) = written(quantized(token_decoder()), "openvino", tmp_path, cpu)
    layouts = [step["outputLayouts"] for step in steps_of(runtime) if step["layerType"] == "Interpolate"]
    assert len(layouts) == (2 if CPUS[cpu].avx512 else 1)  # by rows, it takes two passes
    assert "abcd" not in layouts


@pytest.mark.parametrize("cpu", CPUS)
def test_openvino_computes_the_same_where_it_would_use_bfloat16(tmp_path, cpu):
    net = Net("integer")
    (runtime,) = written(pyramid(net), "openvino", tmp_path, cpu)
    import openvino  # not before the package, which turns its usage events off

    compiled = openvino.Core().compile_model(runtime.files[0], "CPU", {"INFERENCE_PRECISION_HINT": "bf16"})
    if compiled.get_property("INFERENCE_PRECISION_HINT") != openvino.Type.bf16:
        pytest.skip("This CPU can neither run nor emulate bfloat16.")
    np.testing.assert_allclose(compiled(net.sample[:1])[0], runtime.load(1)(net.sample[:1]), atol=1e-5)


def test_openvino_keeps_the_mark_against_half_floats_on_products_and_resizes(tmp_path):
    """Unlike the test above, this tells on any CPU: it reads the model as OpenVINO has transformed it."""
    net = Net("integer")
    (runtime,) = written(pyramid(net), "openvino", tmp_path)
    import openvino

    readable = {"CACHE_ENCRYPTION_CALLBACKS": [lambda text: text] * 2}
    saved = openvino.Core().compile_model(runtime.files[0], "CPU", readable).export_model().getvalue()
    layers = ElementTree.fromstring(re.search(b"<net .*</net>", saved, re.DOTALL)[0]).iter("layer")
    marked = {
        (layer.get("type"), layer.find("rt_info/attribute[@name='DisablePrecisionConversion']") is not None)
        for layer in layers
        if layer.get("type") in ("MatMul", "Interpolate")
    }
    assert marked == {("MatMul", True), ("Interpolate", True)}


def test_reading_folds_a_scale_after_a_hard_swish_unless_the_conv_pads(tmp_path):
    net, x = Builder(), INPUT
    for kernel in (1, 3):
        x = net.conv(net.op("scale", net.op("hard_swish", x), scale=0.7, bias=-0.2), CLASSES, kernel)
    (runtime,) = written(net.graph(), "onnx", tmp_path)
    graph = read_model_file(runtime.files[0], SIZE)
    assert [node.op for node in graph.nodes] == ["hard_swish", "conv", "hard_swish", "scale", "conv"]
    np.testing.assert_allclose(predict(graph, net.sample), predict(net.graph(), net.sample), atol=1e-5)
