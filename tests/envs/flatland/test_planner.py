"""The planner: its plans, and how it keeps to them."""

import time

import numpy as np
import pytest
from flatland_levels import E, W, level, line, oddities, train
from flatland_parity import assert_scored_alike
from flatland_stress import AMPLE_STEPS, HEAVY, on_map, play_through, prolonged, propose

from covey.core.bots import Lineup
from covey.envs import Worlds, make_game
from covey.envs.flatland import plan_level, save_level
from covey.envs.flatland.planner import budget, threads
from covey.envs.flatland.state import DONE
from covey.policies.players import load_bots

pytestmark = pytest.mark.xdist_group("flatland")

QUICK = {"iterations": 200, "repair_iterations": 10, "arrival_bonus": AMPLE_STEPS}
LOOP = ["╶───┬───╥───╴", "    └───┘    "]


def planned(seeds=(0,), settings=QUICK, **options):
    game = make_game("Flatland-v0", observation="none", record=True, **options)
    state = play_through(game, load_bots("planner", game, **settings), seeds)
    return state, game.metrics(state)


def with_ample_time(count, **options):
    rng, worlds = np.random.default_rng(0), Worlds(make_game("Flatland-v0", **options), count, 0)
    return [prolonged(made, AMPLE_STEPS, rng) for made in worlds.state.levels]


class Running:
    """One world with the planner at the controls, step by step."""

    def __init__(self, settings=QUICK, **options):
        self.game = make_game("Flatland-v0", observation="none", **options)
        self.state = Worlds(self.game, 1, seeds=[0]).state
        self.lineup = Lineup(load_bots("planner", self.game, **settings))
        self.memory = self.lineup.allocate(1)
        self.lineup.reset(self.memory, self.state, np.arange(1), np.zeros(1, np.uint64))

    def choose(self):
        actions = self.game.blank_actions(1)
        self.lineup.act(self.memory, self.state, actions)
        return actions


@pytest.mark.parametrize("seed", range(3))
def test_without_malfunctions_trains_keep_their_routes_and_times(seed):
    options = {"preset": "Test_02", "line_length": 2 + seed % 2, "malfunctions": "none"}
    made = Worlds(make_game("Flatland-v0", **options), 1, seeds=[seed]).state.levels[0]
    run = Running(level=made)
    entered, state = [[] for _ in range(made.trains)], run.state
    run.choose()
    plan = run.memory[0][0].plan
    expected = [
        own[["enters", "place"]][:length].tolist()
        for own, length in zip(plan.visits, plan.runs["length"], strict=True)
    ]
    while not run.game.over(state)[0]:
        run.game.step(state, run.choose())
        for own, now, out in zip(entered, state.trains[0], on_map(state)[0], strict=True):
            if (out or now["state"] == DONE) and (not own or own[-1][1] != now["place"]):
                own.append((state.time[0], now["place"]))
    assert sum(map(bool, entered)) > 15
    for real, meant in zip(entered, expected, strict=True):
        # A train moves up as soon as its turn comes, which can be before its time.
        assert [place for _, place in real] == [place for _, place in meant]
        assert all(a[0] <= b[0] for a, b in zip(real, meant, strict=True))


@pytest.mark.parametrize(
    "options",
    [
        {"preset": "Test_02", **HEAVY},
        {"preset": "Test_01", "line_length": 3, "n_cities": 4, "p_level_free": 1, **HEAVY},
        {"preset": "Test_01", "speed_ratios": {"3/4": 0.5, "2/5": 0.5}, **HEAVY},
        {"preset": "Test_01", "acceleration_delta": "1/4", **HEAVY},
        {"level": oddities()},
    ],
)
def test_every_train_that_departs_arrives_whatever_breaks_down(options):
    state, metrics = planned(range(4), level=with_ample_time(4, **options))
    assert not metrics["deadlocks"].any() and not on_map(state).any()
    assert metrics["arrived"].min() > 0.8 and metrics["malfunctions"].all()


def test_opposing_trains_pass_at_a_loop_without_stopping():
    data = level(LOOP, train([0, 1, E], [0, 11]), train([0, 11, W], [0, 1]))
    routes = plan_level(data).routes.values()
    assert sorted(route[-1][0] for route in routes) == [12, 14]
    assert planned(level=data)[0].time[0] == 14


def test_search_improves_on_the_first_plan_and_is_repeatable():
    def run(iterations):
        return planned(range(2), {"iterations": iterations}, preset="Test_03", malfunctions="none")

    (_, first), (state, better), (again, _) = run(0), run(1500), run(1500)
    assert (better["normalized_reward"] > first["normalized_reward"]).all()
    assert (state.log == again.log).all()


@pytest.mark.parametrize("interval", [0, 200])
def test_a_budget_in_seconds_is_spread_over_the_episode(monkeypatch, capsys, interval):
    clock, improve = [0.0], threads.improve

    def a_second_a_call(*given):
        clock[0] += 1
        return improve(*given)

    monkeypatch.setattr(threads, "improve", a_second_a_call)
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    run, spent = Running({"seconds": 300}, preset="Test_04", malfunction_interval=interval), []
    while not run.game.over(run.state)[0]:
        run.game.step(run.state, run.choose())
        spent.append(clock[0])
    assert spent[0] == 75 and 200 < spent[-1] <= 330
    assert len(set(spent)) > (20 if interval else 1)
    assert "planner: step 0 of" in capsys.readouterr().err


def test_threads_improve_one_sound_plan_and_repeat():
    def run(count):
        options = {"preset": "Test_07", "malfunctions": "none"}
        return planned(range(8), {"iterations": 150, "threads": count}, **options)

    (_, alone), (state, together), (again, _) = run(1), run(4), run(4)
    assert together["normalized_reward"].mean() > alone["normalized_reward"].mean()
    assert not together["deadlocks"].any() and (state.log == again.log).all()


def test_the_usual_budget_is_counted_in_work_and_so_repeats(monkeypatch):
    monkeypatch.setattr(budget, "USUAL_SECONDS", 0.3)
    first, again = (planned(settings={}, preset="Test_04", **HEAVY)[0] for _ in range(2))
    assert (first.log == again.log).all()


@pytest.mark.parametrize(
    ("bonus", "rewards", "cost"), [(10, "default", 3), (30, "default", 28), (25, "ecml2026", 28)]
)
def test_it_cancels_a_train_only_if_that_costs_less_by_the_rewards_and_the_bonus(
    bonus, rewards, cost
):
    data = line(train([0, 1, E], [0, 3], earliest_departure=30, latest_arrival=5))
    state, _ = planned(settings={"arrival_bonus": bonus}, level=data, rewards=rewards)
    assert state.trains["score"] == -cost


def test_where_collisions_cost_no_train_runs_into_one_that_breaks_down():
    levels = [made.to_data() for made in with_ample_time(3, preset="Test_01", **HEAVY)]
    only = {"penalties": {"collision_factor": 1}, "rewards": "delay"}
    for own in (own for made in levels for own in made["trains"]):
        own["latest_arrival"] = AMPLE_STEPS
    state, metrics = planned(range(3), level=levels, **only)
    assert metrics["malfunctions"].min() > 20 and (metrics["arrived"] == 1).all()
    assert not state.trains["score"].any()


@pytest.mark.parametrize(("stops_collide", "served"), [(False, True), (True, False)])
def test_where_every_halt_is_a_collision_trains_wait_off_the_map(stops_collide, served):
    stop = {"places": [[0, 9, E]], "earliest_departure": 12}
    trains = train([0, 1, E], [0, 11], stops=[stop]), train([0, 10, W], [0, 1], max_speed="1/2")
    data = level(LOOP, *trains, rules={"stops_collide": stops_collide})
    state, metrics = planned(level=data, rewards="ecml2026", max_episode_steps=300)
    assert metrics["arrived"] == 1 and state.visits["stopped"].all() == served
    assert state.trains["score"].tolist() == [[-50 * (not served), 0]]


def test_stops_are_served_and_not_left_early():
    stop = {"places": [[1, 6, E]], "earliest_departure": 20, "latest_arrival": 15}
    state, metrics = planned(level=level(LOOP, train([0, 1, E], [0, 11], stops=[stop])))
    assert state.visits["stopped"].all() and metrics["normalized_reward"] == 1


def test_a_train_with_no_plan_stays_off_the_map_and_is_named():
    breaking = {"rate": 0.2, "min_duration": 0, "max_duration": 1}
    trains = train([0, 1, E], [0, 3]), train([0, 10, W], [0, 4], max_speed="1/10")
    data = line(*trains, malfunctions=breaking)
    schedule = plan_level(data)
    assert (list(schedule.routes), schedule.unplanned) == (["train_0"], ["train_1"])
    state, metrics = planned(range(5), level=data)
    assert state.trains["malfunctions"][:, 1].all()  # after which "stop" would put it on
    assert (metrics["cancelled"] == 1).all() and (metrics["arrived"] == 0.5).all()


def test_it_cannot_see_malfunctions_to_come():
    real, blind = (Running(preset="Test_02", malfunction_interval=300) for _ in range(2))
    for step in range(120):
        blind.state = real.game.redraw(real.state, "trains", [step])
        actions = real.choose()
        assert (actions == blind.choose()).all()
        real.game.step(real.state, actions)
    assert real.state.trains["malfunctions"].sum() > 2


def test_searching_again_after_malfunctions_pays():
    options = {"preset": "Test_02", "malfunction_interval": 300}
    scores = [
        planned(range(6), QUICK | {"repair_iterations": count}, **options)[1]["normalized_reward"]
        for count in (0, 200)
    ]
    assert scores[1].mean() > scores[0].mean()


def test_it_takes_over_trains_that_something_else_has_moved():
    levels, rng = with_ample_time(1, preset="Test_01"), np.random.default_rng(0)
    run, guarded = Running(level=levels), make_game("FlatlandRobust-v0", level=levels)
    held = guarded.around(run.state)
    for _ in range(90):
        run.choose()
        proposed = propose(run.game, run.state, "erratic", rng)
        run.game.step(run.state, guarded.safe_actions(held, proposed))
    assert on_map(run.state).sum() > 1
    while not run.game.over(run.state)[0]:
        run.game.step(run.state, run.choose())
    assert run.game.metrics(run.state)["arrived"] == 1


def test_flatland_rl_gives_planned_and_guarded_episodes_the_same_scores(tmp_path):
    options = {"preset": "Test_02", "line_length": 3, "malfunction_interval": 200}
    game, episodes = make_game("Flatland-v0", record=True, **options), []
    for name, settings in (("planner", QUICK), ("shortest_path", {"guard": "reserved"})):
        state = play_through(game, load_bots(name, game, **settings), [0])
        save_level(state.levels[0], path := tmp_path / f"{name}.pkl")
        metrics = {name: values[0] for name, values in game.metrics(state).items()}
        episodes.append((path, state.log[0, : state.time[0]], metrics))
    assert_scored_alike(episodes)


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"iterations": -1}, {}, "iterations"),
        ({"seconds": float("nan")}, {}, "seconds"),
        ({"seconds": float("inf")}, {}, "seconds"),
        ({"iteration": 5}, {}, "iterations"),
        ({}, {"braking_delta": "-1/8"}, "set braking_delta=-1"),
    ],
)
def test_mistakes_are_one_line(settings, options, message):
    with pytest.raises(ValueError, match=message) as error:
        planned(settings=settings, **options)
    assert "\n" not in str(error.value)
