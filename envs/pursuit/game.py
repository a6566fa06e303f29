"""Pursuit-v0: the engine with its built-in players."""

from collections.abc import Callable, Sequence
from typing import Any, cast

from covey.core.bots import Bot, RandomBot
from covey.core.game import Game
from covey.core.options import unknown
from covey.envs.pursuit.engine import ATTACKER, DEFENDERS, PursuitEngine
from covey.envs.pursuit.level import Level, Map
from covey.envs.pursuit.maps.sources import load_level, notes_of
from covey.envs.pursuit.options import PursuitOptions
from covey.envs.pursuit.players.attackers import AdaptiveAttacker, FixedAttacker, RandomAttacker
from covey.envs.pursuit.players.best_response import BestResponseAttacker
from covey.envs.pursuit.players.defenders import Chase, Cover, Idle, Lookahead
from covey.envs.pursuit.players.worst_walks import WorstWalksAttacker
from covey.envs.wrappers.fixed_opponents import FixedOpponents

_DEFENDERS: dict[str, Any] = {
    "random": RandomBot,
    "idle": Idle,
    "chase": Chase,
    "cover": Cover,
    "lookahead": Lookahead,
}
_ATTACKERS: dict[str, Callable[[PursuitEngine], Bot]] = {
    "random": RandomAttacker,
    "adaptive": AdaptiveAttacker,
    "best_response": lambda game: (WorstWalksAttacker if game.any_level else BestResponseAttacker)(
        game
    ),
}
_ON_MANY_MAPS = ("random", "best_response", None)


def build(options: PursuitOptions) -> Game[Any]:
    level, portable = load_level(options)
    observation = options.observation or ("vector" if isinstance(level, Map) else "choices")
    if observation == "vector" and not isinstance(level, Map):
        raise ValueError("observation='vector' names the nodes of one map; use 'choices' for many")
    signals = options.signals or (1 if observation == "vector" else None)
    portable |= {"observation": observation, "signals": signals}
    if not isinstance(level, Map) and options.attacker not in _ON_MANY_MAPS:
        raise ValueError(f"on many maps the attacker is one of {_ON_MANY_MAPS}; choose one")
    game = Pursuit(level, PursuitOptions.model_validate(portable | {"attacker": None}))

    bots: list[Bot] = []
    if options.defenders is not None:
        if options.defenders not in _DEFENDERS:
            raise unknown("defenders", options.defenders, _DEFENDERS)
        bots.append(game.make_bot(options.defenders, game.groups[0].agents))
    if isinstance(options.attacker, str):
        if options.attacker not in _ATTACKERS:
            raise unknown("attacker", options.attacker, _ATTACKERS)
        bots.append(_ATTACKERS[options.attacker](game))
    elif options.attacker is not None:
        bots.append(FixedAttacker(game, options.attacker))
    if len(bots) == 2:
        raise ValueError("both sides are built-in players; set attacker=None or defenders=None")
    seats = {"attacker": options.attacker, "defenders": options.defenders}
    return (
        FixedOpponents(game, bots, PursuitOptions.model_validate(portable | seats))
        if bots
        else game
    )


class Pursuit(PursuitEngine):
    def __init__(self, level: Level, options: PursuitOptions) -> None:
        super().__init__(level, options)
        self.players = dict.fromkeys(_DEFENDERS, (DEFENDERS,)) | {
            "random": (DEFENDERS, ATTACKER),
            "idle": (DEFENDERS, ATTACKER),
        }

    @property
    def notes(self) -> list[str]:
        return notes_of(cast(PursuitOptions, self.options))

    def make_bot(self, name: str, agents: Sequence[int]) -> Bot:
        if name == "random" and self.agents[agents[0]] == ATTACKER:
            return RandomAttacker(self)
        return _DEFENDERS[name](self, agents)
