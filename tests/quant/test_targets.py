"""Each Target's grids: calibrated, trained and written, against the NumPy interpreter."""

from dataclasses import replace

import numpy as np
import pytest
from support.graphs import Builder, interpret, predict
from support.op_graphs import written
from support.training import training_step

from pdseg_quant import UserError, load_config
from pdseg_quant.config.targets import TARGETS, check_served
from pdseg_quant.graph.core import INPUT
from pdseg_quant.graph.freeze import freeze, with_rounded_biases
from pdseg_quant.methods.calibration import calibrate
from pdseg_quant.programs.quantization.engines import engine_for
from pdseg_quant.programs.simulator import Simulator
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings

SIZES = {"TRAIN_CROP_SIZE": (32, 24), "EVAL_CROP_SIZE": (32, 24), "DATASET.NUM_CLASSES": 5}


def mobile_block():
    """Hard-swish, a gate, a residual add and a concat, on an image that is mostly above zero."""
    net = Builder(size=(32, 24))
    stem = net.op("hard_swish", net.batch_norm(net.conv(INPUT, 16, name="stem")))
    x = net.op("hard_swish", net.conv(stem, 16, groups=16, name="depthwise"))
    squeezed = net.conv(net.op("adaptive_avg_pool", x, bins=(1, 1)), 16, 1)
    x = net.op("mul", x, net.op("hard_sigmoid", squeezed, slope=0.2, offset=0.5))
    x = net.op("add", net.conv(x, 16, 1, name="project"), stem)
    net.conv(net.op("concat", net.pool("max_pool", x, 3, 1, 1), stem, axis=1), 5, 1, name="last")
    return net.graph(), net.sample + 1


def shifted_image(method="minmax"):
    """A network whose first rounded tensor, `shifted`, is mostly above zero."""
    net = Builder(size=(32, 24))
    net.conv(net.op("scale", INPUT, scale=1.0, bias=1.0, name="shifted"), 4)
    placed = place_quantizers(net.graph(), QuantSettings(target_name="arm"))
    return calibrate(placed, [net.sample], method=method), net.sample


def calibrated(target, method="minmax", **settings):
    graph, images = mobile_block()
    placed = place_quantizers(graph, QuantSettings(target_name=target, **settings))
    return calibrate(placed, [images], method=method), images


def assert_mostly_equal(found, expected):
    """A value that float32 puts on the other side of a tie moves a few results."""
    assert np.isclose(found, expected, atol=1e-4).mean() > 0.95
    assert np.std(found - expected) < 0.004 * expected.std()


@pytest.mark.parametrize(
    ("target", "settings"),
    [
        *((name, {}) for name in TARGETS),
        ("arm", {"weight_bits": 4, "activation_bits": 4}),
        ("arm", {"activation_bits": 5, "activation_quantizer": "pact"}),
    ],
)
def test_training_evaluation_and_the_onnx_file_compute_the_frozen_graph(tmp_path, target, settings):
    # Weights of 7 bits, so that the file is right without VNNI too.
    trained, images = calibrated(target, layer_bits=("stem=W7", "last=W7"), **{"weight_bits": 7, **settings})
    frozen, images = freeze(trained), 1.3 * images  # so that both ends clip
    expected = predict(frozen, images)

    assert_mostly_equal(Simulator(trained)(images), expected)
    assert_mostly_equal(training_step(with_rounded_biases(trained), images)[0][0], expected)
    (runtime,) = written(frozen, "onnx", tmp_path)
    assert_mostly_equal(runtime.load(1)(images), expected)


@pytest.mark.parametrize("method", ["minmax", "average", "percentile", "mse"])
def test_a_grid_with_a_zero_point_spans_the_values_and_no_more(method):
    trained, images = shifted_image(method)
    grid, images = trained.grid(trained.by_name()["shifted.q"]), images + 1
    assert grid.high - grid.low == 255
    ends = grid.low * grid.scale, grid.high * grid.scale
    assert ends == pytest.approx((images.min(), images.max()), abs=0.3 if method == "mse" else 0.06)


def test_training_moves_both_ends_as_an_average_of_the_batches():
    trained, images = shifted_image()
    moved = replace(trained, weights=trained.weights | training_step(trained, images - 2)[2])
    grid, share = moved.grid(moved.by_name()["shifted.q"]), 1 / 1.9
    ends = grid.low * grid.scale, grid.high * grid.scale
    assert ends == pytest.approx((images.min() + 1 - 2 * share, images.max() + 1 - 2 * share), abs=grid.scale)


@pytest.mark.parametrize("target", TARGETS)
def test_no_pixel_of_mean_and_std_a_half_lies_on_a_tie(target):
    pixels = np.resize(np.arange(256, dtype=np.float32), (1, 3, 24, 32)) / 127.5 - 1
    trained = calibrate(place_quantizers(mobile_block()[0], QuantSettings(target_name=target)), [pixels])
    steps = pixels / trained.grid(trained.by_name()[f"{INPUT}.q"]).scale
    assert np.abs(steps % 1 - 0.5).min() > 1e-3


@pytest.mark.parametrize("target", ["x86", "arm"])
def test_the_grid_before_a_hard_swish_holds_both_knees_and_ignores_what_is_below(target):
    net = Builder()
    x = net.op("scale", net.conv(INPUT, 8), scale=4.0, bias=-20.0, name="wide")
    net.conv(net.op("hard_swish", x), 4)
    placed = place_quantizers(net.graph(), QuantSettings(target_name=target))
    trained = calibrate(placed, [net.sample], method="minmax")
    grid, values = trained.grid(trained.by_name()["wide.q"]), interpret(net.graph(), net.sample)["wide"]
    assert values.min() < -30 and 3 / grid.scale == pytest.approx(round(3 / grid.scale))
    assert grid.low * grid.scale < -2.999
    assert grid.high * grid.scale == pytest.approx(max(values.max(), 3), rel=0.05)


def test_only_x86_gives_up_a_bit_of_its_dense_weights():
    for name in TARGETS:
        frozen = freeze(calibrated(name)[0])
        assert np.abs(frozen.param(frozen.by_name()["project"], "weight")).max() == (
            63 if name == "x86" else 127
        )


def test_a_format_that_the_target_cannot_serve_is_refused_with_the_way_to_get_it():
    for target in TARGETS.values():
        check_served(target.default_formats, target.name)
    with pytest.raises(UserError, match=r"Target arm .* `paddle`.*QUANT.TARGET x86.* from onnx, mnn"):
        check_served(["onnx", "paddle"], "arm")
    with pytest.raises(UserError, match=r"Target legacy .*QUANT.TARGET tensorrt and QUANT.SCHEME integer"):
        check_served(["tensorrt"], "x86", "legacy")
    with pytest.raises(UserError, match="Keep one of them"):
        load_config(overrides={**SIZES, "QUANT.TARGET": "arm", "QUANT.SCHEME": "legacy"})


def test_the_default_formats_suit_the_target():
    for target in TARGETS.values():
        cfg = load_config(overrides={**SIZES, "QUANT.TARGET": target.name})
        assert list(target.default_formats) == cfg.FREEZE.FORMATS


def test_paddleslim_refuses_an_operator_that_the_legacy_recipe_never_had():
    graph, _ = mobile_block()
    nodes = tuple(replace(node, op="tanh") if node.op == "hard_swish" else node for node in graph.nodes)
    placed = place_quantizers(replace(graph, nodes=nodes), QuantSettings(scheme="legacy"))
    with pytest.raises(UserError, match=r"paddleslim lacks these operators: tanh \(first at"):
        engine_for("paddleslim", placed)
