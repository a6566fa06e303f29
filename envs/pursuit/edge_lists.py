"""Edge lists as people keep them: in any of the usual separators, under titles and headers."""

import csv
import itertools
import re
from collections import Counter
from typing import NamedTuple

from covey.core.files import as_seen
from covey.core.options import brief
from covey.envs.pursuit.scenario import MAX_EDGES

_MOST_LINES = 4 * MAX_EDGES  # blank ones too
_SAMPLE = 200  # lines that tell the separator, and in which a header may stand
#: Headers, without their case, their punctuation and an "id" or "node" at either end.
_HEADERS = (
    *(("source", "target"), ("source", "destination"), ("origin", "destination"), ("from", "to")),
    *(("src", "dst"), ("src", "dest"), ("start", "end"), ("tail", "head"), ("init", "term")),
    *(("u", "v"), ("i", "j"), ("a", "b"), ("1", "2")),
)
_ROW_NUMBERS = ("", "id", "index", "edge", "edgeid", "unnamed0", "no", "row")
_TOTALS = ("total", "totals", "sum", "count", "grandtotal")
_NUMBER = re.compile(r"[-+]?[0-9][0-9.,]*([eE][-+]?[0-9]+)?")
_WHOLE = re.compile(r"(0|-?[1-9][0-9]*)\.0+")
_COMMENT = re.compile(r"""[#%]|//|"?sep=.?"?$""")
_ATTRIBUTES = re.compile(r"\s\{.*\}$")  # as networkx writes them


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_edges(data: bytes) -> list[tuple[str, str]]:
    """Columns other than the two ends, such as weights, are left out."""
    if data.count(b"\n") > _MOST_LINES:
        raise ValueError(f"the list has more than the limit of {_MOST_LINES:,} lines")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"not UTF-8 text (at byte {error.start}); save it as UTF-8") from None
    lines = ((number, line.strip(" \r")) for number, line in enumerate(text.splitlines(), 1))
    rows = _rows([(n, _ATTRIBUTES.sub("", own)) for n, own in lines if own.strip(' \t,;|"')])
    rows, ends = _body(rows)
    edges = []
    for line, cells in rows:
        if len(cells) <= max(ends) or not (cells[ends[0]] and cells[ends[1]]):
            raise _doubt(Row(line, cells), "does not name two nodes")
        edges.append((_name(cells[ends[0]]), _name(cells[ends[1]])))
    if edges:
        _refuse_strays(rows, edges)
    return edges


def _rows(lines: list[tuple[int, str]]) -> list[Row]:
    lines = [(number, line) for number, line in lines if not _COMMENT.match(line)]
    separator = _separator([line for _, line in lines[-_SAMPLE:]])
    rows = []
    for number, line in lines:
        try:
            cells = _split(line, separator)
        except csv.Error as error:
            raise ValueError(f"line {number} cannot be read ({error}); correct it") from None
        rows.append(Row(number, cells))
    # A spreadsheet's table need not begin in its first column, or use every one.
    used = {at for row in rows for at, cell in enumerate(row.cells) if cell}
    if len(used) > max(used, default=-1):
        return rows
    return [Row(line, [c for at, c in enumerate(cells) if at in used]) for line, cells in rows]


def _split(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ").strip() if separator == " " else line
    if '"' in line:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(None if separator == " " else separator)
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _separator(lines: list[str]) -> str:
    """The first that most lines have. A comma comes last, since it may be a weight's point."""
    bare = [re.sub(r'"[^"]*"', "q", line).strip() for line in lines]
    for separator in "\t;|,":
        firsts = [line.partition(separator)[0].split() for line in bare if separator in line]
        spaced = sum(len(words) > 1 and all(map(_NUMBER.fullmatch, words)) for words in firsts)
        if 2 * len(firsts) > len(bare) and 2 * spaced <= len(firsts):
            return separator
    return " "


def _body(rows: list[Row]) -> tuple[list[Row], tuple[int, int]]:
    """The rows below any titles and header, and the columns of an edge's ends."""
    uses = Counter(cell for row in rows for cell in row.cells)
    first = next((at for at, row in enumerate(rows) if _is_numeric(row.cells[:2])), len(rows))
    above = rows[:first]
    for at, row in enumerate(above[:_SAMPLE]):
        if ends := _named_ends(row.cells, uses):
            return [own for own in rows[at + 1 :] if own.cells != row.cells], ends

    def names_no_node(row: Row) -> bool:
        return all(uses[cell] == 1 for cell in row.cells[:2] if cell)

    # Text above numbers is a title or a header, unless it names something that comes again.
    if first < len(rows) and all(map(names_no_node, above)):
        header = above[-1].cells if above else []
        return rows[first:], (1, 2) if len(header) > 2 and _word(header[0]) in _ROW_NUMBERS else (
            0,
            1,
        )
    widths = {len(row.cells) for row in rows[len(rows) // 2 :]}
    body = itertools.dropwhile(
        lambda row: len(row.cells) not in widths and names_no_node(row), rows
    )
    return list(body), (0, 1)


def _named_ends(cells: list[str], uses: Counter[str]) -> tuple[int, int] | None:
    words = [re.sub(r"^(node|vertex)?(id)?|(node|vertex)?(id)?$", "", _word(c)) for c in cells]
    for pair in _HEADERS:
        if set(pair) <= set(words):
            first, second = map(words.index, pair)
            # "a" and "start" may well be nodes, and then another edge names one of them.
            plain = (
                pair[0] in ("source", "from", "src") and uses[cells[first]] == uses[cells[second]]
            )
            alone = uses[cells[first]] == uses[cells[second]] == 1
            if (plain or alone) and not _NUMBER.fullmatch(cells[first]):
                return first, second
    return None


def _word(cell: str) -> str:
    return re.sub(r"[\W_]", "", as_seen(cell).lower())


def _is_numeric(cells: list[str]) -> bool:
    return len(cells) == 2 and all(map(_NUMBER.fullmatch, cells))


def _name(cell: str) -> str:
    """7.0 is how a spreadsheet writes 7."""
    return whole[1] if "." in cell and (whole := _WHOLE.fullmatch(cell)) else cell


def _refuse_strays(rows: list[Row], edges: list[tuple[str, str]]) -> None:
    """Lines that would pass for edges, and are more likely something else."""
    uses = Counter(node for edge in edges for node in set(edge))
    words = [node for node in uses if not _NUMBER.fullmatch(node)]
    if len(words) == 1 and words[0] in edges[0] and uses[words[0]] == 1 and len(edges) > 1:
        raise _doubt(rows[0], "has the only name that is no number, and may be a title")
    for row, edge in zip(rows, edges, strict=True):
        if uses[edge[0]] == uses[edge[1]] == 1 and len(edges) > 1 and not _is_numeric(list(edge)):
            raise _doubt(row, "touches no other edge, and may be a title or a header")
    if _word(edges[-1][0]) in _TOTALS:
        raise _doubt(rows[-1], "may be a total and no edge")
    others = len({node for edge in edges[1:] for node in edge})
    if rows[0].cells == [str(others), str(len(edges) - 1)] and len(edges) > 3:
        raise _doubt(rows[0], "may be the numbers of nodes and edges")
    square = all(abs(len(row.cells) - len(rows)) <= 1 for row in rows)
    if len(rows) > 3 and square and rows[-1].cells.count("0") > 1:
        raise ValueError("this is an adjacency matrix; give one edge on each line")


def _doubt(row: Row, cause: str) -> ValueError:
    return ValueError(
        f"line {row.line}, {brief(' '.join(row.cells))}, {cause}; correct it, or put # before it"
    )
