"""A pursuit scenario: the graph, where everyone starts, the exits and the horizon."""

import hashlib
import math
import numbers
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from covey.core.files import as_seen
from covey.core.jit import Array
from covey.core.options import short_repr

MAX_NODES = 200_000
MAX_EDGES = 2_000_000
MAX_DEGREE = 255
MAX_DEFENDERS = 64
MAX_EXITS = 256
MAX_HORIZON = 1_000
PLACES = ("attacker_start", "defender_starts", "exits", "horizon")

Node = int | float | str | tuple[Any, ...]

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,30}")
_WHOLE = re.compile(r"(0|-?[1-9][0-9]*)\.(?!000$)0+|[0-9](\.[0-9]+)?e\+(0[0-9]|1[0-4])")
_TUPLE = re.compile(r"\(-?[0-9]{1,30}(, ?-?[0-9]{1,30}){1,7}\)")
_POINT = re.compile(r"\((-?[0-9]{1,30}(?:\.[0-9]+)?), ?(-?[0-9]{1,30}(?:\.[0-9]+)?)\)")


def node_id(value: Any, nested: bool = False) -> Node:
    """One spelling for each id: 7, 7.0 and "7" are the same node, whatever the file format."""
    if type(value) is int:
        return value
    if isinstance(value, str):
        return int(value) if _INTEGER.fullmatch(value) else str(value)
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value):
        return int(math.floor(value)) if value == math.floor(value) else float(value)  # noqa: RUF046
    if isinstance(value, list | tuple) and not nested and len(value) <= 8:
        return tuple(node_id(part, nested=True) for part in value)
    raise ValueError(f"{short_repr(value)} cannot be a node id; use a number, a string or a tuple")


def typed_node(text: str) -> Node:
    """The node that a cell names. Tools write 7 as 7.0 or 7e+00, but 7.000 may be 7,000."""
    if _TUPLE.fullmatch(text):
        return tuple(map(int, text[1:-1].split(",")))
    if _WHOLE.fullmatch(text) and float(text).is_integer():
        return int(float(text)) if "e" in text else node_id(text.partition(".")[0])
    return node_id(text)


def appearance(node: Node) -> Any:
    """Equal for ids that look the same, such as "east" and "east ", or 1.5 and "1.5"."""
    return tuple(map(as_seen, node)) if isinstance(node, tuple) else as_seen(node)


def _order(node: Node) -> tuple[int, Any]:
    if isinstance(node, tuple):
        return 2, [_order(part) for part in node]
    return int(isinstance(node, str)), node


def _whole_steps(time: float) -> int:
    """An edge that is longer than any episode need not say by how much."""
    return max(int(min(time, MAX_HORIZON + 1) + 0.5), 1)


@dataclass(frozen=True, repr=False)
class Streets:
    """A graph whose nodes are numbered in the order of their ids."""

    ids: tuple[Node, ...]
    edges: tuple[tuple[int, int], ...]  # one-way, sorted, with no loops or repeats
    positions: tuple[tuple[float, float], ...] | None = None  # for drawing only
    times: tuple[int, ...] | None = None  # each edge's steps, unless all take one

    @classmethod
    def from_edges(
        cls,
        edges: Iterable[Any],
        directed: bool,
        nodes: Iterable[Any] = (),
        positions: Mapping[Node, tuple[float, float]] | None = None,
        times: Sequence[float] | None = None,
    ) -> "Streets":
        """`times` are in steps, and get rounded. Of parallel edges the quickest counts."""
        pairs: dict[tuple[Node, Node], int] = {}
        for count, edge in enumerate(edges):
            if count >= MAX_EDGES:
                raise ValueError(f"the graph has more than the limit of {MAX_EDGES:,} edges")
            if not isinstance(edge, list | tuple) or len(edge) != 2:
                raise ValueError(f"the edge {short_repr(edge)} must be a pair of node ids")
            pair = node_id(edge[0]), node_id(edge[1])
            steps = 1 if times is None else _whole_steps(times[count])
            pairs[pair] = min(steps, pairs.get(pair, steps))
        known = {node for pair in pairs for node in pair} | {node_id(node) for node in nodes}
        if len(known) > MAX_NODES:
            raise ValueError(f"the graph has more than the limit of {MAX_NODES:,} nodes")
        ids = tuple(sorted(known, key=_order))
        number = {node: index for index, node in enumerate(ids)}
        numbered = {(number[a], number[b]): steps for (a, b), steps in pairs.items() if a != b}
        if not numbered:
            raise ValueError("the graph has no edges; give one at least")
        if not directed:
            numbered |= {(b, a): min(t, numbered.get((b, a), t)) for (a, b), t in numbered.items()}
        placed = positions is not None and known <= positions.keys()
        where = tuple(positions[node] for node in ids) if positions and placed else None
        ordered = tuple(sorted(numbered))
        timed = max(numbered.values()) > 1
        return cls(
            ids, ordered, where, tuple(map(numbered.__getitem__, ordered)) if timed else None
        )

    def arrays(self) -> tuple[Array, Array]:
        """The edges (n, 2), and their steps."""
        return np.array(self.edges), np.array(self.times or np.ones(len(self.edges), np.int64))

    @cached_property
    def _numbers(self) -> dict[Node, int]:
        return {node: index for index, node in enumerate(self.ids)}

    @cached_property
    def _numbers_by_appearance(self) -> dict[Any, int]:
        return {appearance(node): index for index, node in enumerate(self.ids)}

    def find(self, node: Any) -> int | None:
        """The number of the node with this id. Files and command lines have tuples as text."""
        if (found := self._numbers.get(id := node_id(node))) is not None:
            return found
        typed = typed_node(id) if isinstance(id, str) else id
        if isinstance(typed, str) and (point := _POINT.fullmatch(typed)):
            typed = node_id([float(part) for part in point.groups()])
        spellings = (appearance(id), appearance(typed), str(typed))
        return next(
            (
                self._numbers_by_appearance[own]
                for own in spellings
                if own in self._numbers_by_appearance
            ),
            None,
        )

    def number(self, node: Any, role: str) -> int:
        """As `find`, for a node that must be there. `role` says in a message what it was for."""
        found = self.find(node)
        if found is None:
            raise ValueError(
                f"{role} {short_repr(node)} is not in the graph; "
                f"use one of its node ids, such as {short_repr(self.ids[0])}"
            )
        return found


@dataclass(frozen=True, repr=False)
class Scenario:
    """Nodes are given by their numbers in `streets`."""

    streets: Streets
    attacker_start: int
    defender_starts: tuple[int, ...]
    exits: tuple[int, ...]
    horizon: int
    #: Which of those four nobody gave. It stays with the map, but is no part of the game.
    drawn: tuple[str, ...] = field(default=(), compare=False)
    #: The options that had a say in it. A curriculum's task gives them again beside the map.
    made_with: tuple[tuple[str, Any], ...] = field(default=(), compare=False)
    #: These two are the options of those names, and so no part of a scenario's file.
    capture_distance: int = 0
    attacker_sees: bool = False

    def __post_init__(self) -> None:
        if self.attacker_start in self.exits:
            node = short_repr(self.streets.ids[self.attacker_start])
            raise ValueError(f"attacker_start {node} is an exit; move one of them")

    def __repr__(self) -> str:
        return f"Scenario({len(self.streets.ids)} nodes, {self.digest})"

    def __deepcopy__(self, memo: Any) -> "Scenario":
        return self

    def __hash__(self) -> int:
        return hash(self.digest)

    @cached_property
    def digest(self) -> str:
        """Names the game that is played, whatever the nodes are called or where they are drawn."""
        streets = len(self.streets.ids), self.streets.edges
        game = streets, self.attacker_start, self.defender_starts, self.exits, self.horizon
        rules = self.streets.times, self.capture_distance, self.attacker_sees
        return hashlib.sha256(repr(game + rules if any(rules) else game).encode()).hexdigest()[:12]

    @property
    def places(self) -> dict[str, Any]:
        """As the options of those names take them."""
        ids = self.streets.ids
        return {
            "attacker_start": ids[self.attacker_start],
            "defender_starts": [ids[node] for node in self.defender_starts],
            "exits": [ids[node] for node in self.exits],
            "horizon": self.horizon,
        }

    def to_json(self) -> dict[str, Any]:
        """In the format of a scenario file."""
        ids, times = self.streets.ids, self.streets.times
        return {
            "version": 2 if times or not self.exits else 1,
            **self.places,
            "directed": True,
            "nodes": ids,
            "positions": self.streets.positions,
            "edges": [(ids[a], ids[b]) for a, b in self.streets.edges],
            **({"travel_times": times} if times else {}),
        }
