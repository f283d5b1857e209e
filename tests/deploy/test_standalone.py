"""Running an exported folder without this package, or without Paddle: predict.py and the C++ example."""

import json
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import pytest
from support import model_files as files
from support.devices import frozen_for
from support.op_graphs import classifier, residual, written
from support.projects import ROOT

from pdseg_quant import Predictor, quantize
from pdseg_quant.config.keys.shipping import ALL_FORMATS
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.script import script_for

COLOURS = {"MEAN": [0.4, 0.5, 0.6], "STD": [0.2, 0.25, 0.3]}
TRANSFORMS = [{"type": "ResizeByShort", "short_size": 30}, {"type": "Padding", "target_size": [48, 32]}]
WINDOWS = {"scales": [1.0, 1.5], "flip_horizontal": True, "crop_size": [32, 24], "stride": [20, 16]}
SETTINGS = {
    "unpadding": {"AUG__AUG_METHOD": "unpadding", "AUG__FIX_RESIZE_SIZE": (30, 20), "AUG__TO_RGB": True},
    "rangescaling": {"AUG__AUG_METHOD": "rangescaling", "AUG__INF_RESIZE_VALUE": 40},
    "tiles": {"TEST__TILE_SIZE": (32, 24), "DATASET__IMAGE_TYPE": "gray"},
    "end_to_end": {"TEST__TILE_SIZE": (32, 24), "FREEZE__END_TO_END": True, "AUG__TO_RGB": True},
    "bands": {"DATASET__IMAGE_TYPE": "bands", "MEAN": [100, 120, 140], "STD": [50, 60, 70]},
    "paddleseg": {"TEST__PROTOCOL": {"transforms": TRANSFORMS, **WINDOWS}},
}


@pytest.fixture
def photo(tmp_path):
    cv2.imwrite(str(tmp_path / "photo.png"), files.picture(0, (70, 45)))
    return tmp_path / "photo.png"


def without(packages, *arguments):
    """Run Python's arguments, as where these packages are not installed."""
    start = (
        "runpy.run_path(sys.argv[0]" if str(arguments[0]).endswith(".py") else "runpy.run_module(sys.argv[0]"
    )
    code = f"import runpy, sys; sys.modules |= dict.fromkeys({packages}); del sys.argv[0]; "
    command = [sys.executable, "-c", f"{code}{start}, run_name='__main__')", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def assert_same_result(folder, source):
    exec(script_for(Manifest.read(folder)), script := {"__name__": "predict"})
    found, expected = script["Model"](folder).predict(source), Predictor(folder).predict(source)
    if isinstance(expected, list):
        assert [each[:2] for each in found] == [each[:2] for each in expected]
        assert [each[2] for each in found] == pytest.approx([each[2] for each in expected], abs=1e-4)
    elif isinstance(expected, dict):
        assert found.keys() == expected.keys()
        assert all(np.allclose(found[name], expected[name], atol=1e-4) for name in expected)
    elif expected.ndim == 1:
        np.testing.assert_allclose(found, expected, atol=1e-4)
    else:
        assert len(np.unique(expected)) > 1 and (found == expected).mean() > 0.998


@pytest.mark.parametrize("name", ALL_FORMATS)
def test_the_script_gives_predictors_mask_on_every_runtime(tmp_path, photo, name):
    graph, _ = frozen_for(residual, target := name if name in ("litert", "tensorrt") else "x86")
    written(graph, name, tmp_path, QUANT__TARGET=target, AUG__AUG_METHOD="stepscaling", **COLOURS)
    assert_same_result(tmp_path, photo)
    text = script_for(Manifest.read(tmp_path))
    assert text.count("\ndef open_") == 1 + (name == "tensorrt") and len(text.splitlines()) < 260


@pytest.mark.parametrize("case", SETTINGS)
def test_the_script_resizes_and_tiles_as_predictor_does(tmp_path, photo, case):
    usual = {"AUG__AUG_METHOD": "stepscaling", **COLOURS}
    written(frozen_for(residual, None)[0], "onnx", tmp_path, **usual | SETTINGS[case])
    assert_same_result(tmp_path, photo)


@pytest.mark.parametrize("name", ["onnx", "litert"])
@pytest.mark.parametrize("task", ["classification", "retrieval", "video"])
def test_the_script_serves_every_task(tmp_path, photo, task, name):
    written(frozen_for(classifier, None)[0], name, tmp_path, TASK=task, AUG__AUG_METHOD="resizedcrop")
    files.write_pictures(tmp_path / "frames", 12)
    assert_same_result(tmp_path, tmp_path / "frames" if task == "video" else photo)


@pytest.mark.parametrize(
    ("write", "target", "formats"),
    [
        (files.nhwc_softmax, "litert", ["litert", "onnx"]),
        (files.boxes, "litert", ["litert"]),
        (files.sigmoid, "tensorrt", ["tensorrt"]),
        (files.small_and_several, "arm", ["onnx"]),
    ],
)
def test_a_folder_from_quantize_runs_alone_and_states_no_latency_for_its_device(
    tmp_path, photo, write, target, formats
):
    folder, overrides = tmp_path / "out", {"QUANT.TARGET": target, "FREEZE.FORMATS": formats}
    files.write_pictures(tmp_path / "photos", 6)
    settings = {"mean": files.MEAN, "std": files.STD, "size": (files.WIDTH, files.HEIGHT)}
    quantize(write(tmp_path / "m.onnx"), tmp_path / "photos", folder, overrides=overrides, **settings)
    assert_same_result(folder, photo)
    entries = json.loads((folder / "report.json").read_text())["files"]
    assert all(entry["latency_ms"] is None for entry in entries if "gpu" not in entry)
    assert target == "tensorrt" or "not measured on the device" in (folder / "report.html").read_text()
    if write is files.nhwc_softmax:
        assert entries[0]["ethos_u"]["cycles"] > 0 and entries[0]["ethos_u"]["sram_bytes"] > 0
        absent = ["pdseg_quant", "paddle", "onnx", "onnxruntime", "PIL"]
        done = without(absent, folder / "predict.py", photo, tmp_path / "mask.png", "--runtime", "litert")
        assert done.returncode == 0, done.stderr
        mask = cv2.imread(str(tmp_path / "mask.png"), cv2.IMREAD_UNCHANGED)
        assert (mask == Predictor(folder, "litert").predict(photo)).mean() > 0.998


def test_without_paddle_infer_works_and_other_commands_say_what_is_missing(tmp_path, photo):
    written(frozen_for(residual, None)[0], "onnx", tmp_path, AUG__AUG_METHOD="stepscaling")
    flags = ["--model_dir", tmp_path, "--input", photo, "--output_dir", tmp_path / "masks"]
    assert without(["paddle"], "pdseg_quant", "infer", *flags).returncode == 0
    done = without(["paddle"], "pdseg_quant", "eval", "--cfg", ROOT / "configs/camvid_unet.yaml")
    assert done.returncode == 2 and "Paddle cannot be imported" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("g++"), reason="needs g++ on Linux")
def test_the_cpp_example_gives_predictors_mask(tmp_path):
    package = Path(find_spec("openvino").origin).parent
    (library,) = package.glob("libs/libopenvino.so*")
    build = ["g++", "-std=c++17", ROOT / "examples/segment.cpp", "-I", package / "include", library]
    subprocess.run([*build, f"-Wl,-rpath,{library.parent}", "-o", tmp_path / "segment"], check=True)
    written(frozen_for(residual, "x86")[0], "openvino", tmp_path, AUG__AUG_METHOD="stepscaling", **COLOURS)
    cv2.imwrite(str(tmp_path / "photo.ppm"), files.picture(0, (64, 48)))
    subprocess.run(["./segment", "model.xml", "photo.ppm", "mask.pgm"], cwd=tmp_path, check=True)
    expected = Predictor(tmp_path).predict(tmp_path / "photo.ppm")
    found = cv2.imread(str(tmp_path / "mask.pgm"), cv2.IMREAD_UNCHANGED)
    assert len(np.unique(expected)) > 1 and (found == expected).mean() > 0.99
