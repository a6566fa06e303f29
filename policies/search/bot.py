"""A planner as a Bot."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from covey.core.bots import Bot
from covey.core.game import ACTING
from covey.core.jit import Array
from covey.core.state_ops import put_rows, take_rows
from covey.policies.search.planner import Planner
from covey.policies.search.search import Decision
from covey.policies.search.settings import SearchSettings


class SearchBot(Bot):
    """Plays `agents` of the planner's team: with search, or by the network if `settings` is None.

    Its memory is a random generator, and with `reuse_subtree` also a tree, for each world.
    """

    def __init__(
        self,
        planner: Planner,
        agents: Sequence[int],
        settings: SearchSettings | None,
        temperature: float = 0.0,
        explore: bool = False,
    ) -> None:
        super().__init__(planner.game, agents)
        self.planner, self.settings = planner, settings
        self.temperature, self.explore = temperature, explore

    @property
    def searches(self) -> bool:
        return self.settings is not None

    @property
    def steps_the_game(self) -> bool:
        return self.searches and self.planner.model.true_rules

    @property
    def reads_hidden_state(self) -> bool:
        return self.searches and self.planner.redraws

    def without_search(self) -> "SearchBot":
        return SearchBot(self.planner, self.agents.tolist(), None, self.temperature)

    def allocate(self, worlds: int) -> tuple[Any, ...]:
        rng = np.zeros(worlds, np.uint64)
        if self.settings is None or not self.settings.reuse_subtree:
            return (rng,)
        return rng, self.planner.blank_forest(worlds, self.settings)

    def reset(self, memory: tuple[Any, ...], state: Any, rows: Array, seeds: Array) -> None:
        memory[0][rows] = seeds
        for forest in memory[1:]:
            forest.tree.size[rows] = 0

    def act(self, memory: tuple[Any, ...], state: Any, actions: Array) -> None:
        self.decide(memory, state, actions)

    def decide(
        self,
        memory: tuple[Any, ...],
        state: Any,
        actions: Array,
        asked: Array | None = None,
        warmth: Array | None = None,
    ) -> tuple[Array, Decision | None]:
        """`act`, returning the rows in which it did and what the search found there.

        `asked` (W, A) marks who is to act. `warmth` (W,) multiplies a search's temperature.
        """
        asked = self.game.status(state) == ACTING if asked is None else asked
        rows = np.flatnonzero(asked[:, self.agents].any(axis=1))
        if not len(rows):
            return rows, None
        own, roots, found = take_rows(memory, rows), take_rows(state, rows), None
        if self.settings is None:
            chosen = self.planner.by_network(roots, own[0], self.temperature)
        else:
            temperature = self.temperature * (1 if warmth is None else warmth[rows])
            found = self.planner.by_search(
                roots, own[0], self.settings, temperature, self.explore, *own[1:]
            )
            chosen = found.choices
        actions[np.ix_(rows, self.agents)] = chosen[:, self.agents]
        put_rows(memory, rows, own)
        return rows, found
