"""An account of every train in every game of an evaluation."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from covey.core.game import Game
from covey.envs.flatland.levels.supply import Given
from covey.envs.flatland.timetable import REWARDS, Rules
from covey.evaluation.flatland.causes import CAUSES
from covey.evaluation.flatland.delays import MOMENT, Delays
from covey.evaluation.flatland.traces import Trace
from covey.evaluation.matches import Match
from covey.evaluation.report.tables import ReportTable

UNITS = "trains"
_EXPLAINED = {
    "jammed": "Trains per game that stood in each other's way to the end, or queued "
    "behind. It includes the deadlocks, which are those that no action could have freed.",
    "late": "Trains per game that arrived after their latest arrival.",
    "delay": "Steps lost against the shortest route at top speed, from the earliest departure. "
    "The columns after it add up to it. A train is late if it loses more than it has to spare.",
    "held": "Kept off the map.",
    "waiting": "Stood on the map while another train went first, or stood in its way.",
    "standing": "Stood on the map for no train and no stop.",
    "broken": "Out of order, on the map or off it.",
    "stops": "Stood at its stops, or went out of its way to serve them.",
    "detour": "Took a longer route than that.",
    "slow": "Ran below its top speed, as in starting.",
}


class Watch(Trace):
    def __init__(self, match: Match) -> None:
        super().__init__(match, MOMENT)

    def accounts(self) -> list[tuple[dict[str, float], list[dict[str, Any]]]]:
        accounts = []
        for episode in self.episodes():
            rows = (delays := Delays(*episode)).rows()
            late = sum(row["outcome"] == "late" for row in rows)
            accounts.append(({"jammed": float(delays.jammed.sum()), "late": float(late)}, rows))
        return accounts


def totals(rows: Iterable[Mapping[str, Any]]) -> Counter[str]:
    found = Counter[str]()
    for row in rows:
        found["trains"] += 1
        for name in ("delay", *CAUSES):
            found[name] += row[name]
    return found


def table(players: Mapping[str, Counter[str]]) -> ReportTable:
    """From the sum of each player's `totals`. It explains the further metrics too."""
    rows = [
        {"player": player} | {name: own[name] / own["trains"] for name in ("delay", *CAUSES)}
        for player, own in players.items()
    ]
    return ReportTable("Why trains were late, in mean steps a train", rows, _EXPLAINED)


def rules_of(game: Game[Any]) -> list[str]:
    supply = game.unwrapped.supply  # type: ignore[attr-defined]
    levels = supply.levels if isinstance(supply, Given) else [supply.draw(np.random.default_rng(0))]
    return [in_words(level.timetable.rules) for level in levels]


def in_words(rules: Rules) -> str:
    """The release whose rules they are, and the nearest named rewards with what differs."""
    changes = {
        name: [f"{key}={value:g}" for key, value in rules.penalties if value != getattr(own, key)]
        for name, own in REWARDS.items()
    }
    name = min(changes, key=lambda name: len(changes[name]))
    but = f" with {', '.join(changes[name])}" if changes[name] else ""
    return f"flatland-rl {'4.2.6' if rules.stops_collide else '4.3.0'}'s rules, {name} rewards{but}"
