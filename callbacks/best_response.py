"""Letting a seated opponent study the learner between iterations."""

from typing import Any

from ray.rllib.callbacks.callbacks import RLlibCallback

from covey.callbacks.sync import sync_of
from covey.policies.mapping import agents_by_policy
from covey.policies.trained_bots import module_bots

STUDY_RESULTS = "study"
#: A little chance shows up the places where the best action only just wins.
_STYLE = {"search": False, "temperature": 0.15}


class BestResponseCallback(RLlibCallback):
    """After each iteration, shows the opponent's Experience how the networks play.

    What it finds goes to all runners, and its figures into the results under "study".
    """

    def on_algorithm_init(self, *, algorithm: Any, **kwargs: Any) -> None:
        sync_of(algorithm)

    def on_train_result(self, *, algorithm: Any, result: dict[str, Any], **kwargs: Any) -> None:
        sync: Any = sync_of(algorithm)
        sync.merge_once()
        runner, bots = algorithm.env_runner, []
        full = runner.game.full
        for policy, agents in agents_by_policy(algorithm.config, runner.game).items():
            seats = [full.agents.index(agent) for agent in agents]
            bots += module_bots(runner.module[policy], full, seats, _STYLE)
        result[STUDY_RESULTS] = sync.game.experience.study(bots)
        sync.send()
