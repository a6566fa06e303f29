"""`rules="ecml2026"`: the scores of flatland-rl 4.2.6, with ECML2026Rewards."""

import pytest
from flatland_levels import E, line, started, train

from covey.envs import Worlds, make_game

pytestmark = pytest.mark.xdist_group("flatland")

GO, HALT = 2, 4


def total(data, actions, **options):
    env, paid, steps = started(data, **options), 0, iter(actions)
    while env.agents:
        paid += env.step({"train_0": next(steps, GO)})[1]["train_0"]
    return paid


def test_every_halt_is_a_collision():
    data, actions = line(train([0, 1, E], [0, 9], max_speed="4/5")), [GO, GO, GO, HALT, HALT]
    assert total(data, actions, rules="ecml2026") == -200
    assert total(data, actions, rewards="ecml2026") == 0
    assert total(data, actions, rules="ecml2026", penalties={"collision_factor": 5}) == -4


def test_a_stop_is_timed_at_the_best_of_its_places_that_the_train_ran_through():
    stop = {"places": [[0, 2, E], [0, 6, E]], "latest_arrival": 3}
    data, actions = line(train([0, 1, E], [0, 9], stops=[stop])), [GO] * 7 + [HALT]
    assert total(data, actions, rules="ecml2026") == -250
    assert total(data, actions, rewards="ecml2026") == -2
    assert total(data, [], rules="ecml2026") == -50


@pytest.mark.parametrize("id", ["Flatland-v0", "FlatlandRobust-v1", "FlatlandDispatch-v0"])
def test_generated_levels_take_them_and_stored_options_keep_them(id):
    given = make_game(id, rules="ecml2026", n_agents=2)
    for game in (given, make_game(id, **given.options.resolved())):
        rules = Worlds(game.unwrapped, 1, seed=0).state.levels[0].timetable.rules
        assert rules.stops_collide and rules.penalties.cancellation_factor == 5
