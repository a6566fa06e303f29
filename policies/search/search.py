"""The search itself. It knows only roots and a transition."""

import time
from typing import Any, NamedTuple, Protocol

import numpy as np

from covey.core.jit import Array
from covey.core.state_ops import count_rows, leaves, map_leaves, put_rows, take_rows
from covey.policies.networks.inputs import require_finite
from covey.policies.search import tree as trees
from covey.policies.search.roots import GumbelRoot, PuctRoot
from covey.policies.search.settings import SearchSettings
from covey.policies.search.tree import NONE, Evaluation, Policy, Tree


class Model(Protocol):
    """All that the tree knows of a game: its true rules, or learned ones.

    Positions are arrays with a row each, like a State.
    """

    #: Whether its positions are the game's own States, which it steps.
    true_rules: bool

    def roots(self, state: Any) -> tuple[Any, Evaluation]:
        """The positions that stand for the rows of a game's State."""

    def step(self, positions: Any, choices: Array) -> tuple[Any, Evaluation]:
        """The positions after the joint `choices` (n, S). It may overwrite `positions`."""


class Forest(NamedTuple):
    """Trees with the position at each node. Every array has a row for each tree."""

    tree: Tree
    positions: Any  # each array is (B, N, ...)


class Decision(NamedTuple):
    choices: Array  # (B, S)
    policy: Array  # (B, S, K) better than the prior, and so the target for it
    value: Array  # (B, T)
    simulations: int


def capacity(settings: SearchSettings) -> int:
    """Nodes in a tree. A reused subtree may fill as many as one search adds."""
    return (settings.simulations + 1) * (2 if settings.reuse_subtree else 1)


def empty_forest(like: Any, count: int, nodes: int, shape: tuple[int, int, int]) -> Forest:
    """`like` is any batch of positions, and `shape` is (S, K, T)."""
    positions = map_leaves(lambda a: np.zeros((count, nodes, *a.shape[1:]), a.dtype), like)
    return Forest(trees.allocate(count, nodes, *shape), positions)


def plant(
    forest: Forest, rows: Array, roots: Any, found: Evaluation, settings: SearchSettings
) -> None:
    """Make the trees of `rows` new ones that hold only `roots`."""
    require_finite(found.logits, found.value)
    choices = np.zeros(found.logits.shape[:2], np.int64)
    stops = np.full(len(forest.tree.size), NONE)
    trees.add_nodes(forest.tree, rows, stops, choices, found, settings.prior_temperature)
    put_rows(_flat(forest), rows * forest.tree.parent.shape[1], roots)


def new_forest(model: Model, state: Any, settings: SearchSettings) -> Forest:
    (roots, found), count = model.roots(state), count_rows(state)
    shape = (found.logits.shape[1], found.logits.shape[2], found.value.shape[1])
    forest = empty_forest(roots, count, capacity(settings), shape)
    plant(forest, np.arange(count), roots, found, settings)
    return forest


def reroot(forest: Forest, row: int, node: int) -> None:
    """Make `node` the root of one tree, and keep what is known below it."""
    kept = trees.reroot(forest.tree, row, node, forest.tree.parent.shape[1] // 2)
    for array in leaves(forest.positions):
        array[row, : len(kept)] = array[row, kept]


def search(
    model: Model,
    forest: Forest,
    team: Array,
    outside: Array,
    discount: float,
    settings: SearchSettings,
    rng: Array,
    explore: bool = False,
    temperature: float | Array = 0.0,
) -> Decision:
    """Grow all trees together, with one call of the model for each simulation.

    `team` (S,) has each slot's team. Slots marked in `outside` (S,) are drawn from their priors.
    `temperature` is one number, or one for each tree.
    Each tree draws from its own entry of `rng`, so its result does not depend on the others.
    """
    tree, positions = forest.tree, _flat(forest)
    nodes = tree.parent.shape[1]
    if tree.size.min() < 1 or tree.size.max() + settings.simulations > nodes:
        raise ValueError("each tree needs a root, and room for a node a simulation")
    most = int(tree.passes[:, 0].max()) + settings.simulations
    curiosity = trees.curiosities(settings.c_init, settings.c_base, most)
    policy = Policy(team, outside, float(discount), curiosity, settings.normalize_values)
    root: PuctRoot | GumbelRoot
    temperature = np.broadcast_to(temperature, len(rng)).astype(float)[:, None, None]
    if settings.root == "gumbel":
        root = GumbelRoot(tree, policy, settings, rng, temperature)
    else:
        root = PuctRoot(tree, policy, settings, rng, explore)

    began, done, progress = time.perf_counter(), 0, 0.0
    while progress < 1:
        stops, rows, choices = trees.descend(tree, policy, root.prior, root.forced(progress), rng)
        if len(rows):
            firsts = rows * nodes
            reached, found = model.step(take_rows(positions, firsts + stops[rows]), choices)
            if not trees.add_nodes(tree, rows, stops, choices, found, settings.prior_temperature):
                require_finite(found.logits, found.value, found.reward)
            put_rows(positions, firsts + stops[rows], reached)
        trees.back_up(tree, policy, stops)
        done += 1
        progress = done / settings.simulations
        if settings.seconds is not None:
            progress = max(progress, (time.perf_counter() - began) / settings.seconds)
    value = (tree.value[:, 0] + tree.returns[:, 0]) / (1 + tree.passes[:, :1])
    return Decision(*root.decide(temperature), value, done)


def _flat(forest: Forest) -> Any:
    """A view with a row for each node."""
    return map_leaves(lambda a: a.reshape(a.shape[0] * a.shape[1], *a.shape[2:]), forest.positions)
