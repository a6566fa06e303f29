import gzip
import json

import networkx as nx
import pytest

from covey.envs import make_game
from covey.envs.pursuit.formats import graph_files

PAIRS = [(1, 2), (2, 10), (10, 11), (2, 3), (3, 11), (3, 4)]
PLACES = {"attacker_start": 2, "defender_starts": [10], "exits": [1, 11], "horizon": 3}


def scenario_of(source, **options):
    return make_game("Pursuit-v0", scenario=source, **options).full.level.scenario


def test_a_list_that_is_not_utf8_or_has_no_edges_is_refused(tmp_path):
    for data, message in ((b"caf\xe9,b\n", "save it as UTF-8"), (b"from,to\n", "has no edges")):
        (path := tmp_path / "map.csv").write_bytes(data)
        with pytest.raises(ValueError, match=f"map.csv: .*{message}"):
            scenario_of(path)


def test_a_list_past_a_limit_is_refused_before_it_is_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr(graph_files, "MAX_EDGES", 3)
    (path := tmp_path / "map.csv").write_text("# three\n\n1,2\n2,3\n3,4\n")
    assert len(scenario_of(path).streets.ids) == 4
    for text, message in (('"\n' * 4, "more rows than the limit"), ("1," * 10**6, "is longer")):
        path.write_text(text)
        with pytest.raises(ValueError, match=message):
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
