"""The limits on what a run may be asked for. They are checked before Ray loads."""

import math

_MOST_SEEDS = 1000
_LAST_SEED = 2**31 - 1  # RLlib adds each runner's number, and numpy takes 32 bits


def check_budget(
    minutes: float | None,
    steps: int | None,
    seed: int | None,
    seeds: int | None,
    cpus: int | None,
    gpus: int | None,
) -> None:
    if minutes is not None and not 0 < minutes < math.inf:
        raise ValueError(f"--minutes must be above 0, not {minutes:g}")
    if minutes is not None and steps is not None:
        raise ValueError("--minutes and --steps both say how long to train; give one of them")
    for flag, value, least, most in (
        ("seed", seed, 0, _LAST_SEED),
        ("seeds", seeds, 1, _MOST_SEEDS),
        ("steps", steps, 1, 10**15),
        ("cpus", cpus, 1, 10**6),
        ("gpus", gpus, 0, 10**6),
    ):
        if value is not None and not least <= value <= most:
            raise ValueError(f"--{flag} must be from {least} to {most}, not {value}")
