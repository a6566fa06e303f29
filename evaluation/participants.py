"""The players of an evaluation: loading them safely, and starting those that are submitted code."""

import contextlib
import os
import pkgutil
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from covey.core.bots import Bot, RandomBot
from covey.core.game import Game
from covey.evaluation.player_lists import (
    NO_PLAYER,
    Candidate,
    expand,
    exports_in_archive,
    exports_in_folder,
    path_of,
    why_skipped,
)
from covey.evaluation.submissions import bundle
from covey.evaluation.submissions.bots import SubmissionBot
from covey.evaluation.submissions.interpreters import (
    find_interpreter,
    portable_name,
    require_module,
)
from covey.evaluation.submissions.process import Limits, Submission
from covey.evaluation.submitted_exports import ExportBot, SubmittedExport, load_submitted
from covey.policies.export_folders import several_policies
from covey.policies.shipped import player_names
from covey.policies.spec import PlayerSpec

MAX_PLAYERS = 200
#: The ways to call a submission, by its kind. The first that suits it is taken.
PROTOCOLS = {
    "flatland-kit": "covey.evaluation.submissions.flatland:KitBot",
    "kaggle": "covey.evaluation.submissions.halite:KaggleBot",
    "act": "covey.evaluation.submissions.bots:ActBot",
}


class Participants(NamedTuple):
    players: list[PlayerSpec]
    skipped: list[str]  # a line for each other thing in a folder of players
    limits: Limits  # which now hide the players' files and the results from submissions


def load_players(
    players: Iterable[Any],
    game: Game[Any],
    limits: Limits,
    out: Path | None = None,
    *,
    challenger: bool = False,
    trust: bool = True,
) -> Participants:
    """Reads all that the players need, and refuses whatever can be refused before a game.

    Only a checkpoint that is itself among `players` is unpickled, and none in a folder or list.
    A `challenger`, which is the first, must be one player. Without `trust`, those that are named
    are held to the limits as those of a list are.
    """
    built_in, results = player_names(game), {out.resolve()} if out else set()
    given = [(spec, expand(spec, built_in)) for spec in map(PlayerSpec.of, players)]
    found = [one for _, candidates in given for one in candidates]
    private = results | {path.resolve() for one in found if (path := path_of(one.spec, built_in))}
    shipped = {one.spec.name for one in found if not path_of(one.spec, built_in)} & {*built_in}
    loaded: list[PlayerSpec] = []
    skipped: list[str] = []
    for spec, candidates in given:
        before, skipped_before = len(loaded), len(skipped)
        for candidate in candidates:
            path = path_of(candidate.spec, built_in)
            if not trust and candidate.origin == "user":
                candidate = candidate._replace(origin="list")
            if path and candidate.spec.name in shipped:  # or two rows would have that name
                name = str(path) if path.parent.name else f"./{path}"
                candidate = candidate._replace(spec=replace(candidate.spec, name=name))
            in_folder = path if candidate.origin == "folder" else None
            try:
                if not (in_folder and (why := why_skipped(in_folder))):
                    alone = challenger and not loaded
                    loaded += _load(candidate, path, game, limits, private, skipped, alone)
                elif in_folder.resolve() not in results:
                    skipped.append(f"{path}: skipped, as {why}")
            except bundle.NoPlayerError:
                if not in_folder:
                    raise
                skipped.append(f"{path}: skipped, as {NO_PLAYER}")
            if len(loaded) > MAX_PLAYERS:
                raise ValueError(f"there are more than {MAX_PLAYERS} players; give fewer")
        if len(loaded) == before:
            cause = "".join(f" ({line})" for line in skipped[skipped_before:][:1])
            raise ValueError(f"{spec.source}: holds no players{cause}; add one, or leave it out")
    if not loaded:
        raise ValueError("there are no players; give one")
    return Participants(loaded, skipped, replace(limits, private=tuple(sorted(map(str, private)))))


def _load(
    candidate: Candidate,
    path: Path | None,
    game: Game[Any],
    limits: Limits,
    private: Collection[Path],
    skipped: list[str],
    alone: bool,
) -> list[PlayerSpec]:
    """One player or, unless it must be `alone`, one for each seed of a run."""
    settings = dict(candidate.spec.settings)
    python = settings.pop("python", None)  # --python gives it to all, and only code needs it
    spec, named = replace(candidate.spec, settings=settings), candidate.origin == "user"
    if path is None:
        return [spec.loaded(game)]
    if (packed := bundle.is_code(path.name) or bundle.is_archive(path.name)) and not path.exists():
        raise FileNotFoundError(f"{path}: no such file; check the path")
    if not (exports := exports_in_folder(path)):
        if not (bundle.main_in(path) if path.is_dir() else packed):
            return [spec.loaded(game, checkpoints=named)]
        files = bundle.read_bundle(path, private)
        if files.main != bundle.MANIFEST:
            return [_code(spec, path, files, python, game, limits)]
        exports = exports_in_archive(path, files)
    if alone and exports[0].trial:
        raise several_policies(path, [export.trial for export in exports])
    # Whoever names an export trusts it, as they would a checkpoint, unless they also set limits.
    trusted = named and not _sets_limits(limits)
    players = []
    for export in exports:
        own = replace(spec, source=export.folder, name=_name_of_trial(spec, export.trial))
        if export.read is None:
            skipped.append(f"{own.name}: skipped, as it has no export yet")
        elif trusted and export.folder.is_dir():
            players.append(own.loaded(game, checkpoints=False))
        else:
            players.append(load_submitted(own, export.read(), game, limits, named))
    return players


def _sets_limits(limits: Limits) -> bool:
    usual, names = Limits(), ("turn_seconds", "overage_seconds", "memory_mb")
    return any(getattr(limits, name) != getattr(usual, name) for name in names)


def _name_of_trial(run: PlayerSpec, trial: str) -> str:
    """`runs/a@search=false` gives `runs/a/seed-0@search=false`."""
    if not trial:
        return run.name
    source = os.fspath(run.source)
    stem = source if run.name.startswith(f"{source}@") else run.name
    return f"{stem.rstrip('/')}/{trial}{run.name.removeprefix(stem)}"


def _code(
    spec: PlayerSpec, path: Path, files: bundle.Bundle, python: Any, game: Game[Any], limits: Limits
) -> PlayerSpec:
    limits.require_support()
    interpreter = find_interpreter(python := portable_name(python and str(python), Path.cwd()))
    try:
        kind = next(kind for kind in PROTOCOLS if _bot_type(kind).suits(files, game))
        if module := _bot_type(kind).needs:
            require_module(interpreter, module)
        own, finish = game.full.split_player_settings(spec.settings)
        if own:
            raise ValueError(f"code takes no setting {next(iter(own))!r}; leave it out")
        finish([RandomBot(game.full, _seats_of(game, 0))])  # checks the game's own settings
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return replace(spec, source=Submission(files, python, kind))


def is_code(player: PlayerSpec) -> bool:
    """Whether a loaded player is a submission, code or export, and plays only through `running`."""
    return isinstance(player.source, Submission | SubmittedExport)


@contextlib.contextmanager
def running(
    player: PlayerSpec, game: Game[Any], team: int, limits: Limits, seed: int
) -> Iterator[tuple[Any, Bot]]:
    """A submission's own bot for one episode, and that bot as the player's settings make it.

    `seed` is the episode's plus `team`.
    """
    seats = _seats_of(game, team)
    if isinstance(player.source, SubmittedExport):
        with contextlib.closing(ExportBot(player, game, team, seats, limits, seed - team)) as own:
            yield own, own
        return
    bot = _bot_type(player.kind)(game.full, seats, player.source, limits, seed)
    with contextlib.closing(bot):
        yield bot, game.full.split_player_settings(player.settings)[1]([bot])[0]


def _bot_type(kind: str) -> type[SubmissionBot]:
    return pkgutil.resolve_name(PROTOCOLS[kind])


def _seats_of(game: Game[Any], team: int) -> list[int]:
    """The agents of the full game that make up a team of `game`."""
    return game.seats[game.team_of == team].tolist()
