"""One round of simulations in every tree: down to new leaves, and with their values up again.

A tree may take several walks in a round, so that one call of the model serves them all. Each walk
then counts the earlier ones of its round as if they had met the lowest return seen: a virtual loss.
"""

from typing import NamedTuple

import numpy as np

from covey.core.jit import Array, helper, hot_helper, unlocked_kernel
from covey.core.rng import uniform
from covey.policies.search.tree import (
    LEAF,
    LEAST_RANGE,
    NONE,
    OPEN,
    PARENT,
    PASSES,
    PENDING,
    SIBLING,
    STAGE,
    Evaluation,
    Layout,
    Tree,
    bucket,
    fill,
    index,
    layout,
    open_leaf,
)

_PATH = 64  # below this depth, walks take no notice of each other
_SPREAD = 4  # a young tree takes one walk a round for so many that it has had
_ONE = np.float32(1)


class Policy(NamedTuple):
    """What the kernels need to know of the slots and the settings."""

    team: Array  # (S,)
    outside: Array  # (S,) whether the slot is sampled from its prior, and not searched
    discount: float
    curiosity: Array  # the weight of the prior, by a node's passes
    normalize: bool
    sharpness: float
    simulations: int


class Round(NamedTuple):
    """For up to L walks in each tree, of which n in all reach a new leaf."""

    done: Array  # (B,) simulations so far
    walks: Array  # (B,) to take in the coming round
    stops: Array  # (B, L) where each ended; NONE if that was another's new leaf
    parents: Array  # (n,) as rows of all trees' nodes
    leaves: Array  # (n,) the same
    choices: Array  # (n, S)
    paths: Array  # (L, _PATH) the nodes below the root on the walks of the tree at hand
    losses: Array  # (S, K) the virtual ones at the node at hand


def curiosities(c_init: float, c_base: float, most_passes: int) -> Array:
    count = np.arange(1, most_passes + 2)
    return ((c_init + np.log((count + c_base) / c_base)) * np.sqrt(count)).astype(np.float32)


def first_round(tree: Tree, walks: int) -> Round:
    trees, slots, options = tree.root_prior.shape
    return Round(
        np.zeros(trees, np.int64),
        np.ones(trees, np.int64),
        np.empty((trees, walks), np.int64),
        np.empty(trees * walks, np.int64),
        np.empty(trees * walks, np.int64),
        np.empty((trees * walks, slots), np.int64),
        np.empty((walks, _PATH), np.int64),
        np.zeros((slots, options), np.float32),
    )


@unlocked_kernel
def descend(tree: Tree, policy: Policy, round: Round, forced: Array, rng: Array) -> int:
    """Walk down to a joint choice that has no node yet, or to the game's end. Returns n.

    `forced` (B, L, S) names root choices, or NONE.
    """
    return _descend(tree, policy, round, forced, rng)


@helper
def _descend(tree: Tree, policy: Policy, round: Round, forced: Array, rng: Array) -> int:
    at, new = layout(tree), 0
    room, (slots, options) = tree.nodes.shape[1], round.losses.shape
    for b in range(len(tree.size)):
        nodes = tree.nodes[b]
        for walk in range(round.walks[b]):
            number, depth, chosen = 0, 0, round.choices[new]
            while nodes[index(number), STAGE] == OPEN or nodes[index(number), STAGE] == LEAF:
                node = nodes[index(number)]
                if node[STAGE] == LEAF:
                    open_leaf(node, at, policy.sharpness)
                others = _count_losses(nodes, at, round, walk, depth, number) if walk else 0
                total = 0
                for slot in range(index(slots)):
                    first = index(at.prior) + slot * index(options)
                    prior = tree.root_prior[b, slot] if number == 0 else node[first:]
                    if policy.outside[slot]:
                        chosen[slot] = _draw(prior, options, uniform(rng, b))
                    elif number == 0 and forced[b, walk, slot] != NONE:
                        chosen[slot] = forced[b, walk, slot]
                    else:
                        chosen[slot] = _pick(
                            tree.bounds[b], node, at, policy, prior, round, slot, others
                        )
                    total += chosen[slot]
                head = index(at.children + bucket(total, options))
                parent, number = number, _find(nodes, at, int(node[head]), chosen)
                is_new = number == NONE
                if is_new:
                    number, tree.size[b] = tree.size[b], tree.size[b] + 1
                    leaf = nodes[index(number)]
                    leaf[PARENT], leaf[SIBLING], leaf[STAGE] = parent, node[head], PENDING
                    node[head] = number
                    for slot in range(index(slots)):
                        leaf[index(at.choice) + slot] = chosen[slot]
                    round.parents[new], round.leaves[new] = b * room + parent, b * room + number
                    new += 1
                if depth < _PATH:
                    round.paths[walk, depth] = number
                depth += 1
                if not is_new and nodes[index(number), STAGE] == PENDING:
                    number = NONE
                    break
            round.stops[b, walk] = number
            for below in range(depth, _PATH if round.walks[b] > 1 else 0):
                round.paths[walk, below] = NONE
    return new


@helper
def _count_losses(
    nodes: Array, at: Layout, round: Round, walk: int, depth: int, number: int
) -> int:
    """How many earlier walks went on from this node. Their choices go into `round.losses`."""
    others, (slots, options) = 0, round.losses.shape
    for other in range(walk if depth < _PATH else 0):
        if (depth == 0 or round.paths[other, depth - 1] == number) and round.paths[
            other, depth
        ] > 0:
            for slot in range(slots):
                for k in range(0 if others else options):
                    round.losses[slot, k] = 0
                round.losses[slot, int(nodes[round.paths[other, depth], at.choice + slot])] += 1
            others += 1
    return others


@hot_helper
def _draw(prior: Array, options: int, left: float) -> int:
    chosen = 0
    for k in range(options):
        chosen = k if (prior[index(k)] > 0) & (left >= 0) else chosen
        left -= prior[index(k)]
    return chosen


@hot_helper
def _pick(
    bounds: Array,
    node: Array,
    at: Layout,
    policy: Policy,
    prior: Array,
    round: Round,
    slot: int,
    others: int,
) -> int:
    """PUCT's choice. An untried one is taken to be as good as the node."""
    team, options = index(policy.team[slot]), index(round.losses.shape[1])
    low, spread = bounds[team, 0], max(bounds[team, 1] - bounds[team, 0], np.float32(LEAST_RANGE))
    curiosity = policy.curiosity[index(int(node[PASSES]) + others)]
    curiosity *= spread if policy.normalize else _ONE
    visits_at, means_at = index(at.visits) + slot * options, index(at.means) + slot * options
    untried, best, chosen = node[index(at.mean) + team], np.float32(-np.inf), index(0)
    # Without branches on the scores, which the processor could not predict.
    for k in range(options):
        visits = node[visits_at + k]
        gain = (node[means_at + k] - untried) * min(visits, _ONE)
        if others:
            losses = round.losses[slot, k]
            gain += (low - untried - gain) * losses / max(max(visits, _ONE) + losses, _ONE)
            visits += losses
        score = gain + curiosity * prior[k] / (_ONE + visits)
        score = score if prior[k] > 0 else np.float32(-np.inf)
        chosen += index(score > best) * (k - chosen)
        best = max(score, best)
    return np.int64(chosen)  # type: ignore[return-value]


@hot_helper
def _find(nodes: Array, at: Layout, child: int, chosen: Array) -> int:
    """The child of the joint choice, in the list that begins with `child`."""
    while child != NONE:
        same = True
        for slot in range(index(len(chosen))):
            same &= nodes[index(child), index(at.choice) + slot] == chosen[slot]
        if same:
            break
        child = int(nodes[index(child), SIBLING])
    return child


@unlocked_kernel
def back_up(tree: Tree, policy: Policy, round: Round, found: Evaluation) -> int:
    """Fill the new leaves from `found`, and carry each walk's return up to its root.

    Returns the fewest simulations that a tree has had, or NONE if `found` is not all finite.
    """
    return _back_up(tree, policy, round, found, np.empty(tree.bounds.shape[1], np.float32))


@helper
def _back_up(tree: Tree, policy: Policy, round: Round, found: Evaluation, gains: Array) -> int:
    at, new, nothing, fewest = layout(tree), 0, np.float32(0), policy.simulations
    teams, options = index(len(gains)), index(round.losses.shape[1])
    for b in range(len(tree.size)):
        nodes, bounds = tree.nodes[b], tree.bounds[b]
        for walk in range(round.walks[b]):
            if round.stops[b, walk] == NONE:
                continue
            node = nodes[index(round.stops[b, walk])]
            if node[STAGE] == PENDING:
                nothing += fill(node, at, found, new)
                new += 1
            for team in range(teams):
                gains[team] = node[index(at.value) + team]
            while node[PARENT] != NONE:
                parent = nodes[index(int(node[PARENT]))]
                parent[PASSES] += _ONE
                for team in range(teams):
                    gain = node[index(at.reward) + team] + np.float32(policy.discount) * gains[team]
                    gains[team], mean = gain, index(at.mean) + team
                    parent[mean] += (gain - parent[mean]) / (parent[PASSES] + _ONE)
                    bounds[team, 0] = min(bounds[team, 0], gain)
                    bounds[team, 1] = max(bounds[team, 1], gain)
                for slot in range(index(len(policy.team))):
                    k = slot * options + index(int(node[index(at.choice) + slot]))
                    visits, mean = index(at.visits) + k, index(at.means) + k
                    parent[visits] += _ONE
                    parent[mean] += (gains[index(policy.team[slot])] - parent[mean]) / parent[
                        visits
                    ]
                node = parent
            round.done[b] += 1
        done = round.done[b]
        round.walks[b] = min(round.stops.shape[1], 1 + done // _SPREAD, policy.simulations - done)
        fewest = min(fewest, done)
    return fewest if nothing == 0 else NONE
