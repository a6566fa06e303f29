"""Annealing on several cores.

In each round every thread improves a copy of the plan. The first thread's is the plan itself, which
then takes over each batch of the others' changes that still fits. The outcome depends on the number
of threads, and not on their timing.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from covey.core.jit import Array, kernel
from covey.envs.flatland.level import Level, open_level
from covey.envs.flatland.planner.bookings import Bookings, book, is_free, unbook
from covey.envs.flatland.planner.improve import improve
from covey.envs.flatland.planner.plan import Plan, copy_run, same_route
from covey.envs.flatland.planner.search import Scratch
from covey.envs.flatland.planner.workspace import open_workspace, workspace

# The longer that threads work apart, the fewer of their changes fit together.
_ITERATIONS_APART, _WORK_APART, _WORK_TO_MERGE = 6, 12_000, 2_000


class Copy(NamedTuple):
    """What one thread works on: the first arguments of `improve`."""

    plan: Plan
    bookings: Bookings
    scratch: Scratch
    rng: Array
    batches: Array


class Annealer(ThreadPoolExecutor):
    """For one search, with a thread for each of the generators `rngs`."""

    def __init__(
        self, level: Level, plan: Plan, bookings: Bookings, scratch: Scratch, rngs: Array
    ) -> None:
        super().__init__(len(rngs))
        self.address, batches = level.address, np.zeros((len(rngs), level.trains), np.int64)
        self.own, self.others = Copy(plan, bookings, scratch, rngs[:1], batches[0]), []
        for thread in range(1, len(rngs)):
            work = workspace(np.array([level]), plan.visits.shape[1], thread)
            theirs = open_workspace(level.rail.cells, len(level.rail.places), work)
            theirs[0].hazard[:] = bookings.hazard
            blank = plan._replace(runs=plan.runs.copy(), visits=np.empty_like(plan.visits))
            blank.runs["length"], blank.visits[:, 0] = 0, plan.visits[:, 0]
            self.others.append(Copy(blank, *theirs, rngs[thread : thread + 1], batches[thread]))
            scratch.work[0] += plan.runs["length"].sum() // 2

    def round(
        self, live: Array, limits: tuple[int, int], temperature: float, toll: int
    ) -> tuple[int, float]:
        """As `improve`. The iterations are those of the first thread."""
        if self.others:
            limits = min(limits[0], _ITERATIONS_APART), min(limits[1], _WORK_APART)
            self.own.scratch.work[0] += _WORK_TO_MERGE
        address, own, rest = self.address, self.own, (live, limits, temperature, toll)
        for other in self.others:
            _catch_up(address, other.plan, other.bookings, own.plan)
        running = [self.submit(improve, address, *other, *rest) for other in self.others]
        done, saved = improve(address, *own, *rest)
        for other, future in zip(self.others, running, strict=True):
            future.result()
            saved += _take_changes(
                address, own.plan, own.bookings, other.plan, other.batches, temperature
            )
        return done, saved


@kernel
def _catch_up(address: int, plan: Plan, bookings: Bookings, model: Plan) -> None:
    places, runs, visits = open_level(address).places, plan.runs, plan.visits
    differs = np.empty(len(runs), np.bool_)
    for number in range(len(runs)):
        differs[number] = not same_route(runs, visits, number, model.runs, model.visits, number)
        if differs[number]:
            unbook(places, runs, visits, bookings, number)
    for number in range(len(runs)):
        runs[number] = model.runs[number]
        if differs[number]:
            copy_run(model.runs, model.visits, number, runs, visits, number)
            book(places, runs, visits, bookings, number)


@kernel
def _take_changes(
    address: int, plan: Plan, bookings: Bookings, other: Plan, batches: Array, spare: float
) -> float:
    """Each of the `other` plan's `batches` that adds no more than `spare`. Return what is saved."""
    places, runs, visits, saved = open_level(address).places, plan.runs, plan.visits, 0.0
    for first in range(len(runs)):
        if not batches[first]:
            continue
        members: Array = np.flatnonzero(batches == batches[first])
        gain, fits = 0.0, True
        for number in members:
            batches[number], gain = 0, gain + runs[number].cost - other.runs[number].cost
        if gain + spare < 0:
            continue
        for number in members:
            unbook(places, runs, visits, bookings, number)
        for number in members:
            fits = fits and is_free(places, other.runs, other.visits, bookings, number)
        for number in members:
            fits = fits and book(places, other.runs, other.visits, bookings, number)
        for number in members:
            if fits:
                copy_run(other.runs, other.visits, number, runs, visits, number)
            else:
                unbook(places, other.runs, other.visits, bookings, number)
        for number in members[: 0 if fits else len(members)]:
            book(places, runs, visits, bookings, number)
        saved += gain * fits
    return saved
