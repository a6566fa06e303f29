import numpy as np
import pytest
from playing import random_legal

from covey.core.game import TERMINATED, TRUNCATED
from covey.core.state_ops import leaves, take_rows
from covey.envs import Worlds, make_game
from covey.training.algorithms.mcts.replay import EpisodeBuffer, ReplayBuffer, Storage

GAMMA = 0.5


def states_of(game):
    """It hands the target network States, whose clock `value_of` reads."""
    storage = Storage(game, by_mover=False, needs_states=True)
    seen, storage.observed = storage.observed, lambda state: Clocked(seen(state), state.time)
    return storage


class Clocked:
    def __init__(self, seen, time):
        self.status, self.legal, self.views, self.time = *seen, time


def episodes(game):
    """Two worlds side by side. One pays 1, 2, 4 and terminates. One pays 8, 16 and is cut off."""
    state, recorder = game.allocate(2), EpisodeBuffer(states_of(game), 2, GAMMA)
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
    replay = ReplayBuffer(states_of(game), capacity=8)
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


def test_episodes_without_a_move_take_no_room(toy):
    replay = ReplayBuffer(states_of(game := make_game(toy)), capacity=8)
    steps = episodes(game)
    replay.add(steps)
    replay.add(take_rows(steps, np.flatnonzero(steps.left == 0).repeat(4)))
    assert replay.size == 7
    assert set(replay.draw(100, np.random.default_rng(0))) == {0, 1, 2, 4, 5}


def test_alphazero_learns_the_outcome(toy):
    game = make_game(toy)
    replay = ReplayBuffer(states_of(game), capacity=8)
    replay.add(episodes(game))
    batch = replay.batch(np.array([0, 4]), 0, None, GAMMA, value_of, np.random.default_rng(0))
    assert batch["value"][:, 0, 0].tolist() == [1 + 2 / 2 + 4 / 4, 8 + 16 / 2 + 200 / 4]


def test_the_buffer_is_bounded_and_restores_into_another_size(toy):
    game = make_game(toy)
    replay, smaller = (
        ReplayBuffer(states_of(game), capacity=10),
        ReplayBuffer(states_of(game), capacity=5),
    )
    for _ in range(3):
        replay.add(episodes(game))
    smaller.set_state(replay.get_state())
    assert replay.get_state()["steps"].left.tolist() == [2, 1, 0, 3, 2, 1, 0, 2, 1, 0]
    assert smaller.get_state()["steps"].left.tolist() == [1, 0, 2, 1, 0]
    assert replay.steps.left[replay.draw(200, np.random.default_rng(0))].min() == 1


def played(storage, capacity=400):
    """A buffer of random games, whose policies are their moves."""
    game, rng, rows = storage.game, np.random.default_rng(0), np.arange(4)
    worlds, recorder = Worlds(game, 4, seed=0), EpisodeBuffer(storage, 4, 1.0)
    for _ in range(30):
        before, actions = take_rows(worlds.state, rows), random_legal(game, worlds.state, rng)
        rewards, ended = worlds.step(actions)
        policy = np.float32(actions[..., None] == np.arange(game.choices))
        recorder.move(rows, before, actions, policy, np.float32(rewards))
        recorder.end(ended, take_rows(worlds.state, ended))
        worlds.reset(ended)
    (replay := ReplayBuffer(storage, capacity)).add(recorder.take())
    return replay


def batch_of(replay, unroll=2):
    def value_of(seen):
        return seen.views[0].reshape(len(seen.status), -1).sum(axis=1)[:, None].astype(float)

    rng = np.random.default_rng(1)
    return replay.batch(replay.draw(200, rng), unroll, 3, 1.0, value_of, rng)


def test_a_large_state_is_kept_as_its_observation_and_gives_the_same_batches():
    game = make_game("FlatlandDispatch-v0", n_agents=14, x_dim=24, y_dim=24, max_episode_steps=120)
    lean, whole = (played(Storage(game, False, needs)) for needs in (False, True))
    np.testing.assert_equal(batch_of(lean), batch_of(whole))
    for replay in (lean, whole):
        assert sum(own.nbytes for own in leaves(replay.steps)) == 400 * replay.storage.step_bytes
    assert lean.storage.step_bytes < 4000 < whole.storage.step_bytes / 10
    lean.set_state(whole.get_state())
    np.testing.assert_equal(batch_of(lean), batch_of(whole))
    with pytest.raises(ValueError, match="leave out reanalyze_share"):
        whole.set_state(lean.get_state())
    with pytest.raises(ValueError, match=r"replay_capacity=1,000,000,000,000 needs .* at most"):
        ReplayBuffer(lean.storage, 10**12)


def test_half_of_a_batch_is_mirrored_with_its_moves():
    game = make_game("ConnectFour-v0")
    replay = played(Storage(game, True, False))
    seen = batch_of(replay)
    game.symmetries = ()
    plain = batch_of(replay)
    boards, upright = (own["views"]["players"] for own in (seen, plain))
    turned = (boards != upright).any(axis=(1, 2, 3, 4))
    assert 60 < turned.sum() < 120
    np.testing.assert_array_equal(boards[turned], upright[turned][:, :, :, ::-1])
    np.testing.assert_array_equal(seen["policy"][turned], plain["policy"][turned][..., ::-1])
    moves = (own["actions"][np.arange(200), 0, own["movers"]][turned] for own in (seen, plain))
    assert (next(moves) == 6 - next(moves)).all()
