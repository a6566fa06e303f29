"""The built-in players, and the wrapper that gives any bot safe moves."""

from typing import Any

from covey.envs.bots import Bot
from covey.envs.halite.orders import keep_apart
from covey.envs.halite.state import HOLD, State
from covey.envs.kernels import Array


class Idle(Bot):
    """Gives no orders, and so ends with the bank that it began with."""

    def act(self, memory: Array, state: State, actions: Array) -> None:
        actions[:, self.agents] = HOLD


class KeptApart(Bot):
    """A bot that was made for `safe_moves=True`, in a game without them."""

    game: Any

    def __init__(self, game: Any, bot: Bot) -> None:
        super().__init__(game, bot.agents.tolist())
        self.bot = bot

    def allocate(self, worlds: int) -> Any:
        return self.bot.allocate(worlds)

    def reset(self, memory: Any, state: State, rows: Array, seeds: Array) -> None:
        self.bot.reset(memory, state, rows, seeds)

    def act(self, memory: Any, state: State, actions: Array) -> None:
        self.bot.act(memory, state, actions)
        keep_apart(self.game.rules, state, self.agents, actions)
