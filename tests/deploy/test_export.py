"""Export from a checkpoint: the folder, the report, and verification that can fail."""

import json
import subprocess
import sys
from ast import literal_eval
from dataclasses import replace

import numpy as np
import onnx
import pytest
import yaml
from onnx import numpy_helper
from support.exports import save_models, settings
from support.graphs import Builder
from support.op_graphs import CLASSES, SIZE

from pdseg_quant.config.keys import FORMATS
from pdseg_quant.config.loading import with_overrides
from pdseg_quant.data.preprocessing import Preprocessing
from pdseg_quant.data.samples import EvalSamples
from pdseg_quant.deploy import machine
from pdseg_quant.deploy.runtimes.mnn import Mnn
from pdseg_quant.deploy.runtimes.onnx_runtime import OnnxRuntime
from pdseg_quant.deploy.runtimes.openvino import OpenVino
from pdseg_quant.deploy.runtimes.paddle_inference import PaddleInference
from pdseg_quant.engine.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from pdseg_quant.errors import RunError, UserError
from pdseg_quant.graph.core import INPUT
from pdseg_quant.graph.freeze import freeze
from pdseg_quant.methods.calibration import calibrate
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings
from pdseg_quant.report.table import format_report
from pdseg_quant.workflows.export import export


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return save_models(tmp_path_factory.mktemp("models"))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def damage_onnx(monkeypatch, name, change):
    """Alter one constant of model.onnx on disk, between writing and verifying."""
    write = OnnxRuntime.write

    def write_and_damage(self, graph):
        write(self, graph)
        if graph.quantized:
            model = onnx.load(self.files[0])
            (constant,) = (each for each in model.graph.initializer if each.name == name)
            constant.CopyFrom(numpy_helper.from_array(change(numpy_helper.to_array(constant)), name))
            onnx.save(model, self.files[0])

    monkeypatch.setattr(OnnxRuntime, "write", write_and_damage)


def test_where_openvino_defaults_to_bfloat16_the_report_compares_with_that_too(root, tmp_path, monkeypatch):
    from pdseg_quant.deploy.runtimes import openvino as ours

    core, hint = ours.openvino.Core(), "INFERENCE_PRECISION_HINT"
    core.set_property("CPU", {hint: "bf16"})
    if core.get_property("CPU", hint).to_string() != "bf16":
        pytest.skip("This CPU can neither run nor emulate bfloat16.")
    monkeypatch.setattr(ours, "_core", lambda: core)
    report = export(settings(root, tmp_path / "out", FREEZE__FORMATS=["openvino"]))
    default = report["files"][0]["default_precision"]
    assert default["output_error"] < 1e-3 and default["latency_ms"] > 0 and default["float_latency_ms"] > 0
    assert "OpenVINO defaults to bf16" in format_report(report)


def test_every_format_is_written_verified_and_reported(root, tmp_path):
    folder = tmp_path / "ex port ü"
    report = export(
        settings(root, folder, FREEZE__FORMATS=list(FORMATS), FREEZE__MODEL_FILENAME="net.pdmodel")
    )
    assert json.loads((folder / "report.json").read_text(encoding="utf-8")) == report
    listed = {name for entry in report["files"] for name in entry["files"]}
    assert set(contents(folder)) == listed | {"deploy.yaml", "predict.py", "report.json", "report.html"}
    assert {"net.pdmodel", "__params__", "model.onnx", "model.xml", "model.mnn"} <= listed
    for entry in report["files"]:
        assert entry["agreement"] > 0.98
        assert entry["score"] == pytest.approx(report["trained_model"]["score"], abs=0.005)
        assert entry["latency_ms"] > 0 and entry["version"]
    assert report["float_model"]["checkpoint"] == str(root / "float")
    assert report["float_layers"] == {"kept": "matches not_quant_pattern 'kept'"}
    table = format_report(report)
    assert all(text in table for text in ("OpenVINO", "MNN", "Trained in float: kept", report["cpu"]["name"]))
    deploy = yaml.safe_load((folder / "deploy.yaml").read_text(encoding="utf-8"))["DEPLOY"]
    assert literal_eval(deploy["EVAL_CROP_SIZE"]) == (32, 24)
    assert (deploy["MODEL_PATH"], deploy["CHANNEL_ORDER"], deploy["CHANNELS"]) == (".", "RGB", 3)


def test_a_float_checkpoint_exports_without_a_validation_list(root, tmp_path):
    cfg = settings(root, tmp_path, TEST__TEST_MODEL=str(root / "float"), DATASET__DATA_DIR=str(tmp_path))
    report = export(cfg)
    assert report["files"][0]["agreement"] > 0.999
    assert report["files"][0]["score"] is None
    assert "there is no score" in format_report(report)


def test_the_report_says_when_int8_is_slower(root, tmp_path, monkeypatch):
    monkeypatch.setattr("pdseg_quant.deploy.summary.interleaved_latencies", lambda *_: [3.0, 2.0])
    assert "slower than the float model there: it takes 1.50" in format_report(
        export(settings(root, tmp_path))
    )


@pytest.mark.parametrize(
    ("constant", "change", "layer"),
    [
        ("middle:weight_scale", lambda scales: scales * np.float32(4), "middle"),
        ("middle:weight", lambda weight: weight[::-1], "middle"),
        ("stem:weight", lambda weight: -weight, "stem"),
        ("classifier:weight", lambda weight: -weight, "classifier"),
        ("middle_relu.q:constant", lambda scale: scale * np.float32(4), "middle"),
    ],
)
def test_a_damaged_file_fails_and_names_the_layer(root, tmp_path, monkeypatch, constant, change, layer):
    damage_onnx(monkeypatch, constant, change)
    with pytest.raises(
        RunError, match=f"model.onnx on ONNX Runtime .* first layer that diverges is '{layer}'"
    ):
        export(settings(root, tmp_path / "out"))
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("model", ["quant", "float"])
@pytest.mark.parametrize(
    ("name", "runtime"), [("openvino", OpenVino), ("mnn", Mnn), ("paddle", PaddleInference)]
)
def test_the_other_runtimes_name_the_layer_too(root, tmp_path, monkeypatch, name, runtime, model):
    write = runtime.write

    def write_another(self, graph):
        key = graph.by_name()["middle"].params["weight"]
        write(self, replace(graph, weights=graph.weights | {key: -graph.weights[key]}))

    monkeypatch.setattr(runtime, "write", write_another)
    with pytest.raises(RunError, match="first layer that diverges is 'middle'"):
        export(settings(root, tmp_path, FREEZE__FORMATS=[name], TEST__TEST_MODEL=str(root / model)))


def test_a_constant_file_fails_whatever_the_threshold(root, tmp_path, monkeypatch):
    damage_onnx(monkeypatch, "classifier:weight", np.zeros_like)
    with pytest.raises(RunError, match=r"constant output.*'classifier'"):
        export(settings(root, tmp_path, FREEZE__MIN_AGREEMENT=0))


def test_an_unstable_model_passes_with_a_warning_unless_a_threshold_is_set(root, tmp_path, monkeypatch):
    cfg, net = settings(root, tmp_path / "out", TEST__TEST_MODEL=str(tmp_path / "deep")), Builder(size=SIZE)
    x = INPUT
    for depth in range(24):  # untrained layers with norms amplify any difference
        x = net.op("relu", net.batch_norm(net.conv(x, 8, name=f"conv{depth}"), f"norm{depth}"))
        for role, value in {"mean": 0, "variance": 1, "offset": 0}.items():
            net.weights[f"norm{depth}.{role}"][:] = value
    net.conv(x, CLASSES)
    samples, preprocessing = EvalSamples(cfg), Preprocessing.from_config(cfg)
    images = np.stack([preprocessing.normalize(samples.load(0, index)["image"]) for index in range(4)])
    graph = calibrate(place_quantizers(net.graph(), QuantSettings()), [images], batch_statistics=True)
    save_checkpoint(Checkpoint(cfg, graph, {}), tmp_path / "deep")
    damage_onnx(
        monkeypatch, "conv0:weight_scale", lambda scales: scales * np.float32(1.0001)
    )  # tips a few ties

    report = export(cfg)

    assert report["files"][0]["agreement"] < 0.95 and "Train it longer" in report["agreement_warnings"][0]
    with pytest.raises(RunError, match="small errors add up"):
        export(with_overrides(cfg, {"FREEZE.MIN_AGREEMENT": 0.95}))


def test_a_constant_model_fails(root, tmp_path):
    checkpoint = load_checkpoint(root / "float")
    checkpoint.graph.weights["classifier.weight"] = np.zeros_like(
        checkpoint.graph.weights["classifier.weight"]
    )
    save_checkpoint(checkpoint, tmp_path / "dead")
    with pytest.raises(RunError, match="output is constant"):
        export(settings(root, tmp_path / "out", TEST__TEST_MODEL=str(tmp_path / "dead")))


def test_an_export_replaces_only_its_own_files_and_only_on_success(root, tmp_path, monkeypatch):
    folder = tmp_path / "out"
    export(settings(root, folder, FREEZE__FORMATS=["openvino"]))
    (folder / "notes.txt").write_text("mine")
    export(settings(root, folder))
    before = contents(folder)
    assert set(before) == {
        "deploy.yaml",
        "predict.py",
        "report.json",
        "report.html",
        "model.onnx",
        "notes.txt",
    }
    damage_onnx(monkeypatch, "stem:weight", np.negative)
    with pytest.raises(RunError):
        export(settings(root, folder))
    assert contents(folder) == before
    assert list(tmp_path.iterdir()) == [folder]


def test_someone_elses_folder_is_refused(root, tmp_path):
    (tmp_path / "model.onnx").write_text("mine")
    with pytest.raises(UserError, match="neither empty nor an export"):
        export(settings(root, tmp_path))
    assert contents(tmp_path) == {"model.onnx": b"mine"}


def test_full_range_weights_get_a_warning_only_without_vnni(root):
    safe = freeze(load_checkpoint(root / "quant").graph)
    full = replace(safe, weights=safe.weights | {"stem.weight": 2 * safe.weights["stem.weight"]})
    old, new = machine.Cpu("old", x86=True, vnni=False), machine.Cpu("new", x86=True, vnni=True)
    assert "no VNNI" in machine.saturation_warning(full, old)
    assert machine.saturation_warning(full, new) is None
    assert machine.saturation_warning(safe, old) is None


def test_both_paddle_programs_load_as_paddle_documents(root, tmp_path):
    """In a fresh process, from the files' names, with no setting of ours."""
    export(settings(root, tmp_path, FREEZE__FORMATS=["paddle"]))
    script = """
import glob, numpy as np
from paddle.inference import Config, create_predictor
image, results = np.random.default_rng(0).normal(size=(1, 3, 24, 32)).astype("float32"), []
for program in glob.glob("__model__*"):
    predictor = create_predictor(Config(program, "__params__"))
    predictor.get_input_handle("image").copy_from_cpu(image)
    predictor.run()
    results.append(predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu())
np.save("results.npy", results)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)
    results = np.load(tmp_path / "results.npy")
    np.testing.assert_allclose(results.sum(axis=2), 1, atol=1e-5)
    assert np.abs(results - results[0]).mean() < 1e-3
