"""`covey evaluate`."""

import json
import os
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
    worst_case: Annotated[
        bool, typer.Option("--worst-case", help="Pursuit: also against the worst walk.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Score each player, with a 95% interval."""
    from covey.evaluation import scoring

    # Threads gain little on networks this small, and on a busy machine they spin and lose much.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

    entrants = [scoring.Entrant(player, *split_player(player)) for player in players]
    with quiet_ray():
        results = scoring.evaluate(
            env, parse_pairs(settings), entrants, games, seed, out, worst_case
        )
    if as_json:
        print(json.dumps(results))
        return
    print_results(results)
    if out is not None:
        print(f"Results and GIFs: {printable(out)}")
