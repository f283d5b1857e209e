"""report.html for a run, a checkpoint or an export."""

from __future__ import annotations

import json
import logging
from collections.abc import Sequence
from pathlib import Path

from jinja2 import UndefinedError

from pdseg_quant.config import Config, load_config
from pdseg_quant.config.loading import with_overrides
from pdseg_quant.deploy.contents import MANIFEST, PAGE, REPORT, is_format_1_page
from pdseg_quant.deploy.folder import export_outputs
from pdseg_quant.deploy.summary import Report
from pdseg_quant.engine.checkpoint import Checkpoint, is_checkpoint, load_checkpoint
from pdseg_quant.engine.run_folder import BEST, FINAL, LATEST
from pdseg_quant.errors import UserError
from pdseg_quant.folders import scratch_folder
from pdseg_quant.outputs import Outputs
from pdseg_quant.report.cards import Card
from pdseg_quant.report.page import render_page
from pdseg_quant.workflows.export import weights_digest, write_checkpoint
from pdseg_quant.workflows.loading import load_trained

log = logging.getLogger(__name__)

_IN_A_RUN = [Path(stage, name) for stage in ("", "quant", "float") for name in (BEST, FINAL, LATEST)]


def write_report(
    source: Path, page: Path | None = None, config: str | None = None, overrides: Sequence[object] = ()
) -> Path:
    """Write the page and return its path. Without `config`, the checkpoint's own finds the data."""
    source = source.expanduser().absolute()
    if page and page.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out is {page}. Name a file that ends in .html.")
    model = None if (source / MANIFEST).is_file() else _model_in(source)
    page = page.expanduser() if page else _default_page(source)
    exported = export_outputs(page.parent)
    outputs = Outputs(
        "name another file with --out", lambda old: exported.is_ours(old) or is_format_1_page(old)
    )
    outputs.check([page])
    log.info(f"Writing a report on {model or source}.")
    examples: list[Card] | None
    if model:
        report, examples = _measured(*_opened(model, config, overrides))
    else:
        report = _read_report(source / REPORT)
        examples = _examples_again(report, config, overrides)
    outputs.write(page, render_page(report, examples))
    return page


def _is_model(source: Path) -> bool:
    return is_checkpoint(source) or source.is_file()


def _default_page(source: Path) -> Path:
    """Training replaces a checkpoint's folder, so its page goes beside it."""
    return source.with_name(f"{source.name}-{PAGE}") if _is_model(source) else source / PAGE


def _model_in(source: Path) -> Path:
    if _is_model(source):
        return source
    if found := next((source / name for name in _IN_A_RUN if is_checkpoint(source / name)), None):
        return found
    raise UserError(
        f"{source} {'holds no checkpoint' if source.exists() else 'does not exist'}. Name a run's folder, "
        "such as output/RECIPE/quant, a checkpoint in it, or an exported folder."
    )


def _opened(model: Path, config: str | None, overrides: Sequence[object]) -> tuple[Config, Checkpoint]:
    if not config and not is_checkpoint(model):
        raise UserError(f"{model} is no checkpoint, so it does not know its data. Name a config with --cfg.")
    cfg = load_config(config, overrides) if config else with_overrides(load_checkpoint(model).cfg, overrides)
    return load_trained(with_overrides(cfg, {"TEST.TEST_MODEL": str(model)}))


def _measured(cfg: Config, checkpoint: Checkpoint) -> tuple[Report, list[Card]]:
    """As for an export, whose files are then let go."""
    with scratch_folder() as scratch:
        _, report, examples = write_checkpoint(cfg, checkpoint, scratch)
    return report, examples


def _read_report(path: Path) -> Report:
    try:
        report: Report = json.loads(path.read_bytes())
        render_page(report, None)  # which reads every field
    except (OSError, ValueError, LookupError, TypeError, UndefinedError):
        raise UserError(f"{path} is missing or damaged. Export again, or name the checkpoint.") from None
    return report


def _examples_again(report: Report, config: str | None, overrides: Sequence[object]) -> list[Card] | None:
    """An export's figures are in its report.json, but its pictures come from the model and the data."""
    if "fit" in report:
        log.warning("The page shows no images: only `quantize` itself has those of its --data.")
        return None
    model = Path(report["checkpoint"])
    if is_checkpoint(model) or (config and model.exists()):
        student = ["TEST.STUDENT", report["student"]]
        cfg, checkpoint = _opened(model, config, [*overrides, *student, "FREEZE.FORMATS", ["onnx"]])
        if weights_digest(checkpoint.graph) == report["weights_sha256"]:
            again, examples = _measured(cfg, checkpoint)
            if again["generated"] == report["generated"]:
                return examples
    log.warning(
        f"The page shows no images: {model} is gone or changed, or its validation data was not found."
    )
    return None
