"""`covey check`."""

import json
import os
from typing import Annotated, Any

import typer

from covey.cli import arguments
from covey.cli.printing import print_rows
from covey.core.options import printable

_LIMITS = {
    "turn_seconds": "seconds of the slowest turn",
    "overage_seconds": "seconds of the reserve, in a game",
    "memory_mb": "MB of memory",
}


def check(
    env: str,
    submission: Annotated[
        str, typer.Argument(help="A .py file, a folder, an archive or an export.")
    ],
    games: Annotated[
        int, typer.Option(help="The first is whole, and the others are cut after 50 moves.")
    ] = 4,
    seed: Annotated[int, typer.Option(help="Chooses the episodes.")] = 0,
    settings: arguments.Settings = None,
    python: arguments.Python = None,
    sandbox: arguments.Sandbox = None,
    turn_seconds: arguments.TurnSeconds = None,
    overage_seconds: arguments.OverageSeconds = None,
    memory_mb: arguments.MemoryMb = arguments.MEMORY_MB,
    as_json: arguments.AsJson = False,
) -> None:
    """Try a submission under a tournament's limits. Exits with 1 if it forfeits."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # as in `evaluate`
    arguments.find_module_of(env)
    from covey.evaluation import check as checking
    from covey.evaluation.submissions.process import Limits

    limits = Limits(turn_seconds, overage_seconds, memory_mb, sandbox)
    player, options = arguments.entrant(submission, python), arguments.parse_pairs(settings)
    found = checking.check(env, player, options, limits, games, seed)
    if as_json:
        print(json.dumps(found))
    elif found["fault"]:
        _print_fault(found)
    else:
        count = len(found["games"])
        print_rows(
            f"{found['player']} played {count:,} game{'s' * (count > 1)} of {found['env']} "
            "without a fault",
            [{"": words, **found[key]} for key, words in _LIMITS.items()],
        )
    if found["fault"]:
        raise typer.Exit(1)


def _print_fault(found: dict[str, Any]) -> None:
    from covey.evaluation.report.page import printable_lines

    fault = found["fault"]
    if fault["log"]:
        print(printable_lines(fault["log"].rstrip()), end="\n\n")
    where = f"game {len(found['games'])}, as {fault['seat']} on seed {fault['seed']}"
    print(printable(f"{found['player']} forfeits {where}: {fault['reason']}"))
