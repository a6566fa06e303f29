"""The `weight` option: which of an edge's data says how many steps the edge takes."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from covey.core.options import short_repr

_TIME = re.compile(r"(edge[\W_]?)?weight|travel[\W_]?time", re.IGNORECASE)
_PRINTED = re.compile(r"""[{ ]['"]([^'"]+)['"]: ?(?:np\.\w+\()?['"]?([^,})'"]*)""")


@dataclass(frozen=True)
class Weight:
    """`name` None is one step an edge. Unless that was `said`, the graph must not say otherwise."""

    name: str | None = None
    said: bool = False

    def reads(self, key: Any) -> bool:
        """Whether a reader must keep the edges' data under `key`."""
        return key == self.name if self.said else bool(_TIME.match(str(key)))

    def in_rows(
        self, keys: Sequence[str], rows: Sequence[tuple[Any, str, list[str]]], ends: Sequence[int]
    ) -> Iterator[dict[str, str]]:
        """The data of an edge list's `rows`: under a header's `keys`, or as networkx prints it."""
        # R gives its first column no name, so a header that does not fit counts from the right.
        start = len(rows[0][2]) - len(keys) if rows else 0
        kept = {at: key for at, key in enumerate(keys, start) if self.reads(key) and at >= 0}
        for _, text, cells in rows:
            own = {key: cells[at] for at, key in kept.items() if at < len(cells) and at not in ends}
            yield (own | dict(_PRINTED.findall(text))) if text.endswith("}") else own

    def check(self, data: Iterable[Mapping[Any, Any]]) -> None:
        """Refuse the edges' `data` unless one step for each is what was meant."""
        if self.said and self.name is None:
            return
        data = list(data)
        keys = sorted(filter(self.reads, {key for own in data for key in own}), key=str)
        if self.said and not keys:
            raise ValueError(
                f"no edge has {short_repr(self.name)}; correct weight=, or leave it out"
            )
        for key in keys:
            times = {_time(own.get(key)) for own in data}
            if times != {1} and (self.said or len(times) > 1):
                found = " and ".join(
                    sorted(short_repr(time).removesuffix(".0") for time in times)[:2]
                )
                raise ValueError(
                    f"the edges have a {short_repr(key)}, such as {found}, but covey plays one "
                    "step for each edge; give weight=None to play so"
                )


def _time(value: Any) -> float | str:
    """An edge without one counts 1, as in networkx."""
    if (text := str(value).strip()).lower() in ("", "none", "nan", "na"):
        return 1.0
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return text
