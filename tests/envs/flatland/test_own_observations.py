"""RailView, and flatland-rl's observation builders."""

import gc
import subprocess
import sys
from pathlib import Path

import flatland_levels
import numba
import numpy as np
import pytest
from flatland_levels import E, line, oddities, started, train

from covey.core.state_ops import take_rows
from covey.envs import GameWrapper, make_game
from covey.envs.flatland import ObsBuilder, RailView, view_tables
from covey.evaluation import evaluate

SMALL = {"n_agents": 5, "x_dim": 24, "y_dim": 24, "malfunction_interval": 30}
PARTS = ("trains", "track", "timetable", "stops", "bookings")


@pytest.mark.parametrize("part", ["playing", pytest.param("training", marks=pytest.mark.slow)])
def test_builders_give_what_they_give_in_flatland_rl(part):
    script = Path(flatland_levels.__file__).with_name("flatland_builders.py")
    run = subprocess.run([sys.executable, script, part], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-3000:]


def test_what_is_no_builder_or_state_is_refused():
    with pytest.raises(ValueError, match="give a flatland-rl ObservationBuilder"):
        ObsBuilder("tree")
    with pytest.raises(ValueError, match="give the State of a Flatland game"):
        RailView(make_game("Pursuit-v0").allocate(1))
    with pytest.raises(ValueError, match=r"no Flatland-v0 option 'obs_builder'.*ObsBuilder"):
        make_game("Flatland-v0", obs_builder=object())


def test_the_dispatcher_plays_beside_a_policy_that_has_its_own_observations():
    class Halved(GameWrapper):
        def observation(self, state, worlds, agents, observations):
            return observations / 2

    scores = [
        evaluate("Flatland-v0", ["trained"], games=2, options=SMALL, wrappers=own)["players"][0]
        for own in ([], [Halved])
    ]
    assert scores[0]["score"] == scores[1]["score"] and scores[0]["arrived"] > 0


def begun(game, seeds):
    game.reset(state := game.allocate(len(seeds)), np.arange(len(seeds)), seeds)
    return state


def arrays(view):
    return [view.time, view.occupant, *(own for part in PARTS for own in getattr(view, part))]


def test_a_line_with_a_stop():
    stop = {"places": [[0, 3, E]], "earliest_departure": 9, "latest_arrival": 7}
    times = {"earliest_departure": 1, "latest_arrival": 20}
    env = started(line(train([0, 1, E], [0, 6], max_speed="1/2", stops=[stop], **times)))
    for action in (2, 2, 2, 2, 2):
        env.step({"train_0": action})
    view = RailView(env.game_state)
    track, here, beyond = view.track, *view.track.place[0, 0, 2:4, E]
    assert [own.item() for own in view.trains] == [3, True, here, 0.5, 0.5, 0]
    assert [own.item() for own in view.timetable] == [track.place[0, 0, 1, E], 0, 1, 20, 0.5, 50]
    assert [own.item() for own in view.stops] == [1, 9, 7, False]
    assert [own[0, here] for own in (track.row, track.column, track.heading)] == [0, 2, E]
    assert track.next[0, here].tolist() == [-1, beyond, -1]
    assert track.distance[0, :, here].tolist() == [4, 1, np.inf]
    assert view.occupant[0, track.resource[0, track.place[0, 0, 2]]].tolist() == [-1, 0, -1, 0]
    assert track.next[0, track.place[0, 0, 11, E], 1] == track.place[0, 0, 10, 3]  # a dead end
    assert (view.bookings.place == -1).all() and view.time == 5
    env.step({"train_0": 2}), env.step({"train_0": 4})
    assert RailView(env.game_state).stops.served.item()


def test_levels_of_several_sizes_share_a_batch_and_minus_one_leads_nowhere():
    levels = [line(train([0, 1, E], [0, 6])), oddities()]
    game, rng = make_game("Flatland-v0", level=levels), np.random.default_rng(0)
    state, sizes = game.allocate(3), set()
    assert (RailView(state).trains.place == -1).all() and arrays(RailView(state))
    for step in range(60):
        if step % 4 == 0:
            game.reset(state, [step // 4 % 3], [step])
        before = RailView(state).trains
        game.step(state, rng.choice([1, 2, 2, 3, 4], state.trains.shape))
        view, infos = RailView(state), game.infos(state)
        trains, track = view.trains, view.track
        assert (track.next[:, -1] == -1).all() and np.isinf(track.distance[:, :, -1]).all()
        assert np.isinf(track.distance[:, -1]).all() and (view.occupant[:, -1] == -1).all()
        for world, level in enumerate(state.levels):
            sizes.add(count := level.trains)
            assert (trains.state[world, count:] == 6).all()
            for name in ("state", "speed", "malfunction"):
                assert (getattr(trains, name)[world, :count] == infos[name][world, :count]).all()
            alone = RailView(take_rows(state, [world]))
            for part in ("track", "timetable", "stops"):
                for own, shared in zip(getattr(alone, part), getattr(view, part), strict=True):
                    assert (own[0] == shared[world, *map(slice, own.shape[1:])]).all()
        worlds, moved = np.nonzero(before.on_map & (before.place != trains.place))
        ways = track.next[worlds, before.place[worlds, moved]]
        assert (ways == trains.place[worlds, moved, None]).any(axis=1).all()
        assert (view.occupant >= 0).sum() == trains.on_map.sum()
    assert sizes >= {1, 6}


def test_bookings_are_the_routes_that_trains_then_take():
    game = make_game("FlatlandRobust-v1", actions="routes", **SMALL | {"malfunction_interval": 0})
    state = begun(game, [0, 1])
    assert (RailView(state).bookings.place == -1).all()
    worlds, seen = np.arange(2)[:, None], 0
    while not game.over(state).all():
        before = RailView(state).bookings
        game.step(state, game.blank_actions(2))
        view = RailView(state)
        trains, (place, enters, leaves) = view.trains, view.bookings
        assert (place[..., 0] == trains.place)[trains.on_map].all()
        assert (place[trains.state == 6] == -1).all() and (place[..., -1] == -1).all()
        assert (leaves > enters)[place >= 0].all()
        last = np.take_along_axis(place, (place >= 0).sum(axis=2, keepdims=True) - 1, 2)[..., 0]
        assert (view.track.distance[worlds, view.timetable.target, last] == 0)[last >= 0].all()
        moved = trains.on_map & (before.place[..., 0] >= 0) & (before.place[..., 0] != trains.place)
        if moved.any():
            assert (before.place[..., 1] == trains.place)[moved].all()
            assert (before.enters[..., 1] == view.time[:, None])[moved].all()
            seen += moved.sum()
    assert seen > 100


def test_nothing_can_be_written():
    game = make_game("FlatlandRobust-v1", **SMALL)
    game.step(state := begun(game, [0]), game.blank_actions(1))
    for array in arrays(view := RailView(state)):
        with pytest.raises(ValueError, match="read-only"):
            array[...] = 0
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True
    for part in (*PARTS, "time", "occupant"):
        with pytest.raises(AttributeError):
            setattr(view, part, None)

    @numba.njit
    def write(trains):
        trains.place[0, 0] = 0

    with pytest.raises(numba.TypingError, match="readonly"):
        write(view.trains)


def test_it_shows_no_malfunction_to_come_and_goes_with_its_state():
    game = make_game("Flatland-v0", **SMALL)
    state = begun(game, [0])
    other = game.redraw(state, "trains", [1])
    assert all(map(np.array_equal, arrays(RailView(state)), arrays(RailView(other))))
    key = id(other.levels)
    del other
    gc.collect()
    assert key not in view_tables._by_state
