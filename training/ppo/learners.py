"""RLlib's LearnerGroup, for rollouts."""

from typing import Any

import ray
from ray.rllib.core.learner.learner_group import LearnerGroup
from ray.rllib.core.learner.training_data import TrainingData

from covey.training.rollouts.buffer import Rollout


def takes_rollouts(config: Any) -> bool:
    """Whether the config's runners step worlds as arrays."""
    return getattr(config.env_runner_cls, "one_env", False)


class _WholeBatch(TrainingData):
    """RLlib would cut it by env steps, and drop each policy that is missing from some part."""

    def shard(self, num_shards: int, len_lookback_buffer: int | None = None) -> list[TrainingData]:
        stored = ray.put(self.episodes)  # once for each node
        return [TrainingData(episodes_refs=[stored]) for _ in range(num_shards)]


class RolloutLearnerGroup(LearnerGroup):
    """Gives each Learner the whole batch, and tells the runners when they may sample ahead."""

    #: The algorithm's `SampleAhead`, if it has one.
    sampler: Any = None

    def update(self, **request: Any) -> Any:
        given = request.get("training_data") or TrainingData()
        if given.episodes_refs or request.get("episodes_refs"):
            given = TrainingData(episodes_refs=request.pop("episodes_refs", given.episodes_refs))
            given.solve_refs()
            request["training_data"] = given
        rollouts = request.get("episodes") or given.episodes
        if rollouts and isinstance(rollouts[0], Rollout):
            request |= {"training_data": _WholeBatch(episodes=rollouts)}
            if self.sampler is not None:
                self.sampler.start()
        return super().update(**request)

    # After each of these, a batch that was sampled ahead is of policies that are gone.

    def set_state(self, state: dict[str, Any]) -> None:
        self._discard()
        super().set_state(state)

    def restore_from_path(self, *path: Any, **options: Any) -> None:
        self._discard()
        super().restore_from_path(*path, **options)

    def add_module(self, **arguments: Any) -> Any:
        self._discard()
        return super().add_module(**arguments)

    def remove_module(self, *module_id: Any, **options: Any) -> Any:
        self._discard()
        return super().remove_module(*module_id, **options)

    def _discard(self) -> None:
        if self.sampler is not None:
            self.sampler.discard()
