"""Export: write a checkpoint in each format, run every file beside the trained model, and report."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from tqdm import tqdm

from pdseg_quant.config import Config
from pdseg_quant.data.lists import has_list
from pdseg_quant.data.samples import EvalSamples, Sample
from pdseg_quant.deploy.folder import replacing_export, write_files
from pdseg_quant.deploy.machine import saturation_warning, this_cpu
from pdseg_quant.deploy.manifest import REPORT, Manifest
from pdseg_quant.deploy.report import Report, file_entry, float_layers, speed_notes
from pdseg_quant.deploy.runtimes.base import Runtime
from pdseg_quant.deploy.verification import Verifier, threshold
from pdseg_quant.engine.checkpoint import Checkpoint, load_checkpoint
from pdseg_quant.graph.core import Graph
from pdseg_quant.graph.freeze import dequantized, freeze
from pdseg_quant.tasks.segmentation import prediction_graph
from pdseg_quant.workflows.loading import load_trained

log = logging.getLogger(__name__)

_GENERATED_IMAGES = 8


def export(cfg: Config, not_quant_pattern: Sequence[str] = ()) -> Report:
    """Export TEST.TEST_MODEL to FREEZE.SAVE_DIR, and return what its report.json holds.

    If a file is not the trained model this raises RunError, and an earlier export stays as it was.
    """
    cfg, checkpoint = load_trained(cfg, not_quant_pattern)
    trained = prediction_graph(checkpoint.graph)
    frozen = freeze(trained)
    manifest = Manifest.describing(frozen, cfg)
    folder = Path(cfg.FREEZE.SAVE_DIR).expanduser().resolve()
    if warning := saturation_warning(frozen, this_cpu()):
        log.warning(warning)
    with replacing_export(folder) as draft, TemporaryDirectory() as scratch:
        formats = write_files(frozen, draft, manifest)
        twins = _float_twins(checkpoint, Path(scratch), manifest) if frozen.quantized else {}
        report = {"checkpoint": cfg.TEST.TEST_MODEL, "folder": str(folder), "saturation_warning": warning}
        report |= _verified(trained, manifest, formats, twins, cfg)
        origin = checkpoint.started_from
        report["float_model"]["checkpoint"] = str(origin) if origin else None
        report["float_layers"] = float_layers(frozen)
        if frozen.quantized:
            report["notes"] += speed_notes(report["files"], len(report["float_layers"]))
        manifest.write(draft, folder)
        (draft / REPORT).write_text(json.dumps(report, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    return report


def _verified(
    trained: Graph,
    manifest: Manifest,
    formats: dict[str, list[Runtime]],
    twins: dict[str, Runtime],
    cfg: Config,
) -> Report:
    shipped = [(name, runtime) for name, runtimes in formats.items() for runtime in runtimes]
    measured = [runtime for _, runtime in shipped] + ([twins["onnx"]] if twins else [])
    count, samples = _samples(cfg, manifest)
    verifier = Verifier(trained, manifest, cfg.DATASET.IGNORE_INDEX)
    tallies = verifier.measure(measured, tqdm(samples, "Verifying", count, leave=False, disable=None))
    warnings = []
    for (_, runtime), tally in zip(shipped, tallies, strict=False):
        if warning := verifier.check(runtime, tally, cfg.FREEZE.MIN_AGREEMENT):
            log.warning(warning)
            warnings.append(warning)
    batch = manifest.file_input(next(_generated(manifest, 1))["image"][None])
    one_class = "The trained model predicts one class nearly everywhere, so agreement says little."
    return {
        "quantized": manifest.quantized,
        "cpu": asdict(this_cpu()),
        "images": count,
        "labelled": has_list(cfg.DATASET, "val"),
        "min_agreement": threshold(cfg.FREEZE.MIN_AGREEMENT),
        "agreement_warnings": warnings,
        "timed_size": list(manifest.size),
        "trained_model": {"miou": verifier.model.mean_iou},
        "float_model": {"miou": (tallies[-1] if twins else verifier.model).mean_iou},
        "files": [
            {"format": name, **file_entry(runtime, tally, twins.get(name), batch)}
            for (name, runtime), tally in zip(shipped, tallies, strict=False)
        ],
        "notes": [one_class] if verifier.model.one_class else [],
    }


def _float_twins(checkpoint: Checkpoint, folder: Path, manifest: Manifest) -> dict[str, Runtime]:
    """By format, the float model that QAT began with, or else the trained weights without quantizers."""
    origin = checkpoint.started_from
    graph = prediction_graph(load_checkpoint(origin).graph if origin else checkpoint.graph)
    in_float = replace(manifest, quantized=False, formats=list({*manifest.formats, "onnx"}))  # onnx is scored
    formats = write_files(freeze(dequantized(graph)), folder, in_float)
    return {name: runtimes[0] for name, runtimes in formats.items()}


def _samples(cfg: Config, manifest: Manifest) -> tuple[int, Iterator[Sample]]:
    limit = cfg.FREEZE.VERIFY_IMAGES
    if not has_list(cfg.DATASET, "val"):
        count = limit or _GENERATED_IMAGES
        return count, _generated(manifest, count)
    listed = EvalSamples(cfg)
    count = min(limit or len(listed), len(listed))
    return count, (listed.load(0, index * len(listed) // count) for index in range(count))


def _generated(manifest: Manifest, count: int) -> Iterator[Sample]:
    """Patches of colour with some grain, which excite a network more as photographs do than noise would."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        patches = cv2.resize(rng.uniform(0, 255, (6, 8, manifest.channels)), manifest.size)
        yield {"image": (patches + rng.normal(0, 12, patches.shape)).clip(0, 255).astype(np.uint8)}
