"""A scenario as the arrays that kernels read, and the State that they change.

Units are numbered with the agents first. There are G groups and N units on a map of side S.
"""

from typing import NamedTuple

import numpy as np

from covey.core.jit import Array
from covey.envs.swarm.options import SwarmOptions
from covey.envs.swarm.table import Scenario, Squad, offsets

#: What a cell of the grid holds, if not a unit's number.
EMPTY, WALL = -1, -2
ALIVE = 2**31 - 1  # in place of the step of death
NO_ACTION = NO_TEAM = -1
ATTACK, KILL, JOINT_ATTACK = range(3)

# Hit points and rewards are single precision, as MAgent's are, since its rounding decides deaths.
_REWARDS = ("step_reward", "attack_penalty", "dead_penalty", "kill_reward")
_AMOUNTS = ("hp", "damage", "step_recover", "kill_supply", *_REWARDS)
_COUNTS = ("first", "stop", "placed", "team", "width", "moves", "actions", "side")
KIND = np.dtype(
    [(name, np.float32) for name in _AMOUNTS]
    + [(name, np.int32) for name in (*_COUNTS, "attack_in_group")]
)
RULE = np.dtype(
    [(name, np.int32) for name in ("when", "by", "against")]
    + [(name, np.float32) for name in ("attacker", "target")]
)
UNIT = np.dtype(
    [(name, np.int32) for name in ("x", "y", "died", "action", "kills")]
    + [(name, np.float32) for name in ("hp", "reward", "reward_before")]
)


class Rules(NamedTuple):
    #: (G,) KIND. Its units are `first` to `stop`, of which `placed` have a fixed start. Its actions
    #: are `moves` and then blows. `side` is that of its view.
    kinds: Array
    pay: Array  # RULE
    group_of: Array  # (N,)
    starts: Array  # (N, 2) as x, y
    effects: Array  # (G, actions, 2): the step of a move or the cell of a blow, from the corner
    blind: Array  # (G, side): cells at either end of each row of the view that lie outside it
    walls: Array  # (S, S) EMPTY or WALL, by y and x
    random_walls: int
    max_cycles: int
    minimap: bool
    id_bits: int
    extra_features: bool


class State(NamedTuple):
    status: Array  # (W, A)
    time: Array  # (W,)
    rng: Array  # (W,) MAgent's generator
    units: Array  # (W, N) UNIT
    grid: Array  # (W, S, S) by y and x


def in_unit_order(scenario: Scenario) -> list[Squad]:
    return sorted(scenario.groups, key=lambda group: group.passive)


def teams_of(scenario: Scenario) -> list[str]:
    return list(dict.fromkeys(g.team or g.name for g in scenario.groups if not g.passive))


def rules_of(scenario: Scenario, options: SwarmOptions) -> Rules:
    groups, size, teams = scenario.groups, scenario.size, teams_of(scenario)
    names, total = [group.name for group in groups], sum(group.size for group in groups)
    kinds, group_of = np.zeros(len(groups), KIND), np.zeros(total, np.int32)
    starts = np.zeros((total, 2), np.int32)
    actions = [np.concatenate([group.moves, group.blows]) for group in groups]
    effects = np.zeros((len(groups), max(map(len, actions)), 2), np.int32)
    blind = np.zeros((len(groups), 2 * int(max(g.view_range for g in groups)) + 1), np.int32)
    first = 0
    for group in in_unit_order(scenario):
        number, stop = names.index(group.name), first + group.size
        side = 2 * int(group.view_range) + group.width % 2
        team = NO_TEAM if group.passive else teams.index(group.team or group.name)
        counts = first, stop, len(group.cells), team, group.width, len(group.moves)
        amounts = (getattr(group, name) for name in _AMOUNTS)
        kinds[number] = (*amounts, *counts, len(actions[number]), side, group.attack_in_group)
        group_of[first:stop] = number
        starts[first : first + len(group.cells)] = np.reshape(group.cells, (-1, 2))
        effects[number, : len(actions[number])] = actions[number]
        rows = offsets(group.view_range, group.width)[:, 1] + side // 2
        blind[number, :side] = (side - np.bincount(rows, minlength=side) + 1) // 2
        first = stop

    walls = np.pad(np.full((size - 2, size - 2), EMPTY, np.int32), 1, constant_values=WALL)
    x, y = np.array(scenario.walls, np.int64).reshape(-1, 2).T
    walls[y, x] = WALL
    events = {"attack": ATTACK, "kill": KILL, "joint_attack": JOINT_ATTACK}
    pay = [
        (events[r.when], names.index(r.by), names.index(r.against), r.attacker, r.target)
        for r in scenario.rewards
    ]
    return Rules(
        kinds,
        np.array(pay, RULE),
        group_of,
        starts,
        effects,
        blind,
        walls,
        scenario.random_walls,
        options.max_cycles,
        options.minimap_mode,
        scenario.id_bits,
        options.extra_features,
    )


def allocate(rules: Rules, worlds: int, agents: int) -> State:
    return State(
        np.zeros((worlds, agents), np.int8),
        np.zeros(worlds, np.int32),
        np.ones(worlds, np.int64),
        np.zeros((worlds, len(rules.group_of)), UNIT),
        np.full((worlds, *rules.walls.shape), EMPTY, np.int32),
    )
