"""A checkpoint, not the disk, says what each output means."""

import shutil
from pathlib import Path

import pytest
from support.projects import Project

from pdseg_quant import UserError, evaluate, export, train
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.engine.checkpoint import load_checkpoint

NAMES = ["cat", "dog", "fox", "hen"]


@pytest.fixture(scope="module")
def pets(tmp_path_factory):
    """A classifier trained on class folders alone."""
    project = Project(tmp_path_factory.mktemp("pets"), "classification")
    for listed in project.data.glob("*.txt"):
        listed.unlink()
    for split in ("train", "val"):
        for folder, name in zip(sorted((project.data / split).iterdir()), NAMES, strict=True):
            folder.rename(folder.with_name(name))
    cfg = project.cfg({"SOLVER.NUM_EPOCHS": 20, "TRAIN.SNAPSHOT_EPOCH": 20}, project.folder / "run")
    return project, train(cfg, do_eval=True)


@pytest.fixture
def renamed(pets, tmp_path):
    """Gives the config for a copy of the data with some class folders renamed."""

    def renamed(changes, more=()):
        project, run = pets
        data = shutil.copytree(project.data, tmp_path / "data")
        for old, new in changes.items():
            for split in ("train", "val"):
                (data / split / old).rename(data / split / new)
        places = {
            "DATASET.DATA_DIR": data,
            "TEST.TEST_MODEL": run.final,
            "FREEZE.SAVE_DIR": tmp_path / "export",
        }
        return project.cfg({**places, "FREEZE.REPORT_IMAGES": 0, **dict(more)}, tmp_path / "run")

    return renamed


def shipped_names(cfg):
    return Manifest.read(Path(export(cfg)["folder"])).class_names


def test_a_renamed_folder_moves_no_name_and_no_label(pets, renamed, caplog):
    cfg = renamed({"cat": "kitten"})
    assert evaluate(cfg).score == pets[1].best_score > 0.7
    assert "no class folder 'kitten', and 'cat' is gone" in caplog.text
    assert shipped_names(cfg) == NAMES


def test_the_names_ship_without_the_data(renamed, tmp_path):
    assert shipped_names(renamed({}, {"DATASET.DATA_DIR": tmp_path / "gone"})) == NAMES


def test_two_renamed_folders_are_not_guessed_at(renamed):
    with pytest.raises(UserError, match=r"kitten is none of the classes.*DATASET.CLASS_FOLDERS"):
        evaluate(renamed({"cat": "kitten", "dog": "puppy"}))


@pytest.mark.parametrize("key", ["DATASET.CLASS_FOLDERS", "DATASET.CLASS_NAMES"])
def test_the_config_can_say_which_folder_is_which(pets, renamed, key):
    cfg = renamed({"cat": "kitten", "dog": "puppy"}, {key: ["kitten", "puppy", "fox", "hen"]})
    assert evaluate(cfg).score == pets[1].best_score


def test_the_config_cannot_move_a_name_to_another_class(renamed, caplog):
    assert shipped_names(renamed({}, {"DATASET.CLASS_NAMES": NAMES[::-1]})) == NAMES
    assert "which are used instead of [hen, fox, dog, cat]" in caplog.text


@pytest.mark.parametrize("epochs", [0, 1])
def test_quantizing_keeps_the_classes(pets, renamed, epochs):
    start = {"TRAIN.PRETRAINED_MODEL_DIR": pets[1].final, "QUANT.NUM_EPOCHS": epochs, "QUANT.LR": 1e-5}
    run = train(renamed({"cat": "kitten"}, start), quantize=True, do_eval=True)
    assert run.best_score == pytest.approx(pets[1].best_score, abs=0.15)
    assert load_checkpoint(run.final).cfg.DATASET.CLASS_NAMES == NAMES


def test_a_resume_keeps_the_classes(pets, renamed, caplog):
    more = {"TRAIN.RESUME_MODEL_DIR": pets[1].final, "SOLVER.NUM_EPOCHS": 21}
    run = train(renamed({"cat": "kitten"}, more), do_eval=True)
    assert load_checkpoint(run.final).cfg.DATASET.CLASS_NAMES == NAMES
    assert "other images or labels" not in caplog.text


def test_fine_tuning_takes_the_new_datas_classes(pets, renamed):
    start = {"TRAIN.PRETRAINED_MODEL_DIR": pets[1].final, "SOLVER.NUM_EPOCHS": 1}
    run = train(renamed({"cat": "zebra"}, start))
    assert load_checkpoint(run.final).cfg.DATASET.CLASS_NAMES == ["dog", "fox", "hen", "zebra"]


def test_an_edited_labels_file_changes_no_name(trained_task, tmp_path):
    project, run = trained_task("classification")
    names = (project.data / "labels.txt").read_text().split()
    (tmp_path / "labels.txt").write_text("\n".join(names[::-1]))
    places = {"DATASET.DATA_DIR": tmp_path, "FREEZE.SAVE_DIR": tmp_path / "export"}
    assert shipped_names(project.cfg({"TEST.TEST_MODEL": run.final, **places})) == names


def test_a_segmenter_keeps_its_names_and_says_what_is_read_otherwise(project, tmp_path, caplog):
    trained = {"DATASET.CLASS_NAMES": NAMES, "DATASET.LABEL_MAP": {0: 0, 1: 2, 2: 1, 3: 3, 255: 255}}
    run = train(project.cfg({**trained, "SOLVER.NUM_EPOCHS": 1}, tmp_path / "run"))
    given = {"TEST.TEST_MODEL": run.final, "FREEZE.SAVE_DIR": tmp_path / "export", "EVAL_CROP_SIZE": (40, 40)}
    assert shipped_names(project.cfg(given)) == NAMES
    assert "was trained with DATASET.LABEL_MAP [[0, 0], [1, 2]" in caplog.text
    assert "was trained with EVAL_CROP_SIZE (32, 32), but this run has (40, 40)" in caplog.text


def test_qat_with_a_new_head_exports_without_comparing_with_the_old_one(project, float_run, tmp_path):
    settings = {
        "DATASET.NUM_CLASSES": 5,
        "QUANT.NUM_EPOCHS": 1,
        "TRAIN.PRETRAINED_MODEL_DIR": float_run.final,
    }
    settings["TEST.TEST_MODEL"] = train(project.cfg(settings, tmp_path / "run"), quantize=True).final
    report = export(project.cfg({**settings, "FREEZE.SAVE_DIR": tmp_path / "export"}))
    assert report["float_model"]["checkpoint"] is None
    assert Manifest.read(tmp_path / "export").num_classes == 5
