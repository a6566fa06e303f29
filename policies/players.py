"""Players: built-in or trained bots, bound to an environment."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from covey.core.bots import Bot, Lineup, built_in_bots
from covey.core.game import Game, is_live
from covey.core.options import unknown
from covey.envs.adapters.base import Adapter
from covey.envs.external.game import ExternalGame, ExternalOptions
from covey.policies.external_player import ExternalPlayer


def load_bots(source: Any, game: Game[Any], **settings: Any) -> list[Bot]:
    """A name, a path or `Trained` modules, in every open seat of `game` that it can take."""
    own, guard = split_guard(settings, game)
    return guard(_load_bots(source, game, own))


def split_guard(
    settings: Mapping[str, Any], game: Game[Any]
) -> tuple[dict[str, Any], Callable[[list[Bot]], list[Bot]]]:
    """A player's own settings, and what puts its bots behind the guard that the others ask for."""
    if "guard" not in settings:
        return dict(settings), list
    from covey.envs.flatland.robust.options import GuardOptions
    from covey.envs.flatland.robust.wrapper import guarded

    if game.id != "Flatland-v0":
        raise ValueError(f"the setting 'guard' is for Flatland-v0, not {game.id}; leave it out")
    own = dict(settings)
    asked = {name: own.pop(name) for name in GuardOptions.model_fields if name in own}
    return own, lambda bots: [guarded(bots, **asked)]


def _load_bots(source: Any, game: Game[Any], settings: dict[str, Any]) -> list[Bot]:
    if isinstance(source, str) and source in game.full.players:
        bots = built_in_bots(game, source)
        try:
            return [bot.with_settings(settings) for bot in bots] if settings else bots
        except ValueError as error:
            raise ValueError(f"{source}: {error}") from None
    if is_path := isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if not path.exists():
            if isinstance(source, str) and source.isidentifier():
                raise unknown(f"{game.id} player", source, game.full.players)
            raise FileNotFoundError(f"{source}: no such export or checkpoint; check the path")
    from covey.policies.trained_bots import read_for, trained_bots  # loads torch and Ray

    if not (bots := trained_bots(read_for(path, game) if is_path else source, game, settings)):
        who = source if is_path else f"a policy for {', '.join(source.agents)}"
        raise ValueError(f"{who}: plays none of these agents; choose options that open its seats")
    return bots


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
