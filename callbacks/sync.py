"""Keeps what a game's wrappers and the stateful callbacks hold, across runners and checkpoints."""

import functools
import pkgutil
from collections.abc import Callable, Iterable
from typing import Any

from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.utils import force_list

from covey.core.game import Game
from covey.core.wrapper import GameWrapper
from covey.envs.wrappers.sampling import SamplingWrapper
from covey.envs.wrappers.task_sampling import tasks_of
from covey.envs.wrappers.wrapper_states import (
    get_wrapper_states,
    holders,
    merge_wrapper_states,
    set_wrapper_states,
    usable_states,
)
from covey.policies.checkpoint_state import VERSION, checked_version
from covey.policies.mapping import game_of_config, names_a_game

#: For a config that never saw `configure`. By name, since `training` imports this package.
_ADD_RUNNER = "covey.training.sampling.game_runner:add_state_sync"


class GameStateSync(RLlibCallback):
    """After each iteration, merges what the runners' games hold, and sends the result back.

    Each sending is a round. A runner that cannot name the last one has restarted: what it holds is
    left out, and every callback shares its state again. The local runner carries `get_state` in its
    own state, which puts it in checkpoints, where RLlib gives callbacks no place.
    """

    algorithm: Any = None
    #: How often it has been restored.
    restores = 0
    _in_use = False

    def on_algorithm_init(self, *, algorithm: Any, **kwargs: Any) -> None:
        sync_of(algorithm)

    def attach(self, algorithm: Any, game: Game[Any]) -> None:
        #: A copy of the game that never plays, so it holds what was last sent out.
        self.algorithm, self.game = algorithm, game
        self._callbacks = stateful_callbacks(algorithm.callbacks)
        self._round, self._merged_at, self._in_use = 0, None, True
        algorithm.env_runner.sync = self
        for callback in self._callbacks.values():
            callback.attach(self)
        self.send(with_callbacks=True)

    def on_train_result(self, **kwargs: Any) -> None:
        self.merge_once()

    def on_env_runners_recreated(self, *, is_evaluation: bool, **kwargs: Any) -> None:
        if self._in_use and not is_evaluation:
            self._merge()

    def on_evaluate_start(self, **kwargs: Any) -> None:
        """Evaluation starts from training's state, and adds nothing to it."""
        if not self._in_use:
            return
        algorithm = self.algorithm
        group = algorithm.eval_env_runner_group
        if group is None and isinstance(algorithm.env_runner.game, SamplingWrapper):
            raise ValueError(
                "the training runner plays a pool or a curriculum, not the configured game; set "
                "evaluation_interval or evaluation_num_env_runners before evaluate()"
            )
        if holders(self.game) and not algorithm.config.evaluation_parallel_to_training:
            self._merge()
        if holders(self.game) and group is not None:
            states, fingerprint = get_wrapper_states(self.game), self.game.fingerprint
            group.foreach_env_runner(functools.partial(_evaluate_with, states, fingerprint))

    def on_evaluate_end(self, **kwargs: Any) -> None:
        if self._in_use and self.algorithm.eval_env_runner_group is None:
            self.send()  # the training runner did the evaluation

    def merge_once(self) -> None:
        """For this iteration. A callback that comes earlier in the list calls it first."""
        if self._in_use and self._merged_at != self.algorithm.iteration:
            self._merged_at = self.algorithm.iteration
            self._merge()

    def _merge(self) -> None:
        round_ = self._round
        reports = self.on_runners(lambda runner: runner.report_wrapper_states(round_))
        merge_wrapper_states(self.game, [states for report in reports for states in report or ()])
        self.send(with_callbacks=None in reports)

    def send(self, with_callbacks: bool = False) -> None:
        """Give every training runner the state of `game`."""
        self._round += 1
        states, round_ = get_wrapper_states(self.game), self._round
        group = self.algorithm.env_runner_group
        group.foreach_env_runner(lambda runner: runner.set_wrapper_states(states, round_))
        for callback in self._callbacks.values() if with_callbacks else ():
            callback.share()

    def on_runners(self, call: Callable[[Any], Any]) -> list[Any]:
        """Call each runner that samples for training."""
        group = self.algorithm.env_runner_group
        return group.foreach_env_runner(call, local_env_runner=not group.num_remote_env_runners())

    def get_state(self) -> dict[str, Any]:
        callbacks = {name: callback.save() for name, callback in self._callbacks.items()}
        return {"version": VERSION, "game": get_wrapper_states(self.game), "callbacks": callbacks}

    def set_state(self, state: dict[str, Any]) -> None:
        set_wrapper_states(self.game, checked_version(state)["game"])
        for name, callback in self._callbacks.items():
            callback.restore(state["callbacks"].get(name))
        self.restores, self._merged_at = self.restores + 1, None
        self.send(with_callbacks=True)


def _evaluate_with(states: dict[str, Any], fingerprint: str, runner: Any) -> None:
    if runner.game is not None:
        runner.set_wrapper_states(usable_states(runner.game, states, fingerprint), 0)


def stateful_callbacks(callbacks: Iterable[Any]) -> dict[str, Any]:
    """The StatefulCallbacks among `callbacks` by name, in the order in which they wrap a game."""
    found: dict[str, Any] = {}
    stateful = (own for own in callbacks if getattr(own, "is_stateful", False))
    for own in sorted(stateful, key=lambda callback: callback.order):
        if own.name in found:
            raise ValueError(f"the config has {own} twice; keep one")
        found[own.name] = own
    return found


def check_callbacks(config: Any) -> None:
    """Refuse here what a runner or a callback would refuse later."""
    if (callbacks := stateful_callbacks(force_list(config.callbacks_class))) or names_a_game(
        config
    ):
        game = game_of_config(config)
        if callbacks or holders(game):
            _check(config, game, callbacks)


def _check(config: Any, game: Game[Any], callbacks: dict[str, Any]) -> None:
    if not config.create_local_env_runner:
        raise ValueError(
            "checkpoints keep the state of covey's callbacks and wrappers in the local runner; "
            "keep create_local_env_runner"
        )
    played = game
    for callback in callbacks.values():
        callback.check(config, game)
        played = callback().wrap(played)
    for name, holder in holders(game).items():
        merges = type(holder).merge_states is not GameWrapper.merge_states
        if not merges and (config.num_env_runners > 1 or len(tasks_of(played)) > 1):
            raise ValueError(
                f"{name} has get_state, and each runner and task has a copy of it; add merge_states"
            )


def sync_of(algorithm: Any) -> GameStateSync | None:
    """The algorithm's own, at work. None if its game and its callbacks hold nothing."""
    sync = next((own for own in algorithm.callbacks if isinstance(own, GameStateSync)), None)
    if sync is None:  # the config was stored by an earlier covey, or never saw `configure`
        algorithm.callbacks.append(sync := GameStateSync())
    if sync.algorithm is None:
        sync.algorithm, config = algorithm, algorithm.config
        callbacks = stateful_callbacks(algorithm.callbacks)
        game = game_of_config(config) if callbacks or names_a_game(config) else None
        if game is None or not (callbacks or holders(game)):
            return None
        _check(config, game, callbacks)
        if not hasattr(algorithm.env_runner, "stateful_callbacks"):
            algorithm.cleanup()
            pkgutil.resolve_name(_ADD_RUNNER)(config := config.copy(copy_frozen=False))
            config.freeze()
            algorithm.config = config
            algorithm.setup(config)
            return sync_of(algorithm)
        sync.attach(algorithm, game_of_config(config))
    return sync if sync._in_use else None
