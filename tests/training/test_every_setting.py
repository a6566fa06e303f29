"""Each public field of RLlib's config is honoured, refused, or listed here as having no meaning."""

import sys

import gymnasium
import numpy as np
import pytest
from configs import small_mcts, small_ppo
from ray._common.deprecation import DEPRECATED_VALUE
from ray.rllib.algorithms import AlgorithmConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule

from covey.training import ImitationConfig, configure


def words(*texts):
    return " ".join(texts).split()


#: The fields that Ray 2.61 has and this one lacks.
LACKING = set(
    words("""
        custom_resources_for_main_process custom_resources_per_learner never_skip_update
        env_runner_state_server_max_concurrency evaluation_error_after_n_consecutive_skips
        evaluation_unhealthy_workers_timeout_s use_env_runner_state_server""")
).difference(vars(AlgorithmConfig()))
HALITE = {"size": 5, "episode_steps": 8, "players": 2}
CONFIGS = {
    "arrays": lambda: configure(small_ppo(), "Pursuit-v0", arrays=True),
    "search": lambda: configure(small_mcts(), "Pursuit-v0"),
    "imitation": lambda: configure(ImitationConfig(), "Halite-v0", **HALITE),
}

#: With a value for each that must be refused, in a message that names the field.
REFUSED = {
    **dict.fromkeys(
        words("""
            checkpoint_trainable_policies_only clip_rewards compress_observations
            export_native_model_files fake_sampler never_skip_update remote_worker_envs
            render_env restart_failed_sub_environments torch_compile_worker"""),
        True,
    ),
    **dict.fromkeys(
        words("""
            num_aggregator_actors_per_learner num_gpus num_gpus_per_env_runner
            num_offline_eval_runners offline_evaluation_interval"""),
        1,
    ),
    **{f"callbacks_on_episode_{hook}": print for hook in ("created", "start", "step", "end")},
    **{
        f"add_default_connectors_to_{pipeline}_pipeline": False
        for pipeline in ("env_to_module", "module_to_env", "learner")
    },
    "action_mask_key": "legal",
    "action_space": gymnasium.spaces.Discrete(2),
    "observation_space": gymnasium.spaces.Discrete(2),
    "enable_env_runner_and_connector_v2": False,
    "enable_rl_module_and_learner": False,
    "exploration_config": {"type": "EpsilonGreedy"},
    "framework_str": "tf2",
    "gym_env_vectorize_mode": "async",
    "input_": "dataset",
    "model": AlgorithmConfig().model | {"fcnet_hiddens": [8]},
    "observation_filter": "MeanStdFilter",
    "observation_fn": print,
    "off_policy_estimation_methods": {"is": {"type": "is"}},
    "optimizer": {"eps": 1e-3},
    "output": "episodes",
    "torch_ddp_kwargs": {"find_unused_parameters": True},
}
REFUSED_BY = {
    "arrays": {"lr_schedule": [[0, 1.0]], "entropy_coeff_schedule": [[0, 1.0]], "use_gae": False},
    "search": {
        "algorithm_config_overrides_per_module": {"mcts": {"gamma": 0.5}},
        "create_local_env_runner": False,
        "minibatch_size": 8,
        "num_epochs": 2,
        "num_learners": 2,
        "policies": {"other"},
        "policy_mapping_fn": lambda *_: "other",
    },
}
#: Where the message has other words for the field.
CALLED = {
    "enable_env_runner_and_connector_v2": "API stack",
    "enable_rl_module_and_learner": "API stack",
    "framework_str": "tf|TensorFlow",
    "policies": "one policy",
    "use_gae": "use_gae|value function",
}

#: With a value for each that must change the weights after an iteration.
LEARNING = {
    "batch_mode": "complete_episodes",
    "count_steps_by": "agent_steps",
    "explore": False,
    "gamma": 0.5,
    "grad_clip": 1e-9,
    "lr": 0.1,
    "num_envs_per_env_runner": 2,
    "min_sample_timesteps_per_iteration": 200,
    "seed": 1,
}
LEARNING_BY = {
    "arrays": {
        "algorithm_config_overrides_per_module": {"defenders": {"gamma": 0.5}},
        "clip_param": 1e-5,
        "entropy_coeff": 1.0,
        "kl_coeff": 1e4,
        "lambda_": 0.5,
        "minibatch_size": 32,
        "num_epochs": 1,
        "policies_to_train": [],
        "shuffle_batch_per_epoch": False,
        "use_critic": False,
        "vf_clip_param": 1e-3,
    },
    "search": {"rollout_fragment_length": 12},
}

#: They must be read while an algorithm is built, trains and evaluates.
READ = words("""
            algo_class broadcast_env_runner_states callbacks_class callbacks_on_algorithm_init
            callbacks_on_checkpoint_loaded callbacks_on_environment_created
            callbacks_on_evaluate_end callbacks_on_evaluate_start callbacks_on_sample_end
            callbacks_on_train_result create_local_env_runner custom_evaluation_function
            custom_resources_for_main_process custom_resources_per_env_runner
            disable_env_checking env env_config env_runner_cls evaluation_config
            evaluation_duration evaluation_duration_unit evaluation_interval
            evaluation_num_env_runners evaluation_parallel_to_training grad_clip_by
            in_evaluation log_gradients log_level log_sys_usage
            metrics_num_episodes_for_smoothing min_time_s_per_iteration
            min_train_timesteps_per_iteration num_consecutive_env_runner_failures_tolerance
            num_cpus_for_main_process num_cpus_per_env_runner num_cpus_per_learner
            num_env_runners num_gpus_per_learner placement_strategy policies policies_to_train
            policy_mapping_fn rollout_fragment_length stats_cls_lookup torch_compile_learner
            max_requests_in_flight_per_env_runner ignore_env_runner_failures
            restart_failed_env_runners max_num_env_runner_restarts
            validate_env_runners_after_construction""")
READ_BY = {"arrays": ["kl_target", "num_learners", "use_kl_loss", "vf_loss_coeff"], "search": []}

#: RLlib's or covey's own code reads them, but only in the case given.
CONDITIONAL = {
    "with remote runners": """
        callbacks_on_env_runners_recreated create_env_on_local_worker merge_env_runner_states
        env_runner_health_probe_timeout_s env_runner_restore_timeout_s sample_timeout_s
        evaluation_auto_duration_max_env_steps_per_sample evaluation_sample_timeout_s
        evaluation_auto_duration_min_env_steps_per_sample evaluation_unhealthy_workers_timeout_s
        evaluation_error_after_n_consecutive_skips""",
    "with a remote learner": "custom_resources_per_learner max_requests_in_flight_per_learner",
    "with a GPU": "local_gpu_idx",
    "when the learner is compiled": """
        torch_compile_learner_dynamo_backend torch_compile_learner_dynamo_mode
        torch_compile_learner_what_to_compile""",
    "when a gradient is not finite": "torch_skip_nan_gradients",
    "for continuous actions": "normalize_actions",
    "with no train_batch_size_per_learner": "train_batch_size",
    "in a learner of the user's": "learner_config_dict",
}

NO_MEANING = {
    "RLlib's old API stack alone reads them": """
        delay_between_env_runner_restarts_s eager_max_retraces eager_tracing
        enable_tf1_exec_eagerly extra_python_environs_for_driver extra_python_environs_for_worker
        keep_per_episode_custom_metrics local_tf_session_args metrics_episode_collection_timeout_s
        policy_map_capacity policy_states_are_swappable preprocessor_pref replay_sequence_length
        sample_collector sampler_perf_stats_ema_coef sync_filters_on_rollout_workers_timeout_s
        tf_session_args update_worker_filter_stats use_worker_filter_stats""",
    "they refine offline data, which is refused": """
        actions_in_input_normalized broadcast_offline_eval_runner_states
        callbacks_on_evaluate_offline_end callbacks_on_evaluate_offline_start
        callbacks_on_offline_eval_runners_recreated custom_resources_per_offline_eval_runner
        dataset_num_iters_per_eval_runner dataset_num_iters_per_learner ignore_final_observation
        ignore_offline_eval_runner_failures input_compress_columns input_config input_filesystem
        input_filesystem_kwargs input_read_batch_size input_read_episodes input_read_method
        input_read_method_kwargs input_read_sample_batches input_read_schema input_spaces_jsonable
        iter_batches_kwargs map_batches_kwargs materialize_data materialize_mapped_data
        max_num_offline_eval_runner_restarts max_requests_in_flight_per_offline_eval_runner
        num_cpus_per_offline_eval_runner num_gpus_per_offline_eval_runner offline_data_class
        offline_eval_batch_size_per_runner offline_eval_rl_module_inference_only
        offline_eval_runner_class offline_eval_runner_health_probe_timeout_s
        offline_eval_runner_restore_timeout_s offline_evaluation_duration
        offline_evaluation_parallel_to_training offline_evaluation_timeout_s
        offline_evaluation_type offline_loss_for_module_fn offline_sampling
        ope_split_batch_by_episode output_compress_columns output_config output_filesystem
        output_filesystem_kwargs output_max_file_size output_max_rows_per_file
        output_write_episodes output_write_method output_write_method_kwargs
        output_write_remaining_data postprocess_inputs prelearner_buffer_class
        prelearner_buffer_kwargs prelearner_class prelearner_module_synch_period
        prelearner_use_recorded_module_states restart_failed_offline_eval_runners
        shuffle_buffer_size validate_offline_eval_runners_after_construction""",
    "they refine another setting that is refused": """
        max_requests_in_flight_per_aggregator_actor remote_env_batch_wait_ms
        torch_compile_worker_dynamo_backend torch_compile_worker_dynamo_mode""",
    "they are for IMPALA": "use_env_runner_state_server env_runner_state_server_max_concurrency",
    "there are no episode objects": "episode_lookback_horizon episodes_to_numpy",
    "an action is always in range": "clip_actions",
    "an evaluation always starts afresh": "evaluation_force_reset_envs_before_iteration",
}
NO_MEANING_BY = {"arrays": [], "search": ["shuffle_batch_per_epoch"]}  # minibatches are drawn


@pytest.mark.parametrize(("path", "stock"), [("arrays", PPOConfig), ("search", AlgorithmConfig)])
def test_every_field_is_accounted_for(path, stock):
    fields = {n for n, v in vars(stock()).items() if n[0] != "_" and v != DEPRECATED_VALUE}
    listed = {
        *REFUSED,
        *LEARNING,
        *READ,
        *words(*CONDITIONAL.values()),
        *words(*NO_MEANING.values()),
    }
    listed |= {*REFUSED_BY[path], *LEARNING_BY[path], *READ_BY[path], *NO_MEANING_BY[path]}
    assert sorted(fields ^ (listed - LACKING)) == []


@pytest.mark.parametrize("path", CONFIGS)
def test_each_refused_field_is_named_before_any_work(path):
    usual, taken = CONFIGS[path](), {}
    for field, value in (REFUSED | REFUSED_BY.get(path, {})).items():
        if field in LACKING:
            continue
        setattr(config := usual.copy(), field, value)
        try:
            with pytest.raises(
                ValueError, match=CALLED.get(field, field.removeprefix("callbacks_"))
            ):
                config.validate()
        except BaseException as error:
            taken[field] = repr(error)
    assert not taken


@pytest.mark.parametrize("path", CONFIGS)
def test_the_settings_that_have_no_public_field_are_refused_too(path):
    changes = {
        "env_to_module_connector": lambda c: c.env_runners(env_to_module_connector=lambda *_: []),
        "module_to_env_connector": lambda c: c.env_runners(module_to_env_connector=lambda *_: []),
        "learner_connector": lambda c: c.learners(learner_connector=lambda *_: []),
        "keep one of them": lambda c: c.training(
            train_batch_size=300, train_batch_size_per_learner=200
        ),
    }
    if path == "search":
        changes["needs an MCTSModule"] = lambda c: c.rl_module(
            rl_module_spec=RLModuleSpec(TorchRLModule)
        )
    for message, change in changes.items():
        with pytest.raises(ValueError, match=message):
            change(CONFIGS[path]()).validate()


@pytest.mark.slow
@pytest.mark.parametrize("path", LEARNING_BY)
def test_each_field_of_learning_changes_what_is_learned(ray_running, path):
    usual = CONFIGS[path]()

    def learned(**changes):
        algorithm = usual.copy().update_from_dict(changes).build_algo()
        algorithm.train()
        (weights,) = algorithm.learner_group.get_weights().values()
        algorithm.stop()
        return np.concatenate([array.ravel() for array in weights.values()]).tobytes()

    baseline = learned()
    assert learned() == baseline
    changes = LEARNING | LEARNING_BY[path]
    assert [
        field for field, value in changes.items() if learned(**{field: value}) == baseline
    ] == []


@pytest.mark.parametrize("path", READ_BY)
def test_each_other_honoured_field_is_read_by_a_run(build, monkeypatch, tmp_path, path):
    config = CONFIGS[path]().evaluation(evaluation_interval=1, evaluation_duration=2)
    read = set()

    def spy(config, name):
        code = sys._getframe(1).f_code
        if "validate" not in code.co_name and not code.co_filename.endswith("settings.py"):
            read.add(name)
        return object.__getattribute__(config, name)

    monkeypatch.setattr(AlgorithmConfig, "__getattribute__", spy, raising=False)
    config.algo_class.default_resource_request(config.to_dict())
    (algorithm := build(config.training(grad_clip=1.0))).train()
    algorithm.restore(algorithm.save(tmp_path))
    assert sorted({*READ, *READ_BY[path]} - read - LACKING) == []
