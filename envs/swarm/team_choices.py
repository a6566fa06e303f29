"""`observation="team_choices"`: the row of `choices`, and what a unit knows through its team.

It is for the battles, in which every body is one cell.
"""

from typing import Any, NamedTuple

import numpy as np

from covey.core.choices import ChoiceLayout
from covey.core.jit import Array, helper, kernel
from covey.envs.swarm.choices import (
    NUMBER,
    REACH,
    Bearings,
    X,
    Y,
    describe,
    head_for,
    is_rival,
    scratch_for,
    write_features,
)
from covey.envs.swarm.scouting import Sightings, allocate_sightings, scout
from covey.envs.swarm.state import ALIVE, Rules, State

# More features of a choice. Around the cell where the unit will be: the damage that it can expect
# if rivals strike at random, or at the weakest; the free rivals and friends that are a move away;
SPREAD_DAMAGE, FOCUSED_DAMAGE, RIVALS_COMING, FRIENDS_COMING = range(12, 16)
# how near its team is to killing a rival in reach; and the friends that could get there first.
GANG, CONTESTED = range(16, 18)
# Whether the team's plan gives it this blow, and how far it goes towards its goal and its army.
PLANNED, TO_GOAL, TO_ARMY = range(18, 21)
FEATURES = 21
# More context: whether the team sees a rival, how far those two are, the lead in units, whether
# its team moves first, the hit points of friends in view, and whether focused blows would kill it.
SIGHTED, GOAL_DISTANCE, ARMY_DISTANCE, LEAD, FIRST, FRIEND_HEALTH, DOOMED = range(8, 15)
#: From here on it has the features from SPREAD_DAMAGE to GANG of the cell where it is.
HERE = 15
CONTEXT = HERE + CONTESTED - SPREAD_DAMAGE

_NO_BLOW = -1
#: A unit's part in the fight between one team and the rivals that it sees.
_PART = np.dtype(
    [
        ("targets", np.int32),  # in its reach
        ("weakest", np.float32),  # the least hit points among them
        ("attackers", np.int32),  # that have it in reach
        ("needed", np.int32),  # the blows that would kill it
        ("planned", np.int32),  # the blows that the plan aims at it
        ("unplanned", np.int32),  # its attackers that the plan has not come to yet
        ("blow", np.int32),  # its action in the plan
    ]
)


class Briefing(NamedTuple):
    """What all units of a team share in one world."""

    sightings: Sightings
    parts: Array  # (N,) _PART
    context: Array  # (CONTEXT,) the entries that are alike for all
    army: Array  # (2,) their mean place


def layout_of(kind: Any) -> ChoiceLayout:
    return ChoiceLayout(CONTEXT, int(kind["actions"]), FEATURES)


@kernel
def observe_choices(
    rules: Rules, bearings: Bearings, state: State, worlds: Array, agents: Array, out: Array
) -> None:
    """`out` is (n, width), for agents that have the same actions, and arrives as zeros."""
    seen, steps, sums = scratch_for(rules, rules.group_of[agents[0]], FEATURES)
    parts, context = np.zeros(len(rules.group_of), _PART), np.zeros(CONTEXT, np.float32)
    briefing = Briefing(allocate_sightings(rules), parts, context, np.zeros(2))
    keys = worlds * len(rules.kinds)
    for index, agent in enumerate(agents):
        keys[index] += rules.kinds[rules.group_of[agent]].team
    briefed = -1
    for index in np.argsort(keys, kind="mergesort"):  # so that each team is briefed once
        world, agent, row = worlds[index], agents[index], out[index]
        if state.units[world, agent].died < state.time[world]:
            continue
        if keys[index] != briefed:
            briefed = keys[index]
            _brief(rules, bearings, state, world, briefed % len(rules.kinds), briefing)
        counts = describe(rules, bearings, state, world, agent, seen, steps, sums, row)
        units, friends, rivals = state.units[world], seen[0, : counts[0]], seen[1, : counts[1]]
        _describe_march(rules, bearings, briefing, units, agent, steps, sums, row)
        for friend in friends:
            other = int(friend[NUMBER])
            health = units[other].hp / rules.kinds[rules.group_of[other]].hp
            row[FRIEND_HEALTH] += health / len(friends)
        if len(rivals):
            _describe_fight(rules, bearings, parts, units, agent, friends, rivals, steps, sums)
            _describe_blows(rules, parts, state, world, agent, sums, row)
        write_features(sums, row[CONTEXT:])


@helper
def _brief(
    rules: Rules, bearings: Bearings, state: State, world: int, team: int, out: Briefing
) -> None:
    units, grid = state.units[world], state.grid[world]
    sighted = scout(rules, bearings, state, world, team, out.sightings)
    alive, rivals, x, y = 0, 0, 0.0, 0.0
    for number, unit in enumerate(units):
        part, own = out.parts[number], rules.kinds[rules.group_of[number]].team == team
        part.targets = part.attackers = part.needed = part.planned = part.unplanned = 0
        part.weakest, part.blow = np.inf, _NO_BLOW
        rivals += -unit.kills if own else 1  # a team knows only of the deaths that it caused
        if own and unit.died == ALIVE:
            alive, x, y = alive + 1, x + unit.x, y + unit.y
    out.army[0], out.army[1] = x / max(alive, 1), y / max(alive, 1)
    out.context[SIGHTED], out.context[FIRST] = sighted > 0, team == 0
    out.context[LEAD] = (alive - rivals) / max(alive + rivals, 1)
    for rival in out.sightings.rivals[:sighted]:
        _note_targets(rules, units, grid, rival, out.parts)
    most = 0
    for kind in rules.kinds:
        for number in range(kind.first, kind.stop if kind.team == team and sighted else 0):
            if units[number].died == ALIVE:
                _note_targets(rules, units, grid, number, out.parts)
                most = max(most, out.parts[number].targets)
    for targets in range(1, most + 1):  # those with the least choice take theirs first
        for kind in rules.kinds:
            for number in range(kind.first, kind.stop if kind.team == team else 0):
                if out.parts[number].targets == targets:
                    _plan_blow(rules, units, grid, number, out.parts)


@helper
def target_of(rules: Rules, unit: Any, group: int, grid: Array, action: int) -> int:
    """The rival that a blow would hit, or -1."""
    x, y = unit.x + rules.effects[group, action, 0], unit.y + rules.effects[group, action, 1]
    other = grid[y, x] if min(x, y) >= 0 and max(x, y) < len(grid) else -1
    return other if other >= 0 and is_rival(rules, rules.kinds[group], other) else -1


@helper
def _note_targets(rules: Rules, units: Array, grid: Array, number: int, parts: Array) -> None:
    group, part = rules.group_of[number], parts[number]
    kind = rules.kinds[group]
    part.needed = units[number].hp // kind.damage + 1  # all units of a battle do equal damage
    for action in range(kind.moves, kind.actions):
        other = target_of(rules, units[number], group, grid, action)
        if other >= 0:
            part.targets, part.weakest = part.targets + 1, min(part.weakest, units[other].hp)
            parts[other].attackers += 1
            parts[other].unplanned += 1


@helper
def _plan_blow(rules: Rules, units: Array, grid: Array, number: int, parts: Array) -> None:
    """At the rival that its team can bring nearest to death, unless that one is doomed already."""
    group, least, target = rules.group_of[number], np.inf, -1
    for action in range(rules.kinds[group].moves, rules.kinds[group].actions):
        other = target_of(rules, units[number], group, grid, action)
        if other >= 0:
            part = parts[other]
            left = part.needed - part.planned
            cost = max(left - part.unplanned, 0) + left / 100 if left > 0 else 100 - left
            part.unplanned -= 1
            if cost < least:
                least, target, parts[number].blow = cost, other, action
    parts[target].planned += 1


@helper
def _describe_march(
    rules: Rules,
    bearings: Bearings,
    briefing: Briefing,
    units: Array,
    agent: int,
    steps: Array,
    sums: Array,
    out: Array,
) -> None:
    group, unit = rules.group_of[agent], units[agent]
    moves, speed = rules.kinds[group].moves, bearings.speed[group]
    for entry in (SIGHTED, LEAD, FIRST):
        out[entry] = briefing.context[entry]
    x, y = float(briefing.sightings.goals[agent, 0]), float(briefing.sightings.goals[agent, 1])
    head_for(x, y, speed, steps, sums[TO_GOAL, :moves])
    out[GOAL_DISTANCE] = _how_far(x, y)
    x, y = briefing.army[0] - unit.x, briefing.army[1] - unit.y
    head_for(x, y, speed, steps, sums[TO_ARMY, :moves])
    out[ARMY_DISTANCE] = _how_far(x, y)


@helper
def _how_far(x: float, y: float) -> float:
    """From 0 to 2 on any map, and 1 at ten cells."""
    distance = np.sqrt(x * x + y * y)
    return 2 * distance / (distance + 10)


@helper
def _describe_fight(
    rules: Rules,
    bearings: Bearings,
    parts: Array,
    units: Array,
    agent: int,
    friends: Array,
    rivals: Array,
    steps: Array,
    sums: Array,
) -> None:
    """The features of each cell that it could move to."""
    group = rules.group_of[agent]
    kind, reach, speed = rules.kinds[group], bearings.reach[group], bearings.speed[group]
    damage, xs, ys = kind.damage / kind.hp, steps[0, : kind.moves], steps[1, : kind.moves]
    for rival in rivals:
        other, x, y, theirs = int(rival[NUMBER]), rival[X], rival[Y], rival[REACH]
        part, gap = parts[other], x * x + y * y
        if not part.targets:
            lunge = (np.sqrt(theirs) + bearings.speed[rules.group_of[other]]) ** 2
            _add_within(x, y, lunge, 0.2, xs, ys, sums[RIVALS_COMING])
        if gap > (speed + np.sqrt(max(theirs, reach))) ** 2:
            continue
        share = damage / (part.targets + (gap > theirs))
        _add_within(x, y, theirs, 2 * share, xs, ys, sums[SPREAD_DAMAGE])
        if units[agent].hp <= part.weakest:
            _add_within(x, y, theirs, 2 * damage, xs, ys, sums[FOCUSED_DAMAGE])
        gang = min((part.attackers + (gap > reach)) / part.needed, 1.5)
        for action in range(len(xs)):
            if (xs[action] - x) ** 2 + (ys[action] - y) ** 2 <= reach:
                sums[GANG, action] = max(sums[GANG, action], gang)
    for friend in friends:
        other, x, y = int(friend[NUMBER]), friend[X], friend[Y]
        if not parts[other].targets:
            stride = bearings.speed[rules.group_of[other]]
            lunge = (np.sqrt(friend[REACH]) + stride) ** 2
            _add_within(x, y, lunge, 0.1, xs, ys, sums[FRIENDS_COMING])
            if other < agent:  # units move in the order of their numbers
                _add_within(x, y, stride**2, 0.5, xs, ys, sums[CONTESTED])
    sums[CONTESTED, kind.moves // 2] = 0


@helper
def _add_within(x: Any, y: Any, gap: Any, amount: Any, xs: Array, ys: Array, out: Array) -> None:
    """In single precision and without a branch, so that it runs as vectors."""
    most, added, none = np.float32(gap), np.float32(amount), np.float32(0)
    for action in range(len(xs)):
        across, down = xs[action] - x, ys[action] - y
        out[action] += added if across * across + down * down <= most else none


@helper
def _describe_blows(
    rules: Rules, parts: Array, state: State, world: int, agent: int, sums: Array, out: Array
) -> None:
    """A unit that strikes stays where it is. It also takes this step's blows there if it moves."""
    group, unit = rules.group_of[agent], state.units[world, agent]
    kind = rules.kinds[group]
    for feature in range(SPREAD_DAMAGE, CONTESTED):
        out[HERE + feature - SPREAD_DAMAGE] = sums[feature, kind.moves // 2]
    out[DOOMED] = sums[FOCUSED_DAMAGE, kind.moves // 2] / 2 * kind.hp > unit.hp
    for action in range(kind.moves, kind.actions if parts[agent].targets else 0):
        other = target_of(rules, unit, group, state.grid[world], action)
        if other >= 0:
            for feature in range(SPREAD_DAMAGE, GANG):
                sums[feature, action] = sums[feature, kind.moves // 2]
            sums[GANG, action] = min(parts[other].attackers / parts[other].needed, 1.5)
            sums[PLANNED, action] = action == parts[agent].blow
