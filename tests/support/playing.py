"""Helpers for tests that play episodes."""

import subprocess
import sys

import numpy as np

from covey.core.game import ACTING
from covey.core.state_ops import leaves


def legal_actions(env, infos, rng, agents=None):
    """A random legal action for each of `agents` (default: all live ones)."""
    actions = {}
    for agent in env.agents if agents is None else agents:
        space = env.action_spaces[agent]
        space.seed(int(rng.integers(2**31)))
        actions[agent] = space.sample(infos[agent].get("action_mask"))
    return actions


def play_on(env, infos, seed, limit=300):
    """The rest of a parallel environment's episode under seeded random play, as a list of steps."""
    rng, steps = np.random.default_rng(seed), []
    while env.agents and len(steps) < limit:
        steps.append(env.step(legal_actions(env, infos, rng)))
        infos = steps[-1][-1]
    return steps


def random_legal(game, state, rng):
    """Random legal actions (W, A, U) for a batch."""
    legal = game.legal(state)
    if game.continuous:
        return rng.random(legal.shape[:3])
    return (rng.random(legal.shape) + legal).argmax(axis=-1)


def row_bytes(state, row=0):
    """All that a world holds, pooled levels included."""
    return b"".join(
        repr(array[row].to_data()).encode() if array.dtype == object else array[row].tobytes()
        for array in leaves(state)
    )


def acting_views(game, state, world):
    agents = np.flatnonzero(game.status(state)[world] == ACTING)
    return [game.observe(state, [world], [agent])[0] for agent in agents]


def covey(*arguments, **options):
    """Run the command in a process of its own."""
    command = [sys.executable, "-m", "covey.cli", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
