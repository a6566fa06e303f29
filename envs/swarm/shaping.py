"""Rewards for training, which MAgent2 does not have: `search_reward` and `team_spirit`."""

import numpy as np

from covey.core.jit import Array, kernel
from covey.envs.swarm.choices import Bearings
from covey.envs.swarm.scouting import allocate_sightings, scout
from covey.envs.swarm.state import ALIVE, Rules, State


@kernel
def search_progress(rules: Rules, bearings: Bearings, state: State, actions: Array) -> Array:
    """(W, A) How much nearer to its goal each move would bring a unit that sees no rival.

    It is 0 for a full step and less for any other, so that a search is not worth drawing out.
    """
    out, sightings = np.zeros(actions.shape[:2]), allocate_sightings(rules)
    for world in range(len(out)):
        scouted, sighted = -1, 0
        for group, kind in enumerate(rules.kinds):
            if kind.team != scouted:
                scouted = kind.team
                sighted = scout(rules, bearings, state, world, scouted, sightings)
            speed = bearings.speed[group]
            for agent in range(kind.first, kind.stop):
                x, y = sightings.goals[agent, 0], sightings.goals[agent, 1]
                before, action = np.sqrt(x * x + y * y), actions[world, agent, 0]
                if state.units[world, agent].died != ALIVE or (sighted and before <= kind.side // 2):
                    continue
                if action < kind.moves:
                    x, y = x - rules.effects[group, action, 0], y - rules.effects[group, action, 1]
                out[world, agent] = (before - np.sqrt(x * x + y * y) - min(before, speed)) / speed
    return out


@kernel
def share_rewards(rules: Rules, state: State, share: float, reach: float, spite: float, rewards: Array) -> None:
    for world in range(len(rewards)):
        units, grid, own = state.units[world], state.grid[world], rewards[world].copy()
        r = int(reach)
        for agent in range(len(own)):
            kind, unit = rules.kinds[rules.group_of[agent]], units[agent]
            gain = own[agent] - kind.step_reward
            if unit.died < state.time[world] or own[agent] == 0 or abs(gain) < 1e-6:
                continue
            for other in range(len(own)):
                o = units[other]
                if other != agent and o.died >= state.time[world] and (o.x - unit.x) ** 2 + (o.y - unit.y) ** 2 <= reach * reach:
                    friend = rules.kinds[rules.group_of[other]].team == kind.team
                    rewards[world, other] += share * gain * (1 if friend else -spite)
