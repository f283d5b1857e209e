"""Takes a report's figures: runs the written files beside the trained and the float model."""

from __future__ import annotations

import logging
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from tqdm import tqdm

from pdseg_quant.config import Config
from pdseg_quant.deploy.folder import write_files
from pdseg_quant.deploy.machine import saturation_warning, this_cpu
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.runtimes.base import Runtime
from pdseg_quant.deploy.samples import VerificationSamples
from pdseg_quant.deploy.scoring import batched, network_input
from pdseg_quant.deploy.verification import Verifier, threshold
from pdseg_quant.graph.core import Graph
from pdseg_quant.graph.freeze import dequantized, freeze
from pdseg_quant.report.cards import Card, cards
from pdseg_quant.report.examples import Examples
from pdseg_quant.report.layers import layer_entries
from pdseg_quant.report.notes import findings
from pdseg_quant.report.summary import Report, class_entries, file_entry, float_layers, model_entry

log = logging.getLogger(__name__)


def write_and_measure(
    trained: Graph, origin: Graph | None, cfg: Config, folder: Path
) -> tuple[Manifest, Report, list[Card]]:
    """Write each format into `folder`, and raise RunError if a file is not the trained model.

    A quantized model is compared with `origin`, or else with its own weights without their quantizers.
    """
    frozen = freeze(trained)
    manifest = Manifest.describing(frozen, cfg)
    if saturation := saturation_warning(frozen, this_cpu()):
        log.warning(saturation)
    formats = write_files(frozen, folder, manifest)
    with TemporaryDirectory() as scratch:
        twins = _float_twins(origin or trained, Path(scratch), manifest) if frozen.quantized else {}
        report, examples = _measured(trained, formats, twins, manifest, cfg)
    report |= {"float_layers": float_layers(frozen), "saturation_warning": saturation}
    return manifest, report | {"notes": list(findings(report))}, examples


def _float_twins(graph: Graph, folder: Path, manifest: Manifest) -> dict[str, Runtime]:
    """The float model in each format, to be timed, and always in ONNX, to be scored."""
    in_float = replace(manifest, quantized=False, formats=list({*manifest.formats, "onnx"}))
    formats = write_files(freeze(dequantized(graph)), folder, in_float)
    return {name: runtimes[0] for name, runtimes in formats.items()}


def _measured(
    trained: Graph,
    formats: dict[str, list[Runtime]],
    twins: dict[str, Runtime],
    manifest: Manifest,
    cfg: Config,
) -> tuple[Report, list[Card]]:
    samples, verifier = VerificationSamples(cfg, manifest), Verifier(trained, manifest, cfg)
    examples = Examples(cfg, manifest.quantized)
    shipped = {runtime: name for name, runtimes in formats.items() for runtime in runtimes}
    runtimes = [*shipped, twins["onnx"]] if twins else [*shipped]
    progress = tqdm(samples, "Verifying", leave=False, disable=None)
    results = dict(zip(runtimes, verifier.measure(runtimes, progress, examples.watch), strict=True))
    warnings = [warning for runtime in shipped if (warning := verifier.check(runtime, results[runtime]))]
    for warning in warnings:
        log.warning(warning)
    model, in_float = verifier.model, results[twins["onnx"]] if twins else verifier.model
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
        "trained_model": model_entry(model) | {"one_class": model.one_class},
        "files": [
            {"format": name, **file_entry(runtime, results[runtime], twins.get(name), timed)}
            for runtime, name in shipped.items()
        ],
        "classes": class_entries(in_float, model, manifest),
        "layers": layer_entries(trained, verifier.simulator.tensors, probes) if manifest.quantized else [],
    }
    return report, cards(examples, samples, manifest, cfg)
