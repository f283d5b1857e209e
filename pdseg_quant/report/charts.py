"""The page's charts, as inline SVG that takes its colours from the style sheet. No user's text goes in."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Sequence

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pdseg_quant.deploy.summary import Report
from pdseg_quant.report.curves import Stage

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
_INCHES, _PLOT_AREA = (4.4, 2.5), (0.12, 0.19, 0.85, 0.77)
_PLOT_POINTS = 72 * _INCHES[0] * _PLOT_AREA[2]  # across
_MARKED_POINTS = 40
_LEAST_SCORE_SPAN = 2  # points, so that noise does not look like a leap
_PARTS = {"weights": "quant", "input": "third", "output": "float"}


def loss_chart(stages: Sequence[Stage]) -> Markup:
    def draw(axes: Axes) -> None:
        for stage in stages:
            axes.plot(*stage.loss.T, color=_colour(stage), marker="o" if len(stage.loss) == 1 else "")

    return _chart("Training loss", "step", draw)


def score_chart(stages: Sequence[Stage]) -> Markup:
    def draw(axes: Axes) -> None:
        for stage in stages:
            steps, scores = stage.score.T
            axes.plot(
                steps, 100 * scores, color=_colour(stage), marker="o" if len(steps) <= _MARKED_POINTS else ""
            )
        low, high = axes.get_ylim()
        margin = max(_LEAST_SCORE_SPAN - (high - low), 0) / 2
        axes.set(xlim=(0, None), ylim=(low - margin, high + margin))

    return _chart("Validation score", "step", draw)


def error_chart(layers: Sequence[Report]) -> Markup:
    """A bar for each layer, divided as the squares of its parts divide the square of its error."""

    def draw(axes: Axes) -> None:
        places, base = np.arange(1, len(layers) + 1), np.zeros(len(layers))
        width = 0.7 * _PLOT_POINTS / max(len(layers) + 1, 8)
        for part, colour in _PARTS.items():
            heights = [
                layer[part]["error"] ** 2 / (layer["error"] or 1) if layer[part] else 0 for layer in layers
            ]
            top = base + 100 * np.array(heights)
            axes.vlines(places, base, top, color=_COLOURS[colour], linewidth=width)
            base = top
        axes.set(xlim=(0.2, len(layers) + 0.8), ylim=(0, None))

    return _chart("Error of each layer", "layer, from input to output", draw)


def _colour(stage: Stage) -> str:
    return _COLOURS["quant" if stage.quantized else "float"]


def _chart(title: str, across: str, draw: Callable[[Axes], object]) -> Markup:
    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure(figsize=_INCHES)
        axes = figure.add_axes(_PLOT_AREA, xlabel=across)
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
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
