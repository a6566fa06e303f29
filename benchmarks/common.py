"""What the benchmarks share. Import it first: it pins the process to one core."""

import os
import statistics
import time
from collections.abc import Callable, Mapping

os.environ["OMP_NUM_THREADS"] = "1"
os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def side_by_side(
    contenders: Mapping[str, Callable[[], float]], unit: str, seconds: float, rounds: int = 3
) -> dict[str, float]:
    """Print each contender's median rate. A contender does some work and returns how much.

    They take turns, so that a change in the machine's load falls on all of them. Time is the
    process's CPU time, which on one core is wall time less what other programs took.
    """
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    for work in contenders.values():
        work()  # compiles and warms caches
    for _ in range(rounds):
        for name, work in contenders.items():
            done, started = 0.0, time.process_time()
            while (elapsed := time.process_time() - started) < seconds:
                done += work()
            rates[name].append(done / elapsed)
    medians = {name: statistics.median(values) for name, values in rates.items()}
    first = next(iter(medians.values()))
    for name, rate in medians.items():
        print(f"{name:<40}{rate:>14,.0f} {unit}{rate / first:>8.1f}x")
    return medians
