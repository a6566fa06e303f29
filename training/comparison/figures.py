"""A comparison's figures for a paper, as SVG and PDF."""

import math
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from covey.training.comparison.results import AXES
from covey.training.comparison.tables import AXIS_NAMES, NOT_RUN, Results, columns_of, score_panels

_LETTER_INCHES = 0.085
_ACROSS, _TITLE_LETTERS = 3, 32
# Names stay text: no dollar sign starts a formula, and no font becomes outlines.
_STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "svg.hashsalt": "covey",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
}


def draw(out: Path, results: Results, colours: Mapping[str, str]) -> None:
    """`colours` has every run's, in the order of the table's rows."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a viewer of the SVG has more fonts
        # A sweep's names hold its settings, and can be long. This is in inches.
        widest = _LETTER_INCHES * max(map(len, colours))
        for name, make in {"curves": _curves, "scores": _scores}.items():
            if figure := make(results, colours, widest):
                figure.savefig(out / f"{name}.svg", metadata={"Date": None, "Creator": None})
                figure.savefig(out / f"{name}.pdf", metadata={"CreationDate": None})


def _shape(panels: int) -> tuple[int, int]:
    down = math.ceil(panels / _ACROSS)
    return down, math.ceil(panels / down)


def _plots(figure: Figure, panels: int, share: bool) -> list[Axes]:
    plots = list(figure.subplots(*_shape(panels), sharey=share, squeeze=False).flat)
    for spare in plots[panels:]:
        spare.remove()
    return plots[:panels]


def _curves(results: Results, colours: Mapping[str, str], widest: float) -> Figure | None:
    """One game by steps and by seconds, or each of several by steps."""
    several = "columns" in results
    panels = [
        (column, axis)
        for column in columns_of(results)
        for axis in (AXES[:1] if several else AXES)
        if any(run["curves"][axis] for run in column["runs"])
    ]
    if not panels:
        return None
    down, across = _shape(len(panels))
    keys = max(1, min(3, int(8 / (widest + 1.2))))
    size = (
        max(8, 3.3 * across, widest + 1.2),
        0.4 + 2.8 * down + 0.22 * ((len(colours) - 1) // keys),
    )
    figure, lines = Figure(figsize=size, layout="constrained"), {}
    for plot, (column, axis) in zip(_plots(figure, len(panels), not several), panels, strict=True):
        for run in column["runs"]:
            if own := run["curves"][axis]:
                colour, marker = colours[run["name"]], "o" if len(own["x"]) == 1 else None
                label = run["name"] if several else f"{run['name']} (n={run['seeds']})"
                (lines[label],) = plot.plot(own["x"], own["iqm"], color=colour, marker=marker)
                plot.fill_between(own["x"], own["low"], own["high"], color=colour, alpha=0.2, lw=0)
        plot.set_xlabel(AXIS_NAMES[axis])
        plot.xaxis.set_major_formatter(EngFormatter(sep=""))
        if several:
            plot.set_title(textwrap.fill(column["name"], _TITLE_LETTERS))
        if axis == "steps":
            plot.set_ylabel(f"{column['figure']} in training")
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=keys, frameon=False)
    return figure


def _scores(results: Results, colours: Mapping[str, str], widest: float) -> Figure:
    several, panels = "columns" in results, score_panels(results)
    down, across = _shape(len(panels))
    size = max(5, 3 * across) + widest, down * (0.9 + 0.3 * several + 0.45 * len(colours))
    figure = Figure(figsize=size, layout="constrained")
    for plot, panel in zip(_plots(figure, len(panels), True), panels, strict=True):
        _bars(plot, panel["runs"], colours, "" if "aggregate" in panel else NOT_RUN)
        label = panel["measure"] + ("" if several else ": seeds, IQM and 95% interval")
        plot.set_xlabel(label)
        if several:
            plot.set_title(textwrap.fill(panel["name"], _TITLE_LETTERS))
    if several:
        figure.supxlabel("Seeds, IQM and 95% interval", size="medium")
    return figure


def _bars(plot: Axes, runs: Sequence[Results], colours: Mapping[str, str], absent: str) -> None:
    by_name = {run["name"]: run for run in runs}
    mixed = len({run.get("source") for run in runs}) > 1
    remark: Any = {"transform": plot.get_yaxis_transform(), "color": "#666666", "size": "small"}
    for place, (name, colour) in enumerate(colours.items()):
        if not (run := by_name.get(name)):
            plot.text(0.5, place, absent, ha="center", va="center", **remark)
            continue
        if run["interval"]:
            bar: Any = {"color": colour, "lw": 14, "alpha": 0.5, "solid_capstyle": "butt"}
            plot.plot(run["interval"], [place] * 2, **bar)
        own = [trial["score"] for trial in run.get("trials", ())]
        plot.plot(own, [place] * len(own), ".", color="#444444")
        plot.plot(run["score"], place, "|", color="black", markersize=18, markeredgewidth=2)
        if mixed and run["source"] == "logs":
            plot.text(0.02, place - 0.27, "logged", **remark)
    plot.set_yticks(range(len(colours)), list(colours))
    plot.set_ylim(len(colours) - 0.5, -0.5)
