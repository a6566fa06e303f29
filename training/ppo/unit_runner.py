"""The array runner for agents whose units are each paid, and learn, by themselves."""

from typing import Any

import numpy as np
from ray.rllib.core.columns import Columns
from ray.rllib.utils import metrics as keys
from scipy.special import log_softmax, softmax

from covey.core import ray_compat
from covey.core.choices import GONE, UnitRewards, decide_in_turn, joint_actions, unit_rows
from covey.core.game import ACTING, TERMINATED, Game
from covey.core.jit import Array
from covey.core.state_ops import map_leaves
from covey.core.worlds import Worlds
from covey.policies.networks.encoders import ILLEGAL
from covey.policies.networks.inputs import acting
from covey.policies.units_bot import unit_logits
from covey.training.ppo.runner import ArrayEnvRunner
from covey.training.rollouts.buffer import Rollout
from covey.training.rollouts.episodes import RunningEpisodes, SampleStats
from covey.training.rollouts.results import CHOOSING, OBSERVING
from covey.training.rollouts.unit_buffer import UnitBuffer, Units

_LONGEST_STAGGER = 2000
_LEAST_CHANCE = 1e-9


class UnitEpisodes(RunningEpisodes):
    def __init__(
        self, worlds: Worlds, policy_of: list[str], count: int | None, shape: tuple[int, ...]
    ) -> None:
        super().__init__(worlds, count)
        self.agents = {p: np.flatnonzero(np.equal(policy_of, p)) for p in dict.fromkeys(policy_of)}
        self.buffers = {p: UnitBuffer((*worlds.returns.shape, shape[0])) for p in self.agents}
        #: Kept, since getting this much memory from the system costs more than filling it.
        self.tables = np.empty((worlds.returns.size, *shape), np.float32)
        #: The tick at which each world gives up its first episode, or 0.
        self.restarts = np.zeros(worlds.count, np.int64)

    def stagger(self, length: int) -> None:
        """Spread the worlds over the stages of an episode of `length` steps.

        In step with each other, they would teach "build" and "never build" in turns.
        """
        self.restarts = np.arange(self.worlds.count) * length // self.worlds.count

    def due_to_restart(self) -> Array:
        return (self.restarts == self.ticks) & (self.worlds.lengths == self.ticks)

    def abandon(self, rows: Array) -> None:
        """Start again in `rows`. What was played there counts in no mean."""
        self._lengths[rows], self._agent_steps[rows] = 0, 0
        self.worlds.reset(rows)


class UnitEnvRunner(ArrayEnvRunner):
    """A row of its rollouts is one unit's decision. Steps and returns are still the agents'."""

    def begin(self, worlds: Worlds, count: int | None, explore: bool) -> Any:
        shape = self.game.groups[0].observation_space.shape
        episodes = UnitEpisodes(worlds, self.policy_of, count, shape)
        if count is None:
            episodes.stagger(_idle_length(self.game))
        return episodes

    def take(self, episodes: Any, env_steps: int, agent_steps: int) -> Rollout:
        self._cut_units(episodes, np.ones(episodes.worlds.returns.shape, np.bool_))
        tables = [(p, table) for p, own in episodes.buffers.items() if (table := own.take())]
        for _, table in tables:
            version = ray_compat.weights_version(self)
            table[keys.WEIGHTS_SEQ_NO] = np.full(len(table["successors"]), version)
        return Rollout(tables, env_steps, agent_steps, by_unit=True)

    def advance(self, episodes: Any, explore: bool, stats: SampleStats) -> None:
        game, worlds = self.game, episodes.worlds
        actions, decided = game.blank_actions(worlds.count), {}
        for policy, members in episodes.agents.items():
            at = acting(game, worlds.state, members)
            if len(at[0]):
                with stats.timed(*OBSERVING):
                    rows, units = self._look(episodes, at)
                columns = self._choose(self.module[policy], rows, units.owners, explore, stats)
                chosen = columns[Columns.ACTIONS]
                actions[at] = joint_actions(rows, units.owners, chosen, (len(at[0]), game.units))
                decided[policy] = units, columns
        asked = worlds.status() == ACTING
        episodes.count_step(stats, asked.any(axis=1), asked)

        with stats.timed(keys.ENV_STEP_TIMER):
            before = map_leaves(np.copy, worlds.state)
            paid, ended = worlds.step(actions)
            status = worlds.status()
            for policy, (units, columns) in decided.items():
                at = units.worlds, units.agents
                earned = game.unit_rewards(before, worlds.state, *at, actions[at])
                onward, rewards = _outcome(units, earned, paid[at], status[at] == TERMINATED)
                rewards += _pull_to_priors(units, earned, columns)
                episodes.buffers[policy].decide(units, columns, onward, rewards)
        self._cut_units(episodes, status != ACTING)
        if len(ended):
            episodes.end(stats, ended)
        if (due := episodes.due_to_restart()).any():
            self._cut_units(episodes, due[:, None])
            episodes.abandon(np.flatnonzero(due))

    def _look(self, episodes: UnitEpisodes, at: tuple[Array, ...]) -> tuple[Array, Units]:
        out = episodes.tables[: len(at[0])]
        tables = self.game.observe(episodes.worlds.state, at[0], at[1], out=out)
        rows, owners, numbers = unit_rows(tables)
        return rows, Units(at[0], at[1], owners, numbers)

    def _choose(
        self, module: Any, rows: Array, owners: Array, explore: bool, stats: SampleStats
    ) -> dict[str, Any]:
        with stats.timed(keys.RLMODULE_INFERENCE_TIMER):
            logits = unit_logits(module, rows)
        with stats.timed(*CHOOSING):
            noise = self.rng.gumbel(size=logits.shape) if explore else np.zeros(logits.shape)
            chosen, still_open = decide_in_turn(rows, owners, logits, noise)
            logits = np.where(still_open, logits, np.float32(ILLEGAL))
            logp = log_softmax(np.ascontiguousarray(logits.T), axis=0)
        return {
            Columns.OBS: {"observation": rows, "action_mask": still_open.view(np.int8)},
            Columns.ACTIONS: chosen,
            Columns.ACTION_DIST_INPUTS: logits,
            Columns.ACTION_LOGP: logp[chosen, np.arange(len(chosen))],
        }

    def _cut_units(self, episodes: UnitEpisodes, which: Array) -> None:
        """Bootstrap the units of the agents in `which` (W, A) from what they see now."""
        for buffer in episodes.buffers.values():
            if len((at := np.nonzero(buffer.has_open() & which))[0]):
                buffer.cut(*self._look(episodes, at))


def _idle_length(game: Game[Any]) -> int:
    """How long an episode lasts in which nobody acts."""
    game = game.full.unwrapped
    state, actions = game.allocate(1), game.blank_actions(1)
    game.reset(state, [0], [0])
    for length in range(_LONGEST_STAGGER):
        if game.over(state)[0]:
            return length
        game.step(state, actions)
    return _LONGEST_STAGGER


def _pull_to_priors(units: Units, earned: UnitRewards, columns: dict[str, Any]) -> Array:
    """The penalty, as in KL-regularised control, on whether a unit took its rare choice."""
    still_open, pull = columns[Columns.OBS]["action_mask"], np.zeros(len(units.owners))
    priors = earned.priors[units.owners, units.numbers] * still_open
    rows, rare = np.nonzero(priors * (still_open.sum(axis=1, keepdims=True) > 1))
    chances = softmax(columns[Columns.ACTION_DIST_INPUTS][rows].astype(np.float64), axis=1)
    pair = np.stack([priors[rows, rare], chances[np.arange(len(rows)), rare]])
    prior, chance = np.where(columns[Columns.ACTIONS][rows] == rare, pair, 1 - pair)
    pull[rows] = earned.temperatures[units.owners[rows]] * np.log(
        prior / np.maximum(chance, _LEAST_CHANCE)
    )
    return pull


def _outcome(units: Units, earned: UnitRewards, paid: Array, over: Array) -> tuple[Array, Array]:
    """Each unit's next row and reward. They share what a wrapper added to their agent's reward."""
    owners, at = units.owners, (units.owners, units.numbers)
    shares = (paid - earned.covered)[owners] / np.bincount(owners)[owners]
    return np.where(over[owners], GONE, earned.successors[at]), earned.rewards[at] + shares
