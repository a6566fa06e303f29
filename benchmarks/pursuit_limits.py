"""How long each format of graph file takes to be refused when it is just past a limit.

edges: one edge too many. nodes: almost the most edges, and only the last has a node too many.
"""

import argparse
import itertools
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from covey.envs import make_game
from covey.envs.pursuit.rules.scenario import MAX_EDGES, MAX_NODES

_LINE = '{"type":"Feature","geometry":{"type":"LineString","coordinates":[[%d,0],[%d,0]]}}'
#: What stands first, a node, what stands between, an edge, what parts two edges, and the end.
FORMATS = {
    "csv": ("source,target\n", "", "", "%d,%d", "\n", "\n"),
    "edgelist": ("", "", "", "%d %d {'weight': 2}", "\n", "\n"),
    "json": ('{"edges": [', "", "", "[%d, %d]", ", ", "]}"),
    "yaml": ("edges:\n", "", "", "- - %d\n  - %d", "\n", "\n"),
    "links.json": (
        *('{"nodes": [{"id": 0}', ', {"id": %d}', '], "links": ['),
        *('{"source": %d, "target": %d}', ", ", "]}"),
    ),
    "graphml": (
        *("<graphml><graph>\n", '<node id="%d"/>\n', ""),
        *('<edge source="%d" target="%d"/>', "\n", "</graph></graphml>"),
    ),
    "gml": ("graph [\n", "node [ id %d ]\n", "", "edge [ source %d target %d ]", "\n", "]"),
    "tntp": (
        "<NUMBER OF NODES> N_\n<NUMBER OF LINKS> M_\n",
        "",
        "",
        "\t%d\t%d\t9\t1\t1\t;",
        "\n",
        "",
    ),
    "gr": ("p sp N_ M_\n", "", "", "a %d %d 1", "\n", "\n"),
    "mtx": (
        "%%MatrixMarket matrix coordinate pattern general\nN_ N_ M_\n",
        "",
        "",
        "%d %d",
        "\n",
        "",
    ),
    "adjlist": ("", "", "", "%d %d", "\n", "\n"),
    "geojson": ('{"type": "FeatureCollection", "features": [', "", "", _LINE, ",\n", "]}"),
}


def ring(nodes: int, edges: int) -> Iterator[tuple[int, int]]:
    """The last node comes only in the last edge."""
    pairs = ((a + 1, (a + k) % (nodes - 1) + 1) for k in range(1, 99) for a in range(nodes - 1))
    return itertools.chain(itertools.islice(pairs, edges - 1), [(1, nodes)])


def write(path: Path, format: str, nodes: int, edges: int) -> None:
    first, node, between, edge, gap, end = FORMATS[format]
    listed = "".join(node % n for n in range(1, nodes + 1)) if node else ""
    first = first.replace("N_", str(nodes)).replace("M_", str(edges))
    path.write_text(
        first + listed + between + gap.join(map(edge.__mod__, ring(nodes, edges))) + end
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=list(FORMATS))
    sizes = {"edges": (MAX_NODES // 2, MAX_EDGES + 1), "nodes": (MAX_NODES + 1, MAX_EDGES - 1)}
    make_game("Pursuit-v0")  # imports
    for format, limit in itertools.product(parser.parse_args().formats, sizes):
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, f"map.{format}"), format, *sizes[limit])
            clock, cpu = time.perf_counter(), time.process_time()
            try:
                make_game("Pursuit-v0", scenario=path, weight=None)
            except ValueError as error:
                print(
                    f"{format}, {limit}, {path.stat().st_size >> 20} MB: "
                    f"{time.perf_counter() - clock:.1f} s ({time.process_time() - cpu:.1f} on the "
                    f"CPU):{str(error).partition(':')[2]}",
                    flush=True,
                )
            else:
                raise SystemExit(f"{format} was not refused for its {limit}")


if __name__ == "__main__":
    main()
