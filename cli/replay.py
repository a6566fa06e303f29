"""`covey replay`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from covey.cli import arguments
from covey.cli.printing import print_rows, printable
from covey.cli.quiet import quiet_ray


def replay(
    files: Annotated[
        list[Path],
        typer.Argument(help="Kaggle's Halite replays, or flatland-rl trajectory folders."),
    ],
    verify: Annotated[
        bool, typer.Option("--verify", help="Exit with 1 unless every step matches the record.")
    ] = False,
    losses: Annotated[
        bool, typer.Option("--losses", help="Halite: say why each ship was lost.")
    ] = False,
    player: Annotated[
        str | None, typer.Option(help="Halite: which losses would this player have changed?")
    ] = None,
    seat: Annotated[
        str | None, typer.Option(help="The team or number whose place it takes. Default: each.")
    ] = None,
    python: arguments.Python = None,
    sandbox: arguments.Sandbox = False,
    html: Annotated[Path | None, typer.Option(help="Write a page with a viewer.")] = None,
    as_json: arguments.AsJson = False,
) -> None:
    """Play recorded episodes again, and say how they went."""
    from covey.evaluation import replays
    from covey.evaluation.report import tables
    from covey.evaluation.submissions.process import Limits

    if seat is not None and player is None:
        raise ValueError("--seat says where --player sits; give both")
    guesser = None
    if player is not None:
        guesser = replays.Guesser(arguments.entrant(player, python), seat, Limits(sandbox=sandbox))
    with quiet_ray():
        results = replays.replay(files, losses, guesser, html)
    if as_json:
        print(json.dumps(results))
    for episode in () if as_json else results["episodes"]:
        print(printable(_summary(episode)))
        for kind, first in episode["differences"].items():
            print(f"  {kind} differ, first at {printable(first)}")
        if verify and not episode["differences"]:
            print("  verified: every step matches the record")
        print_rows(*tables.losses("Ships", episode.get("players", [])))
        if guesser:
            print_rows(*tables.second_guesses(episode["second_guesses"], episode["names"]))
    if html and not as_json:
        print(f"Viewer: {printable(html)}")
    if verify and not results["verified"]:
        raise typer.Exit(1)


def _summary(episode: dict[str, Any]) -> str:
    if episode["env"] == "Halite-v0":
        seats = zip(episode["names"], episode["rewards"], episode["statuses"], strict=True)
        results = ", ".join(
            f"{name} {status if reward is None else f'{reward:,.0f}'}"
            for name, reward, status in seats
        )
        return f"{episode['file']}: {episode['steps']} steps; {results}"
    figures = ", ".join(f"{name} {value:.4g}" for name, value in episode["metrics"].items())
    name = f"{episode['file']} ({episode['episode']})"
    return f"{name}: {episode['trains']} trains, {episode['steps']} steps, {figures}"
