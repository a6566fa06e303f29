"""What the runners report: means that favour no length of episode, under RLlib's keys."""

from typing import NamedTuple

import numpy as np
import pytest
import ray
from configs import runner_of, small_mcts, small_ppo
from gymnasium import spaces
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger
from ray.tune.utils import flatten_dict

from covey.core.rng import streams
from covey.envs import ACTING, TERMINATED, WAITING, Game, Group, Options
from covey.training import configure


class Lengths(Options):
    short: int = 2
    long: int = 20
    #: Whether the agents are asked only in every other step.
    idles: bool = False


class State(NamedTuple):
    status: np.ndarray
    left: np.ndarray
    is_short: np.ndarray


class Coin(Game):
    """Half of the episodes are short and pay each agent 1. The others are long and pay nothing."""

    options: Lengths
    perfect_information = True

    def __init__(self, options):
        group = Group("pair", (0, 1), spaces.Box(0, 1, (1,), np.float32), choices=2)
        super().__init__("Coin", options, ("a", "b"), [group], {"pair": (0, 1)})

    def allocate(self, worlds):
        return State(np.zeros((worlds, 2), np.int8), np.zeros(worlds, int), np.zeros(worlds, bool))

    def _reset(self, state, rows, seeds):
        state.is_short[rows] = streams(seeds, 0) >> np.uint64(63)
        state.left[rows] = np.where(state.is_short[rows], self.options.short, self.options.long)
        state.status[rows] = ACTING

    def _step(self, state, actions, rewards):
        rows = np.flatnonzero(state.left)
        state.left[rows] -= 1
        left = state.left[rows, None]
        state.status[rows] = np.where((left % 2 == 0) * self.options.idles, WAITING, ACTING)
        state.status[state.left == 0] = TERMINATED
        rewards[rows] = (left == 0) & state.is_short[rows, None]

    def _observe(self, state, worlds, agents, out):
        out[:] = 0

    def metrics(self, state):
        return {"short": state.is_short}


def report(runner, **request):
    runner.sample(**request)
    return MetricsLogger.peek_results(runner.get_metrics())


def ppo(worlds, batch, window=100, game=Coin, **options):
    config = small_ppo(worlds, train_batch_size_per_learner=batch)
    config.reporting(metrics_num_episodes_for_smoothing=window)
    return configure(config, game, arrays=True, **options)


def mcts(worlds, batch, window=100):
    config = small_mcts(simulations=1).reporting(metrics_num_episodes_for_smoothing=window)
    config.env_runners(num_envs_per_env_runner=worlds, rollout_fragment_length=batch // worlds)
    return configure(config, Coin)


pytestmark = pytest.mark.usefixtures("ray_running")


@pytest.mark.parametrize("algorithm", [ppo, mcts])
@pytest.mark.parametrize("window", [300, 5000])
def test_every_training_mean_is_fair_from_the_first_iteration(algorithm, window):
    """In the first 19 steps only short episodes end, and in the 20th mostly long ones."""
    runner = runner_of(algorithm(1024, 4096, window))
    for _ in range(7):
        results = report(runner)
        assert results["num_env_steps_sampled"] == 4096
        share = results["game"]["short"]
        assert share == pytest.approx(0.5, abs=0.1)
        assert results["episode_return_mean"] == pytest.approx(2 * share)
        assert results["episode_len_mean"] == pytest.approx(20 - 18 * share)


def test_rllibs_own_runner_reports_no_mean_of_only_the_short_episodes():
    runner = runner_of(configure(small_ppo(32, train_batch_size_per_learner=128), Coin, long=10))
    results = [report(runner) for _ in range(4)]
    assert results[0]["num_episodes"] > 0 and "episode_return_mean" not in results[0]
    for later in results[2:]:
        assert later["game"]["short"] == pytest.approx(0.5, abs=0.25)
        assert later["episode_len_mean"] == pytest.approx(10 - 8 * later["game"]["short"])


@pytest.mark.parametrize("algorithm", [ppo, mcts])
@pytest.mark.parametrize("unit", ["timesteps", "episodes"])
def test_an_evaluation_counts_whole_episodes_and_all_of_them(algorithm, unit):
    duration = 5000 if unit == "timesteps" else 450
    config = algorithm(1024, 4096, window=10)
    config.evaluation(evaluation_duration=duration, evaluation_duration_unit=unit)
    # With no runner of its own, an evaluation falls to the training runner.
    for own in (config.get_evaluation_config_object(), config):
        results = report(runner_of(own), **{f"num_{unit}": duration})
        steps = results["num_env_steps_sampled"]
        assert results["game"]["short"] == pytest.approx(0.5, abs=0.08)
        assert results["episode_len_mean"] * results["num_episodes"] == pytest.approx(steps)
        assert 5000 <= steps < 5500 if unit == "timesteps" else results["num_episodes"] == 450


def test_the_rounds_of_an_evaluation_weigh_by_their_episodes():
    """As under evaluation_duration="auto", where a round may hold a single long episode."""
    runner, merged = (
        runner_of(ppo(64, 128).get_evaluation_config_object()),
        MetricsLogger(root=True),
    )
    for _ in range(12):
        runner.sample(num_timesteps=15.0)
        merged.aggregate([runner.get_metrics()])
    results = merged.compile()
    length = results["num_env_steps_sampled"] / results["num_episodes"]
    assert results["episode_len_mean"] == pytest.approx(length)
    assert 20 - 18 * results["game"]["short"] == pytest.approx(length)


def test_rllibs_own_runner_evaluates_in_one_environment():
    config = configure(small_ppo(64), Coin)
    assert config.get_evaluation_config_object().num_envs_per_env_runner == 1


@pytest.mark.parametrize("counted", ["env_steps", "agent_steps"])
def test_complete_episodes_overshoot_a_batch_by_little(counted):
    config = ppo(256, 1000, long=50).env_runners(batch_mode="complete_episodes")
    runner = runner_of(config.multi_agent(count_steps_by=counted))
    for _ in range(3):
        rollouts = runner.sample()
        assert 1000 <= sum(getattr(rollout, counted)() for rollout in rollouts) < 1250
        assert all((t["successors"] != -2).all() for own in rollouts for _, t in own.tables.items())


def test_the_first_iteration_has_a_return_even_if_no_episode_ends_in_it():
    config = PPOConfig().env_runners(num_env_runners=0).multi_agent(count_steps_by="agent_steps")
    results = report(runner_of(configure(config, Coin, arrays=True, short=100, long=200)))
    assert results["num_episodes"] == 0 and 100 <= results["episode_len_mean"] <= 200
    assert sum(results["num_agent_steps_sampled"].values()) == pytest.approx(4000, rel=0.15)


def test_a_resumed_runner_plays_other_episodes():
    first, resumed = (runner_of(ppo(4, 128)) for _ in range(2))
    resumed.set_state(first.get_state() | {"weights_seq_no": 7})
    assert first.new_seed() != resumed.new_seed()


def test_the_results_have_the_keys_and_meanings_of_a_stock_run(build):
    def results(arrays):
        config = small_ppo(1, train_batch_size_per_learner=60, minibatch_size=None, num_epochs=3)
        configure(config, Coin, arrays=arrays, short=6, long=6, idles=True)
        result = build(config.env_runners(num_envs_per_env_runner=1)).train()
        return flatten_dict({name: value for name, value in result.items() if name != "config"})

    stock, arrays = results(False), results(True)
    # What is missing describes single connectors, of which the array path has none.
    of_connectors = ("timers/connectors/", "sum_episodes_length", "runners/connector_pipeline")
    assert not [k for k in stock.keys() - arrays if not any(part in k for part in of_connectors)]
    counts = ("_steps_sampled", "num_episodes", "episode_len", "agent_steps/")
    if ray.__version__ >= "2.61":  # RLlib 2.55 counts its agents' steps there
        counts += ("env_steps_trained",)
    same = [k for k in stock if any(part in k for part in counts) and "throughput" not in k]
    assert {key: arrays[key] for key in same} == {key: stock[key] for key in same}
    assert arrays["env_runners/agent_steps/a"] == arrays["env_runners/episode_len_mean"] == 4
    assert arrays["learners/__all_modules__/num_env_steps_trained"] == 3 * 60


def test_rllibs_runner_is_refused_where_it_would_keep_only_the_shortest_episodes():
    config = small_ppo(worlds=1).env_runners(batch_mode="complete_episodes")
    configure(config, "Pursuit-v0").validate()
    with pytest.raises(ValueError, match="episodes that end first"):
        config.env_runners(num_envs_per_env_runner=4).validate()
