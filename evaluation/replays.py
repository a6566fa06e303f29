"""`covey replay`: recorded episodes, played again in covey, compared and explained.

A game's `replays` module has its id as `ENV`, and three functions: `find(path)` lists its records
there, `read(record, request, page)` gives episodes, and `describe(episode)` a line and tables.
"""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from covey.core.files import claim_file
from covey.evaluation import store
from covey.evaluation.game_parts import all_parts
from covey.evaluation.report.page import Page
from covey.evaluation.report.tables import ReportTable
from covey.evaluation.submissions.process import Limits
from covey.policies.spec import PlayerSpec

VERSION = 1
_TITLE = "Replays"


class ReplayRequest(NamedTuple):
    """What to find out, besides whether covey agrees with the record."""

    losses: bool = False
    #: A player to show each replay to, in the `seat` of that name or number, or else in each.
    player: PlayerSpec | None = None
    seat: str | None = None
    limits: Limits = Limits()


def replay(
    paths: Sequence[Path], request: ReplayRequest | None = None, html: Path | None = None
) -> dict[str, Any]:
    """One entry for each episode. `verified` says whether covey agrees with all of them."""
    records, request = [r for path in paths for r in _records(path)], request or ReplayRequest()
    with _new_page(html) if html else contextlib.nullcontext() as page:
        episodes = [own for reader, path in records for own in reader.read(path, request, page)]
    verified = not any(episode["differences"] for episode in episodes)
    return {"version": VERSION, "verified": verified, "episodes": episodes}


def describe(episode: dict[str, Any]) -> tuple[str, list[ReportTable]]:
    """A line on one of the episodes that `replay` gave, and its tables."""
    return next(own for own in all_parts("replays") if episode["env"] == own.ENV).describe(episode)


@contextlib.contextmanager
def _new_page(path: Path) -> Iterator[Page]:
    """It may replace an earlier page of replays, but no report of an evaluation or comparison."""
    with claim_file(path):
        if path.exists() and not _is_a_page(path):
            raise ValueError(
                f"{path}: is not a page that covey wrote of replays; choose another --html"
            )
        yield (page := Page(_TITLE))
        page.write(path)


def _is_a_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(4000)
    return (
        b'<meta name="generator" content="covey">' in head and f"<title>{_TITLE}<".encode() in head
    )


def _records(path: Path) -> list[tuple[Any, Path]]:
    """Those in `path`, each with the module that reads it."""
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file or folder; check the path")
    if (path / store.FILE).is_file() and (path / "replays").is_dir():  # an evaluation's
        path = path / "replays"
    for reader in all_parts("replays"):
        if found := reader.find(path):
            return [(reader, record) for record in found]
    raise ValueError(f"{path}: holds no replay file and no folder with event_logs; check the path")
