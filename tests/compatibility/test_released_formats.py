"""What released versions wrote must open in this one. The folders beside this file are never rewritten."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.projects import records

from pdseg_quant import Predictor, evaluate, export, train
from pdseg_quant.deploy import manifest
from pdseg_quant.engine import checkpoint

HERE = Path(__file__).parent
VERSIONS = sorted(HERE.glob("format_*"))


def test_the_current_formats_have_a_sample():
    assert HERE / f"format_{max(checkpoint.FORMAT_VERSION, manifest.FORMAT_VERSION)}" in VERSIONS


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_a_checkpoint_scores_exports_and_resumes(folder, project, tmp_path):
    expected = json.loads((folder / "expected.json").read_text())
    cfg = project.cfg({"TEST.TEST_MODEL": folder / "checkpoint", "FREEZE.SAVE_DIR": tmp_path / "export"})
    assert evaluate(cfg).score == pytest.approx(expected["mIoU"], abs=0.01)
    assert export(cfg)["files"][0]["score"] == pytest.approx(expected["mIoU"], abs=0.01)

    settings = {**expected["settings"], "TRAIN.RESUME_MODEL_DIR": folder / "checkpoint"}
    settings["SOLVER.NUM_EPOCHS"] += 1
    train(project.cfg(settings, tmp_path / "run"), quantize=True, log_steps=1)
    first = records(tmp_path / "run", "train")[0]
    assert (first["step"], first["loss"]) == pytest.approx(expected["next_step_and_loss"], abs=0.01)


@pytest.mark.parametrize("runtime", ["paddle", "onnx", "openvino", "mnn"])
@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_an_export_predicts_as_it_did(folder, runtime):
    mask = Predictor(folder / "export", runtime).predict(folder / "image.png")
    assert np.mean(mask == np.array(Image.open(folder / "mask.png"))) > 0.97
