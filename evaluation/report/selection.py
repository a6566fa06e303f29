"""Which of an evaluation's recorded games its viewer shows."""

from collections import defaultdict
from collections.abc import Iterable

from covey.evaluation.report.words import listed
from covey.evaluation.store import GameResult, Store
from covey.evaluation.tournament import Tournament
from covey.evaluation.worst_games import Worst, worst_games

_FIRST_GAMES = 2  # of each player, beside its worst


class Selection:
    def __init__(self, tournament: Tournament, games: list[GameResult], store: Store) -> None:
        self._tournament, self._games, recorded = tournament, games, store.recorded()
        self._recorded = [game for game in games if game.number in recorded]
        self._worst = self._worst_in_tests(games)

    def _worst_in_tests(self, games: Iterable[GameResult]) -> dict[tuple[str, int], Worst]:
        """By test and player."""
        tests: dict[str, list[GameResult]] = defaultdict(list)
        for game in games:
            tests[self._test_of(game)].append(game)
        return {
            (test, entry): worst
            for test, own in tests.items()
            for entry, worst in worst_games(own).items()
            if entry < self._tournament.players
        }

    def _test_of(self, game: GameResult) -> str:
        return self._tournament.levels[game.level].test

    def to_show(self) -> list[GameResult]:
        """Each player's first games, and its worst in each test. Those that matter most come first,
        in case the page fills up: one game of every test, from the worst test on."""
        first: dict[int, list[GameResult]] = defaultdict(list)
        for game in self._recorded:
            for entry in (own for own in game.seating if own < self._tournament.players):
                first[entry] = [*first[entry], game][:_FIRST_GAMES]
        opening = sorted((game for own in first.values() for game in own), key=lambda g: g.number)
        found = self._worst_in_tests(self._recorded).values()
        worst = [own.game for own in sorted(found, key=lambda own: own.merit)]
        of_tests: dict[str, GameResult] = {}
        for game in worst:
            of_tests.setdefault(self._test_of(game), game)
        leading = of_tests.values() if len(of_tests) > 1 else opening[:1]
        return list({game.number: game for game in (*leading, *worst, *opening)}.values())

    def worst_for(self, game: GameResult) -> list[int]:
        """The players that had no worse game in its test, and no earlier one as bad."""
        worst = ((entry, self._worst.get((self._test_of(game), entry))) for entry in game.seating)
        return [entry for entry, own in worst if own and own.game.number == game.number]

    def coverage(self, shown: list[GameResult], names: list[str]) -> str:
        tests = {level.test for level in self._tournament.levels}
        text = f"{len(shown):,} of the {len(self._games):,} games: each player's first and worst"
        text += " in each test." if len(tests) > 1 else "."
        if missing := sorted(tests - set(map(self._test_of, shown))):
            text += f" There is none of {', '.join(missing)}."
        seen = self._worst_in_tests(shown)
        lacking = {
            entry
            for (test, entry), worst in self._worst.items()
            if test not in missing
            and ((test, entry) not in seen or worst.merit < seen[test, entry].merit)
        }
        if lacking:
            text += (
                f" {listed(names[entry] for entry in sorted(lacking))} had worse games, which were "
                "not recorded or did not fit. games.csv has their seeds."
            )
        return text
