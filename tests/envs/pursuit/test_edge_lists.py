import io
import random

import networkx as nx
import numpy as np
import pytest

from covey.envs import make_game
from covey.envs.pursuit.formats.edge_lists import read_edges
from covey.envs.pursuit.formats.weights import Weight

PAIRS = [(10, 11), (11, 12), (12, 13), (11, 14), (14, 13), (13, 15)]
#: The second has the nodes 0 and 1, which pandas's header names. The third has headers' words.
NAMINGS = {
    "numbers": range(10, 16),
    "from zero": (0, 2, 1, 3, 4, 5),
    "words": ("a", "b", "start", "end", "Zoo", "é"),
}
ONE_STEP = {"weight": None}


def by(*columns, **others):
    return {"columns": list(columns), **others}


#: What stands above the rows, a row, and the options that it needs. In a row, `a` and `b` are the
#: ends, `i` and `n` count from 0 and 1, and `w` varies.
LISTS = {
    "bare": ("", "{a},{b}", {}),
    "bare with spaces": ("", "{a}, {b}", {}),
    "comma and tab": ("", "{a},\t{b}", {}),
    "bars": ("from|to\n", "{a} | {b}", {}),
    "aligned": ("", "   {a:<6} {b:>6}  ", {}),
    "a comment on each line": ("// streets\n", "{a},{b} # street", {}),
    "a commented edge": ("# streets\n#{a},{b}\n", "{a},{b}", {}),
    "pandas, no index": ("source,target\n", "{a},{b}", {}),
    "pandas": (",source,target\n", "{i},{a},{b}", {}),
    "pandas, twice": (",Unnamed: 0,source,target\n", "{i},{i},{a},{b}", {}),
    "pandas, weights": (",source,target,weight\n", "{i},{a},{b},{w}.5", ONE_STEP),
    "pandas, equal weights": ("source,target,weight\n", "{a},{b},2.0", {}),
    "pandas, no names": (",0,1\n", "{i},{a},{b}", by(1, 2)),
    "pandas, no names, by name": (",0,1\n", "{i},{a},{b}", by("0", "1")),
    "pandas, no names, weights": (",0,1,2\n", "{i},{a},{b},{w}", by(1, 2)),
    "pandas, no header": ("", "{i},{a},{b}", by(1, 2)),
    "pandas, tabs": ("\tfrom\tto\n", "{i}\t{a}\t{b}", {}),
    "pandas, to_string": ("   source  target\n", "{i}   {a:>5}   {b:>5}", by(1, 2)),
    "R write.csv": ('"","from","to"\n', '"{n}","{a}","{b}"', {}),
    "R write.csv2": ('"";"from";"to";"weight"\n', '"{n}";{a};{b};{w},5', ONE_STEP),
    "R matrix": ('"","V1","V2"\n', '"{n}",{a},{b}', by("V1", "V2")),
    "R write.table": ('"from" "to"\n', '"{n}" {a} {b}', by(1, 2)),
    "R write.table, tabs": ("from\tto\tweight\n", "{n}\t{a}\t{b}\t{w}", by(1, 2, weight=None)),
    "networkx": ("", "{a} {b} {{}}", {}),
    "networkx, data": ("", "{a} {b} {{'length': {w}, 'name': 'x, y'}}", {}),
    "networkx, weights": ("", "{a} {b} {{'weight': np.float64({w}.0)}}", ONE_STEP),
    "networkx, commas": ("", "{a},{b},{{'k': 1, 'travel_time': {w}}}", ONE_STEP),
    "networkx, weighted": ("", "{a} {b} {w}.0", by(0, 1)),
    "numpy, header": ("# source,target,weight\n", "{a},{b},{w}", by(0, 1, weight=None)),
    "igraph": ("", "{a} {b}", {}),
    "igraph, ncol": ("", "{a} {b} {w}", by(0, 1)),
    "igraph, frame": ("edge ID,source,target\n", "{i},{a},{b}", {}),
    "SNAP": ("# Undirected graph\n# Nodes: 6 Edges: 6\n# FromNodeId\tToNodeId\n", "{a}\t{b}", {}),
    "SNAP, csv": ("node_1,node_2\n", "{a},{b}", {}),
    "SNAP, ids": ("id_1,id_2\n", "{a},{b}", {}),
    "SNAP, times": ("", "{a} {b} 108204096{n}", by(0, 1)),
    "KONECT": ("% sym unweighted\n% 6 6 6\n", "{a}\t{b} ", {}),
    "KONECT, weights": ("% sym positive\n", "{a} {b}  {w} 108204096{n}", by(0, 1)),
    "Gephi": ("Source,Target,Type,Id,Label,Weight\n", "{a},{b},Undirected,{i},,1.0", {}),
    "Gephi, weights": ("Source;Target;Type;Id;Weight\n", "{a};{b};Undirected;{i};{w}", ONE_STEP),
    "Cytoscape": ("", "{a}\tpp\t{b}", by(0, 2)),
    "NodeXL": ("Vertex 1,Vertex 2,Color\n", "{a},{b},#ff000{n}", {}),
    "Neo4j": (":START_ID,:END_ID,:TYPE\n", "{a},{b},ROAD", {}),
    "QGIS": ("WKT,fid,from_node,to_node\n", '"LINESTRING (1 2,3 {n})","{n}",{a},{b}', {}),
    "QGIS, notes": ("fid,from,to,note\n", '{n},{a},{b},"one\n1,2,3,4\nmore"', {}),
    "ArcGIS": ("OBJECTID,FNODE_,TNODE_,LENGTH\n", "{n},{a},{b},{w}", by("FNODE_", "TNODE_")),
    "ArcGIS, by number": ("OID_,F_JNCTID,T_JNCTID\n", "{n},{a},{b}", by(1, 2)),
    "OSMnx": ("u,v,key,osmid,oneway,length\n", '{a},{b},0,"[5, {n}]",False,{w}.25', {}),
    "OSMnx, times": ("u,v,key,length,travel_time\n", "{a},{b},0,{w},{w}.1", ONE_STEP),
    "OSMnx, GeoPackage": ("fid,u,v,key,from,to\n", "{n},{a},{b},0,{b},{a}", by("u", "v")),
    "OSM, tags": ("source,target,highway\n", "{a},{b},primary;service", {}),
    "pgRouting": ("id,source,target,cost,x1,y1\n", "{n},{a},{b},{w},1,2", {}),
    "GTFS": (
        "pathway_id,from_stop_id,to_stop_id\n",
        "p{n},{a},{b}",
        by("from_stop_id", "to_stop_id"),
    ),
    "GMNS": ("link_id,from_node_id,to_node_id,lanes\n", "{n},{a},{b},{w}", {}),
    "TNTP": ("<NUMBER OF NODES> 6\n\n~\tinit_node\tterm_node\tb\t;\n", "\t{a}\t{b}\t{w}\t;", {}),
    "DIMACS": ("c streets\np sp 6 6\n", "a {a} {b} {w}", None),
    "arrows": ("", "{a} -> {b}", by(0, 2)),
    "calls": ("caller,callee,start,end\n", "{a},{b},{i},{n}", by("caller", "callee")),
    "target first": ("weight,target,source\n", "3,{b},{a}", {}),
    "Excel": ("\ufeffFrom,To,Length\r\n,,\r\n", "{a},{b},{w}\r", {}),
    "Excel, Mac": ("From,To\r", "{a},{b}\r", {}),
    "Excel, titles": (
        "Streets of the town,,\nSource,OSM,\n,,\nSource,Target,km\n",
        "{a},{b},{w}",
        {},
    ),
    "Excel, title alone": ("Streets of the old town,\n", "{a},{b}", {}),
    "Excel, from B2": (",,,\n,Streets,,\n", ',"{a}", "{b}",', {}),
    "Excel, row numbers": ("#,From,To\n", "{n},{a},{b}", by(1, 2)),
    "Excel, a gap": ("from,,to\n", "{a},,{b}", {}),
    "Excel, times": ("Origin,Destination,Travel time (min)\n", "{a},{b},{w}", ONE_STEP),
    "Excel, German": ("sep=;\nNr;Von;Nach;Länge\n", "{n};{a};{b};{w},5", by("von", "nach")),
    "Excel, French": ("Rues, 2020\n\nDépart;Arrivée;Durée\n", "{a};{b};{w},5", by(0, 1)),
    "Excel, Spanish": ('"Origen";"Destino";"km"\n', '"{a}";"{b}";"1.00{w},5"', by(0, 1)),
    "Excel, Japanese": ("番号,始点,終点\n", "{n},{a},{b}", by("始点", "終点")),
    "Excel, Russian": ("Откуда\tКуда\tДлина\n", "{a}\t{b}\t{w},5", by("Откуда", "Куда")),
    "decimal commas and spaces": ("", "{a} {b} {w},5", by(0, 1)),
    "a sentence above": ("Roads from one place to another\n", "{a} {b}", {}),
    "two files joined": ("from,to\n", "{a},{b}\nfrom,to", {}),
}


def written(above, row, pairs):
    rows = (row.format(a=a, b=b, i=i, n=i + 1, w=i % 3 + 2) for i, (a, b) in enumerate(pairs))
    return above.replace("{a},{b}", "{},{}".format(*pairs[0])) + "\n".join(rows) + "\n"


def edges_of(path, **options):
    game = make_game("Pursuit-v0", scenario=path, directed=True, **options)
    return set(game.full.level.scenario.to_json()["edges"])


@pytest.mark.parametrize("naming", NAMINGS)
@pytest.mark.parametrize("name", LISTS)
def test_a_list_gives_its_graph_or_asks_for_the_option_that_does(tmp_path, name, naming):
    pairs = [tuple(NAMINGS[naming][node - 10] for node in pair) for pair in PAIRS]
    above, row, needs = LISTS[name]
    (path := tmp_path / "map.csv").write_bytes(written(above, row, pairs).encode())
    said = {}
    for option, value in (needs if needs is not None else {"columns": None}).items():
        with pytest.raises(ValueError, match=f"map.csv: .*{option}=") as error:
            edges_of(path, **said)
        assert "\n" not in str(error.value)
        said[option] = value
    if needs is not None:
        assert edges_of(path, **said) == set(pairs)


@pytest.mark.parametrize("form", ["%d", "%.1f", "%.18e"])
def test_whole_numbers_as_numpy_writes_them(form):
    np.savetxt(text := io.StringIO(), PAIRS, fmt=form)
    assert read_edges(text.getvalue(), None, Weight()).edges == PAIRS


def test_names_keep_their_spelling():
    names = ["New York", "Paris, TX", "5 Avenue", "1.000", 1, "1.10", "007", "NA", "Gate # 4", "#1"]
    pairs = list(zip(names, names[1:] + names[:1], strict=True))
    assert read_edges("".join(f'"{a}","{b}"\n' for a, b in pairs), None, Weight()).edges == pairs


@pytest.mark.parametrize("separator", [" ", ",", "\t"])
def test_networkx_lists_of_any_graph_are_read_back(separator):
    letters, rng = "abcdefghijklmnopqrstuvwxyz", random.Random(0)
    for seed in range(100):
        graph = nx.connected_watts_strogatz_graph(rng.randint(4, 26), 2, 0.3, seed=seed)
        names = rng.choice([letters, range(26), [(n // 5, n % 5) for n in range(26)]])
        graph = nx.relabel_nodes(graph, dict(enumerate(names)))
        text = "\n".join(nx.generate_edgelist(graph, separator, data=seed % 2 == 0))
        assert read_edges(text, None, Weight()).edges == list(graph.edges)


def test_nodes_may_have_the_names_of_a_header():
    assert len(read_edges("s,u\nu,v\ns,t\n", None, Weight()).edges) == 3


RING = "1,2\n2,3\n3,4\n4,1\n"
#: A file, the refusal, and the file and columns that its advice leads to.
ADVICE = [
    ("von,nach\na,b\nb,c\n", r"give columns=\['von', 'nach'\]", None, ["von", "nach"], 2),
    ("x,y\na,b\nb,c\n", "move it between two others", "a,b\nx,y\nb,c\n", None, 3),
    ("0,1\n5,6\n6,7\n", r"give columns=\['0', '1'\]", None, ["0", "1"], 2),
    ("source,target\nsource,a\na,target\n", "give columns=", None, ["source", "target"], 2),
    ("Graph 1\n1 2\n2 3\n", "line 1, 'Graph 1'.*delete it", "1 2\n2 3\n", None, 2),
    (f"4,4\n{RING}", "line 1, '4,4'.*delete it", RING, None, 4),
    (RING + "#x,1\n", "quote its first name", RING + '"#x",1\n', None, 5),
    ("#x,1\n" + RING, "put a space after the #", "# x,1\n" + RING, None, 4),
]


@pytest.mark.parametrize(("text", "message", "corrected", "columns", "count"), ADVICE)
def test_a_doubtful_line_is_settled_as_advised(text, message, corrected, columns, count):
    with pytest.raises(ValueError, match=message):
        read_edges(text, None, Weight())
    assert len(read_edges(corrected or text, columns, Weight()).edges) == count


FAULTS = [
    ("1,2\n2,3\n7\n3,4\n", None, "line 3, '7', does not name two nodes"),
    ("5;1\n" + RING, None, "line 1, '5;1', does not name two nodes"),
    ("from,to\n-,-\na,b\nb,c\n", None, "line 2, '-,-', has a cell that names no node"),
    (RING + "Total,4\n", None, "line 5, 'Total,4'"),
    ("id,from,to\n1,1,2\n2,2,3\nTotal,3,5\n", None, "line 4, 'Total,3,5', may be no edge"),
    (",7\n" + RING, None, "line 1, ',7', does not name two nodes"),
    (RING + "2,#REF!\n" + RING, None, "line 5, '2,#REF!'"),
    (RING + "Made by,me\n", None, "line 5, 'Made by,me', may be no edge"),
    ("16 3\n10 11\n11 12\n12 15\n", None, "line 1, .16 3., may be no edge"),
    ("from,to\nid,id\n" + RING, None, "line 2, .id,id., may be no edge"),
    ("from,to\n1,NA\n" + RING, None, "line 2, '1,NA'"),
    (RING + "1.23457E+11,1\n", None, "line 5"),
    ("[1, 2]\n[2, 3]\n", None, "names no node"),
    (RING + "1,3,7\n", None, "line 5, '1,3,7', has more or fewer cells"),
    ("New York Boston\nBoston Salem\nSalem Troy\n", None, "line 1.*more or fewer cells"),
    ('from,to,name\n1,2,"Main\n2,3,x\n', None, "line 2.*cannot be read"),
    ("1 2 3\n2 3\n3 4 5 6\n4 1\n", [0, 1], "more or fewer cells"),
    ("0,1,0,0\n1,0,1,0\n0,1,0,1\n0,0,1,0\n", [0, 1], "adjacency matrix"),
    ("0,1,2\n0,3,7\n3,1,5\n3,4,2\n4,1,1\n", [0, 1], r"give columns=\['0', '1'\]"),
    (RING, [1, 2], r"2 column\(s\), and not \[1, 2\]"),
    ("a,b,c\n1,2,3\n", ["a", "x"], r"'a,b,c'.*not \['a', 'x'\]"),
    ('"from" "to"\n"1" 5 6\n"2" 6 7\n', ["from", "to"], "numbers"),
]


@pytest.mark.parametrize(("text", "columns", "message"), FAULTS)
def test_a_faulty_list_is_refused_with_the_cause(text, columns, message):
    with pytest.raises(ValueError, match=message):
        read_edges(text, columns, Weight())


def test_any_text_gives_edges_or_one_line():
    rng = random.Random(0)
    pieces = [*'0123,,;\t  \n\n\n"#%(){}ab', "from", "to", "weight", "1.5", "\0", "0,1\n"]
    for _ in range(3000):
        text = "".join(rng.choices(pieces, k=rng.randint(0, 30)))
        try:
            edges = read_edges(text, rng.choice([None, [0, 1], [2, 1], ["a", "b"]]), Weight()).edges
        except ValueError as error:
            assert str(error).startswith(("line", "it ", "the edges")) and "\n" not in str(error)
        else:
            assert all(len(edge) == 2 and "" not in edge for edge in edges)
