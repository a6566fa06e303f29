"""The actor and the recorder for agents whose units are each paid, and learn, by themselves."""

from collections import defaultdict
from typing import Any

import numpy as np
from ray.rllib.core.columns import Columns

from covey.core.choices import (
    CLAIMS,
    GONE,
    NOT_OFFERED,
    UnitRewards,
    decide_in_turn,
    joint_actions,
    unit_rows,
)
from covey.core.game import ACTING, TERMINATED
from covey.core.jit import Array
from covey.core.worlds import Worlds
from covey.policies.networks.encoders import ILLEGAL
from covey.policies.networks.inputs import acting
from covey.policies.networks.softmax import log_softmax
from covey.policies.networks.units import UnitsModule
from covey.training.sampling.actors import NetworkActor
from covey.training.sampling.inference import MASKS, VIEWS
from covey.training.sampling.recorders import NO_ROW, AgentRecorder, TableBuilder
from covey.training.sampling.results import CHOOSING, OBSERVING
from covey.training.sampling.sampler import Actor, Recorder
from covey.training.sampling.step import ENDED, UNIT, Decisions, Step, Table

_LEAST_CHANCE = 1e-9


def network_actor(runner: Any, worlds: Worlds) -> Actor:
    by_unit = all(isinstance(runner.module[p], UnitsModule) for p in set(runner.policy_of))
    return (UnitActor if by_unit else NetworkActor)(runner, worlds)


def decision_recorder(actor: Actor) -> Recorder:
    return (UnitRecorder if isinstance(actor, UnitActor) else AgentRecorder)(actor)


class UnitActor(NetworkActor):
    """A decision is one unit's. An agent's units are in a row, and decide in turn."""

    def __init__(self, runner: Any, worlds: Worlds) -> None:
        super().__init__(runner, worlds)
        shape = self.game.groups[0].observation_space.shape
        # Kept, since getting this much memory from the system costs more than filling it.
        self._views = np.empty((worlds.returns.size, *shape), np.float32)

    def act(self, actions: Array) -> list[Decisions]:
        found = []
        for policy, members in self.members:
            if len((at := acting(self.game, self.worlds.state, members))[0]):
                with self.stats.timed(*OBSERVING):
                    inputs, owners, numbers = self._look(policy, at)
                columns = self._decide_in_turn(policy, inputs, owners) | {UNIT: numbers}
                shape = len(at[0]), self.game.units
                actions[at] = joint_actions(inputs[VIEWS], owners, columns[Columns.ACTIONS], shape)
                found.append(Decisions(policy, at[0][owners], at[1][owners], columns))
        return found

    def observe(self, which: Array) -> list[Decisions]:
        found = []
        for policy, members in self.members:
            rows, places = np.nonzero(which[:, members])
            if len(rows):
                seen, owners, numbers = self._look(policy, at := (rows, members[places]))
                seen[VIEWS] = self.inference.keep(policy, seen[VIEWS])
                columns = {Columns.OBS: seen, UNIT: numbers}
                found.append(Decisions(policy, at[0][owners], at[1][owners], columns))
        return found

    def _look(self, policy: str, at: tuple[Array, Array]) -> tuple[Table, Array, Array]:
        """The units' inputs, which of the agents `at` has each, and its place among that one's."""
        views = self.game.observe(self.worlds.state, *at, out=self._views[: len(at[0])])
        rows, owners, numbers = unit_rows(views)
        offered = rows[:, CLAIMS : self.modules[policy].layout.header] != NOT_OFFERED
        return {VIEWS: rows, MASKS: offered.view(np.int8)}, owners, numbers

    def _decide_in_turn(self, policy: str, inputs: Table, owners: Array) -> Table:
        output = self.infer(policy, inputs)
        with self.stats.timed(*CHOOSING):
            logits = output[Columns.ACTION_DIST_INPUTS]
            noise = np.zeros(logits.shape)
            if self.explore:  # Gumbel's
                noise = -np.log(self.rng.standard_exponential(logits.shape) + 2.0**-60)
            chosen, still_open = decide_in_turn(inputs[VIEWS], owners, logits, noise)
            logits = np.where(still_open, logits, np.float32(ILLEGAL))
            return {
                Columns.OBS: {VIEWS: output[VIEWS], MASKS: still_open.view(np.int8)},
                Columns.ACTIONS: chosen,
                Columns.ACTION_DIST_INPUTS: logits,
                Columns.ACTION_LOGP: log_softmax(logits)[np.arange(len(chosen)), chosen],
            }


class UnitRecorder(Recorder):
    """A row for each decision of a unit, chained from step to step as units come and go."""

    needs_states = True
    staggers = (
        True  # in step with each other, worlds would teach "build" and "never build" in turns
    )

    def __init__(self, actor: Any) -> None:
        super().__init__(actor)
        self._tables: dict[str, TableBuilder] = defaultdict(TableBuilder)
        most = self.game.groups[0].observation_space.shape[0]
        #: For each unit of each agent's next observation, the row that leads to it.
        self._leading = np.full((*self.worlds.returns.shape, most), NO_ROW)
        self._open, self._time = np.zeros(self.worlds.returns.shape, np.bool_), 0

    def record(self, step: Step) -> None:
        for decisions in step.decisions:
            rows, (_, worlds, agents, columns) = self._append(decisions, step.time), decisions
            first = np.diff(worlds * len(self.game.agents) + agents, prepend=-1) != 0
            owners, at = np.cumsum(first) - 1, (worlds[first], agents[first])
            earned = self.game.unit_rewards(step.before, self.worlds.state, *at, step.actions[at])
            # The units share what a wrapper added to their agent's reward.
            shares = ((step.rewards[at] - earned.covered) / np.bincount(owners).clip(min=1))[owners]
            rewards = earned.rewards[owners, columns[UNIT]] + _pull_to_priors(
                earned, owners, columns
            )
            self._tables[decisions.policy].link(rows, ENDED, rewards + shares)
            onward = earned.successors[owners, columns[UNIT]]
            going = (onward != GONE) & (step.status[at] != TERMINATED)[owners]
            self._leading[worlds[going], agents[going], onward[going]] = rows[going]
            self._open[worlds[going], agents[going]] = True
        self._time = step.time + 1
        self._cut(step.status != ACTING)

    def take(self) -> dict[str, Table]:
        self._cut(np.ones_like(self._open))
        runner, kept = self.actor.runner, np.zeros(0, np.int64)
        return {policy: own.take(kept, runner) for policy, own in self._tables.items() if own.size}

    def _cut(self, which: Array) -> None:
        """End the chains of the units of `which` (W, A) at what they see now."""
        if (which := which & self._open).any():
            for decisions in self.actor.observe(which):
                self._append(decisions, self._time)

    def _append(self, decisions: Decisions, time: int) -> Array:
        table, at = self._tables[decisions.policy], (decisions.worlds, decisions.agents)
        rows, earlier = table.append(decisions, time), self._leading[*at, decisions.columns[UNIT]]
        table.link(earlier[earlier != NO_ROW], rows[earlier != NO_ROW])
        seen = np.zeros_like(self._open)
        seen[at] = True
        self._leading[seen], self._open[seen] = NO_ROW, False
        return rows


def _pull_to_priors(earned: UnitRewards, owners: Array, columns: Table) -> Array:
    """The penalty, as in KL-regularised control, on whether a unit took its rare choice."""
    still_open, pull = columns[Columns.OBS][MASKS], np.zeros(len(owners))
    priors = earned.priors[owners, columns[UNIT]] * still_open
    rows, rare = np.nonzero(priors * (still_open.sum(axis=1, keepdims=True) > 1))
    logp = log_softmax(columns[Columns.ACTION_DIST_INPUTS][rows])[np.arange(len(rows)), rare]
    pair = np.stack([priors[rows, rare], np.exp(logp, dtype=np.float64)])
    prior, chance = np.where(columns[Columns.ACTIONS][rows] == rare, pair, 1 - pair)
    odds = prior / np.maximum(chance, _LEAST_CHANCE)
    pull[rows] = earned.temperatures[owners[rows]] * np.log(odds)
    return pull
