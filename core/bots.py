"""Bots: whatever chooses actions for a batch of worlds, be it a script, a network or a search."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from covey.core.jit import Array, kernel
from covey.core.options import check_seed, unknown
from covey.core.rng import below, streams, uniform

_FIRST_SEAT_STREAM = 1000  # lower numbers are the games' own


class Experience(ABC):
    """What a seated bot learns across episodes. Training merges and checkpoints it."""

    @abstractmethod
    def get_state(self) -> dict[str, Any]:
        """Plain data, in which the episodes seen since `set_state` can be told apart."""

    @abstractmethod
    def set_state(self, state: dict[str, Any]) -> None: ...

    @abstractmethod
    def merge_states(self, states: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """What was last set here, and what is new in each of the runners' `states`."""


class Bot(ABC):
    """Plays some agents of a full game (one with every seat open).

    What a bot remembers within an episode is its memory: arrays with a row for each world, like a
    State. By default that is one random generator a world. A bot reads no more of the State than
    its team could know.
    """

    experience: Experience | None = None

    def __init__(self, game: Any, agents: Sequence[int]) -> None:
        self.game = game
        self.agents = np.array(agents, np.int64)

    def with_settings(self, settings: Mapping[str, Any]) -> "Bot":
        """A built-in player, as `name@key=value` changes it."""
        raise ValueError("this built-in player takes no settings; leave them out")

    def allocate(self, worlds: int) -> Any:
        return np.zeros(worlds, np.uint64)

    def reset(self, memory: Any, state: Any, rows: Array, seeds: Array) -> None:
        """Start an episode in `rows`."""
        memory[rows] = seeds

    def redraw(self, memory: Any, state: Any, rows: Array, seeds: Array) -> None:
        """Replace the plans in `rows`, in mid-episode, by ones that another team might guess."""
        self.reset(memory, state, rows, seeds)

    @abstractmethod
    def act(self, memory: Any, state: Any, actions: Array) -> None:
        """Write the actions of `agents` into `actions` (W, A, U)."""

    def finish(self, memory: Any, state: Any, rows: Array) -> None:  # noqa: B027
        """Learn from the real episodes that just ended in `rows`."""

    def valid(self, memory: Any) -> bool:
        """Whether a restored memory is safe for this bot's kernels."""
        return True


class Lineup:
    """Several bots in different seats of one full game, driven together."""

    def __init__(self, bots: Sequence[Bot]) -> None:
        self.bots = tuple(bots)
        self.agents = np.sort(np.concatenate([bot.agents for bot in bots]))

    def allocate(self, worlds: int) -> tuple[Any, ...]:
        return tuple(bot.allocate(worlds) for bot in self.bots)

    def reset(self, memories: tuple[Any, ...], state: Any, rows: Array, seeds: Array) -> None:
        for bot, memory in zip(self.bots, memories, strict=True):
            bot.reset(memory, state, rows, _seeds_for(bot, seeds))

    def start(self, state: Any, seed: int | None) -> tuple[Any, ...]:
        """Their memories for a new episode in the one world of `state`."""
        seed = int(np.random.default_rng().integers(2**63)) if seed is None else check_seed(seed)
        self.reset(memories := self.allocate(1), state, np.arange(1), np.array([seed], np.uint64))
        return memories

    def redraw(self, memories: tuple[Any, ...], state: Any, seeds: Array) -> None:
        for bot, memory in zip(self.bots, memories, strict=True):
            bot.redraw(memory, state, np.arange(len(seeds)), _seeds_for(bot, seeds))

    def act(self, memories: tuple[Any, ...], state: Any, actions: Array) -> None:
        for bot, memory in zip(self.bots, memories, strict=True):
            bot.act(memory, state, actions)

    def finish(self, memories: tuple[Any, ...], state: Any, rows: Array) -> None:
        for bot, memory in zip(self.bots, memories, strict=True):
            bot.finish(memory, state, rows)


def _seeds_for(bot: Bot, seeds: Array) -> Array:
    """A stream for each seat, so that no bot's draws follow the game's or another bot's."""
    return streams(seeds, _FIRST_SEAT_STREAM + int(bot.agents[0]))


def built_in_bots(game: Any, name: str) -> list[Bot]:
    """The built-in player `name` in every open seat of `game` that it can take."""
    full = game.full
    if name not in full.players:
        raise unknown(f"{game.id} player", name, full.players)
    bots = [
        full.make_bot(name, game.seats[list(group.agents)].tolist())
        for group in game.groups
        if group.name in full.players[name]
    ]
    if not bots:
        groups = " or ".join(full.players[name])
        raise ValueError(f"{name!r} plays {groups}, but no such seat is open; change the options")
    return bots


class IdleBot(Bot):
    """Takes the game's `default_action`: a train stays home, a fleet or a swarm stands still."""

    def act(self, memory: Array, state: Any, actions: Array) -> None:
        usual = np.broadcast_to(self.game.default_action, actions.shape[1:])
        actions[:, self.agents] = usual[self.agents]


class RandomBot(Bot):
    """Takes each legal action with equal probability."""

    def act(self, memory: Array, state: Any, actions: Array) -> None:
        if self.game.continuous:
            _choose_numbers(memory, self.agents, actions)
        else:
            _choose_legal(memory, self.game.legal(state), self.agents, actions)


@kernel
def _choose_numbers(rng: Array, agents: Array, actions: Array) -> None:
    for world in range(len(actions)):
        for agent in agents:
            for unit in range(actions.shape[2]):
                actions[world, agent, unit] = uniform(rng, world)


@kernel
def _choose_legal(rng: Array, legal: Array, agents: Array, actions: Array) -> None:
    for world in range(len(legal)):
        for agent in agents:
            for unit in range(legal.shape[2]):
                skip = below(rng, world, legal[world, agent, unit].sum())
                for choice in range(legal.shape[3]):
                    skip -= legal[world, agent, unit, choice]
                    if skip < 0:
                        actions[world, agent, unit] = choice
                        break
