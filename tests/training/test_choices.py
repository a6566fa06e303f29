"""Learning from choices: rows for units, their chains and rewards, and the players that result."""

import ast
import runpy
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from configs import runner_of, small_ppo
from halite_games import ask_kaggle
from learners import runner_and_learner, shake
from ray.rllib.core.columns import Columns
from untrained import exported, policy_set

from covey.callbacks import Curriculum, OpponentPool
from covey.cli.export import export
from covey.core.choices import SLOT, STRIDE, unit_rows
from covey.envs import GameWrapper, Worlds, make_game, parallel_env
from covey.envs.halite import kaggle
from covey.envs.halite.choices import LAYOUT, LEFT
from covey.envs.halite.units import HULL_UNIT, SHIP_UNIT, YARD_UNIT
from covey.evaluation import evaluate
from covey.policies import load_player
from covey.policies.export import read_trained
from covey.policies.networks.units import UnitsModule
from covey.policies.players import load_bots
from covey.policies.shipped import shipped_export
from covey.training import configure
from covey.training.sampling.step import ENDED, OPEN

pytestmark = pytest.mark.xdist_group("halite")

SMALL = {"observation": "choices", "size": 9, "players": 2, "episode_steps": 50}


def halite_config(arrays=True, **options):
    return configure(small_ppo(), "Halite-v0", arrays=arrays, **SMALL | options)


def sampled(steps=240, **options):
    torch.manual_seed(0)
    (rollout,) = runner_of(halite_config(**options)).sample(num_timesteps=steps)
    return rollout, rollout.tables["players"]


def test_each_units_chain_goes_on_with_that_unit_one_step_later():
    rollout, table = sampled(opponents="miner")
    rows, onward = table[Columns.OBS]["observation"], table["successors"]
    assert rollout.agent_steps() == 240 and len(rows) > 3 * 240
    linked = np.flatnonzero(onward >= 0)
    assert len(set(onward[linked])) == len(linked) and {ENDED, OPEN} <= set(onward)
    first, second, chosen = rows[linked], rows[onward[linked]], table[Columns.ACTIONS][linked]
    context = slice(LAYOUT.header, None)
    np.testing.assert_allclose((first - second)[:, context][:, LEFT], 1 / 200, atol=1e-6)
    kinds = [own[:, context][:, :3].argmax(axis=1) for own in (first, second)]
    assert set(zip(*kinds, strict=True)) == {
        *((SHIP_UNIT, SHIP_UNIT), (SHIP_UNIT, YARD_UNIT)),
        *((YARD_UNIT, YARD_UNIT), (HULL_UNIT, SHIP_UNIT)),
    }
    sailed = (kinds[0] == SHIP_UNIT) & (kinds[1] == SHIP_UNIT)
    moves = make_game("Halite-v0", **SMALL).rules.moves
    assert (moves[first[:, SLOT].astype(int), chosen * sailed] == second[:, SLOT]).all()


def test_what_a_wrapper_adds_reaches_the_units():
    class Tipped(GameWrapper):
        def rewards(self, state, rewards):
            return rewards + 7

    plain, tipped = (sampled(wrappers=own)[1] for own in ([], [Tipped]))
    added = (tipped[Columns.REWARDS] - plain[Columns.REWARDS])[plain["successors"] != OPEN]
    assert added.min() > 0.1 and added.sum() == pytest.approx(7 * 2 * 240, rel=1e-3)


def test_the_learner_finds_the_probabilities_that_the_units_drew_by():
    runner, learner = runner_and_learner(halite_config())
    batch = learner.make_batches(runner.sample(num_timesteps=100))["players"].select()
    logits = learner.module["players"].forward_train(batch)[Columns.ACTION_DIST_INPUTS]
    logp = logits.log_softmax(1).gather(1, batch[Columns.ACTIONS][:, None])[:, 0]
    np.testing.assert_allclose(logp.detach(), batch[Columns.ACTION_LOGP], atol=1e-4)
    assert logp.min() < -1


def test_worlds_are_spread_over_the_stages_of_an_episode():
    runner = runner_of(halite_config())
    runner.sample(num_timesteps=4 * 45)
    assert runner.sampler.worlds.lengths.tolist() == [45, 33, 21, 9]


def test_an_agents_logits_and_value_add_up_its_units():
    game = make_game("Halite-v0", **SMALL)
    shake(module := policy_set(game, UnitsModule).modules["p"])
    worlds, actions = Worlds(game, 1, seed=0), game.blank_actions(1)
    for _ in range(2):  # a shipyard, and a ship on it
        game.make_bot("miner", [0, 1]).act(None, worlds.state, actions)
        worlds.step(actions)
    tables = game.observe(worlds.state, [0], [0])
    rows, legal = unit_rows(tables)[0], worlds.legal()[:, 0]
    assert rows[:, STRIDE].tolist() == [12, 6, 1]
    seen = {"observation": torch.tensor(tables), "action_mask": torch.tensor(legal).flatten(1)}
    with torch.no_grad():
        logits = module.forward_train({"obs": seen})[Columns.ACTION_DIST_INPUTS].view(-1, 12)
        yard, hull, ship = module.unit_logits(torch.tensor(rows))
        values = module.compute_values({"obs": {"observation": torch.tensor(rows)}})
        torch.testing.assert_close(module.compute_values({"obs": seen})[0], values.sum())
    expected = yard[0] + hull[:2, None] + ship[:5]
    torch.testing.assert_close(logits[int(rows[0, SLOT])].view(2, 6)[:, :5], expected)


@pytest.mark.parametrize("switch", ["use_lstm", "central_critic"])
def test_a_switch_that_units_lack_is_refused(switch):
    with pytest.raises(ValueError, match=f"cannot take model_config {switch}"):
        halite_config().rl_module(model_config={switch: True}).validate()


@pytest.mark.slow
@pytest.mark.parametrize("arrays", [True, False])
@pytest.mark.parametrize("id", ["Halite-v0", "Battle-v0"])
def test_choices_train_under_a_pool_and_a_curriculum(build, tmp_path, id, arrays):
    options, task = SMALL, {"episode_steps": 20}
    if id == "Battle-v0":
        options, task = (
            {"observation": "choices", "map_size": 12, "max_cycles": 9},
            {"max_cycles": 5},
        )
    config = small_ppo().callbacks([OpponentPool(anchors=[]), Curriculum(tasks=[task, {}], goal=0)])
    algorithm = build(configure(config, id, arrays=arrays, **options))
    policy = algorithm.get_module(next(iter(config.policies)))
    before = policy.get_state()["actor.scorer.0.weight"].copy()
    algorithm.train()
    assert (policy.get_state()["actor.scorer.0.weight"] != before).any()
    usual = {name: value for name, value in options.items() if name != "observation"}
    assert load_bots(algorithm.save_to_path(tmp_path), make_game(id, **usual))


@pytest.fixture(scope="module", params=["plans", "choices"])
def player(request):
    released = Path(__file__).parents[1] / "formats" / "2" / "halite_choices"
    return shipped_export(make_game("Halite-v0")) if request.param == "plans" else released


@pytest.fixture(scope="module")
def submission(player, tmp_path_factory):
    folder = tmp_path_factory.mktemp("units")
    trained = read_trained(player)
    (module,) = trained.modules.values()
    module.model_config["temperature"] = 0
    export(exported(trained, folder), folder / "submission.py", kaggle=True)
    return folder / "submission.py"


def test_no_file_of_a_submission_takes_the_name_of_another(submission):
    names = Counter()
    for node in ast.parse(submission.read_text()).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names[node.name] += 1
        elif isinstance(node, ast.Assign):
            found = (own for target in node.targets for own in ast.walk(target))
            names.update(own.id for own in found if isinstance(own, ast.Name))
    assert len(names) > 100 and [name for name, count in names.items() if count > 1] == []


def test_a_shipped_player_decides_alike_as_a_submission(player, submission):
    game, agent = make_game("Halite-v0"), runpy.run_path(submission)["agent"]
    worlds, actions = Worlds(game, 1, seed=3), game.blank_actions(1)
    (bot,), compared = load_bots(player, game, temperature=0), 0
    for step in range(100):
        bot.act(bot.allocate(1), worlds.state, actions)
        if step < 3 or step % 12 == 0:
            given = kaggle.observation(worlds.state, 0, 2), kaggle.configuration(game, worlds.state)
            answer = agent(*given)
            assert answer == kaggle.actions_to(worlds.state, 0, actions[0])[2]
            compared += len(answer)
        worlds.step(actions)
    assert compared > 50


@pytest.mark.slow
def test_that_submission_plays_in_kaggle(submission):
    (record,) = ask_kaggle([("run", {"episodeSteps": 30, "randomSeed": 4}, [submission] * 4)])
    assert not record["errors"] and record["statuses"] == ["DONE"] * 4


@pytest.mark.parametrize("observation", ["planes", "choices"])
def test_the_shipped_player_plays_any_board_through_pettingzoo(observation):
    env = parallel_env("Halite-v0", **SMALL | {"observation": observation}, opponents="idle")
    player, observations = load_player("trained", env), env.reset(seed=0)[0]
    player.reset(seed=0)
    while env.agents:
        observations, *_, infos = env.step(player.act(observations))
    assert infos["player_0"]["score"] > 6000


@pytest.mark.parametrize(
    ("id", "rivals"), [("Battle-v0", ["scripted"]), ("Halite-v0", ["miner"] * 3)]
)
def test_a_shipped_player_is_small_says_what_made_it_and_wins(id, rivals):
    folder = shipped_export(make_game(id))
    assert sum(path.stat().st_size for path in folder.iterdir()) < 2**20
    made_by = read_trained(folder).made_by
    assert made_by.command.split(", then ")[0].endswith(f"--seed {made_by.seed}")
    assert made_by.minutes > 0
    found = evaluate(id, ["trained", *rivals], games=4)
    means = {row["name"]: row["score"] for row in found["players"]}
    assert max(means, key=means.get) == "trained"
