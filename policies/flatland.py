"""Any Flatland player at the controls of flatland-rl's own `RailEnv`."""

import importlib
from collections.abc import Mapping, Sequence
from typing import Any

from covey.envs.flatland.formats.official_reader import require_known_release
from covey.envs.flatland.mirror import Mirror
from covey.policies.players import Player, load_bots


class RailEnvPlayer:
    """Like `load_player`'s, but its actions are keyed by flatland-rl's handles."""

    def __init__(self, source: Any, env: Any, **settings: Any) -> None:
        """`source` and `settings`, such as `guard="booked"`, are as for `load_player`.

        `env` is the RailEnv.
        """
        if not hasattr(env, "rail_generator"):
            raise ValueError(f"{type(env).__name__} is not a RailEnv; use load_player")
        self._source, self._env, self._settings = source, env, settings
        self._bound: tuple[Mirror, Player] | None = None

    def reset(self, seed: int | None = None) -> None:
        """Call after each reset of the environment. `seed` fixes the player's own chance."""
        mirror = Mirror(self._env)
        player = Player(mirror, load_bots(self._source, mirror.game, **self._settings))
        player.reset(seed)
        self._bound = mirror, player

    def is_playing(self, env: Any) -> bool:
        return self._bound is not None and self._bound[0].shows(env)

    def act(self, observations: Any = None) -> dict[int, int]:
        """An action for each train that has not finished.

        `observations` are flatland-rl's, which no covey player reads: it makes its own.
        """
        if self._bound is None:
            raise ValueError("the player has not started; call player.reset() after env.reset()")
        mirror, player = self._bound
        mirror.catch_up()
        actions = player.act(dict.fromkeys(mirror.agents))
        return {
            n: actions[name] for n, name in enumerate(mirror.possible_agents) if name in actions
        }


class CoveyPolicy:
    """Any covey player as a flatland-rl `Policy`, for an environment with `FullEnvObservation`.

    It notices each new episode by itself.
    """

    def __init__(self, source: Any = "planner", seed: int = 0, **settings: Any) -> None:
        """`source` and `settings` are as for `load_player`. `seed` fixes the player's chance."""
        # flatland-rl is no dependency of covey's, so its class cannot be a base.
        importlib.import_module("flatland.core.policy").Policy.register(type(self))
        require_known_release()
        self._source, self._seed, self._settings = source, seed, settings
        self._player: RailEnvPlayer | None = None
        self._step, self._actions, self._asked = -1, dict[int, Any](), 0

    def act_many(self, handles: Sequence[int], observations: Any, **kwargs: Any) -> dict[int, Any]:
        """A `RailEnvActions` for each of `handles`."""
        seen = observations.values() if isinstance(observations, Mapping) else observations
        actions = self._decide(next(iter(seen))) if len(handles) else {}
        return {handle: actions[handle] for handle in handles}

    def act(self, observation: Any, handle: int | None = None, **kwargs: Any) -> Any:
        """Without `handle`, the calls of one step are for train 0, train 1 and so on."""
        actions = self._decide(observation)
        if handle is None:
            handle, self._asked = self._asked % len(actions), self._asked + 1
        return actions[handle]

    def _decide(self, env: Any) -> dict[int, Any]:
        if not hasattr(env, "rail_generator"):
            raise ValueError(
                "CoveyPolicy must observe the whole RailEnv; build that with "
                "obs_builder_object=FullEnvObservation()"
            )
        if self._player is None or not self._player.is_playing(env):
            self._player, self._step = RailEnvPlayer(self._source, env, **self._settings), -1
            self._player.reset(self._seed)
        if self._step != env._elapsed_steps:
            kind = importlib.import_module("flatland.envs.rail_env_action").RailEnvActions
            chosen = self._player.act()
            self._actions = {n: kind.from_value(chosen.get(n, 0)) for n in env.get_agent_handles()}
            self._step, self._asked = env._elapsed_steps, 0
        return self._actions
