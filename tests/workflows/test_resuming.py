"""A resume knows what the run was made from, and going back loses nothing."""

import shutil

import numpy as np
import onnx
import pytest
from PIL import Image
from support.projects import ROOT, assert_identical, records

from pdseg_quant import UserError, evaluate, export, train
from pdseg_quant.engine.checkpoint import load_checkpoint

AUTO = {"TRAIN.RESUME_MODEL_DIR": "auto"}
ONE_MORE = {**AUTO, "SOLVER.NUM_EPOCHS": 31}


@pytest.fixture
def folder(float_run, tmp_path):
    """A finished run of 30 epochs, with snapshots at 15 and 30."""
    return shutil.copytree(float_run.final.parent, tmp_path / "run")


@pytest.fixture
def data(project, tmp_path):
    return shutil.copytree(project.data, tmp_path / "data")


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*.*")}


def reverse_lines(path):
    path.write_text("".join(path.read_text().splitlines(keepends=True)[::-1]))


def relabel(data, split):
    """Give every object in the split's masks another class, under the same file names."""
    for line in (data / f"{split}.txt").read_text().splitlines():
        path = data / line.split()[1]
        mask = np.array(Image.open(path))
        Image.fromarray(np.where(np.isin(mask, (1, 2, 3)), mask % 3 + 1, mask).astype(np.uint8)).save(path)


def test_going_back_keeps_the_later_work_and_auto_follows_the_new_line(project, float_run, folder, caplog):
    before = contents(folder)
    shorter = {"SOLVER.NUM_EPOCHS": 16, "TRAIN.SNAPSHOT_EPOCH": 15}

    new = train(project.cfg({**shorter, "TRAIN.RESUME_MODEL_DIR": folder / "15"}, folder), do_eval=True)

    assert load_checkpoint(float_run.best_model).step == 90, "the test needs a best model that comes later"
    assert contents(folder / "earlier_1") == {
        p: content for p, content in before.items() if p.parts[0] != "15"
    }
    assert [line["epoch"] for line in records(folder, "eval")] == [15, 16]
    assert new.best_score == max(line["mIoU"] for line in records(folder, "eval"))
    assert evaluate(project.cfg({"TEST.TEST_MODEL": new.best_model})).score == new.best_score
    train(project.cfg({**shorter, **AUTO, "SOLVER.NUM_EPOCHS": 17}, folder))
    assert "after step 48" in caplog.text and not (folder / "earlier_2").exists()

    back = {"TRAIN.RESUME_MODEL_DIR": folder / "earlier_1" / "30", "SOLVER.NUM_EPOCHS": 30}
    returned = train(project.cfg(back, folder), do_eval=True)

    assert_identical(returned.final, float_run.final)
    assert returned.best_score == float_run.best_score
    assert records(folder, "eval") == records(float_run.final.parent, "eval")
    assert load_checkpoint(folder / "earlier_2" / "final").step == 51


def test_a_refused_resume_moves_nothing(project, folder, data):
    before = contents(folder)
    next((data / "images").glob("train*")).write_bytes(b"")
    with pytest.raises(UserError, match=r"train.txt, line"):
        settings = {**ONE_MORE, "TRAIN.RESUME_MODEL_DIR": folder / "15", "DATASET.DATA_DIR": data}
        train(project.cfg(settings, folder))
    assert contents(folder) == before


def test_data_that_has_only_moved_is_no_news(project, folder, data, caplog):
    (data / "train.txt").write_text((data / "train.txt").read_text().replace(" ", ",").replace("\n", "\r\n"))
    reverse_lines(data / "val.txt")
    train(project.cfg({**ONE_MORE, "DATASET.DATA_DIR": data}, folder), do_eval=True)
    assert not [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert caplog.text.count("[EVAL]#image") == 1


@pytest.mark.parametrize(
    ("change", "news"),
    [
        (lambda data: reverse_lines(data / "train.txt"), "The training list is in another order"),
        (lambda data: relabel(data, "train"), "The training list has other images or labels"),
    ],
)
def test_changed_training_data_is_allowed_and_named(project, folder, data, caplog, change, news):
    change(data)
    run = train(project.cfg({**ONE_MORE, "DATASET.DATA_DIR": data}, folder))
    assert news in caplog.text and load_checkpoint(run.final).step == 93


@pytest.mark.parametrize("news", ["the validation list has other images", "DATASET.LABEL_MAP was None"])
def test_scores_from_different_data_are_never_compared(project, float_run, folder, data, caplog, news):
    changed = {"DATASET.DATA_DIR": data}
    if "LABEL_MAP" in news:
        changed["DATASET.LABEL_MAP"] = {0: 0, 1: 2, 2: 1, 3: 3, 255: 255}
    else:
        relabel(data, "val")
    old_best = evaluate(project.cfg({**changed, "TEST.TEST_MODEL": float_run.best_model})).score

    run = train(project.cfg({**ONE_MORE, **changed}, folder), do_eval=True)

    assert f"is measured again: {news}" in caplog.text
    assert run.best_score == max(old_best, records(folder, "eval")[-1]["mIoU"]) < float_run.best_score - 0.1


def test_a_best_model_of_format_1_is_scored_again(project, tmp_path, caplog):
    """That format does not say which data gave its score."""
    run = shutil.copytree(ROOT / "tests" / "compatibility" / "run_of_format_1", tmp_path / "run")
    settings = {**AUTO, "SOLVER.LR": 5, "SOLVER.NUM_EPOCHS": 5}
    score = evaluate(project.cfg({"TEST.TEST_MODEL": run / "best_model"})).score
    earlier = records(run, "eval")

    result = train(project.cfg(settings, run), do_eval=True)

    assert "The score to beat is that of" in caplog.text
    assert result.best_score == max(score, records(run, "eval")[-1]["mIoU"])
    assert records(run, "eval")[:-1] == earlier and not (run / "earlier_1").exists()


def test_auto_says_when_the_starting_model_is_another(project, float_run, tmp_path, caplog):
    start = shutil.copytree(float_run.final, tmp_path / "start")
    settings = {**AUTO, "TRAIN.PRETRAINED_MODEL_DIR": start, "SOLVER.NUM_EPOCHS": 1}
    train(project.cfg(settings, tmp_path / "run"))
    train(project.cfg({**settings, "TRAIN.PRETRAINED_MODEL_DIR": float_run.final}, tmp_path / "run"))
    assert "is not the model" not in caplog.text

    shutil.copytree(float_run.final.parent / "15", start, dirs_exist_ok=True)
    train(project.cfg(settings, tmp_path / "run"))

    assert f"TRAIN.PRETRAINED_MODEL_DIR {start} is not the model that this run began with" in caplog.text


def test_the_weights_beside_a_model_file_count(project, float_run, tmp_path, caplog):
    export(project.cfg({"TEST.TEST_MODEL": float_run.final, "FREEZE.SAVE_DIR": tmp_path / "export"}))
    file, weights = tmp_path / "split.onnx", tmp_path / "weights.bin"
    model = onnx.load(tmp_path / "export" / "model.onnx")
    onnx.save(model, file, save_as_external_data=True, location=weights.name)
    cfg = project.cfg({**AUTO, "TRAIN.PRETRAINED_MODEL_DIR": file, "QUANT.NUM_EPOCHS": 0}, tmp_path / "run")
    final = train(cfg, quantize=True).final
    assert load_checkpoint(final).started_from == file

    (np.fromfile(weights, np.float32) * 2).tofile(weights)
    train(cfg, quantize=True)

    assert "is not the model that this run began with" in caplog.text
    assert load_checkpoint(final).started_from is None
