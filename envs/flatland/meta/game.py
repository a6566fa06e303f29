"""FlatlandMeta-v0 as a Game."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from covey.core.bots import Bot, RandomBot
from covey.core.game import ABSENT, Group, is_live
from covey.core.jit import Array
from covey.core.shared_levels import addresses
from covey.envs.flatland import batch
from covey.envs.flatland.game import TRAINS, Flatland
from covey.envs.flatland.meta.episodes import play_out
from covey.envs.flatland.meta.observations import FEATURES, observe_schedules
from covey.envs.flatland.meta.options import PLANNER, MetaOptions
from covey.envs.flatland.meta.players import FixedPriorizer, Prioritized
from covey.envs.flatland.planner.player import Dispatcher, PlannerSettings
from covey.envs.flatland.robust.game import RobustFlatland
from covey.envs.flatland.robust.guard import guard_worlds
from covey.envs.flatland.robust.priorities import GIVEN, PRIORIZERS
from covey.envs.flatland.routes import BEST_ROUTE
from covey.envs.flatland.state import State


class MetaFlatland(RobustFlatland):
    """One step is a whole episode. A train with no action has the lowest priority."""

    options: MetaOptions
    view_options = (*RobustFlatland.view_options, "plan_iterations", "repair_iterations")

    def __init__(self, options: MetaOptions) -> None:
        super().__init__(options)
        self.id = "FlatlandMeta-v0"
        self.mode |= batch.BY_ROUTES
        self.settings = (self.settings[0], GIVEN, *self.settings[2:])
        self.players = dict.fromkeys(("random", *PRIORIZERS), (TRAINS,))

    def _group(self, everyone: tuple[int, ...], options: Any) -> Group:
        space = spaces.Box(-1, 1, (FEATURES,), np.float32)
        if options.observation != "schedule":
            space = self._observation_space(options)
        return Group(TRAINS, everyone, space, choices=1, continuous=True)

    def make_bot(self, name: str, agents: Sequence[int]) -> Bot:
        return RandomBot(self, agents) if name == "random" else FixedPriorizer(self, agents, name)

    def lend(self, bots: Sequence[Bot], host: Flatland) -> list[Bot]:
        if isinstance(host, MetaFlatland):
            return list(bots)
        if isinstance(host, RobustFlatland):
            raise ValueError("a player of priorities carries its own guard; use Flatland-v0")
        return [Prioritized(host, self, bots)]

    def _observe(self, state: State, worlds: Array, agents: Array, out: Array) -> None:
        if self.options.observation == "schedule":
            observe_schedules(addresses(state.levels), worlds, agents, out)
        else:
            super()._observe(state, worlds, agents, out)

    def _step(self, state: State, actions: Array, rewards: Array) -> None:
        self._require_trains(state)
        levels, live = addresses(state.levels), is_live(state.status)
        state.guard.priorities[live] = actions[live, 0]
        if self.options.guard == PLANNER:
            plans = np.full(len(levels), None, object)
            while not self.over(state).all():
                paid, mode = np.zeros_like(rewards), self.mode | batch.TRANSLATED
                batch.step(levels, mode, state.time, *state[2:6], self.drive(state, plans), paid)
                rewards += paid
        else:
            arrays = (state.time, *state[2:6])
            play_out(levels, self.mode, arrays, tuple(state.guard), self.settings, rewards)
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
            subjects = addresses(state.levels), self.mode, state.time, state.trains, state.status
            return guard_worlds(*subjects, tuple(state.guard), self.settings, actions)
        for world in np.flatnonzero(~self.over(state)):
            level = state.levels[world]
            if plans[world] is None or plans[world].timetable is not level.timetable:
                settings = PlannerSettings(
                    iterations=options.plan_iterations, repair_iterations=options.repair_iterations
                )
                plans[world] = Dispatcher(level, settings, 0, state.guard.priorities[world])
            plans[world].act(
                level, state.trains[world], int(state.time[world]), actions[world].ravel()
            )
        return actions

    def infos(self, state: State) -> dict[str, Array]:
        return Flatland.infos(self, state)
