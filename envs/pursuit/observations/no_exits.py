"""`observation="choices"` in a game without exits: what each move does to the attacker's territory.

docs/pursuit-chases.md describes each feature.
"""

import math

from covey.core.choices import ChoiceLayout
from covey.core.jit import Array, helper, kernel
from covey.envs.pursuit.cops_and_robber import evasion
from covey.envs.pursuit.cops_and_robber.distance_cache import DistanceCache
from covey.envs.pursuit.cops_and_robber.evasion import prospects
from covey.envs.pursuit.cops_and_robber.induction import FREE
from covey.envs.pursuit.cops_and_robber.tables import Tables
from covey.envs.pursuit.cops_and_robber.territory import (
    Survey,
    leave_out,
    measure,
    new_survey,
    pair_leads,
    plan,
    present,
    soonest_by_a_pair,
)
from covey.envs.pursuit.observations.scaling import squash
from covey.envs.pursuit.rules.board import (
    Board,
    catches,
    degree,
    map_of,
    moved,
    steps_left,
    steps_to_node,
)
from covey.envs.pursuit.rules.state import State

_CONTEXT, _FEATURES = 13, 17
_ATTACKER_CONTEXT, _ATTACKER_FEATURES = 6, 11


def layout_of(moves: int, of_attacker: bool) -> ChoiceLayout:
    if of_attacker:
        return ChoiceLayout(_ATTACKER_CONTEXT, moves, _ATTACKER_FEATURES)
    return ChoiceLayout(_CONTEXT, moves, _FEATURES)


@helper
def _ratio(amount: float, usual: float) -> float:
    return squash(8 * math.log((amount + 1) / (usual + 1)))


@kernel
def observe_defenders(
    board: Board,
    cache: DistanceCache,
    pairs: Tables,
    state: State,
    worlds: Array,
    agents: Array,
    out: Array,
) -> None:
    survey, count, led = new_survey(board), 0, False
    for i, world in enumerate(worlds):
        time, posts, row = state.time[world], present(board, state.defenders[world]), out[i]
        runner = state.trail[world, time]
        left = steps_left(board, runner, time)
        for column in range(len(row)):
            row[column] = 0
        if i == 0 or world != worlds[i - 1]:
            count = plan(board, cache, pairs, posts, runner, survey)
            led = pair_leads(board, pairs, posts, runner, left, survey, count)
        if agents[i] < len(posts):
            row[0], row[1], row[12] = squash(left / 8), squash(len(posts)), led
            row[_CONTEXT + (survey.joint if led else survey.alone)[agents[i]] * _FEATURES + 16] = 1
            _territories(board, posts, agents[i], survey, count, row)
            _pairs(board, posts, agents[i], survey, row)
            _approaches(board, posts, agents[i], runner, survey, row)


@helper
def _territories(
    board: Board, posts: Array, me: int, survey: Survey, count: int, row: Array
) -> None:
    """Each move's territory beside the mates' parts of either joint move, against that move's."""
    for number, picks in enumerate((survey.joint, survey.alone)):
        leave_out(survey, picks, len(posts), me, count)
        usual = measure(survey.run, survey.reach[me, picks[me]], survey.others, count, 0)
        row[2 + 2 * number], row[3 + 2 * number] = squash(usual[0] / 8), squash(usual[1] / 6)
        for action in range(degree(board, posts[me])):
            own = row[_CONTEXT + action * _FEATURES + 4 * number :]
            found = measure(survey.run, survey.reach[me, action], survey.others, count, 0)
            own[0], own[1] = action == picks[me], _ratio(found[0], usual[0])
            own[2], own[3] = squash(2 * (found[1] - usual[1])), _ratio(found[2], usual[2])


@helper
def _pairs(board: Board, posts: Array, me: int, survey: Survey, row: Array) -> None:
    soonest, mine = soonest_by_a_pair(survey, len(posts)), FREE
    for action in range(degree(board, posts[me])):
        mine = min(mine, survey.worth[me, action])
    row[6], row[7], row[8] = survey.paired[me] >= 0, squash(soonest / 6), squash(mine - soonest)
    for action in range(degree(board, posts[me])):
        own = row[_CONTEXT + action * _FEATURES :]
        own[8] = squash(2 * (survey.worth[me, action] - mine))
        own[9] = squash(2 * survey.regret[me, action] / max(len(posts) - 1, 1))


@helper
def _approaches(
    board: Board, posts: Array, me: int, runner: int, survey: Survey, row: Array
) -> None:
    gap, spread = survey.gap[me, survey.joint[me]], survey.spread[me, survey.joint[me]]
    for action in range(degree(board, posts[me])):
        gap, spread = min(gap, survey.gap[me, action]), min(spread, survey.spread[me, action])
    nearer = 0
    for mate in range(len(posts)):
        nearer += mate != me and survey.gap[mate, survey.joint[mate]] < gap
    row[9], row[10], row[11] = squash(gap / 4), squash(nearer), squash(steps_to_node(board, runner))
    for action in range(degree(board, posts[me])):
        own, target = row[_CONTEXT + action * _FEATURES :], moved(board, posts[me], action)
        own[10] = squash(survey.gap[me, action] - gap)
        own[11] = squash(2 * (survey.spread[me, action] - spread))
        own[12], own[13], blocked = target == posts[me], catches(board, target, runner), 0
        for reply in range(degree(board, runner)):
            blocked += catches(board, target, moved(board, runner, reply))
        own[14] = blocked / degree(board, runner)
        for mate in range(len(posts)):
            if mate != me and moved(board, posts[mate], survey.joint[mate]) == target:
                own[15] = 1


@kernel
def observe_attacker(
    board: Board, cache: DistanceCache, pairs: Tables, state: State, worlds: Array, out: Array
) -> None:
    """One that does not see the defenders goes by where they started."""
    for i, world in enumerate(worlds):
        time, row = state.time[world], out[i]
        runner = state.trail[world, time]
        starts = board.starts[map_of(board, runner), :-1]
        posts = present(board, state.defenders[world] if board.attacker_sees else starts)
        found = prospects(board, cache, pairs, posts, runner)
        for column in range(len(row)):
            row[column] = 0
        row[0], row[1] = squash(steps_left(board, runner, time) / 8), squash(len(posts))
        _prospects(board, runner, found, row)


@helper
def _prospects(board: Board, runner: int, found: Array, row: Array) -> None:
    """Each against the best that any move has."""
    size = depth = mass = gap = lasts = 0.0
    danger = 1.0
    for own in found:
        size, depth = max(size, own[evasion.SIZE]), max(depth, own[evasion.DEPTH])
        mass, gap = max(mass, own[evasion.MASS]), max(gap, own[evasion.GAP])
        lasts, danger = max(lasts, own[evasion.LASTS]), min(danger, own[evasion.AGAINST_PAIRS])
    row[2], row[3] = squash(size / 8), squash(depth / 6)
    row[4], row[5] = squash(gap / 4), squash(lasts / 6)
    for action, own in enumerate(found):
        out = row[_ATTACKER_CONTEXT + action * _ATTACKER_FEATURES :]
        target = moved(board, runner, action)
        out[0], out[1], out[2] = target == runner, own[evasion.CAUGHT], own[evasion.GAP] <= 1
        out[3], out[4] = _ratio(own[evasion.SIZE], size), _ratio(own[evasion.MASS], mass)
        out[5], out[6] = squash(2 * (own[evasion.DEPTH] - depth)), squash(own[evasion.GAP] - gap)
        out[7] = squash(2 * (own[evasion.LASTS] - lasts))
        out[8] = _ratio(100 * own[evasion.AGAINST_PAIRS], 100 * danger)
        out[9], out[10] = squash(degree(board, target) - 3), squash(steps_to_node(board, target))
