"""The guards: what they let through, what they stop, and the ways to call them."""

import numpy as np
import pytest
from flatland_levels import E, S, W, level, line, oddities, started, train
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

from covey.envs import RobustActions, Worlds, aec_env, make_game, parallel_env, rllib_env
from covey.envs.flatland import Guard
from covey.envs.flatland.observations import traffic
from covey.envs.flatland.rail import DO_NOTHING, FORWARD, RIGHT, STOP
from covey.policies.players import load_bots

pytestmark = pytest.mark.xdist_group("flatland")

ID = "FlatlandRobust-v0"
GUARDS = ("reserved", "timed", "timeless")
ALL_GUARDS = (*GUARDS, "booked")
LOOP = ["╶───┬───╥───╴", "    └───┘    "]
CROSSING = ["  ╷  ", "  │  ", "╶─┼─╴", "  │  ", "  ╵  "]
#: Tangles on which a train goes round a loop for ever if each step may add a new detour.
CIRCLING = (2126, 2669, 2904)
HEAD_ON = line(train([0, 1, E], [0, 10]), train([0, 10, W], [0, 1]))


def episode(data, action=FORWARD, **options):
    """The metrics, each train's last step, and the reasons that it was ever given."""
    env = parallel_env(ID, level=data, **options)
    env.reset(seed=0)
    last, reasons, step = {}, {agent: set() for agent in env.agents}, 0
    while env.agents:
        step += 1
        for agent, info in env.step(dict.fromkeys(env.agents, action))[-1].items():
            assert info["overridden"] == (info["action_taken"] != action)
            reasons[agent] |= {info["override_reason"]} - {""}
            last[agent] = step
    metrics = {name: values[0] for name, values in env.game.metrics(env.game_state).items()}
    return metrics, [last[agent] for agent in reasons], list(reasons.values())


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(
    "options",
    [
        {"preset": "Test_02", "p_level_free": 0.5, "acceleration_delta": "1/3", **HEAVY},
        {"preset": "Test_04", "give_way": False, **HEAVY},  # more trains than a word has bits
        {"preset": "Test_01", "give_way": False, "max_detour": 0, "max_active": 5, **HEAVY},
        {"level": oddities(), "give_way": False},
    ],
)
def test_under_reserved_every_train_on_the_map_can_finish(policy, options):
    found = stress(policy, 6, 25 if "level" in options else 120, 0, **options)
    assert not found["deadlocks"].any() and not found["stranded"].any()
    assert all(found[name].any() for name in ("malfunctions", "override_rate", "on_map"))


@pytest.fixture(scope="module")
def tangles():
    return [tangle(seed) for seed in (*range(60), *CIRCLING)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"give_way": False},
        {"give_way": False, "max_detour": 1000, "priorizer": "slack"},
        {"give_way": False, "max_detour": 0, "priorizer": "same_start"},
        {"max_detour": 4, "max_active": 3, "priorizer": "same_start_heading"},
        {"give_way": False, "actions": "routes", "priorizer": list(range(12))},
        {"ask": "choices", "acceleration_delta": "1/3", **HEAVY},
        {"give_way": False, "priorizer": lambda state: -state.trains["place"], **HEAVY},
    ],
)
@pytest.mark.parametrize("erratic_steps", [0, 40])
def test_under_reserved_every_train_arrives_on_tangled_track(tangles, options, erratic_steps):
    (game, state), rng = on_each(tangles, **options), np.random.default_rng(0)
    for _ in range(erratic_steps):
        game.step(state, propose(game, state, "erratic", rng) % game.choices)
    while not game.over(state).all():
        game.step(state, shortest(game, state))
        # An erratic train may be sent along a longer route that it had asked for itself.
        assert erratic_steps or state.guard.added.max() <= game.options.max_detour
    assert (game.metrics(state)["arrived"] == 1).all()


def test_a_train_that_departs_at_speed_0_onto_a_bend_is_started():
    metrics, _, reasons = episode(level(["╶┐", " ╵"], train([0, 1, E], [1, 1], speed=0)))
    assert metrics["arrived"] == 1 and reasons == [{"stalled"}]


def test_the_same_play_jams_the_other_guards():
    options = {"preset": "Test_02", "guard": "timed", **HEAVY}
    assert stress("erratic", 6, 100, 0, **options)["deadlocks"].any()


@pytest.mark.parametrize("guard", GUARDS)
@pytest.mark.parametrize("policy", POLICIES[:3])
def test_a_lone_train_that_can_still_arrive_is_never_overridden(guard, policy):
    strict = {"max_detour": 0} if guard == "reserved" else {}
    game = make_game(ID, guard=guard, n_agents=1, n_cities=4, **strict, **HEAVY)
    state, rng, departed = Worlds(game, 8, seed=0).state, np.random.default_rng(0), False
    for _ in range(100):
        game.step(state, propose(game, state, policy, rng))
        departed |= on_map(state).any()
    assert departed and not game.metrics(state)["override_rate"].any()


def test_a_train_is_kept_off_track_from_which_it_could_not_arrive():
    data = level(["╶─┬──╴", "  │   "], train([0, 1, E], [0, 4]))
    metrics, _, reasons = episode(data, RIGHT)
    assert metrics["arrived"] == 1 and reasons == [{"rerouted"}]


@pytest.mark.parametrize("guard", ALL_GUARDS)
@pytest.mark.parametrize(("scores", "first"), [([0, 1], 1), ([1, 0], 0), ([5, 5], 0)])
def test_of_two_opposing_trains_the_higher_priority_or_lower_number_goes(guard, scores, first):
    metrics, last, reasons = episode(HEAD_ON, guard=guard, priorizer=scores)
    assert (metrics["arrived"], metrics["deadlocks"]) == (1, 0)
    assert last[first] < last[1 - first] and not reasons[first] and reasons[1 - first]
    assert 0 < metrics["override_rate"] < 1


@pytest.mark.parametrize("guard", GUARDS)
def test_a_train_on_the_map_goes_before_any_undeparted_one(guard):
    data = line(train([0, 1, E], [0, 10]), train([0, 9, W], [0, 2], earliest_departure=3))
    metrics, _, reasons = episode(data, guard=guard, priorizer=[0, 1])
    assert metrics["arrived"] == 1 and not reasons[0] and reasons[1]


@pytest.mark.parametrize("guard", ALL_GUARDS)
def test_trains_may_follow_closely(guard):
    data = line(*(train([0, column, E], [0, 10]) for column in (1, 2, 3)))
    assert episode(data, guard=guard)[1:] == ([11, 10, 9], [set()] * 3)


@pytest.mark.parametrize(("delay", "stopped"), [(1, True), (2, True), (3, False)])
def test_timed_counts_the_same_step_and_the_one_before(delay, stopped):
    trains = train([2, 1, E], [2, 3]), train([1, 2, S], [3, 2], earliest_departure=delay)
    reasons = episode(level(CROSSING, *trains), guard="timed")[2]
    assert reasons == [set(), {"conflict"} if stopped else set()]


def test_timed_predicts_at_each_trains_speed_and_timeless_ignores_time():
    def reasons(guard, speed):
        # The first is gone, or not, before the second reaches the track that they share.
        trains = train([0, 1, E], [0, 4], max_speed=speed), train([0, 10, W], [0, 2])
        return episode(line(*trains), guard=guard)[2][1]

    assert not reasons("timed", 1) and reasons("timed", "1/3") and reasons("timeless", 1)


def test_a_detour_lets_a_train_go_round_one_that_is_coming():
    trains = train([0, 7, W], [0, 1], max_speed="1/4"), train([0, 4, E], [0, 11])
    options = {"give_way": False, "priorizer": [1, 0]}
    waited, detoured = (episode(level(LOOP, *trains), max_detour=n, **options) for n in (1, 2))
    assert waited[0]["arrived"] == detoured[0]["arrived"] == 1
    assert "deadlock" in waited[2][1] and detoured[2][1] == {"rerouted"}
    assert detoured[1][1] == 11 < waited[1][1]


def test_giving_way_holds_back_a_safe_departure_only_if_asked_to():
    data = line(train([0, 5, E], [0, 10]), train([0, 1, E], [0, 10], earliest_departure=4))
    for give_way, reason in ((True, "queue"), (False, "")):
        env = RobustActions(started(data), "reserved", give_way=give_way)
        for action in (FORWARD, FORWARD, STOP, STOP, STOP):
            infos = env.step({"train_0": action, "train_1": FORWARD})[-1]
        given = infos["train_1"]["override_reason"]
        assert given == f"{given}" == reason and np.array(given).dtype == np.int64


@pytest.mark.parametrize("guard", ALL_GUARDS)
def test_the_cap_is_reached_and_never_passed(guard):
    game = make_game(ID, preset="Test_02", guard=guard, max_active=3, **HEAVY)
    state, rng, most, reasons = Worlds(game, 8, seed=0).state, np.random.default_rng(0), 0, set()
    for _ in range(120):
        game.step(state, propose(game, state, "erratic", rng))
        most = max(most, on_map(state).sum(axis=1).max())
        reasons |= set(game.infos(state)["override_reason"].ravel())
    assert most == 3 and "cap" in reasons


def test_missing_actions_do_nothing_and_are_guarded():
    trains = train([0, 1, E], [0, 11]), train([0, 11, W], [0, 1])
    env = parallel_env(ID, level=level(LOOP, *trains), priorizer=[1, 0], guard="timed")
    env.reset(seed=0)
    assert {info["action_taken"] for info in env.step({})[-1].values()} == {DO_NOTHING}
    env = parallel_env(ID, level=level(["╶─┬─ ", "  ╵  "], train([0, 1, E], [1, 2])))
    env.reset(seed=0)
    infos = [env.step(actions)[-1]["train_0"] for actions in [{"train_0": FORWARD}] * 2 + [{}] * 2]
    assert (infos[-1]["action_taken"], infos[-1]["override_reason"]) == (RIGHT, "rerouted")


@pytest.mark.parametrize(
    ("priorizer", "expected"),
    [
        ("distance", [-9, -2, -3, -1]),
        ("same_start", [1, 3, 3, 3]),
        ("same_start_heading", [1, 2, 2, 1]),
        ("midpoint", [-2 - 9 / 2, -2 - 2 / 2, -2 - 6 / 2, -2 - 1 / 2]),
        ("slack", [11 - 20, 4 - 20, 8 - 20, 3 - 4]),
    ],
)
def test_priorizers(priorizer, expected):
    data = line(
        train([0, 1, E], [0, 10], latest_arrival=20),
        train([0, 5, E], [0, 7], latest_arrival=20),
        train([0, 5, E], [0, 8], latest_arrival=20, max_speed="1/2"),
        train([0, 5, W], [0, 4], latest_arrival=4),
    )
    env = RobustActions(started(data), priorizer=priorizer)
    env.step({})
    assert env.game_state.guard.priorities[0].tolist() == expected


def test_a_function_gives_priorities_in_every_step():
    times = []

    def later_first(state):
        times.append(int(state.time[0]))
        return [0, 1]

    last = episode(HEAD_ON, priorizer=later_first)[1]
    assert last[1] < last[0] and times == list(range(last[0]))


@pytest.mark.parametrize("guard", ALL_GUARDS)
def test_the_env_the_wrapper_the_call_and_a_guarded_player_agree(guard):
    options, settings = {"preset": "Test_02", "record": True}, {"guard": guard, "max_active": 9}
    settings["priorizer"] = "distance"
    plain, robust = parallel_env("Flatland-v0", **options), parallel_env(ID, **options, **settings)
    wrapped, call = RobustActions(plain, **settings), Guard(plain, **settings)
    for env in (plain, robust, wrapped):
        env.reset(seed=3)
    while plain.agents:
        best = shortest(plain.game, plain.game_state)[0].tolist()
        proposed = {agent: best[int(agent[6:])] for agent in plain.agents}
        plain.step(call(proposed))
        wrapped.step(proposed)
        infos = robust.step(proposed)[-1]
        assert call.reasons == {
            a: i["override_reason"] for a, i in infos.items() if i["overridden"]
        }
    carried = play_through(plain.game, load_bots("shortest_path", plain.game, **settings), [3])
    for state in (plain.game_state, wrapped.game_state, carried):
        assert state.trains.tobytes() == robust.game_state.trains.tobytes()


def test_the_call_takes_a_priority_order():
    env = started(HEAD_ON)
    env.step({})
    both = dict.fromkeys(env.agents, FORWARD)
    assert Guard(env)(both, ["train_0"]) == {"train_0": FORWARD, "train_1": DO_NOTHING}
    assert Guard(env)(both, ["train_1", "train_0"]) == {"train_0": DO_NOTHING, "train_1": FORWARD}
    for order, message in ((["train_7"], "train_7"), (["train_0"] * 2, "twice")):
        with pytest.raises(ValueError, match=message):
            Guard(env)(both, order)


@pytest.mark.parametrize("adapter", [parallel_env, aec_env, rllib_env])
def test_any_adapter_can_be_wrapped_and_is_left_as_it_was(adapter):
    env = adapter("Flatland-v0", level=HEAD_ON)
    wrapped = RobustActions(env, "timeless", "slack")
    wrapped.reset(seed=0)
    assert type(wrapped) is type(env) and wrapped.game.options.guard == "timeless"
    assert (wrapped.metadata["name"], env.metadata["name"]) == (ID, "Flatland-v0")


def test_a_restored_episode_keeps_its_routes():
    game = make_game(ID, preset="Test_03", give_way=False)
    state, rng = Worlds(game, 2, seed=0).state, np.random.default_rng(0)
    for _ in range(80):
        game.step(state, propose(game, state, "erratic", rng))
    twin = game.restore(game.snapshot(state))
    assert state.guard.turns.any()
    for _ in range(80):
        actions = propose(game, state, "erratic", rng)
        game.step(state, actions), game.step(twin, actions)
    assert state.trains.tobytes() == twin.trains.tobytes()


def test_the_guard_brings_most_trains_home_where_the_player_alone_does_not():
    plain, arrived = make_game("Flatland-v0", preset="Test_02"), []
    for settings in ({}, {"guard": "reserved"}):
        state = play_through(plain, load_bots("shortest_path", plain, **settings), range(20))
        arrived.append(plain.metrics(state)["arrived"].mean())
    assert arrived[0] < 0.5 < 0.85 < arrived[1]


def test_the_traffic_observation_counts_who_needs_each_branch():
    trains = [
        train([0, 4, E], [0, 11]),
        train([0, 7, W], [0, 1], max_speed="1/2"),
        *[train([0, 11, W], [0, 1], earliest_departure=30)] * 2,
        train([0, 9, E], [0, 11], earliest_departure=49),
    ]
    env = started(level(LOOP, *trains), observation="traffic")
    env.step({})
    seen = env.step(dict.fromkeys(env.agents[:2], FORWARD))[0]
    best, second = seen["train_0"][traffic.FIRST_STRETCH :].reshape(2, -1)
    assert best == pytest.approx([1 / 4, 2 / 5, 0, 0, 4 / 14, 1 / 2])
    assert second == pytest.approx([0, 0, 0, 0, 6 / 16, 0])
    assert seen["train_0"][traffic.DETOUR] == pytest.approx(2 / 7)
    assert seen["train_4"][traffic.MARGIN] < 0 < seen["train_0"][traffic.MARGIN]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"guard": "reserve"}, "unknown guard 'reserve'.*reserved"),
        ({"guard": "planner"}, "unknown guard"),
        ({"priorizer": "nearest"}, "unknown priorizer 'nearest'.*slack"),
        ({"priorizer": [0, np.nan]}, "NaN"),
        ({"priorizer": lambda state: [np.nan, 0]}, "NaN"),
        ({"priorizer": [1, 2, 3]}, "one a train"),
        ({"priorizer": ["a", "b"]}, "not numbers"),
        ({"guard": "booked", "max_detour": 3}, "no effect without guard='reserved'"),
        ({"guard": "booked", "braking_delta": "-1/2"}, "set braking_delta=-1"),
        ({"max_active": 0}, "max_active"),
        ({"braking_delta": "-1/2"}, "set braking_delta=-1"),
    ],
)
def test_mistakes_are_one_line(options, message):
    with pytest.raises(ValueError, match=message) as error:
        episode(HEAD_ON, **options)
    assert "\n" not in str(error.value)


def test_only_a_plain_flatland_can_be_wrapped():
    for env, message in ((parallel_env(ID), "already"), (object(), "covey Flatland-v0")):
        with pytest.raises(ValueError, match=message):
            RobustActions(env)
