"""Array PPO against stock multi-agent PPO, end to end, with equal networks and updates."""

from common import side_by_side  # isort: skip

from collections.abc import Callable

from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module import RLModuleSpec

from covey.policies.modules import GameModule
from covey.training import configure, start_ray


def trainer(arrays: bool, worlds: int, masks: bool) -> Callable[[], float]:
    """Without masks, the network is RLlib's default model."""
    config = (
        PPOConfig()
        .env_runners(num_env_runners=0, num_envs_per_env_runner=worlds)
        .training(train_batch_size_per_learner=4096, minibatch_size=1000, num_epochs=4)
        .rl_module(model_config={"fcnet_hiddens": [64, 64], "fcnet_activation": "relu"})
    )
    if masks:
        config.rl_module(rl_module_spec=RLModuleSpec(GameModule))
    algorithm = configure(config, "Pursuit-v0", arrays=arrays, masks=masks).build_algo()
    defenders = len(algorithm.env_runner.env.envs[0].unwrapped.possible_agents)
    # Counted from env steps, because stock RLlib counts final observations as agent steps.
    return lambda: algorithm.train()["env_runners"]["num_env_steps_sampled"] * defenders


def main() -> None:
    start_ray()
    contenders = {
        "stock PPO, 256 environments, no masks": trainer(False, 256, masks=False),
        "stock PPO, 64 environments, no masks": trainer(False, 64, masks=False),
        "stock PPO, 256 environments, masks": trainer(False, 256, masks=True),
        "array PPO, 256 worlds, masks": trainer(True, 256, masks=True),
    }
    side_by_side(contenders, "agent-steps/s", 8)


if __name__ == "__main__":
    main()
