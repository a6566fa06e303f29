"""A comparison as tables, one offline page, figures for a paper, and CSV files."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tree

from covey.core.files import replacing, write_json
from covey.core.options import printable
from covey.evaluation.report.colours import colour_of
from covey.evaluation.report.page import Page
from covey.evaluation.report.tables import ReportTable, write_csv
from covey.training.comparison.results import AXES

Results = Mapping[str, Any]

PAGE = "compare.html"
_AXIS_NAMES = {"steps": "env steps", "seconds": "seconds"}
_LETTER_INCHES = 0.085
# Names stay text: no dollar sign starts a formula, and no font becomes outlines.
_STYLE = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "svg.hashsalt": "covey",
}


def heading(results: Results) -> str:
    if not results["games"]:
        return results["measure"].capitalize()
    return (
        f"{results['env']}: {results['measure']} in {results['games']:,} fresh games for each seed"
    )


def tables(results: Results) -> list[ReportTable]:
    scores = [
        {
            "run": run["name"],
            "seeds": run["seeds"],
            "interquartile mean": run["score"],
            "95% interval": run["interval"],
            **{_AXIS_NAMES[axis]: run[axis] and round(run[axis]) for axis in AXES},
        }
        for run in results["runs"]
    ]
    pairs = [
        {
            "run": pair["runs"][0],
            "against": pair["runs"][1],
            "chance of beating it": pair["chance"],
            "p": pair["p"],
            "told apart": "yes"
            if pair["apart"]
            else "no"
            if pair["enough_seeds"]
            else "too few seeds",
        }
        for pair in results["pairs"]
    ]
    return [
        ReportTable(
            "Final scores",
            scores,
            {"interquartile mean": "The mean over the seeds, without the best and worst quarter."},
        ),
        ReportTable(
            "Pairs",
            pairs,
            {
                "chance of beating it": "How often one of its seeds scored above one of the other.",
                "p": "How often equal runs would differ as much.",
                "told apart": "Whether p is so low that any false claim here has a 5% chance.",
            },
        ),
    ]


def write_comparison(out: Path, exact: Results) -> None:
    """Only the JSON file has names as they are. All else is to be shown, and has them escaped."""
    results = tree.map_structure(lambda own: printable(own) if isinstance(own, str) else own, exact)
    runs, (scores, pairs) = results["runs"], tables(results)
    seeds = [{"run": run["name"]} | trial for run in runs for trial in run["trials"]]
    points = [
        {"run": run["name"], "axis": axis, **dict(zip(curve, values, strict=True))}
        for run in runs
        for axis, curve in run["curves"].items()
        for values in zip(*(curve or {}).values(), strict=True)
    ]
    page = Page(heading(results))
    page.notes, page.tables = results["notes"], [scores, pairs, ReportTable("Each seed", seeds)]
    page.colours = {run["name"]: colour_of(number) for number, run in enumerate(runs)}
    for axis in AXES:
        if curves := {run["name"]: run["curves"][axis] for run in runs if run["curves"][axis]}:
            title = f"{results['figure'].capitalize()} in training, with 95% bands over the seeds"
            lines = [
                {"name": name, "y": own["iqm"], "colour": page.colours[name]} | own
                for name, own in curves.items()
            ]
            page.charts.append({"title": title, "x": _AXIS_NAMES[axis], "lines": lines})
    with replacing(out) as draft:
        page.write(draft / PAGE)
        write_json(draft / "compare.json", exact)
        for name, rows in {
            "scores": scores.rows,
            "pairs": pairs.rows,
            "seeds": seeds,
            "curves": points,
        }.items():
            write_csv(draft / f"{name}.csv", rows) if rows else None
        _draw(draft, results, page.colours)


def _draw(out: Path, results: Results, colours: Mapping[str, str]) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    runs = results["runs"]
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # a viewer of the SVG has more fonts
        # A sweep's names hold its settings, and can be long. This is in inches.
        widest = _LETTER_INCHES * max(len(run["name"]) for run in runs)
        columns = max(1, min(3, int(8 / (widest + 1.2))))
        size = max(8, widest + 1.2), 3.2 + 0.22 * ((len(runs) - 1) // columns)
        curves = Figure(figsize=size, layout="constrained")
        plots, lines = curves.subplots(1, 2, sharey=True), {}
        for plot, axis in zip(plots, AXES, strict=True):
            for run in runs:
                if own := run["curves"][axis]:
                    style = {
                        "color": colours[run["name"]],
                        "marker": "o" if len(own["x"]) == 1 else None,
                    }
                    (lines[f"{run['name']} (n={run['seeds']})"],) = plot.plot(
                        own["x"], own["iqm"], **style
                    )
                    plot.fill_between(
                        own["x"], own["low"], own["high"], color=style["color"], alpha=0.2, lw=0
                    )
            plot.set_xlabel(_AXIS_NAMES[axis])
            plot.xaxis.set_major_formatter(matplotlib.ticker.EngFormatter(sep=""))
        plots[0].set_ylabel(f"{results['figure']} in training")
        curves.legend(
            lines.values(), lines, loc="outside upper center", ncols=columns, frameon=False
        )

        scores = Figure(figsize=(5 + widest, 0.9 + 0.45 * len(runs)), layout="constrained")
        plot = scores.subplots()
        for place, run in enumerate(runs):
            if run["interval"]:
                plot.plot(
                    run["interval"],
                    [place] * 2,
                    color=colours[run["name"]],
                    lw=14,
                    alpha=0.5,
                    solid_capstyle="butt",
                )
            own = [trial["score"] for trial in run["trials"]]
            plot.plot(own, [place] * len(own), ".", color="#444444")
            plot.plot(run["score"], place, "|", color="black", markersize=18, markeredgewidth=2)
        plot.set_yticks(range(len(runs)), [run["name"] for run in runs])
        plot.set_ylim(len(runs) - 0.5, -0.5)
        plot.set_xlabel(f"{results['measure']}: seeds, IQM and 95% interval")
        for name, figure in {"curves": curves, "scores": scores}.items():
            for own in figure.axes:
                own.spines[["top", "right"]].set_visible(False)
            figure.savefig(out / f"{name}.svg", metadata={"Date": None, "Creator": None})
            figure.savefig(out / f"{name}.pdf", metadata={"CreationDate": None})
