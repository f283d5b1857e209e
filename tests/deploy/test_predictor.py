"""Predictor and `infer`, on a real export."""

import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image
from support.exports import save_models, settings
from support.graphs import predict

from pdseg_quant.cli import main
from pdseg_quant.deploy.manifest import FORMAT_VERSION
from pdseg_quant.deploy.predictor import Predictor
from pdseg_quant.engine.checkpoint import load_checkpoint
from pdseg_quant.errors import UserError
from pdseg_quant.graph.freeze import freeze
from pdseg_quant.workflows.export import export


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = save_models(tmp_path_factory.mktemp("models"))
    export(settings(root, root / "export", FREEZE__FORMATS=["paddle", "onnx", "openvino"]))
    return root


@pytest.fixture(scope="module")
def image(root):
    return cv2.resize(cv2.imread(str(root / "data/images/val_0000.png")), (75, 49))


def expected_mask(root, image):
    normalized = (image[..., ::-1] / 255 - [0.45, 0.5, 0.55]) / [0.2, 0.25, 0.3]
    mask = predict(freeze(load_checkpoint(root / "quant").graph), normalized.transpose(2, 0, 1)[None])[
        0
    ].argmax(0)
    assert np.bincount(mask.ravel()).max() < 0.9 * mask.size
    return mask


@pytest.mark.parametrize("runtime", [None, "paddle", "openvino"])
def test_a_mask_is_the_models_prediction(root, image, runtime):
    mask = Predictor(root / "export", runtime).predict(image)
    assert mask.dtype == np.uint8
    assert (mask == expected_mask(root, image)).mean() > 0.99


def test_an_end_to_end_export_gives_the_same_mask(root, image, tmp_path):
    export(settings(root, tmp_path, FREEZE__END_TO_END=True))
    assert (Predictor(tmp_path).predict(image) == expected_mask(root, image)).mean() > 0.99


@pytest.mark.parametrize("shape", [(5, 7, 3), (1, 1, 3), (60, 33)])
def test_a_mask_has_the_images_size(root, shape):
    assert Predictor(root / "export").predict(np.zeros(shape, np.uint8)).shape == shape[:2]


def test_tiles_blend_alike_on_every_runtime(root, image):
    whole = Predictor(root / "export").predict(image)
    scores, probabilities = (
        Predictor(root / "export", runtime, tile_size=(48, 32)).predict(image)
        for runtime in ("onnx", "paddle")
    )
    assert 0.6 < (scores == whole).mean() < 1
    assert (scores == probabilities).mean() > 0.99


def test_a_folder_a_list_and_paths_give_the_same_masks(root):
    predictor = Predictor(root / "export")
    listed = dict(predictor.predict_all(root / "data/val.txt"))
    assert len(listed) == 4
    for source in (root / "data/images", list(listed)):
        masks = dict(predictor.predict_all(source))
        assert all(np.array_equal(masks[path], mask) for path, mask in listed.items())


def test_onnx_runtime_needs_no_paddle(root, tmp_path):
    script = "import sys; sys.modules['paddle'] = None; from pdseg_quant.cli import main; sys.exit(main())"
    arguments = ["infer", "--model_dir", root / "export", "--input", root / "data/val.txt"]
    subprocess.run([sys.executable, "-c", script, *arguments], cwd=tmp_path, check=True)
    assert len(list((tmp_path / "masks").glob("*.png"))) == 4


def infer(root, source, output):
    return main(
        [
            "infer",
            "--input",
            str(source),
            "--output_dir",
            str(output),
            "FREEZE.SAVE_DIR",
            str(root / "export"),
        ]
    )


def test_infer_keeps_masks_of_equal_stems_apart(root, image, tmp_path):
    sizes = {"a/x.png": (40, 30), "a/x.jpg": (41, 30), "b/X.png": (42, 30), "b/y.png": (43, 30)}
    for name, size in sizes.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(tmp_path / "in" / name), cv2.resize(image, size))
    infer(root, tmp_path / "in", tmp_path / "out")
    found = {
        path.relative_to(tmp_path / "out").as_posix(): Image.open(path).size
        for path in tmp_path.glob("out/**/*.png")
    }
    assert found == {
        "a/x.png.png": (40, 30),
        "a/x.jpg.png": (41, 30),
        "b/X.png.png": (42, 30),
        "y.png": (43, 30),
    }


def test_ranks_share_the_images_and_agree_on_names(root, image, tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    for name in ("x.jpg", "x.png", "y.png"):
        cv2.imwrite(str(tmp_path / "in" / name), image)
    monkeypatch.setenv("PADDLE_TRAINERS_NUM", "2")
    for rank, expected in (("1", {"x.png.png"}), ("0", {"x.jpg.png", "y.png"})):
        monkeypatch.setenv("PADDLE_TRAINER_ID", rank)
        assert infer(root, tmp_path / "in", tmp_path / rank) == 0
        assert {path.name for path in (tmp_path / rank).glob("*.png")} == expected


def test_infer_never_writes_over_its_input(root, image, tmp_path):
    cv2.imwrite(str(tmp_path / "x.png"), image)
    assert infer(root, tmp_path, tmp_path) == 2
    np.testing.assert_array_equal(cv2.imread(str(tmp_path / "x.png")), image)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (f"FORMAT_VERSION: {FORMAT_VERSION}", "FORMAT_VERSION: 99", "Upgrade pdseg-quant"),
        (f"FORMAT_VERSION: {FORMAT_VERSION}", "", "not written by pdseg-quant"),
        ("STD: [0.2,", "STD: [none,", "STD in .* must be"),
        ("TO_RGB: true", "", "has no TO_RGB"),
    ],
)
def test_a_bad_deploy_yaml_is_refused(root, tmp_path, old, new, message):
    (tmp_path / "deploy.yaml").write_text((root / "export/deploy.yaml").read_text().replace(old, new))
    with pytest.raises(UserError, match=message):
        Predictor(tmp_path)


def test_other_mistakes_get_a_message(root, tmp_path):
    with pytest.raises(UserError, match=r"has no deploy\.yaml"):
        Predictor(tmp_path)
    with pytest.raises(UserError, match="Choose paddle or onnx or openvino"):
        Predictor(root / "export", "mnn")
    with pytest.raises(UserError, match="must be a uint8 array"):
        Predictor(root / "export").predict(np.zeros((8, 8, 3)))
    shutil.copy(root / "export/deploy.yaml", tmp_path)
    with pytest.raises(UserError, match=r"needs model\.onnx"):
        Predictor(tmp_path)
