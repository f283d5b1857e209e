"""Networks of hard-swishes whose channels differ a hundredfold, from the model file to each runtime."""

import numpy as np
import pytest
from onnxruntime import InferenceSession
from support.model_files import MEAN, STD, File, outputs_of, picture, with_free_sides, write_pictures

import pdseg_quant
from pdseg_quant.deploy import summary
from pdseg_quant.engine.checkpoint import load_checkpoint
from pdseg_quant.graph.activations import gains
from pdseg_quant.graph.freeze import dequantized, freeze
from pdseg_quant.methods.sensitivity import layer_sensitivity
from pdseg_quant.programs.simulator import Simulator
from pdseg_quant.quant.weights_only import has_wide_activations

LARGE = (128, 96)  # at this size its hard-swishes take longer as integers than its layers save
BATCH = np.random.default_rng(0).normal(size=(2, 3, 32, 32)).astype("f")


@pytest.fixture(autouse=True)
def _brief_timing(monkeypatch):
    monkeypatch.setattr(summary, "_TIMING_ROUNDS", 1)


def mobile(path, classes=3):
    net = File()
    x = net.op("HardSwish", net.conv(net.features, 8, 64, "expand"))
    net.features = net.op("Relu", net.conv(x, 64, 8, "project"))
    net.weights["expand.weight"][:2] *= 100
    net.weights["project.weight"][:, :2] /= 100
    return net.save(path, {net.scores(classes): with_free_sides(classes)})


def quantize(folder, size, **overrides):
    images = write_pictures(folder / "images", 16, size)
    model = mobile(folder / "mobile.onnx")
    return pdseg_quant.quantize(model, images, folder / "out", mean=MEAN, std=STD, overrides=overrides)


def distance_from_source(folder, size):
    files, image = (folder / "mobile.onnx", folder / "out/model.onnx"), picture(100, size)
    wanted, found = (outputs_of(InferenceSession(file), image)[0] for file in files)
    return (found - wanted).std() / wanted.std()


def test_where_integers_do_not_pay_every_file_is_the_simulation(tmp_path):
    report = quantize(tmp_path, LARGE, **{"FREEZE.FORMATS": ["onnx", "openvino", "mnn", "paddle"]})

    assert {layer["input"]["bits"] for layer in report["layers"]} == {16}
    for entry in report["files"]:
        assert entry["agreement"] > 0.999 and (entry["integer_kernels"], entry["casts"]) == (0, 0)
    page = (tmp_path / "out/report.html").read_text()
    assert page.count("runs in float from its int8 weights") == len(report["files"])
    assert distance_from_source(tmp_path, LARGE) < 0.05


@pytest.mark.parametrize(("target", "size"), [("x86", (32, 24)), ("arm", LARGE)])
def test_elsewhere_the_file_has_integer_kernels_and_is_near_its_source(tmp_path, target, size):
    (entry,) = quantize(tmp_path, size, **{"QUANT.TARGET": target, "QUANT.LAYER_BITS": "=W7"})["files"]

    assert not entry["float_kernels"]
    assert distance_from_source(tmp_path, size) < 0.1


def test_litert_is_near_its_source_with_no_float_nodes(tmp_path):
    tflite = pytest.importorskip("ai_edge_litert.interpreter")
    quantize(tmp_path, (32, 24), **{"QUANT.TARGET": "litert"})
    tensors = tflite.Interpreter(str(tmp_path / "out/model.tflite")).get_tensor_details()
    assert {each["dtype"] for each in tensors} == {np.int8, np.int32}
    assert "far from float" not in (tmp_path / "out/report.html").read_text()


@pytest.fixture
def trained(project, tmp_path):
    def run(name, source, size, more):
        settings = {"TRAIN.PRETRAINED_MODEL_DIR": source, "EVAL_CROP_SIZE": size, "QUANT.LR": 1e-4}
        settings |= {"DISTILL.WEIGHT": 0}
        settings |= {"AUG.AUG_METHOD": "unpadding", "AUG.FIX_RESIZE_SIZE": size, "TRAIN_CROP_SIZE": size}
        return pdseg_quant.train(project.cfg(settings | more, tmp_path / name), quantize=True).final

    return run


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"QUANT.POST_TRAINING": []},
        {"QUANT.ACTIVATION_QUANTIZER": "pact"},
        {"QUANT.WEIGHT_BITS": 6, "QUANT.FIT_AFTER_TRAINING": True},
    ],
)
def test_training_rounds_only_weights_until_a_target_needs_more(trained, tmp_path, settings):
    source = mobile(tmp_path / "mobile.onnx", 4)
    first = trained("first", source, LARGE, settings | {"QUANT.NUM_EPOCHS": 1})
    again = trained("again", first, LARGE, settings | {"QUANT.NUM_EPOCHS": 0})
    arm = trained("arm", first, LARGE, {"QUANT.NUM_EPOCHS": 0, "QUANT.TARGET": "arm"})

    first, again, arm = (load_checkpoint(path).graph for path in (first, again, arm))
    assert [has_wide_activations(graph) for graph in (first, again, arm)] == [True, True, False]
    shipped = Simulator(dequantized(freeze(first)))(BATCH)
    np.testing.assert_allclose(Simulator(first)(BATCH), shipped, atol=2e-3 * shipped.std())
    assert all(0 < error < 1 for error in layer_sensitivity(first, [BATCH]).values())


def test_training_leaves_the_gains_and_moves_the_layers_around_them(trained, tmp_path):
    source = mobile(tmp_path / "mobile.onnx", 4)
    start, end = (
        load_checkpoint(trained(f"epochs{count}", source, (32, 32), {"QUANT.NUM_EPOCHS": count})).graph
        for count in (0, 1)
    )

    moved = {key for key, array in start.weights.items() if not np.array_equal(array, end.weights[key])}
    constants = {node.params["value"] for node in gains(start).values()}
    assert len(constants) == 2 and not constants & moved
    assert {node.params["weight"] for node in start.nodes if "weight" in node.params} <= moved
