"""Finding the attacker's walks that get past given defenders.

The defenders' move cannot depend on the attacker's next one, so walks with a common beginning
share its play. Each beginning is followed in P particles: episodes that differ in the defenders'
luck, signal or plan.
"""

import math
import time
from typing import Any, NamedTuple

import numpy as np

from covey.core.bots import Lineup
from covey.core.game import TERMINATED
from covey.core.jit import Array, kernel
from covey.core.rng import stream
from covey.core.state_ops import take_rows
from covey.envs.pursuit.engine import PursuitEngine
from covey.envs.pursuit.rules.board import (
    Board,
    action_to,
    escape_distance,
    exit_at,
    guard_distance,
    run_distance,
    steps_left,
    successors,
)
from covey.envs.pursuit.rules.distances import FAR
from covey.envs.pursuit.rules.state import ESCAPED, RUNNING, State


class Escapes(NamedTuple):
    """Every walk found that escaped in one particle at least."""

    walks: Array  # (n, horizon + 1); a walk stays on its exit
    escaped: Array  # (n, P)
    exhaustive: bool  # whether no walk at all was left untried


def start(game: PursuitEngine, lineup: Lineup, seeds: Array, signals: Array) -> tuple[State, Any]:
    """New episodes, with the defenders' memories."""
    rows, state = np.arange(len(seeds)), game.allocate(len(seeds))
    game.reset(state, rows, seeds)
    state.signal[:] = signals
    memories = lineup.allocate(len(seeds))
    lineup.reset(memories, state, rows, seeds)
    return state, memories


def seeds_on(game: PursuitEngine, maps: Array, rng: np.random.Generator) -> Array:
    """Random seeds whose episodes are played on these maps."""
    count = len(game.board.starts)
    return (rng.integers(2**63 // count, size=len(maps)) * count + maps).astype(np.uint64)


def play_walks(
    game: PursuitEngine, lineup: Lineup, state: State, memories: Any, walks: Array
) -> Array:
    """Whether the attacker escapes, taking `walks[i]` in the new episode `state[i]`."""
    actions = np.zeros((len(walks), len(game.agents), 1), np.int64)
    while not game.over(state).all():
        lineup.act(memories, state, actions)
        follow_walks(game.board, game.unwrapped_state(state), walks, actions)
        game.step(state, actions)
    return state.outcome == ESCAPED


def walks_taken(game: PursuitEngine, attacker: Lineup, seeds: Array) -> Array:
    """Where an attacker that is blind to the defenders goes if none stops it: (n, horizon + 1)."""
    board, actions = game.board, game.blank_actions(len(seeds))
    state, memories = start(game, attacker, seeds, np.zeros(len(seeds)))
    for now in range(board.horizon):
        attacker.act(memories, state, actions)
        runner, going = state.trail[:, now], state.outcome == RUNNING
        onward = np.take_along_axis(successors(board, runner)[0], actions[:, -1], axis=1)[:, 0]
        state.trail[:, now + 1] = runner = np.where(going, onward, runner)
        state.time[going] += 1
        ended = (exit_at(board, runner) >= 0) | (steps_left(board, runner, now + 1) <= 0)
        state.outcome[ended], state.status[ended] = ESCAPED, TERMINATED
    return state.trail


@kernel
def follow_walks(board: Board, state: State, walks: Array, actions: Array) -> None:
    for world in range(len(walks)):
        if state.outcome[world] == RUNNING:
            now = state.time[world]
            actions[world, -1, 0] = action_to(board, state.trail[world, now], walks[world, now + 1])


def find_escapes(
    game: PursuitEngine,
    lineup: Lineup,
    state: State,
    memories: Any,
    width: int,
    rng: np.random.Generator,
    markov: bool = False,
    deadline: float = math.inf,
) -> Escapes:
    """Try every walk against the new episodes in `state`, waiting and turning back included.

    The episodes are P for one map, then P for another, and so on. Past `width` beginnings of one
    length on a map, only the most promising go on. `markov` promises that the defenders go by the
    present positions and their one integer of memory alone, so that beginnings which end alike need
    only one try.
    """
    board, particles = game.board, len(state.time) // len(np.unique(state.trail[:, 0]))
    beginning, particle = np.divmod(np.arange(len(state.time)), particles)
    walks, escaped = [np.empty((0, board.horizon + 1), np.int32)], [np.empty((0, particles), bool)]
    exhaustive = True
    for now in range(board.horizon):
        if not len(particle):
            break
        if time.monotonic() > deadline:
            exhaustive = False
            break
        actions = np.zeros((len(particle), len(game.agents), 1), np.int64)
        lineup.act(memories, state, actions)
        if board.attacker_sees:  # the defenders' turn
            game.step(state, actions)
        runner = state.trail[:, now]
        targets, legal = successors(board, runner)
        legal &= (state.outcome == RUNNING)[:, None]
        hopeful = escape_distance(board, targets) < steps_left(board, runner[:, None], now)
        parent, move = np.nonzero(hopeful & legal)
        state, actions, particle = take_rows(state, parent), actions[parent], particle[parent]
        beginning = beginning[parent] * game.choices + move
        actions[:, -1, 0] = move
        game.step(state, actions)

        out = np.flatnonzero(state.outcome == ESCAPED)
        _, first, number = np.unique(beginning[out], return_index=True, return_inverse=True)
        walks.append(state.trail[out[first]][:, np.arange(board.horizon + 1).clip(max=now + 1)])
        escaped.append(np.zeros((len(first), particles), bool))
        escaped[-1][number, particle[out]] = True

        rows = np.flatnonzero(state.outcome == RUNNING)
        labels, first, number = np.unique(beginning[rows], return_index=True, return_inverse=True)
        kept, maps = np.arange(len(labels)), board.map_of[state.trail[rows[first], 0]]
        if markov or np.bincount(maps).max(initial=0) > width:
            exhaustive &= markov
            tags = particle[rows] + (particles * memories[0][parent[rows]] if markov else 0)
            keys, promise = _size_up(
                board, game.unwrapped_state(state), rows, tags, number, len(labels)
            )
            shuffled = rng.permutation(kept)
            kept = shuffled[np.unique(keys[shuffled], return_index=True)[1]]
            if np.bincount(maps[kept]).max(initial=0) > width:
                exhaustive = False
                kept = kept[
                    best_of_each(maps[kept], promise[kept] * rng.uniform(0.5, 1, len(kept)), width)
                ]
        going_on = np.isin(number, kept)
        rows, beginning = rows[going_on], number[going_on]
        state, particle = take_rows(state, rows), particle[rows]
        memories = take_rows(memories, parent[rows])
    return Escapes(np.concatenate(walks), np.concatenate(escaped), exhaustive)


def best_of_each(groups: Array, merits: Array, most: int) -> Array:
    """The places of the `most` highest `merits` in each group, by group and from the best."""
    order = np.lexsort((-merits, groups))
    return order[np.arange(len(order)) - np.searchsorted(groups[order], groups[order]) < most]


@kernel
def _size_up(
    board: Board, state: State, rows: Array, tags: Array, beginning: Array, count: int
) -> tuple[Array, Array]:
    """For each beginning: a hash of where its particles stand, and how near it is to escaping."""
    keys, promise = np.zeros(count, np.uint64), np.zeros(count)
    for i, row in enumerate(rows):
        now = state.time[row]
        runner = state.trail[row, now]
        key = stream(np.uint64(tags[i]), runner)
        for node in state.defenders[row]:
            key = stream(key, node)
        keys[beginning[i]] += key
        # An exit that the attacker reaches first is a sure escape. Ties are where defenders slip.
        closest, ties = -FAR, 0
        for e in range(board.run_distance.shape[1]):
            if run_distance(board, runner, e) <= steps_left(board, runner, now):
                guard = FAR
                for node in state.defenders[row]:
                    guard = min(guard, guard_distance(board, node, e))
                margin = guard - run_distance(board, runner, e)
                closest, ties = max(closest, margin), ties + (margin == 0)
        promise[beginning[i]] += 100.0 if closest > 0 else 1 / (1 - closest) + 0.25 * ties
    return keys, promise
