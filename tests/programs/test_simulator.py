"""What the Simulator keeps from one image size to the next."""

import gc
import traceback

import numpy as np
from support.graphs import Builder, predict
from support.op_graphs import Net, residual

from pdseg_quant import paddle_api
from pdseg_quant.graph.core import INPUT
from pdseg_quant.paddle_api import paddle, running
from pdseg_quant.programs.cpu.onednn import Primitive
from pdseg_quant.programs.session import Session
from pdseg_quant.programs.simulator import Simulator


def image(side):
    return np.random.default_rng(side).normal(size=(1, 3, side, side + 1)).astype(np.float32)


def test_new_sizes_leave_nothing_behind(monkeypatch):
    graph, session, made = residual(Net("float")), Session(), []
    session.write(graph.weights)
    simulator = Simulator(graph, sharing=session)

    def held_after(sides):
        for side in sides:
            simulator(image(side))
        frames = sum(type(each) is traceback.FrameSummary for each in gc.get_objects())
        return len(session.scope.local_var_names()), frames

    before = held_after(range(20, 32))
    make = running.PythonOp
    monkeypatch.setattr(running, "PythonOp", lambda *parts: made.append(parts) or make(*parts))
    assert held_after(range(32, 44)) == before
    assert not made


def test_the_kernels_for_old_sizes_are_freed():
    simulator = Simulator(residual(Net("integer")))

    def kernels_after(sides):
        for side in sides:
            simulator(image(side))
        gc.collect()
        return sum(type(each) is Primitive for each in gc.get_objects())

    assert kernels_after(range(20, 30)) >= kernels_after(range(30, 40))


def test_a_resize_matrix_stays_while_another_program_reads_it():
    graph, session = residual(Net("float")), Session()
    session.write(graph.weights)
    busy, idle = (Simulator(graph, sharing=session) for _ in range(2))
    busy(image(20))
    idle(image(20))
    for side in range(21, 31):
        busy(image(side))
    for simulator in (idle, busy):
        np.testing.assert_allclose(simulator(image(20)), predict(graph, image(20)), atol=1e-4)


def test_a_large_result_outlives_later_runs_and_the_simulator():
    net = Builder()
    net.conv(INPUT, 160, kernel=1)
    simulator, images = Simulator(net.graph()), [image(256), -image(256)]  # 42 MB each, which malloc unmaps
    results = [simulator(each) for each in images]
    del simulator
    for result, each in zip(results, images, strict=True):
        np.testing.assert_allclose(result[:, :, -2:], predict(net.graph(), each[:, :, -2:]), atol=1e-4)


def test_a_session_that_nobody_uses_frees_its_weights():
    graph, session = residual(Net("float")), Session()
    session.write(graph.weights)
    simulator, scope = Simulator(graph, sharing=session), session.scope
    del session
    np.testing.assert_allclose(simulator(image(20)), predict(graph, image(20)), atol=1e-4)
    assert graph.weights.keys() <= set(scope.local_var_names())
    del simulator
    gc.collect()
    assert not scope.local_var_names()


def test_a_small_result_after_a_large_one_is_small():
    program, session = paddle_api.new_program(), Session(plain=True)
    with paddle_api.building(program):
        doubled = paddle.static.data("x", [-1], "int64") * 2

    def run(length):
        return session.run(program, {"x": np.arange(length)}, [doubled])[0]

    large, first = run(2**20), run(3)
    before = paddle.base.core.host_memory_stat_current_value("Allocated", 0)
    kept = [run(2) for _ in range(8)]
    assert paddle.base.core.host_memory_stat_current_value("Allocated", 0) - before < large.nbytes
    assert first.tolist() == [0, 2, 4] and kept[-1].tolist() == [0, 2]
