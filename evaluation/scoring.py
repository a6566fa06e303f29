"""`covey evaluate`: check everything, play the games that are missing, and sum them up."""

import copy
import json
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from covey.core.game import Game
from covey.core.options import brief, check_seed
from covey.evaluation.evidence import Evidence
from covey.evaluation.game_parts import part_for
from covey.evaluation.intervals import UNBOUNDED, Interval
from covey.evaluation.levels import find_levels, game_at, wrapper_name
from covey.evaluation.matches import filler_name, one_team
from covey.evaluation.participants import is_code, load_players
from covey.evaluation.report.folder import write_report
from covey.evaluation.results import summarise
from covey.evaluation.store import check_folder, open_store
from covey.evaluation.submissions.process import Limits
from covey.evaluation.tournament import ALONE, CHALLENGE, ROUND_ROBIN, Tournament
from covey.evaluation.workers import Workers, play_batches
from covey.policies.spec import PlayerSpec

VERSION = 1
MAX_GAMES = 2_000_000  # of all players together
GAMES, GAMES_WITH_CODE = 200, 20
_LIMITS_THAT_DECIDE = ("turn_seconds", "overage_seconds", "memory_mb")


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
    opening_moves: int = 0,
    score_range: Sequence[float] | None = None,
    limits: Limits | None = None,
    workers: Workers | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> dict[str, Any]:
    """The results, which also go to `out` with a report. docs/evaluation.md describes both."""
    check_folder(out, resume)
    setups = find_levels(id, options, levels)
    game = game_at(setups[0])
    entries, skipped, limits = load_players(players, game, limits or Limits(), out)
    form, within = _form(game, challenger), _score_range(game, score_range)
    if not isinstance(opening_moves, int) or opening_moves < 0:
        raise ValueError(f"--opening-moves must be 0 or more, not {brief(opening_moves)}")
    if games is None:
        games = GAMES_WITH_CODE if any(is_code(entry) for entry in entries) else GAMES
        games = 1 if levels or options.get("level") else games  # a file fixes all the luck
    most = MAX_GAMES // len(entries) // len(setups)
    if not isinstance(games, Integral) or not 1 <= games <= most:
        raise ValueError(f"--games must be from 1 to {most:,}, not {brief(games)}")
    for entry in entries:
        for team in () if is_code(entry) else [None] if form == ALONE else range(len(game.teams)):
            entry.bots(game, team)
    adversary = _adversary(game, entries, opening_moves) if worst else None

    games, seed = int(games), check_seed(seed)
    everyone = [*entries, *_baselines(entries, game, form)]
    tournament = Tournament(
        setups,
        everyone,
        len(entries),
        form,
        len(game.teams),
        games,
        seed,
        limits,
        within,
        opening_moves,
    )
    plan = {
        "options or levels": [setup.digest for setup in setups],
        "players": [entry.identity() for entry in everyone],
        "--seed": seed,
        "--challenger": form,
        "--opening-moves": opening_moves,
        "limits": {name: getattr(limits, name) for name in _LIMITS_THAT_DECIDE},
        "games": games,
    }
    with open_store(out, plan) as store:
        batches, finished = tournament.batches(), store.finished()
        total = sum(len(batch.games) for batch in batches)
        missing = [b for b in batches if any(g.number not in finished for g in b.games)]
        progress(len(finished), total)
        for played in play_batches(tournament, missing, workers or Workers()):
            store.add(played)
            finished.update(result.number for result in played.results)
            progress(len(finished), total)
        evidence = Evidence(tournament, store)
        own_options = {name: value for name, value in options.items() if name != "wrappers"}
        results = {
            "version": VERSION,
            "env": game.id,
            "options": json.loads(json.dumps(own_options, default=str)),
            "wrappers": [wrapper_name(wrapper) for wrapper in game.wrappers],
            "seed": seed,
            "form": form,
            "games": total,
            "measure": game.score_name,
            "skipped": skipped,
            **summarise(evidence, store),
        }
        for row, entry in zip(results["players"] + results["baselines"], everyone, strict=False):
            if adversary:
                row |= adversary.worst_case(
                    game, one_team(game, entry.bots(copy.deepcopy(game))), games, seed
                )
        if out is not None:
            write_report(out, evidence, store, results)
    return results


def _score_range(game: Game[Any], given: Sequence[float] | None) -> Interval:
    if given is None:
        is_rate = game.score_name == "win rate" and tuple(game.score_range) == UNBOUNDED
        return (0, 1) if is_rate else game.score_range
    pair = isinstance(given, list | tuple) and len(given) == 2
    if not pair or not all(isinstance(end, Real) for end in given) or not given[0] < given[1]:
        raise ValueError(f"--score-range must be LOW,HIGH, such as 0,500, not {brief(given)}")
    return float(given[0]), float(given[1])


def _adversary(game: Game[Any], entries: list[PlayerSpec], opening_moves: int) -> Any:
    """The module that finds worst cases in `game`, once it has accepted every player."""
    if not (adversary := part_for(game, "worst_case")):
        raise ValueError(f"{game.id} has no search for a worst case; leave out --worst-case")
    if game.wrappers or opening_moves:
        raise ValueError("--worst-case plays the bare game; leave out wrappers and --opening-moves")
    for entry in entries:
        if is_code(entry):
            raise ValueError(
                "--worst-case copies players mid-game, which code cannot be; leave it out"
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
