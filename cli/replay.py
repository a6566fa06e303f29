"""`covey replay`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from covey.cli import arguments
from covey.cli.printing import print_rows
from covey.cli.quiet import quiet_ray
from covey.core.options import printable


def replay(
    files: Annotated[
        list[Path],
        typer.Argument(help="Replay files, trajectory folders, or folders of these."),
    ],
    verify: Annotated[
        bool, typer.Option("--verify", help="Exit with 1 unless every step matches the record.")
    ] = False,
    losses: Annotated[bool, typer.Option("--losses", help="Say why each unit was lost.")] = False,
    player: Annotated[
        str | None, typer.Option(help="Which losses would this player have changed?")
    ] = None,
    seat: Annotated[
        str | None, typer.Option(help="The team or number whose place it takes. Default: each.")
    ] = None,
    python: arguments.Python = None,
    sandbox: arguments.Sandbox = None,
    html: Annotated[Path | None, typer.Option(help="Write a page with a viewer.")] = None,
    as_json: arguments.AsJson = False,
) -> None:
    """Play recorded episodes again, and say how they went."""
    from covey.evaluation import replays
    from covey.evaluation.submissions.process import Limits

    if seat is not None and player is None:
        raise ValueError("--seat says where --player sits; give both")
    spec = None if player is None else arguments.entrant(player, python)
    request = replays.ReplayRequest(losses, spec, seat, Limits(sandbox=sandbox))
    with quiet_ray():
        results = replays.replay(files, request, html)
    if as_json:
        print(json.dumps(results))
    for episode in () if as_json else results["episodes"]:
        summary, tables = replays.describe(episode)
        print(printable(summary))
        for kind, first in episode["differences"].items():
            print(f"  {kind} differ, first at {printable(first)}")
        if verify and not episode["differences"]:
            print("  verified: every step matches the record")
        for table in tables:
            print_rows(table.title, table.rows)
    if html and not as_json:
        print(f"Viewer: {printable(html)}")
    if verify and not results["verified"]:
        raise typer.Exit(1)
