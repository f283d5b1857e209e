import json
import shutil

import pytest
import safetensors.numpy
from support.projects import tensors

from pdseg_quant import RunError, UserError
from pdseg_quant.engine.checkpoint import load_checkpoint
from pdseg_quant.folders import recover_all, replacing


def truncate(path):
    path.write_bytes(path.read_bytes()[:-40])


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-2] ^= 1
    path.write_bytes(content)


def drop_a_scale(path):
    safetensors.numpy.save_file({k: v for k, v in tensors(path.parent).items() if k != "image.range"}, path)


def setting(**fields):
    return lambda path: path.write_text(json.dumps(json.loads(path.read_text()) | fields))


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("model.safetensors", truncate, "model.safetensors is truncated"),
        ("model.safetensors", flip_a_bit, "model.safetensors was altered"),
        ("model.safetensors", drop_a_scale, "the scale 'image.range' is missing"),
        ("optimizer.safetensors", lambda path: path.unlink(), "optimizer.safetensors cannot be read"),
        ("manifest.json", truncate, "manifest.json is truncated"),
        ("manifest.json", setting(step=1), "manifest.json was altered"),
        ("manifest.json", setting(format_version=99), "format 99.*Upgrade"),
    ],
)
def test_damage_is_named(quant_run, tmp_path, name, damage, message):
    copy = shutil.copytree(quant_run.final, tmp_path / "copy")
    damage(copy / name)
    with pytest.raises(UserError, match=message):
        load_checkpoint(copy, with_optimizer=True)


def test_a_runs_folder_is_not_taken_for_a_checkpoint(quant_run):
    with pytest.raises(UserError, match="inside it: 2, 4, best_model, final"):
        load_checkpoint(quant_run.final.parent)


def test_a_checkpoint_knows_its_float_origin(float_run, quant_run):
    assert load_checkpoint(quant_run.final).started_from == float_run.best_model
    assert load_checkpoint(float_run.final).started_from is None


def test_a_failed_replacement_leaves_the_old_folder(tmp_path):
    with replacing(tmp_path / "best") as draft:
        (draft / "file").write_text("old")
    with pytest.raises(RunError, match="No space left"), replacing(tmp_path / "best") as draft:
        (draft / "file").write_text("new")
        raise OSError(28, "No space left on device")
    assert [path.read_text() for path in tmp_path.glob("*/*")] == ["old"]


def test_a_kill_between_the_two_renames_is_undone(tmp_path):
    for name in (".best.previous", ".best.partial"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text(name)
    recover_all(tmp_path)
    assert {path.parent.name: path.read_text() for path in tmp_path.glob("*/*")} == {"best": ".best.previous"}
