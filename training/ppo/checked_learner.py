"""PPO's Learner, which stops at advantages that are not finite.

One spoils a whole batch's, and RLlib would set every gradient to zero and go on.
"""

from collections.abc import Mapping
from typing import Any

from ray.rllib.core.columns import Columns

from covey.core import ray_compat
from covey.core.finite import is_finite, refuse_bad_inputs
from covey.policies.networks.central_critic import GLOBAL_STATE
from covey.training.ppo import peers
from covey.training.restoring import RestoringPPOLearner


class CheckedPPOLearner(ray_compat.BatchHook, RestoringPPOLearner):
    def check_batch(self, batch: Any) -> None:
        errors = []
        try:
            for columns in batch.policy_batches.values():
                check_advantages(columns.get(Columns.ADVANTAGES, ()), columns)
        except ValueError as error:
            errors.append(error)
        # Each Learner has other episodes, and the rest would wait for one that stopped alone.
        for found in peers.gathered(errors) if self.distributed else [errors]:
            if found:
                raise found[0]


def check_advantages(advantages: Any, columns: Mapping[str, Any]) -> None:
    if not is_finite(advantages):
        refuse_bad_inputs(
            *(columns.get(n, ()) for n in (Columns.OBS, Columns.REWARDS, GLOBAL_STATE))
        )
        raise ValueError(
            "the critic's values are not finite; lower the learning rate, or scale the rewards down"
        )
