"""The exported folder: what an export may replace, where it works, and what travels."""

import json
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import yaml
from support.exports import save_models, settings
from support.graphs import Builder
from support.op_graphs import CLASSES, written
from support.projects import ROOT

from pdseg_quant import Predictor, RunError, UserError, export
from pdseg_quant.graph.core import INPUT
from pdseg_quant.graph.freeze import freeze

FORMAT_1 = ROOT / "tests/compatibility/format_1/export"
IMAGE = np.zeros((24, 32, 3), np.uint8)
USUAL = {"deploy.yaml", "model.onnx", "predict.py", "report.json", "report.html"}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return save_models(tmp_path_factory.mktemp("models"))


def quick(root, folder, *formats):
    model = str(root / "float")
    return settings(root, folder, TEST__TEST_MODEL=model, FREEZE__FORMATS=[*formats] or ["onnx"])


@pytest.fixture(scope="module")
def exported(root):
    export(quick(root, root / "export", "onnx", "openvino", "mnn"))
    return root / "export"


@pytest.fixture
def folder(exported, tmp_path):
    """A copy as scp or an archive makes it: the bytes alone."""
    (tmp_path / "copy").mkdir()
    for path in exported.iterdir():
        shutil.copyfile(path, tmp_path / "copy" / path.name)
    return tmp_path / "copy"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".pdseg-quant-files"}


def edit_settings(folder, **changes):
    settings = yaml.safe_load((folder / "deploy.yaml").read_bytes())["DEPLOY"] | changes
    (folder / "deploy.yaml").write_text(yaml.safe_dump({"DEPLOY": settings}), newline="\r\n")
    return settings


def in_a_process(script, *arguments, launcher=()):
    preamble = "import os, sys; from pathlib import Path; from support.exports import settings\n"
    preamble += "from pdseg_quant import *\nroot, folder = map(Path, sys.argv[1:3])\n"
    command = [*launcher, sys.executable, "-c", preamble + script, *map(str, arguments)]
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT / "tests")]))
    return subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)


def test_another_export_deletes_its_own_old_files_and_no_others(root, folder):
    mine = {"model.xml": b"my edit", "__model__": b"mine", "__params__": b"mine too"}
    for name, content in mine.items():
        (folder / name).write_bytes(content)
    export(quick(root, folder))
    after = contents(folder)
    assert after.keys() == USUAL | mine.keys() and mine.items() <= after.items()


@pytest.mark.parametrize("name", sorted(USUAL))
def test_an_edited_file_is_refused_before_the_checkpoint_is_opened(root, folder, name):
    if name == "deploy.yaml":
        edit_settings(folder, CLASS_NAMES=[f"my {index}" for index in range(CLASSES)])
    else:
        (folder / name).write_bytes((folder / name).read_bytes() + b"\n")
    before = contents(folder)
    with pytest.raises(UserError, match=f"{name} is in the way.*choose another FREEZE.SAVE_DIR"):
        export(settings(root, folder, TEST__TEST_MODEL="absent"))
    assert contents(folder) == before


def test_deploy_yaml_travels_and_keeps_the_keys_set_for_the_legacy_predictor(root, folder):
    assert str(root) not in (folder / "deploy.yaml").read_text()
    assert edit_settings(folder).items() >= {"MODEL_PATH": ".", "USE_GPU": 0}.items()
    by_hand = {"MODEL_PATH": "/srv/model", "USE_GPU": 1, "BATCH_SIZE": 8}
    edit_settings(folder, **by_hand)
    assert Predictor(folder).predict(IMAGE).shape == IMAGE.shape[:2]
    export(quick(root, folder))
    assert edit_settings(folder).items() >= by_hand.items()


def test_a_format_1_export_is_replaced_but_for_what_the_user_changed(root, tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "old")
    groups = ["model.onnx"], ["model.xml", "model.bin"], ["model.mnn"], ["__model__", "__params__"]
    files = [{"files": names, "bytes": sum((folder / n).stat().st_size for n in names)} for names in groups]
    (folder / "report.json").write_text(json.dumps({"files": files}))
    (folder / "report.html").write_text("<title>old · pdseg-quant report</title>", encoding="utf-8")
    (folder / "model.mnn").write_text("mine")
    (folder / "__model__.onednn").unlink()
    with pytest.raises(UserError, match=r"model\.mnn is not the file that was exported"):
        Predictor(folder, "mnn")
    export(quick(root, folder))
    assert contents(folder).keys() == USUAL | {"model.mnn"} and contents(folder)["model.mnn"] == b"mine"
    assert edit_settings(folder).items() >= {"FORMAT_VERSION": 2, "USE_GPU": 0}.items()


@pytest.mark.parametrize(
    ("runtime", "name"), [("onnx", "model.onnx"), ("openvino", "model.bin"), ("mnn", "model.mnn")]
)
def test_predictor_refuses_a_file_that_is_cut_short_or_from_another_export(folder, runtime, name):
    whole = (folder / name).read_bytes()
    for content in (whole[: len(whole) // 2], (FORMAT_1 / name).read_bytes()):
        (folder / name).write_bytes(content)
        with pytest.raises(UserError, match=f"{name} is not the file that was exported"):
            Predictor(folder, runtime)


def test_a_file_changed_on_purpose_runs_once_its_line_is_deleted(folder):
    lines = (folder / "deploy.yaml").read_text().splitlines(keepends=True)
    (folder / "deploy.yaml").write_text("".join(line for line in lines if "model.onnx:" not in line))
    with (folder / "model.onnx").open("ab") as file:
        file.write(b"\x32\x02hi")  # a doc_string
    assert Predictor(folder).predict(IMAGE).shape == IMAGE.shape[:2]


def test_a_damaged_mnn_file_without_a_checksum_gets_a_message(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "old")
    os.truncate(folder / "model.mnn", 1000)
    with pytest.raises(RunError, match=r"model\.mnn: it is cut short or damaged"):
        Predictor(folder, "mnn")


def test_a_folder_with_12000_class_names_opens(tmp_path):
    names = [f"Genus species number {index:05d} 猫" for index in range(12_000)]
    net = Builder()
    net.linear(net.op("reshape", net.op("adaptive_avg_pool", INPUT, bins=(1, 1)), shape=(0, -1)), len(names))
    keys = {"TASK": "classification", "DATASET__NUM_CLASSES": len(names), "DATASET__CLASS_NAMES": names}
    written(freeze(net.graph()), "onnx", tmp_path, **keys)
    (best, *_) = Predictor(tmp_path).predict(IMAGE)
    assert best.name == names[best.label]


def test_a_second_export_to_a_folder_is_refused_while_the_first_works(root, tmp_path, monkeypatch):
    def second_export(*_):
        monkeypatch.undo()
        with pytest.raises(UserError, match="Another export is writing to"):
            export(quick(root, tmp_path))
        return b"page"

    monkeypatch.setattr("pdseg_quant.workflows.export.render_page", second_export)
    export(quick(root, tmp_path))
    assert contents(tmp_path).keys() == USUAL and contents(tmp_path)["report.html"] == b"page"


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_the_earlier_export_and_no_drafts(root, folder, tmp_path, monkeypatch, stop):
    (tmp_path / "temp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temp"))
    before = contents(folder)
    script = f"""
import signal
from pdseg_quant.deploy.verification import Verifier
signal.signal({stop}, signal.SIG_DFL)  # even if the tests run under nohup
Verifier.measure = lambda *_: os.kill(os.getpid(), {stop})
export(settings(root, folder))
"""
    done = in_a_process(script, root, folder)
    assert done.returncode == 128 + stop and "Traceback" not in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["copy", "temp"]
    assert contents(folder) == before and not list(tmp_path.glob("temp/**/model.onnx"))


def test_a_kill_between_two_renames_is_noticed_and_the_next_export_mends_it(root, folder):
    script = """
replace = Path.replace
Path.replace = lambda old, new: os._exit(9) if new.name == "report.json" else replace(old, new)
export(settings(root, folder))
"""
    assert in_a_process(script, root, folder).returncode == 9
    with pytest.raises(UserError, match="export again"):
        Predictor(folder)
    export(quick(root, folder))
    assert contents(folder).keys() == USUAL


def test_a_mount_point_takes_an_export_and_a_full_one_keeps_it(root, tmp_path):
    mounted = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        'mount -t tmpfs -o size=1m none "$0" && exec "$@"',
        str(tmp_path),
    ]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"], capture_output=True).returncode:
        pytest.skip("needs `unshare` and the right to mount in a namespace")
    script = """
import contextlib
(folder / "lost+found").mkdir()
export(settings(root, folder))
with contextlib.suppress(OSError):
    (folder / "filler").write_bytes(bytes(2**20))
before = sorted(folder.iterdir())
for name in ("openvino", "onnx"):
    try:
        export(settings(root, folder, FREEZE__FORMATS=[name]))
    except RunError as error:
        print("error:", error)
assert sorted(folder.iterdir()) == before
Predictor(folder)
"""
    done = in_a_process(script, root, tmp_path, launcher=mounted)
    assert done.returncode == 0, done.stderr
    errors = [line for line in done.stdout.splitlines() if line.startswith("error:")]
    assert len(errors) == 2 and all(
        f"Cannot write to {tmp_path}" in e and "Free some space" in e for e in errors
    )


def test_an_export_shows_each_stage_in_a_log(root, tmp_path, caplog):
    export(settings(root, tmp_path))
    for stage in (f"to {tmp_path}", "Writing model.onnx", "Verifying: 0/4 images", "Timing", "rounding"):
        assert stage in caplog.text
