"""A graph's columns, times and places count, or the graph is refused with the way to settle it."""

import json
import shutil
from pathlib import Path

import networkx as nx
import pytest

from covey.envs import make_game
from covey.envs.pursuit.options import PursuitOptions

CASES = Path(__file__).parent / "cases"
SIX = [(10, 11), (11, 12), (12, 13), (11, 14), (14, 13), (13, 15)]
ROADS = ["attacker_start=3", "defender_starts=2", "exits=1", "horizon=3"]


def pursuit(source, **options):
    return make_game("Pursuit-v0", scenario=source, **options)


def scenario_of(source, **options):
    return pursuit(source, **options).full.level.scenario


def sets(*pairs):
    return [word for pair in pairs for word in ("--set", pair)]


def solved(call, *arguments):
    status, out, err = call("solve", *arguments, "--json")
    assert status == 0, err
    return json.loads(out)


#: The columns that a reader of the refusal would give, and the edges.
UNCLEAR = {
    "R_table.txt": ([1, 2], SIX),
    "arcgis.csv": (["FNODE_", "TNODE_"], SIX),
    "arrow.txt": ([0, 2], SIX),
    "gtfs.csv": (["from_stop_id", "to_stop_id"], SIX),
    "pandas_df_edges.csv": ([1, 2], SIX),
    "roads.csv": ([1, 2], [(4, 5), (3, 4), (1, 2), (2, 3), (6, 7), (3, 6)]),
    "marked_header.txt": ([0, 1], [(1, 2), (2, 3), (3, 4), (4, 1)]),
    "tagged_rows.txt": ([1, 2], [(1, 2), (2, 3), (3, 4), (4, 1)]),
    "numbered_rows.txt": ([1, 2], [(10, 11), (11, 12), (12, 13), (13, 10)]),
}


@pytest.mark.parametrize("name", UNCLEAR)
def test_unclear_ends_are_asked_for(name, call):
    (columns, edges), path = UNCLEAR[name], CASES / "edges" / name
    status, _, err = call("solve", path)
    first = path.read_text().splitlines()[0]
    assert status == 2 and "columns=" in err and repr(first) in err and err.count("\n") == 1
    assert scenario_of(path, columns=columns) == scenario_of({"edges": edges})
    typed = solved(call, path, *sets(f"columns={','.join(map(str, columns))}"))
    assert typed["drawn"] == scenario_of({"edges": edges}).places


@pytest.mark.parametrize("columns", ["1,2", "[1, 2]", "start_junction,end_junction"])
def test_the_roads_have_their_value(call, columns):
    path, settings = CASES / "edges/roads.csv", sets(f"columns={columns}", *ROADS)
    assert solved(call, path, *settings)["lower"] == pytest.approx(1)
    arguments = "Pursuit-v0", "cover", "--games", 8, "--json", *sets(f"scenario={path}")
    status, out, _ = call("evaluate", *arguments, *settings)
    assert status == 0 and json.loads(out)["players"][0]["score"] == 1


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("edges/hash_node.csv", "line 2, '#1,#2', may be an edge"),
        ("edges/adj_float.csv", "matrix"),
        ("edges/adjlist.txt", "adjacency list"),
        ("blank_defenders.yaml", "'defender_starts' is blank"),
        ("misspelt_node_link.json", "'defender_start', but no 'defender_starts', and 'exit', but"),
    ],
)
def test_what_is_no_plain_graph_is_refused(name, message):
    with pytest.raises(ValueError, match=message):
        pursuit(CASES / name)


def test_a_grids_nodes_are_tuples_in_a_list_and_on_the_command_line(call, tmp_path):
    grid = nx.grid_2d_graph(2, 3)
    assert scenario_of(CASES / "edges/nx_grid.edgelist") == scenario_of(grid)
    nx.write_graphml(grid, tmp_path / "grid.graphml")
    places = sets(
        "attacker_start=(0,0)", "defender_starts=(1, 2)", "exits=(0,2),(1,2)", "horizon=2"
    )
    for path in (CASES / "edges/nx_grid.edgelist", tmp_path / "grid.graphml"):
        result = solved(call, path, *places)
        assert result["lower"] == pytest.approx(1) and result["notes"] == []
    assert scenario_of(grid, defender_starts="(1, 2)").places["defender_starts"] == [(1, 2)]


def timed(key, *times):
    graph = nx.Graph()
    for edge, time in zip([(1, 2), (2, 3), (3, 4)], times, strict=True):
        graph.add_edge(*edge, **{key: time} if time is not None else {})
    return graph


def saved(write, suffix):
    def save(graph, folder):
        write(graph, path := folder / f"map.{suffix}")
        return path

    return save


def table(graph, path):
    (key,) = {key for *_, data in graph.edges(data=True) for key in data}
    rows = "".join(f"{a},{b},{time}\n" for a, b, time in graph.edges(data=key, default=""))
    path.write_text(f"from,to,{key}\n{rows}")


def node_link(graph):
    return nx.node_link_data(graph, edges="links")


ROUTES = {
    "graph": lambda graph, _: graph,
    "multigraph": lambda graph, _: nx.MultiDiGraph(graph),
    "mapping": lambda graph, _: node_link(graph),
    "list": lambda graph, _: ["grid7", graph],
    "folder": lambda graph, folder: saved(nx.write_gml, "gml")(graph, folder).parent,
    "graphml": saved(nx.write_graphml, "graphml.gz"),
    "gml": saved(nx.write_gml, "gml"),
    "edgelist": saved(nx.write_edgelist, "edgelist"),
    "csv": saved(table, "csv"),
    "json": saved(lambda graph, path: path.write_text(json.dumps(node_link(graph))), "json"),
}


@pytest.mark.parametrize("route", ROUTES)
def test_times_that_vary_need_weight_said(route, tmp_path):
    def load(graph, **options):
        return pursuit(ROUTES[route](graph, tmp_path), **options).full.level.maps[-1].scenario

    plain = scenario_of(nx.path_graph([1, 2, 3, 4]))
    for graph in (timed("weight", 1, 10, 1), timed("travel_time", 2.5, None, 2.5)):
        (key,) = graph[1][2]
        with pytest.raises(ValueError, match=f"{key}.*give weight=None.* or weight='{key}'"):
            load(graph)
        assert load(graph, weight=None) == plain
    assert load(timed("length", 1, 10, 1)) == load(timed("weight", 3, 3.0, 3)) == plain
    assert load(timed("minutes", 1, 1.0, 1), weight="minutes") == plain
    with pytest.raises(ValueError, match="no edge has 'time'"):
        load(timed("minutes", 1, 1, 1), weight="time")


@pytest.mark.parametrize("time", [-2, 0, None, "slow"])
@pytest.mark.parametrize("route", ROUTES)
def test_a_bad_time_gets_one_line_that_names_its_edge(route, time, tmp_path):
    with pytest.raises(ValueError, match=r"the edge from 2 to 3 has .*'minutes'") as error:
        pursuit(ROUTES[route](timed("minutes", 1, time, 4), tmp_path), weight="minutes")
    assert "\n" not in str(error.value)


def test_a_default_weight_in_graphml_counts(tmp_path):
    (graph := timed("weight", 1, None, 1)).graph["edge_default"] = {"weight": 5}
    nx.write_graphml(graph, tmp_path / "map.graphml")
    with pytest.raises(ValueError, match="such as 1 and 5"):
        pursuit(tmp_path / "map.graphml")


def test_weight_as_typed(call, tmp_path):
    table(timed("weight", 1, 10, 1), tmp_path / "map.csv")
    status, _, err = call("solve", "map.csv", *sets(*ROADS))
    assert status == 2 and "weight=None" in err
    assert solved(call, "map.csv", *sets("weight=None", *ROADS))["solved"]


def test_a_game_keeps_the_graph_and_needs_neither_option_again(tmp_path):
    (path := tmp_path / "map.csv").write_text("id,x,y,weight\n1,1,2,5\n2,2,3,7\n3,3,4,1\n")
    game = pursuit(path, columns=["x", "y"], weight=None)
    path.unlink()
    stored = game.options.model_dump(mode="json")
    assert not stored.keys() & {"columns", "weight"}  # so stored results keep their digests
    for options in (stored, game.options.given(), game.options.resolved()):
        assert make_game("Pursuit-v0", **options).fingerprint == game.fingerprint


def test_columns_hold_for_every_list_in_a_folder(tmp_path):
    for name in ("arcgis.csv", "gtfs.csv"):
        shutil.copy(CASES / "edges" / name, tmp_path)
    maps = pursuit(tmp_path, columns=[1, 2]).full.level.maps
    assert [own.scenario for own in maps] == [scenario_of({"edges": SIX})] * 2


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        *((own, {"columns": [0, 1]}, "'columns' applies only") for own in ("grid7", "random_maps")),
        (nx.path_graph(5), {"columns": [0, 1]}, "'columns' applies only"),
        (CASES / "places.graphml", {"columns": [0, 1]}, "'columns' applies only"),
        *((own, {"weight": "w"}, "'weight' applies only") for own in ("grid7", "random_grid")),
        ({"edges": SIX}, {"weight": "w"}, "'weight' applies only"),
        (CASES / "places.graphml", {"map_seed": 1}, "'map_seed' applies only"),
        ({"edges": SIX}, {"defender_starts": 10, "num_defenders": 2}, "'num_defenders' applies"),
        *(("x.csv", {"columns": own}, "two different") for own in (1, [1, 1], [-1, 0], [0, "a"])),
        ({"edges": "roads.csv"}, {}, "make a file the scenario"),
    ],
)
def test_an_option_without_effect_is_refused(source, options, message):
    with pytest.raises(ValueError, match=message):
        pursuit(source, **options)


def test_graphmls_attributes_count(call):
    result = solved(call, CASES / "places.graphml")
    assert result["upper"] == 0 and result["drawn"] == {} and result["notes"] == []
    places = {"attacker_start": 5, "defender_starts": [2], "exits": [1, 9], "horizon": 4}
    assert scenario_of(CASES / "places.graphml").places == places
    assert scenario_of(nx.read_graphml(CASES / "places.graphml")).places == places


@pytest.mark.parametrize("route", ["graph", "mapping", "graphml", "gml", "json"])
def test_a_graphs_places_are_read_or_refused(route, tmp_path):
    def places(options=(), **attributes):
        (graph := nx.path_graph(9)).graph |= attributes
        return scenario_of(ROUTES[route](graph, tmp_path), **dict(options)).places

    for text in ("1,8", "[1, 8]", "1 8", "['1', '8']", "(1, 8)", "1.0; 8.0"):
        assert places(exits=text, attacker_start=4.0)["exits"] == [1, 8]
    assert places(exits=8, horizontal_datum="x", crs="y", name="exit")["exits"] == [8]
    for key in ("exit", "Exits", "exit_nodes", "exitNodes", "defenders", "attacker", "horizn"):
        with pytest.raises(ValueError, match=f"it has '{key}', but no"):
            places(**{key: 3})
    with pytest.raises(ValueError, match="'exits' is blank"):
        places(exits="")
    assert places({"exits": 8}, exit=1)["exits"] == places({"exits": 8}, exits="")["exits"] == [8]


def test_one_node_stands_for_a_list_of_one(call):
    assert scenario_of("grid7", defender_starts=11) == scenario_of("grid7", defender_starts=[11])
    assert solved(call, "grid7", *sets("defender_starts=11"))["upper"] == 0
    assert PursuitOptions(attacker=25).attacker == [25]
    towns = {"edges": [["Paris, TX", "a"], ["a", "b"], ["b", "c"]], "attacker_start": "b"}
    assert scenario_of(towns, exits="Paris, TX").places["exits"] == ["Paris, TX"]
    assert scenario_of(towns, exits="a, c").places["exits"] == ["a", "c"]


def test_the_output_says_which_places_were_drawn(call, tmp_path):
    nx.write_edgelist(graph := nx.path_graph(9), tmp_path / "map.txt")
    game = pursuit(graph, attacker_start=4, horizon=4)
    places = game.full.level.scenario.places
    (note,) = game.notes
    assert f"defender_starts={places['defender_starts']}, exits={places['exits']}." in note
    assert "attacker_start" not in note
    settings = sets("attacker_start=4", "horizon=4")
    assert note in call("solve", "map.txt", *settings)[1]
    assert solved(call, "map.txt", *settings)["notes"] == [note]
    # Workers build the game again from its options.
    assert make_game("Pursuit-v0", **game.options.given()).notes == [note]
    again = make_game("Pursuit-v0", **game.options.given() | {"exits": [0]})
    assert "defender_starts" in again.notes[0] and "exits" not in again.notes[0]
    assert pursuit(graph, **places).notes == pursuit("grid7").notes == []
    assert "exits=" in pursuit("random_grid").notes[0]
    assert "map_seed=3" in pursuit("random_maps", map_seed=3).notes[0]
    many = pursuit(["grid7", *[graph] * 12], horizon=7).notes
    assert many[0].startswith("Map 1: ") and len(many) == 11 and "2 more" in many[-1]


def test_the_options_that_made_a_map_may_come_again_beside_it():
    """As they do in a curriculum's task, once its file has been read."""
    task = {"columns": [1, 2], "directed": True, "map_seed": 2}
    game = pursuit(CASES / "edges/roads.csv", **task)
    assert pursuit(game.options.scenario, **task).fingerprint == game.fingerprint
    for changed in ({"columns": [0, 1]}, {"map_seed": 3}):
        with pytest.raises(ValueError, match="applies only"):
            pursuit(game.options.scenario, **task | changed)


@pytest.mark.parametrize(
    ("above", "row"),
    [
        ("", "{a} {b} {n}.5"),
        ("% sym\n", "{a} {b} {{'weight': {n}}}"),
        ("von;nach;weight\n", "{a};{b};{n}"),
        ("source,target,oneway\n", "{a},{b},True"),
        ("id,von,nach\n", "{n},{a},{b}"),
        ("id,source,target,weight\n", "{n},{a},{b},{n}"),
    ],
)
def test_a_checkpoints_options_that_name_a_file_give_the_graph_they_gave(tmp_path, above, row):
    rows = (row.format(a=a, b=b, n=n) for n, (a, b) in enumerate(SIX))
    (path := tmp_path / "map.csv").write_text(above + "\n".join(rows))
    game = make_game("Pursuit-v0", **PursuitOptions.upgraded({"scenario": str(path)}))
    assert game.full.level.scenario == scenario_of({"edges": SIX})
