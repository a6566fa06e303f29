import gzip
import json

import networkx as nx
import pytest

from covey.envs import make_game
from covey.envs.pursuit import graph_files

PAIRS = [(1, 2), (2, 10), (10, 11), (2, 3), (3, 11), (3, 4)]
WORDS = dict(zip((1, 2, 3, 4, 10, 11), ("a", "b", "start", "end", "Zoo", "é"), strict=True))
PLACES = {"attacker_start": 2, "defender_starts": [10], "exits": [1, 11], "horizon": 3}


def scenario_of(source, **options):
    return make_game("Pursuit-v0", scenario=source, **options).full.level.scenario


def lines(form, pairs, above=""):
    return above + "".join(form.format(*pair, n=n) + "\n" for n, pair in enumerate(pairs))


LISTS = {
    "clean": ("{},{}", ""),
    "header": ("{},{}", "source,target\n"),
    "short header": ("{} {}", "u v\n"),
    "title": ("{},{}", "Streets of the old town\n\nFrom,To\n"),
    "title alone": ("{},{}", "Streets of the old town,\n"),
    "semicolons": ("{};{};1,5", "sep=;\nFrom Node;To Node;Länge\n"),
    "blank rows": ("{},{}\r\n,\r\n\r", "\ufeff"),
    "weights": ("{} {} 0.5", ""),
    "decimal commas": ("{}\t{}\t0,5", "# a comment\n# FromNodeId\tToNodeId\n"),
    "networkx": ("{} {} {{'weight': 1, 'name': 'x, y'}}", ""),
    "pandas": ("{n},{},{},7", ",source,target,weight\n"),
    "weight first": ("3,{1},{0}", "weight,target,source\n"),
    "empty column": ("{},,{}", "from,,to\n"),
    "quoted": (',"{}", "{}",,', ""),
}


@pytest.mark.parametrize("words", [False, True])
@pytest.mark.parametrize("name", LISTS)
def test_an_edge_list_as_people_keep_it_gives_the_same_graph(tmp_path, name, words):
    pairs = [(WORDS[a], WORDS[b]) for a, b in PAIRS] if words else PAIRS
    form, above = LISTS[name]
    (path := tmp_path / "map.csv").write_bytes(lines(form, pairs, above).encode())
    assert scenario_of(path) == scenario_of({"edges": pairs})


@pytest.mark.parametrize(
    ("form", "above"),
    [
        ("{}.0,{}.0", "von,nach\n"),
        ("{} {} 0,5", "The streets in 2020\n"),
        ("{n};{};{}", "id;von;nach\n"),
    ],
)
def test_any_text_above_numbers_is_no_edge(tmp_path, form, above):
    (path := tmp_path / "map.txt").write_text(lines(form, PAIRS, above))
    assert scenario_of(path) == scenario_of({"edges": PAIRS})


DOUBTS = {
    "line 1, 'von nach', touches no other edge": "von,nach\na,b\nb,c\n",
    "line 3, '7', does not name two nodes": "1,2\n2,3\n7\n3,4\n",
    "'Graph 1', has the only name": "Graph 1\n1 2\n2 3\n",
    "line 2, '- -', touches no other": "from,to\n-,-\na,b\nb,c\n",
    "may be a total": "1,2,1\n2,3,1\nTotal,2,2\n",
    "may be the numbers of nodes and edges": lines("{} {}", PAIRS, "6 6\n"),
    "adjacency matrix": "0,1,0,0\n1,0,1,0\n0,1,0,1\n0,0,1,0\n",
    "has no edges": "source,target\n",
    "save it as UTF-8": "caf\udce9,b\n",
}


@pytest.mark.parametrize("message", DOUBTS)
def test_a_doubtful_list_is_refused_with_the_cause(tmp_path, message):
    (path := tmp_path / "map.csv").write_bytes(DOUBTS[message].encode(errors="surrogateescape"))
    with pytest.raises(ValueError, match=f"map.csv: .*{message}"):
        scenario_of(path)


FORMATS = {
    "edgelist": lambda graph: "\n".join(nx.generate_edgelist(graph)),
    "gml": lambda graph: "\n".join(nx.generate_gml(graph)),
    "graphml": lambda graph: "\n".join(nx.generate_graphml(graph)),
    "json": lambda graph: json.dumps(nx.node_link_data(graph, edges="edges")),
    "links.json": lambda graph: json.dumps(nx.node_link_data(graph, edges="links")),
}


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("suffix", FORMATS)
def test_every_format_gives_the_same_game(tmp_path, suffix, directed, packed):
    graph = (nx.MultiDiGraph if directed else nx.Graph)([*PAIRS, (1, 2)])
    data, path = FORMATS[suffix](graph).encode(), tmp_path / f"map.{suffix}{'.GZ' * packed}"
    path.write_bytes(gzip.compress(data) if packed else data)
    told = {"directed": directed} if suffix == "edgelist" else {}
    expected = scenario_of({"edges": PAIRS, "directed": directed, **PLACES})
    assert scenario_of(path, **PLACES, **told) == expected


@pytest.mark.parametrize("suffix", ["gml", "json"])
def test_a_graphs_own_places_count(tmp_path, suffix):
    (path := tmp_path / f"map.{suffix}").write_text(FORMATS[suffix](nx.Graph(PAIRS, **PLACES)))
    assert scenario_of(path) == scenario_of({"edges": PAIRS, **PLACES})


def test_graphml_data_that_is_never_read_may_be_undeclared_or_mistyped(tmp_path):
    graph = nx.Graph(PAIRS)
    nx.set_edge_attributes(graph, 5, "osmid")
    for node, data in graph.nodes(data=True):
        data.update(x=float(node), y=1.0)
    text = FORMATS["graphml"](graph).replace(">5<", ">[5, 6]<")
    text = text.replace("</edge>", '<data key="d99">x</data></edge>')
    (path := tmp_path / "map.graphml").write_text(
        text.replace("</graph>", '<data key="crs"/></graph>')
    )
    assert scenario_of(path, **PLACES) == scenario_of(graph, **PLACES)
    assert scenario_of(path).streets.positions[-1] == (11, 1)


def test_a_gzip_is_unpacked_only_up_to_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(graph_files, "MAX_FILE_BYTES", 2**20)
    # It is cut off, which a reader that went on to the end would report instead.
    (path := tmp_path / "map.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 2**21)[:-20])
    with pytest.raises(ValueError, match=r"map\.csv\.gz: unpacks to more than the limit of 1 MB"):
        scenario_of(path)
    path.write_text("1,2\n")
    with pytest.raises(ValueError, match="not gzip"):
        scenario_of(path)
