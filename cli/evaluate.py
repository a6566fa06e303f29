"""`covey evaluate` and `covey kaggle-python`."""

import contextlib
import functools
import json
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import progress
from rich.console import Console

from covey.cli import arguments
from covey.cli.printing import print_rows
from covey.cli.quiet import quiet_ray
from covey.core.options import printable


def evaluate(
    env: str,
    players: Annotated[
        list[str],
        typer.Argument(
            help="Built-in names, exports, checkpoints, .py files, submissions, folders of these, "
            "or YAML lists. Settings follow as PLAYER@KEY=VALUE."
        ),
    ],
    games: Annotated[
        int | None,
        typer.Option(help="For each player. Default: 200, 20 or more with code, 1 a level file."),
    ] = None,
    seed: Annotated[int, typer.Option(help="All players get the same episodes.")] = 0,
    settings: arguments.Settings = None,
    out: Annotated[Path | None, typer.Option(help="A folder for the games and the report.")] = None,
    resume: Annotated[
        bool,
        typer.Option("--resume", help="Play what --out still lacks. Players may have changed."),
    ] = False,
    challenger: Annotated[
        bool, typer.Option("--challenger", help="The first player meets the others in every game.")
    ] = False,
    by_side: Annotated[
        bool | None,
        typer.Option(
            "--by-side/--no-by-side",
            help="Payoffs of one team's players against the other's. Default: if the sides differ.",
        ),
    ] = None,
    levels: Annotated[Path | None, typer.Option(help="A folder of level files to play.")] = None,
    worst_case: Annotated[
        bool, typer.Option("--worst-case", help="Also against the opponent that is worst for each.")
    ] = False,
    opening_moves: Annotated[
        int, typer.Option(min=0, help="Random moves that start each game, alike on each seed.")
    ] = 0,
    max_moves: Annotated[
        int | None,
        typer.Option(help="Cut a game here. Default: 10,000, or beyond the game's own limit."),
    ] = None,
    score_range: Annotated[
        str | None, typer.Option(metavar="LOW,HIGH", help="The scores that there can be.")
    ] = None,
    python: arguments.Python = None,
    sandbox: arguments.Sandbox = None,
    turn_seconds: arguments.TurnSeconds = None,
    overage_seconds: arguments.OverageSeconds = None,
    memory_mb: arguments.MemoryMb = arguments.MEMORY_MB,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Games at once. Default: one for each CPU.")
    ] = None,
    address: Annotated[str | None, typer.Option(help="A Ray cluster to play on.")] = None,
    as_json: arguments.AsJson = False,
) -> None:
    """Score and rank players, with 95% intervals."""
    # Threads gain little on networks this small, and on a busy machine they spin and lose much.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    arguments.find_module_of(env)
    from covey.evaluation import scoring
    from covey.evaluation.submissions.process import Limits
    from covey.evaluation.workers import Workers

    def start() -> None:
        import ray

        from covey.training import start_ray

        if not ray.is_initialized():  # or it would print late news, of a lost node, after the JSON
            leaving.callback(ray.shutdown)
        # Ray would lower its workers' priority, and with it that of players who are on the clock.
        os.environ.setdefault("RAY_worker_niceness", "0")
        start_ray(address=address, log_to_driver=False)

    within = None if score_range is None else arguments.parse_numbers(score_range, "--score-range")
    here = workers == 1 and not address
    with quiet_ray(), contextlib.ExitStack() as leaving, _progress_bar() as advance:
        results = scoring.evaluate(
            env,
            arguments.parse_pairs(settings),
            [arguments.entrant(player, python) for player in players],
            games,
            seed,
            out,
            worst_case,
            levels=levels,
            resume=resume,
            challenger=challenger,
            by_side=by_side,
            opening_moves=opening_moves,
            max_moves=max_moves,
            score_range=within,
            limits=Limits(turn_seconds, overage_seconds, memory_mb, sandbox),
            workers=Workers(None if here else start, workers, bool(address or workers)),
            progress=advance,
        )
    if as_json:
        print(json.dumps(results))
        for note in results["skipped"]:
            print(printable(note), file=sys.stderr)
    else:
        _print_results(results, out)


@contextlib.contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None]]:
    console = Console(stderr=True)
    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    hidden = not console.is_terminal
    with progress.Progress(
        "Games", *columns, console=console, transient=True, disable=hidden
    ) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _print_results(results: dict[str, Any], out: Path | None) -> None:
    from covey.evaluation.report import tables

    print_rows(tables.heading(results), tables.leaderboard(results).rows)
    payoffs = functools.partial(tables.payoffs, most=tables.NARROW)
    for make in (tables.by_team, tables.by_test, payoffs, tables.timings, tables.forfeits):
        print_rows((table := make(results)).title, table.rows)
    for note in tables.notes(results):
        print(printable(note))
    if out is not None:
        print(f"Report: {printable(out / 'report.html')}")
    elif any(player["failures"] for player in results["players"]):
        print("To keep the players' logs, add --out DIR.")


def kaggle_python(
    base: Annotated[
        str | None, typer.Option(help="A Python 3.8 to 3.11 to build it from. Default: covey's.")
    ] = None,
) -> None:
    """Build, once, the old Python packages that Kaggle's bots of 2020 need (`--python kaggle`)."""
    from covey.evaluation.submissions.interpreters import build_kaggle_python

    with Console(stderr=True).status("Installing numpy 1.23.5, scipy and kaggle-environments"):
        python = build_kaggle_python(base)
    print(printable(python))
