"""The contracts of the training core, and the path that a GPU takes, here on the CPU."""

from collections import Counter

import numpy as np
import pytest
import torch
import tree
from configs import runner_of, small_mcts, small_ppo
from learners import runner_and_learner
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger
from ray.tune.utils import flatten_dict
from scipy.special import log_softmax
from torch.utils._python_dispatch import TorchDispatchMode

from covey.envs import ACTING, Options
from covey.policies.networks.softmax import draw_categorical
from covey.training import (
    Actor,
    ArrayLearner,
    Decisions,
    NetworkActor,
    Recipe,
    RecipeConfig,
    Recorder,
    advantages,
    configure,
)
from covey.training.learning.batches import joined
from covey.training.sampling.step import OPEN

pytestmark = pytest.mark.usefixtures("ray_running")
HALITE = {"size": 7, "episode_steps": 30, "spawn_cost": 200, "players": 2, "reward_scale": 1e-3}


class Cloning(ArrayLearner):
    def loss(self, policy, batch, output, config):
        loss = torch.nn.functional.cross_entropy(output["action_dist_inputs"], batch["actions"])
        return config.pull * loss, {"surprise": loss}


class Pull(Options):
    pull: float = 1.0


def config_of(**parts):
    recipe = Recipe(learner=Cloning, settings=Pull, **parts)
    config = type("CloningConfig", (RecipeConfig,), {"recipe": recipe})()
    return config.training(train_batch_size=64, minibatch_size=32, lr=0.02).debugging(seed=0)


class FirstLegal(Actor):
    def act(self, actions):
        at = np.nonzero(self.worlds.status() == ACTING)
        legal, seen = self.worlds.legal()[at][:, 0], self.game.observe(self.worlds.state, *at)
        actions[*at, 0] = chosen = legal.argmax(axis=1)
        columns = {"obs": {"observation": seen, "action_mask": legal}, "actions": chosen}
        return [Decisions("defenders", *at, columns)]


class Keeping(Recorder):
    needs_states = True

    def __init__(self, actor):
        super().__init__(actor)
        self.steps, self.taken = [], 0

    def record(self, step):
        assert np.array_equal(self.game.status(step.before) == ACTING, step.asked)
        self.steps.append(step)

    def take(self):
        parts = [step.decisions[0].columns for step in self.steps[self.taken :]]
        self.taken = len(self.steps)
        return {"defenders": tree.map_structure(lambda *own: np.concatenate(own), *parts)}


def test_an_actor_a_recorder_and_a_loss_make_an_algorithm(build):
    algorithm = build(configure(config_of(actor=FirstLegal, recorder=Keeping), "Pursuit-v0"))
    surprises = [algorithm.train()["learners"]["defenders"]["surprise"] for _ in range(4)]
    assert surprises[-1] < surprises[0] / 2
    steps = algorithm.env_runner.sampler.recorder.steps
    assert [step.time for step in steps] == list(range(32))
    for step in steps:
        assert np.array_equal(step.ended, np.flatnonzero((step.status != ACTING).all(axis=1)))
    assert any(step.rewards.any() for step in steps)


def test_the_tables_of_a_recorder_of_ones_own_join(build):
    config = config_of(actor=FirstLegal, recorder=Keeping).env_runners(rollout_fragment_length=4)
    result = build(configure(config.env_runners(num_envs_per_env_runner=4), "Pursuit-v0")).train()
    assert result["learners"]["defenders"]["num_module_steps_trained"] == 4 * 64


def test_a_network_actor_may_choose_otherwise():
    class Greedy(NetworkActor):
        def choose(self, policy, at, seen, logits):
            return {"actions": logits.argmax(axis=1)}

    (rollout,) = runner_of(configure(config_of(actor=Greedy), "Pursuit-v0")).sample()
    table = rollout.tables["defenders"]
    steps = table["successors"] != OPEN
    assert np.array_equal(table["actions"][steps], table["action_dist_inputs"][steps].argmax(1))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda config: config.training(pull="hard"), "pull"),
        (lambda config: config.rl_module(model_config={"use_lstm": True}), "cannot take.*use_lstm"),
        (lambda config: config.env_runners(observation_filter="MeanStdFilter"), "observation_f"),
        (lambda config: type(config)().environment("Pursuit-v0"), "call configure"),
    ],
)
def test_a_recipes_mistakes_are_refused_before_any_work(change, message):
    with pytest.raises(ValueError, match=message):
        change(configure(config_of(switches=()), "Pursuit-v0")).validate()


def test_a_teams_joint_steps_can_be_rebuilt_from_the_tables_of_several_runners():
    config = configure(small_ppo(), "Pursuit-v0", arrays=True)
    tables = [runner_of(config).sample()[0].tables["defenders"] for _ in range(2)]
    table = {name: own.numpy() for name, own in joined(tables, "cpu").items() if name != "obs"}
    rows = np.flatnonzero(table["successors"] != OPEN)
    joint = Counter(zip(table["world"][rows], table["time"][rows], strict=True))
    assert len(joint) == 2 * 128 and set(joint.values()) == {4}
    rows = rows[table["successors"][rows] >= 0]
    for name, change in (("world", 0), ("agent", 0), ("time", 1)):
        assert np.array_equal(table[name][table["successors"][rows]], table[name][rows] + change)


def test_advantages_refuse_a_table_that_was_cut():
    table = {"rewards": torch.ones(3), "successors": torch.tensor([1, 2, 7])}
    with pytest.raises(ValueError, match="one value for each row of a whole table"):
        advantages(table, torch.zeros(3), 0.9, 0.9)


def test_actions_are_drawn_by_their_probabilities_and_never_when_masked():
    logits = np.float32([-1e9, 0.5, -np.inf, -1.0, 1.5, -1e9])
    uniform = np.r_[np.linspace(0, 1, 10_000, endpoint=False), np.nextafter(1, 0)]
    chosen, logp = draw_categorical(np.tile(logits, (len(uniform), 1)), uniform.astype(np.float32))
    expected = log_softmax(logits)
    assert set(chosen) == {1, 3, 4}
    np.testing.assert_allclose(np.bincount(chosen, minlength=6) / 1e4, np.exp(expected), atol=3e-4)
    np.testing.assert_allclose(logp, expected[chosen], atol=1e-6)


def test_the_results_have_no_more_keys_for_more_agents():
    def results(size):
        config = small_ppo(1, train_batch_size_per_learner=4, minibatch_size=4)
        options = {"observation": "choices", "max_cycles": 2, "map_size": size}
        runner = runner_of(configure(config, "Battle-v0", arrays=True, **options))
        runner.sample()
        return len(runner.game.agents), MetricsLogger.peek_results(runner.get_metrics())

    (few, small), (many, large) = results(30), results(60)
    assert many > 3 * few and flatten_dict(small).keys() == flatten_dict(large).keys()
    assert large["num_agent_steps_sampled"] == {"red": 4 * many / 2, "blue": 4 * many / 2}
    armies = large["agent_episode_returns_mean"]
    assert sum(armies.values()) * many / 2 == pytest.approx(large["episode_return_mean"])


def ppo(id, model=(), **options):
    config = small_ppo(grad_clip=0.1, entropy_coeff=[[0, 0.1], [999, 0.0]], lr=1e-3)
    config.rl_module(model_config={"fcnet_hiddens": [16], **dict(model)})
    return configure(config, id, arrays=True, **options)


CASES = {
    "two policies": lambda: ppo("Pursuit-v0", attacker=None),
    "choices": lambda: ppo("Battle-v0", observation="choices", map_size=12, max_cycles=5),
    "units": lambda: ppo("Halite-v0", observation="choices", **HALITE),
    "continuous": lambda: ppo("FlatlandMeta-v0"),
    "both switches": lambda: ppo("Pursuit-v0", {"use_lstm": True, "central_critic": True}),
    "board": lambda: ppo("Halite-v0", {"board": {"channels": 4}}, **HALITE),
}


def as_on_a_gpu(monkeypatch, learner):
    learner.on_host = False
    monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)


@pytest.mark.parametrize("case", CASES)
def test_the_update_on_a_device_is_the_one_on_the_host(monkeypatch, case):
    runner, learner = runner_and_learner(config := CASES[case]())
    twin, rollouts = runner_and_learner(config)[1], runner.sample()
    twin.module.set_state(learner.module.get_state())
    found = []
    for own in (learner, twin):
        for policy in own.module.keys():  # noqa: SIM118
            own.get_optimizer(policy).param_groups[0]["eps"] = (
                1e-3  # so that a gradient's size counts
            )
        logged = MetricsLogger.peek_results(own.update(episodes=rollouts, minibatch_size=60))
        del logged["__all_modules__"]
        found.append((own.module.get_state(), logged))
        as_on_a_gpu(monkeypatch, twin)
    tree.map_structure(lambda *two: np.testing.assert_allclose(*two, atol=1e-4, rtol=1e-3), *found)


class Waits(TorchDispatchMode):
    """Counts the operations at which the host would wait for a GPU."""

    NAMES = (
        "_local_scalar_dense",
        "nonzero",
        "_unique2",
        "masked_select",
        "lift_fresh",
        "is_nonzero",
    )
    count = 0

    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        self.count += operation.overloadpacket.__name__ in self.NAMES
        return operation(*arguments, **(named or {}))


def waits_in(learner, rollouts, **settings):
    learner.update(episodes=rollouts, **settings)
    with Waits() as waits:
        learner.update(episodes=rollouts, **settings)
    return waits.count


@pytest.mark.parametrize("case", [case for case in CASES if case != "board"])
def test_no_minibatch_makes_the_host_wait(monkeypatch, case):
    runner, learner = runner_and_learner(CASES[case]())
    rollouts = runner.sample()
    on_host = [waits_in(learner, rollouts, num_epochs=epochs) for epochs in (1, 3)]
    as_on_a_gpu(monkeypatch, learner)
    assert on_host[0] < on_host[1]
    assert len({waits_in(learner, rollouts, num_epochs=epochs) for epochs in (1, 3)}) == 1


def test_no_minibatch_of_search_makes_the_host_wait(build, monkeypatch):
    algorithm = build(configure(small_mcts(), "Pursuit-v0"))
    while "learners" not in algorithm.train():
        pass
    (rollout,), learner = algorithm.env_runner.sample(), algorithm.learner_group._learner
    rollout.tables = {"mcts": algorithm.loop._draw(32)}
    as_on_a_gpu(monkeypatch, learner)
    assert len({waits_in(learner, [rollout], minibatch_size=size) for size in (32, 8)}) == 1


def test_a_device_passes_over_a_gradient_that_is_not_finite(monkeypatch):
    runner, learner = runner_and_learner(CASES["two policies"]())
    rollouts, weight = runner.sample(), learner.module["defenders"].actor.head.weight
    weight.register_hook(lambda gradient: gradient * torch.nan)
    before = tree.map_structure(np.copy, learner.module.get_state())
    as_on_a_gpu(monkeypatch, learner)
    learner.update(episodes=rollouts)
    np.testing.assert_equal(learner.module.get_state()["defenders"], before["defenders"])
    assert (
        learner.module.get_state()["attacker"]["value.bias"] != before["attacker"]["value.bias"]
    ).all()
