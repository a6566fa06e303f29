"""Tables for the terminal. Users' names are shown as text, never as markup or escape codes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from covey.core.options import printable


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 200
    columns = (Column(Text(printable(name)), overflow="fold") for name in header)
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console.print(Text(printable(title), style="bold"))
    console.print(table)


def print_rows(title: str, rows: Sequence[Mapping[str, Any]]) -> None:
    """One of the report's tables, unless it is empty."""
    from covey.evaluation.report.tables import shown, visible

    if rows := visible(rows):
        print_table(title, list(rows[0]), [list(map(shown, row.values())) for row in rows])
