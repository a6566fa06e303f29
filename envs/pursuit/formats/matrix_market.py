"""Matrix Market: the entry in row i and column j is an edge from node i to node j, from 1."""

import io
import re
from collections.abc import Callable
from typing import Any

from covey.core.options import printable, short_repr
from covey.envs.pursuit.formats.limits import refuse_large
from covey.envs.pursuit.formats.road_graph import RoadGraph, road_graph
from covey.envs.pursuit.formats.weights import UNNAMED, Weight, edge_name

_NUMBER = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
#: What a line of entries must be. scipy reads "2,5" as 2, and passes over a further cell.
_ENTRY = {"coordinate": r"[0-9]+[ \t]+[0-9]+", "array": ""}


def read_matrix_market(text: str, weight: Weight, directed: bool | None) -> RoadGraph:
    import scipy.io
    import scipy.sparse

    lines = text.lstrip().splitlines() or [""]
    # Network Repository's files begin with one %, and an integer's reader would cut 2.5 to 2.
    banner = re.sub(r"^%+", "%%", lines[0]).replace("integer", "real")
    body = [own for line in lines[1:] if (own := line.strip()) and own[0] != "%"]
    size, columns, entries, layout, field, symmetry = _scipy(scipy.io.mminfo, [banner, *body[:1]])
    if size != columns or field == "complex" or symmetry not in ("general", "symmetric"):
        raise ValueError(
            f"it is a {field} {symmetry} matrix of {size:,} by {columns:,}; a graph's must be "
            "square, not complex, and general or symmetric"
        )
    refuse_large(entries if layout == "coordinate" else 0, size)
    if entries > len(text):  # scipy would first make room for them all
        raise ValueError(f"it has fewer than its {entries:,} entries; fetch it again")
    _refuse_odd_entries(body[1:], layout, field)
    matrix = scipy.sparse.coo_array(_scipy(scipy.io.mmread, [banner, *body], spmatrix=False))
    key, is_general = weight.key_among(*UNNAMED), symmetry == "general"
    found = zip(
        (matrix.row + 1).tolist(), (matrix.col + 1).tolist(), matrix.data.tolist(), strict=True
    )
    edges = [(a, b, {key: value}) for a, b, value in found if is_general or a >= b]
    return road_graph(
        edges,
        weight.times(edges),
        is_general and directed is not False,
        nodes=range(1, size + 1),
        options=("directed",) if is_general else (),
    )


def _scipy(read: Callable[..., Any], lines: list[str], **settings: Any) -> Any:
    try:
        return read(io.BytesIO("\n".join([*lines, ""]).encode()), **settings)
    except (ValueError, OverflowError, RuntimeError) as error:
        cause = printable(re.sub(r"^Line \d+: ", "", str(error))[:200])  # it saw no comments
        raise ValueError(f"not valid Matrix Market ({cause}); correct the file") from None


def _refuse_odd_entries(lines: list[str], layout: str, field: str) -> None:
    parts = [_ENTRY[layout], "" if field == "pattern" else _NUMBER]
    fits = re.compile(r"[ \t]+".join(filter(None, parts))).fullmatch
    for line in (line for line in lines if not fits(line)):
        cells = line.split(maxsplit=2)
        if layout == "coordinate" and len(cells) > 1 and (cells[0] + cells[1]).isdecimal():
            found = f"the value {short_repr(cells[2])}" if cells[2:] else "no value"
            wanted = "none, as the matrix is a pattern" if field == "pattern" else "a number"
            raise ValueError(f"{edge_name(*map(int, cells[:2]))} has {found}; give it {wanted}")
        raise ValueError(f"the line {short_repr(line)} is no entry; correct or delete it")
