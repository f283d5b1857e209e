"""No command replaces or deletes a file that it did not write, and each can run again over its own."""

import shutil
import sys
from pathlib import Path

import pytest
from support.projects import ROOT, run

from pdseg_quant import export, load_config
from pdseg_quant.cli import COMMANDS, main

READ_ONLY = {"doctor", "eval", "eval_quant"}
SHORT = ["SOLVER.NUM_EPOCHS", 2, "TRAIN.SNAPSHOT_EPOCH", 1]
# The words of each way of writing, given the fixtures. Everything that it writes lands in the working folder.
WRITERS = {
    "demo": lambda _: [
        *("--out", "demo", "SOLVER.NUM_EPOCHS", 1, "QUANT.NUM_EPOCHS", 0, "MODEL.UNET.BASE_CHANNELS", 4),
        *("FREEZE.VERIFY_IMAGES", 2, "FREEZE.FORMATS", "[onnx]"),
    ],
    "init": lambda given: [given("project").data, "--out", "."],
    "check": lambda given: config(given),
    "train": lambda given: [*config(given), "--do_eval", "--is_profiler", *SHORT],
    "train_quant": lambda given: [
        *config(given),
        "--do_eval",
        *start(given),
        *SHORT,
        "TRAIN.EXPORT_EPOCH",
        2,
    ],
    "compress": lambda given: [*config(given), "--max_drop", 50, *start(given)],
    "export_model": lambda given: [
        *config(given),
        *model(given),
        "FREEZE.FORMATS",
        "[paddle, onnx, openvino, mnn]",
    ],
    "quantize": lambda given: [
        given("exported")("segmentation")[-1] / "model.onnx",
        *("--data", given("project").data / "images", "--out", "int8", "--mean", 0.5, "--std", 0.5),
    ],
    "report": lambda given: [given("float_run").final, "--out", "page.html"],
    "vis": lambda given: [*config(given), *model(given)],
    "infer": lambda given: given("exported")("segmentation"),
    "infer classes": lambda given: given("exported")("classification"),
    "infer embeddings": lambda given: given("exported")("retrieval"),
}


def config(given):
    given("project").cfg()  # registers the model
    return ["--cfg", given("project").config]


def start(given):
    return ["TRAIN.PRETRAINED_MODEL_DIR", given("float_run").final]


def model(given):
    return ["TEST.TEST_MODEL", given("float_run").final]


@pytest.fixture(scope="module")
def exported(trained_task, tmp_path_factory):
    """For a task: the words that make `infer` predict its validation data."""
    root = tmp_path_factory.mktemp("exports")

    def words(task):
        project, trained = trained_task(task)
        if not (root / task).exists():
            export(project.cfg({"TEST.TEST_MODEL": trained.final, "FREEZE.SAVE_DIR": root / task}))
        return ["--cfg", project.config, "--model_dir", root / task]

    return words


def files_in(folder):
    """All but the hidden ones that bear the product's name."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path: (folder / path).read_bytes() for path in paths if not path.name.startswith(".pdseg-quant")}


def plant(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"my own {name}")
    return files_in(folder)


def test_every_command_is_covered():
    assert {name.split()[0] for name in WRITERS} == set(COMMANDS) - READ_ONLY


@pytest.mark.parametrize("writer", WRITERS)
def test_a_users_files_under_every_name_that_a_command_uses_stay(
    writer, request, tmp_path, monkeypatch, capsys
):
    words = [writer.split()[0], *map(str, WRITERS[writer](request.getfixturevalue))]

    def run_in(folder):
        folder.mkdir(exist_ok=True)
        monkeypatch.chdir(folder)
        capsys.readouterr()
        return main(words), capsys.readouterr().err

    assert run_in(tmp_path / "empty")[0] == 0
    names = sorted(files_in(tmp_path / "empty"))
    assert names
    if writer not in ("demo", "train", "train_quant"):  # those want a new folder, or a resume
        assert run_in(tmp_path / "empty")[0] == 0
        with (tmp_path / "empty" / names[0]).open("ab") as edited:
            edited.write(b"  MY_NOTE: 1\n")
        before = files_in(tmp_path / "empty")
        status, errors = run_in(tmp_path / "empty")
        assert status == 2 and names[0].name in errors and files_in(tmp_path / "empty") == before

    # All at once, then each alone, so that one refusal cannot hide a file that has none.
    some = names[:: len(names) // 8] if writer == "demo" else names
    for case, chosen in enumerate([names, *([name] for name in some)]):
        folder = tmp_path / str(case)
        before = plant(folder, chosen)
        status, errors = run_in(folder)
        assert files_in(folder) == before, chosen  # and no work was done
        named = {part for name in chosen for part in name.parts if part != "output"}  # or its folder
        assert status == 2 and any(part in errors for part in named), (chosen, errors)


def test_predictions_never_replace_the_annotations(
    exported, project, float_run, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(project.data / "images", "images")
    shutil.copytree(project.data / "labels", "masks")
    Path("val.txt").write_text((project.data / "val.txt").read_text().replace("labels/", "masks/"))
    before, here = files_in(tmp_path), ["DATASET.DATA_DIR", tmp_path]
    for words in (
        ["infer", *exported("segmentation"), "--input", "images"],
        ["infer", *exported("segmentation"), "--output_dir", "masks", *here],
        ["vis", "--cfg", project.config, "--vis_dir", "masks", "TEST.TEST_MODEL", float_run.final, *here],
    ):
        assert main([*map(str, words)]) == 2
        assert "_0000.png is in the way" in capsys.readouterr().err
    assert files_in(tmp_path) == before


def test_a_full_disk_leaves_no_part_of_a_mask(exported, tmp_path):
    script = """
import resource, sys
from pdseg_quant.cli import main
resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))
sys.exit(main())
"""
    status, output = run([sys.executable, "-B", "-c", script, "infer", *exported("segmentation")], tmp_path)
    assert status == 1 and "Free some space" in output and "Traceback" not in output
    assert files_in(tmp_path) == {} and not list(tmp_path.rglob("*draft*"))


def test_init_names_the_guides_next_command_and_a_gentler_rate_for_qat(
    project, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert main(["init", str(project.data), "--out", "my-project"]) == 0
    told = capsys.readouterr().out.partition("Next: ")[2].split()
    text = (ROOT / "docs/folder.md").read_text().replace("$CFG", "--cfg my-project/config.yaml")
    commands = [line.split() for line in text.splitlines() if line.startswith("pdseg-quant train")]
    assert commands[0] == told
    cfg = load_config("my-project/config.yaml")
    assert 0 < cfg.QUANT.LR <= cfg.SOLVER.LR / 10
