"""`use_lstm`: what is learned from is what was played, and players remember as runners do."""

import json

import gymnasium
import numpy as np
import pytest
import torch
from configs import SMALL, runner_of, small_ppo
from learners import real, runner_and_learner, shake, train_batches
from pettingzoo.classic import tictactoe_v3
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from recall_game import Recall
from torch import nn
from untrained import exported, policy_set

from covey.callbacks import Curriculum, OpponentPool
from covey.core.game import ACTING
from covey.envs import make_game, parallel_env
from covey.policies import export_policy, load_player
from covey.policies.export import read_trained
from covey.policies.halite.submission import write_submission
from covey.policies.networks.board import BoardModule
from covey.policies.policy_set import PolicySet
from covey.training import configure
from covey.training.learning.batches import sequences_of
from covey.training.sampling.step import ENDED, OPEN

MEMORY = {"fcnet_hiddens": [16], "use_lstm": True, "lstm_cell_size": 8, "max_seq_len": 3}
PATHS = pytest.mark.parametrize("arrays", [True, False], ids=["arrays", "rllib"])


def remembering(id, arrays, model=(), worlds=2, **options):
    config = small_ppo(worlds).rl_module(model_config=MEMORY | dict(model))
    return configure(config, id, arrays=arrays, **options)


def assert_learns_from_what_was_played(learner, samples):
    """Logits over whole sequences equal those of play only if each starts from the right state."""
    batches = train_batches(learner, samples)
    for policy, batch in batches.items():
        logits = learner.module[policy].forward_train(batch)["action_dist_inputs"]
        played = batch["action_dist_inputs"]
        torch.testing.assert_close(real(batch, logits), real(batch, played), atol=1e-4, rtol=1e-4)
    return batches


def test_chains_are_cut_into_sequences():
    successors = np.array([2, 3, 4, ENDED, 5, 6, OPEN, OPEN])
    rows, lengths = sequences_of(successors, 3)
    assert rows.tolist() == [[0, 2, 4], [1, 3, 1], [5, 5, 5]] and lengths.tolist() == [3, 2, 1]


@PATHS
@pytest.mark.parametrize("masks", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_memory_survives_cuts_waits_and_deaths(ray_running, toy, arrays, masks):
    runner, learner = runner_and_learner(remembering(toy, arrays, masks=masks, bee_units=1))
    resumed = 0
    for steps in [2, 4, 10] * 4:
        batches = assert_learns_from_what_was_played(learner, runner.sample(num_timesteps=steps))
        for batch in batches.values():
            assert batch["advantages"].shape[1] <= 3
            resumed += any(own.any() for own in torch.utils._pytree.tree_leaves(batch["state_in"]))
    assert resumed > 10


@PATHS
def test_each_episode_starts_with_no_memory(ray_running, arrays):
    runner, learner = runner_and_learner(remembering(Recall, arrays))
    batch = train_batches(learner, runner.sample(num_timesteps=80))["pupils"]
    shown_the_cue = batch["obs"]["observation"][:, 0, :-1].any(1)
    assert shown_the_cue.sum() > 8
    for state in batch["state_in"].values():
        assert torch.equal(state.flatten(1).any(1), ~shown_the_cue)


@pytest.mark.parametrize("masks", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_trains_that_wait_across_short_fragments(ray_running, masks):
    options = SMALL["Flatland-v0"] | {"ask": "choices", "masks": masks}
    runner, learner = runner_and_learner(remembering("Flatland-v0", False, worlds=1, **options))
    learned = [
        assert_learns_from_what_was_played(learner, runner.sample(num_timesteps=5))
        for _ in range(10)
    ]
    assert all(learned)


@PATHS
def test_a_board_has_memory_too(ray_running, arrays):
    model = {"board": {"channels": 2, "dilations": [1], "reach": 1}}
    config = remembering("Halite-v0", arrays, model, size=5, episode_steps=8)
    runner, learner = runner_and_learner(config)
    runner.sample(num_timesteps=4)
    (batch,) = assert_learns_from_what_was_played(learner, runner.sample(num_timesteps=8)).values()
    (module,) = learner.module.values()
    blank = dict(batch) | {"state_in": {"actor": 0 * batch["state_in"]["actor"]}}
    logits = [module.forward_train(own)["action_dist_inputs"] for own in (batch, blank)]
    assert not torch.allclose(*logits)


def test_a_kaggle_submission_has_no_memory(tmp_path):
    policies = policy_set(make_game("Halite-v0", size=5), BoardModule, **MEMORY)
    with pytest.raises(ValueError, match="that a submission lacks"):
        write_submission(policies, tmp_path / "submission.py")


def test_default_worlds_leave_room_for_whole_sequences():
    config = configure(small_ppo(1, train_batch_size_per_learner=640), Recall, arrays=True)
    assert config.num_envs_per_env_runner == 80
    config.rl_module(model_config={"use_lstm": True, "max_seq_len": 32}).validate()
    assert config.num_envs_per_env_runner == 20
    with pytest.raises(ValueError, match="minibatch_size=16 holds no sequence"):
        config.training(minibatch_size=16).validate()


def greedy_actions(module, history):
    """One agent's, from one pass over its whole episode."""
    seen = {
        name: torch.tensor(np.stack([own[name] for own in history]))[None] for name in history[0]
    }
    masks = seen["action_mask"][0]
    seen = seen if hasattr(module.observation_space, "spaces") else seen["observation"]
    state = torch.utils._pytree.tree_map(lambda own: own[None], module.get_initial_state())
    logits = module.forward_inference({"obs": seen, "state_in": state})["action_dist_inputs"][0]
    return logits.masked_fill(masks == 0, -np.inf).argmax(1).tolist()


def assert_plays_as(module, source):
    env = parallel_env(Recall, delay=8)
    player = load_player(source, env, temperature=0)
    for seed in range(3):
        observations, _ = env.reset(seed=seed)
        player.reset()
        histories, taken = ({agent: [] for agent in env.agents} for _ in range(2))
        while env.agents:
            actions, status = player.act(observations), env.game.status(env.game_state)[0]
            for agent in (a for a, own in zip(histories, status, strict=True) if own == ACTING):
                histories[agent].append(observations[agent])
                taken[agent].append(actions[agent])
            observations, *_ = env.step(actions)
        assert taken == {agent: greedy_actions(module, own) for agent, own in histories.items()}


@pytest.mark.parametrize(
    ("arrays", "masks"),
    [
        (True, True),
        (False, False),
        pytest.param(True, False, marks=pytest.mark.slow),
        pytest.param(False, True, marks=pytest.mark.slow),
    ],
)
def test_checkpoints_and_exports_play_with_memory(build, tmp_path, arrays, masks):
    algorithm = build(remembering(Recall, arrays, masks=masks))
    assert np.isfinite(algorithm.train()["learners"]["pupils"]["total_loss"])
    shake(module := algorithm.learner_group._learner.module["pupils"])
    checkpoint = algorithm.save_to_path(tmp_path / "checkpoint")
    for source in (checkpoint, export_policy(checkpoint, tmp_path / "policy")):
        assert_plays_as(module, source)


def test_an_export_cannot_ask_for_a_huge_cell(tmp_path):
    folder = exported(policy_set(make_game(Recall), **MEMORY), tmp_path)
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["policies"]["p"]["model"]["lstm_cell_size"] = 10**6
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(ValueError, match="lstm_cell_size"):
        read_trained(folder)


class OwnMemory(TorchRLModule):
    """Its state does not start as zeros."""

    def setup(self):
        self.lstm, self.head = nn.LSTM(5, 6, batch_first=True), nn.Linear(6, 5)

    def get_initial_state(self):
        return {"h": torch.full((6,), 0.5), "c": torch.ones(6)}

    def _forward(self, batch, **kwargs):
        state = batch["state_in"]["h"][None], batch["state_in"]["c"][None]
        outputs, (h, c) = self.lstm(batch["obs"]["observation"], state)
        return {"action_dist_inputs": self.head(outputs), "state_out": {"h": h[0], "c": c[0]}}


@pytest.mark.slow
def test_a_users_stateful_module_is_traced(ray_running, tmp_path):
    config = small_ppo().rl_module(rl_module_spec=RLModuleSpec(OwnMemory))
    runner = runner_of(configure(config, Recall, masks=True))
    shake(module := runner.module["pupils"])
    policies = PolicySet(runner.game, {"p": module}, {"p": list(runner.game.agents)})
    assert_plays_as(module, exported(policies, tmp_path))


@pytest.mark.slow
def test_past_selves_in_a_pool_have_memories_of_their_own(build):
    pool = OpponentPool(opponents=["random"], snapshot_every=1, rate_every=1, seeds=2)
    algorithm = build(remembering(Recall, True, {"central_critic": True}, 8).callbacks(pool))
    for _ in range(2):
        result = algorithm.train()["pool"]
    assert result["low"] <= result["rating"] <= result["high"]
    seats = algorithm.env_runner.sampler.worlds.state.memory
    held = [own.arrays[0] for own in seats.memories if isinstance(own.arrays[0], tuple)]
    assert any(own.rows.any() for own in held)


@pytest.mark.slow
@PATHS
@pytest.mark.parametrize("id", SMALL)
def test_both_switches_train_and_play_on_every_game(build, toy, tmp_path, id, arrays):
    config = remembering(id, arrays, {"central_critic": True}, **SMALL[id])
    algorithm = build(config.training(train_batch_size_per_learner=16, minibatch_size=16))
    algorithm.train()
    losses = [
        own["total_loss"] for own in algorithm.train()["learners"].values() if "total_loss" in own
    ]
    assert losses and np.isfinite(losses).all()
    env = parallel_env(id, **SMALL[id])
    player = load_player(export_policy(algorithm, tmp_path / "policy"), env)
    observations, _ = env.reset(seed=0)
    player.reset()
    assert player.act(observations).keys() == set(env.agents)


@pytest.mark.slow
@PATHS
@pytest.mark.parametrize("id", ["CartPole-v1", tictactoe_v3.env])
def test_both_switches_on_ordinary_environments(build, tmp_path, id, arrays):
    algorithm = build(remembering(id, arrays, {"central_critic": True}))
    algorithm.train()
    env = gymnasium.make(id) if isinstance(id, str) else id()
    player, started = load_player(export_policy(algorithm, tmp_path / "p"), env), env.reset(seed=0)
    player.reset()
    seen = started[0] if started else env.last()[0]
    space = env.action_space if started else env.action_space(env.agent_selection)
    assert space.contains(player.act(seen))


@pytest.mark.slow
@PATHS
def test_both_switches_with_remote_runners_a_curriculum_and_evaluation(
    build, call, tmp_path, arrays
):
    options = SMALL["Flatland-v0"] | {"ask": "choices", "n_agents": 3}
    config = remembering("Flatland-v0", arrays, {"central_critic": True}, **options)
    config.env_runners(num_env_runners=1).callbacks(Curriculum(tasks=[{"n_agents": 2}, {}], goal=1))
    config.evaluation(evaluation_interval=1, evaluation_duration=2)
    algorithm = build(config)
    assert algorithm.train()["evaluation"]["env_runners"]["num_episodes"] == 2
    checkpoint = algorithm.save_to_path(tmp_path / "checkpoint")
    algorithm.restore_from_path(checkpoint)
    assert np.isfinite(algorithm.train()["learners"]["trains"]["total_loss"])
    status, output, errors = call("evaluate", "Flatland-v0", checkpoint, "--games", 2)
    assert (status, "checkpoint" in output) == (0, True), errors


@pytest.mark.slow
def test_both_switches_on_two_learners(build):
    options = SMALL["Flatland-v0"] | {"ask": "choices"}
    config = remembering("Flatland-v0", True, {"central_critic": True}, 3, **options)
    algorithm = build(config.learners(num_learners=2, num_cpus_per_learner=0.5))
    losses = [algorithm.train()["learners"]["trains"]["total_loss"] for _ in range(2)]
    assert np.isfinite(losses).all()


def test_rllibs_runner_cannot_share_waiting_agents_memories_among_learners():
    with pytest.raises(ValueError, match="loses what use_lstm needs"):
        remembering(Recall, False).learners(num_learners=2).validate()


@pytest.mark.slow
@PATHS
def test_a_network_that_scores_choices_takes_both_switches(ray_running, arrays):
    options = SMALL["Battle-v0"] | {"observation": "choices"}
    config = remembering("Battle-v0", arrays, {"central_critic": True}, **options)
    runner, learner = runner_and_learner(config)
    runner.sample(num_timesteps=4)
    assert assert_learns_from_what_was_played(learner, runner.sample(num_timesteps=8))


@pytest.mark.parametrize("switch", ["use_lstm", "central_critic"])
def test_a_value_for_each_unit_takes_neither_switch(switch):
    config = small_ppo().rl_module(model_config={switch: True})
    with pytest.raises(ValueError, match=f"cannot take model_config {switch}"):
        configure(config, "Halite-v0", arrays=True, observation="choices")
