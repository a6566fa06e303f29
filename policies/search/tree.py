"""Many search trees as flat arrays, and the kernels that walk them.

B trees have room for N nodes each. At a node, S slots each pick one of K choices at the same time.
A slot is one unit of one agent, and keeps statistics of its own, so a node costs S * K and not
K ** S. A slot with nothing to decide has one legal choice. There are T teams, each with its own
value. Node 0 is the root, and a node's number is higher than its parent's.
"""

from typing import NamedTuple

import numpy as np

from covey.envs.kernels import Array, kernel, uniform

NONE = -1
_LEAST_PRIOR = 1e-12  # keeps a legal choice apart from an illegal one
LEAST_RANGE = 1e-6

_index = np.uintp  # spares numba the test for a negative index


class Tree(NamedTuple):
    size: Array  # (B,) nodes in use
    bounds: Array  # (B, T, 2) the lowest and highest return seen
    parent: Array  # (B, N)
    first_child: Array  # (B, N)
    next_sibling: Array  # (B, N)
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
    c_init: float
    c_base: float
    normalize: bool


def allocate(trees: int, nodes: int, slots: int, choices: int, teams: int) -> Tree:
    def by_node(dtype: type, *shape: int) -> Array:
        return np.zeros((trees, nodes, *shape), dtype)

    return Tree(
        size=np.zeros(trees, np.int32),
        bounds=np.zeros((trees, teams, 2), np.float32),
        parent=by_node(np.int32),
        first_child=by_node(np.int32),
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


@kernel
def add_nodes(
    tree: Tree, rows: Array, parents: Array, choices: Array, found: Evaluation, temperature: float
) -> Array:
    """Give each tree of `rows` one node, a root if its parent is NONE. Returns their numbers."""
    nodes = np.empty(len(rows), np.int64)
    slots, options = tree.prior.shape[2:]
    sharpness = np.float32(1 / temperature)
    for i in range(len(rows)):
        b, parent = _index(rows[i]), parents[i]
        nodes[i] = 0 if parent == NONE else tree.size[b]
        node = _index(nodes[i])
        tree.size[b] = nodes[i] + 1
        tree.parent[b, node], tree.first_child[b, node] = parent, NONE
        tree.next_sibling[b, node] = NONE if parent == NONE else tree.first_child[b, parent]
        if parent != NONE:
            tree.first_child[b, parent] = nodes[i]
        tree.ended[b, node], tree.passes[b, node] = found.ended[i], 0
        for team in range(tree.value.shape[2]):
            tree.value[b, node, team] = found.value[i, team]
            tree.reward[b, node, team] = found.reward[i, team]
            tree.returns[b, node, team] = 0
            if parent == NONE:
                tree.bounds[b, team, 0] = tree.bounds[b, team, 1] = found.value[i, team]
        for slot in range(slots):
            tree.choice[b, node, slot] = choices[i, slot]
            top, total = np.float32(-np.inf), np.float32(0)
            for k in range(options):
                if found.legal[i, slot, k]:
                    top = max(top, found.logits[i, slot, k])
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
    return nodes


@kernel
def descend(
    tree: Tree, policy: Policy, root_prior: Array, forced: Array, rng: Array
) -> tuple[Array, Array, Array]:
    """Walk down each tree. Returns where each stopped, the choice made there, and if that is new.

    A walk stops at a joint choice that has no node yet, or on a node that ends the game.
    `root_prior` (B, S, K) stands in for the root's, and `forced` (B, S) names root choices or NONE.
    """
    trees, _, slots, options = tree.prior.shape
    stops, is_new = np.zeros(trees, np.int64), np.zeros(trees, np.bool_)
    choices = np.zeros((trees, slots), np.int64)
    for b in range(trees):
        node = _index(0)
        while not tree.ended[b, node]:
            count = tree.passes[b, node] + 1
            curiosity = policy.c_init + np.log((count + policy.c_base) / policy.c_base)
            curiosity *= np.sqrt(count)
            for slot in range(slots):
                if policy.outside[slot]:
                    left = uniform(rng, b)
                    for k in range(options):
                        if tree.prior[b, node, slot, k] > 0 and left >= 0:
                            choices[b, slot] = k
                            left -= tree.prior[b, node, slot, k]
                    continue
                if node == 0 and forced[b, slot] != NONE:
                    choices[b, slot] = forced[b, slot]
                    continue
                team = _index(policy.team[slot])
                low, high = tree.bounds[b, team, 0], tree.bounds[b, team, 1]
                scale = 1 / max(high - low, LEAST_RANGE) if policy.normalize else 1.0
                # An untried choice is taken to be as good as the node.
                untried = (tree.value[b, node, team] + tree.returns[b, node, team]) / count
                best = -np.inf
                for k in range(options):
                    prior = root_prior[b, slot, k] if node == 0 else tree.prior[b, node, slot, k]
                    if prior > 0:
                        visits = tree.visits[b, node, slot, k]
                        mean = tree.totals[b, node, slot, k] / visits if visits else untried
                        score = (mean - untried) * scale + curiosity * prior / (1 + visits)
                        if score > best:
                            best, choices[b, slot] = score, k

            child = tree.first_child[b, node]
            while child != NONE:
                slot = 0
                while slot < slots and tree.choice[b, _index(child), slot] == choices[b, slot]:
                    slot += 1
                if slot == slots:
                    break
                child = tree.next_sibling[b, _index(child)]
            if child == NONE:
                is_new[b] = True
                break
            node = _index(child)
        stops[b] = node
    return stops, choices, is_new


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
        tree.parent[b, new], tree.first_child[b, new] = parent, NONE
        tree.next_sibling[b, new] = NONE if parent == NONE else tree.first_child[b, parent]
        if parent != NONE:
            tree.first_child[b, parent] = new
        tree.ended[b, new], tree.passes[b, new] = tree.ended[b, old], tree.passes[b, old]
        tree.choice[b, new], tree.reward[b, new] = tree.choice[b, old], tree.reward[b, old]
        tree.value[b, new], tree.returns[b, new] = tree.value[b, old], tree.returns[b, old]
        tree.prior[b, new], tree.visits[b, new] = tree.prior[b, old], tree.visits[b, old]
        tree.totals[b, new] = tree.totals[b, old]
    tree.size[b] = count
    return kept[:count]
