"""RLlib's LearnerGroup, for rollouts."""

from typing import Any

import ray
from ray.rllib.core.learner.learner_group import LearnerGroup
from ray.rllib.core.learner.training_data import TrainingData

from covey.core import ray_compat
from covey.training.sampling.step import Rollout


def takes_rollouts(config: Any) -> bool:
    """Whether the config's runners step worlds as arrays."""
    return getattr(config.env_runner_cls, "one_env", False)


def rollouts_in(request: dict[str, Any]) -> list[Rollout]:
    """Among the arguments of an `update`, into which it fetches any episodes given by reference."""
    given = request.get("training_data") or TrainingData(
        episodes=request.get("episodes"), episodes_refs=request.get("episodes_refs")
    )
    if given.episodes_refs is not None:
        given.solve_refs()
        request["training_data"] = given
    return given.episodes if given.episodes and isinstance(given.episodes[0], Rollout) else []


class _WholeBatch(TrainingData):
    """RLlib would cut it by env steps, and drop each policy that is missing from some part."""

    def shard(self, num_shards: int, *more: Any, **options: Any) -> list[Any]:
        stored = ray.put(self.episodes)  # once for each node
        return [ray_compat.shard(TrainingData(episodes_refs=[stored]))] * num_shards


class RolloutLearnerGroup(LearnerGroup):
    """Gives each Learner the whole batch."""

    #: How often its policies were replaced. A batch that was sampled before is of no use.
    replacements = 0

    def update(self, **request: Any) -> Any:
        if rollouts := rollouts_in(request):
            request["training_data"] = _WholeBatch(episodes=rollouts)
        return super().update(**request)

    def set_state(self, state: dict[str, Any]) -> None:
        self.replacements += 1
        super().set_state(state)

    def restore_from_path(self, *path: Any, **options: Any) -> None:
        self.replacements += 1
        super().restore_from_path(*path, **options)

    def add_module(self, **arguments: Any) -> Any:
        self.replacements += 1
        return super().add_module(**arguments)

    def remove_module(self, *module_id: Any, **options: Any) -> Any:
        self.replacements += 1
        return super().remove_module(*module_id, **options)
