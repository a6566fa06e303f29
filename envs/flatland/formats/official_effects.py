"""flatland-rl's effects generators, all of which cause malfunctions or change nothing."""

import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np

from covey.core.options import short_repr
from covey.envs.flatland.formats.official_values import (
    Unsupported,
    array_of,
    cell_of,
    items_of,
    kind_of,
    number_of,
)
from covey.envs.flatland.malfunctions import (
    MAX_CELLS,
    MAX_EFFECTS,
    RING,
    TWISTER_WORDS,
    chance_of,
)
from covey.envs.flatland.timetable import NEVER

MODULE = "flatland.envs.malfunction_effects_generators"
MULTI = "flatland.core.effects_generator.MultiEffectsGeneratorWrapped"
PLAIN = f"{MODULE}.MalfunctionEffectsGenerator"
CONDITIONAL = f"{MODULE}.ConditionalMalfunctionEffectsGenerator"
AT_STATIONS = f"{MODULE}.IntermediateStopMalfunctionEffectsGenerator"
_HARMLESS = (
    "flatland.core.effects_generator.EffectsGenerator",
    "flatland.envs.record_steps_effects_generator.RecordStepsEffectsGenerator",
)
_CONDITIONS = {
    "on_map_state_condition": "on_map",
    "IntermediateStopMalfunctionEffectsGenerator._condition": "at_station",
}
_MAKERS = {
    "condition_stopped_intermediate_and_range.<locals>._condition": "at_stop",
    "condition_stopped_cells_and_range.<locals>._condition": "at_cells",
}
_GENERATORS = ("ParamMalfunctionGen", "FileMalfunctionGen", "NoMalfunctionGen")
_SETTINGS = ("malfunction_rate", "min_duration", "max_duration")
_RING, _LOOKED = "malfunction_cached_random_state", "malfunction_rand_idx"


def _lacks(what: str, name: str) -> Unsupported:
    return Unsupported(f"covey lacks the {what} {short_repr(name)}; make the level without it")


# A live environment's, as 4.3.0 would save them, with what it would leave out


def live_effects(effect: Any) -> dict[str, Any]:
    name = f"{type(effect).__module__}.{type(effect).__qualname__}"
    for hook in ("_on_episode_start", "_on_episode_step_start", "_on_episode_step_end"):
        if (function := getattr(effect, hook, None)) is not None:
            raise _lacks("effect", getattr(function, "__qualname__", repr(function)))
    if name == MULTI:
        return {"cls": name, "specs": {"args": list(map(live_effects, effect.effects_generators))}}
    if name == PLAIN:
        generator = effect.malfunction_generator
        if (kind := type(generator).__name__) not in _GENERATORS:
            raise _lacks("malfunction generator", getattr(generator, "__qualname__", kind))
        own = {"param_malfunction_gen": generator.MFP._asdict()}
    elif name in (CONDITIONAL, AT_STATIONS):
        name, generator = CONDITIONAL, effect._malfunction_generator
        own = generator.MFP._asdict() | {
            "earliest_malfunction": effect._earliest_condition,
            "max_num_malfunctions": effect._max_num_malfunctions,
            "caused": effect._num_malfunctions,
            "when": None if effect._condition is None else _live_conditions(effect._condition),
        }
    else:
        return {"cls": name}
    ring = {_RING: generator._cached_random_state, _LOOKED: generator._rand_idx}
    if ring[_RING] is None:  # as after loading a file that holds the ring itself
        ring["malfunction_cached_rand"] = generator._cached_rand
    return {"cls": name, "specs": {"kwargs": own | ring}}


def _live_conditions(condition: Any) -> list[dict[str, Any]]:
    name = getattr(condition, "__qualname__", type(condition).__name__)
    if getattr(condition, "__module__", None) != MODULE:
        raise _lacks("malfunction condition", name)
    if name in _CONDITIONS:
        return [{"state": _CONDITIONS[name]}]
    bound = inspect.getclosurevars(condition).nonlocals
    if name not in _MAKERS:
        return [part for own in bound["conditions"] for part in _live_conditions(own)]
    steps = [max(min(bound[key], NEVER), 0) for key in ("start_step_incl", "end_step_excl")]
    return [{"state": _MAKERS[name], "steps": steps, "cells": list(bound.get("cells", ()))}]


# Saved ones


def read_malfunctions(saved: dict[Any, Any]) -> dict[str, Any]:
    """A level's "malfunctions", in covey's format."""
    if saved.get("effects_generator") is not None:
        sources = list(_sources(saved["effects_generator"]))
    else:
        sources = [(_settings(saved["malfunction"]), saved)] if _is_usable(saved) else []
    if all(settings["rate"] <= 0 for settings, _ in sources):
        return {}
    effects, state = [settings for settings, _ in sources], saved.get("np_random_state")
    last_is_plain = effects[-1].keys() == {"rate", "min_duration", "max_duration"}
    found = effects.pop() if last_is_plain and effects[-1]["rate"] > 0 else {}
    if not effects:
        return found if state is None else found | {"draws": _draws(sources[0][1], state, found)}
    if state is None:
        return found | {"effects": effects}
    rings = [_ring(source) for _, source in sources]
    return found | {"effects": effects, "draws": {"twister": _words(state), "rings": rings}}


def _is_usable(saved: dict[Any, Any]) -> bool:
    """4.3.0 passes over a record of other types, such as one that holds its own field names."""
    record: Any = saved.get("malfunction")
    if kind_of(record) is None:
        return record is not None
    rate, shortest, longest = record.arguments
    if not isinstance(shortest, int) or not isinstance(longest, int) or isinstance(rate, str):
        return False
    return isinstance(number_of(rate), float)


def _settings(given: Any) -> dict[str, Any]:
    if isinstance(given, dict):
        given = [given.get(key, 0) for key in _SETTINGS]
    rate, shortest, longest = map(number_of, items_of(given, 3, "malfunction settings"))
    return {"rate": max(rate, 0), "min_duration": shortest, "max_duration": longest}


def _sources(effect: Any) -> Iterator[tuple[dict[str, Any], dict[Any, Any]]]:
    """In the order in which they act: each one's settings, and all that was saved of it."""
    waiting = [effect]
    for _ in range(MAX_EFFECTS):
        if not waiting:
            return
        effect = waiting.pop()
        name, specs = effect["cls"], effect.get("specs", {})
        given = specs.get("kwargs", {})
        if name == MULTI:
            waiting += reversed(specs["args"])
        elif name == PLAIN:
            yield _settings(given.get("param_malfunction_gen") or {}), given
        elif name in (CONDITIONAL, AT_STATIONS):
            yield _settings(given) | _limits(given) | {"when": _conditions(name, given)}, given
        elif name not in _HARMLESS:
            raise _lacks("effect", name.rpartition(".")[2])
    raise Unsupported(f"the level has more than the limit of {MAX_EFFECTS} effects")


def _limits(given: dict[Any, Any]) -> dict[str, Any]:
    earliest, most = given.get("earliest_malfunction"), given.get("max_num_malfunctions")
    most = None if most is None else max(number_of(most), 0)
    return {"earliest": max(number_of(earliest or 0), 0), "most": most}


def _conditions(effect: str, given: dict[Any, Any]) -> list[dict[str, Any]] | None:
    if effect == AT_STATIONS:
        return [{"state": "at_station"}]
    if (when := given.get("when")) is not None:
        return [
            own | {"cells": list(map(cell_of, items_of(own.get("cells", ()), MAX_CELLS, "cells")))}
            for own in items_of(when, MAX_EFFECTS, "conditions")
        ]
    if (name := given.get("condition_cls")) is None:
        return None
    if given.get("condition_pkg") != MODULE or name not in _CONDITIONS:
        raise _lacks("malfunction condition", name)
    return [{"state": _CONDITIONS[name]}]


def _twister(state: Any) -> np.random.RandomState:
    *words, position = _words(state)
    twister = np.random.RandomState(0)
    twister.set_state(("MT19937", np.array(words, np.uint32), position, 0, 0.0))
    return twister


def _words(state: Any) -> list[int]:
    words, position = items_of(state[1], TWISTER_WORDS, "random words"), number_of(state[2])
    if not 0 <= position <= TWISTER_WORDS:
        raise ValueError(position)
    return [*map(number_of, words), position]


def _ring(source: dict[Any, Any]) -> dict[str, Any] | None:
    if source.get(_RING) is None:
        return None
    counts = {"looked": number_of(source[_LOOKED]), "caused": number_of(source.get("caused", 0))}
    return {"twister": _words(source[_RING]), **counts}


def _draws(source: dict[Any, Any], state: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """flatland-rl fills its ring in the first step, unless the file says what is in it."""
    durations = _twister(state)
    if source.get(_RING) is not None:
        ring = _twister(source[_RING]).random_sample(RING)
    elif source.get("malfunction_cached_rand") is not None:
        ring = array_of(source["malfunction_cached_rand"])[:RING]
    else:
        ring = durations.random_sample(RING)
    looked_at = number_of(source.get(_LOOKED) or 0)
    hits = (np.flatnonzero(ring < chance_of(settings["rate"])) - looked_at) % RING
    _, words, position, *_ = durations.get_state()
    return {"hits": hits.tolist(), "durations": [*np.asarray(words).tolist(), position]}
