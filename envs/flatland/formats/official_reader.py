"""What flatland-rl saves, from 2019 to 4.3.0, as plain data in covey's format."""

import pickle
import re
from collections.abc import Iterator
from typing import Any

import msgpack
import numpy as np

from covey.core.jit import Array
from covey.core.options import brief
from covey.envs.flatland.formats import pickles
from covey.envs.flatland.formats.pickles import Inert
from covey.envs.flatland.malfunctions import RING, TWISTER_WORDS, Malfunctions
from covey.envs.flatland.rail import MAX_SIDE
from covey.envs.flatland.schema import FORMAT, MAX_TARGETS, VERSION
from covey.envs.flatland.timetable import MAX_STOPS, MAX_TRAINS, NEVER, Penalties

#: Holds the rules that flatland-rl does not store: a RailEnv's, and those in covey's older pickles.
RULES_KEY = "covey_rules"
_MAX_EFFECTS = 20
_FIELDS_IN_2020 = 12
_ENUMS = ("Grid4TransitionsEnum", "RailEnvTransitionsEnum")
_DEFAULT_REWARDS = ("DefaultRewards", "ECML2026Rewards", "DelayRewards")


class _Unsupported(ValueError):
    pass


def read_saved(content: bytes) -> dict[str, Any]:
    """The level in a pickle or in msgpack, whatever the file was named."""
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
        return _level(saved)
    except _Unsupported as error:
        raise ValueError(str(error)) from None
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        raise ValueError(
            "the level is not laid out as any flatland-rl up to 4.3.0 saves one; save it again"
        ) from None


def read_live(env: Any, luck: bool = True) -> dict[str, Any]:
    """The level of a flatland-rl `RailEnv` that has just been reset. It is left as it was.

    Without `luck`, the level has the rate of malfunctions but not which ones happen.
    """
    if env.rail is None:
        raise ValueError("the RailEnv has no level yet; call its reset() first")
    if not env.remove_agents_at_target:
        raise ValueError("covey lacks remove_agents_at_target=False; build the RailEnv without it")
    if type(env.rewards).__name__ not in _DEFAULT_REWARDS:
        raise ValueError(f"covey lacks {type(env.rewards).__name__}; use DefaultRewards")
    if type(env.malfunction_generator).__name__ not in (
        *("ParamMalfunctionGen", "FileMalfunctionGen", "NoMalfunctionGen"),
    ):
        raise ValueError("covey lacks that malfunction generator; use ParamMalfunctionGen")
    saved = {
        "grid": env.rail.grid.tolist(),
        "level_free_positions": env.resource_map.level_free_positions,
        "agents": [agent.to_agent() for agent in env.agents],
        "max_episode_steps": env._max_episode_steps,
        "elapsed_steps": env._elapsed_steps,
        "np_random_state": env.np_random.get_state() if luck else None,
        "effects_generator": env.effects_generator.__getstate__(),
        RULES_KEY: {
            "acceleration_delta": str(env.acceleration_delta),
            "braking_delta": str(env.braking_delta),
            "penalties": {name: getattr(env.rewards, name) for name in Penalties.model_fields},
        },
    }
    return read_saved(pickle.dumps(saved))


def _level(saved: dict[Any, Any]) -> dict[str, Any]:
    if _number(saved.get("elapsed_steps") or 0):
        raise _Unsupported("the level is in mid-episode; reset it, and then save or pass it")
    rows = _items(saved["grid"], MAX_SIDE, "rows")
    if "agents_static" in saved:
        trains = [_train_of_2019(a) for a in _items(saved["agents_static"], MAX_TRAINS, "trains")]
    else:
        trains = [_train(agent) for agent in _items(saved["agents"], MAX_TRAINS, "trains")]
    crossings = _items(saved.get("level_free_positions") or (), MAX_SIDE**2, "crossings")
    return {
        "format": FORMAT,
        "version": VERSION,
        "grid": [[_number(cell) for cell in _items(row, MAX_SIDE, "columns")] for row in rows],
        "level_free": [_cell(cell) for cell in crossings],
        "trains": trains,
        "max_episode_steps": _number(saved.get("max_episode_steps") or 0) or None,
        "malfunctions": _malfunctions(saved),
        "rules": saved.get(RULES_KEY, {}),
    }


# Values


def _kind(value: Any) -> str | None:
    return value.kind if isinstance(value, Inert) else None


def _numbers(content: Any, dtype: Any) -> Array:
    if _kind(content) == "encode":
        content = content.arguments[0].encode("latin1")
    code = (dtype.state[1] + dtype.arguments[0]) if _kind(dtype) == "dtype" else dtype
    if not re.fullmatch(r"[<>|=]?[biuf][1248]", code):
        raise TypeError(code)
    return np.frombuffer(content, code)


def _array(value: Any) -> Array:
    if value.kind == "_reconstruct":
        _, shape, dtype, fortran, content = value.state
        return _numbers(content, dtype).reshape(shape, order="F" if fortran else "C")
    numbers = _numbers(*value.arguments[:2])
    return numbers.reshape(value.arguments[2]) if value.kind == "_frombuffer" else numbers


def _number(value: Any) -> Any:
    if isinstance(value, int | float):
        return value
    if isinstance(value, dict):  # msgpack-numpy's form of a scalar
        return _numbers(value[b"data"], value[b"type"]).item()
    if value.kind in _ENUMS:
        return int(value.arguments[0])
    if value.kind == "Fraction":  # left as text, which the schema checks
        return "/".join(
            f"{part:{'s' if isinstance(part, str) else 'd'}}" for part in value.arguments
        )
    return _numbers(value.arguments[1], value.arguments[0]).item()


def _items(value: Any, limit: int, what: str) -> list[Any]:
    if _kind(value) in ("set", "frozenset"):
        value = value.arguments[0] if value.arguments else ()
    elif _kind(value) in ("_reconstruct", "_frombuffer", "frombuffer"):
        value = _array(value)
    elif isinstance(value, Inert):
        value = value.arguments
    if len(value) > limit:
        raise _Unsupported(f"{len(value):,} {what} are more than the limit of {limit:,}")
    if isinstance(value, np.ndarray) and value.shape[1:] > (MAX_SIDE,):
        raise _Unsupported(f"more columns than the limit of {MAX_SIDE:,}")
    return value.tolist() if isinstance(value, np.ndarray) and value.ndim < 3 else list(value)


def _cell(position: Any) -> list[int]:
    row, column = _items(position, 2, "coordinates")
    return [_number(row), _number(column)]


def _time(value: Any, default: int) -> int:
    return default if value is None else min(_number(value), NEVER)


# Trains


def _any_heading(position: Any) -> list[list[int]]:
    return [[*_cell(position), heading] for heading in range(4)]


def _train_of_2019(agent: Any) -> dict[str, Any]:
    speed = agent[4]["speed"] if len(agent) >= 6 else 1
    start = [*_cell(agent[0]), _number(agent[1])]
    return {"start": start, "targets": _any_heading(agent[2]), "max_speed": _number(speed)}


def _train(agent: Any) -> dict[str, Any]:
    fields = _items(agent, 30, "fields in a train")
    start = [*_cell(fields[0]), _number(fields[1])]
    if len(fields) <= _FIELDS_IN_2020:
        speed = _number(fields[5]["speed"])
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
    groups = [_alternatives(group) for group in _items(waypoints, MAX_STOPS + 2, "waypoints")]
    if sum(map(len, groups)) > MAX_STOPS + MAX_TARGETS:
        raise _Unsupported(f"a train has more than the limit of {MAX_STOPS} places to stop")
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
    return {"speed": _number(speed), "max_speed": _number(max_speed)}


def _alternatives(group: Any) -> list[list[Any]]:
    places = []
    for waypoint in _items(group, MAX_TARGETS, "places") if isinstance(group, list) else [group]:
        state = waypoint.state or waypoint.arguments
        if isinstance(state, dict):
            state = state["position"], state["direction"]
        places.append([*_cell(state[0]), None if state[1] is None else _number(state[1])])
    return places


# Malfunctions


def _malfunction_effects(effect: Any) -> Iterator[dict[str, Any]]:
    waiting = [effect]
    for _ in range(_MAX_EFFECTS):
        if not waiting:
            return
        effect = waiting.pop()
        name, specs = effect["cls"].rpartition(".")[2], effect.get("specs", {})
        if name == "MultiEffectsGeneratorWrapped":
            waiting += specs["args"]
        elif name == "MalfunctionEffectsGenerator":
            if specs and _number(specs["kwargs"]["param_malfunction_gen"]["malfunction_rate"]) > 0:
                yield specs["kwargs"]
        elif name not in ("EffectsGenerator", "RecordStepsEffectsGenerator"):
            raise _Unsupported(f"covey lacks the effect {brief(name)}; make the level without it")
    raise _Unsupported(f"the level has more than the limit of {_MAX_EFFECTS} effects")


def _malfunctions(saved: dict[Any, Any]) -> dict[str, Any]:
    source, settings = saved, saved.get("malfunction")
    if saved.get("effects_generator") is not None:
        effects = list(_malfunction_effects(saved["effects_generator"]))
        if len(effects) > 1:
            raise _Unsupported("covey lacks several sources of malfunctions at once; use one")
        source = effects[0] if effects else {}
        settings = source.get("param_malfunction_gen")
    if settings is None:
        return {}
    if isinstance(settings, dict):
        settings = [settings[key] for key in ("malfunction_rate", "min_duration", "max_duration")]
    rate, shortest, longest = map(_number, _items(settings, 3, "malfunction settings"))
    if rate <= 0:
        return {}
    found = {"rate": rate, "min_duration": shortest, "max_duration": longest}
    if saved.get("np_random_state") is None:
        return found
    return found | {"draws": _draws(source, saved["np_random_state"], Malfunctions(rate=rate))}


def _twister(state: Any) -> np.random.RandomState:
    words, position = _items(state[1], TWISTER_WORDS, "random words"), _number(state[2])
    if not 0 <= position <= TWISTER_WORDS:
        raise ValueError(position)
    twister = np.random.RandomState(0)
    key = np.array([_number(word) for word in words], np.uint32)
    twister.set_state(("MT19937", key, position, 0, 0.0))
    return twister


def _draws(source: dict[Any, Any], state: Any, malfunctions: Malfunctions) -> dict[str, Any]:
    """flatland-rl fills its ring in the first step, unless the file says what is in it."""
    durations = _twister(state)
    if source.get("malfunction_cached_random_state") is not None:
        ring = _twister(source["malfunction_cached_random_state"]).random_sample(RING)
    elif source.get("malfunction_cached_rand") is not None:
        ring = _array(source["malfunction_cached_rand"])[:RING]
    else:
        ring = durations.random_sample(RING)
    looked_at = _number(source.get("malfunction_rand_idx") or 0)
    hits = (np.flatnonzero(ring < malfunctions.probability) - looked_at) % RING
    _, words, position, *_ = durations.get_state()
    return {"hits": hits.tolist(), "durations": [*np.asarray(words).tolist(), position]}
