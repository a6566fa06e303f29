"""A restored Learner has its own config's settings and the checkpoint's adaptive state."""

import functools
import pickle

import numpy as np
import pytest
import torch
from configs import runner_of, small_mcts, small_ppo

from covey.training import ImitationConfig, configure

STEPS = "num_env_steps_sampled_lifetime"
CONFIGS = {
    "arrays": lambda: configure(small_ppo(), "Pursuit-v0", arrays=True),
    "episodes": lambda: configure(small_ppo(), "Pursuit-v0"),
    "search": lambda: configure(small_mcts(), "Pursuit-v0"),
    "imitation": lambda: configure(
        ImitationConfig().rl_module(model_config={"board": {"channels": 4}}),
        "Halite-v0",
        masks=True,
        size=7,
        episode_steps=8,
    ),
}


def learner_of(config, state=None):
    learner = config.build_learner(spaces=runner_of(config).get_spaces())
    if state:
        learner.set_state(pickle.loads(pickle.dumps(state)))
    return learner


def rate(learner):
    return float(learner.get_optimizer("defenders").param_groups[0]["lr"])


@functools.cache
def episodes():
    return pickle.dumps(runner_of(CONFIGS["arrays"]()).sample())


def update(learner, steps=0):
    torch.manual_seed(0)
    learner.update(episodes=pickle.loads(episodes()), timesteps={STEPS: steps}, minibatch_size=64)
    return learner


@pytest.mark.parametrize("kind", CONFIGS)
def test_the_first_iteration_after_a_restore_has_the_new_rate(build, tmp_path, kind):
    first = build(CONFIGS[kind]().training(lr=0.01))
    results = [first.train()["learners"] for _ in range(2)]
    second = build(CONFIGS[kind]().training(lr=1e-30))
    second.restore_from_path(first.save_to_path(tmp_path))
    results.append(second.train()["learners"])
    (policy,) = first.learner_group.get_weights()
    assert results[2][policy]["default_optimizer_learning_rate"] == pytest.approx(1e-30, abs=0)
    for name, before in first.learner_group.get_weights()[policy].items():
        np.testing.assert_allclose(
            second.learner_group.get_weights()[policy][name], before, rtol=0, atol=1e-20
        )
    if kind in ("arrays", "episodes"):  # a policy that stands still halves it
        halved = results[1][policy]["curr_kl_coeff"] / 2
        assert results[2][policy]["curr_kl_coeff"] == pytest.approx(halved) != 0.1


def scheduled(**changes):
    schedules = {"lr": [[0, 0.01], [1000, 0.001]], "entropy_coeff": [[0, 0.5], [1000, 0]]}
    return CONFIGS["arrays"]().training(**schedules | {"kl_target": 1e-9} | changes)


def test_a_restored_learner_goes_on_as_an_unbroken_one():
    unbroken = update(update(learner_of(scheduled()), 250), 500)
    restored = learner_of(scheduled(), unbroken.get_state())
    weights = [update(own, 750).module.get_state() for own in (unbroken, restored)]
    np.testing.assert_equal(*weights)


def test_new_schedules_start_where_the_run_stands_and_a_new_kl_coeff_holds():
    state = update(learner_of(scheduled()), 500).get_state()
    new = {"lr": [[0, 0.4], [1000, 0.2]], "entropy_coeff": [[0, 0.2], [1000, 0]]}
    for kl_coeff, expected in (0.2, 0.3), (0.7, 0.7):
        learner = learner_of(scheduled(**new, kl_coeff=kl_coeff), state)
        entropy = learner.entropy_coeff_schedulers_per_module["defenders"].get_current_value()
        found = rate(learner), entropy, learner.curr_kl_coeffs_per_module["defenders"]
        assert [*map(float, found)] == pytest.approx([0.3, 0.1, expected])

    del state["schedule_steps"], state["kl_coeffs"]  # as earlier releases wrote it
    learner = learner_of(scheduled(**new), state)
    learner.before_gradient_based_update(timesteps={STEPS: 750})
    assert rate(learner) == pytest.approx(0.25)


def test_a_new_rate_gets_the_decay_of_torchs_scheduler():
    def halving(lr):
        kind = functools.partial(torch.optim.lr_scheduler.ExponentialLR, gamma=0.5)
        return CONFIGS["arrays"]().training(lr=lr).experimental(_torch_lr_scheduler_classes=[kind])

    learner = learner_of(halving(0.08), update(learner_of(halving(0.01))).get_state())
    assert (rate(learner), rate(update(learner))) == pytest.approx((0.04, 0.02))


def test_moments_are_restored_in_the_layout_of_their_weights():
    def stepped(learner):
        torch.manual_seed(0)
        for weight in learner.module["players"].parameters():
            weight.grad = torch.empty_like(weight).copy_(torch.randn(weight.shape))
        learner.get_optimizer("players").step()
        return learner

    unbroken, restored = (learner_of(CONFIGS["imitation"]()) for _ in range(2))
    for learner in unbroken, restored:
        learner.module["players"].to(memory_format=torch.channels_last)
    assert not all(own.is_contiguous() for own in restored.module["players"].parameters())
    restored.set_state(pickle.loads(pickle.dumps(stepped(unbroken).get_state())))
    np.testing.assert_equal(*(stepped(own).module.get_state() for own in (unbroken, restored)))
