import math
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey.core.rng import streams, uniform
from covey.policies.search.roots import add_dirichlet_noise
from covey.policies.search.search import new_forest, reroot, search
from covey.policies.search.settings import SearchSettings
from covey.policies.search.tree import SIBLING, Evaluation

TEAM = np.array([0, 0, 1])
NONE_OUTSIDE = np.zeros(3, bool)


def describe(position):
    """A made-up game of three slots, four choices and two teams. A position is a number."""
    rng = np.random.default_rng(position)
    legal = rng.random((3, 4)) < 0.6
    legal[np.arange(3), rng.integers(4, size=3)] = True
    logits, value, reward = (rng.normal(size=s).astype(np.float32) for s in ((3, 4), 2, 2))
    return logits * 2, legal, value, reward, position > 99 and rng.random() < 0.2


def successor(position, choices):
    return hash((position, *map(int, choices))) % 2**60 + 100


class MadeUp:
    calls = 0

    def roots(self, positions):
        return positions, Evaluation(*map(np.array, zip(*map(describe, positions), strict=True)))

    def step(self, positions, choices):
        self.calls += 1
        for position, chosen in zip(positions, choices, strict=True):
            _, legal, _, _, ended = describe(position)
            assert legal[np.arange(3), chosen].all() and not ended
        return self.roots(np.array(list(map(successor, positions.tolist(), choices))))


def run(roots, settings, outside=NONE_OUTSIDE, model=None, **options):
    model, roots = model or MadeUp(), np.array(roots)
    forest = new_forest(model, roots, settings)
    rng = streams(roots.astype(np.uint64), 0)
    return forest, search(model, forest, TEAM, outside, 0.9, settings, rng, **options)


class PlainNode:
    def __init__(self, position):
        logits, legal, value, reward, self.ended = describe(position)
        weights = np.exp(logits.astype(float)) * legal
        self.position, self.prior = position, weights / weights.sum(axis=1, keepdims=True)
        self.value, self.reward = value.astype(float), reward.astype(float)
        self.children, self.history = {}, []  # of (joint choice, returns)


def plain_visits(position, settings, outside):
    root, rng = PlainNode(position), streams(np.array([position], np.uint64), 0)
    seen = [root.value]

    def choose(node, slot):
        if outside[slot]:
            return int(np.searchsorted(node.prior[slot].cumsum(), uniform(rng, 0), side="right"))
        team, count = TEAM[slot], len(node.history) + 1
        low, high = min(s[team] for s in seen), max(s[team] for s in seen)
        c = settings.c_init + math.log((count + settings.c_base) / settings.c_base)

        def score(k):
            own = [gains[team] for joint, gains in node.history if joint[slot] == k]
            q = np.mean(own or [node.value[team], *(gains[team] for _, gains in node.history)])
            q = (q - low) / max(high - low, 1e-6) if settings.normalize_values else q
            return q + c * node.prior[slot, k] * math.sqrt(count) / (1 + len(own))

        return max(np.flatnonzero(node.prior[slot]), key=score)

    def simulate(node):
        if node.ended:
            return node.value
        joint = tuple(choose(node, slot) for slot in range(3))
        known = joint in node.children
        child = node.children.setdefault(joint, PlainNode(successor(node.position, joint)))
        gains = child.reward + 0.9 * (simulate(child) if known else child.value)
        node.history.append((joint, gains))
        seen.append(gains)
        return gains

    for _ in range(settings.simulations):
        simulate(root)
    return [np.bincount([j[slot] for j, _ in root.history], minlength=4) for slot in range(3)]


@given(st.integers(0, 99), st.booleans(), st.booleans(), st.sampled_from([0.5, 1.25, 4]))
def test_a_plain_python_search_gives_the_same_visit_counts(root, normalize, sampled, c_init):
    settings = SearchSettings(simulations=60, normalize_values=normalize, c_init=c_init, c_base=30)
    outside = np.array([False, False, sampled])
    forest, _ = run([root], settings, outside)
    np.testing.assert_array_equal(
        forest.tree.part("visits")[0, 0], plain_visits(root, settings, outside)
    )


@pytest.mark.parametrize("root", ["puct", "gumbel"])
def test_a_batch_equals_single_searches_with_one_model_call_a_simulation(root):
    settings, model = SearchSettings(simulations=30, root=root), MadeUp()
    options = {"outside": np.array([False, False, True]), "explore": True, "temperature": 1.0}
    forest, together = run(range(12), settings, model=model, **options)
    assert 20 < model.calls <= 30
    for row in range(12):
        one, alone = run([row], settings, **options)
        assert below(forest, 0, row) == below(one, 0)
        np.testing.assert_equal([part[row] for part in together[:3]], [p[0] for p in alone[:3]])
        legal = describe(row)[1]
        assert legal[np.arange(3), alone.choices[0]].all() and not alone.policy[0][~legal].any()
        np.testing.assert_allclose(alone.policy.sum(axis=2), 1)


def below(forest, node, row=0):
    """All that a tree knows under `node`, in a form free of node numbers."""
    tree, children = forest.tree, {}
    passed = tree.passes[row, node] > 0
    for child in tree.part("children")[row, node].astype(int) if passed else ():
        while child >= 0:
            children[tuple(tree.part("choice")[row, child])] = below(forest, child, row)
            child = int(tree.nodes[row, child, SIBLING])
    names = ["reward", "value", "mean", "prior", *["visits", "means"] * int(passed)]
    arrays = [*map(tree.part, names), tree.passes, tree.ended, forest.positions]
    return [array[row, node].tolist() for array in arrays], children


@pytest.mark.parametrize("root", ["puct", "gumbel"])
def test_leaves_share_calls_and_every_simulation_is_a_real_one(root):
    settings, model = SearchSettings(simulations=400, root=root, leaves=16), MadeUp()
    options = {"outside": np.array([False, False, True]), "explore": True, "temperature": 1.0}
    forest, together = run(range(4), settings, model=model, **options)
    assert model.calls < 60 and together.simulations == 400
    tree = forest.tree
    for row in range(4):
        assert below(forest, 0, row) == below(run([row], settings, **options)[0], 0)
        nodes = np.arange(tree.size[row])
        parents, ended = tree.parent[row, nodes].astype(int), tree.ended[row, nodes]
        assert tree.passes[row, 0] == 400
        # No virtual loss is left, and only the game's end is ever visited without a new leaf.
        for node in np.setdiff1d(parents[1:], parents[ended]):
            own = tree.passes[row, nodes[parents == node]]
            assert tree.passes[row, node] == (own + 1).sum()
            assert (tree.part("visits")[row, node].sum(axis=1) == tree.passes[row, node]).all()


def test_rerooting_keeps_statistics_and_search_goes_on_from_them():
    settings = SearchSettings(simulations=200, reuse_subtree=True)
    forest, _ = run([3], settings)
    child = max(np.flatnonzero(forest.tree.parent[0, :200] == 0), key=forest.tree.passes[0].item)
    expected, passes = below(forest, child), forest.tree.passes[0, child]
    assert passes > 20
    reroot(forest, 0, child, settings)
    assert below(forest, 0) == expected
    search(MadeUp(), forest, TEAM, NONE_OUTSIDE, 0.9, settings, np.zeros(1, np.uint64))
    assert forest.tree.part("visits")[0, 0].sum(axis=1).tolist() == [passes + 200] * 3


class Lock:
    """One move. Each slot earns 1 for choice 3, which its prior thinks unlikely."""

    def __init__(self, slots=3, value=0.0):
        self.slots, self.value = slots, value

    def roots(self, positions, reward=0.0):
        count = len(positions)
        logits = np.tile(np.float32([1, 0.5, 0, -0.5]), (count, self.slots, 1))
        value = np.full((count, 2), self.value, np.float32)
        rewards = (value * 0 + np.reshape(reward, (-1, 1))).astype(np.float32)
        return positions, Evaluation(logits, logits < 9, value, rewards, positions < 0)

    def step(self, positions, choices):
        return self.roots(np.full(len(positions), -1), (choices == 3).sum(axis=1))


@pytest.mark.parametrize("root", ["puct", "gumbel"])
def test_search_overrules_a_wrong_prior(root):
    _, decision = run(range(50), SearchSettings(simulations=300, root=root), model=Lock())
    assert (decision.choices == 3).all() and (decision.policy.argmax(axis=2) == 3).all()


def test_gumbel_halves_the_candidates():
    forest, _ = run([0], SearchSettings(simulations=32, root="gumbel"), model=Lock())
    assert np.sort(forest.tree.part("visits")[0, 0]).tolist() == [[4, 4, 12, 12]] * 3


def test_gumbel_with_one_simulation_samples_the_prior():
    settings = SearchSettings(simulations=1, root="gumbel")
    forest, decision = run(range(3000), settings, model=Lock(), temperature=1.0)
    shares = np.bincount(decision.choices.ravel()) / 9000
    np.testing.assert_allclose(shares, forest.tree.part("prior")[0, 0, 0], atol=0.02)


def test_an_outside_slot_follows_its_prior_whatever_it_earns():
    outside = np.array([False, False, True])
    forest, _ = run(range(20), SearchSettings(simulations=400), outside, model=Lock())
    shares = forest.tree.part("visits")[:, 0, 2].sum(axis=0) / 8000
    np.testing.assert_allclose(shares, forest.tree.part("prior")[0, 0, 2], atol=0.02)


def test_temperature_samples_the_visits():
    _, decision = run(range(2000), SearchSettings(simulations=8), model=Lock(), temperature=1.0)
    shares = np.bincount(decision.choices[:, 0], minlength=4) / 2000
    np.testing.assert_allclose(shares, decision.policy[0, 0], atol=0.04)


def test_dirichlet_noise_has_its_mean_and_variance_and_spares_illegal_choices():
    prior = np.tile(np.float32([0.5, 0.3, 0, 0.2]), (20_000, 1, 1))
    add_dirichlet_noise(prior, 0.3, 1.0, streams(np.arange(20_000, dtype=np.uint64), 0))
    np.testing.assert_allclose(prior.mean(axis=(0, 1)), [1 / 3, 1 / 3, 0, 1 / 3], atol=0.01)
    assert prior[..., 0].var() == pytest.approx((2 / 9) / 1.9, rel=0.03)


def test_a_budget_in_seconds_ends_the_search(monkeypatch):
    ticks = iter(range(1000))
    monkeypatch.setattr(time, "perf_counter", lambda: next(ticks))
    assert run([0], SearchSettings().changed(seconds=100, leaves=1))[1].simulations == 100


def test_bad_settings_and_networks_are_refused():
    with pytest.raises(ValueError, match="'simulations': input should be greater"):
        SearchSettings().changed(simulations=0)
    with pytest.raises(ValueError, match="not finite"):
        run([0], SearchSettings(), model=Lock(value=math.nan))
