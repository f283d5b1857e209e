"""A quick export, for choosing among models: files and their scores, with nothing compared or timed."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from pdseg_quant.config import Config
from pdseg_quant.data.memory import enough_memory
from pdseg_quant.deploy.folder import replacing_export, write_files
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.measurement import Measurement
from pdseg_quant.deploy.samples import VerificationSamples
from pdseg_quant.deploy.scoring import batched, file_scorer, prediction_of
from pdseg_quant.graph.core import Graph
from pdseg_quant.graph.freeze import freeze
from pdseg_quant.progress import track


def write_and_score(
    trained: Graph, cfg: Config, folder: Path, indices: Sequence[int] | None = None
) -> dict[str, float | None]:
    """Write FREEZE.FORMATS, and return each one's headline score on the validation samples at `indices`."""
    frozen, folder = freeze(trained), folder.expanduser().resolve()
    manifest = Manifest.describing(frozen, cfg)
    with replacing_export(folder) as draft:
        formats = write_files(frozen, draft, manifest)
        manifest.write(draft, folder)
        scorers = {name: file_scorer(runtimes[0]) for name, runtimes in formats.items()}
        prediction, samples = prediction_of(manifest), VerificationSamples(cfg, manifest, indices)
        measurements = {name: Measurement(cfg, prediction) for name in formats}
        for places in batched(
            track(range(len(samples)), "Scoring", unit="samples", announce=False), prediction
        ):
            with enough_memory(samples.describe(places[0]), prediction.memory_fix):
                batch = [samples[place] for place in places]
                for name, scorer in scorers.items():
                    measurements[name].add(batch, scorer)
    return {name: measurement.score for name, measurement in measurements.items()}
