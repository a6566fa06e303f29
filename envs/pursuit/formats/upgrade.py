"""Options in a checkpoint that names a graph's file, from before `weight` and `columns`."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from covey.envs.pursuit.formats import graph_files
from covey.envs.pursuit.formats.weights import Weight

_HEAD_BYTES = 4096
_HEADER = re.compile(r"(?i)(?<![a-z])(source|origin|from|src|start|tail|init|u|i|a)(?![a-z])")
_ROW_NUMBERS = re.compile(r'(?im)^"?(id|index|edge|edge.?id|unnamed.*0|no|row|)"?[,;\t|].*[a-z]')


def upgraded(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Every edge took one step then, and no column gave its direction. Where no header named the
    ends, they were the first two columns, or the two after a column of row numbers.
    """
    options = {"weight": None, **stored}
    if "columns" in stored or not isinstance(source := stored.get("scenario"), str | os.PathLike):
        return options
    if (path := Path(source).expanduser()).is_dir() or graph_files.kind_of(
        path
    ) in graph_files.LISTS:
        options.setdefault("directed", False)
    if not path.is_file() or path.suffix not in graph_files.LISTS:
        return options
    try:
        graph_files.read(path, Weight(said=True), directed=False)
    except ValueError:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            head = re.sub(r"(?m)^[#%].*", "", file.read(_HEAD_BYTES))
        if not _HEADER.search(head):  # with one, the refusal stands: it could be either
            options["columns"] = [1, 2] if _ROW_NUMBERS.search(head) else [0, 1]
    return options
