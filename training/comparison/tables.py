"""A comparison as tables, which the terminal, the page, LaTeX and the CSV files all show."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from covey.evaluation.report.tables import ReportTable, shown
from covey.training.comparison.results import AXES

Results = Mapping[str, Any]

AXIS_NAMES = {"steps": "env steps", "seconds": "seconds"}
ALL_GAMES, NOT_RUN = "all games", "not run"
AGGREGATE = (
    "The interquartile mean over all games and seeds, after each game's worst seed is scaled to 0 "
    "and its best to 1. The interval is from a stratified bootstrap, with Student's t."
)
_SOURCES = {"games": "fresh games", "logs": "logged curves"}


class Grid(NamedTuple):
    """Algorithm by game. A cell is a run or an aggregate, or None where there is neither."""

    games: list[str]
    rows: dict[str, list[Results | None]]
    has_aggregate: bool


def columns_of(results: Results) -> Sequence[Results]:
    return results.get("columns", [results])


def score_panels(results: Results) -> list[Results]:
    """Each game, and then any aggregate. Each has a `name`, a `measure` and `runs`."""
    overall = [own for own in results.get("algorithms", ()) if own["score"] is not None]
    last = {"name": ALL_GAMES, "measure": "normalised score", "runs": overall, "aggregate": True}
    return [*columns_of(results), *([last] if overall else [])]


def grid_of(results: Results) -> Grid:
    columns = columns_of(results)
    runs = [{run["algorithm"]: run for run in column["runs"]} for column in columns]
    overall = {own["name"]: own for own in results.get("algorithms", ())}
    rows = {name: [own.get(name) for own in runs] for name in overall or runs[0]}
    if has_aggregate := any(own["score"] is not None for own in overall.values()):
        for name, own in overall.items():
            logged = any(run and run["source"] == "logs" for run in rows[name])
            cell = own | {"source": "logs" if logged else "games"}
            rows[name].append(None if own["score"] is None else cell)
    return Grid([own["name"] for own in columns] + [ALL_GAMES] * has_aggregate, rows, has_aggregate)


def heading(results: Results) -> str:
    if "columns" in results:
        return f"Final scores on {len(results['columns'])} games"
    if not results["games"]:
        return results["measure"].capitalize()
    return (
        f"{results['env']}: {results['measure']} in {results['games']:,} fresh games for each seed"
    )


def summary(results: Results) -> tuple[ReportTable, ReportTable]:
    """What the terminal shows."""
    if "columns" not in results:
        return scores(results), pairs(results)
    games = [
        {"game": column["name"], "score": column["measure"]}
        | {"fresh games for each seed": column["games"] or "none"}
        for column in results["columns"]
    ]
    return _by_game(grid_of(results)), ReportTable("Games", games)


def _by_game(grid: Grid) -> ReportTable:
    """An algorithm takes several lines, so that more games fit side by side."""
    rows = []
    for name, cells in grid.rows.items():
        lines = [_lines(cell) for cell in cells]
        lines[-1] = [""] * 4 if grid.has_aggregate and not cells[-1] else lines[-1]
        for at, label in enumerate(("interquartile mean", "95% interval", "worst seed", "seeds")):
            row = {"algorithm": "" if at else name, "": label}
            for game, own in zip(grid.games, lines, strict=True):
                row[f"{game} " if game in row else game] = own[at]  # a game may have any name
            rows.append(row)
    return ReportTable("Algorithm by game", rows, {ALL_GAMES: AGGREGATE})


def _lines(cell: Results | None) -> list[str]:
    if cell is None:
        return [NOT_RUN, "", "", ""]
    lines = [shown(cell.get(key)) for key in ("score", "interval", "worst", "seeds")]
    return [lines[0] + " (logged)" * (cell.get("source") == "logs"), *lines[1:]]


def _of_all(
    results: Results, rows_of: Callable[[Results], Iterable[dict[str, Any]]]
) -> list[dict[str, Any]]:
    """The rows of each game, which they name if there are several."""
    return [
        ({"game": column["name"]} if "columns" in results else {}) | row
        for column in columns_of(results)
        for row in rows_of(column)
    ]


def scores(results: Results) -> ReportTable:
    several = "columns" in results
    mixed = several or len({run["source"] for run in results["runs"]}) > 1

    def row(run: Results) -> dict[str, Any]:
        return {
            "run": run["name"],
            "seeds": run["seeds"],
            "interquartile mean": run["score"],
            "95% interval": run["interval"],
            **({"worst seed": run["worst"]} if several else {}),
            **{AXIS_NAMES[axis]: run[axis] and round(run[axis]) for axis in AXES},
            **({"from": _SOURCES[run["source"]]} if mixed else {}),
        }

    return ReportTable(
        "Final scores",
        _of_all(results, lambda column: map(row, column["runs"])),
        {"interquartile mean": "The mean over the seeds, without the best and worst quarter."},
    )


def pairs(results: Results) -> ReportTable:
    def row(pair: Results) -> dict[str, Any]:
        undecided = "no" if pair["enough_seeds"] else "too few seeds"
        return {
            "run": pair["runs"][0],
            "against": pair["runs"][1],
            "chance of beating it": pair["chance"],
            "p": pair["p"],
            "told apart": "yes" if pair["apart"] else undecided,
        }

    where = "in one game" if "columns" in results else "here"
    return ReportTable(
        "Pairs",
        _of_all(results, lambda column: map(row, column["pairs"])),
        {
            "chance of beating it": "How often one of its seeds scored above one of the other.",
            "p": "How often equal runs would differ as much.",
            "told apart": f"Whether p is so low that any false claim {where} has a 5% chance.",
        },
    )


def seeds(results: Results) -> ReportTable:
    def rows(column: Results) -> list[dict[str, Any]]:
        return [{"run": run["name"]} | trial for run in column["runs"] for trial in run["trials"]]

    return ReportTable("Each seed", _of_all(results, rows))


def points(results: Results) -> list[dict[str, Any]]:
    def rows(column: Results) -> list[dict[str, Any]]:
        return [
            {"run": run["name"], "axis": axis, **dict(zip(curve, values, strict=True))}
            for run in column["runs"]
            for axis, curve in run["curves"].items()
            for values in zip(*(curve or {}).values(), strict=True)
        ]

    return _of_all(results, rows)


def aggregates(results: Results) -> list[dict[str, Any]]:
    return [
        {"run": own["name"], "interquartile mean": own["score"], "95% interval": own["interval"]}
        for own in results.get("algorithms", ())
    ]
