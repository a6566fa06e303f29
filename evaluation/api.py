"""`covey evaluate`, from Python."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from covey.core.options import printable, short_repr
from covey.evaluation import scoring
from covey.evaluation.report import tables
from covey.evaluation.submissions.process import Limits
from covey.evaluation.workers import Workers
from covey.policies.spec import PlayerSpec


def evaluate(
    env: Any,
    players: Any,
    *,
    games: int | None = None,
    seed: int = 0,
    options: Mapping[str, Any] | None = None,
    wrappers: Sequence[Any] = (),
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    levels: str | os.PathLike[str] | None = None,
    challenger: bool = False,
    by_side: bool | None = None,
    worst_case: bool = False,
    opening_moves: int = 0,
    max_moves: int | None = None,
    score_range: tuple[float, float] | None = None,
    limits: Limits | None = None,
    workers: int = 1,
) -> dict[str, Any]:
    """Score and rank players, and return what `covey evaluate --json` prints.

    Args:
        env: an id, a subclass of Game, or an ordinary environment.
        players: a list of them, or a dict of them by name. Each is a built-in name, a path, a
            function `act(observations, infos)`, a subclass of Bot, or a PlayerSpec.
        games: for each player. The default is 200, 20 or more with code, and 1 on a level file.
        seed: chooses the episodes, which all players share.
        options: the game's.
        wrappers: around the game, innermost first. A shaped reward changes no score.
        out: a new folder for the games and the report.
        resume: play only what `out` still lacks. Players may be new, changed or withdrawn.
        levels: a folder of level files, of which each is played.
        challenger: the first player is in every game.
        by_side: whether the payoff table sets one team's players against the other's. By default
            it does where the sides differ.
        worst_case: also score each player against the opponent that is worst for it.
        opening_moves: random moves that start each game, alike on each seed.
        max_moves: a game is cut here, and scored as it stands. The default is 10,000, or beyond
            any limit that the game states.
        score_range: the lowest and highest score there can be, if the game does not say.
        limits: on the time, memory and reach of submissions.
        workers: games at once. More than 1 needs a running Ray, from `start_ray()`.
    """
    if isinstance(players, Mapping):
        players = [replace(PlayerSpec.of(own), name=str(name)) for name, own in players.items()]
    elif not isinstance(players, list | tuple):
        raise ValueError(f"players must be a list, or a dict by name, not {short_repr(players)}")
    if wrappers and "wrappers" in (options or {}):
        raise ValueError("wrappers are given twice; leave them out of the options")
    return scoring.evaluate(
        env,
        {**(options or {}), **({"wrappers": wrappers} if wrappers else {})},
        players,
        games,
        seed,
        None if out is None else Path(out).expanduser(),
        worst_case,
        levels=None if levels is None else Path(levels).expanduser(),
        resume=resume,
        challenger=challenger,
        by_side=by_side,
        opening_moves=opening_moves,
        max_moves=max_moves,
        score_range=score_range,
        limits=limits,
        workers=_workers(workers),
    )


def _workers(count: int) -> Workers:
    if not isinstance(count, int) or count < 1:
        raise ValueError(f"workers must be 1 or more, not {short_repr(count)}")
    if count == 1:
        return Workers()
    import ray

    if not ray.is_initialized():
        raise ValueError(f"workers={count} needs Ray; call covey.training.start_ray() first")
    return Workers(lambda: None, count, always=True)


def leaderboard(results: Mapping[str, Any]) -> str:
    """The `results` of `evaluate` as a table of text, best first, with any notes below it."""
    lines = [tables.heading(results), *_aligned(tables.leaderboard(results))]
    for table in (tables.by_team(results), tables.payoffs(results, tables.NARROW)):
        lines += [table.title, *_aligned(table)] if table.rows else []
    return "\n".join(map(printable, [*lines, *tables.notes(results)]))


def _aligned(table: tables.ReportTable) -> list[str]:
    rows = tables.visible(table.rows)
    cells = [list(rows[0]), *(row.values() for row in rows)]
    texts = [[printable(tables.shown(cell)) for cell in row] for row in cells]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in texts]
