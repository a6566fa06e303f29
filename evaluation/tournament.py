"""A tournament: its games in batches, and playing one batch."""

import contextlib
import copy
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from covey.core.bots import Lineup
from covey.core.game import Game
from covey.evaluation import schedule
from covey.evaluation.levels import Venue, game_at
from covey.evaluation.matches import (
    WORLDS_AT_ONCE,
    Forfeit,
    Side,
    episode_seeds,
    play_sides,
    with_fillers,
)
from covey.evaluation.participants import Entry
from covey.evaluation.store import Played, Result
from covey.evaluation.submissions.bots import SubmissionBot
from covey.evaluation.submissions.process import Limits
from covey.evaluation.timing import Timing

ALONE, ROUND_ROBIN, CHALLENGE = "alone", "round robin", "challenge"
#: Every game of a submission is recorded, and of the other players those of the first rounds.
RECORDED_ROUNDS = 10
_AGENTS_AT_ONCE = 800


class Booking(NamedTuple):
    number: int
    round: int
    seed: int
    seating: tuple[int, ...]


class Batch(NamedTuple):
    venue: int
    games: list[Booking]


@dataclass(frozen=True)
class Tournament:
    """`entries` are the user's `players`, and then the baselines. The last one fills seats."""

    venues: Sequence[Venue]
    entries: Sequence[Entry]
    players: int
    form: str
    seats: int
    games: int
    seed: int
    limits: Limits

    def fixtures(self) -> Iterator[schedule.Fixture]:
        if self.form == ALONE:
            return schedule.alone(len(self.entries), self.games)
        plan = schedule.challenge if self.form == CHALLENGE else schedule.round_robin
        return plan(self.players, self.seats, self.games)

    def seeds(self) -> Any:
        """By round and venue."""
        return episode_seeds(self.seed, self.games * len(self.venues)).reshape(self.games, -1)

    def batches(self) -> list[Batch]:
        """The same for every run, so that a resumed one plays each game in the same company."""
        seeds, learns = self.seeds().tolist(), game_at(self.venues[0]).experience is not None
        batches: list[Batch] = []
        filling: dict[Any, Batch] = {}
        pairs = itertools.product(self.fixtures(), range(len(self.venues)))
        for number, ((round, seats), venue) in enumerate(pairs):
            seating = tuple(entry % len(self.entries) for entry in seats)
            key = venue, seating if self.form == ALONE else self._has_code(seating)
            # An opponent that learns must meet all of a player's games in order.
            room = np.inf if learns else self._at_once(venue, seating)
            if key not in filling or len(filling[key].games) >= room:
                batches.append(Batch(venue, []))
                filling[key] = batches[-1]
            filling[key].games.append(Booking(number, round, seeds[round][venue], seating))
        return batches

    def _has_code(self, seating: Sequence[int]) -> bool:
        return any(self.entries[entry].is_code for entry in seating)

    def _at_once(self, venue: int, seating: Sequence[int]) -> int:
        fitting = np.clip(_AGENTS_AT_ONCE // self.venues[venue].agents, 1, WORLDS_AT_ONCE)
        return 1 if self._has_code(seating) else int(fitting)

    def play(self, batch: Batch) -> Played:
        game = game_at(self.venues[batch.venue])
        game = copy.deepcopy(game) if game.experience else game
        played = Played([], {}, {}, defaultdict(Timing))
        size = self._at_once(batch.venue, batch.games[0].seating)
        for start in range(0, len(batch.games), size):
            # With an opponent that learns, only the first games can be played again from a seed.
            repeatable = start == 0 or not game.experience
            self._play(game, batch.venue, batch.games[start : start + size], repeatable, played)
        return played

    def _play(
        self, game: Game[Any], venue: int, games: list[Booking], repeatable: bool, played: Played
    ) -> None:
        rows: dict[tuple[int, int], list[int]] = defaultdict(list)
        for row, booking in enumerate(games):
            for place in enumerate(booking.seating):
                rows[place].append(row)
        sides: dict[tuple[int, int], Side] = {}
        submissions: dict[tuple[int, int], SubmissionBot] = {}
        with contextlib.ExitStack() as stack:
            for (seat, number), own in rows.items():
                entry = self.entries[number]
                if entry.is_code:
                    running = entry.running(game, seat, self.limits, games[0].seed + seat)
                    submissions[seat, number], bot = stack.enter_context(running)
                    sides[seat, number] = Side([bot], np.array(own))
                else:
                    bots = entry.bots(game, None if self.form == ALONE else seat)
                    sides[seat, number] = Side(bots, np.array(own), played.timings[number])
            everyone = list(sides.values())
            everyone = with_fillers(game, everyone) if self.form == ALONE else everyone
            recorded = [
                row
                for row, booking in enumerate(games)
                if repeatable and (submissions or booking.round < RECORDED_ROUNDS)
            ]
            seeds = np.array([booking.seed for booking in games], np.uint64)
            outcomes = play_sides(game, everyone, seeds, recorded)
            for place, submission in submissions.items():
                try:
                    if not sides[place].forfeit:
                        submission.process.finish()
                except Forfeit as forfeit:
                    sides[place].forfeit = forfeit
        for (seat, number), submission in submissions.items():
            played.timings[number].merge(submission.timing)
            if log := submission.process.log:
                played.logs[games[0].number, seat] = log
        played.records.update({games[row].number: kept for row, kept in outcomes.records.items()})

        agents = {place: Lineup(side.bots).agents for place, side in sides.items()}
        scores = {
            place: outcomes.scores[:, np.isin(game.seats, own)].mean(axis=1)
            for place, own in agents.items()
        }
        for row, (number, round, _, seating) in enumerate(games):
            places = list(enumerate(seating))
            forfeits = [sides[place].forfeit for place in places]
            ceilings = [0.0 if forfeit else np.inf for forfeit in forfeits]
            result = Result(
                number,
                round,
                venue,
                list(seating),
                [game.full.teams[game.full.team_of[agents[place][0]]] for place in places],
                np.minimum([scores[place][row] for place in places], ceilings).tolist(),
                [str(forfeit) if forfeit else None for forfeit in forfeits],
                [submissions[p].process.callable if p in submissions else None for p in places],
                {name: float(values[row]) for name, values in outcomes.metrics.items()},
            )
            played.results.append(result)
