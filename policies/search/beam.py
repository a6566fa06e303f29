"""Beam search: one agent plans a whole episode in a game that has no chance.

A tree must trust the values of its leaves. A beam carries its lines to the end and compares what
they have earned, so it gains even where no network can tell what is to come.
"""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from covey.core.bots import Bot
from covey.core.game import ACTING
from covey.core.jit import Array
from covey.core.state_ops import count_bytes, leaves, map_leaves, take_rows
from covey.policies.search.bot import SearchBot
from covey.policies.search.planner import MAX_TREE_BYTES, Planner
from covey.policies.search.settings import SearchSettings

BEAM = "beam"
#: A line keeps this much of its log prior from one step to the next. In time its return shows
#: whether an unlikely choice was a good one.
_PRIOR_DECAY = 0.3
_USUAL_WIDTH = 16
_TINY, _DIGITS = 1e-9, 5
_TREE_SETTINGS = SearchSettings.model_fields.keys() - {"simulations", "root"} | {"gamma"}


class Move(NamedTuple):
    seen: int  # a checksum of the observation in which it is to be made
    choice: int


class BeamBot(Bot):
    """Searches with the model of `planner`, and keeps a line for each of `settings.simulations`.

    Its memory is each world's moves to come, the next one last. It searches again only if the
    episode leaves that line.
    """

    searches = steps_the_game = True

    def __init__(self, planner: Planner, settings: SearchSettings) -> None:
        super().__init__(planner.game, [0])
        self.planner, self.settings, self.width = planner, settings, settings.simulations
        size = 2 * self.width * count_bytes(self.game.allocate(1))
        if size > MAX_TREE_BYTES:
            raise ValueError(
                f"a beam of {self.width:,} simulations needs {size / 2**30:.1f} GB, more than the "
                f"limit of {MAX_TREE_BYTES // 2**30}; use fewer simulations"
            )

    def allocate(self, worlds: int) -> Array:
        return np.full(worlds, None, object)

    def reset(self, memory: Array, state: Any, rows: Array, seeds: Array) -> None:
        memory[rows] = None

    def act(self, memory: Array, state: Any, actions: Array) -> None:
        rows = np.flatnonzero(self.game.status(state)[:, 0] == ACTING)
        for row, seen in zip(rows.tolist(), self._checksums(state, rows), strict=True):
            if not memory[row] or memory[row][-1].seen != seen:
                memory[row] = self._best_line(state, row)
            actions[row, 0, 0] = memory[row].pop().choice

    def _checksums(self, state: Any, rows: Array) -> Array:
        seen = self.game.observe(state, rows, np.zeros_like(rows)) if len(rows) else ()
        return np.array([zlib.crc32(own) for own in seen], np.int64)

    def _best_line(self, state: Any, row: int) -> list[Move]:
        model = self.planner.model.for_search()
        # Two buffers take turns, since new pages would cost as much as the game's steps.
        buffers = [take_rows(state, np.full(self.width, row)) for _ in range(2)]
        lines, found = model.roots(take_rows(state, np.array([row])))
        returns, priors, history = np.zeros(1), np.zeros(1), []
        while not found.ended.all():
            seen = self._checksums(lines, np.arange(len(returns)))
            logs = _log_softmax(found.logits[:, 0], found.legal[:, 0])
            scores = _promise(returns, priors)[:, None] + logs
            best = np.argsort(-scores, axis=None, kind="stable")[: self.width]
            parents, choices = np.divmod(best[np.isfinite(scores.flat[best])], logs.shape[1])
            history.append((seen, parents, choices))
            buffers.reverse()
            lines, found = model.step(_copied(lines, parents, buffers[0]), choices[:, None])
            returns = returns[parents] + found.reward[:, 0]
            priors = _PRIOR_DECAY * priors[parents] + logs[parents, choices]
        line, moves = returns.argmax(), []
        for seen, parents, choices in reversed(history):
            moves.append(Move(seen[parents[line]], choices[line]))
            line = parents[line]
        return moves


def _log_softmax(logits: Array, legal: Array) -> Array:
    logits = np.where(legal, logits, -np.inf)
    logits -= logits.max(axis=1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


def _promise(returns: Array, priors: Array) -> Array:
    """Of each line, as a logit. Of lines that have earned the same, only the likeliest goes on:
    they are mostly the same choices in another order, and would crowd out all others."""
    promise = priors + (returns - returns.mean()) / (returns.std() + _TINY)
    order = np.argsort(-promise, kind="stable")
    earned = (returns[order] / (abs(returns).max() + _TINY)).round(_DIGITS)
    promise[np.delete(order, np.unique(earned, return_index=True)[1])] = -np.inf
    return promise


def _copied(state: Any, rows: Array, buffer: Any) -> Any:
    """`take_rows`, into the first rows of `buffer`."""
    copy = map_leaves(lambda array: array[: len(rows)], buffer)
    for source, target in zip(leaves(state), leaves(copy), strict=True):
        source.take(rows, axis=0, out=target, mode="clip")
    return copy


def tree_settings(settings: Mapping[str, Any]) -> Mapping[str, Any]:
    """A player's `settings` for the tree whose model a beam takes over."""
    return {**settings, "root": "puct"} if settings.get("root") == BEAM else settings


def as_beams(bots: Sequence[Bot], settings: Mapping[str, Any], by_default: bool) -> list[Bot]:
    """`bots`, with a beam in place of each tree if a player's `settings` ask for that."""
    root = settings.get("root")
    trees = [bot for bot in bots if isinstance(bot, SearchBot) and bot.searches]
    fits = trees and all(b.game.planning_game is b.game and b.steps_the_game for b in trees)
    if root != BEAM and not (root is None and by_default and fits):
        return list(bots)
    if not fits:
        raise ValueError(
            "root='beam' is for the true rules of a game that one agent plans ahead, such as "
            "Flatland's dispatcher; use 'puct' or 'gumbel'"
        )
    unused = sorted(name for name in _TREE_SETTINGS if settings.get(name) is not None)
    if unused := unused + ["temperature"] * bool(settings.get("temperature")):
        raise ValueError(
            f"the setting {unused[0]!r} is for a tree, but this search is a beam; leave it out, "
            "or give root=puct"
        )
    width = settings.get("simulations") or _USUAL_WIDTH
    return [BeamBot(tree.planner, SearchSettings().changed(simulations=width)) for tree in trees]
