"""Playing the learner against the player that it is to exploit, under the game's real options."""

import math
from typing import Any

from pydantic import Field
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS, NUM_MODULE_STEPS_SAMPLED_LIFETIME

from covey.callbacks.base import CallbackSettings, StatefulCallback
from covey.evaluation.target import Target
from covey.policies.spec import PlayerSpec

#: The learner's decisions between two validations, for each one that the first of them cost.
#: One in training is several times dearer, so validation takes about an eighth of the time.
_TRAINING_STEPS = 2


class ValidationSettings(CallbackSettings):
    target: Target
    games: int = Field(ge=1)


class Validation(StatefulCallback):
    """Its results have the latest mean `lead`, which is also under `fresh` if it is new."""

    name, Settings = "validation", ValidationSettings

    def start(self) -> None:
        # Always the same ones, so that two networks differ by little but their play.
        self._seeds = self.new_seeds(self.settings.games)
        self._due, self._lead = 0.0, math.nan

    def after_iteration(self, result: dict[str, Any]) -> None:
        steps = sum(result[ENV_RUNNER_RESULTS].get(NUM_MODULE_STEPS_SAMPLED_LIFETIME, {}).values())
        if fresh := steps >= self._due:
            learner = PlayerSpec(self.networks.export(self.weights()), self.settings.player)
            leads, work = self.settings.target.leads_of(learner, self._seeds)
            self._due, self._lead = steps + _TRAINING_STEPS * work, float(leads.mean())
        result[self.name] = {"lead": self._lead, "fresh": self._lead if fresh else math.nan}

    def get_state(self) -> dict[str, Any]:
        return {"seeds": self._seeds, "due": self._due, "lead": self._lead}

    def set_state(self, state: dict[str, Any]) -> None:
        self._seeds, self._due, self._lead = state["seeds"], state["due"], state["lead"]
