"""An ordinary environment in its own terms, for the functions and submissions that play it."""

from collections.abc import Mapping, Sequence
from typing import Any

from covey.core.game import Game
from covey.core.jit import Array
from covey.core.wrapper import SEEING, layers
from covey.envs.adapters.pettingzoo import GameParallelEnv
from covey.envs.external.forms import MASK
from covey.envs.external.game import ExternalGame


class OwnTerms(GameParallelEnv):
    """Agents, observations, infos and actions as the environment has them, not as arrays."""

    def __init__(self, game: Game[Any], own_infos: bool) -> None:
        super().__init__(game)
        self._own_infos = own_infos
        self._rules: ExternalGame = game.unwrapped  # type: ignore[assignment]

    def show(self, state: Any, agents: Sequence[int]) -> tuple[dict[Any, Any], dict[Any, Any]]:
        """An info that has no mask gets one, as in covey's own games."""
        rules, state = self._rules, self.game.unwrapped_state(state)
        frame = rules.stage.episode_at(state.positions[0]).frame
        observations, infos = {}, {}
        for agent in agents:
            name, group = rules.names[agent], self._groups[agent]
            mask = state.legal[0, agent, : group.units, : group.choices].astype("i1")
            observations[name] = frame.observations[name]
            own = frame.infos.get(name) if self._own_infos else None
            infos[name] = {MASK: self._present_mask(mask), **(own or {})}
        return observations, infos

    def joint_actions(self, actions: Mapping[Any, Any], acting: Sequence[int]) -> Array:
        units = {
            str(name): self._rules.units_of(self._number[str(name)], action)
            for name, action in actions.items()
        }
        return super().joint_actions(units, acting)


def players_terms(game: Game[Any], own_infos: bool = True) -> GameParallelEnv:
    """How a player's code is shown the full `game`, and how its answers are read."""
    changed = any(not layer.internal and layer._overrides(*SEEING) for layer in layers(game))
    ordinary = isinstance(game.unwrapped, ExternalGame)
    return OwnTerms(game, own_infos) if ordinary and not changed else GameParallelEnv(game)
