"""A tournament: its games in batches, and playing one batch."""

import contextlib
import copy
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from covey.core.bots import Lineup
from covey.core.game import Game
from covey.envs.external.game import ExternalGame
from covey.evaluation import schedule
from covey.evaluation.accounts import AccountedMatch
from covey.evaluation.intervals import Interval
from covey.evaluation.levels import GameSetup, game_at
from covey.evaluation.matches import (
    WORLDS_AT_ONCE,
    Bounds,
    Forfeit,
    Side,
    episode_seeds,
    one_team,
    with_fillers,
)
from covey.evaluation.participants import is_code, running
from covey.evaluation.store import BatchResults, GameResult, pack_rows
from covey.evaluation.submissions.bots import SubmissionBot
from covey.evaluation.submissions.process import Limits
from covey.evaluation.timing import Timing
from covey.evaluation.worst_games import worst_games
from covey.policies.spec import PlayerSpec

ALONE, ROUND_ROBIN, CHALLENGE, CROSS_PLAY = "alone", "round robin", "challenge", "cross-play"
#: Every game of a submission is recorded, and of the other players those of the first rounds and
#: each one's worst in each batch.
RECORDED_ROUNDS = 10
#: Stored evaluations of the older forms go on in the batches that the first figure gives.
_AGENTS_AT_ONCE, _AGENTS_IN_CROSS_PLAY = 800, 4000


class ScheduledGame(NamedTuple):
    number: int
    round: int
    seed: int
    seating: tuple[int, ...]


class Listed(NamedTuple):
    """A game of a schedule."""

    number: int
    round: int
    level: int
    seating: tuple[int, ...]


class Update(NamedTuple):
    """Of a ladder. Each of its `players` is a name and an entry."""

    players: list[tuple[str, int]]
    first_game: int


class Batch(NamedTuple):
    level: int
    games: list[ScheduledGame]


@dataclass(frozen=True)
class Tournament:
    """`entries` are the `players`, any `retired`, and then the baselines. The last fills seats."""

    levels: Sequence[GameSetup]
    entries: Sequence[PlayerSpec]
    players: int
    form: str
    seats: int
    games: int
    seed: int
    limits: Limits
    score_range: Interval
    bounds: Bounds
    #: Whether each game has a seed to itself, where otherwise those of a round share one.
    own_seeds: bool
    #: In cross-play: the games of each round. `games` then counts those of all players.
    seatings: Sequence[tuple[int, ...]] = ()
    #: Games in place of those of its form, from among so many `rounds`.
    listed: Sequence[Listed] | None = None
    rounds: int = 0
    #: In a ladder: versions that no longer play, its updates, and the first round of this one.
    retired: int = 0
    updates: Sequence[Update] = ()
    first_round: int = 0

    @property
    def rated(self) -> int:
        return self.players + self.retired

    def without_history(self) -> "Tournament":
        """As if today's players had been the first."""
        entries = [*self.entries[: self.players], *self.entries[self.rated :]]
        return replace(
            self, entries=entries, listed=None, rounds=0, retired=0, updates=(), first_round=0
        )

    @property
    def _seeds_a_round(self) -> int:
        games = self.seats if self.form == CHALLENGE else max(self.players, self.seats)
        return (len(self.seatings) or games) if self.own_seeds else 1

    def fixtures(self) -> Iterator[schedule.Fixture]:
        if self.form == ALONE:
            return schedule.alone(len(self.entries), self.games)
        plan = schedule.challenge if self.form == CHALLENGE else schedule.round_robin
        fixtures = plan(self.players, self.seats, self.games)
        if self.form == CROSS_PLAY:
            fixtures = schedule.cross_play(self.seatings, self.games)
        if self.own_seeds:
            return (own._replace(round=number) for number, own in enumerate(fixtures))
        return fixtures

    def schedule(self) -> Iterator[Listed]:
        if self.listed is not None:
            yield from self.listed
            return
        pairs = itertools.product(self.fixtures(), range(len(self.levels)))
        for number, ((round, seats), level) in enumerate(pairs):
            yield Listed(number, round, level, tuple(entry % len(self.entries) for entry in seats))

    @cached_property
    def seeds(self) -> Any:
        """By round and level."""
        each = 1 if self.form == ALONE else len(self.seatings) or self.seats
        rounds = -(-self.games // each)
        rounds = self.rounds or rounds * self._seeds_a_round
        return episode_seeds(self.seed, rounds * len(self.levels)).reshape(rounds, -1)

    def reset_seed(self, round: int, level: int) -> int:
        """The seed from which the environment's own `reset` starts the same episode."""
        seed = int(self.seeds[round, level])
        return seed % 2**32 if self._is_ordinary else seed

    @cached_property
    def _is_ordinary(self) -> bool:
        return isinstance(game_at(self.levels[0]).unwrapped, ExternalGame)

    def batches(self) -> list[Batch]:
        """The same for every run, so that a resumed one plays each game in the same company."""
        seeds, learns = self.seeds.tolist(), game_at(self.levels[0]).experience is not None
        batches: list[Batch] = []
        filling: dict[Any, Batch] = {}
        for number, round, level, seating in self.schedule():
            key = level, seating if self.form == ALONE else self._plays_singly(seating)
            # An opponent that learns must meet all of a player's games in order.
            room = np.inf if learns else self._at_once(level, seating)
            if key not in filling or len(filling[key].games) >= room:
                batches.append(Batch(level, []))
                filling[key] = batches[-1]
            filling[key].games.append(ScheduledGame(number, round, seeds[round][level], seating))
        return batches

    def _plays_singly(self, seating: Sequence[int]) -> bool:
        """Submissions and functions may remember a game from move to move."""
        players = (self.entries[entry] for entry in seating)
        return any(is_code(player) or player.kind == "function" for player in players)

    def _at_once(self, level: int, seating: Sequence[int]) -> int:
        most = _AGENTS_IN_CROSS_PLAY if self.form == CROSS_PLAY else _AGENTS_AT_ONCE
        fitting = np.clip(most // self.levels[level].agents, 1, WORLDS_AT_ONCE)
        return 1 if self._plays_singly(seating) else int(fitting)

    def in_sample(self, round: int, seating: Sequence[int]) -> bool:
        """Whether a game is recorded however it goes, so that a mean over such games is fair."""
        since = round - self.first_round if round >= self.first_round else round
        early = since < RECORDED_ROUNDS * self._seeds_a_round
        return early or any(is_code(self.entries[entry]) for entry in seating)

    def play(self, batch: Batch) -> BatchResults:
        game = game_at(self.levels[batch.level])
        game = copy.deepcopy(game) if game.experience else game
        played = BatchResults([], {}, {}, defaultdict(Timing), {}, [])
        size = self._at_once(batch.level, batch.games[0].seating)
        for start in range(0, len(batch.games), size):
            # With an opponent that learns, only the first games can be played again from a seed.
            repeatable = start == 0 or not game.experience
            self._play(game, batch.level, batch.games[start : start + size], repeatable, played)
        return played

    def _play(
        self,
        game: Game[Any],
        level: int,
        games: list[ScheduledGame],
        repeatable: bool,
        played: BatchResults,
    ) -> None:
        rows: dict[tuple[int, int], list[int]] = defaultdict(list)
        for row, scheduled in enumerate(games):
            for place in enumerate(scheduled.seating):
                rows[place].append(row)
        sides: dict[tuple[int, int], Side] = {}
        submissions: dict[tuple[int, int], SubmissionBot] = {}
        with contextlib.ExitStack() as stack:
            for (seat, number), own in rows.items():
                entry = self.entries[number]
                if is_code(entry):
                    started = running(entry, game, seat, self.limits, games[0].seed + seat)
                    submissions[seat, number], bot = stack.enter_context(started)
                    sides[seat, number] = Side([bot], np.array(own))
                else:
                    alone = self.form == ALONE
                    bots = one_team(game, entry.bots(game)) if alone else entry.bots(game, seat)
                    sides[seat, number] = Side(bots, np.array(own), played.timings[number])
            everyone = list(sides.values())
            everyone = with_fillers(game, everyone) if self.form == ALONE else everyone
            # An opponent that has learned would move otherwise, so its moves are recorded too.
            recorded = range(len(games)) if repeatable or not game.full.experience else ()
            seeds = np.array([scheduled.seed for scheduled in games], np.uint64)
            match = AccountedMatch(game, everyone, seeds, self.bounds)
            outcomes = match.play(recorded, every_seat=bool(recorded) and not repeatable)
            for place, submission in submissions.items():
                try:
                    if not sides[place].forfeits:
                        submission.process.finish()
                except Forfeit as forfeit:
                    sides[place].forfeits[0] = forfeit
        for (seat, number), submission in submissions.items():
            played.timings[number].merge(submission.timing)
            played.usages.append(submission.usage())
            if log := submission.process.log:
                played.logs[games[0].number, seat] = log

        agents = {place: Lineup(side.bots).agents for place, side in sides.items()}
        scores = {
            place: outcomes.scores[:, np.isin(game.seats, own)].mean(axis=1)
            for place, own in agents.items()
        }
        cut_at = np.where(game.over(match.worlds.state), 0, match.worlds.lengths)
        for row, (metrics, units) in enumerate(match.accounts()):
            number, round, _, seating = games[row]
            if units:
                played.accounts[number] = pack_rows(units)
            places = list(enumerate(seating))
            forfeits = [sides[place].forfeits.get(row) for place in places]
            result = GameResult(
                number,
                round,
                level,
                list(seating),
                [game.full.teams[game.full.team_of[agents[place][0]]] for place in places],
                [float(scores[place][row]) for place in places],
                [str(forfeit) if forfeit else None for forfeit in forfeits],
                [submissions[p].process.callable if p in submissions else None for p in places],
                {name: float(values[row]) for name, values in outcomes.metrics.items()} | metrics,
                int(match.digests.values[row]),
                int(cut_at[row]),
            )
            played.results.append(result)
        worst = {own.game.number for own in worst_games(played.results[-len(games) :]).values()}
        for row, record in outcomes.records.items():
            number, round, _, seating = games[row]
            if number in worst or self.in_sample(round, seating):
                # A view would keep the moves of the whole batch alive.
                played.records[number] = record._replace(actions=record.actions.copy())
