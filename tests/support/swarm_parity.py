"""The same episode in covey and in MAgent2, compared at every step."""

import importlib

import numpy as np

from covey.envs import parallel_env
from covey.policies import load_player

MODULES = {
    "AdversarialPursuit-v0": "adversarial_pursuit_v4",
    "Battle-v0": "battle_v4",
    "Battlefield-v0": "battlefield_v5",
    "CombinedArms-v0": "combined_arms_v6",
    "Gather-v0": "gather_v5",
    "TigerDeer-v0": "tiger_deer_v4",
}


def reference(id, **options):
    return importlib.import_module(f"magent2.environments.{MODULES[id]}").parallel_env(**options)


def start(theirs, seed):
    """Without the fault that gives the second team the first team's actions."""
    observations, _ = theirs.reset(seed=seed)
    theirs.team_sizes = [theirs.env.get_num(handle) for handle in theirs.handles]
    return observations


def assert_same(ours, theirs):
    assert list(ours) == list(theirs)
    assert all(np.array_equal(ours[agent], theirs[agent]) for agent in ours)


def compare(id, seed, steps, wildness=0.3, state_every=1, **options):
    """Scripted play, with that share of random actions. Returns agent-steps and deaths."""
    # MAgent2's state() keeps the walls of the map that it made first, so it gets the seed then.
    ours, theirs = parallel_env(id, **options), reference(id, seed=seed, **options)
    assert ours.possible_agents == theirs.possible_agents
    assert ours.state_space == theirs.state_space
    for agent in ours.possible_agents[:: max(len(ours.possible_agents) // 8, 1)]:
        assert ours.observation_space(agent) == theirs.observation_space(agent)
        assert ours.action_space(agent) == theirs.action_space(agent)
    players, rng = [load_player(n, ours) for n in ("scripted", "random")], np.random.default_rng(0)
    observations, _ = ours.reset(seed=seed)
    assert_same(observations, start(theirs, seed))
    for player in players:
        player.reset(seed)
    agent_steps = 0
    for step in range(steps):
        if step % state_every == 0:
            assert np.array_equal(ours.state(), theirs.state()), step
        tame, wild = (player.act(observations) for player in players)
        actions = {a: (wild if rng.random() < wildness else tame)[a] for a in ours.agents}
        observations, *rest = ours.step(actions)
        seen, rewards, terminated, truncated, infos = theirs.step(actions)
        assert_same(observations, seen)
        truncated = {agent: cut and not terminated[agent] for agent, cut in truncated.items()}
        assert rest == [rewards, terminated, truncated, infos] and ours.agents == theirs.agents
        agent_steps += len(actions)
        if not ours.agents:
            break
    figures = ours.game.metrics(ours.game_state)
    return agent_steps, sum(int(v[0]) for name, v in figures.items() if name.endswith("_deaths"))
