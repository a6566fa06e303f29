"""A covey environment that shows the present state of an official `RailEnv`."""

from typing import Any

import numpy as np

from covey.core.game import ACTING, TERMINATED
from covey.core.jit import Array, kernel
from covey.envs.adapters.pettingzoo import GameParallelEnv
from covey.envs.flatland.formats.official_reader import read_live, require_known_release
from covey.envs.flatland.game import Flatland
from covey.envs.flatland.level import Level, open_level
from covey.envs.flatland.options import FlatlandOptions
from covey.envs.flatland.rail import NOWHERE
from covey.envs.flatland.rewards import note_visits
from covey.envs.flatland.state import DONE


class Mirror(GameParallelEnv):
    """It copies the trains and is never stepped, so it knows no coming malfunction."""

    def __init__(self, rail_env: Any) -> None:
        require_known_release()
        level = Level.from_data(read_live(rail_env, luck=False))
        super().__init__(Flatland(FlatlandOptions(level=level, observation="none")))
        self._rail_env, self._trains = rail_env, rail_env.agents
        self._resets = rail_env.num_resets
        self.reset(seed=0)
        self.catch_up()

    def shows(self, rail_env: Any) -> bool:
        """Whether `rail_env` is in the episode that it was made for."""
        same = rail_env.agents is self._trains and rail_env.num_resets == self._resets
        return same and rail_env._elapsed_steps >= self.game_state.time[0]

    def catch_up(self) -> None:
        env, state = self._rail_env, self.game_state
        level, time = state.levels[0], int(env._elapsed_steps)
        if not self.shows(env):
            raise ValueError("the RailEnv has been reset; call player.reset() after env.reset()")
        for number, agent in enumerate(env.agents):
            train, counter = state.trains[0, number], agent.speed_counter
            if agent.current_configuration is not None:
                (row, column), heading = agent.current_configuration
                if (place := level.rail.place(row, column, int(heading))) == NOWHERE:
                    raise ValueError(f"train {number} is off the level's track; reset the RailEnv")
                train["place"] = place
            elif agent.state == DONE and train["state"] != DONE:
                train["place"] = _arrival_place(level, number, train["place"])
            train["state"] = int(agent.state)
            train["speed"] = round(counter.speed * level.timetable.unit)
            train["progress"] = round(counter.distance * level.timetable.unit)
            train["broken"] = agent.malfunction_handler.malfunction_down_counter
            train["malfunctions"] = agent.malfunction_handler.num_malfunctions
        state.time[0] = time
        if len(level.timetable.stops):
            _note_stops(level.address, state.trains[0], state.visits[0], time)
        ended = (state.trains["state"] == DONE) | (time >= level.horizon)
        state.status[:] = np.where(ended, TERMINATED, ACTING)
        self._status = state.status[0].tolist()
        self.agents = self._names(self._live())


def _arrival_place(level: Level, number: int, before: int) -> int:
    """flatland-rl takes a train off the map as it arrives."""
    targets = level.timetable.goals[level.timetable.services[number]["goal"]]
    return next((place for place in level.rail.moves[before] if place in targets), targets[0])


@kernel
def _note_stops(address: int, trains: Array, visits: Array, time: int) -> None:
    level = open_level(address)
    for number in range(len(level.services)):
        note_visits(level, level.services[number], trains[number], visits, time)
