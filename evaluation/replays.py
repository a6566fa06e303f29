"""`covey replay`: recorded episodes, played again in covey, compared and explained."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from covey.envs.flatland.trajectories import recorded_trains, replay_trajectories
from covey.envs.halite import Replay, kaggle, read_replay
from covey.envs.halite.replays import replay_files
from covey.evaluation import store
from covey.evaluation.halite.counterfactuals import second_guess
from covey.evaluation.halite.ship_losses import analyse
from covey.evaluation.participants import Entrant, load_entry
from covey.evaluation.report import scenes, tables
from covey.evaluation.report.page import Page
from covey.evaluation.submissions.process import Limits
from covey.evaluation.submissions.sandbox import require_sandbox

VERSION = 1


class Guesser(NamedTuple):
    """A player to show each Halite replay to, in the `seat` of that name or number, or in all."""

    entrant: Entrant
    seat: str | None
    limits: Limits


def replay(
    paths: Sequence[Path],
    losses: bool = False,
    guesser: Guesser | None = None,
    html: Path | None = None,
) -> dict[str, Any]:
    """One entry for each episode. `verified` says whether covey agrees with all of them."""
    if html is not None and html.exists() and not _is_a_page(html):
        raise ValueError(f"{html}: is not a page that covey wrote; choose another --html")
    sources = [source for path in paths for source in _sources(path)]
    if (losses or guesser) and (folders := [source for source in sources if source.is_dir()]):
        raise ValueError(f"{folders[0]}: --losses and --player are for Halite; leave them out")
    if guesser and guesser.limits.sandbox:
        require_sandbox()
    page = Page("Replays") if html else None
    episodes: list[dict[str, Any]] = []
    for source in sources:
        if source.is_dir():
            episodes += _flatland_episodes(source, page)
        else:
            episodes.append(_halite_episode(source, losses or bool(guesser), guesser, page))
    if page and html:
        page.write(html)
    verified = not any(episode["differences"] for episode in episodes)
    return {"version": VERSION, "verified": verified, "episodes": episodes}


def _is_a_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b'<meta name="generator" content="covey">' in file.read(1000)


def _sources(path: Path) -> list[Path]:
    """`path` is a Halite replay or a Flatland trajectory folder, or a folder that holds some."""
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file or folder; check the path")
    if (path / store.FILE).is_file() and (path / "replays").is_dir():  # an evaluation's
        path = path / "replays"
    return sorted(logs.parent for logs in path.rglob("event_logs")) or replay_files(path) or [path]


def _flatland_episodes(folder: Path, page: Page | None) -> Iterator[dict[str, Any]]:
    for episode in replay_trajectories(folder):
        if page and page.has_room():
            scene = scenes.flatland_scene(*recorded_trains(folder, episode.episode))
            page.add_scene(f"{folder.name} ({episode.episode})", scene)
        yield {"file": str(folder), "env": "Flatland-v0", **dataclasses.asdict(episode)}


def _halite_episode(
    file: Path, losses: bool, guesser: Guesser | None, page: Page | None
) -> dict[str, Any]:
    played = read_replay(file)
    steps = len(played.actions)
    episode: dict[str, Any] = {
        "file": str(file),
        "env": played.game.id,
        "steps": steps,
        "names": list(played.names),
        "rewards": kaggle.rewards(played.states, steps),
        "statuses": kaggle.statuses(played.states, steps),
        "differences": {"frames": played.difference} if played.difference else {},
    }
    accounts = analyse(played) if losses or page else []
    if losses:
        episode["players"] = accounts
    if guesser:
        seats, entry = _seats(file, played, guesser.seat), load_entry(guesser.entrant, played.game)
        episode["second_guesses"] = [second_guess(played, entry, s, guesser.limits) for s in seats]
    if page:
        if page.has_room():
            title = f"{file.name}: {', '.join(played.names)}"
            page.add_scene(title, scenes.halite_scene(played, accounts))
        if played.difference:
            page.notes.append(f"{file.name} is shown only as far as {played.difference}.")
        page.tables.append(tables.losses(f"Ships in {file.name}", accounts))
        page.tables.append(tables.second_guesses(episode.get("second_guesses", []), played.names))
    return episode


def _seats(file: Path, played: Replay, wanted: str | None) -> list[int]:
    everyone = range(len(played.names))
    named = [seat for seat in everyone if wanted in (None, played.names[seat])]
    if not (seats := named or [s for s in everyone if wanted in (str(s), played.game.agents[s])]):
        raise ValueError(
            f"{file}: has no seat {wanted!r}; give 0 to {everyone[-1]}, or one of {played.names}"
        )
    return seats
