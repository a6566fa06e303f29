"""A Pursuit player's win rate against the other side's best response, and a pair's NashConv."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from covey.core.bots import Bot, Lineup
from covey.core.game import Game
from covey.core.jit import Array
from covey.envs.pursuit.engine import ATTACKER, DEFENDERS
from covey.envs.pursuit.game import Pursuit
from covey.envs.pursuit.rules.walks import nodes_of, trimmed
from covey.envs.pursuit.solving.attacker_oracle import seeds_on
from covey.evaluation.intervals import interval
from covey.evaluation.matches import Match, Side
from covey.evaluation.pursuit.worst_plan import against_worst_plan
from covey.evaluation.pursuit.worst_walk import against_worst_walk

EVERY_WALK, SEARCH = "every walk", "best-response search"
BEST_PLAN, OPTIMAL, SCRIPT = "integer program", "optimal play", "a script"


def check(game: Game[Any], bots: Sequence[Bot]) -> None:
    if tuple(Lineup(bots).agents) not in [group.agents for group in game.full.groups]:
        raise ValueError("--worst-case is for a player of a whole side of Pursuit-v0; leave it out")


def worst_case(seated: Game[Any], bots: Sequence[Bot], games: int, seed: int) -> dict[str, Any]:
    """Find the best response on some episodes, and then measure it on `games` fresh ones.

    The lowest of many noisy rates is too low, which is why the last step is apart. Of many maps,
    each has its own best response and an equal share of the episodes.
    """
    game, rng = cast(Pursuit, seated.full), np.random.default_rng([seed, 1])
    side = game.teams[game.team_of[bots[0].agents[0]]]
    each = math.ceil(games / len(game.level.maps))
    judges = [_of_defenders if side == DEFENDERS else _of_attacker]
    if game.board.attacker_sees:
        # Optimal play punishes the defenders' mistakes, but only a search of walks draws them out.
        judges = [_in_sight, *(judges if side == DEFENDERS and game.level.has_exits else [])]
    results = (judge(game, bots, each, rng) for judge in judges)
    wins, found = min(results, key=lambda own: own[0].mean())
    return {
        "worst_case": float(wins.mean()),
        "worst_case_interval": list(interval(wins, game.score_range) or ()),
        "worst_case_side": side,
        **found,
    }


def _of_defenders(
    game: Pursuit, bots: Sequence[Bot], games: int, rng: np.random.Generator
) -> tuple[Array, dict[str, Any]]:
    found = [against_worst_walk(game, n, bots, games, rng) for n in range(len(game.level.maps))]
    _, walk, _ = min(found, key=lambda own: own[0].mean())
    played, first = game.level.locate(walk[0])
    own_walk = trimmed(played.board, walk - first)
    return np.concatenate([own[0] for own in found]), {
        "worst_walk": nodes_of(played.board, played.scenario.streets, own_walk),
        "method": EVERY_WALK if all(own[2] for own in found) else SEARCH,
    }


def _of_attacker(
    game: Pursuit, bots: Sequence[Bot], games: int, rng: np.random.Generator
) -> tuple[Array, dict[str, Any]]:
    found = [against_worst_plan(game, n, bots, games, rng) for n in range(len(game.level.maps))]
    wins, exact = zip(*found, strict=True)
    return np.concatenate(wins), {"method": BEST_PLAN if all(exact) else SEARCH}


def _in_sight(
    game: Pursuit, bots: Sequence[Bot], games: int, rng: np.random.Generator
) -> tuple[Array, dict[str, Any]]:
    """Against optimal play or, where the game is too large for that, the best script."""
    own = bots[0].agents[0]
    other = game.groups[1 - game.group_of[own]]
    try:
        rival, method = game.make_bot("optimal", other.agents), OPTIMAL
    except ValueError:
        script = "lookahead" if game.level.has_exits else "surround"
        name = "evade" if other.name == ATTACKER else script
        rival, method = game.make_bot(name, other.agents), f"{SCRIPT}, {name}"
    seeds = seeds_on(game, np.arange(len(game.level.maps)).repeat(games), rng)
    rows = np.arange(len(seeds))
    played = Match(game, [Side(bots, rows), Side([rival], rows)], seeds).play()
    steps = {"worst_case_steps": float(played.metrics["steps"].mean())} if game.variant else {}
    return played.scores[:, own], {"method": method} | steps


def between(players: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """What the results gain from all players' worst cases together.

    A pair's NashConv is what the two sides would gain by their best responses. Their own win rates
    add up to 1, so it needs no game between them.
    """
    sides = [[p for p in players if p["worst_case_side"] == own] for own in (DEFENDERS, ATTACKER)]
    pairs = [
        {
            DEFENDERS: d["name"],
            ATTACKER: a["name"],
            "nash_conv": 1 - d["worst_case"] - a["worst_case"],
        }
        for d in sides[0]
        for a in sides[1]
    ]
    return {"nash_conv": pairs} if pairs else {}
