"""The `weight` option: which of an edge's data is its travel time."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from covey.core.options import short_repr

#: Its two ends and its data.
Edge = tuple[Any, Any, Mapping[Any, Any]]

#: What `weight` may call the one number that each edge of some formats has.
UNNAMED = ("weight", "travel_time", "length")

_TIME = re.compile(r"(edge)?weight|traveltime")
_BLANK = ("", "none", "null", "nan", "na")
_DECIMAL_COMMA = re.compile(r"[0-9]+,[0-9]+").fullmatch
_MAYBE_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}").fullmatch


@lru_cache(maxsize=1024)
def plain(key: Any) -> str:
    """One spelling for `travel_time`, `Travel time` and `TravelTime`."""
    return re.sub(r"[\W_]", "", str(key)).casefold()


def edge_name(source: Any, target: Any) -> str:
    return f"the edge from {short_repr(source)} to {short_repr(target)}"


@dataclass(frozen=True)
class Weight:
    """`name` None is one step an edge. Unless that was `said`, the graph must not say otherwise."""

    name: str | None = None
    said: bool = False

    def reads(self, key: Any) -> bool:
        """Whether a reader must keep the edges' data under `key`."""
        if not self.said:
            return bool(_TIME.match(plain(key)))
        return self.name is not None and plain(key) == plain(self.name)

    def key_among(self, *names: str) -> str:
        """For a value that its format gives no name, or that goes by several."""
        return next(filter(self.reads, names), names[0])

    def times(self, edges: Iterable[Edge]) -> list[float] | None:
        """Each edge's time in the graph's own unit, or None for one step an edge."""
        if self.said and self.name is None:
            return None
        edges = list(edges)
        keys = sorted(filter(self.reads, {key for *_, data in edges for key in data}), key=str)
        if not self.said:
            for key in keys:
                _refuse_if_varied(key, [data.get(key) for *_, data in edges])
            return None
        if len(keys) != 1 and self.name not in keys:
            count = "more than one spelling of" if keys else "no edge has"
            raise ValueError(f"{count} {short_repr(self.name)}; correct weight=, or leave it out")
        key = self.name if self.name in keys else keys[0]
        texts = (own for *_, data in edges if isinstance(own := data.get(key), str))
        commas = any(_DECIMAL_COMMA(text) and not _MAYBE_THOUSANDS(text) for text in texts)
        # Nobody takes a loop, and a matrix's diagonal is often 0.
        return [
            1.0 if a == b else travel_time(own.get(key), a, b, key, commas) for a, b, own in edges
        ]


def travel_time(value: Any, source: Any, target: Any, key: Any, commas: bool = False) -> float:
    """`value` as a positive number. `commas` says that other edges' times have decimal commas."""
    time = _number(value)
    if isinstance(value, str) and _MAYBE_THOUSANDS(value) and ("," in value) != commas:
        cause, remedy = "which may be thousands or a decimal", "write all times with a point alone"
    elif isinstance(time, float) and 0 < time < math.inf:
        return time
    else:
        cause, remedy = "which is no positive number", "correct it"
    found = f"no {short_repr(key)}"
    if time is not None:
        found = f"the {short_repr(key)} {short_repr(value)}, {cause}"
    raise ValueError(f"{edge_name(source, target)} has {found}; {remedy}, or give weight=None")


def _refuse_if_varied(key: Any, values: list[Any]) -> None:
    """An edge without a value counts 1 here, as in networkx."""
    if len(times := {1.0 if time is None else time for time in map(_number, values)}) > 1:
        found = " and ".join(sorted(short_repr(time).removesuffix(".0") for time in times)[:2])
        raise ValueError(
            f"the edges have a {short_repr(key)}, such as {found}; give weight=None to play one "
            f"step for each edge, or weight={short_repr(key)} to play those times"
        )


def _number(value: Any) -> float | str | None:
    """None if it is blank, and its text if it is no number."""
    if (text := str(value).strip()).lower() in _BLANK:
        return None
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return text
