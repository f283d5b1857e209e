"""Quantizing without training, scored from the files, beside ONNX Runtime's quantizer, NNCF and Brevitas.

    python benchmarks/post_training.py deeplab=output/camvid_deeplabv3p_resnet18/float/best_model \
        efficientnet=efficientnet_lite0.onnx --camvid dataset/camvid --imagenet dataset/imagenet

A checkpoint is scored on CamVid. A file has a name in FILES, and is scored on every other ImageNet image: for
ppocr, with text drawn on it. A classifier is also scored on the list --more_imagenet. All methods calibrate
on the same images, which are not among those. Finished rows are kept in --out. Needs the dependency group
`benchmarks`.
For `--methods brevitas`, --pytorch names a Python that has PyTorch and Brevitas.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import resource
import string
import subprocess
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from imagenet import LITE_COLOURS, TIMM_COLOURS, listed
from paired import hits_and_chances, interval, scores_of
from tabulate import tabulate
from trainers.job import Job

import pdseg_quant
from pdseg_quant.data.preprocessing import Preprocessing, centre_crop
from pdseg_quant.deploy.machine import this_cpu
from pdseg_quant.engine.inference_images import image_count, in_batches

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "NNCF_CI": "1", "CI": "true"}  # or else they send usage events

HALVES = {"MEAN": [0.5] * 3, "STD": [0.5] * 3, "AUG.TO_RGB": True}
FILES = {
    "efficientnet": LITE_COLOURS,
    **dict.fromkeys(["resnet18", "resnet50", "densenet121", "convnext_tiny", "swin_tiny"], TIMM_COLOURS),
    **dict.fromkeys(
        ["efficientnet_b0", "mobilenetv2", "mobilenetv3_large", "mobilenetv3_small"], TIMM_COLOURS
    ),
    "vit": HALVES,
    "ppocr": HALVES | {"AUG.TO_RGB": False},
}
TEXT_THRESHOLD = 0.3  # PP-OCR's own
METHODS = ["float", "w8a8", "calibrated", "onnxruntime", "nncf", "w4a8", "w3a8", "w2a8", "w4a4"]
METHODS += ["scaled", "brevitas"]


class Subject:
    """A float model, with the images that calibrate it and those that score it."""

    def __init__(self, name, path, args):
        self.name, self.path, self.folder, self._batches = name, Path(path), args.out / name, args.batches
        self.pytorch, self._seed = args.pytorch, args.seed
        if self.path.is_dir():
            from pdseg_quant.engine.checkpoint import load_checkpoint

            self.cfg = load_checkpoint(path).cfg
            self._known, scored = (listed(args.camvid / f"{split}.txt") for split in ("train", "val"))
        else:
            size = (320, 320) if name == "ppocr" else (224, 224)
            settings = {"TRAIN_CROP_SIZE": size, "EVAL_CROP_SIZE": size, "DATASET.NUM_CLASSES": 1000}
            self.cfg = pdseg_quant.load_config(None, {"TASK": "classification", **settings, **FILES[name]})
            self._known, scored = (listed(args.imagenet / "val.txt")[half::2] for half in (0, 1))
        self.scored = {"results": scored}
        if args.more_imagenet and not self.path.is_dir() and name != "ppocr":
            self.scored["more"] = listed(args.more_imagenet)
        self.size, self._preprocessing = self.cfg.EVAL_CROP_SIZE, Preprocessing.from_config(self.cfg)

    def graph(self):
        from pdseg_quant.engine.checkpoint import load_checkpoint
        from pdseg_quant.importing.files import read_model_file
        from pdseg_quant.tasks.registry import task_for

        if self.path.is_dir():
            return task_for(self.cfg).prediction_graph(load_checkpoint(self.path).graph)
        return read_model_file(self.path, self.size)

    def float_file(self):
        return self.folder / "float" / "model.onnx" if self.path.is_dir() else self.path

    def results(self, method, part="results"):
        return self.folder / method / f"{part}.npz"

    def all_results(self, method):
        parts = [np.load(self.results(method, part)) for part in self.scored]
        return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}

    def calibration_images(self):
        picked = np.random.default_rng(self._seed).permutation(len(self._known))
        return (
            self._image(*self._known[index][:2]) for index in picked[: image_count(self.size, self._batches)]
        )

    def samples(self, part):
        for folder, image, label in self.scored[part]:
            yield (
                self._image(folder, image),
                cv2.imread(str(folder / label), 0) if self.path.is_dir() else np.array(int(label)),
            )

    def decide(self, output):
        return (
            (output[0] > TEXT_THRESHOLD).astype(np.uint8) if self.name == "ppocr" else output.argmax(axis=0)
        )

    def _image(self, folder, name):
        image = cv2.imread(str(folder / name))
        image = (
            with_text(centre_crop(image, self.size), name)
            if self.name == "ppocr"
            else self._preprocessing.resize(image)
        )
        return self._preprocessing.normalize(image)


def with_text(image, seed):
    rng, image = np.random.default_rng(list(seed.encode())), image.copy()
    for row in rng.choice(np.arange(35, len(image), 45), 3, replace=False).tolist():
        word = "".join(rng.choice(list(string.ascii_letters + string.digits), rng.integers(4, 12)))
        colour = [0 if image[row - 20 : row].mean() > 128 else 255] * 3
        place = int(rng.integers(5, 120)), row
        cv2.putText(
            image, word, place, cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.6, 1.1), colour, 2, cv2.LINE_AA
        )
    return image


def with_scaled_channel(graph):
    """The same function, with one channel between two convolutions in the middle 1000 times as large."""
    from pdseg_quant.graph.fusion import fused_chains

    readers, pairs = graph.readers(), []
    for chain in fused_chains(graph).values():
        following = readers[chain[-1].name]
        if [node.op for node in (*chain, *following)] == ["conv", "batch_norm", "relu", "conv"]:
            pairs += [(chain[1], following[0])] if following[0].attrs["groups"] == 1 else []
    norm, reader = pairs[len(pairs) // 2]
    weights = {key: array.copy() for key, array in graph.weights.items()}
    channel = graph.param(norm, "scale").argmax()
    weights[norm.params["scale"]][channel] *= 1000
    weights[norm.params["offset"]][channel] *= 1000
    weights[reader.params["weight"]][:, channel] /= 1000
    return replace(graph, weights=weights)


def write(subject, graph, folder):
    from pdseg_quant.config.loading import with_overrides
    from pdseg_quant.deploy.folder import write_files
    from pdseg_quant.deploy.manifest import Manifest

    cfg = with_overrides(subject.cfg, {"FREEZE.FORMATS": "onnx"})
    write_files(graph, folder, Manifest.describing(graph, cfg))


def ours(subject, method, folder):
    from pdseg_quant.graph.freeze import freeze
    from pdseg_quant.methods.calibration import calibrate
    from pdseg_quant.methods.post_training import post_training
    from pdseg_quant.quant.placement import place_quantizers
    from pdseg_quant.quant.settings import QuantSettings

    graph = with_scaled_channel(subject.graph()) if method == "scaled" else subject.graph()
    if method != "float":
        bits = {"weight_bits": int(method[1]), "activation_bits": int(method[3])} if method[0] == "w" else {}
        graph = place_quantizers(graph, QuantSettings(**bits))
        batches = in_batches(subject.calibration_images(), subject.size)
        graph = calibrate(graph, batches) if method == "calibrated" else post_training(graph, batches)
    write(subject, freeze(graph), folder)


def brevitas(subject, method, folder):
    """4-bit weights in the layers where ours have them. Its activations stay in float, which favours it."""
    from pdseg_quant.graph.core import OUTPUT_CHANNEL_AXIS
    from pdseg_quant.graph.freeze import freeze
    from pdseg_quant.graph.shapes import infer_shapes
    from pdseg_quant.quant.layers import layer_widths
    from pdseg_quant.quant.settings import QuantSettings

    graph = freeze(subject.graph())
    widths = layer_widths(graph, QuantSettings(weight_bits=4, full_weight_range=True))
    nodes, weights = graph.by_name(), dict(graph.weights)
    for name in widths:  # each needs a bias to correct
        layer = nodes[name] = replace(nodes[name], params={"bias": f"{name}.bias", **nodes[name].params})
        channels = graph.param(layer, "weight").shape[OUTPUT_CHANNEL_AXIS[layer.op]]
        weights.setdefault(layer.params["bias"], np.zeros(channels, np.float32))
    graph = replace(graph, nodes=tuple(nodes.values()))
    bits = {name: each.weight for name, each in widths.items()}
    batch = {"image": np.stack(list(subject.calibration_images()))}
    Job(bits, graph.to_json(), infer_shapes(graph, subject.size), [], weights, batch).save(folder)
    script = Path(__file__).parent / "trainers" / "on_brevitas.py"
    subprocess.run([subject.pytorch, script, folder], check=True)
    write(subject, replace(graph, weights=weights | dict(np.load(folder / "rounded.npz"))), folder)


def onnx_runtime(subject, method, folder):
    import onnx
    from onnxruntime import quantization

    name = onnx.load(subject.float_file()).graph.input[0].name

    class Reader(quantization.CalibrationDataReader):
        feeds = ({name: image[None]} for image in subject.calibration_images())

        def get_next(self):
            return next(self.feeds, None)

    prepared, model = folder / "prepared.onnx", onnx.load(subject.float_file())
    if next(each.version for each in model.opset_import if not each.domain) < 13:  # no scales by channel
        model = onnx.version_converter.convert_version(model, 13)
    onnx.save(model, prepared)  # given in memory, a model with no initializers is left unoptimized
    quantization.quant_pre_process(prepared, prepared, skip_symbolic_shape=True)
    quantization.quantize_static(
        prepared,
        folder / "model.onnx",
        Reader(),
        per_channel=True,
        reduce_range=not this_cpu().vnni,  # or else its sums overflow
        activation_type=quantization.QuantType.QUInt8,
    )
    prepared.unlink()


def nncf(subject, method, folder):
    import nncf
    import openvino

    images = [image[None] for image in subject.calibration_images()]
    kind = nncf.ModelType.TRANSFORMER if subject.name == "vit" else None
    model = openvino.Core().read_model(subject.float_file())
    model.reshape(images[0].shape)
    fix = nncf.AdvancedQuantizationParameters(
        overflow_fix=None if this_cpu().vnni else nncf.OverflowFix.ENABLE
    )
    model = nncf.quantize(
        model, nncf.Dataset(images), subset_size=len(images), model_type=kind, advanced_parameters=fix
    )
    openvino.save_model(model, folder / "model.xml", compress_to_fp16=False)


PEERS = {"onnxruntime": onnx_runtime, "nncf": nncf, "brevitas": brevitas}


def make(subject, method, folder):
    """In a process of its own, so that the time and the memory are this method's, imports included."""
    PEERS.get(method, ours)(subject, method, folder)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN if method == "brevitas" else resource.RUSAGE_SELF)
    return {"seconds": usage.ru_utime + usage.ru_stime, "bytes": 1024 * usage.ru_maxrss}


def runner(file):
    if file.suffix == ".xml":
        import openvino

        model = openvino.Core().compile_model(
            file, "CPU", {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
        )
        return lambda image: model(image[None])[0][0]
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)
    return lambda image: session.run(None, {session.get_inputs()[0].name: image[None]})[0][0]


def measure(subject, method, part):
    folder = subject.folder / method
    folder.mkdir(parents=True, exist_ok=True)
    if (method != "float" or subject.path.is_dir()) and not (folder / "cost.json").exists():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            (folder / "cost.json").write_text(
                json.dumps(process.submit(make, subject, method, folder).result())
            )
    file = folder / ("model.xml" if method == "nncf" else "model.onnx")
    run, outputs, decisions, labels = runner(subject.float_file() if method == "float" else file), [], [], []
    for image, label in subject.samples(part):
        output = run(image)
        if subject.name == "ppocr" and method not in ("float", *PEERS):  # the reader left its sigmoid off
            output = (1 + np.tanh(output / 2)) / 2
        outputs.append(output[:, ::4, ::4].copy() if output.ndim == 3 else output)
        decisions.append(subject.decide(output).astype(np.int16))
        labels.append(label)
    np.savez(subject.results(method, part), outputs=outputs, decisions=decisions, labels=labels)


def figures(subject, method):
    """Score, agreement with float, and the output's RMS error over its deviation: each with its resamples."""
    own, exact = (subject.all_results(each) for each in (method, "float"))
    text = subject.name == "ppocr"  # it has no labels, so its masks are scored against the float file's
    pairs = zip(exact["decisions" if text else "labels"], own["decisions"], strict=True)
    counts = [hits_and_chances(*pair, 2 if text else subject.cfg.DATASET.NUM_CLASSES) for pair in pairs]
    ones = np.ones((len(counts), 1))
    agreement, error = (
        scores_of(np.stack([values.reshape(len(ones), -1).mean(axis=1, keepdims=True), ones], axis=1))
        for values in (
            own["decisions"] == exact["decisions"],
            (own["outputs"] - exact["outputs"]) ** 2 / exact["outputs"].var(),
        )
    )
    return scores_of(np.array(counts, float)), agreement, 10 * np.sqrt(error)


def table_lines(subject):
    done = [method for method in METHODS if all(subject.results(method, p).exists() for p in subject.scored)]
    found = {method: figures(subject, method) for method in done}
    yield [subject.name, "float", f"{found.pop('float')[0][0]:.2f}"]
    for method, (score, agreement, error) in found.items():
        cost = json.loads((subject.folder / method / "cost.json").read_text())
        ours = found.get("w4a8" if method == "brevitas" else "w8a8") if method in PEERS else None
        yield [
            "",
            method,
            f"{score[0]:.2f}",
            interval(score - figures(subject, "float")[0]),
            f"{agreement[0]:.2f}",
            interval(agreement - ours[1]) if ours else "",
            f"{error[0]:.2f}",
            interval(error - ours[2]) if ours else "",
            f"{cost['seconds']:.0f}",
            f"{cost['bytes'] / 1e9:.1f}",
        ]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+", metavar="NAME=PATH")
    parser.add_argument("--camvid", type=Path, default=Path("dataset/camvid"))
    parser.add_argument("--imagenet", type=Path, default=Path("dataset/imagenet"))
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=METHODS[:7])
    parser.add_argument("--pytorch", metavar="PYTHON")
    parser.add_argument("--batches", type=int, default=8, help="as QUANT.CALIBRATION_BATCHES")
    parser.add_argument(
        "--seed", type=int, default=0, help="picks the calibration images; give each an --out"
    )
    parser.add_argument("--more_imagenet", type=Path, metavar="LIST", help="of images and their classes")
    parser.add_argument("--out", type=Path, default=Path("output/post_training"))
    args = parser.parse_args()
    if "brevitas" in args.methods and not args.pytorch:
        parser.error("--methods brevitas needs --pytorch")
    subjects = [Subject(*each.split("=", 1), args) for each in args.models]
    for subject in subjects:
        for method, part in itertools.product(["float", *args.methods], subject.scored):
            if not subject.results(method, part).exists():
                measure(subject, method, part)
    headers = [
        "Model",
        "Method",
        "Score",
        "From float (95%)",
        "Agreement",
        "From ours",
        "Error %",
        "From ours",
    ]
    lines = [line for subject in subjects for line in table_lines(subject)]
    print(tabulate(lines, [*headers, "CPU seconds", "GB"], "github", disable_numparse=True))


if __name__ == "__main__":
    main()
