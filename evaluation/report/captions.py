"""What the viewer says of an evaluation's game: its line in the list, and how it ended."""

from covey.evaluation.evidence import standing
from covey.evaluation.report.episodes import Episode
from covey.evaluation.report.tables import shown
from covey.evaluation.report.words import listed, sentences, who_won, winners
from covey.evaluation.store import GameResult


def title(result: GameResult, episode: Episode, level: str, worst_of: list[str]) -> str:
    remarks, first = episode.remarks(), winners(_standings(result))
    for seat in first if len(result.seating) > 1 else ():
        remarks[seat] = ["won" if len(first) == 1 else "drew", *remarks[seat]]
    seats = zip(episode.names, result.scores, result.forfeits, remarks, strict=True)
    scores = (
        f"{name} forfeits" if forfeit else f"{name} {shown(score)}{_aside(own)}"
        for name, score, forfeit, own in seats
    )
    about = [
        level,
        "cut" if result.cut_at else "",
        f"worst of {listed(worst_of)}" if worst_of else "",
    ]
    return f"Game {result.number}{_aside([*filter(None, about)])}: {', '.join(scores)}"


def ending(result: GameResult, episode: Episode) -> str:
    forfeits = zip(episode.names, result.forfeits, strict=True)
    cut = f"The game was cut after {result.cut_at:,} moves, and scored as it stood."
    return sentences(
        who_won(episode.names, _standings(result), episode.game.score_name),
        cut if result.cut_at else "",
        episode.ending(),
        *(f"{name} forfeited: {reason.rstrip('.')}." for name, reason in forfeits if reason),
    )


def _standings(result: GameResult) -> list[float]:
    return [standing(result, seat) for seat in range(len(result.seating))]


def _aside(words: list[str]) -> str:
    return f" ({', '.join(words)})" if words else ""
