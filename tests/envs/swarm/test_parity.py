"""Against live MAgent2. benchmarks/swarm_exact.py plays whole episodes."""

import copy

import numpy as np
import pytest
from swarm_parity import MODULES, compare, reference, start

from covey.envs import parallel_env

pytestmark = pytest.mark.xdist_group("swarm")


@pytest.mark.parametrize("id", MODULES)
@pytest.mark.parametrize("minimap", [False, True])
@pytest.mark.parametrize("extra", [False, True])
def test_every_step_equals_magents_through_deaths(id, minimap, extra):
    steps = {"Gather-v0": 8, "AdversarialPursuit-v0": 20, "Battlefield-v0": 150}.get(id, 70)
    _, deaths = compare(
        id, 2 + minimap + 2 * extra, steps, minimap_mode=minimap, extra_features=extra
    )
    assert deaths or id == "AdversarialPursuit-v0"


@pytest.mark.parametrize(
    ("id", "options"),
    [
        ("Battle-v0", {"map_size": 12, "step_reward": 0.3, "dead_penalty": -7, "max_cycles": 25}),
        ("Battle-v0", {"map_size": 25, "attack_penalty": 0.01, "attack_opponent_reward": -1.7}),
        ("Battle-v0", {"map_size": 101}),
        ("Battlefield-v0", {"map_size": 46}),
        ("Battlefield-v0", {"map_size": 121}),
        ("CombinedArms-v0", {"map_size": 16}),
        ("CombinedArms-v0", {"map_size": 25}),
        ("CombinedArms-v0", {"map_size": 30, "minimap_mode": True}),
        ("AdversarialPursuit-v0", {"map_size": 9, "tag_penalty": -0.7, "extra_features": True}),
        ("AdversarialPursuit-v0", {"map_size": 100, "max_cycles": 10}),
        ("TigerDeer-v0", {"map_size": 20, "tiger_step_recover": -0.6, "deer_attacked": -0.3}),
        ("Gather-v0", {"attack_food_reward": 0.3, "max_cycles": 25}),
    ],
)
def test_other_sizes_and_rewards_and_whole_episodes(id, options):
    assert compare(id, 2**31 - 5, 40, wildness=0.1, state_every=9, **options)[0]


def test_magents_faults_are_not_copied():
    ours, theirs = parallel_env("Battle-v0"), reference("Battle-v0")
    actions = {agent: 6 if agent.startswith("red") else 13 for agent in ours.possible_agents}
    for env, blue_attacks in ((ours, True), (theirs, False)):
        env.reset(seed=1)
        assert (env.step(actions)[1]["blue_0"] < -0.1) == blue_attacks
        env.step(dict.fromkeys(env.agents, 2))
        assert np.array_equal(copy.deepcopy(env).state(), env.state()) == (env is ours)

    ours, theirs = parallel_env("TigerDeer-v0"), reference("TigerDeer-v0")
    ours.reset(seed=5), start(theirs, 5)
    assert not np.array_equal(ours.state()[..., 0], theirs.state()[..., 0]), "its walls are stale"
    while ours.agents:  # the tigers starve
        ours.step({}), theirs.step(dict.fromkeys(theirs.agents, 2))
    assert ours.state()[..., 1].sum() == 101 and not ours.state()[..., 3].any()
    with pytest.raises(ValueError):
        theirs.state()
