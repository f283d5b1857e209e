"""What keeps start-up linear: our gradients against Paddle's, and a Program in jobs against it whole."""

import numpy as np
import pytest
from support.graphs import Builder
from support.projects import assert_identical

from pdseg_quant import paddle_api, train
from pdseg_quant.graph.core import INPUT
from pdseg_quant.paddle_api import backward, jobs, paddle
from pdseg_quant.programs.forward import ForwardBuilder
from pdseg_quant.programs.session import Session


def branching_network():
    net = Builder(size=(12, 8))
    stem = net.op("relu", net.batch_norm(net.conv(INPUT, 8, bias=False)))
    x = net.pool("max_pool", stem, 3, 2, 1)
    gate = net.op("sigmoid", net.conv(net.op("adaptive_avg_pool", x, bins=(1, 1)), 8, 1))
    x = net.op("add", net.op("mul", x, gate), net.op("mul", x, x))
    net.conv(net.op("concat", net.resize(net.group_norm(x, 4), like=stem), stem, INPUT, stem, axis=1), 4)
    return net


def test_gradients_are_paddles():
    net = branching_network()
    graph = net.graph()
    trainable = [key for key in graph.weights if not key.endswith(("mean", "variance"))]

    def gradients(differentiate):
        session = Session(plain=True)
        session.write(graph.weights)
        network = ForwardBuilder(graph, (12, 8), session, batch_statistics=True, trainable=trainable).build()
        with paddle_api.building(network.program):
            first, _, *others = paddle.unbind(network.outputs[0], 1)  # a list, of which one part is unread
            loss = paddle.sin(first * paddle.stack(others).mean(0)).sum()
            values = differentiate(loss, [network.variables[key] for key in trainable])
        return session.run(network.program, {INPUT: net.sample}, values)

    pairs = zip(gradients(backward.gradients), gradients(paddle.static.gradients), strict=True)
    for key, (ours, theirs) in zip(trainable, pairs, strict=True):
        assert np.abs(theirs).max() > 0
        np.testing.assert_allclose(ours, theirs, atol=1e-5 * np.abs(theirs).max(), err_msg=key)


def test_each_gradient_comes_when_it_is_complete_and_an_unread_weight_has_none():
    program = paddle_api.new_program()
    with paddle_api.building(program):
        early, late, unread, stopped = (paddle_api.variable(name, [1], trainable=True) for name in "abcd")
        loss = paddle.tanh(paddle.tanh(early) * late) + paddle_api.without_gradient(stopped * 2)
        arrivals = [
            (index, program.num_ops())
            for index, _ in backward.gradients_as_completed(loss, [early, late, unread, stopped])
        ]
    assert [index for index, _ in arrivals] == [1, 0] and arrivals[0][1] < arrivals[1][1]


def test_calling_a_layer_does_not_list_the_program(monkeypatch):
    program, layer, listed = paddle_api.new_program(), paddle.nn.Sequential(paddle.nn.Tanh()), []
    with paddle_api.building(program), monkeypatch.context() as patch:
        x = paddle.static.data("x", [1])
        ops = paddle.pir.Block.ops
        patch.setattr(paddle.pir.Block, "ops", property(lambda block: listed.append(1) or ops.fget(block)))
        layer(x)
    assert program.num_ops() == 2 and not listed


@pytest.mark.parametrize("length", [1, 7])
def test_a_run_in_short_jobs_has_the_same_bits(project, tmp_path, monkeypatch, length):
    plans, plan = [], jobs.core.Plan
    monkeypatch.setattr(jobs.core, "Plan", lambda *given: plans.append(len(given[0])) or plan(*given))

    def run(ops_per_job):
        monkeypatch.setattr(jobs, "OPS_PER_JOB", ops_per_job)
        plans.clear()
        cfg = project.cfg({"SOLVER.NUM_EPOCHS": 1}, tmp_path / str(ops_per_job))
        return train(cfg, quantize=True, do_eval=True), max(plans)

    (whole, one), (cut, many) = run(10**6), run(length)
    assert one == 1 and many > 10 and cut.best_score == whole.best_score
    assert_identical(whole.final, cut.final)
