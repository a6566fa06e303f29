"""Going on with an evaluation whose players have changed. Stored games stand.

Games are played in waves. Each is stored before its first game, and follows only from the waves
before it, so an update that is killed at any point goes on to the same results.
"""

import itertools
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pydantic

from covey.evaluation import schedule
from covey.evaluation.evidence import Evidence
from covey.evaluation.levels import game_at
from covey.evaluation.ratings import fit_ratings
from covey.evaluation.store import Store, damaged
from covey.evaluation.tournament import ROUND_ROBIN, Listed, Tournament, Update
from covey.evaluation.versions import Retired, Version, match
from covey.policies.spec import PlayerSpec

MAX_VERSIONS = 2000
#: Keys of a plan that stay as the first update stored them.
_OF_THE_FIRST = ("players", "details", "sides")

#: Each entry's name and version.
Roster = list[tuple[str, int]]


class _Stored(pydantic.BaseModel):
    """The key `ladder` of a store's plan. Seatings name versions."""

    versions: list[Version] = pydantic.Field(min_length=1, max_length=MAX_VERSIONS)
    #: For each update, its players and the number of its first game.
    updates: list[tuple[Roster, int]] = pydantic.Field(min_length=1)
    baselines: Roster
    #: The first round of the last update, and all rounds that have been given out.
    first_round: int = pydantic.Field(ge=0)
    rounds: int = pydantic.Field(ge=0)
    wave: list[Listed] = []


class Ladder:
    def __init__(self, today: Tournament, store: Store, plan: dict[str, Any]) -> None:
        """`plan` is that of `today` alone. The store has games."""
        assert store.plan
        self._today, self._store = today, store
        self._plan = plan | {key: store.plan.get(key) for key in _OF_THE_FIRST}
        if today.seatings:  # its games follow from the number of players
            self._plan["games"] = max(today.games, store.plan["games"])
        try:
            self._stored = stored = _Stored.model_validate(
                store.plan.get("ladder") or self._first()
            )
        except ValueError:
            raise damaged(store.out) from None
        named = [own for roster, _ in stored.updates for _, own in roster + stored.baselines]
        seated = [own for game in store.results() for own in game.seating]
        seated += [own for game in stored.wave for own in game.seating]
        if not all(0 <= version < len(stored.versions) for version in named + seated):
            raise damaged(store.out)
        self.has_changed = self._enter()

    def _first(self) -> dict[str, Any]:
        """The evaluation so far, as the first update."""
        plan, today = self._store.plan or {}, self._today
        details = plan.get("details") or [{}] * len(plan["players"])
        versions = [
            Version._make([*own, more]) for own, more in zip(plan["players"], details, strict=True)
        ]
        roster = [(own.name, number) for number, own in enumerate(versions)]
        # The plan does not say which of its last entries were baselines.
        count, names = len(roster), {own.name for own in today.entries[today.players :]}
        while count > 1 and roster[count - 1][0] in names:
            names.remove(roster[(count := count - 1)][0])
        rounds = 1 + max(game.round for game in self._store.results())
        return {
            "versions": versions,
            "updates": [(roster[:count], 0)],
            "baselines": roster[count:],
            "first_round": 0,
            "rounds": rounds,
        }

    def _enter(self) -> bool:
        """Gives each of today's entries its version. Returns whether they differ from the last."""
        today, stored, last = self._today, self._stored, self._stored.updates[-1][0]
        before = last + stored.baselines
        baselines = match(today.entries[today.players :], stored.versions, stored.baselines)
        # A player is never taken for a baseline, such as the one that fills seats.
        others = [
            own._replace(content=None) if number in baselines else own
            for number, own in enumerate(stored.versions)
        ]
        found, roster = match(today.entries[: today.players], others, last) + baselines, []
        for entry, version in zip(today.entries, found, strict=True):
            if version is None:
                version = len(stored.versions)
                stored.versions.append(Version.of(entry))
            roster.append((entry.name, version))
        if len(stored.versions) > MAX_VERSIONS:
            raise ValueError(
                f"{self._store.out}: would hold more than {MAX_VERSIONS:,} versions of players; "
                "choose another --out"
            )
        players, stored.baselines = roster[: today.players], roster[today.players :]
        if sorted(players) == sorted(last):
            stored.updates[-1] = players, stored.updates[-1][1]
        else:
            stored.updates.append((players, self._next_number()))
            stored.first_round, stored.wave = stored.rounds, []
        return roster != before or list(self._today.seatings) != self._first_sides()

    def _first_sides(self) -> list[tuple[int, ...]]:
        return [*map(tuple, (self._store.plan or {}).get("sides") or ())]

    def _next_number(self) -> int:
        return 1 + max(self._store.finished())

    def play(self, play_wave: Callable[[Tournament], None]) -> Tournament:
        """Returns the tournament of all stored games. Its entries go on with the retired."""
        stored, today = self._stored, self._today
        current = [version for _, version in stored.updates[-1][0]]
        baselines = [version for _, version in stored.baselines]
        retired = sorted(set(range(len(stored.versions))) - {*current, *baselines})
        order = current + retired + baselines
        entry_of = {version: entry for entry, version in enumerate(order)}
        self._store.renumber(order)
        updates = [
            Update([(name, entry_of[version]) for name, version in roster], first)
            for roster, first in stored.updates
        ]
        names = _retired_names(stored)
        entries = [
            *today.entries[: today.players],
            *(PlayerSpec(Retired(version), name=names[version]) for version in retired),
            *today.entries[today.players :],
        ]
        whole = replace(today, entries=entries, retired=len(retired), updates=updates, listed=[])
        if is_free := today.form == ROUND_ROBIN:  # the other forms play the same seeds again
            whole = replace(whole, first_round=stored.first_round)
        wave = [
            own._replace(seating=tuple(entry_of[v] for v in own.seating)) for own in stored.wave
        ]
        while True:
            stored.rounds = max([stored.rounds, *(own.round + 1 for own in wave)])
            stored.wave = [
                own._replace(seating=tuple(order[e] for e in own.seating)) for own in wave
            ]
            self._store.settle(self._plan | {"ladder": stored.model_dump()})
            whole = replace(whole, rounds=stored.rounds)
            self._require_known_rounds(whole)
            play_wave(replace(whole, listed=wave))
            if not (wave := self._next_tables(whole) if is_free else self._missing(whole)):
                return whole

    def _require_known_rounds(self, whole: Tournament) -> None:
        games = self._store.results()
        known = (g for g in games if g.round < whole.rounds and g.level < len(whole.levels))
        places = {g.number: (g.round, g.level, tuple(g.seating)) for g in known}
        self._store.require(places, game_at(whole.levels[0]).full.teams)

    def _missing(self, whole: Tournament) -> list[Listed]:
        """Where all share the seeds: today's schedule, unless all of its games are stored."""
        today, numbers = self._today, itertools.count(self._next_number())
        stored = {(g.round, g.level, *g.seating): g.number for g in self._store.results()}
        entry_of = [*range(today.players), *range(whole.rated, len(whole.entries))]
        wave = []
        for _, round, level, seats in today.schedule():
            key = round, level, *(seating := tuple(entry_of[entry] for entry in seats))
            wave.append(
                Listed(stored[key] if key in stored else next(numbers), round, level, seating)
            )
        return wave if next(numbers) > self._next_number() else []

    def _next_tables(self, whole: Tournament) -> list[Listed]:
        """In a round robin: games against the rivals that tell most, on new seeds."""
        evidence, met = Evidence(whole, self._store), np.zeros((len(whole.entries),) * 2)
        for game in (own for own in evidence.games if own.level == 0):
            met[np.ix_(game.seating, game.seating)] += 1
        met = met[: whole.players, : whole.players]
        wanted = schedule.games_on_a_ladder(
            whole.players, whole.seats, whole.games, whole.own_seeds
        )
        if (met.diagonal() >= wanted).all():
            return []
        fitted = fit_ratings(evidence.contests(), whole.rated)
        numbers, wave = itertools.count(self._next_number()), []
        fixtures = schedule.ladder_wave(fitted, met, whole.seats, wanted, whole.own_seeds)
        for (round, seats), level in itertools.product(fixtures, range(len(whole.levels))):
            seating = tuple(entry % len(whole.entries) for entry in seats)
            wave.append(Listed(next(numbers), whole.rounds + round, level, seating))
        return wave


def _retired_names(stored: _Stored) -> dict[int, str]:
    """Each version's last name, with its number among the versions of that name."""
    names = {number: own.name for number, own in enumerate(stored.versions)}
    counts, numbers = Counter[str](), {}
    for name, version in (entry for roster, _ in stored.updates for entry in roster):
        if (name, version) not in numbers:
            counts[name] += 1
            numbers[name, version] = counts[name]
        names[version] = f"{name} (version {numbers[name, version]})"
    return names
