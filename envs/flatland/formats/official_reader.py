"""What flatland-rl saves, from 2019 to 4.3.0, as plain data in covey's format."""

import importlib.metadata
import pickle
from typing import Any

import msgpack

from covey.core.options import short_repr
from covey.envs.flatland.formats import pickles
from covey.envs.flatland.formats.official_effects import live_effects, read_malfunctions
from covey.envs.flatland.formats.official_values import Unsupported, cell_of, items_of, number_of
from covey.envs.flatland.rail import MAX_SIDE, faces_across
from covey.envs.flatland.schema import FORMAT, MAX_TARGETS, VERSION
from covey.envs.flatland.timetable import (
    MAX_STOPS,
    MAX_TRAINS,
    NEVER,
    REWARD_CLASSES,
    Penalties,
)

#: Holds the rules that flatland-rl does not store: a RailEnv's, and those in covey's older pickles.
RULES_KEY = "covey_rules"
#: The releases of flatland-rl whose rules covey knows, and whether each charges for every halt.
RELEASES = {"4.2.6": True, "4.3.0": False}
_FIELDS_IN_2020 = 12


def read_saved(content: bytes, in_play: bool = False) -> dict[str, Any]:
    """The level in a pickle or in msgpack, whatever the file was named.

    Only with `in_play` may its episode have begun.
    """
    if content[:1] == pickle.PROTO or content[:2] == b"(d":
        saved = pickles.loads(content)
    else:
        try:
            saved = msgpack.unpackb(content, use_list=False, strict_map_key=False)
        except (ValueError, TypeError, msgpack.UnpackException):
            raise ValueError(
                "neither a pickle nor whole msgpack, so it is cut off or not a level; "
                "copy or save it again"
            ) from None
    if not isinstance(saved, dict) or "grid" not in saved:
        raise ValueError("not a level, as it has no grid; save one with RailEnvPersister.save")
    try:
        return _level(saved, in_play)
    except Unsupported as error:
        raise ValueError(str(error)) from None
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        raise ValueError(
            "the level is not laid out as any flatland-rl up to 4.3.0 saves one; save it again"
        ) from None


def read_live(env: Any, luck: bool = True) -> dict[str, Any]:
    """The level of a flatland-rl `RailEnv` that has just been reset. It is left as it was.

    Without `luck`, the level has no malfunctions, and the environment may have any effects and be
    at any step.
    """
    if env.rail is None:
        raise ValueError("the RailEnv has no level yet; call its reset() first")
    if not env.remove_agents_at_target:
        raise ValueError("covey lacks remove_agents_at_target=False; build the RailEnv without it")
    rewards = type(env.rewards)
    if rewards.__module__ != "flatland.envs.rewards" or rewards.__name__ not in REWARD_CLASSES:
        raise ValueError(f"covey lacks {rewards.__name__}; use DefaultRewards or ECML2026Rewards")
    saved = {
        "grid": env.rail.grid.tolist(),
        "level_free_positions": env.resource_map.level_free_positions,
        "agents": [*map(_live_train, env.agents)],
        "max_episode_steps": env._max_episode_steps,
        "elapsed_steps": env._elapsed_steps,
        "np_random_state": env.np_random.get_state() if luck else None,
        "effects_generator": live_effects(env.effects_generator) if luck else None,
        RULES_KEY: {
            "acceleration_delta": str(env.acceleration_delta),
            "braking_delta": str(env.braking_delta),
            "penalties": {name: getattr(env.rewards, name) for name in Penalties.model_fields},
            "stops_collide": RELEASES.get(importlib.metadata.version("flatland-rl"), False),
        },
    }
    return read_saved(pickle.dumps(saved), in_play=not luck)


def _live_train(agent: Any) -> Any:
    """It arrives at any of its `targets`, of which its last waypoints may list only one."""
    waypoint = type(agent.waypoints[0][0])
    targets = [waypoint(*target) for target in sorted(agent.targets)]
    return agent.to_agent()._replace(waypoints=[*agent.waypoints[:-1], targets])


def require_known_release() -> None:
    """A player that planned by other rules than those that score it would lose, and not say why."""
    if (release := importlib.metadata.version("flatland-rl")) not in RELEASES:
        raise ValueError(
            f"covey does not know the rules of flatland-rl {short_repr(release)}; install "
            f"{' or '.join(RELEASES)}"
        )


def _level(saved: dict[Any, Any], in_play: bool) -> dict[str, Any]:
    begun = bool(number_of(saved.get("elapsed_steps") or 0))
    rows = items_of(saved["grid"], MAX_SIDE, "rows")
    if "agents_static" in saved:
        trains = [_train_of_2019(a) for a in items_of(saved["agents_static"], MAX_TRAINS, "trains")]
    else:
        agents = items_of(saved["agents"], MAX_TRAINS, "trains")
        fields = [items_of(agent, 30, "fields in a train") for agent in agents]
        trains, begun = [*map(_train, fields)], begun or any(map(_has_stepped, fields))
    if begun and not in_play:
        raise Unsupported("the level is in mid-episode; reset it, and then save or pass it")
    grid = [[number_of(cell) for cell in items_of(row, MAX_SIDE, "columns")] for row in rows]
    for train in trains:
        train["faces_across"] = faces_across(grid, *train["start"])
    crossings = items_of(saved.get("level_free_positions") or (), MAX_SIDE**2, "crossings")
    return {
        "format": FORMAT,
        "version": VERSION,
        "grid": grid,
        "level_free": [cell_of(cell) for cell in crossings],
        "trains": trains,
        "max_episode_steps": number_of(saved.get("max_episode_steps") or 0) or None,
        "malfunctions": read_malfunctions(saved),
        "rules": saved.get(RULES_KEY, {}),
    }


def _time(value: Any, default: int) -> int:
    return default if value is None else min(number_of(value), NEVER)


def _any_heading(position: Any) -> list[list[int]]:
    return [[*cell_of(position), heading] for heading in range(4)]


def _train_of_2019(agent: Any) -> dict[str, Any]:
    speed = agent[4]["speed"] if len(agent) >= 6 else 1
    start = [*cell_of(agent[0]), number_of(agent[1])]
    return {"start": start, "targets": _any_heading(agent[2]), "max_speed": number_of(speed)}


def _has_stepped(fields: list[Any]) -> bool:
    """Whether a train shows that the episode has begun, which older files do not say outright."""
    if len(fields) <= _FIELDS_IN_2020:
        return bool(number_of(fields[8]))  # its status
    machine = fields[14].state or {}
    return machine.get("next_state") is not None or bool(number_of(machine.get("_state", 0)))


def _train(fields: list[Any]) -> dict[str, Any]:
    start = [*cell_of(fields[0]), number_of(fields[1])]
    if len(fields) <= _FIELDS_IN_2020:
        speed = number_of(fields[5]["speed"])
        return {"start": start, "targets": _any_heading(fields[3]), "max_speed": speed}
    waypoints, departures, arrivals = (fields[16:] + [None] * 3)[:3]
    train = {
        "start": start,
        "earliest_departure": _time(fields[5], 0),
        "latest_arrival": _time(fields[6], NEVER),
        **_speeds(fields[12]),
    }
    if waypoints is None:
        return train | {"targets": _any_heading(fields[3])}
    groups = [_alternatives(group) for group in items_of(waypoints, MAX_STOPS + 2, "waypoints")]
    if sum(map(len, groups)) > MAX_STOPS + MAX_TARGETS:
        raise Unsupported(f"a train has more than the limit of {MAX_STOPS} places to stop")
    timed = zip(groups[1:-1], (departures or ())[1:-1], (arrivals or ())[1:-1], strict=False)
    train["stops"] = [
        {
            "places": [place for place in group if place[2] is not None],
            "earliest_departure": _time(departure, 0),
            "latest_arrival": _time(arrival, NEVER),
        }
        for group, departure, arrival in timed
    ]
    open_ended = any(heading is None for *_, heading in groups[-1])
    return train | {"targets": _any_heading(groups[-1][0][:2]) if open_ended else groups[-1]}


def _speeds(counter: Any) -> dict[str, Any]:
    if counter.state is None:
        speed, max_speed = counter.arguments
    else:
        speed = counter.state["_speed" if "_speed" in counter.state else "speed"]
        max_speed = counter.state.get("max_speed", speed)
    return {"speed": number_of(speed), "max_speed": number_of(max_speed)}


def _alternatives(group: Any) -> list[list[Any]]:
    places = []
    for waypoint in items_of(group, MAX_TARGETS, "places") if isinstance(group, list) else [group]:
        state = waypoint.state or waypoint.arguments
        if isinstance(state, dict):
            state = state["position"], state["direction"]
        places.append([*cell_of(state[0]), None if state[1] is None else number_of(state[1])])
    return places
