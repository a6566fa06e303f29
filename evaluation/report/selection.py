"""Which of an evaluation's recorded games its viewer shows."""

from collections import defaultdict

from covey.evaluation.store import GameResult, Store
from covey.evaluation.tournament import Tournament

_FIRST_GAMES = 2  # of each player, beside its worst


def to_show(tournament: Tournament, games: list[GameResult], store: Store) -> list[GameResult]:
    """Each player's first games, and its worst in each test. Those that matter most come first,
    in case the page fills up: one game of every test, from the worst test on."""
    first: dict[int, list[GameResult]] = defaultdict(list)
    worst: dict[tuple[str, int], tuple[float, GameResult]] = {}
    recorded = store.recorded()
    for game in (own for own in games if own.number in recorded):
        for entry, score in zip(game.seating, game.scores, strict=True):
            key = tournament.levels[game.level].test, entry
            if entry < tournament.players:
                first[entry] = [*first[entry], game][:_FIRST_GAMES]
                worst[key] = min(
                    worst.get(key, (score, game)), (score, game), key=lambda own: own[0]
                )
    by_test: dict[str, list[GameResult]] = defaultdict(list)
    for (test, _), (_, game) in sorted(worst.items(), key=lambda item: item[1][0]):
        by_test[test].append(game)
    opening = sorted((game for own in first.values() for game in own), key=lambda game: game.number)
    leading = [own[0] for own in by_test.values()] if len(by_test) > 1 else []
    ordered = [*leading, *opening, *(game for own in by_test.values() for game in own)]
    return list({game.number: game for game in ordered}.values())


def coverage(tournament: Tournament, games: list[GameResult], shown: list[GameResult]) -> str:
    tests = {level.test for level in tournament.levels}
    text = (
        f"{len(shown):,} of the {len(games):,} games: each player's first, and its worst recorded"
    )
    text += " in each test." if len(tests) > 1 else "."
    if missing := sorted(tests - {tournament.levels[game.level].test for game in shown}):
        text += f" There is none of {', '.join(missing)}."
    return text
