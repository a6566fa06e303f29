"""Tunes the numbers of Halite's `farmer` by evolution, and prints them for `traits.py`.

python benchmarks/halite_evolution.py --minutes 30 --out traits.json [--rivals PLAYER...]

Each candidate plays one game, and its place there is its fitness. Three share a table with a
fourth player: a variant of an earlier generation, a `farmer` of each style, or one of `--rivals`.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import numpy as np

from covey.core.bots import Lineup
from covey.core.jit import Array
from covey.envs import Worlds, make_game
from covey.envs.halite.farmer.bot import give_orders
from covey.envs.halite.farmer.traits import SPREADS, STYLES, TUNED, Traits, varied
from covey.policies.spec import PlayerSpec

TABLES = 32  # in a batch


def play(game: Any, traits: Array, rival: PlayerSpec | None, rng: Any) -> Array:
    """The scores (TABLES, 4) of `traits`, four to a table. A `rival` takes each last seat."""
    seeds = rng.integers(2**31, size=TABLES)
    state = Worlds(game, TABLES, seeds=seeds.tolist()).state
    picks, actions = np.arange(4 * TABLES).reshape(-1, 4), np.zeros((TABLES, 4, game.units), int)
    if rival:
        picks[:, 3], others = -1, Lineup(rival.bots(game, 3))
        memory = others.allocate(TABLES)
        others.reset(memory, state, np.arange(TABLES), seeds.astype(np.uint64))
    while not game.over(state).all():
        give_orders(game.rules, game.sight, state, np.arange(4), traits, picks, actions)
        if rival:
            others.act(memory, state, actions)
        game.step(state, actions)
    return state.players["score"].copy()


def places(scores: Array) -> Array:
    """The share of rivals beaten, where a narrow win counts for less. That is less noisy."""
    logs = np.log(np.maximum(scores, 0) + 3000)
    return np.tanh((logs[:, :, None] - logs[:, None]) / 0.3).sum(axis=2) / 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument(
        "--out", type=Path, required=True, help="it goes on from this, if it exists"
    )
    parser.add_argument("--rivals", nargs="*", default=["hunter"])
    parser.add_argument("--rate", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    game, rng = make_game("Halite-v0"), np.random.default_rng(args.seed)
    styles = [PlayerSpec("farmer", {"style": name, "variety": 0.7}, name) for name in STYLES]
    field = [None, *styles, *(PlayerSpec(name).loaded(game) for name in args.rivals)]
    stored = json.loads(args.out.read_text()) if args.out.exists() else {}
    history = [np.array([Traits(**stored)], TUNED.dtype)]
    deadline = time.monotonic() + 60 * args.minutes
    while time.monotonic() < deadline:
        slope, shown = np.zeros(len(SPREADS)), []
        for rival in field:
            noise = rng.standard_normal((TABLES, 4, len(SPREADS)))
            traits = varied(history[-1], noise)
            earlier = np.concatenate(history)[rng.integers(len(history), size=TABLES)]
            traits[:, 3] = varied(earlier, noise[:, 3])
            scores = play(game, traits.ravel(), rival, rng)
            fitness = places(scores)[:, :3]
            fitness -= fitness.mean(axis=1, keepdims=True)
            slope += np.einsum("ts,tsn->n", fitness, noise[:, :3]) / (3 * TABLES * fitness.std())
            first = np.mean(scores.argmax(axis=1) == 3)
            shown.append(
                f"{rival.name if rival else 'variant'} {first:.2f} {scores[:, :3].mean():.0f}"
            )
        history.append(varied(history[-1], args.rate * slope / len(field)))
        tuned = {name: float(f"{history[-1][name][0]:.3g}") for name in Traits._fields}
        args.out.write_text(json.dumps(tuned))
        print(len(history) - 1, *shown, sep=" | ", flush=True)
    print(*(f"{name}: float = {value:g}" for name, value in tuned.items()), sep="\n")


if __name__ == "__main__":
    main()
