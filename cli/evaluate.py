"""`covey evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from covey.cli.arguments import AsJson, Settings, parse_pairs, split_player
from covey.cli.printing import print_results, printable
from covey.cli.quiet import quiet_ray


def evaluate(
    env: str,
    players: Annotated[
        list[str], typer.Argument(help="Built-in names, exports or checkpoints (PATH@KEY=VALUE).")
    ],
    games: Annotated[int, typer.Option(help="Episodes for each player.")] = 1000,
    seed: Annotated[int, typer.Option(help="All players get the same episodes.")] = 0,
    settings: Settings = None,
    out: Annotated[Path | None, typer.Option(help="A folder for the results and GIFs.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score each player, with a 95% interval."""
    from covey.evaluation import scoring

    entrants = [scoring.Entrant(player, *split_player(player)) for player in players]
    with quiet_ray():
        results = scoring.evaluate(env, parse_pairs(settings), entrants, games, seed, out)
    if as_json:
        print(json.dumps(results))
        return
    print_results(results)
    if out is not None:
        print(f"Results and GIFs: {printable(out)}")
