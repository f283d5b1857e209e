"""ONNX Runtime is the oracle for hand-made files, and the NumPy interpreter for our own."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support.graphs import predict
from support.onnx_files import FIXED, FREE, floats, images_of, ints, model_of, number, ort, saved
from support.op_graphs import NETWORKS, SIZE, Net, written

from pdseg_quant.config.model_files import is_model_file
from pdseg_quant.errors import UserError
from pdseg_quant.importing.files import read_model_file
from pdseg_quant.programs.simulator import Simulator

TO_IMAGE = (
    "planes = Shape <end=2> (x) sides = Shape <start=2> (input) size = Concat <axis=0> (planes, sides)\n"
)
BODIES = {
    "gemm": "p = GlobalAveragePool (x) f = Flatten (p) "
    'g = Gemm <transB=1, alpha=0.5, beta=2.0> (f, "fc.weight", "fc.bias") y = Softmax (g)',
    "matmul": "p = ReduceMean <axes=[-1,-2], keepdims=0> (x) d = Dropout (p) "
    'm = MatMul (d, matrix) y = Add ("fc.bias", m)',
    "normalized": 'n = Sub (input, colours) m = Div (n, colours) c = Conv (m, "stem.weight") '
    'y = BatchNormalization <epsilon=0.1> (c, a, b, "stem.bias", a)',
    "bias_of_one_reader": 'c = Conv (input, "stem.weight") i = Identity (c) '
    "s = Add (i, shift) y = Mul (s, c)",
    "activations": number("zero", 0)
    + number("six", 6)
    + "c = Clip (x, zero, six) s = Sigmoid (x) silu = Mul (x, s) "
    "h = HardSwish (x) r = Clip (x, zero) m = Sub (six, x) y = Concat <axis=-3> (c, silu, h, r, m)",
    "old_hard_swish": "g = HardSigmoid <alpha=0.16666667> (x) y = Mul (g, x)",
    "gate": ints("last", 2, 3) + "p = ReduceMean <axes=[2,3]> (x) f = Squeeze (p, last) "
    "h = HardSigmoid (f) g = Unsqueeze (h, last) y = Mul (x, g)",
    "pools": "m = MaxPool <kernel_shape=[3,3], strides=[2,2], ceil_mode=1> (x) "
    "y = AveragePool <kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1> (m)",
    "padded": ints("pads", 0, 0, 0, 1, 0, 0, 2, 1)
    + 'p = Pad (input, pads) y = Conv <strides=[2,2]> (p, "stem.weight")',
    "group_norm": ints("grouped", 0, 2, -1)
    + "g = Reshape (x, grouped) n = InstanceNormalization (g, pair, pair) "
    "s = Shape (x) r = Reshape (n, s) m = Mul (r, gain) y = Add (m, shift)",
    "instance_norm": "y = InstanceNormalization (x, a, b)",
    "resize_to_image": TO_IMAGE
    + 'y = Resize <mode="linear", coordinate_transformation_mode="pytorch_half_pixel"> (x, , , size)',
    "resize_by_scales": floats("scales", 1, 1, 2, 3)
    + 'y = Resize <coordinate_transformation_mode="asymmetric", nearest_mode="floor"> (x, , scales)',
    "resize_by_arithmetic": ints("times", 1, 1, 3, 3)
    + 's = Shape (x) size = Mul (s, times) y = Resize <mode="linear"> (x, , , size)',
    "moved_softmax": "t = Transpose <perm=[0,2,3,1]> (x) s = Softmax (t) y = Transpose <perm=[0,3,1,2]> (s)",
}


@pytest.mark.parametrize("name", BODIES)
def test_a_file_of_any_size_gives_a_graph_for_other_sizes(name, tmp_path):
    model, images = model_of(BODIES[name]), images_of(23, 18)
    graph = read_model_file(saved(model, tmp_path), (16, 12))
    np.testing.assert_allclose(predict(graph, images), ort(model, images), atol=1e-4)
    assert (graph.nodes[-1].op == "softmax") == ("Softmax" in BODIES[name])


@pytest.mark.parametrize(
    ("fixed", "free"),
    [
        (
            ints("flat", 1, 4) + "p = GlobalAveragePool (x) y = Reshape (p, flat)",
            "p = GlobalAveragePool (x) y = Flatten (p)",
        ),
        (ints("size", 1, 4, 12, 16) + 'y = Resize <mode="linear"> (x, , , size)', BODIES["resize_to_image"]),
    ],
)
def test_a_file_of_one_size_and_one_image_is_freed_of_both(fixed, free, tmp_path):
    graph, images = read_model_file(saved(model_of(fixed, FIXED), tmp_path), (8, 8)), images_of(23, 18)
    np.testing.assert_allclose(predict(graph, images), ort(model_of(free), images), atol=1e-4)


@pytest.mark.parametrize("network", NETWORKS)
def test_our_own_float_files_come_back(network, tmp_path):
    graph, images = network(Net("float")), images_of(45, 38)
    written(graph, "onnx", tmp_path)
    imported = read_model_file(tmp_path / "model.onnx", SIZE)
    np.testing.assert_allclose(predict(imported, images), predict(graph, images), atol=1e-4)
    assert {key for key in graph.weights if "group_norm" not in key} <= imported.weights.keys()
    assert len(imported.weights) == len(graph.weights)


def test_layers_are_named_as_in_the_models_code(tmp_path):
    model = model_of('r = Relu (x) c = ConvTranspose (r, "stem.weight") y = Relu (c)')
    model.graph.initializer.append(numpy_helper.from_array(np.ones((4, 3, 3, 3), np.float32), "onnx::Conv_7"))
    model.graph.node[2].input[1] = "onnx::Conv_7"
    names = ["node_Conv_1", "node_relu", "/layer1/layer1.0/up/ConvTranspose", "/layer1/layer1.0/Relu"]
    for node, name in zip(model.graph.node, names, strict=True):
        node.name = name
    graph = read_model_file(saved(model, tmp_path), SIZE)
    assert [*graph.by_name()] == ["stem", "stem.relu", "layer1.0.up", "layer1.0.relu"]
    assert [*graph.weights] == ["stem.weight", "stem.bias", "layer1.0.up.weight"]


def test_weights_may_lie_in_a_file_beside_the_model_but_nowhere_else(tmp_path):
    model, images, path = model_of(BODIES["gemm"]), images_of(16, 12), tmp_path / "inner" / "m.onnx"
    expected = ort(model, images)
    path.parent.mkdir()
    onnx.save(model, path, save_as_external_data=True, location="m.data", size_threshold=0)
    np.testing.assert_allclose(predict(read_model_file(path, SIZE), images), expected, atol=1e-5)
    path.with_name("m.data").rename(tmp_path / "m.data")
    with pytest.raises(UserError, match="must lie beside it"):
        read_model_file(path, SIZE)


def test_every_unsupported_op_is_named_at_once(tmp_path):
    body = "w = my.Pool (x) t = Tanh (x) c = my.Op (t) y = Add (c, w)"
    with pytest.raises(UserError) as refusal:
        read_model_file(saved(model_of(body), tmp_path), SIZE)
    assert [line.split(":")[0].strip() for line in str(refusal.value).splitlines()[1:]] == [
        "my.Pool",
        "my.Op",
    ]


@pytest.mark.parametrize(
    ("body", "image", "message"),
    [
        (
            number("s", 0.1) + "q = QuantizeLinear (x, s) y = DequantizeLinear (q, s)",
            FREE,
            "already quantized",
        ),
        ("y = Relu (x)", "uint8[N,3,H,W]", "takes .*UINT8.* must take one input"),
        ("y = Relu (x)", "float[N,224,224]", "channels, height, width"),
        ("f = Flatten (x) y = MatMul (f, matrix)", FREE, "cannot take 32x24 images"),
        ("y = Relu (gain)", FREE, "not computed from the image"),
        ("y = Relu (nowhere)", FREE, "damaged"),
        ("y = MaxPool (x)", FREE, "damaged"),
    ],
)
def test_a_model_that_cannot_be_trained_is_refused(body, image, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read_model_file(saved(model_of(body, image), tmp_path), SIZE)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("m.mnn", "Give the ONNX file"),
        ("m.onnx", "not an ONNX model"),
        ("m.pdmodel", "not a Paddle"),
        ("m.json", "not a Paddle"),
    ],
)
@pytest.mark.parametrize(
    "content", [b"", b'{"a": 1}', model_of(BODIES["gemm"]).SerializeToString()[:300]], ids=len
)
def test_a_file_that_is_no_model_is_refused(name, message, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    assert is_model_file(tmp_path / name) and not is_model_file(tmp_path / "best_model")
    with pytest.raises(UserError, match=message):
        read_model_file(tmp_path / name, SIZE)


@pytest.mark.parametrize(
    "sampling",
    [
        'mode="linear", coordinate_transformation_mode="align_corners"',
        'mode="linear", coordinate_transformation_mode="half_pixel"',
        'coordinate_transformation_mode="asymmetric", nearest_mode="floor"',
        'coordinate_transformation_mode="align_corners", nearest_mode="round_prefer_ceil"',
    ],
)
def test_training_resizes_as_the_file_does(sampling, tmp_path):
    model = model_of(floats("scales", 1, 1, 3, 3) + f"y = Resize <{sampling}> (x, , scales)")
    images = images_of(16, 12)
    simulated = Simulator(read_model_file(saved(model, tmp_path), (16, 12)))(images)
    np.testing.assert_allclose(simulated, ort(model, images), atol=1e-4)
