"""What the callbacks that steer a training run share."""

import copy
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.utils import force_list
from ray.rllib.utils.checkpoints import Checkpointable

from covey.core.game import Game
from covey.core.jit import Array
from covey.core.options import Options, validate
from covey.evaluation.matches import Bounds
from covey.policies.mapping import game_of_config, searches
from covey.policies.snapshots import Networks
from covey.policies.trained_bots import PlayerSettings

STATE_VERSION = 1


class CallbackSettings(Options):
    """For the games that a callback plays itself."""

    player: dict[str, Any] = Field(default_factory=dict)
    max_moves: int | None = Field(None, ge=1)


class StatefulCallback(RLlibCallback):
    """An instance goes into `config.callbacks`. RLlib calls it, and gets a copy to work with.

    The algorithm's copy does the work, and what it knows is a folder of each checkpoint.
    """

    #: Its key in the results, and its folder in a checkpoint.
    name: ClassVar[str]
    Settings: ClassVar[type[CallbackSettings]]
    _met = False  # on a runner: whether the algorithm's copy has been in touch

    def __init__(self, **settings: Any) -> None:
        self.settings: Any = validate(self.Settings, settings, f"{type(self).__name__} setting")

    def __call__(self) -> Self:
        return copy.copy(self)

    def __deepcopy__(self, memo: Any) -> Self:
        return copy.copy(self)  # Tune copies the config, with the settings, for every result

    def __repr__(self) -> str:
        return type(self).__name__

    def check(self, config: Any, game: Game[Any]) -> None:
        """Refuse what would fail later. `configure` calls it, and so does the algorithm."""
        given = validate(PlayerSettings, self.settings.player, "player setting").given()
        if given.keys() - {"temperature"} and not searches(config):
            raise ValueError(f"only a search takes the player settings {given}; use temperature")

    def start(self) -> None:
        """Set up a new run."""

    def share(self) -> None:
        """Tell the runners all that they need."""

    def after_iteration(self, result: dict[str, Any]) -> None:
        """Do what is due, and add figures to `result`."""

    def get_state(self) -> dict[str, Any]:
        return {}

    def set_state(self, state: dict[str, Any]) -> None:
        """Take up what `get_state` gave."""

    def on_algorithm_init(self, *, algorithm: Any, **kwargs: Any) -> None:
        self.algorithm, self.game = algorithm, game_of_config(algorithm.config)
        self.check(algorithm.config, self.game)
        self.networks = Networks(algorithm.env_runner, self.game)
        self.rng = np.random.default_rng(algorithm.config.seed)
        add_component(algorithm, self.name, _Memory(self))
        self.start()
        self._brief_new_runners()

    def on_env_runners_recreated(self, **kwargs: Any) -> None:
        self._brief_new_runners()

    def on_train_result(self, *, result: dict[str, Any], **kwargs: Any) -> None:
        self._brief_new_runners()  # RLlib misses a restart that falls between two of its calls
        self.after_iteration(result)

    def _brief_new_runners(self) -> None:
        if any(self.on_runners(StatefulCallback._is_new)):
            self.share()

    def _is_new(self) -> bool:
        new, self._met = not self._met, True
        return new

    def on_runners(self, call: Callable[[Any], Any]) -> list[Any]:
        """Call each training runner's own copy of this callback."""
        name = self.name

        def on_runner(runner: Any) -> Any:
            return call(next(c for c in runner._callbacks if getattr(c, "name", "") == name))

        group = self.algorithm.env_runner_group
        samples_here = group.local_env_runner.env is not None
        return group.foreach_env_runner(on_runner, local_env_runner=samples_here)

    def is_due(self, every: int) -> bool:
        return self.algorithm.iteration % every == 0

    def weights(self) -> dict[str, Any]:
        """A copy of the learner's, which nothing can write to."""
        return self.networks.frozen(self.algorithm.learner_group.get_weights())

    def new_seeds(self, count: int) -> Array:
        return self.rng.integers(2**63, size=count).astype(np.uint64)

    def bounds(self) -> Bounds:
        """For its own games: as in self-play, unless its settings say otherwise."""
        config, given = self.algorithm.config, self.settings.given()
        usual = {name: getattr(config, name, value) for name, value in Bounds()._asdict().items()}
        return Bounds(**{name: given.get(name, value) for name, value in usual.items()})


def check_callbacks(config: Any) -> None:
    coaches = [c for c in force_list(config.callbacks_class) if isinstance(c, StatefulCallback)]
    for coach in coaches:
        if [other.name for other in coaches].count(coach.name) > 1:
            raise ValueError(f"the config has {coach} twice; keep one")
        coach.check(config, game_of_config(config))


def swap_games(env: Any, change: Callable[[Game[Any]], Game[Any]]) -> None:
    """Give all of a runner's environments one game with the same agents and spaces."""
    game = change(env.envs[0].unwrapped.game)
    for face in env.envs:
        face.unwrapped.swap_game(game)


def add_component(algorithm: Any, name: str, component: Checkpointable) -> None:
    """Make `component` part of an algorithm's state. RLlib gives callbacks no hook for saving."""
    components = algorithm.get_checkpointable_components
    get_state, set_state = algorithm.get_state, algorithm.set_state

    def get_more(components: Any = None, *, not_components: Any = None, **kwargs: Any) -> Any:
        state = get_state(components, not_components=not_components, **kwargs)
        wanted = algorithm._check_component(name, components, not_components)
        return state | {name: component.get_state()} if wanted else state

    def set_more(state: dict[str, Any]) -> None:
        set_state(state)
        if name in state:
            component.set_state(state[name])

    algorithm.get_checkpointable_components = lambda: [*components(), (name, component)]
    algorithm.get_state, algorithm.set_state = get_more, set_more


class _Memory(Checkpointable):
    def __init__(self, coach: StatefulCallback) -> None:
        self._coach = coach

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        coach = self._coach
        return {"version": STATE_VERSION, "rng": coach.rng.bit_generator.state} | coach.get_state()

    def set_state(self, state: dict[str, Any]) -> None:
        self._coach.rng.bit_generator.state = state["rng"]
        self._coach.set_state(state)
        self._coach.share()

    def get_ctor_args_and_kwargs(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (None,), {}
