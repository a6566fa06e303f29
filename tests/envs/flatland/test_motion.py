"""The guard, the dispatcher and the planner plan each train's true motion, under both rules."""

import numpy as np
import pytest
from flatland_levels import E, N, level, line, train
from flatland_stress import HEAVY, on_map
from flatland_tangles import varied

from covey.core.bots import Lineup
from covey.envs import make_game
from covey.envs.flatland.state import DONE, MOVING, STOPPED
from covey.policies.players import load_bots

pytestmark = pytest.mark.xdist_group("flatland")

PLAYERS = {
    "planner": {"iterations": 30, "repair_iterations": 3, "arrival_bonus": 5000, "threads": 2},
    "trained": {},
    "shortest_path": {"guard": "booked"},
}
EVERY_HALT = {"stops_collide": True}


class Played:
    """An episode on each of `levels`, with the step in which each train entered each cell."""

    def __init__(self, player, levels, settings=None, before_step=None, **options):
        game = make_game("Flatland-v0", level=levels, observation="none", **options)
        state, rows = game.allocate(len(levels)), np.arange(len(levels))
        lineup = Lineup(
            load_bots(player, game, **PLAYERS[player] if settings is None else settings)
        )
        self.memory, actions = lineup.allocate(len(rows)), game.blank_actions(len(rows))
        for row, own in zip(rows, game.supply.levels, strict=True):
            game.supply.levels = [own]
            game.reset(state, [row], [row])
        lineup.reset(self.memory, state, rows, rows.astype(np.uint64))
        self.entered = [[[] for _ in own] for own in state.trains]
        self.halts = np.zeros(state.trains.shape, int)
        while not game.over(state).all():
            if before_step:
                before_step(state)
            lineup.act(self.memory, state, actions)
            was, now = state.trains.copy(), state.trains
            game.step(state, actions)
            self.halts += (was["state"] == MOVING) & (now["state"] == STOPPED)
            departs = (was["state"] < MOVING) & (now["state"] >= MOVING)
            for row, number in np.argwhere(departs | (was["place"] != now["place"])):
                self.entered[row][number].append(state.time[row])
        self.state, self.metrics = state, game.metrics(state)


@pytest.mark.parametrize("player", PLAYERS)
def test_a_fast_train_is_not_taken_for_a_slow_one(player):
    fast = line(train([0, 1, E], [0, 21], max_speed="9/10", latest_arrival=30), length=24, steps=35)
    rows = ["╶───╴", "  │  ", "  │  ", "  ╵  "]
    switch = level(rows, train([1, 2, N], [0, 1], max_speed="2/3", latest_arrival=50), steps=200)
    switch["grid"][0][2] = 20994  # symmetric, so that braking on it is a collision
    played = Played(player, [fast, switch], rewards="ecml2026")
    assert played.metrics["normalized_reward"].tolist() == [1, 1]


@pytest.mark.parametrize("rules", [{}, EVERY_HALT])
@pytest.mark.parametrize("player", PLAYERS)
def test_a_lone_train_that_can_be_on_time_is(player, rules):
    levels = [varied(seed, stops=False) for seed in range(60)]
    for data in levels:
        data["trains"], data["rules"] = data["trains"][:1], data["rules"] | rules
        data["trains"][0]["speed"] = max(data["trains"][0]["speed"], "1/20")  # or it may stall
    for data, (times,) in zip(levels, Played("shortest_path", levels, {}).entered, strict=True):
        data["max_episode_steps"] = data["trains"][0]["latest_arrival"] = int(times[-1])
    played = Played(player, levels, rewards="ecml2026")
    assert (played.metrics["arrived"] == 1).all() and not played.state.trains["score"].any()


@pytest.mark.parametrize("rules", [{}, EVERY_HALT])
def test_undisturbed_trains_enter_every_cell_when_it_was_planned(rules):
    levels = [varied(seed) for seed in range(30)]
    for data in levels:
        data["rules"] |= rules
    played = Played("planner", levels, penalties={"collision_factor": 2})
    for entered, planner in zip(played.entered, played.memory[0], strict=True):
        plan = planner.plan
        for real, run, visits, motion in zip(
            entered, plan.runs, plan.visits, plan.motions, strict=False
        ):
            meant = visits["enters"][: run["length"]]
            # One that has nothing to lose by a halt moves up as soon as its turn comes.
            assert (real == meant if motion["punctual"] else real <= meant).all()
    assert played.halts.sum() > 50 and (played.metrics["arrived"] == 1).all()


@pytest.mark.parametrize("rewards", ["default", "ecml2026"])
@pytest.mark.parametrize("rules", [{}, EVERY_HALT])
@pytest.mark.parametrize("player", PLAYERS)
def test_no_deadlock_or_livelock_with_any_speeds_stops_and_malfunctions(player, rules, rewards):
    levels = [varied(seed) for seed in range(100, 124)]
    for data in levels:
        data["rules"] |= rules
        data["max_episode_steps"] = 2000
    played = Played(player, levels, rewards=rewards, **HEAVY)
    assert not played.metrics["deadlocks"].any() and not on_map(played.state).any()
    # A dispatcher may cancel a train.
    assert played.metrics["arrived"].mean() >= (0.8 if player == "trained" else 1)


@pytest.mark.parametrize(("due", "served"), [(200, True), (-200, False)])
@pytest.mark.parametrize("player", PLAYERS)
def test_a_stop_that_costs_more_to_serve_is_passed_and_the_next_is_served(player, due, served):
    stops = [{"places": [[0, 4, E]], "latest_arrival": due}, {"places": [[0, 7, E]]}]
    data = line(train([0, 1, E], [0, 10], stops=stops), steps=1000)
    state = Played(player, [data], rewards="ecml2026").state
    assert state.visits["stopped"].tolist() == [[served, True]]
    assert state.trains["score"] == -50 * (not served)


@pytest.mark.parametrize("player", PLAYERS)
def test_where_every_halt_costs_a_breakdown_halts_each_follower_once_or_keeps_it_off(player):
    def break_the_leader(state):
        if state.time[0] == 20:
            state.trains[["broken", "malfunctions"]][0, 0] = 30, 1
            state.trains[["state", "speed"]][0, 0] = DONE - 1, 0

    runs = ("1/2", 0, 80), ("3/5", 14, 82), ("1", 45, 86)
    trains = [
        train([0, 1, E], [0, 38], max_speed=speed, earliest_departure=leaves, latest_arrival=due)
        for speed, leaves, due in runs
    ]
    data = line(*trains, length=40, steps=400, rules=EVERY_HALT)
    played = Played(player, [data], before_step=break_the_leader, rewards="ecml2026")
    assert played.halts.tolist() == [[0, 1, 0]] and played.metrics["arrived"] == 1
