"""`swarm_battle`'s training against stock RLlib on MAgent2, with equal networks and updates."""

from common import side_by_side  # isort: skip

from collections.abc import Callable
from typing import Any

from gymnasium import spaces
from magent2.environments import battle_v4
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune import register_env

from covey.training import configure, start_ray

WORLDS, CYCLES = 8, 150
MLP = {"fcnet_hiddens": [64, 64], "fcnet_activation": "relu", "vf_share_layers": True}


class FlatBattle(ParallelPettingZooEnv):
    """RLlib's default model refuses a 13×13 image."""

    def __init__(self, _: Any) -> None:
        super().__init__(battle_v4.parallel_env(max_cycles=CYCLES))
        self.agents = self.possible_agents = self.par_env.possible_agents
        self.observation_spaces = {
            a: spaces.flatten_space(s) for a, s in self.par_env.observation_spaces.items()
        }
        self.action_spaces = self.par_env.action_spaces
        self.observation_space = spaces.Dict(self.observation_spaces)

    def reset(self, **options: Any) -> Any:
        observations, infos = super().reset(**options)
        return {agent: view.ravel() for agent, view in observations.items()}, infos

    def step(self, actions: Any) -> Any:
        observations, *rest = super().step(actions)
        return {agent: view.ravel() for agent, view in observations.items()}, *rest


def trainer(stock: bool, **model: Any) -> Callable[[], float]:
    config = (
        PPOConfig()
        .env_runners(num_env_runners=0, num_envs_per_env_runner=WORLDS)
        .multi_agent(count_steps_by="agent_steps")
        .training(train_batch_size_per_learner=16_000, minibatch_size=1000, num_epochs=4)
        .training(use_kl_loss=False)
        .rl_module(model_config=MLP | model)
    )
    if stock:
        register_env("magent_battle", FlatBattle)
        config.environment("magent_battle").multi_agent(
            policies={"red", "blue"}, policy_mapping_fn=lambda a, *_, **__: a.split("_")[0]
        )
    else:
        configure(config, "Battle-v0", arrays=True, max_cycles=CYCLES)
    algorithm = config.build_algo()
    return lambda: sum(algorithm.train()["env_runners"]["num_module_steps_sampled"].values())


def main() -> None:
    start_ray()
    contenders = {
        "stock PPO on MAgent2, MLP": trainer(True),
        "array PPO, MLP": trainer(False, conv_filters=[]),
        "array PPO, convolutions": trainer(False),
    }
    side_by_side(contenders, "agent-steps/s", 4)


if __name__ == "__main__":
    main()
