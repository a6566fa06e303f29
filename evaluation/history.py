"""A ladder's history: who entered each update, and where they stood after it."""

import itertools
from collections.abc import Sequence
from typing import Any

from covey.evaluation.evidence import Evidence
from covey.evaluation.ratings import fit_ratings
from covey.evaluation.tournament import ALONE, Update

_NAMED = 10  # players in a note, of each kind of change


def history(evidence: Evidence, rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """For each update its `players`, best first. Each `entry` is an index into `rows`."""
    tournament, found = evidence.tournament, []
    ends = [update.first_game for update in tournament.updates[1:]]
    for update, end in itertools.zip_longest(tournament.updates, ends):
        games = [game for game in evidence.games if end is None or game.number < end]
        played = {entry for game in games for entry in game.seating if entry < len(rows)}
        merits = [row["score"] for row in rows]
        if tournament.form != ALONE and tournament.rated > 1:
            merits = fit_ratings(evidence.contests(end), tournament.rated).ratings.round(6).tolist()
        ranked = sorted(
            (own for own in update.players if own[1] in played),
            key=lambda own: (-merits[own[1]], -rows[own[1]]["score"]),
        )
        players = [{"name": name, "entry": entry} for name, entry in ranked]
        found.append(
            {"games": sum(g.number >= update.first_game for g in games), "players": players}
        )
    return found


def changes(updates: Sequence[Update]) -> list[str]:
    """A note that says who changed in the last update."""
    if len(updates) < 2:
        return []
    before, now = (update.players for update in updates[-2:])
    old_name = {entry: name for name, entry in before}
    names_before, names_now = ({name for name, _ in own} for own in (before, now))
    kinds: dict[str, list[str]] = {"changed": [], "new": [], "renamed": [], "withdrawn": []}
    for name, entry in now:
        if entry not in old_name:
            kinds["changed" if name in names_before else "new"].append(name)
        elif (old := old_name.pop(entry)) != name:
            kinds["renamed"].append(f"{old} to {name}")
    kinds["withdrawn"] = [name for name in old_name.values() if name not in names_now]
    parts = [
        f"{kind} {', '.join(own[:_NAMED])}" + f" and {len(own) - _NAMED} more" * (len(own) > _NAMED)
        for kind, own in kinds.items()
        if own
    ]
    return [f"Update {len(updates)}: {'; '.join(parts) or 'a repeated player left'}."]
