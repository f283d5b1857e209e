"""Paddle's own ResNet and MobileNetV2, saved under timm's names, are the oracle."""

import logging
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import paddle
import pytest
from huggingface_hub import constants
from safetensors.numpy import save, save_file
from support.networks import model_config

from pdseg_quant.errors import UserError
from pdseg_quant.models.backbones.selection import build_backbone
from pdseg_quant.models.registry import build_model
from pdseg_quant.models.timm_weights import backbone_weights

IMAGENET = {".MEAN": [0.485, 0.456, 0.406], ".STD": [0.229, 0.224, 0.225], ".AUG.TO_RGB": True}
NORM = ["weight", "bias", "running_mean", "running_var"]


def config(backbone, source, options=IMAGENET):
    return model_config(
        "deeplabv3p", {"DEEPLAB.BACKBONE": backbone, **options}, PRETRAINED_BACKBONE=str(source)
    )


def mobilenet_names():
    layers = [("conv_stem", "bn1"), ("blocks.0.0.conv_dw", "blocks.0.0.bn1")]
    layers += [("blocks.0.0.conv_pw", "blocks.0.0.bn2")]
    for stage, count in enumerate([2, 3, 4, 3, 3, 1], start=1):
        for block in (f"blocks.{stage}.{index}" for index in range(count)):
            layers += [(f"{block}.conv_{c}", f"{block}.bn{n}") for c, n in (("pw", 1), ("dw", 2), ("pwl", 3))]
    layers += [("conv_head", "bn2")]
    return [name for conv, norm in layers for name in [f"{conv}.weight", *(f"{norm}.{n}" for n in NORM)]]


@cache
def reference(backbone):
    """An image, its features at stride 32, and the timm tensors that give them."""
    paddle.seed(0)
    rng = np.random.default_rng(0)
    mobile = backbone == "mobilenetv2_100"
    model = getattr(paddle.vision.models, "mobilenet_v2" if mobile else backbone)(
        num_classes=0, with_pool=False
    )
    for value in model.parameters():
        if value.ndim == 1:
            value.set_value(rng.uniform(0.5, 1.0, value.shape).astype(np.float32))
        else:
            value.set_value(rng.standard_normal(value.shape, np.float32) * np.float32(value[0].size) ** -0.5)
    model.eval()
    state = model.state_dict()
    names = [name.replace("_mean", "running_mean").replace("_variance", "running_var") for name in state]
    tensors = dict(
        zip(mobilenet_names() if mobile else names, (v.numpy() for v in state.values()), strict=True)
    )
    tensors["classifier.bias" if mobile else "fc.bias"] = np.zeros(1000, np.float32)
    tensors["bn1.num_batches_tracked"] = np.array(1)
    image = paddle.to_tensor(rng.standard_normal((1, 3, 33, 65), np.float32))
    return image, (model.features[:-1] if mobile else model)(image).numpy(), tensors


@pytest.fixture(scope="module")
def resnet18_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("timm 权重") / "model.safetensors"
    save_file(reference("resnet18")[2], path)
    return path


@pytest.mark.parametrize(
    ("backbone", "stride"), [("resnet18", 32), ("resnet18", 8), ("resnet50", 16), ("mobilenetv2_100", 8)]
)
def test_loaded_backbones_compute_the_original_features_on_a_finer_grid(tmp_path, backbone, stride):
    image, expected, tensors = reference(backbone)
    save_file(tensors, tmp_path / "w.safetensors")
    cfg = config(backbone, tmp_path / "w.safetensors", {"DEEPLAB.OUTPUT_STRIDE": stride})
    model = build_backbone(cfg)
    weights = {path.removeprefix("backbone."): value for path, value in backbone_weights(cfg).items()}
    assert model.set_state_dict(weights) == ([], [])
    model.eval()
    features, skip = model(image)
    step = 32 // stride
    assert features.shape[1:] == [model.channels, 32 // stride + 1, 64 // stride + 1]
    assert skip.shape[1:] == [model.skip_channels, 9, 17]
    assert expected.std(axis=(2, 3)).max() > 0.01
    np.testing.assert_allclose(features.numpy()[..., ::step, ::step], expected, rtol=1e-3, atol=1e-4)


def test_other_input_statistics_warn(resnet18_file, caplog):
    with caplog.at_level(logging.WARNING):
        backbone_weights(config("resnet18", resnet18_file.parent))
        assert not caplog.messages
        backbone_weights(config("resnet18", resnet18_file, {".MEAN": IMAGENET[".MEAN"]}))
    assert caplog.messages[0].endswith("Set STD [0.229, 0.224, 0.225], AUG.TO_RGB True.")


def test_an_alpha_channel_starts_at_zero(resnet18_file):
    weights = backbone_weights(config("resnet18", resnet18_file, {".DATASET.IMAGE_TYPE": "rgba"}))
    colour, alpha = np.split(weights["backbone.stem.conv.weight"], [3], axis=1)
    np.testing.assert_array_equal(colour, reference("resnet18")[2]["conv1.weight"])
    np.testing.assert_array_equal(alpha, np.zeros((64, 1, 7, 7)))


@pytest.mark.parametrize("bands", [1, 2, 3, 4, 10])
def test_a_stem_for_other_bands_answers_a_grey_image_as_before(resnet18_file, bands):
    cfg = config(
        "resnet18", resnet18_file, {".DATASET.IMAGE_TYPE": "bands", ".MEAN": [9] * bands, ".STD": [1]}
    )
    stem, rgb = backbone_weights(cfg)["backbone.stem.conv.weight"], reference("resnet18")[2]["conv1.weight"]
    assert stem.shape == (64, bands, 7, 7)
    assert stem.any(axis=(0, 2, 3)).all()
    np.testing.assert_allclose(stem.sum(axis=1), rgb.sum(axis=1), atol=1e-5)


def test_weights_that_do_not_fit_are_refused(resnet18_file, tmp_path):
    save_file({**reference("resnet18")[2], "layer1.2.conv1.weight": np.zeros(1)}, tmp_path / "deeper")
    save_file(reference("mobilenetv2_100")[2], tmp_path / "mobile")
    (tmp_path / "cut").write_bytes(resnet18_file.read_bytes()[:100_000])
    for cfg, message in [
        (config("resnet34", resnet18_file), "not timm's resnet34: it lacks layer1.2"),
        (config("resnet18", tmp_path / "deeper"), "not timm's resnet18: it has layer1.2"),
        (config("mobilenetv2_100", tmp_path / "mobile", {"DEEPLAB.DEPTH_MULTIPLIER": 0.5}), "width"),
        (config("mobilenetv2", resnet18_file), "is for deeplabv3p with"),
        (model_config("unet", PRETRAINED_BACKBONE=str(resnet18_file)), "is for deeplabv3p with"),
        (config("resnet18", tmp_path / "cut"), "cannot read"),
        (config("resnet18", "weights/absent.safetensors"), "there is no file"),
    ]:
        with pytest.raises(UserError, match=message):
            backbone_weights(cfg)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A Hugging Face on loopback with one model, and one that breaks off. Gives the requests' headers."""
    body, requests = save(reference("mobilenetv2_100")[2]), []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append(self.headers)
            found = self.path.removesuffix("/resolve/main/model.safetensors") in ("/timm/known", "/timm/cut")
            self.send_response(200 if found else 404)
            headers = {"ETag": "1", "X-Repo-Commit": "0" * 40} if found else {"X-Error-Code": "RepoNotFound"}
            for name, value in {**headers, "Content-Length": len(body) * found}.items():
                self.send_header(name, value)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(body[: len(body) // 100] if "/cut/" in self.path else body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name, value in {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": template,
            "HF_HUB_CACHE": str(tmp_path),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield requests
        server.shutdown()


def test_a_hub_name_downloads_once_and_reports_nothing(hub, monkeypatch):
    cfg = config("mobilenetv2_100", "timm/known")
    downloaded = backbone_weights(cfg)
    assert hub
    assert constants.HF_HUB_DISABLE_TELEMETRY
    assert not any("agent/" in headers["User-Agent"] for headers in hub)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert backbone_weights(cfg).keys() == downloaded.keys()


@pytest.mark.parametrize(
    ("name", "offline"), [("timm/absent", False), ("timm/known", True), ("timm/cut", False)]
)
def test_a_failed_download_says_what_to_do(hub, monkeypatch, name, offline):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
    monkeypatch.setattr("time.sleep", lambda _: None)  # between the hub's retries
    with pytest.raises(UserError, match=f"{name} is not a local file.*give that file's path"):
        backbone_weights(config("mobilenetv2_100", name))


def test_a_classifier_takes_the_last_layer_too_and_an_embedding_does_not(tmp_path):
    image, features, tensors = reference("resnet18")
    last = {
        "fc.weight": np.random.default_rng(0).standard_normal((7, 512), np.float32),
        "fc.bias": np.ones(7, np.float32),
    }
    save_file(tensors | last, tmp_path / "model.safetensors")
    classifying, embedding = (
        model_config("resnet18", {".TASK": task, **IMAGENET}, PRETRAINED_BACKBONE=str(tmp_path))
        for task in ("classification", "retrieval")
    )
    model = build_model(classifying, 7)
    assert model.set_state_dict(backbone_weights(classifying)) == ([], [])
    model.eval()
    expected = features.mean(axis=(2, 3)) @ last["fc.weight"].T + 1
    np.testing.assert_allclose(model(image).numpy(), expected, rtol=1e-3, atol=1e-3)
    assert backbone_weights(classifying).keys() - backbone_weights(embedding).keys() == last.keys()
