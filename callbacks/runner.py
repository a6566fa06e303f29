"""The EnvRunner that covey's callbacks work through. covey's other runners derive from it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner

from covey.core import ray_compat
from covey.core.game import Game
from covey.envs.adapters.rllib import ADAPTER_OPTIONS, GameMultiAgentEnv
from covey.envs.wrappers.held_state import Held, get_held, set_held
from covey.envs.wrappers.task_sampling import tasks_of
from covey.policies.checkpoint_state import COMPONENT, read_checkpoint_state
from covey.policies.mapping import env_config_of, game_of_config

_BUILT = "built_game"


class Steering(RLlibCallback, ABC):
    """A callback that may change the game of each training runner, and is part of checkpoints."""

    #: Its key in the results and in a checkpoint.
    name: ClassVar[str]
    #: Lower numbers wrap the game first.
    order: ClassVar[int] = 0

    def wrap(self, game: Game[Any]) -> Game[Any]:
        """In a training runner: the game to play in place of `game`."""
        return game

    @abstractmethod
    def check(self, config: Any, game: Game[Any]) -> None:
        """Refuse what would fail later."""

    @abstractmethod
    def attach(self, sync: Any) -> None:
        """In the algorithm: take up work, under its `GameStateSync`."""

    @abstractmethod
    def share(self) -> None:
        """Tell the runners all that they need."""

    @abstractmethod
    def save(self) -> dict[str, Any]:
        """Its part of a checkpoint."""

    @abstractmethod
    def restore(self, state: dict[str, Any] | None) -> None:
        """Go on from what `save` gave. None is a checkpoint of a run without this callback."""


def steering(callbacks: Iterable[Any]) -> dict[str, Steering]:
    """Those among `callbacks` by name, in the order in which they wrap a game."""
    found: dict[str, Steering] = {}
    for own in sorted((c for c in callbacks if isinstance(c, Steering)), key=lambda c: c.order):
        if own.name in found:
            raise ValueError(f"the config has {own} twice; keep one")
        found[own.name] = own
    return found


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
    #: The samples and metrics of a batch that was collected before the algorithm asked for it.
    ahead: tuple[list[Any], dict[str, Any]] | None = None
    _metrics_due: dict[str, Any] | None = None
    _round: int | None = None

    def __init__(self, config: Any, **kwargs: Any) -> None:
        super().__init__(config, **kwargs)
        self._make_game()  # a local runner may have no environment
        for module in self.module.values() if self.one_env and self.module else ():
            module.eval()  # or RLlib would put every layer back in training mode after each step

    @property
    def steering(self) -> dict[str, Any]:
        """Its own copies of the callbacks that steer training. An evaluation runner has none."""
        return {} if self.config.in_evaluation else steering(ray_compat.callbacks_of(self))

    def _make_game(self) -> None:
        if self.game is None and (self.one_env or names_a_game(self.config)):
            self.game = game_of_config(self.config)
            for callback in self.steering.values():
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

    def sample(self, **request: Any) -> Any:
        if self.ahead is None or any(value is not None for value in request.values()):
            return super().sample(**request)
        (samples, self._metrics_due), self.ahead = self.ahead, None
        return samples

    def get_metrics(self) -> dict[str, Any]:
        due, self._metrics_due = self._metrics_due, None
        return super().get_metrics() if due is None else due

    def play_with(self, weights: Any) -> None:
        """Where training can learn from any player's games: play them with `weights`, by policy.

        None goes back to the learner's.
        """
        raise NotImplementedError

    def receive_held(self, held: Held, round_: int) -> None:
        """Give the wrappers of its game, and of each of its tasks, the state of a new round."""
        self._round = round_
        for game in () if self.game is None else tasks_of(self.game):
            set_held(game, held)

    def report_held(self, round_: int) -> list[Held] | None:
        """What they have made of it since. None if it missed that round, as after a restart."""
        return [get_held(game) for game in tasks_of(self.game)] if round_ == self._round else None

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


def names_a_game(config: Any) -> bool:
    """Whether covey builds the config's environment."""
    try:
        env_config_of(config)
    except ValueError:
        return False
    return True
