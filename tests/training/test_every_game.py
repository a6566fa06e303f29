"""The part of the conformance suite that needs RLlib."""

import numpy as np
import pytest
from playing import row_bytes
from ray.rllib.algorithms.ppo import PPOConfig
from toy_game import ID as TOY

from covey.envs import make_game
from covey.envs.registry import GAMES
from covey.training import configure

SMALL = {id: entry.small for id, entry in GAMES.items()} | {TOY: {}}


def small_ppo():
    return (
        PPOConfig()
        .env_runners(num_env_runners=0, num_envs_per_env_runner=2)
        .training(train_batch_size_per_learner=64, minibatch_size=32, num_epochs=1)
        .rl_module(model_config={"fcnet_hiddens": [16]})
    )


@pytest.mark.parametrize(
    ("prefix", "id"),
    [("", id) for id in GAMES]
    + [
        pytest.param("covey.envs:covey/", id, marks=() if id == "Pursuit-v0" else pytest.mark.slow)
        for id in GAMES
    ],
)
def test_stock_ppo_trains_with_no_custom_code(build, id, prefix):
    game = make_game(id, **SMALL[id])
    policy_of = {a: game.groups[g].name for a, g in zip(game.agents, game.group_of, strict=True)}
    config = small_ppo().environment(prefix + id, env_config=SMALL[id])
    config.multi_agent(
        policies=set(policy_of.values()), policy_mapping_fn=lambda a, *_, **__: policy_of[a]
    )
    losses = build(config).train()["learners"]
    assert all(np.isfinite(losses[policy]["total_loss"]) for policy in policy_of.values())


@pytest.mark.parametrize("id", SMALL)
@pytest.mark.parametrize("arrays", [False, True])
def test_configured_ppo_trains_every_group(build, toy, id, arrays):
    result = build(configure(small_ppo(), id, arrays=arrays, **SMALL[id])).train()
    for group in make_game(id, **SMALL[id]).groups:
        assert np.isfinite(result["learners"][group.name]["total_loss"])


@pytest.mark.parametrize("id", GAMES)
@pytest.mark.parametrize("seed", [None, 100])
@pytest.mark.parametrize("arrays", [False, True])
def test_runners_and_their_worlds_play_different_episodes(ray_running, id, seed, arrays):
    from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner

    config = configure(small_ppo().debugging(seed=seed), id, arrays=arrays, **SMALL[id])
    starts = []
    for index in (1, 2):
        runner = (config.env_runner_cls or MultiAgentEnvRunner)(config, worker_index=index)
        if arrays:
            states = [(runner.new_worlds().state, row) for row in range(2)]
        else:
            runner.sample(num_timesteps=0)
            states = [(env.unwrapped.game_state, 0) for env in runner.env.envs]
        starts += [row_bytes(state, row) for state, row in states]
    assert len(set(starts)) == 4
