"""Export: write a checkpoint in each format, run every file beside the trained model, and report."""

from __future__ import annotations

import hashlib
import json
import logging
from collections.abc import Sequence
from pathlib import Path

from pdseg_quant.config import Config
from pdseg_quant.config.targets import check_served
from pdseg_quant.deploy.contents import PAGE, REPORT, SCRIPT
from pdseg_quant.deploy.exporting import SourceFile, write_and_measure
from pdseg_quant.deploy.folder import check_export_folder, replacing_export
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.script import script_for
from pdseg_quant.deploy.summary import Report
from pdseg_quant.engine.checkpoint import Checkpoint
from pdseg_quant.graph.core import Graph
from pdseg_quant.programs.kernels import on_chosen_kernels
from pdseg_quant.report.cards import Card, cards
from pdseg_quant.report.examples import Examples
from pdseg_quant.report.notes import findings
from pdseg_quant.report.page import render_page
from pdseg_quant.report.quality import quality_warnings
from pdseg_quant.tasks.registry import task_for
from pdseg_quant.workflows.loading import float_origin, load_trained

log = logging.getLogger(__name__)


@on_chosen_kernels
def export(cfg: Config, not_quant_pattern: Sequence[str] = ()) -> Report:
    """Export TEST.TEST_MODEL to FREEZE.SAVE_DIR, and return what its report.json holds.

    If a file is not the trained model this raises RunError, and an earlier export stays as it was.
    """
    folder = Path(cfg.FREEZE.SAVE_DIR).expanduser().resolve()
    check_export_folder(folder, cfg)
    with replacing_export(folder) as draft:
        cfg, checkpoint = load_trained(cfg, not_quant_pattern)
        if checkpoint.graph.quantized:
            check_served(cfg.FREEZE.FORMATS, cfg.QUANT.TARGET, cfg.QUANT.SCHEME)
        check_export_folder(folder, cfg)  # the checkpoint's Target may have other formats
        log.info(f"Exporting {cfg.TEST.TEST_MODEL} to {folder} as {', '.join(cfg.FREEZE.FORMATS)}.")
        manifest, measured, examples = write_checkpoint(cfg, checkpoint, draft)
        return save_report(measured, examples, manifest, draft, folder)


def save_report(
    measured: Report, examples: list[Card], manifest: Manifest, draft: Path, folder: Path
) -> Report:
    """Complete the `draft` of `folder` with the report, the script that runs it, and the manifest."""
    report = {"folder": str(folder), **measured}
    text = json.dumps(report, indent=2, ensure_ascii=False) + "\n"
    (draft / REPORT).write_text(text, encoding="utf-8", errors="backslashreplace")
    (draft / PAGE).write_bytes(render_page(report, examples))
    (draft / SCRIPT).write_text(script_for(manifest), encoding="utf-8")
    manifest.write(draft, folder)
    return report


def write_checkpoint(
    cfg: Config, checkpoint: Checkpoint, folder: Path
) -> tuple[Manifest, Report, list[Card]]:
    """Write and measure what `load_trained` gave, and note in the report where it came from."""
    shipping = task_for(cfg).prediction_graph
    origin = float_origin(checkpoint) if checkpoint.graph.quantized else None
    trained, in_float = shipping(checkpoint.graph), shipping(origin) if origin else None
    manifest, measured, examples = write_model(trained, in_float, cfg, folder)
    measured["float_model"]["checkpoint"] = str(checkpoint.started_from) if origin else None
    source = {
        "recipe": cfg.RECIPE,
        "checkpoint": str(Path(cfg.TEST.TEST_MODEL).expanduser().absolute()),
        "student": cfg.TEST.STUDENT,
        "weights_sha256": weights_digest(checkpoint.graph),
    }
    return manifest, source | measured, examples


def write_model(
    trained: Graph, in_float: Graph | None, cfg: Config, folder: Path, source: SourceFile | None = None
) -> tuple[Manifest, Report, list[Card]]:
    """Write and measure a Graph, and warn if the result is a bad one."""
    examples = Examples(cfg, trained.quantized)
    manifest, measured, samples = write_and_measure(trained, in_float, cfg, folder, examples.watch, source)
    measured |= {"notes": list(findings(measured)), "quality_warnings": list(quality_warnings(measured))}
    for warning in measured["quality_warnings"]:
        log.warning(warning)
    return manifest, measured, cards(examples, samples, manifest, cfg)


def weights_digest(graph: Graph) -> str:
    digest = hashlib.sha256()
    for _, array in sorted(graph.weights.items()):
        digest.update(array.tobytes())
    return digest.hexdigest()
