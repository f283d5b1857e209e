"""The page's charts, as inline SVG that takes its colours from the style sheet. No user's text goes in."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Sequence

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pdseg_quant.report.curves import Stage
from pdseg_quant.report.summary import Report

# Stand-ins, which become the CSS variables of these names.
_COLOURS = {
    name: f"#0a0b{index:02x}" for index, name in enumerate(("muted", "rule", "float", "quant", "third"))
}
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "report",
    "font.size": 9,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), _COLOURS["muted"]),
    **dict.fromkeys(("axes.edgecolor", "grid.color"), _COLOURS["rule"]),
    **{f"axes.spines.{side}": False for side in ("top", "right", "left")},
    **{"axes.grid": True, "axes.grid.axis": "y", "axes.axisbelow": True, "ytick.major.size": 0},
    **{"axes.formatter.useoffset": False, "lines.linewidth": 1.6, "lines.markersize": 3.5},
}
_MARKED_POINTS = 40
_PARTS = {"weights": "quant", "input": "third", "output": "float"}


def loss_chart(stages: Sequence[Stage]) -> Markup:
    return _chart("Training loss", "step", lambda axes: [_plot(axes, s, *s.loss.T) for s in stages])


def score_chart(stages: Sequence[Stage]) -> Markup:
    return _chart(
        "Validation score", "step", lambda axes: [_plot(axes, s, *(s.score * [1, 100]).T) for s in stages]
    )


def error_chart(layers: Sequence[Report]) -> Markup:
    def draw(axes: Axes) -> None:
        for part, colour in _PARTS.items():
            errors = [100 * layer[part]["error"] if layer[part] else float("nan") for layer in layers]
            axes.plot(
                range(1, len(layers) + 1), errors, "o-", color=_COLOURS[colour], linewidth=1, markersize=2.5
            )
        axes.set_ylim(bottom=0)

    return _chart("Error of each layer", "layer, from input to output", draw)


def _plot(axes: Axes, stage: Stage, steps: Sequence[float], values: Sequence[float]) -> None:
    marker = "o" if len(steps) <= _MARKED_POINTS else ""
    axes.plot(steps, values, marker=marker, color=_COLOURS["quant" if stage.quantized else "float"])


def _chart(title: str, across: str, draw: Callable[[Axes], object]) -> Markup:
    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure(figsize=(4.4, 2.5))
        axes = figure.add_axes((0.11, 0.18, 0.86, 0.78), xlabel=across)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        draw(axes)
        file = io.StringIO()
        no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(file, format="svg", transparent=True, metadata=no_metadata)
    opening = rf'<svg class="chart" role="img" aria-label="{title}" \1>'
    svg = re.sub(r'^.*?<svg [^>]*(viewBox="[^"]*")[^>]*>', opening, file.getvalue(), count=1, flags=re.DOTALL)
    for name, stand_in in _COLOURS.items():
        svg = svg.replace(stand_in, f"var(--{name})")
    return Markup(svg)
