"""Players: built-in or trained bots, bound to an environment."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from covey.core.bots import Bot, Lineup
from covey.core.game import Game, is_live
from covey.envs.adapters.base import Adapter
from covey.envs.external.game import ExternalGame, ExternalOptions
from covey.policies.external_player import ExternalPlayer
from covey.policies.spec import PlayerSpec


def load_bots(source: Any, game: Game[Any], **settings: Any) -> list[Bot]:
    """Any player, in every open seat of `game` that it can take."""
    return PlayerSpec.of(source, **settings).bots(game)


def split_guard(settings: Mapping[str, Any], game: Game[Any]) -> Any:
    return getattr(game.full, "split_player_settings", lambda s: (dict(s), list))(settings)


class Player:
    """Chooses actions in the environment that it is bound to."""

    def __init__(self, env: Adapter, bots: list[Bot]) -> None:
        self._env = env
        self._lineup = Lineup(bots)
        self._memories: tuple[Any, ...] | None = None
        full = env.game.full
        self._seats = {full.agents[seat]: seat for seat in self._lineup.agents}
        #: The agents that it can play.
        self.agents = list(self._seats)

    def reset(self, seed: int | None = None) -> None:
        """Call after each reset of the environment."""
        state = self._env.game.full_state(self._env.game_state)
        self._memories = self._lineup.start(state, seed)

    def act(self, observations: Mapping[str, Any]) -> dict[str, Any]:
        """An action for each live agent in `observations` that it can play.

        It builds the observations that it needs from the environment, so only the keys matter.
        """
        if self._memories is None:
            raise ValueError("the player has not started; call player.reset() after env.reset()")
        full, state = self._env.game.full, self._env.game.full_state(self._env.game_state)
        actions = full.blank_actions(1)
        self._lineup.act(self._memories, state, actions)
        live = is_live(full.status(state)[0])
        chosen: dict[str, Any] = {}
        for agent, seat in self._seats.items():
            if agent in observations and live[seat]:
                units = full.groups[full.group_of[seat]].units
                own = actions[0, seat, :units]
                if full.continuous:
                    chosen[agent] = own.astype(np.float32)
                else:
                    chosen[agent] = int(own[0]) if units == 1 else own
        return chosen


def load_player(
    source: str | os.PathLike[str], env: Any, **settings: Any
) -> Player | ExternalPlayer:
    """A built-in player, an export or an RLlib checkpoint, bound to an environment.

    A checkpoint is a pickle, so load only ones that you trust. docs/evaluation.md lists the
    `settings`, such as `temperature=0` and `search=False`.
    """
    face = getattr(env, "unwrapped", env)
    if isinstance(face, Adapter):
        return Player(face, load_bots(source, face.game, **settings))
    game = ExternalGame(env, ExternalOptions(), env)
    return ExternalPlayer(env, game, load_bots(source, game, **settings))
