"""Kaggle's Halite replays, for `covey replay`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from covey.envs.halite import Replay, kaggle, read_replay
from covey.envs.halite.replays import replay_files
from covey.evaluation.halite.counterfactuals import second_guess
from covey.evaluation.halite.episodes import HaliteEpisode, halite_scene
from covey.evaluation.halite.ship_losses import analyse
from covey.evaluation.participants import load_players
from covey.evaluation.replays import ReplayRequest
from covey.evaluation.report.page import Page
from covey.evaluation.report.tables import ReportTable
from covey.evaluation.report.words import sentences, who_won

ENV = "Halite-v0"


def find(path: Path) -> list[Path]:
    """A file may have any name."""
    return replay_files(path) if path.is_dir() else [path]


def read(file: Path, request: ReplayRequest, page: Page | None) -> Iterator[dict[str, Any]]:
    played = read_replay(file)
    steps = len(played.actions)
    episode: dict[str, Any] = {
        "file": str(file),
        "env": ENV,
        "steps": steps,
        "names": list(played.names),
        "rewards": kaggle.rewards(played.states, steps),
        "statuses": kaggle.statuses(played.states, steps),
        "differences": {"frames": played.difference} if played.difference else {},
    }
    accounts = analyse(played) if request.losses or request.player or page else []
    if request.losses or request.player:
        episode["players"] = accounts
    if request.player:
        seats = _seats(file, played, request.seat)
        (entry, *more), _, limits = load_players([request.player], played.game, request.limits)
        if more:
            raise ValueError(f"{request.player.name}: holds several players; give --player one")
        episode["second_guesses"] = [second_guess(played, entry, s, limits) for s in seats]
    if page:
        if page.has_room():
            # A name that holds several seats needs a colour for each.
            seats_of = [
                f"{name}\n{played.names[:at].count(name)}" for at, name in enumerate(played.names)
            ]
            title = f"{file.name}: {', '.join(played.names)}"
            scene = halite_scene(played, accounts, [*map(page.colour, seats_of)])
            if played.game.over(played.states)[-1]:
                standings = [-math.inf if own is None else float(own) for own in episode["rewards"]]
                won = who_won(played.names, standings, played.game.score_name)
                scene["ending"] = sentences(won, scene["ending"])
            page.add_scene(title, scene)
        if played.difference:
            page.notes.append(f"{file.name} is shown only as far as {played.difference}.")
        page.tables.append(HaliteEpisode.loss_table(f" in {file.name}", accounts))
        page.tables.append(_second_guesses(episode.get("second_guesses", []), played.names))
    yield episode


def describe(episode: dict[str, Any]) -> tuple[str, list[ReportTable]]:
    seats = zip(episode["names"], episode["rewards"], episode["statuses"], strict=True)
    results = ", ".join(
        f"{name} {status if reward is None else f'{reward:,.0f}'}" for name, reward, status in seats
    )
    return f"{episode['file']}: {episode['steps']} steps; {results}", [
        HaliteEpisode.loss_table("", episode.get("players", [])),
        _second_guesses(episode.get("second_guesses", []), episode["names"]),
    ]


def _second_guesses(guesses: Sequence[Mapping[str, Any]], names: Sequence[str]) -> ReportTable:
    rows = [
        {"in place of": names[guess["seat"]], "turns": guess["turns"]}
        | {kind: len(guess[kind]) for kind in ("avoided", "added", "kept")}
        | {f"{key} ms": guess["seconds_per_move"][key] * 1000 for key in ("median", "worst")}
        | {"forfeit": guess["forfeit"]}
        for guess in guesses
    ]
    return ReportTable(
        f"Losses under the orders of {guesses[0]['player']}" if guesses else "", rows
    )


def _seats(file: Path, played: Replay, wanted: str | None) -> list[int]:
    everyone = range(len(played.names))
    named = [seat for seat in everyone if wanted in (None, played.names[seat])]
    if not (seats := named or [s for s in everyone if wanted in (str(s), played.game.agents[s])]):
        raise ValueError(
            f"{file}: has no seat {wanted!r}; give 0 to {everyone[-1]}, or one of {played.names}"
        )
    return seats
