"""What whole training gets from all of this machine's cores, and from its GPU if it has one.

`rates` trains PPO for one epoch on batches of 16 steps for each agent, in 16 minibatches.
`cores` runs shipped experiments on one core and on all, from five seeds.
`wins` times swarm_battle, after start-up, until it wins 90 battles of 100 against `scripted`.
Usage: python benchmarks/machine.py [rates] [cores] [wins] [EXPERIMENT ...]
"""

import json
import logging
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module import RLModuleSpec

from covey.evaluation import evaluate
from covey.policies.networks.modules import GameModule
from covey.training import configure, start_ray
from covey.training.runs.hardware import Hardware, fill, local_hardware

STEPS = MINIBATCHES = 16
SECONDS, SEEDS = 5, 5
BATTLE = {"max_cycles": 60, "attack_opponent_reward": 1, "dead_penalty": -1}
#: Each game with its options, and the worlds of a runner.
GAMES: dict[str, tuple[str, dict[str, Any], int]] = {
    "Battle on choices": ("Battle-v0", {"observation": "choices", **BATTLE}, 32),
    "Flatland with trees": ("Flatland-v0", {"preset": "Test_03"}, 128),
    "Pursuit": ("Pursuit-v0", {}, 2048),
    "Halite on choices": ("Halite-v0", {"observation": "choices"}, 64),
}
#: Env steps, which end while each is still learning.
BUDGETS = {
    "swarm_battle": 12_000,
    "halite_ppo": 200_000,
    "flatland_meta": 64_000,
    "pursuit_ppo": 65_000,
}


def one_epoch(title: str, hardware: Hardware) -> Any:
    id, options, worlds = GAMES[title]
    runners = max(hardware.cpus - 1, 1) if hardware.gpus else min(hardware.cpus, 3)
    config = PPOConfig().env_runners(num_env_runners=0, num_envs_per_env_runner=worlds * runners)
    config.training(use_kl_loss=False)
    config.training(num_epochs=1, lr=1e-3, gamma=0.9, lambda_=0.8, entropy_coeff=0.02)
    if "observation" not in options:  # an MLP of 128 by 128 for the actor, and one for the critic
        config.rl_module(rl_module_spec=RLModuleSpec(GameModule))
    configure(config, id, arrays=True, masks=True, **options)
    batch = STEPS * worlds * runners * len(config.policy_mapping_fn.policies)
    config.multi_agent(policies={"all"}, count_steps_by="agent_steps").reporting(
        metrics_num_episodes_for_smoothing=runners
    )
    config.training(train_batch_size_per_learner=batch, minibatch_size=batch // MINIBATCHES)
    fill(config, hardware, runners)
    return config


def rate(config: Any) -> float:
    """Agent-steps a second, in wall time."""
    algorithm = config.build_algo()
    for _ in range(2):
        algorithm.train()
    steps, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < SECONDS:
        steps += sum(algorithm.train()["env_runners"]["num_module_steps_sampled"].values())
    algorithm.stop()
    return steps / elapsed


def trained(experiment: str, out: Path, seed: int, steps: int, alone: bool) -> list[dict[str, Any]]:
    """The curve of a `covey train`. `alone`, all its processes are held to one core."""
    command = [sys.executable, "-m", "covey.cli", "train", experiment, f"--out={out}"]
    command += [f"--seed={seed}", f"--steps={steps}", *["--gpus=0"] * alone]
    held = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0)))] * alone
    subprocess.run([*held, *command], check=True, capture_output=True)
    return [json.loads(line) for line in (out / "progress.jsonl").read_text().split("\n")[1:]]


def wins(out: Path) -> int:
    players = evaluate("Battle-v0", [out, "scripted"], games=100, seed=1000)["players"]
    return next(player["wins"] for player in players if player["name"] != "scripted")


def cores(experiment: str, folder: Path) -> None:
    """The rate leaves out the first iteration. What was learned is each seed's last mean return."""
    rates: dict[bool, list[float]] = {True: [], False: []}
    learned: dict[bool, list[float]] = {True: [], False: []}
    for seed in range(SEEDS):
        for alone in rates:
            out = folder / f"{experiment}-{seed}-{alone}"
            first, *_, last = trained(experiment, out, seed, BUDGETS[experiment], alone)
            rates[alone].append(
                (last["steps"] - first["steps"]) / (last["seconds"] - first["seconds"])
            )
            is_self_play = experiment == "swarm_battle"  # where a return says little
            learned[alone].append(
                wins(out) if is_self_play else last["figures"]["episode_return_mean"]
            )
    for alone, name in ((True, "one core"), (False, "all")):
        figures = " ".join(f"{own:.4g}" for own in sorted(learned[alone]))
        print(
            f"{experiment:<16}{name:<10}{statistics.median(rates[alone]):>9,.0f} steps/s  {figures}"
        )
    ratio = statistics.median(rates[False]) / statistics.median(rates[True])
    print(f"{experiment:<16}{ratio:.2f}x", flush=True)


def time_to_win(folder: Path, alone: bool) -> float:
    for steps in range(6000, 60_001, 6000):
        first, *_, last = trained(
            "swarm_battle", out := folder / f"{alone}-{steps}", 0, steps, alone
        )
        if wins(out) >= 90:  # the first iteration is counted at the rate of the others
            return (
                (last["seconds"] - first["seconds"])
                * last["steps"]
                / (last["steps"] - first["steps"])
            )
    return float("inf")


def main() -> None:
    logging.disable(logging.WARNING)
    wanted, hardware = sys.argv[1:] or ["rates", "cores", "wins"], local_hardware()
    print(f"{hardware.cpus} CPUs and {hardware.gpus} GPUs")
    with tempfile.TemporaryDirectory() as folder:
        for experiment in BUDGETS:
            if "cores" in wanted or experiment in wanted:
                cores(experiment, Path(folder))
        if "wins" in wanted:
            alone, on_all = (time_to_win(Path(folder), alone) for alone in (True, False))
            print(f"swarm_battle to 90 wins: {alone:.1f} s on one core, {on_all:.1f} s on all")
    if "rates" in wanted:
        start_ray(log_to_driver=False)
        for title in GAMES:
            print(
                f"{title:<22}{rate(one_epoch(title, hardware.share(1))):>12,.0f} agent-steps/s",
                flush=True,
            )


if __name__ == "__main__":
    main()
