"""The training loop: runners play by search while the learner trains on what they played before."""

import copy
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from ray.rllib.algorithms import Algorithm
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils import metrics as keys

from covey.core.game import ACTING
from covey.core.jit import Array
from covey.core.state_ops import take_rows
from covey.policies.networks.inputs import to_tensors
from covey.policies.search.models import RulesModel
from covey.training.mcts.config import MCTSConfig
from covey.training.mcts.replay import Replay
from covey.training.mcts.runner import POLICY
from covey.training.mcts.self_play import sharpened

_OWN_STATE = "mcts"
_MINIBATCHES_AT_ONCE = 16  # bounds the memory of observations waiting to be learned from


class MCTS(Algorithm):
    config: MCTSConfig

    @classmethod
    def get_default_config(cls) -> MCTSConfig:
        return MCTSConfig()

    def setup(self, config: MCTSConfig) -> None:
        super().setup(config)
        if self.env_runner is None:
            raise ValueError(
                "MCTS makes its targets on the local runner; keep create_local_env_runner"
            )
        self._module = self.env_runner.module[POLICY]
        self._target = copy.deepcopy(self._module.predictor)
        self.replay = Replay(self._module.game, self.config.replay_capacity, self._target.by_mover)
        self._rng = np.random.default_rng(self.config.seed)
        self._owed = 0.0  # minibatches that the steps sampled so far call for
        self._since_target = 0

    def training_step(self) -> None:
        group = self.env_runner_group
        if group.num_remote_env_runners():
            with ThreadPoolExecutor(1) as pool:
                sampling = pool.submit(group.foreach_env_runner, _sample, local_env_runner=False)
                self._learn()
                results = sampling.result()
        else:
            results = [_sample(self.env_runner)]
        for result in results:
            if isinstance(result, Exception):
                raise result
        self.metrics.aggregate([metrics for _, metrics in results], key=keys.ENV_RUNNER_RESULTS)
        for played in (played for batch, _ in results for played in batch):
            if played.steps is not None:
                self.replay.add(played.steps)
                moves = np.count_nonzero(played.steps.left)
                self._owed += moves * self.config.replay_ratio / self.config.total_train_batch_size
        if not group.num_remote_env_runners():
            self._learn()
        group.sync_weights(from_worker_or_learner_group=self.learner_group, inference_only=True)
        self.metrics.log_value("replay_size", self.replay.size, window=1)

    def _learn(self) -> None:
        config, size = self.config, self.config.total_train_batch_size
        unroll = config.unroll_steps if config.search_model == "learned" else 0
        sampled = (keys.ENV_RUNNER_RESULTS, keys.NUM_ENV_STEPS_SAMPLED_LIFETIME)
        target = RulesModel(self.replay.game, self._target)
        while count := min(int(self._owed), _MINIBATCHES_AT_ONCE):
            if self._since_target >= config.target_network_update_freq:
                self._target.load_state_dict(self._module.predictor.state_dict())
                self._since_target = 0
            rows = self.replay.draw(count * size, self._rng)
            stale = rows[self._rng.random(len(rows)) < config.reanalyze_share]
            self._reanalyze(np.unique(self.replay.unrolled(stale, unroll)[0]))
            columns = self.replay.batch(
                rows,
                unroll,
                config.n_step,
                config.gamma,
                lambda state: target.evaluate(state).value,
                self._rng,
            )
            results = self.learner_group.update(
                batch=MultiAgentBatch({POLICY: SampleBatch(columns)}, len(rows)),
                timesteps={sampled[1]: self.metrics.peek(sampled, default=0)},
                minibatch_size=size,
            )
            self.metrics.aggregate(results, key=keys.LEARNER_RESULTS)
            self._owed -= count
            self._since_target += count

    def _reanalyze(self, rows: Array) -> None:
        """Replace the stored policies at `rows` by a fresh search with the latest weights."""
        self.metrics.log_value("reanalyzed_steps", len(rows), reduce="sum")
        if not len(rows) or self.replay.steps is None:
            return
        module, game = self._module, self.replay.game
        state, policy = take_rows(self.replay.steps.state, rows), self.replay.steps.policy[rows]
        teams = [game.teams.index(team) for team in module.settings.teams]
        agents = np.flatnonzero(np.isin(game.team_of, teams))
        search = self.config.search_settings(explore=True).changed(reuse_subtree=False)
        for bot in module.bots(agents.tolist(), search, temperature=1.0, explore=True):
            rng = self._rng.integers(2**63, size=len(rows)).astype(np.uint64)
            asked, found = bot.decide((rng,), state, np.zeros(policy.shape[:3], np.int64))
            if found is not None:
                policy[np.ix_(asked, bot.agents)] = found.policy[:, bot.agents]
        policy[game.status(state) != ACTING] = 0
        self.replay.steps.policy[rows] = sharpened(policy, 1 / self.config.target_temperature)

    def get_state(
        self, components: Any = None, *, not_components: Any = None, **kwargs: Any
    ) -> dict[str, Any]:
        state = super().get_state(components, not_components=not_components, **kwargs)
        if self._check_component(_OWN_STATE, components, not_components):
            state[_OWN_STATE] = {
                "replay": self.replay.get_state(),
                "target": {k: v.cpu().numpy().copy() for k, v in self._target.state_dict().items()},
                "counters": (self._owed, self._since_target),
                "rng": self._rng.bit_generator.state,
            }
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if own := state.get(_OWN_STATE):
            self.replay.set_state(own["replay"])
            self._target.load_state_dict(to_tensors(own["target"]))
            self._owed, self._since_target = own["counters"]
            self._rng.bit_generator.state = own["rng"]


def _sample(runner: Any) -> Any:
    """An exception comes back as a value. RLlib would log it and try again for ever."""
    try:
        return runner.sample(), runner.get_metrics()
    except Exception as error:
        error.add_note(traceback.format_exc())
        return error
