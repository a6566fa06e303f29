"""`covey replay`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from covey.cli.arguments import AsJson
from covey.cli.printing import printable


def replay(
    files: Annotated[
        list[Path],
        typer.Argument(help="Kaggle's Halite replays, or flatland-rl trajectory folders."),
    ],
    verify: Annotated[
        bool, typer.Option("--verify", help="Exit with 1 unless every step matches the record.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Play recorded episodes again, and say how they went."""
    from covey.evaluation import replays

    results = replays.replay(files)
    if as_json:
        print(json.dumps(results))
    for episode in () if as_json else results["episodes"]:
        print(printable(_summary(episode)))
        for kind, first in episode["differences"].items():
            print(f"  {kind} differ, first at {printable(first)}")
        if verify and not episode["differences"]:
            print("  verified: every step matches the record")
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
