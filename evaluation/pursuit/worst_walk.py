"""The attacker's walk that is worst for given defenders."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from covey.core.bots import Bot, Lineup
from covey.core.jit import Array
from covey.envs.pursuit.game import Pursuit
from covey.envs.pursuit.rules.board import Board, escape_distance, exit_at, successors
from covey.envs.pursuit.rules.state import SIGNAL_RANGE
from covey.envs.pursuit.solving.attacker_oracle import find_escapes, follow_walks, seeds_on, start
from covey.evaluation.matches import Match, Side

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
        follow_walks(self.game.board, state, self.walks, actions)


def against_worst_walk(
    game: Pursuit, number: int, bots: Sequence[Bot], games: int, rng: np.random.Generator
) -> tuple[Array, Array, bool]:
    """The wins on map `number`, the worst walk, and whether every walk was tried."""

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
    counts: Array = np.ones(1)
    positions, total = board.starts[0, -1:], 0.0
    for left in range(board.horizon - 1, -1, -1):
        total += counts.sum()
        if total > _MOST_BEGINNINGS:
            break
        targets, legal = successors(board, positions)
        legal &= (escape_distance(board, targets) <= left) & (exit_at(board, targets) < 0)
        positions, number = np.unique(targets[legal], return_inverse=True)
        counts = np.bincount(number, counts[legal.nonzero()[0]])
    return total
