"""The files for LiteRT and TensorRT, against the NumPy interpreter and against ONNX Runtime's float."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
from support.devices import ALL_NETWORKS, frozen_for, mobile
from support.graphs import Builder, predict
from support.op_graphs import SIZE, Net, classifier, manifest_of, pyramid, residual, written

from pdseg_quant.deploy.divergence import divergences
from pdseg_quant.deploy.vela import ethos_u_estimate
from pdseg_quant.deploy.writers.onnx import OnnxWriter
from pdseg_quant.errors import RunError, UserError
from pdseg_quant.graph.core import INPUT, Graph, Node
from pdseg_quant.graph.operators import OPERATORS
from pdseg_quant.graph.pieces import plain_session
from pdseg_quant.programs.simulator import Simulator

litert = pytest.importorskip("pdseg_quant.deploy.writers.litert")
DEVICES = ["litert", "tensorrt"]
RNG = np.random.default_rng(0)
IMAGES = RNG.normal(0, 2, (2, 3, *SIZE[::-1])).astype(np.float32)
WINDOW = {"strides": (2, 3), "pads": (1, 0, 2, 1), "dilations": (2, 1)}
# The operators that the networks lack, and other forms of some that they have: attrs, and params by shape.
SINGLES = [
    *((op, {}, {}) for op in ("softplus", "tanh", "exp", "log", "sqrt", "abs")),
    *((op, {}, {}) for op in ("sub", "div", "maximum", "minimum")),
    *((op, {"axes": (1, 3)}, {}) for op in ("reduce_mean", "reduce_sum", "reduce_max")),
    *((op, {"axis": 2}, {}) for op in ("log_softmax", "argmax")),
    *(("elu", {"alpha": alpha}, {}) for alpha in (1.0, 0.7)),
    *(("gelu", {"approximate": approximate}, {}) for approximate in (True, False)),
    ("power", {"exponent": 3.0}, {}),
    ("clip", {"low": -0.5, "high": 0.8}, {}),
    ("expand", {"shape": (1, 3, *SIZE[::-1])}, {}),
    ("gather", {"axis": 1, "length": 3}, {"indices": np.array([2, 0, 2, 1])}),
    *(("pad", {"before": (0, 0, 1, 2), "after": (0, 0, 3, 0), "mode": m}, {}) for m in ("zeros", "reflect")),
    (
        "cubic_resize",
        {"mode": "bicubic", "align_corners": False, "cubic_coefficient": -0.75, "size": (31, 40)},
        {},
    ),
    ("conv", {**WINDOW, "groups": 3}, {"weight": (6, 1, 3, 2), "bias": (6,)}),
    ("conv_transpose", {**WINDOW, "output_padding": (1, 2)}, {"weight": (3, 4, 3, 2), "bias": (4,)}),
    ("grouped_conv_transpose", {**WINDOW, "output_padding": (0, 0), "groups": 3}, {"weight": (3, 2, 3, 3)}),
]


def shipped(graph, name, folder, **overrides):
    """The runtime that is there with or without a GPU."""
    if name == "tensorrt":
        pytest.importorskip("tensorrt_rtx")
    return written(graph, name, folder, QUANT__TARGET=name, **overrides)[-1]


def task_of(network):
    return {"TASK": "classification"} if network is classifier else {}


def error_of(found, expected):
    assert found.shape == expected.shape
    return np.sqrt(np.mean((found - expected) ** 2)) / expected.std()


@pytest.mark.parametrize("op", OPERATORS)
def test_litert_handles_or_refuses_every_operator(op):
    writer = litert.LiteRtWriter
    assert writer.supports(op) or op in writer.refused or not OPERATORS[op].at_inference


@pytest.mark.parametrize(("op", "attrs", "params"), SINGLES, ids=[each[0] for each in SINGLES])
def test_an_operator_gives_in_litert_what_it_gives_in_onnx(tmp_path, op, attrs, params):
    positive = Node("positive", "sigmoid", (INPUT,))
    if op == "expand":
        positive = Node("positive", "reduce_mean", (INPUT,), {"axes": (1, 2)})
    inputs = {"log": ["positive"], "sqrt": ["positive"], "expand": ["positive"]}.get(op, [INPUT])
    inputs += ["positive"] * (op in ("sub", "div", "maximum", "minimum"))
    weights = {k: RNG.normal(size=v).astype("f") if isinstance(v, tuple) else v for k, v in params.items()}
    node = Node("result", op, (*inputs,), attrs, {role: role for role in params})
    graph = Graph(3, (positive, node), ("result",), weights).computing(["result"])
    model = OnnxWriter(graph, manifest_of(graph)).model().SerializeToString()
    (expected,) = plain_session(model).run(None, {INPUT: IMAGES})
    found = shipped(graph, "litert", tmp_path).load(1)(IMAGES)
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", DEVICES)
@pytest.mark.parametrize("network", ALL_NETWORKS)
def test_a_float_file_computes_its_graph(tmp_path, name, network):
    graph, images = frozen_for(network, None)
    found = shipped(graph, name, tmp_path, **task_of(network)).load(1)(images)
    assert error_of(found, predict(graph, images)) < 1e-4


@pytest.mark.parametrize("name", DEVICES)
@pytest.mark.parametrize("network", ALL_NETWORKS)
def test_a_quantized_file_computes_each_layer_of_its_graph(tmp_path, name, network):
    graph, images = frozen_for(network, name)
    runtime = shipped(graph, name, tmp_path, **task_of(network))
    assert error_of(runtime.load(1)(1.2 * images), predict(graph, 1.2 * images)) < 0.03
    pixels = RNG.integers(0, 256, (2, *SIZE[::-1], 3), np.uint8)
    errors = divergences(runtime, graph, Simulator(graph).tensors, pixels)
    assert [layer for layer, error in errors if error > 1e-3] == []
    assert runtime.kernels(images).float_layers == []
    if name == "tensorrt":
        assert runtime.device_figures()["engine"]["bytes"] > 0


@pytest.mark.parametrize("network", [residual, pyramid, classifier, mobile])
def test_a_cnn_has_no_float_tensor_and_runs_on_xnnpack(tmp_path, network):
    graph, _ = frozen_for(network, "litert")
    runtime = shipped(graph, "litert", tmp_path, **task_of(network))
    interpreter = litert_interpreter(runtime.files[0])
    assert {tensor["dtype"] for tensor in interpreter.get_tensor_details()} == {np.int8, np.int32}
    assert runtime.outside_xnnpack() == []


def litert_interpreter(path):
    from ai_edge_litert.interpreter import Interpreter

    return Interpreter(str(path))


def test_an_operator_that_xnnpack_lacks_is_named(tmp_path):
    net = Net("float")
    net.resize(net.conv(INPUT, 5), "nearest", False, size=(35, 32))
    assert shipped(net.graph(), "litert", tmp_path).outside_xnnpack() == ["GATHER"]


def test_a_file_that_vela_cannot_compile_gets_the_cause_in_one_line(tmp_path):
    pytest.importorskip("ethosu", reason="needs ethos-u-vela")
    (tmp_path / "model.tflite").write_text("not a network")
    (cause,) = ethos_u_estimate(tmp_path / "model.tflite")["error"].splitlines()
    assert "Compilation failed" in cause


@pytest.mark.parametrize("normed", [True, False])
def test_attention_runs_on_xnnpack_unless_the_file_can_be_all_integers(tmp_path, normed):
    def attention(net):
        x = net.conv(INPUT, 8, stride=4)
        columns = net.op("reshape", x, shape=(0, 8, -1))
        rows = net.op("transpose", columns, perm=(0, 2, 1))
        params = {role: np.ones(8, "f") for role in ("scale", "offset")}
        rows = net.op("layer_norm", rows, params=params, epsilon=1e-5, axis=2) if normed else rows
        scores = net.op("matmul", net.layer(rows, 8, None, Builder.linear), columns)
        mixed = net.op("matmul", columns, net.op("softmax", scores, axis=2))
        return net.head(net.op("reshape", mixed, shape=(0, 8), like=x))

    graph, images = frozen_for(attention, "litert")
    runtime = shipped(graph, "litert", tmp_path)

    assert error_of(runtime.load(1)(images), predict(graph, images)) < 0.03
    types = {tensor["dtype"] for tensor in litert_interpreter(runtime.files[0]).get_tensor_details()}
    assert runtime.outside_xnnpack() == [] if normed else np.float32 not in types


def loud(net):
    """A hard-swish whose input's steps are wider than its curve."""
    return net.head(net.op("hard_swish", net.op("scale", net.conv(INPUT, 8), scale=1000.0, bias=0.0)))


def linear_attention(net):
    x = net.op("reshape", net.op("relu", net.conv(INPUT, 4)), shape=(0, 4, -1))
    mixed = net.op("matmul", net.op("matmul", x, net.op("transpose", x, perm=(0, 2, 1))), x)
    divisor = net.op("scale", net.op("slice", mixed, axis=1, start=3, stop=4, step=1), scale=1.0, bias=1e-5)
    net.conv(net.op("reshape", net.op("div", mixed, divisor), shape=(0, 4), like=INPUT), 5, 1)
    return net.graph()


def rms_norm(net):
    x = net.conv(INPUT, 4)
    mean = net.op("reduce_mean", net.op("mul", x, x, name="squares"), axes=(1,))
    net.conv(net.op("div", x, net.op("sqrt", net.op("scale", mean, scale=1.0, bias=1e-5))), 5, 1)
    return net.graph()


@pytest.mark.parametrize("target", ["x86", "litert"])
def test_the_squares_of_a_norm_that_is_spelt_out_are_not_rounded(target):
    graph, _ = frozen_for(rms_norm, target)
    assert [node.op for node in graph.readers()["squares"]] == ["reduce_mean"]


def test_litert_does_not_round_what_linear_attention_divides_by(tmp_path):
    (graph, images), (exact, _) = (frozen_for(linear_attention, target) for target in ("litert", None))
    errors = np.abs(shipped(graph, "litert", tmp_path).load(1)(images) - (wanted := predict(exact, images)))
    assert np.quantile(errors, 0.95) < 0.1 * wanted.std()


@pytest.mark.parametrize("network", [mobile, loud])
def test_hard_swish_is_exact_in_litert(tmp_path, network):
    graph, images = frozen_for(network, "litert")
    runtime, nodes = shipped(graph, "litert", tmp_path), graph.by_name()
    assert runtime.outside_xnnpack() == []
    for swish in (node for node in graph.nodes if node.op == "hard_swish"):
        before, (after,) = nodes[swish.inputs[0]], graph.readers()[swish.name]
        x, found = runtime.tensors(1.5 * images, [before.name, after.name])
        x, grid = x * graph.grid(before).scale, graph.grid(after)
        assert np.isclose(found * grid.scale, grid.rounded(x * (x + 3).clip(0, 6) / 6)).mean() > 0.995


@pytest.mark.parametrize("name", DEVICES)
def test_four_bits_are_clipped(tmp_path, name):
    graph, images = frozen_for(mobile, name, weight_bits=4, activation_bits=4)
    runtime = shipped(graph, name, tmp_path)
    assert error_of(runtime.load(1)(2 * images), predict(graph, 2 * images)) < 0.08


def test_a_layer_that_was_always_zero_in_calibration_still_runs_in_litert(tmp_path):
    def with_dead_branch(net):
        dead = net.conv(INPUT, 8, name="dead")
        net.weights["dead.bias"] -= 100
        return net.head(net.op("add", net.op("relu", dead), net.conv(INPUT, 8)))

    graph, images = frozen_for(with_dead_branch, "litert")
    assert error_of(shipped(graph, "litert", tmp_path).load(1)(images), predict(graph, images)) < 0.03


@pytest.mark.parametrize("name", DEVICES)
@pytest.mark.parametrize("quantized", [False, True])
def test_an_end_to_end_file_maps_pixels_to_labels(tmp_path, name, quantized):
    graph, _ = frozen_for(residual, quantized and name)
    mean, std = np.array([0.4, 0.5, 0.6]), np.array([0.2, 0.25, 0.3])
    pixels = RNG.integers(0, 256, (2, *SIZE[::-1], 3), np.uint8)
    expected = predict(graph, ((pixels / 255 - mean) / std).transpose(0, 3, 1, 2)).argmax(1)
    runtime = shipped(graph, name, tmp_path, FREEZE__END_TO_END=True, MEAN=mean.tolist(), STD=std.tolist())
    labels = runtime.load(1)(pixels)
    assert labels.dtype == np.uint8 and len(np.unique(expected)) > 1 and (labels == expected).mean() > 0.97
    assert name == "litert" or runtime.device_figures()["engine"]["bytes"] > 0


def test_tensorrt_gets_symmetric_int8_float_biases_and_a_residual_add_that_fuses(tmp_path):
    graph, _ = frozen_for(residual, "tensorrt")
    file = onnx.load(shipped(graph, "tensorrt", tmp_path).files[0]).graph
    constants = {each.name: onnx.numpy_helper.to_array(each) for each in file.initializer}
    made_by = {node.output[0]: node.op_type for node in file.node}
    for node in file.node:
        if node.op_type.endswith("uantizeLinear"):
            assert constants[node.input[2]].dtype == np.int8 and not constants[node.input[2]].any()
        elif node.op_type == "Conv":
            assert all(constants[bias].dtype == np.float32 for bias in node.input[2:])
        elif node.op_type == "Add" and node.name in graph.by_name():
            assert sorted(map(made_by.get, node.input)) == ["Conv", "DequantizeLinear"]


def test_tensorrt_refuses_grids_that_it_would_misread(tmp_path):
    with pytest.raises(RunError, match=r"not symmetric.*QUANT.TARGET tensorrt"):
        shipped(frozen_for(residual, "x86")[0], "tensorrt", tmp_path)


def test_litert_names_an_operator_that_it_lacks(tmp_path):
    graph = residual(Net("float"))
    nodes = tuple(replace(node, op="erf") if node.op == "relu6" else node for node in graph.nodes)
    with pytest.raises(UserError, match=r"'relu6_4' cannot be written for LiteRT.*\(erf\)"):
        shipped(replace(graph, nodes=nodes), "litert", tmp_path)


@pytest.mark.parametrize("name", ["onnx", "openvino", "mnn", *DEVICES])
def test_a_file_carries_its_preprocessing_and_class_names(tmp_path, name):
    names, mean = ["road", "道路", 'a "b"', "c", "d"], [0.1, 0.2, 0.3]
    settings = {"DATASET__CLASS_NAMES": names, "MEAN": mean, "AUG__TO_RGB": True}
    path = written(residual(Net("float")), name, tmp_path, **settings)[0].files[0]
    if name == "litert":
        model = pytest.importorskip("ai_edge_litert.schema_py_generated").ModelT.InitFromPackedBuf(
            path.read_bytes()
        )
        texts = {each.name.decode(): model.buffers[each.buffer].data.tobytes() for each in model.metadata}
    elif name == "openvino":
        from pdseg_quant.deploy.runtimes.openvino import openvino

        model = openvino.Core().read_model(path)
        texts = {key: model.get_rt_info(["framework", key]).astype(str) for key in ("CLASS_NAMES", "MEAN")}
    elif name == "mnn":
        assert json.dumps(names).encode() in path.read_bytes()
        return
    else:
        texts = {each.key: each.value for each in onnx.load(path).metadata_props}
    assert (json.loads(texts["CLASS_NAMES"]), json.loads(texts["MEAN"])) == (names, mean)
