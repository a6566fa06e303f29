"""Playing those games of a tournament that its store still lacks."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from covey.evaluation.intervals import FEWEST_DECISIVE
from covey.evaluation.ladder import Ladder
from covey.evaluation.levels import game_at
from covey.evaluation.store import Store
from covey.evaluation.tournament import ALONE, Batch, Tournament
from covey.evaluation.versions import Version
from covey.evaluation.workers import Workers, play_batches

_LIMITS_THAT_DECIDE = (
    "turn_seconds",
    "overage_seconds",
    "memory_mb",
    "disk_mb",
    "files",
    "processes",
)


def _plan(tournament: Tournament) -> dict[str, Any]:
    """What a resumed evaluation must share with its start. Its errors name these keys."""
    return {
        "options or levels": [setup.digest for setup in tournament.levels],
        "players": [entry.identity() for entry in tournament.entries],
        "details": [Version.of(entry).details for entry in tournament.entries],
        "--seed": tournament.seed,
        "--challenger": tournament.form,
        "--opening-moves": tournament.bounds.opening_moves,
        "--max-moves": tournament.bounds.max_moves,
        "limits": {name: getattr(tournament.limits, name) for name in _LIMITS_THAT_DECIDE},
        "own seeds": tournament.own_seeds,
        "games": tournament.games,
        **({"sides": tournament.seatings} if tournament.seatings else {}),
    }


def play_missing(
    tournament: Tournament,
    store: Store,
    workers: Workers,
    progress: Callable[[int, int], None] = lambda done, total: None,
    may_drag: bool = False,
) -> Tournament:
    """Plays the games that `store` lacks, and returns the tournament that they complete.

    If games `may_drag` on until they are cut, and the first ones do, it ends with those.
    """
    plan, finished = _plan(tournament), store.finished()

    def play(own: Tournament, batches: list[Batch], total: int) -> None:
        missing = [b for b in batches if any(g.number not in finished for g in b.games)]
        for played in play_batches(own, missing, workers):
            store.add(played)
            finished.update(result.number for result in played.results)
            progress(len(finished), total)

    def play_wave(wave: Tournament) -> None:
        total = len(finished | {game.number for game in wave.schedule()})
        play(wave, wave.batches(), total)

    if not finished:  # so there is nothing to agree with
        store.plan = None
    ladder = Ladder(tournament, store, plan) if finished else None
    if ladder and (ladder.has_changed or "ladder" in (store.plan or ())):
        progress(len(finished), len(finished))
        return ladder.play(play_wave)

    store.settle(plan)
    batches = tournament.batches()
    places = {g.number: (g.round, b.level, g.seating) for b in batches for g in b.games}
    store.require(places, game_at(tournament.levels[0]).full.teams)
    progress(len(finished), len(places))
    for seeds, enough in ((1, all), (FEWEST_DECISIVE, any)) if may_drag else ():
        few = seeds * (1 if tournament.form == ALONE else tournament.seats)
        first = (short := replace(tournament, games=min(few, tournament.games))).batches()
        play(tournament, first, len(places))
        if len(finished) == sum(len(batch.games) for batch in first) and enough(
            game.cut_at for game in store.results() if min(game.seating) < tournament.players
        ):
            store.stop_at(short.games)
            return short
    play(tournament, batches, len(places))
    return tournament
