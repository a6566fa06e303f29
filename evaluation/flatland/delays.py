"""Why the trains of one episode were late."""

from collections import Counter, defaultdict
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from covey.core.jit import Array
from covey.envs.flatland.level import Level
from covey.envs.flatland.rail import UNREACHABLE
from covey.envs.flatland.state import NOBODY
from covey.envs.flatland.timetable import NEVER
from covey.evaluation.flatland.causes import (
    CAUSES,
    DETOUR,
    STANDING,
    STOPS,
    WAITING,
    find_causes,
    find_waits,
)
from covey.evaluation.flatland.jams import find_jams

#: As much of a train's record as it takes.
MOMENT = np.dtype([("state", "i1"), ("place", "i4"), ("progress", "u4")])


class Delays:
    def __init__(self, level: Level, moments: Array, last: Array) -> None:
        """`moments` (steps + 1, N) have MOMENT's fields, and `last` (N,) are the final records."""
        self.level, self.last = level, last
        self.progress: Array
        self.state, self.place, self.progress = (
            np.array(moments[name].T, kind, order="C")
            for name, kind in (("state", np.int8), ("place", np.int32), ("progress", np.int64))
        )
        #: As `find_causes` gives them, but with the waits.
        self.journeys, self.lost, self.causes, self._served = find_causes(
            level.address, self.state, self.place, self.progress
        )
        end = len(moments) - 1
        self.ahead, self.deadlocked, self.jammed = find_jams(level, last, self.journeys, end)
        #: For each train, the steps that it waited for each other.
        self.waits: list[Counter[int]] = [Counter() for _ in last]
        if self.lost[:, STANDING].any():
            self._charge_waits()
        if self._served.any():
            self._charge_ways_to_stops()

    def _charge_waits(self) -> None:
        awaited = find_waits(self.level.address, self.state, self.place, self.causes)
        entered = self.journeys["entered"].tolist()
        for number, other in enumerate(self.ahead.tolist()):
            if other != NOBODY:  # a wait that never ended
                # In a jam, the train ahead may have been on its way to where it stands.
                since = entered[number if self.jammed[number] else other]
                own = awaited[number, since:]
                own[(self.causes[number, since:] == STANDING) & (own == NOBODY)] = other
        trains, steps = np.nonzero(awaited != NOBODY)
        self.causes[trains, steps] = WAITING
        count = len(self.waits)
        pairs, totals = np.unique(trains * count + awaited[trains, steps], return_counts=True)
        for pair, total in zip(pairs.tolist(), totals.tolist(), strict=True):
            self.waits[pair // count][pair % count] = total
        self.lost[:, WAITING] = np.bincount(trains, minlength=count)
        self.lost[:, STANDING] -= self.lost[:, WAITING]

    @cached_property
    def calls(self) -> list[list[tuple[int, int]]]:
        """For each train, the step and the row of the stops table of each stop that it served."""
        served = self._served.tolist()
        spans = self.level.timetable.services[["first_stop", "end_stop"]].tolist()
        return [sorted((served[row], row) for row in range(*own) if served[row]) for own in spans]

    def _charge_ways_to_stops(self) -> None:
        """The cells that the shortest route through its stops adds are no detour."""
        timetable, extra = self.level.timetable, self.journeys["extra"]
        needed, legs = np.zeros(len(extra), np.int64), defaultdict(list)
        for number in np.flatnonzero(extra).tolist():
            start, goal = timetable.services[["start", "goal"]][number].item()
            distances = timetable.distances[goal]
            stops = (int(timetable.stops["place"][row]) for _, row in self.calls[number])
            places = [start, *(place for place in stops if distances[place] != UNREACHABLE)]
            needed[number] = distances[places[-1]] - distances[start]
            for origin, stop in pairwise(places):
                legs[stop].append((number, origin))
        for stop, users in legs.items():
            distances = timetable.rail.distances([[stop]])[0]
            for number, origin in users:
                needed[number] += distances[origin]
        share = self.lost[:, DETOUR] * np.minimum(needed, extra) // np.maximum(extra, 1)
        self.lost[:, DETOUR] -= share
        self.lost[:, STOPS] += share

    def rows(self) -> list[dict[str, Any]]:
        """One for each train, as in trains.csv."""
        timetable, rows = self.level.timetable, []
        stop_of = timetable.stops["stop"].tolist()
        services = timetable.services[["latest_arrival", "first_stop", "end_stop"]].tolist()
        parts = services, self.journeys.tolist(), self.lost.tolist(), self.last["score"].tolist()
        for number, (service, journey, lost, score) in enumerate(zip(*parts, strict=True)):
            (due, first, end), (_, soonest, departed, arrived, *_) = service, journey
            late = max(arrived - due, 0)
            if arrived:
                outcome = "late" if late else "on time"
            elif self.jammed[number]:
                outcome = "deadlocked" if self.deadlocked[number] else "jammed"
            else:
                outcome = "under way" if departed else "cancelled"
            missed = set(stop_of[first:end]) - {stop_of[row] for _, row in self.calls[number]}
            waits = self.waits[number].most_common()
            rows.append(
                {
                    "train": number,
                    "outcome": outcome,
                    "departed": departed or None,
                    "arrived": arrived or None,
                    "due": due if due < NEVER else None,
                    "late": late if arrived else None,
                    "soonest": soonest or None,
                    "delay": sum(lost),
                    **dict(zip(CAUSES, lost, strict=True)),
                    "waited for": "; ".join(f"train {other}: {steps}" for other, steps in waits),
                    "stops missed": len(missed),
                    "reward": score + 0.0,
                }
            )
        return rows
