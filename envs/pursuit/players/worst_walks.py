"""The attacker that trains `observation="choices"`: on each map, the walks that did best lately.

Against each watch it favours the walks to that watch's exits. At an equilibrium it gains the
defenders nothing to hold their watch and not another, so under one mix of walks for all signals
they would drift to a single plan, and leave an exit open for good.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from covey.core.bots import Bot, Experience, Lineup
from covey.core.jit import Array, kernel
from covey.core.rng import uniform, weighted
from covey.envs.pursuit.engine import PursuitEngine
from covey.envs.pursuit.lookahead.coverage import Watches, watch_of
from covey.envs.pursuit.players.attackers import Plans, RandomAttacker
from covey.envs.pursuit.players.best_response import RANDOM_SHARE
from covey.envs.pursuit.rules.board import Board, are_positions
from covey.envs.pursuit.rules.state import SIGNAL_RANGE, State
from covey.envs.pursuit.solving.attacker_oracle import best_of_each, find_escapes, seeds_on, start

MAPS_A_STUDY, PARTICLES, WALKS = 48, 12, 24
_BEGINNINGS = 1_500  # that a study follows at a time, over all its maps
_HOLE = 10  # a walk that always gets past its watch is this much likelier than one that never does
_OFF_WATCH = 0.02  # the weight of a walk whose exit the episode does not watch
_KEPT = 0.5  # of an older walk's weight, so that what was mended is not forgotten at once


class WorstWalks(Experience):
    """Each map's walks, and their weights. A study takes the next maps in turn."""

    def __init__(self, game: PursuitEngine) -> None:
        self._game = game
        self.walks = np.empty((0, WALKS, game.level.shape.horizon + 1), np.int32)
        self.weights = np.empty((0, WALKS))
        self._worst, self._studies = np.empty(0), 0

    def study(self, defenders: Sequence[Bot]) -> dict[str, float]:
        """Also reports the mean, over the maps studied so far, of the lowest win rate found."""
        game, lineup, count = defenders[0].game, Lineup(defenders), len(self._game.board.starts)
        if not len(self.walks):
            self.walks = np.zeros((count, *self.walks.shape[1:]), np.int32)
            self.weights, self._worst = np.zeros((count, WALKS)), np.full(count, np.nan)
        rng, at_once = np.random.default_rng(self._studies), min(count, MAPS_A_STUDY)
        maps = np.sort((self._studies * at_once + np.arange(at_once)) % count)
        seeds = seeds_on(game, maps.repeat(PARTICLES), rng)
        signals = rng.integers(SIGNAL_RANGE - PARTICLES, size=(at_once, 1)) + np.arange(PARTICLES)
        episodes = start(game, lineup, seeds, signals.ravel())
        found = find_escapes(game, lineup, *episodes, _BEGINNINGS // at_once, rng)

        owners, rates = game.board.map_of[found.walks[:, 0]], found.escaped.mean(axis=1)
        watched = _watched(
            game.board,
            game.level.watches,
            game.signals,
            found.walks,
            signals[np.searchsorted(maps, owners)],
        )
        holes = (found.escaped & watched).sum(axis=1) / watched.sum(axis=1).clip(min=1)
        best = best_of_each(owners, holes + rng.random(len(holes)) / PARTICLES, WALKS // 2)
        for number in maps.tolist():
            own = best[owners[best] == number]
            self._remember(number, found.walks[own], 1 + _HOLE * holes[own])
            self._worst[number] = 1 - rates[owners == number].max(initial=0)
        self._studies += 1
        return {"worst_case": float(np.nanmean(self._worst))}

    def _remember(self, number: int, walks: Array, weights: Array) -> None:
        walks = np.concatenate([walks, self.walks[number]])
        weights = np.concatenate([weights, _KEPT * self.weights[number]])
        kept = np.argsort(-weights, kind="stable")[:WALKS]
        self.walks[number], self.weights[number] = walks[kept], weights[kept]

    def get_state(self) -> dict[str, Any]:
        arrays: dict[str, Array] = {
            "walks": self.walks,
            "weights": self.weights,
            "worst": self._worst,
        }
        return {"version": 1, "studies": self._studies} | {k: v.copy() for k, v in arrays.items()}

    def set_state(self, state: dict[str, Any]) -> None:
        walks, weights = np.array(state["walks"]), np.array(state["weights"])
        if len(walks):
            board = self._game.board
            fits = walks.shape == (len(board.starts), *self.walks.shape[1:])
            if not fits or not are_positions(board, walks) or weights.shape != walks.shape[:2]:
                raise ValueError("the attacker's walks are for other maps")
        self.walks, self.weights = walks, weights
        self._worst, self._studies = np.array(state["worst"]), state["studies"]

    def merge_states(self, states: Sequence[dict[str, Any]]) -> dict[str, Any]:
        return self.get_state()  # runners add nothing


class WorstWalksAttacker(RandomAttacker):
    experience: WorstWalks

    def __init__(self, game: PursuitEngine) -> None:
        super().__init__(game)
        self.experience = WorstWalks(game)

    def reset(self, memory: Plans, state: State, rows: Array, seeds: Array) -> None:
        super().reset(memory, state, rows, seeds)
        if len(self.experience.walks):
            game, known = self.game, (self.experience.walks, self.experience.weights)
            _draw_walks(game.board, game.level.watches, game.signals, *known, state, rows, *memory)

    def redraw(self, memory: Plans, state: State, rows: Array, seeds: Array) -> None:
        super().reset(memory, state, rows, seeds)


@kernel
def _watched(board: Board, watches: Watches, signals: int, walks: Array, drawn: Array) -> Array:
    """Whether each walk's exit is watched under each of its row of signals in `drawn`."""
    watched = np.empty(drawn.shape, np.bool_)
    for row, walk in enumerate(walks):
        for column, signal in enumerate(drawn[row]):
            watch = watch_of(watches, board.map_of[walk[0]], signal, signals)
            watched[row, column] = watches.watched[watch, board.exit_number[walk[-1]]]
    return watched


@kernel
def _draw_walks(
    board: Board,
    watches: Watches,
    signals: int,
    walks: Array,
    weights: Array,
    state: State,
    rows: Array,
    rng: Array,
    routes: Array,
) -> None:
    chances = np.empty(weights.shape[1])
    for world in rows:
        own = board.map_of[state.trail[world, 0]]
        if weights[own, 0] == 0 or uniform(rng, world) < RANDOM_SHARE:
            continue
        watched = watches.watched[watch_of(watches, own, state.signal[world], signals)]
        for at, walk in enumerate(walks[own]):
            chances[at] = weights[own, at] * (
                1 if watched[board.exit_number[walk[-1]]] else _OFF_WATCH
            )
        for time, node in enumerate(walks[own, weighted(rng, world, chances)]):
            routes[world, time] = node
