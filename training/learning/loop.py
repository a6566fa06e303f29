"""The training step of every algorithm on the sampler: collect, learn, and send the weights."""

from typing import Any

from ray.rllib.algorithms import Algorithm
from ray.rllib.utils import metrics as keys

from covey.core import ray_compat
from covey.training.sampling.step import Rollout
from covey.training.sampling.workers import Workers

SAMPLED = keys.ENV_RUNNER_RESULTS, keys.NUM_ENV_STEPS_SAMPLED_LIFETIME
_TRAINED = keys.LEARNER_RESULTS, keys.ALL_MODULES, keys.NUM_MODULE_STEPS_TRAINED_LIFETIME


class TrainingLoop:
    """Learns from each batch once, for `num_epochs`. One with a replay buffer overrides `learn`."""

    #: Its key in a checkpoint, if it has a state.
    name = "loop"

    def __init__(self, algorithm: Any) -> None:
        self.algorithm, self.metrics = algorithm, algorithm.metrics
        self.workers, self._updated = Workers(algorithm), set[str]()

    @property
    def config(self) -> Any:
        return self.algorithm.config

    def collect(self) -> list[Rollout]:
        return self.workers.collect()

    def learn(self, rollouts: list[Rollout]) -> None:
        """Call `update` any number of times."""
        config = self.config
        self.update(
            rollouts, config.minibatch_size, config.num_epochs, config.shuffle_batch_per_epoch
        )

    def get_state(self) -> dict[str, Any]:
        return {}

    def set_state(self, state: dict[str, Any]) -> None:
        """Take up what `get_state` gave."""

    def step(self) -> None:
        with self.metrics.log_time((keys.TIMERS, keys.ENV_RUNNER_SAMPLING_TIMER)):
            rollouts = self.collect()
        if rollouts:
            with self.metrics.log_time((keys.TIMERS, keys.LEARNER_UPDATE_TIMER)):
                self.learn(rollouts)
        policies, self._updated = sorted(self._updated - {keys.ALL_MODULES}), set()
        if policies:
            with self.metrics.log_time((keys.TIMERS, keys.SYNCH_WORKER_WEIGHTS_TIMER)):
                self.workers.send_weights(policies)

    def update(
        self, rollouts: list[Rollout], size: int | None, epochs: int = 1, shuffle: bool = False
    ) -> None:
        """Have the Learners go through `rollouts` in minibatches of `size` steps."""
        results = self.algorithm.learner_group.update(
            episodes=rollouts,
            timesteps={key[-1]: self.metrics.peek(key, default=0) for key in (SAMPLED, _TRAINED)},
            minibatch_size=size,
            num_epochs=epochs,
            shuffle_batch_per_epoch=shuffle,
        )
        self.metrics.aggregate(results, key=keys.LEARNER_RESULTS)
        self._updated |= results[0].keys()


class LoopAlgorithm(Algorithm):
    """An RLlib Algorithm that runs the loop of its config's recipe."""

    loop: Any = None

    def setup(self, config: Any) -> None:
        super().setup(config)
        self.loop = self.config.recipe.loop(self)

    def training_step(self) -> None:
        self.loop.step()

    def cleanup(self) -> None:
        super().cleanup()
        if self.loop is not None:
            self.loop.workers.close()

    def get_state(
        self, components: Any = None, *, not_components: Any = None, **kwargs: Any
    ) -> dict[str, Any]:
        state = super().get_state(components, not_components=not_components, **kwargs)
        if ray_compat.wants_component(self, self.loop.name, components, not_components):
            state[self.loop.name] = self.loop.get_state()
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if own := state.get(self.loop.name):
            self.loop.set_state(own)
