"""Tables for the terminal. Users' names are shown as text, never as markup or escape codes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text


def printable(text: Any) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 200
    table = Table(*(Column(name, overflow="fold") for name in header), box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console.print(Text(printable(title), style="bold"))
    console.print(table)


def print_results(results: Mapping[str, Any]) -> None:
    entries = [(entry["name"], entry) for entry in results["players"]]
    entries += [(f"{entry['name']} (baseline)", entry) for entry in results["baselines"]]
    columns = [_cells(results["measure"], name, entry) for name, entry in entries]
    options = "".join(f", {name}={value}" for name, value in results["options"].items())
    title = f"{results['env']}{options}: {entries[0][1]['games']:,} games, seed {results['seed']}"
    print_table(title, list(columns[0]), [list(cells.values()) for cells in columns])


def _cells(measure: str, name: str, entry: Mapping[str, Any]) -> dict[str, str]:
    bounds = entry["interval"]
    cells = {
        "player": name,
        measure: f"{entry['score']:.3f}",
        "95% interval": f"{bounds[0]:.3f} to {bounds[1]:.3f}" if bounds else "",
    }
    if "worst_case" in entry:
        cells |= {"worst case": f"{entry['worst_case']:.3f}", "found by": entry["method"]}
    for metric in entry["metrics"]:
        cells.setdefault(metric.replace("_", " "), f"{entry[metric]:.3f}")
    return cells | {"ms a move": f"{entry['seconds_per_move'] * 1000:.3f}"}
