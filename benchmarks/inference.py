"""Speed and score of the float file, our int8 file, and the int8 file of each runtime's own quantizer.

    python benchmarks/inference.py --data dataset/camvid output/*/quant/best_model

Each argument is a QAT checkpoint; the float model is the one that it started from. The runtimes' own
quantizers (onnxruntime.quantization, NNCF) get the same float file that is timed, and calibrate on training
images. All files of a recipe take turns in one timing loop. Needs the dependency group `benchmarks`.
"""

from __future__ import annotations

import argparse
import contextlib
import logging
import os
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from tabulate import tabulate

from pdseg_quant.config import Config
from pdseg_quant.config.keys import FORMATS
from pdseg_quant.config.loading import with_overrides
from pdseg_quant.data.lists import list_path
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
from pdseg_quant.graph.core import INPUT
from pdseg_quant.graph.freeze import freeze
from pdseg_quant.tasks.predictions import network_input
from pdseg_quant.tasks.registry import task_for
from pdseg_quant.workflows.loading import float_origin, load_trained

THREADS = (1, 2)
CALIBRATION_IMAGES = 16
SETTLE_SECONDS = 0.06  # ONNX Runtime's and oneDNN's threads spin for a while after a run


@dataclass
class File:
    runtime: Runtime
    score: float | None = None
    agreement: float | None = None
    ms: dict[int, float] = field(default_factory=dict)  # by threads


Files = dict[tuple[str, str], File]  # by format, and by kind: float, ours or theirs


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


def calibration_batches(cfg: Config, manifest: Manifest) -> list[np.ndarray]:
    """Training images or clips, prepared as for evaluation."""
    listed = str(list_path(cfg.DATASET, "train"))
    overrides = {f"DATASET.{split.upper()}_FILE_LIST": listed for split in eval_splits(cfg)}
    cfg = with_overrides(cfg, overrides | {"FREEZE.VERIFY_IMAGES": CALIBRATION_IMAGES})
    return [
        manifest.file_input(network_input([s["image"]], manifest.preprocessing))
        for s in VerificationSamples(cfg, manifest)
    ]


def measure(path: Path, scratch: Path, args: argparse.Namespace) -> tuple[str, float | None, Files]:
    overrides = {"TEST.TEST_MODEL": str(path), "FREEZE.FORMATS": args.formats, "FREEZE.END_TO_END": False}
    overrides |= {"FREEZE.VERIFY_IMAGES": args.images} | (
        {"DATASET.DATA_DIR": args.data} if args.data else {}
    )
    cfg, checkpoint = load_trained(with_overrides(load_checkpoint(path).cfg, overrides))
    if (origin := float_origin(checkpoint)) is None:
        sys.exit(f"{path} is not a QAT checkpoint whose float checkpoint is still there.")
    in_float, trained = map(task_for(cfg).prediction_graph, (origin, checkpoint.graph))
    manifest = Manifest.describing(freeze(trained), cfg)
    files: Files = {}
    for kind in ("float", "ours", "theirs"):
        (scratch / kind).mkdir()
    for kind, graph in (("float", in_float), ("ours", trained)):
        formats = write_files(freeze(graph), scratch / kind, replace(manifest, quantized=graph.quantized))
        files |= {(name, kind): File(runtimes[0]) for name, runtimes in formats.items()}
    batches = calibration_batches(cfg, manifest)
    for name in filter(QUANTIZERS.__contains__, args.formats):
        files[name, "theirs"] = File(runtimes_for(name, scratch / "theirs", manifest)[0])
        with contextlib.redirect_stdout(sys.stderr):
            QUANTIZERS[name](
                files[name, "float"].runtime, files[name, "theirs"].runtime, batches, this_cpu().vnni
            )

    # Float files differ between runtimes by rounding alone, so one of them is scored.
    scored = [file for (name, kind), file in files.items() if kind != "float" or name == args.formats[0]]
    verifier = Verifier(trained, manifest, cfg)
    results = verifier.measure([file.runtime for file in scored], VerificationSamples(cfg, manifest))
    for file, result in zip(scored, results, strict=True):
        file.score, file.agreement = result.score, result.agreement
    files = dict(sorted(files.items()))  # files that are compared take their turns side by side
    for threads in args.threads:
        runs = [file.runtime.load(threads) for file in files.values()]
        latencies = interleaved_latencies(runs, batches[0], args.seconds, 100, SETTLE_SECONDS * (threads > 1))
        for file, latency in zip(files.values(), latencies, strict=True):
            file.ms[threads] = latency
    return cfg.RECIPE or str(path), verifier.model.score, files


def table(results: list[tuple[str, float | None, Files]], args: argparse.Namespace) -> str:
    def score(file: File | None) -> str:
        return f"{100 * file.score:.2f}" if file and file.score is not None else ""

    def times(file: File | None) -> str:
        return " / ".join(f"{ms:.1f}" for ms in file.ms.values()) if file else ""

    def ratios(file: File | None, ours: File) -> str:
        return " / ".join(f"{ms / ours.ms[threads]:.2f}" for threads, ms in file.ms.items()) if file else ""

    rows = []
    for recipe, simulated, files in results:
        heading = (
            f"{recipe} (float {score(files[args.formats[0], 'float'])}, trained {100 * (simulated or 0):.2f})"
        )
        for name in args.formats:
            real, ours, theirs = files[name, "float"], files[name, "ours"], files.get((name, "theirs"))
            quality = [score(ours), f"{ours.agreement:.2%}", score(theirs)]
            speed = [times(real), times(ours), times(theirs), ratios(real, ours), ratios(theirs, ours)]
            rows.append([heading, ours.runtime.title, *quality, *speed])
            heading = ""
    headers = [
        "Recipe (score)",
        "Runtime",
        "Our score",
        "Agreement",
        "Their score",
        "Float ms",
        "Our ms",
        "Their ms",
    ]
    return tabulate(rows, [*headers, "Speed-up over float", "Over theirs"], "github", disable_numparse=True)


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
    parser.add_argument("checkpoints", nargs="+", type=Path)
    parser.add_argument("--data", help="replaces the checkpoints' DATASET.DATA_DIR")
    parser.add_argument(
        "--formats", nargs="+", choices=FORMATS, default=["onnx", "openvino", "paddle", "mnn"]
    )
    parser.add_argument("--threads", nargs="+", type=int, default=THREADS)
    parser.add_argument("--images", type=int, default=0, help="validation images to score on (default: all)")
    parser.add_argument("--seconds", type=float, default=30, help="timing, per recipe and thread count")
    args = parser.parse_args()
    logging.getLogger().setLevel(logging.WARNING)
    results = []
    for path in args.checkpoints:
        with TemporaryDirectory() as scratch:
            results.append(measure(path, Path(scratch), args))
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


if __name__ == "__main__":
    main()
