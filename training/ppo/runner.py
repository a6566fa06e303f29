"""An EnvRunner that steps many worlds at once, with no Python for each agent."""

import functools
from typing import Any, NamedTuple

import numpy as np
import torch
import tree
from ray.rllib.core.columns import Columns
from ray.rllib.utils import metrics as keys

from covey.core import ray_compat
from covey.core.game import ACTING, TERMINATED, TRUNCATED, Game
from covey.core.jit import Array
from covey.core.worlds import Worlds
from covey.policies.networks.central_critic import GLOBAL_STATE, INDEX, STATES
from covey.policies.networks.inputs import (
    acting,
    into_unit_range,
    legal_of,
    module_input,
    require_finite,
    to_tensors,
)
from covey.policies.networks.modules import has_central_critic
from covey.policies.networks.stepping import Stepper
from covey.policies.trained_bots import needs_state
from covey.training.ppo.learner import ArrayPPOLearner
from covey.training.rollouts.buffer import Rollout, RolloutBuffer
from covey.training.rollouts.episodes import RunningEpisodes, SampleStats
from covey.training.rollouts.global_states import GlobalStates
from covey.training.rollouts.results import CHOOSING, OBSERVING
from covey.training.rollouts.runner import WorldsRunner


class Memories:
    """The memory of each of a lane's agents in each world, as its last decision left it."""

    def __init__(self, module: Any, worlds: int, agents: Array) -> None:
        self.stepper, self._agents = Stepper(module), agents
        self._rows = np.zeros((worlds, len(agents), self.stepper.size), np.float32)

    def of(self, worlds: Array, agents: Array) -> Array:
        return self._rows[worlds, np.searchsorted(self._agents, agents)]

    def put(self, worlds: Array, agents: Array, memory: Array) -> None:
        self._rows[worlds, np.searchsorted(self._agents, agents)] = memory

    def reset(self, worlds: Array) -> None:
        self._rows[worlds] = 0

    def state_in(self, worlds: Array, agents: Array) -> Any:
        state = self.stepper.state_in(torch.from_numpy(self.of(worlds, agents)))
        return tree.map_structure(_as_array, state)


class Lane(NamedTuple):
    """The agents of one group that one policy plays."""

    policy: str
    agents: Array
    buffer: RolloutBuffer
    memories: Memories | None


class Episodes(RunningEpisodes):
    """Running worlds, with what is needed to take up each agent's chain of decisions."""

    def __init__(
        self, worlds: Worlds, policy_of: list[str], count: int | None, modules: Any
    ) -> None:
        super().__init__(worlds, count)
        game = worlds.game
        self.owed = np.zeros((worlds.count, len(game.agents)))
        members: dict[tuple[str, int], list[int]] = {}
        for agent, policy in enumerate(policy_of):
            members.setdefault((policy, game.group_of[agent]), []).append(agent)
        self.lanes = []
        for (policy, _), agents in members.items():
            module, own = modules[policy], np.array(agents)
            memories = Memories(module, worlds.count, own) if module.is_stateful() else None
            self.lanes.append(Lane(policy, own, RolloutBuffer(*self.owed.shape), memories))
        self.global_states = GlobalStates(worlds)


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
        return Episodes(worlds, self.policy_of, count, self.module)

    def take(self, episodes: Episodes, env_steps: int, agent_steps: int) -> Rollout:
        self._cut(episodes, episodes.worlds.status() == ACTING)
        filled = [(lane, table) for lane in episodes.lanes if (table := lane.buffer.take())]
        if central := [(lane, table) for lane, table in filled if GLOBAL_STATE in table]:
            waiting = np.concatenate([lane.buffer.still_open(GLOBAL_STATE) for lane, _ in central])
            numbers, states = episodes.global_states.take(waiting)
            for _, table in central:
                index = np.searchsorted(numbers, table[GLOBAL_STATE])
                table[GLOBAL_STATE] = {STATES: states, INDEX: index}
        for _, table in filled:
            version = ray_compat.weights_version(self)
            table[keys.WEIGHTS_SEQ_NO] = np.full(len(table["successors"]), version)
        return Rollout([(lane.policy, table) for lane, table in filled], env_steps, agent_steps)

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
                    inputs = self._inputs(episodes, lane, legal, rows, agents)
                columns = self._decide(lane, inputs[Columns.OBS], rows, agents, explore, stats)
                lane.buffer.decide(rows, agents, inputs | columns, episodes.owed)
                chosen = columns[Columns.ACTIONS]
                chosen = into_unit_range(chosen) if game.continuous else chosen
            chosen = chosen.reshape(len(rows), -1)
            actions[rows, agents, : chosen.shape[1]] = chosen
        # As under RLlib's runner, a step in which no agent is asked is part of the one before.
        asked = worlds.status() == ACTING
        episodes.count_step(stats, asked.any(axis=1), asked)

        with stats.timed(keys.ENV_STEP_TIMER):
            rewards, ended = worlds.step(actions)
        episodes.global_states.moved_on()
        episodes.owed += rewards
        status = worlds.status()
        for lane in episodes.lanes:
            dead = np.nonzero(lane.buffer.has_open() & (status == TERMINATED))
            lane.buffer.terminate(dead[0], dead[1], episodes.owed)
        self._cut(episodes, status == TRUNCATED)
        if len(ended):
            episodes.owed[ended] = 0
            episodes.end(stats, ended)
            episodes.global_states.moved_on()
            for lane in episodes.lanes:
                if lane.memories:
                    lane.memories.reset(ended)

    def _cut(self, episodes: Episodes, which: Array) -> None:
        """Bootstrap the agents in `which` (W, A) from what they see now."""
        worlds = episodes.worlds
        for lane in episodes.lanes if which.any() else ():
            rows, agents = np.nonzero(lane.buffer.has_open() & which)
            if len(rows):
                inputs = self._inputs(episodes, lane, worlds.legal(), rows, agents)
                lane.buffer.cut(rows, agents, inputs, episodes.owed)

    def _inputs(
        self, episodes: Episodes, lane: Lane, legal: Array, rows: Array, agents: Array
    ) -> dict[str, Any]:
        """The columns that these agents' values are computed from."""
        module = self.module[lane.policy]
        views = self.game.observe(episodes.worlds.state, rows, agents)
        masks = legal_of(self.game, legal, rows, agents)
        inputs = {Columns.OBS: module_input(module, views, masks)}
        if lane.memories:
            inputs[Columns.STATE_IN] = lane.memories.state_in(rows, agents)
        if has_central_critic(module) and not self.config.in_evaluation:
            inputs[GLOBAL_STATE] = episodes.global_states.now(rows)
        return inputs

    def _decide(
        self, lane: Lane, seen: Any, rows: Array, agents: Array, explore: bool, stats: SampleStats
    ) -> dict[str, Any]:
        module, time = self.module[lane.policy], self.num_env_steps_sampled_lifetime
        exploring = functools.partial(module.forward_exploration, t=time)
        forward = exploring if explore else module.forward_inference
        with stats.timed(keys.RLMODULE_INFERENCE_TIMER):
            if lane.memories:
                given = to_tensors((seen, lane.memories.of(rows, agents)), self.device)
                output, memory = lane.memories.stepper.step(forward, *given)
                lane.memories.put(rows, agents, _as_array(memory))
            else:
                output = forward({Columns.OBS: to_tensors(seen, self.device)})
        with stats.timed(*CHOOSING):
            if Columns.ACTIONS not in output:
                output |= _drawn(module, seen, output[Columns.ACTION_DIST_INPUTS], explore)
        kept = (Columns.ACTIONS, Columns.ACTION_LOGP, Columns.ACTION_DIST_INPUTS)
        return {name: _as_array(output[name]) for name in kept if name in output}


def _drawn(module: Any, seen: Any, inputs: Any, explore: bool) -> dict[str, Any]:
    require_finite(inputs.cpu().numpy(), seen=seen)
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
