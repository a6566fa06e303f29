"""Whole episodes, with every train on its shortest route behind a guard."""

import numpy as np

from covey.core.jit import Array, kernel
from covey.envs.flatland import batch
from covey.envs.flatland.robust.guard import guard_worlds
from covey.envs.flatland.routes import BEST_ROUTE


@kernel
def play_out(
    levels: Array,
    mode: int,
    state: tuple[Array, ...],
    kept: tuple[Array, ...],
    settings: tuple[int, int, int, int, bool],
    returns: Array,
) -> None:
    """Run every world to its end, and add its rewards to `returns` (W, A).

    `state` is a State's arrays from `time` to `log`, without its levels. `mode` takes routes.
    """
    time, trains, visits, status, log = state
    chosen = np.full((len(levels), trains.shape[1], 1), BEST_ROUTE, np.int64)
    rewards, running = np.zeros(returns.shape), True
    while running:
        safe = guard_worlds(levels, mode, time, trains, status, kept, settings, chosen)
        batch.step(
            levels, mode | batch.TRANSLATED, time, trains, visits, status, log, safe, rewards
        )
        running = False
        for world in range(len(levels)):
            running |= batch.running(status[world])
            for number in range(trains.shape[1]):
                returns[world, number] += rewards[world, number]
                rewards[world, number] = 0
