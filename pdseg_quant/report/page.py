"""report.html: one file, with no script and nothing to fetch."""

from __future__ import annotations

import functools
import math
import statistics
from collections.abc import Sequence
from pathlib import PurePath

import jinja2

from pdseg_quant.deploy.summary import Report
from pdseg_quant.quant.layers import SATURATION_SAFE_BITS
from pdseg_quant.report.cards import Card, class_colour
from pdseg_quant.report.curves import training_stages
from pdseg_quant.report.notes import method_notes, short_path
from pdseg_quant.report.table import agreement, percent, size


def render_page(report: Report, examples: Sequence[Card] | None) -> bytes:
    """`examples` is None if the model and its data were not at hand."""
    from pdseg_quant.report import charts  # matplotlib is slow to import

    stages, layers = training_stages(report), report["layers"]
    page = _template().render(
        report=report,
        title=report["recipe"] or PurePath(report["checkpoint"]).name,
        model=short_path(report["checkpoint"]),
        bits=_usual_bits(layers),
        fastest=min(report["files"], key=lambda entry: entry["latency_ms"] or math.inf),
        method=list(method_notes(report)),
        stages=stages,
        trained_further=any(stage.quantized and len(stage.loss) for stage in stages),
        loss_chart=any(len(stage.loss) for stage in stages) and charts.loss_chart(stages),
        score_chart=any(len(stage.score) for stage in stages) and charts.score_chart(stages),
        error_chart=layers and charts.error_chart(layers),
        classes=sorted(
            report["classes"], key=lambda entry: (entry["trained"] - entry["float"], entry["trained"])
        ),
        examples=examples,
    )
    return page.encode("utf-8", "replace")  # a file's name need not be valid text


def _usual_bits(layers: Sequence[Report]) -> str:
    """What most layers have, such as W4A8. Seven-bit weights are the 8-bit setting's."""
    if not layers:
        return "float32"
    weights, inputs = statistics.mode((layer["weights"]["bits"], layer["input"]["bits"]) for layer in layers)
    return f"W{8 if weights == SATURATION_SAFE_BITS else weights}A{inputs}"


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "agreement": agreement, "colour": class_colour, "size": size}
    return environment.get_template("page.jinja")
