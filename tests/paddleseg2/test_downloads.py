"""Weights that are named by a URL, from a server on this machine."""

import http.server
import shutil
import threading

import numpy as np
import pytest
from support.projects import tensors

from pdseg_quant import UserError, evaluate, load_config
from pdseg_quant.cli import main
from pdseg_quant.models.downloads import local_weights
from pdseg_quant.models.pdparams import read_pdparams
from pdseg_quant.paddle_api import paddle


@pytest.fixture
def server(seg, tmp_path, monkeypatch):
    """Its address, and the paths that it was asked for."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    whole, site, asked = read_pdparams(seg.weights), tmp_path / "site", []
    backbone = {
        key.removeprefix("backbone."): paddle.to_tensor(v) for key, v in whole.items() if "backbone" in key
    }
    paddle.save(backbone, str(site / "tiny" / "model.pdparams"))
    for kind in ("gztar", "zip"):
        shutil.make_archive(site / "tiny", kind, site, "tiny")
    (site / "page.pdparams").write_text("<html>Please log in</html>")

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *args):
            super().__init__(*args, directory=site)

        def log_message(self, *args):
            asked.append(self.path)

        def copyfile(self, source, output):
            output.write(source.read()[: 100 if "cut" in self.path else None])

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{running.server_port}", asked
        running.shutdown()


@pytest.mark.parametrize("name", ["tiny.tar.gz", "tiny.zip", "tiny/model.pdparams"])
def test_a_file_or_an_archive_is_downloaded_once(server, tmp_path, name):
    address, asked = server
    (path,) = {local_weights(f"{address}/{name}") for _ in range(2)}
    assert asked == [f"/{name}"]
    assert (tmp_path / path).read_bytes() == (tmp_path / "site/tiny/model.pdparams").read_bytes()


@pytest.mark.parametrize("name", ["gone.zip", "page.pdparams", "tiny/model.pdparams?cut", "tiny.tar.gz?cut"])
def test_a_failed_download_is_one_error_and_is_not_kept(server, tmp_path, name):
    with pytest.raises(UserError, match="Download it yourself"):
        local_weights(f"{server[0]}/{name}")
    assert [path.suffix for path in (tmp_path / "cache/pdseg-quant/weights").iterdir()] in ([], [".lock"])


def test_a_backbone_is_downloaded_only_when_no_other_weights_cover_it(seg, server, tmp_path):
    address, asked = server
    backbone = {"type": "TinyBackbone", "pretrained": f"{address}/tiny.tar.gz"}
    words = ["train", "--config", seg.config(model={"type": "TinySeg", "backbone": backbone}), "--iters", 1]
    words = [*map(str, words), "--learning_rate", "0", "--opts", "batch_size=2", "FREEZE.FORMATS", "onnx"]
    assert main([*words, "--model_path", str(seg.weights), "--save_dir", str(tmp_path / "a")]) == 0
    assert not asked
    assert main([*words, "--save_dir", str(tmp_path / "b")]) == 0
    assert asked == ["/tiny.tar.gz"]
    found, whole = tensors(tmp_path / "b/final"), read_pdparams(seg.weights)
    np.testing.assert_array_equal(found["backbone.conv.weight"], whole["backbone.conv.weight"])
    assert (found["head.weight"] != whole["head.weight"]).all()


def test_eval_takes_the_models_own_pretrained_and_its_flags(seg, server, tmp_path, capsys):
    shutil.copy(seg.weights, tmp_path / "site")
    model = seg.settings()["model"] | {"pretrained": f"{server[0]}/model.pdparams"}
    flags = "--aug_eval --scales 0.5 1 --flip_vertical --is_slide --crop_size 20 12 --stride 8 8"
    assert main(["eval", "--config", str(seg.config(model=model)), *flags.split()]) == 0
    printed = "".join(capsys.readouterr())
    augmented = {"aug_eval": True, "scales": [0.5, 1.0], "flip_vertical": True}
    config = seg.config(test_config=augmented | {"is_slide": True, "crop_size": [20, 12], "stride": [8, 8]})
    assert f"mIoU: {evaluate(load_config(config, {'TEST.TEST_MODEL': seg.weights})).mean_iou:.4f}" in printed
