"""What the speed benchmarks share. Import it first: it pins the process to one core."""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
ALL_CORES = os.sched_getaffinity(0)
ROUNDS = 3

os.environ["OMP_NUM_THREADS"] = "1"
os.sched_setaffinity(0, {max(ALL_CORES)})
sys.path.append(str(ROOT / "tests" / "support"))

#: Does some work, and returns how much.
Work = Callable[[], float]
#: Measures a rate.
Timer = Callable[[], float]


def timed(work: Work, seconds: float = 1.5) -> Timer:
    """In the process's CPU time, which on one core is wall time less what other programs took."""
    work()  # compiles and warms caches

    def rate() -> float:
        done, started = 0.0, time.process_time()
        while (elapsed := time.process_time() - started) < seconds:
            done += work()
        return done / elapsed

    return rate


def side_by_side(title: str, unit: str, contenders: Mapping[str, Timer]) -> None:
    """Report each one's median rate, and its ratio to the first one's.

    They take turns, so that a change in the machine's load falls on all of them.
    """
    rounds = [[measure() for measure in contenders.values()] for _ in range(ROUNDS)]
    rates = dict(zip(contenders, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    print(title)
    for name, rate in rates.items():
        ratio = rate / next(iter(rates.values()))
        print(f"  {name:<36}{rate:>14,.1f} {unit}/s{ratio:>9.2f}x", flush=True)
    keep("rates", title=title, unit=unit, rates=rates)


def keep(kind: str, **figures: Any) -> None:
    """Hand figures to table.py, if it is what started this process."""
    if path := os.environ.get("COVEY_BENCH_FIGURES"):
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(json.dumps({"kind": kind} | figures) + "\n")
