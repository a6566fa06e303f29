"""Where each episode's level comes from, and the most that any of them can hold."""

from functools import cached_property
from typing import Any

import numpy as np

from covey.envs.flatland.formats.sources import list_sources, load_level, naming
from covey.envs.flatland.level import Level
from covey.envs.flatland.levels.generator import Generator, longest_horizon, retimed
from covey.envs.flatland.malfunctions import Malfunctions
from covey.envs.flatland.options import GENERATOR_ONLY, LEVEL_CHANGES, PRESETS, FlatlandOptions
from covey.envs.flatland.planner.plan import itinerary_of
from covey.envs.flatland.timetable import REWARDS, Rules

_MALFUNCTION_OPTIONS = {
    "malfunction_interval": "rate",
    "malfunction_duration_min": "min_duration",
    "malfunction_duration_max": "max_duration",
}


def _malfunction_settings(values: dict[str, Any]) -> dict[str, Any]:
    settings = {key: values[name] for name, key in _MALFUNCTION_OPTIONS.items() if name in values}
    if "rate" in settings:
        settings["rate"] = 1 / settings["rate"] if settings["rate"] else 0.0
    return settings


def _rule_settings(options: FlatlandOptions) -> dict[str, Any]:
    """Only those that were set, so that a level keeps the rest of its own."""
    settings = options.model_dump(include=set(Rules.model_fields), exclude_unset=True)
    if rewards := options.rewards or options.rules:
        settings["penalties"] = dict(REWARDS[rewards]) | settings.get("penalties", {})
    if options.rules:
        settings["stops_collide"] = True
    return settings


class Generated:
    """Levels from covey's generator."""

    def __init__(self, options: FlatlandOptions) -> None:
        self.options = options
        if options.malfunctions == "file":
            raise ValueError("malfunctions='file' needs a file; set level")
        self._new_rail = options.regenerate_rail is not False
        self._new_timetable = options.regenerate_schedule is not False
        if options.regenerate_rail is None and not self._new_timetable:
            self._new_rail = False
        if self._new_rail and not self._new_timetable:
            raise ValueError("a new rail needs a new timetable; set regenerate_rail=False too")
        options = options.model_copy(update=PRESETS.get(options.preset or "", {}) | options.given())
        if options.malfunction_duration_min > options.malfunction_duration_max:
            raise ValueError("malfunction_duration_min is above malfunction_duration_max; lower it")
        self._malfunctions = Malfunctions(**_malfunction_settings(dict(options)))
        self._generator = Generator(options, Rules(**_rule_settings(options)))
        rng = np.random.default_rng(options.level_seed)
        self._network = None if self._new_rail else self._generator.network(rng)
        self._timetable = None
        if self._network is not None and not self._new_timetable:
            self._timetable = self._generator.timetable(self._network, rng)

        self.trains, self.shape = options.n_agents, self._generator.shape
        self.sources = 0
        self.stops = 2 * (options.line_length - 2) * self.trains
        self.horizon = options.max_episode_steps or longest_horizon(self.shape, self.trains)
        #: The most cells in a booked route. Track between cities winds, and detours add to it.
        self.route_room = 4 * sum(self.shape) * (options.line_length - 1)

    def draw(self, rng: np.random.Generator) -> Level:
        generator = self._generator
        network = self._network or generator.network(rng)
        timetable = self._timetable or generator.timetable(network, rng)
        if self.options.malfunctions == "none":
            return Level(timetable, Malfunctions())
        return Level(timetable, self._malfunctions.drawn(rng, self.trains, timetable.horizon))


class Given:
    """The user's levels."""

    def __init__(self, options: FlatlandOptions) -> None:
        given = options.given()
        for name in GENERATOR_ONLY:
            if name in given:
                raise ValueError(f"option {name!r} is for generated levels; drop it or 'level'")
        if options.regenerate_rail:
            raise ValueError("regenerate_rail would discard the level; drop it or 'level'")
        changes: dict[str, Any] = {}
        if settings := _malfunction_settings(given):
            if options.malfunctions == "file":
                raise ValueError("malfunctions='file' cannot go with new malfunction settings")
            changes["malfunctions"] = settings | {"draws": None}
        if settings := _rule_settings(options):
            changes["rules"] = settings
        if options.max_episode_steps:
            changes["max_episode_steps"] = options.max_episode_steps
        self.levels = []
        for source in list_sources(options.level):
            self.levels.append(load_level(source, **changes))
            if options.malfunctions == "file" and not self.levels[-1].malfunctions.fixed:
                with naming(source):
                    raise ValueError(
                        "holds no random state, so flatland-rl plays other malfunctions each "
                        "time; use malfunctions='random' or 'none'"
                    )
        kept = {name: value for name, value in given.items() if name not in LEVEL_CHANGES}
        self.options = type(options).model_validate(kept | {"level": self.levels})

        self.trains = max(level.trains for level in self.levels)
        height, width = np.max([level.rail.grid.shape for level in self.levels], axis=0).tolist()
        self.shape = height, width
        self.stops = max(len(level.timetable.stops) for level in self.levels)
        unlucky = () if options.malfunctions == "none" else self.levels
        self.sources = max((len(level.malfunctions.sources) for level in unlucky), default=0)
        self.horizon = max(level.horizon for level in self.levels)

    @cached_property
    def route_room(self) -> int:
        return max(itinerary_of(level.timetable).room for level in self.levels)

    def draw(self, rng: np.random.Generator) -> Level:
        level = self.levels[rng.integers(len(self.levels))]
        if self.options.regenerate_schedule:
            level = Level(retimed(level.timetable, rng), level.malfunctions)
        if self.options.malfunctions == "none":
            return Level(level.timetable, Malfunctions())
        return level if self.options.malfunctions == "file" else level.with_new_malfunctions(rng)
