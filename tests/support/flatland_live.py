"""covey beside a live RailEnv. A script, so that flatland-rl stays out of the tests' process."""

import sys
from fractions import Fraction
from unittest import mock

import pytest
from flatland_parity import REFERENCE

from covey.envs import parallel_env
from covey.policies import CoveyPolicy, RailEnvPlayer, load_player

# Last on the path, so that a flatland-rl installed beside covey comes first.
sys.path.append(str(next(REFERENCE.glob("lib/*/site-packages"))))

from flatland.core.effects_generator import EffectsGenerator
from flatland.core.policy import Policy
from flatland.env_generation.env_generator import env_generator
from flatland.envs import malfunction_effects_generators as effects
from flatland.envs.observations import FullEnvObservation
from flatland.envs.rewards import BaseDefaultRewards, ECML2026Rewards, PunctualityRewards


def rail_env(**settings):
    return env_generator(seed=1, obs_builder_object=FullEnvObservation(), **settings)[0]


def play_alike(live):
    """Trains call at their stops, and brake in every ninth step."""
    env = parallel_env("Flatland-v0", level=live, malfunctions="file", observation="none")
    env.reset()
    player = load_player("shortest_path", env, guard="booked")
    player.reset(seed=0)
    while env.agents:
        actions = player.act(dict.fromkeys(env.agents))
        if live._elapsed_steps % 9 == 0:
            actions = dict.fromkeys(actions, 4)
        _, rewards, _, _, infos = env.step(actions)
        _, paid, done, info = live.step({int(agent[-1]): own for agent, own in actions.items()})
        for agent, reward in rewards.items():
            n = int(agent[-1])
            parts = paid[n].values() if isinstance(paid[n], dict) else [paid[n]]
            assert reward == pytest.approx(float(sum(parts)))
            assert all(infos[agent][key] == info[key][n] for key in ("state", "malfunction"))
    assert done["__all__"] and env.game.metrics(env.game_state)["malfunctions"]


def check_conditions_that_no_file_can_hold():
    settings = {"n_cities": 3, "line_length": 3, "x_dim": 40, "malfunction_interval": 10**9}
    starts = [agent.initial_configuration[0] for agent in rail_env(**settings).agents]
    at_stops = effects.condition_stopped_intermediate_and_range(10, 200)
    at_cells = effects.condition_stopped_cells_and_range(20, 90, starts)
    for condition in (at_stops, effects.make_multi_malfunction_condition([at_stops, at_cells])):
        effect = effects.ConditionalMalfunctionEffectsGenerator(1.0, 1, 4, condition=condition)
        live = rail_env(effects_generator=effect, rewards=BaseDefaultRewards(), **settings)
        play_alike(live)
        live.reset(regenerate_rail=False, regenerate_schedule=False)
        play_alike(live)  # with the rings that the first episode left


def check_a_users_own_parts_are_named():
    class Storm(EffectsGenerator):
        pass

    def at_night(agent, step):
        return True

    conditional = effects.ConditionalMalfunctionEffectsGenerator(1, 1, 2, condition=at_night)
    for effect, name in (
        (Storm(), "Storm"),
        (conditional, "at_night"),
        (EffectsGenerator(on_episode_step_end=at_night), "at_night"),
    ):
        with pytest.raises(ValueError, match=f"^level: covey lacks.*{name}[^\\n]*$"):
            parallel_env("Flatland-v0", level=rail_env(effects_generator=effect))


def check_the_policy():
    live, policy = rail_env(rewards=ECML2026Rewards()), CoveyPolicy("planner", iterations=100)
    assert isinstance(policy, Policy)
    handles = live.get_agent_handles()
    for decide in (
        lambda seen: policy.act_many(handles, observations=list(seen.values())),
        lambda seen: Policy.act_many(policy, handles, seen),  # which calls `act` for each
    ):
        seen, done, total = live.reset(random_seed=2)[0], {"__all__": False}, 0
        while not done["__all__"]:
            seen, paid, done, _ = live.step(decide(seen))
            total += sum(paid.values())
        assert total > -100 and all(agent.state.name == "DONE" for agent in live.agents)
    with pytest.raises(ValueError, match="FullEnvObservation"):
        policy.act(True)
    with mock.patch("importlib.metadata.version", return_value="4.2.6"):
        game = parallel_env("Flatland-v0", level=rail_env()).game
        assert game.options.level[0].timetable.rules.stops_collide
    refusal = pytest.raises(ValueError, match=r"rules of flatland-rl '4\.4\.0'; install 4\.2\.6 or")
    with mock.patch("importlib.metadata.version", return_value="4.4.0"), refusal:
        CoveyPolicy("planner")


def check_its_rules_are_taken():
    rules = {"rewards": ECML2026Rewards(), "acceleration_delta": Fraction(1, 4)}
    play_alike(live := rail_env(malfunction_interval=30, **rules))
    with pytest.raises(ValueError, match="mid-episode"):
        parallel_env("Flatland-v0", level=live)
    live.rewards = PunctualityRewards()
    with pytest.raises(ValueError, match="lacks PunctualityRewards"):
        parallel_env("Flatland-v0", level=live)


def check_players_drive_it_as_they_play_here():
    live = rail_env(n_agents=10, n_cities=3, line_length=3, malfunction_interval=150)
    for name, settings in (("planner", {"iterations": 200}), ("random", {"guard": "booked"})):
        driver = RailEnvPlayer(name, live, **settings)
        live.reset(random_seed=5)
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
        live.reset(regenerate_rail=False, regenerate_schedule=False)
        with pytest.raises(ValueError, match=r"call player\.reset"):
            driver.act()


if __name__ == "__main__":
    check_its_rules_are_taken()
    check_conditions_that_no_file_can_hold()
    check_a_users_own_parts_are_named()
    check_the_policy()
    check_players_drive_it_as_they_play_here()
