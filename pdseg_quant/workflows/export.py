"""Export: write a checkpoint in each format, run every file beside the trained model, and report."""

from __future__ import annotations

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from tqdm import tqdm

from pdseg_quant.config import Config
from pdseg_quant.deploy.folder import replacing_export, write_files
from pdseg_quant.deploy.machine import saturation_warning, this_cpu
from pdseg_quant.deploy.manifest import PAGE, REPORT, Manifest
from pdseg_quant.deploy.runtimes.base import Runtime
from pdseg_quant.deploy.samples import VerificationSamples
from pdseg_quant.deploy.scoring import batched, network_input
from pdseg_quant.deploy.verification import Verifier, threshold
from pdseg_quant.engine.checkpoint import Checkpoint
from pdseg_quant.graph.core import Graph
from pdseg_quant.graph.freeze import dequantized, freeze
from pdseg_quant.report.cards import Card, cards
from pdseg_quant.report.examples import Examples
from pdseg_quant.report.layers import layer_entries
from pdseg_quant.report.notes import bit_notes, speed_notes
from pdseg_quant.report.page import render_page
from pdseg_quant.report.summary import Report, class_entries, file_entry, float_layers, model_entry
from pdseg_quant.tasks.registry import task_for
from pdseg_quant.workflows.loading import float_origin, load_trained

log = logging.getLogger(__name__)

_ONE_CLASS = "The trained model predicts one class nearly everywhere, so agreement says little."


def export(cfg: Config, not_quant_pattern: Sequence[str] = ()) -> Report:
    """Export TEST.TEST_MODEL to FREEZE.SAVE_DIR, and return what its report.json holds.

    If a file is not the trained model this raises RunError, and an earlier export stays as it was.
    """
    cfg, checkpoint = load_trained(cfg, not_quant_pattern)
    folder = Path(cfg.FREEZE.SAVE_DIR).expanduser().resolve()
    with replacing_export(folder) as draft:
        manifest, report, examples = write_and_measure(cfg, checkpoint, draft)
        report["folder"] = str(folder)
        manifest.write(draft, folder)
        (draft / REPORT).write_text(json.dumps(report, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
        (draft / PAGE).write_bytes(render_page(report, examples))
    return report


def write_and_measure(
    cfg: Config, checkpoint: Checkpoint, folder: Path
) -> tuple[Manifest, Report, list[Card]]:
    """Write each format into `folder`, and verify and time its files beside the float model's."""
    trained = task_for(cfg).prediction_graph(checkpoint.graph)
    frozen = freeze(trained)
    manifest = Manifest.describing(frozen, cfg)
    if saturation := saturation_warning(frozen, this_cpu()):
        log.warning(saturation)
    formats, origin = write_files(frozen, folder, manifest), float_origin(checkpoint)
    with TemporaryDirectory() as scratch:
        twins = (
            _float_twins(origin or checkpoint.graph, cfg, Path(scratch), manifest) if frozen.quantized else {}
        )
        measured, examples = _measured(trained, manifest, formats, twins, cfg)
    report = {
        "recipe": cfg.RECIPE,
        "checkpoint": str(Path(cfg.TEST.TEST_MODEL).expanduser().absolute()),
        "student": cfg.TEST.STUDENT,
        "weights_sha256": weights_digest(checkpoint.graph),
        **measured,
        "float_layers": float_layers(frozen),
        "saturation_warning": saturation,
    }
    report["float_model"]["checkpoint"] = str(checkpoint.started_from) if origin else None
    if frozen.quantized:
        report["notes"] += [*bit_notes(report), *speed_notes(report)]
    return manifest, report, examples


def weights_digest(graph: Graph) -> str:
    digest = hashlib.sha256()
    for _, array in sorted(graph.weights.items()):
        digest.update(array.tobytes())
    return digest.hexdigest()


def _float_twins(graph: Graph, cfg: Config, folder: Path, manifest: Manifest) -> dict[str, Runtime]:
    """By format, `graph` with no quantizers."""
    frozen = freeze(dequantized(task_for(cfg).prediction_graph(graph)))
    in_float = replace(manifest, quantized=False, formats=list({*manifest.formats, "onnx"}))  # onnx is scored
    return {name: runtimes[0] for name, runtimes in write_files(frozen, folder, in_float).items()}


def _measured(
    trained: Graph,
    manifest: Manifest,
    formats: dict[str, list[Runtime]],
    twins: dict[str, Runtime],
    cfg: Config,
) -> tuple[Report, list[Card]]:
    shipped = [(name, runtime) for name, runtimes in formats.items() for runtime in runtimes]
    runtimes = [runtime for _, runtime in shipped] + ([twins["onnx"]] if twins else [])
    samples, verifier = VerificationSamples(cfg, manifest), Verifier(trained, manifest, cfg)
    examples, progress = (
        Examples(cfg, manifest.quantized),
        tqdm(samples, "Verifying", leave=False, disable=None),
    )
    results = verifier.measure(runtimes, progress, examples.watch)
    files = [(name, runtime, result) for (name, runtime), result in zip(shipped, results, strict=False)]
    warnings = [warning for _, runtime, result in files if (warning := verifier.check(runtime, result))]
    for warning in warnings:
        log.warning(warning)
    model, in_float = verifier.model, results[-1] if twins else verifier.model
    timed = manifest.file_input(network_input([samples[0]["image"]], manifest))
    probes = (
        manifest.preprocessing.normalize_batch(network_input([sample["image"] for sample in batch], manifest))
        for batch in batched(samples.few(), manifest)
    )
    report = {
        "task": manifest.task,
        "metric": model.tally.headline,
        "quantized": manifest.quantized,
        "cpu": asdict(this_cpu()),
        "images": len(samples),
        "generated": samples.generated,
        "labelled": model.score is not None,
        "unit": manifest.unit,
        "min_agreement": threshold(cfg.FREEZE.MIN_AGREEMENT),
        "agreement_warnings": warnings,
        "timed_size": list(manifest.size),
        "float_model": model_entry(in_float),
        "trained_model": model_entry(model),
        "files": [
            {"format": name, **file_entry(runtime, result, twins.get(name), timed)}
            for name, runtime, result in files
        ],
        "notes": [_ONE_CLASS] if model.one_class else [],
        "classes": class_entries(in_float, model, manifest),
        "layers": layer_entries(trained, verifier.simulator.tensors, probes) if manifest.quantized else [],
    }
    return report, cards(examples, samples, manifest, cfg)
