"""Edge lists, taken only where an edge's ends are plain: two columns, a header, or `columns`."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from covey.core.options import short_repr
from covey.envs.pursuit.formats import directions
from covey.envs.pursuit.formats.limits import chunks, refuse_many_names
from covey.envs.pursuit.formats.road_graph import RoadGraph, road_graph
from covey.envs.pursuit.formats.weights import Weight, plain
from covey.envs.pursuit.rules.scenario import MAX_NODES, typed_node

_SAMPLE = 200  # lines that tell the separator and the columns, and in which a header may stand
_SAMPLED = 2**15  # characters at either end of a long file that stand for it in a count
_NARROW = 4  # columns
_HEADERS = "source-target source-destination origin-destination from-to src-dst src-dest u-v"
_IF_FIRST = " start-end tail-head init-term i-j 1-2"  # further right, these may well be times
_FILLER = re.compile(r"^[\W_]*(node|vertex)?[\W_]*(id)?|(node|vertex)?[\W_]*(id)?[\W_]*$|[\W_]")
_NUMBER = re.compile(r"[-+]?[0-9][0-9.,]*([eE][-+]?[0-9]+)?").fullmatch
_COMMENT = re.compile(r'"#+\s|[#%]|//').match
_TAIL = re.compile(r"""[\s,;|]\{(['"].*)?\}$|\s#\s+[^\d"][^"]*$""")  # networkx's data, or a comment
_PRINTED = re.compile(r"""[{ ]['"]([^'"]+)['"]: ?(?:np\.\w+\()?['"]?([^,})'"]*)""")
#: What a wrong separator leaves, and a number that a spreadsheet has rounded.
NO_NAME = r"(?s)[-=<>:?]*|[\[,;|].*|.*([,;|]|\n.*)|\d+([\s;|]+|, |,\d+,)[\d\W]+|[\d.,]+E\+\d+"
_TOTAL = r"(?i)(grand )?totals?:?|sum|count"
_NO_NUMBER = _TOTAL + r"|#?n/?a|nan|inf|null|none|#.*[!?]"
_ASK = "give columns=[FROM, TO], the names or the numbers (from 0) of the two with an edge's ends"


class Row(NamedTuple):
    line: int
    text: str
    cells: list[str]

    def at(self, columns: list[int]) -> tuple[str, ...]:
        return tuple([self.cells[at] if at < len(self.cells) else "" for at in columns])

    def refuse_if(self, fault: Any, cause: str, remedy: str = "correct or delete it") -> None:
        if fault:
            raise ValueError(f"line {self.line}, {short_repr(self.text)}, {cause}; {remedy}")


class Table(NamedTuple):
    rows: list[Row]  # below the header
    comments: list[Row]
    header: Row | None
    separator: str
    width: int
    ends: list[int]
    named: bool  # whether the header or `columns` gave the ends


def read_edges(text: str, columns: Any, weight: Weight, directed: bool | None = None) -> RoadGraph:
    if len(text) > MAX_NODES:
        refuse_many_names(_names(text, columns))
    rows, comments, header, separator, width, ends, named = _table(text, columns)
    if not rows:
        return RoadGraph([], False)
    edges = [row.at(ends) for row in rows]
    for row, edge in zip(rows, edges, strict=True):
        ragged = any(row.cells[width:]) or (separator == " " and len(row.cells) < width)
        row.refuse_if(not all(edge), "does not name two nodes")
        row.refuse_if(ragged, "has more or fewer cells than the others")
        row.refuse_if(not named and sum(map(bool, row.cells)) > 2, "has a third cell", _ASK)
    _refuse_strays(
        rows, edges, comments, headed=bool(header and end_columns(header.cells, columns))
    )
    above = [header] if header else [own for own in comments if own.line < rows[0].line]
    data = _data(above[-1].cells if above else [], rows, ends, weight)
    nodes = {name: typed_node(name) for name in {name for edge in edges for name in edge}}
    found = [(nodes[a], nodes[b], own) for (a, b), own in zip(edges, data, strict=True)]
    return road_graph(found, weight.times(found), directed, options=("directed", "columns"))


def _table(text: str, columns: Any) -> Table:
    lines = [Row(n, s, []) for n, own in enumerate(text.splitlines(), 1) if (s := own.strip(" "))]
    separator = _separator(data := [own for own in lines if not _COMMENT(own.text)], columns)
    if not (rows := _split(data, separator)):
        return Table([], [], None, separator, 2, [0, 1], False)
    comments = [Row(n, s, _cells(s.lstrip("#%/"), separator)) for n, s, _ in lines if _COMMENT(s)]
    usual = Counter(tuple(map(bool, row.cells)) for row in rows[:-_SAMPLE:-1]).most_common(1)[0][0]
    width, filled = len(usual), [at for at, cell in enumerate(usual) if cell]
    header, named = _header([row for row in rows if len(row.cells) == width], columns)
    named = [columns] if columns and isinstance(columns[0], int) else named
    ends = named[0] if len(named) == 1 else filled
    if len(ends) != 2 or max(ends) >= width or (columns and len(named) != 1):
        shown = ", ".join(
            [short_repr(row.text) for row in rows if abs(len(row.cells) - width) < 2][:2]
        )
        lack = f"and not {short_repr(columns)}" if columns else "with no header that names two ends"
        rewrite = "A matrix or an adjacency list must be rewritten with one edge a row"
        raise ValueError(f"it begins {shown}: {width} column(s), {lack}; {_ASK}. {rewrite}")
    if header := header or _last_title(rows, ends, width):
        again = None if _NUMBER(header.at(ends)[0]) else header.cells  # as in files joined
        rows = [row for row in rows if row.line > header.line and row.cells != again]
    return Table(rows, comments, header, separator, width, ends, bool(named))


def _names(text: str, columns: Any) -> Iterator[Iterable[str]]:
    """The nodes' names in batches, found quickly by the columns of the first and last lines."""
    head, tail = text[:_SAMPLED].splitlines(keepends=True)[:-1], text[-_SAMPLED:].splitlines()[1:]
    try:
        table = _table("".join(head) + "\n".join(tail), columns)
    except ValueError:  # the whole file has the last word
        return
    gap, stop = (r"[ \t]+", r"\s") if table.separator == " " else [re.escape(table.separator)] * 2
    cell = rf"[^{stop}\n#{{]*+"
    if '"' in text or "(" in text:
        cell = rf'(?:"[^"\n]*"|\([^()\n]*\)|{cell})'
    cells = (f"({cell})" if at in table.ends else cell for at in range(max(table.ends) + 1))
    indent = r"[ \t]*+" if table.separator == " " else " *+"
    row = re.compile(rf"\n(?![#%/]){indent}" + f"{gap} *+".join(cells))
    for chunk in chunks(text, "\n", len("".join(head[: table.header.line if table.header else 0]))):
        yield from _plain_ends(chunk, table) or zip(*row.findall(f"\n{chunk}"), strict=True)


def _plain_ends(chunk: str, table: Table) -> list[list[str]] | None:
    """Twice as quick as a pattern, for narrow rows that all have the same number of cells."""
    marks = '"(#%/' if table.separator == " " else '"(#%/{'
    if table.width > _NARROW or any(mark in chunk for mark in marks):
        return None
    gap, rows = table.separator, chunk.count("\n")
    cells = chunk.replace("\n", f"{gap}\0{gap}").split(None if gap == " " else gap)
    step = cells.index("\0") + 1 if rows else 1
    is_even = step > max(table.ends) + 1 and cells[step - 1 :: step].count("\0") == rows
    return [cells[at::step] for at in table.ends] if is_even else None


def printed_data(text: str) -> dict[str, str]:
    """Of an edge, as networkx prints it."""
    return dict(_PRINTED.findall(text))


def _data(
    keys: list[str], rows: list[Row], ends: list[int], weight: Weight
) -> Iterator[dict[str, str]]:
    """Each row's times and directions: under a header's `keys`, or as networkx prints them."""
    # R gives its first column no name, so a header that does not fit counts from the right.
    columns = enumerate(keys, len(rows[0].cells) - len(keys))
    kept = {at: key for at, key in columns if weight.reads(key) or plain(key) in directions.KEYS}
    kept = {at: key for at, key in kept.items() if at >= 0 and at not in ends}
    for _, text, cells in rows:
        own = {key: cells[at] for at, key in kept.items() if at < len(cells)}
        yield (own | printed_data(text)) if text.endswith("}") else own


def _separator(lines: list[Row], columns: Any) -> str:
    """Of those that most lines have, one that gives a header, or else the first."""
    quoted = r'"[^"]*"|\([^()]*\)|(?<=[,;])\t|^([^\s,]+ +){2}-?\d+,\d+$'  # or a decimal comma
    bare = [re.sub(quoted, "q", _TAIL.sub("", s)).strip(" \t,;|") for _, s, _ in lines[-_SAMPLE:]]
    found = [own for own in "\t;|," if 2 * sum(own in s for s in bare) > sum(map(bool, bare))]
    headed = (
        s for s in found for own in lines[:_SAMPLE] if end_columns(_cells(own.text, s), columns)
    )
    return next(headed, [*found, " "][0])


def _cells(text: str, separator: str) -> list[str]:
    return [cell.strip(' \t"') for cell in text.split(None if separator == " " else separator)]


def _split(lines: list[Row], separator: str) -> list[Row]:
    texts = (_TAIL.sub("", text) for _, text, _ in lines)
    texts = (re.sub(r"\([^()]*\)", r'"\g<0>"', s) if s[:1] == "(" else s for s in texts)  # tuples
    texts = (f"{' '.join(s.split()) if separator == ' ' else s}\n" for s in texts)
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=True)
    rows, at = [], 0
    try:
        for cells in reader:  # a quoted cell may take several lines
            rows.append(Row(lines[at].line, lines[at].text, [cell.strip() for cell in cells]))
            at = reader.line_num
    except csv.Error as error:
        lines[at].refuse_if(error, f"cannot be read ({error})")
    return [row for row in rows if any(row.cells)]


def end_columns(cells: list[str], columns: Any, first: int = 3) -> list[list[int]]:
    """The pairs of `cells` that `columns` names, or else that name ends in the usual words.

    Some of those count only among the `first` cells.
    """
    words, pairs = [c.lower() for c in cells[:_SAMPLE]], [[str(c).lower() for c in columns or ()]]
    if not (columns and isinstance(columns[0], str)):
        words = ["" if _NUMBER(cell) else _FILLER.sub("", cell[:80]) for cell in words]
        pairs = [p.split("-") for p in _IF_FIRST.split() if set(p.split("-")) <= set(words[:first])]
        pairs += [p.split("-") for p in _HEADERS.split()]
    places = [[[at for at, word in enumerate(words) if word == end] for end in p] for p in pairs]
    return [[source, target] for froms, tos in places for source in froms for target in tos]


def _header(rows: list[Row], columns: Any) -> tuple[Row | None, list[list[int]]]:
    """Words such as "start" may be nodes. Then a later edge has them, or edges come before."""
    for count, row in enumerate(rows[:_SAMPLE]):
        if named := end_columns(row.cells, columns):
            above = [n for own in rows[:count] for n in own.at(named[0]) if n and not _NUMBER(n)]
            below = {n for own in rows[count:] if own.cells != row.cells for n in own.at(named[0])}
            alone = len(set(above)) == len(above) and below.isdisjoint([*row.at(named[0]), *above])
            if alone or list(row.at(named[0])) == columns:
                return row, named
    return None, []


def _last_title(rows: list[Row], ends: list[int], width: int) -> Row | None:
    """A title, or a header in other words, names no node. It is of another shape, or is text."""
    uses = Counter(n for edge in {r.at(ends) for r in rows if len(r.cells) == width} for n in edge)
    sample = rows[len(rows) // 2 :][:_SAMPLE]
    numeric = [at for at in range(width) if all(_NUMBER(row.at([at])[0]) for row in sample)]
    for above, row in zip([None, *rows], rows, strict=False):
        edge, fits, words = row.at(ends), len(row.cells) == width, re.split(r"[\s,;|]+", row.text)
        is_text = not all(map(_NUMBER, row.at(numeric)))
        if is_text and 0 not in ends and row.cells[1:] == list(map(str, range(width - 1))):
            return row  # pandas numbers the columns that have no name
        names = edge if fits else [cell for cell in row.cells if not _NUMBER(cell)]
        linked = any(uses[n] > fits for n in names if n)  # a row that fits has counted itself
        is_edge = all(edge) and (linked or all(map(_NUMBER, edge)) or (fits and not is_text))
        is_edge |= fits and not all(edge) and (linked or any(map(_NUMBER, edge)))  # with a gap
        if is_edge or (len(words) == 2 and all(uses[w] > fits or _NUMBER(w) for w in words)):
            return above
    return None


def _refuse_strays(rows: list[Row], edges: list[Any], comments: list[Row], headed: bool) -> None:
    """Lines that would pass for edges, or for comments, and may well be something else."""
    uses = Counter(node for edge in set(edges) for node in edge)
    words = {node for node in uses if not _NUMBER(node)}
    odd = {node for node in uses if re.fullmatch(NO_NAME, node)}
    odd |= words if all(re.fullmatch(_NO_NUMBER, word) for word in words) else set()
    for row, edge in zip(rows, edges, strict=True) if odd else ():
        row.refuse_if(odd.intersection(edge), "has a cell that names no node")
    hashed = any(word[0] in "#%" for word in words)
    for row in (own for own in comments if re.match(r"[#%]\w", own.text)):
        first, second = row.at([0, 1])
        doubt = (second in uses or second[:1] == "#") and (hashed or first not in uses)
        row.refuse_if(doubt, "may be an edge", "quote its first name, or put a space after the #")
    if len(rows) > 2 and all(len(row.cells) - len(rows) in (0, 1) for row in rows):
        zeros = [not row.cells[at - len(rows)].strip("0.,e+") for at, row in enumerate(rows)]
        rows[0].refuse_if(all(zeros), "begins an adjacency matrix", "write one edge a row")
    for at in (0, -1) if len(rows) > 2 else ():
        edge, on_top = edges[at], at == 0 and not headed
        alone = all(uses[node] == edge.count(node) for node in edge)
        apart = alone and (words & {*edge} or edge == ("0", "1"))
        counts = edge[1] == str(len(edges) - 1) and edge[0] == str(len(set().union(*edges[1:])))
        counts |= edge[1] == str(len(edges) - 1) and alone
        title = (words == {edge[0]} and uses[edge[0]] == 1) or end_columns(rows[at].cells, None)
        total = at and rows[at].cells[0] not in edge and re.fullmatch(_TOTAL, rows[at].cells[0])
        heading = on_top and (counts or title or re.match(r"0,1,2\b(?!\.)", rows[0].text))
        remedy = "if it is an edge, move it between two others; else delete it"
        as_header = f"if it is a header, give columns={list(edge)}; " if on_top else ""
        rows[at].refuse_if(apart or total or heading, "may be no edge", as_header + remedy)
