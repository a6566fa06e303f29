"""Values as people type them on a command line."""

import ast
import importlib.util
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from covey.core.files import parse_yaml
from covey.core.options import short_repr

if TYPE_CHECKING:
    from covey.policies.spec import PlayerSpec

MEMORY_MB = 4096
_DAY = 86_400

Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="An environment option.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Python = Annotated[
    str | None, typer.Option(help="The interpreter for code: a path, or 'kaggle' for old bots.")
]
Sandbox = Annotated[
    bool | None,
    typer.Option(
        "--sandbox/--no-sandbox",
        help="Code is confined by default. --sandbox uses bubblewrap instead; --no-sandbox runs it "
        "as you.",
    ),
]
TurnSeconds = Annotated[
    float | None, typer.Option(min=0, max=_DAY, help="A submission's time for a turn. Default: 3.")
]
OverageSeconds = Annotated[
    float | None, typer.Option(min=0, max=_DAY, help="Its reserve for a game. Default: 60.")
]
MemoryMb = Annotated[int, typer.Option(min=64, max=2**24, help="A submission's memory.")]

_WORDS = {"none": None, "null": None, "true": True, "false": False}
#: Options and keys that hold the names of a graph's nodes, or of a file's columns.
_NAME_KEYS = ("attacker", "attacker_start", "columns", "defender_starts", "edges", "exits", "nodes")
_TUPLE = re.compile(r"(?:^|(?<=[\[,]))\s*(\([-\d., ]+\))")
_NUMBERS = re.compile(r"[-+.\d][-+.\d_eE, ]*")


def parse_value(text: str, names: bool = False) -> Any:
    """A number, None, a boolean, a list such as `[1, 2]` or `1,2`, a mapping, or else the text.

    `names` keep their spelling, so `1.10` and `NO` are text.
    """
    text = text.strip()
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if names and not _TUPLE.fullmatch(text):  # a grid's node, such as (0, 1), is one name
        text = f"[{text}]" if "," in text and not text.startswith(("[", "{")) else text
        text = _TUPLE.sub(r'"\1"', text) if text.startswith("[") else text
    if text.startswith(("[", "{")) or (names and _NUMBERS.fullmatch(text)):
        try:
            return parse_yaml(text, [""] if names else _NAME_KEYS)
        except (ValueError, RecursionError) as error:
            raise ValueError(
                f"{short_repr(text)} is not a whole list or mapping ({error}); correct it"
            ) from None
    if _NUMBERS.fullmatch(text):
        try:
            number = ast.literal_eval(text)
        except (SyntaxError, ValueError):
            return text
        return list(number) if isinstance(number, tuple) else number
    return text


def parse_numbers(text: str, flag: str) -> list[float]:
    try:
        return [float(part) for part in text.strip("[]() ").split(",")]
    except ValueError:
        raise ValueError(f"{flag} {short_repr(text)} must be numbers with commas between") from None


def parse_pairs(pairs: Iterable[str] | None, flag: str = "--set") -> dict[str, Any]:
    values: dict[str, Any] = {}
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        if not equals or not (key := key.strip()):
            raise ValueError(f"{flag} {short_repr(pair)} must have the form KEY=VALUE")
        if key in values:
            raise ValueError(f"{flag} gives {short_repr(key)} twice; keep one")
        values[key] = text.strip() if key == "python" else parse_value(text, key in _NAME_KEYS)
    return values


def find_module_of(env: str | None) -> None:
    """Let `MODULE:NAME` be a file in the working folder, here and in workers, as `python -m` does.

    The folder comes last, so that no file there stands in for an installed module.
    """
    module, colon, _ = (env or "").partition(":")
    top = module.partition(".")[0]
    if colon and top.isidentifier() and not importlib.util.find_spec(top):
        sys.path.append(folder := str(Path.cwd()))
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.getenv("PYTHONPATH"), folder]))


def split_player(text: str) -> tuple[str, dict[str, Any]]:
    """`PATH@temperature=0,search=false` as the path and its settings."""
    source, at, settings = text.rpartition("@")
    if not at or "=" not in settings or Path(text).exists():
        return text, {}
    return source, parse_pairs(settings.split(","), "the player setting")


def entrant(text: str, python: str | None) -> "PlayerSpec":
    from covey.policies.spec import PlayerSpec

    source, settings = split_player(text)
    return PlayerSpec(source, ({"python": python} if python else {}) | settings, text)
