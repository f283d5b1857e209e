"""Training and `compress` replace or delete only what they wrote."""

import shutil

import pytest

from pdseg_quant import UserError, compress, train

ONE_EPOCH = {"SOLVER.NUM_EPOCHS": 1}
MINE = b'{"subject": {}, "mine": true}\n'


def put(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(MINE)
    return path


@pytest.mark.parametrize(
    "name",
    [
        *("run/metrics.jsonl", "run/final", "run/1/notes.txt", "run/latest/manifest.json"),
        *("run/best_model/model.safetensors", "run/export_1/model.onnx", "vdl", "trace"),
    ],
)
def test_training_refuses_a_file_in_its_way_before_any_work(project, tmp_path, caplog, name):
    file = put(tmp_path / name)
    cfg = project.cfg({**ONE_EPOCH, "TRAIN.EXPORT_EPOCH": 1}, tmp_path / "run")
    with pytest.raises(UserError, match=r"is in the way.*Move it away"):
        train(cfg, do_eval=True, vdl_log_dir=str(tmp_path / "vdl"), profiler_path=str(tmp_path / "trace"))
    assert file.read_bytes() == MINE and all(line.startswith("Kernels: ") for line in caplog.messages)


def test_a_resume_does_not_take_a_users_folder_for_a_damaged_snapshot(project, quant_run, tmp_path):
    folder = shutil.copytree(quant_run.final.parent, tmp_path / "run")
    file = put(folder / "5" / "model.safetensors")
    with pytest.raises(UserError, match="5 is in the way"):
        train(project.cfg({"TRAIN.RESUME_MODEL_DIR": "auto", "SOLVER.NUM_EPOCHS": 5}, folder), quantize=True)
    assert file.read_bytes() == MINE


def test_what_a_user_adds_to_a_run_stays(project, tmp_path):
    folder, trace = tmp_path / "run", str(tmp_path / "trace")
    settings = {"TRAIN.RESUME_MODEL_DIR": "auto", "TRAIN.SNAPSHOT_EPOCH": 1, "TRAIN.KEEP_SNAPSHOTS": 1}
    train(project.cfg({**settings, **ONE_EPOCH}, folder), do_eval=True, profiler_path=trace)
    names = (
        "1/notes",
        "final/export/model.onnx",
        "best_model/notes",
        "latest/notes",
        ".notes.previous/a",
        ".lock",
    )
    files = [put(folder / name) for name in names]
    files[2].chmod(0o444)
    (folder / "final" / "link").symlink_to("nowhere")

    train(project.cfg(settings, folder), do_eval=True, profiler_path=trace)

    assert [file.read_bytes() for file in files] == [MINE] * len(names)
    assert (folder / "final" / "link").is_symlink()
    assert sorted(path.name for path in folder.glob("[0-9]")) == ["1", "4"]


def test_a_refused_run_leaves_no_folder(project, tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        train(project.cfg({"DATASET.DATA_DIR": tmp_path / "absent"}, tmp_path / "run"))
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "name", ["search/config.yaml", "search/compress.json", "search/try_2/metrics.jsonl", "export/model.onnx"]
)
def test_compress_refuses_a_file_in_its_way_before_any_work(project, float_run, tmp_path, name):
    file = put(tmp_path / name)
    settings = {"TRAIN.PRETRAINED_MODEL_DIR": float_run.final, "FREEZE.SAVE_DIR": tmp_path / "export"}
    with pytest.raises(UserError, match=r"is in the way.*Move it away"):
        compress(project.cfg(settings, tmp_path / "search"), max_drop=100)
    assert file.read_bytes() == MINE and not (tmp_path / "search" / "try_1").exists()
