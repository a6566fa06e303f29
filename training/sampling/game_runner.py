"""The EnvRunner that covey's callbacks work through. covey's other runners derive from it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.utils import force_list

from covey.callbacks.sync import GameStateSync, stateful_callbacks
from covey.core import ray_compat
from covey.envs.adapters.rllib import ADAPTER_OPTIONS, GameMultiAgentEnv
from covey.envs.wrappers.task_sampling import tasks_of
from covey.envs.wrappers.wrapper_states import WrapperStates, get_wrapper_states, set_wrapper_states
from covey.policies.checkpoint_state import COMPONENT, read_checkpoint_state
from covey.policies.mapping import env_config_of, game_of_config, names_a_game

_BUILT = "built_game"


class _EnvOfBuiltGame(GameMultiAgentEnv):
    def __init__(self, env_config: Mapping[str, Any]) -> None:
        settings = {name: env_config[name] for name in ADAPTER_OPTIONS if name in env_config}
        super().__init__(env_config[_BUILT](), **settings)


class GameEnvRunner(MultiAgentEnvRunner):
    """RLlib's own runner, with one `game` for all its environments, and that game's state."""

    #: Whether it makes one environment only, for its spaces, and steps `game` itself.
    one_env: ClassVar[bool] = False

    config: Any
    #: None if the environment is not covey's.
    game: Any = None
    #: On the local training runner, which alone is in checkpoints: the algorithm's GameStateSync.
    sync: Any = None
    _round: int | None = None

    def __init__(self, config: Any, **kwargs: Any) -> None:
        super().__init__(config, **kwargs)
        self._make_game()  # a local runner may have no environment
        for module in self.module.values() if self.one_env and self.module else ():
            module.eval()  # or RLlib would put every layer back in training mode after each step

    @property
    def stateful_callbacks(self) -> dict[str, Any]:
        """Its own copies of them, by name. An evaluation runner has none."""
        return stateful_callbacks(
            [] if self.config.in_evaluation else ray_compat.callbacks_of(self)
        )

    def _make_game(self) -> None:
        if self.game is None and (self.one_env or names_a_game(self.config)):
            self.game = game_of_config(self.config)
            for callback in self.stateful_callbacks.values():
                self.game = callback.wrap(self.game)

    def make_env(self) -> None:
        self._make_game()
        config = self.config
        if self.game is not None:
            self.config = config.copy(copy_frozen=False)
            self.config.env = _EnvOfBuiltGame
            # A function, since gymnasium would give each environment a deep copy of a game.
            self.config.env_config = env_config_of(config) | {_BUILT: lambda: self.game}
            # RLlib's check takes a step that ignores the masks.
            self.config.disable_env_checking |= self.game.masked and not self.game.allows_illegal
            if self.one_env:
                self.config.num_envs_per_env_runner = 1
        try:
            super().make_env()
        finally:
            self.config, self.num_envs = config, config.num_envs_per_env_runner

    def play_with(self, weights: Any) -> None:
        """Where training can learn from any player's games: play them with `weights`, by policy.

        None goes back to the learner's.
        """
        raise NotImplementedError

    def set_wrapper_states(self, states: WrapperStates, round_: int) -> None:
        """Give the wrappers of its game, and of each of its tasks, the state of a new round."""
        self._round = round_
        for game in () if self.game is None else tasks_of(self.game):
            set_wrapper_states(game, states)

    def report_wrapper_states(self, round_: int) -> list[WrapperStates] | None:
        """What they have made of it since. None if it missed that round, as after a restart."""
        return (
            [get_wrapper_states(game) for game in tasks_of(self.game)]
            if round_ == self._round
            else None
        )

    def get_state(
        self, components: Any = None, *, not_components: Any = None, **kwargs: Any
    ) -> dict[str, Any]:
        state = super().get_state(components, not_components=not_components, **kwargs)
        if self.sync and ray_compat.wants_component(self, COMPONENT, components, not_components):
            state[COMPONENT] = self.sync.get_state()
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if self.sync and COMPONENT in state:
            self.sync.set_state(state[COMPONENT])

    def restore_from_path(self, path: Any, *, component: Any = None, **kwargs: Any) -> None:
        restores = self.sync and self.sync.restores
        super().restore_from_path(path, component=component, **kwargs)
        if self.sync and component is None and self.sync.restores == restores:
            # The first format kept this state in folders beside the runner's.
            self.sync.set_state(read_checkpoint_state(Path(path).parent))


def add_state_sync(config: Any) -> None:
    """Give `config` what carries its game's and callbacks' state."""
    if not config.enable_env_runner_and_connector_v2:
        return
    own = config.env_runner_cls
    if own is None or issubclass(GameEnvRunner, own):
        config.env_runner_cls = GameEnvRunner
    elif not issubclass(own, GameEnvRunner):
        config.env_runner_cls = type(own.__name__, (own, GameEnvRunner), {})
    callbacks = [own for own in force_list(config.callbacks_class) if own is not RLlibCallback]
    if GameStateSync not in callbacks:
        config.callbacks([*callbacks, GameStateSync])
