"""Each lesson goes into a pool of examples, from which the minibatches are drawn."""

import logging
from typing import Any

import numpy as np
from ray.rllib.core.columns import Columns
from ray.rllib.utils import metrics as keys

from covey.callbacks.metrics import GAME_RESULTS
from covey.core.state_ops import join_rows
from covey.training.algorithms.imitation.examples import ExamplePool
from covey.training.learning.loop import SAMPLED, TrainingLoop
from covey.training.sampling.step import Rollout

_MINIBATCHES_AT_ONCE = 16
_logger = logging.getLogger(__name__)


class PoolLoop(TrainingLoop):
    name = "imitation"

    def __init__(self, algorithm: Any) -> None:
        super().__init__(algorithm)
        (self._policy,), self._teacher = self.config.policies, self.config.build_teacher()
        self.pool = ExamplePool(self.config.pool_capacity)

    def _new_rng(self) -> np.random.Generator:
        """By the steps so far, so that a resumed run goes on as an unbroken one."""
        steps = int(self.metrics.peek(SAMPLED, default=0))
        return np.random.default_rng(np.random.SeedSequence(self.config.seed, spawn_key=(steps,)))

    def collect(self) -> list[Rollout]:
        if (library := self._teacher.library) is None:
            return super().collect()
        known, (examples, steps) = len(library.skipped), library.lesson(self._new_rng())
        for cause in library.skipped[known:]:
            _logger.warning("skipping %s", cause)
        runners, turns, log = keys.ENV_RUNNER_RESULTS, len(examples.returns), self.metrics.log_value
        log(SAMPLED, steps, reduce="lifetime_sum")
        log(
            (runners, keys.NUM_MODULE_STEPS_SAMPLED_LIFETIME, self._policy),
            turns,
            reduce="lifetime_sum",
        )
        log((runners, GAME_RESULTS, "replays_skipped"), len(library.skipped), window=1)
        return [Rollout({self._policy: examples}, steps, turns)]

    def learn(self, rollouts: list[Rollout]) -> None:
        new = join_rows([rollout.tables[self._policy] for rollout in rollouts])
        self.pool.add(new, rng := self._new_rng())
        self.metrics.log_value("pool_size", self.pool.size, window=1)
        size = self.config.total_train_batch_size
        count = max(round(len(new.returns) * self.config.replay_ratio / size), 1)
        for done in range(0, count, _MINIBATCHES_AT_ONCE):
            draws = range(min(count - done, _MINIBATCHES_AT_ONCE))
            drawn = join_rows([self._teacher.varied(self.pool.draw(size, rng), rng) for _ in draws])
            legal = drawn.legal.reshape(len(drawn.legal), -1).view(np.int8)
            table = {
                Columns.OBS: {"observation": drawn.planes, "action_mask": legal},
                Columns.ACTIONS: drawn.actions,
                Columns.VALUE_TARGETS: drawn.returns,
            }
            self.update([Rollout({self._policy: table}, size, size)], size)

    def get_state(self) -> dict[str, Any]:
        return {"pool": self.pool.get_state()}

    def set_state(self, state: dict[str, Any]) -> None:
        self.pool.set_state(state["pool"])
