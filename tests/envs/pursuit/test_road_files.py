"""Each format of road file gives its edges, their directions and their times."""

import gzip
import json
import random
from functools import partial

import networkx as nx
import pytest
import scipy.io
import yaml

from covey.envs import make_game
from covey.envs.pursuit.formats import edge_lists, graph_files, limits, networkx_graphs
from covey.envs.pursuit.formats.weights import Weight

#: One street is one-way, and one takes longer uphill.
TIMES = {(1, 2): 2.0, (2, 1): 3.0, (2, 3): 1.5, (3, 4): 4.0, (4, 3): 4.0, (4, 1): 1.0, (1, 4): 1.0}


def rows(form, times):
    return "".join(form.format(a=a, b=b, time=time) for (a, b), time in times.items())


def size(times):
    return max(map(max, times))


def tntp(times, first=1):
    return (
        f"<NUMBER OF ZONES> 1\n<NUMBER OF NODES> {size(times)}\t\t\n<FIRST THRU NODE> {first}\n"
        f"<NUMBER OF LINKS> {len(times)}\n<END OF METADATA>\n\n\n"
        "~ \tInit node \tTerm node \tCapacity \tLength (ft) \tfftt(min) \tB\t;\n"
    ) + rows("\t{a}\t{b} \t900\t70\t{time}\t0.15\t;\n", times)


def dimacs(times):
    return f"c roads\np sp {size(times)} {len(times)}\nc\n" + rows("a {a} {b} {time}\n", times)


def matrix(times, kind="real general"):
    top = f"%%MatrixMarket matrix coordinate {kind}\n% roads\n"
    return f"{top}{size(times)} {size(times)} {len(times)}\n" + rows("{a} {b} {time}\n", times)


def graph_of(times):
    return nx.DiGraph(
        (a, b, {"travel_time": time} if time != "" else {}) for (a, b), time in times.items()
    )


def multiline(times):
    return "#x\n# GMT Mon\n# \n" + "\n".join(nx.generate_multiline_adjlist(graph_of(times)))


def line(points, kind="LineString", **properties):
    geometry = {"type": kind, "coordinates": points}
    return {"type": "Feature", "properties": properties, "geometry": geometry}


def collection(features):
    return json.dumps({"type": "FeatureCollection", "features": features})


def features(times):
    return [
        line([[a, 0], [a, b], [b, 0]], u=a, v=b, oneway=(b, a) not in times, travel_time=time)
        for (a, b), time in times.items()
    ]


def osmnx(times):
    cells = (f"{a},{b},0,{(b, a) not in times},{time}\n" for (a, b), time in times.items())
    return "u,v,key,oneway,travel_time\n" + "".join(cells)


FORMATS = {
    "tntp": tntp,
    "gr": dimacs,
    "mtx": matrix,
    "multiline_adjlist": multiline,
    "geojson": lambda times: collection(features(times)),
    "geojsonl": lambda times: "\n".join(map(json.dumps, features(times))),
    "csv": osmnx,
    "tsv": lambda times: (
        "Source\tTarget\tType\tTravel Time\n" + rows("{a}\t{b}\tDirected\t{time}\n", times)
    ),
    "graphml": lambda times: "\n".join(nx.generate_graphml(graph_of(times))),
    "gml": lambda times: "\n".join(nx.generate_gml(graph_of(times))),
}


@pytest.fixture
def saved(tmp_path):
    def save(suffix, text):
        (path := tmp_path / f"map.{suffix}").write_bytes(text.encode())
        return path

    return save


def times_of(path, weight="travel_time", **options):
    graph = graph_files.read(path, Weight(weight, True), **options)
    times = dict(zip(graph.edges, graph.times, strict=True))
    return times if graph.directed else times | {(b, a): t for (a, b), t in times.items()}


def edges_of(source, **options):
    game = make_game("Pursuit-v0", scenario=source, **{"weight": None} | options)
    return set(game.full.level.scenario.to_json()["edges"])


def both_ways(edges):
    return {*edges, *((b, a) for a, b in edges)}


@pytest.mark.parametrize("suffix", FORMATS)
def test_directions_and_times_count(saved, suffix):
    text = FORMATS[suffix](TIMES)
    path = saved(suffix, text)
    assert times_of(path) == TIMES and edges_of(path) == set(TIMES)
    with pytest.raises(ValueError, match="give weight=None"):
        make_game("Pursuit-v0", scenario=path)
    from_windows = ("\ufeff" + text + "\n\n").replace("\n", "\r\n").encode()
    (packed := path.with_name(f"MAP.{suffix.upper()}.gz")).write_bytes(gzip.compress(from_windows))
    assert times_of(packed) == TIMES


@pytest.mark.parametrize("time", [-1, 0, "", "slow", "inf"])
@pytest.mark.parametrize("suffix", FORMATS)
def test_a_bad_time_gets_one_line_that_names_its_edge(saved, suffix, time):
    path = saved(suffix, FORMATS[suffix](TIMES | {(2, 3): time}))
    with pytest.raises(ValueError, match=rf"map\.{suffix}: the edge from 2 to 3 has") as error:
        times_of(path)
    assert "\n" not in str(error.value)


def test_a_comma_in_a_time_is_decimal_only_where_that_is_plain(saved):
    def times(*typed):
        text = "".join(f"{n};{n + 1};{time}\n" for n, time in enumerate(typed))
        return list(
            times_of(saved("csv", "from;to;weight\n" + text), "weight", directed=True).values()
        )

    assert times("2,5", "1,250") == times("2.5", "1.250") == [2.5, 1.25]
    for typed in (("2", "1,250"), ("2,5", "1.250")):
        with pytest.raises(ValueError, match=r"from 1 to 2 .* thousands"):
            times(*typed)


@pytest.mark.parametrize("suffix", ["tntp", "gr", "mtx", "geojson", "csv", "tsv"])
def test_directed_overrules_the_file(saved, suffix):
    path = saved(suffix, FORMATS[suffix](TIMES))
    assert edges_of(path, directed=False) == both_ways(TIMES)
    assert edges_of(path, directed=True) == set(TIMES)


@pytest.mark.parametrize(
    ("column", "words", "lacking"),
    [
        ("oneway", ("True", "False", "False"), {(2, 1)}),
        ("One way", ("yes", "", "-1"), {(2, 1), (3, 1)}),
        ("ONEWAY", ("1.0", "0.0", "no"), {(2, 1)}),
        ("oneway", ("F", "B", "T"), {(2, 1), (3, 1)}),
        ("Type", ("Directed", "Undirected", "directed"), {(2, 1), (1, 3)}),
        ("type", ("primary", "", "lane"), set()),
        ("oneway", ("F", "T", "F"), "from 1 to 2 has the 'oneway' 'F'"),
        ("Type", ("Directed", "Mixed", ""), "from 2 to 3 has the 'Type' 'Mixed'"),
    ],
)
def test_a_column_gives_each_edges_direction(saved, column, words, lacking):
    path = saved("csv", "source,target,{}\n1,2,{}\n2,3,{}\n3,1,{}\n".format(column, *words))
    if isinstance(lacking, str):
        with pytest.raises(ValueError, match=f"{lacking}.*directed="):
            edges_of(path)
    else:
        assert edges_of(path) == both_ways([(1, 2), (2, 3), (3, 1)]) - lacking


def test_an_undirected_table_of_osmnx_runs_from_from_to_to(saved):
    path = saved("csv", "u,v,oneway,from,to\n1,2,True,2,1\n2,3,True,2,3\n1,3,False,3,1\n")
    assert edges_of(path, columns=["u", "v"]) == {(2, 1), (2, 3), (1, 3), (3, 1)}


def test_tntp_has_lengths_and_leaves_out_its_zones(saved):
    path = saved("tntp", tntp(TIMES | {(1, 2): 0}, first=2))
    assert times_of(path, "free_flow_time") == {e: t for e, t in TIMES.items() if 1 not in e}
    assert set(times_of(path, "length").values()) == {70}


@pytest.mark.parametrize("dense", [False, True])
def test_a_symmetric_matrix_runs_both_ways(tmp_path, dense):
    array = nx.to_scipy_sparse_array(nx.Graph([(1, 2, {"weight": 5}), (2, 3, {"weight": 2})]))
    scipy.io.mmwrite(path := tmp_path / "map.mtx", array.toarray() if dense else array)
    assert times_of(path, "weight") == {(1, 2): 5, (2, 1): 5, (2, 3): 2, (3, 2): 2}
    with pytest.raises(ValueError, match="'directed' applies only"):
        edges_of(path, directed=True)


def test_a_pattern_needs_no_weight(saved):
    text = matrix({(2, 1): "", (3, 2): ""}, "pattern symmetric")[1:]
    game = make_game("Pursuit-v0", scenario=saved("mtx", text))
    assert set(game.full.level.scenario.to_json()["edges"]) == both_ways([(1, 2), (2, 3)])


@pytest.mark.parametrize("write", [nx.write_adjlist, nx.write_multiline_adjlist])
@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
def test_networkx_adjacency_lists_are_read_back(tmp_path, write, delimiter):
    path, cycle = tmp_path / "map.adjlist", nx.cycle_graph("abcd", nx.DiGraph)
    for graph in (nx.petersen_graph(), nx.grid_2d_graph(3, 3), cycle):
        write(graph, path, delimiter=delimiter)
        assert edges_of(path) == edges_of(graph)
    write(towns := nx.path_graph(["New York", "Troy", "Salem"]), path, delimiter="\t")
    assert edges_of(path) == edges_of(towns)


def test_an_adjacency_list_by_hand_is_two_way_unless_it_is_in_doubt(saved):
    for text in ("1 2 3  # hub\n\n2 3\n", "1 2 3\n2 1 3\n3 1 2\n"):
        assert edges_of(saved("adjlist", text)) == both_ways([(1, 2), (1, 3), (2, 3)])
    with pytest.raises(ValueError, match="give directed=True"):
        edges_of(path := saved("adjlist", "1 2 3\n2 1\n"))
    assert edges_of(path, directed=True) == {(1, 2), (1, 3), (2, 1)}


WEST, MIDDLE, EAST, SOUTH, NORTH = (0, 0), (0.001, 0), (0.004, 0), (0.001, -0.002), (0.001, 0.002)
CROSSING = [
    line([WEST, MIDDLE, (0.002, 0), EAST], minutes=8, oneway="yes", **{"from": 1, "to": 9}),
    line([[(*SOUTH, 12), MIDDLE, NORTH]], "MultiLineString", minutes=2, **{"from": 2, "to": 9}),
    line(NORTH, "Point"),
    {"type": "Feature", "geometry": None, "properties": None},
]


def test_lines_meet_where_they_share_a_point(saved, call):
    path, arms = saved("geojson", collection(CROSSING)), [(WEST, MIDDLE), (MIDDLE, EAST)]
    expected = {*arms, *both_ways([(SOUTH, MIDDLE), (MIDDLE, NORTH)])}
    assert edges_of(path) == edges_of(saved("json", collection(CROSSING))) == expected
    for name, times in (("minutes", [2, 6, 1, 1]), ("length", [111.2, 333.6, 222.4, 222.4])):
        assert graph_files.read(path, Weight(name, True)).times[:4] == pytest.approx(times, 1e-3)
    assert edges_of(path, columns=["from", "to"]) == {(1, 9), (2, 9), (9, 2)}
    places = "attacker_start=(0,0)", "exits=(0.004, 0.0),(0.001,0.002)", "defender_starts=(0.001,0)"
    status, out, err = call("solve", path, "--json", *(w for p in places for w in ("--set", p)))
    assert status == 0 and json.loads(out)["lower"] == pytest.approx(1), err


def test_projected_lines_are_measured_in_their_own_unit(saved):
    path = saved("geojson", collection([line([[500_000, 100], [500_030, 140]])]))
    assert graph_files.read(path, Weight("length", True)).times == [50]


FAULTS = [
    ("tntp", tntp(TIMES).rsplit("\n", 2)[0], "6 links, and <NUMBER OF LINKS> is 7"),
    ("tntp", "<NUMBER OF ZONES> 2\nOrigin 1\n 2 : 5.0;", "give the network's file"),
    ("gr", dimacs(TIMES).rsplit("\n", 2)[0], "6 arcs"),
    ("gr", dimacs(TIMES).replace("a 4 1", "a 4 0"), "line 9, 'a 4 0 1.0'.*from 1 to 4"),
    ("gr", "p aux sp co 4\nv 1 0 0\n", "begin it with 'p sp"),
    ("mtx", matrix(TIMES).rsplit("\n", 2)[0], "not valid Matrix Market"),
    ("mtx", matrix(TIMES).replace("4 4 7", "4 5 7"), "must be square"),
    ("mtx", matrix(TIMES | {(2, 3): "1,5"}), "from 2 to 3 has the value '1,5'"),
    ("mtx", "%%MatrixMarket matrix array real general\n99999 99999\n1\n", "fewer than"),
    ("adjlist", "1: 2 3\n2: 3\n", "'1:' names no node"),
    ("adjlist", "#x\n# GMT Mon\nNew York Troy\nTroy\n", "'York' has no line"),
    ("adjlist", multiline(TIMES).rsplit("\n", 1)[0], "not valid adjacency list"),
    ("geojson", collection([line([0, 0], "Point")]), "no feature that is a LineString"),
    ("geojson", collection([*CROSSING, line([[0, 0]])]), "feature 4"),
]


@pytest.mark.parametrize(("suffix", "text", "message"), FAULTS, ids=[own[2] for own in FAULTS])
def test_a_faulty_file_is_refused_with_the_cause(saved, suffix, text, message):
    with pytest.raises(ValueError, match=message):
        edges_of(saved(suffix, text))


@pytest.mark.parametrize("suffix", [own for own in FORMATS if not own.endswith("ml")])
def test_a_damaged_file_loads_or_gets_one_line(saved, suffix):
    rng, text = random.Random(0), FORMATS[suffix](TIMES)
    for _ in range(150):
        at, junk = rng.randrange(len(text)), rng.choice(["", *'09-.e \t\n"[]{},;%#\0\x1b²'])
        path = saved(suffix, text[:at] + junk + text[at + rng.randint(0, 3) :])
        try:
            graph = graph_files.read(path, Weight("travel_time", True))
        except ValueError as error:
            assert str(error).isprintable()
        else:
            assert all(time > 0 for time in graph.times or ())


def scenario(dump, times, node=int):
    return dump({"name": "x", "edges": [[node(a), node(b)] for a, b in times], "horizon": 3})


def node_link(dump, times):
    return dump(nx.node_link_data(graph_of(times), edges="links"))


COUNTED = {
    **FORMATS,
    "edgelist": lambda times: "# roads\n" + rows("({a}, 0) ({b}, 0) {{'w': {time}}}\n", times),
    "txt": lambda times: "Roads\nid;from;to\n" + rows('{a}{b}{time}; "{a}";{b}.0\n', times),
    "adjlist": lambda times: "\n".join(nx.generate_adjlist(graph_of(times))),
    "json": partial(scenario, json.dumps),
    "tuples.json": partial(scenario, partial(json.dumps, indent=1), node=lambda n: [n % 5, n // 5]),
    "yaml": partial(scenario, yaml.dump),
    "flow.yaml": partial(scenario, partial(yaml.dump, default_flow_style=None), node="n {}".format),
    "links.json": partial(node_link, json.dumps),
    "links.yaml": partial(node_link, yaml.dump),
}


@pytest.mark.parametrize("suffix", COUNTED)
def test_a_file_is_counted_exactly_before_it_is_parsed(saved, monkeypatch, suffix):
    times = {(n + 1, (n + step) % 30 + 1): 1 for step in (1, 2) for n in range(30)}
    path = saved(suffix, COUNTED[suffix](times))

    def read(nodes, edges):
        for module in (limits, edge_lists):
            monkeypatch.setattr(module, "MAX_NODES", nodes)
        for module in (limits, graph_files):
            monkeypatch.setattr(module, "MAX_EDGES", edges)
        return graph_files.read(path, Weight(said=True), directed=True)

    read(30, 62)  # a list's title and header count as rows
    monkeypatch.setattr(graph_files, "parse_data", None)
    monkeypatch.setattr(networkx_graphs, "reading", None)
    with pytest.raises(ValueError, match="limit of 29 nodes"):
        read(29, 62)
    with pytest.raises(ValueError, match="limit of 59 edges"):
        read(30, 59)
