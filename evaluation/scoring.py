"""`covey evaluate`: each player alone, on the same episodes."""

import copy
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from covey.envs.bots import Bot
from covey.envs.files import require_unused, write_json
from covey.envs.game import Game
from covey.envs.kernels import Array
from covey.envs.options import check_seed
from covey.envs.registry import make_game
from covey.evaluation.intervals import interval
from covey.evaluation.matches import episode_seeds, one_team, play
from covey.evaluation.recording import write_gif
from covey.evaluation.worst_case import check_worst_case, worst_case
from covey.policies.players import load_bots

VERSION = 1
MAX_GAMES = 100_000_000
BASELINE = "idle"


class Entrant(NamedTuple):
    name: str
    source: str
    settings: Mapping[str, Any]


def evaluate(
    id: str,
    options: Mapping[str, Any],
    entrants: Sequence[Entrant],
    games: int,
    seed: int,
    out: Path | None = None,
    worst: bool = False,
) -> dict[str, Any]:
    """The results, which also go to `out` with a GIF of each player."""
    if not 1 <= games <= MAX_GAMES:
        raise ValueError(f"--games must be from 1 to {MAX_GAMES:,}, not {games}")
    if out is not None:
        require_unused(out, "choose another --out")
    game = make_game(id, **options).for_evaluation()
    if hasattr(game.experience, "study"):
        raise ValueError("that opponent learns only in training; use --worst-case in its place")
    seeds = episode_seeds(check_seed(seed), games)
    players = [one_team(game, load_bots(e.source, game, **e.settings)) for e in entrants]
    pursuit = [check_worst_case(game, bots) for bots in players if worst]

    def row(name: str, bots: list[Bot]) -> dict[str, Any]:
        # A copy each, or a seated player that learns would carry over from the last entrant.
        entry = {"name": name, **_summary(copy.deepcopy(game), bots, seeds)}
        return entry | worst_case(pursuit[0], bots, games, seed) if worst else entry

    results: dict[str, Any] = {
        "version": VERSION,
        "env": game.id,
        "options": dict(options),
        "seed": seed,
        "measure": game.score_name,
        "players": [row(e.name, bots) for e, bots in zip(entrants, players, strict=True)],
        "baselines": [],
    }
    for entrant, bots in zip(entrants, players, strict=True):
        searching: list[Any] = [bot for bot in bots if getattr(bot, "searches", False)]
        if searching:
            alone = [bot.without_search() for bot in searching]
            results["baselines"].append(row(f"{entrant.source}@search=false", alone))
    if BASELINE in game.players and all(entrant.source != BASELINE for entrant in entrants):
        results["baselines"].append(row(BASELINE, one_team(game, load_bots(BASELINE, game))))
    if out is not None:
        for number, (entry, bots) in enumerate(zip(results["players"], players, strict=True), 1):
            label = re.sub(r"[^\w.-]+", "_", Path(entry["name"]).name)[:60]
            entry["gif"] = f"{number}-{label}.gif"
            write_gif(out / entry["gif"], copy.deepcopy(game), bots, seeds)
        write_json(out / "results.json", results)
    return results


def _summary(game: Game[Any], bots: list[Bot], seeds: Array) -> dict[str, Any]:
    play(copy.deepcopy(game), bots, seeds[:1])  # compiles, so that the timing below is of play
    outcomes = play(game, bots, seeds)
    metrics = {name: float(values.mean()) for name, values in outcomes.metrics.items()}
    return {
        "team": game.full.teams[game.full.team_of[bots[0].agents[0]]],
        "games": len(seeds),
        "failures": 0,  # a built-in or trained player that raises stops the evaluation
        "score": float(outcomes.scores.mean()),
        "interval": interval(outcomes.scores),
        **metrics,
        "metrics": list(metrics),
        "seconds_per_move": outcomes.seconds_per_move,
    }
