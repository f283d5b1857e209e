"""The commands, with PaddleSeg's flags, and what its deployment makes of their files."""

import json
import sys

import numpy as np
import pytest
import yaml
from support.paddleseg2 import oracle, paddleseg
from support.projects import assert_identical, records, run

from pdseg_quant import Predictor
from pdseg_quant.cli import main
from pdseg_quant.paddle_api import paddle

VAL = [
    {"type": "Resize", "target_size": [40, 24], "interp": "CUBIC"},
    {"type": "Padding", "target_size": [40, 28]},
]
TRAIN = [
    {"type": "ResizeStepScaling"},
    {"type": "RandomPaddingCrop", "crop_size": [24, 24]},
    {"type": "RandomDistort"},
]


def command(*words):
    assert main([*map(str, words)]) == 0


@pytest.fixture(scope="module")
def quantized(seg):
    config, folder = seg.config(train=TRAIN, val=VAL), seg.folder / "quant"
    words = ["train_quant", "--config", config, "--model_path", seg.weights, "--iters", 7, "--do_eval"]
    words += ["--save_interval", 3, "--keep_checkpoint_max", 2, "--log_iters", 1, "--num_workers", 0]
    words += ["--seed", 5, "--device", "cpu", "QUANT.CALIBRATION_BATCHES", 1, "QUANT.POST_TRAINING", "[]"]
    command(*words, "--save_dir", folder)
    return config, folder, words


def deployed(folder, image):
    """What PaddleSeg's deploy/python/infer.py does on a CPU."""
    from paddleseg.deploy.infer import DeployConfig

    deploy = DeployConfig(str(folder / "deploy.yaml"))
    config = paddle.inference.Config(deploy.model, deploy.params)
    config.disable_glog_info()
    config.enable_memory_optim()
    predictor, batch = (
        paddle.inference.create_predictor(config),
        deploy.transforms({"img": str(image)})["img"][None],
    )
    predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(np.ascontiguousarray(batch))
    predictor.run()
    return batch, predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()


def trained_layer(seg, config):
    model = oracle(config).model
    model.set_state_dict(paddle.load(str(seg.weights)))
    model.eval()
    return model


def first_image(seg):
    return min((seg.data / "images").iterdir())


def test_a_run_counts_iterations_and_resumes_exactly(quantized, tmp_path):
    _, folder, words = quantized
    assert [line["step"] for line in records(folder, "eval")] == [3, 6, 7]
    assert sorted(path.name for path in folder.glob("iter_*")) == ["iter_6", "iter_7"]
    command(*words, "--save_dir", tmp_path, "--resume_model", folder / "iter_6")
    assert_identical(folder / "final", tmp_path / "final")


@pytest.mark.parametrize("op", ["argmax", "softmax", "none"])
def test_paddlesegs_deployment_gets_its_layers_output(seg, quantized, tmp_path, op):
    config, flags = quantized[0], [] if op == "argmax" else ["--output_op", op]
    command(
        "export_model",
        "--config",
        config,
        "--model_path",
        seg.weights,
        "--save_dir",
        tmp_path,
        *flags,
        "FREEZE.FORMATS",
        "paddle",
    )
    (batch, found), model = deployed(tmp_path, first_image(seg)), trained_layer(seg, config)
    wrapped = model if op == "none" else paddleseg.deploy.export.WrappedModel(model, op)
    expected = wrapped(paddle.to_tensor(batch))[0].numpy()
    assert batch.shape == (1, 3, 28, 40) and (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert np.isclose(found, expected, atol=1e-3).mean() > 0.998


def test_a_checkpoint_exports_without_the_package(seg, quantized, tmp_path):
    config, folder, _ = quantized
    script = "import sys; sys.modules['paddleseg'] = None; from pdseg_quant.cli import main; sys.exit(main())"
    words = ["export_model", "--config", config, "--model_path", folder / "best_model/model.pdparams"]
    status, output = run(
        [sys.executable, "-c", script, *words, "--input_shape", "1", "3", "28", "40"], tmp_path
    )
    assert status == 0, output
    shipped = tmp_path / "output/inference_model"
    batch, found = deployed(shipped, first_image(seg))
    assert (found == trained_layer(seg, config)(paddle.to_tensor(batch))[0].numpy().argmax(1)).mean() > 0.9
    best = max(line["mIoU"] for line in records(folder, "eval"))
    report = json.loads((shipped / "report.json").read_text())
    assert report["quantized"] and [file["score"] for file in report["files"]] == pytest.approx(
        [best] * len(report["files"]), abs=0.02
    )
    assert Predictor(shipped).predict(first_image(seg)).shape == (32, 32)


def test_quantize_takes_a_folder_that_paddleseg_exported(seg, quantized, tmp_path):
    config = quantized[0]
    model = paddleseg.deploy.export.WrappedModel(trained_layer(seg, config), "argmax")
    spec = [paddle.static.InputSpec([None, 3, None, None], "float32")]
    paddle.jit.save(
        paddle.jit.to_static(model, input_spec=spec, full_graph=True), str(tmp_path / "theirs/model")
    )
    transforms = seg.settings(val=VAL)["val_dataset"]["transforms"]
    deploy = {
        "model": "model.pdmodel",
        "params": "model.pdiparams",
        "transforms": transforms,
        "output_op": "argmax",
    }
    (tmp_path / "theirs/deploy.yaml").write_text(yaml.safe_dump({"Deploy": deploy}))
    command("quantize", tmp_path / "theirs", "--data", seg.data / "images", "--out", tmp_path / "ours")
    batch, found = deployed(tmp_path / "ours", first_image(seg))
    expected = trained_layer(seg, config)(paddle.to_tensor(batch))[0].numpy().argmax(1)
    assert batch.shape == (1, 3, 28, 40) and (found == expected).mean() > 0.95


def test_compress_takes_the_config_and_the_weights(seg, quantized, tmp_path):
    words = ["--config", quantized[0], "--model_path", seg.weights, "--save_dir", tmp_path / "tries"]
    command(
        "compress",
        *words,
        "--max_drop",
        20,
        "QUANT.CALIBRATION_BATCHES",
        1,
        "FREEZE.SAVE_DIR",
        tmp_path / "shipped",
    )
    assert json.loads((tmp_path / "shipped/report.json").read_text())["quantized"]
