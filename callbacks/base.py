"""What the callbacks share that change a run's games, and are part of its checkpoints."""

import copy
import zlib
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field
from ray.rllib.callbacks.callbacks import RLlibCallback

from covey.callbacks.sync import GameStateSync, sync_of
from covey.core.bots import Bot
from covey.core.game import Game
from covey.core.jit import Array
from covey.core.options import Options, validate
from covey.envs.external.teams import require_teams
from covey.envs.wrappers.wrapper_states import get_wrapper_states, set_wrapper_states, usable_states
from covey.evaluation.matches import Bounds, one_team, play
from covey.policies.mapping import game_of_config, has_custom_connector, searches
from covey.policies.snapshots import PolicyWeights, Snapshots
from covey.policies.trained_bots import PlayerSettings

STATE_VERSION = 2


class CallbackSettings(Options):
    """For the games that a callback plays itself."""

    player: dict[str, Any] = Field(default_factory=dict)
    max_moves: int | None = Field(None, ge=1)


class StatefulCallback(RLlibCallback):
    """An instance goes into `config.callbacks`. RLlib calls it, and gets a copy to work with.

    The algorithm's copy does the work, and its `get_state` is part of each checkpoint.
    """

    is_stateful = True
    Settings: ClassVar[type[CallbackSettings]]
    #: Its key in the results and in a checkpoint.
    name: ClassVar[str]
    #: Lower numbers wrap the game first.
    order: ClassVar[int] = 0

    def __init__(self, **settings: Any) -> None:
        self.settings: Any = validate(self.Settings, settings, f"{type(self).__name__} setting")

    def __call__(self) -> Self:
        return copy.copy(self)

    def __deepcopy__(self, memo: Any) -> Self:
        return copy.copy(self)  # Tune copies the config, with the settings, for every result

    def __repr__(self) -> str:
        return type(self).__name__

    # What a subclass fills in

    def check(self, config: Any, game: Game[Any]) -> None:
        require_teams(game)
        given = validate(PlayerSettings, self.settings.player, "player setting").given()
        if given.keys() - {"temperature"} and not searches(config):
            raise ValueError(f"only a search takes the player settings {given}; use temperature")
        for setting in ("env_to_module_connector", "module_to_env_connector"):
            if has_custom_connector(config, setting):
                raise ValueError(
                    f"{self} would play the networks without their {setting}; change observations "
                    "and actions in a GameWrapper"
                )

    def wrap(self, game: Game[Any]) -> Game[Any]:
        """In a training runner: the game to play in place of `game`."""
        return game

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

    # Its life in the algorithm

    def on_algorithm_init(self, *, algorithm: Any, **kwargs: Any) -> None:
        sync_of(algorithm)

    def attach(self, sync: GameStateSync) -> None:
        self._sync, self.algorithm = sync, sync.algorithm
        self.game = game_of_config(self.algorithm.config)
        self.networks = Snapshots(self.algorithm.env_runner, self.game)
        # A stream of its own: the bare seed's also gives a runner's training episodes.
        stream = (zlib.crc32(self.name.encode()),)
        seeds = np.random.SeedSequence(self.algorithm.config.seed, spawn_key=stream)
        self.rng = np.random.default_rng(seeds)
        # One move now finds a network or a player setting that would fail at the first contest.
        bots = one_team(self.game, self.bots(self.weights(), self.game))
        play(self.game, bots, np.zeros(1, np.uint64), Bounds(max_moves=1))
        self.start()

    def on_train_result(self, *, result: dict[str, Any], **kwargs: Any) -> None:
        self._sync.merge_once()
        self.after_iteration(result)

    def save(self) -> dict[str, Any]:
        return {"version": STATE_VERSION, "rng": self.rng.bit_generator.state} | self.get_state()

    def restore(self, state: dict[str, Any] | None) -> None:
        """None is a checkpoint of a run without this callback."""
        if state is None:
            self.start()
        else:
            self.rng.bit_generator.state = state["rng"]
            self.set_state(state)

    # For its work

    def on_runners(self, call: Callable[[Any, Any], Any]) -> list[Any]:
        """Call with each sampling runner's own copy of this callback, and that runner."""
        name = self.name
        return self._sync.on_runners(lambda runner: call(runner.stateful_callbacks[name], runner))

    def is_due(self, every: int) -> bool:
        return self.algorithm.iteration % every == 0

    def weights(self) -> PolicyWeights:
        """A copy of the learner's, which nothing can write to."""
        return self.networks.frozen(self.algorithm.learner_group.get_weights())

    def bots(self, weights: PolicyWeights, game: Game[Any]) -> list[Bot]:
        """The learner's networks with `weights`, in every open seat of `game`."""
        return self.networks.player(weights, self.settings.player).bots(game)

    def up_to_date(self, game: Game[Any]) -> Game[Any]:
        """`game` as it is scored, with all that training's wrappers and opponents now hold."""
        game = game.for_evaluation()
        set_wrapper_states(
            game,
            usable_states(game, get_wrapper_states(self._sync.game), self._sync.game.fingerprint),
        )
        return game

    def new_seeds(self, count: int) -> Array:
        return self.rng.integers(2**63, size=count).astype(np.uint64)

    def bounds(self) -> Bounds:
        """For its own games: as in self-play, where it has such a setting and that is not given."""
        config, given = self.algorithm.config, self.settings.given()
        usual = {
            name: getattr(config, name, value)
            for name, value in Bounds()._asdict().items()
            if name in self.Settings.model_fields
        }
        return Bounds(**{name: given.get(name, value) for name, value in usual.items()})
