import pytest
from configs import small_mcts, small_ppo
from hypothesis import given
from hypothesis import strategies as st

from covey.training import PairedSeedRunner, configure
from covey.training.runs.hardware import Hardware, check_needs, fill, usage


def needs(config):
    return config.algo_class.default_resource_request(config.to_dict()).required_resources


def ppo(worlds=48):
    config = small_ppo(worlds, train_batch_size_per_learner=768, minibatch_size=48)
    return configure(config.env_runners(env_runner_cls=PairedSeedRunner), "Pursuit-v0", arrays=True)


@given(st.integers(1, 200), st.integers(0, 3), st.integers(1, 12), st.integers(0, 8), st.booleans())
def test_filled_trials_fit_the_machine_side_by_side(cpus, gpus, seeds, runners, searches):
    config, machine = (
        configure(small_mcts(), "Pursuit-v0") if searches else ppo(),
        Hardware(cpus, gpus, cpus),
    )
    fill(config, machine.share(seeds), runners)
    wanted = needs(config)
    check_needs({name: min(seeds, cpus) * own for name, own in wanted.items()}, machine)
    assert bool(wanted.get("GPU")) == bool(gpus)
    if not searches:  # each world keeps its steps in a batch, and a batch its minibatches
        worlds = config.num_envs_per_env_runner * max(config.num_env_runners, 1)
        assert config.total_train_batch_size == 16 * worlds == 16 * config.minibatch_size


@pytest.mark.parametrize(
    ("machine", "runners", "expected", "said"),
    [
        ((1, 0), 3, (0, 48, "auto", False), "using 1 of 1 CPUs and no GPU"),
        ((2, 0), 3, (2, 24, "auto", True), "using 2 of 2 CPUs and no GPU"),
        ((2, 0), 0, (0, 48, 2, False), "using 2 of 2 CPUs and no GPU"),
        ((16, 0), 3, (3, 16, 8, True), "using 11 of 16 CPUs and no GPU"),
        ((4, 1), 0, (3, 16, "auto", True), "using 4 of 4 CPUs and 1 of 1 GPUs"),
    ],
)
def test_what_a_machine_is_given(machine, runners, expected, said):
    fill(config := ppo(), hardware := Hardware(*machine, machine[0]), runners)
    names = "num_env_runners num_envs_per_env_runner num_cpus_per_learner sample_while_learning"
    assert tuple(getattr(config, name) for name in names.split()) == expected
    assert usage(needs(config), hardware, 1) == said


def test_runners_that_the_user_chose_stay():
    fill(config := ppo().env_runners(num_env_runners=5), Hardware(16, 0, 16), 3)
    assert (config.num_env_runners, config.num_envs_per_env_runner) == (5, 48)


def test_rllibs_own_runner_is_not_filled():
    with pytest.raises(ValueError, match="arrays=True"):
        fill(configure(small_ppo(), "Pursuit-v0"), Hardware(2, 0, 2), 3)


@pytest.mark.parametrize("flag", ["--cpus=100000", "--gpus=1000", "--cpus=0", "--gpus=-1"])
def test_hardware_that_is_not_there_is_refused_in_one_line(call, tmp_path, flag):
    status, _, errors = call("train", "pursuit_ppo", flag, "--out=run")
    assert status == 2 and flag[:6] in errors.splitlines()[-1] and not (tmp_path / "run").exists()
