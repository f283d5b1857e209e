"""Paddle's own results are the oracle for its files, and the NumPy interpreter for ours."""

import numpy as np
import pytest
from support import layers
from support.graphs import predict
from support.layers import ELEMENTWISE, Branches, assert_computes, images_of, results_of
from support.op_graphs import NETWORKS, SIZE, Net, residual, written

from pdseg_quant.errors import UserError
from pdseg_quant.importing.files import open_model_file, read_model_file
from pdseg_quant.importing.paddle import operators as paddle_operators
from pdseg_quant.paddle_api import old_ir, paddle
from pdseg_quant.programs.simulator import Simulator

nn, F = paddle.nn, paddle.nn.functional
IMAGES = np.random.default_rng(0).normal(size=(2, 3, 38, 45)).astype(np.float32)


class Classifier(nn.Layer):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2D(3, 8, 3, 2, 1), nn.BatchNorm2D(8), nn.Swish(), nn.MaxPool2D(3, 2, 1)
        )
        self.gate = nn.Sequential(nn.Linear(8, 8), nn.Hardsigmoid())
        self.head = nn.Sequential(
            nn.Conv2D(8, 8, 3, groups=8),
            nn.Hardswish(),
            nn.AdaptiveAvgPool2D(1),
            nn.Dropout(0.2, mode="downscale_in_infer"),
            nn.Flatten(),
            nn.Dropout(),
            nn.Linear(8, 5),
            nn.Softmax(),
        )

    def forward(self, image):
        x = self.stem(image)
        return self.head(x * self.gate(F.adaptive_avg_pool2d(x, 1).squeeze([2, 3])).unsqueeze([2, 3]))


class Segmenter(nn.Layer):
    def __init__(self, activation=F.relu6):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2D(3, 8, 3, 4, 1), nn.GroupNorm(2, 8), nn.AvgPool2D(3, 1, 1))
        self.up, self.activation = nn.Conv2DTranspose(8, 5, 2, 2), activation

    def forward(self, image):
        x = self.up(F.interpolate(self.activation(self.stem(image)), scale_factor=2))
        return F.interpolate(x, paddle.shape(image)[2:], mode="bilinear")


def save_json(make, path, shape, images):
    """Saves a Layer as Paddle does, and gives Paddle's results."""
    paddle.seed(0)
    layer = make()
    for value in layer.parameters():
        if value.ndim == 1:
            value.set_value(paddle.uniform(value.shape, min=0.5))
    expected = results_of(layer, images)
    spec = [paddle.static.InputSpec(shape, name="x")]
    paddle.jit.save(paddle.jit.to_static(layer, spec, full_graph=True), str(path.with_suffix("")))
    return expected


def save_pdmodel(make, path, shape, images):
    with old_ir.in_use(), paddle.static.scope_guard(paddle.static.Scope()):
        program, startup = paddle.static.Program(), paddle.static.Program()
        with paddle.static.program_guard(program, startup):
            layer, image = make(), paddle.static.data("x", shape)
            layer.eval()
            results = layer(image)
        executor = paddle.static.Executor()
        executor.run(startup)
        expected = executor.run(program, {"x": images}, results)
        paddle.static.save_inference_model(
            str(path.with_suffix("")), image, results, executor, program=program
        )
    return expected


@pytest.fixture(params=[".json", ".pdmodel"])
def saved(request, tmp_path):
    def save(make, shape=(-1, 3, -1, -1), images=IMAGES):
        path = tmp_path / f"模型 1{request.param}"
        return path, (save_json if request.param == ".json" else save_pdmodel)(
            make, path, list(shape), images
        )

    return save


@pytest.mark.parametrize("network", [Classifier, Segmenter])
def test_a_model_computes_what_paddle_does(network, saved):
    path, (expected,) = saved(network)
    graph = read_model_file(path, SIZE)
    np.testing.assert_allclose(predict(graph, IMAGES), expected, atol=1e-4)
    assert (graph.nodes[-1].op == "softmax") == (network is Classifier)


def test_every_elementwise_operator_is_read_as_itself(tmp_path):
    """The old IR's turn is in the tests of the writer, since Paddle 3 cannot build most of these in it."""
    expected = save_json(
        lambda: Branches(**ELEMENTWISE), path := tmp_path / "m.json", [-1, 3, -1, -1], IMAGES
    )
    graph = open_model_file(path, SIZE).graph
    assert [graph.by_name()[name].op for name in graph.outputs] == [*ELEMENTWISE]
    assert_computes(graph, IMAGES, expected)


@pytest.mark.parametrize("make", [layers.activations, layers.layers, layers.moves])
def test_paddles_layers_hold_at_another_size(make, tmp_path):
    expected = save_json(make, path := tmp_path / "m.json", [-1, 3, -1, -1], IMAGES)
    assert_computes(open_model_file(path, SIZE).graph, IMAGES, expected)


def test_same_padding_ignores_the_dilation_as_paddle_does(saved):
    path, expected = saved(
        lambda: nn.Sequential(nn.Conv2D(3, 4, 4, 2, "same", 2), nn.MaxPool2D(3, 2, "same"))
    )
    assert_computes(open_model_file(path, SIZE).graph, IMAGES, expected)


def test_a_transformer_that_was_saved_for_one_image_takes_any_batch(tmp_path):
    images, path = images_of(16, 16, count=3), tmp_path / "m.json"
    expected = save_json(lambda: layers.Transformer(5), path, [1, 3, 16, 16], images)
    assert_computes(open_model_file(path).graph, images, expected)


def test_ends_come_as_the_file_has_them(tmp_path):
    class Ends(nn.Layer):
        def __init__(self):
            super().__init__()
            self.conv = nn.Conv2D(1, 4, 3, data_format="NHWC")

        def forward(self, image):
            scores = self.conv(image)
            return [paddle.argmax(scores, 3, dtype="int32"), F.sigmoid(scores[:, :, :, :1])]

    images = images_of(10, 12, channels=1)
    expected = save_json(Ends, path := tmp_path / "m.json", [-1, 12, 10, 1], images.transpose(0, 2, 3, 1))
    model = open_model_file(path)
    assert model.channels_last and model.image == ("x", "float32", ("", 12, 10, 1))
    assert [port[1:] for port in model.outputs] == [("int32", ("", 10, 8)), ("float32", ("", 10, 8, 1))]
    assert_computes(model.graph, images, expected)
    assert (Simulator(read_model_file(path))(images).argmax(1) == expected[0]).all()


def test_grid_sample_stays_an_opaque_node(tmp_path):
    def warp(x):
        return F.grid_sample(x, paddle.tanh(x[:, :2]).transpose([0, 2, 3, 1]))

    expected = save_json(lambda: Branches(warp=warp), path := tmp_path / "m.json", [-1, 3, -1, -1], IMAGES)
    graph = open_model_file(path, SIZE).graph
    assert len(graph.opaque_nodes) == 1
    assert_computes(graph, IMAGES, expected)


def test_a_wrong_reading_is_caught(saved, monkeypatch):
    path, _ = saved(Segmenter)
    monkeypatch.setitem(paddle_operators.OPERATORS, "relu6", paddle_operators.OPERATORS["abs"])
    with pytest.raises(UserError, match=r"another model.*\(abs\)"):
        open_model_file(path, SIZE)


def test_every_unsupported_op_is_named(saved):
    path, _ = saved(lambda: Segmenter(nn.Sequential(nn.Softshrink(), nn.Hardshrink())))
    with pytest.raises(UserError, match=r"softshrink.*\n.*hard_?shrink"):
        read_model_file(path, SIZE)


@pytest.mark.parametrize("network", NETWORKS)
def test_our_own_float_files_come_back_with_their_softmax(network, tmp_path):
    graph = network(Net("float"))
    written(graph, "paddle", tmp_path)
    imported = read_model_file(tmp_path / "__model__", SIZE)
    powers = np.exp(predict(graph, IMAGES))
    np.testing.assert_allclose(predict(imported, IMAGES), powers / powers.sum(1, keepdims=True), atol=1e-4)
    assert imported.nodes[-1].op == "softmax" and "classifier.weight" in imported.weights


def test_a_quantized_model_and_missing_or_other_weights_are_refused(tmp_path):
    written(residual(Net("integer")), "paddle", tmp_path)
    with pytest.raises(UserError, match="already quantized"):
        read_model_file(tmp_path / "__model__", SIZE)
    other = (tmp_path / "__params__").read_bytes()
    written(residual(Net("float")), "paddle", tmp_path)
    path = (tmp_path / "__model__").rename(tmp_path / "m.pdmodel")
    with pytest.raises(UserError, match=r"beside it, in m\.pdiparams"):
        read_model_file(path, SIZE)
    for content, message in ((other, "does not hold the weights"), (other[:-3], "cut short")):
        (tmp_path / "m.pdiparams").write_bytes(content)
        with pytest.raises(UserError, match=message):
            read_model_file(path, SIZE)
