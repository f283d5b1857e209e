"""The fast CPU kernels, against Paddle's own."""

import platform
import signal
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support.graphs import Builder
from support.random_networks import SIZE, random_network, seeds

from pdseg_quant import paddle_api
from pdseg_quant.graph.core import INPUT
from pdseg_quant.paddle_api import backward, paddle
from pdseg_quant.programs.cpu import convolution, onednn, pointwise
from pdseg_quant.programs.cpu.lowering import lower
from pdseg_quant.programs.forward import ForwardBuilder
from pdseg_quant.programs.session import Session

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="Paddle ships oneDNN only on x86 Linux"
)
seeded = settings(max_examples=30, deadline=None, derandomize=True, database=None)


@pytest.fixture(autouse=True, scope="module")
def _kernels_run():
    """Otherwise every test would compare Paddle's kernels with themselves."""
    assert onednn.why_unusable() is None


def differentiated(graph, size, session, **options):
    """The Program, and by name every tensor of the graph and the gradient of the image and of each weight."""
    trainable = [key for key in graph.weights if not key.endswith(("mean", "variance", "indices"))]
    session.write(graph.weights)
    network = ForwardBuilder(graph, size, session, trainable=trainable, **options).build()
    for op in network.program.global_block().ops:
        for result in op.results():
            if result.initialized() and op.name() not in ("pd_op.data", "pd_op.full", "pd_op.full_int_array"):
                result.stop_gradient = False
    sources = {key: network.variables[key] for key in trainable} | {"pixels": network.values[INPUT]}
    sources["pixels"].stop_gradient = False
    with paddle_api.building(network.program):
        gradients = backward.gradients(paddle.sin(network.outputs[0]).sum(), list(sources.values()))
    return network.program, network.values | dict(zip(sources, gradients, strict=True))


def step(net, plain, batch=None, **options):
    session, graph = Session(plain=plain), net.graph()
    program, values = differentiated(graph, net.sample.shape[:1:-1], session, **options)
    arrays = session.run(program, {INPUT: net.sample[:batch]}, list(values.values()))
    state = {f"kept {key}": array for key, array in session.read(graph.weights).items()}
    return dict(zip(values, arrays, strict=True)) | state


def assert_as_paddle(net, **options):
    fast, plain = (step(net, plain, **options) for plain in (False, True))
    for name, expected in plain.items():
        assert fast[name].shape == expected.shape, name
        np.testing.assert_allclose(
            fast[name], expected, atol=1e-4 * max(np.abs(expected).max(), 1), err_msg=name
        )


def every_kind_of_op():
    net = Builder(size=(14, 10))
    stem = net.op("hard_swish", net.batch_norm(net.conv(INPUT, 20, bias=False)))
    x = net.pool("max_pool", net.op("relu", stem), 3, 2, 1)
    x = net.op("add", x, net.op("relu6", net.batch_norm(net.conv(x, 20, 5, groups=20, bias=False))))
    gate = net.conv(net.op("adaptive_avg_pool", x, bins=(1, 1)), 20, 1)
    x = net.op("mul", x, net.op("hard_sigmoid", gate, slope=0.2, offset=0.5))
    # Paddle keeps these three, so their images go back to NCHW.
    x = net.resize(net.group_norm(net.pool("avg_pool", x, exclusive=True), 4), like=stem)
    x = net.op("concat", net.op("sigmoid", stem), x, INPUT, axis=1)
    net.op("concat", x, net.op("scale", x, scale=0.5, bias=0.1), axis=2)
    return net


@pytest.mark.parametrize("batch_statistics", [True, False])
@pytest.mark.parametrize("batch", [1, 2])
def test_a_network_has_paddles_tensors_gradients_and_statistics(batch_statistics, batch):
    assert_as_paddle(every_kind_of_op(), batch_statistics=batch_statistics, batch=batch)


@pytest.mark.parametrize("seed", seeds(12, 200))
def test_a_random_network_has_paddles_gradients(seed):
    graph, rng = random_network(seed)[0], np.random.default_rng(seed)
    images = rng.normal(0, 0.5, (2, 3, *SIZE[::-1])).astype("f")  # the loss is a sine, so outputs stay small
    net = SimpleNamespace(graph=lambda: graph, sample=images)
    fast, plain = (step(net, plain)["pixels"] for plain in (False, True))
    assert np.linalg.norm(fast - plain) <= 0.02 * np.linalg.norm(plain) + 1e-3  # a tie may go either way


def test_the_slow_ops_are_gone():
    program, _ = differentiated(every_kind_of_op().graph(), (14, 10), Session(), batch_statistics=True)
    lower(program)
    names = {op.name().removesuffix("_grad") for op in program.global_block().ops}
    slow = {
        "conv2d",
        "depthwise_conv2d",
        "batch_norm_",
        "batch_norm",
        "relu",
        "relu6",
        "hardswish",
        "multiply",
    }
    assert not names & {f"pd_op.{name}" for name in slow}


def test_a_step_repeats_bit_for_bit():
    first, second = (step(every_kind_of_op(), plain=False, batch_statistics=True) for _ in range(2))
    np.testing.assert_equal(first, second)


@seeded
@given(
    size=st.tuples(st.integers(1, 12), st.integers(1, 12)),
    groups=st.sampled_from([1, 2, 8, 20]),
    per_group=st.sampled_from([(1, 1), (1, 1), (1, 2), (3, 17)]),
    kernel=st.sampled_from([1, 2, 3, 5, 7]),
    stride=st.integers(1, 3),
    dilation=st.sampled_from([1, 1, 2, 6]),
    extra=st.tuples(*[st.integers(-1, 1)] * 4),
)
def test_convolutions(size, groups, per_group, kernel, stride, dilation, extra):
    net = Builder(groups * per_group[0], size)
    name = net.conv(INPUT, groups * per_group[1], kernel, stride, dilation, groups, bias=False)
    node = net.nodes[name]
    pads = tuple(max(pad + more, 0) for pad, more in zip(node.attrs["pads"], extra, strict=True))
    assume(min(size[1] + pads[0] + pads[2], size[0] + pads[1] + pads[3]) > dilation * (kernel - 1))
    net.nodes[name] = replace(node, attrs={**node.attrs, "pads": pads})
    assert_as_paddle(net)


@pytest.mark.parametrize(("side", "stride"), [(2, 1), (3, 2), (4, 1)])
def test_convolutions_with_many_weights_on_small_maps(side, stride):
    net = Builder(160, (side, side + 1))
    net.conv(INPUT, 190, stride=stride, bias=False)
    net.sample = net.rng.normal(size=(9, *net.sample.shape[1:])).astype(np.float32)
    assert_as_paddle(net)


@pytest.mark.parametrize("channels", [1, 3, 7, 12])
def test_a_strided_pointwise_convolution_writes_only_into_its_own_memory(channels, monkeypatch):
    """Each buffer gets a long tail of a known value."""
    tails = []

    def guarded(shape):
        memory = np.full(np.prod(shape) + 2**14, 7.0, np.float32)
        tails.append(memory[-(2**14) :])
        return memory[: -(2**14)].reshape(shape)

    for module in (onednn, convolution):
        monkeypatch.setattr(module, "new_array", guarded)
    x, dy = onednn.new_images((2, channels, 24, 32)), onednn.new_images((2, 8, 12, 16))
    for each in (x, dy):
        each[...] = np.random.default_rng(0).normal(size=each.shape)
    window = convolution.Window((2, 2), (0, 0), (0, 0), (0, 0))
    found = convolution.conv_weight_gradient(x, dy, window=window, groups=1, shape=(8, channels, 1, 1))
    np.testing.assert_allclose(found[..., 0, 0], np.einsum("nihw,nohw->oi", x[..., ::2, ::2], dy), atol=1e-3)
    assert all((tail == 7).all() for tail in tails)


def test_cross_entropy_over_pixels():
    rng = np.random.default_rng(0)
    feed = {
        "scores": rng.normal(0, 9, (3, 5, 4, 7)).astype("f"),
        "label": rng.choice([0, 2, 4, 255], (3, 1, 4, 7)),
    }
    program = paddle_api.new_program()
    with paddle_api.building(program):
        scores, label = (paddle.static.data(name, x.shape, x.dtype.name) for name, x in feed.items())
        scores.stop_gradient = False
        losses = paddle.nn.functional.cross_entropy(scores, label, ignore_index=255, reduction="none", axis=1)
        results = [losses, *backward.gradients((losses * losses).sum(), [scores])]
    fast, plain = (Session(plain=plain).run(program, feed, results) for plain in (False, True))
    for actual, expected in zip(fast, plain, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4, strict=True)


@seeded
@given(
    size=st.tuples(st.integers(3, 9), st.integers(3, 9)),
    kernel=st.integers(2, 3),
    stride=st.integers(1, 2),
    pad=st.integers(0, 1),
    ceil_mode=st.booleans(),
)
def test_max_pools_send_the_gradient_to_the_first_of_equals(size, kernel, stride, pad, ceil_mode):
    assume(kernel == 3 or not (pad and ceil_mode))
    net = Builder(5, size)
    net.sample = net.sample.round()
    net.pool("max_pool", INPUT, kernel, stride, pad, ceil_mode)
    assert_as_paddle(net)


@seeded
@given(
    bits=st.sampled_from([2, 4, 7, 8, 9]),
    channels=st.tuples(*[st.sampled_from([1, 2, 16, 19, 64])] * 2),
    taps=st.sampled_from([(), (1, 1), (3, 3), (4, 4), (5, 5)]),
)
def test_rounding_is_paddles_to_the_last_bit(bits, channels, taps):
    shape = channels + taps
    x = np.random.default_rng(bits).normal(size=shape).astype(np.float32)
    x[1:2], x[:, 1:2] = 0, 0  # dead channels
    x[0, 0] = 1.7 * 0.5 / (2 ** (bits - 1) - 1)  # halfway between two steps
    program = paddle_api.new_program()
    with paddle_api.building(program):
        value, peak = paddle.static.data("x", shape), paddle.full([1], 1.7)
        results = [paddle_api.round_channels(value, bits, axis) for axis in (0, 1)]
        stored = paddle.static.data("peak", [1])  # so that rounding joins the observer before it
        results += [value.abs().max(), paddle_api.round_to_grid(value, stored, bits)]
        results += [
            paddle_api.round_to_grid(value, peak, bits),
            value.abs().max(),
            (-value).abs().max(),
            value.max(),
        ]
    fast, plain = (
        Session(plain=plain).run(program, {"x": x, "peak": np.float32([0.9])}, results)
        for plain in (False, True)
    )
    for actual, expected in zip(fast, plain, strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("trouble", [MemoryError, KeyboardInterrupt])
def test_trouble_in_a_kernel_comes_out_as_itself(trouble, monkeypatch, capfd, request):
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts ignoring it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))

    def troubled(x, name):
        if trouble is MemoryError:
            raise MemoryError
        signal.raise_signal(signal.SIGINT)
        return x.copy("K")

    monkeypatch.setattr(pointwise, "activation", troubled)
    net, session = Builder(), Session()
    net.op("relu", INPUT)
    network = ForwardBuilder(net.graph(), (16, 12), session).build()
    with pytest.raises(trouble):
        session.run(network.program, {INPUT: net.sample}, network.outputs)
    assert not capfd.readouterr().err


def test_subnormal_weights_count_as_zero_on_every_thread_and_only_during_a_run(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    net, session = Builder(), Session()
    net.conv(INPUT, 16, bias=False, name="dead")
    net.weights["dead.weight"][:] = 1e-40
    session.write(net.weights)
    network = ForwardBuilder(net.graph(), (128, 128), session).build()
    (result,) = session.run(network.program, {INPUT: np.full((4, 3, 128, 128), 1e30, "f")}, network.outputs)
    assert not result.any()
    assert (net.weights["dead.weight"] * np.float32(1e30)).all()
