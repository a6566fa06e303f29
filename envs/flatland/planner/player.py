"""The planner as a bot: when it searches, and for how long."""

import math
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from covey.core.bots import Bot
from covey.core.jit import Array
from covey.envs.flatland.level import Level
from covey.envs.flatland.planner import execute
from covey.envs.flatland.planner.bookings import link_visits, no_bookings
from covey.envs.flatland.planner.improve import NEGLIGIBLE, improve
from covey.envs.flatland.planner.plan import NOT_DEPARTED, itinerary_of
from covey.envs.flatland.planner.routing import plan_in_order
from covey.envs.flatland.planner.search import TOLL, new_scratch
from covey.envs.flatland.state import DONE, State
from covey.envs.unused import DependentOptions, validate_used

ITERATIONS_A_TRAIN, MOST_ITERATIONS = 800, 100_000
REPAIRS_A_TRAIN, MOST_REPAIRS = 120, 8_000
# Temperatures are in steps of lateness. A repair starts cooler, from a plan that was good.
HOT, WARM, COLD = 20.0, 10.0, 1.5
NONSTOP_SLOWDOWN = 10  # of an iteration, where every halt costs
ITERATIONS_AT_ONCE = 50  # between looks at the clock, and changes of temperature


class PlannerSettings(DependentOptions):
    """With seconds and no iterations, a search runs until its time is up."""

    iterations: int | None = Field(None, ge=0)
    repair_iterations: int | None = Field(None, ge=0)
    seconds: float | None = Field(None, gt=0)
    repair_seconds: float | None = Field(None, gt=0)
    #: The steps of lateness that an arrival is worth, beyond what the level's rewards say.
    arrival_bonus: float = Field(10, ge=0, le=1e9)

    def conditions(self) -> dict[str, str]:
        searches = ("seconds", "iterations"), ("repair_seconds", "repair_iterations")
        return {time: f"{count} above 0" for time, count in searches if getattr(self, count) == 0}


class Budget(NamedTuple):
    """For one search, which ends at whichever limit comes first."""

    iterations: float
    seconds: float
    temperature: float


class Dispatcher:
    """One episode's plan, from the first search to the last repair."""

    def __init__(
        self, level: Level, settings: PlannerSettings, seed: int, priorities: Array | None = None
    ) -> None:
        """Trains are first planned by their `priorities` (N,), or else as by "midpoint"."""
        level.timetable.require_instant_stops("the planner")
        self.settings, self.priorities = settings, priorities
        self.toll = TOLL if priorities is None else 0  # FlatlandMeta-v0's rules have none
        self.timetable = level.timetable
        self.plan = itinerary_of(level.timetable).empty_plan(settings.arrival_bonus)
        self.rng = np.array([seed], np.uint64)
        self.started = False

    def act(self, level: Level, trains: Array, now: int, actions: Array) -> None:
        self.update(level, trains, now)
        execute.dispatch(level.address, self.plan, trains, now, actions)

    def update(self, level: Level, trains: Array, now: int) -> None:
        """Plan at first, and again after a malfunction or when a train has left its route."""
        standing = execute.ASTRAY
        if self.started:
            standing = execute.follow(level.address, self.plan, trains, now)
        if standing == execute.ASTRAY:
            execute.forget(self.plan, trains)
        if standing != execute.ON_PLAN:
            self._replan(level, trains, now)
        self.started = True

    def _budget(self, live: int) -> Budget:
        settings = self.settings
        if self.started:
            iterations, seconds = settings.repair_iterations, settings.repair_seconds
            usual, temperature = min(REPAIRS_A_TRAIN * live, MOST_REPAIRS), WARM
        else:
            iterations, seconds = settings.iterations, settings.seconds
            usual, temperature = min(ITERATIONS_A_TRAIN * live, MOST_ITERATIONS), HOT
        if self.timetable.rules.stops_collide and self.plan.runs["collision"].any():
            usual //= NONSTOP_SLOWDOWN
        if iterations is None:
            return Budget(usual if seconds is None else math.inf, seconds or math.inf, temperature)
        return Budget(iterations, seconds or math.inf, temperature)

    def _replan(self, level: Level, trains: Array, now: int) -> None:
        began, plan, address = time.perf_counter(), self.plan, level.address
        runs, live = plan.runs, np.flatnonzero(trains["state"][: level.trains] != DONE)
        bookings = no_bookings(2 * level.rail.cells, len(level.rail.places), level.trains)
        scratch, budget = new_scratch(len(level.rail.places)), self._budget(len(live))
        execute.take_stock(address, plan, trains, now)
        execute.retime(plan, now)
        execute.rebook(address, plan, trains, bookings)
        ranks = runs["ready"] + runs["soonest"] if self.priorities is None else -self.priorities
        order = live[np.lexsort((ranks[live], runs["cursor"][live] == NOT_DEPARTED))]
        plan_in_order(address, plan, bookings, scratch, order, self.toll)
        link_visits(plan.visits, bookings)
        first, floor, done = (runs.copy(), plan.visits.copy()), runs["least_cost"].sum(), 0
        while done < budget.iterations and runs["cost"].sum() > floor + NEGLIGIBLE:
            spent = max(done / budget.iterations, (time.perf_counter() - began) / budget.seconds)
            if spent >= 1:
                break
            temperature = budget.temperature * (COLD / budget.temperature) ** spent
            count = int(min(ITERATIONS_AT_ONCE, budget.iterations - done))
            improve(address, plan, bookings, scratch, live, self.rng, count, temperature, self.toll)
            done += count
        link_visits(plan.visits, bookings)
        if runs["cost"].sum() > first[0]["cost"].sum():  # annealing may end above its start
            runs[:], plan.visits[:] = first


class PlannerBot(Bot):
    """Plans all trains together. Its memory is a Dispatcher for each world."""

    settings = PlannerSettings()

    def with_settings(self, settings: Mapping[str, Any]) -> "PlannerBot":
        changed = PlannerBot(self.game, self.agents.tolist())
        changed.settings = validate_used(PlannerSettings, settings, "planner setting")
        return changed

    def allocate(self, worlds: int) -> Array:
        return np.full(worlds, None, object)

    def reset(self, memory: Array, state: State, rows: Array, seeds: Array) -> None:
        for row, seed in zip(rows, seeds.tolist(), strict=True):
            memory[row] = Dispatcher(state.levels[row], self.settings, seed)

    def act(self, memory: Array, state: State, actions: Array) -> None:
        chosen = np.zeros(state.trains.shape, np.int64)
        for world in np.flatnonzero(~self.game.over(state)):
            level, dispatcher = state.levels[world], memory[world]
            if dispatcher is None or dispatcher.timetable is not level.timetable:
                seed = int(dispatcher.rng[0]) if dispatcher else 0  # a new or restored level
                dispatcher = memory[world] = Dispatcher(level, self.settings, seed)
            dispatcher.act(level, state.trains[world], int(state.time[world]), chosen[world])
        actions[:, self.agents, 0] = chosen[:, self.agents]
