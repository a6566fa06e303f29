"""`covey solve`, which is for Pursuit alone."""

import contextlib
import json
import math
from pathlib import Path
from typing import Annotated, Any

import typer

from covey.cli.arguments import AsJson, Settings, parse_pairs
from covey.cli.printing import print_table
from covey.core.files import claim_folder, write_json
from covey.core.options import printable


def solve(
    scenario: Annotated[str, typer.Argument(help="A pursuit scenario's name or file.")],
    seconds: Annotated[float, typer.Option(help="Give bounds if it takes longer.")] = 60,
    settings: Settings = None,
    out: Annotated[
        Path | None, typer.Option(help="A new folder for both sides' strategies, as players.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """The defenders' win rate when both sides play as well as they can."""
    from covey.envs.pursuit.players.strategies import strategies_of, walks_of
    from covey.envs.pursuit.solving import double_oracle, seeing
    from covey.envs.registry import make_game

    if not 0 < seconds < math.inf:
        raise ValueError(f"--seconds must be above 0, not {seconds:g}")
    options = parse_pairs(settings)
    for name in ("scenario", "attacker", "defenders", "observation", "signals"):
        if options.get(name) is not None:
            raise ValueError(f"--set {name} has no effect on the game's value; leave it out")
    options["scenario"] = scenario
    game: Any = make_game("Pursuit-v0", **options).full
    places, files = game.level.scenario.places, {}
    with claim_folder(out, "choose another --out") if out else contextlib.nullcontext():
        solution = (seeing if game.board.attacker_sees else double_oracle).solve(game, seconds)
        for side, strategy in strategies_of(game, solution).items() if out else ():
            files[side] = str(Path(out or "", f"{side}.json"))
            write_json(Path(files[side]), strategy)
    walks = walks_of(game, solution)
    if as_json:
        bounds = {"lower": solution.lower, "upper": solution.upper, "solved": solution.solved}
        result = {"version": 1, **bounds, "seconds": solution.seconds, "attack": walks}
        result |= {"steps": solution.steps, "players": files}
        drawn = {name: places[name] for name in getattr(game.options.scenario, "drawn", ())}
        print(json.dumps(result | {"drawn": drawn, "notes": game.notes}))
        return
    found = f"the value is {solution.upper:.4g}"
    if not solution.solved:
        found = f"not solved; the value is between {solution.lower:.4g} and {solution.upper:.4g}"
    title = f"{scenario}: {found} ({solution.seconds:.1f} s)"
    if rows := [(f"{w['probability']:.3f}", " ".join(map(str, w["walk"]))) for w in walks]:
        print_table(title, ["probability", "the attacker's walk"], rows)
    else:
        print(printable(title))
    if solution.steps is not None:
        ending = (
            "The attacker can force an escape"
            if places["exits"]
            else "The defenders can force a capture"
        )
        print(
            f"{ending} at step {solution.steps}, and no sooner. The horizon is {places['horizon']}."
        )
    for note in [*game.notes, *[f"Players: {' and '.join(files.values())}"] * bool(files)]:
        print(printable(note))
