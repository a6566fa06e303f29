"""A flatland-rl `RailEnv` that follows an episode of covey's, for an ObservationBuilder to read.

This module imports flatland-rl, so it is itself imported only when a builder is used.
"""

import random
import weakref
from fractions import Fraction
from typing import Any, NoReturn

import numpy as np
from flatland.envs.malfunction_generators import MalfunctionParameters, ParamMalfunctionGen
from flatland.envs.rail_env import RailEnv
from flatland.envs.rail_grid_transition_map import RailGridTransitionMap
from flatland.envs.rail_trainrun_data_structures import Waypoint
from flatland.envs.rewards import DefaultRewards
from flatland.envs.step_utils.speed_counter import SpeedCounter
from flatland.envs.step_utils.states import StateTransitionSignals, TrainState
from flatland.envs.timetable_utils import Line
from flatland.envs.timetable_utils import Timetable as TimeWindows

from covey.core.jit import Array
from covey.envs.flatland.level import Level
from covey.envs.flatland.rail import UNREACHABLE, Rail
from covey.envs.flatland.schema import to_data
from covey.envs.flatland.state import DONE, MOVING, on_map
from covey.envs.flatland.timetable import Timetable

_STATES = sorted(TrainState)
# flatland-rl caches what it finds of a map by its identity, so episodes on one rail share one.
_maps = weakref.WeakKeyDictionary[Rail, Any]()


def _refuse(name: str, remedy: str) -> NoReturn:
    raise ValueError(f"the observation builder reads {name}, which covey does not keep; {remedy}")


class _Unknown:
    """Stands for a part of a RailEnv that only its own `step` or generators can fill."""

    _name, _remedy = "env.motion_check", "compare each agent's state with its previous_state"

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("_"):
            return super().__getattribute__(name)
        _refuse(f"{self._name}.{name}", self._remedy)


class _Signals(_Unknown, StateTransitionSignals):
    _name = "state_machine.st_signals"


class _Stations(_Unknown):
    _name, _remedy = "env.stations_links", "use each agent's waypoints"


class Follower:
    """`env` is given the level without its malfunctions, and then the trains of each step."""

    def __init__(self, level: Level, builder: Any, seed: int, trains: Array) -> None:
        """It resets `builder`, which observes the `trains` (A,) of step 0."""
        timetable, source = level.timetable, level.malfunctions
        rules, (height, width) = timetable.rules, level.rail.grid.shape
        self._services = to_data(timetable, source)["trains"]
        self._places = [((r, c), heading) for r, c, heading, *_ in level.rail.places.tolist()]
        self._unit, self._trains = timetable.unit, trains[: level.trains].tolist()
        rates = MalfunctionParameters(source.rate, source.min_duration, source.max_duration)
        generated = _transition_map(level.rail), _optionals(timetable)
        kept = random.getstate()  # a RailEnv seeds Python's own generator
        self.env = RailEnv(
            width,
            height,
            rail_generator=lambda *_: generated,
            line_generator=self._line,
            timetable_generator=lambda agents, *_: self._windows(agents, timetable.horizon),
            number_of_agents=level.trains,
            obs_builder_object=builder,
            malfunction_generator=ParamMalfunctionGen(rates),
            random_seed=seed,
            acceleration_delta=rules.acceleration_delta,
            braking_delta=rules.braking_delta,
            rewards=DefaultRewards(**dict(rules.penalties)),
        )
        random.setstate(kept)
        self.env.reset()

    def _line(self, *_: Any) -> Any:
        routes = (
            [[own["start"]], *(stop["places"] for stop in own["stops"]), own["targets"]]
            for own in self._services
        )
        waypoints = [
            [[Waypoint((row, column), heading) for row, column, heading in own] for own in route]
            for route in routes
        ]
        return Line(dict(enumerate(waypoints)), [1] * len(waypoints))

    def _windows(self, agents: list[Any], horizon: int) -> Any:
        """Also gives `agents` what a Line cannot say: several target cells, and a first speed."""
        departures, arrivals = [], []
        for agent, own in zip(agents, self._services, strict=True):
            agent.targets = {((row, column), heading) for row, column, heading in own["targets"]}
            agent.speed_counter = SpeedCounter(Fraction(own["speed"]), Fraction(own["max_speed"]))
            departures.append([*(at["earliest_departure"] for at in (own, *own["stops"])), None])
            arrivals.append([None, *(at["latest_arrival"] for at in (*own["stops"], own))])
        return TimeWindows(departures, arrivals, horizon)

    def step(self, trains: Array) -> None:
        """Take up the `trains` (A,) of the next step, and have the builder observe them."""
        env, before = self.env, self._trains
        self._trains = trains[: len(before)].tolist()
        env._elapsed_steps += 1
        if env._elapsed_steps == 1:
            env.motion_check = _Unknown()
            for agent in env.agents:
                agent.state_machine.st_signals = _Signals()
        env.rewards_dict = {}
        for agent, old, new in zip(env.agents, before, self._trains, strict=True):
            self._move(agent, old, new)
        if (
            env._elapsed_steps >= env._max_episode_steps
            or (trains["state"][: len(before)] == DONE).all()
        ):
            env.dones.update(dict.fromkeys(env.dones, True))
        env._get_observations()
        env._update_agent_positions_map()  # after the observations, as in RailEnv.step

    def _move(self, agent: Any, old: tuple[Any, ...], new: tuple[Any, ...]) -> None:
        """`old` and `new` are TRAIN records."""
        was, _, was_broken, had, _, _, scored = old
        state, place, broken, malfunctions, speed, _, score = new
        env, machine, handler = self.env, agent.state_machine, agent.malfunction_handler
        agent.old_configuration = agent.current_configuration
        agent.current_configuration = self._places[place] if on_map(state) else None
        if state == DONE != was:
            machine.set_state(_STATES[MOVING])
            agent.target_configuration, agent.arrival_time = self._places[place], env._elapsed_steps
            env.dones[agent.handle] = True
        machine.set_state(_STATES[state])
        if on_map(was) or (on_map(state) and state != MOVING):  # departing takes the whole step
            agent.speed_counter.step(Fraction(speed, self._unit))
        # covey stops counting a train's malfunctions when it arrives, and flatland-rl does not.
        handler.num_malfunctions += broken > was_broken if was == DONE else malfunctions - had
        handler._malfunction_down_counter = broken
        env.rewards_dict[agent.handle] = score - scored


def _transition_map(rail: Rail) -> Any:
    if rail not in _maps:
        height, width = rail.grid.shape
        _maps[rail] = RailGridTransitionMap(width, height, grid=rail.grid)
    return _maps[rail]


def _optionals(timetable: Timetable) -> dict[str, Any]:
    """With covey's distances, since flatland-rl takes longer to find them than to play."""
    rail, found = timetable.rail, timetable.distances[timetable.services["goal"]]
    distances = np.full((len(found), *rail.index.shape), np.inf)
    rows, columns, headings = (rail.places[name] for name in ("row", "column", "heading"))
    distances[:, rows, columns, headings] = np.where(found < UNREACHABLE, found, np.inf)
    return {
        "distance_map": distances,
        "level_free_positions": set(map(tuple, rail.level_free.tolist())),
        "stations_links": _Stations(),
    }
