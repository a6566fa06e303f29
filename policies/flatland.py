"""Any Flatland player at the controls of flatland-rl's own `RailEnv`."""

from typing import Any

from covey.envs.flatland.mirror import Mirror
from covey.policies.players import Player, load_bots


class RailEnvPlayer:
    """Like `load_player`'s, but its actions are keyed by flatland-rl's handles."""

    def __init__(self, source: Any, env: Any, **settings: Any) -> None:
        """`source` and `settings`, such as `guard="reserved"`, are as for `load_player`.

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
