"""`central_critic`: the critic gets the right global state, and nothing else gets any."""

import pickle

import numpy as np
import pytest
import torch
from configs import SMALL, runner_of, small_mcts, small_ppo
from gymnasium import spaces
from learners import real, runner_and_learner, train_batches
from old_ray import needs_todays_targets
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from recall_game import Recall
from toy_game import Toy
from untrained import exported, policy_set

from covey.envs import make_game, parallel_env
from covey.policies import export_policy, load_player
from covey.policies.networks.central_critic import CentralCritic
from covey.policies.networks.modules import Weights
from covey.training import ImitationConfig, configure
from covey.training.learning.batches import map_rows
from covey.training.sampling.step import OPEN

CENTRAL = {"fcnet_hiddens": [16], "central_critic": True}
MEMORY = {"use_lstm": True, "lstm_cell_size": 8, "max_seq_len": 3}
SHARED = {"vf_share_layers": True}
PATHS = pytest.mark.parametrize("arrays", [True, False], ids=["arrays", "rllib"])


def central(id, arrays, model=(), worlds=2, **options):
    config = small_ppo(worlds, gamma=0.9, lambda_=0.8).rl_module(model_config=CENTRAL | dict(model))
    return configure(config, id, arrays=arrays, **options)


def assert_of_the_same_step(observations, states):
    """An ant sees its own die and its number, and the toy's state is all the dice."""
    observations = np.asarray(observations)
    own = np.take_along_axis(states, (2 * observations[:, 2:]).astype(int), axis=1)
    np.testing.assert_array_equal(own, observations[:, :1])


def test_each_row_of_a_rollout_has_the_state_of_its_own_step(ray_running, toy):
    runner, bootstraps = runner_of(central(toy, True)), 0
    for steps in [2, 4, 30] * 5:
        table = dict(runner.sample(num_timesteps=steps)[0].tables)["ants"]
        shared = table["global_state"]
        assert_of_the_same_step(table["obs"]["observation"], shared["states"][shared["index"]])
        bootstraps += (table["successors"] == OPEN).sum()
    assert bootstraps > 30


@PATHS
def test_each_step_of_a_train_batch_has_its_own_state(ray_running, toy, arrays):
    runner, learner = runner_and_learner(central(toy, arrays))
    samples = [piece for steps in [2, 4, 10] * 3 for piece in runner.sample(num_timesteps=steps)]
    batch = train_batches(learner, pickle.loads(pickle.dumps(samples)))["ants"]
    if arrays:
        order = torch.randperm(len(batch["advantages"]))
        batch = map_rows(lambda column: column[order], batch)
        states = batch["global_state"]["states"][batch["global_state"]["index"]].numpy()
    else:  # with the steps that RLlib adds to bootstrap from
        states = np.stack([own.array for own in batch["global_state"]])
        assert len({id(own.array) for own in batch["global_state"]}) < 0.8 * len(states)
    assert_of_the_same_step(batch["obs"]["observation"], states)


@pytest.mark.parametrize(
    "model", [MEMORY, *(pytest.param(own, marks=pytest.mark.slow) for own in ({}, MEMORY | SHARED))]
)
@needs_todays_targets
def test_both_paths_give_the_same_value_targets(ray_running, toy, monkeypatch, model):
    pairs = [runner_and_learner(central(toy, arrays, model, 1)) for arrays in (False, True)]
    for part in pairs[1]:
        part.module.set_state(pairs[0][0].module.get_state())
    seeds, reset = [], Toy._reset
    monkeypatch.setattr(
        Toy,
        "_reset",
        lambda self, state, rows, _: reset(
            self, state, rows, np.uint64([seeds.pop() for _ in rows])
        ),
    )
    targets = []
    for runner, learner in pairs:
        seeds[:] = range(30)
        batches = train_batches(learner, runner.sample(num_episodes=12, explore=False))
        targets.append({p: real(own, own["value_targets"]).sort()[0] for p, own in batches.items()})
    torch.testing.assert_close(*targets, atol=1e-4, rtol=1e-4)


def test_a_swarm_shares_its_states_and_each_is_encoded_once(ray_running):
    runner, learner = runner_and_learner(central("Battle-v0", True, **SMALL["Battle-v0"]))
    (rollout,) = runner.sample(num_timesteps=6)
    first, second = (table["global_state"]["states"] for _, table in rollout.tables.items())
    assert first is second and len(first) == 6 + 2  # and one for each world to bootstrap from
    policy, batch = next(iter(train_batches(learner, [rollout]).items()))
    encoded, module = [], learner.module[policy]
    module.central.encoder.register_forward_hook(lambda _, __, out: encoded.append(len(out)))
    assert len(module.compute_values(batch)) > 6 and encoded == [6]


@pytest.mark.parametrize("shape", [(), (7,), (3, 4), (3, 3, 2), (20, 17, 3), (3, 20, 17)])
def test_a_state_may_have_any_shape(shape):
    critic = CentralCritic(4, {"state_shape": shape, "fcnet_hiddens": [32]})
    states = torch.randint(255, (3, *shape), dtype=torch.uint8)
    shared = {"states": states, "index": torch.tensor([[2, 0], [2, 2]])}
    values = critic(torch.ones(2, 2, 4), {"global_state": shared})
    assert values.shape == (2, 2) and values[0, 0] == values[1, 1]


@pytest.mark.parametrize(
    ("id", "options", "model"),
    [
        (Recall, {}, MEMORY),
        (Recall, {}, SHARED),
        ("Halite-v0", {"size": 5}, {"board": {"channels": 2, "dilations": []}}),
    ],
)
def test_the_state_reaches_the_values_and_not_the_logits(ray_running, id, options, model):
    runner, learner = runner_and_learner(central(id, True, model, **options))
    ((policy, batch),) = train_batches(learner, runner.sample(num_timesteps=8)).items()
    module, states = learner.module[policy], batch["global_state"]["states"].requires_grad_()
    output = module.forward_train(batch)
    values = module.compute_values(batch, output.get("embeddings"))
    torch.testing.assert_close(values, module.compute_values(batch))
    logits = output["action_dist_inputs"]
    assert torch.autograd.grad(logits.sum(), states, retain_graph=True, allow_unused=True) == (
        None,
    )
    assert torch.autograd.grad(values.sum(), states)[0].any()


@PATHS
def test_set_after_configure_it_learns_and_plays_without_any_state(
    build, toy, tmp_path, monkeypatch, arrays
):
    algorithm = build(configure(small_ppo(), toy, arrays=arrays).rl_module(model_config=CENTRAL))
    encoders = [own.central.encoder[0] for own in algorithm.learner_group._learner.module.values()]
    before = [own.weight.clone() for own in encoders]
    algorithm.train()
    assert not any(map(torch.equal, before, (own.weight for own in encoders)))

    checkpoint = algorithm.save_to_path(tmp_path / "checkpoint")
    monkeypatch.setattr(Toy, "global_state", None)
    for source in (checkpoint, export_policy(checkpoint, tmp_path / "policy")):
        env = parallel_env(toy)
        player, (observations, _) = load_player(source, env), env.reset(seed=0)
        player.reset()
        assert player.act(observations).keys() == set(env.agents)


def test_it_can_be_added_to_trained_weights(ray_running):
    plain = runner_of(configure(small_ppo().rl_module(model_config={}), Recall)).module["pupils"]
    model = {"central_critic": True, "weights": Weights(plain.get_state())}
    module = runner_of(configure(small_ppo().rl_module(model_config=model), Recall)).module[
        "pupils"
    ]
    assert module.central is not None
    torch.testing.assert_close(module.actor.state_dict(), plain.actor.state_dict())


@PATHS
def test_a_frozen_policy_needs_no_state(ray_running, tmp_path, arrays):
    game = make_game("Pursuit-v0")
    model = CENTRAL | MEMORY | {"state_shape": game.state_space.shape}
    frozen = {"defenders": exported(policy_set(game, **model), tmp_path)}
    config = configure(small_ppo(), "Pursuit-v0", arrays=arrays, attacker=None, frozen=frozen)
    runner, learner = runner_and_learner(config)
    assert runner.module["defenders"].is_stateful() and runner.module["defenders"].central is None
    assert "global_state" not in train_batches(learner, runner.sample(num_timesteps=8))["attacker"]


class Misshapen(Recall):
    def global_state(self, state):
        return state.cue


class Huge(Recall):
    state_space = spaces.Box(0, 1, (2**19,), np.float32)


class Own(TorchRLModule):
    pass


@pytest.mark.parametrize(
    ("config", "id", "options", "message"),
    [
        (small_ppo, Recall, {"masks": False}, "a part of covey's networks"),
        (APPOConfig, Recall, {}, "a part of covey's networks"),
        (
            lambda: small_ppo().rl_module(rl_module_spec=RLModuleSpec(Own)),
            Recall,
            {"masks": True},
            "a part of covey's networks",
        ),
        (lambda: small_ppo(use_critic=False), Recall, {}, "no effect under use_critic=False"),
        (small_ppo, Recall, {"global_state": False}, "needs the option global_state"),
        (lambda: small_ppo().learners(num_learners=2), Recall, {}, "use arrays=True, or one"),
        (small_ppo, Misshapen, {}, "set state_space to fit"),
        (small_ppo, Huge, {}, "too large for central_critic"),
        (small_mcts, "Pursuit-v0", {}, "central_critic"),
        (ImitationConfig, "Halite-v0", {}, "ImitationConfig cannot take"),
    ],
)
def test_what_cannot_work_is_refused_before_and_after_configure(config, id, options, message):
    with pytest.raises(ValueError, match=message):
        configure(config().rl_module(model_config=CENTRAL), id, **options)
    later = configure(config(), id, **options).rl_module(model_config=CENTRAL)
    with pytest.raises(ValueError, match=message):
        later.validate()
