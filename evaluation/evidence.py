"""Stored games as evidence: forfeits settled, and copies of one game told from new games."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from covey.evaluation.intervals import score_limits
from covey.evaluation.levels import game_at
from covey.evaluation.matches import rematch
from covey.evaluation.ratings import Contest
from covey.evaluation.repeats import is_one_game
from covey.evaluation.store import GameResult, Store
from covey.evaluation.tournament import ALONE, Tournament

#: One player's part in a game: the game and its seat.
Seat = tuple[GameResult, int]


class Evidence:
    def __init__(self, tournament: Tournament, store: Store) -> None:
        self.tournament, self._store, stored = tournament, store, store.results()
        meetings: dict[int, list[GameResult]] = defaultdict(list)
        for game in stored:
            meetings[self.seed_of(game) if tournament.form == ALONE else game.number].append(game)
        #: The games that are compared with each other. Players who play alone meet on a seed.
        self.meetings = [_settled(games, tournament.score_range[0]) for games in meetings.values()]
        self.games = sorted(game for games in self.meetings for game in games)
        scores = [score for game in self.games for score in game.scores]
        self.limits = score_limits(scores, tournament.score_range)
        if not self.limits[0] <= min(scores) <= max(scores) <= self.limits[1]:
            raise ValueError(
                f"the scores run from {min(scores):g} to {max(scores):g}, outside their range of "
                f"{self.limits[0]:g} to {self.limits[1]:g}; give a --score-range that holds them"
            )
        #: By number: games that only repeat the first with their seating, and games of the
        #: seatings that played more than one distinct game.
        self.copies: set[int] = set()
        self._varied: set[int] = set()
        seatings: dict[tuple[int, ...], list[GameResult]] = defaultdict(list)
        for game in stored:
            seatings[game.level, *game.seating].append(game)
        for games in (games for games in seatings.values() if len(games) > 1):
            if self._are_one_game(games):
                self.copies.update(game.number for game in games[1:])
            else:
                self._varied.update(game.number for game in games)

    def seed_of(self, game: GameResult) -> int:
        """Games with the same number here share their luck, so intervals take them as one."""
        return game.round * len(self.tournament.levels) + game.level

    def above_usual(self, game: GameResult, seat: int) -> float:
        """Where teams differ in size or kind, a score less its seat's mean on that seed.

        A hunter may outscore its prey whoever plays them, which says nothing of the players.
        """
        return game.scores[seat] - self.usual.get((self.seed_of(game), seat), 0.0)

    @cached_property
    def usual(self) -> dict[tuple[int, int], float]:
        """By seed and seat. It is empty if all teams are alike."""
        rules, scores = game_at(self.tournament.levels[0]), defaultdict(list)
        kinds = {tuple(sorted(rules.group_of[rules.team_of == team])) for team in rules.team_of}
        # With one seating, a seat's mean on a seed would be the player's own score.
        if len(kinds) > 1 and self.tournament.form != ALONE and len(self.tournament.seatings) != 1:
            for game, seat in seats_in(self.games):
                scores[self.seed_of(game), seat].append(game.scores[seat])
        return {place: float(np.mean(own)) for place, own in scores.items()}

    def counted(self, groups: Sequence[Sequence[GameResult]]) -> list[bool]:
        """Which `groups` of games are evidence: all if any luck shows, or else all but copies."""
        if not self.copies or any(g.number in self._varied for games in groups for g in games):
            return [True] * len(groups)
        return [any(game.number not in self.copies for game in games) for games in groups]

    @cached_property
    def seats_met(self) -> list[dict[int, Seat]]:
        """For each meeting, the seat of each rated entry in it."""
        rated = self.tournament.rated
        return [
            {g.seating[at]: (g, at) for g, at in seats_in(games) if g.seating[at] < rated}
            for games in self.meetings
        ]

    def contests(self, before: int | None = None) -> list[Contest]:
        """The meetings that count for ratings. `before` leaves out the games from that number."""
        contests = []
        for met in self.seats_met:
            games = [game for game, _ in met.values() if before is None or game.number < before]
            if any(game.number not in self.copies for game in games):
                results = [
                    self.above_usual(game, seat) if game.forfeits[seat] is None else -np.inf
                    for game, seat in met.values()
                ]
                contests.append(Contest(self.seed_of(games[0]), list(met), results))
        return contests

    def _are_one_game(self, games: list[GameResult]) -> bool:
        if any(game.scores != games[0].scores for game in games):
            return False
        rules, seeds = game_at(self.tournament.levels[games[0].level]), self.tournament.seeds
        known = {int(seeds[g.round, g.level]): g.digest for g in games if g.digest is not None}
        # Older stores hold no digests, but their first games can be played again.
        for game in games if len(known) < len(games) and not rules.experience else ():
            if game.digest is None and (record := self._store.record(game.number)):
                match = rematch(rules, seed := int(seeds[game.round, game.level]), record)
                match.play()
                known[seed] = int(match.digests.values[0])
                if len(set(known.values())) > 1:
                    return False
        return is_one_game(rules, list(known), list(known.values()))


def _settled(games: list[GameResult], least: float) -> list[GameResult]:
    """A forfeit scores the `least` there is, or else at most 0 and no more than any it met."""
    if not any(reason is not None for game in games for reason in game.forfeits):
        return games
    scores = [score for game in games for score in game.scores]
    lowest = float(least) if np.isfinite(least) else min(0.0, *scores)
    # A lone opponent wins by the forfeit, even if the stand-in went on to beat it.
    return [
        game._replace(
            scores=[
                lowest if reason is not None else max(game.scores) if len(game.scores) == 2 else own
                for own, reason in zip(game.scores, game.forfeits, strict=True)
            ]
        )
        for game in games
    ]


def standing(game: GameResult, seat: int) -> float:
    """Its score, with a forfeit below all scores."""
    return game.scores[seat] if game.forfeits[seat] is None else -np.inf


def seats_in(games: Iterable[GameResult]) -> list[Seat]:
    return [(game, seat) for game in games for seat in range(len(game.seating))]
