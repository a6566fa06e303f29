"""What users hand to an environment takes effect, or gets one line."""

import numpy as np
import pytest
from playing import row_bytes

from covey.envs import Worlds, aec_env, make_game, parallel_env, rllib_env
from covey.envs.registry import GAMES

ID = "Pursuit-v0"
factories = pytest.mark.parametrize("factory", [parallel_env, aec_env, rllib_env])


@factories
def test_reset_refuses_options_that_it_would_ignore(factory):
    env = factory(ID)
    for harmless in (None, {}, {"options": 1}):
        env.reset(options=harmless)
    with pytest.raises(ValueError, match=r"reset takes no options.*grid15"):
        env.reset(options={"scenario": "grid15"})


@pytest.mark.parametrize("seed", [0.25, 0.75, np.nan, -1, 2**64, "7", True, None, [7]])
def test_what_is_not_a_seed_is_refused_and_changes_nothing(seed):
    worlds = Worlds(make_game(ID), 2, seed=0)
    before = row_bytes(worlds.state)
    for seeds in ([1, seed], np.array([seed, seed]), seed):
        with pytest.raises(ValueError, match="seed"):
            worlds.reset(seeds=[seeds] if seeds is None else seeds)
    assert row_bytes(worlds.state) == before
    if seed is not None:
        with pytest.raises(ValueError, match="seed must be an integer"):
            parallel_env(ID).reset(seed=seed)


def test_large_seeds_beside_small_ones_stay_exact():
    worlds = Worlds(make_game(ID), 3, seeds=[0, 2**63 + 1, 2**63 + 2])
    assert row_bytes(worlds.state, 1) != row_bytes(worlds.state, 2)


def test_rows_are_any_index_of_one_axis():
    worlds = Worlds(make_game(ID), 3, seed=0)
    for rows in ([2], (2,), [-1], range(2, 3), slice(2, None), np.arange(3) == 2):
        worlds.lengths[:] = 1
        worlds.reset(rows)
        assert worlds.lengths.tolist() == [1, 1, 0]
    worlds.reset([])
    for rows in (1, [7], [0.5], [[0]], "0", [True]):
        with pytest.raises(ValueError, match=r"^rows must be a list of worlds from 0 to 2[^\n]*$"):
            worlds.reset(rows)


@pytest.mark.parametrize("factory", [parallel_env, rllib_env])
def test_actions_are_a_dict_and_one_may_come_in_an_array(factory):
    plain, boxed = factory(ID), factory(ID)
    for env, action in ((plain, 1), (boxed, np.array([1]))):
        env.reset(seed=0)
        env.step(dict.fromkeys(env.agents, action))
    assert row_bytes(plain.game_state) == row_bytes(boxed.game_state)
    with pytest.raises(ValueError, match="step takes a dict of actions by agent"):
        plain.step([0, 0, 0, 0])
    for action, cause in (([1, 1], r"has shape \(2,\)"), (1.0, "of type float"), (99, "range")):
        with pytest.raises(ValueError, match=cause):
            plain.step(dict.fromkeys(plain.agents, action))


@factories
@pytest.mark.parametrize("damage", [None, {}, {"bit_generator": "PCG64"}])
def test_a_state_without_its_seeds_is_refused_and_changes_nothing(factory, damage):
    env = factory(ID)
    env.reset(seed=0)
    state = env.get_state() | {"seeds": damage}
    env.reset(seed=1)
    before = row_bytes(env.game_state)
    with pytest.raises(ValueError, match="'seeds'"):
        env.set_state({key: value for key, value in state.items() if value is not None})
    assert row_bytes(env.game_state) == before


def test_without_masks_observations_are_boxes_and_one_empty_step_closes_an_episode():
    env = parallel_env(ID, masks=False)
    seen, infos = env.reset(seed=0)
    assert env.observation_space("defender_0").contains(seen["defender_0"])
    assert seen["defender_0"].ndim == 1 and infos["defender_0"]["action_mask"].any()
    while env.agents:
        env.step(dict.fromkeys(env.agents, 0))
    assert env.step({}) == ({},) * 5
    with pytest.raises(ValueError, match="episode is over"):
        env.step({})


@pytest.mark.parametrize(("ask", "claimed"), [("always", True), ("choices", False)])
def test_only_a_game_in_which_nobody_waits_is_parallelizable(ask, claimed):
    env = aec_env("Flatland-v0", ask=ask, **GAMES["Flatland-v0"].small)
    assert env.metadata["is_parallelizable"] is claimed


def test_the_human_mode_shows_each_step_in_a_window(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    import pygame

    env = parallel_env(ID, render_mode="human")
    env.metadata["render_fps"] = 1000
    env.reset(seed=0)
    env.step(dict.fromkeys(env.agents, 1))
    shown = pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)
    assert (shown == env.game.render(env.game_state, 0)).all() and env.render() is None
    env.close()
    assert not pygame.display.get_init()


def test_runners_and_runs_share_no_episodes_under_a_gymnasium_id():
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner

    def starts(seed, index):
        config = PPOConfig().environment(f"covey.envs:covey/{ID}", disable_env_checking=True)
        config.multi_agent(policies={"p"}, policy_mapping_fn=lambda *_, **__: "p")
        config.env_runners(num_envs_per_env_runner=4).debugging(seed=seed)
        runner = MultiAgentEnvRunner(config, worker_index=index)
        runner.sample(num_timesteps=4)
        return [env.unwrapped.get_state()["seeds"]["state"]["inc"] for env in runner.env.envs]

    first = starts(0, 1)
    assert first == starts(0, 1) and len({*first, *starts(0, 2), *starts(1, 1)}) == 12
