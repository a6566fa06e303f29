"""An evaluation's payoff table, and the Nash mixture of its players."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from covey.core.game import Game
from covey.core.jit import Array
from covey.envs.registry import is_own
from covey.evaluation.equilibrium import solve
from covey.evaluation.evidence import Evidence
from covey.evaluation.participants import is_code, running
from covey.evaluation.resuming import play_missing
from covey.evaluation.store import open_store
from covey.evaluation.submissions.process import Limits
from covey.evaluation.submitted_exports import SubmittedExport
from covey.evaluation.tournament import ALONE, CHALLENGE, CROSS_PLAY
from covey.evaluation.workers import Workers
from covey.policies.spec import PlayerSpec

FOLDER = "payoffs"
SCORE, LEAD = "score", "lead"

#: The numbers of the players that take the first team, and of those that take the second.
Sides = tuple[list[int], list[int]]


def sides_of(
    game: Game[Any], players: Sequence[PlayerSpec], form: str, limits: Limits, by_side: bool | None
) -> Sides | None:
    """None if the table is not to be by side. Without `by_side`, it is where the sides differ."""
    if not isinstance(by_side, bool | None):
        raise ValueError(f"by_side must be True, False or None, not {by_side!r:.40}")
    possible = len(game.teams) == 2 and form != CHALLENGE
    if by_side and not possible:
        raise ValueError(
            "--by-side needs two open teams, and no --challenger; open both seats, or leave it out"
        )
    if not (possible and (by_side or (by_side is None and len(players) > 1 and _differ(game)))):
        return None
    teams = [_teams_of(own, game, limits) if form == ALONE else {0, 1} for own in players]
    rows, columns = ([n for n, own in enumerate(teams) if team in own] for team in (0, 1))
    if by_side and not (rows and columns):
        raise ValueError(f"--by-side: no player takes {game.teams[bool(rows)]}; add one that does")
    return (rows, columns) if rows and columns else None


def _differ(game: Game[Any]) -> bool:
    """covey's own games say so. In any other, it shows in the teams' groups."""
    if game.full.scored_alone or is_own(game.source):
        return game.full.scored_alone
    return sorted(game.group_of[game.team_of == 0]) != sorted(game.group_of[game.team_of == 1])


def _teams_of(player: PlayerSpec, game: Game[Any], limits: Limits) -> set[int]:
    """Code does not say which side it was written for, so it keeps the one that it is scored on."""
    if isinstance(player.source, SubmittedExport):
        with running(player, game, 0, limits, seed=0) as (_, bot):
            able = bot.agents
    elif is_code(player) or player.kind in ("function", "bot"):
        return {0}
    else:
        able = np.concatenate([bot.agents for bot in player.bots(game)])
    return {team for team in (0, 1) if np.isin(game.seats[game.team_of == team], able).all()}


def between_players(results: Mapping[str, Any]) -> dict[str, Any] | None:
    """Where players take all seats in turn: each one's mean lead in its games with each other."""
    if results["form"] == ALONE or (count := len(results["players"])) < 2:
        return None
    table, games = np.zeros((count, count)), np.zeros((count, count), np.int64)
    for pair in results["head_to_head"]:
        (first, second), lead = pair["players"], pair["difference"]
        table[first, second], table[second, first] = (
            (np.nan,) * 2 if lead is None else (lead, -lead)
        )
        games[first, second] = games[second, first] = pair["wins"] + pair["ties"] + pair["losses"]
    everyone = list(range(count))
    return _solved(table, games, (everyone, everyone), None, LEAD)


def between_sides(
    evidence: Evidence,
    teams: Sequence[str],
    sides: Sides,
    out: Path | None,
    workers: Workers,
    progress: Callable[[int, int], None],
) -> dict[str, Any]:
    """Plays the pairs that the evaluation has not: all of them, or each player against itself."""
    main, alone = evidence.tournament.without_history(), evidence.tournament.form == ALONE
    seatings = [pair for pair in itertools.product(*sides) if alone or pair[0] == pair[1]]
    rivals = max(map(len, sides)) if alone else 2 * max(main.players - 1, 1)
    games = len(seatings) * -(-main.games // rivals)
    more = replace(main, form=CROSS_PLAY, seatings=seatings, games=games)
    with open_store(out and out / FOLDER, resume=True) as store:
        played = Evidence(play_missing(more, store, workers, progress), store).games
    totals, counts = np.zeros((main.players, main.players, 2)), np.zeros((main.players,) * 2, int)
    sums = []
    for game in played if alone else played + evidence.games:
        if max(game.seating) < main.players:
            totals[*game.seating] += game.scores
            counts[*game.seating] += 1
            sums.append(sum(game.scores))
    means = totals / np.where(counts, counts, np.nan)[..., None]
    own, other = np.moveaxis(means[np.ix_(*sides)], 2, 0)
    # Where one side gains what the other loses, its score has the same equilibrium as its lead.
    payoff, table = (SCORE, own) if np.allclose(sums, sums[0]) else (LEAD, own - other)
    forfeits = sum(reason is not None for game in played for reason in game.forfeits)
    found = _solved(table, counts[np.ix_(*sides)], sides, list(teams), payoff)
    return found | {"games_added": len(played), "failures": forfeits}


def _solved(
    table: Array, games: Array, sides: Sides, teams: list[str] | None, payoff: str
) -> dict[str, Any]:
    """A table in which two players have not met has no mixture."""
    found = None if np.isnan(table).any() else solve(table)
    return {
        "teams": teams,
        "rows": sides[0],
        "columns": sides[1],
        "payoff": payoff,
        "table": [[None if np.isnan(own) else own + 0.0 for own in row] for row in table.tolist()],
        "games": games.tolist(),
        "mixture": found and {"rows": found.rows.tolist(), "columns": found.columns.tolist()},
        "value": found and (found.value if teams else 0.0),
    }
