"""`covey evaluate`: check everything, play the games that are missing, and sum them up."""

import copy
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from covey.core.game import Game
from covey.core.options import check_seed
from covey.evaluation.levels import find_venues, game_at
from covey.evaluation.matches import filler_name
from covey.evaluation.participants import Entrant, Entry, expand, load_entry
from covey.evaluation.pursuit.worst_case import check_worst_case, worst_case
from covey.evaluation.results import summarise, too_close
from covey.evaluation.store import check_folder, open_store
from covey.evaluation.submissions.process import Limits
from covey.evaluation.submissions.sandbox import require_sandbox
from covey.evaluation.tournament import ALONE, CHALLENGE, ROUND_ROBIN, Tournament
from covey.evaluation.workers import Workers, play_batches

VERSION = 1
MAX_GAMES = 2_000_000  # of all players together
GAMES, GAMES_WITH_CODE = 200, 20


def evaluate(
    id: str,
    options: Mapping[str, Any],
    entrants: Sequence[Entrant],
    games: int | None = None,
    seed: int = 0,
    out: Path | None = None,
    worst: bool = False,
    *,
    levels: Path | None = None,
    resume: bool = False,
    challenger: bool = False,
    limits: Limits | None = None,
    workers: Workers | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> dict[str, Any]:
    """The results, which also go to `out` with a report. docs/evaluation.md describes both."""
    check_folder(out, resume)
    venues = find_venues(id, options, levels)
    game = game_at(venues[0])
    entries, limits = _load(expand(entrants, game.players), game, limits or Limits(), out)
    form = _form(game, challenger)
    if games is None:
        games = GAMES_WITH_CODE if any(entry.is_code for entry in entries) else GAMES
        games = 1 if levels or options.get("level") else games  # a file fixes all the luck
    most = MAX_GAMES // len(entries) // len(venues)
    if not 1 <= games <= most:
        raise ValueError(f"--games must be from 1 to {most:,}, not {games}")
    for entry in entries:
        for team in () if entry.is_code else [None] if form == ALONE else range(len(game.teams)):
            entry.bots(game, team)
    if worst and any(entry.is_code for entry in entries):
        raise ValueError("--worst-case copies players mid-game, which code cannot be; leave it out")
    pursuit = [check_worst_case(game, entry.bots(game)) for entry in entries if worst]

    everyone = [*entries, *_baselines(entries, game, form)]
    tournament = Tournament(
        venues, everyone, len(entries), form, len(game.teams), games, check_seed(seed), limits
    )
    plan = {
        "options or levels": [venue.digest for venue in venues],
        "players": [entry.identity() for entry in everyone],
        "--seed": seed,
        "--challenger": form,
        "limits": dataclasses.asdict(dataclasses.replace(limits, private=())),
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
        results = {
            "version": VERSION,
            "env": game.id,
            "options": dict(options),
            "seed": seed,
            "form": form,
            "games": total,
            "measure": game.score_name,
            **summarise(tournament, store),
        }
        results["too_close"] = too_close(results)
        for row, entry in zip(results["players"] + results["baselines"], everyone, strict=False):
            if pursuit:
                row |= worst_case(pursuit[0], entry.bots(copy.deepcopy(game)), games, seed)
        if out is not None:
            from covey.evaluation.report.folder import write_report

            write_report(out, tournament, store, results)
    return results


def _load(
    entrants: list[Entrant], game: Game[Any], limits: Limits, out: Path | None
) -> tuple[list[Entry], Limits]:
    private = {out.resolve()} if out else set()
    if limits.sandbox:
        require_sandbox()
        sources = (Path(e.source).expanduser() for e in entrants if e.source not in game.players)
        private |= {source.resolve() for source in sources}
    entries = [load_entry(entrant, game, private) for entrant in entrants]
    return entries, dataclasses.replace(limits, private=tuple(sorted(map(str, private))))


def _form(game: Game[Any], challenger: bool) -> str:
    if len(game.teams) > 1 and not game.full.scored_alone:
        return CHALLENGE if challenger else ROUND_ROBIN
    if challenger:
        raise ValueError(f"here {game.id} scores each player alone; leave out --challenger")
    return ALONE


def _baselines(entries: list[Entry], game: Game[Any], form: str) -> list[Entry]:
    filler = Entry(filler_name(game), filler_name(game))
    if form != ALONE:
        return [filler]
    added = [alone for entry in entries if (alone := entry.without_search())]
    entered = any(entry.player == filler.player and not entry.settings for entry in entries)
    return added if entered else [*added, filler]
