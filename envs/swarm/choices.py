"""`observation="choices"`: features of each move and blow, and which of them can do anything.

They come from the unit's own view and its own place on the map. None depends on direction, so one
policy can play either side.
"""

from typing import Any, NamedTuple

import numpy as np

from covey.core.choices import ChoiceLayout
from covey.core.jit import Array, helper, kernel, subroutine
from covey.envs.swarm.grid import in_view
from covey.envs.swarm.observations import corner_of_view
from covey.envs.swarm.state import ALIVE, EMPTY, Rules, State

# The context. A rival is any unit that is not of its team, food included.
HEALTH, ALONE, RIVALS, FRIENDS, DISTANCE, THREATENED, ODDS, RIVAL_HEALTH = range(8)
CONTEXT = 8
# Features of a choice: what it is,
STRIKES, STAYS = range(2)
# who is around the cell where the unit will be, or the one that it strikes,
THREATS, WEAKEST, SUPPORT, PRESSURE = range(2, 6)
# and how far it goes towards the nearest rival, all rivals, its friends, and two landmarks.
TO_NEAREST, TO_RIVALS, TO_FRIENDS, TO_CAMP, TO_MIDDLE = range(6, 11)
KILLS = 11
FEATURES = 12

# Columns of the list of cells in view that hold a unit.
X, Y, NUMBER, REACH, _SHARE, _HEALTH = range(6)


class Bearings(NamedTuple):
    """What each group knows from the rules."""

    reach: Array  # (G,) the squared gap that its blows cover, or -1
    speed: Array  # (G,) its longest move, or 1
    camp: Array  # (G, 2) the middle of its rivals' fixed starts, or of the map


def layout_of(kind: Any) -> ChoiceLayout:
    return ChoiceLayout(CONTEXT, int(kind["actions"]), FEATURES)


def bearings_of(rules: Rules) -> Bearings:
    reach, speed, camps = [], [], []
    for kind, effects in zip(rules.kinds, rules.effects, strict=True):
        blows = effects[kind["moves"] : kind["actions"]].tolist()
        reach.append(max((squared_gap(0, 0, kind["width"], x, y) for x, y in blows), default=-1))
        speed.append(max(np.hypot(*effects[: kind["moves"]].T).max(), 1))
        others = rules.kinds[rules.kinds["team"] != kind["team"]]
        starts = [rules.starts[first:][:placed] for first, placed in others[["first", "placed"]]]
        known = np.concatenate([np.zeros((0, 2)), *starts])
        camps.append(known.mean(axis=0) if len(known) else np.full(2, (len(rules.walls) - 1) / 2))
    return Bearings(*(np.array(own, np.float32) for own in (reach, speed, camps)))


@helper
def squared_gap(left: Any, top: Any, width: Any, x: Any, y: Any) -> Any:
    """From the nearest cell of a body."""
    across, down = x - min(max(x, left), left + width - 1), y - min(max(y, top), top + width - 1)
    return across * across + down * down


@kernel
def offered(rules: Rules, state: State, out: Array) -> None:
    """`out` (W, A, 1, K) arrives False. A unit is spared what it can see to be in vain."""
    for world in range(len(out)):
        units, grid = state.units[world], state.grid[world]
        for agent in range(out.shape[1]):
            group = rules.group_of[agent]
            out[world, agent, 0, rules.kinds[group].moves // 2] = True
            if units[agent].died == ALIVE:
                _offer(rules, units[agent], grid, agent, out[world, agent, 0])


@helper
def _offer(rules: Rules, unit: Any, grid: Array, agent: int, out: Array) -> None:
    group = rules.group_of[agent]
    kind, blind = rules.kinds[group], rules.blind[group]
    left, top = corner_of_view(kind, unit)
    for action in range(kind.actions):
        x, y = unit.x + rules.effects[group, action, 0], unit.y + rules.effects[group, action, 1]
        width = kind.width if action < kind.moves else 1
        useful = min(x, y) >= 0 and max(x, y) + width <= len(grid)
        for row in range(y, y + width * useful):
            for column in range(x, x + width):
                if in_view(blind, kind.side, column - left, row - top):
                    content = grid[row, column]
                    if action < kind.moves:
                        useful &= content in (EMPTY, agent)
                    else:
                        useful = content >= 0 and is_rival(rules, kind, content)
        out[action] = useful


@helper
def is_rival(rules: Rules, kind: Any, number: int) -> bool:
    return rules.kinds[rules.group_of[number]].team != kind.team


@kernel
def observe_choices(
    rules: Rules, bearings: Bearings, state: State, worlds: Array, agents: Array, out: Array
) -> None:
    """`out` is (n, width), for agents of one group, and arrives as zeros."""
    seen, steps, sums = scratch_for(rules, rules.group_of[agents[0]], FEATURES)
    for index in range(len(out)):
        world, agent = worlds[index], agents[index]
        if state.units[world, agent].died >= state.time[world]:
            describe(rules, bearings, state, world, agent, seen, steps, sums, out[index])
            write_features(sums, out[index, CONTEXT:])


@subroutine
def scratch_for(rules: Rules, group: int, features: int) -> tuple[Array, Array, Array]:
    """`seen`, `steps` and `sums`, as `describe` takes them."""
    kind = rules.kinds[group]
    seen = np.empty((2, kind.side * kind.side, _HEALTH + 1), np.float32)
    steps = np.empty((2, kind.actions), np.float32)
    for action in range(kind.actions):
        steps[0, action], steps[1, action] = rules.effects[group, action]
    return seen, steps, np.empty((features, kind.actions), np.float32)


@helper
def write_features(sums: Array, out: Array) -> None:
    for action in range(sums.shape[1]):
        row = out[action * len(sums) :]
        for feature in range(len(sums)):
            row[feature] = sums[feature, action]


@helper
def _look(
    rules: Rules, bearings: Bearings, state: State, world: int, agent: int, seen: Array
) -> Any:
    """List the friends in `seen[0]` and the rivals in `seen[1]`, and return how many they are."""
    units, grid, group = state.units[world], state.grid[world], rules.group_of[agent]
    kind, unit, friends, rivals = rules.kinds[group], units[agent], 0, 0
    left, top = corner_of_view(kind, unit)
    for y in range(max(top, 0), min(top + kind.side, len(grid))):
        blind = rules.blind[group, y - top]
        for x in range(max(left + blind, 0), min(left + kind.side - blind, len(grid))):
            other = grid[np.uint64(y), np.uint64(x)]
            if other < 0 or other == agent:
                continue
            theirs = rules.kinds[rules.group_of[other]]
            hostile = theirs.team != kind.team
            entry = seen[1, rivals] if hostile else seen[0, friends]
            entry[X], entry[Y], entry[NUMBER] = x - unit.x, y - unit.y, other
            entry[_SHARE] = 1 if theirs.width == 1 else 1 / theirs.width**2
            entry[_HEALTH] = units[other].hp / theirs.hp if hostile else 0
            entry[REACH] = bearings.reach[rules.group_of[other]]
            friends, rivals = friends + (not hostile), rivals + hostile
    return friends, rivals


@helper
def describe(
    rules: Rules,
    bearings: Bearings,
    state: State,
    world: int,
    agent: int,
    seen: Array,
    steps: Array,
    sums: Array,
    out: Array,
) -> tuple[int, int]:
    """Writes the context into `out`, and the features into `sums` (features, K).

    `steps` (2, K) are the actions' effects. Returns how many friends and rivals it put in `seen`.
    """
    group, unit = rules.group_of[agent], state.units[world, agent]
    kind, speed, reach = rules.kinds[group], bearings.speed[group], bearings.reach[group]
    count, rival_count = _look(rules, bearings, state, world, agent, seen)
    friends, rivals, still = seen[0, :count], seen[1, :rival_count], kind.moves // 2
    sums.fill(0)
    nearest, near_x, near_y = np.inf, 0.0, 0.0
    for rival in rivals:
        gap = squared_gap(0, 0, kind.width, rival[X], rival[Y])
        if gap < nearest:
            nearest, near_x, near_y = gap, rival[X], rival[Y]
        out[RIVAL_HEALTH] += rival[_HEALTH] / len(rivals)
        _note_rival(rival, kind.width, reach, steps, sums)
    for friend in friends:
        _note_friend(friend, steps, sums)
    middle, centre = (len(rules.walls) - 1) / 2, (kind.width - 1) / 2
    camp_x, camp_y = bearings.camp[group, 0] - unit.x, bearings.camp[group, 1] - unit.y
    head_for(camp_x - centre, camp_y - centre, speed, steps, sums[TO_CAMP])
    head_for(middle - unit.x - centre, middle - unit.y - centre, speed, steps, sums[TO_MIDDLE])
    for listed, feature in ((rivals, TO_RIVALS), (friends, TO_FRIENDS)):
        x = y = 0.0
        for entry in listed:
            x, y = x + entry[X] - centre, y + entry[Y] - centre
        head_for(x / max(len(listed), 1), y / max(len(listed), 1), speed, steps, sums[feature])
    for action in range(kind.moves if len(rivals) else 0):
        after = squared_gap(steps[0, action], steps[1, action], kind.width, near_x, near_y)
        sums[TO_NEAREST, action] = (np.sqrt(nearest) - np.sqrt(after)) / speed

    out[HEALTH], out[ALONE] = max(unit.hp / kind.hp, 0), len(rivals) == 0
    out[RIVALS], out[FRIENDS] = np.sqrt(len(rivals)) / 4, np.sqrt(len(friends)) / 4
    out[DISTANCE] = np.sqrt(nearest) / 4 if len(rivals) else 0
    out[THREATENED], out[ODDS] = sums[THREATS, still], sums[SUPPORT, still] - sums[PRESSURE, still]
    sums[STAYS, still] = 1
    for action in range(kind.moves, kind.actions):
        _describe_blow(rules, state, world, agent, action, sums)
    return count, rival_count


@helper
def _note_rival(rival: Array, width: int, reach: Any, steps: Array, sums: Array) -> None:
    """All in single precision and without a branch, so that it runs as vectors."""
    x, y, share, theirs = rival[X], rival[Y], rival[_SHARE], rival[REACH]
    one, none, far = np.float32(1), np.float32(0), np.float32(width - 1)
    frailty, xs, ys = np.float32(1.5) - rival[_HEALTH], steps[0], steps[1]
    threats, weakest, pressure = sums[THREATS], sums[WEAKEST], sums[PRESSURE]
    for action in range(len(xs)):
        across = max(max(xs[action] - x, x - xs[action] - far), none)
        down = max(max(ys[action] - y, y - ys[action] - far), none)
        gap = across * across + down * down
        threats[action] += share * np.float32(0.5) if gap <= theirs else none
        weakest[action] = max(weakest[action], frailty if gap <= reach else none)
        pressure[action] += share / (one + gap)


@helper
def _note_friend(friend: Array, steps: Array, sums: Array) -> None:
    x, y, share, xs, ys, support = (
        friend[X],
        friend[Y],
        friend[_SHARE],
        steps[0],
        steps[1],
        sums[SUPPORT],
    )
    for action in range(len(xs)):
        across, down = xs[action] - x, ys[action] - y
        support[action] += share / (np.float32(1) + across * across + down * down)


@helper
def head_for(x: float, y: float, speed: float, steps: Array, out: Array) -> None:
    """How far each step goes towards (x, y). A goal that is close pulls less."""
    scale = 1 / (max(np.sqrt(x * x + y * y), 2.0) * speed)
    for action in range(len(out)):
        out[action] = (steps[0, action] * x + steps[1, action] * y) * scale


@helper
def _describe_blow(
    rules: Rules, state: State, world: int, agent: int, action: int, sums: Array
) -> None:
    """It keeps the SUPPORT around its target. The unit itself stays where it is."""
    group, unit, grid = rules.group_of[agent], state.units[world, agent], state.grid[world]
    kind = rules.kinds[group]
    sums[STRIKES, action], sums[WEAKEST, action] = 1, 0
    for feature in (THREATS, PRESSURE):
        sums[feature, action] = sums[feature, kind.moves // 2]
    for feature in range(TO_NEAREST, KILLS):
        sums[feature, action] = 0
    x, y = unit.x + rules.effects[group, action, 0], unit.y + rules.effects[group, action, 1]
    left, top = corner_of_view(kind, unit)
    inside = min(x, y) >= 0 and max(x, y) < len(grid)
    if inside and in_view(rules.blind[group], kind.side, x - left, y - top):
        target = grid[y, x]
        if target >= 0 and is_rival(rules, kind, target):
            hp = state.units[world, target].hp
            sums[WEAKEST, action] = 1.5 - hp / rules.kinds[rules.group_of[target]].hp
            sums[KILLS, action] = hp < kind.damage
