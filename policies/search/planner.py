"""A team's decision in many worlds: what is hidden from it is redrawn, and then it searches."""

import functools
import os
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from covey.core.game import Game
from covey.core.jit import Array
from covey.core.rng import next_seeds
from covey.core.state_ops import count_bytes, count_rows, map_leaves, take_rows
from covey.policies.compatibility import is_ordinary
from covey.policies.networks.inputs import require_finite, sample_actions
from covey.policies.search.models import open_choices, views_of
from covey.policies.search.search import (
    Decision,
    Forest,
    Model,
    capacity,
    empty_forest,
    new_forest,
    plant,
    reroot,
    search,
)
from covey.policies.search.settings import SearchSettings

#: Trees are grown in batches of at most this size. One tree alone may take up to the larger one.
_BATCH_BYTES, MAX_TREE_BYTES = 2**28, 2**32
_MOST_TREES = 512


@functools.lru_cache(maxsize=1)
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Kept, since a new thread starts on its maker's core and with new pages. A fork has none."""
    return ThreadPoolExecutor(threads)


def reads_hidden_state(game: Game[Any], learned: bool) -> bool:
    """Learned rules start from all agents' observations, which with one team are its own.

    In an ordinary environment, such as Hanabi, teammates may not share what they see.
    """
    return not learned or len(game.full.agents if is_ordinary(game) else game.full.teams) > 1


class Planner:
    """Searches for one team of a full game. Teams in `searched` choose within the tree as well;
    the others are drawn from their priors. `model` is a `Model` that also has `for_search`."""

    def __init__(
        self,
        game: Game[Any],
        team: int,
        searched: Collection[int],
        model: Any,
        discount: float,
    ) -> None:
        self.game, self.team, self.discount = game, team, discount
        self.agents = np.flatnonzero(game.team_of == team)
        self.model, self._rules = model, model if model.true_rules else model.rules
        self.redraws = reads_hidden_state(game, not self.model.true_rules)
        self._slot_team = game.team_of.repeat(game.units)
        self._outside = ~np.isin(self._slot_team, [team, *searched])
        self._shape = (len(self._slot_team), game.choices, len(game.teams))
        one = empty_forest(game.allocate(1), 1, 1, self._shape)
        latent = 0 if model.true_rules else 4 * model.rules.predictor.width * len(game.agents)
        self._node_bytes = count_bytes(one) + latent

    def hide(self, state: Any, rng: Array) -> Any:
        """`state` as the team might imagine it."""
        seeds = next_seeds(rng, np.arange(len(rng)))
        return self.game.redraw(state, self.game.teams[self.team], seeds) if self.redraws else state

    def by_network(self, state: Any, rng: Array, temperature: float) -> Array:
        """Actions (W, A, U) without search."""
        found = self._rules.evaluate(self.hide(state, rng))
        require_finite(found.logits)
        rows = np.arange(len(rng))
        chosen = sample_actions(found.logits, found.legal, float(temperature), rng, rows)
        return chosen.reshape(len(rows), -1, self.game.units)

    def blank_forest(self, worlds: int, settings: SearchSettings) -> Forest:
        """Room for trees that are kept from move to move."""
        if not self.model.true_rules:
            raise ValueError(
                "reuse_subtree needs the true rules; leave it off with a learned model"
            )
        self._tree_bytes(settings)
        return empty_forest(self.game.allocate(1), worlds, capacity(settings), self._shape)

    def by_search(
        self,
        state: Any,
        rng: Array,
        settings: SearchSettings,
        temperature: float | Array,
        explore: bool = False,
        kept: Forest | None = None,
    ) -> Decision:
        """Choices as (W, A, U) and policies as (W, A, U, K), of which the team's own count.

        `kept` holds each world's tree from the team's last move, or one of size 0.
        """
        if settings.win_reward and not self.model.true_rules:
            raise ValueError("win_reward needs the true rules; leave it out with a learned model")
        state, count, model = self.hide(state, rng), count_rows(state), self.model.for_search()
        most = int(np.clip(_BATCH_BYTES // self._tree_bytes(settings), 1, _MOST_TREES))
        batches = -(-count // (most * settings.threads)) * settings.threads
        edges = np.unique(np.arange(batches + 1) * count // batches).tolist()
        spans = [*map(slice, edges, edges[1:])]
        for part in spans if kept else ():  # here, since it uses the game out of turn
            self._carry_over(model, _view(kept, part), _view(state, part), settings)

        def grow(part: slice) -> Decision:
            forest = _view(kept, part) if kept else new_forest(model, _view(state, part), settings)
            how = self._slot_team, self._outside, self.discount, settings, rng[part], explore
            return search(model, forest, *how, np.broadcast_to(temperature, count)[part])

        spread: Any = _pool(settings.threads, os.getpid()).map if settings.threads > 1 else map
        parts = [*spread(grow, spans)]
        choices, policy, value = (np.concatenate([p[i] for p in parts]) for i in range(3))
        shape = (count, len(self.game.agents), self.game.units)
        simulations = min(part.simulations for part in parts)
        return Decision(choices.reshape(shape), policy.reshape(*shape, -1), value, simulations)

    def _tree_bytes(self, settings: SearchSettings) -> int:
        size = self._node_bytes * capacity(settings)
        if size > MAX_TREE_BYTES:
            raise ValueError(
                f"a tree of {settings.simulations:,} simulations needs {size / 2**30:.0f} GB, "
                f"more than the limit of {MAX_TREE_BYTES // 2**30}; use fewer simulations"
            )
        return size

    def _carry_over(
        self, model: Model, forest: Forest, state: Any, settings: SearchSettings
    ) -> None:
        """Keep the most visited child that looks to the team like `state`, or else start anew.

        Going by what the team sees, and not by the moves really made, gives nothing away.
        """
        tree, nodes = forest.tree, forest.tree.parent.shape[1]
        rows, children = np.nonzero(
            (tree.parent == 0) & (np.arange(nodes) < tree.size[:, None]) & ~tree.ended
        )
        best = np.zeros(len(tree.size), np.int64)
        if len(rows):
            reached = map_leaves(lambda array: array[rows, children], forest.positions)
            alike = (self._looks(reached) == self._looks(state)[rows]).all(axis=1)
            order = np.argsort(tree.passes[rows, children][alike], kind="stable")
            best[rows[alike][order]] = children[alike][order]
        for row in np.flatnonzero(best).tolist():
            reroot(forest, row, int(best[row]), settings)
        if len(fresh := np.flatnonzero(best == 0)):
            plant(forest, fresh, *model.roots(take_rows(state, fresh)), settings)

    def _looks(self, state: Any) -> Array:
        """All that the team knows of each world, as one row."""
        game, rows = self.game, np.arange(count_rows(state))
        own = [
            views[:, np.isin(group.agents, self.agents)]
            for group, views in zip(game.groups, views_of(game, state, rows), strict=True)
        ]
        parts = [*own, open_choices(game, state)[:, self.agents]]
        return np.concatenate([part.reshape(len(rows), part[0].size) for part in parts], axis=1)


def _view(rows: Any, part: slice) -> Any:
    return map_leaves(lambda array: array[part], rows)
