"""A level as the pickle that flatland-rl 4.3.0's `RailEnvPersister.load_new` reads."""

from fractions import Fraction
from itertools import zip_longest
from typing import Any

import numpy as np

from covey.envs.flatland.formats import pickles
from covey.envs.flatland.formats.official_effects import (
    AT_STATIONS,
    CONDITIONAL,
    MODULE,
    MULTI,
    PLAIN,
)
from covey.envs.flatland.formats.pickles import Call
from covey.envs.flatland.level import Level
from covey.envs.flatland.malfunctions import (
    RING,
    Condition,
    Draws,
    Effect,
    Ring,
    twister_words,
)

_HIT, _MISS = 0, 2  # below and above any probability


def official_pickle(level: Level, remedy: str = "save it as .json") -> bytes:
    """`remedy` ends the refusal of a level that flatland-rl would play under other rules."""
    if changed := level.timetable.rules.changed():
        raise ValueError(
            f"flatland-rl's files cannot hold this level's {' and '.join(changed)}, so it would "
            f"be played with the defaults; {remedy}"
        )
    data, malfunctions = level.to_data(), level.malfunctions
    settings = malfunctions.rate, malfunctions.min_duration, malfunctions.max_duration
    saved = {
        "grid": data["grid"],
        "level_free_positions": Call("builtins", "set", (list(map(tuple, data["level_free"])),)),
        "agents": [_agent(number, train) for number, train in enumerate(data["trains"])],
        "max_episode_steps": level.horizon,
        "elapsed_steps": 0,
        "malfunction": _call("malfunction_generators.MalfunctionProcessData", *settings),
    }
    rings: list[Ring | None] = []
    if isinstance(draws := malfunctions.draws, Draws):
        ring = np.full(RING, _MISS, np.uint8)
        ring[draws.hits] = _HIT
        saved["malfunction_cached_rand"] = Call("numpy", "frombuffer", (ring.tobytes(), "u1"))
        saved["np_random_state"] = _random_state(draws.durations)
    elif draws is not None:
        saved["np_random_state"], rings = _random_state(draws.twister), draws.rings
    if malfunctions.effects:
        parts = [_effect(*pair, remedy) for pair in zip_longest(malfunctions.sources, rings)]
        saved["effects_generator"] = {"cls": MULTI, "specs": {"args": parts}}
    return pickles.dumps(saved)


def _random_state(twister: int | list[int]) -> tuple[Any, ...]:
    *words, position = twister_words(twister)
    return "MT19937", tuple(words), position, 0, 0.0


def _effect(effect: Effect, ring: Ring | None, remedy: str) -> dict[str, Any]:
    durations = {"min_duration": effect.min_duration, "max_duration": effect.max_duration}
    given: dict[str, Any] = {"malfunction_rate": effect.rate, **durations}
    limited = given | {"earliest_malfunction": effect.earliest}
    if (effect.when, effect.earliest, effect.most) == (None, 0, None):
        name, given = PLAIN, {"param_malfunction_gen": given}
        if ring:
            given["malfunction_cached_random_state"] = _random_state(ring.twister)
            given["malfunction_rand_idx"] = ring.looked
    elif effect.when == [Condition(state="at_station")] and effect.most is None and not ring:
        name, given = AT_STATIONS, limited
    elif effect.when in (None, [Condition(state="on_map")]) and not ring:
        name, given = CONDITIONAL, limited | {"max_num_malfunctions": effect.most}
        if effect.when:
            given |= {"condition_pkg": MODULE, "condition_cls": "on_map_state_condition"}
    else:
        raise ValueError(f"flatland-rl's files cannot hold this level's effects; {remedy}")
    return {"cls": name, "specs": {"kwargs": given}}


def _call(name: str, *arguments: Any) -> Call:
    module, _, name = name.rpartition(".")
    return Call(f"flatland.envs.{module}", name, arguments)


def _waypoints(places: list[list[int]]) -> list[Call]:
    name = "rail_trainrun_data_structures.Waypoint"
    return [_call(name, (row, column), heading) for row, column, heading in places]


def _agent(number: int, train: dict[str, Any]) -> Call:
    row, column, heading = train["start"]
    stops, departure, arrival = train["stops"], train["earliest_departure"], train["latest_arrival"]
    speeds = [Fraction(train[key]).as_integer_ratio() for key in ("speed", "max_speed")]
    route = [[train["start"]], *(stop["places"] for stop in stops), train["targets"]]
    fields = {
        "initial_position": (row, column),
        "initial_direction": heading,
        "direction": None,
        "targets": tuple(((r, c), h) for r, c, h in train["targets"]),
        "moving": False,
        "earliest_departure": departure,
        "latest_arrival": arrival,
        "handle": number,
        **dict.fromkeys(["position", "arrival_time", "old_direction", "old_position"]),
        "speed_counter": _call(
            "step_utils.speed_counter.SpeedCounter",
            *(Call("fractions", "Fraction", speed) for speed in speeds),
        ),
        "action_saver": _call("step_utils.action_saver.ActionSaver"),
        "state_machine": _call("step_utils.state_machine.TrainStateMachine"),
        "malfunction_handler": _call("step_utils.malfunction_handler.MalfunctionHandler"),
        "waypoints": [_waypoints(places) for places in route],
        "departures": [departure, *(stop["earliest_departure"] for stop in stops), None],
        "arrivals": [None, *(stop["latest_arrival"] for stop in stops), arrival],
    }
    return _call("agent_utils.Agent", *fields.values())
