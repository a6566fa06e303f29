"""`configure` and the user's own settings, in either order."""

import json
import pickle

import pytest
from configs import runner_of, small_ppo
from ray import cloudpickle, tune
from ray.rllib.algorithms import Algorithm
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.tune.search.variant_generator import generate_variants

from covey.callbacks import GameMetrics
from covey.envs import GameWrapper, make_game
from covey.policies.mapping import game_of_config
from covey.training import ImitationConfig, MCTSConfig, configure

ID = "Pursuit-v0"
NODES = {"grid7": 46, "grid15": 206}


class Mine(RLlibCallback):
    def on_train_result(self, *, result, **kwargs):
        result["mine"] = True


def by_number(agent, *args, **kwargs):
    return "first" if agent == "defender_0" else "rest"


def own_settings(config):
    config.environment(env_config={"scenario": "grid15"}).callbacks(Mine)
    config.multi_agent(policies={"first", "rest"}, policies_to_train=["rest"])
    config.evaluation(evaluation_config={"env_config": {"attacker": "adaptive"}})
    return config.multi_agent(policy_mapping_fn=by_number)


def as_in_a_trial(config):
    return PPOConfig().update_from_dict(cloudpickle.loads(cloudpickle.dumps(config.to_dict())))


def nodes_of(config, policy):
    return config.rl_module_spec.rl_module_specs[policy].model_config["graph"]["nodes"]


JOURNEYS = {
    "copy": lambda config: config.copy(),
    "pickle": lambda config: pickle.loads(pickle.dumps(config)),
    "trial": as_in_a_trial,
    "checkpoint": lambda config: PPOConfig.from_state(config.get_state()),
}


@pytest.mark.parametrize("journey", JOURNEYS.values(), ids=JOURNEYS)
@pytest.mark.parametrize("arrays", [False, True])
def test_both_sides_settings_hold_in_either_order(journey, arrays):
    before = journey(configure(own_settings(small_ppo()), ID, arrays=arrays, signals=2))
    after = own_settings(journey(configure(small_ppo(), ID, arrays=arrays, signals=2)))
    for config in (before, after):
        config.validate()
        assert nodes_of(config, "first") == nodes_of(config, "rest") == NODES["grid15"]
        assert game_of_config(config).options.signals == 2
        assert set(config.policies) == {"first", "rest"} and config.policies_to_train == ["rest"]
        assert config.policy_mapping_fn is by_number
        assert config.callbacks_class.count(Mine) == config.callbacks_class.count(GameMetrics) == 1
        evaluated = game_of_config(config.get_evaluation_config_object()).options
        assert (evaluated.attacker, evaluated.signals) == ("adaptive", 2)


def test_later_settings_train_and_come_back_from_a_checkpoint(build, tmp_path):
    first = build(own_settings(configure(small_ppo(), ID, arrays=True)))
    restored = Algorithm.from_checkpoint(first.save_to_path(tmp_path))
    result = restored.train()
    restored.stop()
    assert result["mine"] and "win_rate" in result["env_runners"]["game"]
    assert "total_loss" in result["learners"]["rest"]
    assert "total_loss" not in result["learners"].get("first", {})


def test_half_of_the_multi_agent_settings_is_completed():
    shared = configure(small_ppo().multi_agent(policies={"shared"}), ID)
    assert shared.policy_mapping_fn("defender_2", None) == "shared"
    mapped = configure(small_ppo().multi_agent(policy_mapping_fn=by_number), ID)
    assert set(mapped.policies) == {"first", "rest"}


def test_a_change_to_the_modules_that_configure_chose_holds():
    spec = (config := configure(small_ppo(), ID)).rl_module_spec
    spec.rl_module_specs["defenders"].model_config["fcnet_hiddens"] = [5]
    config.rl_module(rl_module_spec=spec).validate()
    assert config.rl_module_spec.rl_module_specs["defenders"].model_config["fcnet_hiddens"] == [5]


def test_a_search_space_over_options_gives_each_trial_its_own_network():
    config = configure(small_ppo(), ID)
    config.environment(env_config={"scenario": tune.grid_search(["grid7", "grid15"])})
    trials = [PPOConfig().update_from_dict(v) for _, v in generate_variants(config.to_dict())]
    for trial in trials:
        trial.validate()
    assert [nodes_of(trial, "defenders") for trial in trials] == list(NODES.values())


def test_files_named_later_travel_as_data(tmp_path):
    scenario = {"edges": [[0, 1], [1, 2], [2, 3]], "exits": [3], "horizon": 4}
    scenario |= {"attacker_start": 0, "defender_starts": [2]}
    (file := tmp_path / "line.json").write_text(json.dumps(scenario))
    config = configure(small_ppo(), ID).environment(env_config={"scenario": str(file)})
    config.evaluation(evaluation_config={"env_config": {"scenario": str(file)}})
    file.unlink()
    for own in (trial := as_in_a_trial(config), trial.get_evaluation_config_object()):
        assert len(game_of_config(own).agents) == 1


def test_a_second_call_replaces_only_what_the_first_gave():
    config = small_ppo(worlds=1).callbacks(Mine).environment(env_config={"signals": 2})
    configure(config, ID, arrays=True, attacker=None)
    assert config.num_envs_per_env_runner == 16
    configure(config, ID, scenario="grid15")
    assert set(config.policies) == set(config.rl_module_spec.rl_module_specs) == {"defenders"}
    assert config.env_config["signals"] == 2 and config.callbacks_class.count(Mine) == 1
    assert config.num_envs_per_env_runner == 1
    assert not config.env_runner_cls.one_env


def test_the_number_of_worlds_follows_later_settings_until_the_user_chooses_it():
    config = configure(PPOConfig().env_runners(num_env_runners=0), ID, arrays=True)
    config.multi_agent(count_steps_by="agent_steps").validate()
    assert config.num_envs_per_env_runner == 4000 // (8 * 4)
    config.env_runners(num_envs_per_env_runner=125).training(train_batch_size=1000).validate()
    assert config.num_envs_per_env_runner == 125


def test_the_same_value_on_both_sides_is_no_conflict():
    config = small_ppo().environment(f"covey.envs:covey/{ID}", env_config={"scenario": "grid15"})
    scenario = make_game(ID, scenario="grid15").options.scenario
    assert nodes_of(configure(config, ID, scenario=scenario), "defenders") == NODES["grid15"]


CONFLICTS = {
    "has scenario='grid15', but": lambda c: c.environment(env_config={"scenario": "grid15"}),
    "has game='Flatland-v0', but": lambda c: c.environment("Flatland-v0"),
    "has masks=False, but": lambda c: c.environment(env_config={"masks": False}),
    "did you mean 'scenario'": lambda c: c.environment(env_config={"senario": "grid15"}),
    "give a policy_mapping_fn that": lambda c: c.multi_agent(policies={"a", "b"}),
    "spaces differ|no one network": lambda c: c.multi_agent(policies={"shared"}),
    "derive from ArrayEnvRunner": lambda c: c.env_runners(env_runner_cls=MultiAgentEnvRunner),
}


@pytest.mark.parametrize("message", CONFLICTS)
def test_a_true_conflict_is_refused(message):
    config = CONFLICTS[message](small_ppo())
    with pytest.raises(ValueError, match=message):
        configure(config, ID, arrays=True, masks=True, scenario="grid7", attacker=None)


def test_a_later_conflict_is_refused():
    with pytest.raises(ValueError, match="give that to configure"):
        configure(small_ppo(), ID).environment("CartPole-v1")
    config = configure(small_ppo(), ID)
    config.evaluation(evaluation_config={"env_config": {"scenario": "grid15"}})
    with pytest.raises(ValueError, match="cannot read the observations of evaluation_config"):
        config.get_evaluation_config_object().validate()
    with pytest.raises(ValueError, match="is for PPO"):
        configure(DQNConfig(), ID, arrays=True)


@pytest.mark.parametrize("kind", [APPOConfig, MCTSConfig])
def test_other_algorithms_keep_the_metrics_too(kind):
    settings = cloudpickle.loads(cloudpickle.dumps(configure(kind(), ID).to_dict()))
    config = kind().update_from_dict(settings).callbacks(Mine)
    assert isinstance(config, kind) and {Mine, GameMetrics} <= set(config.callbacks_class)


def test_a_subclass_of_the_algorithm_keeps_its_own_config_class():
    class OwnConfig(PPOConfig):
        def __init__(self):
            super().__init__(algo_class=Own)

    class Own(PPO):
        get_default_config = OwnConfig

    config = OwnConfig().update_from_dict(configure(small_ppo(), ID).to_dict())
    config.validate()
    assert isinstance(config, OwnConfig) and GameMetrics in config.callbacks(Mine).callbacks_class


@pytest.mark.parametrize("kind", [MCTSConfig, ImitationConfig])
def test_either_name_for_the_batch_size_is_taken(kind):
    assert kind().training(train_batch_size=48).total_train_batch_size == 48
    assert kind().training(train_batch_size_per_learner=48).total_train_batch_size == 48


@pytest.mark.parametrize("arrays", [False, True])
def test_wrappers_in_the_config_reach_the_runner(ray_running, arrays):
    class Fined(GameWrapper):
        def rewards(self, state, rewards):
            return 0 * rewards - 1

    config = configure(small_ppo().environment(env_config={"wrappers": [Fined]}), ID, arrays=arrays)
    (runner := runner_of(config)).sample(num_episodes=4)
    results = runner.metrics.peek_results(runner.get_metrics())
    assert results["episode_return_mean"] == -4 * results["episode_len_mean"]
