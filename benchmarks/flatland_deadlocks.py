"""Looks for a deadlock behind a guard, under bad policies and heavy malfunctions.

After 250 steps of the policy, every train on the map must still get home by shortest routes.
"""

import argparse
import itertools
import sys
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from flatland_stress import HEAVY, POLICIES, stress

STEPS = 250
LEVELS = [
    *({"preset": f"Test_0{number}"} for number in (0, 1, 3, 4)),
    {"preset": "Test_02", "p_level_free": 0.5, "acceleration_delta": "1/3"},
]
GUARDS = {
    "booked": [{"priorizer": "midpoint"}, {"max_active": 10, "rewards": "ecml2026"}],
    "reserved": [
        {},
        {"give_way": False},
        {"give_way": False, "max_detour": 0, "priorizer": "slack"},
        {"max_active": 10, "priorizer": "same_start"},
    ],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=10_000, help="shared among the cases")
    parser.add_argument("--guard", choices=GUARDS, default="booked")
    args = parser.parse_args()
    cases = list(itertools.product(LEVELS, GUARDS[args.guard]))
    each, failures = -(-args.episodes // (len(cases) * len(POLICIES))), 0
    for number, policy in enumerate(POLICIES):
        runs = [
            stress(policy, each, STEPS, seed, **HEAVY, **level, **guard, guard=args.guard)
            for seed, (level, guard) in enumerate(cases, number * len(cases))
        ]
        found = {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}
        failures += found["deadlocks"].sum() + found["stranded"].sum()
        totals = (f"{name} {found[name].sum():,}" for name in ("deadlocks", "stranded", "on_map"))
        means = (f"{name} {found[name].mean():.2f}" for name in ("malfunctions", "override_rate"))
        print(f"{policy:<14} episodes {each * len(cases):,}", *totals, *means, flush=True)
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
