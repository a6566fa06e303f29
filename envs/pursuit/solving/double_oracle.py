"""A pursuit game's value, by double oracle.

Each round solves the small game of the plans and walks found so far, and adds each side's best
reply to the other's mix. The replies also bound the value: the defenders' mix wins `lower` against
every walk, and no plan wins more than `upper` against the attacker's mix.
"""

import time
from typing import NamedTuple

import numpy as np

from covey.core.bots import Lineup
from covey.core.jit import Array
from covey.envs.pursuit.engine import PursuitEngine
from covey.envs.pursuit.lookahead.coverage import equilibrium
from covey.envs.pursuit.rules.routes import ANY_EXIT, plan_routes
from covey.envs.pursuit.rules.state import State
from covey.envs.pursuit.rules.walks import Walk, padded, trimmed
from covey.envs.pursuit.solving.attacker_oracle import find_escapes, play_walks, start
from covey.envs.pursuit.solving.defender_oracle import Plan, PlanBot, assign, make_plan

TOLERANCE = 1e-6
_MOST_ROWS = 200_000  # beginnings of walks times plans, in the attacker's reply
_TIE_BREAK = 0.01  # total weight of the walks that the attacker's mix leaves out


class Solution(NamedTuple):
    lower: float
    upper: float
    attack: list[tuple[Walk, float]]  # a mix that holds the defenders to `upper`
    seconds: float
    defence: list[tuple[Plan, float]]  # a mix that wins `lower` against every walk
    #: If the attacker sees there are no mixes, but built-in players for the two sides.
    players: tuple[str, str] | None = None
    #: And then in how many steps a capture, or with exits an escape, can be forced at any horizon.
    steps: int | None = None

    @property
    def solved(self) -> bool:
        return self.upper - self.lower <= TOLERANCE


def solve(game: PursuitEngine, seconds: float) -> Solution:
    began = time.monotonic()
    deadline, rng = began + seconds, np.random.default_rng(0)
    plans: list[Plan] = [{}]
    walks = [_any_route(game)]
    wins = wins_against(game, plans, walks)
    lower, upper, best_attack = 0.0, 1.0, {walks[0]: 1.0}
    best_defence = [(plans[0], 1.0)]
    while True:
        value, defence, attack = equilibrium(wins)
        mix = {walk: float(p) for walk, p in zip(walks, attack, strict=True) if p > TOLERANCE}
        reply, held, certain = _attackers_reply(game, plans, defence, rng, deadline)
        if held >= lower and (certain or not lower):
            best_defence = [(own, float(p)) for own, p in zip(plans, defence, strict=True) if p > 0]
            lower = held if certain else lower
        bound = assign(game.board, mix, deadline - time.monotonic())
        if bound.bound < upper:
            upper, best_attack = bound.bound, mix
        if upper - lower <= TOLERANCE or time.monotonic() >= deadline:
            break

        progress = held < value - TOLERANCE
        if progress and reply is not None:
            walks.append(reply)
            wins = np.hstack([wins, wins_against(game, plans, [reply])])
        if (caught := sum(mix[walk] for walk in bound.catchers)) > value + TOLERANCE:
            # Of equally good plans, one that also stops the other known walks is harder to beat.
            weights = {walk: mix.get(walk, 0) + _TIE_BREAK / len(walks) for walk in walks}
            wider = assign(game.board, weights, deadline - time.monotonic()).catchers
            as_good = sum(mix.get(walk, 0) for walk in wider) >= caught - TOLERANCE
            plans.append(make_plan(game, wider if as_good else bound.catchers))
            wins = np.vstack([wins, wins_against(game, plans[-1:], walks)])
        elif not progress:
            break  # a reply was too large to find exactly, and the search for it found nothing
    lower, upper = round(lower, 9), round(max(lower, upper), 9)
    return Solution(lower, upper, list(best_attack.items()), time.monotonic() - began, best_defence)


def _any_route(game: PursuitEngine) -> Walk:
    rng, rows = np.zeros(1, np.uint64), np.arange(1)
    game.reset(state := game.allocate(1), rows, rng)
    known, routes = (game.board, game.level.routes), np.zeros_like(state.trail)
    plan_routes(*known, state.trail, state.time, rows, np.full(1, ANY_EXIT), rng, routes)
    return trimmed(game.board, routes[0])


def _episodes(
    game: PursuitEngine, plans: list[Plan], repeats: int
) -> tuple[Lineup, State, tuple[Array]]:
    bot, count = PlanBot(game, plans), len(plans) * repeats
    state, _ = start(game, Lineup([bot]), np.zeros(count, np.uint64), np.zeros(count))
    return Lineup([bot]), state, (bot.starts.repeat(repeats),)


def wins_against(game: PursuitEngine, plans: list[Plan], walks: list[Walk]) -> Array:
    """(plans, walks)"""
    whole = np.array([padded(game.board, walk) for walk in walks])
    escaped = play_walks(game, *_episodes(game, plans, len(walks)), np.tile(whole, (len(plans), 1)))
    return 1.0 - escaped.reshape(len(plans), len(walks))


def _attackers_reply(
    game: PursuitEngine,
    plans: list[Plan],
    defence: Array,
    rng: np.random.Generator,
    deadline: float,
) -> tuple[Walk | None, float, bool]:
    """The best walk found, the defenders' win rate against it, and whether none is better."""
    used = np.flatnonzero(defence > 0)
    episodes = _episodes(game, [plans[number] for number in used], 1)
    width = _MOST_ROWS // len(used) // game.choices
    found = find_escapes(game, *episodes, width, rng, markov=True, deadline=deadline)
    if not len(found.walks):
        return None, 1.0, found.exhaustive
    escapes = found.escaped @ defence[used]
    best = escapes.argmax()  # the first, so the shortest
    return trimmed(game.board, found.walks[best]), 1 - float(escapes[best]), found.exhaustive
