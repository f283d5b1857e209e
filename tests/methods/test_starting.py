"""When `train_quant` fits, and on which images."""

from functools import partial

import cv2
import numpy as np
import pytest
from support.model_files import File
from support.op_graphs import written
from support.projects import tensors

from pdseg_quant import evaluate, train
from pdseg_quant.data.samples import train_samples
from pdseg_quant.deploy.divergence import first_divergent_layer
from pdseg_quant.engine.checkpoint import load_checkpoint
from pdseg_quant.engine.inference_images import inference_images
from pdseg_quant.graph.freeze import dequantized, freeze
from pdseg_quant.programs.simulator import Simulator

COARSE = {"QUANT.LAYER_BITS": "=W2", "QUANT.NUM_EPOCHS": 0}


@pytest.fixture
def quantized(project, tmp_path):
    def run(shared, name, source, more):
        settings = {"TRAIN.PRETRAINED_MODEL_DIR": source, **shared, **more}
        return train(project.cfg(settings, tmp_path / name), quantize=True).final

    return run


def test_no_epochs_is_the_fit_and_training_starts_from_it(project, float_run, tmp_path):
    def run(name, more):
        settings = {"TRAIN.PRETRAINED_MODEL_DIR": float_run.final, **COARSE, **more}
        return train(project.cfg(settings, tmp_path / name), quantize=True).final

    fitted, plain = run("fitted", {}), run("plain", {"QUANT.POST_TRAINING": []})
    stepped = run("stepped", {"QUANT.NUM_EPOCHS": 1, "QUANT.LR": 1e-4})

    scores = [evaluate(project.cfg({"TEST.TEST_MODEL": each})).score for each in (fitted, plain, stepped)]
    assert min(scores[0], scores[2]) > scores[1] + 0.02
    before, after = (freeze(load_checkpoint(each).graph).weights for each in (fitted, stepped))
    integers = [key for key, array in before.items() if array.dtype == np.int8]
    assert integers and all((before[key] == after[key]).mean() > 0.99 for key in integers)
    exact, calibrated = tensors(float_run.final), tensors(plain)
    assert all(np.array_equal(exact[key], calibrated[key]) for key in exact)


def test_a_quantized_model_is_fitted_to_fewer_weight_bits_and_keeps_its_ranges(project, float_run, quantized):
    run = partial(quantized, {"QUANT.ACTIVATION_BITS": 5})

    def ranges(graph):
        return {node.name: graph.grid(node) for node in graph.nodes if node.op == "quantize"}

    wide = run("wide", float_run.final, {"QUANT.NUM_EPOCHS": 1, "QUANT.FREEZE_RANGES_AT": 0.8})
    cases = {"fitted": {}, "plain": {"QUANT.POST_TRAINING": []}, "other": {"QUANT.ACTIVATION_BITS": 8}}
    paths = [wide, *(run(name, wide, COARSE | more) for name, more in cases.items())]
    wide, fitted, _, other = graphs = [load_checkpoint(path).graph for path in paths]

    images = next(inference_images(project.cfg(), train_samples(project.cfg()).rows))
    wanted, *found = (Simulator(graph)(images) for graph in graphs)
    fitted_error, plain_error, other_error = (np.square(each - wanted).mean() for each in found)
    assert max(fitted_error, other_error) < plain_error / 2
    assert ranges(fitted) == ranges(wide)
    assert not ranges(other).items() & {each for each in ranges(wide).items() if each[0] != "image.q"}


def test_fewer_weight_bits_match_the_network_as_it_was_trained_with_its_rounding(
    project, float_run, quantized
):
    run = partial(quantized, {"QUANT.LAYER_BITS": "=A2"})
    wide = run("wide", float_run.final, {"QUANT.NUM_EPOCHS": 2})
    fitted = run("fitted", wide, {"QUANT.NUM_EPOCHS": 0, "QUANT.WEIGHT_BITS": 6})

    wide, fitted = (load_checkpoint(path).graph for path in (wide, fitted))
    images = next(inference_images(project.cfg(), train_samples(project.cfg()).rows))
    wanted, found, unrounded = (Simulator(graph)(images) for graph in (wide, fitted, dequantized(wide)))
    # Rounding makes single pixels differ at random. What has to stay is each class's mean score.
    errors = [np.abs((each - wanted).mean((0, 2, 3))).max() for each in (found, unrounded)]
    assert errors[0] < errors[1] / 4


def test_going_on_from_a_model_of_few_bits_keeps_what_its_ranges_have_learned(float_run, quantized):
    run = partial(quantized, COARSE | {"QUANT.ACTIVATION_BITS": 4})
    first = run("first", float_run.final, {"QUANT.NUM_EPOCHS": 1})
    cases = {"again": {}, "minmax": {"QUANT.CALIBRATION": "minmax"}, "pruned": {"PRUNE.RATIO": 0.3}}
    paths = [first, *(run(name, first, more) for name, more in cases.items())]
    first, again, minmax, pruned = (load_checkpoint(path).graph for path in paths)

    learned = [node for node in first.nodes if "stretch" in node.params]
    assert {node.op for node in learned} == {"conv", "quantize"}
    assert all(np.array_equal(first.peak(node), again.peak(node)) for node in learned)
    assert not any(np.array_equal(first.peak(node), minmax.peak(node)) for node in learned)
    layers = [node for node in pruned.nodes if node.op == "conv"]
    assert all(len(pruned.peak(node)) == len(pruned.param(node, "weight")) for node in layers)


def test_going_on_from_a_fitted_model_keeps_the_biases_that_the_fit_added(project, quantized, tmp_path):
    unet = {"MODEL.MODEL_NAME": "unet", "MODEL.UNET.BASE_CHANNELS": 2, "MODEL.UNET.UPSAMPLE_MODE": "deconv"}
    unet |= {"TRAIN_CROP_SIZE": (32, 32), "SOLVER.NUM_EPOCHS": 1, **COARSE}
    paths = [train(project.cfg(unet, tmp_path / "float")).final]
    for name in ("fitted", "again"):
        paths.append(quantized(unet, name, paths[-1], {}))

    def biases(path):
        graph = load_checkpoint(path).graph
        return [graph.param(node, "bias").tolist() for node in graph.nodes if node.op == "conv_transpose"]

    assert any(map(any, biases(paths[1]))) and biases(paths[2]) == biases(paths[1])


@pytest.mark.parametrize("case", ["untrained", "new head", "quantized", "legacy"])
def test_what_has_nothing_to_fit_is_only_calibrated(case, project, float_run, quant_run, tmp_path, caplog):
    source = {"untrained": "", "quantized": quant_run.final}.get(case, float_run.final)
    more = {"new head": {"DATASET.NUM_CLASSES": 5}, "legacy": {"QUANT.SCHEME": "legacy"}}.get(case, {})
    caplog.clear()
    settings = {"TRAIN.PRETRAINED_MODEL_DIR": source, "QUANT.NUM_EPOCHS": 0, **more}
    train(project.cfg(settings, tmp_path), quantize=True)
    assert "Calibrating activation ranges" in caplog.text and "Fitting" not in caplog.text


def test_the_images_are_those_of_inference(project):
    def images(settings):
        cfg = project.cfg({"MEAN": [0] * 3, "STD": [1] * 3, **settings})
        found = np.concatenate(list(inference_images(cfg, train_samples(cfg).rows)))
        return np.rint(255 * found).astype(np.uint8).transpose(0, 2, 3, 1)

    files = [cv2.imread(str(entry.image)) for entry in train_samples(project.cfg()).rows]
    assert sorted(map(np.ndarray.tobytes, images({}))) == sorted(map(np.ndarray.tobytes, files))
    tiles = images({"TEST.TILE_SIZE": (16, 16)})
    assert tiles.shape == (4 * len(files), 16, 16, 3)
    assert min(cv2.matchTemplate(file, tiles[0], cv2.TM_SQDIFF_NORMED).min() for file in files) < 1e-5
    assert images({"EVAL_CROP_SIZE": (2048, 1024)}).shape[1:] == (24, 24, 3)


def test_a_file_that_pads_with_minus_infinity_trains_and_verifies(project, quantized, tmp_path):
    """As TensorFlow's max-pools do, and attention masks."""
    cfg = project.cfg()
    file = File((1, 3, *cfg.EVAL_CROP_SIZE[::-1]))
    padded = file.op("Pad", file.features, np.array([0, 0, 1, 1] * 2), np.float32(-np.inf))
    pooled = file.op("MaxPool", padded, kernel_shape=(3, 3))
    path = file.save(tmp_path / "model.onnx", {file.conv(pooled, 8, cfg.DATASET.NUM_CLASSES, "head"): None})

    final = quantized({"TRAIN_CROP_SIZE": cfg.EVAL_CROP_SIZE, "QUANT.NUM_EPOCHS": 1}, "run", path, {})

    frozen = freeze(load_checkpoint(final).graph)
    assert any(np.isneginf(array).any() for array in frozen.weights.values())
    (runtime,) = written(frozen, "onnx", tmp_path, EVAL_CROP_SIZE=cfg.EVAL_CROP_SIZE)
    pixels = np.random.default_rng(0).integers(256, size=(1, *cfg.EVAL_CROP_SIZE[::-1], 3), dtype=np.uint8)
    assert first_divergent_layer(runtime, frozen, Simulator(frozen).tensors, pixels) is None
