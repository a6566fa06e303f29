import numpy as np
import pytest

from covey.core.bots import RandomBot
from covey.envs import Worlds, make_game
from covey.experiments.sorting import Sorting
from covey.experiments.sorting import programs as p
from covey.training import MCTSConfig, configure
from covey.training.algorithms.mcts.runner import SearchEnvRunner

pytestmark = pytest.mark.xdist_group("search")


def by_hand(state):
    """The next action of each program, from no more than an observation holds."""
    call = state.calls[0, state.worlds["depth"][0]]
    first, second, *numbers = state.tapes[0, 0, : p.LIST + state.worlds["length"][0]].tolist()
    last, previous = len(numbers) - 1, call["previous"]
    if call["program"] in (p.LEFT_SHIFT, p.RIGHT_SHIFT):
        left = call["program"] == p.LEFT_SHIFT
        moves = (p.FIRST_LEFT, p.SECOND_LEFT) if left else (p.FIRST_RIGHT, p.SECOND_RIGHT)
        free = [
            m for m, at in zip(moves, (first, second), strict=True) if at != (0 if left else last)
        ]
        return next((move for move in free if move > previous), p.STOP)
    if call["program"] == p.COMPARE_SWAP:
        return p.SECOND_RIGHT if first == second else p.SWAP * (numbers[first] > numbers[second])
    return {
        p.RESET: p.LEFT_SHIFT * (first + second > 0),
        p.BUBBLE_STEP: {p.STOP: p.COMPARE_SWAP, p.COMPARE_SWAP: p.RIGHT_SHIFT}.get(
            previous, p.STOP
        ),
        p.BUBBLE: p.BUBBLE_STEP * (first < last),
        p.BUBBLE_SORT: (numbers != sorted(numbers)) * (p.RESET if first else p.BUBBLE),
    }[call["program"]]


@pytest.mark.parametrize("level", [1, 2, 3, 4])
def test_every_goal_can_be_reached_through_real_calls(level):
    game = make_game(Sorting, level=level, length=9, shortest=2)
    for seed in range(30):
        worlds, deepest = Worlds(game, 1, seeds=[seed]), 0
        tape = worlds.state.tapes[0, 0, p.LIST : p.LIST + worlds.state.worlds["length"][0]]
        before = tape.tolist()
        while not worlds.over[0]:
            action = by_hand(worlds.state)
            assert worlds.legal()[0, 0, 0, action]
            worlds.step([[action]])
            deepest = max(deepest, worlds.state.worlds["depth"][0])
        assert worlds.returns[0, 0] == 1
        if level == 4 and before != sorted(before):
            assert tape.tolist() == sorted(before) and deepest == 3


@pytest.mark.parametrize("share", [0, 0.2, 1])
def test_a_share_of_the_lists_start_in_order(share):
    worlds = Worlds(make_game(Sorting, level=1, length=12, presorted=share), 1000, seed=0)
    in_order = (np.diff(worlds.state.tapes[:, 0, p.LIST :]) >= 0).all(axis=1)
    assert in_order.mean() == pytest.approx(share, abs=0.04)


def test_a_real_call_does_nothing_by_itself_and_fails_the_episode_if_it_stops_short():
    game = make_game(Sorting, length=20)
    worlds = Worlds(game, 1, seed=0)
    before, imagined = worlds.state.tapes[0, 0].copy(), game.redraw(worlds.state, "machine", [0])
    assert not worlds.legal()[0, 0, 0, [p.BUBBLE_SORT, p.RESET, p.FIRST_LEFT]].any()
    worlds.step([[p.BUBBLE]])
    game.step(imagined, [[p.BUBBLE]])
    assert (worlds.state.tapes[0, 0] == before).all() and imagined.tapes[0, 0, -1] == before.max()
    worlds.step([[p.STOP]])
    assert worlds.over[0] and worlds.returns[0, 0] == 0 and not game.instructive(worlds.state)[0]


def test_random_play_keeps_the_state_valid():
    game, rng = make_game(Sorting, shortest=2), np.arange(500, dtype=np.uint64)
    worlds, actions = Worlds(game, 500, seed=0), game.blank_actions(500)
    for _ in range(30):
        RandomBot(game, [0]).act(rng, worlds.state, actions)
        worlds.reset(worlds.step(actions)[1])
        game.restore(game.snapshot(worlds.state))
    worlds.state.worlds["depth"][0], worlds.state.calls["program"][0] = 3, p.BUBBLE_SORT
    with pytest.raises(ValueError, match="damaged"):
        game.restore(game.snapshot(worlds.state))


@pytest.mark.slow
def test_only_traces_whose_calls_succeeded_are_trained_on():
    config = (
        MCTSConfig()
        .search(simulations=8)
        .env_runners(num_env_runners=0, num_envs_per_env_runner=1000)
        .debugging(seed=0)
    )
    runner = SearchEnvRunner(configure(config, Sorting, level=2, shortest=2))
    logged = {}
    runner.log = lambda stats, figures: logged.update(figures)
    (played,) = runner.sample(num_episodes=2000, explore=True)
    steps, failed = played.tables["mcts"], logged["game", "failed_call"]
    assert failed.any() and np.count_nonzero(steps.left == 0) == 2000 - failed.sum()
    assert not steps.state.worlds["depth"].any()
    calls = np.flatnonzero((p.LEVELS[steps.actions[:, 0, 0]] > 0) & (steps.left > 1))
    assert len(calls) > 10
    for row in calls:
        goal = steps.state.tapes[row, 0].copy()
        p.bring_about(steps.actions[row, 0, 0], goal[: p.LIST + steps.state.worlds["length"][row]])
        assert (steps.state.tapes[row + 1, 0] == goal).all()
