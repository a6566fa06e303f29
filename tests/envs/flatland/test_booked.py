"""The guard that books cells in time, and the dispatcher who picks its bookings."""

import numpy as np
import pytest
from configs import small_ppo
from flatland_levels import E, W, level, line, oddities, train
from flatland_stress import (
    HEAVY,
    POLICIES,
    on_each,
    on_map,
    play_through,
    propose,
    shortest,
    stress,
)
from flatland_tangles import tangle

from covey.envs import RobustActions, Worlds, make_game, parallel_env
from covey.envs.flatland.dispatch.state import KINDS, PUT_OFF, SOONEST
from covey.envs.flatland.rail import DO_NOTHING, FORWARD, RIGHT
from covey.envs.flatland.state import DONE
from covey.policies.players import load_bots
from covey.training import PairedSeedRunner, configure

pytestmark = pytest.mark.xdist_group("flatland")

ID, DISPATCH = "FlatlandRobust-v1", "FlatlandDispatch-v0"
LOOP = ["╶───┬───╥───╴", "    └───┘    "]
HEAD_ON = line(
    train([0, 1, E], [0, 10], latest_arrival=11), train([0, 10, W], [0, 1], latest_arrival=11)
)


def episode(data, choose, **options):
    """The last State, each train's last step, and the reasons that it was ever given."""
    env = parallel_env(ID, level=data, **options)
    env.reset(seed=0)
    last, reasons, step = {}, {agent: set() for agent in env.agents}, 0
    while env.agents:
        step += 1
        for agent, info in env.step({a: choose(a, step) for a in env.agents})[-1].items():
            reasons[agent] |= {info["override_reason"]} - {""}
            last[agent] = step
    return env.game_state, [last[agent] for agent in reasons], list(reasons.values())


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(
    "options",
    [
        {"preset": "Test_02", "p_level_free": 0.5, "acceleration_delta": "1/3", **HEAVY},
        {"preset": "Test_02", "line_length": 3, "rewards": "ecml2026", "max_active": 5, **HEAVY},
        {"level": oddities()},
    ],
)
def test_every_train_on_the_map_can_finish(policy, options):
    found = stress(policy, 4, 25 if "level" in options else 120, 0, guard="booked", **options)
    assert not found["deadlocks"].any() and not found["stranded"].any()
    assert all(found[name].any() for name in ("malfunctions", "override_rate", "on_map"))


@pytest.fixture(scope="module")
def tangles():
    return [tangle(seed) for seed in (*range(40), 2126, 2669, 2904)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_active": 3, "priorizer": "slack"},
        {"actions": "routes", "ask": "choices", "acceleration_delta": "1/3", **HEAVY},
        {"rewards": "ecml2026", **HEAVY},
    ],
)
@pytest.mark.parametrize("erratic_steps", [0, 40])
def test_every_train_arrives_on_tangled_track(tangles, options, erratic_steps):
    (game, state), rng = on_each(tangles, guard="booked", **options), np.random.default_rng(0)
    for _ in range(erratic_steps):
        game.step(state, propose(game, state, "erratic", rng) % game.choices)
    while not game.over(state).all():
        game.step(state, shortest(game, state))
    assert (game.metrics(state)["arrived"] == 1).all()


@pytest.mark.parametrize("policy", POLICIES)
def test_a_lone_train_goes_where_its_policy_wants(policy):
    game = make_game(ID, n_agents=1, n_cities=4, max_episode_steps=2000, malfunctions="none")
    data = [made.to_data() for made in Worlds(game, 6, seed=0).state.levels]
    for own in data:
        own["trains"][0]["earliest_departure"] = 0
    (game, state), rng = on_each(data, guard="booked"), np.random.default_rng(0)
    for _ in range(60):
        game.step(state, propose(game, state, policy, rng))
    assert (state.trains["state"] >= 3).all() and not game.metrics(state)["override_rate"].any()


def test_opposing_trains_pass_at_a_loop_without_stopping():
    data = level(LOOP, train([0, 1, E], [0, 11]), train([0, 11, W], [0, 1]))
    assert episode(data, lambda *_: FORWARD)[1:] == ([12, 14], [set(), {"rerouted"}])


def test_a_detour_is_refused_if_another_train_has_booked_the_track():
    trains = train([0, 1, E], [0, 11]), train([1, 6, W], [0, 1], max_speed="1/4")
    free, taken = (episode(level(LOOP, *trains[:n], steps=90), lambda *_: RIGHT) for n in (1, 2))
    assert free[1:] == ([14], [set()]) and (taken[0].trains["state"] == DONE).all()
    assert taken[2][0] and taken[1][0] != 14


def test_a_train_that_lets_its_booking_pass_holds_nobody_up_and_is_booked_again():
    def late(agent, step):
        return DO_NOTHING if agent == "train_0" and step < 20 else FORWARD

    state, last, _ = episode(HEAD_ON, late)
    assert (state.trains["state"] == DONE).all() and last == [29, 11]


def test_it_serves_a_stop_and_keeps_off_a_train_that_could_not_arrive():
    stop = {"places": [[1, 6, E]], "earliest_departure": 20}
    trains = train([0, 1, E], [0, 11], stops=[stop]), train([0, 10, W], [0, 1], max_speed="1/9")
    state, _, reasons = episode(level(LOOP, *trains), lambda *_: FORWARD)
    assert state.trains["score"][0, 0] == 0 and not on_map(state).any()
    assert "stop" in reasons[0] and reasons[1] == {"queue"}


def test_it_takes_over_an_episode_that_has_begun():
    env = parallel_env("Flatland-v0", level=level(LOOP, *HEAD_ON["trains"]))
    env.reset(seed=0)
    for _ in range(3):
        env.step(dict.fromkeys(env.agents, FORWARD))
    env = RobustActions(env)
    while env.agents:
        env.step(dict.fromkeys(env.agents, FORWARD))
    assert env.metadata["name"] == ID and env.game.metrics(env.game_state)["arrived"] == 1


@pytest.mark.parametrize("id", [ID, DISPATCH])
def test_a_damaged_plan_is_refused_or_safe(id):
    game, rng = make_game(id, preset="Test_02", line_length=3, **HEAVY), np.random.default_rng(0)
    state, refused = Worlds(game, 1, seed=0).state, 0
    for _ in range(60 if id == ID else 8):
        game.step(state, game.blank_actions(1) + FORWARD)
    whole = game.snapshot(state)
    for _ in range(150):
        arrays = list(whole["arrays"])
        at = rng.integers(14, len(arrays))
        values = arrays[at] = arrays[at].copy()
        values = values[rng.choice(values.dtype.names)] if values.dtype.names else values
        spot = tuple(rng.integers(np.minimum(values.shape, 20)))
        values[spot] = np.array(rng.choice([-9, -1, 0, 1, 3, 19, 100, 10**6])).astype(values.dtype)
        try:
            damaged = game.restore(whole | {"arrays": arrays})
        except ValueError:
            refused += 1
            continue
        for _ in range(3):  # kernels check their indices under test
            game.step(damaged, game.blank_actions(1) + FORWARD)
    assert 10 < refused < 150


def test_booking_beats_reserving_and_never_departing_on_each_crowded_level():
    game = make_game("Flatland-v0", preset="Test_03", observation="none")
    idle, reserved, booked = (
        game.metrics(play_through(game, load_bots(name, game, **own), range(12)))[
            "normalized_reward"
        ]
        for name, own in (
            ("idle", {}),
            ("shortest_path", {"guard": "reserved"}),
            ("shortest_path", {"guard": "booked"}),
        )
    )
    assert (booked > idle).all() and booked.mean() > reserved.mean() + 0.05


@pytest.mark.parametrize(
    "choices", [(SOONEST, KINDS + SOONEST), (KINDS + SOONEST, SOONEST), (PUT_OFF, KINDS + SOONEST)]
)
def test_the_train_that_is_booked_first_goes_first(choices):
    """One that is put off is fitted in at the end."""
    env = parallel_env(DISPATCH, level=HEAD_ON)
    env.reset(seed=0)
    paid = sum(env.step({"dispatcher": choice})[1]["dispatcher"] for choice in choices)
    scores = env.game_state.trains["score"][0]
    assert not env.agents and scores[int(choices[0] != SOONEST)] == 0
    assert scores.sum() == -10 and paid == pytest.approx(-10 / 50)


def test_a_dispatchers_return_is_what_its_trains_lose_and_plain_flatland_plays_alike():
    options = {"preset": "Test_04", "line_length": 3, "malfunction_interval": 500}
    game, plain = make_game(DISPATCH, **options), make_game("Flatland-v0", **options)
    worlds, (bot,) = Worlds(game, 3, seeds=range(3)), load_bots("first_come", game)
    while not worlds.over.all():
        bot.act(None, worlds.state, actions := game.blank_actions(3))
        worlds.step(actions)
    metrics, steps = game.metrics(worlds.state), [own.horizon for own in worlds.state.levels]
    lost = 1 - metrics["normalized_reward"] + 20 * (1 - metrics["arrived"]) / steps
    assert worlds.returns[:, 0] == pytest.approx(-80 * lost) and (worlds.lengths == 80).all()
    assert metrics["cancelled"].any() and not metrics["deadlocks"].any()
    state = play_through(plain, plain.adopt([bot]), range(3))
    assert state.trains.tobytes() == worlds.state.trains.tobytes()


def test_repeats_of_a_level_are_paid_by_how_they_compare_in_every_step(ray_running):
    config = small_ppo().env_runners(env_runner_cls=PairedSeedRunner, num_envs_per_env_runner=16)
    configure(config, DISPATCH, arrays=True, preset="Test_02")
    (table,) = PairedSeedRunner(config).sample(num_timesteps=16 * 40)[0].tables.values()
    rewards = table["rewards"][: 16 * 40].reshape(-1, 8)
    assert rewards.any() and np.abs(rewards.sum(axis=1)).max() < 1e-5


def test_the_shipped_player_leads_the_guard_alone_and_carries_its_own():
    game = make_game("Flatland-v0", preset="Test_04")
    trained, fixed = (
        game.metrics(play_through(game, bots, range(6)))["normalized_reward"].mean()
        for bots in (load_bots("trained", game), load_bots("shortest_path", game, guard="booked"))
    )
    assert trained > fixed + 0.015
    with pytest.raises(ValueError, match="carries its own guard"):
        load_bots("trained", game, guard="booked")
