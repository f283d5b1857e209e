"""Networks that take one channel, or many, from training to `Predictor`."""

import numpy as np
import onnx
import onnxruntime
import pytest
import tifffile
from onnx import TensorProto, helper, numpy_helper
from paddle import nn
from support.datasets import save
from support.projects import SETTINGS

import pdseg_quant

SIDE = 32


def square(seed):
    ids, (top, left) = np.zeros((SIDE, SIDE), np.uint8), np.random.default_rng(seed).integers(2, 14, 2)
    ids[top : top + 16, left : left + 16] = 1
    return ids


def project(folder, write_image, settings):
    for split, seeds in (("train", range(8)), ("val", range(8, 10))):
        for seed in seeds:
            save(folder / f"{seed}.png", square(seed))
            write_image(folder / f"{seed}.tif", square(seed), np.random.default_rng(seed))
        (folder / f"{split}.txt").write_text("".join(f"{seed}.tif {seed}.png\n" for seed in seeds))
    own = {"DATASET.DATA_DIR": str(folder), "DATASET.NUM_CLASSES": 2, "AUG.FIX_RESIZE_SIZE": (SIDE, SIDE)}
    own |= {"TRAIN.MODEL_SAVE_DIR": str(folder / "run"), "FREEZE.SAVE_DIR": str(folder / "files")}
    return lambda more=None: pdseg_quant.load_config(None, SETTINGS | own | settings | (more or {}))


def test_the_int8_file_finds_what_only_the_low_bits_of_the_last_band_show(tmp_path):
    def two_layers(classes, cfg):
        return nn.Sequential(
            nn.Conv2D(cfg.DATASET.DATA_DIM, 8, 3, padding=1), nn.ReLU(), nn.Conv2D(8, classes, 1)
        )

    pdseg_quant.register_model("two_layers", two_layers)

    def write_image(path, ids, rng):
        bands = rng.normal(5000, 10, (SIDE, SIDE, 10))
        bands[..., -1] += 60 * ids  # all values share their high byte
        tifffile.imwrite(path, bands.astype(np.uint16), photometric="minisblack", planarconfig="contig")

    cfg = project(
        tmp_path,
        write_image,
        {
            "MODEL.MODEL_NAME": "two_layers",
            "DATASET.IMAGE_TYPE": "bands",
            "MEAN": [5000] * 10,
            "STD": [20],
        }
        | {"SOLVER.NUM_EPOCHS": 30, "TRAIN.SNAPSHOT_EPOCH": 30},
    )
    trained = pdseg_quant.train(cfg(), quantize=True)
    pdseg_quant.export(cfg({"TEST.TEST_MODEL": str(trained.final)}))
    predictor = pdseg_quant.Predictor(tmp_path / "files")
    found = predictor.predict(tmp_path / "9.tif")
    assert np.mean(found == square(9)) > 0.93
    np.testing.assert_array_equal(predictor.predict(tifffile.imread(tmp_path / "9.tif")), found)


@pytest.mark.parametrize("end_to_end", [False, True])
def test_a_one_channel_model_file_needs_no_key(tmp_path, end_to_end):
    weights = [numpy_helper.from_array(np.float32([-4, 4]).reshape(2, 1, 1, 1), "weight")]
    sides = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", count, "H", "W"])
        for name, count in (("x", 1), ("y", 2))
    ]
    graph = helper.make_graph(
        [helper.make_node("Conv", ["x", "weight"], ["y"])], "a", sides[:1], sides[1:], weights
    )
    model = str(tmp_path / "grey.onnx")
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), model)
    cfg = project(
        tmp_path,
        lambda path, ids, _: save(path, 40 + 160 * ids),
        {"TRAIN.PRETRAINED_MODEL_DIR": model, "SOLVER.NUM_EPOCHS": 1, "FREEZE.END_TO_END": end_to_end},
    )
    assert pdseg_quant.evaluate(cfg({"TEST.TEST_MODEL": model})).mean_iou == 1
    pdseg_quant.train(cfg(), quantize=True)
    longer = pdseg_quant.train(cfg({"SOLVER.NUM_EPOCHS": 2, "TRAIN.RESUME_MODEL_DIR": "auto"}), quantize=True)
    pdseg_quant.export(cfg({"TEST.TEST_MODEL": str(longer.final)}))
    (given,) = onnxruntime.InferenceSession(tmp_path / "files" / "model.onnx").get_inputs()
    assert given.shape[3 if end_to_end else 1] == 1
    np.testing.assert_array_equal(
        pdseg_quant.Predictor(tmp_path / "files").predict(tmp_path / "9.tif"), square(9)
    )
