"""The lean update against RLlib's own, several Learners against one, and sampling ahead."""

import copy
import ipaddress
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import ray
import torch
import tree
from configs import runner_of
from configs import small_ppo as ppo
from learners import real, shake, train_batches
from ray import tune
from ray.rllib.algorithms import Algorithm
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchCategorical
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch

from covey.core import ray_compat
from covey.training import configure
from covey.training.algorithms.ppo.fused_loss import fused_loss
from covey.training.algorithms.ppo.learner import ArrayPPOLearner
from covey.training.algorithms.ppo.loss import LOGITS, VALUES, Coefficients, torch_loss
from covey.training.learning.batches import Batch
from covey.training.learning.minibatches import plan_minibatches
from covey.training.learning.rows import Rows

BRISK = {"lr": 0.01, "entropy_coeff": 0.05, "clip_param": 0.1, "vf_clip_param": 0.5}
IN_ORDER = {"num_epochs": 1, "minibatch_size": 50}
AGE = "diff_num_grad_updates_vs_sampler_policy"


def pursuit(config, **options):
    return configure(config, "Pursuit-v0", arrays=True, attacker=None, **options)


def steadying():
    """At Adam's usual eps, a gradient's size would not count, and its rounding near 0 would."""

    def steady(learner):  # a local function travels to a remote Learner by value
        for policy in learner.module.keys():  # noqa: SIM118
            learner.get_optimizer(policy).param_groups[0]["eps"] = 1e-3
        torch.manual_seed(5)

    return steady


def learners_of(config, runner, *kinds):
    spec = config.get_multi_rl_module_spec(spaces=runner.get_spaces())
    learners = [kind(config=config, module_spec=spec) for kind in kinds]
    for learner in learners:
        learner.build()
        learner.module.set_state(runner.module.get_state())
        steadying()(learner)
    return learners


def figures(result):
    flat = tree.flatten_with_path(result)
    return {path: float(stats.peek()) for path, stats in flat if "learner_connector" not in path}


def assert_close(found, expected, atol=2e-5):
    tree.map_structure(
        lambda a, b: np.testing.assert_allclose(a, b, atol=atol, rtol=1e-3), found, expected
    )


@pytest.mark.parametrize(
    "clipping",
    [{}, *({"grad_clip": 0.02, "grad_clip_by": by} for by in ("global_norm", "norm", "value"))],
)
def test_an_update_and_its_results_are_those_of_rllibs_learner(clipping):
    runner = runner_of(config := pursuit(ppo(**BRISK, **clipping)))
    rllibs = type("Stock", (ray_compat.OptimizerHook, PPOTorchLearner), {})
    ours, stock = learners_of(config, runner, ArrayPPOLearner, rllibs)
    for _ in range(2):
        rollouts = runner.sample()
        batches = {p: SampleBatch(own.select()) for p, own in ours.make_batches(rollouts).items()}
        expected = stock.update(batch=MultiAgentBatch(batches, 128), **IN_ORDER)
        assert_close(figures(ours.update(episodes=rollouts, **IN_ORDER)), figures(expected), 1e-4)
        assert_close(ours.module.get_state(), stock.module.get_state(), 1e-4)
        # Each goes on from the other's optimizer, as after a restore.
        states = [copy.deepcopy(own.get_state("optimizer")) for own in (ours, stock)]
        ours.set_state(states[1]), stock.set_state(states[0])


def test_a_subclass_has_its_hooks_called_in_order_and_learns_the_same():
    hooks = """before_gradient_based_update compute_losses compute_loss_for_module compute_gradients
        postprocess_gradients postprocess_gradients_for_module apply_gradients
        after_gradient_based_update""".split()  # noqa: SIM905
    calls = []

    def noting(hook):
        def method(self, *arguments, **named):
            calls.append(hook)
            if hook == "compute_loss_for_module":
                assert len(named["batch"]) == 50
            return getattr(ArrayPPOLearner, hook)(self, *arguments, **named)

        return method

    runner = runner_of(config := pursuit(ppo(**BRISK, grad_clip=0.02)))
    kinds = [
        type("Own", (ArrayPPOLearner,), {hook: noting(hook) for hook in own})
        for own in ([], hooks, *([hook] for hook in hooks[3:7]))
    ]
    plain, *others = learners_of(config, runner, *kinds)
    plain.update(episodes=(rollouts := runner.sample()), **IN_ORDER)
    for learner, expected in zip(others, [hooks, *([hook] for hook in hooks[3:7])], strict=True):
        calls.clear()
        learner.update(episodes=rollouts, **IN_ORDER)
        assert [*dict.fromkeys(calls)] == expected
        assert_close(learner.module.get_state(), plain.module.get_state(), 1e-4)


def test_a_gradient_that_is_not_finite_spoils_no_weight():
    runner = runner_of(config := pursuit(ppo(**BRISK)))
    (learner,) = learners_of(config, runner, ArrayPPOLearner)
    weight = learner.module["defenders"].actor.head.weight
    weight.register_hook(lambda gradient: gradient * torch.nan)
    before = weight.detach().clone()
    learner.update(episodes=runner.sample(), **IN_ORDER)
    assert torch.equal(weight, before)
    assert all(np.isfinite(own).all() for own in tree.flatten(learner.module.get_state()))


@pytest.mark.parametrize("steps", [0, 300])
@pytest.mark.parametrize("kl", [False, True])
def test_the_compiled_loss_is_torchs(steps, kl):
    torch.manual_seed(0)
    old, illegal = torch.randn(steps, 5) * 3, torch.rand(steps, 5) < 0.3
    logits = (old + torch.randn(steps, 5) / 2).masked_fill(illegal, -1e9).requires_grad_()
    old, values = old.masked_fill(illegal, -1e9), torch.randn(20, requires_grad=True)
    actions = (old + torch.rand(steps, 5)).argmax(1)
    choices = {
        Columns.ACTIONS: actions,
        Columns.ACTION_DIST_INPUTS: old,
        Columns.ACTION_LOGP: old.log_softmax(1).gather(1, actions[:, None])[:, 0],
        Columns.ADVANTAGES: torch.randn(steps),
    }
    config = PPOConfig().training(use_kl_loss=kl, clip_param=0.2, vf_clip_param=1.0)
    critic = Rows({VALUES: values, Columns.VALUE_TARGETS: torch.randn(20)})
    arguments = Rows(choices | {LOGITS: logits}), critic, config, Coefficients(0.7, -0.1, 0.3, 0.5)
    found = []
    for loss in (fused_loss, torch_loss):
        total, terms = loss(*arguments)
        gradients = torch.autograd.grad(3 * total, [logits, values])
        found.append([total.item(), *map(float, terms), *(own.numpy() for own in gradients)])
    assert_close(*found, atol=1e-6)


@pytest.mark.parametrize("learners", [2, 3, 7])
def test_the_learners_shares_add_up_to_the_minibatch(learners):
    """Five sequences of unequal lengths in each."""
    torch.manual_seed(0)
    batch = Batch({}, torch.arange(44).view(11, 4), lengths := torch.randint(1, 5, (11,)))

    def plan(*place):
        return plan_minibatches({"p": batch}, 20, 2, 1, *place)

    parts = [plan(rank, learners) for rank in range(learners)]
    assert len(plan()) == 5
    for whole, *shares in ([each["p"] for each in own] for own in zip(plan(), *parts, strict=True)):
        shares = [share for share in shares if share.weight]
        assert torch.equal(torch.cat([share.items for share in shares]), whole.items)
        for share in shares:
            assert share.weight == pytest.approx(lengths[share.items].sum() / whole.steps)


def test_what_cannot_sample_ahead_or_share_a_batch_is_refused():
    ahead = {"sample_while_learning": True}
    with pytest.raises(ValueError, match="PPO with arrays=True"):
        configure(ppo(runners=1), "Pursuit-v0", **ahead)
    with pytest.raises(ValueError, match="PPO with arrays=True"):
        configure(ppo(runners=1), "Pursuit-v0").update_from_dict(ahead).validate()
    with pytest.raises(ValueError, match="set num_env_runners"):
        pursuit(ppo(), **ahead).validate()
    with pytest.raises(ValueError, match="torch_compile_learner"):
        pursuit(ppo().learners(num_learners=2).framework(torch_compile_learner=True))


@pytest.mark.parametrize("case", ["two policies", "choices", "continuous"])
def test_an_older_batch_is_weighed_and_clipped_around_the_learners_policy(case):
    runner = runner_of(config := CASES[case]())
    rollouts, (ahead := config.copy()).sample_while_learning = runner.sample(), True
    plain, decoupled = (learners_of(own, runner, ArrayPPOLearner)[0] for own in (config, ahead))
    for learner in (plain, decoupled):
        for module in learner.module.values():
            shake(module)
    expected, found = (train_batches(learner, rollouts) for learner in (plain, decoupled))
    for policy, batch in expected.items():
        module = plain.module[policy]
        logits = real(batch, module.forward_train(batch)[Columns.ACTION_DIST_INPUTS]).detach()
        kind = module.get_train_action_dist_cls() if case == "continuous" else TorchCategorical
        logp = kind.from_logits(logits).logp(real(batch, batch[Columns.ACTIONS]))
        ratio = (logp - real(batch, batch[Columns.ACTION_LOGP])).exp()
        gains = real(batch, batch[Columns.ADVANTAGES]) * ratio.clamp(max=2)
        assert (ratio - 1).abs().max() > 0.1
        for name, wanted in ((Columns.ACTION_LOGP, logp), (Columns.ADVANTAGES, gains)):
            assert_close(real(batch, found[policy][name]).numpy(), wanted.numpy(), 1e-3)


def with_learners(config, count):
    return config.copy().learners(num_learners=count, num_cpus_per_learner=0.25)


def halite(config, **options):
    small = {"size": 7, "episode_steps": 30, "spawn_cost": 200, "players": 2}
    return configure(config, "Halite-v0", arrays=True, reward_scale=1e-3, **small, **options)


CASES = {
    "two policies": lambda: pursuit(ppo(**BRISK, grad_clip=0.1)),
    "choices": lambda: halite(ppo(**BRISK), observation="choices"),
    "no critic": lambda: pursuit(ppo(**BRISK, use_critic=False)),
    "memory": lambda: pursuit(ppo(**BRISK).rl_module(model_config={"use_lstm": True})),
    "units": lambda: halite(ppo(**BRISK).rl_module(model_config={"board": {"channels": 4}})),
    "continuous": lambda: configure(ppo(**BRISK), "FlatlandMeta-v0", arrays=True),
}


@pytest.mark.parametrize("case", ["two policies", "units"])
def test_two_learners_in_threads_give_the_update_that_one_gives(monkeypatch, case):
    """The threads stand in for torch's process group, which takes long to start."""
    own, posted, barrier = threading.local(), [None, None], threading.Barrier(2, timeout=60)

    def exchange(value):
        posted[own.rank] = copy.deepcopy(value)
        barrier.wait()
        found = list(posted)
        barrier.wait()
        return found

    for name, stand_in in {
        "get_rank": lambda: own.rank,
        "get_world_size": lambda: 2,
        "broadcast": lambda tensor, source: tensor.copy_(exchange(tensor)[source]),
        "all_reduce": lambda tensor: tensor.copy_(sum(exchange(tensor))),
        "all_gather_object": lambda each, value: each.__setitem__(slice(2), exchange(value)),
    }.items():
        monkeypatch.setattr(torch.distributed, name, stand_in)
    runner = runner_of(config := CASES[case]().training(lr=1e-3))
    rollouts = runner.sample()

    def learn(rank, count=2):
        own.rank = rank
        (learner,) = learners_of(with_learners(config, count), runner, ArrayPPOLearner)
        learner.update(episodes=rollouts, num_epochs=2, minibatch_size=50 // count)
        return learner.module.get_state()

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(learn, range(2))
    np.testing.assert_equal(first, second)
    assert_close(first, learn(0, count=1), 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_two_learners_give_the_update_that_one_gives(build, tmp_path, case):
    config = CASES[case]().training(lr=1e-3)
    one, two = build(config), build(with_learners(config, 2))
    two.restore_from_path(one.save_to_path(tmp_path / "one"))
    rollouts = [one.env_runner.sample(num_timesteps=steps)[0] for steps in (92, 12)]
    if case == "two policies":  # the short rollout alone has the attacker
        del rollouts[0].tables["attacker"]
    results = []
    for algorithm, size in ((one, 50), (two, 25)):
        group = algorithm.learner_group
        group.foreach_learner(steadying())
        settings = {"num_epochs": 2, "minibatch_size": size, "shuffle_batch_per_epoch": True}
        algorithm.metrics.aggregate(group.update(episodes=rollouts, **settings), key="learners")
        results.append(algorithm.metrics.peek("learners"))
    weights = two.learner_group.foreach_learner(lambda learner: learner.module.get_state())
    first, second = (own.get() for own in weights)
    np.testing.assert_equal(first, second)
    assert_close(first, one.learner_group.get_weights(), 1e-4)
    names = "total_loss policy_loss entropy mean_kl_loss curr_kl_coeff num_module_steps_trained"
    for policy in first:
        assert_close(*([own[policy][name] for name in names.split()] for own in results), 1e-4)
    assert len({own["__all_modules__"]["num_env_steps_trained"] for own in results}) == 1

    assert two.train()["env_runners"]["num_env_steps_sampled"] >= 256
    one.restore_from_path(two.save_to_path(tmp_path / "two"))
    np.testing.assert_equal(one.learner_group.get_weights(), two.learner_group.get_weights())


@pytest.mark.slow
@pytest.mark.parametrize("arrays", [True, False])
def test_learners_start_alike_and_listen_on_loopback_only(build, arrays):
    def addresses(learner):
        import psutil  # Ray brings its own

        return [own.laddr.ip for own in psutil.Process().net_connections()]

    config = configure(ppo().debugging(seed=None), "Pursuit-v0", arrays=arrays)
    group = (algorithm := build(with_learners(config, 2))).learner_group
    algorithm.train()
    algorithm.add_module(
        "new",
        RLModuleSpec.from_module(algorithm.get_module("defenders")),
        new_agent_to_module_mapping_fn=lambda *_, **__: "new",
    )
    if arrays:
        assert "total_loss" in algorithm.train()["learners"]["new"]
    np.testing.assert_equal(
        *(own.get() for own in group.foreach_learner(lambda own: own.module.get_state()))
    )
    for found in group.foreach_learner(addresses):
        assert found.get()
        assert all(
            ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in found.get()
        )


def sampling_ahead(runners=2, **settings):
    config = ppo(runners=runners).env_runners(num_cpus_per_env_runner=0.25, **settings)
    return configure(
        config, "Pursuit-v0", arrays=True, attacker="adaptive", sample_while_learning=True
    )


@pytest.mark.slow
@pytest.mark.parametrize("fragment", ["auto", 8])
def test_samples_taken_ahead_are_one_update_old_and_counted_once(build, tmp_path, fragment):
    config = sampling_ahead(rollout_fragment_length=fragment)
    algorithm = build(config.evaluation(evaluation_interval=1, evaluation_duration=5))
    results = [algorithm.train() for _ in range(4)]

    def age(result):
        return result["learners"]["defenders"][AGE]

    assert [age(result) for result in results] == [1, 2, 2, 2]
    assert [r["env_runners"]["num_env_steps_sampled"] for r in results] == [128] * 4
    assert [r["num_env_steps_sampled_lifetime"] for r in results] == [128, 256, 384, 512]
    assert [r["evaluation"]["env_runners"]["num_episodes"] for r in results] == [5] * 4
    group = algorithm.env_runner_group
    records = group.foreach_env_runner(lambda runner: runner.game.experience.get_state())
    assert records[0] == records[1] == records[2]

    checkpoint = algorithm.save_to_path(tmp_path)
    algorithm.restore_from_path(checkpoint)
    after = [algorithm.train() for _ in range(2)]
    assert [age(result) for result in after] == [1, 2], "a restore drops the batch"
    assert after[0]["num_env_steps_sampled_lifetime"] == 640
    algorithm.stop()
    restored = Algorithm.from_checkpoint(checkpoint)
    try:
        assert [age(restored.train()) for _ in range(2)] == [1, 2]
    finally:
        restored.stop()


@pytest.mark.slow
def test_a_runner_that_dies_with_a_batch_in_hand_comes_back_with_the_weights(build):
    algorithm = build(sampling_ahead().fault_tolerance(delay_between_env_runner_restarts_s=0))
    group = algorithm.env_runner_group
    algorithm.train()
    ray.kill(group._worker_manager.actors()[1], no_restart=False)
    deadline = time.monotonic() + 120
    while not (group.num_remote_worker_restarts() and group.num_healthy_remote_workers() == 2):
        assert time.monotonic() < deadline
        assert algorithm.train()["env_runners"]["num_env_steps_sampled"] >= 128
        time.sleep(1)
    assert [algorithm.train() for _ in range(2)][-1]["learners"]["defenders"][AGE] == 2
    weights = copy.deepcopy(algorithm.learner_group.get_weights())
    algorithm.train()  # whose request takes them to the runners
    found = group.foreach_env_runner(lambda own: own.module.get_state(), local_env_runner=False)
    np.testing.assert_equal(found, [weights] * 2)


@pytest.mark.parametrize("learners", [0, pytest.param(2, marks=pytest.mark.slow)])
def test_tune_samples_ahead_and_stops_on_the_count(ray_running, tmp_path, learners):
    config = with_learners(sampling_ahead(1), learners).resources(num_cpus_for_main_process=0.25)
    stop = {"num_env_steps_sampled_lifetime": 384 * max(learners, 1)}
    (trial,) = tune.run("PPO", config=config, stop=stop, storage_path=tmp_path, verbose=0).trials
    assert trial.last_result["training_iteration"] == 3
    assert trial.last_result["learners"]["defenders"][AGE] == 2
