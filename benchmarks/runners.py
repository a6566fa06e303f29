"""How sampling scales from one remote runner to two, beside the rate at which one Learner learns.

These run on two cores, in wall time. `overlap` times whole iterations with one remote runner, with
and without `sample_while_learning`. `cpu` gives a runner's and the Learner's rates in CPU time,
which a busy machine can measure too.
Usage: python benchmarks/runners.py [scaling] [overlap] [cpu]
"""

from common import ALL_CORES, Timer, keep, side_by_side, timed  # isort: skip

import logging
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from ray.rllib.algorithms.ppo import PPOConfig

from covey.training import MCTSConfig, configure, start_ray

SECONDS = 4


def on_the_wall(work: Callable[[], float]) -> Timer:
    work()

    def rate() -> float:
        done, started = 0.0, time.perf_counter()
        while (elapsed := time.perf_counter() - started) < SECONDS:
            done += work()
        return done / elapsed

    return rate


def wall_rate(work: Callable[[], float]) -> float:
    rate = on_the_wall(work)
    return statistics.median(rate() for _ in range(3))


def ppo(id: str, worlds: int, steps: int, epochs: int = 4, **options: Any) -> Any:
    config = PPOConfig().env_runners(num_envs_per_env_runner=worlds, rollout_fragment_length=steps)
    config.training(train_batch_size_per_learner=2 * worlds * steps, num_epochs=epochs)
    config.training(minibatch_size=1000).rl_module(model_config={"fcnet_hiddens": [64, 64]})
    return configure(config, id, arrays=True, **options)


def measure(title: str, config: Any) -> None:
    algorithm = config.env_runners(num_env_runners=2).build_algo()
    group = algorithm.env_runner_group

    def sample(runners: int) -> list[Any]:
        """Through Ray to this process, as in training."""
        ids = group.healthy_worker_ids()[:runners]
        parts = group.foreach_env_runner("sample", local_env_runner=False, remote_worker_ids=ids)
        return [piece for part in parts for piece in part]

    def sampled(runners: int) -> float:
        return sum(piece.env_steps() for piece in sample(runners))

    one, two = (wall_rate(lambda n=n: sampled(n)) for n in (1, 2))
    learned = wall_rate(learning(algorithm, sample(2)))
    algorithm.stop()
    print(f"{title:<20}steps/s: one runner {one:,.0f}, two {two:,.0f}, learning {learned:,.0f}")
    keep("runners", title=title, one=one, two=two, learned=learned)


def learning(algorithm: Any, pieces: list[Any]) -> Callable[[], float]:
    config, steps = algorithm.config, sum(piece.env_steps() for piece in pieces)

    def by_ppo() -> float:
        settings = {"num_epochs": config.num_epochs, "minibatch_size": config.minibatch_size}
        algorithm.learner_group.update(episodes=pieces, shuffle_batch_per_epoch=True, **settings)
        return steps

    def by_replay() -> float:
        algorithm._owed += steps * config.replay_ratio / config.total_train_batch_size
        algorithm._learn()
        return steps

    if not isinstance(config, MCTSConfig):
        return by_ppo
    algorithm.train()  # fills the replay
    return by_replay


def overlap(title: str, make: Callable[..., Any]) -> None:
    def training(algorithm: Any) -> Timer:
        return on_the_wall(lambda: algorithm.train()["env_runners"]["num_env_steps_sampled"])

    configs = (make(sample_while_learning=ahead) for ahead in (False, True))
    algorithms = [config.env_runners(num_env_runners=1).build_algo() for config in configs]
    ways = zip(("in turn", "sample_while_learning"), map(training, algorithms), strict=True)
    side_by_side(title, "steps", dict(ways), kind="overlap")
    for algorithm in algorithms:
        algorithm.stop()


def cpu(title: str, config: Any) -> None:
    algorithm = config.env_runners(num_env_runners=0).build_algo()
    sample = algorithm.env_runner.sample
    rates = {
        "one runner": timed(lambda: sum(piece.env_steps() for piece in sample()), SECONDS),
        "the Learner": timed(learning(algorithm, sample() + sample()), SECONDS),
    }
    side_by_side(title, "steps", rates, kind="cpu")
    algorithm.stop()


def main() -> None:
    os.sched_setaffinity(0, sorted(ALL_CORES)[-2:])
    logging.disable(logging.WARNING)
    start_ray(log_to_driver=False)
    wanted = sys.argv[1:] or ["scaling", "overlap", "cpu"]
    games = {
        "PPO on Pursuit": partial(ppo, "Pursuit-v0", 256, 32),
        "PPO on Flatland": partial(ppo, "Flatland-v0", 32, 32, preset="Test_02"),
        "PPO on Halite, choices": partial(ppo, "Halite-v0", 16, 32, 1, observation="choices"),
    }
    for title, make in games.items():
        if "scaling" in wanted:
            measure(title, make())
        if "overlap" in wanted:
            overlap(title, make)
        if "cpu" in wanted:
            cpu(title, make())
    if "scaling" in wanted:
        search = MCTSConfig().env_runners(num_envs_per_env_runner=256, rollout_fragment_length=8)
        measure("Search on Pursuit", configure(search, "Pursuit-v0"))


if __name__ == "__main__":
    main()
