"""The commands, as users type them."""

import json
import re
import sys

import numpy as np
import pytest
from PIL import Image
from support.projects import ROOT, run

from pdseg_quant.cli import COMMANDS, main
from pdseg_quant.engine.checkpoint import load_checkpoint


@pytest.fixture
def command(project, tmp_path, monkeypatch, capsys):
    project.cfg()  # registers the model
    monkeypatch.chdir(tmp_path)

    def command(name, *words):
        status = main([name, "--cfg", str(project.config), *map(str, words)])
        return status, *capsys.readouterr()

    return command


def score_in(output):
    return float(re.search(r"#image=5 acc=\S+ IoU=(\S+)", output)[1])


def test_the_legacy_command_lines_go_from_float_to_a_verified_file(command, float_run, tmp_path):
    flags = ["--do_eval", "--enable_ce", "--use_mpio", "--not_quant_pattern", "last_conv"]
    start = ["TRAIN.PRETRAINED_MODEL_DIR", float_run.best_model, "SOLVER.LR", "1e-4", "SOLVER.NUM_EPOCHS", 1]
    status, trained, _ = command("train_quant", *flags, *start)
    best = ["TEST.TEST_MODEL", "output/tiny/quant/best_model"]
    assert status == 0 and load_checkpoint(best[1]).cfg.QUANT.NOT_QUANT_PATTERN == ["last_conv"]

    assert score_in(command("eval_quant", "--not_quant_pattern", "last_conv", *best)[1]) == score_in(trained)
    frozen = score_in(command("eval_quant", "--convert", *best)[1])
    assert command("export_model", *best)[0] == 0
    report = json.loads((tmp_path / "freeze_model" / "report.json").read_text())
    assert report["files"][0]["score"] == pytest.approx(frozen, abs=0.002)
    assert list(report["float_layers"]) == ["last_conv"]


def test_vis_writes_palette_masks_and_overlays_at_the_original_size(command, float_run, project, tmp_path):
    resized = ["AUG.AUG_METHOD", "unpadding", "AUG.FIX_RESIZE_SIZE", "(40, 36)"]
    assert command("vis", "--vis_dir", "seen", "TEST.TEST_MODEL", float_run.final, *resized)[0] == 0
    mask, truth = (
        Image.open(folder / "val_0000.png") for folder in (tmp_path / "seen", project.data / "labels")
    )
    assert mask.mode == "P" and (np.array(mask) == np.array(truth)).mean() > 0.85
    assert [Image.open(path).size for path in (tmp_path / "seen" / "overlays").iterdir()] == 5 * [(32, 32)]


def test_evaluation_takes_larger_images_whole_or_in_tiles(command, float_run):
    model = ["TEST.TEST_MODEL", float_run.final]
    whole = score_in(command("eval", *model, "EVAL_CROP_SIZE", "(16, 16)")[1])
    assert whole == score_in(command("eval", *model)[1])
    assert score_in(command("eval", *model, "TEST.TILE_SIZE", "(24, 20)")[1]) == pytest.approx(
        whole, abs=0.05
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["train", "SOLVER.LRR", "1"], "Did you mean SOLVER.LR?"),
        (["train", "SOLVER.LR"], "pairs"),
        (["train", "DATASET.PADDING_VALUE", "[0, 0, 0]"], "follows from MEAN"),
        (["train", "DATASET.TRAIN_TOTAL_IMAGES", "10"], "the list has 12 images"),
        (["train", "--use_gpu"], "paddlepaddle-gpu"),
        (["train", "BATCH_SIZE", "64"], "training list has 12 images"),
        (["train", "DATASET.NUM_CLASSES", "2"], "train.txt, line 1"),
        (["train", "MODEL.MODEL_NAME", "unte"], "unet"),
        (["train_quant", "--not_quant_pattern", "logit"], "matches no layer"),
        (["eval"], "TEST.TEST_MODEL is empty"),
        (["eval_quant", "TEST.TEST_MODEL", "FLOAT"], "is a float model"),
        (["export_model", "TEST.TEST_MODEL", "absent"], "absent does not exist"),
    ],
)
def test_a_mistake_gets_one_error_and_status_2(command, float_run, words, message):
    status, _, errors = command(*(float_run.final if word == "FLOAT" else word for word in words))
    assert status == 2 and errors.count("error: ") == 1 and message in errors


@pytest.mark.parametrize("name", sorted(set(COMMANDS) - {"demo", "doctor", "init", "quantize", "report"}))
def test_each_legacy_script_is_its_command(name, tmp_path):
    status, output = run([sys.executable, ROOT / "tools" / f"{name}.py", "--help"], tmp_path)
    assert status == 0 and output.startswith(f"usage: pdseg-quant {name} ")


def test_help_imports_no_heavy_library(tmp_path):
    status, output = run([sys.executable, "-X", "importtime", "-m", "pdseg_quant", "--help"], tmp_path)
    assert status == 0 and "train_quant" in output and not re.search(r"\| +(paddle|numpy|cv2)\n", output)


def test_the_camvid_script_arranges_what_the_recipes_read(tmp_path, capsys, monkeypatch):
    for split in ("train", "val"):
        for folder, pixels in ((split, np.zeros((3, 4, 3))), (f"{split}annot", np.arange(12).reshape(3, 4))):
            (tmp_path / folder).mkdir()
            Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / folder / f"{split}.png")
    assert run([sys.executable, ROOT / "dataset/camvid.py", ".", "dataset/camvid"], tmp_path)[0] == 0
    monkeypatch.chdir(tmp_path)
    for recipe in (ROOT / "configs").glob("camvid_*.yaml"):
        assert main(["check", "--cfg", str(recipe)]) == 0
    assert np.array(Image.open(tmp_path / "dataset/camvid/labels/val.png"))[-1, -1] == 255
