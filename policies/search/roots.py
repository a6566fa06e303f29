"""The two ways to spend simulations at the root, and to read a decision from it."""

import math

import numpy as np

from covey.core.jit import Array, helper, hot_helper, inline, kernel, unlocked_kernel
from covey.core.rng import below, uniform
from covey.policies.networks.inputs import sample_actions
from covey.policies.search.settings import SearchSettings
from covey.policies.search.tree import LEAST_RANGE, NONE, Tree, index
from covey.policies.search.walks import Policy, Round

_NEVER = 2**40  # more tries than any choice has


def _log(weights: Array) -> Array:
    return np.log(weights, out=np.full(weights.shape, -np.inf), where=weights > 0)


class PuctRoot:
    """The root is a node like any other, but for noise in its prior. Visits decide."""

    def __init__(self, tree: Tree, settings: SearchSettings, rng: Array, explore: bool) -> None:
        self.tree, self.rng, self.prior = tree, rng, tree.root_prior
        if explore and settings.noise_fraction:
            add_dirichlet_noise(self.prior, settings.dirichlet_alpha, settings.noise_fraction, rng)
        self._free = np.full((len(rng), settings.leaves_at_once, self.prior.shape[1]), NONE)

    def forced(self, round: Round, elapsed: float) -> Array:
        return self._free

    def decide(self, temperature: Array) -> tuple[Array, Array]:
        """A choice (B, S), and the policy (B, S, K) to learn. `temperature` is (B, 1, 1)."""
        visits = self.tree.part("visits")[:, 0].astype(float)
        # The prior breaks ties, and cannot outweigh a visit.
        chosen = (visits + self.prior.astype(float) / 2).argmax(axis=2)
        if len(rows := np.flatnonzero(temperature)):
            logits = _log(visits[rows]) / temperature[rows]
            chosen[rows] = sample_actions(logits, self.prior[rows] > 0, 1.0, self.rng, rows)
        return chosen, visits / visits.sum(axis=2, keepdims=True).clip(min=1)


class GumbelRoot:
    """Sequential halving among choices drawn without replacement (Danihelka et al., 2022).

    It improves on the prior even with very few simulations. The temperature scales the noise.
    """

    def __init__(
        self, tree: Tree, policy: Policy, settings: SearchSettings, rng: Array, temperature: Array
    ) -> None:
        self.tree, self.policy, self.settings, self.rng = tree, policy, settings, rng
        self.prior = tree.root_prior
        self._logits = _log(self.prior)
        self._drawn = self._logits - temperature * np.log(-np.log(_uniforms(self.prior, rng)))
        count = min(settings.gumbel_candidates, settings.simulations)
        self._left = self.prior > 0
        self._rounds = _first_candidates(self._left, self._drawn, count)
        self._halvings = np.zeros_like(self._rounds)
        self._tries = np.zeros(self.prior.shape, np.int64)
        self._next_halving = 1 / self._rounds.max()
        self._most_done = 0  # no tree has had more simulations
        self._statistics = [tree.part(name)[:, 0] for name in ("visits", "means", "value")]

    def forced(self, round: Round, elapsed: float) -> Array:
        """The choices (B, L, S) to try next, when this share of any time allowed is spent."""
        simulations = self.settings.simulations
        if max(self._most_done / simulations, elapsed) >= self._next_halving:
            progress = np.maximum(round.done / simulations, elapsed)
            schedule = self._tries, self._halvings, self._rounds, progress
            self._next_halving = _halve(self._left, self._drawn + self._bonus(), *schedule)
        self._most_done += round.stops.shape[1]
        return _least_tried(self._left, self._tries, round.walks, round.stops.shape[1], self.rng)

    def decide(self, temperature: Array) -> tuple[Array, Array]:
        bonus = self._bonus()
        chosen = np.where(self._left, self._drawn + bonus, -np.inf).argmax(axis=2)
        return chosen, _softmax(self._logits + bonus)

    def _bonus(self) -> Array:
        weights = float(self.settings.c_visit), float(self.settings.c_scale)
        visits, means, value = map(np.ascontiguousarray, self._statistics)
        return _bonus(self.tree, self.policy, visits, means, value, *weights)


@unlocked_kernel
def _softmax(logits: Array) -> Array:
    """Over the last axis of (B, S, K), in place."""
    for b, slot in np.ndindex(logits.shape[:2]):
        own, top, total = logits[b, slot], -np.inf, 0.0
        for k in range(len(own)):
            top = max(top, own[k])
        for k in range(len(own)):
            own[k] = math.exp(own[k] - top) if own[k] > -np.inf else 0.0
            total += own[k]
        for k in range(len(own)):
            own[k] /= total
    return logits


@unlocked_kernel
def _bonus(
    tree: Tree,
    policy: Policy,
    visited: Array,
    means: Array,
    value: Array,
    c_visit: float,
    c_scale: float,
) -> Array:
    """Each root choice's mean return, in units of logits. An untried one counts as average."""
    prior = tree.root_prior
    bonus = np.zeros(prior.shape)
    for b, slot in np.ndindex(prior.shape[:2]):
        team, count, most, weight, weighted = policy.team[slot], 0, 0, 0.0, 0.0
        for k in range(prior.shape[2]):
            visits = int(visited[b, slot, k])
            if visits > 0:
                mean = bonus[b, slot, k] = means[b, slot, k]
                count, most = count + visits, max(most, visits)
                weight, weighted = weight + prior[b, slot, k], weighted + prior[b, slot, k] * mean
        untried = (value[b, team] + count * weighted / max(weight, 1e-30)) / (1 + count)
        spread = max(tree.bounds[b, team, 1] - tree.bounds[b, team, 0], LEAST_RANGE)
        trust = (c_visit + most) * c_scale / (spread if policy.normalize else 1.0)
        for k in range(prior.shape[2]):
            if visited[b, slot, k]:
                bonus[b, slot, k] = trust * (bonus[b, slot, k] - untried)
    return bonus


@unlocked_kernel
def _first_candidates(left: Array, drawn: Array, most: int) -> Array:
    """Leave `most` choices in each slot. Returns the rounds (B, S) that it takes to halve them."""
    rounds, spare = np.ones(left.shape[:2]), np.empty(left.shape[2], np.bool_)
    for b, slot in np.ndindex(rounds.shape):
        count = _count(left[b, slot])
        if count > most:
            _keep_best(left[b, slot], drawn[b, slot], most, spare)
        rounds[b, slot] = np.ceil(np.log2(max(min(count, most), 2)))
    return rounds


@unlocked_kernel
def _halve(
    left: Array, scores: Array, tries: Array, halvings: Array, rounds: Array, progress: Array
) -> float:
    """In each slot whose time has come, and whose choices have all been tried.

    Returns the progress at which the next is due.
    """
    following, spare = np.inf, np.empty(left.shape[2], np.bool_)
    for b, slot in np.ndindex(rounds.shape):
        due = progress[b] >= (halvings[b, slot] + 1) / rounds[b, slot]
        for k in range(index(left.shape[2] if due else 0)):
            due &= (not left[b, slot, k]) | (tries[b, slot, k] > 0)
        if due:
            _keep_best(left[b, slot], scores[b, slot], (_count(left[b, slot]) + 1) // 2, spare)
            halvings[b, slot] += 1
        following = min(following, (halvings[b, slot] + 1) / rounds[b, slot])
    return following


@hot_helper
def _count(left: Array) -> int:
    count = 0
    for k in range(index(len(left))):
        count += left[k]
    return count


@hot_helper
def _keep_best(left: Array, scores: Array, count: int, spare: Array) -> None:
    """Of equals, the first is better."""
    for k in range(index(len(left))):
        spare[k], left[k] = left[k], False
    for _ in range(count):
        top, best, any_yet = 0, -np.inf, False
        for k in range(len(left)):
            better = spare[k] & ((scores[k] > best) | (not any_yet))
            top, best = (k, scores[k]) if better else (top, best)
            any_yet |= spare[k]
        spare[top], left[top] = False, True


@unlocked_kernel
def _least_tried(left: Array, tries: Array, walks: Array, most: int, rng: Array) -> Array:
    """Ties fall at random, or the slots would move in step and never try most combinations."""
    chosen = np.zeros((len(left), most, left.shape[1]), np.int64)
    _choose_least_tried(left, tries, walks, rng, np.empty(left.shape[2] + 1, np.uintp), chosen)
    return chosen


@helper
def _choose_least_tried(
    left: Array, tries: Array, walks: Array, rng: Array, tied: Array, chosen: Array
) -> None:
    for b in range(index(len(left))):
        for walk in range(index(walks[b])):
            for slot in range(index(left.shape[1])):
                fewest, ties = _NEVER, 0
                for k in range(index(left.shape[2])):
                    own = tries[b, slot, k] | _NEVER * (1 - left[b, slot, k])
                    ties *= own >= fewest
                    fewest, tied[index(ties)] = min(fewest, own), k
                    ties += own == fewest
                chosen[b, walk, slot] = k = tied[index(below(rng, b, ties))]
                tries[b, slot, k] += 1


@inline
def _positive(rng: Array, row: int) -> float:
    return max(uniform(rng, row), 1e-300)


@kernel
def _uniforms(like: Array, rng: Array) -> Array:
    out = np.empty(like.shape)
    for b, slot, k in np.ndindex(like.shape):
        out[b, slot, k] = _positive(rng, b)
    return out


@kernel
def _gamma(shape: float, rng: Array, row: int) -> float:
    """By Marsaglia and Tsang's method. numpy's own cannot draw from a generator for each tree."""
    d = shape + 2 / 3
    while True:
        normal = math.sqrt(-2 * math.log(_positive(rng, row)))
        normal *= math.cos(2 * math.pi * uniform(rng, row))
        cube = (1 + normal / math.sqrt(9 * d)) ** 3
        if cube > 0 and math.log(_positive(rng, row)) < normal**2 / 2 + d * (
            1 - cube + math.log(cube)
        ):
            return max(d * cube * _positive(rng, row) ** (1 / shape), 1e-300)


@kernel
def add_dirichlet_noise(prior: Array, alpha: float, fraction: float, rng: Array) -> None:
    """Mix noise into the legal choices of `prior` (B, S, K)."""
    noise = np.empty(prior.shape[2])
    for b, slot in np.ndindex(prior.shape[:2]):
        for k in range(len(noise)):
            noise[k] = _gamma(alpha, rng, b) if prior[b, slot, k] > 0 else 0.0
        total = noise.sum()
        for k in range(len(noise)):
            prior[b, slot, k] += fraction * (noise[k] / total - prior[b, slot, k])
