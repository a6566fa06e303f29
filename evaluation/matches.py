"""Whole episodes played by bots, in batches."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from covey.envs.bots import Bot, Lineup, built_in_bots
from covey.envs.game import Game
from covey.envs.kernels import Array
from covey.envs.worlds import Worlds

#: Also how often a seated player that learns across episodes gets to use what it has learned.
WORLDS_AT_ONCE = 100
FILLER = "random"


@dataclass
class Outcomes:
    """One value for each episode."""

    scores: Array
    metrics: dict[str, Array]
    seconds_per_move: float


def episode_seeds(seed: int, count: int) -> Array:
    """The first `count` seeds of an evaluation. A longer one starts with the same."""
    return np.random.SeedSequence(seed).generate_state(count, np.uint64)


def one_team(game: Game[Any], bots: Sequence[Bot]) -> list[Bot]:
    """Of a player that could take every side, the bots of the first."""
    team_of = game.full.team_of
    first = min(team_of[bot.agents[0]] for bot in bots)
    return [bot for bot in bots if team_of[bot.agents[0]] == first]


def play(
    game: Game[Any],
    bots: Sequence[Bot],
    seeds: Array,
    watch: Callable[[Any], None] | None = None,
) -> Outcomes:
    """One episode for each seed, scored for the bots' team. `random` takes any other open seat.

    `watch` is shown the State at the start and after each step.
    """
    player = Lineup(bots)
    fillers = [b for b in built_in_bots(game, FILLER) if not np.isin(b.agents, player.agents).all()]
    others = Lineup(fillers) if fillers else None
    own = np.isin(game.seats, player.agents)
    scores, metrics, seconds, moves = [], [], 0.0, 0
    for start in range(0, len(seeds), WORLDS_AT_ONCE):
        batch = seeds[start : start + WORLDS_AT_ONCE]
        rows, worlds = np.arange(len(batch)), Worlds(game, len(batch), seeds=batch)
        state = game.full_state(worlds.state)
        memories = {lineup: lineup.allocate(len(rows)) for lineup in (others, player) if lineup}
        for lineup, memory in memories.items():
            lineup.reset(memory, state, rows, batch)
        actions = game.full.blank_actions(len(rows))
        while True:
            if watch:
                watch(worlds.state)
            if not (running := int((~game.over(worlds.state)).sum())):
                break
            if others:
                others.act(memories[others], state, actions)
            began = time.perf_counter()
            player.act(memories[player], state, actions)
            seconds, moves = seconds + time.perf_counter() - began, moves + running
            worlds.step(actions[:, game.seats, : game.units])
        scores.append(game.scores(worlds.state, worlds.returns)[:, own].mean(axis=1))
        metrics.append(game.metrics(worlds.state))
    joined = {name: np.concatenate([part[name] for part in metrics]) for name in metrics[0]}
    return Outcomes(np.concatenate(scores), joined, seconds / max(moves, 1))
