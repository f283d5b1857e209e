"""Every op on every runtime, against the NumPy interpreter."""

import sys
from dataclasses import replace

import numpy as np
import pytest
from onnx import numpy_helper
from support.graphs import Builder, predict
from support.onnx_files import images_of, ints, model_of, number, saved
from support.op_graphs import (
    CLASSES,
    NETWORKS,
    SIZE,
    Net,
    classifier,
    config,
    manifest_of,
    pyramid,
    residual,
    written,
)

from pdseg_quant.config.keys import FORMATS
from pdseg_quant.deploy.divergence import first_divergent_layer
from pdseg_quant.deploy.preflight import check_exportable
from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import INPUT
from pdseg_quant.graph.freeze import freeze
from pdseg_quant.importing.files import open_model_file
from pdseg_quant.methods.calibration import calibrate
from pdseg_quant.programs.simulator import Simulator
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings


def expected_of(runtime, graph, batch):
    scores = predict(graph, batch)
    return np.exp(scores) / np.exp(scores).sum(1, keepdims=True) if runtime.gives_probabilities else scores


def error_of(runtime, run, graph, batch):
    found, expected = run(batch), expected_of(runtime, graph, batch)
    assert found.shape == expected.shape
    return np.sqrt(np.mean((found - expected) ** 2)) / expected.std()


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize(("scheme", "tolerance"), [("float", 1e-5), ("integer", 0.015), ("legacy", 0.015)])
def test_a_file_computes_its_graph_at_any_size(tmp_path, name, network, scheme, tolerance):
    net = Net(scheme)
    graph = network(net)
    other_size = net.rng.normal(size=(2, 3, 45, 38)).astype(np.float32)
    for runtime in written(graph, name, tmp_path):
        run = runtime.load(1)
        for batch in (net.sample[:1], other_size):
            assert error_of(runtime, run, graph, batch) < tolerance, runtime.title


@pytest.mark.parametrize("name", FORMATS)
def test_four_bit_tensors_are_clipped(tmp_path, name):
    net = Net("integer", bits=4)
    graph = net.head(net.layer(net.layer(net.image, 8), 8, None))
    for runtime in written(graph, name, tmp_path):
        assert error_of(runtime, runtime.load(1), graph, 3 * net.sample[:1]) < 0.05, runtime.title


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(("bits", "activation"), [(4, "relu"), (2, None), (6, "relu6")])
def test_a_second_coarser_quantizer_is_computed_exactly(tmp_path, name, bits, activation):
    net = Net("integer")

    def coarse(x):
        return net.quantize(x, bits, share=0.8317)  # it clips, and no value of the finer grid is a tie

    x = net.layer(net.image, 16, activation)
    x = net.settled(net.op("add", x, net.settled(net.conv(coarse(x), 16, bits=bits))))
    x = net.conv(coarse(x), 16, groups=16, bits=bits)
    net.layer(coarse(net.op(activation, x) if activation else x), CLASSES, None, kernel=1)
    runtimes = written(net.graph(), name, tmp_path)
    for runtime in runtimes:
        found = runtime.load(1)(1.5 * net.sample)
        assert np.isclose(found, expected_of(runtime, net.graph(), 1.5 * net.sample), atol=1e-4).mean() > 0.95
    assert runtimes[0].kernels(net.sample).float_layers == []


@pytest.mark.parametrize("name", FORMATS)
def test_a_learned_range_above_a_relu6_keeps_the_kernel_and_the_clip(tmp_path, name):
    net = Net("integer")
    x = net.quantize(net.op("relu6", net.conv(net.image, 16, bits=7)), share=1.4)
    assert net.graph().peak(net.nodes[x]) > 7
    net.layer(x, CLASSES, None, kernel=1)
    runtime = written(net.graph(), name, tmp_path)[0]
    assert error_of(runtime, runtime.load(1), net.graph(), 4 * net.sample) < 0.005
    assert runtime.kernels(net.sample).float_layers == []


@pytest.mark.parametrize("name", ["onnx", "openvino", "mnn"])
def test_four_bit_weights_take_half_the_room(tmp_path, name):
    sizes = []
    for bits in (7, 4):
        net = Net("integer")
        net.settled(net.conv(net.layer(net.image, 64, stride=2), 128, bits=bits))
        (runtime,) = written(net.graph(), name, tmp_path)
        sizes.append(runtime.files[-1].stat().st_size)
    assert sizes[0] - sizes[1] == pytest.approx(128 * 64 * 9 / 2, rel=0.03)
    assert error_of(runtime, runtime.load(1), net.graph(), net.sample) < 0.01
    assert runtime.kernels(net.sample).float_layers == []


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("softmax", [False, True])
def test_a_classifier_runs_as_integers_to_its_last_layer(tmp_path, name, softmax):
    net = Net("integer")
    scores = classifier(net)
    if softmax:
        net.op("softmax", scores.outputs[0], axis=-1)
    runtimes = written(net.graph(), name, tmp_path, TASK="classification")
    for runtime in runtimes:
        assert runtime.gives_probabilities == (softmax or name == "paddle")
        assert error_of(runtime, runtime.load(1), scores, net.sample) < 0.05, runtime.title
    kernels = runtimes[0].kernels(net.sample)
    assert (kernels.integer_layers, kernels.float_layers) == (4, [])


@pytest.mark.parametrize("name", FORMATS)
def test_a_tensor_that_a_layer_shares_with_float_steps_is_rounded_for_both(tmp_path, name):
    net = Net("integer")
    x = net.settled(net.op("gelu", net.layer(net.image, CLASSES, None), approximate=False))
    net.op("add", net.op("scale", net.layer(x, CLASSES, None), scale=1e-3, bias=0.0), net.batch_norm(x))
    for runtime in written(net.graph(), name, tmp_path):
        wanted = expected_of(runtime, net.graph(), net.sample)
        assert np.median(np.abs(runtime.load(1)(net.sample) - wanted)) < 3e-4 * wanted.std(), runtime.title


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("scheme", ["float", "integer"])
@pytest.mark.parametrize("moves", [None, (0, 1, 3, 2)])
@pytest.mark.parametrize("product", ["matmul", "linear"])
def test_a_product_reads_a_convs_result_in_its_own_layout(tmp_path, name, scheme, moves, product):
    """As attention with talking heads does."""
    net = Net(scheme)
    x, y = (net.layer(net.layer(net.image, 16), 16, None) for _ in range(2))
    if moves:
        x = net.moved(net.op("transpose", x, perm=moves), x)
    else:
        y = net.moved(net.op("transpose", y, perm=(0, 1, 3, 2)), y)
    z = net.op("matmul", x, y) if product == "matmul" else net.layer(x, 9, None, Builder.linear, False)
    net.op("slice", z, axis=1, start=0, stop=CLASSES, step=1)
    for runtime in written(net.graph(), name, tmp_path):
        assert error_of(runtime, runtime.load(1), net.graph(), net.sample) < 0.03, runtime.title


@pytest.mark.parametrize("name", ["openvino", "paddle"])
@pytest.mark.parametrize("shared", [True, False])
def test_a_strided_pointwise_conv_gives_a_batch_one_result_on_any_threads(tmp_path, name, shared):
    """As the shortcuts of a RegNet do."""
    net = Net("integer")
    x = net.layer(net.image, 24 if shared else 32)
    y = net.layer(x, 56, None, kernel=1, stride=2)
    net.head(net.settled(net.op("add", y, net.layer(x, 56, None, stride=2))) if shared else y)
    runtime, batch = written(net.graph(), name, tmp_path)[0], np.concatenate([net.sample, -net.sample] * 2)
    assert error_of(runtime, runtime.load(1), net.graph(), batch) < 0.02
    assert runtime.kernels(batch).float_layers == []
    alone, run = runtime.load(1)(batch).copy(), runtime.load(2)
    assert max(np.abs(run(batch) - alone).max() for _ in range(50)) < 1e-4


def assert_no_layer_is_blamed(net, name, folder):
    pixels = net.rng.integers(256, size=(1, *SIZE[::-1], 3), dtype=np.uint8)
    for runtime in written(net.graph(), name, folder):
        assert not first_divergent_layer(runtime, net.graph(), Simulator(net.graph()).tensors, pixels)


@pytest.mark.parametrize("name", FORMATS)
def test_an_output_that_was_transposed_last_is_compared_as_it_is(tmp_path, name):
    net = Net("integer")
    net.op("transpose", net.layer(net.image, CLASSES, None), perm=(0, 1, 3, 2))
    assert_no_layer_is_blamed(net, name, tmp_path)


@pytest.mark.parametrize("name", FORMATS)
def test_what_a_runtime_fuses_or_overwrites_is_not_blamed(tmp_path, name):
    net = Net("integer")
    x = net.layer(net.image, 8, None)
    x = net.op("add", x, x)
    x = net.settled(net.op("mul", x, net.op("sigmoid", x)))
    x = net.settled(net.op("relu6", net.settled(net.op("mul", x, net.layer(x, 8, None)))))
    heads = (net.layer(x, CLASSES, None) for _ in range(2))
    net.op("scale", net.op("add", *heads), scale=0.5, bias=0.0)
    assert_no_layer_is_blamed(net, name, tmp_path)


@pytest.mark.parametrize("name", FORMATS)
def test_all_convolutions_run_as_integer_kernels(tmp_path, name):
    net = Net("integer")
    graph = pyramid(net)
    kernels = written(graph, name, tmp_path)[0].kernels(net.sample[:1])
    assert (kernels.integer_layers, kernels.float_layers) == (5, [])
    assert kernels.casts >= 2


@pytest.mark.parametrize("name", FORMATS)
def test_a_layer_trained_in_float_stays_in_float(tmp_path, name):
    net = Net("integer")
    graph = net.head(net.layer(net.layer(net.image, 8), 8, quantized=False, name="kept"))
    kernels = written(graph, name, tmp_path)[0].kernels(net.sample[:1])
    assert (kernels.integer_layers, len(kernels.float_layers)) == (2, 1)


@pytest.mark.parametrize("name", FORMATS)
def test_an_end_to_end_file_maps_pixels_to_labels(tmp_path, name):
    net = Net("integer")
    graph = residual(net)
    mean, std = np.array([0.4, 0.5, 0.6]), np.array([0.2, 0.25, 0.3])
    pixels = net.rng.integers(0, 256, (2, *SIZE[::-1], 3), np.uint8)
    expected = predict(graph, ((pixels / 255 - mean) / std).transpose(0, 3, 1, 2)).argmax(1)
    assert len(np.unique(expected)) > 1
    for runtime in written(
        graph, name, tmp_path, FREEZE__END_TO_END=True, MEAN=mean.tolist(), STD=std.tolist()
    ):
        labels = runtime.load(1)(pixels)
        assert (labels.dtype, labels.shape) == (np.uint8, expected.shape)
        assert (labels == expected).mean() > 0.98, runtime.title


@pytest.mark.parametrize("kernel", [5, 7, 9])
@pytest.mark.parametrize("size", [(16, 12), (15, 13)])
def test_a_folded_stem_is_exact(tmp_path, kernel, size):
    net = Net("integer")
    stem = net.layer(net.image, 11, kernel=kernel, stride=2)
    batch = net.rng.normal(size=(1, 3, *size)).astype(np.float32)
    (runtime,) = written(net.graph(), "onnx", tmp_path)
    step = net.graph().grid(net.nodes[stem]).scale
    assert (np.abs(runtime.load(1)(batch) - predict(net.graph(), batch)) < step / 100).mean() > 0.995


@pytest.mark.parametrize("side", [16, 15, 7, 6, 4, 1])
def test_uneven_adaptive_pooling_is_exact(tmp_path, side):
    net = Net("float")
    net.op("adaptive_avg_pool", INPUT, bins=(6, 3))
    batch = net.rng.normal(size=(1, 3, side, side + 1)).astype(np.float32)
    (runtime,) = written(net.graph(), "onnx", tmp_path)
    np.testing.assert_allclose(runtime.load(1)(batch), predict(net.graph(), batch), atol=1e-6)


def test_a_network_that_takes_one_size_says_so():
    net = Net("float")
    assert not manifest_of(residual(net)).fixed_size
    net.linear(net.op("reshape", INPUT, shape=(0, -1)), 4)
    assert manifest_of(net.graph()).fixed_size


@pytest.mark.parametrize("name", ["paddle", "mnn"])
def test_preflight_names_an_op_that_cannot_ship(name):
    graph, attrs = residual(Net("float")), {"shape": (1, 16, 6, 8), "reason": "LRN"}
    nodes = tuple(replace(n, op="opaque", attrs=attrs) if n.op == "relu6" else n for n in graph.nodes)
    with pytest.raises(UserError, match=r"'relu6_4' cannot be written .* \(LRN\)"):
        check_exportable(replace(graph, nodes=nodes, size=SIZE), config(FREEZE__FORMATS=[name]))


def test_preflight_names_the_extra_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "MNN", None)
    with pytest.raises(UserError, match=r"pip install mnn"):
        check_exportable(residual(Net("float")), config(FREEZE__FORMATS=["mnn"]))


@pytest.mark.parametrize("filename", ["../model", "model.onnx", "__params__", "model.json"])
def test_preflight_refuses_a_file_name_that_cannot_work(filename):
    with pytest.raises(UserError, match="MODEL_FILENAME"):
        check_exportable(residual(Net("float")), config(FREEZE__MODEL_FILENAME=filename))


@pytest.mark.parametrize("name", FORMATS)
def test_attention_on_a_convolutions_result_runs_at_one_size_after_another(name, tmp_path):
    net = Net("integer")
    x = net.layer(net.image, 8, None, stride=2)
    products = net.op("matmul", x, net.op("transpose", x, perm=(0, 1, 3, 2)))
    shares = net.op("softmax", net.op("scale", products, scale=0.05, bias=0.0), axis=3)
    graph = net.head(net.settled(net.op("matmul", shares, x)))
    for runtime in written(graph, name, tmp_path):
        run = runtime.load(1)
        for batch in (net.sample, net.rng.normal(size=(1, 3, 30, 40)).astype(np.float32)):
            expected = expected_of(runtime, graph, batch)
            assert np.abs(run(batch) - expected).mean() < 0.02 * expected.std()


OPAQUE = {
    "a 3D conv": ints("axis", 1)
    + "v = Unsqueeze (x, axis) w = Constant <value = float[1,1,3,1,1] {0.003, 1.0, 0.003}> () "
    "c = Conv <pads=[1,0,0,1,0,0]> (v, w) m = Squeeze (c, axis) ",
    **{
        test: number("zero", 0)
        + f"r = Relu (x) l = Log (x) i = Log (r) odd = {test} m = Where (odd, zero, x) "
        for test in ("IsNaN (x)", "IsNaN (l)", "IsInf (x)", "IsInf <detect_positive=0> (i)")
    },
}


@pytest.mark.parametrize("case", OPAQUE)
@pytest.mark.parametrize("name", ["onnx", "openvino"])
def test_an_opaque_node_among_integers_stays_in_float(name, case, tmp_path):
    model = model_of(OPAQUE[case] + "y = Conv (m, gains)")
    model.graph.initializer.append(numpy_helper.from_array(np.eye(4, dtype="f")[..., None, None], "gains"))
    graph, images = open_model_file(saved(model, tmp_path), SIZE).graph, images_of(*SIZE)
    graph = calibrate(place_quantizers(graph, QuantSettings()), [images])
    (runtime,) = written(freeze(graph), name, tmp_path)
    expected = Simulator(graph)(images)
    assert graph.opaque_nodes and np.abs(runtime.load(1)(images) - expected).mean() < 1e-4 * expected.std()
