"""Whole training against PufferLib 3.0's, with the same game, network, batch and cores.

PufferLib must be importable. It gets the quicker of two set-ups: a worker for each core, in turns
or all at once. Its steps count only agents that act, as covey's do.
Usage: python benchmarks/puffer.py
"""

import contextlib
import io
import logging
import sys
import tempfile
import time
from typing import Any

import machine
import numpy as np
import pufferlib
import pufferlib.vector
import torch
from gymnasium import spaces
from pufferlib import pufferl

from covey.envs import ACTING, Worlds, make_game
from covey.envs.adapters.rllib import masked_space
from covey.policies.networks.modules import GameModule
from covey.training import start_ray
from covey.training.runs.hardware import local_hardware


class Batch(pufferlib.PufferEnv):
    """An observation is the view and then the mask."""

    def __init__(self, title: str, buf: Any = None, seed: int = 0) -> None:
        id, options, count = machine.GAMES[title]
        self.worlds = Worlds(game := make_game(id, **options), count, seed=seed or 0)
        self.width, self.num_agents = (
            game.groups[0].observation_space.shape[0],
            count * len(game.agents),
        )
        self.single_observation_space = spaces.Box(-np.inf, np.inf, (self.width + game.choices,))
        self.single_action_space = spaces.Discrete(game.choices)
        super().__init__(buf)

    def _look(self) -> None:
        worlds = self.worlds
        table = self.observations.reshape(*worlds.returns.shape, -1)
        for group, seen in zip(worlds.game.groups, worlds.observe().values(), strict=True):
            table[:, group.agents[0] : group.agents[-1] + 1, : self.width] = seen
        table[..., self.width :] = worlds.legal()[:, :, 0]
        self.masks[:] = (worlds.status() == ACTING).ravel()

    def reset(self, seed: Any = None) -> Any:
        self._look()
        return self.observations, []

    def step(self, actions: Any) -> Any:
        rewards, ended = self.worlds.step(actions.reshape(self.worlds.returns.shape))
        self.rewards[:], self.terminals[:] = (
            rewards.ravel(),
            (self.worlds.status() != ACTING).ravel(),
        )
        self.worlds.reset(ended)
        self._look()
        return self.observations, self.rewards, self.terminals, self.truncations, []

    def close(self) -> None:
        pass


class Policy(torch.nn.Module):
    def __init__(self, game: Any) -> None:
        super().__init__()
        group, self.choices = game.groups[0], game.choices
        settings = dict(group.network) if "choices" in group.network else {}
        self.module = GameModule(
            observation_space=masked_space(group),
            action_space=group.action_space(),
            model_config=settings,
        )

    def forward(self, rows: torch.Tensor, state: Any = None) -> Any:
        views, masks = rows[:, : -self.choices], rows[:, -self.choices :]
        batch = {"obs": {"observation": views, "action_mask": masks}}
        return self.module._forward(batch)["action_dist_inputs"], self.module.compute_values(batch)

    forward_eval = forward


def puffer_rate(title: str, cores: int, in_turns: bool) -> float:
    sizes = {"num_envs": cores, "num_workers": cores, "batch_size": 1 if in_turns else cores}
    envs = pufferlib.vector.make(
        Batch, env_args=[title], backend=pufferlib.vector.Multiprocessing, **sizes
    )
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        config = pufferl.load_config("default")["train"] | {"env": title, "data_dir": folder}
        config |= {"device": "cpu", "optimizer": "adam", "learning_rate": 1e-3, "use_rnn": False}
        size = machine.STEPS * envs.num_agents // machine.MINIBATCHES
        config |= {
            "bptt_horizon": machine.STEPS,
            "minibatch_size": size,
            "max_minibatch_size": size,
        }
        trainer = pufferl.PuffeRL(
            config | {"total_timesteps": 10**12}, envs, Policy(envs.driver_env.worlds.game)
        )
        trainer.evaluate(), trainer.train()
        first, started = trainer.global_step, time.perf_counter()
        while (elapsed := time.perf_counter() - started) < machine.SECONDS:
            trainer.evaluate(), trainer.train()
        steps = trainer.global_step - first
        trainer.close()
    return steps / elapsed


def main() -> None:
    logging.disable(logging.WARNING)
    del sys.argv[1:]  # PufferLib reads them
    hardware = local_hardware()._replace(gpus=0)
    titles = [title for title in machine.GAMES if "Halite" not in title]  # it has no rows for units
    torch.set_num_threads(hardware.cpus)
    theirs = {
        t: max(puffer_rate(t, hardware.cpus, turns) for turns in (True, False)) for t in titles
    }
    torch.set_num_threads(1)
    start_ray(log_to_driver=False)
    for title in titles:
        ours, peer = machine.rate(machine.one_epoch(title, hardware)), theirs[title]
        print(f"{title:<22}PufferLib {peer:>9,.0f}  covey {ours:>9,.0f}  {ours / peer:.2f}x")


if __name__ == "__main__":
    main()
