"""Images of any size through `eval`, `vis`, export and `Predictor`: tiles, padding and exhausted memory."""

import shutil
import subprocess
import sys
import tracemalloc

import cv2
import numpy as np
import pytest
import yaml
from PIL import Image
from support.graphs import Builder, predict
from support.op_graphs import config

from pdseg_quant import Predictor, evaluate, export
from pdseg_quant.config.keys import FORMATS
from pdseg_quant.engine.checkpoint import Checkpoint, save_checkpoint
from pdseg_quant.errors import RunError, UserError
from pdseg_quant.graph.core import INPUT
from pdseg_quant.tasks import tiling
from pdseg_quant.workflows.visualize import visualize

SHRINKING = {"AUG.AUG_METHOD": "rangescaling", "AUG.INF_RESIZE_VALUE": 32}
TILES = {"TEST.TILE_SIZE": (32, 24)}


class Model:
    """A checkpoint, its export, and a validation list of one image."""

    def __init__(self, root, graph, classes, **settings):
        self.root, self.graph, self.folder, self.photo = root, graph, root / "export", root / "photo.png"
        self.settings = {
            "AUG.AUG_METHOD": "stepscaling",
            "DATASET.DATA_DIR": str(root),
            "DATASET.NUM_CLASSES": classes,
            "TEST.TEST_MODEL": str(root / "model"),
            "FREEZE.SAVE_DIR": str(self.folder),
            "FREEZE.FORMATS": list(FORMATS),
            **settings,
        }
        save_checkpoint(Checkpoint(self.cfg(), graph, {}), root / "model")
        export(self.cfg())

    def cfg(self, **settings):
        return config(**self.settings | settings)

    def label(self, size, padded=None):
        """Write a photograph, and as its label what the network gives for it padded to that size."""
        image = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)
        canvas = np.full((*(padded or size)[::-1], 3), 128)
        canvas[: size[1], : size[0]] = image
        scores = predict(self.graph, (canvas / 127.5 - 1).transpose(2, 0, 1)[None])
        mask = scores[0, :, : size[1], : size[0]].argmax(axis=0).astype(np.uint8)
        assert np.bincount(mask.ravel()).max() < 0.9 * mask.size
        cv2.imwrite(str(self.photo), image)
        cv2.imwrite(str(self.root / "label.png"), mask)
        (self.root / "val.txt").write_text("photo.png label.png\n")
        return mask

    def drawn(self, folder, **settings):
        visualize(self.cfg(**settings), folder)
        return np.asarray(Image.open(folder / "photo.png"))

    def in_format_1(self, folder):
        shutil.copytree(self.folder, folder)
        settings = yaml.safe_load((folder / "deploy.yaml").read_text())["DEPLOY"] | {"FORMAT_VERSION": 1}
        del settings["SIZE_MULTIPLE"], settings["SHA256"]
        (folder / "deploy.yaml").write_text(yaml.safe_dump({"DEPLOY": settings}))
        return folder


@pytest.fixture(scope="module")
def pointwise(tmp_path_factory):
    """Each pixel's class follows from its colour, so a shrunken image gives another mask."""
    net = Builder()
    net.conv(INPUT, 100, kernel=1)
    return Model(tmp_path_factory.mktemp("pointwise"), net.graph(), 100, **SHRINKING)


@pytest.fixture(scope="module")
def u_shaped(tmp_path_factory):
    """It takes only sides that are a multiple of 8."""
    net = Builder(size=(32, 24))
    half = net.conv(INPUT, 4, stride=2)
    eighth = net.conv(net.conv(half, 4, stride=2), 4, stride=2)
    joined = net.op("concat", net.resize(eighth, factor=(4.0, 4.0)), half, axis=1)
    net.resize(net.conv(joined, 5), factor=(2.0, 2.0))
    return Model(tmp_path_factory.mktemp("u_shaped"), net.graph(), 5)


def same(mask, expected):
    return mask.shape == expected.shape and (mask == expected).mean() > 0.995


def test_tiles_mean_full_resolution(pointwise, tmp_path):
    mask = pointwise.label((90, 70))
    assert same(Predictor(pointwise.folder, tile_size=(32, 24)).predict(pointwise.photo), mask)
    assert same(pointwise.drawn(tmp_path / "drawn", **TILES), mask)
    scores = evaluate(pointwise.cfg(**TILES))
    assert (scores.confusion.sum(), scores.accuracy > 0.995) == (90 * 70, True)

    folder = tmp_path / "tiled"
    report = export(pointwise.cfg(**TILES, **{"FREEZE.SAVE_DIR": str(folder), "FREEZE.FORMATS": ["onnx"]}))
    assert report["trained_model"]["score"] == pytest.approx(scores.score, abs=0.01)
    assert same(Predictor(folder).predict(pointwise.photo), mask)
    assert (Predictor(folder, tile_size=()).predict(pointwise.photo) == mask).mean() < 0.5


@pytest.mark.parametrize("command", ["predict", "eval", "vis", "export"])
def test_tiles_never_hold_all_the_scores(pointwise, tmp_path, monkeypatch, command):
    monkeypatch.setattr(tiling, "_BAND_BYTES", 2**21)
    pointwise.label((480, 320))
    tiles = {"TEST.TILE_SIZE": (64, 64), "AUG.AUG_METHOD": "stepscaling"}
    into = {"FREEZE.SAVE_DIR": str(tmp_path), "FREEZE.FORMATS": ["onnx"], "FREEZE.REPORT_IMAGES": 0}
    run = {
        "predict": lambda: Predictor(pointwise.folder, tile_size=(64, 64)).predict(pointwise.photo),
        "eval": lambda: evaluate(pointwise.cfg(**tiles)),
        "vis": lambda: pointwise.drawn(tmp_path, **tiles),
        "export": lambda: export(pointwise.cfg(**tiles, **into)),
    }[command]
    tracemalloc.start()
    try:
        run()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 0.5 * 4 * 100 * 480 * 320


def test_evaluation_pads_to_the_networks_multiple(u_shaped, tmp_path):
    mask = u_shaped.label((50, 35), padded=(56, 40))
    assert evaluate(u_shaped.cfg()).accuracy > 0.995
    assert same(u_shaped.drawn(tmp_path), mask)
    assert evaluate(u_shaped.cfg(**{"TEST.TILE_SIZE": (35, 27)})).confusion.sum() == 50 * 35


@pytest.mark.parametrize("runtime", FORMATS)
def test_predictor_pads_to_the_multiple_whether_or_not_the_folder_records_it(u_shaped, tmp_path, runtime):
    mask = u_shaped.label((50, 35), padded=(56, 40))
    assert yaml.safe_load((u_shaped.folder / "deploy.yaml").read_text())["DEPLOY"]["SIZE_MULTIPLE"] == [8, 8]
    for folder in (u_shaped.folder, u_shaped.in_format_1(tmp_path / "old")):
        assert all(same(each, mask) for each in Predictor(folder, runtime).predict_each([u_shaped.photo] * 2))
        assert Predictor(folder, runtime, tile_size=(35, 27)).predict(u_shaped.photo).shape == mask.shape


def test_a_file_of_another_export_is_refused_in_format_1(u_shaped, pointwise, tmp_path):
    folder = u_shaped.in_format_1(tmp_path / "old")
    shutil.copy(pointwise.folder / "model.onnx", folder)
    (folder / "report.json").unlink()  # which has the file's size
    with pytest.raises(UserError, match=r"model\.onnx gives 100 classes, but .* has 5"):
        Predictor(folder).predict(np.zeros((24, 32, 3), np.uint8))


def test_an_image_whose_scores_could_never_fit_is_refused_before_it_runs(pointwise, tmp_path, monkeypatch):
    (tmp_path / "limit").write_text("1000000\n")
    monkeypatch.setattr("pdseg_quant.data.memory._CONTAINER_LIMITS", [tmp_path / "limit"])
    pointwise.label((90, 70))
    with pytest.raises(
        RunError, match=r"Memory ran out on .*photo\.png\. Set TEST.TILE_SIZE .* below \(90, 70\)"
    ):
        Predictor(pointwise.folder, tile_size=(90, 70)).predict(pointwise.photo)


# Once the libraries have their threads, it leaves 400 MB, and runs each command on a 1500x1500 image.
OUT_OF_MEMORY = """
import resource, sys, cv2, numpy as np, pdseg_quant
from pdseg_quant.workflows.visualize import visualize
from pathlib import Path
root = Path(sys.argv[1])
cfg = pdseg_quant.load_config(root / "config.yaml")
predictors = [pdseg_quant.Predictor(root / "export", runtime, threads=1) for runtime in sys.argv[2:]]
commands = [lambda each=each: each.predict(root / "photo.png") for each in predictors]
commands += [lambda: pdseg_quant.evaluate(cfg), lambda: visualize(cfg, root / "drawn")]
for command in commands:
    command()
for name in ("photo.png", "label.png"):
    cv2.imwrite(str(root / name), np.zeros((1500, 1500), np.uint8))
for command in commands:
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 400 * 2**20, resource.RLIM_INFINITY))
    try:
        command()
    except pdseg_quant.RunError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="limits memory as Linux does")
def test_memory_that_runs_out_inside_any_runtime_is_one_error(tmp_path):
    net = Builder()
    net.conv(
        net.conv(net.op("relu", net.conv(INPUT, 128)), 128), 5, kernel=1
    )  # small scores, 1.1 GB before them
    model = Model(tmp_path, net.graph(), 5)
    model.label((32, 24))
    (tmp_path / "config.yaml").write_text(model.cfg().dump())
    done = subprocess.run(
        [sys.executable, "-c", OUT_OF_MEMORY, tmp_path, *FORMATS], capture_output=True, text=True
    )
    errors = [
        line for line in done.stdout.splitlines() if line.startswith(f"Memory ran out on {model.photo}")
    ]
    assert (done.returncode, len(errors)) == (0, len(FORMATS) + 2), done.stdout + done.stderr
    assert all("set TEST.TILE_SIZE" in error for error in errors)
