"""`covey check`: a few games of one submission, under a tournament's confinement and limits."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

from covey.core.files import MEGABYTE
from covey.core.game import Game
from covey.core.options import check_seed, short_repr
from covey.evaluation.intervals import UNBOUNDED
from covey.evaluation.levels import find_levels, game_at
from covey.evaluation.matches import Bounds, filler_name
from covey.evaluation.participants import is_code, load_players
from covey.evaluation.submissions.process import Limits
from covey.evaluation.timing import Timing, Usage
from covey.evaluation.tournament import ALONE, CHALLENGE, Listed, Tournament
from covey.policies.spec import PlayerSpec

GAMES, MAX_GAMES = 4, 1000
#: The first game is whole, since a reserve runs out late. The others try other seats and seeds.
SHORT_MOVES = 50
_LOG_END = 4000  # characters


def check(
    env: Any,
    submission: Any,
    options: Mapping[str, Any],
    limits: Limits,
    games: int = GAMES,
    seed: int = 0,
) -> dict[str, Any]:
    """Stops at the first forfeit, which is then the `fault`."""
    if not isinstance(games, Integral) or not 1 <= games <= MAX_GAMES:
        raise ValueError(f"--games must be from 1 to {MAX_GAMES:,}, not {short_repr(games)}")
    setups = find_levels(env, options, None)
    game, given = game_at(setups[0]), PlayerSpec.of(submission)
    players, _, limits = load_players([given], game, limits, trust=False)
    if len(players) > 1:
        raise ValueError(f"{given.name}: holds {len(players)} players; check one at a time")
    if not is_code(player := players[0]):
        raise ValueError(f"{given.name} is no submission; give a .py file, a folder or an archive")
    alone = len(game.teams) == 1 or game.full.scored_alone
    seats, form = (1, ALONE) if alone else (len(game.teams), CHALLENGE)
    entries = [player, *([] if alone else [_rival(game)])]
    listed = [
        Listed(number, number, 0, tuple(int(seat != number % seats) for seat in range(seats)))
        for number in range(games)
    ]
    rules = games, check_seed(seed), limits, UNBOUNDED, Bounds(), False
    whole = Tournament(setups, entries, 1, form, seats, *rules, listed=listed, rounds=games)
    timing, usages, found, fault = Timing(), list[Usage](), [], None
    for number, batch in enumerate(whole.batches()):
        bounds = Bounds(max_moves=SHORT_MOVES) if number else whole.bounds
        played, seat = replace(whole, bounds=bounds).play(batch), number % seats
        (result,) = played.results
        timing.merge(played.timings[0])
        usages += played.usages
        place = {"seat": result.teams[seat], "seed": whole.reset_seed(number, 0)}
        found.append(place | {"score": result.scores[seat], "cut_at": result.cut_at or None})
        if reason := result.forfeits[seat]:
            log = played.logs.get((number, seat), "")[-_LOG_END:]
            fault = place | {"reason": reason, "log": log}
            break
    memory = max(usage.memory_bytes for usage in usages) / MEGABYTE
    return {
        "env": game.id,
        "player": player.name,
        "games": found,
        "fault": fault,
        "turn_seconds": {"used": timing.worst, "limit": usages[0].turn_seconds},
        "overage_seconds": {
            "used": max(usage.overage_used for usage in usages),
            "limit": usages[0].overage_seconds,
        },
        "memory_mb": {"used": memory or None, "limit": limits.memory_mb},
    }


def _rival(game: Game[Any]) -> PlayerSpec:
    """The game's own script gives the submission more to answer than a player that stands still."""
    try:
        script = PlayerSpec(game.baseline)
        for team in range(len(game.teams)):
            script.bots(game, team)
    except ValueError:
        return PlayerSpec(filler_name(game))
    return script
