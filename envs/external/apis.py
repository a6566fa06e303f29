"""One way to reset and step the three kinds of environment."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium
from pettingzoo import AECEnv, ParallelEnv

from covey.core.game import ACTING, TERMINATED, TRUNCATED, WAITING

#: The name of the one agent of a Gymnasium environment.
AGENT = "agent"


class Frame(NamedTuple):
    """What an environment says after a reset or a step, by agent."""

    status: dict[Any, int]
    observations: Mapping[Any, Any]
    infos: Mapping[Any, Any]
    rewards: Mapping[Any, Any]


def _status(terminated: Any, truncated: Any, otherwise: int) -> int:
    return TERMINATED if terminated else TRUNCATED if truncated else otherwise


class GymApi:
    takes_turns = False

    def agents(self, env: Any) -> list[Any]:
        return [AGENT]

    def spaces(self, env: Any, agent: Any) -> tuple[Any, Any]:
        return env.observation_space, env.action_space

    def reset(self, env: Any, seed: int) -> Frame:
        observation, info = env.reset(seed=seed)
        return self.look(env, {AGENT: observation}, {AGENT: info})

    def step(self, env: Any, actions: Mapping[Any, Any]) -> Frame:
        observation, reward, terminated, truncated, info = env.step(actions[AGENT])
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
        return self.look(env, *env.reset(seed=seed))

    def step(self, env: Any, actions: Mapping[Any, Any]) -> Frame:
        observations, rewards, terminated, truncated, infos = env.step(dict(actions))
        status = dict.fromkeys(env.agents, ACTING)
        for agent in (*actions, *status):
            otherwise = status.get(agent, TERMINATED)
            status[agent] = _status(terminated.get(agent), truncated.get(agent), otherwise)
        return Frame(status, observations, infos, rewards)

    def look(self, env: Any, observations: Mapping[Any, Any], infos: Mapping[Any, Any]) -> Frame:
        return Frame(dict.fromkeys(env.agents, ACTING), observations, infos, {})


class AecApi(ParallelApi):
    takes_turns = True

    def reset(self, env: Any, seed: int) -> Frame:
        env.reset(seed=seed)
        return self._to_next_turn(env)

    def step(self, env: Any, actions: Mapping[Any, Any]) -> Frame:
        (action,) = actions.values()
        env.step(action)
        rewards = dict(env.rewards)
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
        return Frame(status, seen, env.infos, {})

    def _to_next_turn(self, env: Any) -> Frame:
        """An agent that has ended must be stepped with None before the next one gets its turn."""
        frame = self.look(env)
        while WAITING in frame.status.values() and ACTING not in frame.status.values():
            env.step(None)
            later = self.look(env)
            seen = {**frame.observations, **later.observations}
            frame = Frame(frame.status | later.status, seen, later.infos, {})
        return frame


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
