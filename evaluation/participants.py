"""The players of an evaluation: named on a command line or in a file, and then loaded."""

import contextlib
import hashlib
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import ConfigDict

from covey.core.bots import Bot, RandomBot
from covey.core.files import MEGABYTE, read_mapping
from covey.core.game import Game
from covey.core.options import Options, validate
from covey.envs.halite.game import Halite
from covey.envs.wrappers.fixed_opponents import FixedOpponents
from covey.evaluation.matches import one_team
from covey.evaluation.submissions.bots import ActBot, KaggleBot, SubmissionBot
from covey.evaluation.submissions.bundle import MAIN, Bundle, is_submission, read_bundle
from covey.evaluation.submissions.interpreters import find_interpreter, portable_name
from covey.evaluation.submissions.process import Limits, Submission
from covey.policies.players import load_bots, split_guard

MAX_ENTRIES = 200
_TRAINED_MARKS = ("manifest.json", "policy/manifest.json", "class_and_ctor_args.pkl")


class Entrant(NamedTuple):
    """A player as the user named it."""

    name: str
    source: str
    settings: Mapping[str, Any]
    python: str | None = None


class _Listed(Options):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    player: str
    name: str | None = None
    python: str | None = None
    guard: str | None = None
    settings: dict[str, Any] | None = None


class _List(Options):
    version: Literal[1] = 1
    players: list[str | dict[Any, Any]]


def expand(entrants: Sequence[Entrant], built_in: Collection[str]) -> list[Entrant]:
    """With each YAML list and each folder of players replaced by the players in it."""
    found: list[Entrant] = []
    for entrant in entrants:
        path = Path(entrant.source).expanduser()
        if entrant.source in built_in:
            found.append(entrant)
        elif path.suffix.lower() in (".yaml", ".yml"):
            found += _read_list(path, entrant, built_in)
        elif path.is_dir() and not _is_player(path) and (inner := _players_in(path)):
            found += [entrant._replace(name=p.name, source=str(p)) for p in inner]
        else:
            found.append(entrant)
    if not 1 <= len(found) <= MAX_ENTRIES:
        raise ValueError(f"there are {len(found)} players; give 1 to {MAX_ENTRIES}")
    return found


def _is_trained(path: Path) -> bool:
    return any((path / mark).is_file() for mark in _TRAINED_MARKS)


def _is_player(path: Path) -> bool:
    return is_submission(path) or _is_trained(path)


def _players_in(folder: Path) -> list[Path]:
    inner = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "_")))
    return [path for path in inner if _is_player(path)]


def _read_list(path: Path, outer: Entrant, built_in: Collection[str]) -> Iterator[Entrant]:
    """Paths in the file start from its folder."""
    for item in validate(_List, read_mapping(path, MEGABYTE), f"{path}: key").players:
        listed = validate(
            _Listed, {"player": item} if isinstance(item, str) else item, f"{path}: player key"
        )
        own = (listed.settings or {}) | ({"guard": listed.guard} if listed.guard else {})
        source = listed.player
        if source not in built_in:
            source = str(path.parent / Path(source).expanduser())
        python = portable_name(listed.python, path.parent) or outer.python
        yield Entrant(listed.name or listed.player, source, {**outer.settings, **own}, python)


@dataclass(frozen=True)
class Entry:
    """A player that needs no file, so that it can be sent to any machine."""

    name: str
    #: A built-in player's name, trained modules, or a Submission.
    player: Any
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_code(self) -> bool:
        return isinstance(self.player, Submission)

    @property
    def kind(self) -> str:
        if self.is_code:
            return "kaggle" if self.player.kaggle else "act"
        return "built-in" if isinstance(self.player, str) else "trained"

    def identity(self) -> list[Any]:
        """Changes when the player does, so that a resumed run cannot mix two of them."""
        player = self.player
        if self.is_code:
            player = [player.bundle.digest(), player.python]
        elif self.kind == "trained":
            summed = hashlib.sha256()
            for module in player.modules.values():
                for _, weights in sorted(module.get_state().items()):
                    summed.update(np.asarray(weights).tobytes())
            player = summed.hexdigest()
        return [self.name, player, dict(self.settings)]

    def bots(self, game: Game[Any], team: int | None = None) -> list[Bot]:
        """Of a built-in or trained player: for `team` of `game`, or else the first it can play."""
        if team is None:
            return one_team(game, load_bots(self.player, game, **self.settings))
        others = np.setdiff1d(np.arange(len(game.full.agents)), seats_of(game, team))
        view = FixedOpponents(game.full, [RandomBot(game.full, others.tolist())], game.options)
        return load_bots(self.player, view, **self.settings)

    @contextlib.contextmanager
    def running(
        self, game: Game[Any], team: int, limits: Limits, seed: int
    ) -> Iterator[tuple[SubmissionBot, Bot]]:
        """Of a submission: its own bot for one episode, and that bot behind any guard."""
        kind = KaggleBot if self.player.kaggle else ActBot
        bot = kind(game.full, seats_of(game, team).tolist(), self.player, limits, seed)
        with contextlib.closing(bot):
            yield bot, split_guard(self.settings, game)[1]([bot])[0]

    def without_search(self) -> "Entry | None":
        """Its network alone, if it searches."""
        if self.kind != "trained":
            return None
        from covey.policies import MCTSModule  # loads torch and Ray, as its modules have

        searches = any(isinstance(module, MCTSModule) for module in self.player.modules.values())
        if not self.settings.get("search", searches):
            return None
        from covey.policies.search.settings import SearchSettings

        kept = {k: v for k, v in self.settings.items() if k not in SearchSettings.model_fields}
        name = f"{self.name.partition('@')[0]}@search=false"
        return replace(self, name=name, settings=kept | {"search": False})


def seats_of(game: Game[Any], team: int) -> Any:
    """The agents of the full game that make up a team of `game`."""
    return game.seats[game.team_of == team]


def load_entry(entrant: Entrant, game: Game[Any], private: Collection[Path] = ()) -> Entry:
    """Reads all that the player needs. Whatever can be refused before a game is refused here."""
    name, source, settings, python = entrant
    path = Path(source).expanduser()
    if source in game.players:
        return Entry(name, source, settings)
    if not is_submission(path):
        load_bots(source, game, **settings)  # says what is wrong with it, if anything
        from covey.policies.export import read_trained

        return Entry(name, read_trained(path), settings)
    if not path.exists():
        raise FileNotFoundError(f"{source}: no such file; check the path")
    bundle = read_bundle(path, private)
    find_interpreter(python)
    own, guard = split_guard(settings, game)
    if own:
        raise ValueError(f"{source}: code takes no setting {next(iter(own))!r}; leave it out")
    guard([RandomBot(game.full, seats_of(game, 0).tolist())])  # checks the guard's settings
    return Entry(name, Submission(bundle, python, _is_kaggles(bundle, game, source)), settings)


def _is_kaggles(bundle: Bundle, game: Game[Any], source: str) -> bool:
    """Some Kaggle bots call their function `act` too, so in Halite its parameter tells."""
    functions = bundle.functions()
    if isinstance(game.full, Halite):
        return functions.get("act", [])[:1] != ["observations"]
    code = bundle.files[bundle.main]
    if ("agent" in functions or b"kaggle_environments" in code) and not re.search(
        rb"\bact\b", code
    ):
        where = source if bundle.main != MAIN else f"{source} ({MAIN})"
        raise ValueError(f"{where}: is a Kaggle bot, made for Halite-v0; for {game.id} define act")
    return False
