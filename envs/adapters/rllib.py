"""A Game as an RLlib `MultiAgentEnv`. Importing this module loads Ray."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from covey.core import ray_compat
from covey.core.game import ACTING, TERMINATED, Game, Group
from covey.core.jit import Array
from covey.core.options import check_seed
from covey.envs.adapters.base import Adapter, checked_switch
from covey.envs.registry import make_game
from covey.envs.unused import stored_options

ByAgent = dict[str, Any]

#: The keys of an `env_config` that are the adapter's and not the game's.
ADAPTER_OPTIONS = ("masks", "states", "global_state", "render_mode")


def flat_space(group: Group) -> spaces.Box:
    """The observation space by default."""
    box = group.observation_space
    return spaces.Box(box.low.ravel().astype(np.float32), box.high.ravel().astype(np.float32))


def masked_space(group: Group) -> spaces.Dict:
    """The observation space under `masks=True`."""
    mask = spaces.Box(0, 1, (group.units * group.choices,), np.int8)
    return spaces.Dict(observation=group.observation_space, action_mask=mask)


def game_of(env_config: Mapping[str, Any]) -> Game[Any]:
    """The game of an `env_config`, which has its id under "game"."""
    options = {key: value for key, value in env_config.items() if key not in ADAPTER_OPTIONS}
    if "game" not in options:
        raise ValueError("env_config names no game; add its id under 'game'")
    return make_game(options.pop("game"), **options)


class GameMultiAgentEnv(Adapter, MultiAgentEnv):
    """Only agents that must act, or have just ended, get an observation, with all reward owed.

    Takes a Game, or an `env_config` with the id under "game". Observations are flat float32
    vectors, which RLlib's default model accepts. With `masks=True` they are dicts of the game's
    own "observation" and a flat "action_mask". With `states=True` each info has a "state" for a
    search to plan in: a copy of the world, with all that the agent's team cannot know redrawn.
    With `global_state=True` each info has the game's "global_state", as one array that all share.
    """

    _episode_fields = ("agents", "_owed", "_unsettled")

    def __init__(
        self,
        game: Game[Any] | Mapping[str, Any],
        masks: bool = False,
        render_mode: str | None = None,
        states: bool = False,
        global_state: bool = False,
    ) -> None:
        MultiAgentEnv.__init__(self)
        runner = ray_compat.runner_making_env()
        self._stream = (runner.worker_index or 0, runner.config.seed or 0) if runner else ()
        if isinstance(game, Mapping):
            masks, render_mode = game.get("masks", masks), game.get("render_mode", render_mode)
            global_state = game.get("global_state", global_state)
            with stored_options():
                states, game = game.get("states", states), game_of(game)
        self._masks, self._states = checked_switch("masks", masks), checked_switch("states", states)
        self._global_state = checked_switch("global_state", global_state)
        self._redraws = np.random.default_rng()
        self._open(game, render_mode)
        self.agents = list(self.possible_agents)
        self.observation_space = spaces.Dict(self.observation_spaces)
        self.action_space = spaces.Dict(self.action_spaces)

    def _observation_space(self, group: Group) -> spaces.Space[Any]:
        return masked_space(group) if self._masks else flat_space(group)

    def _present(self, views: Array, masks: list[Any] | None) -> Iterable[Any]:
        if not self._masks:
            return views.astype(np.float32, copy=False).reshape(len(views), -1)
        flat = [None] * len(views) if masks is None else map(np.ravel, masks)
        pairs = zip(views, flat, strict=True)
        return [{"observation": view, "action_mask": mask} for view, mask in pairs]

    def _look(self, agents: Any) -> tuple[ByAgent, ByAgent]:
        observations, infos = super()._look(agents)
        if self._masks and not self.game.masked:
            for agent, seen in observations.items():
                group = self._groups[self._number[agent]]
                seen["action_mask"] = np.ones(group.units * group.choices, np.int8)
        if self._states:
            self._offer_states(infos)
        if self._global_state:
            whole = np.array(self.state())  # a game may give a view of its State
            for info in infos.values():
                info["global_state"] = whole
        return observations, infos

    def _offer_states(self, infos: ByAgent) -> None:
        game, state = self.game.full, self.game.full_state(self.game_state)
        by_team: dict[str, Any] = {}
        for agent, info in infos.items():
            team = self.game.teams[self.game.team_of[self._number[agent]]]
            if team not in by_team:
                by_team[team] = game.redraw(state, team, self._redraws.integers(2**63, size=1))
            info["state"] = by_team[team]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        # RLlib checks each new environment with a fixed seed. Were that to stay in force, all
        # runners of an unseeded run would go on to play the same episodes.
        probe = seed is not None and self._stream and ray_compat.runner_making_env()
        if seed is not None and self._stream:
            # RLlib gives seed + runner + world, so runners, and runs, would share most seeds.
            mixed = np.random.SeedSequence(check_seed(seed), spawn_key=self._stream)
            seed = int(mixed.generate_state(1, np.uint64)[0])
        self._start(seed, options)
        if probe:
            self._seeds = np.random.default_rng()
        if self._states:
            self._redraws = np.random.default_rng(self._seeds.bit_generator.jumped())  # type: ignore[attr-defined]
        self._owed = np.zeros(len(self.possible_agents))
        self._unsettled: set[int] = set()  # agents that have acted, and not been told of an end
        self._skip_idle_steps()
        self.agents = [self.possible_agents[agent] for agent in self._live()]
        return self._look(self._acting())

    def step(
        self, action_dict: Mapping[str, Any]
    ) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        acting = self._acting()
        rewards = self._advance(action_dict)
        self._owed += rewards
        self._unsettled.update(acting)
        self._skip_idle_steps()
        live = self._live()
        # RLlib loses the reward of an agent that ends without a final observation. It also ends
        # the episode once all the agents that it has met are done, so while only newcomers are
        # left, the news waits for a step.
        ended = self._unsettled.difference(live)
        if live and ended == self._unsettled:
            ended = set()
        told = sorted([*self._acting(), *ended])
        paid = {}
        for agent in told:
            if agent in self._unsettled:  # otherwise there is no action yet to credit
                paid[self.possible_agents[agent]] = float(self._owed[agent])
                self._owed[agent] = 0
        self._unsettled -= ended
        self.agents = [self.possible_agents[agent] for agent in sorted({*live, *told})]
        observations, infos = self._look(told)
        terminated, truncated = self._ends(told)
        cut = any(truncated.values())
        if cut and not live and TERMINATED in self._status:
            # Told that each agent is done and that one of them died, RLlib would count the
            # survivors as terminated too, and not bootstrap them. "__all__" alone truncates them.
            truncated = {}
        terminated["__all__"] = not live and not cut
        truncated["__all__"] = not live and cut
        return observations, paid, terminated, truncated, infos

    def _skip_idle_steps(self) -> None:
        while ACTING not in self._status and self._live():
            self._owed += self._advance({})
