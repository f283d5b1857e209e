"""`quantize`: its file replaces the source as it is. The oracle is the source file on ONNX Runtime."""

import json
import shutil

import cv2
import numpy as np
import onnx
import pytest
from onnxruntime import InferenceSession
from support.model_files import (
    FREE,
    HEIGHT,
    MEAN,
    STD,
    WIDTH,
    File,
    argmax,
    boxes,
    class_number,
    classifier,
    gelu_outlier,
    logits,
    nhwc_softmax,
    one_channel,
    opaque,
    outputs_of,
    picture,
    sigmoid,
    small_and_several,
    write_pictures,
)

import pdseg_quant
from pdseg_quant import Predictor, RunError, UserError
from pdseg_quant.cli import main
from pdseg_quant.deploy import summary
from pdseg_quant.deploy.writers.onnx_runtime import OrtWriter
from pdseg_quant.paddle_api import paddle
from pdseg_quant.workflows.file_images import find_images

FLAGS = ["--mean", *map(str, MEAN), "--std", *map(str, STD)]
UNSEEN = [picture(seed) for seed in range(100, 112)]


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return write_pictures(tmp_path_factory.mktemp("images"), 32)


@pytest.fixture(autouse=True)
def _brief_timing(monkeypatch):
    monkeypatch.setattr(summary, "_TIMING_ROUNDS", 1)


def quantize(model, images, **settings):
    options = {"mean": MEAN, "std": STD, "overrides": {k.replace("__", "."): v for k, v in settings.items()}}
    return pdseg_quant.quantize(model, images, model.parent / "out", **options)


def enlarged(scores):
    """Bilinear, with the corners aligned."""
    down, across = np.meshgrid(
        *(np.linspace(0, a - 1, b) for a, b in zip(scores.shape[1:], (HEIGHT, WIDTH), strict=True)),
        indexing="ij",
    )
    return np.stack(
        [cv2.remap(each, across.astype("f"), down.astype("f"), cv2.INTER_LINEAR) for each in scores]
    )


# Each kind of file, its task, and the prediction that its first output holds for one image.
ENDINGS = {
    sigmoid: ("segmentation", lambda y: y[0] > 0.5),
    argmax: ("segmentation", lambda y: y),
    nhwc_softmax: ("segmentation", lambda y: y.argmax(-1)),
    small_and_several: ("segmentation", lambda y: enlarged(y).argmax(0)),
    gelu_outlier: ("segmentation", lambda y: y.argmax(0)),
    one_channel: ("segmentation", lambda y: y > 0),
    classifier: ("classification", lambda y: y.argmax()),
    class_number: ("classification", lambda y: y),
    boxes: ("raw", None),
}


def ports(path):
    graph = onnx.load(path).graph
    return [onnx.helper.printable_value_info(port) for port in (*graph.input, *graph.output)]


@pytest.mark.parametrize("write", ENDINGS, ids=lambda write: write.__name__)
def test_the_file_replaces_its_source(write, images, tmp_path):
    (task, decide), source, out = ENDINGS[write], write(tmp_path / "float.onnx"), tmp_path / "out"
    formats = ["onnx", "openvino", *["paddle"] * (write in (nhwc_softmax, class_number, gelu_outlier))]
    levels = {"mean": 0.5, "std": 0.25} if write is one_channel else {"mean": MEAN, "std": STD}
    report = pdseg_quant.quantize(source, images, out, **levels, overrides={"FREEZE.FORMATS": formats})
    assert report["task"] == task and not report["quality_warnings"]
    assert ports(out / "model.onnx") == ports(source)
    assert report["files"][0]["integer_kernels"] >= 3
    before, after = InferenceSession(source), InferenceSession(out / "model.onnx")
    metadata = after.get_modelmeta().custom_metadata_map
    assert metadata["names"] == "sky, road, car" and metadata["TASK"] == f'"{task}"'
    takes_any = before.get_inputs()[0].shape[0] == "batch"
    for batch in [[UNSEEN[0]], *[[picture(7, (48, 20))] * 3] * takes_any]:
        for old, new in zip(outputs_of(before, *batch), outputs_of(after, *batch), strict=True):
            assert (new.shape, new.dtype) == (old.shape, old.dtype)
            assert np.abs(new - old).mean() <= 0.1 * np.abs(old).mean()
    for runtime in formats:
        found = list(Predictor(out, runtime).predict_each(UNSEEN))
        expected = [outputs_of(before, image)[0] for image in UNSEEN]
        if task == "raw":
            assert np.abs(np.subtract([each["file"] for each in found], expected)).mean() < 0.05
            continue
        found = found if task == "segmentation" else [classes[0].label for classes in found]
        expected = np.array([decide(each[0]) for each in expected])
        assert len(np.unique(expected)) > 1 and np.mean(np.array(found) == expected) > 0.8


def test_the_command_ends_with_the_figures_of_images_that_it_did_not_fit_on(
    images, tmp_path, capsys, monkeypatch
):
    from pdseg_quant.workflows import quantize as workflow

    source, out, fitted = logits(tmp_path / "my model.onnx"), tmp_path / "out", []
    read = workflow.inference_images
    monkeypatch.setattr(
        workflow, "inference_images", lambda cfg, rows: fitted.extend(rows) or read(cfg, rows)
    )
    words = [
        "quantize",
        str(source),
        "--data",
        str(images),
        "--out",
        str(out),
        *FLAGS,
        "QUANT.WEIGHT_BITS",
        "4",
    ]
    assert main(words) == 0
    report, ending = json.loads((out / "report.json").read_text()), capsys.readouterr().out.splitlines()[-6:]
    held_out = [cv2.imread(str(path)) for path in set(images.iterdir()) - {row.path for row in fitted}]
    before, after = (
        outputs_of(InferenceSession(path), *held_out)[0] for path in (source, out / "model.onnx")
    )
    entry = report["files"][0]
    assert report["fit"] == {"images": 24, "held_out": 8}
    assert entry["float_agreement"] == pytest.approx(np.mean(before.argmax(1) == after.argmax(1)), abs=1e-3)
    assert entry["float_bytes"] == source.stat().st_size
    assert 4 in {layer["weights"]["bits"] for layer in report["layers"]}
    assert [line.split()[0] for line in ending[1:4]] == ["Size", "Latency", "Agreement"]
    assert f"{entry['float_agreement']:.2%}" in ending[3] and ending[-1].endswith(str(out / "report.html"))
    assert (
        main(["infer", "--model_dir", str(out), "--input", str(images), "--output_dir", str(tmp_path / "m")])
        == 0
    )
    assert cv2.imread(str(tmp_path / "m/0.png")).shape[:2] == (HEIGHT, WIDTH)


def test_infer_saves_outputs_that_are_neither_masks_nor_classes(images, tmp_path):
    source, out = logits(tmp_path / "float.onnx"), tmp_path / "out"
    quantize(source, images, TASK="raw")
    words = ["--input", str(images / "3.png"), "--output_dir", str(tmp_path / "saved")]
    assert main(["infer", "--model_dir", str(out), *words]) == 0
    expected = outputs_of(InferenceSession(out / "model.onnx"), picture(3))[0]
    np.testing.assert_allclose(np.load(tmp_path / "saved/3.npz")["head"], expected, atol=0.1)


def test_one_image_is_enough_but_is_said_to_flatter(tmp_path, caplog):
    report = quantize(classifier(tmp_path / "float.onnx"), write_pictures(tmp_path / "one", 1))
    assert report["fit"] == {"images": 1, "held_out": 0} and "few images" in caplog.text
    page = (tmp_path / "out/report.html").read_text()
    assert "flatters" in page and str(tmp_path) not in page


def test_images_of_mixed_sizes_in_nested_folders_need_a_size(tmp_path):
    source, data = logits(tmp_path / "float.onnx"), tmp_path / "données"
    write_pictures(data / "a b", 5, (50, 30))
    write_pictures(data / "c/d", 5, (20, 44))
    with pytest.raises(UserError, match="--size W H"):
        quantize(source, data)
    report = pdseg_quant.quantize(source, data, tmp_path / "out", mean=MEAN, std=STD, size=(16, 12))
    assert report["timed_size"] == [16, 12] and sum(report["fit"].values()) == 10
    assert Predictor(tmp_path / "out").predict(data / "a b/0.png").shape == (30, 50)


def test_masks_beside_the_images_are_left_out(tmp_path):
    data = tmp_path / "data"
    write_pictures(data / "images", 8)
    (data / "masks").mkdir()
    for index in range(8):
        cv2.imwrite(str(data / f"masks/{index}.png"), picture(index)[..., 0] // 100)
    (data / "all.txt").write_text("".join(f"images/{n}.png masks/{n}.png\n" for n in range(8)))
    assert find_images(data) == find_images(data / "all.txt") == sorted((data / "images").iterdir())


def test_a_paddle_model_is_compared_on_paddle_inference(images, tmp_path):
    class Labels(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.stem, self.head = paddle.nn.Conv2D(3, 8, 3, 2, 1), paddle.nn.Conv2D(8, 3, 1)

        def forward(self, x):
            scores = self.head(paddle.nn.functional.relu(self.stem(x)))
            scores = paddle.nn.functional.interpolate(scores, scale_factor=2, mode="bilinear")
            return paddle.argmax(scores, axis=1, dtype="int32")

    with paddle.base.dygraph.guard():
        paddle.seed(0)
        layer, spec = Labels(), [paddle.static.InputSpec([None, 3, None, None], name="x")]
        feed = np.float32((np.stack(UNSEEN)[..., ::-1] / 255 - MEAN) / STD).transpose(0, 3, 1, 2)
        expected = layer(paddle.to_tensor(feed.copy())).numpy()
        paddle.jit.save(paddle.jit.to_static(layer, spec, full_graph=True), str(tmp_path / "float"))
    entry = quantize(tmp_path / "float.json", images)["files"][0]
    (found,) = InferenceSession(tmp_path / "out/model.onnx").run(None, {"x": feed.copy()})
    assert found.dtype == np.int32 and np.mean(found == expected) > 0.95
    assert 0.95 < entry["float_agreement"] < 1


def test_of_many_images_only_some_are_read(images, tmp_path):
    data = tmp_path / "many"
    data.mkdir()
    for index in range(2000):
        (data / f"{index}.png").symlink_to(images / f"{index % 32}.png")
    report = quantize(
        classifier(tmp_path / "float.onnx"), data, QUANT__CALIBRATION_BATCHES=1, FREEZE__VERIFY_IMAGES=20
    )
    assert report["fit"] == {"images": 64, "held_out": 20}


def test_opaque_nodes_are_named_and_kept(images, tmp_path):
    report = quantize(opaque(tmp_path / "float.onnx"), images)
    assert list(report["opaque_nodes"]) == ["unknown"] and report["files"][0]["float_agreement"] > 0.9
    assert "unknown (LRN" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("write", "words", "message"),
    [
        (logits, [], "Give the --mean and --std"),
        (logits, ["--mean", "123.7", "116.3", "103.5", "--std", "58"], "Divide both by 255"),
        (logits, [*FLAGS, "--size", "0", "4"], "--size must be"),
        (logits, [*FLAGS, "SOLVER.LR", "0.1"], "SOLVER.LR has no effect"),
        (logits, [*FLAGS, "TASK", "classification"], "is not for TASK classification"),
        (argmax, [*FLAGS, "--size", "64", "48"], "takes a width of 32"),
        (opaque, [*FLAGS, "FREEZE.FORMATS", "[onnx,mnn]"], "'unknown' cannot be written for MNN"),
        (boxes, [*FLAGS, "FREEZE.FORMATS", "[paddle]"], "give only class scores"),
        (lambda path: path, FLAGS, "does not exist"),
    ],
)
def test_a_refusal_comes_before_any_work(write, words, message, images, tmp_path, capsys):
    source, out = write(tmp_path / "float.onnx"), tmp_path / "out"
    assert main(["quantize", str(source), "--data", str(images), "--out", str(out), *words]) == 2
    printed = capsys.readouterr()
    assert message in printed.err and "Calibrating" not in printed.out and not out.exists()


def test_the_source_is_never_overwritten(images, tmp_path):
    source = logits(tmp_path / "model.onnx")
    content = source.read_bytes()
    with pytest.raises(UserError, match=r"model\.onnx is in the way"):
        pdseg_quant.quantize(source, images, tmp_path, mean=MEAN, std=STD)
    assert source.read_bytes() == content


def test_weights_in_a_file_of_their_own_count_in_the_float_size(images, tmp_path):
    source = logits(tmp_path / "float.onnx")
    onnx.save(onnx.load(source), source, save_as_external_data=True, location="weights", size_threshold=0)
    entry = quantize(source, images)["files"][0]
    assert entry["float_bytes"] == source.stat().st_size + (tmp_path / "weights").stat().st_size
    assert entry["float_agreement"] > 0.9


def test_a_second_output_that_is_written_wrongly_fails_verification(images, tmp_path, monkeypatch):
    write = OrtWriter.write_conv

    def faulty(writer, node, x):
        return write(writer, node, writer.op("Neg", x) if node.name == "other" else x)

    monkeypatch.setattr(OrtWriter, "write_conv", faulty)
    with pytest.raises(RunError, match=r"The output 'Flatten_\d+' of model.onnx .* diverges is 'other'"):
        quantize(small_and_several(tmp_path / "float.onnx"), images)
    assert not (tmp_path / "out").exists()


def test_a_damaged_image_is_named(images, tmp_path):
    data = shutil.copytree(images, tmp_path / "data")
    (data / "5.png").write_bytes(b"not a picture")
    with pytest.raises(UserError, match=r"5\.png"):
        quantize(logits(tmp_path / "float.onnx"), data)


def test_a_result_far_from_float_is_loud_and_names_its_layers(images, tmp_path, caplog):
    report = quantize(logits(tmp_path / "float.onnx", gain=1000), images, QUANT__POST_TRAINING=[])
    (warning,) = report["quality_warnings"]
    assert "far from float" in warning and warning in caplog.text
    assert "'middle'" in warning and "'late'" in warning and "'stem'" not in warning
    page = (tmp_path / "out/report.html").read_text()
    assert "far from float" in page and page.index("<code>late<") < page.index("<code>stem<")


def test_a_second_output_far_from_float_is_blamed_on_its_own_layers(images, tmp_path):
    net = File()
    first = net.scores(3)
    second = net.conv(net.op("Relu", net.conv(net.features, 8, 8, "side")), 8, 2, "side_head")
    net.weights["side.weight"] = np.abs(net.weights["side.weight"])
    net.weights["side.weight"][0] *= 1e4
    net.weights["side_head.weight"][:, 0] /= 1e4
    source = net.save(tmp_path / "float.onnx", {first: None, second: None})
    (warning,) = quantize(source, images, QUANT__POST_TRAINING=[])["quality_warnings"]
    assert "the output 'side_head' differs" in warning and "'side' (" in warning and "'stem'" not in warning


def test_a_float_model_that_predicts_one_class_is_loud(images, tmp_path):
    net = File()
    scores = net.scores(3)
    net.weights["head.bias"][1] += 100
    source = net.save(tmp_path / "float.onnx", {net.op("ArgMax", scores, axis=1, keepdims=0): FREE})
    assert "float model itself predicts one class" in quantize(source, images)["quality_warnings"][0]
