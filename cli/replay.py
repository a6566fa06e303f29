"""`covey replay`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from covey.cli.arguments import AsJson
from covey.cli.printing import printable


def replay(
    files: Annotated[list[Path], typer.Argument(help="flatland-rl trajectory folders.")],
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
        figures = ", ".join(f"{name} {value:.4g}" for name, value in episode["metrics"].items())
        name = printable(f"{episode['file']} ({episode['episode']})")
        print(f"{name}: {episode['trains']} trains, {episode['steps']} steps, {figures}")
        for kind, first in episode["differences"].items():
            print(f"  {kind} differ, first at {printable(first)}")
        if verify and not episode["differences"]:
            print("  verified: every step matches the record")
    if verify and not results["verified"]:
        raise typer.Exit(1)
