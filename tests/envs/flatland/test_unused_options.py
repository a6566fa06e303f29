"""An option that the others leave without effect is refused, unless it was stored."""

import json
import shutil

import pytest
from flatland_levels import E, line, train

from covey.envs import RobustActions, make_game
from covey.envs.adapters.rllib import GameMultiAgentEnv
from covey.envs.flatland import plan_level
from covey.envs.unused import stored_options
from covey.policies.players import load_bots
from covey.policies.shipped import shipped_export

PLAIN, META = "Flatland-v0", "FlatlandMeta-v0"
LINE = line(train([0, 1, E], [0, 6]))
BREAKING = LINE | {"malfunctions": {"rate": 0.1, "min_duration": 1, "max_duration": 3}}
#: The game, the option, other options under which it does nothing, and some under which it counts.
CASES = [
    (PLAIN, {"tree_depth": 3}, {"observation": "path"}, {"observation": "raw_tree"}),
    (PLAIN, {"tree_conflicts": True}, {"observation": "global"}, {}),
    (PLAIN, {"observation_radius": 10}, {"observation": "raw_tree"}, {}),
    (PLAIN, {"prediction_depth": 9}, {}, {"tree_conflicts": True}),
    (PLAIN, {"prediction_depth": 9}, {"observation": "none"}, {"observation": "traffic"}),
    (PLAIN, {"level_seed": 4}, {}, {"regenerate_schedule": False}),
    (PLAIN, {"malfunction_interval": 9}, {"malfunctions": "none"}, {}),
    (PLAIN, {"malfunction_duration_min": 2}, {"malfunction_interval": 0}, {}),
    (PLAIN, {"malfunction_duration_max": 9}, {"level": LINE}, {"level": BREAKING}),
    ("FlatlandRobust-v0", {"max_detour": 3}, {"guard": "timed"}, {}),
    ("FlatlandRobust-v1", {"give_way": False}, {}, {"guard": "reserved"}),
    (META, {"tree_depth": 1}, {}, {"observation": "tree"}),
    (META, {"give_way": False}, {"guard": "planner"}, {}),
    (META, {"plan_iterations": 5}, {}, {"guard": "planner"}),
    (META, {"repair_iterations": 5}, {"guard": "planner", "malfunctions": "none"}, None),
    ("FlatlandDispatch-v0", {"tree_depth": 3}, {}, None),
]


@pytest.mark.parametrize(("id", "option", "idle", "counting"), CASES)
def test_it_is_refused_from_a_user_and_dropped_from_what_was_stored(id, option, idle, counting):
    (name,) = option
    with pytest.raises(ValueError, match=f"^{id} option '{name}': .*; leave it out[^\n]*$"):
        make_game(id, **option, **idle)
    with stored_options():
        game = make_game(id, **option, **idle)
    assert name not in game.options.given()
    make_game(id, **game.options.resolved())
    if counting is not None:
        make_game(id, **option, **counting)


def test_resolved_options_hold_a_presets_malfunctions_even_where_there_are_none():
    options = make_game(PLAIN, preset="Test_03", malfunctions="none").options.resolved()
    assert make_game(PLAIN, **options).options.malfunction_interval == 4500


def test_settings_of_guards_and_players_are_refused_alike():
    game = make_game(PLAIN, level=LINE)
    for attempt in (
        lambda: RobustActions(game, "timeless", give_way=False),
        lambda: load_bots("shortest_path", game, guard="timed", max_detour=2),
        lambda: load_bots("planner", game, repair_iterations=0, repair_seconds=1),
        lambda: plan_level(LINE, iterations=0, repair_iterations=0, seconds=1),
    ):
        with pytest.raises(ValueError, match="has no effect without"):
            attempt()


def test_a_dispatcher_plays_a_game_with_any_tree():
    assert load_bots("trained", make_game(PLAIN, tree_depth=3, observation_radius=10))


def test_an_export_and_a_checkpoints_env_config_that_hold_one_still_open(tmp_path):
    export = shutil.copytree(shipped_export(game := make_game(PLAIN)), tmp_path / "export")
    manifest = json.loads((path := export / "manifest.json").read_text())
    manifest["options"] |= {"tree_depth": 3, "level_seed": 5}
    path.write_text(json.dumps(manifest))
    assert load_bots(export, game)
    assert GameMultiAgentEnv({"game": PLAIN, "observation": "path", "tree_depth": 3}).reset()
