"""Whole Flatland episodes: by given bots, or by bad policies that try to jam a guard."""

import numpy as np

from covey.core.bots import Lineup
from covey.envs import Worlds, make_game
from covey.envs.flatland import Level
from covey.envs.flatland.rail import DO_NOTHING, FORWARD, LEFT, RIGHT
from covey.envs.flatland.state import DONE, MOVING
from covey.envs.flatland.timetable import Timetable

AMPLE_STEPS = 4000
POLICIES = ("random", "contrary", "erratic", "shortest_path")
#: Each train is out of order for about a fifth of the time.
HEAVY = {"malfunction_interval": 40, "malfunction_duration_min": 1, "malfunction_duration_max": 20}


def play_through(game, bots, seeds, draw=0):
    """The last State of an episode for each seed. Each `draw` has other malfunctions."""
    seeds, lineup = np.array(seeds, np.uint64), Lineup(bots)
    worlds, rows = Worlds(game, len(seeds), seeds=seeds), np.arange(len(seeds))
    if draw:
        worlds.state = game.redraw(worlds.state, "trains", seeds + np.uint64(draw))
    memory, actions = lineup.allocate(len(rows)), game.blank_actions(len(rows))
    lineup.reset(memory, worlds.state, rows, seeds)
    while not game.over(worlds.state).all():
        lineup.act(memory, worlds.state, actions)
        worlds.step(actions)
    return worlds.state


def shortest(game, state):
    actions = game.blank_actions(len(state.time))
    game.make_bot("shortest_path", range(len(game.agents))).act(None, state, actions)
    return actions[..., 0]


def propose(game, state, policy, rng):
    """`contrary` turns away from the shortest route, and `erratic` mixes the other three."""
    best = shortest(game, state)
    if policy == "shortest_path":
        return best
    wild = rng.integers(5, size=best.shape)
    if policy == "random":
        return wild
    contrary = np.where(best == FORWARD, np.where(wild % 2, LEFT, RIGHT), LEFT + RIGHT - best)
    if policy == "contrary":
        return contrary
    return np.choose(rng.integers(3, size=best.shape), [best, wild, contrary])


def on_map(state):
    return (state.trains["state"] >= MOVING) & (state.trains["state"] < DONE)


def prolonged(level, steps, rng):
    """With more time. The generator's `max_episode_steps` would spread the departures out too."""
    old = level.timetable
    new = Timetable(old.rail, old.services, old.stops, old.goals, steps, old.unit, old.rules)
    return Level(new, level.malfunctions).with_new_malfunctions(rng)


def on_each(levels, **options):
    """A guarded game, and a State with one world on each of `levels`."""
    game = make_game("FlatlandRobust-v0", level=levels, observation="none", **options)
    state = game.allocate(len(levels))
    supply, rows = game.unwrapped.supply, np.arange(len(levels))
    for row, own in zip(rows, supply.levels, strict=True):
        supply.levels = [own]
        game.reset(state, [row], [row])
    return game, state


def stress(policy, episodes, steps, seed, **options):
    """After `steps` of `policy`, those on the map take the shortest route and no more depart."""
    game = make_game("FlatlandRobust-v0", observation="none", **options)
    state, rng = Worlds(game, episodes, seed=seed).state, np.random.default_rng(seed)
    state.levels[:] = [prolonged(level, AMPLE_STEPS, rng) for level in state.levels]
    for _ in range(steps):
        game.step(state, propose(game, state, policy, rng))
    found = game.metrics(state) | {"on_map": on_map(state).sum(axis=1)}
    while (out := on_map(state))[~game.over(state)].any():
        game.step(state, np.where(out, shortest(game, state), DO_NOTHING))
    return found | {"deadlocks": game.metrics(state)["deadlocks"], "stranded": out.sum(axis=1)}
