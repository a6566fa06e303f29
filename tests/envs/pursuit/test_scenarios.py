import itertools
import json

import networkx as nx
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from covey.envs import make_game, parallel_env
from covey.envs.pursuit.rules.scenario import Scenario, Streets

PLACES = {"attacker_start": 2, "defender_starts": [10], "exits": [1, 11], "horizon": 3}
GAME = {"edges": [[1, 2], [2, 10], [10, 11]], **PLACES}


def scenario_of(source, **options):
    return make_game("Pursuit-v0", scenario=source, **options).full.level.scenario


def graphml(graph):
    return "\n".join(nx.generate_graphml(graph))


FILES = {
    "plain.json": json.dumps(GAME).encode(),
    "bom and spaces é.JSON": b"\xef\xbb\xbf" + json.dumps(GAME).encode(),
    "powershell.json": json.dumps(GAME, indent=2).replace("\n", "\r\n").encode("utf-16"),
    "quoted.json": json.dumps(GAME | {"edges": [["1", "2"], ["10", 2.0], [10, "11"]]}).encode(),
    "repeats.json": json.dumps(GAME | {"edges": [*GAME["edges"], [2, 1], [2, 2]]}).encode(),
    "exits.json": json.dumps(GAME | {"exits": [11, 1, 11]}).encode(),
    "plain.yaml": yaml.dump(GAME).encode(),
    "windows.yml": yaml.dump(GAME).replace("\n", "\r\n").encode("utf-8-sig"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_as_people_save_it_gives_the_same_game(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    assert scenario_of(tmp_path / name) == scenario_of(GAME)


def test_graphs_give_the_same_game(tmp_path):
    graph = nx.MultiGraph([*GAME["edges"], [1, 2]])
    (tmp_path / "map.graphml").write_text(graphml(graph))
    assert scenario_of(graph, **PLACES) == scenario_of(GAME)
    assert scenario_of(str(tmp_path / "map.graphml"), **PLACES) == scenario_of(GAME)
    assert scenario_of(nx.Graph(GAME["edges"], **PLACES)) == scenario_of(GAME)


def test_typed_names_are_text(tmp_path):
    names = [1.1, "1.10", "0123456", 42798, "NO", "null", "1:30", "2020-01-01", "1_0", 10, "true"]
    edges = "".join(f"  - [{a}, {b}]\n" for a, b in itertools.pairwise(names))
    text = f"edges:\n{edges}attacker_start: 1.10\ndefender_starts: [NO]\nexits: ['1.1']\n"
    (tmp_path / "map.yaml").write_text(f"{text}horizon: 010\ndirected: no")
    scenario = scenario_of(tmp_path / "map.yaml")
    stored = scenario.to_json()
    assert set(stored["nodes"]) == set(names) and len(stored["edges"]) == 20
    assert [stored[key] for key in PLACES] == ["1.10", ["NO"], [1.1], 10]
    (tmp_path / "stored.json").write_text(json.dumps(stored))
    assert scenario_of(tmp_path / "stored.json") == scenario

    typed = json.dumps(GAME).replace("[1, 2]", "[1, 2], [1.1, 2.00], [1.10, 2]")
    (tmp_path / "map.json").write_text(typed)
    assert scenario_of(tmp_path / "map.json").streets.ids == (1, 1.1, 2, 10, 11, "1.10")


@pytest.mark.parametrize(
    ("name", "twin"),
    [
        ("east", "east "),
        ("caf\u00e9", "cafe\u0301"),
        ("a b", "a\u00a0b"),
        ("east", "\u200beast"),
        (7, " 7"),
    ],
)
def test_names_that_look_the_same_are_never_two_nodes(name, twin, tmp_path):
    game = GAME | {"edges": [*GAME["edges"], [2, name], [twin, 11]]}
    files = {"json": json.dumps(game), "yaml": yaml.dump(game)}
    files["graphml"] = graphml(nx.Graph(game["edges"]))
    for suffix, text in files.items():
        (tmp_path / f"map.{suffix}").write_text(text)
    for source in (game, nx.Graph(game["edges"]), *tmp_path.iterdir()):
        with pytest.raises(ValueError, match="differ only in type, spacing or Unicode form"):
            scenario_of(source, **PLACES)
    one = GAME | {"edges": [*GAME["edges"], [2, name]]}
    assert scenario_of(one, exits=[twin]) == scenario_of(one, exits=[name])
    # An older export may hold such a graph, and its policy knows no other.
    stored = Scenario(Streets.from_edges(game["edges"], False), 1, (3,), (0,), 3)
    assert scenario_of(json.loads(json.dumps(stored.to_json()))) == stored


def test_one_way_streets_with_names(tmp_path):
    edges = [("west", "mid"), ("mid", "east"), ("mid", "east"), ("east", "Zoo"), ("Zoo", "west")]
    (tmp_path / "map.graphml").write_text(graphml(nx.MultiDiGraph(edges)))
    env = parallel_env(
        "Pursuit-v0",
        scenario=tmp_path / "map.graphml",
        attacker_start="mid",
        defender_starts=["west"],
        exits=["Zoo"],
        render_mode="rgb_array",
    )
    level = env.game.full.level
    ids = level.scenario.streets.ids
    assert [ids[node] for node in level.board.moves[ids.index("mid")]] == ["east", "mid"]
    env.reset()
    assert env.render().std() > 0


@pytest.mark.parametrize("source", [nx.grid_2d_graph(6, 6), "random_grid"])
def test_places_follow_the_seed_and_survive_being_stored(source):
    first, again, other = (scenario_of(source, map_seed=seed) for seed in (1, 1, 2))
    assert first == again != other
    assert scenario_of(json.loads(json.dumps(first.to_json()))) == first


def test_options_replace_a_built_in_scenarios_places():
    three = scenario_of("grid7", defender_starts=[23, 27, 39])
    assert three.digest == scenario_of("grid7_three").digest != scenario_of("grid7").digest


MISTAKES = {
    "did you mean 'scenario'": {"scenaro": "grid7"},
    "did you mean 'grid7'": {"scenario": "Grid_7"},
    "did you mean 'adaptive'": {"attacker": "adaptiv"},
    "did you mean 'cover'": {"attacker": None, "defenders": "covr"},
    "both sides": {"defenders": "cover"},
    "attacker_start 99 is not in the graph": {"attacker_start": 99},
    "defender start 'x' is not in the graph": {"defender_starts": ["x"]},
    "exit 35 is not in the graph": {"exits": [35]},
    "is an exit": {"attacker_start": 1},
    "set horizon to 3 or more": {"horizon": 2},
    "no exit is reachable.*choose other": {"scenario": GAME | {"edges": [[1, 11], [2, 10]]}},
    "'horizon': input should be less than or equal to 1000": {"horizon": 10**9},
    "must begin at attacker_start": {"attacker": [24]},
    "from 25 to 1, but no edge": {"attacker": [25, 1]},
    "longer than the horizon": {"attacker": [25] * 9},
    "applies only to 'random_grid'": {"grid_size": 9},
    "'map_seed' applies only to": {"scenario": GAME, "map_seed": 1},
    "'directed' applies only to edge lists": {"directed": True},
    "'num_maps' applies only": {"scenario": ["grid7"], "num_maps": 3},
    "'exits' applies only": {"scenario": "random_maps", "exits": [1]},
    "holds 0 maps": {"scenario": []},
    "map 1: no exit": {"scenario": [GAME, GAME | {"edges": [[1, 11], [2, 10]]}]},
    "names the nodes of one map": {"scenario": ["grid7", GAME], "observation": "vector"},
    "on many maps the attacker": {"scenario": ["grid7", GAME], "attacker": "adaptive"},
    "did you mean 'exits'": {"scenario": GAME | {"exit": [1]}},
    "'nodes' lists 2 twice": {"scenario": GAME | {"nodes": [2, "2"]}},
    "must be a pair": {"scenario": GAME | {"edges": [[1, 2, 3]]}},
    "more than the limit of 255": {"scenario": nx.star_graph(300)},
    "differ only in type": {"scenario": nx.Graph([(7, "7")])},
    "no random grid": {"scenario": "random_grid", "side_probability": 0.01},
    "must end in": {"scenario": "map.xlsx"},
    "not a name, a file": {"scenario": 7},
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_gets_one_line_that_names_it(message):
    with pytest.raises(ValueError, match=message) as error:
        make_game("Pursuit-v0", **MISTAKES[message])
    assert "\n" not in str(error.value)


def test_unknown_ids_and_missing_files():
    with pytest.raises(ValueError, match="did you mean 'Pursuit-v0'"):
        make_game("covey/pursuit")
    with pytest.raises(FileNotFoundError, match=r"nowhere\.json"):
        scenario_of("nowhere.json")


BROKEN = {
    "cut.json": json.dumps(GAME)[:-9],
    "empty.json": "",
    "list.json": "[1, 2]",
    "deep.json": "[" * 100_000,
    "deep.yaml": "- " * 5_000,
    "code.yaml": "edges: !!python/object/apply:os.getcwd []",
    "laughs.yaml": "edges: [&a0 [1, 2], "
    + ", ".join(f"&a{n + 1} [*a{n}, *a{n}]" for n in range(60))
    + "]\n"
    + yaml.dump(PLACES),
    "cut.graphml": graphml(nx.path_graph(3))[:-30],
    "key twice.json": json.dumps(GAME).replace("{", '{"exits": [1], '),
    "key twice.yaml": yaml.dump(GAME) + "exits: [1]",
    "node twice.graphml": graphml(nx.path_graph(9)).replace('<node id="2"', '<node id="1"'),
    "other.graphml": "<html></html>",
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_named_in_one_line(tmp_path, name):
    (tmp_path / name).write_text(BROKEN[name])
    with pytest.raises(ValueError, match=name) as error:
        scenario_of(tmp_path / name)
    assert "\n" not in str(error.value)


@given(st.sampled_from(["json", "yaml", "graphml"]), st.integers(0, 10**6), st.binary(max_size=3))
def test_a_damaged_file_loads_or_gets_a_one_line_error(tmp_path_factory, kind, place, junk):
    texts = {"json": json.dumps(GAME), "yaml": yaml.dump(GAME)}
    data = texts.get(kind, graphml(nx.Graph(GAME["edges"]))).encode()
    at, path = place % len(data), tmp_path_factory.mktemp("damage") / f"game.{kind}"
    path.write_bytes(data[:at] + junk + data[at + 1 :])
    try:
        assert scenario_of(path).horizon >= 1
    except ValueError as error:
        assert path.name in str(error) and "\n" not in str(error)
