"""Paddle's own results are the oracle for its files, and the NumPy interpreter for ours."""

import numpy as np
import pytest
from support.graphs import predict
from support.op_graphs import NETWORKS, SIZE, Net, residual, written

from pdseg_quant.errors import UserError
from pdseg_quant.importing.files import read_model_file
from pdseg_quant.paddle_api import old_ir, paddle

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


def exported(layer, path):
    """Saves it as Paddle does, and gives Paddle's result."""
    paddle.seed(0)
    layer.eval()
    for value in layer.parameters():
        if value.ndim == 1:
            value.set_value(paddle.uniform(value.shape, min=0.5))
    spec = [paddle.static.InputSpec([None, 3, None, None])]
    expected = layer(paddle.to_tensor(IMAGES)).numpy()
    paddle.jit.save(paddle.jit.to_static(layer, spec, full_graph=True), str(path.with_suffix("")))
    return expected


@pytest.mark.parametrize("network", [Classifier, Segmenter])
def test_a_json_model_computes_what_paddle_does(network, tmp_path):
    expected = exported(network(), path := tmp_path / "模型 1.json")
    graph = read_model_file(path, SIZE)
    np.testing.assert_allclose(predict(graph, IMAGES), expected, atol=1e-4)
    assert (graph.nodes[-1].op == "softmax") == (network is Classifier)


@pytest.mark.parametrize("network", [Classifier, Segmenter])
def test_a_pdmodel_computes_what_paddle_does(network, tmp_path):
    with old_ir.in_use(), paddle.static.scope_guard(paddle.static.Scope()):
        program, startup, executor = (
            paddle.static.Program(),
            paddle.static.Program(),
            paddle.static.Executor(),
        )
        with paddle.static.program_guard(program, startup):
            layer, image = network(), paddle.static.data("x", [-1, 3, -1, -1])
            layer.eval()
            result = layer(image)
        executor.run(startup)
        (expected,) = executor.run(program, {"x": IMAGES}, [result])
        paddle.static.save_inference_model(str(tmp_path / "m"), image, result, executor, program=program)
    graph = read_model_file(tmp_path / "m.pdmodel", SIZE)
    np.testing.assert_allclose(predict(graph, IMAGES), expected, atol=1e-4)
    assert (graph.nodes[-1].op == "softmax") == (network is Classifier)


def test_every_unsupported_op_of_a_json_model_is_named(tmp_path):
    exported(Segmenter(nn.Sequential(nn.Tanh(), nn.GELU())), tmp_path / "m.json")
    with pytest.raises(UserError, match=r"tanh.*\n.*gelu"):
        read_model_file(tmp_path / "m.json", SIZE)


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
