"""One way to reset and step the three kinds of environment."""

import math
from collections import defaultdict
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import gymnasium
from pettingzoo import AECEnv, ParallelEnv

from covey.core.game import ACTING, TERMINATED, TRUNCATED, WAITING
from covey.core.options import short_repr

#: The name of the one agent of a Gymnasium environment.
AGENT = "agent"


class Frame(NamedTuple):
    """What an environment says after a reset or a step, by agent."""

    status: dict[Any, int]
    observations: Mapping[Any, Any]
    infos: Mapping[Any, Any]
    rewards: Mapping[Any, Any]
    #: Under the AEC API: the reward that `last()` gives the next mover, and any agent that ended.
    told: Mapping[Any, Any] = MappingProxyType({})


class Ledger:
    """An AEC episode pays in `rewards` and again through `last()`. The two must not disagree."""

    def __init__(self) -> None:
        self._owed: dict[Any, float] = defaultdict(float)  # since the agent's last move
        self._total: dict[Any, float] = defaultdict(float)
        self._tells = False

    def audit(self, mover: Any, frame: Frame) -> None:
        self._owed[mover] = 0
        for agent, reward in frame.rewards.items():
            self._owed[agent] += reward
            self._total[agent] += reward
        self._tells = self._tells or any(frame.told.values())  # some fill `rewards` alone
        for agent, told in frame.told.items() if self._tells else ():
            sums = self._owed[agent], self._total[agent]  # and some never start the sum anew
            if not any(math.isclose(told, own, rel_tol=1e-4, abs_tol=1e-5) for own in sums):
                raise ValueError(
                    f"last() gives {short_repr(agent)} a reward of {told:g}, but its entries in "
                    f"`rewards` since its last move add up to {sums[0]:g}; in each step, set every "
                    "agent's entry to that step's reward, and then call _accumulate_rewards()"
                )


def _parts(returned: Any, method: str, count: int) -> Any:
    if not isinstance(returned, tuple | list) or len(returned) != count:
        parts = "observations, rewards, terminations, truncations" if count > 2 else "observations"
        raise ValueError(
            f"the environment's {method} returned {short_repr(returned)}; return {parts} and infos"
        )
    return returned


def _status(terminated: Any, truncated: Any, otherwise: int) -> int:
    return TERMINATED if terminated else TRUNCATED if truncated else otherwise


class GymApi:
    takes_turns = False

    def agents(self, env: Any) -> list[Any]:
        return [AGENT]

    def spaces(self, env: Any, agent: Any) -> tuple[Any, Any]:
        return env.observation_space, env.action_space

    def reset(self, env: Any, seed: int) -> Frame:
        observation, info = _parts(env.reset(seed=seed), "reset", 2)
        return self.look(env, {AGENT: observation}, {AGENT: info})

    def step(self, env: Any, actions: Mapping[Any, Any]) -> Frame:
        returned = env.step(actions[AGENT])
        observation, reward, terminated, truncated, info = _parts(returned, "step", 5)
        frame = self.look(env, {AGENT: observation}, {AGENT: info})
        frame.status[AGENT] = _status(terminated, truncated, ACTING)
        return frame._replace(rewards={AGENT: reward})

    def look(self, env: Any, observations: Mapping[Any, Any], infos: Mapping[Any, Any]) -> Frame:
        """The frame of a running episode, given what its last reset or step returned."""
        told = "action_mask" in (infos.get(AGENT) or ())
        if not told and env.has_wrapper_attr("action_masks"):  # sb3-contrib's convention
            infos = {AGENT: {"action_mask": env.get_wrapper_attr("action_masks")()}}
        return Frame({AGENT: ACTING}, observations, infos, {})


class ParallelApi(GymApi):
    def agents(self, env: Any) -> list[Any]:
        if not getattr(env, "possible_agents", None):
            raise ValueError(f"{env} has no possible_agents; list every agent there")
        return list(env.possible_agents)

    def spaces(self, env: Any, agent: Any) -> tuple[Any, Any]:
        return env.observation_space(agent), env.action_space(agent)

    def reset(self, env: Any, seed: int) -> Frame:
        return self.look(env, *_parts(env.reset(seed=seed), "reset", 2))

    def step(self, env: Any, actions: Mapping[Any, Any]) -> Frame:
        returned = env.step(dict(actions))
        observations, rewards, terminated, truncated, infos = _parts(returned, "step", 5)
        status = dict.fromkeys(env.agents, ACTING)
        for agent in (*actions, *status):
            otherwise = status.get(agent, TERMINATED)
            status[agent] = _status(terminated.get(agent), truncated.get(agent), otherwise)
        return Frame(status, observations, infos, rewards)

    def look(self, env: Any, observations: Mapping[Any, Any], infos: Mapping[Any, Any]) -> Frame:
        return Frame(dict.fromkeys(env.agents, ACTING), observations, infos, {})


class AecApi(ParallelApi):
    takes_turns = True
    #: Until it has, it may be one that clears them at once, and pays only through `last()`.
    _filled_rewards = False

    def reset(self, env: Any, seed: int) -> Frame:
        env.reset(seed=seed)
        return self._to_next_turn(env)

    def step(self, env: Any, actions: Mapping[Any, Any]) -> Frame:
        ((mover, action),) = actions.items()
        before = {} if self._filled_rewards else {**_owed(env), mover: 0}
        env.step(action)
        rewards = dict(env.rewards)
        self._filled_rewards = self._filled_rewards or any(rewards.values())
        if not self._filled_rewards:
            rewards = {agent: owed - before.get(agent, 0) for agent, owed in _owed(env).items()}
        return self._to_next_turn(env)._replace(rewards=rewards)

    def look(self, env: Any, observations: Any = None, infos: Any = None) -> Frame:
        terminated, truncated, turn = env.terminations, env.truncations, env.agent_selection
        status = {
            agent: _status(
                terminated[agent], truncated[agent], WAITING if agent != turn else ACTING
            )
            for agent in env.agents
        }
        seen = {agent: env.observe(agent) for agent, now in status.items() if now != TERMINATED}
        owed = _owed(env)
        told = {a: owed.get(a, 0) for a, now in status.items() if now != WAITING}
        if type(env).last is not AECEnv.last and turn in told:
            told[turn] = env.last(False)[1]
        return Frame(status, seen, env.infos, {}, told)

    def _to_next_turn(self, env: Any) -> Frame:
        """An agent that has ended must be stepped with None before the next one gets its turn."""
        frame = self.look(env)
        while WAITING in frame.status.values() and ACTING not in frame.status.values():
            env.step(None)
            later = self.look(env)
            seen = {**frame.observations, **later.observations}
            told = {**frame.told, **later.told}
            frame = Frame(frame.status | later.status, seen, later.infos, {}, told)
        return frame


def _owed(env: Any) -> Mapping[Any, Any]:
    """What `last()` would give each agent."""
    return getattr(env, "_cumulative_rewards", {})


Api = GymApi


def api_of(env: Any) -> Api:
    if isinstance(env, AECEnv):
        return AecApi()
    if isinstance(env, ParallelEnv):
        return ParallelApi()
    if isinstance(env, gymnasium.Env) and not hasattr(env, "possible_agents"):
        return GymApi()
    raise ValueError(
        f"{type(env).__name__} is not a Gymnasium, PettingZoo AEC or PettingZoo parallel "
        "environment; give one of those"
    )
