"""The training loop: gather a lesson, then learn from the pool of examples."""

import logging
from typing import Any

import numpy as np
from ray.rllib.algorithms import Algorithm
from ray.rllib.core.columns import Columns
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils import metrics as keys

from covey.callbacks.metrics import GAME_RESULTS
from covey.envs.halite.game import GROUP
from covey.envs.halite.kaggle import halite_of
from covey.envs.halite.symmetry import symmetries
from covey.policies.mapping import game_of_config
from covey.training.imitation.config import ImitationConfig
from covey.training.imitation.halite import Lesson, Pool, play_lesson

_logger = logging.getLogger(__name__)

_GAMES_A_LESSON = 4
_STEPS = (keys.ENV_RUNNER_RESULTS, keys.NUM_ENV_STEPS_SAMPLED_LIFETIME)


class Imitation(Algorithm):
    """The pool is not in checkpoints: a resumed run fills it again."""

    config: ImitationConfig

    @classmethod
    def get_default_config(cls) -> ImitationConfig:
        return ImitationConfig()

    def setup(self, config: ImitationConfig) -> None:
        super().setup(config)
        self._game = halite_of(game_of_config(self.config))
        self._symmetries = symmetries(self._game.options.size)
        self._library = self.config.library()
        self._figures: dict[str, float] = {}
        self._pool = Pool(self.config.pool_capacity)

    def training_step(self) -> None:
        config, steps = self.config, int(self.metrics.peek(_STEPS, default=0))
        # Seeded by the steps so far, so that a resumed run does not play the same games again.
        rng = np.random.default_rng(np.random.SeedSequence(config.seed, spawn_key=(steps,)))
        lesson = self._lesson(rng)
        self._pool.add(lesson.examples, rng)
        self._report(lesson)
        size = config.total_train_batch_size
        for _ in range(max(round(len(lesson.examples.returns) * config.replay_ratio / size), 1)):
            results = self.learner_group.update(
                batch=MultiAgentBatch({GROUP: self._minibatch(size, rng)}, size),
                timesteps={_STEPS[1]: steps},
            )
        self.metrics.aggregate(results, key=keys.LEARNER_RESULTS)
        self.env_runner_group.sync_weights(from_worker_or_learner_group=self.learner_group)

    def _lesson(self, rng: np.random.Generator) -> Lesson:
        config = self.config
        if self._library:
            known, lesson = len(self._library.skipped), self._library.lesson(rng)
            for cause in self._library.skipped[known:]:
                _logger.warning("skipping %s", cause)
            self._figures["replays_skipped"] = len(self._library.skipped)
            return lesson
        # An untrained student would fill the pool with games in which nothing is ever built.
        ready = self._pool.size and rng.random() < config.student_share
        student = self.env_runner.module[GROUP] if ready else None
        rivals = config.rivals[rng.integers(len(config.rivals))]
        lesson = play_lesson(
            self._game,
            config.teacher,
            rivals,
            student,
            _GAMES_A_LESSON,
            config.kept_share,
            float(config.gamma),
            rng,
        )
        if lesson.score is not None:
            self._figures[f"score_against_{rivals}"] = lesson.score
        return lesson

    def _minibatch(self, size: int, rng: np.random.Generator) -> Any:
        examples = self._pool.draw(size, rng)
        turn = self._symmetries[rng.integers(len(self._symmetries))]
        legal = turn.legal(examples.legal).reshape(size, -1).view(np.int8)
        return SampleBatch(
            {
                Columns.OBS: {"observation": turn.planes(examples.planes), "action_mask": legal},
                Columns.ACTIONS: turn.actions(examples.actions),
                Columns.VALUE_TARGETS: examples.returns,
            }
        )

    def _report(self, lesson: Lesson) -> None:
        """Under the keys that a runner would use."""
        turns = len(lesson.examples.returns)
        self.metrics.log_value(_STEPS, lesson.steps, reduce="lifetime_sum")
        taught = (keys.ENV_RUNNER_RESULTS, keys.NUM_MODULE_STEPS_SAMPLED_LIFETIME, GROUP)
        self.metrics.log_value(taught, turns, reduce="lifetime_sum")
        self.metrics.log_dict(self._figures, key=(keys.ENV_RUNNER_RESULTS, GAME_RESULTS), window=1)
