import time

import numpy as np
import pytest
import torch
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.training_data import TrainingData
from ray.rllib.policy.sample_batch import SampleBatch

from covey.envs import Worlds
from covey.training import configure
from covey.training.rollouts.buffer import ENDED, OPEN


def ppo(worlds=4, runners=0, **training):
    defaults = {"train_batch_size_per_learner": 128, "minibatch_size": 64, "num_epochs": 2}
    return (
        PPOConfig()
        .env_runners(num_env_runners=runners, num_envs_per_env_runner=worlds)
        .training(**defaults | training)
        .rl_module(model_config={"fcnet_hiddens": [32]})
        .debugging(seed=0)
    )


def one_world(id, arrays, **training):
    return configure(ppo(**training), id, arrays=arrays).env_runners(num_envs_per_env_runner=1)


def learner_of(algorithm):
    return algorithm.learner_group._learner


def seed_episodes(monkeypatch, stock, seeds):
    """Make both runners play `seeds` in order, in one world each."""
    face, for_stock, for_arrays = stock.env_runner.env.envs[0].unwrapped, iter(seeds), iter(seeds)
    start, reset = face._start, Worlds.reset
    monkeypatch.setattr(face, "_start", lambda seed: start(next(for_stock)))
    monkeypatch.setattr(
        Worlds,
        "reset",
        lambda self, rows=None, seeds=None: (
            reset(self, rows, [next(for_arrays)]) if rows is None or len(rows) else None
        ),
    )


def in_order(batch):
    """Rows sorted by content, since the two paths order them differently."""
    seen = batch[Columns.OBS]["observation"].flatten(1).float()
    keys = torch.cat([seen, batch[Columns.VALUE_TARGETS][:, None].round(decimals=3)], 1)
    order = np.lexsort(keys.numpy().T)
    return {name: batch[name][order] for name in (Columns.ADVANTAGES, Columns.VALUE_TARGETS)}


@pytest.mark.parametrize("units", [1, 2])
def test_advantages_and_loss_match_stock_rllib(build, toy, monkeypatch, units):
    """With several units both paths have covey's loss, which must then skip RLlib's padding."""
    settings = {"gamma": 0.9, "lambda_": 0.8, "entropy_coeff": 0.05, "vf_clip_param": 2.0}
    configs = (configure(ppo(**settings), toy, arrays=a, bee_units=units) for a in (False, True))
    stock, arrays = (build(config.env_runners(num_envs_per_env_runner=1)) for config in configs)
    arrays.set_state({"learner_group": stock.learner_group.get_state()})
    seed_episodes(monkeypatch, stock, range(100))
    # Without exploration the two runners take the same actions.
    episodes = stock.env_runner.sample(num_episodes=30, explore=False)
    rollouts = arrays.env_runner.sample(num_episodes=30, explore=False)
    endings = [e.is_truncated for episode in episodes for e in episode.agent_episodes.values()]
    assert 10 < sum(endings) < len(endings) - 10, "both deaths and truncations are needed"

    expected = learner_of(stock)._make_batch_if_necessary(TrainingData(episodes=episodes))
    found = learner_of(arrays).make_batches(rollouts)
    for policy in ("ants", "bees"):
        theirs, ours = expected[policy], SampleBatch(found[policy])
        # RLlib standardises over padding rows too, whose values depend on the episodes' order.
        real = theirs[Columns.LOSS_MASK]
        raw = theirs[Columns.ADVANTAGES]
        theirs[Columns.ADVANTAGES] = (raw - raw[real].mean()) / raw[real].std(correction=0)
        kept = {name: theirs[name][real] for name in (Columns.ADVANTAGES, Columns.VALUE_TARGETS)}
        kept[Columns.OBS] = {"observation": theirs[Columns.OBS]["observation"][real]}
        torch.testing.assert_close(in_order(ours), in_order(kept), atol=1e-4, rtol=1e-4)

        losses, gradients = [], []
        for algorithm, batch in ((stock, theirs), (arrays, ours)):
            learner = learner_of(algorithm)
            module = learner.module[policy]
            torch.manual_seed(0)
            with torch.no_grad():  # move off the sampling policy, so that clipping and KL count
                module.actor.head.weight += torch.randn_like(module.actor.head.weight) * 0.2
            # A greedy action is recorded with no useful log-probability.
            kind = module.get_exploration_action_dist_cls()
            old = kind.from_logits(batch[Columns.ACTION_DIST_INPUTS])
            batch[Columns.ACTION_LOGP] = old.logp(batch[Columns.ACTIONS])
            loss = learner.compute_loss_for_module(
                module_id=policy,
                config=learner.config,
                batch=batch,
                fwd_out=module.forward_train(batch),
            )
            losses.append(loss)
            gradients.append(torch.autograd.grad(loss, list(module.parameters())))
        torch.testing.assert_close(*losses, atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_no_reward_is_lost_or_doubled_across_fragments(build, toy, monkeypatch):
    whole, pieces = (build(one_world(toy, True)) for _ in range(2))
    pieces.env_runner.module.set_state(whole.env_runner.module.get_state())

    def steps(runner, lengths):
        monkeypatch.setattr(runner, "new_seed", lambda: 5)
        rows = []
        for length in lengths:
            for policy, table in runner.sample(num_timesteps=length, explore=False)[0].tables:
                seen = table[Columns.OBS]["observation"].reshape(len(table["successors"]), -1)
                for row, following in enumerate(table["successors"]):
                    if following != OPEN:
                        after = () if following == ENDED else tuple(seen[following])
                        rows.append((policy, tuple(seen[row]), table["rewards"][row], after))
        return sorted(rows)

    expected = steps(whole.env_runner, [120])
    assert len(expected) > 100
    assert steps(pieces.env_runner, [1, 2, 3] * 20) == expected


@pytest.mark.parametrize("explore", [True, False])
def test_actions_are_legal_on_both_paths(build, explore):
    arrays = build(configure(ppo(64), "Pursuit-v0", arrays=True, attacker=None))
    for _, table in arrays.env_runner.sample(num_timesteps=2000, explore=explore)[0].tables:
        taken = table["successors"] != OPEN
        masks = table[Columns.OBS]["action_mask"][taken]
        assert not masks.all()
        assert np.take_along_axis(masks, table[Columns.ACTIONS][taken, None], axis=1).all()
    stock = build(configure(ppo(), "Pursuit-v0", attacker=None))
    for episode in stock.env_runner.sample(num_episodes=20, explore=explore):
        for own in episode.agent_episodes.values():
            for t in range(len(own)):
                assert own.get_observations(t)["action_mask"][own.get_actions(t)]


def test_it_learns_and_its_weights_move_to_stock_ppo_and_back(build, tmp_path):
    fast = ppo(128, train_batch_size_per_learner=1024, minibatch_size=512, lr=3e-3, num_epochs=4)
    arrays = build(configure(fast, "Pursuit-v0", arrays=True))
    rates = [arrays.train()["env_runners"]["game"]["win_rate"] for _ in range(15)]
    assert rates[0] < 0.55 < 0.75 < rates[-1]

    stock = build(configure(ppo(), "Pursuit-v0"))
    stock.restore_from_path(arrays.save_to_path(tmp_path / "arrays"))
    weights = arrays.get_module("defenders").state_dict()
    torch.testing.assert_close(stock.get_module("defenders").state_dict(), weights)
    assert 0 <= stock.train()["env_runners"]["game"]["win_rate"] <= 1
    arrays.restore_from_path(stock.save_to_path(tmp_path / "stock"))
    weights = stock.get_module("defenders").state_dict()
    torch.testing.assert_close(arrays.get_module("defenders").state_dict(), weights)
    assert np.isfinite(arrays.train()["learners"]["defenders"]["total_loss"])


def test_a_frozen_policy_stays_and_the_other_trains(build):
    config = configure(ppo(), "Pursuit-v0", arrays=True, attacker=None)
    algorithm = build(config.multi_agent(policies_to_train=["attacker"]))
    before = algorithm.learner_group.get_weights()
    before = {p: before[p]["actor.head.weight"].copy() for p in before}
    algorithm.train()
    after = algorithm.learner_group.get_weights()
    assert (after["defenders"]["actor.head.weight"] == before["defenders"]).all()
    assert (after["attacker"]["actor.head.weight"] != before["attacker"]).any()


def test_evaluation_plays_exactly_the_episodes_asked_for(build):
    config = configure(ppo(16), "Pursuit-v0", arrays=True)
    result = build(config.evaluation(evaluation_interval=1, evaluation_duration=37)).train()
    evaluation = result["evaluation"]["env_runners"]
    assert evaluation["num_episodes"] == 37
    assert evaluation["episode_return_mean"] == pytest.approx(4 * evaluation["game"]["win_rate"])


def test_batches_can_be_counted_in_agent_steps(build):
    config = configure(ppo(), "Pursuit-v0", arrays=True).multi_agent(count_steps_by="agent_steps")
    assert build(config).train()["env_runners"]["num_env_steps_sampled"] == 128 / 4


def attacker_record(runner):
    return runner._env_to_module.get_state()["ShareExperience"]


@pytest.mark.parametrize("arrays", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_remote_runners_merge_and_checkpoint_the_adaptive_attacker(build, tmp_path, arrays):
    config = configure(ppo(runners=2), "Pursuit-v0", arrays=arrays, attacker="adaptive")
    config.env_runners(num_cpus_per_env_runner=0.5)
    algorithm = build(config)
    episodes = sum(algorithm.train()["env_runners"]["num_episodes"] for _ in range(2))
    records = algorithm.env_runner_group.foreach_env_runner(attacker_record)
    assert records[0] == records[1] == records[2]
    assert len(records[0]["recent"]) == episodes

    restored = build(config.copy(copy_frozen=False).env_runners(num_env_runners=1))
    checkpoint = algorithm.save_to_path(tmp_path)
    # A runner that is still busy with one update must not miss the next.
    restored.env_runner_group.foreach_env_runner_async(lambda _: time.sleep(2), tag="set_state")
    restored.restore_from_path(checkpoint)
    assert restored.env_runner_group.foreach_env_runner(attacker_record) == records[:2]
    weights = restored.env_runner_group.foreach_env_runner(lambda r: r.module.get_state())
    np.testing.assert_equal(weights, [algorithm.learner_group.get_weights()] * 2)


@pytest.mark.slow
def test_a_remote_learner_takes_rollouts(build):
    config = configure(ppo().learners(num_learners=1), "Pursuit-v0", arrays=True)
    assert np.isfinite(build(config).train()["learners"]["defenders"]["total_loss"])


class PerStep(RLlibCallback):
    def on_episode_step(self, **kwargs):
        raise AssertionError


REFUSED = {
    "env_to_module_connector": lambda c: c.env_runners(env_to_module_connector=lambda *_: []),
    "learner_connector": lambda c: c.learners(learner_connector=lambda *_: []),
    "PerStep.on_episode_step": lambda c: c.callbacks(PerStep),
    "on_episode_end": lambda c: c.callbacks(on_episode_end=print),
    "num_learners=2": lambda c: c.learners(num_learners=2),
    "use_lstm": lambda c: c.rl_module(model_config={"use_lstm": True}),
    "clip_rewards": lambda c: c.environment(clip_rewards=True),
}


@pytest.mark.parametrize("setting", REFUSED)
def test_a_setting_that_cannot_be_honoured_is_refused_before_and_after_configure(build, setting):
    with pytest.raises(ValueError, match=setting):
        configure(REFUSED[setting](ppo()), "Pursuit-v0", arrays=True)
    with pytest.raises(ValueError, match=setting):
        build(REFUSED[setting](configure(ppo(), "Pursuit-v0", arrays=True)))


@pytest.mark.parametrize(
    "mapping",
    [
        lambda agent, episode, **_: ["defenders", "other"][hash(episode.id_) % 2],
        lambda agent, episode, **_: str(np.random.choice(["defenders", "other"])),
    ],
)
def test_a_mapping_that_varies_is_refused(build, mapping):
    algorithm = build(configure(ppo(), "Pursuit-v0", arrays=True))
    algorithm.env_runner.config.multi_agent(policy_mapping_fn=mapping)
    with pytest.raises(ValueError, match="one fixed policy"):
        algorithm.train()


def test_configure_keeps_callbacks_and_can_be_called_again():
    config = configure(ppo().callbacks(PerStep), "Pursuit-v0", attacker=None)
    configure(config, "Pursuit-v0", scenario="grid15")
    assert [c.__name__ for c in config.callbacks_class] == ["PerStep", "GameMetrics"]
    assert set(config.policies) == set(config.rl_module_spec.rl_module_specs) == {"defenders"}
    with pytest.raises(ValueError, match="is for PPO"):
        configure(DQNConfig(), "Pursuit-v0", arrays=True)
