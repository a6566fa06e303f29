"""Pieces of the sentences that tell how a game went."""

import math
from collections.abc import Iterable, Sequence

from covey.evaluation.report.tables import shown


def listed(names: Iterable[str]) -> str:
    *rest, last = names
    return f"{', '.join(rest)} and {last}" if rest else last


def winners(standings: Sequence[float]) -> list[int]:
    """The seats in first place. A forfeit stands at minus infinity, and is never among them."""
    best = max(standings)
    return [seat for seat, own in enumerate(standings) if own == best > -math.inf]


def who_won(names: Sequence[str], standings: Sequence[float], measure: str) -> str:
    """Empty for a lone player."""
    if len(names) < 2:
        return ""
    if not (first := winners(standings)):
        return "Nobody won."
    best, second = sorted(standings, reverse=True)[:2]
    if len(first) > 1:
        return f"{listed(names[seat] for seat in first)} drew on {measure}, at {shown(best)}."
    margin = f" on {measure}, {shown(best)} to {shown(second)}" if second > -math.inf else ""
    return f"{names[first[0]]} won{margin}."


def sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))
