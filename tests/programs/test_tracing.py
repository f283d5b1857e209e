"""A Layer, read into a Graph and built again as a Program, against the same Layer run eagerly by Paddle."""

import numpy as np
import pytest

from pdseg_quant import UserError, load_config, register_model
from pdseg_quant.graph.shapes import infer_shapes
from pdseg_quant.paddle_api import paddle
from pdseg_quant.programs.optimizer import Policy
from pdseg_quant.programs.simulator import Simulator
from pdseg_quant.programs.tracing import trace_model

nn, F = paddle.nn, paddle.nn.functional


class EveryOperator(nn.Layer):
    def __init__(self, num_classes):
        super().__init__()
        slow = paddle.ParamAttr(learning_rate=0.25, regularizer=paddle.regularizer.L2Decay(0.0))
        self.stem = nn.Conv2D(3, 8, (3, 5), stride=2, padding=[0, 1, 2, 1], weight_attr=slow)
        self.norm, self.group_norm = nn.BatchNorm2D(8), nn.GroupNorm(2, 8)
        self.depthwise = nn.Conv2D(8, 8, 3, padding=2, dilation=2, groups=8, bias_attr=False)
        self.up = nn.Conv2DTranspose(8, 8, 3, stride=2, padding=1, output_padding=1)
        self.gate, self.head = nn.Linear(8, 8), nn.Conv2D(32, num_classes, 1)

    def forward(self, image):
        x = F.hardswish(self.norm(self.stem(image)))
        x = x + F.relu6(self.group_norm(self.depthwise(x)) * 3 - 1)
        x = x * F.hardsigmoid(self.gate(x.mean([2, 3]))).reshape([-1, 8, 1, 1])
        flat = x.flatten(2)
        affinity = F.softmax(paddle.matmul(flat, flat, transpose_y=True) / 100)
        attended = paddle.matmul(affinity.transpose([0, 2, 1]), flat).reshape([0, 8, *x.shape[2:]])
        pooled = F.avg_pool2d(F.max_pool2d(x, 3, 2, 1, ceil_mode=True), 3, 1, 1, exclusive=False)
        parts = [
            F.dropout(attended, 0.3, training=self.training, mode="downscale_in_infer"),
            F.interpolate(self.up(pooled), paddle.shape(x)[2:], mode="bilinear"),
            F.interpolate(F.sigmoid(F.adaptive_avg_pool2d(x, (3, 5))), x.shape[2:], mode="nearest"),
            F.interpolate(
                F.interpolate(F.relu(x), scale_factor=0.5, mode="bilinear", align_corners=True),
                x.shape[2:],
                mode="bilinear",
            ),
        ]
        return F.interpolate(
            self.head(paddle.concat(parts, 1)), image.shape[2:], mode="bilinear", align_corners=True
        )


def traced(name, layer, **overrides):
    register_model(name, layer)
    sizes = {"TRAIN_CROP_SIZE": (33, 24), "EVAL_CROP_SIZE": (41, 36)}
    return trace_model(
        load_config(None, {"MODEL.MODEL_NAME": name, "DATASET.NUM_CLASSES": 3, **sizes, **overrides}), 3
    )


@pytest.fixture(scope="module")
def model():
    return traced("every_operator", EveryOperator)


@pytest.mark.parametrize("size", [(33, 24), (41, 36), (27, 50)])
def test_the_graph_computes_what_the_layer_does_at_any_size(model, size):
    rng = np.random.default_rng(0)
    model.graph.weights["norm._mean"] = rng.normal(size=8).astype("f")
    image = rng.normal(size=(2, 3, size[1], size[0])).astype("f")
    with paddle.base.dygraph.guard():
        layer = EveryOperator(3)
        layer.set_state_dict(model.graph.weights)
        layer.eval()
        expected = layer(paddle.to_tensor(image)).numpy()

    tensors = Simulator(model.graph).tensors(image, [node.name for node in model.graph.nodes])

    np.testing.assert_allclose(tensors[model.graph.outputs[0]], expected, atol=1e-4)
    assert {name: array.shape for name, array in tensors.items()}.items() <= infer_shapes(
        model.graph, size, 2
    ).items()


def test_weights_are_keyed_by_layer_path_and_keep_their_training_attributes(model):
    assert {"stem", "norm", "up", "head"} <= model.graph.by_name().keys()
    assert (model.policies["stem.weight"], model.policies["stem.bias"]) == (Policy(0.25, 0.0), Policy())
    assert "norm._variance" in model.graph.weights.keys() - model.policies.keys()


def test_the_seed_decides_the_initial_weights():
    first, again, other = (
        traced("seeded", EveryOperator, SEED=seed).graph.weights["up.weight"] for seed in (1, 1, 2)
    )
    assert (first == again).all() and (first != other).all()


def test_an_op_that_cannot_ship_is_named_with_its_layer():
    def factory(num_classes):
        return nn.Sequential(("conv", nn.Conv2D(3, num_classes, 1)), ("squash", nn.Tanh()))

    with pytest.raises(UserError, match=r"in 'squash'.*tanh is not supported"):
        traced("unsupported", factory)


def test_a_model_with_the_wrong_number_of_classes_is_refused():
    with pytest.raises(UserError, match=r"must be \[N, 3, H, W\]"):
        traced("wrong_classes", lambda num_classes: nn.Conv2D(3, 7, 1))
