"""Tests that need the mock device in their own process. test_mock_device.py runs them, once it is built."""

import shutil
from unittest import mock

import numpy as np
import pytest
from support import graphs, op_graphs
from support.graphs import Builder
from support.projects import Project, assert_identical, records, tensors

from pdseg_quant import UserError, evaluate, export, paddle_api, train
from pdseg_quant.graph.core import INPUT, WEIGHTED_OPS
from pdseg_quant.graph.operators import OPERATORS
from pdseg_quant.methods.statistics import Distribution, collect
from pdseg_quant.paddle_api import backward, jobs
from pdseg_quant.programs import kernels
from pdseg_quant.programs.forward import SAMPLE_SEEDS, ForwardBuilder, sample_seeds
from pdseg_quant.programs.session import Session

MOCK, CPU = {"DEVICE": "mock"}, {"KERNELS": "paddle"}
SHORT = {"SOLVER.NUM_EPOCHS": 2, "TRAIN.SNAPSHOT_EPOCH": 1}


@pytest.fixture(autouse=True)
def _short_jobs(monkeypatch):
    """So that tensors pass between jobs, as they do in a network of real size."""
    monkeypatch.setattr(jobs, "OPS_PER_JOB", 40)


@pytest.fixture
def no_dropout(monkeypatch):
    """The device draws other masks than the CPU."""
    monkeypatch.setattr(ForwardBuilder, "_emit_dropout", lambda self, node, x: x)


def assert_close(first, second, tolerance):
    ours, theirs = tensors(first), tensors(second)
    for key in theirs:
        np.testing.assert_allclose(ours[key], theirs[key], atol=tolerance, rtol=tolerance, err_msg=key)


def test_with_the_cpus_resize_qat_has_the_cpus_bits(project, tmp_path, no_dropout, monkeypatch):
    monkeypatch.setenv("FLAGS_cudnn_deterministic", "1")
    ours, theirs = (
        train(project.cfg(SHORT | device, tmp_path / name), quantize=True, do_eval=True)
        for name, device in (("mock", MOCK), ("cpu", CPU))
    )
    assert_identical(ours.final, theirs.final)
    assert ours.best_score == theirs.best_score


def test_with_its_own_resize_float_training_matches_the_cpu(project, tmp_path, no_dropout):
    settings = SHORT | {"SOLVER.OPTIMIZER": "sgd"}
    ours, theirs = (
        train(project.cfg(settings | device, tmp_path / name)).final
        for name, device in (("mock", MOCK), ("cpu", CPU))
    )
    assert_close(ours, theirs, 1e-4)


def test_qat_resumes_exactly_and_evaluates_and_exports(project, tmp_path):
    straight = train(project.cfg(SHORT | MOCK, tmp_path / "straight"), quantize=True)
    early = shutil.copytree(tmp_path / "straight" / "1", tmp_path / "early")
    resuming = SHORT | MOCK | {"TRAIN.RESUME_MODEL_DIR": early}
    assert_identical(train(project.cfg(resuming, tmp_path / "resumed"), quantize=True).final, straight.final)

    trained = {"TEST.TEST_MODEL": straight.final, "FREEZE.SAVE_DIR": tmp_path / "export"}
    ours, theirs = (evaluate(project.cfg(trained | device), convert=True) for device in (MOCK, CPU))
    assert np.abs(ours.confusion - theirs.confusion).sum() < 0.01 * theirs.confusion.sum()
    export(project.cfg(trained | MOCK))
    assert (tmp_path / "export" / "model.onnx").is_file()


def test_float16_lasts_from_layer_to_layer_and_trains_as_float32_does(
    project, tmp_path, no_dropout, monkeypatch
):
    programs, plan_of = [], jobs.plan_of
    monkeypatch.setattr(paddle_api.running, "plan_of", lambda each: programs.append(each) or plan_of(each))
    settings = SHORT | MOCK | {"SOLVER.OPTIMIZER": "sgd"}
    plain, mixed = (
        train(project.cfg(settings | half, tmp_path / str(len(half)))).final
        for half in ({}, {"MODEL.FP16": True, "MODEL.SCALE_LOSS": 128})
    )
    assert_close(mixed, plain, 5e-3)
    ops = programs[-2].global_block().ops
    forward = ops[: next(index for index, op in enumerate(ops) if op.name().endswith("_grad"))]
    types = {op.result(0).dtype.name for op in forward if "conv2d" in op.name() or "norm" in op.name()}
    widened = [
        op for op in forward if op.name() == "pd_op.cast" and op.operand_source(0).dtype.name == "FLOAT16"
    ]
    assert types == {"FLOAT16"} and len(widened) == 3  # two before the concat, and one before the loss


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("classification", {"MODEL.FP16": True, "QUANT.SCHEME": "legacy", "SOLVER.OPTIMIZER": "adamw"}),
        ("retrieval", {"SOLVER.GRADIENT_CLIP": {"name": "ClipGradByGlobalNorm", "clip_norm": 1.0}}),
        ("segmentation", {"QUANT.WEIGHT_BITS": 4, "QUANT.ACTIVATION_BITS": 4}),
        ("segmentation", {"SOLVER.LOSS": ["softmax_loss", "lovasz_softmax_loss"], "MUTUAL.ENABLE": True}),
        ("segmentation", {"SOLVER.CROSS_ENTROPY_WEIGHT": "dynamic", "SOLVER.ACCUMULATION_STEPS": 2}),
        ("segmentation", {"QUANT.TARGET": "arm", "TRAIN.PRECISE_BN_EPOCH": 1, "TRAIN.PRECISE_BN_BATCHES": 1}),
    ],
)
def test_other_tasks_and_methods_take_the_cpus_first_step(tmp_path, no_dropout, task, settings):
    project, settings = Project(tmp_path, task), settings | {"SOLVER.NUM_EPOCHS": 1}
    for name, device in (("mock", MOCK), ("cpu", CPU | {"MODEL.FP16": False})):
        train(project.cfg(settings | device, tmp_path / name), quantize=True, log_steps=1)
    ours, theirs = (records(tmp_path / name, "train")[0]["loss"] for name in ("mock", "cpu"))
    assert ours == pytest.approx(theirs, rel=0.02)


# The Builder's interpreter lacks these, and only the channels of its results matter here.
@mock.patch.object(graphs, "_compute", lambda *_: np.ones((1, 2, 1, 1), "f"))
def the_other_operators(net):
    x = net.conv(INPUT, 4)
    for op in ("gelu", "leaky_relu", "elu", "softplus", "tanh", "erf", "exp", "log", "abs", "sqrt", "power"):
        values = {"approximate": False, "slope": 0.1, "alpha": 1.0, "exponent": 2.0}
        x = net.op(op, x, **{name: values[name] for name in OPERATORS[op].attrs})
    y = net.op("clip", net.conv(INPUT, 4), low=0.5, high=2.0)
    for op in ("sub", "div", "maximum", "minimum"):
        x = net.op(op, x, y)
    for op in ("reduce_mean", "reduce_sum", "reduce_max"):
        x = net.op("add", x, net.op(op, x, axes=(1,)))
    x = net.op("add", net.op("log_softmax", x, axis=1), net.op("argmax", x, axis=1))
    x = net.op("add", x, net.op("constant", params={"value": np.ones((4, 1, 1), "f")}))
    for mode in ("zeros", "reflect"):
        x = net.op("pad", x, before=(0, 0, 1, 1), after=(0, 0, 1, 1), mode=mode)
    for step in (1, 2):
        x = net.op("slice", x, axis=3, start=1, stop=99, step=step)
    x = net.op("gather", x, axis=1, length=4, params={"indices": np.array([2, 0, 0])})
    x = net.op("cubic_resize", x, mode="bicubic", align_corners=False, cubic_coefficient=-0.75, size=(6, 6))
    x = net.op(
        "layer_norm", x, epsilon=1e-5, axis=3, params={"scale": np.ones(6, "f"), "offset": np.ones(6, "f")}
    )
    x = net.op("expand", net.op("reduce_mean", x, axes=(1,)), shape=(1, 2, 6, 6))
    geometry = {
        "strides": (2, 2),
        "pads": (0,) * 4,
        "dilations": (1, 1),
        "output_padding": (0, 0),
        "groups": 2,
    }
    x = net.op("grouped_conv_transpose", x, params={"weight": np.ones((2, 1, 2, 2), "f")}, **geometry)
    net.group_norm(net.batch_norm(net.op("scale", x, scale=0.5, bias=0.1)), 2)
    return net.graph()


GRAPHS = {
    make.__name__: make(op_graphs.Net("float"))
    for make in (*op_graphs.NETWORKS, op_graphs.classifier, the_other_operators)
}


def test_the_graphs_hold_every_operator():
    held = {node.op for graph in GRAPHS.values() for node in graph.nodes}
    assert OPERATORS.keys() - held <= {"input", "opaque", "dropout", "quantize"}


@pytest.mark.parametrize("name", GRAPHS)
def test_each_operator_has_the_cpus_values_and_gradients(name):
    graph, images = GRAPHS[name], op_graphs.Net("float").sample
    trainable = [node.params["weight"] for node in graph.nodes if node.op in WEIGHTED_OPS]

    def results(device):
        session = Session(device, plain=True)
        session.write(graph.weights)
        network = ForwardBuilder(graph, op_graphs.SIZE, session, trainable=trainable).build()
        with paddle_api.building(network.program):
            loss = network.outputs[0].sin().sum()
            gradients = backward.gradients(loss, [network.variables[key] for key in trainable])
        return session.run(network.program, {INPUT: images}, [network.outputs[0], *gradients])

    for ours, theirs in zip(results("mock"), results("cpu"), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3 * np.abs(theirs).max())


def test_resize_and_dropout_are_paddles_ops_and_a_mask_follows_its_batch():
    net, session = Builder(), Session("mock")
    net.op("dropout", net.resize(INPUT, size=(64, 64)), rate=0.25)
    network = ForwardBuilder(net.graph(), (16, 12), session, dropout=True).build()
    names = {op.name().removeprefix("pd_op.") for op in network.program.global_block().ops}
    assert {"bilinear_interp", "dropout"} <= names and not names & {"matmul", "remainder"}
    first, other, again = (
        session.run(
            network.program,
            {INPUT: np.ones((1, 3, 12, 16), "f"), SAMPLE_SEEDS: sample_seeds(0, [(1, index)])},
            network.outputs,
        )[0]
        for index in (5, 6, 5)
    )
    assert (first == again).all() and (first != other).any()
    assert (first == 0).mean() == pytest.approx(0.25, abs=0.02) and first.max() == pytest.approx(4 / 3)


def test_calibration_by_extremes_fetches_two_numbers_for_a_tensor(monkeypatch):
    net, sizes, run = Builder(), [], Session.run
    name = net.conv(INPUT, 4)

    def ends(device):
        collect(net.graph(), [net.sample], [seen := Distribution([name], histogram=False)], device)
        return seen.lows + seen.highs

    with kernels.using("paddle"):
        expected = ends("cpu")
    monkeypatch.setattr(Session, "run", lambda *given: sizes.append(run(*given)) or sizes[-1])
    assert ends("mock") == expected and [array.size for (array,) in sizes] == [2]


def test_a_tall_linear_weight_is_rounded_along_its_first_axis():
    """CUDA's kernel for the second one misses the rows past 1,024."""
    weight, program = np.random.default_rng(0).normal(size=(1500, 3)).astype("f"), paddle_api.new_program()
    with paddle_api.building(program):
        rounded = paddle_api.round_channels(paddle_api.paddle.static.data("w", weight.shape), 8, axis=1)
    assert [op.attrs()["quant_axis"] for op in program.global_block().ops if "fake" in op.name()] == [0]
    step = np.abs(weight).max(0) / 127
    (ours,) = Session("mock").run(program, {"w": weight}, [rounded])
    np.testing.assert_allclose(ours / step, np.rint(ours / step), atol=1e-3)
    assert (np.abs(ours - weight) <= 0.501 * step).all()


def test_a_device_that_is_not_there_is_refused(monkeypatch):
    with pytest.raises(UserError, match="DEVICE npu is unknown to this Paddle, which has: cpu, mock"):
        Session("npu")
    monkeypatch.setenv("FLAGS_selected_mocks", "1,4")
    with pytest.raises(UserError, match="names mock 4, but the visible ones are numbered 0 to 3"):
        Session("mock")
