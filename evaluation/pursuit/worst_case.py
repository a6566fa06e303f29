"""Pursuit defenders' win rate against the walk that is worst for them."""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from covey.core.bots import Bot, Lineup
from covey.core.game import Game
from covey.core.jit import Array
from covey.envs.pursuit.game import Pursuit
from covey.envs.pursuit.rules.board import Board
from covey.envs.pursuit.rules.state import SIGNAL_RANGE
from covey.envs.pursuit.solving.attacker_oracle import find_escapes, follow_walks, seeds_on, start
from covey.evaluation.intervals import interval
from covey.evaluation.matches import Match, Side

EVERY_WALK, SEARCH = "every walk", "best-response search"

_MOST_BEGINNINGS = 20_000  # a game with no more than this is tried in full
_FULL_PARTICLES, _SEARCH_PARTICLES, _SEARCH_WIDTH = 48, 12, 1000
_FINALISTS, _FINALIST_GAMES = 32, 192
_WORLDS_AT_ONCE = 8192


class _Walker(Bot):
    """An attacker that takes `walks[i]` in world i."""

    game: Pursuit

    def __init__(self, game: Pursuit, walks: Array) -> None:
        super().__init__(game, [len(game.agents) - 1])
        self.walks = walks

    def act(self, memory: Any, state: Any, actions: Array) -> None:
        follow_walks(self.game.board.moves, state, self.walks, actions)


def check(game: Game[Any], bots: Sequence[Bot]) -> None:
    if tuple(Lineup(bots).agents) != game.full.groups[0].agents:
        raise ValueError("--worst-case is for the defenders of Pursuit-v0; leave it out")


def worst_case(seated: Game[Any], bots: Sequence[Bot], games: int, seed: int) -> dict[str, Any]:
    """Look for the worst walk on some episodes, and then measure it on `games` fresh ones.

    The lowest of many noisy rates is too low, which is why the last step is apart. Of many maps,
    each has its own worst walk and an equal share of the episodes.
    """
    game, rng = cast(Pursuit, seated.full), np.random.default_rng([seed, 1])
    maps = game.level.maps
    found = [_on_map(game, n, bots, math.ceil(games / len(maps)), rng) for n in range(len(maps))]
    wins, walk, _ = min(found, key=lambda own: own[0].mean())
    wins, (played, first) = np.concatenate([own[0] for own in found]), game.level.locate(walk[0])
    walk = walk[: (game.board.exit_number[walk] >= 0).argmax() + 1] - first
    return {
        "worst_case": float(wins.mean()),
        "worst_case_interval": list(interval(wins, game.score_range) or ()),
        "worst_walk": [played.scenario.streets.ids[node] for node in walk],
        "method": EVERY_WALK if all(own[2] for own in found) else SEARCH,
    }


def _on_map(
    game: Pursuit, number: int, bots: Sequence[Bot], games: int, rng: np.random.Generator
) -> tuple[Array, Array, bool]:
    """The wins against the worst walk, that walk, and whether every walk was tried."""

    def seeds(count: int) -> Array:
        return seeds_on(game, np.full(count, number), rng)

    lineup = Lineup(bots)
    small = _count_beginnings(game.level.maps[number].board) <= _MOST_BEGINNINGS
    particles = _FULL_PARTICLES if small else _SEARCH_PARTICLES
    # Signals in turn, since a chance excess of one would hide the weak spots of the others.
    episodes = start(game, lineup, seeds(particles), np.arange(particles))
    found = find_escapes(game, lineup, *episodes, _MOST_BEGINNINGS if small else _SEARCH_WIDTH, rng)

    def win_rates(walks: Array, signals: Array) -> Array:
        walks, signals = walks.repeat(len(signals), axis=0), np.tile(signals, len(walks))
        wins = []
        for at in range(0, len(walks), _WORLDS_AT_ONCE):
            rows = np.arange(len(own := walks[at : at + _WORLDS_AT_ONCE]))
            sides = [Side(bots, rows), Side([_Walker(game, own)], rows)]
            match = Match(game, sides, seeds(len(rows)))
            match.state.signal[:] = signals[at + rows]
            wins.append(match.play().scores[:, 0])
        return np.concatenate(wins)

    finalists = _routes(game, seeds(_FINALISTS))
    if len(found.walks):
        order = np.argsort(-found.escaped.sum(axis=1) - rng.random(len(found.walks)))
        finalists = found.walks[order[:_FINALISTS]]
    trial = win_rates(finalists, np.arange(_FINALIST_GAMES)).reshape(len(finalists), -1)
    worst = finalists[trial.mean(axis=1).argmin()]
    return win_rates(worst[None], rng.integers(SIGNAL_RANGE, size=games)), worst, found.exhaustive


def _routes(game: Pursuit, seeds: Array) -> Array:
    """Random routes, to stand in when no walk escaped at all."""
    lineup = Lineup([game.make_bot("random", [len(game.agents) - 1])])
    _, (memory,) = start(game, lineup, seeds, np.zeros(len(seeds)))
    return memory.routes


def _count_beginnings(board: Board) -> float:
    """How many beginnings of walks can still reach an exit in time."""
    real = np.arange(board.moves.shape[1]) < board.degree[:, None]
    counts: Array = np.zeros(len(board.moves))
    total = 0.0
    counts[board.starts[0, -1]] = 1
    for left in range(board.horizon - 1, -1, -1):
        total += counts.sum()
        if total > _MOST_BEGINNINGS:
            break
        counts = np.bincount(board.moves.ravel(), (counts[:, None] * real).ravel(), len(counts))
        counts *= (board.escape_distance <= left) & (board.exit_number < 0)
    return total
