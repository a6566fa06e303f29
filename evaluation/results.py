"""What the games say: each player's figures, the head-to-head table and the ratings."""

import itertools
import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from covey.core.jit import Array
from covey.evaluation.evidence import Evidence, Seat, seats_in, standing
from covey.evaluation.game_parts import part_for
from covey.evaluation.history import changes, history
from covey.evaluation.intervals import Interval, excludes_zero, interval, lead_interval, method
from covey.evaluation.levels import game_at, notes_of, wrapper_name
from covey.evaluation.ratings import fit_ratings
from covey.evaluation.store import GameResult, Store
from covey.evaluation.tournament import ALONE, Tournament

VERSION = 1
_LOG_END = 2000  # characters
_FORFEITS_LISTED = 5  # for each player


def summarise(
    evidence: Evidence, store: Store, options: Mapping[str, Any], skipped: list[str]
) -> dict[str, Any]:
    """The results. `options` are as the user gave them."""
    tournament, game = evidence.tournament, game_at(evidence.tournament.levels[0])
    own_options = {name: value for name, value in options.items() if name != "wrappers"}
    return {
        "version": VERSION,
        "env": game.id,
        "options": json.loads(json.dumps(own_options, default=str)),
        "wrappers": [wrapper_name(wrapper) for wrapper in game.wrappers],
        "seed": tournament.seed,
        "form": tournament.form,
        "games": len(evidence.games),
        "measure": game.score_name,
        "skipped": skipped,
        "notes": [*changes(tournament.updates), *notes_of(tournament.levels)],
        **_findings(evidence, store),
    }


def _findings(evidence: Evidence, store: Store) -> dict[str, Any]:
    tournament, timings = evidence.tournament, store.timings()
    seats: dict[int, list[Seat]] = defaultdict(list)
    for game, seat in seats_in(evidence.games):
        seats[game.seating[seat]].append((game, seat))
    rows: dict[int, dict[str, Any]] = {
        number: {"name": entry.name, "kind": entry.kind}
        | _figures(evidence, seats[number])
        | {"seconds_per_move": timings[number].summary()}
        | _troubles(seats[number], store)
        for number, entry in enumerate(tournament.entries)
        if number < tournament.rated or seats[number]
    }
    rated, meetings = [rows.pop(number) for number in range(tournament.rated)], evidence.seats_met
    players = rated[: tournament.players]
    if len(rated) > 1:
        fitted = fit_ratings(evidence.contests(), len(rated))
        middle = fitted.ratings[: len(players)].mean() if tournament.retired else 0.0
        for row, rating, ends in zip(rated, fitted.ratings, fitted.intervals, strict=True):
            if row["games"]:
                row |= {
                    "rating": float(rating - middle),
                    "rating_interval": (ends - middle).tolist(),
                }
    by = "score" if tournament.form == ALONE or len(players) == 1 else "rating"
    ranking = sorted(
        (number for number, row in enumerate(players) if row["games"]),
        key=lambda n: (
            -round(players[n][by], 6 if by == "rating" else 9),
            players[n]["failures"] / players[n]["games"],
            -players[n]["score"],
        ),
    )
    own = [{at: met[n] for at, met in enumerate(meetings) if n in met} for n in range(len(players))]
    pairs: dict[tuple[int, int], dict[str, Any]] = {
        (a, b): {"players": [a, b]}
        | _head_to_head(
            evidence, [(seat, own[b][at]) for at, seat in own[a].items() if at in own[b]]
        )
        for a, b in itertools.combinations(range(len(players)), 2)
    }
    ahead = {
        pair if row["difference"] > 0 else pair[::-1] for pair, row in pairs.items() if row["apart"]
    }
    episodes = sorted({(game.round, game.level) for game in evidence.games})
    return {
        **_rules(tournament),
        "sides": len(game_at(tournament.levels[0]).full.teams),
        "episode_seeds": [tournament.reset_seed(*episode) for episode in episodes],
        "interval_method": method(evidence.limits),
        "max_moves": tournament.bounds.max_moves,
        "games_cut": sum(game.cut_at > 0 for game in evidence.games),
        "cut_at": max(game.cut_at for game in evidence.games) or None,
        "repeated": len(evidence.copies),
        "players": players,
        "retired": rated[len(players) :],
        "updates": history(evidence, rated),
        "baselines": list(rows.values()),
        "ranking": ranking,
        "head_to_head": list(pairs.values()),
        "too_close": [list(pair) for pair in itertools.pairwise(ranking) if pair not in ahead],
    }


def _rules(tournament: Tournament) -> dict[str, list[str]]:
    if not (part := part_for(game_at(tournament.levels[0]), "accounts")):
        return {}
    found = (own for level in tournament.levels for own in part.rules_of(game_at(level)))
    return {"rules": list(dict.fromkeys(found))}


def _figures(evidence: Evidence, seats: list[Seat]) -> dict[str, Any]:
    if not seats:  # of a pool that is larger than the challenger's games
        return {"games": 0, "failures": 0, "score": None, "interval": None, "metrics": []}
    row, levels = _means(evidence, seats), evidence.tournament.levels
    if evidence.tournament.form == ALONE:
        row["team"] = seats[0][0].teams[0]
    else:
        row["record"] = _record(seats)
        row["wins"] = row["record"]["wins"]
    held: dict[str, list[Seat]] = defaultdict(list)
    for game, seat in sorted(seats, key=lambda own: own[1]):
        held[game.teams[seat]].append((game, seat))
    row["teams"] = {team: _means(evidence, own) for team, own in held.items()}
    if levels[0].name:
        tests: dict[str, list[Seat]] = defaultdict(list)
        for game, seat in seats:
            tests[levels[game.level].test].append((game, seat))
        row["tests"] = {test: _means(evidence, own) for test, own in tests.items()}
    return row


def _record(seats: list[Seat]) -> dict[str, int]:
    """A draw is a shared first place."""
    record = {"wins": 0, "draws": 0, "losses": 0}
    for game, seat in seats:
        others = [standing(game, other) for other in range(len(game.seating))]
        own, best = others.pop(seat), max(others)
        record["wins" if own > best else "draws" if own == best else "losses"] += 1
    return record


def _means(evidence: Evidence, seats: list[Seat]) -> dict[str, Any]:
    scores = np.array([game.scores[seat] for game, seat in seats])
    counted = evidence.counted([[game] for game, _ in seats])
    seeds = np.array([evidence.seed_of(game) for game, _ in seats])[counted]
    _, index, counts = np.unique(seeds, return_inverse=True, return_counts=True)
    by_seed = np.clip(np.bincount(index, scores[counted]) / counts, scores.min(), scores.max())
    bounds = interval(by_seed, evidence.limits)
    alone = evidence.tournament.form == ALONE
    own = [game.metrics if alone else _of_team(game, seat) for game, seat in seats]
    return {
        # First, so that none of a game's own names can replace one of those below.
        **{name: float(np.mean([metrics[name] for metrics in own])) for name in own[0]},
        "games": len(seats),
        "games_cut": sum(game.cut_at > 0 for game, _ in seats),
        "seeds_counted": len(by_seed),
        "failures": sum(game.forfeits[seat] is not None for game, seat in seats),
        "score": (score := float(scores.mean())),
        "interval": bounds and [min(bounds[0], score), max(bounds[1], score)],
        "metrics": list(own[0]),
    }


def _of_team(game: GameResult, seat: int) -> dict[str, float]:
    """Metrics describe the whole world. A player's own are those named after its team."""
    prefix, metrics = f"{game.teams[seat]}_", game.metrics.items()
    return {name.removeprefix(prefix): value for name, value in metrics if name.startswith(prefix)}


def _troubles(seats: list[Seat], store: Store) -> dict[str, Any]:
    failed = [(game, seat) for game, seat in seats if game.forfeits[seat] is not None]
    forfeits = [
        {"game": g.number, "reason": g.forfeits[seat], "log": store.log(g.number, seat)[-_LOG_END:]}
        for g, seat in failed[:_FORFEITS_LISTED]
    ]
    chosen = next(filter(None, (game.callables[seat] for game, seat in seats)), None)
    return {"forfeits": forfeits} | ({"callable": chosen} if chosen else {})


def _head_to_head(evidence: Evidence, met: list[tuple[Seat, Seat]]) -> dict[str, Any]:
    """From the side of the first of each two seats."""
    counted = evidence.counted([[first[0], second[0]] for first, second in met])
    met = list(itertools.compress(met, counted))
    first, second = np.array([[standing(*a), standing(*b)] for a, b in met]).reshape(-1, 2).T
    leads = np.array([evidence.above_usual(*a) - evidence.above_usual(*b) for a, b in met])
    seeds = [evidence.seed_of(game) for (game, _), _ in met]
    # Where a pair swaps seats on every seed, the usual scores cancel.
    widens = evidence.usual and evidence.tournament.players > evidence.tournament.seats
    widest = (evidence.limits[1] - evidence.limits[0]) * (2 if widens else 1)
    bounds = _lead(seeds, leads, widest) if met else None
    return {
        "seeds": len(set(seeds)),
        "wins": int((first > second).sum()),
        "ties": int((first == second).sum()),
        "losses": int((first < second).sum()),
        "difference": float(leads.mean()) if met else None,
        "interval": bounds and list(bounds),
        "apart": excludes_zero(bounds),
    }


def _lead(seeds: list[int], leads: Array, widest: float) -> Interval | None:
    """Of the seeds' totals, and not their means, since a pair may meet more often on some."""
    _, index, counts = np.unique(seeds, return_inverse=True, return_counts=True)
    totals = np.bincount(index, leads)
    totals[abs(totals) < 1e-12 * abs(leads).max()] = 0  # leads that cancel but for rounding
    if bounds := lead_interval(totals, widest * counts.max()):
        low, high = np.clip(np.array(bounds) / counts.mean(), -widest, widest).tolist()
        return low, high
    return None
