"""covey beside a live RailEnv. A script, so that flatland-rl stays out of the tests' process."""

import sys
from fractions import Fraction

import pytest
from flatland_parity import REFERENCE

from covey.envs import parallel_env
from covey.policies import RailEnvPlayer, load_player

# Last on the path, so that a flatland-rl installed beside covey comes first.
sys.path.append(str(next(REFERENCE.glob("lib/*/site-packages"))))

from flatland.env_generation.env_generator import env_generator
from flatland.envs.observations import FullEnvObservation
from flatland.envs.rewards import ECML2026Rewards, PunctualityRewards


def rail_env(**settings):
    return env_generator(seed=1, obs_builder_object=FullEnvObservation(), **settings)[0]


def check_its_rules_are_taken():
    rules = {"rewards": ECML2026Rewards(), "acceleration_delta": Fraction(1, 4)}
    live = rail_env(malfunction_interval=30, **rules)
    env = parallel_env("Flatland-v0", level=live, malfunctions="file", observation="none")
    env.reset()
    while env.agents:
        _, rewards, _, _, infos = env.step(dict.fromkeys(env.agents, 2))
        _, paid, done, info = live.step(dict.fromkeys(range(7), 2))
        for agent, reward in rewards.items():
            n = int(agent[-1])
            assert (reward, infos[agent]["state"]) == (pytest.approx(paid[n]), info["state"][n])
    assert done["__all__"]
    with pytest.raises(ValueError, match="mid-episode"):
        parallel_env("Flatland-v0", level=live)
    live.rewards = PunctualityRewards()
    with pytest.raises(ValueError, match="lacks PunctualityRewards"):
        parallel_env("Flatland-v0", level=live)


def check_players_drive_it_as_they_play_here():
    live = rail_env(n_agents=10, n_cities=3, line_length=3, malfunction_interval=150)
    for name, settings in (("planner", {"iterations": 200}), ("random", {"guard": "reserved"})):
        driver = RailEnvPlayer(name, live, **settings)
        live.reset()
        env = parallel_env("Flatland-v0", level=live, malfunctions="file", observation="none")
        env.reset()
        player = load_player(name, env, **settings)
        driver.reset(seed=0), player.reset(seed=0)
        while env.agents:
            ours, theirs = player.act(dict.fromkeys(env.agents)), driver.act()
            assert ours == {f"train_{n}": action for n, action in theirs.items()}
            env.step(ours)
            done = live.step(theirs)[2]
        metrics = env.game.metrics(env.game_state)
        assert done["__all__"] and metrics["arrived"] and metrics["malfunctions"]
        live.reset()
        with pytest.raises(ValueError, match=r"call player\.reset"):
            driver.act()


if __name__ == "__main__":
    check_its_rules_are_taken()
    check_players_drive_it_as_they_play_here()
