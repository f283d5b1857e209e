"""The report's figures, against the NumPy interpreter."""

import json
import re

import numpy as np
import pytest
from support.exports import settings
from support.graphs import interpret, predict

from pdseg_quant.data.preprocessing import Preprocessing
from pdseg_quant.data.samples import eval_samples
from pdseg_quant.engine.checkpoint import load_checkpoint
from pdseg_quant.graph.freeze import freeze
from pdseg_quant.report.curves import training_stages
from pdseg_quant.report.notes import bit_notes


@pytest.fixture(scope="module")
def report(run):
    return json.loads((run / "export/report.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def data(run):
    cfg = settings(run, run)
    samples = [eval_samples(cfg).load(0, index) for index in range(4)]
    images, labels = (np.stack([sample[name] for sample in samples]) for name in ("image", "label"))
    return Preprocessing.from_config(cfg).normalize_batch(images), labels


def frozen(run, name):
    return freeze(load_checkpoint(run / name).graph)


def relative(changed, exact):
    return np.linalg.norm(changed - exact) / np.linalg.norm(exact)


def test_class_scores_are_each_models_iou(run, report, data):
    images, labels = data
    assert [entry["label"] for entry in report["classes"]] == [k for k in np.unique(labels) if k != 255]
    for name, field in (("float", "float"), ("quant", "trained")):
        masks = predict(frozen(run, name), images).argmax(1)
        for entry in report["classes"]:
            found, true = (masks == entry["label"]) & (labels != 255), labels == entry["label"]
            assert entry[field] == pytest.approx((found & true).sum() / (found | true).sum(), abs=0.005)


def test_a_layers_errors_are_those_of_its_own_rounding(run, report, data):
    graph, exact = frozen(run, "quant"), frozen(run, "float")
    assert [layer["name"] for layer in report["layers"]] == ["stem", "middle", "classifier"]
    layer, tensors = report["layers"][1], interpret(graph, data[0][:3])
    rounded = graph.weights["middle.weight"] * graph.weights["middle.weight_scale"][:, None, None, None]
    errors = [relative(rounded, exact.weights["middle.weight"])]
    for quantizer in (graph.by_name()["middle"].inputs[0], "middle_relu.q"):
        errors.append(relative(tensors[quantizer], tensors[quantizer.removesuffix(".q")]))
    assert [layer[part]["error"] for part in ("weights", "input", "output")] == pytest.approx(
        errors, rel=0.02
    )
    assert layer["error"] == pytest.approx(np.linalg.norm(errors), rel=0.02)
    assert layer["output"]["range"] == pytest.approx([0, graph.weights["middle_relu.range"].item()])
    assert (layer["weights"]["bits"], layer["input"]["bits"]) == (7, 8)


def test_the_images_that_differ_most_come_first(run, data):
    before, after = (predict(frozen(run, name), data[0]).argmax(1) for name in ("float", "quant"))
    shares = np.sort(np.mean(before != after, axis=(1, 2)))[::-1]
    shown = re.findall(
        r"([\d.]+)% of pixels differ", (run / "export/report.html").read_text(encoding="utf-8")
    )
    assert list(map(float, shown)) == pytest.approx(100 * shares[shares > 0], abs=0.3) and shown


def test_qat_curves_follow_the_float_ones(report):
    first, second = training_stages(report)
    assert (first.quantized, second.quantized) == (False, True)
    np.testing.assert_array_equal(second.loss, [[40, 1.5], [50, 0.7], [60, np.nan]])


def test_damaged_records_cost_only_the_curves(report, tmp_path, caplog):
    (tmp_path / "final").mkdir()
    (tmp_path / "metrics.jsonl").write_text("[1]\n")
    assert training_stages(report | {"checkpoint": str(tmp_path / "final"), "quantized": False}) == []
    assert "is damaged" in caplog.text


@pytest.mark.parametrize(
    ("weights", "inputs", "starts"),
    [
        (7, 8, []),
        (6, 8, ["Weights of 5 or 6 bits save neither"]),
        (4, 4, ["Fewer bits save size but no time", "Fewer bits save neither", "Activations of fewer"]),
    ],
)
def test_notes_say_what_fewer_bits_buy(weights, inputs, starts):
    files = [
        {"files": ["model.onnx"], "packs_weights": True},
        {"files": ["__model__"], "packs_weights": False},
    ]
    notes = bit_notes({"files": files, "layers": [{"weights": {"bits": weights}, "input": {"bits": inputs}}]})
    assert all(note.startswith(start) for note, start in zip(notes, starts, strict=True))


def test_the_page_names_its_models_without_this_machines_folders(run):
    page = (run / "export/report.html").read_text(encoding="utf-8")
    assert f"The model is {run.name}/quant." in page and str(run.parent) not in page
