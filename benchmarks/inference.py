"""Speed and score of the float file, our int8 file, and the int8 file of each runtime's own quantizer.

    python benchmarks/inference.py --data dataset/camvid output/*/quant/best_model \\
        efficientnet_lite0.onnx@224x224 ppocr_v4_det.onnx@480x352 ppocr_mobile_v2_cls.onnx@192x48 \\
        lraspp.onnx@480x352 segformer_b0.onnx@480x352

A QAT checkpoint is scored and timed beside the float model that it started from. A model file, with the size
to run it at, is only timed, and quantized on the images under --data. So is every network for LiteRT, which
has a Target of its own. The runtimes' own quantizers (onnxruntime.quantization, NNCF) get the same float file
that is timed. A runtime's files take turns in one timing loop. They are kept in --out, so `--seconds 0` can
write and score them ahead of a quiet moment. Needs the dependency group `benchmarks`.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import logging
import os
import re
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np
from tabulate import tabulate

from pdseg_quant.config import Config
from pdseg_quant.config.keys.shipping import ALL_FORMATS
from pdseg_quant.config.loading import load_config, with_overrides
from pdseg_quant.data.lists import list_path
from pdseg_quant.data.preprocessing import Preprocessing, Size
from pdseg_quant.data.samples import eval_splits
from pdseg_quant.deploy.folder import write_files
from pdseg_quant.deploy.machine import this_cpu
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.runtimes import runtimes_for
from pdseg_quant.deploy.runtimes.base import Runtime
from pdseg_quant.deploy.samples import VerificationSamples
from pdseg_quant.deploy.timing import interleaved_latencies
from pdseg_quant.deploy.verification import Verifier
from pdseg_quant.engine.checkpoint import load_checkpoint
from pdseg_quant.graph.core import INPUT, Graph
from pdseg_quant.graph.freeze import freeze
from pdseg_quant.graph.shapes import infer_shapes
from pdseg_quant.importing.files import read_model_file
from pdseg_quant.methods.post_training import post_training
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings
from pdseg_quant.tasks.predictions import network_input
from pdseg_quant.tasks.registry import task_for
from pdseg_quant.workflows.loading import float_origin, load_trained

THREADS = (1, 2)
RUNNING_HERE = [name for name in ALL_FORMATS if name != "tensorrt"]
PROFILED_RUNS = 5
SETTLE_SECONDS = 0.06  # ONNX Runtime's and oneDNN's threads spin for a while after a run


@dataclass
class File:
    runtime: Runtime
    score: float | None = None
    agreement: float | None = None
    ms: dict[int, float] = field(default_factory=dict)  # by threads
    outside: float | None = None  # the share of its time that is not in integer kernels


Files = dict[tuple[str, str], File]  # by format, and by kind: float, default (float), ours or theirs


@dataclass
class Network:
    name: str
    in_float: Graph
    trained: Graph
    cfg: Config
    batches: list[np.ndarray]  # to calibrate on
    labelled: bool


def onnx_runtime_quantizer(source: Runtime, target: Runtime, batches: list[np.ndarray], vnni: bool) -> None:
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        feeds = iter([{INPUT: batch} for batch in batches])

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(self.feeds, None)

    prepared = target.folder / "prepared.onnx"
    quantization.quant_pre_process(source.files[0], prepared, skip_symbolic_shape=True)
    quantization.quantize_static(
        prepared,
        target.files[0],
        Reader(),
        per_channel=True,
        reduce_range=not vnni,
        activation_type=quantization.QuantType.QUInt8,  # its default, int8, is much slower on x86
    )


def nncf_quantizer(source: Runtime, target: Runtime, batches: list[np.ndarray], vnni: bool) -> None:
    os.environ["NNCF_CI"] = "1"  # or else it sends usage events
    import nncf
    import openvino

    model = nncf.quantize(
        openvino.Core().read_model(source.files[0]), nncf.Dataset(batches), subset_size=len(batches)
    )
    openvino.save_model(model, target.files[0], compress_to_fp16=False)


QUANTIZERS: dict[str, Callable[[Runtime, Runtime, list[np.ndarray], bool], None]] = {
    "onnx": onnx_runtime_quantizer,
    "openvino": nncf_quantizer,
}


def onnx_runtime_steps(runtime: Runtime, batch: np.ndarray) -> Iterator[tuple[float, bool]]:
    """Each step's time, and whether it computes on integers alone."""
    from pdseg_quant.graph.ort import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.enable_profiling = 1, True
    options.profile_file_prefix = str(runtime.folder / "profile")
    session = onnxruntime.InferenceSession(runtime.files[0], options)
    for _ in range(PROFILED_RUNS):
        session.run(None, {INPUT: batch})
    for event in json.loads(Path(session.end_profiling()).read_text()):
        if event["name"].endswith("_kernel_time"):
            facts = event["args"]
            on_bytes = "uint8" in facts["input_type_shape"][0] and facts["op_name"] != "DequantizeLinear"
            yield event["dur"], on_bytes


def openvino_steps(runtime: Runtime, batch: np.ndarray) -> Iterator[tuple[float, bool]]:
    import openvino

    settings = {"INFERENCE_NUM_THREADS": 1, "PERF_COUNT": True}
    request = openvino.Core().compile_model(runtime.files[0], "CPU", settings).create_infer_request()
    for _ in range(PROFILED_RUNS):
        request.infer(batch)
    for step in request.profiling_info:
        yield step.real_time.total_seconds(), step.exec_type.endswith("I8")


def mnn_milliseconds(runtime: Runtime, batch: np.ndarray) -> Counter[str]:
    """By kind of step."""
    import MNN

    interpreter = MNN.Interpreter(str(runtime.files[0]))
    session = interpreter.createSession({"numThread": 1, "precision": "high"})
    interpreter.resizeTensor(interpreter.getSessionInput(session), batch.shape)
    interpreter.resizeSession(session)
    interpreter.runSession(session)
    taken: Counter[str] = Counter()

    def clock(sign: int) -> Callable[..., bool]:
        def note(tensors: object, step: MNN.OpInfo) -> bool:
            taken[step.getType()] += sign * 1000 * time.process_time()
            return True

        return note

    interpreter.runSessionWithCallBackInfo(session, clock(-1), clock(1))
    return taken


PROFILERS = {"onnx": onnx_runtime_steps, "openvino": openvino_steps}


def calibration_batches(cfg: Config, manifest: Manifest, count: int) -> list[np.ndarray]:
    """Training images or clips, prepared as for evaluation."""
    listed = str(list_path(cfg.DATASET, "train"))
    overrides = {f"DATASET.{split.upper()}_FILE_LIST": listed for split in eval_splits(cfg)}
    cfg = with_overrides(cfg, overrides | {"FREEZE.VERIFY_IMAGES": count})
    return [
        manifest.file_input(network_input([s["image"]], manifest.preprocessing))
        for s in VerificationSamples(cfg, manifest)
    ]


def from_checkpoint(path: Path, args: argparse.Namespace) -> Network:
    overrides = {
        "TEST.TEST_MODEL": str(path),
        "FREEZE.END_TO_END": False,
        "FREEZE.VERIFY_IMAGES": args.images,
    }
    overrides |= {"DATASET.DATA_DIR": args.data} if args.data else {}
    cfg, checkpoint = load_trained(with_overrides(load_checkpoint(path).cfg, overrides))
    if (origin := float_origin(checkpoint)) is None:
        sys.exit(f"{path} is not a QAT checkpoint whose float checkpoint is still there.")
    in_float, trained = map(task_for(cfg).prediction_graph, (origin, checkpoint.graph))
    batches = calibration_batches(cfg, Manifest.describing(freeze(trained), cfg), args.calibration_images)
    return Network(cfg.RECIPE or str(path), in_float, trained, cfg, batches, labelled=True)


def from_model_file(path: Path, size: Size, args: argparse.Namespace) -> Network:
    graph = read_model_file(path, size)
    shape = infer_shapes(graph, size)[graph.outputs[0]]
    task = "segmentation" if len(shape) == 4 else "classification"
    sizes = dict.fromkeys(("TRAIN_CROP_SIZE", "EVAL_CROP_SIZE"), size)
    cfg = load_config(None, {"TASK": task, "DATASET.NUM_CLASSES": max(shape[1], 2), **sizes})
    found = sorted(Path(args.data).rglob("*.jpg")) if args.data else []
    if not found:
        sys.exit(f"{path} needs JPEG images under --data to be calibrated on.")
    images = (cv2.resize(cv2.imread(str(each)), size) for each in found[: args.calibration_images])
    batches = [Preprocessing.from_config(cfg).normalize_batch(image[None]) for image in images]
    return Network(path.stem, graph, quantized(graph, "x86", batches), cfg, batches, labelled=False)


def quantized(graph: Graph, target: str, batches: list[np.ndarray]) -> Graph:
    """As `quantize` would do it, since equalization can add nodes that take time."""
    settings = QuantSettings(target_name=target)
    return post_training(
        place_quantizers(graph, settings), batches, full_integer=settings.target.full_integer
    )


def write_all(network: Network, formats: list[str], scratch: Path) -> Files:
    files: Files = {}
    for name in formats:
        own = quantized(network.in_float, name, network.batches) if name == "litert" else network.trained
        for kind, graph in (("float", freeze(network.in_float)), ("ours", freeze(own))):
            (folder := scratch / name / kind).mkdir(parents=True, exist_ok=True)
            manifest = replace(Manifest.describing(graph, network.cfg), formats=[name])
            files[name, kind] = File(write_files(graph, folder, manifest)[name][0])
            manifest.write(folder, folder)
        if name in QUANTIZERS:
            (folder := scratch / name / "theirs").mkdir(exist_ok=True)
            manifest.write(folder, folder)
            files[name, "theirs"] = File(runtimes_for(name, folder, manifest)[0])
            with contextlib.redirect_stdout(sys.stderr):
                source, target = (files[name, kind].runtime for kind in ("float", "theirs"))
                QUANTIZERS[name](source, target, network.batches, this_cpu().vnni)
    return files


def score(network: Network, files: Files) -> float | None:
    """Score the files, and return the trained model's score. Float files differ by rounding alone."""
    first = next(iter(files.values()))
    scored = [first, *(file for (name, kind), file in files.items() if kind != "float" and name != "litert")]
    manifest = Manifest.describing(freeze(network.trained), network.cfg)
    verifier = Verifier(network.trained, manifest, network.cfg)
    results = verifier.measure([file.runtime for file in scored], VerificationSamples(network.cfg, manifest))
    for file, result in zip(scored, results, strict=True):
        file.score, file.agreement = result.score, result.agreement
    return verifier.model.score


def prepare(source: str, folder: Path, args: argparse.Namespace) -> None:
    if sized := re.fullmatch(r"(.+)@(\d+)x(\d+)", source):
        network = from_model_file(Path(sized[1]), (int(sized[2]), int(sized[3])), args)
    else:
        network = from_checkpoint(Path(source), args)
    files = write_all(network, args.formats, folder)
    simulated = score(network, files) if network.labelled else None
    np.save(folder / "batch.npy", network.batches[0])
    scores = [(*key, file.score, file.agreement) for key, file in files.items()]
    (folder / "scores.json").write_text(json.dumps([network.name, simulated, scores]))


def measure(folder: Path, args: argparse.Namespace) -> tuple[str, float | None, Files]:
    title, simulated, scores = json.loads((folder / "scores.json").read_text())
    files, batch = {}, np.load(folder / "batch.npy")
    for name, kind, *figures in scores:
        if name in args.formats:
            own = folder / name / kind
            files[name, kind] = File(runtimes_for(name, own, Manifest.read(own))[0], *figures)
    for name in args.formats:
        for threads in args.threads:
            runs = {kind: file.runtime.load(threads) for (own, kind), file in files.items() if own == name}
            runs.pop("default", None)
            if default := files[name, "float"].runtime.load_in_default_precision(threads):
                files.setdefault((name, "default"), File(files[name, "float"].runtime))
                runs["default"] = default[1]
            pause = SETTLE_SECONDS * (threads > 1)
            latencies = interleaved_latencies([*runs.values()], batch, args.seconds, 1000, pause)
            for kind, latency in zip(runs, latencies, strict=True):
                files[name, kind].ms[threads] = latency
        if name in PROFILERS:
            times, integer = np.transpose(list(PROFILERS[name](files[name, "ours"].runtime, batch)))
            files[name, "ours"].outside = 1 - times @ integer / times.sum()
    for kind in ("float", "ours") if "mnn" in args.formats else ():
        steps = mnn_milliseconds(files["mnn", kind].runtime, batch).most_common(6)
        print(f"{title}, MNN, {kind}: " + ", ".join(f"{step} {ms:.1f} ms" for step, ms in steps))
    return title, simulated, files


def table(results: list[tuple[str, float | None, Files]], args: argparse.Namespace) -> str:
    def share(value: float | None, digits: int) -> str:
        return "" if value is None else f"{value:.{digits}%}"

    def points(file: File | None) -> str:
        return f"{100 * file.score:.2f}" if file and file.score is not None else ""

    def times(file: File | None) -> str:
        return " / ".join(f"{ms:.3g}" for ms in file.ms.values()) if file else ""

    def ratios(file: File | None, ours: File) -> str:
        return " / ".join(f"{ms / ours.ms[threads]:.2f}" for threads, ms in file.ms.items()) if file else ""

    rows = []
    for recipe, simulated, files in results:
        heading = recipe
        if simulated is not None:
            heading += f" (float {points(files[args.formats[0], 'float'])}, trained {100 * simulated:.2f})"
        for name in args.formats:
            real, ours, theirs = files[name, "float"], files[name, "ours"], files.get((name, "theirs"))
            quality = [points(ours), share(ours.agreement, 2), points(theirs)]
            speed = [times(real), times(ours), times(theirs), ratios(real, ours), ratios(theirs, ours)]
            more = [ratios(files.get((name, "default")), ours), share(ours.outside, 0)]
            rows.append([heading, ours.runtime.title, *quality, *speed, *more])
            heading = ""
    headers = [
        "Network (score)",
        "Runtime",
        "Our score",
        "Agreement",
        "Their score",
        "Float ms",
        "Our ms",
        "Their ms",
        "Speed-up over float",
        "Over theirs",
        "Over default float",
        "Outside integer kernels",
    ]
    return tabulate(rows, headers, "github", disable_numparse=True)


def best_speedup(files: Files, threads: int) -> float:
    """Our file on its best runtime, over the float file on its best."""
    real, ours = (
        min(f.ms[threads] for (_, k), f in files.items() if k == kind) for kind in ("float", "ours")
    )
    return real / ours


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("networks", nargs="+", help="QAT checkpoints, and model files as PATH@WIDTHxHEIGHT")
    parser.add_argument("--data", help="replaces the checkpoints' DATASET.DATA_DIR")
    parser.add_argument("--formats", nargs="+", choices=RUNNING_HERE, default=RUNNING_HERE)
    parser.add_argument("--threads", nargs="+", type=int, default=THREADS)
    parser.add_argument("--images", type=int, default=0, help="validation images to score on (default: all)")
    parser.add_argument("--seconds", type=float, default=6, help="per network, runtime and thread count")
    parser.add_argument("--calibration_images", type=int, default=16)
    parser.add_argument("--out", type=Path, default=Path("output/inference"))
    args = parser.parse_args()
    logging.getLogger().setLevel(logging.WARNING)
    folders = [args.out / "-".join(Path(source).resolve().parts[1:][-4:]) for source in args.networks]
    for source, folder in zip(args.networks, folders, strict=True):
        if not (folder / "scores.json").exists():
            prepare(source, folder, args)
    if not args.seconds:
        return
    results = [measure(folder, args) for folder in folders]
    cpu, threads = this_cpu(), " / ".join(map(str, args.threads))
    versions = dict.fromkeys(
        f"{file.runtime.title.partition(',')[0]} {file.runtime.version}" for file in results[0][2].values()
    )
    print(f"{cpu.name}, {'with' if cpu.vnni else 'without'} VNNI; {', '.join(versions)}.")
    print(f"Batch 1; median times on {threads} threads.\n\n{table(results, args)}\n")
    for count in args.threads:
        speedups = [best_speedup(files, count) for _, _, files in results]
        each, mean = ", ".join(f"{speedup:.2f}" for speedup in speedups), statistics.geometric_mean(speedups)
        print(f"Best int8 over best float, threads {count}: {each}; geometric mean {mean:.2f}.")
        for name in QUANTIZERS.keys() & args.formats:
            ratios = (
                files[name, "theirs"].ms[count] / files[name, "ours"].ms[count] for *_, files in results
            )
            print(
                f"Over its own quantizer, {name}, threads {count}: {statistics.geometric_mean(ratios):.2f}."
            )


if __name__ == "__main__":
    main()
