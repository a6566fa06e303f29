"""The wrapper that `ObsBuilder` makes.

A builder may remember earlier steps, so what it gives depends on the whole episode. The State
therefore holds the episode's history, through which a new builder can always be taken again.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from covey.core.bots import Bot
from covey.core.checks import within
from covey.core.game import Game, Group
from covey.core.jit import Array
from covey.core.wrapper import GameWrapper, WrapperState
from covey.envs.flatland.game import MAX_OBSERVED, Flatland
from covey.envs.flatland.level import Level
from covey.envs.flatland.options import VIEW_SETTINGS, FlatlandOptions
from covey.envs.flatland.state import DONE, TRAIN, State, find_state

_GOES = 1  # an action that moves a train, in either form of action


class History:
    """The trains after each step of an episode. Copies of a row share it until they part."""

    def __init__(self, seed: int, steps: list[bytes]) -> None:
        self.seed, self.steps = seed, steps
        #: A Follower at one of `steps`, which saves going through those before it again.
        self.follower: Any = None

    def trains(self, time: int) -> Array:
        return np.frombuffer(self.steps[time], TRAIN)

    def with_step(self, time: int, trains: Array) -> "History":
        own = self if len(self.steps) == time else History(self.seed, self.steps[:time])
        own.steps.append(trains.tobytes())
        return own

    def observations(self, source: Any, level: Level, time: int) -> dict[int, Any]:
        """What a builder of `source` returns at `time`, having observed every step before it."""
        from covey.envs.flatland.observations.rail_env import Follower

        follower, self.follower = self.follower, None  # a builder that raises is not used again
        if follower is None or follower.env._elapsed_steps > time:
            follower = Follower(level, source.make(), self.seed, self.trains(0))
        for step in range(follower.env._elapsed_steps + 1, time + 1):
            follower.step(self.trains(step))
        self.follower = follower
        return follower.env.obs_dict

    def to_data(self) -> dict[str, Any]:
        return {"builder_seed": self.seed, "steps": list(self.steps)}

    def __reduce__(self) -> tuple[Any, ...]:
        return History, (self.seed, self.steps)


class ObsBuilder(GameWrapper[WrapperState]):
    """It has the name that users write, since an export names the wrappers that it needs."""

    def __init__(self, game: Game[Any], builder: Any) -> None:
        """`builder` is the public ObsBuilder. An export keeps its text, `self.builder`."""
        _require_fit(game)
        self._source, self.builder = builder, builder.text
        self._shape = self._first_shape(game.unwrapped)
        if np.prod(self._shape) * len(game.agents) > MAX_OBSERVED:
            raise ValueError(f"{builder} would take over 2 GB a step on this level; observe less")
        super().__init__(game)

    def _first_shape(self, rules: Game[State]) -> tuple[int, ...]:
        """From a trial episode, of two steps at least so that a faulty builder fails early."""
        state = rules.allocate(1)
        rules.reset(state, [0], [0])
        history, shape = History(0, []), None
        while True:
            history.with_step(time := int(state.time[0]), state.trains[0])
            for seen in history.observations(self._source, state.levels[0], time).values():
                if shape is None and seen is not None:
                    shape = self._source.as_array(seen).shape
            if shape and (time or rules.over(state)[0]):
                return shape
            if rules.over(state)[0]:
                raise ValueError(f"{self._source} returned only None in an episode; return arrays")
            rules.step(state, rules.blank_actions(1) + _GOES)

    def observation_space(self, group: Group) -> spaces.Box:
        return spaces.Box(-np.inf, np.inf, self._shape, np.float32)

    def allocate_memory(self, worlds: int) -> Array:
        return np.full(worlds, History(0, []), object)

    def on_reset(self, state: WrapperState, rows: Array, seeds: Array) -> None:
        trains = find_state(state).trains
        for row, seed in zip(rows.tolist(), seeds.tolist(), strict=True):
            # Not the episode's own seed, from which its malfunctions are drawn.
            other = int(np.random.default_rng([seed, 1]).integers(1, 2**31))
            state.memory[row] = History(other, [trains[row].tobytes()])

    def _step(self, state: WrapperState, actions: Array, rewards: Array) -> None:
        own = find_state(state)
        before = own.time.copy()
        self.game._run_step(state.inner, actions, rewards)
        if (own.time > before + 1).any():
            raise ValueError("a builder must see every step; put ObsBuilder first in wrappers")
        for row in np.flatnonzero(own.time != before).tolist():
            state.memory[row] = state.memory[row].with_step(int(own.time[row]), own.trains[row])

    def _observe(self, state: WrapperState, worlds: Array, agents: Array, out: Array) -> None:
        seen = {world: self.obs_dict(state, world) for world in set(worlds.tolist())}
        for row, world, agent in zip(out, worlds.tolist(), agents.tolist(), strict=True):
            if (own := seen[world].get(agent)) is None:
                row[...] = 0
            elif (array := self._source.as_array(own)).shape == self._shape:
                row[...] = array
            else:
                raise ValueError(
                    f"{self._source} gave shape {self._shape} and then {array.shape}; use levels "
                    "of one size, or give it a to_array function that pads to one shape"
                )

    def obs_dict(self, state: WrapperState, world: int = 0) -> dict[int, Any]:
        """What the builder itself returns for `world` now, by handle."""
        own, history = find_state(state), state.memory[world]
        if not history.steps:
            return {}
        return history.observations(self._source, own.levels[world], int(own.time[world]))

    def adopt(self, bots: Sequence[Bot]) -> list[Bot]:
        """Flatland's bots find their part of any State, so these are shown the history too."""
        return self.game.game.adopt(bots)  # the layer that keeps the scores would hide it

    def shared_level_from(self, data: Any) -> Any:
        if not (isinstance(data, dict) and "builder_seed" in data):
            return self.game.shared_level_from(data)
        seed, steps, size = (
            data["builder_seed"],
            data.get("steps"),
            len(self.agents) * TRAIN.itemsize,
        )
        whole = isinstance(steps, list) and all(type(s) is bytes and len(s) == size for s in steps)
        if not whole or type(seed) is not int or not 0 <= seed < 2**31:
            raise ValueError("the state is damaged: its history does not fit these trains")
        return History(seed, list(data["steps"]))

    def _valid(self, state: WrapperState) -> bool:
        own = find_state(state)
        return (
            all(isinstance(level, Level) for level in own.levels)
            and super()._valid(state)
            and all(map(_leads_to, state.memory, own.levels, own.time.tolist(), own.trains))
        )


def _leads_to(history: Any, level: Level, time: int, trains: Array) -> bool:
    if not isinstance(history, History) or len(history.steps) <= time:
        return isinstance(history, History) and not level.trains
    past = np.frombuffer(b"".join(history.steps[: time + 1]), TRAIN)
    return (
        history.steps[time] == trains.tobytes()
        and within(past["state"], 0, DONE + 1)
        and within(past["place"], 0, len(level.rail.places))
    )


def _require_fit(game: Any) -> None:
    rules = getattr(game, "unwrapped", None)
    if not isinstance(rules, Flatland) or game.continuous or game.agents != rules.agents:
        raise ValueError(
            f"ObsBuilder needs trains that act in each step, which {game.id} lacks; use "
            "Flatland-v0 or FlatlandRobust-v1"
        )
    for name in ("observation", *VIEW_SETTINGS):
        if getattr(rules.options, name) not in (FlatlandOptions.model_fields[name].default, "none"):
            raise ValueError(f"ObsBuilder replaces the game's observation; leave out {name!r}")
