"""A comparison's folder: one offline page, a table and figures for a paper, and the data."""

from pathlib import Path
from typing import Any

import tree

from covey.core.files import replacing, write_json
from covey.core.options import printable
from covey.evaluation.report.colours import colour_of
from covey.evaluation.report.page import Page
from covey.evaluation.report.tables import write_csv
from covey.training.comparison import tables
from covey.training.comparison.latex import as_latex
from covey.training.comparison.results import AXES
from covey.training.comparison.tables import Results

PAGE = "compare.html"


def write_comparison(out: Path, exact: Results) -> None:
    """Only the JSON file has names as they are. All else is to be shown, and has them escaped."""
    from covey.training.comparison.figures import draw  # matplotlib is slow to load

    results = tree.map_structure(lambda own: printable(own) if isinstance(own, str) else own, exact)
    page = _page(results)
    with replacing(out) as draft:
        write_json(draft / "compare.json", exact)
        (draft / "table.tex").write_text(as_latex(results), encoding="utf-8")
        for name, rows in {
            "scores": tables.scores(results).rows,
            "pairs": tables.pairs(results).rows,
            "seeds": tables.seeds(results).rows,
            "curves": tables.points(results),
            "aggregate": tables.aggregates(results),
        }.items():
            write_csv(draft / f"{name}.csv", rows) if rows else None
        draw(draft, results, page.colours)
        page.link_files(draft)
        page.write(draft / PAGE)


def _page(results: Results) -> Page:
    page, several = Page(tables.heading(results)), "columns" in results
    page.notes, page.tables = results["notes"], [*tables.summary(results)]
    page.tables += [tables.scores(results), tables.pairs(results)] if several else []
    page.tables.append(tables.seeds(results))
    rows = results["algorithms" if several else "runs"]
    page.colours = {row["name"]: colour_of(number) for number, row in enumerate(rows)}
    for column in tables.columns_of(results):
        what = f"{column['name']}: {column['figure']}" if several else column["figure"].capitalize()
        for axis in AXES:
            if lines := [
                {"name": run["name"], "y": own["iqm"], "colour": page.colours[run["name"]]} | own
                for run in column["runs"]
                if (own := run["curves"][axis])
            ]:
                title = f"{what} in training, with 95% bands over the seeds"
                page.charts.append({"title": title, "x": tables.AXIS_NAMES[axis], "lines": lines})
    page.charts += [_scores(panel, page, several) for panel in tables.score_panels(results)]
    return page


def _scores(panel: Results, page: Page, several: bool) -> dict[str, Any]:
    """The figure `scores`, drawn by the page so that it can be read at any width."""
    rows = [
        {
            "name": run["name"] + " (logged)" * (run.get("source") == "logs"),
            "colour": page.colours[run["name"]],
            "score": run["score"],
            "interval": run["interval"],
            "points": [trial["score"] for trial in run.get("trials", ())],
        }
        for run in panel["runs"]
    ]
    what = f"{panel['name']}: final scores" if several else "Final scores"
    seeds = ", and a dot for each seed" if any(row["points"] for row in rows) else ""
    title = f"{what}, as the interquartile mean with its 95% interval{seeds}"
    return {"title": title, "x": panel["measure"], "rows": rows}
