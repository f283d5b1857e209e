"""Run the exported model in this folder, with the preprocessing that its deploy.yaml states.

    python predict.py IMAGE OUT.png     segmentation: each pixel's grey level is its class
    python predict.py IMAGE             a classifier: prints the top classes. IMAGE may be a video
    python predict.py IMAGE OUT.npy     an embedding. OUT.npz takes every output of any other model

It needs NumPy, OpenCV, PyYAML and the runtime, and not pdseg-quant. Copy from it freely.
"""

from __future__ import annotations

import argparse
import itertools  # for segmentation
import math  # for segmentation
import os  # for onnxruntime, openvino, litert
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml

Array = np.ndarray
Settings = dict[str, Any]
Run = Callable[[Array], list[Array]]


# Runtimes. Each gives a function from one batch to all of the file's outputs.


def open_onnx(folder: Path, settings: Settings, name: str = "model.onnx") -> Run:  # for onnxruntime
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    if name != "model.onnx":  # TensorRT's file, with each rounding computed as it is written
        options.add_session_config_entry("session.disable_quant_qdq", "1")
    elif settings.get("TARGET", "x86") != "x86":  # full-range weights would overflow on x86 without VNNI
        options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(folder / name, options, ["CPUExecutionProvider"])
    return lambda batch: session.run(None, {session.get_inputs()[0].name: batch})


def open_tensorrt(folder: Path, settings: Settings) -> Run:  # for tensorrt
    return open_onnx(folder, settings, "model.tensorrt.onnx")


def open_openvino(folder: Path, settings: Settings) -> Run:  # for openvino
    os.environ["CI"] = "true"  # or else the import sends a usage event
    import openvino

    core, compiled = openvino.Core(), {}

    def run(batch: Array) -> list[Array]:
        if batch.shape not in compiled:
            model = core.read_model(folder / "model.xml")
            model.reshape(list(batch.shape))
            compiled[batch.shape] = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        return list(compiled[batch.shape](batch).to_tuple())

    return run


def open_mnn(folder: Path, settings: Settings) -> Run:  # for mnn
    from MNN import expr, nn

    output = "predicted_labels" if settings["END_TO_END"] else "predicted_scores"
    precise = expr.PrecisionMode.High
    module = nn.load_module_from_file(str(folder / "model.mnn"), ["image"], [output], precision_mode=precise)

    def run(batch: Array) -> list[Array]:
        image = expr.const(
            batch, list(batch.shape), expr.NCHW, expr.uint8 if batch.dtype == "B" else expr.float
        )
        results = [expr.convert(result, expr.NCHW) for result in module.forward([image])]
        return [np.array(result.read()) for result in results]

    return run


def open_paddle(folder: Path, settings: Settings) -> Run:  # for paddle
    from paddle import inference

    config, path = inference.Config(), folder / settings["MODEL_FILENAME"]
    if config.onednn_enabled():
        config.enable_onednn()
        path = next(filter(Path.exists, [path.with_name(f"{path.name}.onednn")]), path)
    program, weights = path.read_bytes(), (folder / settings["PARAMS_FILENAME"]).read_bytes()
    config.set_model_buffer(program, len(program), weights, len(weights))
    config.disable_glog_info()
    predictor = inference.create_predictor(config)

    def run(batch: Array) -> list[Array]:
        predictor.get_input_handle("image").copy_from_cpu(batch)
        predictor.run()
        return [predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()]

    return run


def open_litert(folder: Path, settings: Settings) -> Run:  # for litert
    """The file takes one NHWC image. Integers stand for scale * (integer - zero point)."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(folder / "model.tflite"), num_threads=os.cpu_count())
    interpreter.allocate_tensors()
    (source,) = interpreter.get_input_details()

    def real(port: dict[str, Any]) -> Array:
        stored, (scale, zero) = interpreter.get_tensor(port["index"]), np.array(port["quantization"], "f")
        return (stored - zero) * scale if scale else stored

    def run(image: Array) -> list[Array]:
        if source["dtype"] == np.int8:
            scale, zero = np.array(source["quantization"], "f")
            image = (np.rint(image / scale) + zero).clip(-128, 127)
        interpreter.set_tensor(source["index"], image.astype(source["dtype"]))
        interpreter.invoke()
        return [real(port) for port in interpreter.get_output_details()]

    return run


# Reading


def read_image(path: Path, settings: Settings) -> Array:
    """Height, width and channels: uint8 in OpenCV's order, or float32 bands in the file's."""
    kind, data = settings["IMAGE_TYPE"], np.fromfile(path, np.uint8)
    if kind == "bands" and path.suffix.lower() in (".tif", ".tiff"):  # for bands
        return read_bands(path, settings)
    flags = cv2.IMREAD_UNCHANGED if kind in ("rgba", "bands") else cv2.IMREAD_COLOR
    if not data.size or (image := cv2.imdecode(data, flags)) is None:
        raise ValueError(f"{path} is not a picture that OpenCV can read.")
    if kind == "bands":  # for bands
        image = np.atleast_3d(image).astype(np.float32)
        return image[..., [2, 1, 0, 3][: image.shape[2]]] if image.shape[2] > 2 else image
    if kind in ("gray", "mono"):  # for grey
        grey = (image @ np.array([7471, 38470, 19595], np.int32) + 0x8000) >> 16  # as Pillow rounds
        return np.dstack([grey.astype(np.uint8)] * len(settings["MEAN"]))
    return np.atleast_3d(image if image.dtype == np.uint8 else (image >> 8).astype(np.uint8))


def read_bands(path: Path, settings: Settings) -> Array:  # for bands
    import tifffile  # OpenCV reads no more than four bands

    with tifffile.TiffFile(path) as tiff:
        series, no_data = tiff.series[0], tiff.pages.first.tags.valueof("GDAL_NODATA")
        stored, axes = series.asarray(), series.axes
    last = axes.endswith("S") or stored.ndim == 2 or len(stored) != len(settings["MEAN"])
    image = (np.atleast_3d(stored) if last else np.moveaxis(stored, 0, 2)).astype(np.float32)
    if no_data and stored.itemsize > 1 and (missing := float(no_data.replace(",", "."))):
        image[image == np.float32(missing)] = np.nan
    return image


def read_clip(path: Path, settings: Settings) -> list[Array]:  # for video
    """The middle frame of each of NUM_SEGMENTS equal parts, of a video or of a folder of pictures."""

    def chosen(count: int) -> list[int]:
        if not count:
            raise ValueError(f"{path} holds no frames.")
        parts = settings["NUM_SEGMENTS"]
        return [(part * count + count // 2) // parts for part in range(parts)]

    if path.is_dir():
        pictures = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".webp", ".gif")
        files = [file for file in path.iterdir() if file.suffix.lower() in pictures and file.name[0] != "."]
        files.sort(key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(20), file.name))
        return [read_image(files[number], settings) for number in chosen(len(files))]
    counted, video = (cv2.VideoCapture(str(path.resolve(strict=True))) for _ in range(2))
    numbers = chosen(sum(1 for _ in iter(counted.grab, False)))
    frames = {n: video.retrieve()[1] for n in range(numbers[-1] + 1) if video.grab() and n in numbers}
    if settings["IMAGE_TYPE"] in ("gray", "mono"):
        channels = len(settings["MEAN"])
        frames = {n: np.dstack([cv2.cvtColor(x, cv2.COLOR_BGR2GRAY)] * channels) for n, x in frames.items()}
    return [frames[number] for number in numbers]


# Resizing. A size is (width, height).


def size_of(image: Array) -> tuple[int, int]:
    return image.shape[1], image.shape[0]


def scaled(size: Any, factor: float) -> tuple[int, int]:
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


def resize(image: Array, size: Any, method: int = cv2.INTER_LINEAR) -> Array:
    if size_of(image) == tuple(size):
        return image
    groups = (image[..., at : at + 4] for at in range(0, image.shape[2], 4))
    return np.dstack([cv2.resize(group, tuple(size), interpolation=method) for group in groups])


def pad(image: Array, size: Any, colour: Any) -> Array:
    """To the right and below, up to at least `size`."""
    height, width, channels = image.shape
    padded = np.full((max(size[1], height), max(size[0], width), channels), colour, image.dtype)
    padded[:height, :width] = image
    return padded


def paddleseg_size(size: Any, step: Settings) -> Any:  # for paddleseg
    """The size after one of PaddleSeg 2.x's transforms."""
    if "long_size" in step:
        return scaled(size, step["long_size"] / max(size))
    if "short_size" in step:
        return scaled(
            size, min(step["short_size"], int(step["max_size"] / max(size) * min(size))) / min(size)
        )
    if "max_long" in step:
        longest = max(min(max(size), step["max_long"] or max(size)), step["min_long"] or 1)
        return scaled(size, longest / max(size))
    if ratio := step.get("aspect_ratio"):
        return max(size[0], int(size[1] * ratio)), max(size[1], int(size[0] / ratio))
    target, unit = step["target_size"], step.get("size_divisor") or 1
    if step.get("keep_ratio"):
        target = scaled(size, min(max(target) / max(size), min(target) / min(size)))
    return [math.ceil(side / unit) * unit for side in target]


class Model:
    """`Model(folder).predict(path)` gives what pdseg-quant's `Predictor` gives."""

    def __init__(self, folder: Path, runtime: str | None = None) -> None:
        self.settings = settings = yaml.safe_load((folder / "deploy.yaml").read_bytes())["DEPLOY"]
        formats = settings["FORMATS"]
        self.runtime = runtime or ("onnx" if "onnx" in formats else formats[0])
        if self.runtime not in formats:
            raise ValueError(f"This folder has no file for {runtime}. Choose {' or '.join(formats)}.")
        self.run = globals()[f"open_{self.runtime}"](folder, settings)
        self.size = tuple(map(int, re.findall(r"\d+", str(settings["EVAL_CROP_SIZE"]))))
        self.bands, self.order = settings["IMAGE_TYPE"] == "bands", -1 if settings["TO_RGB"] else 1
        mean = settings["MEAN"]
        self.colour = mean if self.bands else [round(255 * value) for value in mean[:: self.order]]
        # After `quantize`, some files have the input and outputs of the file that they replace.
        self.source = settings.get("INTERFACE") or {}
        if self.runtime in ("paddle", "mnn", "litert") and self.source.get("MEANING") != "values":
            self.source = {}

    def predict(self, path: Path) -> Any:
        settings, task = self.settings, self.settings["TASK"]
        if task == "video":  # for video
            return self.top_classes([self.checked(path, frame) for frame in read_clip(path, settings)])
        image = self.checked(path, read_image(path, settings))
        if task == "segmentation":  # for segmentation
            return self.mask(image)
        if task == "raw":  # for raw
            ports = zip(self.source["OUTPUTS"], self.outputs(self.cropped(image)), strict=True)
            return {port["NAME"]: output.astype(port["TYPE"]) for port, output in ports}
        if task == "retrieval":  # for retrieval
            vector = self.scores(self.cropped(image)).ravel()
            return vector / (np.linalg.norm(vector) or 1) if settings["NORMALIZE_EMBEDDINGS"] else vector
        return self.top_classes([image])  # for classification

    def checked(self, path: Path, image: Array) -> Array:
        if (channels := image.shape[2]) != len(self.colour):
            raise ValueError(f"{path} has {channels} channels, and the model takes {len(self.colour)}.")
        if self.bands:  # for bands
            return np.where(np.isfinite(image), image, np.array(self.colour, "f"))
        return image

    def cropped(self, image: Array) -> Array:  # for classification, video, retrieval, raw
        return pad(self.resized(image)[: self.size[1], : self.size[0]], self.size, self.colour)

    def top_classes(self, frames: list[Array]) -> list[tuple[int, str, float]]:  # for classification, video
        scores = np.mean([self.scores(self.cropped(frame)).ravel() for frame in frames], axis=0)
        shares = np.exp(scores - scores.max()) / np.exp(scores - scores.max()).sum()
        if self.source.get("MEANING") == "multi_label":  # for source
            shares = (1 + np.tanh(scores / 2)) / 2
        count = 1 if self.source.get("MEANING") == "labels" else 5
        best = np.argsort(-scores, kind="stable")[:count].tolist()
        names = dict(enumerate(self.settings["CLASS_NAMES"]))
        return [(label, names.get(label, str(label)), float(shares[label])) for label in best]

    def resized(self, image: Array) -> Array:
        settings, size, method = self.settings, size_of(image), self.settings["AUG_METHOD"]
        if method == "stepscaling":
            return image
        if method == "unpadding":
            return resize(image, settings["FIX_RESIZE_SIZE"])
        if method == "rangescaling":
            return resize(image, scaled(size, settings["INF_RESIZE_VALUE"] / max(size)))
        largest = min(size[0] / self.size[0], size[1] / self.size[1])
        across, down = scaled(self.size, settings["CROP_RATIO"] * largest)
        centre = image[(size[1] - down) // 2 :, (size[0] - across) // 2 :][:down, :across]
        shrinks = self.size[0] < across and self.size[1] < down
        return resize(centre, self.size, cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)

    def outputs(self, image: Array) -> list[Array]:
        """The file's outputs, for an image of a size that it takes."""
        settings, batch = self.settings, image[None, ..., :: self.order]
        if settings["END_TO_END"]:  # for end_to_end
            return self.run(np.ascontiguousarray(batch.round().clip(0, 255), np.uint8))
        batch = ((batch if self.bands else batch / 255) - settings["MEAN"]) / settings["STD"]
        if self.runtime == "litert":  # for litert
            return self.run(np.ascontiguousarray(batch, np.float32))
        batch = batch if self.source.get("LAYOUT") == "NHWC" else batch.transpose(0, 3, 1, 2)
        count = self.source and self.source["INPUT"]["SHAPE"][0]
        count = count if isinstance(count, int) else 1  # some files take only a fixed batch
        outputs = self.run(np.ascontiguousarray(batch.repeat(count, 0), np.float32))
        return [x[: max(len(x) // count, 1)] for x in map(np.atleast_1d, outputs)] if count > 1 else outputs

    def scores(self, image: Array) -> Array:
        """Logits or an embedding, with the classes on the last axis."""
        settings, output = self.settings, self.outputs(image)[0]
        meaning, axis = self.source.get("MEANING", "scores"), self.source.get("CLASS_AXIS")
        if meaning == "values":
            return output
        if not self.source:
            ending = (settings.get("OUTPUT_OP") or "softmax") if self.runtime == "paddle" else "none"
            if settings["END_TO_END"] or ending == "argmax":
                meaning = "labels"
            else:
                axis = -1 if self.runtime == "litert" else 1
                softmax = settings["PROBABILITIES"] or (
                    ending == "softmax" and settings["TASK"] != "retrieval"
                )
                meaning = "softmax" if softmax else "scores"
        scores = (output[..., None] if axis is None else np.moveaxis(output, axis, -1))[0]
        if meaning == "labels":
            scores = scores == np.arange(settings["NUM_CLASSES"])
        scores = scores.astype(np.float32)
        is_mask = self.source and settings["TASK"] == "segmentation"  # for source
        if is_mask and size_of(scores) != size_of(image):  # for source
            down, across = map(upsampling, scores.shape[:2], image.shape[:2])
            scores = (down @ scores.transpose(2, 0, 1) @ across.T).transpose(1, 2, 0)
        if meaning in ("sigmoid", "multi_label"):
            scores = log(scores) - log(1 - scores)
        elif meaning == "softmax" or (meaning == "labels" and self.source):
            scores = log(scores)
        single = self.source and scores.shape[-1] == 1
        return np.concatenate([np.zeros_like(scores), scores], -1) if single else scores

    def mask(self, image: Array) -> Array:  # for segmentation
        tile = self.settings["TILE_SIZE"]
        if self.settings.get("PROTOCOL") and not tile:  # for paddleseg
            return self.as_paddleseg(image, self.settings["PROTOCOL"]).argmax(2).astype(np.uint8)
        scores = self.tiled(image if tile else self.resized(image))
        return cv2.resize(scores.argmax(2).astype(np.uint8), size_of(image), interpolation=cv2.INTER_NEAREST)

    def whole(self, image: Array, least: Any) -> Array:  # for segmentation
        """One run, on the image padded to `least` and on to a size that the network takes."""
        needed, steps = np.maximum(size_of(image), least), self.settings["SIZE_MULTIPLE"] or 1
        padded = pad(image, needed + (self.size - needed) % steps, self.colour)
        return self.scores(padded)[: image.shape[0], : image.shape[1]]

    def tiled(self, image: Array) -> Array:  # for segmentation
        """Tiles are spread evenly, and each counts less towards its edges."""
        tile = self.size if self.settings["FIXED_SIZE"] else self.settings["TILE_SIZE"]
        if not tile or (np.array(size_of(image)) <= tile).all():
            return self.whole(image, tile or self.size)
        windows, trust = [], []
        for length, side in zip(image.shape[:2], tile[::-1], strict=True):
            slack, stride = max(length - side, 0), max(1, int(side * (1 - self.settings["TILE_OVERLAP"])))
            starts = np.linspace(0, slack, math.ceil(slack / stride) + 1)
            windows.append([slice(round(start), round(start) + side) for start in starts])
            rising = np.arange(1, min(side, length) + 1, dtype=np.float32)
            trust.append(np.minimum(rising, rising[::-1]))
        return self.blended(image, windows, lambda part: self.whole(part, tile), np.outer(*trust)[..., None])

    def blended(self, image: Array, windows: Any, scores_of: Any, weight: Any) -> Array:  # for segmentation
        sums = np.zeros((*image.shape[:2], self.settings["NUM_CLASSES"]), np.float32)
        weights = np.zeros((*image.shape[:2], 1), np.float32)
        for window in itertools.product(*windows):
            sums[window] += scores_of(image[window]) * weight
            weights[window] += weight
        return np.divide(sums, weights, out=sums)

    def as_paddleseg(self, image: Array, protocol: Settings) -> Array:  # for paddleseg
        """PaddleSeg 2.x's evaluation: its transforms, scales, flips and sliding windows, and the way back."""
        if protocol["transforms"] or protocol["scales"] != [1]:
            image = image.astype(np.float32)
        undo = []
        for step in protocol["transforms"]:
            size, pads = paddleseg_size(size_of(image), step), "Padding" in step["type"]
            undo.append((pads, size_of(image)))
            if pads:
                value = step["im_padding_value"]
                image = pad(image, size, self.colour if value is None else value)
            else:
                image = resize(image, size, getattr(cv2, f"INTER_{step.get('interp', 'linear').upper()}"))
        flips = ((1, -1) if protocol[f"flip_{way}"] else (1,) for way in ("vertical", "horizontal"))
        runs = []
        for scale, down, across in itertools.product(protocol["scales"], *flips):
            seen = resize(image, [max(int(side * scale + 0.5), 1) for side in size_of(image)])
            runs.append(resize(self.slid(seen[::down, ::across], protocol)[::down, ::across], size_of(image)))
        scores = np.mean(runs, axis=0)
        for pads, (width, height) in undo[::-1]:
            scores = scores[:height, :width] if pads else resize(scores, (width, height))
        return scores

    def slid(self, image: Array, protocol: Settings) -> Array:  # for paddleseg
        def unpadded(part: Array) -> Array:
            return self.tiled(part) if self.settings["FIXED_SIZE"] else self.whole(part, (1, 1))

        if not protocol["crop_size"]:
            return unpadded(image)
        windows = []
        for length, side, stride in zip(
            size_of(image), protocol["crop_size"], protocol["stride"], strict=True
        ):
            slack = max(length - side, 0)
            windows.append([slice(at, at + side) for at in (*range(0, slack, stride), slack)])
        return self.blended(image, windows[::-1], unpadded, 1)


def upsampling(before: int, after: int) -> Array:  # for source
    """The matrix of a bilinear resize with aligned corners."""
    places = np.arange(after)[:, None] * (before - 1) / max(after - 1, 1)
    return np.maximum(0, 1 - np.abs(places - np.arange(before))).astype(np.float32)


def log(shares: Array) -> Array:
    return np.log(np.maximum(shares, np.finfo(np.float32).tiny))


def save(result: Any, out: Path | None) -> None:
    if isinstance(result, list):  # for classification, video
        text = "".join(f"{label}\t{name}\t{probability:.6f}\n" for label, name, probability in result)
        out.write_text(text, encoding="utf-8") if out else print(text, end="")
        return
    suffix = ".npz" if isinstance(result, dict) else ".png" if result.ndim == 2 else ".npy"
    if out is None or out.suffix.lower() != suffix:
        raise ValueError(f"Name a file for the result, such as OUT{suffix}.")
    with out.open("wb") as file:
        if suffix == ".png":
            file.write(cv2.imencode(suffix, result)[1].tobytes())
        else:
            np.savez(file, **result) if suffix == ".npz" else np.save(file, result)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("image", type=Path, metavar="IMAGE")
    parser.add_argument("out", type=Path, metavar="OUT", nargs="?")
    parser.add_argument("--runtime", help="one of deploy.yaml's FORMATS (default: onnx, or else the first)")
    args = parser.parse_args()
    try:
        if args.out and args.out.exists() and args.out.samefile(args.image):
            raise ValueError(f"{args.out} is the image itself. Name another file for the result.")
        save(Model(Path(__file__).resolve().parent, args.runtime).predict(args.image), args.out)
    except ModuleNotFoundError as error:
        sys.exit(f"The package {error.name} is missing. Install it, or choose another --runtime.")
    except (OSError, ValueError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
