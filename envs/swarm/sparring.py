"""A sparring partner for the battles, which draws a new style for each game."""

from typing import Any

import numpy as np

from covey.core.bots import Bot
from covey.core.jit import Array, helper, kernel
from covey.core.rng import below, stream, uniform
from covey.envs.swarm.players import best_blow, best_move, nearest_rival
from covey.envs.swarm.state import ALIVE, Rules, State
from covey.envs.swarm.team_choices import target_of

_STYLE_STREAM = -1


class Sparring(Bot):
    """One to three squads hold camps anywhere but in a corner, and may move them from time to time.

    The style says how near a rival must come before a unit leaves its camp, how badly hurt it must
    be to flee, and how often it strikes the weakest rival in reach and not just any.
    """

    def act(self, memory: Array, state: State, actions: Array) -> None:
        _spar(self.game.rules, state, self.agents, memory, actions)


@kernel
def _spar(rules: Rules, state: State, agents: Array, seeds: Array, actions: Array) -> None:
    group, rng, no_field = (
        rules.group_of[agents[0]],
        np.empty(1, np.uint64),
        np.zeros((0, 0), np.float32),
    )
    kind, size = rules.kinds[group], len(rules.walls)
    home = rules.starts[agents[len(agents) // 2], 0] / size
    for world in range(len(actions)):
        units, grid, now = state.units[world], state.grid[world], state.time[world]
        rng[0] = stream(seeds[world], _STYLE_STREAM)
        squads = max(below(rng, 0, 6) - 2, 1)
        stay = 10 + below(rng, 0, 40) if uniform(rng, 0) < 0.3 else ALIVE
        leash = max(12 * uniform(rng, 0) - 6, 0)
        fear = max(uniform(rng, 0) - 0.5, 0) * kind.hp
        aim = min(0.3 + uniform(rng, 0), 1)
        for agent in agents:
            unit, action = units[agent], kind.moves // 2
            if unit.died == ALIVE:
                rng[0] = stream(
                    seeds[world], _STYLE_STREAM - 1 - agent % squads - 3 * (now // stay)
                )
                place = _camp(size, home if now < stay else uniform(rng, 0), rng)
                rng[0] = stream(seeds[world], np.int64(now) * len(units) + agent)
                x, y = nearest_rival(rules, unit, grid, group)
                action = best_blow(rules, units, grid, agent) if x >= 0 else -1
                if action >= 0 and uniform(rng, 0) > aim:
                    action = _any_blow(rules, unit, grid, group, rng)
                if x >= 0 and unit.hp < fear:
                    action, place = -1, (5.0 * unit.x - 4 * x, 5.0 * unit.y - 4 * y)
                elif x >= 0 and (x - unit.x) ** 2 + (y - unit.y) ** 2 <= leash**2:
                    place = float(x), float(y)
                if action < 0:
                    action = best_move(rules, unit, grid, agent, place, no_field, rng)
            actions[world, agent, 0] = action


@helper
def _camp(size: int, side: float, rng: Array) -> tuple[float, float]:
    """In the same half of the map as `side`, and not within a quarter of its size of two edges."""
    while True:
        x, y = (uniform(rng, 0) + (side > 0.5)) / 2, uniform(rng, 0)
        if min(abs(x - 0.5), abs(y - 0.5)) < 0.25:
            return x * size, y * size


@helper
def _any_blow(rules: Rules, unit: Any, grid: Array, group: int, rng: Array) -> int:
    kind, chosen, found = rules.kinds[group], -1, 0
    for action in range(kind.moves, kind.actions):
        if target_of(rules, unit, group, grid, action) >= 0:
            found += 1
            chosen = action if below(rng, 0, found) == 0 else chosen
    return chosen
