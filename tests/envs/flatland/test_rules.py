"""Faults that Flatland's users have met, and what covey adds to the official rules."""

import gc
import weakref

import numpy as np
import pytest
from flatland_levels import E, N, S, W, level, line, oddities, run, started, train
from flatland_parity import policy_actions
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given
from hypothesis import strategies as st
from playing import play_on

from covey.core.bots import built_in_bots
from covey.core.game import ACTING
from covey.core.shared_levels import addresses
from covey.core.state_ops import put_rows, take_rows
from covey.envs import Worlds, make_game, parallel_env, rllib_env
from covey.envs.flatland.batch import find_deadlocks
from covey.envs.flatland.observations import paths as path
from covey.envs.flatland.state import DONE, MALFUNCTION_OFF_MAP, MOVING, STOPPED
from covey.evaluation.matches import episode_seeds, play

pytestmark = pytest.mark.xdist_group("flatland")

OFTEN = {"malfunction_interval": 15, "malfunction_duration_min": 0, "malfunction_duration_max": 4}
CROSSING = ["  ╷  ", "  │  ", "╶─┼─╴", "  │  ", "  ╵  "]
LOOP = ["╶─┬───╥─╴", "  └───┘  "]


def metrics(env):
    return {name: values[0] for name, values in env.game.metrics(env.game_state).items()}


def test_arriving_two_steps_late_on_the_last_step_costs_two():
    # A step to get ready, one to enter, and five to run.
    env = started(line(train([0, 1, E], [0, 6], latest_arrival=5), steps=7))
    assert run(env) == ([-2], [7])
    assert metrics(env)["normalized_reward"] == pytest.approx(1 - 2 / 7)
    assert metrics(env)["arrived"] == 1


def test_never_departing_costs_the_running_time():
    env = started(line(train([0, 1, E], [0, 6], max_speed="1/3")))
    assert run(env, action=0) == ([-18], [50])


@given(st.integers(0, 2**32), st.sampled_from(["random", "noisy"]))
def test_no_two_trains_share_a_resource(seed, policy):
    game = make_game("Flatland-v0", n_agents=30, p_level_free=0.5, max_episode_steps=60, **OFTEN)
    worlds, rng = Worlds(game, 1, seed=seed), np.random.default_rng(seed)
    trains, places = worlds.state.trains[0], worlds.state.levels[0].rail.places
    entered_after_malfunction = 0
    while not game.over(worlds.state)[0]:
        before = trains["state"].copy()
        worlds.step(policy_actions(game, worlds.state, policy, rng))
        on_map = (trains["state"] >= MOVING) & (trains["state"] < DONE)
        held = places["resource"][trains["place"][on_map]]
        assert len(set(held)) == len(held)
        entered_after_malfunction += (on_map & (before == MALFUNCTION_OFF_MAP)).sum()
    assert on_map.any() or entered_after_malfunction


@pytest.mark.parametrize("action", [2, 4])
def test_a_repaired_train_does_not_enter_an_occupied_start(action):
    # The second look of the first step breaks train 1 for three steps.
    draws = {"hits": [2], "durations": 0}
    broken = {"rate": 0.1, "min_duration": 2, "max_duration": 2, "draws": draws}
    twins = [train([0, 1, E], [0, 9])] * 2
    for blocked in (True, False):
        env = started(line(*twins, malfunctions=broken), malfunctions="file")
        for first in (0, 2 * blocked, 4 * blocked):
            infos = env.step({"train_0": first})[-1]
        assert infos["train_1"]["state"] == MALFUNCTION_OFF_MAP
        infos = env.step({"train_1": action})[-1]
        assert (infos["train_1"]["state"] in (MOVING, STOPPED)) != blocked


@given(
    st.fractions("1/20", 1, max_denominator=20),
    st.sampled_from([1, "1/2", "1/7"]),
    st.integers(0, 6),
    st.integers(0, 12),
)
def test_a_lone_trains_predicted_arrival_is_its_real_one(speed, acceleration, departure, halt):
    lone = train([0, 1, E], [1, 5], max_speed=str(speed), earliest_departure=departure)
    env = started(level(LOOP, lone, steps=400), actions="routes", acceleration_delta=acceleration)
    for step in range(halt):
        if env.agents:
            env.step({"train_0": 2 if step >= halt - 3 else 0})
    predictions = set()
    while env.agents:
        predictions.add(env.game.infos(env.game_state)["predicted_arrival"][0, 0])
        env.step({"train_0": 0})
    assert metrics(env)["arrived"] == 1
    assert predictions <= {env.game_state.time[0]}


def test_interleaved_environments_match_separate_runs():
    def make(seed):
        env = parallel_env("Flatland-v0", n_agents=5 + seed, **OFTEN)
        env.reset(seed=seed)
        return env

    def step(env):
        return env.step(dict.fromkeys(env.agents, 2))

    apart = [[step(env) for _ in range(60)] for env in map(make, range(3))]
    envs = [make(seed) for seed in range(3)]
    together = [[step(env) for env in envs] for _ in range(60)]
    assert data_equivalence([list(steps) for steps in zip(*together, strict=True)], apart, True)


def malfunctions_of(env, seed):
    env.reset(seed=seed)
    return [[info["malfunction"] for info in env.step({})[-1].values()] for _ in range(40)]


def test_a_seed_repeats_its_malfunctions_and_each_reset_draws_new_ones():
    env = started(oddities())
    first = malfunctions_of(env, 5)
    assert np.any(first)
    assert malfunctions_of(env, None) != first != malfunctions_of(env, 6)
    assert malfunctions_of(env, np.int64(5)) == first


def test_malfunctions_come_at_the_stated_rate_and_length():
    game = make_game("Flatland-v0", n_agents=50, max_episode_steps=400, malfunction_interval=200)
    state = Worlds(game, 40, seed=0).state
    hits = np.concatenate([lv.malfunctions.schedule(50, 400) for lv in state.levels])
    assert len(hits) == pytest.approx(40 * 50 * 400 / 200, rel=0.06)
    assert (hits["steps"].min(), hits["steps"].max()) == (21, 51)


def test_only_a_redraw_changes_the_coming_malfunctions():
    game = make_game("Flatland-v0", level=oddities())
    state = Worlds(game, 1, seed=0).state
    copies = [state, take_rows(state, [0]), game.redraw(state, "trains", [1])]
    for copy in copies:
        for _ in range(60):
            game.step(copy, np.zeros((1, 6), int))
    real, same, redrawn = (copy.trains["malfunctions"].tolist() for copy in copies)
    assert real == same != redrawn


def test_crossings_survive_a_reset_and_reward_history_does_not():
    stop = {"places": [[2, 2, E]]}
    trains = train([2, 1, E], [2, 3], stops=[stop]), train([1, 2, S], [3, 2])
    env = started(level(CROSSING, *trains, level_free=[[2, 2]]))
    for _ in range(2):
        for action in (2, 2, 2, 4):
            env.step(dict.fromkeys(env.agents, action))
        assert run(env) == ([0, 0], [1, 1])
        env.reset()
        assert run(env) == ([-1, 0], [4, 4])  # not stopping is paid for, and neither train waits
        env.reset()
    assert run(started(level(CROSSING, *trains)))[1] == [4, 5]


def test_a_level_lives_as_long_as_a_row_names_it():
    game = make_game("Flatland-v0")
    state = Worlds(game, 2, seed=0).state
    first, kept = weakref.ref(state.levels[0]), take_rows(state, [0])
    view = game.observe(kept, [0], [0])
    game.reset(state, [0, 1], [7, 8])
    gc.collect()
    assert first() is not None and (game.observe(kept, [0], [0]) == view).all()
    put_rows(kept, [0], take_rows(state, [1]))
    assert first() is None


@pytest.mark.parametrize(
    ("rows", "trains", "stuck"),
    [
        (["╶──────╴"], [([0, 3, E], [0, 6]), ([0, 4, W], [0, 1]), ([0, 2, E], [0, 6])], [1, 1, 1]),
        (["╶──────╴"], [([0, 3, E], [0, 6]), ([0, 2, E], [0, 6])], [0, 0]),
        (LOOP, [([0, 2, E], [0, 7]), ([0, 3, W], [0, 1])], [0, 0]),
        (LOOP, [([0, 2, E], [0, 7]), ([0, 3, W], [0, 1]), ([1, 2, W], [0, 1])], [1, 1, 1]),
        (
            ["┌┐", "└┘"],
            [([0, 0, N], [1, 0]), ([0, 1, E], [0, 0]), ([1, 1, S], [0, 1]), ([1, 0, W], [1, 1])],
            [0, 0, 0, 0],
        ),
    ],
)
def test_deadlocked_trains_are_those_that_can_never_move(rows, trains, stuck):
    env = started(level(rows, *(train(*both) for both in trains)))
    for _ in range(2):
        env.step(dict.fromkeys(env.agents, 2))
    state = env.game_state
    assert find_deadlocks(addresses(state.levels), state.trains)[0].tolist() == stuck
    assert metrics(env)["deadlocks"] == sum(stuck)


@pytest.mark.parametrize(("choice", "steps"), [(0, 8), (1, 10)])
def test_route_actions_take_the_best_or_the_second_best_way(choice, steps):
    env = started(level(LOOP, train([0, 1, E], [0, 7])), actions="routes")
    assert run(env, choice)[1] == [steps]


def test_halting_never_puts_a_train_on_the_map():
    env = started(oddities(), actions="routes")
    run(env, action=2)
    assert metrics(env)["malfunctions"] and (env.game_state.trains["state"] < MOVING).all()


def test_only_trains_with_a_choice_are_asked():
    env = started(level(LOOP, train([0, 0, W], [0, 8], max_speed="1/2")), ask="choices")
    asked, places = [], env.game_state.levels[0].rail.places
    while env.agents:
        if env.game_state.status[0, 0] == ACTING:
            asked.append(places["column"][env.game_state.trains["place"][0, 0]])
        env.step({"train_0": 2 if env.game_state.status[0, 0] == ACTING else 4})
    # The first step, departure, before the switch, on it, and before the tracks join.
    assert asked == [0, 0, 1, 2, 5] and metrics(env)["arrived"] == 1


@pytest.mark.parametrize("seed", range(4))
def test_asking_for_choices_only_loses_no_reward(seed):
    returns, turns = [], []
    for ask in ("always", "choices"):
        options = {"actions": "routes", "ask": ask, "max_episode_steps": 120, "n_agents": 12}
        env = rllib_env("Flatland-v0", **options, malfunction_interval=20)
        seen, _ = env.reset(seed=seed)
        paid, ended, count = dict.fromkeys(env.possible_agents, 0.0), {"__all__": False}, 0
        while not ended["__all__"]:
            actions = {agent: 0 for agent in seen if not ended.get(agent)}
            seen, rewards, ended, _, _ = env.step(actions)
            paid |= {agent: paid[agent] + reward for agent, reward in rewards.items()}
            count += len(actions)
        assert list(paid.values()) == env.game_state.trains["score"][0].tolist()
        returns.append(paid)
        turns.append(count)
    assert returns[0] == returns[1] and min(returns[0].values()) < 0
    assert turns[1] < turns[0] / 2


def test_the_dense_reward_pays_for_progress_and_leaves_the_score_alone():
    data = line(train([0, 1, E], [0, 5], latest_arrival=4), steps=10)
    env = started(data, reward="dense")
    paid = [env.step({"train_0": 2})[1]["train_0"] for _ in range(6)]
    assert paid == pytest.approx([0, 0, 0.25, 0.25, 0.25, 0.25 + 1 - 2 / 10])
    assert metrics(env)["normalized_reward"] == pytest.approx(0.8)


def test_the_path_observation_describes_both_branches():
    draws = {"hits": [6], "durations": 0}  # train 1, in step 3
    broken = {"rate": 0.1, "min_duration": 50, "max_duration": 50, "draws": draws}
    data = level(LOOP, train([0, 2, E], [0, 7]), train([0, 4, W], [0, 1]), malfunctions=broken)
    env = started(data, observation="path", malfunctions="file")
    for action in (2, 2, 4):
        seen = env.step(dict.fromkeys(env.agents, action))[0]
    best, second = seen["train_0"][path.OWN_FEATURES :].reshape(2, -1)
    assert best == pytest.approx([1, 5 / 55, 1, 10 / 11, 1, 0.5])
    assert second == pytest.approx([1, 7 / 57, 0, 0, 0, 0])
    assert not seen["train_1"][-path.BRANCH_FEATURES :].any()


@pytest.mark.parametrize("observation", ["tree", "raw_tree", "path", "global", "none"])
def test_levels_of_different_sizes_share_an_environment(observation):
    small = line(train([0, 1, E], [0, 6]))
    env = parallel_env("Flatland-v0", level=[small, oddities()], observation=observation)
    counts = set()
    for seed in range(6):
        _, infos = env.reset(seed=seed)
        counts.add(len(env.agents))
        for seen, *_ in play_on(env, infos, seed, limit=25):
            assert all(env.observation_space(agent).contains(o) for agent, o in seen.items())
        env.game.observe(env.game_state, [0], [5])  # absent trains can be observed too
    assert counts == {1, 6}


def test_the_players_differ_as_their_names_say():
    game = make_game("Flatland-v0", n_agents=1, malfunctions="none")
    arrived = {
        name: play(game, built_in_bots(game, name), episode_seeds(0, 20)).metrics["arrived"].mean()
        for name in game.players
    }
    assert arrived["idle"] == 0 and arrived["random"] < arrived["shortest_path"] == 1


@pytest.mark.parametrize("form", [{"actions": "routes"}, {"actions": "routes", "ask": "choices"}])
def test_an_adopted_bot_plays_the_episodes_that_it_would_in_its_own_game(form):
    own, plain = make_game("Flatland-v0", **form, **OFTEN), make_game("Flatland-v0", **OFTEN)
    (bot,), seeds = built_in_bots(own, "random"), episode_seeds(0, 8)
    at_home, adopted = play(own, [bot], seeds), play(plain, plain.adopt([bot]), seeds)
    assert at_home.scores.tolist() == adopted.scores.tolist() and at_home.metrics["arrived"].any()
    with pytest.raises(ValueError, match="leave both out"):
        own.adopt(built_in_bots(plain, "random"))
