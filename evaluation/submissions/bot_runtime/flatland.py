"""The submission's end of the Flatland starter kit's format: a policy and an observation builder.

They get a RailEnv of their own, which follows covey's episode. It has neither effects nor the
episode's random state, so it cannot tell of a malfunction before that has happened.
"""

from __future__ import annotations

import base64
import importlib
import json
import os
import pickle
import random
import re
import shlex
import sys
import tempfile
from fractions import Fraction
from types import SimpleNamespace

from . import TYPE_CHECKING

if TYPE_CHECKING:
    from typing import Any

DOCKERFILE = "Dockerfile"
_WITHOUT_DOCKERFILE = {
    "POLICY": "submission.my_policy.MyPolicy",
    "OBS_BUILDER": "submission.my_observation_builder.MyObservationBuilder",
}
_MOVING, _DONE = 3, 6


def variables_of(dockerfile: bytes) -> dict[str, str]:
    """What its ENV lines set, less any value that only Docker could work out."""
    text = re.sub(r"(?m)^[ \t]*#.*\n", "", dockerfile.decode("utf-8-sig", "replace"))
    found: dict[str, str] = {}
    for line in re.findall(r"(?im)^[ \t]*ENV[ \t]+(\S.*)", re.sub(r"\\[ \t]*\r?\n", "", text)):
        words = shlex.split(line)
        pairs = words if "=" in words[0] else [words[0] + "=" + " ".join(words[1:])]
        found.update(pair.partition("=")[::2] for pair in pairs)
    return {name: value for name, value in found.items() if "$" not in value}


def class_name(variables: dict[str, str], part: str) -> str | None:
    """The full name of the "POLICY" or the "OBS_BUILDER", in either form that flatland-rl reads."""
    halves = [variables.get(part + suffix, "") for suffix in ("_PKG", "_CLS")]
    return variables.get(part) or (".".join(halves) if all(halves) else None)


def load(main: str) -> tuple[str, Episode]:
    """In place of the host's own way to find what plays."""
    if main == DOCKERFILE:
        with open(main, "rb") as file:
            variables = variables_of(file.read())
    else:  # the folder is the kit's `submission` itself
        variables, package = _WITHOUT_DOCKERFILE, type(sys)("submission")
        package.__path__, package.__file__ = [os.getcwd()], os.path.abspath("__init__.py")
        sys.modules["submission"] = package
        if os.path.isfile(package.__file__):
            with open(package.__file__, "rb") as file:
                exec(compile(file.read(), package.__file__, "exec"), vars(package))
    for name, value in variables.items():
        os.environ.setdefault(name, value)
    policy, builder = (class_name(variables, part) for part in ("POLICY", "OBS_BUILDER"))
    episode = Episode(_made(str(policy)), _made(builder) if builder else _usual_builder())
    return str(policy).rpartition(".")[2], episode


def _made(name: str) -> Any:
    module, _, kind = name.rpartition(".")
    return getattr(importlib.import_module(module), kind)()


def _usual_builder() -> Any:
    from flatland.envs.observations import TreeObsForRailEnv
    from flatland.envs.predictions import ShortestPathPredictorForRailEnv

    return TreeObsForRailEnv(max_depth=3, predictor=ShortestPathPredictorForRailEnv())


def decode(request: bytes) -> list[Any]:
    return json.loads(request)


class Episode:
    """Calls the policy as flatland-rl's PolicyRunner does."""

    def __init__(self, policy: Any, builder: Any) -> None:
        self._policy, self._builder = policy, builder
        self._actions: dict[Any, Any] = {}

    def __call__(self, now: dict[str, Any], level: dict[str, Any] | None) -> list[int]:
        """An action for each train. `level` comes with the first request."""
        from flatland.envs.rail_env_action import RailEnvActions

        if level:
            self._env, self._unit = _rail_env(level, self._builder), level["unit"]
        handles, seen = self._env.get_agent_handles(), self._follow(now["time"], now["trains"])
        chosen = self._policy.act_many(list(handles), observations=list(seen.values()))
        if not hasattr(chosen, "items"):
            raise TypeError(f"act_many gave a {type(chosen).__name__}, not a dict by handle")
        self._actions = {n: RailEnvActions.from_value(chosen.get(n, 0)) for n in handles}
        return [action.value for action in self._actions.values()]

    def _follow(self, time: int, trains: list[list[int]]) -> dict[int, Any]:
        """Step to `time`, at which covey has `trains`, and return the observations."""
        env, pairs = self._env, list(zip(self._env.agents, trains))  # noqa: B905 (Python 3.8)
        if not time:
            return env._get_observations()
        for agent, (*_, broken, malfunctions) in pairs:
            handler = agent.malfunction_handler
            if broken or malfunctions > handler.num_malfunctions:
                handler.malfunction_down_counter = broken + 1  # which only a new one takes

        def observe(handles: list[int]) -> dict[int, Any]:
            if env._elapsed_steps < time:
                return {}
            for agent, train in pairs:
                # It differs only under a guard or after opening moves, which took other actions.
                if not self._agrees(agent, train):
                    self._put(agent, train)
            env.obs_builder, env.dones["__all__"] = self._builder, False
            return self._builder.get_many(handles)

        env.obs_builder = SimpleNamespace(get_many=observe)
        while env._elapsed_steps < time:
            env.step(self._actions)
        return env.obs_dict

    def _agrees(self, agent: Any, train: list[int]) -> bool:
        state, row, column, heading, speed, progress, broken, malfunctions = train
        counter, handler = agent.speed_counter, agent.malfunction_handler
        return agent.state == state and (
            state == _DONE
            or (
                agent.current_configuration in (None, ((row, column), heading))
                and (counter.speed * self._unit, counter.distance * self._unit) == (speed, progress)
                and (handler.malfunction_down_counter, handler.num_malfunctions)
                == (broken, malfunctions)
            )
        )

    def _put(self, agent: Any, train: list[int]) -> None:
        state, row, column, heading, speed, progress, broken, malfunctions = train
        env, place, done = self._env, ((row, column), heading), state == _DONE
        agent.state_machine.set_state(type(agent.state)(state))
        agent.current_configuration = place if _MOVING <= state < _DONE else None
        agent.arrival_time = env._elapsed_steps if done else None
        if hasattr(agent, "target_configuration"):  # since 4.3.0
            agent.target_configuration = place if done else None
        env.dones[agent.handle], counter = done, agent.speed_counter
        counter._speed, counter._distance = (Fraction(n, self._unit) for n in (speed, progress))
        counter._is_cell_entry = progress < speed
        agent.malfunction_handler = type(agent.malfunction_handler)(broken, malfunctions)


def _rail_env(level: dict[str, Any], builder: Any) -> Any:
    from flatland.core.effects_generator import EffectsGenerator
    from flatland.envs import rewards
    from flatland.envs.persistence import RailEnvPersister

    saved = pickle.loads(base64.b64decode(level["pickle"]))
    saved["agents"] = [_for_this_release(agent) for agent in saved["agents"]]
    paid = rewards.ECML2026Rewards()
    if any(getattr(paid, name) != value for name, value in level["penalties"].items()):
        paid = rewards.DefaultRewards(**level["penalties"])
    seed = random.getrandbits(31)  # first, as a new RailEnv seeds `random` from the system
    with tempfile.NamedTemporaryFile(suffix=".pkl") as file:
        pickle.dump(saved, file)
        file.flush()
        env, _ = RailEnvPersister.load_new(file.name, obs_builder=builder, rewards=paid)
    env._seed(seed)
    env.effects_generator = EffectsGenerator()
    env.acceleration_delta = Fraction(level["acceleration_delta"])
    env.braking_delta = Fraction(level["braking_delta"])
    return env


def _for_this_release(agent: Any) -> Any:
    """Before 4.3.0 a train's target is a cell, which it may enter with any heading."""
    if not hasattr(agent, "target"):
        return agent
    *on_the_way, (last, *_) = agent.waypoints
    waypoints = [*on_the_way, [type(last)(last.position, None)]]
    return agent._replace(target=last.position, waypoints=waypoints)
