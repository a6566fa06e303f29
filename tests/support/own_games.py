"""Small ordinary environments, of each kind and with each fault."""

import random
import threading

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class Corridor(gymnasium.Env):
    """Walk from 0 to 4 within 8 steps. Actions are -1 and 1 places, numbered 1 and 2."""

    observation_space = spaces.Discrete(5)
    action_space = spaces.Discrete(2, start=1)
    metadata = {"perfect_information": True}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.time = 0
        return 0, self.info()

    def info(self):
        return {"action_mask": np.array([self.place > 0, True], np.int8)}

    def slip(self):
        return 0

    def step(self, action):
        assert action == 2 or (action == 1 and self.place > 0)
        self.place = max(self.place + (1 if action == 2 else -1) - self.slip(), 0)
        self.time += 1
        home = self.place == 4
        return self.place, float(home), home, self.time == 8, self.info()


class Slippery(Corridor):
    def slip(self):
        return int(self.np_random.random() < 0.4)


class GloballySlippery(Corridor):
    def slip(self):
        return int(random.random() < 0.5)


class Unseeded(Slippery):
    def reset(self, *, seed=None, options=None):
        return super().reset()


class Engine:
    """Stands for a simulator in another language."""

    def __init__(self):
        self.place, self.lock = 0, threading.Lock()


class Foreign(Corridor):
    place = property(lambda s: s.engine.place, lambda s, place: setattr(s.engine, "place", place))

    def __init__(self):
        self.engine = Engine()


class Saving(Foreign):
    def get_state(self):
        return self.place, self.time

    def set_state(self, state):
        self.place, self.time = state


class Forgetful(Saving):
    def set_state(self, state):
        self.time = state[1]


class Nim(AECEnv):
    """Take 1 to 3 of the stones. Whoever takes the last wins."""

    metadata = {"name": "nim", "perfect_information": True}

    def __init__(self, stones=7):
        self.possible_agents, self.stones = ["first", "second"], stones

    def observation_space(self, agent):
        mask = spaces.MultiBinary(3)
        return spaces.Dict(observation=spaces.Discrete(self.stones + 1), action_mask=mask)

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.left = ["first", "second"], "first", self.stones
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in "ab")
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in "ab")
        self.infos = {agent: {} for agent in self.agents}

    def observe(self, agent):
        return {"observation": self.left, "action_mask": (np.arange(3) < self.left).astype(np.int8)}

    def step(self, action):
        if self.terminations[mover := self.agent_selection]:
            return self._was_dead_step(action)
        assert action < self.left
        self.left -= action + 1
        self.agent_selection = "second" if mover == "first" else "first"
        if not self.left:
            self.rewards = {mover: 1, self.agent_selection: -1}
            self.terminations = dict.fromkeys(self.agents, True)
        self._accumulate_rewards()


class Darts(ParallelEnv):
    """Each throws three times, and is paid its action plus luck. The agent 1 leaves after two."""

    metadata = {"name": "darts", "perfect_information": True, "teams": "each"}
    possible_agents = [0, 1]

    def observation_space(self, agent):
        return spaces.Box(0, 3, (1,), np.float32)

    def action_space(self, agent):
        return spaces.MultiDiscrete([2, 3]) if agent else spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.time, self.rng = [0, 1], 0, np.random.RandomState(seed)
        return self.look(self.agents), {agent: {} for agent in self.agents}

    def look(self, agents):
        return {agent: np.array([self.time], np.float32) for agent in agents}

    def step(self, actions):
        assert all(self.action_space(agent).contains(actions[agent]) for agent in self.agents)
        self.time += 1
        rewards = {agent: np.sum(actions[agent]) + self.rng.rand() for agent in self.agents}
        ended = {agent: self.time == 3 - agent for agent in self.agents}
        self.agents = [agent for agent in self.agents if not ended[agent]]
        return self.look(ended), rewards, ended, dict.fromkeys(ended, False), {a: {} for a in ended}


class Archery(gymnasium.Env):
    """One shot. Action 1 is a little better than action 0, and luck depends on both."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(4)
    metadata = {"perfect_information": True}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, self.np_random.random(4)[action] + 0.5 * (action == 1), True, False, {}


class Lifting(ParallelEnv):
    """For five steps, each agent gets a point for every agent that lifts."""

    metadata = {"name": "lifting"}

    def __init__(self, agents=("a", "b")):
        self.possible_agents = list(agents)

    def observation_space(self, agent):
        return spaces.Box(0, 5, (1,), np.float32)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return self.look(), {agent: {} for agent in self.agents}

    def look(self):
        return {agent: np.array([self.time], np.float32) for agent in self.agents}

    def pay(self, actions):
        return dict.fromkeys(actions, float(sum(actions.values())))

    def leaves(self, agent):
        return self.time == 5

    def step(self, actions):
        self.time += 1
        seen, ended = self.look(), {agent: self.leaves(agent) for agent in self.agents}
        self.agents = [agent for agent in self.agents if not ended[agent]]
        infos = {agent: {"time": self.time} for agent in ended}
        return seen, self.pay(actions), ended, dict.fromkeys(ended, False), infos


def always(action):
    return lambda observations: dict.fromkeys(observations, action)
