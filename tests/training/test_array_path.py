import copy
import time

import numpy as np
import pytest
import torch
from configs import runner_of
from configs import small_ppo as ppo
from old_ray import needs_todays_targets
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.training_data import TrainingData
from ray.rllib.policy.sample_batch import SampleBatch

from covey.envs import GameWrapper, Worlds
from covey.training import configure
from covey.training.sampling.step import ENDED, OPEN


def learner_of(algorithm):
    return algorithm.learner_group._learner


def seed_episodes(monkeypatch, stock, seeds):
    """Make both runners play `seeds` in order, in one world each."""
    face, for_stock, for_arrays = stock.env_runner.env.envs[0].unwrapped, iter(seeds), iter(seeds)
    start, reset = face._start, Worlds.reset
    monkeypatch.setattr(face, "_start", lambda *_: start(next(for_stock), None))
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


@needs_todays_targets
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
        theirs, ours = expected[policy], SampleBatch(found[policy].select())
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


def test_no_reward_is_lost_or_doubled_across_fragments(ray_running, toy, monkeypatch):
    config = configure(ppo(), toy, arrays=True).env_runners(num_envs_per_env_runner=1)
    whole, pieces = runner_of(config), runner_of(config)

    def steps(runner, lengths):
        monkeypatch.setattr(runner, "new_seed", lambda: 5)
        rows = []
        for length in lengths:
            for policy, table in runner.sample(num_timesteps=length, explore=False)[
                0
            ].tables.items():
                seen = table[Columns.OBS]["observation"].reshape(len(table["successors"]), -1)
                for row, following in enumerate(table["successors"]):
                    if following != OPEN:
                        after = () if following == ENDED else tuple(seen[following])
                        rows.append((policy, tuple(seen[row]), table["rewards"][row], after))
        return sorted(rows)

    expected = steps(whole, [120])
    assert len(expected) > 100
    assert steps(pieces, [1, 2, 3] * 20) == expected


@pytest.mark.parametrize("explore", [True, False])
def test_actions_are_legal_on_both_paths(ray_running, explore):
    arrays = runner_of(configure(ppo(64), "Pursuit-v0", arrays=True, attacker=None))
    for _, table in arrays.sample(num_timesteps=2000, explore=explore)[0].tables.items():
        taken = table["successors"] != OPEN
        masks = table[Columns.OBS]["action_mask"][taken]
        assert not masks.all()
        assert np.take_along_axis(masks, table[Columns.ACTIONS][taken, None], axis=1).all()
    stock = runner_of(configure(ppo(), "Pursuit-v0", attacker=None))
    for episode in stock.sample(num_episodes=20, explore=explore):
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


def test_batches_can_be_counted_in_agent_steps(ray_running):
    config = configure(ppo(), "Pursuit-v0", arrays=True).multi_agent(count_steps_by="agent_steps")
    assert runner_of(config).sample()[0].env_steps() == 128 / 4


@pytest.mark.slow
@pytest.mark.parametrize("arrays", [True, False])
def test_remote_runners_wrap_the_game_and_merge_and_restore_the_attacker(build, tmp_path, arrays):
    class Paid(GameWrapper):
        def rewards(self, state, rewards):
            return rewards + 1000

    def attacker_record(runner):
        return runner.game.experience.get_state()

    config = ppo(runners=2).env_runners(num_cpus_per_env_runner=0.5)
    configure(config, "Pursuit-v0", arrays=arrays, attacker="adaptive", wrappers=[Paid])
    group = (algorithm := build(config)).env_runner_group
    results = [algorithm.train()["env_runners"] for _ in range(2)]
    assert results[0]["episode_return_min"] > 1000
    records = group.foreach_env_runner(attacker_record)
    assert records[0] == records[1] == records[2]
    assert len(records[0]["recent"]) == sum(result["num_episodes"] for result in results)

    checkpoint, weights = algorithm.save_to_path(tmp_path), algorithm.learner_group.get_weights()
    weights = copy.deepcopy(weights)
    algorithm.train()
    assert group.foreach_env_runner(attacker_record) != records
    # A runner that is still busy with one update must not miss the next.
    group.foreach_env_runner_async(lambda _: time.sleep(1), tag="set_state")
    # RLlib's runners take no weights that are older than their own.
    group.foreach_env_runner(lambda runner: setattr(runner, "_weights_seq_no", 0))
    algorithm.restore_from_path(checkpoint)
    assert group.foreach_env_runner(attacker_record) == records
    found = group.foreach_env_runner(lambda runner: runner.module.get_state())
    np.testing.assert_equal(found, [weights] * 3)


@pytest.mark.slow
def test_a_remote_learner_takes_rollouts(build):
    config = configure(ppo().learners(num_learners=1), "Pursuit-v0", arrays=True)
    assert np.isfinite(build(config).train()["learners"]["defenders"]["total_loss"])


class PerStep(RLlibCallback):
    def on_episode_step(self, **kwargs):
        raise AssertionError


def test_a_callback_for_each_episode_is_refused_before_and_after_configure():
    with pytest.raises(ValueError, match=r"PerStep\.on_episode_step"):
        configure(ppo().callbacks(PerStep), "Pursuit-v0", arrays=True)
    with pytest.raises(ValueError, match=r"PerStep\.on_episode_step"):
        configure(ppo(), "Pursuit-v0", arrays=True).callbacks(PerStep).build_algo()


@pytest.mark.parametrize(
    "mapping",
    [
        lambda agent, episode, **_: ["defenders", "other"][hash(episode.id_) % 2],
        lambda agent, episode, **_: str(np.random.choice(["defenders", "other"])),
    ],
)
def test_a_mapping_that_varies_is_refused(ray_running, mapping):
    runner = runner_of(config := configure(ppo(), "Pursuit-v0", arrays=True))
    with pytest.raises(ValueError, match="one fixed policy"):
        config.multi_agent(policies={"defenders", "other"}, policy_mapping_fn=mapping).validate()
    runner.config.multi_agent(policy_mapping_fn=mapping)  # as `Algorithm.add_module` does
    with pytest.raises(ValueError, match="one fixed policy"):
        runner.sample()
