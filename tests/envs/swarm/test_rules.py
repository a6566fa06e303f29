import copy
import json
import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from playing import random_legal, row_bytes

from covey.envs import Worlds, make_game, parallel_env
from covey.envs.swarm.state import ALIVE, EMPTY, WALL
from covey.evaluation.scoring import evaluate
from covey.policies import PlayerSpec, load_player

pytestmark = pytest.mark.xdist_group("swarm")
WOLF = {"name": "wolf", "cells": [[1, 1]], "attack_range": 1, "damage": 1}
SHEEP = {"name": "sheep", "cells": [[2, 1]]}
BITE = {"when": "attack", "by": "wolf", "against": "sheep", "attacker": 1}


def table(wolf=None, sheep=None, **rest):
    return {"size": 8, "groups": [WOLF | (wolf or {}), SHEEP | (sheep or {})]} | rest


def in_battle(steps=14):
    env = parallel_env("Battle-v0")
    observations, _ = env.reset(seed=4)
    player = load_player("scripted", env)
    player.reset(0)
    for _ in range(steps):
        observations, *_ = env.step(player.act(observations))
    return env


@pytest.mark.parametrize("steps", [0, 14])
def test_each_action_reaches_its_own_agent_from_the_first_step_and_after_deaths(steps):
    start = in_battle(steps)
    assert (len(start.agents) < 162) == (steps > 0)
    for agent in start.agents[::7]:
        env = copy.deepcopy(start)
        _, rewards, *_ = env.step({agent: 13})  # the others stay put
        assert rewards[agent] != pytest.approx(-0.005)
        actions = env.game_state.units["action"][0]
        attacked = {a for a in rewards if actions[env.possible_agents.index(a)] != 6}
        assert attacked == {agent}


def test_a_copy_in_mid_battle_gives_the_same_next_hundred_steps():
    env = in_battle(8)
    twin, rng = copy.deepcopy(env), np.random.default_rng(0)
    for _ in range(100):
        actions = dict(zip(env.agents, rng.integers(21, size=len(env.agents)), strict=True))
        first, second = env.step(actions), twin.step(actions)
        assert first[1:] == second[1:]
        assert all(np.array_equal(first[0][agent], second[0][agent]) for agent in first[0])


def test_a_dead_agent_gets_one_last_observation():
    env = parallel_env("Swarm-v0", scenario=table(sheep={"cells": [[2, 1], [5, 5]], "hp": 0.5}))
    env.reset(seed=0)
    observations, _, terminated, _, _ = env.step({"wolf_0": 7})
    assert terminated == {"wolf_0": False, "sheep_0": True, "sheep_1": False}
    assert observations["sheep_0"][1, 0, 3] == 1, "it sees the wolf"
    assert list(env.step({"sheep_0": 0})[0]) == env.agents == ["wolf_0", "sheep_1"]


squads = st.fixed_dictionaries(
    {
        "count": st.integers(1, 3),
        "width": st.integers(1, 3),
        "hp": st.sampled_from([0.5, 3]),
        "speed": st.sampled_from([0, 1.5, 3]),
        "view_range": st.sampled_from([1, 2.5, 4]),
        "attack_range": st.sampled_from([2, 3.5]),
        "damage": st.sampled_from([0, 1]),
        "attack_in_group": st.booleans(),
    }
)


@given(st.lists(squads, min_size=2, max_size=3), st.booleans(), st.integers(0, 2**64 - 1))
def test_any_table_keeps_the_grid_true_and_hides_what_is_unseen(groups, minimap, seed):
    groups = [group | {"name": f"g{number}"} for number, group in enumerate(groups)]
    scenario = {"size": 18, "groups": groups, "random_walls": 9}
    game = make_game("Swarm-v0", scenario=scenario, minimap_mode=minimap, extra_features=minimap)
    worlds, rng = Worlds(game, 2, seed=seed), np.random.default_rng(seed)
    for _ in range(6):
        worlds.step(random_legal(game, worlds.state, rng))
    redrawn, own = game.redraw(worlds.state, "g0", [5, 6]), game.groups[0].agents
    for state in (worlds.state, redrawn):
        for units, grid in zip(state.units, state.grid, strict=True):
            expected = np.where(grid == WALL, WALL, EMPTY)
            for number in np.flatnonzero(units["died"] == ALIVE):
                x, y = units[["x", "y"]][number]
                width = groups[game.group_of[number]]["width"]
                assert (expected[y : y + width, x : x + width] == EMPTY).all()
                expected[y : y + width, x : x + width] = number
            assert np.array_equal(grid, expected) and (grid == WALL).sum() == 68 + 9
    together = game.observe(worlds.state, [1] * len(own), own)
    assert np.array_equal(together, [game.observe(redrawn, [1], [agent])[0] for agent in own])


def test_a_redrawn_world_does_not_depend_on_what_is_hidden():
    scenario = table(sheep={"cells": [], "count": 3}, size=30)
    game = make_game("Swarm-v0", scenario=scenario | {"random_walls": 5})
    first, second = (Worlds(game, 1, seeds=[seed]).state for seed in (1000, 2000))
    assert row_bytes(first) != row_bytes(second)
    assert row_bytes(game.redraw(first, "wolf", [7])) == row_bytes(game.redraw(second, "wolf", [7]))


@pytest.mark.parametrize(
    ("id", "options", "figure"),
    [
        ("Battle-v0", {"map_size": 20}, "kills"),
        ("Battlefield-v0", {"map_size": 46}, "kills"),
        ("CombinedArms-v0", {"map_size": 20}, "kills"),
        ("AdversarialPursuit-v0", {"map_size": 20}, "score"),
        ("AdversarialPursuit-v0", {"map_size": 20, "opponents": {"predator": "scripted"}}, "score"),
        ("Gather-v0", {"map_size": 40}, "omnivore_kills"),
        ("TigerDeer-v0", {"map_size": 20, "opponents": {"deer": "random"}}, "tiger_kills"),
        ("TigerDeer-v0", {"map_size": 20, "opponents": "scripted"}, "score"),
    ],
)
def test_the_scripted_player_beats_random_and_idle(id, options, figure):
    players = [PlayerSpec(name) for name in ("scripted", "random", "idle")]
    scripted, *others = evaluate(id, options | {"max_cycles": 80}, players, 6)["players"]
    assert all(scripted[figure] > other[figure] for other in others)


def test_the_manuals_table_works_as_a_file_however_it_is_saved(tmp_path):
    manual = (Path(__file__).parents[3] / "docs" / "swarms.md").read_text(encoding="utf-8")
    text = re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1]
    (tmp_path / "my é.YML").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    (tmp_path / "a.json").write_text(json.dumps(yaml.safe_load(text)))
    sources = [tmp_path / "my é.YML", str(tmp_path / "a.json"), yaml.safe_load(text)]
    games = [make_game("Swarm-v0", scenario=source) for source in sources]
    stored = json.dumps(games[0].options.model_dump(mode="json", exclude_unset=True))
    assert str(tmp_path) not in stored
    games.append(make_game("Swarm-v0", **json.loads(stored)))
    assert len({row_bytes(Worlds(game, 1, seed=0).state) for game in games}) == 1


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        (table(sheep={"name": "wolf"}), "two groups are named 'wolf'"),
        (table(sheep={"cells": [[1, 1]]}), r"'sheep' at \(1, 1\) overlaps"),
        (table(wolf={"width": 2, "attack_range": 2}), "overlaps"),
        (table(walls=[[2, 1]]), "overlaps"),
        (table(sheep={"cells": [[7, 1]]}), "not within 1 to 6"),
        (table(walls=[[-1, 10**30]]), "not within 1 to 6"),
        (table(sheep={"cells": []}), "has no units"),
        (table(sheep={"count": 20}), "over half"),
        (table(sheep={"damage": 1}), "reaches no cell"),
        (table(wolf={"passive": True}), "is passive"),
        (table(sheep={"sped": 1}), r"groups\[1\].sped: no such key"),
        (table(sheep={"hp": float("nan")}), r"groups\[1\].hp"),
        (table(rewards=[BITE | {"against": "shep"}]), "did you mean 'sheep'"),
        (table(rewards=[BITE | {"by": "sheep", "against": "wolf"}]), "raise its attack_range"),
        (table(rewards=[BITE | {"against": "wolf"}]), "set its attack_in_group"),
        (table(wolf={"damage": 0}, rewards=[BITE | {"when": "kill"}]), "give it damage"),
        (table(size=1001), "size: input should be less"),
        (table(version=2), "version"),
        ([1, 2], "valid dictionary"),
    ],
)
def test_a_table_that_contradicts_itself_is_refused(scenario, message):
    with pytest.raises(ValueError, match=message):
        make_game("Swarm-v0", scenario=scenario)


@pytest.mark.parametrize(
    ("id", "options", "message"),
    [
        ("Battle-v0", {"map_size": 11}, "greater than or equal to 12"),
        ("Battle-v0", {"map_size": 1001}, "less than or equal to 1000"),
        ("Battle-v0", {"opponents": "scriptd"}, "did you mean 'scripted'"),
        ("Battle-v0", {"opponents": {"green": "idle"}}, "unknown team"),
        ("Gather-v0", {"opponents": "idle"}, "has one team"),
        (
            "Swarm-v0",
            {
                "scenario": table({"count": 150_000, "view_range": 15}, size=999),
                "extra_features": True,
            },
            "limit of 4 GB",
        ),
    ],
)
def test_bad_options_are_refused(id, options, message):
    with pytest.raises(ValueError, match=message):
        make_game(id, **options)


def test_a_map_with_no_room_for_a_wide_unit_is_an_error():
    walls = [[x, y] for x in (2, 5, 8) for y in (2, 5, 8)]
    env = parallel_env(
        "Swarm-v0",
        scenario=table(sheep={"cells": [], "count": 1, "width": 3}, walls=walls, size=11),
    )
    with pytest.raises(ValueError, match="found no room"):
        env.reset(seed=0)
