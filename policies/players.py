"""Players: any `PlayerSpec`, bound to an environment."""

from typing import Any

import numpy as np

from covey.core.bots import Bot, IdleBot, Lineup, RandomBot
from covey.core.game import ACTING, Game, is_live
from covey.core.jit import Array
from covey.core.rng import next_seeds
from covey.core.state_ops import leaves
from covey.envs.adapters.base import Adapter
from covey.envs.external.game import ExternalGame
from covey.policies.external_player import ExternalPlayer
from covey.policies.function_bot import FunctionBot
from covey.policies.observing import CallerObservations, ObservingBot, by_agent, changed_observation
from covey.policies.spec import PlayerSpec


def load_bots(source: Any, game: Game[Any], **settings: Any) -> list[Bot]:
    """Any player, in every open seat of `game` that it can take."""
    return PlayerSpec.of(source, **settings).bots(game)


class Player:
    """Chooses actions in one of covey's environments, which may be behind any wrappers."""

    def __init__(self, env: Adapter, bots: list[Bot], outermost: Any = None) -> None:
        self._env, self._outermost = env, env if outermost is None else outermost
        if isinstance(bots[0], FunctionBot):  # it gets all that the caller hands over, in one call
            bots = [bots[0].in_seats(Lineup(bots).agents.tolist(), self._outermost is not env)]
        self._lineup, self._game = Lineup(bots), env.game.full
        self._memories: tuple[Any, ...] | None = None
        self._seats = {self._game.agents[seat]: seat for seat in self._lineup.agents}
        #: A joint decision of which some agents have yet to be asked: its State, and those agents.
        self._pending: tuple[list[bytes], set[str], Array] | None = None
        #: The agents that it can play.
        self.agents = list(self._seats)

    def reset(self, seed: int | None = None) -> None:
        """Call after each reset of the environment. `seed` fixes the player's own chance."""
        state = self._env.game.full_state(self._env.game_state)
        self._memories, self._pending = self._lineup.start(state, seed), None

    def act(self, observations: Any, infos: Any = None) -> Any:
        """An action for each live agent in `observations` that it can play.

        Args:
            observations: a dict by agent, in which None stands for the game's own. An AEC
                environment's one observation gives one action.
            infos: in the same form. Pass them if the masks are in them.
        """
        if self._memories is None:
            raise ValueError("the player has not started; call player.reset() after env.reset()")
        game, state = self._game, self._env.game.full_state(self._env.game_state)
        turn = getattr(self._outermost, "agent_selection", None)
        handed, keyed = by_agent(observations, infos, game.agents, turn)
        status = game.status(state)[0]
        live = is_live(status)
        asked = {a: s for a, s in self._seats.items() if a in handed.observations and live[s]}
        handed = CallerObservations(
            {agent: handed.observations[agent] for agent in asked}, handed.infos
        )
        actions, fresh = self._decision(state, set(asked), status)
        for bot, memory in zip(self._lineup.bots, self._memories, strict=True):
            if isinstance(bot, ObservingBot) and bot.takes_handed:
                bot.act_on(memory, state, actions, self._completed(handed, state, bot))
            elif type(bot) is RandomBot and not game.continuous:
                self._at_random(bot, memory, state, actions, handed)
            else:
                if not isinstance(getattr(bot, "bot", bot), IdleBot | RandomBot):
                    self._require_own(handed, state, bot)
                if fresh:
                    bot.act(memory, state, actions)
        chosen = {agent: self._action(actions, seat) for agent, seat in asked.items()}
        return chosen if keyed else next(iter(chosen.values()), None)

    def _decision(self, state: Any, asked: set[str], status: Array) -> tuple[Array, bool]:
        """The actions to fill in, and whether they are new.

        Agents that are asked one by one, as under the AEC API, get parts of one joint decision.
        """
        others = {a for a, seat in self._seats.items() if status[seat] == ACTING} - asked
        world = [leaf.tobytes() for leaf in leaves(state)] if others else []
        if self._pending and self._pending[0] == world and asked <= self._pending[1]:
            self._pending[1].difference_update(asked)
            return self._pending[2], False
        self._pending = world, others, self._game.blank_actions(1)
        return self._pending[2], True

    def _completed(self, handed: CallerObservations, state: Any, bot: Bot) -> CallerObservations:
        """With the game's own observations in place of None, and its infos if none were given."""
        names = [self._game.agents[agent] for agent in bot.agents]
        blank = [name for name in names if handed.observations.get(name, 0) is None]
        told = blank if handed.infos or not bot.reads_infos else names  # type: ignore[attr-defined]
        if not told:
            return handed
        agents = [self._env.game.agents.index(name) for name in told]
        own, infos = self._env.show(self._env.game_state, agents)
        observations = {**handed.observations, **{name: own[name] for name in blank}}
        return CallerObservations(observations, {**infos, **handed.infos})

    def _at_random(
        self, bot: Bot, memory: Any, state: Any, actions: Array, handed: CallerObservations
    ) -> None:
        bot.act(memory, state, actions)
        if agents := handed.acting(self._game, state, bot.agents):
            legal = handed.legal(self._game, state, agents)
            units = legal.shape[1]
            if not np.array_equal(
                legal, CallerObservations({}, {}).legal(self._game, state, agents)
            ):
                rng = np.random.default_rng(next_seeds(memory, np.arange(1)))
                actions[0, agents, :units] = (rng.random(legal.shape) + legal).argmax(axis=2)

    def _require_own(self, handed: CallerObservations, state: Any, bot: Bot) -> None:
        """A bot that reads the State would play on what the caller meant to keep from it."""
        game = self._game
        acting = handed.acting(game, state, bot.agents)
        network = isinstance(bot, ObservingBot) and not isinstance(bot, FunctionBot)
        for group in game.groups:
            agents = [agent for agent in acting if agent in group.agents]
            if agents and (agent := handed.first_changed(game, state, agents)):
                raise changed_observation(agent, network)

    def _action(self, actions: Array, seat: int) -> Any:
        units = self._game.groups[self._game.group_of[seat]].units
        own = actions[0, seat, :units]
        if self._game.continuous:
            return own.astype(np.float32)
        return int(own[0]) if units == 1 else own.copy()


def load_player(source: Any, env: Any, **settings: Any) -> Player | ExternalPlayer:
    """A player, bound to an environment.

    Args:
        source: a built-in player's name, the path of an export or a checkpoint, a function
            `act(observations, infos)`, a subclass of `Bot`, or a `PlayerSpec`. A checkpoint is a
            pickle, so load only ones that you trust.
        env: one of covey's environments, or a Gymnasium or PettingZoo one.
        settings: such as `temperature=0` and `search=False`. docs/players.md lists them.
    """
    spec, adapter = PlayerSpec.of(source, **settings), getattr(env, "unwrapped", env)
    if isinstance(adapter, Adapter):
        game = adapter.game
        spec = spec.read(game)
        # A policy that was trained on such an environment as an ordinary one plays it as one.
        if isinstance(game.full.unwrapped, ExternalGame) or not spec.learned_ordinary_env:
            return Player(adapter, spec.checked(game).bots(game), env)
    return ExternalPlayer(env, spec)
