"""An EnvRunner that steps many worlds at once, with no Python for each agent."""

import time
from typing import Any, NamedTuple

import numpy as np
from ray.rllib.core.columns import Columns

from covey.core.game import ACTING, TERMINATED, TRUNCATED, Game
from covey.core.jit import Array
from covey.core.worlds import Worlds
from covey.policies.mcts_module import MCTSModule
from covey.policies.networks.inputs import (
    acting,
    into_unit_range,
    legal_of,
    module_input,
    require_finite,
    to_tensors,
)
from covey.training.ppo.learner import ArrayPPOLearner
from covey.training.rollouts.buffer import Rollout, RolloutBuffer
from covey.training.rollouts.runner import EpisodeStats, Quota, WorldsRunner


class Lane(NamedTuple):
    """The agents of one group that one policy plays."""

    policy: str
    agents: Array
    ledger: RolloutBuffer


class Episodes:
    """Running worlds, with what is needed to take up each agent's chain of decisions."""

    def __init__(self, worlds: Worlds, policy_of: list[str], count: int | None) -> None:
        game = worlds.game
        self.worlds = worlds
        self.quota = Quota(worlds, count)
        self.owed = np.zeros((worlds.count, len(game.agents)))
        members: dict[tuple[str, int], list[int]] = {}
        for agent, policy in enumerate(policy_of):
            members.setdefault((policy, game.group_of[agent]), []).append(agent)
        self.lanes = [
            Lane(policy, np.array(agents), RolloutBuffer(*self.owed.shape))
            for (policy, _), agents in members.items()
        ]


class ArrayEnvRunner(WorldsRunner):
    """`num_envs_per_env_runner` is the number of worlds. `sample` returns one `Rollout`."""

    game: Game[Any]
    _running: Episodes | None

    @classmethod
    def check_settings(cls, config: Any) -> None:
        super().check_settings(config)
        if not issubclass(config.learner_class, ArrayPPOLearner):
            raise ValueError("with arrays=True, learner_class must derive from ArrayPPOLearner")

    def _play(self, timesteps: int | None, count: int | None, explore: bool) -> Rollout:
        if count is not None:
            episodes = Episodes(self.new_worlds(count), self.policy_of, count)
        else:
            self._running = self._running or Episodes(self.new_worlds(), self.policy_of, None)
            episodes = self._running

        started, tally = time.perf_counter(), EpisodeStats(self.game)
        while episodes.quota.running and self.steps_in(tally) < (timesteps or np.inf):
            self._step(episodes, explore, tally)
        self._cut(episodes, episodes.worlds.status() == ACTING)
        self.log(tally, started)
        tables = [(lane.policy, lane.ledger.take()) for lane in episodes.lanes]
        filled = [(policy, table) for policy, table in tables if table is not None]
        return Rollout(filled, tally.env_steps, int(tally.agent_steps.sum()))

    def _step(self, episodes: Episodes, explore: bool, tally: EpisodeStats) -> None:
        game, worlds = self.game, episodes.worlds
        legal = worlds.legal()
        actions = game.blank_actions(worlds.count)
        for lane in episodes.lanes:
            rows, agents = acting(game, worlds.state, lane.agents)
            if not len(rows):
                continue
            if isinstance(module := self.module[lane.policy], MCTSModule):
                chosen = module.choose(game.full_state(worlds.state), rows, game.seats[agents])
            else:
                seen = self._observe(worlds, lane, legal, rows, agents)
                columns = self._decide(module, seen, explore)
                lane.ledger.decide(rows, agents, columns, episodes.owed)
                chosen = columns[Columns.ACTIONS]
                chosen = into_unit_range(chosen) if game.continuous else chosen
            chosen = chosen.reshape(len(rows), -1)
            actions[rows, agents, : chosen.shape[1]] = chosen
            tally.agent_steps += np.bincount(agents, minlength=len(game.agents))
        tally.env_steps += episodes.quota.running

        rewards, ended = worlds.step(actions)
        episodes.owed += rewards
        status = worlds.status()
        for lane in episodes.lanes:
            dead = np.nonzero(lane.ledger.has_open() & (status == TERMINATED))
            lane.ledger.terminate(dead[0], dead[1], episodes.owed)
        self._cut(episodes, status == TRUNCATED)
        if len(ended):
            tally.add_episodes(worlds, ended)
            episodes.owed[ended] = 0
            episodes.quota.restart(ended)

    def _cut(self, episodes: Episodes, which: Array) -> None:
        """Bootstrap the agents in `which` (W, A) from what they see now."""
        worlds = episodes.worlds
        for lane in episodes.lanes if which.any() else ():
            rows, agents = np.nonzero(lane.ledger.has_open() & which)
            if len(rows):
                seen = self._observe(worlds, lane, worlds.legal(), rows, agents)
                lane.ledger.cut(rows, agents, seen, episodes.owed)

    def _observe(self, worlds: Worlds, lane: Lane, legal: Array, rows: Array, agents: Array) -> Any:
        views = self.game.observe(worlds.state, rows, agents)
        masks = legal_of(self.game, legal, rows, agents)
        return module_input(self.module[lane.policy], views, masks)

    def _decide(self, module: Any, seen: Any, explore: bool) -> dict[str, Any]:
        batch = {Columns.OBS: to_tensors(seen, self._device)}
        if explore:
            output = module.forward_exploration(batch, t=self.num_env_steps_sampled_lifetime)
        else:
            output = module.forward_inference(batch)
        if Columns.ACTIONS not in output:
            require_finite(output[Columns.ACTION_DIST_INPUTS].cpu().numpy())
            kind = (
                module.get_exploration_action_dist_cls()
                if explore
                else module.get_inference_action_dist_cls()
            )
            distribution = kind.from_logits(output[Columns.ACTION_DIST_INPUTS])
            chosen = (distribution if explore else distribution.to_deterministic()).sample()
            output |= {Columns.ACTIONS: chosen, Columns.ACTION_LOGP: distribution.logp(chosen)}
        kept = (Columns.ACTIONS, Columns.ACTION_LOGP, Columns.ACTION_DIST_INPUTS)
        columns = {name: _as_array(output[name]) for name in kept if name in output}
        return columns | {Columns.OBS: seen}


def _as_array(values: Any) -> Array:
    return values.cpu().numpy() if hasattr(values, "cpu") else np.asarray(values)
