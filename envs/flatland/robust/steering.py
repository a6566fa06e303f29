"""For a policy that steers behind the `booked` guard: each train's booking, to see and be paid by.

flatland-rl pays a train once, hundreds of steps after the choice that made it late. Its booking
shows at once what a detour, a halt or a departure let pass will cost.
"""

import dataclasses
from typing import Any

import numpy as np
from gymnasium import spaces

from covey.core.game import Game
from covey.core.jit import Array, helper, kernel, subroutine
from covey.core.shared_levels import addresses
from covey.envs.flatland import batch, routes
from covey.envs.flatland.level import Tables, open_level
from covey.envs.flatland.robust.game import RobustFlatland
from covey.envs.flatland.robust.options import BOOKING, BookedOptions
from covey.envs.flatland.robust.state import DECLINED
from covey.envs.flatland.state import DONE, NOBODY, State, off_map, on_map

# The train and its booking,
ON_MAP, BOOKED, LET_PASS, DUE, SPEED, TIME_LEFT, CANCELLATION = range(7)
# its arrival by the booking, and if it were alone,
SLACK, LATENESS, LOSS, MARGIN, DELAY, SLACK_ALONE, LOSS_ALONE = range(7, 14)
# the ways on,
HAS_SECOND, SECOND_ADDS, KEEPS_SHORTEST = range(14, 17)
# and the other trains.
FOLLOWERS, FOLLOWERS_LATE, TRAFFIC, OTHERS_LATE = range(17, 21)
FEATURES = 21

_STEPS = 50  # of lateness, which a reward of -1 stands for and which a feature shows as 0.5
_HASTE = 0.1  # of a step's lateness, for each step to an arrival: haste leaves room for delays


class SteeredFlatland(RobustFlatland):
    """FlatlandRobust-v1 with `observation="booking"`, `reward="booking"` or both."""

    def __init__(self, game: Game[Any], guard: BookedOptions) -> None:
        super().__init__(game, guard)
        if not self.books:
            name = next(iter(guard.of_the_booking()))
            raise ValueError(f"{name}='booking' needs guard='booked'; set that, or choose another")
        self._sees_booking, self._pays_booking = (
            guard.observation == BOOKING,
            guard.reward == BOOKING,
        )
        if self._sees_booking:
            space = spaces.Box(-1, 1, (FEATURES,), np.float32)
            self.groups = (dataclasses.replace(self.groups[0], observation_space=space),)

    def _observe(self, state: Any, worlds: Array, agents: Array, out: Array) -> None:
        if self._sees_booking:
            _observe(*_subjects(self._own(state)), worlds, agents, out)
        else:
            self.game._run_observe(state, worlds, agents, out)

    def _step(self, state: Any, actions: Array, rewards: Array) -> None:
        if not self._pays_booking:
            return super()._step(state, actions, rewards)
        own = self._own(state)
        begun, before = own.guard.booked.begun.copy(), _expected_costs(*_subjects(own), own.status)
        super()._step(state, actions, rewards)
        # The first bookings are the guard's doing alone.
        rewards[...] = begun[:, None] * (before - _expected_costs(*_subjects(own), own.status))
        rewards /= _STEPS


def _subjects(state: State) -> tuple[Array, Array, Array, Array, Array, Array, Array]:
    begun, requests, runs, visits = state.guard.booked
    return addresses(state.levels), state.time, state.trains, begun, requests, runs, visits


@helper
def _booked_arrival(run: Any, visits: Array, time: int) -> int:
    """Of a train that has a booking, and that falls no further behind it."""
    behind = time + 1 - visits[min(run.cursor + 1 + run.cleared, run.length - 1)].enters
    return visits[run.length - 1].enters + max(behind, 0)


@helper
def _arrival_cost(level: Tables, number: int, arrival: int) -> float:
    late = float(max(arrival - level.services[number].latest_arrival, 0))
    if arrival > level.terms.horizon:
        return max(late, level.terms.target_not_reached_minimum_penalty)
    return late


@kernel
def _expected_costs(
    levels: Array,
    time: Array,
    trains: Array,
    begun: Array,
    requests: Array,
    runs: Array,
    visits: Array,
    status: Array,
) -> Array:
    """Each train's penalties (W, A) so far, and those to come if it keeps to its booking."""
    costs = np.zeros(trains.shape)
    for world in range(len(levels)):
        level, now = open_level(levels[world]), time[world]
        for number in range(len(level.services) if begun[world] else 0):
            train, run, cost = trains[world, number], runs[world, number], 0.0
            if status[world, number] == batch.TERMINATED:
                pass  # all is paid
            elif run.arrives:
                arrival = _booked_arrival(run, visits[world, number], now)
                cost = _arrival_cost(level, number, arrival) + _HASTE * (arrival - now)
            elif off_map(train.state):
                cost = (1 + _HASTE) * run.cancellation  # or staying home would save the haste
            else:
                cost = _arrival_cost(level, number, level.terms.horizon + 1)
            costs[world, number] = cost - train.score
    return costs


@helper
def _squash(value: float, halfway: int) -> float:
    return value / (abs(value) + halfway)


@kernel
def _observe(
    levels: Array,
    time: Array,
    trains: Array,
    begun: Array,
    requests: Array,
    runs: Array,
    visits: Array,
    worlds: Array,
    agents: Array,
    out: Array,
) -> None:
    out[:] = 0
    first = 0
    while first < len(worlds):
        world = worlds[first]
        if not begun[world]:  # the guard books in the first step
            first += 1
            continue
        level, own, now = open_level(levels[world]), trains[world], time[world]
        others = _others(level, own, runs[world], visits[world], now)
        while first < len(worlds) and worlds[first] == world:
            number, view, first = agents[first], out[first], first + 1
            if number < len(level.services) and own[number].state != DONE:
                run, route = runs[world, number], visits[world, number]
                view[LET_PASS] = requests[world, number] == DECLINED
                _describe_times(level, own[number], number, run, route, now, view)
                _describe_ways(level, own[number], number, run, route, view)
                for feature in range(FOLLOWERS, FEATURES):
                    view[feature] = others[number, feature - FOLLOWERS]


@subroutine
def _others(level: Tables, trains: Array, runs: Array, visits: Array, time: int) -> Array:
    """The features (N, 4) from FOLLOWERS on. A follower has one of a train's cells next."""
    count = len(level.services)
    found, last = np.zeros((count, FEATURES - FOLLOWERS)), np.full(count, NOBODY, np.int64)
    running = lateness = live = 0.0
    for number in range(count):
        run, route = runs[number], visits[number]
        if trains[number].state == DONE or not run.arrives:
            continue
        late = _arrival_cost(level, number, _booked_arrival(run, route, time))
        running, lateness, live = running + on_map(trains[number].state), lateness + late, live + 1
        for index in range(run.cursor + 1, run.length):
            ahead = route[index].ahead
            if ahead != NOBODY and ahead != number and last[ahead] != number:
                last[ahead] = number
                found[ahead, 0] += 1
                found[ahead, 1] += late
    for number in range(count):
        found[number, 0] = _squash(found[number, 0], 5)
        found[number, 1] = _squash(found[number, 1], 4 * _STEPS)
        found[number, 2] = _squash(running, 20)
        found[number, 3] = _squash(lateness / max(live, 1), _STEPS)
    return found


@helper
def _describe_times(
    level: Tables, train: Any, number: int, run: Any, route: Array, time: int, view: Array
) -> None:
    service, horizon, cancellation = level.services[number], level.terms.horizon, run.cancellation
    view[ON_MAP], view[SPEED] = on_map(train.state), service.max_speed / level.terms.unit
    view[TIME_LEFT] = _squash(horizon - time, 4 * _STEPS)
    view[CANCELLATION] = _squash(cancellation, 2 * _STEPS)
    alone = routes.predicted_arrival(level, service, train, time)
    view[SLACK_ALONE] = _squash(service.latest_arrival - alone, _STEPS)
    view[LOSS_ALONE] = _squash(_arrival_cost(level, number, alone) - cancellation, _STEPS)
    if run.arrives:
        arrival = _booked_arrival(run, route, time)
        cost, onward = _arrival_cost(level, number, arrival), run.cursor + 1 + run.cleared
        view[BOOKED], view[DUE] = 1, route[min(onward, run.length - 1)].enters <= time + 1
        view[SLACK] = _squash(service.latest_arrival - arrival, _STEPS)
        view[LATENESS], view[LOSS] = _squash(cost, _STEPS), _squash(cost - cancellation, _STEPS)
        view[MARGIN] = _squash(horizon - arrival, _STEPS)
        view[DELAY] = _squash(arrival - alone, _STEPS)


@helper
def _describe_ways(
    level: Tables, train: Any, number: int, run: Any, route: Array, view: Array
) -> None:
    goal, moves, distances = level.services[number].goal, level.moves[train.place], level.distances
    best, second = routes.ranked_moves(level.moves, distances, goal, train.place)
    if on_map(train.state) and second != routes.NO_ACTION:
        view[HAS_SECOND] = 1
        view[SECOND_ADDS] = _squash(
            distances[goal, moves[second]] - distances[goal, moves[best]], 10
        )
        onward = run.cursor + 1 + run.cleared
        view[KEEPS_SHORTEST] = onward < run.length and route[onward].place == moves[best]
