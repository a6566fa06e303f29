"""Search on users' games: training, self-play's rules, exports and players."""

import json

import gymnasium
import numpy as np
import pettingzoo
import pytest
from own_games import Corridor, Darts, Foreign, GloballySlippery, Nim, Saving
from pettingzoo.utils.wrappers import BaseWrapper
from ray import tune
from ray.rllib.env.wrappers.pettingzoo_env import PettingZooEnv
from untrained import exported, searching

from covey.callbacks import Gating
from covey.core.game import TERMINATED
from covey.envs import aec_env, make_game
from covey.envs.external.game import ExternalGame
from covey.policies import export_policy, load_player
from covey.training import MCTSConfig, configure
from covey.training.algorithms.mcts.runner import SearchEnvRunner

pytestmark = pytest.mark.xdist_group("search")


def small(**search):
    return (
        MCTSConfig()
        .search(**{"simulations": 4} | search)
        .training(train_batch_size_per_learner=16, replay_ratio=2, replay_capacity=500, lr=5e-3)
        .rl_module(model_config={"fcnet_hiddens": [16]})
        .env_runners(num_env_runners=0, num_envs_per_env_runner=4, rollout_fragment_length=8)
        .debugging(seed=0)
    )


def export(algorithm, folder):
    return export_policy(algorithm, folder / "policy")


def test_alphazero_learns_nim_and_plays_it_in_the_users_environment(build, tmp_path, call):
    config = small(root="gumbel", simulations=8).training(replay_ratio=8, reanalyze_share=0.1)
    algorithm = build(configure(config.self_play(opening_moves=2), Nim))
    for _ in range(20):
        algorithm.train()
    path, env = export(algorithm, tmp_path), Nim()
    for settings in ({}, {"search": False}):
        player = load_player(path, env, **settings)
        for stones in (7, 6, 5, 3, 2):
            env.reset()
            player.reset(seed=0)
            env.left = stones
            assert player.act({"first": env.observe("first")}) == {"first": stones % 4 - 1}
            assert player.act(env.last()[0]) == stones % 4 - 1 and env.left == stones
    status, out, _ = call("evaluate", "own_games:Nim", path, "random", "--games=20", "--json")
    assert status == 0 and json.loads(out)["players"][0]["score"] > 0.5
    with pytest.raises(ValueError, match=r"was trained on own_games\.Nim"):
        load_player(path, Corridor())
    face = aec_env(Nim, replay_moves=True)
    face.reset()
    (player := load_player(path, face)).reset()
    assert player.act({"first": None}) == {"first": 2}


def test_an_export_names_no_code_to_run(tmp_path):
    path = exported(searching(make_game("own_games:Corridor")), tmp_path)
    manifest = json.loads((path / "manifest.json").read_text())
    del manifest["sha256"]["manifest"]
    trap = {"game": "os:mkdir", "options": {"path": str(tmp_path / "ran")}}
    (path / "manifest.json").write_text(json.dumps(manifest | trap))
    assert load_player(path, Corridor()).agents == ["agent"]
    (path / "manifest.json").write_text(json.dumps(manifest | trap | {"outline": None}))
    with pytest.raises(ValueError, match="unknown environment 'os:mkdir'"):
        load_player(path, Corridor())
    assert not (tmp_path / "ran").exists()
    manifest["outline"]["groups"][0]["network"] = {"graph": {}}
    (path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(ValueError, match="cannot be built"):
        load_player(path, Corridor())


@pytest.mark.parametrize(
    ("make", "model", "options"),
    [
        (Saving, "rules", {}),
        (Darts, "rules", {}),
        (Foreign, "rules", {"replay_moves": True}),
        (Foreign, "learned", {}),
        (GloballySlippery, "learned", {}),
        (Nim, "learned", {}),
    ],
)
def test_it_trains_on_each_kind_and_its_export_plays(build, tmp_path, make, model, options):
    algorithm = build(small(model=model).environment(make, env_config=options))
    algorithm.train()
    assert np.isfinite(algorithm.train()["learners"]["mcts"]["total_loss"])
    path, env = export(algorithm, tmp_path), make()
    if options:
        with pytest.raises(ValueError, match="search=False"):
            load_player(path, env)
    player = load_player(path, env, **{"search": False} if options else {})
    seen, infos = env.reset(seed=0) or (env.last()[0], None)
    player.reset(seed=0)
    env.step(player.act(seen, infos))  # these environments assert that it is legal
    assert getattr(env, "time", 1) == 1


def test_a_search_sees_the_goal_through_get_state_and_leaves_the_environment_alone():
    env = gymnasium.wrappers.RecordEpisodeStatistics(Saving())
    player = load_player(
        searching(make_game(Saving)), env, simulations=200, perfect_information=True
    )
    seen, info = env.reset(seed=0)
    player.reset(seed=0)
    for _ in range(4):
        seen, *_, info = env.step(player.act(seen, info))
    assert (info["episode"]["r"], info["episode"]["l"]) == (1, 4)


@pytest.mark.parametrize("name", ["CartPole-v1", "my_nim"])
def test_it_takes_the_names_that_rllib_does(build, name):
    tune.register_env("my_nim", lambda config: PettingZooEnv(Nim(**config)))
    options = {"stones": 3} if name == "my_nim" else {"max_episode_steps": 3}
    result = build(small().environment(name, env_config=options)).train()
    assert result["env_runners"]["episode_len_max"] <= 3


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (small().environment("Pendulum-v1"), "search needs discrete actions"),
        (small().environment(GloballySlippery), "does not continue the game"),
        (small().environment("Blackjack-v1"), "might see what an agent cannot know"),
        (small().environment(Corridor).self_play(resign_below=-0.9), "two teams"),
        (small().environment(Nim).self_play(max_moves=0), "max_moves"),
    ],
)
def test_mistakes_fail_before_training(config, message):
    with pytest.raises(ValueError, match=message):
        config.validate()


def sample(config, episodes=40, **options):
    runner = SearchEnvRunner(
        configure(config.env_runners(num_envs_per_env_runner=40), Nim, **options)
    )
    (played,) = runner.sample(num_episodes=episodes, explore=True)
    steps = played.tables["mcts"]
    starts = np.r_[0, np.flatnonzero(steps.left == 0)[:-1] + 1]
    return steps, starts, runner.metrics.peek("self_play", default={})


def stones(steps):
    return steps.state.views[0].argmax(axis=2).min(axis=1)


def test_random_openings_vary_the_start_and_are_not_learned_from():
    steps, starts, _ = sample(small(), stones=20)
    assert set(stones(steps)[starts]) == {20}
    steps, starts, _ = sample(small().self_play(opening_moves=2), stones=20)
    assert {20, 19, 18, 17, 16} <= set(stones(steps)[starts]) <= set(range(14, 21))
    assert np.allclose(steps.policy.sum(axis=(1, 2, 3)), steps.left > 0)


@pytest.mark.parametrize("root", ["puct", "gumbel"])
def test_after_the_cut_off_moves_are_greedy(root):
    config = small(root=root, noise_fraction=0, simulations=9).self_play(temperature_moves=2)
    steps, starts, _ = sample(config, stones=20)
    move = np.arange(len(steps.left)) - np.repeat(starts, steps.left[starts] + 1)
    taken = steps.actions.sum(axis=(1, 2))
    best = np.take_along_axis(policy := steps.policy.sum(axis=(1, 2)), taken[:, None], 1)[:, 0]
    greedy = np.isclose(best, policy.max(axis=1), atol=0.02)
    assert greedy[move >= 2].all() and not greedy[move < 2].all()


def test_a_capped_episode_is_cut_and_bootstrapped():
    steps, starts, events = sample(small().self_play(max_moves=3), stones=20)
    assert set(steps.left[starts]) == {3} and events["capped"] == 1
    assert not steps.outcome.any() and (steps.state.status != TERMINATED).all()


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_a_lost_side_resigns_unless_its_game_is_played_out(share):
    """With four stones the first player has lost, and a search of the whole game finds that."""
    config = small(simulations=100, noise_fraction=0, temperature=0)
    steps, starts, events = sample(
        config.self_play(resign_below=-0.5, played_out_share=share), stones=4
    )
    resigned = steps.left[starts] == 1
    assert events["resigned"] == pytest.approx(resigned.mean()) == pytest.approx(1 - share, abs=0.2)
    assert (steps.outcome[starts] == [-1, 1]).all()
    assert (steps.state.status[steps.left == 0] == TERMINATED).all()
    assert events.get("wrong_to_resign") == (0 if share else None)


class Arbiter(BaseWrapper):
    """Checks each move against the chess library, and not against the mask."""

    moves = 0

    def step(self, action):
        from pettingzoo.classic.chess.chess_utils import action_to_move

        board = self.unwrapped.board
        assert board.is_legal(action_to_move(board, action, int(not board.turn)))
        Arbiter.moves += 1
        super().step(action)


@pytest.mark.slow
def test_chess_self_play_and_gating_make_legal_moves_only(build, monkeypatch):
    gating = Gating(every=1, seeds=1, error_rate=1, player={"simulations": 2})
    config = small(root="gumbel").self_play(opening_moves=2, max_moves=8).callbacks(gating)
    config.rl_module(model_config={"fcnet_hiddens": [16], "conv_filters": [[2, 3, 1]]})
    algorithm = build(
        configure(
            config,
            lambda: Arbiter(pettingzoo.make("aec", "classic/chess_v6")),
            perfect_information=True,
        )
    )
    Arbiter.moves, step = 0, ExternalGame._step

    def nothing_replaced(game, state, actions, rewards):
        step(game, state, actions, rewards)
        assert not state.illegal.any()

    monkeypatch.setattr(ExternalGame, "_step", nothing_replaced)
    result = algorithm.train()
    assert Arbiter.moves > 100 and result["gating"]["ties"] == 1
    assert np.isfinite(result["learners"]["mcts"]["total_loss"])
