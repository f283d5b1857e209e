"""Legacy PaddleSeg's own configs and weight files, and real data sets as they were published."""

import pickle

import numpy as np
import pytest
from PIL import Image
from support.projects import tensors

from pdseg_quant import UserError, evaluate, export, load_config, train
from pdseg_quant.cli import main
from pdseg_quant.data.masks import write_mask
from pdseg_quant.data.synthetic import write_shapes
from pdseg_quant.importing.tracing import trace_model

QUICK = ("deeplabv3p_mobilenetv2_cityscapes",)
SLOW = (
    "cityscape_fast_scnn",
    "deeplabv3p_mobilenetv3_large_cityscapes",
    "deeplabv3p_xception65_cityscapes",
    "deeplabv3p_xception65_optic",
    "deeplabv3p_xception65_optic_kunlun",
    "hrnet_optic",
    "icnet_optic",
    "lovasz_hinge_deeplabv3p_mobilenet_road",
    "lovasz_softmax_deeplabv3p_mobilenet_pascal",
    "ocrnet_w18_bn_cityscapes",
    "unet_optic",
)


@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW)])
def test_a_published_config_takes_two_qat_steps_evaluates_and_exports(shared_data, tmp_path, name):
    path = shared_data / "legacy-configs" / f"{name}.yaml"
    write_shapes(tmp_path, train=4, val=2, size=65)
    classes = load_config(path).DATASET.NUM_CLASSES
    for label in (tmp_path / "labels").iterdir():
        write_mask(label, np.minimum(np.array(Image.open(label)), classes - 1))
    paths = {
        "DATASET.DATA_DIR": tmp_path,
        "TRAIN.PRETRAINED_MODEL_DIR": "",
        "FREEZE.SAVE_DIR": tmp_path / "export",
    }
    paths |= {"DATASET.TRAIN_FILE_LIST": "", "DATASET.VAL_FILE_LIST": ""}
    paths |= {"TRAIN.MODEL_SAVE_DIR": tmp_path / "run", "TEST.TEST_MODEL": tmp_path / "run" / "final"}
    sizes = dict.fromkeys(("TRAIN_CROP_SIZE", "EVAL_CROP_SIZE", "AUG.FIX_RESIZE_SIZE"), (65, 65))
    cfg = load_config(path, {**paths, **sizes, "BATCH_SIZE": 2, "SOLVER.NUM_EPOCHS": 1})

    train(cfg, quantize=True)
    scores, report = evaluate(cfg, convert=True), export(cfg)

    assert scores.confusion.sum() == 2 * 65 * 65
    assert report["quantized"] and {entry["format"] for entry in report["files"]} == {"paddle", "onnx"}


def test_legacy_weights_are_evaluated_and_fine_tuned_by_their_own_names(project, tmp_path, caplog):
    unet = {"MODEL.MODEL_NAME": "unet", "MODEL.UNET.BASE_CHANNELS": 2, "SOLVER.NUM_EPOCHS": 1, "SOLVER.LR": 0}
    model = trace_model(project.cfg({**unet, "SEED": 7}), 4)
    weights = {legacy: model.graph.weights[key] for legacy, key in model.legacy_names.items()}
    (tmp_path / "model.pdparams").write_bytes(pickle.dumps(weights, protocol=2))
    cfg = project.cfg(
        {**unet, "TRAIN.PRETRAINED_MODEL_DIR": tmp_path, "TEST.TEST_MODEL": tmp_path}, tmp_path / "run"
    )

    assert evaluate(cfg).confusion.sum() == 5 * 32 * 32
    tuned = tensors(train(cfg, quantize=True).final)

    assert f"Took {len(weights)} of the model's {len(weights)} tensors" in caplog.text
    np.testing.assert_array_equal(tuned[model.legacy_names["logit/weights"]], weights.pop("logit/weights"))
    (tmp_path / "model.pdparams").write_bytes(pickle.dumps(weights, protocol=2))
    with pytest.raises(UserError, match="lacks 1 of the model's tensors"):
        evaluate(cfg)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["membrane", "cracks-voc", "cropweed-rgb", "labelme-lanes", "labelme-examples"]
)
def test_init_gives_a_config_that_trains(shared_data, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    assert main(["init", str(shared_data / name), "--out", "project"]) == 0
    assert main(["train_quant", "--cfg", "project/config.yaml", "--do_eval", "SOLVER.NUM_EPOCHS", "1"]) == 0
    assert len(list(tmp_path.glob("output/*/quant/best_model/model.safetensors"))) == 1
