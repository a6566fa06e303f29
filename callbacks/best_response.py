"""Letting a seated opponent study the learner between iterations."""

from typing import Any

from ray.rllib.callbacks.callbacks import RLlibCallback

from covey.policies.mapping import agents_by_policy, game_of_config
from covey.policies.mcts_module import MCTSModule
from covey.policies.network_bot import NetworkBot

STUDY_RESULTS = "study"
#: A little chance shows up the places where the best action only just wins.
TEMPERATURE = 0.15


class BestResponseCallback(RLlibCallback):
    """After each iteration, shows the opponent's Experience how the networks play.

    What it finds goes to all runners, and its figures into the results under "study".
    """

    def on_algorithm_init(self, *, algorithm: Any, **kwargs: Any) -> None:
        game, modules = game_of_config(algorithm.config), algorithm.env_runner.module
        self._bots: list[Any] = []
        for policy, agents in agents_by_policy(algorithm.config, game).items():
            seats = [game.full.agents.index(agent) for agent in agents]
            if isinstance(modules[policy], MCTSModule):
                self._bots += modules[policy].bots(seats, None, TEMPERATURE)
            else:
                self._bots.append(NetworkBot(game.full, seats, modules[policy], TEMPERATURE))

    def on_train_result(self, *, algorithm: Any, result: dict[str, Any], **kwargs: Any) -> None:
        experience = algorithm.env_runner._env_to_module.connectors[0].experience
        result[STUDY_RESULTS] = experience.study(self._bots)
        algorithm.env_runner_group.sync_env_runner_states(config=algorithm.config)
