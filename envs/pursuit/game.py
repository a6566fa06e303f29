"""Pursuit-v0: the engine with its built-in players, and whoever the options seat."""

import pkgutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from covey.core.bots import Bot, RandomBot
from covey.core.game import Game
from covey.core.options import short_repr, unknown
from covey.envs.pursuit.engine import ATTACKER, DEFENDERS, PursuitEngine
from covey.envs.pursuit.level import Level, Map
from covey.envs.pursuit.maps.sources import load_level, notes_of
from covey.envs.pursuit.options import MixedWalk, PursuitOptions
from covey.envs.pursuit.players.attackers import AdaptiveAttacker, FixedAttacker, RandomAttacker
from covey.envs.pursuit.players.best_response import BestResponseAttacker
from covey.envs.pursuit.players.defenders import (
    Chase,
    Cover,
    Idle,
    Lookahead,
    OptimalDefenders,
    Surround,
)
from covey.envs.pursuit.players.evaders import Evader, OptimalAttacker
from covey.envs.pursuit.players.strategies import Strategy, read_strategy
from covey.envs.pursuit.players.worst_walks import WorstWalksAttacker
from covey.envs.unused import is_stored
from covey.envs.wrappers.fixed_opponents import FixedOpponents

_BOTS: dict[str, dict[str, Any]] = {
    DEFENDERS: {
        "random": RandomBot,
        "idle": Idle,
        "chase": Chase,
        "cover": Cover,
        "lookahead": Lookahead,
        "surround": Surround,
        "optimal": OptimalDefenders,
    },
    ATTACKER: {
        "random": lambda game, _: RandomAttacker(game),
        "idle": Idle,
        "evade": Evader,
        "optimal": OptimalAttacker,
    },
}
#: Attackers that learn across episodes, and so only the option `attacker` seats.
_LEARNING = ("adaptive", "best_response")
#: The layer above reads exports. It is loaded only if an option names such a player.
_PLAYER_SPEC = "covey.policies.spec:PlayerSpec"


def build(options: PursuitOptions) -> Game[Any]:
    level, portable = load_level(options)
    observation = options.observation or ("vector" if isinstance(level, Map) else "choices")
    if observation == "vector" and not isinstance(level, Map):
        raise ValueError("observation='vector' names the nodes of one map; use 'choices' for many")
    if options.signals and observation == "choices" and not level.has_exits:
        raise ValueError("without exits, observation='choices' shows no signal; leave out signals")
    signals = options.signals or (1 if observation == "vector" else None)
    portable |= {"observation": observation, "signals": signals}
    game = Pursuit(level, PursuitOptions.model_validate(portable | {"attacker": None}))

    bots: list[Bot] = []
    for side in (DEFENDERS, ATTACKER):
        portable[side], own = _seat(game, side, getattr(options, side))
        bots += own
    if portable[DEFENDERS] is not None and portable[ATTACKER] is not None:
        raise ValueError("both sides are built-in players; set attacker=None or defenders=None")
    return FixedOpponents(game, bots, PursuitOptions.model_validate(portable)) if bots else game


def _seat(game: "Pursuit", side: str, player: Any) -> tuple[Any, list[Bot]]:
    """The option as it holds on any machine, and the bots of the `player` that it names."""
    team, name = game.teams.index(side), player if isinstance(player, str) else None
    if player is None or (isinstance(player, Mapping) and is_stored()):
        return None, []  # an export only notes which outside player its policy met
    if isinstance(player, list):
        _require_one_map(game, "a walk")
        mix = player if isinstance(player[0], Mapping) else [{"probability": 1, "walk": player}]
        return player, [FixedAttacker(game, [MixedWalk(**own) for own in mix])]
    if side == ATTACKER and name in _LEARNING:
        return player, [_learning_attacker(game, player)]
    if name in _BOTS[side]:
        return player, [game.make_bot(player, game.groups[team].agents)]
    is_name = name is not None and name.isidentifier() and not Path(name).exists()
    if name not in (None, "trained") and (is_name or is_stored()):
        known = [own for own, sides in game.players.items() if side in sides]
        raise unknown(side, name, [*known, *(_LEARNING if side == ATTACKER else ["trained"])])
    spec = pkgutil.resolve_name(_PLAYER_SPEC).of(player).loaded(game, checkpoints=False)
    return name if name == "trained" else spec, spec.bots(game, team)


def _require_one_map(game: "Pursuit", attacker: str) -> None:
    if not isinstance(game.level, Map):
        raise ValueError(f"on many maps the attacker cannot be {attacker}; choose another")


def _learning_attacker(game: "Pursuit", name: str) -> Bot:
    sees = cast(PursuitOptions, game.options).attacker_sees  # the board would draw every map
    if not game.level.has_exits or (name == "best_response" and sees):
        raise ValueError(
            f"attacker={name!r} plans walks to exits, blind to the defenders; for this game "
            "choose another, such as 'evade' with attacker_sees=True"
        )
    if name == "adaptive":
        _require_one_map(game, short_repr(name))
        return AdaptiveAttacker(game)
    return (WorstWalksAttacker if game.any_level else BestResponseAttacker)(game)


class Pursuit(PursuitEngine):
    def __init__(self, level: Level, options: PursuitOptions) -> None:
        super().__init__(level, options)
        #: The built-in players that cannot play this game, and what each needs.
        self._needs = dict.fromkeys(["cover", "lookahead"], "a game with exits")
        if level.has_exits:
            self._needs = {"surround": "a game with exits=[]"}
        if not options.attacker_sees:
            self._needs |= dict.fromkeys(["evade", "optimal"], "attacker_sees=True")
        self.players = {
            name: tuple(side for side, bots in _BOTS.items() if name in bots)
            for name in _BOTS[DEFENDERS] | _BOTS[ATTACKER]
            if name not in self._needs
        }

    @property
    def notes(self) -> list[str]:
        return notes_of(cast(PursuitOptions, self.options))

    def make_bot(self, name: str, agents: Sequence[int]) -> Bot:
        if name in self._needs:
            raise ValueError(f"the player {name!r} needs {self._needs[name]}; choose another")
        return _BOTS[self.groups[self.group_of[agents[0]]].name][name](self, agents)

    def read_player(self, path: Path) -> Strategy | None:
        return read_strategy(path)
