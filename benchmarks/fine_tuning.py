"""What the first updates do to a trained player of each game, under the default settings.

python benchmarks/fine_tuning.py [CASE...] [--seeds 8]
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from ray.rllib.algorithms.ppo import PPOConfig

from covey.core.bots import Lineup
from covey.core.worlds import Worlds
from covey.policies import PlayerSpec
from covey.policies.export import policies_of
from covey.training import MCTSConfig, configure, start_ray

RELEASED = Path(__file__).parents[1] / "tests" / "formats" / "2"
STARTS = {"Battle-v0": RELEASED / "battle_choices", "Halite-v0": RELEASED / "halite_choices"}
ITERATIONS = (1, 5)
MINERS = {"opponents": "miner"}
#: The game, its options, the settings of `training`, and the number of games to play.
CASES: dict[str, tuple[str, dict[str, Any], dict[str, Any], int]] = {
    "battle": ("Battle-v0", {"opponents": "scripted", "max_cycles": 100}, {}, 32),
    "flatland": ("FlatlandDispatch-v0", {"preset": "Test_03"}, {}, 100),
    "pursuit": ("Pursuit-v0", {"scenario": "random_maps"}, {}, 1000),
    "halite": ("Halite-v0", MINERS, {}, 32),
    "halite_one_epoch": ("Halite-v0", MINERS, {"num_epochs": 1}, 32),
    "halite_bank": ("Halite-v0", MINERS | {"reward": "bank", "reward_scale": 1}, {}, 32),
}


def scores(algorithm: Any, count: int) -> Any:
    game = (policies := policies_of(algorithm)).game
    worlds, lineup = Worlds(game, count, seed=7), Lineup(PlayerSpec(policies).bots(game))
    state, memories = game.full_state(worlds.state), lineup.allocate(count)
    lineup.reset(memories, state, np.arange(count), np.arange(count, dtype=np.uint64))
    while not worlds.over.all():
        lineup.act(memories, state, actions := game.full.blank_actions(count))
        worlds.step(actions[:, game.seats])
    return game.scores(worlds.state, worlds.returns)[:, 0].astype(float)


def fine_tune(case: str, seed: int) -> list[float]:
    """The mean score at the start, and after each of `ITERATIONS`."""
    id, options, training, count = CASES[case]
    config: Any = MCTSConfig().playing(search=False) if id == "Pursuit-v0" else PPOConfig()
    config.training(**training).env_runners(num_env_runners=0)
    config.multi_agent(count_steps_by="agent_steps")
    config.rl_module(model_config={"weights": STARTS.get(id, "trained")}).debugging(seed=seed)
    if id == "Pursuit-v0":  # its iterations are short
        config.reporting(min_sample_timesteps_per_iteration=16_000)
    algorithm = configure(config, id, arrays=True, **options).build_algo()
    means = [scores(algorithm, count).mean()]
    for iteration in range(1, max(ITERATIONS) + 1):
        algorithm.train()
        if iteration in ITERATIONS:
            means.append(scores(algorithm, count).mean())
    algorithm.stop()
    return means


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--seeds", type=int, default=8)
    args = parser.parse_args()
    start_ray(1, log_to_driver=False)
    for case in args.cases:
        means = np.array([fine_tune(case, seed) for seed in range(args.seeds)])
        print(f"{case}: starts at {means[:, 0].mean():.5g}")
        for iteration, changes in zip(ITERATIONS, means[:, 1:].T - means[:, 0], strict=True):
            print(f"  after {iteration}: {changes.mean():+.3g}, worst {changes.min():+.3g}")


if __name__ == "__main__":
    main()
