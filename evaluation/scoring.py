"""`covey evaluate`: check everything, play the games that are missing, and sum them up."""

import copy
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from covey.core.game import Game
from covey.core.options import check_seed, short_repr
from covey.core.worlds import Worlds
from covey.envs.external.check import require_replays
from covey.envs.registry import is_own
from covey.evaluation import payoffs, schedule
from covey.evaluation.evidence import Evidence
from covey.evaluation.game_parts import part_for
from covey.evaluation.intervals import UNBOUNDED, Interval
from covey.evaluation.levels import find_levels, game_at
from covey.evaluation.matches import Bounds, filler_name, one_team
from covey.evaluation.participants import is_code, load_players
from covey.evaluation.report.folder import write_report
from covey.evaluation.results import summarise
from covey.evaluation.resuming import play_missing
from covey.evaluation.store import check_folder, open_store
from covey.evaluation.submissions.process import Limits
from covey.evaluation.tournament import ALONE, CHALLENGE, ROUND_ROBIN, Tournament
from covey.evaluation.workers import Workers
from covey.policies.spec import PlayerSpec

MAX_GAMES = 2_000_000  # of all players together
GAMES, GAMES_WITH_CODE = 200, 20
#: By default two players meet on so many seeds, where one that is clearly better can lose one.
_SEEDS_TO_MEET = 10


def evaluate(
    id: Any,
    options: Mapping[str, Any],
    players: Sequence[Any],
    games: int | None = None,
    seed: int = 0,
    out: Path | None = None,
    worst: bool = False,
    *,
    levels: Path | None = None,
    resume: bool = False,
    challenger: bool = False,
    by_side: bool | None = None,
    opening_moves: int = 0,
    max_moves: int | None = None,
    score_range: Sequence[float] | None = None,
    limits: Limits | None = None,
    workers: Workers | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> dict[str, Any]:
    """The results, which also go to `out` with a report. docs/evaluation.md describes both."""
    check_folder(out, resume)
    setups = find_levels(id, options, levels)
    game = game_at(setups[0])
    entries, skipped, limits = load_players(
        players, game, limits or Limits(), out, challenger=challenger
    )
    form, within = _form(game, challenger), range_of_scores(game, score_range)
    bounds = checked_bounds(game, opening_moves, max_moves)
    most = MAX_GAMES // len(entries) // len(setups)
    if games is not None and not (isinstance(games, Integral) and 1 <= games <= most):
        raise ValueError(f"--games must be from 1 to {most:,}, not {short_repr(games)}")
    for entry in entries:
        for team in () if is_code(entry) else [None] if form == ALONE else range(len(game.teams)):
            entry.bots(game, team)
    adversary = _adversary(game, entries, bounds) if worst else None
    sides = payoffs.sides_of(game, entries, form, limits, by_side)
    require_replays(game, "an evaluation")

    seed, everyone = check_seed(seed), [*entries, *_baselines(entries, game, form)]
    workers = workers or Workers()
    with open_store(out, resume) as store:
        # covey's games treat their many seats alike, so a new board tells more than a new seating.
        own_seeds = form != ALONE and len(game.teams) > 2 and is_own(game.source)
        # A level file fixes all the luck.
        usual = 1 if levels or options.get("level") else _games(entries, game, form, own_seeds)
        if store.plan:
            own_seeds, usual = store.plan["own seeds"], store.plan["games"]
        tournament = Tournament(
            setups,
            everyone,
            len(entries),
            form,
            len(game.teams),
            int(games or usual),
            seed,
            limits,
            within,
            bounds,
            own_seeds,
        )
        may_drag = games is None and max_moves is None and not is_own(game.source)
        tournament = play_missing(tournament, store, workers, progress, may_drag)
        evidence = Evidence(tournament, store)
        results = summarise(evidence, store, options, skipped)
        results["payoffs"] = (
            payoffs.between_sides(evidence, game.teams, sides, out, workers, progress)
            if sides
            else payoffs.between_players(results)
        )
        for row, entry in zip(results["players"] + results["baselines"], everyone, strict=False):
            if adversary:
                bots = one_team(game, entry.bots(copy.deepcopy(game)))
                row |= adversary.worst_case(game, bots, tournament.games, seed)
        if adversary:
            results |= adversary.between(results["players"])
        if out is not None:
            write_report(out, evidence, store, results)
    return results


def _games(entries: list[PlayerSpec], game: Game[Any], form: str, own_seeds: bool) -> int:
    """Games with code are slow, so there are few more of them than a verdict takes."""
    if not any(is_code(entry) and entry.kind != "trained" for entry in entries):
        return GAMES
    if form == ALONE:
        return GAMES_WITH_CODE
    table = len(entries), len(game.teams), form == CHALLENGE, own_seeds
    return min(max(GAMES_WITH_CODE, schedule.games_to_meet(_SEEDS_TO_MEET, *table)), GAMES)


def checked_bounds(game: Game[Any], opening_moves: int, max_moves: int | None) -> Bounds:
    if not isinstance(opening_moves, int) or opening_moves < 0:
        raise ValueError(f"--opening-moves must be 0 or more, not {short_repr(opening_moves)}")
    return Bounds(opening_moves, _max_moves(game, max_moves))


def _max_moves(game: Game[Any], given: int | None) -> int | None:
    if given is None:
        return None
    if isinstance(given, bool) or not isinstance(given, Integral) or given < 1:
        raise ValueError(f"--max-moves must be 1 or more, not {short_repr(given)}")
    start = Worlds(game, 1, seed=0)
    perfect = (game.scores(start.state, start.returns) == game.score_range[1]).all()
    if perfect and len(game.full.teams) == 1:
        raise ValueError(
            f"{game.id} starts from a perfect score, which a cut game would keep; leave out "
            "--max-moves, and set the game's own limit"
        )
    return int(given)


def range_of_scores(game: Game[Any], given: Sequence[float] | None = None) -> Interval:
    if given is None:
        is_rate = game.score_name == "win rate" and tuple(game.score_range) == UNBOUNDED
        return (0, 1) if is_rate else game.score_range
    pair = isinstance(given, list | tuple) and len(given) == 2
    if not pair or not all(isinstance(end, Real) for end in given) or not given[0] < given[1]:
        raise ValueError(f"--score-range must be LOW,HIGH, such as 0,500, not {short_repr(given)}")
    return float(given[0]), float(given[1])


def _adversary(game: Game[Any], entries: list[PlayerSpec], bounds: Bounds) -> Any:
    """The module that finds worst cases in `game`, once it has accepted every player."""
    if not (adversary := part_for(game, "worst_case")):
        raise ValueError(f"{game.id} has no search for a worst case; leave out --worst-case")
    if game.wrappers or any(bounds):
        raise ValueError(
            "--worst-case plays the bare game; leave out wrappers, --opening-moves and --max-moves"
        )
    for entry in entries:
        if is_code(entry):
            raise ValueError(
                f"--worst-case copies players mid-game, which the submission {entry.name} cannot "
                "be; leave it out, or name an export directly and set no limits"
            )
        adversary.check(game, one_team(game, entry.bots(game)))
    return adversary


def _form(game: Game[Any], challenger: bool) -> str:
    if len(game.teams) > 1 and not game.full.scored_alone:
        return CHALLENGE if challenger else ROUND_ROBIN
    if challenger:
        raise ValueError(f"here {game.id} scores each player alone; leave out --challenger")
    return ALONE


def _baselines(entries: list[PlayerSpec], game: Game[Any], form: str) -> list[PlayerSpec]:
    filler = PlayerSpec(filler_name(game))
    if form != ALONE:
        return [filler]
    added = [alone for entry in entries if (alone := entry.without_search())]
    entered = any(entry.source == filler.source and not entry.settings for entry in entries)
    return added if entered else [*added, filler]
