"""The players of an evaluation: loading them safely, and starting those that are submitted code."""

import contextlib
import pkgutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from covey.core.bots import Bot, RandomBot
from covey.core.game import Game
from covey.evaluation.player_lists import NO_PLAYER, Candidate, expand, path_of, why_skipped
from covey.evaluation.submissions import bundle
from covey.evaluation.submissions.bots import SubmissionBot
from covey.evaluation.submissions.interpreters import find_interpreter, portable_name
from covey.evaluation.submissions.process import Limits, Submission
from covey.policies.shipped import player_names
from covey.policies.spec import PlayerSpec

MAX_PLAYERS = 200
#: The ways to call a submission, by its kind. The first that suits it is taken.
PROTOCOLS = {
    "kaggle": "covey.evaluation.submissions.halite:KaggleBot",
    "act": "covey.evaluation.submissions.bots:ActBot",
}


class Participants(NamedTuple):
    players: list[PlayerSpec]
    skipped: list[str]  # a line for each other thing in a folder of players
    limits: Limits  # which now hide the players' files and the results from submissions


def load_players(
    players: Iterable[Any], game: Game[Any], limits: Limits, out: Path | None = None
) -> Participants:
    """Reads all that the players need, and refuses whatever can be refused before a game.

    Only a checkpoint that is itself among `players` is unpickled, and none in a folder or list.
    """
    built_in, results = player_names(game), {out.resolve()} if out else set()
    found = [one for player in players for one in expand(PlayerSpec.of(player), built_in)]
    paths = [path_of(one.spec, built_in) for one in found]
    private = results | {path.resolve() for path in paths if path}
    loaded: list[PlayerSpec] = []
    skipped = []
    for candidate, path in zip(found, paths, strict=True):
        in_folder = path if candidate.origin == "folder" else None
        try:
            if not (in_folder and (why := why_skipped(in_folder))):
                loaded.append(_load(candidate, path, game, limits, private))
            elif in_folder.resolve() not in results:
                skipped.append(f"{path}: skipped, as {why}")
        except bundle.NoPlayerError:
            if not in_folder:
                raise
            skipped.append(f"{path}: skipped, as {NO_PLAYER}")
        if len(loaded) > MAX_PLAYERS:
            raise ValueError(f"there are more than {MAX_PLAYERS} players; give fewer")
    if not loaded:
        raise ValueError(f"there are no players; give one{f' ({skipped[0]})' if skipped else ''}")
    return Participants(loaded, skipped, replace(limits, private=tuple(sorted(map(str, private)))))


def _load(
    candidate: Candidate,
    path: Path | None,
    game: Game[Any],
    limits: Limits,
    private: Collection[Path],
) -> PlayerSpec:
    settings = dict(candidate.spec.settings)
    python = settings.pop(
        "python", None
    )  # --python gives it to all, and only code has a use for it
    spec = replace(candidate.spec, settings=settings)
    if path is None:
        return spec.loaded(game)
    if path.is_dir():
        if (main := bundle.main_in(path)) and main.name == bundle.MANIFEST:
            return replace(spec, source=main.parent).loaded(game, checkpoints=False)
        packed = main is not None
    elif (
        packed := bundle.is_code(path.name) or bundle.is_archive(path.name)
    ) and not path.is_file():
        raise FileNotFoundError(f"{path}: no such file; check the path")
    if not packed:
        return spec.loaded(game, checkpoints=candidate.origin == "user")
    files = bundle.read_bundle(path, private)
    if files.main == bundle.MANIFEST:
        return _packed_export(spec, path, files, game)
    limits.require_support()
    find_interpreter(python := portable_name(python and str(python), Path.cwd()))
    try:
        kind = next(kind for kind in PROTOCOLS if _bot_type(kind).suits(files, game))
        own, finish = game.full.split_player_settings(settings)
        if own:
            raise ValueError(f"code takes no setting {next(iter(own))!r}; leave it out")
        finish([RandomBot(game.full, _seats_of(game, 0))])  # checks the game's own settings
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return replace(spec, source=Submission(files, python, kind))


def _packed_export(
    spec: PlayerSpec, path: Path, files: bundle.Bundle, game: Game[Any]
) -> PlayerSpec:
    with tempfile.TemporaryDirectory(prefix="covey-export-") as folder:
        files.unpack(Path(folder))
        try:
            return replace(spec, source=Path(folder)).loaded(game, checkpoints=False)
        except (ValueError, FileNotFoundError) as error:
            raise ValueError(str(error).replace(folder, str(path))) from None


def is_code(player: PlayerSpec) -> bool:
    """Whether a loaded player is a submission, which plays only through `running`."""
    return isinstance(player.source, Submission)


@contextlib.contextmanager
def running(
    player: PlayerSpec, game: Game[Any], team: int, limits: Limits, seed: int
) -> Iterator[tuple[SubmissionBot, Bot]]:
    """A submission's own bot for one episode, and that bot as the player's settings make it."""
    bot = _bot_type(player.kind)(game.full, _seats_of(game, team), player.source, limits, seed)
    with contextlib.closing(bot):
        yield bot, game.full.split_player_settings(player.settings)[1]([bot])[0]


def _bot_type(kind: str) -> type[SubmissionBot]:
    return pkgutil.resolve_name(PROTOCOLS[kind])


def _seats_of(game: Game[Any], team: int) -> list[int]:
    """The agents of the full game that make up a team of `game`."""
    return game.seats[game.team_of == team].tolist()
