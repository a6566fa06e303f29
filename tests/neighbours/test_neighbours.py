"""Every game in the libraries that PettingZoo's users train with. `make neighbours` runs these."""

import numpy as np
import pytest
from pettingzoo.utils.conversions import aec_to_parallel

from covey.envs import aec_env, parallel_env
from covey.envs.registry import GAMES

pytestmark = pytest.mark.neighbours

SMALL = {id: (id, game.small) for id, game in GAMES.items()}
FLATLAND = GAMES["Flatland-v0"].small
CASES = SMALL | {
    "Flatland-v0-choices": ("Flatland-v0", FLATLAND | {"ask": "choices", "actions": "routes"}),
    "Pursuit-v0-both-sides": ("Pursuit-v0", {"attacker": None}),
    "Battle-v0-deaths": ("Battle-v0", {"map_size": 12, "max_cycles": 40, "opponents": "scripted"}),
}


@pytest.fixture(params=CASES)
def make(request):
    id, options = CASES[request.param]
    return lambda factory=parallel_env: factory(id, masks=False, **options)


def test_stable_baselines_trains_through_supersuit(make):
    import supersuit
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import VecMonitor

    env = make()
    if len(env.game.groups) > 1:  # one policy needs one pair of spaces
        env = supersuit.pad_action_space_v0(supersuit.pad_observations_v0(env))
    env = supersuit.pettingzoo_env_to_vec_env_v1(supersuit.black_death_v3(env))
    env = VecMonitor(supersuit.concat_vec_envs_v1(env, 2, base_class="stable_baselines3"))
    model = PPO("MlpPolicy", env, n_steps=64, n_epochs=1, policy_kwargs={"net_arch": [8]})
    before = model.policy.parameters_to_vector()
    model.learn(64 * env.num_envs)
    assert env.episode_count >= env.num_envs
    assert np.isfinite(after := model.policy.parameters_to_vector()).all()
    assert (after != before).any()


@pytest.mark.parametrize("done_on_any", [True, False])
def test_torchrl_plays_whole_episodes(make, done_on_any):
    from torchrl.envs import PettingZooWrapper, check_env_specs

    env = PettingZooWrapper(make(), use_mask=True, done_on_any=done_on_any, seed=0)
    check_env_specs(env)
    steps = env.rollout(80, break_when_any_done=False)
    assert steps["next", "done"].any()
    assert done_on_any or not env.rollout(80)["next", "done"][:-1].any()


def test_an_aec_environment_converts_if_it_claims_to(make):
    aec, own = make(aec_env), make()
    if not aec.metadata["is_parallelizable"]:
        assert own.game.options.ask == "choices"
        return
    converted = aec_to_parallel(aec)
    converted.reset(seed=0)
    _, infos = own.reset(seed=0)
    while own.agents:
        actions = {a: own.action_space(a).sample(infos[a].get("action_mask")) for a in own.agents}
        _, rewards, _, _, infos = own.step(actions)
        assert dict(converted.step(actions)[1]) == rewards
    assert not converted.agents
