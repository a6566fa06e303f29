"""What the games say: each player's figures, the head-to-head table and the ratings."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from covey.core.jit import Array
from covey.evaluation.intervals import interval
from covey.evaluation.ratings import Contest, fit_ratings
from covey.evaluation.store import Result, Store
from covey.evaluation.tournament import ALONE, Tournament

_LOG_END = 2000  # characters
_FORFEITS_LISTED = 5  # for each player
#: Fewer equal differences than this could be chance, at 5%, though they show no spread.
_CONVINCING_RUN = 6


def summarise(tournament: Tournament, store: Store) -> dict[str, Any]:
    results, timings = store.results(), store.timings()
    seats: dict[int, list[tuple[Result, int]]] = defaultdict(list)
    for result in results:
        for seat, entry in enumerate(result.seating):
            seats[entry].append((result, seat))
    rows: dict[int, dict[str, Any]] = {
        number: {"name": entry.name, "kind": entry.kind}
        | _figures(tournament, seats[number])
        | {"seconds_per_move": timings[number].summary()}
        | _troubles(seats[number], store)
        for number, entry in enumerate(tournament.entries)
        if number < tournament.players or seats[number]
    }
    players = [rows.pop(number) for number in range(tournament.players)]
    contests = _contests(tournament, results)
    pairs = _head_to_head(contests, results, tournament)
    if tournament.players > 1:
        ratings, margins, pair_margins = fit_ratings(contests, tournament.players)
        for row, rating, margin in zip(players, ratings.tolist(), margins.tolist(), strict=True):
            bounds = [rating - margin, rating + margin] if np.isfinite(margin) else None
            row |= {"rating": rating, "rating_interval": bounds} if row["games"] else {}
        for pair in pairs if tournament.form != ALONE else ():
            a, b = pair["players"]
            pair["apart"] = bool(abs(ratings[a] - ratings[b]) > pair_margins[a, b])
    by = "score" if tournament.form == ALONE or len(players) == 1 else "rating"
    ranked = (number for number, row in enumerate(players) if row["games"])
    return {
        "players": players,
        "baselines": list(rows.values()),
        "ranking": sorted(ranked, key=lambda number: -players[number][by]),
        "head_to_head": pairs,
    }


def _seed_of(tournament: Tournament, result: Result) -> int:
    """Games with the same number here share their luck, so intervals take them as one."""
    return result.round * len(tournament.venues) + result.venue


def _mean_by_seed(seeds: Sequence[int], values: Any) -> Array:
    """A seed with fewer games is drawn towards the overall mean, so that these keep that mean."""
    _, index, counts = np.unique(seeds, return_inverse=True, return_counts=True)
    if not len(counts):
        return np.zeros(0)
    usual = counts.mean()
    return np.bincount(index, values) / usual + np.mean(values) * (1 - counts / usual)


def _figures(tournament: Tournament, seats: list[tuple[Result, int]]) -> dict[str, Any]:
    if not seats:  # of a pool that is larger than the challenger's games
        return {"games": 0, "failures": 0, "score": None, "interval": None, "metrics": []}
    row = _means(tournament, seats)
    if tournament.form == ALONE:
        row["team"] = seats[0][0].teams[0]
    else:
        row["wins"] = sum(_standings(r)[seat] > _best_rival(r, seat) for r, seat in seats)
    if tournament.venues[0].level:
        tests: dict[str, list[tuple[Result, int]]] = defaultdict(list)
        for place in seats:
            tests[tournament.venues[place[0].venue].test].append(place)
        row["tests"] = {test: _means(tournament, own) for test, own in tests.items()}
    return row


def _means(tournament: Tournament, seats: list[tuple[Result, int]]) -> dict[str, Any]:
    scores = np.array([result.scores[seat] for result, seat in seats])
    by_seed = _mean_by_seed([_seed_of(tournament, result) for result, _ in seats], scores)
    own = [r.metrics if tournament.form == ALONE else _of_team(r, seat) for r, seat in seats]
    names = list(own[0])
    return {
        "games": len(seats),
        "failures": sum(result.forfeits[seat] is not None for result, seat in seats),
        "score": float(scores.mean()),
        "interval": interval(by_seed, binary=tournament.venues[0].measure == "win rate"),
        **{name: float(np.mean([metrics[name] for metrics in own])) for name in names},
        "metrics": names,
    }


def _of_team(result: Result, seat: int) -> dict[str, float]:
    """Metrics describe the whole world. A player's own are those named after its team."""
    prefix, metrics = f"{result.teams[seat]}_", result.metrics.items()
    return {name.removeprefix(prefix): value for name, value in metrics if name.startswith(prefix)}


def _troubles(seats: list[tuple[Result, int]], store: Store) -> dict[str, Any]:
    failed = [(result, seat) for result, seat in seats if result.forfeits[seat] is not None]
    forfeits = [
        {"game": r.number, "reason": r.forfeits[seat], "log": store.log(r.number, seat)[-_LOG_END:]}
        for r, seat in failed[:_FORFEITS_LISTED]
    ]
    chosen = next(filter(None, (result.callables[seat] for result, seat in seats)), None)
    return {"forfeits": forfeits} | ({"callable": chosen} if chosen else {})


def _standings(result: Result) -> list[float]:
    """The scores, with a forfeit below them all."""
    pairs = zip(result.scores, result.forfeits, strict=True)
    return [score if forfeit is None else -np.inf for score, forfeit in pairs]


def _best_rival(result: Result, seat: int) -> float:
    return max(value for other, value in enumerate(_standings(result)) if other != seat)


def _meetings(tournament: Tournament, results: list[Result]) -> list[list[tuple[Result, int]]]:
    """The players of each game. Those who play alone meet through their seed."""
    meetings: dict[int, list[tuple[Result, int]]] = defaultdict(list)
    for result in results:
        key = _seed_of(tournament, result) if tournament.form == ALONE else result.number
        seated = enumerate(result.seating)
        meetings[key] += [(result, seat) for seat, entry in seated if entry < tournament.players]
    return list(meetings.values())


def _contests(tournament: Tournament, results: list[Result]) -> list[Contest]:
    return [
        Contest(
            _seed_of(tournament, meeting[0][0]),
            [result.seating[seat] for result, seat in meeting],
            [_standings(result)[seat] for result, seat in meeting],
        )
        for meeting in _meetings(tournament, results)
    ]


def _head_to_head(
    contests: list[Contest], results: list[Result], tournament: Tournament
) -> list[dict[str, Any]]:
    """For each pair, from the first one's side."""
    standings = np.full((tournament.players, len(contests)), np.nan)
    scores, seeds = standings.copy(), np.array([contest.seed for contest in contests])
    for at, meeting in enumerate(_meetings(tournament, results)):
        standings[contests[at].players, at] = contests[at].results
        scores[contests[at].players, at] = [result.scores[seat] for result, seat in meeting]
    pairs = []
    for a, b in itertools.combinations(range(tournament.players), 2):
        met = ~np.isnan(scores[a] + scores[b])
        first, second, gaps = standings[a, met], standings[b, met], (scores[a] - scores[b])[met]
        by_seed = _mean_by_seed(seeds[met], gaps)
        bounds = interval(by_seed, binary=False)
        sure = bounds is not None and (np.ptp(by_seed) > 0 or len(by_seed) >= _CONVINCING_RUN)
        pairs.append(
            {
                "players": [a, b],
                "wins": int((first > second).sum()),
                "ties": int((first == second).sum()),
                "losses": int((first < second).sum()),
                "difference": float(gaps.mean()) if len(gaps) else None,
                "interval": bounds,
                "apart": bool(sure and bounds and bounds[0] * bounds[1] > 0),
            }
        )
    return pairs


def too_close(results: dict[str, Any]) -> list[list[int]]:
    """Neighbours in the ranking whom the games do not tell apart, as pairs of players."""
    level = {frozenset(pair["players"]) for pair in results["head_to_head"] if not pair["apart"]}
    return [
        list(pair) for pair in itertools.pairwise(results["ranking"]) if frozenset(pair) in level
    ]
