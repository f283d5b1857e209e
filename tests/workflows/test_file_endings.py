"""Evaluating, training, exporting and compressing a model file, however it begins and ends.

The labels are the file's own predictions on ONNX Runtime, so a file that is read rightly scores about 1.
"""

import cv2
import numpy as np
import pytest
from onnxruntime import InferenceSession
from support import model_files as files
from support.model_files import HEIGHT, MEAN, STD, WIDTH, outputs_of, picture

from pdseg_quant import Predictor, RunError, UserError, compress, evaluate, export, load_config, train

ONE_LOGIT = {"DATASET.NUM_CLASSES": 2}
# For each file: its mask for one image's first output, and the settings that it needs.
ENDINGS = {
    "sigmoid": (files.sigmoid, lambda y: y[0] > 0.5, ONE_LOGIT),
    "dice": (files.sigmoid, lambda y: y[0] > 0.5, ONE_LOGIT | {"SOLVER.LOSS": ["dice_loss", "bce_loss"]}),
    "argmax": (files.argmax, lambda y: y, {}),
    "nhwc_softmax": (files.nhwc_softmax, lambda y: y.argmax(-1), {}),
    "one_channel": (files.one_channel, lambda y: y > 0, ONE_LOGIT | {"MEAN": [0.5], "STD": [0.25]}),
}


def labelled(folder, write, decide, settings):
    """A function from further settings to the config of a data set that the file has labelled."""
    model, size = write(folder / "model.onnx"), (WIDTH, HEIGHT)
    session = InferenceSession(model)
    files.write_pictures(folder / "images", 20)
    (folder / "masks").mkdir()
    for seed in range(20):
        cv2.imwrite(
            str(folder / f"masks/{seed}.png"), np.uint8(decide(outputs_of(session, picture(seed))[0][0]))
        )
    for split, seeds in (("train", range(12)), ("val", range(12, 20))):
        (folder / f"{split}.txt").write_text("".join(f"images/{n}.png masks/{n}.png\n" for n in seeds))
    usual = {
        **dict.fromkeys(["TRAIN_CROP_SIZE", "EVAL_CROP_SIZE", "AUG.FIX_RESIZE_SIZE"], size),
        **{"MEAN": [*MEAN], "STD": [*STD], "AUG.TO_RGB": True, "BATCH_SIZE": 6, "SOLVER.NUM_EPOCHS": 1},
        **{"DATASET.DATA_DIR": str(folder), "DATASET.NUM_CLASSES": 3, "DATALOADER.NUM_WORKERS": 1},
        **{"TRAIN.MODEL_SAVE_DIR": str(folder / "run"), "FREEZE.SAVE_DIR": str(folder / "export")},
        **{"TRAIN.PRETRAINED_MODEL_DIR": str(model), "TEST.TEST_MODEL": str(model)},
    }
    return lambda more=None: load_config(None, usual | settings | (more or {}))


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_file_is_scored_trained_and_exported(ending, tmp_path):
    cfg = labelled(tmp_path, *ENDINGS[ending])
    assert evaluate(cfg()).score > 0.995
    tuned = train(cfg({"TRAIN.MODEL_SAVE_DIR": str(tmp_path / "float")}), do_eval=True)
    quantized = train(cfg(), quantize=True, do_eval=True)
    assert min(tuned.best_score, quantized.best_score) > 0.85
    report = export(cfg({"TEST.TEST_MODEL": quantized.final, "FREEZE.FORMATS": ["onnx"]}))
    assert report["float_model"]["score"] > 0.995
    mask = Predictor(tmp_path / "export").predict(tmp_path / "images/15.png")
    assert np.mean(mask == cv2.imread(str(tmp_path / "masks/15.png"), 0)) > 0.9


@pytest.mark.parametrize("ending", ["dice", "argmax", "one_channel"])
def test_a_file_is_compressed_on_its_true_score(ending, tmp_path, caplog):
    result = compress(labelled(tmp_path, *ENDINGS[ending])(), max_drop=10)
    assert result.met and result.float_score > 0.995 and result.recipe == "W8A8, post-training"
    assert "fed wrongly" not in caplog.text


def test_a_small_softmax_is_exported_as_it_is_evaluated(tmp_path):
    def write(path):
        net = files.File()
        return net.save(path, {net.op("Softmax", net.scores(3, stride=4), axis=1): None})

    cfg = labelled(tmp_path, write, lambda y: y.argmax(0).repeat(4, 0).repeat(4, 1), {})()
    report = export(cfg)
    assert report["trained_model"]["score"] == pytest.approx(evaluate(cfg).score, abs=1e-3)
    shares = outputs_of(InferenceSession(tmp_path / "export/model.onnx"), picture(0))[0]
    assert shares.shape[2:] == (HEIGHT, WIDTH) and np.allclose(shares.sum(axis=1), 1, atol=1e-5)
    assert "PROBABILITIES: true" in (tmp_path / "export/deploy.yaml").read_text()


@pytest.mark.parametrize(("classes", "ending"), [(4, "Softmax"), (1, "Sigmoid")])
def test_a_classifier_may_keep_the_axes_of_its_pool(classes, ending, tmp_path):
    net = files.File()
    net.scores(classes, pooled=True)
    model = net.save(
        tmp_path / "model.onnx", {net.op(ending, "head", **{"axis": 1} if classes > 1 else {}): None}
    )
    shares = outputs_of(InferenceSession(model), *map(picture, range(16)))[0][..., 0, 0]
    labels = shares.argmax(1) if classes > 1 else (shares[:, 0] > 0.5).astype(int)
    files.write_pictures(tmp_path, 16)
    (tmp_path / "val.txt").write_text("".join(f"{n}.png {label}\n" for n, label in enumerate(labels)))
    settings = {
        **dict.fromkeys(["TRAIN_CROP_SIZE", "EVAL_CROP_SIZE"], (WIDTH, HEIGHT)),
        **{"TASK": "classification", "MEAN": [*MEAN], "STD": [*STD], "AUG.TO_RGB": True, "AUG.CROP_RATIO": 1},
        **{"DATASET.DATA_DIR": tmp_path, "DATASET.NUM_CLASSES": max(classes, 2), "TEST.TEST_MODEL": model},
    }
    assert len(set(labels)) > 1 and evaluate(load_config(None, settings)).score == 1


def test_a_file_with_opaque_nodes_is_only_post_trained(tmp_path):
    cfg = labelled(tmp_path, files.opaque, lambda y: y.argmax(0), {})
    with pytest.raises(UserError, match="'unknown'"):
        train(cfg(), quantize=True)
    with pytest.raises(UserError, match="'unknown' cannot be written"):
        compress(cfg(), max_drop=1, runtime="paddle")
    result = compress(cfg({"TRAIN.MODEL_SAVE_DIR": str(tmp_path / "search")}), max_drop=-1)
    assert len(result.tries) > 1 and all(title.endswith("post-training") for title in result.tries)
    assert result.score > 0.85


def test_compress_says_when_a_file_is_fed_wrongly(tmp_path, caplog):
    cfg = labelled(tmp_path, files.logits, lambda y: y.argmax(0), {"AUG.TO_RGB": False})
    (warning,) = compress(cfg(), max_drop=100).warnings
    assert "fed wrongly" in warning and "AUG.TO_RGB True" in warning and warning in caplog.text


def test_export_names_the_layers_that_left_the_output_constant(tmp_path):
    def write(path):
        net = files.File()
        scores = net.scores(3)
        net.nodes[2].input.append(net.constant("middle.bias", np.float32([1e6, *[0] * 7])))
        net.weights["late.weight"][:, 0] = 0  # so the huge channel means nothing, but takes the whole range
        return net.save(path, {scores: None})

    cfg = labelled(tmp_path, write, lambda y: y.argmax(0), {})
    plain = train(cfg({"QUANT.NUM_EPOCHS": 0, "QUANT.POST_TRAINING": []}), quantize=True)
    with pytest.raises(RunError, match=r"constant.*at fault are '(middle|late)', '(middle|late)'"):
        export(cfg({"TEST.TEST_MODEL": plain.final, "FREEZE.FORMATS": ["onnx"]}))


def test_export_says_when_the_score_collapses_and_ranks_the_layers_at_fault(tmp_path, caplog):
    cfg = labelled(tmp_path, lambda path: files.logits(path, gain=1000), lambda y: y.argmax(0), {})
    plain = train(cfg({"QUANT.NUM_EPOCHS": 0, "QUANT.POST_TRAINING": []}), quantize=True)
    report = export(cfg({"TEST.TEST_MODEL": plain.final, "FREEZE.FORMATS": ["onnx"]}))
    ranked = sorted(report["layers"], key=lambda layer: -layer["sensitivity"])
    assert {layer["name"] for layer in ranked[:2]} == {"middle", "late"}
    assert "far from float: its mIoU is" in caplog.text and "'middle'" in report["quality_warnings"][0]
