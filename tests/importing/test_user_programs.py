"""`quant_aware` and `convert` on a Program that a user builds, trains and evaluates alone."""

import numpy as np
import pytest
from support.graphs import predict

import pdseg_quant
from pdseg_quant import paddle_api
from pdseg_quant.paddle_api import paddle

nn, F = paddle.nn, paddle.nn.functional


@pytest.fixture(autouse=True)
def _own_scope():
    with paddle_api.static_mode(), paddle.static.scope_guard(paddle.static.Scope()):
        yield


def classifier(training):
    main, startup = paddle.static.Program(), paddle.static.Program()
    with paddle.static.program_guard(main, startup), paddle.utils.unique_name.guard():
        image, label = paddle.static.data("x", [-1, 3, 8, 8]), paddle.static.data("y", [-1, 1], "int64")
        layers = [nn.Conv2D(3, 8, 3), nn.BatchNorm2D(8), nn.ReLU(), nn.AdaptiveAvgPool2D(1), nn.Flatten()]
        model = nn.Sequential(*layers, nn.Linear(8, 3))
        model.train() if training else model.eval()
        logits = model(image)
        return main, startup, logits, F.cross_entropy(logits, label)


def batch(seed):
    rng = np.random.default_rng(seed)
    label = rng.integers(0, 3, (16, 1))
    return {
        "x": (rng.normal(size=(16, 3, 8, 8)) + np.eye(3)[label[:, 0], :, None, None]).astype("f"),
        "y": label,
    }


def test_a_users_program_trains_and_converts_to_what_its_eval_program_computes():
    paddle.seed(0)
    place, config = (
        paddle.CPUPlace(),
        {"weight_bits": 8, "activation_quantize_type": "moving_average_abs_max"},
    )
    train, startup, _, loss = classifier(training=True)
    test, _, logits, _ = classifier(training=False)
    train = pdseg_quant.quant_aware(train, place, config, for_test=False)
    test = pdseg_quant.quant_aware(test, place, config, for_test=True)
    with paddle.static.program_guard(train, startup):
        paddle.optimizer.Adam(0.05).minimize(loss)
    executor = paddle.static.Executor(place)
    executor.run(startup)
    with pytest.raises(pdseg_quant.UserError, match="ranges are not set"):
        pdseg_quant.convert(test, place, config)

    losses = [executor.run(train, batch(step), [loss])[0] for step in range(30)]
    graph = pdseg_quant.convert(test, place, config)

    assert losses[-1] < losses[0] / 4
    layers = [node for node in graph.nodes if node.op in ("conv", "linear")]
    assert [graph.param(node, "weight").dtype for node in layers] == [np.int8, np.int8]
    assert graph == pdseg_quant.convert(test, output=logits)
    # The user's own `logits` is the value ahead of the last quantizer.
    grid = graph.grid(graph.nodes[-1])
    simulated = executor.run(test, batch(99), [logits])[0].clip(grid.low * grid.scale, grid.high * grid.scale)
    np.testing.assert_allclose(predict(graph, batch(99)["x"]), simulated, atol=0.51 * grid.scale)


def test_misuse_is_explained():
    program, startup, _, loss = classifier(training=True)
    with pytest.raises(pdseg_quant.UserError, match="that quant_aware returned"):
        pdseg_quant.convert(program)
    with pytest.raises(pdseg_quant.UserError, match="Unknown key 'weight_bit'"):
        pdseg_quant.quant_aware(program, config={"weight_bit": 8})
    with pytest.raises(pdseg_quant.UserError, match="only weight_quantize_type='channel_wise_abs_max'"):
        pdseg_quant.quant_aware(program, config={"weight_quantize_type": "abs_max"})
    with paddle.static.program_guard(program, startup):
        paddle.optimizer.SGD(0.1).minimize(loss)
    with pytest.raises(pdseg_quant.UserError, match=r"first, then optimizer\.minimize"):
        pdseg_quant.quant_aware(program)


def test_op_types_and_patterns_leave_layers_in_float():
    for config in ({"quantize_op_types": ["conv2d"]}, {"not_quant_pattern": ["linear"]}):
        program = pdseg_quant.quant_aware(classifier(training=False)[0], config=config, for_test=True)
        layers = {
            op.name(): op.operand_source(1).get_defining_op().name()
            for op in program.global_block().ops
            if op.name() in ("pd_op.conv2d", "pd_op.matmul")
        }
        assert "quantize" in layers["pd_op.conv2d"] and layers["pd_op.matmul"] == "builtin.parameter"


def converted(make, shape, config=None):
    """Calibrates a Program on one batch. Gives its frozen Graph, the batch, and the Program's result."""
    paddle.seed(0)
    programs, executor = [], paddle.static.Executor(paddle.CPUPlace())
    for for_test in (False, True):
        main, startup = paddle.static.Program(), paddle.static.Program()
        with paddle.static.program_guard(main, startup), paddle.utils.unique_name.guard():
            logits = make()(paddle.static.data("x", shape))
            paddle.argmax(logits, 1), F.log_softmax(logits).mean()
        programs.append(pdseg_quant.quant_aware(main, config=config, for_test=for_test))
    executor.run(startup)
    x = np.random.default_rng(0).normal(size=[side if side > 0 else 6 for side in shape]).astype("f")
    executor.run(programs[0], {"x": x})
    graph = pdseg_quant.convert(programs[1])
    assert graph == pdseg_quant.convert(programs[1], output=logits)
    return graph, x, executor.run(programs[1], {"x": x}, [logits])[0]


def perceptron():
    return nn.Sequential(nn.Linear(5, 16), nn.ReLU(), nn.Linear(16, 3))


def tokens():
    return nn.Sequential(nn.Linear(5, 16), nn.Hardswish(), nn.Linear(16, 3))


def swish():
    return nn.Sequential(nn.Conv2D(3, 8, 3, 1, "same"), nn.Swish(), nn.Conv2D(8, 3, 1))


@pytest.mark.parametrize("scheme", ["integer", "legacy"])
@pytest.mark.parametrize(
    ("make", "shape"),
    [(perceptron, [-1, 5]), (tokens, [-1, -1, 5]), (swish, [4, 3, 8, 8]), (swish, [-1, 3, -1, -1])],
)
def test_inputs_of_any_rank_convert_to_what_the_program_computes(make, shape, scheme):
    graph, x, simulated = converted(make, shape, {"scheme": scheme})
    assert graph.nodes[0].op == "quantize" and "reshape" not in {node.op for node in graph.nodes}
    assert sum("weight_scale" in node.params for node in graph.nodes) == 2
    np.testing.assert_allclose(predict(graph, x), simulated, atol=0.02 * np.abs(simulated).max())


def test_an_unknown_op_stays_in_float_and_is_named_by_convert():
    def make():
        return nn.Sequential(nn.Linear(5, 8), nn.Hardshrink(), nn.Linear(8, 3))

    with pytest.raises(pdseg_quant.UserError, match="op hardshrink is not supported"):
        converted(make, [-1, 5])
