"""FlatlandMeta-v0 as a Game."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from covey.core.bots import Bot, RandomBot
from covey.core.game import ABSENT, Game, is_live
from covey.core.jit import Array
from covey.core.shared_levels import addresses
from covey.envs.flatland import batch
from covey.envs.flatland.game import TRAINS, rules_of
from covey.envs.flatland.meta.observations import FEATURES, observe_schedules
from covey.envs.flatland.meta.options import PLANNER, MetaOptions
from covey.envs.flatland.meta.players import FixedPriorizer, Prioritized
from covey.envs.flatland.planner.player import EpisodePlanner, PlannerSettings
from covey.envs.flatland.robust.game import RobustFlatland
from covey.envs.flatland.robust.priorities import GIVEN, PRIORIZERS
from covey.envs.flatland.routes import BEST_ROUTE
from covey.envs.flatland.state import State


class MetaFlatland(RobustFlatland):
    """One step is a whole episode. A train with no action has the lowest priority."""

    options: MetaOptions

    def __init__(self, options: MetaOptions) -> None:
        self._sees_schedule = options.observation == "schedule"
        view = {"observation": "none"} if self._sees_schedule else {}
        super().__init__(rules_of(options, **view), options)
        self.view_options = (*self.view_options, "plan_iterations", "repair_iterations")  # type: ignore[misc]
        self.mode |= batch.BY_ROUTES
        self.settings = (self.settings[0], GIVEN, *self.settings[2:])
        self.players = dict.fromkeys(("random", *PRIORIZERS), (TRAINS,))
        (group,) = self.groups
        space = group.observation_space
        if self._sees_schedule:
            space = spaces.Box(-1, 1, (FEATURES,), np.float32)
        self.groups = (
            dataclasses.replace(group, observation_space=space, choices=1, continuous=True),
        )
        self.choices, self.continuous, self._limits = 1, True, np.ones_like(self._limits)

    def make_bot(self, name: str, agents: Sequence[int]) -> Bot:
        return RandomBot(self, agents) if name == "random" else FixedPriorizer(self, agents, name)

    def lend(self, bots: Sequence[Bot], host: Game[State]) -> Bot:
        return Prioritized(host, self, bots)

    def _legal(self, state: State, out: Array) -> None:
        out[...] = True

    def _observe(self, state: State, worlds: Array, agents: Array, out: Array) -> None:
        if self._sees_schedule:
            observe_schedules(addresses(state.levels), worlds, agents, out)
        else:
            self.game._run_observe(state, worlds, agents, out)

    def _step(self, state: State, actions: Array, rewards: Array) -> None:
        live = is_live(self._own(state).status)
        state.guard.priorities[live] = actions[live, 0]
        plans = np.full(len(live), None, object)
        while not self.over(state).all():
            paid = np.zeros_like(rewards)
            self.game._run_step(state, self.drive(state, plans), paid)
            rewards += paid
        if self.options.reward == "official":  # the others are scaled by the steps already
            rewards /= np.array([[level.horizon] for level in state.levels])
        rewards /= np.maximum((state.status != ABSENT).sum(axis=1, keepdims=True), 1)
        if self.options.team_reward:
            rewards[:] = rewards.sum(axis=1, keepdims=True) * live

    def drive(self, state: State, plans: Array) -> Array:
        """The five-way actions (W, A, 1) of one step under the priorities that `state` holds.

        `plans` (W,) start an episode as None, and keep the planner's work.
        """
        options, actions = self.options, np.full((*state.trains.shape, 1), BEST_ROUTE, np.int64)
        if options.guard != PLANNER:
            return self._guarded(state, actions)
        for world in np.flatnonzero(~self.over(state)):
            level = state.levels[world]
            if plans[world] is None or plans[world].timetable is not level.timetable:
                settings = PlannerSettings(
                    iterations=options.plan_iterations,
                    repair_iterations=options.repair_iterations,
                    arrival_bonus=level.horizon,
                )
                plans[world] = EpisodePlanner(level, settings, 0, state.guard.priorities[world])
            plans[world].act(
                level, state.trains[world], int(state.time[world]), actions[world].ravel()
            )
        return actions

    def infos(self, state: State) -> dict[str, Array]:
        return self.game.infos(state)
