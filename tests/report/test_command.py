"""`pdseg-quant report`, for each kind of source."""

import json
import shutil

import pytest

from pdseg_quant.cli import main


def report(*words):
    return main(["report", *map(str, words)])


def test_an_exports_page_is_made_again_with_its_own_figures(run, copied_export):
    page = copied_export / "report.html"
    before = page.read_text(encoding="utf-8")
    page.unlink()
    assert report(copied_export) == 0
    assert page.read_text(encoding="utf-8") == before


@pytest.mark.parametrize("checkpoint", ["gone", "float"])
def test_an_export_without_its_checkpoint_loses_only_the_images(run, copied_export, checkpoint):
    path = copied_export / "report.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"checkpoint": str(run / checkpoint)}))
    assert report(copied_export) == 0
    page = (copied_export / "report.html").read_text(encoding="utf-8")
    assert "has moved or changed" in page and "IoU by class" in page and "<img" not in page


def test_a_float_run_shows_its_errors_and_leaves_only_the_page(run, tmp_path):
    shutil.copytree(run / "float", tmp_path / "final")
    assert report(tmp_path) == 0
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "of pixels are wrong" in page and "Quantized" not in page
    assert sorted(path.name for path in tmp_path.iterdir()) == ["final", "report.html"]


def test_a_checkpoints_page_goes_beside_it_and_can_leave_out_images(run, tmp_path):
    shutil.copytree(run / "quant", tmp_path / "3")
    assert report(tmp_path / "3", "FREEZE.REPORT_IMAGES", 0) == 0
    page = (tmp_path / "3-report.html").read_text(encoding="utf-8")
    assert "Layers by quantization error" in page and "<img" not in page


def test_mistakes_get_a_message(run, copied_export, tmp_path, capsys):
    (copied_export / "report.json").write_text('{"task": 1}')
    for words, message in [
        ([tmp_path / "none"], "does not exist"),
        ([run / "data"], "holds no checkpoint"),
        ([copied_export / "model.onnx"], "--cfg"),
        ([copied_export], "missing or damaged"),
        ([run / "quant", "--out", copied_export / "model.onnx"], "ends in .html"),
    ]:
        assert report(*words) == 2
        assert message in capsys.readouterr().err
