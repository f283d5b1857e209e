"""Writes the files, and takes a report's figures by running them beside the trained and the float model."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pdseg_quant.config import Config
from pdseg_quant.data.samples import Sample
from pdseg_quant.deploy.endings import scores_graph
from pdseg_quant.deploy.fidelity import Fidelity, output_errors
from pdseg_quant.deploy.folder import write_files
from pdseg_quant.deploy.interface import Interface
from pdseg_quant.deploy.layer_errors import layer_entries
from pdseg_quant.deploy.machine import saturation_warning, this_cpu
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.runtimes.base import Runtime
from pdseg_quant.deploy.runtimes.source_file import source_runtime
from pdseg_quant.deploy.samples import VerificationSamples
from pdseg_quant.deploy.scoring import batched, file_outputs, prediction_of
from pdseg_quant.deploy.summary import (
    Report,
    class_entries,
    file_entry,
    float_layers,
    model_entry,
    opaque_nodes,
)
from pdseg_quant.deploy.verification import Verifier, Watcher, threshold
from pdseg_quant.folders import scratch_folder
from pdseg_quant.graph.core import Graph
from pdseg_quant.graph.freeze import dequantized, freeze
from pdseg_quant.methods.sensitivity import layer_sensitivity
from pdseg_quant.progress import Progress, track
from pdseg_quant.tasks.predictions import network_input

log = logging.getLogger(__name__)


class SourceFile(NamedTuple):
    """The model file that an export replaces, and the images to compare the two on."""

    path: Path
    interface: Interface
    images: Sequence[Path]


class _FloatModel(NamedTuple):
    scored: Runtime
    timed: dict[str, Runtime]  # by format


def write_and_measure(
    trained: Graph,
    origin: Graph | None,
    cfg: Config,
    folder: Path,
    watcher: Watcher,
    source: SourceFile | None = None,
) -> tuple[Manifest, Report, VerificationSamples]:
    """Write each format into `folder`, and raise RunError if a file is not the trained model.

    A quantized model is compared with `source` itself, or `origin`, or else with its own weights without
    their quantizers. `watcher` sees each sample's predictions; the last are the float model's.
    """
    frozen = freeze(trained, all_outputs=source is not None)
    manifest = Manifest.describing(frozen, cfg, source.interface if source else None)
    may_saturate = manifest.target == "x86" or "mnn" in manifest.formats
    if saturation := saturation_warning(frozen, this_cpu()) if may_saturate else None:
        log.warning(saturation)
    samples = VerificationSamples(cfg, manifest, images=source.images if source else None)
    formats = write_files(frozen, folder, manifest, announce=True)
    with scratch_folder() as scratch:
        in_float = _float_model(origin or trained, source, scratch, manifest) if frozen.quantized else None
        report = _measured(trained, formats, in_float, manifest, cfg, samples, watcher)
    unquantized = {"float_layers": float_layers(frozen), "opaque_nodes": opaque_nodes(frozen)}
    return manifest, report | unquantized | {"saturation_warning": saturation}, samples


def _float_model(graph: Graph, source: SourceFile | None, folder: Path, manifest: Manifest) -> _FloatModel:
    """It is timed in each format, and scored as the source file or else in ONNX."""
    given = source_runtime(source.path, manifest) if source else None
    timed: dict[str, Runtime] = {given.format: given} if given else {}
    if missing := {*manifest.formats, *([] if given else ["onnx"])} - timed.keys():
        frozen = freeze(dequantized(graph), all_outputs=source is not None)
        with Progress("Writing the float model, to compare with"):
            formats = write_files(frozen, folder, replace(manifest, quantized=False, formats=list(missing)))
        timed |= {name: runtimes[0] for name, runtimes in formats.items()}
    return _FloatModel(given or timed["onnx"], timed)


def _measured(
    trained: Graph,
    formats: dict[str, list[Runtime]],
    twin: _FloatModel | None,
    manifest: Manifest,
    cfg: Config,
    samples: VerificationSamples,
    watcher: Watcher,
) -> Report:
    verifier = Verifier(trained, manifest, cfg)
    shipped = {runtime: name for name, runtimes in formats.items() for runtime in runtimes}
    runtimes = [*shipped, twin.scored] if twin else [*shipped]
    fidelity = Fidelity(prediction_of(manifest), len(shipped))

    def watch(sample: Sample, *predictions: np.ndarray) -> None:
        watcher(sample, *predictions)
        if twin:
            fidelity.add(*predictions)

    results = dict(zip(runtimes, verifier.measure(runtimes, samples, watch), strict=True))
    with Progress("Comparing the layers of each file", announce=False):
        warnings = [warning for runtime in shipped if (warning := verifier.check(runtime, results[runtime]))]
    for warning in warnings:
        log.warning(warning)
    model, in_float = verifier.model, results[twin.scored] if twin else verifier.model
    timed = manifest.file_input(network_input([samples[0]["image"]], manifest.preprocessing))
    files = []
    for (runtime, name), agreeing in zip(
        track(shipped.items(), "Timing", unit="files"), fidelity.agreeing, strict=True
    ):
        entry = {
            "format": name,
            **file_entry(runtime, results[runtime], twin.timed[name] if twin else None, timed),
        }
        if twin:
            entry |= {"float_agreement": agreeing / model.compared, "float_agreeing": agreeing}
        if twin and runtime.interface:
            entry["output_errors"] = _output_errors(runtime, twin.scored, verifier, samples)
        files.append(entry)
    return {
        "task": manifest.task,
        "metric": model.tally.headline,
        "quantized": manifest.quantized,
        "target": manifest.target,
        "cpu": asdict(this_cpu()),
        "images": len(samples),
        "generated": samples.generated,
        "labelled": model.score is not None,
        "unit": manifest.unit,
        "min_agreement": threshold(cfg.FREEZE.MIN_AGREEMENT),
        "agreement_warnings": warnings,
        "timed_size": list(manifest.size),
        "float_model": model_entry(in_float) | {"one_class": in_float.one_class},
        "trained_model": model_entry(model) | {"one_class": model.one_class, "float_iou": fidelity.mask_iou},
        "files": files,
        "classes": class_entries(in_float, model, manifest),
        "layers": _layers(trained, verifier, manifest, samples, files) if manifest.quantized else [],
    }


def _output_errors(
    runtime: Runtime, source: Runtime, verifier: Verifier, samples: VerificationSamples
) -> dict[str, float]:
    """How far each output is from the source file's. Raises RunError if one is not the trained model's."""
    assert runtime.interface
    images = network_input([sample["image"] for sample in samples.few()], runtime.manifest.preprocessing)
    found, in_float = file_outputs(runtime), file_outputs(source)
    verifier.check_outputs(runtime, found, in_float, images)
    names = (port.name for port in runtime.interface.outputs)
    return dict(zip(names, output_errors(found, in_float, images), strict=True))


def _layers(
    trained: Graph, verifier: Verifier, manifest: Manifest, samples: VerificationSamples, files: list[Report]
) -> list[Report]:
    """A layer's sensitivity is its effect on the first output or, if that is more, on the worst other one."""
    preprocessing, heads = manifest.preprocessing, [trained]

    def probes() -> Iterator[np.ndarray]:
        for batch in batched(samples.few(), prediction_of(manifest)):
            yield preprocessing.normalize_batch(
                network_input([each["image"] for each in batch], preprocessing)
            )

    if manifest.interface and manifest.has_classes:
        heads = [scores_graph(trained, manifest.per_pixel, manifest.size)]
    errors = next(([*entry["output_errors"].values()] for entry in files if "output_errors" in entry), [0])
    if worst := int(np.argmax(errors)):
        heads.append(trained.computing([trained.outputs[worst]]))
    with Progress("Measuring each layer's rounding"):
        layers = layer_entries(trained, verifier.simulator.tensors, probes())
        energies = [layer_sensitivity(head, probes()) for head in heads]
    return [
        layer | {"sensitivity": max(each.get(layer["name"], 0.0) for each in energies) ** 0.5}
        for layer in layers
    ]
