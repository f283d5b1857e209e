"""Export: write a checkpoint in each format, run every file beside the trained model, and report."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from pdseg_quant.config import Config
from pdseg_quant.deploy.folder import replacing_export
from pdseg_quant.deploy.manifest import PAGE, REPORT, Manifest
from pdseg_quant.engine.checkpoint import Checkpoint
from pdseg_quant.graph.core import Graph
from pdseg_quant.report.cards import Card
from pdseg_quant.report.measuring import write_and_measure
from pdseg_quant.report.page import render_page
from pdseg_quant.report.summary import Report
from pdseg_quant.tasks.registry import task_for
from pdseg_quant.workflows.loading import float_origin, load_trained


def export(cfg: Config, not_quant_pattern: Sequence[str] = ()) -> Report:
    """Export TEST.TEST_MODEL to FREEZE.SAVE_DIR, and return what its report.json holds.

    If a file is not the trained model this raises RunError, and an earlier export stays as it was.
    """
    cfg, checkpoint = load_trained(cfg, not_quant_pattern)
    folder = Path(cfg.FREEZE.SAVE_DIR).expanduser().resolve()
    with replacing_export(folder) as draft:
        manifest, measured, examples = write_checkpoint(cfg, checkpoint, draft)
        report = {"folder": str(folder), **measured}
        manifest.write(draft, folder)
        (draft / REPORT).write_text(json.dumps(report, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
        (draft / PAGE).write_bytes(render_page(report, examples))
    return report


def write_checkpoint(
    cfg: Config, checkpoint: Checkpoint, folder: Path
) -> tuple[Manifest, Report, list[Card]]:
    """Write and measure what `load_trained` gave, and note in the report where it came from."""
    shipping = task_for(cfg).prediction_graph
    origin = float_origin(checkpoint) if checkpoint.graph.quantized else None
    trained, in_float = shipping(checkpoint.graph), shipping(origin) if origin else None
    manifest, measured, examples = write_and_measure(trained, in_float, cfg, folder)
    measured["float_model"]["checkpoint"] = str(checkpoint.started_from) if origin else None
    source = {
        "recipe": cfg.RECIPE,
        "checkpoint": str(Path(cfg.TEST.TEST_MODEL).expanduser().absolute()),
        "student": cfg.TEST.STUDENT,
        "weights_sha256": weights_digest(checkpoint.graph),
    }
    return manifest, source | measured, examples


def weights_digest(graph: Graph) -> str:
    digest = hashlib.sha256()
    for _, array in sorted(graph.weights.items()):
        digest.update(array.tobytes())
    return digest.hexdigest()
