"""Many search trees as flat arrays, and the kernels that walk them.

B trees have room for N nodes each. At a node, S slots each pick one of K choices at the same time.
A slot is one unit of one agent, and keeps statistics of its own, so a node costs S * K and not
K ** S. A slot with nothing to decide has one legal choice. There are T teams, each with its own
value. Node 0 is the root, and a node's number is higher than its parent's.
"""

from typing import NamedTuple

import numpy as np

from covey.core.jit import Array, helper, kernel
from covey.core.rng import uniform

NONE = -1
_LEAST_PRIOR = 1e-12  # keeps a legal choice apart from an illegal one
LEAST_RANGE = 1e-6

_index = np.uintp  # spares numba the test for a negative index


class Tree(NamedTuple):
    size: Array  # (B,) nodes in use
    bounds: Array  # (B, T, 2) the lowest and highest return seen
    parent: Array  # (B, N)
    first_child: Array  # (B, N, K) a list of children for each `_bucket`
    next_sibling: Array  # (B, N) in that list
    choice: Array  # (B, N, S) the joint choice that leads to the node
    reward: Array  # (B, N, T) earned on the way to it
    value: Array  # (B, N, T) the model's estimate from there on
    ended: Array  # (B, N)
    passes: Array  # (B, N) simulations that went on from the node
    returns: Array  # (B, N, T) the sum of their returns
    prior: Array  # (B, N, S, K) exactly 0 for an illegal choice
    visits: Array  # (B, N, S, K)
    totals: Array  # (B, N, S, K) the sum of the returns of the slot's team


class Evaluation(NamedTuple):
    """What a model says of n positions."""

    logits: Array  # (n, S, K) float32
    legal: Array  # (n, S, K) one choice of each slot at least
    value: Array  # (n, T) float32
    reward: Array  # (n, T) float32
    ended: Array  # (n,)


class Policy(NamedTuple):
    """What the kernels need to know of the slots and the settings."""

    team: Array  # (S,)
    outside: Array  # (S,) whether the slot is sampled from its prior, and not searched
    discount: float
    curiosity: Array  # the weight of the prior, by a node's passes
    normalize: bool


def curiosities(c_init: float, c_base: float, most_passes: int) -> Array:
    count = np.arange(1, most_passes + 2)
    return (c_init + np.log((count + c_base) / c_base)) * np.sqrt(count)


def allocate(trees: int, nodes: int, slots: int, choices: int, teams: int) -> Tree:
    def by_node(dtype: type, *shape: int) -> Array:
        return np.zeros((trees, nodes, *shape), dtype)

    return Tree(
        size=np.zeros(trees, np.int32),
        bounds=np.zeros((trees, teams, 2), np.float32),
        parent=by_node(np.int32),
        first_child=by_node(np.int32, choices),
        next_sibling=by_node(np.int32),
        choice=by_node(np.int32, slots),
        reward=by_node(np.float32, teams),
        value=by_node(np.float32, teams),
        ended=by_node(np.bool_),
        passes=by_node(np.int32),
        returns=by_node(np.float64, teams),
        prior=by_node(np.float32, slots, choices),
        visits=by_node(np.int32, slots, choices),
        totals=by_node(np.float64, slots, choices),
    )


@helper
def _bucket(total: int, options: int) -> np.uintp:
    """From the sum of a joint choice. Where one slot decides, each child has a list to itself."""
    return _index(total if total < options else total % options)


@helper
def _link(tree: Tree, b: int | np.uintp, node: int | np.uintp, parent: int) -> None:
    """Make `node`, whose choice is set, a child of `parent` with none of its own."""
    slots, options = tree.prior.shape[2:]
    tree.parent[b, node], tree.next_sibling[b, node], total = parent, NONE, 0
    for k in range(options):
        tree.first_child[b, node, k] = NONE
    if parent != NONE:
        for slot in range(slots):
            total += tree.choice[b, node, slot]
        head = b, _index(parent), _bucket(total, options)
        tree.next_sibling[b, node], tree.first_child[head] = tree.first_child[head], node


@kernel
def add_nodes(
    tree: Tree, rows: Array, stops: Array, choices: Array, found: Evaluation, temperature: float
) -> bool:
    """Give each tree of `rows` one node, under its entry of `stops` (B,), which then names the new
    node. Under NONE it is a root. Returns whether all of `found` is finite."""
    slots, options = tree.prior.shape[2:]
    sharpness, nothing = np.float32(1 / temperature), np.float32(0)
    for i in range(len(rows)):
        b = _index(rows[i])
        parent = stops[b]
        stops[b] = 0 if parent == NONE else tree.size[b]
        node = _index(stops[b])
        tree.size[b] = stops[b] + 1
        tree.ended[b, node], tree.passes[b, node] = found.ended[i], 0
        for team in range(tree.value.shape[2]):
            value, reward = found.value[i, team], found.reward[i, team]
            tree.value[b, node, team], tree.reward[b, node, team] = value, reward
            tree.returns[b, node, team] = 0
            nothing += (value - value) + (reward - reward)
            if parent == NONE:
                tree.bounds[b, team, 0] = tree.bounds[b, team, 1] = value
        for slot in range(slots):
            tree.choice[b, node, slot] = choices[i, slot]
            top, total = np.float32(-np.inf), np.float32(0)
            for k in range(options):
                logit = found.logits[i, slot, k]
                nothing += logit - logit
                top = logit if found.legal[i, slot, k] & (logit > top) else top
            for k in range(options):
                weight = np.float32(0)
                if found.legal[i, slot, k]:
                    gap = (found.logits[i, slot, k] - top) * sharpness
                    weight = max(np.exp(gap), np.float32(_LEAST_PRIOR))
                tree.prior[b, node, slot, k] = weight
                total += weight
            for k in range(options):
                tree.prior[b, node, slot, k] /= total
                tree.visits[b, node, slot, k] = 0
                tree.totals[b, node, slot, k] = 0
        _link(tree, b, node, parent)
    return nothing == 0


@kernel
def descend(
    tree: Tree, policy: Policy, root_prior: Array, forced: Array, rng: Array
) -> tuple[Array, Array, Array]:
    """Walk down each tree, to a joint choice that has no node yet or a node that ends the game.

    Returns the node (B,) where each stopped, the n trees that made a new choice, and those (n, S).
    `root_prior` (B, S, K) stands in for the root's, and `forced` (B, S) names root choices or NONE.
    """
    trees, _, slots, options = tree.prior.shape
    stops, rows, new = np.zeros(trees, np.int64), np.empty(trees, np.int64), _index(0)
    choices = np.zeros((trees, slots), np.int64)
    for b in range(trees):
        node = _index(0)
        while not tree.ended[b, node]:
            passes, total = _index(tree.passes[b, node]), 0
            for slot in range(slots):
                chosen = 0
                if policy.outside[slot]:
                    left = uniform(rng, b)
                    for k in range(options):
                        if tree.prior[b, node, slot, k] > 0 and left >= 0:
                            chosen = k
                            left -= tree.prior[b, node, slot, k]
                elif node == 0 and forced[b, slot] != NONE:
                    chosen = forced[b, slot]
                else:
                    team = _index(policy.team[slot])
                    spread = max(tree.bounds[b, team, 1] - tree.bounds[b, team, 0], LEAST_RANGE)
                    curiosity = policy.curiosity[passes] * (spread if policy.normalize else 1.0)
                    # An untried choice is taken to be as good as the node.
                    untried = tree.value[b, node, team] + tree.returns[b, node, team]
                    untried, best = untried / (passes + 1), -np.inf
                    # Without branches, which the processor could not predict.
                    for k in range(options):
                        prior = (
                            root_prior[b, slot, k] if node == 0 else tree.prior[b, node, slot, k]
                        )
                        visits = tree.visits[b, node, slot, k]
                        gain = tree.totals[b, node, slot, k] - visits * untried
                        score = gain / max(visits, 1) + curiosity * prior / (1 + visits)
                        better = (prior > 0) & (score > best)
                        chosen += better * (k - chosen)
                        best = score if better else best
                choices[new, slot] = chosen
                total += chosen

            child = tree.first_child[b, node, _bucket(total, options)]
            while child != NONE:
                slot = 0
                while slot < slots and tree.choice[b, _index(child), slot] == choices[new, slot]:
                    slot += 1
                if slot == slots:
                    break
                child = tree.next_sibling[b, _index(child)]
            if child == NONE:
                rows[new] = b
                new += _index(1)
                break
            node = _index(child)
        stops[b] = node
    return stops, rows[:new], choices[:new]


@kernel
def back_up(tree: Tree, policy: Policy, leaves: Array) -> None:
    """Carry the value of each tree's leaf up to its root."""
    gains = np.empty(tree.value.shape[2])
    for b in range(len(leaves)):
        node = _index(leaves[b])
        for team in range(len(gains)):
            gains[team] = tree.value[b, node, team]
        while node != 0:
            parent = _index(tree.parent[b, node])
            tree.passes[b, parent] += 1
            for team in range(len(gains)):
                gains[team] = tree.reward[b, node, team] + policy.discount * gains[team]
                tree.returns[b, parent, team] += gains[team]
                tree.bounds[b, team, 0] = min(tree.bounds[b, team, 0], gains[team])
                tree.bounds[b, team, 1] = max(tree.bounds[b, team, 1], gains[team])
            for slot in range(len(policy.team)):
                k = _index(tree.choice[b, node, slot])
                tree.visits[b, parent, slot, k] += 1
                tree.totals[b, parent, slot, k] += gains[_index(policy.team[slot])]
            node = parent


@kernel
def reroot(tree: Tree, b: int, root: int, most: int) -> Array:
    """Keep only the subtree under `root`, or its oldest `most` nodes, with their statistics.

    Returns the old numbers of the nodes kept.
    """
    renumbered = np.full(tree.size[b], NONE)
    kept = np.empty(most, np.int64)
    count = 0
    for old in range(root, tree.size[b]):
        parent = NONE if old == root else renumbered[tree.parent[b, old]]
        if (old != root and parent == NONE) or count == most:
            continue
        new, count = count, count + 1
        renumbered[old], kept[new] = new, old
        tree.ended[b, new], tree.passes[b, new] = tree.ended[b, old], tree.passes[b, old]
        tree.choice[b, new], tree.reward[b, new] = tree.choice[b, old], tree.reward[b, old]
        tree.value[b, new], tree.returns[b, new] = tree.value[b, old], tree.returns[b, old]
        tree.prior[b, new], tree.visits[b, new] = tree.prior[b, old], tree.visits[b, old]
        tree.totals[b, new] = tree.totals[b, old]
        _link(tree, b, new, parent)
    tree.size[b] = count
    return kept[:count]
