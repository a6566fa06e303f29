"""The built-in players, and the wrappers that mix them or give any bot safe moves."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from covey.core.bots import Bot
from covey.core.jit import Array
from covey.envs.halite.orders import keep_apart
from covey.envs.halite.state import State


class OneOf(Bot):
    """In each episode, one of several built-in players, which all keep just a random generator."""

    def __init__(self, game: Any, agents: Sequence[int], names: Sequence[str]) -> None:
        super().__init__(game, agents)
        self.names = np.array(names)
        self.bots = {name: game.make_bot(name, agents) for name in names}

    def allocate(self, worlds: int) -> tuple[Array, Array]:
        """Each world's seed, which picks the player, and that player's generator."""
        return np.zeros(worlds, np.uint64), np.zeros(worlds, np.uint64)

    def reset(self, memory: Any, state: State, rows: Array, seeds: Array) -> None:
        memory[0][rows] = memory[1][rows] = seeds

    def act(self, memory: Any, state: State, actions: Array) -> None:
        picked, offered = self.names[memory[0] % np.uint64(len(self.names))], actions.copy()
        for name, bot in self.bots.items():
            bot.act(memory[1], state, offered)
            actions[picked == name] = offered[picked == name]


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
