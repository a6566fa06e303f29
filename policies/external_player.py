"""A player bound to an ordinary Gymnasium or PettingZoo environment."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from covey.core.bots import Bot, Lineup
from covey.core.game import ACTING
from covey.envs.external.apis import AGENT, GymApi
from covey.envs.external.check import require_copies
from covey.envs.external.copies import keeps_own_state, layers, unchecked
from covey.envs.external.game import ExternalGame
from covey.envs.external.stage import Position


class ExternalPlayer:
    """It searches in a second instance. One with `get_state` is searched itself, and put back."""

    def __init__(self, env: Any, game: ExternalGame, bots: list[Bot]) -> None:
        self._env, self._game, self._lineup = env, game, Lineup(bots)
        self._memories: tuple[Any, ...] | None = None
        #: The agents that it can play.
        self.agents = [game.names[agent] for agent in self._lineup.agents]
        copies = any(getattr(bot, "steps_the_game", False) for bot in bots)
        self._borrows = copies and any(map(keeps_own_state, layers(env)))
        if self._borrows:
            game.stage.understudy = unchecked(env)
        elif copies:
            try:
                require_copies(game)
            except ValueError as error:
                raise ValueError(
                    f"{str(error).rpartition(';')[0]}; play with search=False, or in "
                    "aec_env(maker, replay_moves=True) or parallel_env(maker, replay_moves=True)"
                ) from None

    def reset(self, seed: int | None = None) -> None:
        """Call after each reset of the environment."""
        self._memories = self._lineup.start(self._game.allocate(1), seed)

    def act(self, observations: Any, infos: Any = None) -> Any:
        """A dict of observations by agent gives a dict of actions, and one observation an action.

        Pass `infos` in the same form if the masks are in them.
        """
        if self._memories is None:
            raise ValueError("the player has not started; call player.reset() after env.reset()")
        game, env, api = self._game, self._env, self._game.stage.api
        by_agent = isinstance(observations, Mapping) and set(observations) <= set(game.names)
        if not by_agent:
            if type(api) is not GymApi and not api.takes_turns:
                raise ValueError(f"give a dict of observations by agent, from {game.names[:5]}")
            agent = env.agent_selection if api.takes_turns else AGENT
            observations, infos = {agent: observations}, {agent: infos}
        state, position, actions = game.allocate(1), Position(0, [], 0), game.blank_actions(1)
        position.env = env
        game.enter(state, 0, position, api.look(env, observations, infos or {}))
        with self._lent(position):
            self._lineup.act(self._memories, state, actions)
        chosen = {
            game.names[agent]: game.action_of(agent, actions[0, agent].tolist())
            for agent in self._lineup.agents
            if game.names[agent] in observations and state.status[0, agent] == ACTING
        }
        return chosen if by_agent else next(iter(chosen.values()), None)

    @contextlib.contextmanager
    def _lent(self, position: Position) -> Iterator[None]:
        """Keep what the search does out of the environment, and off its screen."""
        if not self._borrows:
            yield
            return
        copier, own = self._game.stage.copier, vars(layers(self._env)[-1])
        position.saved = copier.save(self._env)
        shown, own["render_mode"] = own.get("render_mode"), None
        try:
            yield
        finally:
            own["render_mode"] = shown
            copier.load(self._env, position.saved)
