import copy
import json
import shutil
from contextlib import nullcontext

import numpy as np
import pytest
import toy_game
from configs import SMALL, each_game_with, each_observation, runner_of
from configs import small_mcts as small
from ray import cloudpickle
from ray.rllib.algorithms import Algorithm
from ray.rllib.algorithms.ppo import PPOConfig
from toy_game import ID as TOY
from untrained import exported, for_each_group

from covey.envs import Bot, GameWrapper, make_game, parallel_env, registry
from covey.evaluation.scoring import evaluate
from covey.policies import PlayerSpec, load_player
from covey.policies.export import read_checkpoint, write_export
from covey.policies.trained_bots import searches_by_default
from covey.training import configure

pytestmark = pytest.mark.xdist_group("search")

SETTINGS = {
    "alphazero": {"reuse_subtree": True},
    "nsgzero": {"opponents": "model", "root": "gumbel"},
    "muzero": {"model": "learned"},
}


def train_until_it_learns(algorithm):
    for _ in range(200):
        if "learners" in (result := algorithm.train()):
            return result
    pytest.fail("no episode ended")


@pytest.mark.parametrize(("id", "setting"), each_game_with(SETTINGS, all_on=(TOY, "Pursuit-v0")))
def test_it_trains_on_every_game(build, toy, id, setting):
    if make_game(id, **SMALL[id]).continuous:
        with pytest.raises(ValueError, match="search needs discrete actions"):
            configure(small(), id, **SMALL[id])
        return
    algorithm = build(configure(small(**SETTINGS[setting]), id, **SMALL[id]))
    before = algorithm.env_runner.module["mcts"].get_state()
    before = {name: weights.copy() for name, weights in before.items()}
    assert np.isfinite(train_until_it_learns(algorithm)["learners"]["mcts"]["total_loss"])
    after = algorithm.env_runner.module["mcts"].get_state()
    assert any((after[name] != before[name]).any() for name in before)


@pytest.mark.parametrize("share", [0, 0.25, 1])
def test_reanalysis_renews_its_share_of_the_policies(build, share):
    config = small(model="learned").training(reanalyze_share=share, n_step=2, unroll_steps=1)
    algorithm = build(configure(config, "Pursuit-v0"))
    for _ in range(6):
        result = algorithm.train()
    assert np.isfinite(result["learners"]["mcts"]["total_loss"])
    trained = result["learners"]["mcts"]["num_module_steps_trained"]
    # Each reanalysed sample has two rows, and some rows repeat.
    assert share * trained * 0.9 <= result["reanalyzed_steps"] <= share * trained * 4
    policy = algorithm.loop.replay.steps.policy
    before, rows = policy.copy(), np.flatnonzero(algorithm.loop.replay.steps.left)[:50]
    algorithm.loop._reanalyze(rows)
    assert (policy[rows, :4] != before[rows, :4]).any()
    np.testing.assert_array_equal(policy[:, 4], before[:, 4], "what the attacker did is a fact")


def test_the_temperature_follows_its_schedule_and_evaluation_reports_the_network(build):
    config = small(temperature=[[0, 1.0], [128, 0.25]]).playing(simulations=40)
    config.evaluation(evaluation_interval=3, evaluation_duration=200)
    config.evaluation(evaluation_config={"num_envs_per_env_runner": 200})
    algorithm = build(configure(config, "Pursuit-v0"))
    results = [algorithm.train() for _ in range(3)]
    assert [r["env_runners"]["temperature"] for r in results] == [1, 0.625, 0.25]
    evaluation = results[-1]["evaluation"]["env_runners"]
    assert evaluation["num_episodes"] == 200
    # Random defenders win 0.38. A barely trained network's own rate is a matter of luck.
    assert 0.45 < evaluation["game"]["win_rate"] != evaluation["network"]["win_rate"]
    assert evaluation["seconds_per_move"] > 0 < evaluation["network"]["seconds_per_move"]


def test_nsgzero_learns_and_models_the_attacker(build):
    config = small(opponents="model", root="gumbel", simulations=12, normalize_values=False)
    config.search(c_scale=0.3).rl_module(model_config={"fcnet_hiddens": [48]})
    config.training(train_batch_size_per_learner=128, replay_ratio=8, lr=5e-3, n_step=2)
    config.env_runners(num_envs_per_env_runner=64)
    algorithm = build(configure(config, "Pursuit-v0", attacker=[25, 33, 40, 47, 46, 45]))
    for _ in range(12):
        result = algorithm.train()
    assert result["learners"]["mcts"]["opponent_loss"] < 0.1
    assert result["env_runners"]["game"]["win_rate"] > 0.95


@pytest.mark.parametrize(
    ("size", "playing", "searches"), [(12, {}, True), (20, {}, False), (20, {"search": True}, True)]
)
def test_a_large_teams_export_searches_only_if_told(ray_running, size, playing, searches):
    runner = runner_of(configure(small().playing(**playing), "Battle-v0", map_size=size))
    assert searches_by_default(runner.module["mcts"]) is searches


class Stays(Bot):
    def act(self, memory, state, actions):
        self.game.make_bot("idle", self.agents).act(memory, state, actions)


def test_an_export_that_teaches_is_read_when_it_is_named(ray_running, tmp_path):
    path = exported(for_each_group(make_game("Pursuit-v0")), tmp_path)
    lesson = {"teacher": (path, {"simulations": 4}), "teacher_steps": 64}
    early, late = (
        configure(small().self_play(**lesson), "Pursuit-v0"),
        configure(small(), "Pursuit-v0"),
    )
    late.self_play(**lesson)
    shutil.rmtree(path)
    for config in (early, late):
        (rollout,) = runner_of(config).collect(explore=True, num_timesteps=64)
        assert set(np.unique(rollout.tables["mcts"].policy)) == {0, 1}


@pytest.mark.parametrize(("id", "options"), each_observation())
def test_every_game_and_observation_is_played_or_refused(ray_running, id, options):
    config = small().env_runners(num_envs_per_env_runner=2)
    of_units = id == "Halite-v0" and options.get("observation") in ("choices", "plans")
    message = "no network for a table of units" if of_units else None
    message = "holds NaN or infinity" if options.get("observation") == "raw_tree" else message
    message = "needs discrete actions" if make_game(id, **options).continuous else message
    with pytest.raises(ValueError, match=f"^.*{message}.*$") if message else nullcontext():
        runner = runner_of(configure(config, id, **options))
        assert runner.collect(explore=True, num_timesteps=4)[0].env_step_count >= 4


@pytest.mark.parametrize("teacher", ["idle", Stays])
def test_a_teachers_moves_are_the_targets_until_its_steps_are_up(build, teacher):
    config = small(simulations=8).self_play(teacher=teacher, teacher_steps=128)
    algorithm = build(configure(config, "Pursuit-v0"))

    def shares_of_staying():
        algorithm.train()
        steps, game = algorithm.loop.replay.steps, algorithm.env_runner.game.full
        rows = np.flatnonzero(steps.left)
        nodes = steps.state.defenders[rows]
        stays = game.board.moves[nodes] == nodes[..., None]
        stays &= np.arange(game.choices) < game.board.degree[nodes][..., None]
        return (steps.policy[rows, :4, 0] * stays).sum(axis=-1)

    assert all((shares_of_staying() == 1).all() for _ in range(2))
    assert min(shares_of_staying().min() for _ in range(2)) < 0.5


@pytest.fixture(scope="module")
def trained(ray_running, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mcts")
    config = small(opponents="model").playing(simulations=24)
    algorithm = configure(config, "Pursuit-v0", attacker="adaptive", signals=2).build_algo()
    train_until_it_learns(algorithm)
    algorithm.save_to_path(folder / "checkpoint")
    write_export(read_checkpoint(folder / "checkpoint"), folder / "policy")
    summary = {
        "weights": algorithm.learner_group.get_weights(),
        "replay": algorithm.loop.replay.get_state(),
        "attacker": copy.deepcopy(algorithm.env_runner.game.experience.get_state()),
    }
    algorithm.stop()
    return folder, summary


def test_a_checkpoint_has_the_weights_the_buffer_and_the_attackers_record(trained):
    folder, expected = trained
    algorithm = Algorithm.from_checkpoint(folder / "checkpoint")
    runner = algorithm.env_runner
    weights, attacker = runner.module.get_state(), runner.game.experience.get_state()
    found = {"weights": weights, "replay": algorithm.loop.replay.get_state(), "attacker": attacker}
    assert expected["attacker"]["recent"]
    np.testing.assert_equal(found, expected)
    assert algorithm.train()["replay_size"] > len(found["replay"]["steps"].left)
    algorithm.stop()


def test_the_export_plays_with_and_without_search(trained, call):
    policy = trained[0] / "policy"
    players = (policy, f"{policy}@search=false", f"{policy}@search=false,temperature=1")
    _, output, _ = call("evaluate", "Pursuit-v0", *players, "--games=400", "--json")
    results = json.loads(output)
    searched, alone, drawing = results["players"]
    assert alone["score"] != searched["score"] > drawing["score"] + 0.1
    assert results["baselines"][0]["score"] == alone["score"]


def test_a_players_settings_reach_its_search(trained):
    env = parallel_env("Pursuit-v0")
    (default,) = load_player(trained[0], env)._lineup.bots
    (chosen,) = load_player(trained[0], env, simulations=5, temperature=0.5)._lineup.bots
    assert (default.settings.simulations, default.temperature) == (24, 0)
    assert (chosen.settings.simulations, chosen.temperature) == (5, 0.5)
    with pytest.raises(ValueError, match="'simulations': input should be greater"):
        load_player(trained[0], env, simulations=0)
    with pytest.raises(ValueError, match="is for a player that searches"):
        load_player(trained[0], env, search=False, simulations=5)
    with pytest.raises(ValueError, match="was trained on"):
        evaluate("Pursuit-v0", {"scenario": "grid15"}, [PlayerSpec(str(trained[0]))], 1, 0)


@pytest.mark.slow
@pytest.mark.parametrize("arrays", [False, True])
def test_a_frozen_module_searches_in_a_ppo_run_with_a_remote_runner(build, trained, arrays):
    def ppo(runners, **settings):
        config = PPOConfig().env_runners(num_env_runners=runners, num_envs_per_env_runner=16)
        config.training(train_batch_size_per_learner=640, minibatch_size=320, num_epochs=1)
        frozen = {"defenders": (trained[0] / "policy", settings)}
        config = config.reporting(metrics_num_episodes_for_smoothing=1000).debugging(seed=0)
        return build(configure(config, "Pursuit-v0", attacker=None, arrays=arrays, frozen=frozen))

    searching, alone = ppo(1, simulations=48), ppo(0, search=False)
    results = [algorithm.train() for algorithm in (searching, alone)]
    with_search, without = (result["env_runners"]["game"]["capture_rate"] for result in results)
    assert with_search > without + 0.1
    assert np.isfinite(results[0]["learners"]["attacker"]["total_loss"])
    weights = searching.env_runner_group.foreach_env_runner(lambda r: r.module.get_state())
    for own in weights:
        np.testing.assert_equal(own["defenders"], trained[1]["weights"]["mcts"])


def test_a_remote_runner_plays_a_registered_wrapped_game_and_its_exception_is_raised(
    build, monkeypatch, request
):
    class Paid(GameWrapper):
        def rewards(self, state, rewards):
            return rewards + 1000

    def broken(**kwargs):
        raise OSError("the runner broke")

    cloudpickle.register_pickle_by_value(toy_game)  # as for a class in the user's script
    request.addfinalizer(lambda: cloudpickle.unregister_pickle_by_value(toy_game))
    monkeypatch.setattr(registry, "_registered", {})
    registry.add("Mine-v0", toy_game.Toy)
    config = small(runners=1).env_runners(rollout_fragment_length=20)
    algorithm = build(configure(config, "Mine-v0", wrappers=[Paid]))
    assert algorithm.train()["env_runners"]["episode_return_min"] > 1000
    algorithm.env_runner_group.foreach_env_runner(lambda runner: setattr(runner, "sample", broken))
    algorithm.train()  # the batch that it had sampled ahead
    with pytest.raises(OSError, match="the runner broke"):
        algorithm.train()


@pytest.mark.parametrize("config", [small, lambda: PPOConfig().env_runners(num_env_runners=0)])
def test_the_best_response_attacker_studies_either_algorithm(build, config):
    config = config()
    if isinstance(config, PPOConfig):
        config.training(train_batch_size_per_learner=128, num_epochs=1)
    algorithm = build(configure(config, "Pursuit-v0", attacker="best_response", arrays=True))
    first, *_, last = (algorithm.train() for _ in range(4))
    assert first["study"] == {"worst_case": 0}
    assert len(algorithm.env_runner.game.experience.walks) > 64
    assert np.isfinite(last["env_runners"]["game"]["win_rate"])


MISTAKES = {
    "'simulations': input should be greater": lambda c: c.search(simulations=0),
    "did you mean 'simulations'": lambda c: c.search(simulation=5),
    "'model': input should be": lambda c: c.search(model="true"),
    "'reanalyze_share'": lambda c: c.training(reanalyze_share=2),
    "needs the true rules": lambda c: c.search(model="learned", reuse_subtree=True),
    "takes no epochs": lambda c: c.training(num_epochs=3),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_stops_it_before_it_starts(message):
    with pytest.raises(ValueError, match=message):
        MISTAKES[message](configure(small(), "Pursuit-v0")).validate()
