"""Whole training iterations: covey's array path against stock RLlib on each reference engine.

All have the same worlds, batch, minibatches and epochs, in one process. "array path" also has the
peer's observation and network. "choices" has `observation="choices"` and covey's network for it.
Usage: python benchmarks/ppo_loops.py [pursuit] [flatland] [halite] [battle]
"""

from common import Timer, side_by_side, timed  # isort: skip

import logging
import sys
from collections.abc import Callable
from typing import Any

import reference_envs
from bare_ppo import bare_ppo
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core.rl_module import RLModuleSpec
from ray.tune import register_env

from covey.envs.flatland.options import PRESETS
from covey.policies.networks.board import BoardModule
from covey.policies.networks.modules import GameModule
from covey.training import configure, start_ray

MLP = {"fcnet_hiddens": [64, 64], "fcnet_activation": "relu", "vf_share_layers": False}
SECONDS, UNIT, CHOICES = 4, "agent-steps", "array path, choices"


def ppo(worlds: int, batch: int, minibatch: int = 1000, epochs: int = 4, **model: Any) -> Any:
    return schedule(worlds, batch, minibatch, epochs).rl_module(model_config=MLP | model)


def schedule(worlds: int, batch: int, minibatch: int = 1000, epochs: int = 4) -> Any:
    return (
        PPOConfig()
        .env_runners(num_env_runners=0, num_envs_per_env_runner=worlds)
        .training(train_batch_size_per_learner=batch, minibatch_size=minibatch, num_epochs=epochs)
        .training(use_kl_loss=False)
    )


def on_engine(config: Any, make: Any, options: dict[str, Any], teams: list[str]) -> Any:
    """With a policy for each of `teams`. If there are two, agents' names begin with theirs."""
    register_env(make.__name__, lambda given: make(dict(given)))
    config.environment(make.__name__, env_config=options, disable_env_checking=True)
    return config.multi_agent(
        policies=set(teams),
        policy_mapping_fn=lambda agent, *_, **__: teams[0 if agent.startswith(teams[0]) else -1],
    )


def training(config: Any, count: Callable[[dict[str, Any]], float] | None = None) -> Timer:
    algorithm = config.build_algo()
    count = count or (lambda figures: sum(figures["num_module_steps_sampled"].values()))
    return timed(lambda: count(algorithm.train()["env_runners"]), SECONDS)


def pursuit_config(arrays: bool) -> Any:
    """Stock PPO is quickest with its default model, which takes no masks."""
    config = ppo(256, 4096)
    if arrays:
        config.rl_module(rl_module_spec=RLModuleSpec(GameModule))
    else:
        config.learners(learner_class=PPOTorchLearner)
    return configure(config, "Pursuit-v0", arrays=arrays, masks=arrays)


def pursuit() -> None:
    def count(figures: dict[str, Any]) -> float:
        """Stock RLlib also counts final observations, which in such short episodes are many."""
        return figures["num_env_steps_sampled"] * len(figures["num_agent_steps_sampled"])

    ours = {"array path": training(pursuit_config(True), count)}
    stock = {"stock RLlib on covey's game": training(pursuit_config(False), count)}
    side_by_side("PPO on Pursuit", UNIT, stock | ours)
    bare = {"a bare torch loop": timed(bare_ppo(256, 4096, 1000, 4), SECONDS)}
    side_by_side("PPO on Pursuit", UNIT, bare | ours)


def flatland() -> None:
    options = PRESETS["Test_02"] | {"max_rail_pairs_in_city": 2}
    stock, ours = (ppo(8, 8000).multi_agent(count_steps_by="agent_steps") for _ in range(2))
    on_engine(stock, reference_envs.flatland, options, ["trains"])
    configure(ours, "Flatland-v0", arrays=True, **options)
    pair = {"stock RLlib on flatland-rl": training(stock), "array path": training(ours)}
    side_by_side("PPO on Flatland", UNIT, pair)


def halite() -> None:
    stock, ours = (ppo(16, 512, 128, epochs=1, vf_share_layers=True) for _ in range(2))
    on_engine(stock, reference_envs.KaggleHalite, {}, ["players"])
    stock.rl_module(rl_module_spec=RLModuleSpec(BoardModule, model_config={"board": {}}))
    configure(ours, "Halite-v0", arrays=True)
    pair = {"stock RLlib on kaggle-environments": training(stock), "array path": training(ours)}
    choices = configure(schedule(16, 512, 128, 1), "Halite-v0", arrays=True, observation="choices")
    side_by_side("PPO on Halite", UNIT, pair | {CHOICES: training(choices)})


def battle() -> None:
    stock, ours = (
        ppo(8, 16_000, vf_share_layers=True, **model).multi_agent(count_steps_by="agent_steps")
        for model in ({}, {"conv_filters": []})
    )
    on_engine(stock, reference_envs.FlatBattle, {"max_cycles": 150}, ["red", "blue"])
    configure(ours, "Battle-v0", arrays=True, max_cycles=150)
    pair = {"stock RLlib on MAgent2": training(stock), "array path": training(ours)}
    choices = schedule(8, 16_000).multi_agent(count_steps_by="agent_steps")
    configure(choices, "Battle-v0", arrays=True, max_cycles=150, observation="choices")
    side_by_side("PPO on Battle", UNIT, pair | {CHOICES: training(choices)})


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    start_ray()
    for game in (pursuit, flatland, halite, battle):
        if game.__name__ in (sys.argv[1:] or [game.__name__]):
            game()
