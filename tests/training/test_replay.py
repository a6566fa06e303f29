import numpy as np
import pytest

from covey.core.game import TERMINATED, TRUNCATED
from covey.core.state_ops import take_rows
from covey.envs import make_game
from covey.training.algorithms.mcts.replay import EpisodeBuffer, ReplayBuffer

GAMMA = 0.5


def episodes(game):
    """Two worlds side by side. One pays 1, 2, 4 and terminates. One pays 8, 16 and is cut off."""
    state, recorder = game.allocate(2), EpisodeBuffer(2, GAMMA)
    game.reset(state, [0, 1], [0, 1])
    for time, (rows, rewards) in enumerate([([0, 1], [1, 8]), ([0, 1], [2, 16]), ([0], [4])]):
        rows = np.array(rows)
        actions = np.full((len(rows), 4, 2), time)
        policy = np.full((len(rows), 4, 2, 4), 0.25, np.float32)
        reward = np.float32(rewards)[:, None] * np.float32([1, -1])
        recorder.move(rows, take_rows(state, rows), actions, policy, reward)
        state.time[rows] += 1
        if time == 0:
            assert recorder.take() is None
        else:
            ended, status = (np.array([1]), TRUNCATED) if time == 1 else (np.array([0]), TERMINATED)
            state.status[ended] = status
            recorder.end(ended, take_rows(state, ended))
    return recorder.take()


def value_of(state):
    """100 for each move made, and nothing after a termination."""
    return (100.0 * state.time * (state.status[:, 0] != TERMINATED))[:, None] * [1, -1]


@pytest.mark.parametrize("offset", [0, 5])
def test_muzero_targets_match_values_worked_out_here(toy, offset):
    game = make_game(toy)
    replay = ReplayBuffer(game, capacity=8)
    replay.next = offset  # with 5, the first episode wraps around the ring
    replay.add(episodes(game))
    rows = (offset + np.array([0, 2, 4])) % 8
    batch = replay.batch(rows, 3, 2, GAMMA, value_of, np.random.default_rng(0))
    values = [
        [1 + 2 / 2 + 200 / 4, 2 + 4 / 2, 4, 0],
        [4, 0, 0, 0],  # absorbing
        [8 + 16 / 2 + 200 / 4, 16 + 200 / 2, 200],  # bootstrapped at the cut
    ]
    known = batch["known"]
    assert known.tolist() == [[True] * 4, [True] * 4, [True, True, True, False]]
    assert [row[k].tolist() for row, k in zip(batch["value"][..., 0], known, strict=True)] == values
    np.testing.assert_array_equal(batch["value"][..., 1], -batch["value"][..., 0])
    assert batch["reward"][..., 0].tolist() == [[1, 2, 4], [4, 0, 0], [8, 16, 0]]
    has_policy = batch["policy"].any(axis=(2, 3, 4))
    assert has_policy.astype(int).tolist() == [[1, 1, 1, 0], [1, 0, 0, 0], [1, 1, 0, 0]]
    assert batch["actions"][0, :, 0, 0].tolist() == [0, 1, 2]


def test_alphazero_learns_the_outcome(toy):
    game = make_game(toy)
    replay = ReplayBuffer(game, capacity=8)
    replay.add(episodes(game))
    batch = replay.batch(np.array([0, 4]), 0, None, GAMMA, value_of, np.random.default_rng(0))
    assert batch["value"][:, 0, 0].tolist() == [1 + 2 / 2 + 4 / 4, 8 + 16 / 2 + 200 / 4]


def test_the_buffer_is_bounded_and_restores_into_another_size(toy):
    game = make_game(toy)
    replay, smaller = ReplayBuffer(game, capacity=10), ReplayBuffer(game, capacity=5)
    for _ in range(3):
        replay.add(episodes(game))
    smaller.set_state(replay.get_state())
    assert replay.get_state()["steps"].left.tolist() == [2, 1, 0, 3, 2, 1, 0, 2, 1, 0]
    assert smaller.get_state()["steps"].left.tolist() == [1, 0, 2, 1, 0]
    assert replay.steps.left[replay.draw(200, np.random.default_rng(0))].min() == 1
