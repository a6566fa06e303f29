"""Starting positions. A seed gives the board that Kaggle's `randomSeed` does."""

import random

import numpy as np

from covey.core.game import ACTING
from covey.core.jit import Array
from covey.envs.halite.options import HaliteOptions
from covey.envs.halite.state import STARTING_BANK, State, place


def reset(options: HaliteOptions, state: State, rows: Array, seeds: Array) -> None:
    starts = enumerate(starting_cells(options.size, options.players), start=1)
    players = [[STARTING_BANK, {}, {f"0-{number}": [cell, 0]}] for number, cell in starts]
    generator = np.random.RandomState(0)  # costly to make, and cheap to seed again
    for world, seed in zip(rows.tolist(), seeds.tolist(), strict=True):
        # Kaggle's seeds have 32 bits. Folding leaves those as they are.
        seed = (seed ^ seed >> 32) % 2**32 if options.random_seed is None else options.random_seed
        place(state, world, 0, draw_halite(options, seed, generator), players)
        state.counts[world]["seed"] = seed
    state.status[rows] = ACTING


def starting_cells(size: int, players: int) -> list[int]:
    near, middle, far = size // 4, size // 2, 3 * size // 4
    places = {
        1: [(middle, middle)],
        2: [(middle, near), (middle, size - 1 - near)],
        4: [(near, near), (near, far), (far, near), (far, far)],
    }
    return [row * size + column for row, column in places[players]]


def draw_halite(options: HaliteOptions, seed: int, generator: np.random.RandomState) -> Array:
    """One quarter is drawn, and mirrored. The order of the draws is part of the rules."""
    size, half = options.size, (options.size + 1) // 2
    pick = random.Random(seed).randrange
    generator.seed(seed)

    quarter = np.zeros((half, half), np.int64)
    for number in range(half):
        for first in (0, half // 2):  # anywhere, and then towards the centre of the board
            quarter[pick(first, half), pick(first, half)] = number * number
    quarter[4 * quarter > half] *= 2

    def lumps(scale: float, side: int) -> Array:
        return np.maximum(generator.gumbel(0, scale, (side, side)).astype(np.int64), 0)

    quarter += lumps(300, half) * generator.binomial(1, 0.5, (half, half))
    centre = half - half // 4
    quarter[centre:, centre:] += lumps(500, half // 4)

    # A tiny board can draw nothing at all. Kaggle then fails; here it stays empty.
    shares = np.floor(quarter * options.starting_halite / max(quarter.sum(), 1) / 4)
    mirrored = np.minimum(np.arange(size), np.arange(size)[::-1])
    return shares[mirrored[:, None], mirrored].ravel()
