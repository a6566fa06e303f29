"""`covey compare`."""

import contextlib
import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from covey.cli.arguments import AsJson, Settings, entrant, parse_pairs
from covey.cli.printing import print_rows
from covey.cli.quiet import quiet_ray
from covey.core.files import claim_folder
from covey.core.options import check_seed, printable


def compare(
    runs: Annotated[list[Path], typer.Argument(help="Folders of `covey train` or tune.run.")],
    out: Annotated[Path | None, typer.Option(help="A new folder for the page and figures.")] = None,
    games: Annotated[int, typer.Option(min=1, max=10**6, help="Fresh games for each seed.")] = 200,
    seed: Annotated[int, typer.Option(help="Chooses the games, which all runs share.")] = 0,
    settings: Settings = None,
    against: Annotated[str | None, typer.Option(help="The other teams' player.")] = None,
    env: Annotated[str | None, typer.Option(help="The game, if it is your own.")] = None,
    figure: Annotated[str | None, typer.Option(help="The logged figure to draw.")] = None,
    checkpoints: Annotated[
        bool, typer.Option("--checkpoints", help="Play tune.run's checkpoints, if you trust them.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Learning curves, final scores and intervals of runs with several seeds."""
    from covey.core.status import Status

    options = parse_pairs(settings)
    claim = contextlib.nullcontext() if out is None else claim_folder(out, "choose another --out")
    with claim, quiet_ray():
        from covey.training.comparison import report, results
        from covey.training.comparison.scores import Games

        rival = None if against is None else entrant(against, None)
        asked = Games(games, check_seed(seed), options, rival, env)
        with Status() as status:
            found = results.compare(runs, asked, figure, checkpoints, status.phase)
        if out is not None:
            report.write_comparison(out.resolve(), found)
    if as_json:
        print(json.dumps(found))
    else:
        scores, pairs = report.tables(found)
        print_rows(report.heading(found), scores.rows)
        print_rows(pairs.title, pairs.rows)
    for line in found["notes"] + ([f"Page: {out / report.PAGE}"] if out else []):
        print(printable(line), file=sys.stderr if as_json else sys.stdout)
