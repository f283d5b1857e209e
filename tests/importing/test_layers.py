"""A Layer, read into a Graph and built again as a Program, against the same Layer run eagerly by Paddle."""

import numpy as np
import pytest
from support import layers
from support.layers import ELEMENTWISE, Branches, assert_computes, images_of, results_of

from pdseg_quant import UserError, load_config, paddle_api, register_model
from pdseg_quant.graph.operators import OPERATORS
from pdseg_quant.graph.shapes import infer_shapes
from pdseg_quant.importing.layers import read_layer
from pdseg_quant.importing.paddle import operators as paddle_operators
from pdseg_quant.importing.tracing import trace_model
from pdseg_quant.paddle_api import paddle
from pdseg_quant.programs.forward import SAMPLE_SEEDS, ForwardBuilder
from pdseg_quant.programs.optimizer import Policy
from pdseg_quant.programs.session import Session
from pdseg_quant.programs.simulator import Simulator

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
        return nn.Sequential(("conv", nn.Conv2D(3, num_classes, 1)), ("squash", nn.Hardshrink()))

    with pytest.raises(UserError, match=r"hardshrink: .*first at 'squash'"):
        traced("unsupported", factory)


def test_a_model_with_the_wrong_number_of_classes_is_refused():
    with pytest.raises(UserError, match=r"must be \[N, 3, H, W\]"):
        traced("wrong_classes", lambda num_classes: nn.Conv2D(3, 7, 1))


def read(layer, *sizes):
    return read_layer(layer, 3, sizes or [(20, 16)], "The layer")


def assert_same(graph, layer, *sizes):
    for size in sizes:
        images = images_of(*size, count=3)
        assert_computes(graph, images, results_of(layer, images))


def test_every_elementwise_operator_is_read_as_itself():
    assert ELEMENTWISE.keys() == {op for op, operator in OPERATORS.items() if operator.formula}
    graph = read(layer := Branches(**ELEMENTWISE))
    assert [graph.by_name()[name].op for name in graph.outputs] == [*ELEMENTWISE]
    assert_same(graph, layer, (7, 9))


@pytest.mark.parametrize("make", [layers.activations, layers.layers, layers.moves, layers.windows])
def test_paddles_layers_hold_at_a_size_that_was_never_traced(make):
    graph = read(layer := make())
    assert {key for key, _ in layer.named_parameters()} <= graph.weights.keys()
    assert_same(graph, layer, (27, 14))


def test_a_transformer_keeps_its_parameters_and_its_one_size():
    sizes = dict.fromkeys(("TRAIN_CROP_SIZE", "EVAL_CROP_SIZE"), (16, 16))
    model = traced("transformer", layers.Transformer, TASK="classification", **sizes)
    layer = layers.Transformer(3)
    assert model.policies.keys() == dict(layer.named_parameters()).keys()
    assert model.graph.size == (16, 16) and "mean" in model.graph.weights
    layer.set_state_dict(model.graph.weights)
    assert_same(model.graph, layer, (16, 16))
    (depth,) = (node for node in model.graph.nodes if "shared" in node.attrs)
    assert depth.attrs == {"rate": pytest.approx(0.1 / 7, abs=1e-5), "shared": (1, 2)}
    assert model.graph.by_name()[depth.inputs[0]].op == "mul"


def test_windows_follow_the_image_unless_their_mask_is_filled_part_by_part():
    graph = read(layer := layers.Windows(shift=False), (20, 16), (24, 30))
    assert_same(graph, layer, (46, 29), (8, 52))
    graph = read(layer := layers.Windows(shift=True))
    assert graph.size == (20, 16) and "table" in graph.weights
    assert_same(graph, layer, (20, 16))
    with pytest.raises(UserError, match=r"one size of image only.*part by part"):
        read(layer, (20, 16), (24, 30))


@pytest.mark.parametrize("shape_of", [paddle.shape, lambda x: x.shape])
def test_a_channel_shuffle_holds_at_another_size(shape_of):
    def shuffle(y):
        height, width = shape_of(y)[2], shape_of(y)[3]
        return y.reshape([0, 2, -1, height, width]).transpose([0, 2, 1, 3, 4]).reshape([0, -1, height, width])

    assert_same(read(layer := Branches(shuffle=shuffle), (16, 16)), layer, (32, 32), (9, 21))


def test_a_literal_size_stays_and_sizes_from_shapes_follow():
    def padded_to(x, like):
        down, across = (like.shape[axis] - x.shape[axis] for axis in (2, 3))
        return F.pad(x, [across // 2, across - across // 2, down // 2, down - down // 2])

    layer = Branches(
        literal=lambda x: F.interpolate(F.max_pool2d(x, 2), [8, 8]),
        same=lambda x: F.interpolate(F.max_pool2d(x, 2), x.shape[2:]),
        floor=lambda x: F.interpolate(x, [x.shape[2] // 4, x.shape[3] * 2]),
        padded=lambda x: padded_to(F.interpolate(F.max_pool2d(x, 4), scale_factor=4), x),
        pooled=lambda x: F.avg_pool2d(x, x.shape[2:]) + F.adaptive_avg_pool2d(x, (x.shape[2], 1)),
        flat=lambda x: x.reshape([x.shape[0], 8, x.shape[2] * x.shape[3]]),
    )
    assert_same(read(layer, (8, 8)), layer, (16, 16), (23, 13), (10, 7))


def test_a_parameter_is_a_bias_only_where_nothing_else_reads_the_layer():
    class Shared(nn.Layer):
        def __init__(self):
            super().__init__()
            self.conv, self.p = nn.Conv2D(3, 4, 1, bias_attr=False), self.create_parameter([4])

        def forward(self, image):
            y = self.conv(image)
            return F.relu(y + self.p.reshape([4, 1, 1])) + y

    graph = read(layer := Shared())
    assert "bias" not in graph.by_name()["conv"].params and "p" in graph.weights
    assert_same(graph, layer, (5, 6))


def test_gradients_through_maxima_and_windows_are_paddles():
    layer = layers.windows()
    del layer.functions["detached"]
    layer.functions |= {"channels": lambda x: x.max(1), "pixels": lambda x: x.max([2, 3])}
    graph, session, images = read(layer, (8, 6)), Session(plain=True), images_of(8, 6)
    session.write(graph.weights)
    network = ForwardBuilder(graph, (8, 6), session, trainable=["stem.weight"]).build()
    with paddle_api.building(network.program):
        loss = sum(paddle.sin(each).mean() for each in network.outputs)
        gradients = paddle.static.gradients(loss, network.variables["stem.weight"])
    (found,) = session.run(network.program, {"image": images}, gradients)
    sum(paddle.sin(each).mean() for each in layer(paddle.to_tensor(images))).backward()
    np.testing.assert_allclose(found, layer.stem.weight.grad.numpy(), atol=1e-4)


def test_dropout2d_drops_whole_channels():
    graph = read(Branches(kept=F.sigmoid, dropped=nn.Sequential(nn.Sigmoid(), nn.Dropout2D(0.25))))
    session = Session()
    session.write(graph.weights)
    network = ForwardBuilder(graph, (4, 4), session, dropout=True).build()
    feed = {"image": images_of(4, 4, count=64), SAMPLE_SEEDS: np.random.default_rng(0).integers(1, 2**31, 64)}
    kept, dropped = session.run(network.program, feed, network.outputs)
    gains = (dropped / kept).reshape(-1, 16)
    assert np.ptp(gains, axis=1).max() < 1e-5 and gains.max() == pytest.approx(1 / 0.75, rel=1e-4)
    assert (gains == 0).mean() == pytest.approx(0.25, abs=0.06)


def test_dropout_is_read_however_it_is_written():
    class Bernoulli(nn.Layer):
        def forward(self, x):
            chances = paddle.full([x.shape[0], 1, 1, 1], 0.8)
            return x * (paddle.bernoulli(chances) / 0.8) if self.training else x

    graph = read(Branches(depth=Bernoulli(), untold=lambda x: F.dropout(x, 0.3)))
    assert [(node.op, *node.attrs.values()) for node in graph.nodes[1:]] == [
        ("dropout", pytest.approx(0.2), (1, 2, 3)),
        ("dropout", pytest.approx(0.3)),
    ]


def test_tables_that_forward_computes_become_constants():
    class Positions(nn.Layer):
        def __init__(self):
            super().__init__()
            self.rows = nn.Embedding(4, 8)

        def forward(self, x):
            height, width = x.shape[2:]
            rows, columns = paddle.meshgrid(
                paddle.arange(height, dtype="float32"), paddle.linspace(0, 1, width)
            )
            waves = paddle.sin(rows) + paddle.cos(columns.cumsum(1))
            learnt = self.rows(paddle.arange(height) % 4).transpose([1, 0]).unsqueeze(2)
            return x * learnt + paddle.where(rows > 2 * columns, waves, rows)

    graph = read(layer := Branches(positions=Positions()), (6, 5))
    assert graph.size == (6, 5) and "layers.positions.rows.weight" in graph.weights
    assert_same(graph, layer, (6, 5))


def test_the_linear_op_of_the_gpu_wheel_is_a_layer():
    class Fused(nn.Linear):
        def forward(self, x):
            return paddle._C_ops.linear_v2(x, self.weight, self.bias, False)

    layer = nn.Sequential(nn.AdaptiveAvgPool2D(1), nn.Flatten(), Fused(3, 5))
    graph = read_layer(layer, 3, [(8, 8)], "The layer", proved=True)
    assert (graph.nodes[-1].op, graph.nodes[-1].params) == (
        "linear",
        {"weight": "2.weight", "bias": "2.bias"},
    )


def test_each_image_may_have_filters_of_its_own():
    def filtered(x):
        batch, channels, height, width = x.shape
        filters = F.adaptive_avg_pool2d(x, 3).reshape([batch * channels, 1, 3, 3])
        result = F.conv2d(x.reshape([1, -1, height, width]), filters, padding=1, groups=batch * channels)
        return result.reshape(x.shape)

    assert_same(read(layer := Branches(filtered=filtered)), layer, (9, 13))


def test_a_shape_that_paddle_has_lost_is_restored_for_the_next_layer():
    def lost(x):
        batch, _, height, width = paddle.shape(x)
        return layer.layers["up"](x.flatten(2).reshape([batch, -1, height, width]))

    layer = Branches(lost=lost, up=nn.Conv2DTranspose(8, 2, 2, 2))
    assert_same(read(layer), layer, (9, 13))


def test_sync_batch_norm_is_a_batch_norm():
    layer, plain = (Branches(norm=norm(8, epsilon=0.1)) for norm in (nn.SyncBatchNorm, nn.BatchNorm2D))
    layer.layers["norm"]._mean.set_value(np.arange(8, dtype="f"))
    plain.set_state_dict(layer.state_dict())
    assert_same(read(layer), plain, (9, 13))


def test_random_numbers_that_are_not_dropout_are_refused():
    with pytest.raises(UserError, match="random numbers for something other than dropout"):
        read(Branches(noisy=lambda x: x * F.normalize(paddle.rand([1, 8, 1, 1]))))


def test_a_wrong_reading_is_caught_at_its_layer(monkeypatch):
    monkeypatch.setitem(paddle_operators.OPERATORS, "tanh", paddle_operators.OPERATORS["erf"])
    layer = nn.Sequential(("first", nn.Conv2D(3, 4, 1)), ("squash", nn.Tanh()), ("last", nn.Conv2D(4, 4, 1)))
    with pytest.raises(UserError, match=r"another model.*'squash\.erf'"):
        read(layer)


def test_code_that_branches_on_the_size_is_not_taken_for_one_network(caplog):
    layer = Branches(either=lambda x: F.relu(x) if x.shape[2] % 2 else F.sigmoid(x))
    with pytest.raises(UserError, match="other ops at another size"):
        read(layer, (8, 8), (9, 9))
    read(layer, (8, 8))
    assert "runs other ops on some sizes" in caplog.text


def test_code_may_branch_on_a_size_from_paddle_shape():
    def padded(x):
        rest = (4 - paddle.shape(x)[3] % 4) % 4
        return F.pad(x, [0, int(rest), 0, 0]) if rest > 0 else x

    assert_same(read(layer := Branches(padded=padded), (8, 8), (10, 8)), layer, (11, 5), (24, 5))


def test_a_chain_of_same_paddings_holds_at_any_size():
    layer = nn.Sequential(*(nn.Conv2D(3, 3, kernel, 2, "same") for kernel in (3, 1, 3, 5, 3, 3, 2)))
    assert_same(read(layer, (64, 64)), layer, (301, 130))


def test_code_that_needs_a_tensors_values_is_refused():
    with pytest.raises(UserError, match="may not branch on a tensor's values"):
        read(Branches(either=lambda x: x if x.mean() > 0 else -x))
