"""Writes the files, and takes a report's figures by running them beside the trained and the float model."""

from __future__ import annotations

import logging
from dataclasses import asdict, replace
from pathlib import Path

from pdseg_quant.config import Config
from pdseg_quant.deploy.folder import write_files
from pdseg_quant.deploy.layer_errors import layer_entries
from pdseg_quant.deploy.machine import saturation_warning, this_cpu
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.runtimes.base import Runtime
from pdseg_quant.deploy.samples import VerificationSamples
from pdseg_quant.deploy.scoring import batched, prediction_of
from pdseg_quant.deploy.summary import Report, class_entries, file_entry, float_layers, model_entry
from pdseg_quant.deploy.verification import Verifier, Watcher, threshold
from pdseg_quant.folders import scratch_folder
from pdseg_quant.graph.core import Graph
from pdseg_quant.graph.freeze import dequantized, freeze
from pdseg_quant.progress import Progress, track
from pdseg_quant.tasks.predictions import network_input

log = logging.getLogger(__name__)


def write_and_measure(
    trained: Graph, origin: Graph | None, cfg: Config, folder: Path, watcher: Watcher
) -> tuple[Manifest, Report, VerificationSamples]:
    """Write each format into `folder`, and raise RunError if a file is not the trained model.

    A quantized model is compared with `origin`, or else with its own weights without their quantizers.
    `watcher` sees each sample's predictions; the last are the float model's.
    """
    frozen = freeze(trained)
    manifest = Manifest.describing(frozen, cfg)
    if saturation := saturation_warning(frozen, this_cpu()):
        log.warning(saturation)
    samples = VerificationSamples(cfg, manifest)
    formats = write_files(frozen, folder, manifest, announce=True)
    with scratch_folder() as scratch:
        twins = _float_twins(origin or trained, scratch, manifest) if frozen.quantized else {}
        report = _measured(trained, formats, twins, manifest, cfg, samples, watcher)
    return (
        manifest,
        report | {"float_layers": float_layers(frozen), "saturation_warning": saturation},
        samples,
    )


def _float_twins(graph: Graph, folder: Path, manifest: Manifest) -> dict[str, Runtime]:
    """The float model in each format, to be timed, and always in ONNX, to be scored."""
    in_float = replace(manifest, quantized=False, formats=list({*manifest.formats, "onnx"}))
    with Progress("Writing the float model, to compare with"):
        formats = write_files(freeze(dequantized(graph)), folder, in_float)
    return {name: runtimes[0] for name, runtimes in formats.items()}


def _measured(
    trained: Graph,
    formats: dict[str, list[Runtime]],
    twins: dict[str, Runtime],
    manifest: Manifest,
    cfg: Config,
    samples: VerificationSamples,
    watcher: Watcher,
) -> Report:
    verifier = Verifier(trained, manifest, cfg)
    shipped = {runtime: name for name, runtimes in formats.items() for runtime in runtimes}
    runtimes = [*shipped, twins["onnx"]] if twins else [*shipped]
    results = dict(zip(runtimes, verifier.measure(runtimes, samples, watcher), strict=True))
    with Progress("Comparing the layers of each file", announce=False):
        warnings = [warning for runtime in shipped if (warning := verifier.check(runtime, results[runtime]))]
    for warning in warnings:
        log.warning(warning)
    model, in_float = verifier.model, results[twins["onnx"]] if twins else verifier.model
    preprocessing = manifest.preprocessing
    timed = manifest.file_input(network_input([samples[0]["image"]], preprocessing))
    probes = (
        preprocessing.normalize_batch(network_input([sample["image"] for sample in batch], preprocessing))
        for batch in batched(samples.few(), prediction_of(manifest))
    )
    files = [
        {"format": name, **file_entry(runtime, results[runtime], twins.get(name), timed)}
        for runtime, name in track(shipped.items(), "Timing", unit="files")
    ]
    layers = []
    if manifest.quantized:
        with Progress("Measuring each layer's rounding"):
            layers = layer_entries(trained, verifier.simulator.tensors, probes)
    return {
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
        "files": files,
        "classes": class_entries(in_float, model, manifest),
        "layers": layers,
    }
