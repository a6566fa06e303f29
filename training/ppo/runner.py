"""An EnvRunner that steps many worlds at once, with no Python for each agent."""

from typing import Any, NamedTuple

import numpy as np
from ray.rllib.core.columns import Columns
from ray.rllib.utils import metrics as keys

from covey.core import ray_compat
from covey.core.game import ACTING, TERMINATED, TRUNCATED, Game
from covey.core.jit import Array
from covey.core.worlds import Worlds
from covey.policies.networks.inputs import (
    acting,
    into_unit_range,
    legal_of,
    module_input,
    require_finite,
    to_tensors,
)
from covey.policies.trained_bots import needs_state
from covey.training.ppo.learner import ArrayPPOLearner
from covey.training.rollouts.buffer import Rollout, RolloutBuffer
from covey.training.rollouts.episodes import RunningEpisodes, SampleStats
from covey.training.rollouts.results import CHOOSING, OBSERVING
from covey.training.rollouts.runner import WorldsRunner


class Lane(NamedTuple):
    """The agents of one group that one policy plays."""

    policy: str
    agents: Array
    buffer: RolloutBuffer


class Episodes(RunningEpisodes):
    """Running worlds, with what is needed to take up each agent's chain of decisions."""

    def __init__(self, worlds: Worlds, policy_of: list[str], count: int | None) -> None:
        super().__init__(worlds, count)
        game = worlds.game
        self.owed = np.zeros((worlds.count, len(game.agents)))
        members: dict[tuple[str, int], list[int]] = {}
        for agent, policy in enumerate(policy_of):
            members.setdefault((policy, game.group_of[agent]), []).append(agent)
        self.lanes = [
            Lane(policy, np.array(agents), RolloutBuffer(*self.owed.shape))
            for (policy, _), agents in members.items()
        ]


class ArrayEnvRunner(WorldsRunner):
    """`num_envs_per_env_runner` is the number of worlds. `sample` returns `Rollout`s."""

    @classmethod
    def check_settings(cls, config: Any) -> None:
        super().check_settings(config)
        if not issubclass(config.learner_class, ArrayPPOLearner):
            raise ValueError("with arrays=True, learner_class must derive from ArrayPPOLearner")

    @classmethod
    def check_config(cls, config: Any, game: Game[Any]) -> None:
        super().check_config(config, game)
        if not config.use_gae and config.lambda_ != 1:
            raise ValueError("use_gae=False means lambda_=1; leave one of them out")

    def begin(self, worlds: Worlds, count: int | None, explore: bool) -> Episodes:
        return Episodes(worlds, self.policy_of, count)

    def take(self, episodes: Episodes, env_steps: int, agent_steps: int) -> Rollout:
        self._cut(episodes, episodes.worlds.status() == ACTING)
        tables = [(lane.policy, lane.buffer.take()) for lane in episodes.lanes]
        filled = [(policy, table) for policy, table in tables if table is not None]
        for _, table in filled:
            version = ray_compat.weights_version(self)
            table[keys.WEIGHTS_SEQ_NO] = np.full(len(table["successors"]), version)
        return Rollout(filled, env_steps, agent_steps)

    def advance(self, episodes: Episodes, explore: bool, stats: SampleStats) -> None:
        game, worlds = self.game, episodes.worlds
        legal = worlds.legal()
        actions = game.blank_actions(worlds.count)
        for lane in episodes.lanes:
            rows, agents = acting(game, worlds.state, lane.agents)
            if not len(rows):
                continue
            if needs_state(module := self.module[lane.policy]):
                with stats.timed(keys.RLMODULE_INFERENCE_TIMER):
                    chosen = module.choose(game.full_state(worlds.state), rows, game.seats[agents])
            else:
                with stats.timed(*OBSERVING):
                    seen = self._observe(worlds, lane, legal, rows, agents)
                columns = self._decide(module, seen, explore, stats)
                lane.buffer.decide(rows, agents, columns, episodes.owed)
                chosen = columns[Columns.ACTIONS]
                chosen = into_unit_range(chosen) if game.continuous else chosen
            chosen = chosen.reshape(len(rows), -1)
            actions[rows, agents, : chosen.shape[1]] = chosen
        # As under RLlib's runner, a step in which no agent is asked is part of the one before.
        asked = worlds.status() == ACTING
        episodes.count_step(stats, asked.any(axis=1), asked)

        with stats.timed(keys.ENV_STEP_TIMER):
            rewards, ended = worlds.step(actions)
        episodes.owed += rewards
        status = worlds.status()
        for lane in episodes.lanes:
            dead = np.nonzero(lane.buffer.has_open() & (status == TERMINATED))
            lane.buffer.terminate(dead[0], dead[1], episodes.owed)
        self._cut(episodes, status == TRUNCATED)
        if len(ended):
            episodes.owed[ended] = 0
            episodes.end(stats, ended)

    def _cut(self, episodes: Episodes, which: Array) -> None:
        """Bootstrap the agents in `which` (W, A) from what they see now."""
        worlds = episodes.worlds
        for lane in episodes.lanes if which.any() else ():
            rows, agents = np.nonzero(lane.buffer.has_open() & which)
            if len(rows):
                seen = self._observe(worlds, lane, worlds.legal(), rows, agents)
                lane.buffer.cut(rows, agents, seen, episodes.owed)

    def _observe(self, worlds: Worlds, lane: Lane, legal: Array, rows: Array, agents: Array) -> Any:
        views = self.game.observe(worlds.state, rows, agents)
        masks = legal_of(self.game, legal, rows, agents)
        return module_input(self.module[lane.policy], views, masks)

    def _decide(self, module: Any, seen: Any, explore: bool, stats: SampleStats) -> dict[str, Any]:
        with stats.timed(keys.RLMODULE_INFERENCE_TIMER):
            batch = {Columns.OBS: to_tensors(seen, self.device)}
            if explore:
                output = module.forward_exploration(batch, t=self.num_env_steps_sampled_lifetime)
            else:
                output = module.forward_inference(batch)
        with stats.timed(*CHOOSING):
            if Columns.ACTIONS not in output:
                output |= _drawn(module, output[Columns.ACTION_DIST_INPUTS], explore)
        kept = (Columns.ACTIONS, Columns.ACTION_LOGP, Columns.ACTION_DIST_INPUTS)
        columns = {name: _as_array(output[name]) for name in kept if name in output}
        return columns | {Columns.OBS: seen}


def _drawn(module: Any, inputs: Any, explore: bool) -> dict[str, Any]:
    require_finite(inputs.cpu().numpy())
    kind = (
        module.get_exploration_action_dist_cls()
        if explore
        else module.get_inference_action_dist_cls()
    )
    distribution = kind.from_logits(inputs)
    chosen = (distribution if explore else distribution.to_deterministic()).sample()
    return {Columns.ACTIONS: chosen, Columns.ACTION_LOGP: distribution.logp(chosen)}


def _as_array(values: Any) -> Array:
    return values.cpu().numpy() if hasattr(values, "cpu") else np.asarray(values)
