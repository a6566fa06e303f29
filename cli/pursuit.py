"""`covey solve`, which is for Pursuit alone."""

import json
import math
from typing import Annotated, Any

import typer

from covey.cli.arguments import AsJson, Settings, parse_pairs
from covey.cli.printing import print_table
from covey.core.options import printable


def solve(
    scenario: Annotated[str, typer.Argument(help="A pursuit scenario's name or file.")],
    seconds: Annotated[float, typer.Option(help="Give bounds if it takes longer.")] = 60,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """The defenders' win rate when both sides play as well as they can."""
    from covey.envs.pursuit.solving import double_oracle
    from covey.envs.registry import make_game

    if not 0 < seconds < math.inf:
        raise ValueError(f"--seconds must be above 0, not {seconds:g}")
    options = parse_pairs(settings)
    for name in ("scenario", "attacker", "defenders", "observation", "signals"):
        if options.get(name) is not None:
            raise ValueError(f"--set {name} has no effect on the game's value; leave it out")
    options["scenario"] = scenario
    game: Any = make_game("Pursuit-v0", **options).full
    ids = game.level.scenario.streets.ids
    solution = double_oracle.solve(game, seconds)
    walks: list[dict[str, Any]] = [
        {"probability": chance, "walk": [ids[node] for node in walk]}
        for walk, chance in solution.attack
    ]
    if as_json:
        bounds = {"lower": solution.lower, "upper": solution.upper, "solved": solution.solved}
        result = {"version": 1, **bounds, "seconds": solution.seconds, "attack": walks}
        drawn = getattr(game.options.scenario, "drawn", ())
        places = {name: game.level.scenario.places[name] for name in drawn}
        print(json.dumps(result | {"drawn": places, "notes": game.notes}))
        return
    found = f"the value is {solution.upper:.4g}"
    if not solution.solved:
        found = f"not solved; the value is between {solution.lower:.4g} and {solution.upper:.4g}"
    rows = [(f"{w['probability']:.3f}", " ".join(map(str, w["walk"]))) for w in walks]
    title = f"{scenario}: {found} ({solution.seconds:.1f} s)"
    print_table(title, ["probability", "the attacker's walk"], rows)
    for note in game.notes:
        print(printable(note))
